"""How sequences open and finish: what a conditional likelihood leaves out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesmc.arrays import Floats, Ints, normalised
from bayesmc.data.packing import Packing, RowIndex, distinct_rows
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import MISSING, translate


@dataclass(frozen=True, eq=False)
class BoundaryCounts:
    """Counts of the sequences' openings and endings, and of the states overall."""

    openings: Ints  # [opening, position], distinct; -1 where missing or past the end
    opening_counts: Ints  # [opening]
    totals: Ints  # [state]
    endings: Ints  # [state]: how many sequences finish in it
    length_range: Ints  # shortest, longest

    @classmethod
    def count(cls, data: Sequences, order: int) -> Self:
        held = data.lengths > 0
        starts, lengths = data.offsets[:-1][held], data.lengths[held]
        weights = None if data.frequency is None else data.frequency[held]
        depth = 0 if data.space.start else min(order, int(lengths.max()))
        packing = Packing([len(data.space) + 1] * depth)
        columns = [
            (data.codes.take(starts + step, mode="clip") + 1) * (step < lengths)
            for step in range(depth)
        ]
        keys, counts = packing.tally(packing.pack(columns, len(starts)), weights)
        endings = np.bincount(data.codes[starts + lengths - 1] + 1, weights, len(data.space) + 1)
        return cls(
            packing.unpack(keys) - 1,
            counts,
            data.state_counts[:-1],
            endings[1:].astype(np.int64),
            np.array([lengths.min(), lengths.max()]),
        )

    @classmethod
    def unknown(cls, totals: Ints) -> Self:
        """The boundaries of ready-made counts, which tell of no sequence."""
        nothing = np.zeros(0, dtype=np.int64)
        return cls(nothing.reshape(0, 0), nothing, totals, np.zeros_like(totals), np.zeros(2, int))

    @property
    def n_sequences(self) -> int:
        return int(self.opening_counts.sum())

    def next_state(self, openings: Ints) -> Floats:
        """P(next state) [n, state] after `openings` [n, position] that are shorter than the order.

        It counts the sequences that open that way, plus one pseudo-start spread as the states are
        overall, so that no opening among the states seen is impossible.
        """
        depth = openings.shape[1]
        counts = np.tile(normalised(self.totals), (len(openings), 1))
        if depth < self.openings.shape[1]:
            index, table = self._following(depth)
            places = index.find(openings)
            counts[places >= 0] += table[places[places >= 0]].toarray()
        return normalised(counts)

    def _following(self, depth: int) -> tuple[RowIndex, Any]:
        """The openings of length `depth`, and a sparse table [opening, state] of what follows."""
        from scipy.sparse import csr_array

        if depth not in self._tables:
            whole = (self.openings[:, : depth + 1] >= 0).all(axis=1)
            before, row = distinct_rows(self.openings[whole, :depth])
            cells = (self.opening_counts[whole], (row, self.openings[whole, depth]))
            table = csr_array(cells, shape=(len(before), len(self.totals)))
            self._tables[depth] = RowIndex(before), table
        return self._tables[depth]

    @cached_property
    def _tables(self) -> dict[int, tuple[RowIndex, Any]]:
        return {}

    def recoded(self, new_codes: Ints, size: int) -> Self:
        """The same counts with state i as `new_codes[i]`, among `size` states."""
        totals, endings = np.zeros((2, size), dtype=np.int64)
        kept = new_codes >= 0
        totals[new_codes[kept]], endings[new_codes[kept]] = self.totals[kept], self.endings[kept]
        openings = translate(self.openings, new_codes, size)
        return type(self)(openings, self.opening_counts, totals, endings, self.length_range)

    def __add__(self, other: Self) -> Self:
        depth = max(self.openings.shape[1], other.openings.shape[1])
        padded = [
            np.pad(rows, ((0, 0), (0, depth - rows.shape[1])), constant_values=MISSING)
            for rows in (self.openings, other.openings)
        ]
        openings, place = distinct_rows(np.concatenate(padded))
        counts = np.bincount(place, np.concatenate([self.opening_counts, other.opening_counts]))
        lengths = np.concatenate([self.length_range, other.length_range])
        return type(self)(
            openings,
            counts.astype(np.int64),
            self.totals + other.totals,
            self.endings + other.endings,
            np.array([lengths[lengths > 0].min(initial=lengths.max()), lengths.max()]),
        )
