"""Which positions are scored, and the context of each."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmc.arrays import Bools, Ints, blocks, carried, ranges
from bayesmc.data.calendar import Calendar
from bayesmc.data.durations import durations
from bayesmc.data.encoding import Labels, factorize_column
from bayesmc.data.sequences import Sequences, require_whole_holes
from bayesmc.data.states import MISSING, START, plain
from bayesmc.errors import InputError, whole_number

# A key is a lag, or the name of a grouping: one of these, or a column of the data.
type Key = int | str
POSITION = "position"
SEQUENCE = "sequence"
PERIOD = "period"
DURATION = "duration"
# The place in a sequence, from the first that could be scored. It keeps counts in order.
STEP = "<step>"

MAX_LAGS = 1000


def lags_from(order: int | None, lags: Iterable[int] | None) -> tuple[int, ...]:
    """The increasing lags that either `order` or `lags` asks for."""
    if (order is None) == (lags is None):
        raise InputError("Give either an order, such as 2, or lags, such as lags=[1, 2, 24].")
    if lags is None:
        lags = range(1, whole_number("The order", order) + 1)
    elif not isinstance(lags, Iterable):
        raise InputError(f"lags must be a list such as [1, 2, 24], not {lags!r}.")
    chosen = lags if isinstance(lags, range) else list(lags)
    if chosen[MAX_LAGS:]:
        raise InputError(f"That order is too large to hold: the limit is {MAX_LAGS:,} lags.")
    checked = tuple(sorted(whole_number("A lag", lag, 1) for lag in chosen))
    if len(set(checked)) < len(checked):
        raise InputError(f"The lags {list(checked)} repeat; name each lag once.")
    return checked


def ordered_keys(keys: Iterable[Key]) -> tuple[Key, ...]:
    """Groupings first, then lags from the oldest, so that a context reads like a history."""
    distinct = dict.fromkeys(keys)
    lags = sorted((key for key in distinct if isinstance(key, int)), reverse=True)
    return (*(key for key in distinct if isinstance(key, str)), *lags)


def column_of(grouping: str) -> str:
    """The name that a grouping goes by: x for x and for lead(x), and period for period(500)."""
    found = re.fullmatch(r"lead\((.+)\)", grouping)
    return found[1].strip() if found else PERIOD if period_length(grouping) else grouping


def period_length(key: Key) -> int:
    """The positions in each period of a grouping such as period(500); 0 for any other key."""
    found = re.fullmatch(PERIOD + r"\(([1-9]\d{0,15})\)", str(key))
    return int(found[1]) if found else 0


def opening_key(length: int) -> str:
    """The key that scores every known state after a sequence's first `length` in a row."""
    return f"<opening {length}>"


def opening_length(key: Key) -> int:
    """The length that such a key stands for; 0 for any other key."""
    found = re.fullmatch(r"<opening (\d+)>", str(key))
    return int(found[1]) if found else 0


def reads_column(key: Key, data: Sequences | None = None) -> bool:
    """Whether `key` is a column. One of `data` wins over the position or the duration."""
    if key in (POSITION, DURATION):
        return data is not None and data.has_column(str(key))
    is_built_in = key in (SEQUENCE, STEP) or period_length(key) or opening_length(key)
    return isinstance(key, str) and not is_built_in


def is_read_at_start(grouping: str, calendar: Calendar) -> bool:
    """Whether a column describes where a step starts, and not the step being predicted."""
    return column_of(grouping) == grouping and grouping.casefold() not in calendar.columns


class Block(NamedTuple):
    """A stretch of positions: a column per key and then the next state, and which to skip."""

    part: slice
    columns: list[Ints]
    skip: Bools


