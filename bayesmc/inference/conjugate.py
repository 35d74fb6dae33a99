"""Closed forms for independent Dirichlet rows.

Throughout, `own` [cell] is each cell's concentration, and `total` [cell] the sum over its row.
"""

from typing import Any

import numpy as np
from scipy.special import gammaln, zeta

from bayesmc.arrays import Floats
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.inference.criteria import Pointwise

# A smaller share of a concentration than this is lost in rounding.
_LEAST = 1e-16


def pointwise(counts: Counts, own: Floats, total: Floats) -> Pointwise:
    """The terms of LOO and WAIC for each cell."""
    # The prior is added last, since it may be too small to show beside a count of 1.
    one = counts.weight / counts.count
    loo = np.log((counts.weight - one + own) / ((counts.totals[counts.row] - one).clip(0) + total))
    own, total = own + counts.weight, total + counts.totals[counts.row]
    # The variance of a log Dirichlet entry is a difference of trigammas.
    levels, place = np.unique(np.stack([own, total]), return_inverse=True)
    trigamma = zeta(2, levels)[place]
    return Pointwise(loo, np.log(own / total), trigamma[0] - trigamma[1], np.full(len(own), np.nan))


def pointwise_by_sequence(
    cells: Cells, own: Floats, total: Floats, shares: Any, weights: Floats
) -> Pointwise:
    """The same for each row of the sparse counts `shares` [sequence, cell].

    Here `own` and `total` are the posterior's, which holds each sequence with one of `weights`. A
    sequence's probability is Dirichlet-multinomial, with or without its own counts.
    """
    from scipy.sparse import csr_array

    def sums(matrix: Any, posterior: Floats) -> Floats:
        entries = matrix.tocoo()
        a, n = posterior[entries.col], entries.data
        rest = (a - weights[entries.row] * n).clip(_LEAST * a)
        terms = (gammaln(rest + n) - gammaln(rest), gammaln(a + n) - gammaln(a), n**2 * zeta(2, a))
        return np.array([np.bincount(entries.row, term, matrix.shape[0]) for term in terms])

    to_rows = csr_array((np.ones(len(own)), cells.row, np.arange(len(own) + 1)))
    rows = sums(shares @ to_rows, total[np.diff(cells.row, prepend=-1) > 0])
    loo, lppd, variance = sums(shares, own) - rows
    return Pointwise(loo, lppd, weights * variance, np.full(len(loo), np.nan))


def log_evidence(cells: Cells, own: Floats, total: Floats) -> float:
    """The log marginal likelihood."""
    total, n = total[np.diff(cells.row, prepend=-1) > 0], np.bincount(cells.row, cells.weight)
    entries = gammaln(own + cells.weight) - gammaln(own)
    return float(entries.sum() - (gammaln(total + n) - gammaln(total)).sum())
