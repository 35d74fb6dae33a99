"""Closed forms for independent Dirichlet rows.

Throughout, `own` [cell] is each cell's concentration, and `total` [cell] the sum over its row.
"""

from typing import Any

import numpy as np
from scipy.special import gammaln, zeta

from bayesmc.arrays import Floats
from bayesmc.data.counts import Counts
from bayesmc.inference.criteria import Pointwise


def pointwise(counts: Counts, own: Floats, total: Floats) -> Pointwise:
    """The terms of LOO and WAIC for each cell."""
    own, total = own + counts.count, total + counts.totals[counts.row]
    # The variance of a log Dirichlet entry is a difference of trigammas.
    levels, place = np.unique(np.stack([own, total]), return_inverse=True)
    trigamma = zeta(2, levels)[place]
    return Pointwise(
        np.log((own - 1) / (total - 1)),
        np.log(own / total),
        trigamma[0] - trigamma[1],
        np.full(len(own), np.nan),
    )


def pointwise_by_sequence(counts: Counts, own: Floats, total: Floats, shares: Any) -> Pointwise:
    """The same for each row of the sparse counts `shares` [sequence, cell].

    A sequence's probability is Dirichlet-multinomial, with or without its own counts.
    """
    from scipy.sparse import csr_array

    def sums(matrix: Any, posterior: Floats) -> Floats:
        entries = matrix.tocoo()
        a, n = posterior[entries.col], entries.data
        terms = (gammaln(a) - gammaln(a - n), gammaln(a + n) - gammaln(a), n**2 * zeta(2, a))
        return np.array([np.bincount(entries.row, term, matrix.shape[0]) for term in terms])

    to_rows = csr_array((np.ones(len(own)), counts.row, np.arange(len(own) + 1)))
    rows = sums(shares @ to_rows, total[counts.bounds[:-1]] + counts.totals)
    loo, lppd, p_waic = sums(shares, own + counts.count) - rows
    return Pointwise(loo, lppd, p_waic, np.full(len(loo), np.nan))


def log_evidence(counts: Counts, own: Floats, total: Floats) -> float:
    """The log marginal likelihood."""
    total = total[counts.bounds[:-1]]
    cells = gammaln(own + counts.count) - gammaln(own)
    return float(cells.sum() - (gammaln(total + counts.totals) - gammaln(total)).sum())
