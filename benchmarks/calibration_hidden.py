"""Simulation-based calibration of HMMs: `python -m benchmarks.calibration_hidden [RUNS]`.

It ranks predictions, which do not depend on how the hidden states are labelled.
"""

import sys
import warnings
from functools import partial

import numpy as np

import bayesmc as bmc
from benchmarks.calibration import STATES, Study

N_SEQUENCES, LENGTH = 10, 15
SHAPES = ((2, 0), (3, 0), (2, 1))


def one_run(k: int, order: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """The truth's ranks for P(next = s) after three of s."""
    initial, moves = rng.dirichlet(np.ones(k)), rng.dirichlet(np.ones(k), k)
    rows = rng.dirichlet(np.ones(STATES), (k, STATES**order))
    codes = rng.integers(STATES, size=(N_SEQUENCES, LENGTH))
    for sequence in codes:
        hidden = rng.choice(k, p=initial)
        for t in range(order, LENGTH):
            sequence[t] = rng.choice(STATES, p=rows[hidden, sequence[t - 1] if order else 0])
            hidden = rng.choice(k, p=moves[hidden])
    data, model = bmc.Sequences(codes, range(STATES)), bmc.HMM(k, order, concentration=1)
    with warnings.catch_warnings(action="ignore"):
        post = model.sample(data, 500, tune=500, chains=2, random_seed=rng, progressbar=False)
    ranks = []
    for state in range(STATES):
        law, emitted = initial, rows[:, state if order else 0, state]
        for _ in range(3 - order):
            law = law * emitted / (law @ emitted) @ moves
        ranks.append(float((post.predict([state] * 3).sel(state=state) < law @ emitted).mean()))
    return np.array(ranks), post.converged


def study(k: int, order: int, runs: int) -> Study:
    return Study.of(partial(one_run, k, order), runs)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    for shape in SHAPES:
        print(f"{bmc.HMM(*shape).name}: {study(*shape, runs)}", flush=True)
