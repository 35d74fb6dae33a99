"""What every benchmark shares: timing, whole processes, and the peers' own environments."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import bayesmc as bmc
from bayesmc.parallel import cores

HERE = Path(__file__).parent
PEERS = HERE / "peers"
BASELINE = [sys.executable, PEERS / "pymc_baseline.py"]


class Row(NamedTuple):
    """A line of the table. `ratio` must be at least `target`, or with `at_most`, no more."""

    work: str
    against: str
    ours: str
    theirs: str
    ratio: float
    target: float
    at_most: bool = False

    def __str__(self) -> str:
        met = self.ratio <= self.target if self.at_most else self.ratio >= self.target
        ratio = f"{self.ratio:,.{0 if self.ratio >= 20 else 1 if self.ratio >= 2 else 2}f}"
        target = f"{'≤' if self.at_most else '≥'} {self.target:g}×{'' if met else ', missed'}"
        sense = "the cost" if self.at_most else "as fast"
        return f"| {' | '.join([*self[:4], f'{ratio}× {sense}', target])} |"


HEADER = "| work | against | bayesmc | other | ratio | target |\n|---|---|--:|--:|--:|--:|"


class Run(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float
    megabytes: float

    @property
    def last_json(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


class Unavailable(Exception):
    """A benchmark lacks a data set or a program."""


def run(*words: Any, **variables: str) -> Run:
    """Run a whole process, and measure it."""
    command = [sys.executable, "-S", HERE / "stopwatch.py", *map(str, words)]
    printed = subprocess.check_output(
        command, env=os.environ | variables, cwd=HERE.parent, text=True
    )
    output, _, measures = printed.rstrip().rpartition("\n")
    return Run(output.strip(), *json.loads(measures))


def best_of[T](repeats: int, call: Callable[[], T]) -> tuple[float, T]:
    """The least time that `call` takes after one call to warm up, and its answer."""
    answer, times = call(), []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return min(times), answer


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def speedup(work: str, against: str, ours: float, theirs: float, target: float) -> Row:
    return Row(work, against, duration(ours), duration(theirs), theirs / ours, target)


def slowdown(work: str, against: str, ours: float, theirs: float, limit: float) -> Row:
    return Row(work, against, duration(ours), duration(theirs), ours / theirs, limit, True)


def real_data(name: str) -> Path:
    if "BAYESMC_TEST_DATA" not in os.environ:
        raise Unavailable(f"set BAYESMC_TEST_DATA to a folder that holds {name}")
    return Path(os.environ["BAYESMC_TEST_DATA"]).resolve() / name


def python_with(name: str, version: str, *requirements: str) -> Path:
    """The Python of a peer's own environment, made on first use."""
    folder = HERE / ".envs" / name
    if not (folder / "ready").exists():
        run("uv", "venv", "--quiet", "--clear", "--no-project", "--python", version, folder)
        run("uv", "pip", "install", "--quiet", "--python", folder / "bin/python", *requirements)
        (folder / "ready").touch()
    return folder / "bin/python"


def random_chain(states: int, order: int, seed: int = 0) -> "bmc.MarkovChain":
    """A chain that mixes its lags, as MTDg does."""
    rng = np.random.default_rng(seed)
    tensor = np.zeros((states,) * (order + 1))
    for lag, weight in enumerate(rng.dirichlet(np.full(order, 5))):
        shape = [1] * order + [states]
        shape[lag] = states
        tensor += weight * rng.dirichlet(np.ones(states), states).reshape(shape)
    return bmc.MarkovChain(tensor)


def series(length: int, states: int, order: int = 1, seed: int = 0) -> Any:
    """One simulated sequence, as the int64 array that a user would hold."""
    chain = random_chain(states, order, seed)
    return chain.simulate(length, random_seed=seed).codes.astype(np.int64)


def hardware() -> str:
    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    names = [line.partition(": ")[2] for line in described.splitlines() if "model name" in line]
    name = names[0] if names else platform.machine()
    return f"{cores()} cores of {name}, {platform.system()}, Python {platform.python_version()}"
