"""bayesmc against the same models written by hand in PyMC."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd

import bayesmc as bmc
from bayesmc.models.names import as_model
from benchmarks.harness import BASELINE, Row, best_of, real_data, run, speedup

_PYMC = "plain PyMC"


def paper(scratch: Path) -> Iterator[Row]:
    """Whole processes with the same draws; each side starts with its own empty caches."""

    def caches(side: str) -> dict[str, str]:
        return {
            "PYTENSOR_FLAGS": f"base_compiledir={scratch / side / 'pytensor'}",
            "NUMBA_CACHE_DIR": str(scratch / side / "numba"),
        }

    for state in ("empty", "warm"):
        theirs = run(*BASELINE, "data/koeberg.csv", "direction", "--condition-on=14", **caches("a"))
        command = [sys.executable, "-m", "bayesmc", "paper", "--seed=1", "--format=json"]
        ours = run(*command, **caches("b"))
        expected = [json.loads(line)["elpd_loo"] for line in theirs.output.splitlines()]
        found = [row["elpd_loo"] for row in json.loads(ours.output)]
        np.testing.assert_allclose(found, expected, atol=1)
        yield speedup(f"`bayesmc paper`, {state} caches", _PYMC, ours.seconds, theirs.seconds, 10)
        sizes = (f"{side.megabytes:.0f} MB" for side in (ours, theirs))
        yield Row("its peak memory", _PYMC, *sizes, ours.megabytes / theirs.megabytes, 1, True)


def wind(scratch: Path) -> Iterator[Row]:
    path = real_data("nyc_wind_hourly.csv")
    data = bmc.read(path, state="dir16", id="origin", time="time_hour")
    return _effective_draws("16-state wind", data, scratch)


def msnbc(scratch: Path) -> Iterator[Row]:
    return _effective_draws("MSNBC", bmc.read(real_data("msnbc990928.seq.gz")), scratch)


def _effective_draws(title: str, data: bmc.Sequences, scratch: Path) -> Iterator[Row]:
    """Our whole `sample` call against the baseline's time in its sampler alone."""
    # One series with a missing value between sequences has the same counts.
    codes = np.insert(data.codes, data.offsets[1:-1], -1)
    path = scratch / "series.csv"
    pd.DataFrame({"state": np.where(codes < 0, np.nan, codes)}).to_csv(path, na_rep="NA")
    _check_same_density(data, pd.read_csv(path)["state"].fillna(-1).to_numpy(int))
    for name in ("MTD2", "JPD2"):
        other = run(*BASELINE, path, "state", "--counts", "--models", name)
        # On a busy machine the baseline is charged only for the time that it had a core.
        spent = other.last_json["sampling_seconds"] * min(1, other.cpu_seconds / other.seconds)
        theirs = other.last_json["min_ess"] / spent
        model = as_model(name).replace(concentration=1)  # the baseline's prior
        seconds, post = best_of(1, lambda m=model: m.sample(data, random_seed=1, progressbar=False))
        assert post.converged
        ours = min(float(values.min()) for values in az.ess(post.params).values()) / seconds
        rates = (f"{ours:,.0f} /s", f"{theirs:.3g} /s")
        yield Row(
            f"effective draws, {name}, {title}", f"{_PYMC} on counts", *rates, ours / theirs, 30
        )


def _check_same_density(data: bmc.Sequences, codes: np.ndarray) -> None:
    """The baseline prints no estimate, so compare its likelihood with ours at our MAP."""
    from benchmarks.peers.pymc_baseline import build, windows

    for family in ("MTD", "JPD"):
        fit = as_model(f"{family}2").fit(data)
        model = build(family, windows([codes], 2, 2), len(data.states), on_counts=True)
        names = {"transition": "Q", "weights": "w"}
        point = {model[names[name]]: values.values for name, values in fit.params.items()}
        theirs = model["y"].eval(point, mode="FAST_COMPILE")
        np.testing.assert_allclose(fit.log_likelihood, theirs, rtol=1e-9)
