"""How the fitted sequences open, overall and in each group."""

from typing import Any

import numpy as np

from bayesmc.arrays import Floats, Ints, normalised
from bayesmc.data.counts import Counts
from bayesmc.data.packing import RowIndex, distinct_rows
from bayesmc.data.states import label_index


class Openings:
    """The first states of the sequences of `counts`, in the codes of `groupings`."""

    def __init__(self, counts: Counts, groupings: tuple[str, ...]) -> None:
        self.boundaries = boundaries = counts.boundaries
        self.columns = [at for at, name in enumerate(groupings) if name in boundaries.groups]
        codes = [
            label_index(counts.levels[name]).get_indexer(label_index(boundaries.groups[name]))
            for name in (groupings[at] for at in self.columns)
        ]
        self.grouped = np.column_stack([*codes, boundaries.openings])
        self._tables: dict[tuple[int, bool], tuple[RowIndex, Any]] = {}

    def next_state(self, groups: Ints, states: Ints, spread: Floats) -> Floats:
        """P(next state) [n, to_state] after the first `states` [n, position], in `groups`.

        It counts the sequences that open that way, and one more that goes on as `spread` says. In a
        group, it counts the group's own sequences, and one more that goes on as all of them do.
        """
        depth = states.shape[1]
        if depth >= self.boundaries.openings.shape[1]:
            return spread
        law = normalised(spread + self._following(states, depth, False)[:, : spread.shape[1]])
        if not self.columns:
            return law
        own = self._following(np.hstack([groups[:, self.columns], states]), depth, True)
        return normalised(law + own[:, : law.shape[1]])

    def n_behind(self, groups: Ints) -> Floats:
        """How many sequences [n] the law of the first state rests on, in `groups` [n, grouping]."""
        return 1 + self._following(groups[:, self.columns], 0, True).sum(axis=1)

    def _following(self, prefixes: Ints, depth: int, by_group: bool) -> Floats:
        """How many sequences go on in each state [n, state] after `prefixes` [n, column]."""
        from scipy.sparse import csr_array

        boundaries, width = self.boundaries, prefixes.shape[1]
        if (depth, by_group) not in self._tables:
            openings = self.grouped if by_group else boundaries.openings
            whole = (openings[:, : width + 1] >= 0).all(axis=1)
            before, row = distinct_rows(openings[whole, :width])
            cells = (boundaries.opening_weights[whole], (row, openings[whole, width]))
            # The last row is empty, for a prefix that never occurs.
            table = csr_array(cells, shape=(len(before) + 1, len(boundaries.totals)))
            self._tables[depth, by_group] = RowIndex(before), table
        index, table = self._tables[depth, by_group]
        return table[index.find(prefixes)].toarray()


def with_opening_steps(counts: Counts) -> Counts:
    """Ungrouped `counts`, and the steps of the openings that were left unscored for longer lags."""
    boundaries, whole = counts.boundaries, counts
    for depth in range(counts.order, boundaries.openings.shape[1]):
        steps = boundaries.openings[:, [*(depth - lag for lag in counts.lags[::-1]), depth]]
        known, weights = (steps >= 0).all(axis=1), boundaries.survey_weight
        whole += Counts.from_cells(
            steps[known],
            boundaries.opening_counts[known],
            counts.space,
            counts.keys,
            condition_on=counts.condition_on,
            survey_weight=None if weights is None else weights[known],
        )
    return whole
