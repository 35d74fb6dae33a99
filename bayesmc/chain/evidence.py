"""Partly known sequences, and the row that each of their positions is drawn from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmc.arrays import DrawIndex, Floats, Ints, ranges
from bayesmc.chain.dynamics import Dynamics, Schedule
from bayesmc.data.packing import distinct_rows
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import MISSING
from bayesmc.errors import InputError

MAX_SIMULATED = 10**9


@dataclass(frozen=True, eq=False)
class Evidence:
    """Sequences end to end, with the group codes that their chain needs."""

    dynamics: Dynamics
    codes: Ints  # [position]; -1 is unknown
    offsets: Ints  # [sequence + 1]
    # [position, grouping]. A duration counts only where no unknown state leads up to it.
    groups: Ints
    # In real data the end marker says when a sequence ends, not only that it has by then.
    ends_once: bool = False
    # How the calendar and any paths run, by the place in a sequence.
    schedule: Schedule | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def owners(self) -> Ints:
        """The sequence of each position."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def depths(self) -> Ints:
        """The place of each position in its sequence."""
        return np.arange(len(self.codes)) - self.offsets[self.owners]

    @cached_property
    def known_heads(self) -> Ints:
        """How many known positions lead each sequence [sequence]."""
        unknown = np.append(np.flatnonzero(self.codes < 0), len(self.codes))
        firsts = unknown[np.searchsorted(unknown, self.offsets[:-1])]
        return np.minimum(firsts - self.offsets[:-1], self.lengths)

    @property
    def sequences(self) -> Sequences:
        return Sequences.from_codes(self.codes.view(), self.offsets, self.dynamics.space)

    def cut(self, chosen: Ints, lengths: Ints, skip: Ints | int = 0) -> Self:
        """`lengths` [n] positions of the `chosen` [n] sequences, after the first `skip`.

        Positions past the end of a sequence are unknown. They stay in its last groups, but for the
        position and any `schedule`.
        """
        firsts = self.offsets[chosen] + skip
        held = (self.offsets[chosen + 1] - firsts).clip(0, lengths)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        codes = np.full(offsets[-1], MISSING, self.codes.dtype)
        codes[ranges(offsets[:-1], held)] = self.codes[ranges(firsts, held)]
        groups = np.zeros((len(codes), 0), dtype=np.int64)
        if self.dynamics.groupings:
            wanted = ranges(firsts, lengths)
            source = np.minimum(wanted, np.repeat(self.offsets[chosen + 1] - 1, lengths))
            groups = self.groups[source]
            if self.dynamics.position is not None:
                groups[:, self.dynamics.position] += wanted - source
            if self.schedule is not None and (wanted > source).any():
                depths = wanted - np.repeat(self.offsets[chosen], lengths)
                run_schedule(self.dynamics, groups, self.schedule, depths)
        return replace(self, codes=codes, offsets=offsets, groups=groups)

    def unknown_before(self, width: int) -> Ints:
        """How many of the `width` states before each position are unknown [position]."""
        seen = np.concatenate([[0], np.cumsum(self.codes < 0)])
        return seen[:-1] - seen[np.arange(len(self.codes)) - np.minimum(self.depths, width)]

    def windows(self, at: Ints, width: int) -> Ints:
        """The `width` codes before each of `at` [n], as [n, width]; -1 before the sequence."""
        windows = np.empty((len(at), width), self.codes.dtype, "F")
        depths = self.depths[at]
        for lag in range(1, width + 1):
            windows[:, -lag] = np.where(depths < lag, -1, self.codes.take(at - lag, mode="clip"))
        return windows


def run_schedule(dynamics: Dynamics, groups: Ints, schedule: Schedule, depths: Ints) -> None:
    """Set what runs on in `groups` [n, grouping], at `depths` [n] into their sequences."""
    for name, codes in schedule(np.arange(depths.max(initial=0) + 1)).items():
        groups[:, dynamics.groupings.index(name)] = codes[depths]


