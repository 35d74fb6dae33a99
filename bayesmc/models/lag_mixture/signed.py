"""The maximum of MTD's likelihood when lag weights may be negative, by a barrier method.

With N the sum of the negative weights' sizes, every context's probabilities lie in [0, 1] exactly
when (1 + N) min_i Q[i, j] ≥ N max_i Q[i, j] for each j (Raftery and Tavaré 1994). Bounds on each
column's entries and on each weight's negative part make those constraints smooth.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bayesmc.arrays import Floats, Ints, normalised
from bayesmc.inference.draws import Values


def maximise_signed(
    entries: Ints, count: Floats, pseudo: Floats, transition: Floats, weights: Floats
) -> Values:
    """The matrix and weights at the maximum that lies uphill of `transition` and `weights`.

    `entries` [cell, lag] are the places in the flattened matrix that each cell reads, `count` is
    [cell], and `pseudo` [from_state, to_state] is what the prior adds.
    """
    problem = _Problem(entries, count, pseudo)
    rows = normalised(0.99 * transition + 0.01 * transition.mean(axis=0) + 1e-4)
    low, high = rows.min(axis=0) / 2, rows.max(axis=0) * 1.5
    negative = np.full(len(weights), (low / high).min() / 2 / len(weights))
    point = np.concatenate([rows.ravel(), weights, negative, low, high])
    # The barrier costs at most its strength times the number of constraints.
    for strength in np.geomspace(0.1, 1e-6 / problem.linear.shape[0], 10):
        for _ in range(60):
            point, gain = problem.improve(point, strength)
            if gain < strength / 10:
                break
    rows, weights = problem.parts(point)[:2]
    return {"transition": normalised(rows.reshape(pseudo.shape)), "weights": normalised(weights)}


class _Problem:
    """A point is the matrix, the weights, their negative parts, and each column's two bounds."""

    def __init__(self, entries: Ints, count: Floats, pseudo: Floats) -> None:
        (n_from, n_to), n_lags = pseudo.shape, entries.shape[1]
        self.entries, self.count, self.pseudo = entries, count, pseudo.ravel()
        self.ends = np.cumsum([pseudo.size, n_lags, n_lags, n_to, n_to])
        every, lags = sparse.eye_array(pseudo.size), sparse.eye_array(n_lags)
        column = sparse.kron(np.ones((n_from, 1)), sparse.eye_array(n_to))
        self.linear = sparse.block_array(
            [
                [every, None, None, -column, None],
                [-every, None, None, None, column],
                [None, lags, lags, None, None],
                [None, None, lags, None, None],
            ],
            format="csr",
        )
        simplex = np.repeat(np.arange(n_from + 1), [n_to] * n_from + [n_lags])
        layout = (np.ones(len(simplex)), (simplex, np.arange(len(simplex))))
        self.sums = sparse.csr_array(layout, shape=(n_from + 1, self.ends[-1]))

    def parts(self, point: Floats) -> list[Floats]:
        return np.split(point, self.ends[:-1])

    def terms(self, point: Floats) -> Floats:
        """All that must be positive: each cell's probability, the entries, and the slacks."""
        rows, weights, negative, low, high = self.parts(point)
        margin = low - negative.sum() * (high - low)
        return np.concatenate([rows[self.entries] @ weights, rows, self.linear @ point, margin])

    def jacobian(self, point: Floats) -> Any:
        """Of `terms` [term, variable]."""
        rows, weights, negative, low, high = self.parts(point)
        (n_cells, n_lags), size = self.entries.shape, len(point)
        own = np.broadcast_to(len(rows) + np.arange(n_lags), self.entries.shape)
        values = np.hstack([np.broadcast_to(weights, own.shape), rows[self.entries]]).ravel()
        layout = values, np.hstack([self.entries, own]).ravel(), 2 * n_lags * np.arange(n_cells + 1)
        each, total = sparse.eye_array(len(low)), negative.sum()
        margin = [
            sparse.csr_array((len(low), self.ends[1])),
            sparse.csr_array(np.outer(low - high, np.ones(n_lags))),
            (1 + total) * each,
            -total * each,
        ]
        cells, entries = (
            sparse.csr_array(layout, (n_cells, size)),
            sparse.eye_array(len(rows), size),
        )
        return sparse.vstack([cells, entries, self.linear, sparse.hstack(margin)], format="csr")

    def improve(self, point: Floats, strength: float) -> tuple[Floats, float]:
        """One Gauss-Newton step on Σ power · log term, and what it gained."""
        terms = self.terms(point)
        powers = np.full(len(terms), strength)
        powers[: len(self.count) + len(self.pseudo)] = np.append(self.count, self.pseudo)
        scaled = sparse.diags_array(np.sqrt(powers) / terms) @ self.jacobian(point)
        hessian, gradient = scaled.T @ scaled, scaled.T @ np.sqrt(powers)
        # Curvatures span twenty orders of magnitude, so the system is solved at unit diagonal.
        scale = sparse.diags_array(hessian.diagonal() ** -0.5)
        hessian, sums = scale @ hessian @ scale + 1e-12 * sparse.eye_array(len(point)), self.sums
        system = sparse.block_array([[hessian, scale @ sums.T], [sums @ scale, None]], format="csc")
        pull = np.append(scale @ gradient, 1 - sums @ point)
        step = scale @ splu(system).solve(pull)[: len(point)]
        for length in 0.5 ** np.arange(40):
            ratios = self.terms(point + length * step) / terms
            if ratios.min() > 0.01 and (gain := float(powers @ np.log(ratios))) > 0:
                return point + length * step, gain
        return point, 0.0
