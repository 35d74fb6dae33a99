"""Cost against data length."""

import sys
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import bayesmc as bmc
from benchmarks.harness import Row, best_of, duration, random_chain, run, series, slowdown


def _peak(call) -> float:
    """The most megabytes that Python and NumPy hold during `call`, beyond what they held before."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def length(scratch: Path) -> Iterator[Row]:
    long = random_chain(4, 3).simulate(10**8, random_seed=0)
    codes = long.codes
    ready = codes[3:].astype(np.int64)
    for lag in (1, 2, 3):
        ready += codes[3 - lag : -lag] * np.int64(4**lag)
    theirs, table = best_of(3, lambda: np.bincount(ready))
    ours, counts = best_of(3, lambda: bmc.Counts(codes, 3))
    np.testing.assert_array_equal(counts.dense().ravel(), table)
    extra = _peak(lambda: bmc.Counts(long, 3))
    title = f"counting 10⁸ symbols at order 3 ({extra:.0f} MB extra)"
    yield slowdown(title, "`np.bincount` of ready codes", ours, theirs, 3)

    def infer(counts: bmc.Counts) -> list[float]:
        models = (bmc.MC(3), bmc.MTD(3), bmc.JPD(3))
        return [m.sample(counts, random_seed=1, progressbar=False).loo().elpd for m in models]

    sides = (counts, bmc.Counts(codes[: 10**4], 3))
    seconds = [best_of(3, lambda side=side: infer(side))[0] for side in sides]
    yield slowdown(
        "`sample` and `loo` of MC3, MTD3, JPD3, 10⁸ symbols", "10⁴ symbols", *seconds, 1.5
    )
    large, small = (_peak(lambda side=side: infer(side)) for side in sides)
    sizes = (f"{large:.1f} MB", f"{small:.1f} MB")
    yield Row("their peak memory", "10⁴ symbols", *sizes, large / small, 1.5, True)


def short_sequences(scratch: Path) -> Iterator[Row]:
    data = series(10**7, 4, order=2)
    many, fit = best_of(5, lambda: bmc.MC(2).fit(data.reshape(10**6, 10)))
    one, whole = best_of(5, lambda: bmc.MC(2).fit(data))
    np.testing.assert_allclose(fit.params["transition"], whole.params["transition"], atol=0.005)
    yield slowdown("fitting MC2 to 10⁶ sequences of 10", "one sequence of 10⁷", many, one, 3)


def reading(scratch: Path) -> Iterator[Row]:
    n, path = 10**7, scratch / "rows.csv"
    states = pd.Categorical.from_codes(series(n, 4), ["north", "east", "south", "west"])
    frame = pd.DataFrame({"id": np.arange(n) // 50, "time": np.arange(n) % 50, "state": states})
    stamps = pd.date_range("2024-01-01", periods=50, freq="h").strftime("%Y-%m-%dT%H:%M:%S")
    frame["case"] = pd.Categorical.from_codes(frame["id"], [f"c{i}" for i in range(n // 50)])
    frame["stamp"] = pd.Categorical.from_codes(frame["time"], stamps)
    layouts = {
        "one column": {},
        "numeric id and time": {"id": "id", "time": "time"},
        "text id and ISO time": {"id": "case", "time": "stamp"},
    }
    for title, options in layouts.items():
        frame[[*options.values(), "state"]].to_csv(path, index=False)
        theirs, rows = best_of(5, lambda: len(pd.read_csv(path)))
        ours, counts = best_of(
            5, lambda o=options: bmc.Counts(bmc.read(path, state="state", **o), 2)
        )
        assert counts.n_obs == rows - 2 * counts.boundaries.n_sequences
        yield slowdown(f"reading and counting 10⁷ rows, {title}", "`pd.read_csv`", ours, theirs, 2)


def billion(scratch: Path) -> Iterator[Row]:
    done = run(sys.executable, "-m", "benchmarks.scaling")
    title = f"10⁹ symbols simulated, counted and compared in {duration(done.seconds)}"
    yield Row(title, "2 GB", f"{done.megabytes:.0f} MB", "2,000 MB", done.megabytes / 2000, 1, True)


if __name__ == "__main__":
    chain = random_chain(4, 2)
    chunks = (chain.simulate(10**7, random_seed=seed).codes for seed in range(100))
    counts = bmc.count(chunks, 3)
    result = bmc.compare(counts, "MC1,MC2,MC3,MTD2,JPD2", random_seed=1, progressbar=False)
    assert (counts.n_obs, result.verdict.bic) == (10**9 - 3, "MC2")
    assert result.table["converged"].all()
