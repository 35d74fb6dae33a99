"""Does plain `compare` find the true memory? `python -m benchmarks.default_path [RUNS]`.

Each process is drawn once and simulated many times, with no code of bayesmc's. Its memory counts as
clear if the true model gains twice the verdict's threshold or more over every shorter one.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np

import bayesmc as bmc
from bayesmc.comparison.noise import threshold

# The concentration of the Dirichlet that a true row is drawn from.
ROWS = {"dense": 1.0, "sparse": 0.1}
GAPS = 0.15


class Process(NamedTuple):
    kind: str  # "MC", "MTD", "sequences differ" or "change over time"
    order: int
    states: int
    rows: str
    sequences: int
    length: int
    has_gaps: bool = False

    def simulate(self, run: int) -> np.ndarray:
        """A data set [sequence, position], with NaN in any gaps."""
        fixed, rng = np.random.default_rng(0), np.random.default_rng([1, run])
        m, order, each = self.states, self.order, np.arange(self.sequences)
        n_tensors = self.sequences if self.kind == "sequences differ" else 2
        shape = (n_tensors, *[m] * (1 if self.kind == "MTD" else order))
        tensors = fixed.dirichlet(np.full(m, ROWS[self.rows]), shape)
        paths = rng.integers(m, size=(self.sequences, order + self.length))
        for t in range(self.length):
            past = paths[:, t : t + order].T
            if self.kind == "MTD":
                rows = tensors[0][past].mean(axis=0)
            elif self.kind == "sequences differ":
                rows = tensors[each, *past]
            else:
                drift = t / self.length if self.kind == "change over time" else 0
                rows = (1 - drift) * tensors[0][*past] + drift * tensors[1][*past]
            below = rows.cumsum(axis=-1)[..., :-1] < rng.random((self.sequences, 1))
            paths[:, order + t] = below.sum(axis=1)
        is_gap = rng.random((self.sequences, self.length)) < GAPS * self.has_gaps
        return np.where(is_gap, np.nan, paths[:, order:])

    def model(self, order: int) -> bmc.Model:
        """The true family at `order`."""
        if self.kind == "MTD" and order > 1:
            return bmc.MTD(order)
        in_time = "position" if self.sequences > 1 else f"period({self.length // 8})"
        by = {"sequences differ": "sequence", "change over time": in_time}
        return bmc.MC(order, by=by.get(self.kind, ()))

    def __str__(self) -> str:
        name = (
            f"{self.kind}{self.order}" if len(self.kind) < 4 else f"{self.kind}, order {self.order}"
        )
        size = f"{self.sequences:,} × {self.length:,}" + (", gaps" if self.has_gaps else "")
        return f"{name} | {self.states} {self.rows} | {size}"


PROCESSES = [
    Process("MC", 0, 2, "dense", 1, 1000),
    Process("MC", 0, 5, "dense", 1, 100),
    Process("MC", 0, 4, "dense", 500, 8),
    Process("MC", 0, 3, "dense", 100, 20, True),
    Process("MC", 0, 30, "sparse", 1, 3000, True),
    Process("MC", 0, 200, "dense", 1, 2000),
    Process("sequences differ", 0, 2, "dense", 200, 50),
    Process("sequences differ", 0, 10, "sparse", 300, 10, True),
    Process("sequences differ", 0, 3, "dense", 5, 1000),
    Process("change over time", 0, 3, "dense", 300, 20),
    Process("change over time", 0, 4, "sparse", 1, 5000),
    Process("change over time", 0, 20, "sparse", 1, 2000),
    Process("MC", 1, 2, "dense", 1, 1000),
    Process("MC", 1, 5, "dense", 1, 60),
    Process("MC", 1, 8, "dense", 300, 10, True),
    Process("MC", 1, 100, "sparse", 1, 5000),
    Process("MC", 1, 200, "dense", 1, 30_000),
    Process("sequences differ", 1, 3, "dense", 50, 100),
    Process("change over time", 1, 3, "dense", 500, 15),
    Process("change over time", 1, 4, "sparse", 1, 5000),
    Process("MC", 2, 2, "dense", 1, 2000, True),
    Process("MC", 2, 4, "dense", 200, 6),
    Process("MC", 2, 6, "dense", 1, 200),
    Process("MC", 2, 50, "sparse", 1, 10_000),
    Process("MC", 3, 2, "dense", 1, 2000),
    Process("MC", 3, 4, "dense", 2000, 10),
    Process("MC", 3, 10, "sparse", 1, 5000, True),
    Process("MC", 4, 2, "dense", 300, 8),
    Process("MC", 4, 3, "dense", 1, 5000, True),
    Process("MC", 4, 6, "sparse", 1000, 12),
    Process("MTD", 2, 4, "dense", 1, 3000),
    Process("MTD", 2, 60, "sparse", 1, 5000),
    Process("MTD", 3, 10, "sparse", 300, 10, True),
    Process("MTD", 4, 5, "sparse", 1, 3000),
]


def strength(process: Process, runs: int) -> float:
    """The true model's mean gain over the nearest shorter one, in the verdict's thresholds."""
    models, found = [process.model(order) for order in range(process.order + 1)], []
    for run in range(runs):
        table = bmc.compare(process.simulate(run), models, draws=250, random_seed=run).table
        nearest = table["elpd_loo"].iloc[:-1].idxmax()
        # One of the two is the best, whose error is 0.
        error = table.get("dse_sequence", table["dse"])[[nearest, table.index[-1]]].max()
        found.append([table["elpd_loo"].iloc[-1] - table["elpd_loo"][nearest], threshold(error)])
    gain, needed = np.mean(found, axis=0)
    return gain / needed


def orders(process: Process, runs: int, **options) -> np.ndarray:
    """The order [run, 2] that is recommended, and the one that BIC picks from the same models."""
    found = []
    for run in range(runs):
        result = bmc.compare(process.simulate(run), random_seed=run, **options)
        found.append([result.verdict.order, result.models[result.verdict.bic].order])
    return np.array(found)


def main(runs: int) -> None:
    print("| process | states | sequences × length | gain | default | BIC | flat prior |")
    print("|---|---|---|--:|--:|--:|--:|")
    totals = {"no memory": [], "clear memory": [], "faint memory": []}
    for process in PROCESSES:
        gain = strength(process, min(runs, 5)) if process.order else None
        found = [*orders(process, runs).T, orders(process, runs, concentration=1)[:, 0]]
        shares = np.mean(np.equal(found, process.order), axis=1)
        kind = "no" if gain is None else "clear" if gain >= 2 else "faint"
        totals[f"{kind} memory"].append(shares)
        cells = ["" if gain is None else f"{gain:.1f}", *(f"{share:.0%}" for share in shares)]
        print(f"| {process} | {' | '.join(cells)} |", flush=True)
    for name, shares in totals.items():
        cells = " | ".join(f"**{share:.1%}**" for share in np.mean(shares, axis=0))
        print(f"| **{name}**, {len(shares) * runs} runs | | | | {cells} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bmc.ConvergenceWarning)
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
