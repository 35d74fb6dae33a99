"""Multinomial logistic regression on a sparse design, by Newton's method."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bayesmc.arrays import ALL, Bools, Floats, blocks, logsumexp
from bayesmc.parallel import thread_map

# The maximum can lie at infinity, where many fits tie. This ridge picks the smallest of them.
RIDGE = 1e-8
# A coefficient is held back by a penalty of (coefficient / its wall) to this power.
_STEEPNESS = 40
# A ridge that holds a coefficient at 0.
FIXED = 1e30
# NumPy builds the Hessian whole up to this many coefficients and multiplications.
_DENSE_SIZE, _DENSE_WORK = 1500, 3e8
# Up to this many coefficients, fitting unrelated parts apart costs more than it saves.
_ONE_PART = 200
# On more rows, a compiled loop builds it while a row takes at most this many multiplications.
_ROW_WORK = 5000
# Far from the maximum, Newton's step for a rare class overshoots by orders of magnitude.
_LONGEST_STEP = 8
# Many rows are first fitted at this stride, if that leaves this many for each coefficient.
_STRIDE, _ROWS_EACH = 16, 200
# The entries of `counts` that one thread takes at a time.
_BLOCK = 2**18


def fit_logistic(
    design: Any,
    counts: Floats,
    allowed: Bools,
    ridge: Any = RIDGE,
    start: Floats | None = None,
    wall: Any = np.inf,
) -> Floats:
    """The coefficients [term, class] that maximise Σ counts · log softmax(design @ coefficients).

    `design` is sparse [row, term], and `counts` and `allowed` are [row, class]. `ridge` is the
    precision of a normal prior, for all the coefficients or for each. None goes past its `wall`.
    """
    shape = design.shape[1], counts.shape[1]
    size = shape[0] * shape[1]
    if len(counts) > _STRIDE * _ROWS_EACH * size and counts.size > _BLOCK:
        # A part of the rows leads most of the way. A firmer ridge stops it where they are few.
        part = design[::_STRIDE], counts[::_STRIDE], allowed[::_STRIDE]
        start = fit_logistic(*part, np.maximum(ridge, 1 / _STRIDE), start, wall)
    theta = np.zeros(shape) if start is None else start.copy()
    ridge, wall = np.broadcast_to(ridge, shape), np.broadcast_to(wall, shape)
    # The products are too small for BLAS's threads, which spin when the cores are shared.
    with threadpool_limits(1):
        for rows, terms in _unrelated(design, size):
            own = design if terms is ALL else design[rows][:, terms]
            problem = _problem(own, counts[rows], allowed[rows], ridge[terms])
            theta[terms] = _newton(problem, theta[terms], wall[terms])
    return theta


def _unrelated(design: Any, size: int) -> list[tuple[Any, Any]]:
    """The rows and terms of each part that shares none with the others, if that saves work."""
    if not _ONE_PART < size <= _DENSE_SIZE:
        return [(ALL, ALL)]
    from scipy.sparse.csgraph import connected_components

    labels = connected_components(abs(design.T) @ abs(design), directed=False)[1]
    terms = labels[:, None] == np.unique(labels)
    return list(zip((abs(design) @ terms).T > 0, terms.T, strict=True))


def _problem(design: Any, counts: Floats, allowed: Bools, ridge: Floats) -> "_Small":
    size = ridge.size
    is_small = size <= _DENSE_SIZE and len(counts) * size**2 <= _DENSE_WORK and counts.size < _BLOCK
    return (_Small if is_small else _Large)(design, counts, allowed, ridge)


def _newton(problem: "_Small", theta: Floats, wall: Floats) -> Floats:
    def evaluate(theta: Floats) -> tuple[float, Floats, Floats, Floats]:
        """The height, its gradient, the chances, and what the penalty adds to the curvature."""
        value, expected, chances = problem.evaluate(theta)
        push = (theta / wall) ** (_STEEPNESS - 2) / wall**2
        gradient = problem.observed - expected - (problem.ridge + _STEEPNESS * push) * theta
        height = value - ((problem.ridge / 2 + push) * theta**2).sum()
        return height, gradient, chances, problem.ridge + _STEEPNESS * (_STEEPNESS - 1) * push

    value, gradient, chances, stiffness = evaluate(theta)
    for _ in range(200):
        direction = problem.solve(chances, gradient, stiffness)
        if (gradient * direction).sum() < problem.tolerance + 1e-15 * abs(value):
            break
        length = min(1, _LONGEST_STEP / np.abs(direction).max())
        while (trial := evaluate(theta + length * direction))[0] < value and length > 1e-9:
            length /= 2
        if trial[0] <= value:
            break
        theta, (value, gradient, chances, stiffness) = theta + length * direction, trial
    return theta


class _Small:
    """A regression's likelihood and Newton step, in NumPy."""

    tolerance = 1e-9  # on twice the gain that a step promises

    def __init__(self, design: Any, counts: Floats, allowed: Bools, ridge: Floats) -> None:
        self.design, self.counts, self.allowed, self.ridge = design, counts, allowed, ridge
        self.totals, self.observed = np.einsum("rc->r", counts), design.T @ counts

    @cached_property
    def terms(self) -> Floats:
        return self.design.toarray()

    def evaluate(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood, the expected counts [term, class] and the chances [row, class]."""
        logits = np.where(self.allowed, self.terms @ theta, -np.inf)
        logits -= logsumexp(logits)
        chances, seen = np.exp(logits), self.counts > 0
        expected = self.terms.T @ (self.totals[:, None] * chances)
        return float(self.counts[seen] @ logits[seen]), expected, chances

    def hessian(self, p: Floats) -> Floats:
        """The negative Hessian [term, class, term, class] of the log-likelihood."""
        terms, totals = self.terms, self.totals[:, None]
        spread = (terms[:, :, None] * (np.sqrt(totals) * p)[:, None, :]).reshape(
            -1, self.ridge.size
        )
        hessian = -(spread.T @ spread).reshape(2 * self.ridge.shape)
        for j in range(p.shape[1]):
            hessian[:, j, :, j] += terms.T @ (totals * p[:, [j]] * terms)
        return hessian

    def solve(self, p: Floats, gradient: Floats, stiffness: Floats) -> Floats:
        hessian = self.hessian(p).reshape(gradient.size, -1)
        # On huge counts, rounding in the Hessian would swamp the ridge alone.
        rounding = 1e-14 * abs(self.observed).sum(axis=1, keepdims=True)
        hessian[np.diag_indices(gradient.size)] += (stiffness + rounding).ravel()
        return np.linalg.solve(hessian, gradient.ravel()).reshape(gradient.shape)


class _Large(_Small):
    """The same in compiled loops, on every core. A large step is found by conjugate gradients."""

    tolerance = 1e-5

    @cached_property
    def chances(self) -> Floats:
        """Every evaluation overwrites them, since fresh memory costs more than the sums do."""
        return np.empty(self.counts.shape)

    def _over_rows(self, loop: Callable[..., Any], p: Floats, *more: Any) -> list[Any]:
        """`loop` on each block of rows. An argument in `more` may be a function of the block."""
        design = self.design

        def run(part: slice) -> Any:
            rows = design.indptr[part.start : part.stop + 1], design.indices, design.data
            own = (each(part) if callable(each) else each for each in more)
            return loop(*rows, self.totals[part], p[part], *own)

        return thread_map(run, blocks(len(p), p.shape[1], max(_BLOCK, p.size // 32)))

    def evaluate(self, theta: Floats) -> tuple[float, Floats, Floats]:
        from bayesmc.inference.logistic_kernel import softmax_rows

        parts = self._over_rows(softmax_rows, self.chances, self.allowed.__getitem__, theta)
        log_total, expected = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        return float((self.observed * theta).sum() - log_total), expected, self.chances

    def hessian(self, p: Floats) -> Floats:
        from bayesmc.inference.logistic_kernel import hessian_blocks

        n_terms, n_classes = self.ridge.shape
        lower = np.sum(self._over_rows(hessian_blocks, p, n_terms), axis=0)
        whole = lower + lower.swapaxes(0, 1) * (1 - np.eye(n_terms))[..., None]
        return whole.reshape(n_terms, n_terms, n_classes, n_classes).swapaxes(1, 2)

    def solve(self, p: Floats, gradient: Floats, stiffness: Floats) -> Floats:
        from scipy.sparse.linalg import LinearOperator, cg

        from bayesmc.inference.logistic_kernel import hessian_times

        row_work = (self.design.nnz / len(p) * p.shape[1]) ** 2 / 2
        if gradient.size <= _DENSE_SIZE and row_work <= _ROW_WORK:
            return super().solve(p, gradient, stiffness)
        # Damping that fades with the gradient keeps the system well conditioned early on.
        damping = stiffness + 1e-3 * np.abs(gradient * (self.ridge < FIXED)).mean()
        diagonal = self.design.power(2).T @ (self.totals[:, None] * p * (1 - p)) + damping

        def times(vector: Floats) -> Floats:
            change = vector.reshape(gradient.shape)
            product = np.sum(self._over_rows(hessian_times, p, change), axis=0)
            return ((product + damping * change) * is_free).ravel()

        size, is_free = (gradient.size, gradient.size), self.ridge < FIXED
        operator = LinearOperator(size, times, dtype=float)
        scaling = LinearOperator(size, lambda vector: vector / diagonal.ravel(), dtype=float)
        found = cg(operator, (gradient * is_free).ravel(), rtol=0.05, maxiter=100, M=scaling)[0]
        return found.reshape(gradient.shape)
