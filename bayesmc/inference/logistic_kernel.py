"""The inner loop of a large logistic regression, apart so that small ones do not import numba."""

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.jit import jit


@jit(nogil=True, fastmath={"reassoc", "contract"})
def hessian_times(bounds: Ints, terms: Ints, totals: Floats, p: Floats, vector: Floats) -> Floats:
    """The negative Hessian times `vector` [term, class], in one pass over `p` [row, class].

    Each row has `totals` [row] observations, and sums the `terms` between its `bounds`.
    """
    n_classes = p.shape[1]
    out, change = np.zeros(vector.shape), np.empty(n_classes)
    for row in range(len(p)):
        for j in range(n_classes):
            change[j] = 0.0
        for at in range(bounds[row], bounds[row + 1]):
            term = np.uint64(terms[at])
            for j in range(n_classes):
                change[j] += vector[term, j]
        mean, total = 0.0, totals[row]
        for j in range(n_classes):
            mean += p[row, j] * change[j]
        for j in range(n_classes):
            change[j] = total * p[row, j] * (change[j] - mean)
        for at in range(bounds[row], bounds[row + 1]):
            term = np.uint64(terms[at])
            for j in range(n_classes):
                out[term, j] += change[j]
    return out
