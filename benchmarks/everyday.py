"""What a user waits for: whole commands on ordinary files."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import HERE, Row, Run, real_data, run, slowdown

FIRST_RELEASE = "54eabfe"
COMMAND = [sys.executable, "-m", "bayesmc"]
FILES = {
    "koeberg.csv": "",
    "pewee.csv": "",
    "sleep.csv": "--columns V1:V7",
    "vancouver_rain.csv": "--columns d1:d28",
    "mvad.csv": "--columns Jul.93:Jun.99",
    "sepsis_events.csv": "--state activity --id case_id --time timestamp",
    "nyc_wind_hourly.csv": "--state dir16 --id origin --time time_hour",
    "msnbc990928.seq.gz": "",
    "klebsiella_HS11286.fna.gz": "",
}
AWKWARD = {
    "1,000 draws of 30 states": np.random.default_rng(0).integers(30, size=1000),
    "1,000 alternating values": np.arange(1000) % 2,
    "5,000 values equal but for one": np.arange(5000) == 2500,
}


def warm(*words: object, **variables: str) -> Run:
    """The quicker of two runs, so that the first may fill the caches."""
    return min((run(*words, **variables) for _ in range(2)), key=lambda found: found.seconds)


def first_release(scratch: Path) -> dict[str, str]:
    """The variables under which Python imports the first release."""
    run("git", "archive", f"--output={scratch / 'first.tar'}", FIRST_RELEASE)
    run(sys.executable, "-m", "tarfile", "--filter=data", "-e", scratch / "first.tar", scratch)
    return {"PYTHONPATH": str(scratch), "PYTHONSAFEPATH": "1"}


def files(scratch: Path) -> Iterator[Row]:
    """`compare` with no models named, and its report."""
    inputs = {name.split(".")[0]: [real_data(name), *how.split()] for name, how in FILES.items()}
    for number, (title, values) in enumerate(AWKWARD.items()):
        inputs[title] = [scratch / f"{number}.csv"]
        np.savetxt(*inputs[title], values, "s%d", header="state", comments="")
    paper = warm(*COMMAND, "paper", "--seed=1", **first_release(scratch)).seconds
    for title, words in inputs.items():
        ours = warm(*COMMAND, "compare", *words, "--seed=1", f"--report={scratch / 'r.html'}")
        work = f"`compare --report`, {title} ({ours.megabytes:.0f} MB)"
        yield slowdown(work, "the first release's `paper`", ours.seconds, paper, 3)


def start_up(scratch: Path) -> Iterator[Row]:
    """Commands that have next to nothing to compute."""
    wind, saved = HERE.parent / "data/koeberg.csv", scratch / "wind.nc"
    run(*COMMAND, "compare", wind, "--seed=1", f"--out={saved}")
    imports = warm(sys.executable, "-c", "import pandas, xarray").seconds
    for words in (["describe", wind], ["predict", saved, "--history=1,2"]):
        ours = warm(*COMMAND, *words).seconds
        yield slowdown(f"`{words[0]}`", "importing pandas and xarray", ours, imports, 2)
