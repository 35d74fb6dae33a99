"""A mixture's likelihood and its gradient, as loops for numba."""

import math

import numpy as np

from bayesmc.arrays import Floats, Ints


def mixed(table: Floats, bounds: Ints, entry: Ints, count: Floats) -> tuple[Floats, Floats]:
    """Each sequence's log probability under a mixture, and for the gradient its membership.

    `table` is [component, entry], in logs. A sequence's `entry` and `count`, its weights among
    them, lie between its `bounds`.
    """
    n_components, n = len(table), len(bounds) - 1
    out, members = np.empty(n), np.empty((n, n_components))
    for sequence in range(n):
        top, total = -math.inf, 0.0
        for k in range(n_components):
            joint = 0.0
            for cell in range(np.uint64(bounds[sequence]), np.uint64(bounds[sequence + 1])):
                joint += count[cell] * table[k, np.uint64(entry[cell])]
            members[sequence, k], top = joint, max(top, joint)
        for k in range(n_components):
            members[sequence, k] = math.exp(members[sequence, k] - top)
            total += members[sequence, k]
        for k in range(n_components):
            members[sequence, k] /= total
        out[sequence] = top + math.log(total)
    return out, members


def mixed_gradient(
    table: Floats, bounds: Ints, entry: Ints, count: Floats, slope: Floats, members: Floats
) -> Floats:
    out = np.zeros(table.shape)
    for sequence in range(len(members)):
        for k in range(len(table)):
            share = slope[sequence] * members[sequence, k]
            for cell in range(np.uint64(bounds[sequence]), np.uint64(bounds[sequence + 1])):
                out[k, np.uint64(entry[cell])] += share * count[cell]
    return out
