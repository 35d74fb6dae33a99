"""NUTS on a PyMC model whose free variables are all Dirichlet, with nutpie."""

from collections.abc import Callable
from typing import Any

import numpy as np
import nutpie
import pyarrow
import pymc as pm
from nutpie.compile_pymc import CompiledPyMCModel

from bayesmc.arrays import Floats
from bayesmc.errors import InputError
from bayesmc.inference import bridge
from bayesmc.inference.batch import Parameter, Sampling, Values
from bayesmc.inference.compiled import Likelihood
from bayesmc.inference.whitening import Whitened
from bayesmc.parallel import cores
from bayesmc.progress import progress

MAX_DIMENSIONS = 50_000
MAX_VALUES = 3 * 10**8
# A mode this far below the best, in log density, holds too little mass to start a chain.
_MINOR = 7.0
_STATS = {"energy": "energy", "n_steps": "n_steps", "step_size": "step_size", "depth": "tree_depth"}


def check_dimension(name: str, parameters: list[Parameter], sampling: Sampling) -> None:
    """Refuse a model that NUTS cannot finish or hold."""
    size = sum(parameter.concentration.size for parameter in parameters)
    most = min(MAX_DIMENSIONS, MAX_VALUES // (sampling.draws * sampling.chains))
    if size > most:
        raise InputError(
            f"{name} has {size:,} parameters on these data, and with these draws NUTS takes at "
            f"most {most:,}. Use fit, or MC, whose posterior is exact at any size."
        )


def nuts(
    name: str,
    model: pm.Model,
    parameters: list[Parameter],
    modes: list[tuple[float, Values]],
    sampling: Sampling,
    climb: bool = False,
) -> tuple[Values, Values]:
    """Draws [chain × draw, ...] and sampler statistics [chain, draw].

    Chains are spread over the `modes` that hold real mass, so that R̂ shows if they do not mix.
    With `climb`, they are only starts from which to find the modes.
    """
    likelihood = Likelihood(model, parameters)
    with progress(f"Compiling {name}, once", show=sampling.progressbar):
        likelihood.compile()
    major = [mode for value, mode in modes if value > modes[0][0] - _MINOR][: sampling.chains]
    seeds = np.random.SeedSequence(sampling.seed).generate_state(len(major))
    runs = []
    for number, mode in enumerate(major):
        chains = len(range(number, sampling.chains, len(major)))
        total = chains * (sampling.tune + sampling.draws * sampling.thin)
        with progress(f"Sampling {name}", total, sampling.progressbar) as advance:
            density = Whitened(likelihood, parameters, mode, climb)
            runs.append(_run(density, sampling, chains, int(seeds[number]), advance))
    flat = np.concatenate([draws for draws, _ in runs])
    stats = {key: np.concatenate([stats[key] for _, stats in runs]) for key in runs[0][1]}
    return density.unpacked(flat.reshape(-1, flat.shape[-1])), stats


def _run(
    density: Whitened, sampling: Sampling, chains: int, seed: int, advance: Callable[[float], None]
) -> tuple[Floats, Values]:
    running = nutpie.sample(
        _for_nutpie(density),
        draws=sampling.draws * sampling.thin,
        tune=sampling.tune,
        chains=chains,
        cores=min(chains, cores()),
        seed=seed,
        target_accept=sampling.target_accept,
        progress_bar=False,
        progress_callback=lambda states: advance(sum(s.finished_draws for s in states)),
        blocking=False,
        return_raw_trace=True,
    )
    try:
        draw_batches, stat_batches = running.wait().get_arrow_trace()
    except BaseException:
        running.cancel()
        raise

    def column(batches: list[Any], name: str) -> Any:
        """[chain, draw, draws thinned into it, entry]"""
        kept = [pyarrow.array(batch.column(name)).slice(sampling.tune) for batch in batches]
        flat = [np.asarray(c.flatten() if name == "entries" else c) for c in kept]
        return [part.reshape(sampling.draws, sampling.thin, -1) for part in flat]

    stats = {
        new: np.stack([chain[:, 0, 0] for chain in column(stat_batches, old)])
        for old, new in _STATS.items()
    }
    stats["diverging"] = np.stack([c.any(axis=(1, 2)) for c in column(stat_batches, "diverging")])
    return np.stack([chain[:, 0] for chain in column(draw_batches, "entries")]), stats


def _for_nutpie(density: Whitened) -> CompiledPyMCModel:
    size = len(density.prior)

    def start(seed: int) -> Floats:
        # As wide as the posterior, which R̂ needs, but never far out along a flat direction.
        return np.random.default_rng(seed).uniform(-1, 1, density.n)

    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=bridge.density,
        compiled_expand_func=bridge.expand,
        initial_point_func=start,
        shared_data={},
        shared_var_keys={},
        user_data=density.table,
        n_expanded=size,
        shape_info=(["entries"], [slice(0, size)], [(size,)]),
        logp_func=density,  # keeps the arrays alive
        expand_func=None,
        _n_dim=density.n,
        _shapes={"entries": (size,)},
        _coords={},
    )
