"""Time every public call and command at two sizes: `python -m benchmarks.width [SHAPE ...]`.

A call that takes much more than ten times as long on ten times the data grows too fast.
"""

import sys
import time
import warnings
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import bayesmc as bmc
from bayesmc.models.names import as_models
from benchmarks.harness import duration, run, series

type Calls = Iterator[tuple[str, Callable[[], Any]]]

# States, the smaller length, and the models to fit and to sample.
SHAPES = {
    "usual": (5, 10**5, "MC3,MTD3,MTDg2,JPD3,Backoff3", "MC3,MTD3,MTDg2,JPD3,Backoff3"),
    "order20": (2, 10**4, "MC20,MTD20,JPD20,Backoff20", "MC20,Backoff20"),
    "states200": (200, 10**5, "MC2,MTD2,JPD2,Backoff2", "MC2"),
    "lags30": (4, 2000, "MC30,MTD30,JPD30", "MC30,MTD30"),
    "groups": (3, 10**5, *["MC1(by=sequence),MC1(by=sequence,pooling=partial)"] * 2),
}


def calls(shape: str, scale: int, folder: Path) -> Calls:
    states, length, fitted, sampled = SHAPES[shape]
    values = series(length * scale, states)
    values = values.reshape(-1, 10) if shape == "groups" else values
    data = bmc.Sequences(values)
    yield "Sequences", lambda: bmc.Sequences(values)
    for model in as_models(fitted):
        yield f"{model.name}.fit", lambda m=model: m.fit(data).log_likelihood
    for model in as_models(sampled):
        yield f"{model.name}.sample, loo", lambda m=model: m.sample(data, random_seed=1).loo()

    first, group = as_models(fitted)[0], {"sequence": 0} if shape == "groups" else {}
    flat = values.ravel()
    histories = np.lib.stride_tricks.sliding_window_view(flat, first.order).tolist()
    gapped = bmc.Sequences(np.where(np.arange(len(flat)) % 100 == 50, np.nan, flat), data.states)
    for kind, result in (("Fit", first.fit(data)), ("Posterior", first.sample(data, 100))):
        yield f"{kind}.predict_many", lambda r=result: r.predict_many(histories, **group)
        yield f"{kind}.score", lambda r=result: r.score(data)
        yield f"{kind}.update", lambda r=result: r.update(data)
        yield (
            f"{kind}.save, load",
            lambda r=result: (r.save(folder / "r.nc"), bmc.load(folder / "r.nc")),
        )
        yield f"{kind}.simulate", lambda r=result: r.simulate(len(flat), **group)
        yield f"{kind}.forecast", lambda r=result: r.forecast(histories[0], 2, **group)
        yield f"{kind}.log_prob", lambda r=result: r.log_prob(data)
        yield f"{kind}.complete", lambda r=result: r.complete(gapped, **group)
        yield (
            f"{kind}.stationary, 2 draws",
            lambda r=result: r.chain_for(**group).thinned(2).stationary(),
        )
    yield "compare, holdout", lambda: bmc.compare(data, ["MC1", first], holdout=0.3)
    yield "compare, report", lambda: bmc.compare(data, ["MC1", first]).report(folder / "r.html")
    if shape == "usual":
        yield from commands(flat, folder)


def commands(values: np.ndarray, folder: Path) -> Calls:
    path, saved = folder / f"{len(values)}.csv", folder / f"{len(values)}.nc"
    pd.DataFrame({"state": values}).to_csv(path, index=False)
    lines = {
        "describe": [path],
        "compare": [path],
        "fit": [path, "--model=MTD2", "--out", saved],
        "show": [saved],
        "predict": [saved, "--history=0,1"],
        "simulate": [saved, "--length", len(values)],
        "complete": [saved, path],
        "stationary": [saved],
    }
    for name, words in lines.items():
        yield f"bayesmc {name}", lambda w=(name, *words): run(sys.executable, "-m", "bayesmc", *w)


def timed(call: Callable[[], Any]) -> str:
    start = time.perf_counter()
    try:
        call()
    except bmc.InputError:
        return f"refused in {duration(time.perf_counter() - start)}"
    return duration(time.perf_counter() - start)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", choices=list(SHAPES), help="by default, all")
    shapes = parser.parse_args().shapes or SHAPES
    warnings.simplefilter("ignore")
    print("| shape | call | small | 10× |\n|---|---|--:|--:|")
    for shape in shapes:
        with TemporaryDirectory() as folder:
            pairs = zip(*(calls(shape, scale, Path(folder)) for scale in (1, 10)), strict=True)
            for (name, small), (_, large) in pairs:
                print(f"| {shape} | {name} | {timed(small)} | {timed(large)} |", flush=True)
