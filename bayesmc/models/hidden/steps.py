"""The steps of a hidden chain under some data, and the table that its passes read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints, ranges
from bayesmc.chain.hidden_table import table_rows, unstacked
from bayesmc.data.cells import Cells
from bayesmc.data.packing import distinct_rows, distinct_runs


@dataclass(frozen=True, eq=False)
class Steps:
    """Sequences end to end, each from the first position that could be scored.

    The hidden chain also moves at a position that is not scored.
    """

    n_hidden: int
    n_to: int
    contexts: Ints  # [context, lag]
    patterns: Ints  # [pattern, grouping]
    entry: Ints  # [step], context × to_state; -1 if it is not scored
    pattern: Ints  # [step]; -1 where a sequence opens
    weight: Floats  # [step], the same throughout a sequence

    @classmethod
    def of(
        cls, cells: Cells, n_hidden: int, n_to: int, n_lags: int, lengths: Ints | None = None
    ) -> Self:
        """From cells whose keys are the sequence, the step, any covariates and then the lags.

        Unless their `lengths` [sequence] are given, sequences stop at their last scored position.
        """
        (owner, step), n_keys = cells.contexts[:, :2].T, cells.contexts.shape[1]
        contexts, context = distinct_rows(cells.contexts[:, n_keys - n_lags :])
        lasts = np.flatnonzero(np.diff(owner, append=-1))
        if lengths is None:
            lengths = np.zeros(int(owner[-1]) + 1, dtype=np.int64)
            lengths[owner[lasts]] = step[lasts].astype(np.int64) + 1
        starts, weights = np.cumsum(lengths) - lengths, np.ones(len(lengths))
        weights[owner[lasts]] = cells.weight[lasts]
        entry, scored = np.full(lengths.sum(), -1, dtype=np.int32), starts[owner] + step
        entry[scored] = context * n_to + cells.target
        assert cells.unscored is not None
        (others, their_step), groups = cells.unscored[:, :2].T, cells.unscored[:, 2:-1]
        held = (their_step >= 0) & (their_step < np.append(lengths, 0).take(others, mode="clip"))
        patterns, place = distinct_rows(
            np.vstack([cells.contexts[:, 2 : n_keys - n_lags], groups[held]])
        )
        pattern = np.zeros(len(entry), dtype=np.int32)
        pattern[np.append(scored, starts[others[held]] + their_step[held])] = place
        pattern[starts[lengths > 0]] = -1
        return cls(n_hidden, n_to, contexts, patterns, entry, pattern, weights.repeat(lengths))

    def __len__(self) -> int:
        return len(self.entry)

    @cached_property
    def starts(self) -> Ints:
        return np.flatnonzero(self.pattern < 0)

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.starts, append=len(self))

    @cached_property
    def depths(self) -> Ints:
        """The place of each step in its sequence."""
        return np.arange(len(self)) - self.starts.repeat(self.lengths)

    def take(self, at: Ints | slice) -> Self:
        return replace(self, entry=self.entry[at], pattern=self.pattern[at], weight=self.weight[at])

    def distinct(self) -> Self:
        """One of each set of equal sequences, with the weight of them all."""
        if len(self.starts) == 1:
            return self
        first, kind = distinct_runs([self.entry, self.pattern], self.starts)
        weights, lengths = np.bincount(kind, self.weight[self.starts]), self.lengths[first]
        return replace(
            self.take(ranges(self.starts[first], lengths)), weight=weights.repeat(lengths)
        )

    def part(self, at: slice) -> Self:
        """Some of the steps, with only the contexts and the patterns that they use."""
        entry, pattern = self.entry[at].copy(), self.pattern[at].copy()
        context, target = np.divmod(entry[entry >= 0], self.n_to)
        contexts, place = np.unique(context, return_inverse=True)
        entry[entry >= 0] = place * self.n_to + target
        patterns, pattern[pattern >= 0] = np.unique(pattern[pattern >= 0], return_inverse=True)
        own = {"contexts": self.contexts[contexts], "patterns": self.patterns[patterns]}
        return replace(self, **own, entry=entry, pattern=pattern, weight=self.weight[at])

    def without_covariates(self) -> Self:
        return replace(self, patterns=self.patterns[:1, :0], pattern=self.pattern.clip(max=0))

    # The table of `hidden_passes`.

    @property
    def n_entries(self) -> int:
        return len(self.contexts) * self.n_to

    @property
    def n_rows(self) -> int:
        return 1 + self.n_entries + self.n_hidden * (1 + len(self.patterns))

    @cached_property
    def rows(self) -> tuple[Ints, Ints]:
        """The row of each step's emission, and the first row of its move."""
        return table_rows(self.n_hidden, self.n_entries, self.entry, self.pattern)

    @property
    def layout(self) -> tuple[Any, ...]:
        """What the passes read beside the table."""
        return *self.rows, None, None

    @property
    def is_scored(self) -> Bools:
        return self.entry >= 0

    @property
    def width(self) -> int:
        """The entries of a table."""
        return self.n_rows * self.n_hidden

    def split(self, counts: Floats) -> tuple[Floats, Floats, Floats]:
        return unstacked(counts, len(self.contexts), self.n_to)

    def expected_counts(self, tables: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood [n] and the counts [n, row, hidden] under `tables` of that shape."""
        from bayesmc.chain.hidden_passes import smooth_each

        tables = np.ascontiguousarray(tables)
        return smooth_each((0,) * self.n_hidden, tables, *self.rows, self.weight, self.work)

    @cached_property
    def work(self) -> Floats:
        """What the last pass has left. One thread at a time may run passes on these steps."""
        return np.empty((len(self), self.n_hidden + 1))
