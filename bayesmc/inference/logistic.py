"""Multinomial logistic regression on one-hot terms, by Newton's method."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bayesmc.arrays import Bools, Floats, logsumexp

# The maximum can lie at infinity, where many fits tie. This ridge picks the smallest of them.
RIDGE = 1e-8
# The Hessian is built whole up to this many coefficients and multiplications.
_DENSE_SIZE, _DENSE_WORK = 1500, 3e8
# Far from the maximum, Newton's step for a rare class overshoots by orders of magnitude.
_LONGEST_STEP = 8


def fit_logistic(design: Any, counts: Floats, allowed: Bools) -> Floats:
    """The coefficients [term, class] that maximise Σ counts · log softmax(design @ coefficients).

    `design` is sparse [row, term], and `counts` and `allowed` are [row, class].
    """
    # The products are too small for BLAS's threads, which spin when the cores are shared.
    with threadpool_limits(1):
        return _newton(design, counts, allowed)


def _newton(design: Any, counts: Floats, allowed: Bools) -> Floats:
    totals, gather = counts.sum(axis=1, keepdims=True), design.T.tocsr()
    barrier = None if allowed.all() else np.where(allowed, 0, -np.inf)
    seen = np.flatnonzero(counts)
    observed, weights = gather @ counts, counts.ravel()[seen]

    def evaluate(theta: Floats) -> tuple[float, Floats]:
        logits = design @ theta
        if barrier is not None:
            logits += barrier
        logits -= logsumexp(logits)
        value = weights @ logits.ravel()[seen] - RIDGE / 2 * (theta**2).sum()
        return value, np.exp(logits, out=logits)

    theta = np.zeros_like(observed)
    value, chances = evaluate(theta)
    small = theta.size <= _DENSE_SIZE and len(counts) * theta.size**2 <= _DENSE_WORK
    solve = _solve_dense if small else _solve_iteratively
    for _ in range(200):
        gradient = observed - gather @ (totals * chances) - RIDGE * theta
        direction = solve(design, gather, totals, chances, gradient)
        promised = float((gradient * direction).sum())
        if promised < (1e-9 if small else 1e-5) + 1e-15 * abs(value):
            break
        length = min(1, _LONGEST_STEP / np.abs(direction).max())
        while (trial := evaluate(theta + length * direction))[0] < value and length > 1e-9:
            length /= 2
        if trial[0] <= value:
            break
        theta, (value, chances) = theta + length * direction, trial
    return theta


def _solve_dense(design: Any, gather: Any, totals: Floats, p: Floats, gradient: Floats) -> Floats:
    terms, (n_terms, n_classes) = design.toarray(), gradient.shape
    spread = (terms[:, :, None] * (np.sqrt(totals) * p)[:, None, :]).reshape(len(p), -1)
    hessian = -(spread.T @ spread).reshape(n_terms, n_classes, n_terms, n_classes)
    for j in range(n_classes):
        hessian[:, j, :, j] += terms.T @ (totals * p[:, [j]] * terms)
    hessian = hessian.reshape(gradient.size, -1)
    # On huge counts, rounding in the Hessian would swamp the ridge alone.
    hessian[np.diag_indices(gradient.size)] += RIDGE + 1e-14 * (gather @ (totals * p)).ravel()
    return np.linalg.solve(hessian, gradient.ravel()).reshape(gradient.shape)


def _solve_iteratively(
    design: Any, gather: Any, totals: Floats, p: Floats, gradient: Floats
) -> Floats:
    from scipy.sparse.linalg import LinearOperator, cg

    from bayesmc.inference.logistic_kernel import hessian_times

    expected = totals * p
    # Damping that fades with the gradient keeps the system well conditioned early on.
    damping = RIDGE + 1e-3 * np.abs(gradient).mean()
    diagonal = (gather @ (expected * (1 - p))).ravel() + damping

    def times(vector: Floats) -> Floats:
        change = vector.reshape(gradient.shape)
        product = hessian_times(design.indptr, design.indices, totals[:, 0], p, change)
        return product.ravel() + damping * vector

    size = (gradient.size, gradient.size)
    operator = LinearOperator(size, times, dtype=float)
    scaling = LinearOperator(size, lambda vector: vector / diagonal, dtype=float)
    found = cg(operator, gradient.ravel(), rtol=0.05, maxiter=100, M=scaling)[0]
    return found.reshape(gradient.shape)