class Windows:
    """The contexts of `data` under `keys`, a block at a time.

    A position is scored when it comes after the first `condition_on` of its sequence, `where`
    marks it, and it and all its keys are present. With a start marker, every lag that reaches
    before the sequence reads the marker.

    A column that changes in time is read where the step starts, and at a sequence's first position
    from that position. The calendar and lead(x) are read at the step being predicted. Under an
    `opening_key`, a column keeps its value across a gap.
    """

    def __init__(
        self,
        data: Sequences,
        keys: tuple[Key, ...],
        condition_on: int | None = None,
        where: Bools | None = None,
    ) -> None:
        self.data, self.keys, self.where = data, keys, where
        self.opening = max(map(opening_length, keys), default=0)
        self.order = max([self.opening, *(key for key in keys if isinstance(key, int))])
        self._columns = [str(key) for key in keys if reads_column(key, data)]
        if POSITION in keys and POSITION not in self._columns:
            require_whole_holes(data, "The position")
        if STEP in keys:
            require_whole_holes(data, "A sum over gaps" if self.opening else "A hidden chain")
        if self.order > data.longest_hole:
            require_whole_holes(data, f"Lag {self.order:,}")
        asked = 0 if condition_on is None else whole_number("condition_on", condition_on)
        self.condition_on = asked if data.space.start else max(asked, self.order)
        self.levels: dict[str, Labels] = {}
        self._codes: dict[str, Ints] = {}
        for key in keys:
            if isinstance(key, str) and key in self._columns:
                name = data.column_name(column_of(key))
                codes, self.levels[key] = factorize_column(
                    (data.per_position | data.per_sequence)[name]
                )
                is_carried = self.opening and name not in data.per_sequence
                self._codes[key] = carried(codes, data.offsets) if is_carried else codes
            elif opening_length(key):
                self.levels[str(key)] = range(1)
            elif key == DURATION:
                self._codes[DURATION] = durations(data.codes, data.offsets)
                self.levels[DURATION] = range(int(self._codes[DURATION].max(initial=0)) + 1)
            elif key in (POSITION, STEP) or period_length(key):
                self.levels[str(key)] = range(
                    -(-int(data.lengths.max()) // (period_length(key) or 1))
                )
            elif key == SEQUENCE:
                ids = data.ids
                self.levels[SEQUENCE] = (
                    range(len(data)) if ids is None else tuple(map(plain, ids.tolist()))
                )

    def blocks(self, size: int = 2**20) -> Iterator[Block]:
        return map(self._block, blocks(len(self.data.codes), budget=size))

    def scored(self) -> tuple[Ints, Ints, Ints]:
        """The scored positions [n], their contexts [n, key] and their next states [n]."""
        positions, rows = [], []
        for part, columns, skip in self.blocks():
            kept = np.flatnonzero(~skip)
            positions.append(kept + part.start)
            rows.append(np.stack([column[kept] for column in columns]))
        table = np.concatenate(rows, axis=1).T
        return np.concatenate(positions), table[:, :-1], table[:, -1]

    def unscored(self) -> Ints | None:
        """Where counts keep their order: the groupings and the state [n, column] of the rest.

        The state is given only in an opening.
        """
        names = [key for key in self.keys if isinstance(key, str)]
        if STEP not in names:
            return None
        rows = []
        for part, columns, skip in self.blocks():
            kept = np.flatnonzero(skip & (columns[names.index(STEP)] >= -self.opening))
            ahead = self._first_scorable[self.data.owners(part)[kept]] - (kept + part.start)
            states = np.where((ahead > 0) & (ahead <= self.opening), columns[-1][kept], MISSING)
            rows.append(np.column_stack([*(c[kept] for c in columns[: len(names)]), states]))
        return np.concatenate(rows).astype(np.int32)

    @cached_property
    def _first_scorable(self) -> Ints:
        """The first position [sequence] that follows a whole opening, or else the end."""
        data, whole = self.data, slice(0, len(self.data.codes))
        positions, starts = np.arange(whole.stop), data.offsets[:-1].repeat(data.lengths)
        unknown = np.append(-1, np.maximum.accumulate(np.where(data.codes < 0, positions, -1)))
        is_ready = unknown[:-1] < np.maximum(positions - self.opening, starts)
        is_ready &= positions - starts >= min(self.condition_on + data.space.start, whole.stop)
        for key in self._columns:
            is_ready &= self._column(key, whole) >= 0
        ready = np.append(np.flatnonzero(is_ready), whole.stop)
        return np.minimum(ready[np.searchsorted(ready, data.offsets[:-1])], data.offsets[1:])

    def _block(self, part: slice) -> Block:
        columns = [self._column(key, part) for key in self.keys]
        columns.append(self.data.codes[part])
        skip = columns[-1] < 0
        for column in columns[:-1]:
            skip |= column < 0
        skip[self._heads(part, self.condition_on + self.data.space.start)] = True
        if self.opening:
            skip |= np.arange(part.start, part.stop) < self._first_scorable[self.data.owners(part)]
        if self.where is not None:
            skip |= ~self.where[part]
        return Block(part, columns, skip)

    def _heads(self, part: slice, length: int) -> Ints:
        """Where in `part` the first `length` positions of each sequence lie."""
        held = self.data.overlapping(part)
        starts = self.data.offsets[held] - part.start
        lengths = self.data.lengths[held].clip(max=min(length, len(self.data.codes)))
        stops = (starts + lengths).clip(0, part.stop - part.start)
        starts[0] = 0
        return ranges(starts, stops - starts)

    def _column(self, key: Key, part: slice) -> Ints:
        data = self.data
        if isinstance(key, int):
            column = data.codes[max(0, part.start - key) : max(0, part.stop - key)]
            if short := part.stop - part.start - len(column):
                column = np.concatenate([np.full(short, MISSING, column.dtype), column])
            if data.space.start:
                column = column.copy()
                column[self._heads(part, key)] = data.space.code_of[START]
            return column
        if key == SEQUENCE:
            return data.owners(part)
        if opening_length(key):
            return np.zeros(part.stop - part.start, dtype=np.int8)
        if key not in self._columns:
            if key == DURATION:
                return self._codes[key][part]
            positions = np.arange(part.start, part.stop) - data.offsets[data.owners(part)]
            if key == STEP:
                return positions - min(self.condition_on + data.space.start, len(data.codes))
            return positions // (period_length(key) or 1)
        name, codes = data.column_name(column_of(key)), self._codes[key]
        if name in data.per_sequence:
            return codes[data.owners(part)]
        if not is_read_at_start(key, data.calendar):
            return codes[part]
        rows = np.arange(part.start - 1, part.stop - 1)
        rows[self._heads(part, 1)] += 1
        return codes[rows]

    def opening_groups(self, sequences: Ints) -> dict[str, Ints]:
        """The code [n] of each column at the first position of each of `sequences` [n]."""
        data = self.data
        return {
            key: codes[sequences]
            if data.column_name(column_of(key)) in data.per_sequence
            else codes[data.offsets[sequences]]
            for key, codes in self._codes.items()
            if key in self._columns
        }
