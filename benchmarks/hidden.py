"""Hidden Markov models, against hmmlearn and against a forward algorithm in `pytensor.scan`."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import bayesmc as bmc
from bayesmc.inference.convergence import diagnose
from bayesmc.models.hidden.em import EM
from benchmarks.harness import PEERS, Row, best_of, python_with, run, speedup


def regimes(n_sequences: int, length: int) -> np.ndarray:
    """States [sequence, position] of 8 kinds, from 4 hidden ones that last."""
    rng = np.random.default_rng(1)
    moves, rows = 0.9 * np.eye(4) + 0.1 * rng.dirichlet(np.ones(4), 4), rng.dirichlet(np.ones(8), 4)
    hidden = bmc.MarkovChain(moves).simulate(length, n_sequences, random_seed=rng).codes
    states = (rng.random((len(hidden), 1)) > rows.cumsum(axis=1)[hidden]).sum(axis=1)
    return states.reshape(n_sequences, length)


def _peer(job: str, states: np.ndarray, k: int, scratch: Path) -> dict[str, float]:
    np.save(scratch / "states.npy", states)
    python = python_with("hmmlearn", "3.12", "hmmlearn==0.3.3")
    return run(python, PEERS / "hmmlearn_jobs.py", job, scratch / "states.npy", k).last_json


def hmmlearn(scratch: Path) -> Iterator[Row]:
    model = bmc.HMM(4)
    for shape, what in (((1, 10**6), "10⁶ symbols"), ((10**5, 10), "100,000 sequences of 10")):
        states = regimes(*shape)
        estimator = model.estimator(model.count(states))
        em = EM(estimator.distinct_steps, estimator.priors, 0.0)
        noise = np.random.default_rng(0).random((1, len(em.pseudo)))
        point = em.from_counts(em.unpack(noise))
        ours, theirs = best_of(5, lambda: em.step(point))[0], _peer("step", states, 4, scratch)  # noqa: B023
        yield speedup(f"an EM iteration of HMM4, {what}", "hmmlearn", ours, theirs["seconds"], 5)
    cases = {
        "Koeberg": (3, bmc.datasets.koeberg().codes[None]),
        "50,000 symbols": (4, regimes(1, 50_000)),
        "1,000 sequences of 20": (4, regimes(1000, 20)),
    }
    for what, (k, states) in cases.items():
        ours, found = best_of(1, lambda: bmc.HMM(k).fit(states).log_likelihood)  # noqa: B023
        theirs = _peer("fit", states, k, scratch)
        work = f"fit of HMM{k}, {what} (log-likelihood {found - theirs['log_likelihood']:+z,.2f})"
        yield speedup(work, "hmmlearn, ten starts", ours, theirs["seconds"], 5)


def scan(scratch: Path) -> Iterator[Row]:
    """Both rates leave out compiling, and count the least effective draws of a hidden move."""
    import nutpie
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

    wind, model = bmc.datasets.koeberg(), bmc.HMM(3, concentration=1)
    seconds, post = best_of(1, lambda: model.sample(wind, random_seed=1, progressbar=False))
    ours = diagnose(post.params["hidden_transition"].values.reshape(4, 1000, -1)).ess_min / seconds

    def forward(emitted, law, moves):
        joint = law * emitted
        return (joint / joint.sum()) @ moves, pt.log(joint.sum())

    with pm.Model() as plain:
        initial = pm.Dirichlet("hidden_initial", np.ones(3))
        moves = pm.Dirichlet("hidden_transition", np.ones((3, 3)))
        emitted = pm.Dirichlet("transition", np.ones((3, 1, 4)))[:, 0].T[wind.codes]
        _, terms = pytensor.scan(forward, [emitted], [initial, None], [moves], return_updates=False)
        pm.Potential("state", terms.sum())
    # It is given our start, so that its chains agree on the labels.
    compiled = nutpie.compile_pymc_model(
        plain, initial_points=model.initvals(wind), jitter_rvs=set()
    )
    start = time.perf_counter()
    trace = nutpie.sample(compiled, draws=1000, tune=1000, chains=4, seed=1, progress_bar=False)
    seconds, draws = time.perf_counter() - start, model.from_idata(wind, trace).params
    theirs = diagnose(draws["hidden_transition"].values.reshape(4, 1000, -1)).ess_min / seconds
    rates = f"{ours:,.0f} /s", f"{theirs:,.1f} /s"
    yield Row("effective draws, HMM3, Koeberg", "`pytensor.scan`", *rates, ours / theirs, 30)
