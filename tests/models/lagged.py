"""Series from a mixture of lags, simulated without the package."""

from bisect import bisect

import numpy as np


def series(matrices, lags, weights, n, seed=0):
    """`matrices` is [lag, from_state, to_state], or one matrix for all lags."""
    rng, m = np.random.default_rng(seed), np.shape(matrices)[-1]
    sums = np.broadcast_to(matrices, (len(lags), m, m)).cumsum(axis=2)[..., :-1].tolist()
    states, uniforms = rng.integers(m, size=n).tolist(), rng.random(n).tolist()
    for t, g in enumerate(rng.choice(len(lags), n - max(lags), p=weights).tolist(), max(lags)):
        states[t] = bisect(sums[g][states[t - lags[g]]], uniforms[t])
    return np.array(states)
