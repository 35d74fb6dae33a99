"""What a family's formula is given and what it returns, for NumPy and PyTensor alike."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints, log, logsumexp
from bayesmc.data.counts import Counts


@dataclass(frozen=True, eq=False)
class Contexts:
    """The pasts after which a formula gives next-state probabilities."""

    counts: Counts  # what was fitted, under the keys of a context
    codes: Ints  # [context, key]: groupings, then lags from the oldest

    @property
    def lagged(self) -> Ints:
        """The state at each lag [context, lag], the latest first, as a place in from_state."""
        return self.counts.space.from_index(self._states)

    @property
    def matches(self) -> Bools:
        """Whether the state at each lag is each next state [context, lag, to_state]."""
        return self._states[..., None] == np.arange(self.n_states)

    @property
    def _states(self) -> Ints:
        return self.codes[:, ::-1][:, : len(self.counts.lags)]

    @property
    def n_states(self) -> int:
        """The number of next states."""
        return self.counts.space.n_to


class LagTerms(NamedTuple):
    """Next-state probabilities that combine one row of `table` for each lag.

    A "sum" adds the rows. A "product" takes them as logarithms, multiplies and normalises. Each lag
    reads the row of its own state, unless `rows` says otherwise.
    """

    combine: Literal["sum", "product"]
    table: Any  # [..., lag, row, to_state]
    rows: Any = None  # [context, lag]

    def log_probs(self, xp: Any, leading: Any = ...) -> Any:
        """log P(next state) [..., context, to_state].

        `leading` indexes the table's first axis; an index per context gives each its own table.
        """
        total = self.table[leading, 0, self.rows[:, 0], :]
        for lag in range(1, self.rows.shape[1]):
            total = total + self.table[leading, lag, self.rows[:, lag], :]
        if self.combine == "product":
            return total - logsumexp(total, -1, xp)
        with np.errstate(divide="ignore"):
            return xp.log(total)

    def log_cells(self, context: Ints, target: Ints) -> Floats:
        """`log_probs` at some cells only [cell, draw], for a table whose last axis is the draw."""
        if self.combine == "sum":
            return log(self._add(self.rows[context], target))
        total = self._add(self.rows, slice(None))
        return total[context, target] - logsumexp(total, 1)[context, 0]

    def _add(self, rows: Ints, columns: Ints | slice) -> Floats:
        total = self.table[0, rows[:, 0], columns]
        for lag in range(1, rows.shape[1]):
            total += self.table[lag, rows[:, lag], columns]
        return total


def as_terms(answer: Any, contexts: Contexts) -> LagTerms:
    """A formula's `answer` with its rows filled in. Plain probabilities are a sum of one term."""
    if not isinstance(answer, LagTerms):
        return LagTerms("sum", answer[..., None, :, :], np.arange(len(contexts.codes))[:, None])
    return answer._replace(rows=contexts.lagged) if answer.rows is None else answer


def one_hot(index: Ints, size: int) -> Any:
    """The sparse matrix [n, term × size] that sums the table entries `index` [n, term] names."""
    from scipy.sparse import csr_array

    n, terms = index.shape
    columns = (index + size * np.arange(terms)).ravel()
    layout = (np.ones(n * terms), columns, terms * np.arange(n + 1))
    return csr_array(layout, shape=(n, terms * size))
