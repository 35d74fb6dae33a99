"""The next-state formula that the families share, for NumPy and PyTensor alike.

A family supplies a table [term, row, to_state] and an index [context, term] of the row that each
term reads. The link turns the sum of those rows into probabilities: "sum" takes it as it is, and
"softmax" takes it as logarithms and normalises.
"""

from typing import Any, Literal

import numpy as np

from bayesmc.arrays import Floats, Ints, log, logsumexp

type Link = Literal["sum", "softmax"]


def log_rows(xp: Any, link: Link, table: Any, index: Ints, lead: Any = ...) -> Any:
    """log P(next state) [..., context, to_state].

    `lead` indexes the table's leading axes; an index per context gives each its own table.
    """
    total = table[lead, 0, index[:, 0], :]
    for term in range(1, index.shape[1]):
        total = total + table[lead, term, index[:, term], :]
    if link == "softmax":
        return total - logsumexp(total, -1, xp)
    with np.errstate(divide="ignore"):
        return xp.log(total)


def log_cells(link: Link, table: Floats, index: Ints, row: Ints, target: Ints) -> Floats:
    """`log_rows` at the given cells [cell, draw], for a table [term, row, to_state, draw]."""
    at = (index[row], target) if link == "sum" else (index, slice(None))
    total = table[0, at[0][:, 0], at[1]]
    for term in range(1, index.shape[1]):
        total += table[term, at[0][:, term], at[1]]
    return log(total) if link == "sum" else total[row, target] - logsumexp(total, 1)[row, 0]


def one_hot(index: Ints, size: int) -> Any:
    """The sparse matrix [n, term × size] that sums the table entries `index` [n, term] names."""
    from scipy.sparse import csr_array

    n, terms = index.shape
    columns = (index + size * np.arange(terms)).ravel()
    layout = (np.ones(n * terms), columns, terms * np.arange(n + 1))
    return csr_array(layout, shape=(n, terms * size))