def check_length(n_positions: int) -> None:
    if n_positions > MAX_SIMULATED:
        raise InputError(
            f"That is {n_positions:,} positions to simulate; the limit is {MAX_SIMULATED:,}. "
            "Ask for fewer or shorter sequences."
        )


def check_positions(dynamics: Dynamics, groups: Ints) -> None:
    """Refuse `groups` [n, grouping] that hold a position for which the chain has no rows."""
    if dynamics.n_positions is not None:
        last = groups[:, dynamics.position].max(initial=0)
        if last >= dynamics.n_positions:
            raise InputError(
                f"This chain has a matrix per position, for sequences of up to "
                f"{dynamics.n_positions:,} positions, and this needs position {last:,} "
                "(counted from 0). Ask for a shorter sequence."
            )


class RowTable:
    """The distinct rows that some positions are drawn from; `place` [n] is the row of each.

    The positions are `at` [n] in `codes`, `depths` [n] into their sequences and in `groups`
    [n, grouping]. The model's rows come first, then those of openings, then the end marker's.
    """

    def __init__(
        self, dynamics: Dynamics, codes: Ints, at: Ints, depths: Ints, groups: Ints
    ) -> None:
        self.dynamics = dynamics
        start = len(dynamics.space) - 1

        def back(lag: int) -> Ints:
            return np.where(depths < lag, start, codes.take(at - lag, mode="clip"))

        ended = np.zeros(len(at), dtype=bool)
        if dynamics.space.end:
            for lag in {1, *dynamics.lags}:
                ended |= (depths >= lag) & (back(lag) == dynamics.end_code)
        opens = (depths < dynamics.n_opening) & ~ended
        usual = np.flatnonzero(~(opens | ended))
        check_positions(dynamics, groups[usual])
        kind = groups.dtype if groups.size else codes.dtype
        contexts = np.empty((len(usual), groups.shape[1] + len(dynamics.lags)), kind, "F")
        contexts[:, : groups.shape[1]] = groups[usual]
        for column, lag in enumerate(dynamics.lags, 1):
            contexts[:, -column] = back(lag)[usual]

        self.place = np.empty(len(at), dtype=np.int64)
        self.contexts, self.place[usual] = distinct_rows(contexts)
        self.prefixes: list[Ints] = []
        self.n_rows = len(self.contexts)
        opening = np.flatnonzero(opens)
        for depth in np.unique(depths[opening]):
            chosen = opening[depths[opening] == depth]
            prefixes, place = distinct_rows(
                np.hstack([groups[chosen], codes[at[chosen, None] + np.arange(-depth, 0)]])
            )
            self.place[chosen] = self.n_rows + place
            self.prefixes.append(prefixes)
            self.n_rows += len(prefixes)
        self.place[ended] = self.n_rows
        self.n_rows += dynamics.space.end

    @classmethod
    def after(cls, dynamics: Dynamics, windows: Ints, groups: Ints) -> Self:
        """The rows that follow `windows` [n, position], which are -1 before their sequence."""
        at = np.arange(1, len(windows) + 1) * windows.shape[1]
        return cls(dynamics, windows.ravel(), at, (windows >= 0).sum(axis=1), groups)

    @property
    def width(self) -> int:
        """The number of probabilities per draw."""
        return self.n_rows * self.dynamics.space.n_to

    def rows(self, draws: DrawIndex, component: int) -> Floats:
        """The probabilities [draw, row, to_state]."""
        dynamics = self.dynamics
        n_draws = len(np.arange(dynamics.size)[draws])
        table = np.zeros((n_draws, self.n_rows, dynamics.space.n_to))
        if filled := len(self.contexts):
            table[:, :filled] = dynamics.transition_probs(self.contexts, draws, component)
        for prefixes in self.prefixes:
            table[:, filled : filled + len(prefixes)] = dynamics.opening(prefixes, draws)
            filled += len(prefixes)
        table[:, filled:, -1] = 1
        return table
