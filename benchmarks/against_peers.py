"""bayesmc against other Markov packages, each in its own environment."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import bayesmc as bmc
from benchmarks.harness import (
    PEERS,
    Row,
    best_of,
    python_with,
    run,
    series,
    speedup,
)

_DRAWS = ("chain", "draw")


def deeptime(scratch: Path) -> Iterator[Row]:
    python = python_with("deeptime", "3.12", "deeptime>=0.4,<0.5")
    short, long = series(10**6, 8), series(10**7, 8)
    chain, post = (
        bmc.MC(1).fit(short).markov_chain,
        bmc.MC(1, concentration=1).sample(short, random_seed=1),
    )
    draws = post.params["transition"]

    def fit(data: np.ndarray) -> np.ndarray:
        return bmc.MC(1).fit(data).params["transition"].values

    def posterior() -> np.ndarray:
        return (
            bmc.MC(1, concentration=1)
            .sample(short, random_seed=1)
            .params["transition"]
            .mean(_DRAWS)
            .values
        )

    def simulate() -> np.ndarray:
        return chain.simulate(10**6, random_seed=1).state_counts[:-1] / 10**6

    def stationary() -> np.ndarray:
        # A new result each time, so that nothing is remembered from the last.
        return replace(post).stationary().mean(_DRAWS).values

    jobs = [
        ("first-order fit, 10⁶ symbols", "fit", short, lambda: fit(short), 1e-12),
        ("first-order fit, 10⁷ symbols", "fit", long, lambda: fit(long), 1e-12),
        (f"{draws[..., 0, 0].size:,} posterior matrices", "posterior", short, posterior, 1e-3),
        ("simulating 10⁶ steps", "simulate", short, simulate, 5e-3),
        ("stationary laws of 4,000 draws", "stationary", short, stationary, 1e-3),
    ]
    for title, job, data, work, tolerance in jobs:
        # deeptime works on 32-bit integers, and is spared the conversion.
        np.save(scratch / "series.npy", data.astype(np.int32))
        theirs = run(python, PEERS / "deeptime_side.py", job, scratch / "series.npy").last_json
        seconds, answer = best_of(5, work)
        np.testing.assert_allclose(answer, theirs["answer"], atol=tolerance)
        yield speedup(title, "deeptime", seconds, theirs["seconds"], 2)


def mtdlearn(scratch: Path) -> Iterator[Row]:
    python = python_with(
        "mtdlearn", "3.11", "mtdlearn", "numpy<1.24", "scikit-learn<1.4", "pandas<2.1"
    )
    data = series(10**6, 8, order=4)
    np.save(scratch / "series.npy", data)
    theirs = run(python, PEERS / "mtdlearn_side.py", scratch / "series.npy").last_json
    seconds, ours = best_of(3, lambda: bmc.MTDg(4).fit(data).log_likelihood)
    assert ours >= theirs["answer"]
    title = f"MTDg4 MAP, 10⁶ symbols (log-likelihood {ours - theirs['answer']:+,.1f})"
    yield speedup(title, "mtdlearn", seconds, theirs["seconds"], 50)
