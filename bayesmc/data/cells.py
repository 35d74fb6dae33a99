"""Observations to score, as distinct contexts and next states."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.data.counts import Counts
from bayesmc.data.packing import distinct_rows
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import Key, Windows


class Cells(NamedTuple):
    """Like `Counts`, but in a fitted model's codes, where a new group is -1."""

    contexts: Ints  # [context, key]
    row: Ints  # [cell], increasing
    target: Ints  # [cell]
    occurrences: Ints  # [cell]
    weight: Any  # [cell], the same under any survey weights
    unscored: Ints | None = None  # as in `Counts`

    @classmethod
    def of(cls, counts: Counts) -> Self:
        return cls(
            counts.contexts, counts.row, counts.target, counts.count, counts.weight, counts.unscored
        )

    @classmethod
    def gather(cls, cells: Ints, counts: Counts, unscored: Ints | None) -> tuple[Self, Ints]:
        """Merge and sort `counts` that are recoded as `cells` [n, key + 1]; and each place [n]."""
        distinct, place = distinct_rows(cells)
        contexts, row = distinct_rows(distinct[:, :-1])
        count, weight = (
            np.bincount(place, n).astype(n.dtype) for n in (counts.count, counts.weight)
        )
        return cls(contexts, row, distinct[:, -1], count, weight, unscored), place

    def are(self, counts: Counts) -> bool:
        """Whether these are the very cells of `counts`, which then need no looking up."""
        return self.row is counts.row

    def select(self, chosen: Bools) -> "Cells":
        """The cells of the `chosen` [context] contexts."""
        kept, row = chosen[self.row], (np.cumsum(chosen) - 1)[self.row]
        return Cells(self.contexts[chosen], row[kept], *self._at(kept), self.unscored)

    def _at(self, cells: Any) -> tuple[Ints, Ints, Any]:
        return self.target[cells], self.occurrences[cells], self.weight[cells]

    def split(self, n_contexts: int) -> Iterator["Cells"]:
        """The cells in order, `n_contexts` contexts at a time."""
        step = max(1, n_contexts)
        for first in range(0, len(self.contexts), step):
            part = slice(*np.searchsorted(self.row, [first, first + step]))
            contexts = self.contexts[first : first + step]
            yield Cells(contexts, self.row[part] - first, *self._at(part))


def sequence_weights(cells: Cells, column: int = 0) -> Floats:
    """The survey weight, or 1, of each sequence that occurs in that `column` of the contexts."""
    owner = cells.contexts[cells.row, column]
    weights = np.zeros(owner.max(initial=0) + 1)
    weights[owner] = cells.weight / cells.occurrences
    return weights[weights > 0]


def cells_by_sequence(counts: Counts, data: Sequences, keys: Iterable[Key] | None = None) -> Any:
    """The sparse counts [sequence, cell] of `data` in the cells of `counts`, frequencies aside.

    `keys` are as for `observed_cells`.
    """
    from scipy.sparse import csr_array

    keys = counts.keys if keys is None else tuple(keys)
    own, parts = [keys.index(key) for key in counts.keys], []
    for part, columns, skip in Windows(data, keys, counts.condition_on).blocks():
        kept = np.stack([column[~skip] for column in columns]).T
        cells = counts.find_cells(counts.find(kept[:, own]), kept[:, -1])
        held = data.overlapping(part)
        entries = (np.ones(len(cells)), (data.owners(part)[~skip] - held.start, cells))
        table = csr_array(entries, shape=(held.stop - held.start, len(counts.count))).tocoo()
        parts.append((table.data, table.row + held.start, table.col))
    n, owners, cells = map(np.concatenate, zip(*parts, strict=True))
    return csr_array((n, (owners, cells)), shape=(len(data), len(counts.count)))


def observed_cells(
    counts: Counts, data: Sequences | Counts | None, keys: Iterable[Key] | None = None
) -> Ints:
    """The cell of each observation in `counts`, in the order of `data` where that is known.

    `keys` are those under which the positions were chosen, if they were more than the counts' own.
    """
    if isinstance(data, Sequences):
        keys = counts.keys if keys is None else tuple(keys)
        _, contexts, targets = Windows(data.expanded(), keys, counts.condition_on).scored()
        if len(targets) == counts.n_obs:
            own = contexts[:, [keys.index(key) for key in counts.keys]]
            return counts.find_cells(counts.find(own), targets)
    return np.repeat(np.arange(len(counts.count)), counts.count)
