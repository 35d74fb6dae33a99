"""Dirichlet draws that depend only on a seed, a context and a draw's number.

So a posterior with any number of contexts can hold its counts alone, and give the same row
whenever and in whatever company it is asked for. Saved posteriors rely on these very numbers.
"""

import math

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.jit import jit
from bayesmc.splitmix import GOLDEN, mix


def dirichlet(concentration: Floats, contexts: Ints, draws: Ints, seed: int) -> Floats:
    """Rows [draw, context, state]. A concentration of 0 gives an exact zero.

    `concentration` is [context, state] or [draw, context, state]; `contexts` [context, key] and
    the numbers in `draws` [draw] name the random stream.
    """
    out = np.empty((len(draws), *concentration.shape[-2:]))
    _fill(
        out,
        np.array(concentration, dtype=float, order="C", ndmin=3),
        np.array(contexts, dtype=np.int64, order="C"),
        np.array(draws, dtype=np.int64),
        np.uint64(seed % 2**64),
    )
    return out


@jit()
def _uniform(state: np.uint64) -> tuple[float, np.uint64]:
    state += GOLDEN
    return (float(mix(state) >> np.uint64(12)) + 0.5) * 2.0**-52, state


@jit()
def _gamma(shape: float, state: np.uint64) -> tuple[float, np.uint64]:
    """A gamma variate of shape 1 or more (Marsaglia and Tsang 2000)."""
    d = shape - 1 / 3
    while True:
        a, state = _uniform(state)
        if shape == 1:
            return -math.log(a), state
        b, state = _uniform(state)
        u, state = _uniform(state)
        x = math.sqrt(-2 * math.log(a)) * math.cos(2 * math.pi * b)
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and (u < 1 - 0.0331 * x**4 or math.log(u) < x * x / 2 + d * (1 - v + math.log(v))):
            return d * v, state


@jit(nogil=True, error_model="numpy")
def _fill(out: Floats, concentration: Floats, contexts: Ints, draws: Ints, seed: np.uint64) -> None:
    for c in range(out.shape[1]):
        stream = mix(seed + GOLDEN)
        for code in contexts[c]:
            stream = mix(stream + GOLDEN * np.uint64(code + 2))
        for d in range(out.shape[0]):
            state = mix(stream + GOLDEN * np.uint64(draws[d] + 1))
            shapes, row = concentration[min(d, len(concentration) - 1), c], out[d, c]
            top = -math.inf
            for j in range(len(row)):
                # A small shape is boosted by 1 and scaled back in logs, where it cannot underflow.
                row[j] = -math.inf
                if shapes[j] > 0:
                    variate, state = _gamma(shapes[j] + (shapes[j] < 1), state)
                    row[j] = math.log(variate)
                    if shapes[j] < 1:
                        u, state = _uniform(state)
                        row[j] += math.log(u) / shapes[j]
                top = max(top, row[j])
            total = 0.0
            for j in range(len(row)):
                row[j] = math.exp(row[j] - top)
                total += row[j]
            for j in range(len(row)):
                row[j] /= total
