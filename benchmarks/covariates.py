"""Covariates, against statsmodels and against the same model written by hand in PyMC."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import bayesmc as bmc
from bayesmc.inference.convergence import diagnose
from benchmarks.harness import Row, best_of, real_data, speedup

FORMULA = "male + gcse5eq"


def _mvad() -> tuple[bmc.Sequences, np.ndarray, np.ndarray, np.ndarray]:
    """The data, and for each transition its two states and its terms."""
    data = bmc.read(real_data("mvad.csv"), columns="Jul.93:Jun.99")
    codes = data.codes.reshape(len(data), -1).astype(int)
    terms = np.column_stack([data.per_sequence[name] == "yes" for name in ("male", "gcse5eq")])
    return data, codes[:, :-1].ravel(), codes[:, 1:].ravel(), terms.repeat(71, axis=0) * 1.0


def _measured(
    n_sequences: int, length: int, n_states: int
) -> tuple[bmc.Sequences, np.ndarray, np.ndarray, np.ndarray]:
    """The same for a simulated panel, in which a measurement changes at every step."""
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=(n_sequences, length)), np.zeros((n_sequences, length), dtype=int)
    base, slope = rng.normal(0, 1, (2, n_states, n_states))
    for t in range(1, length):
        logits = base[codes[:, t - 1]] + slope[codes[:, t - 1]] * x[:, [t - 1]] / 2
        codes[:, t] = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    ids = np.arange(n_sequences).repeat(length)
    frame = pd.DataFrame({"id": ids, "state": codes.ravel(), "x": x.ravel()})
    data = bmc.read(frame, state="state", id="id")
    return data, codes[:, :-1].ravel(), codes[:, 1:].ravel(), x[:, :-1].reshape(-1, 1)


def _mnlogit(source: np.ndarray, target: np.ndarray, terms: np.ndarray) -> float:
    """A regression for each state, which is quicker than one with interactions."""
    from statsmodels.api import MNLogit, add_constant

    with warnings.catch_warnings(action="ignore"):
        models = (
            MNLogit(target[source == state], add_constant(terms[source == state]))
            for state in np.unique(source)
        )
        return sum(model.fit(disp=False, skip_hessian=True).llf for model in models)


def statsmodels(scratch: Path) -> Iterator[Row]:
    cases = {
        f"MAP of MC1 with `{FORMULA}`, mvad": (FORMULA, _mvad()),
        "MAP of MC1 with a measurement, 10⁶ transitions of 6 states": (
            "x",
            _measured(10**4, 101, 6),
        ),
    }
    for work, (formula, (data, *table)) in cases.items():
        model = bmc.MC(1, covariates=formula)
        ours, found = best_of(5, lambda: model.fit(data).log_likelihood)  # noqa: B023
        theirs, reached = best_of(5, lambda: _mnlogit(*table))  # noqa: B023
        assert not found < reached - 1e-3
        yield speedup(work, "statsmodels' `MNLogit`", ours, theirs, 5)


def factors(scratch: Path) -> Iterator[Row]:
    model, data = bmc.MC(1, covariates=FORMULA), _mvad()[0]
    many = data.replace(frequency=np.full(len(data), 1000))
    (small, _), (large, _) = (
        best_of(3, lambda: model.sample(counts, random_seed=1, progressbar=False))  # noqa: B023
        for counts in (model.count(data), model.count(many))
    )
    work = f"Posterior of MC1 with `{FORMULA}`, from the counts of 1,000 times mvad"
    yield Row(work, "mvad itself", f"{large:.2f} s", f"{small:.2f} s", large / small, 2, True)


def per_observation(scratch: Path) -> Iterator[Row]:
    """Both rates leave out compiling, and count the least effective draws of a coefficient."""
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    data, source, target, terms = _mvad()
    model = bmc.MC(1, covariates=FORMULA, concentration=1)
    seconds, post = best_of(1, lambda: model.sample(data, random_seed=1, progressbar=False))
    ours = diagnose(post.params["coefficients"].values.reshape(4, 1000, -1)).ess_min / seconds

    moves = post.predictor.effects().moves
    with pm.Model() as plain:
        rows = pm.Dirichlet("transition", np.ones((6, 6)))
        coefficients = pm.Normal("coefficients", 0, 2.5, shape=(len(moves), 2))
        table = pt.zeros((6, 6, 2))[*moves.T].set(coefficients)
        tilts = (table[source] * (terms - terms.mean(axis=0))[:, None]).sum(axis=-1)
        pm.Categorical("state", logit_p=pt.log(rows)[source] + tilts, observed=target)
    compiled, start = nutpie.compile_pymc_model(plain), time.perf_counter()
    trace = nutpie.sample(compiled, draws=500, tune=500, chains=2, seed=1, progress_bar=False)
    seconds, draws = time.perf_counter() - start, trace.posterior["coefficients"].values
    theirs = diagnose(draws.reshape(2, 500, -1)).ess_min / seconds
    work = f"Effective draws a second, MC1 with `{FORMULA}`, mvad"
    yield Row(work, "PyMC per observation", f"{ours:,.0f}", f"{theirs:.1f}", ours / theirs, 30)
