"""NUTS on any PyMC model, with nutpie."""

from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import nutpie
import pyarrow
import pymc as pm
from pymc.initial_point import make_initial_point_fn

from bayesmc.inference.compiled.sampler import compile_at_modes
from bayesmc.inference.draws import Draws, Sampling, Values
from bayesmc.inference.graph import Priors, deterministics
from bayesmc.parallel import cores, in_thread
from bayesmc.progress import progress

# nutpie's names for the sampler's statistics, and ArviZ's.
_STATS = {"energy": "energy", "n_steps": "n_steps", "step_size": "step_size", "depth": "tree_depth"}
# Neither PyTensor's rewrites nor its cache of compiled functions is safe across threads.
_COMPILING = Lock()


def nuts(name: str, model: pm.Model, starts: list[Values], sampling: Sampling) -> Draws:
    """Draws of the model's free variables and deterministics.

    If every free variable is a fixed Dirichlet, or beside one a fixed normal about 0, and the
    likelihood is a potential, the density is whitened at the modes above `starts`. Any other model
    is compiled by nutpie in the usual way.
    """
    priors = Priors.of(model)
    is_known = len(priors.both) == len(model.basic_RVs) and bool(
        priors.dirichlet and model.potentials
    )
    if is_known and not priors.normal and all(a.shape[-1] == 1 for a in priors.dirichlet.values()):
        # A row of one entry leaves nothing to draw.
        size = sampling.chains * sampling.draws
        values = {name: np.ones((size, *prior.shape)) for name, prior in priors.dirichlet.items()}
        values |= deterministics(model, values)
        return Draws("exact", sampling.shape, values, seed=sampling.seed)
    if is_known:
        compiler = partial(compile_at_modes, model, priors, starts)
    else:
        compiler = partial(_compile_plainly, model, starts)
    with progress(f"Compiling {name}", show=sampling.progressbar), _COMPILING:
        targets = in_thread(compiler)[: sampling.chains]

    # Chains are spread over the modes, so that R̂ shows if they do not mix.
    seeds = np.random.SeedSequence(sampling.seed).generate_state(len(targets))
    variables = model.free_RVs if is_known else model.free_RVs + model.deterministics
    traces: list[Any] = []
    statistics: list[Any] = []
    for number, target in enumerate(targets):
        chains = len(range(number, sampling.chains, len(targets)))
        total = chains * (sampling.tune + sampling.draws * sampling.thin)
        with progress(f"Sampling {name}", total, sampling.progressbar) as advance:
            trace, statistic = _run(target, sampling, chains, int(seeds[number]), advance)
        traces += trace
        statistics += statistic

    def kept(chains: list[Any], column: str) -> list[Any]:
        return [_after_tuning(chain.column(column), sampling) for chain in chains]

    values = {}
    for variable in variables:
        flat = np.concatenate([chain[:, 0] for chain in kept(traces, variable.name)])
        values[variable.name] = flat.reshape(len(flat), *targets[0].shapes[variable.name])
    if is_known:
        # An entry that underflowed to 0 would have no logarithm.
        for name in priors.dirichlet:
            np.maximum(values[name], 1e-300, out=values[name])
        values |= deterministics(model, values)
    stats = {new: np.stack(kept(statistics, old))[:, :, 0, 0] for old, new in _STATS.items()}
    stats["diverging"] = np.stack(kept(statistics, "diverging")).any(axis=(2, 3))
    return Draws("nuts", sampling.shape, values, stats, sampling.seed)


def _compile_plainly(model: pm.Model, starts: list[Values]) -> list[Any]:
    """Every chain begins near the highest of `starts`, or else where PyMC would begin."""
    if len(starts) > 1:
        logp = model.compile_logp(mode="FAST_COMPILE")
        points = [make_initial_point_fn(model=model, overrides=start)(0) for start in starts]
        starts = [starts[int(np.nanargmax([logp(point) for point in points]))]]
    return [nutpie.compile_pymc_model(model, initial_points=starts[0] if starts else None)]


def _run(
    target: Any, sampling: Sampling, chains: int, seed: int, advance: Callable[[float], None]
) -> tuple[list[Any], list[Any]]:
    """Each chain's draws and statistics, as Arrow tables."""
    running = nutpie.sample(
        target,
        draws=sampling.draws * sampling.thin,
        tune=sampling.tune,
        chains=chains,
        cores=min(chains, cores()),
        seed=seed,
        target_accept=sampling.target_accept,
        progress_bar=False,
        progress_callback=lambda states: advance(sum(s.finished_draws for s in states)),
        # A blocking call would answer Ctrl-C with a partial trace.
        blocking=False,
        return_raw_trace=True,
    )
    try:
        return running.wait().get_arrow_trace()
    except BaseException:
        running.cancel()
        raise


def _after_tuning(column: Any, sampling: Sampling) -> Any:
    """One chain's values [draw, step thinned into it, entry]."""
    values = pyarrow.array(column).slice(sampling.tune)
    flat = values.flatten() if pyarrow.types.is_nested(values.type) else values
    return np.asarray(flat).reshape(sampling.draws, sampling.thin, -1)
