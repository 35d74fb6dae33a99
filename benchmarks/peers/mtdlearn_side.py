"""mtdlearn's side: fits MTDg of order 4 to SERIES.npy, and prints its time and likelihood."""

import json
import sys
import time

import numpy as np
from mtdlearn.mtd import MTD

windows = np.lib.stride_tricks.sliding_window_view(np.load(sys.argv[1]), 5)
start = time.perf_counter()
np.random.seed(0)  # noqa: NPY002
model = MTD(order=4, verbose=0)
model.fit(windows[:, :4], windows[:, 4])
print(json.dumps({"seconds": time.perf_counter() - start, "answer": model.log_likelihood}))
