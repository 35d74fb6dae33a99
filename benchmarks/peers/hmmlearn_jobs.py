"""Time hmmlearn's faster implementation: `hmmlearn_jobs.py step|fit STATES.npy HIDDEN_STATES`."""

import json
import sys
import time

import numpy as np
from hmmlearn.hmm import CategoricalHMM

job, states, k = sys.argv[1], np.load(sys.argv[2]), int(sys.argv[3])
data = states.reshape(-1, 1).astype(int), [states.shape[1]] * len(states)


def timed(seed: int, **options: float) -> tuple[float, float]:
    start = time.perf_counter()
    model = CategoricalHMM(k, random_state=seed, implementation="scaling", **options).fit(*data)
    return time.perf_counter() - start, model.monitor_.history[-1]


if job == "step":
    # The difference leaves out the checks of the input.
    few, more = (min(timed(0, n_iter=n, tol=-np.inf)[0] for _ in range(2)) for n in (1, 4))
    print(json.dumps({"seconds": (more - few) / 3}))
else:
    # Its default of ten iterations stops far short, so each start runs to its default tolerance.
    seconds, heights = zip(*(timed(seed, n_iter=1000) for seed in range(10)), strict=True)
    print(json.dumps({"seconds": sum(seconds), "log_likelihood": max(heights)}))
