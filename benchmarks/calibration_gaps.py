"""Calibration of sums over gaps: `python -m benchmarks.calibration_gaps [RUNS]`."""

import sys
import warnings
from functools import partial

import numpy as np

import bayesmc as bmc
from benchmarks.calibration import STATES, Study

N_SEQUENCES, LENGTH, MISSING = 10, 20, 0.3
FAMILIES = ((bmc.MC, 1), (bmc.MC, 2), (bmc.MTD, 2), (bmc.MTDg, 2), (bmc.JPD, 2))


def drawn_rows(family: type, order: int, rng: np.random.Generator) -> np.ndarray:
    """Next-state probabilities [oldest, ..., latest, to_state] from the flat prior."""
    if family is bmc.MC:
        return rng.dirichlet(np.ones(STATES), (STATES,) * order)
    latest, older = rng.dirichlet(np.ones(STATES), (2, STATES))
    if family is bmc.JPD:
        product = latest * older[:, None]
        return product / product.sum(axis=2, keepdims=True)
    weight = rng.random()
    return weight * latest + (1 - weight) * (latest if family is bmc.MTD else older)[:, None]


def one_run(family: type, order: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """The truth's ranks for P(next = s) after a run of s."""
    rows, codes = drawn_rows(family, order, rng), rng.integers(STATES, size=(N_SEQUENCES, LENGTH))
    for sequence in codes:
        for t in range(order, LENGTH):
            sequence[t] = rng.choice(STATES, p=rows[*sequence[t - order : t]])
    lists = np.where(rng.random(codes.shape) < MISSING, None, codes).tolist()
    data, model = bmc.Sequences(lists, range(STATES)), family(order, concentration=1, gaps="sum")
    with warnings.catch_warnings(action="ignore"):
        post = model.sample(data, 500, tune=500, chains=2, random_seed=rng, progressbar=False)
    ranks = [
        float((post.predict([s] * order).sel(state=s) < rows[*[s] * (order + 1)]).mean())
        for s in range(STATES)
    ]
    return np.array(ranks), post.converged


def study(family: type, order: int, runs: int) -> Study:
    return Study.of(partial(one_run, family, order), runs)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    for family, order in FAMILIES:
        print(f"{family(order).name}: {study(family, order, runs)}", flush=True)
