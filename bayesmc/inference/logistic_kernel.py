"""The inner loops of a large logistic regression, apart so that small ones do not import numba.

A design is sparse: each row has the `values` of the `terms` between its `bounds`, in increasing
order. Each row has `totals` [row] observations, and its probabilities are `p` [row, class].
The loops share no helper, since threads that pass arrays contend for their reference counts.
"""

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.jit import jit

compiled = jit(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


def softmax_rows(
    bounds: Ints,
    terms: Ints,
    values: Floats,
    totals: Floats,
    p: Floats,
    allowed: Bools,
    theta: Floats,
) -> tuple[float, Floats]:
    """Fill `p`. Returns Σ totals × log normaliser, and the expected counts [term, class]."""
    tops = _shifted_logits(bounds, terms, values, p, allowed, theta)
    np.exp(p, out=p)  # NumPy's is many times as fast as a loop's.
    sums, expected = _normalise(bounds, terms, values, totals, p, len(theta))
    return float((totals * (tops + np.log(sums))).sum()), expected


@compiled
def _shifted_logits(
    bounds: Ints, terms: Ints, values: Floats, p: Floats, allowed: Bools, theta: Floats
) -> Floats:
    """Put in `p` each row's logits less the largest, which is returned [row]."""
    n_classes, tops = p.shape[1], np.empty(len(p))
    for row in range(len(p)):
        top = -np.inf
        for j in range(n_classes):
            logit = 0.0 if allowed[row, j] else -np.inf
            for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                logit += values[at] * theta[np.uint64(terms[at]), j]
            p[row, j], top = logit, max(top, logit)
        for j in range(n_classes):
            p[row, j] -= top
        tops[row] = top
    return tops


@compiled
def _normalise(
    bounds: Ints, terms: Ints, values: Floats, totals: Floats, p: Floats, n_terms: int
) -> tuple[Floats, Floats]:
    n_classes = p.shape[1]
    sums, expected = np.empty(len(p)), np.zeros((n_terms, n_classes))
    for row in range(len(p)):
        total = 0.0
        for j in range(n_classes):
            total += p[row, j]
        sums[row], scale = total, 1 / total
        for j in range(n_classes):
            p[row, j] *= scale
        for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            term, value = np.uint64(terms[at]), values[at] * totals[row]
            for j in range(n_classes):
                expected[term, j] += value * p[row, j]
    return sums, expected


@compiled
def hessian_times(
    bounds: Ints, terms: Ints, values: Floats, totals: Floats, p: Floats, vector: Floats
) -> Floats:
    """The negative Hessian times `vector` [term, class]."""
    n_classes = p.shape[1]
    out, change = np.zeros(vector.shape), np.empty(n_classes)
    for row in range(len(p)):
        for j in range(n_classes):
            change[j] = 0.0
        for at in range(bounds[row], bounds[row + 1]):
            term, value = np.uint64(terms[at]), values[at]
            for j in range(n_classes):
                change[j] += value * vector[term, j]
        mean, total = 0.0, totals[row]
        for j in range(n_classes):
            mean += p[row, j] * change[j]
        for j in range(n_classes):
            change[j] = total * p[row, j] * (change[j] - mean)
        for at in range(bounds[row], bounds[row + 1]):
            term, value = np.uint64(terms[at]), values[at]
            for j in range(n_classes):
                out[term, j] += value * change[j]
    return out


@compiled
def hessian_blocks(
    bounds: Ints, terms: Ints, values: Floats, totals: Floats, p: Floats, n_terms: int
) -> Floats:
    """The negative Hessian [term, term, class × class], where the second term is no later."""
    n_classes = p.shape[1]
    out, spread = np.zeros((n_terms, n_terms, n_classes**2)), np.empty(n_classes**2)
    for row in range(len(p)):
        for i in range(n_classes):
            expected = totals[row] * p[row, i]
            for j in range(n_classes):
                spread[i * n_classes + j] = -expected * p[row, j]
            spread[i * n_classes + i] += expected
        for at in range(bounds[row], bounds[row + 1]):
            for other in range(bounds[row], at + 1):
                first, second = np.uint64(terms[at]), np.uint64(terms[other])
                value = values[at] * values[other]
                for k in range(len(spread)):
                    out[first, second, k] += value * spread[k]
    return out
