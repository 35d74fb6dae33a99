"""One chunk's counts, with the loose ends that join it to its neighbours.

A position can be counted inside its chunk when `reach` positions of its sequence come before it
there. The rest are counted when the ends are joined; see `merge_counts`.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmc.arrays import Ints
from bayesmc.data.boundaries import BoundaryCounts
from bayesmc.data.calendar import Calendar
from bayesmc.data.counts import Counts, Levels
from bayesmc.data.endings import with_chosen_markers
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import MISSING, StateSpace, is_missing
from bayesmc.data.windows import DURATION, POSITION, SEQUENCE, Key, Windows, column_of, reads_column
from bayesmc.errors import InputError
from bayesmc.readers.chunks import Chunk, Raw, as_chunk
from bayesmc.readers.ids import id_texts
from bayesmc.readers.labels import Labeller
from bayesmc.readers.long import Timeline
from bayesmc.readers.options import Options


@dataclass(frozen=True)
class Plan:
    """What to count, and how to read it. The first chunk settles the markers and the calendar."""

    keys: tuple[Key, ...]
    condition_on: int | None
    options: Options
    start: bool = False
    end: bool = False
    calendar: Calendar | None = None

    def settled_by(self, data: Sequences) -> Self:
        if self.calendar is not None:
            return self
        marked = with_chosen_markers(data, self.options.start, self.options.end)
        return replace(self, start=marked.space.start, end=marked.space.end, calendar=data.calendar)

    @property
    def lags(self) -> list[int]:
        return [key for key in self.keys if isinstance(key, int)]

    @property
    def by(self) -> tuple[str, ...]:
        return tuple(key for key in self.keys if isinstance(key, str))

    @property
    def columns(self) -> list[str]:
        """A duration is counted in chunks only if it is a column."""
        return list({column_of(k): None for k in self.by if reads_column(k) or k == DURATION})

    @property
    def reach(self) -> int:
        return max([1, self.condition_on or 0, *self.lags])

    def whole(self, data: Sequences, end: bool = True) -> Counts:
        """The counts of sequences from their start; without `end`, of their openings."""
        marked = data.with_markers(start=self.start, end=self.end and end)
        return Counts(marked, lags=self.lags, by=self.by, condition_on=self.condition_on)

    def past_reach(self, data: Sequences) -> Counts:
        """The counts of a stretch of one sequence, from position `reach` on."""
        return Counts(data, lags=self.lags, by=self.by, condition_on=self.reach)

    def placed(self, counts: Counts, shift: int = 0, totals: Ints | None = None) -> Counts:
        """The `counts` of a stretch `shift` positions into its sequence, ready to add to others.

        Of the boundaries, they keep only the `totals` [state] given.
        """
        space = StateSpace(counts.space.own, self.start, self.end)
        levels = dict(counts.levels)
        cells = counts.recoded_cells(space, levels).astype(np.int64)
        if POSITION in levels:
            cells[:, self.keys.index(POSITION)] += shift
            levels[POSITION] = range(len(levels[POSITION]) + shift)
        totals = np.zeros(0, np.int64) if totals is None else totals
        boundaries = BoundaryCounts.unknown(np.pad(totals, (0, len(space) - len(totals))))
        asked = self.condition_on or 0
        return Counts.from_cells(
            cells,
            counts.count,
            space,
            self.keys,
            levels=levels,
            condition_on=asked if space.start else max([asked, *self.lags]),
            boundaries=boundaries,
            survey_weight=counts.survey_weight,
        )


@dataclass(frozen=True)
class Stretch:
    """Part of one sequence. Its first and last rows hold a state, then the plan's columns."""

    id: Hashable
    frequency: int | None
    weight: float | None
    length: int
    head: list[tuple[Any, ...]]
    tail: list[tuple[Any, ...]]
    last_known: Hashable  # state, or None

    def then(self, other: Self, reach: int) -> Self:
        return replace(
            self,
            length=self.length + other.length,
            head=(self.head + other.head)[:reach],
            tail=(self.tail + other.tail)[-reach:],
            last_known=self.last_known if other.last_known is None else other.last_known,
        )

    def sequence(self, rows: list[tuple[Any, ...]], plan: Plan) -> Sequences:
        """Some `rows` as a sequence with this one's id, frequency and weight."""
        labels, *columns = ([row[at] for row in rows] for at in range(1 + len(plan.columns)))
        space = StateSpace(tuple(x for x in dict.fromkeys(labels) if not is_missing(x)))
        return Sequences.from_codes(
            space.encode(labels),
            np.array([0, len(rows)]),
            space,
            ids=np.array([self.id], dtype=object),
            frequency=None if self.frequency is None else np.array([self.frequency]),
            weights=None if self.weight is None else np.array([self.weight]),
            calendar=plan.calendar,
            per_position={
                name: np.fromiter(column, dtype=object, count=len(rows))
                for name, column in zip(plan.columns, columns, strict=True)
            },
        )


@dataclass(frozen=True)
class PartialCounts:
    """All that is kept of a chunk."""

    plan: Plan
    whole: Counts | None
    ends: list[tuple[Stretch, Counts]]  # the first and last sequences, if they may go on
    states: tuple[Hashable, ...]  # as spelt in the chunk; the counts have the labeller's keys
    levels: Levels
    n_values: int
    id_hashes: Ints | None
    id_kind: str | None
    labeller: Labeller
    timeline: Timeline | None


def count_chunk(raw: Raw, plan: Plan) -> PartialCounts | None:
    """Count what can be counted inside a chunk; None if it is empty."""
    chunk = as_chunk(raw, plan.options, (*plan.columns, *{POSITION}.intersection(plan.by)))
    if chunk is None:
        return None
    if POSITION in plan.by and chunk.data.has_column(POSITION):
        raise InputError("A column called position is not counted in chunks. Rename it.")
    if DURATION in plan.by and not chunk.data.has_column(DURATION):
        raise InputError("Durations are not counted in chunks. Use bayesmc.read.")
    data = chunk.data.replace(space=StateSpace(chunk.labeller.keys(chunk.data.states)))
    plan = plan.settled_by(data)
    if chunk.open and SEQUENCE in plan.keys and (data.ids is None or data.frequency is not None):
        raise InputError(
            'To count by="sequence" in chunks, the sequences need an id and no frequency.'
        )
    loose = sorted({0, len(data) - 1}) if chunk.open else []
    inner = data.take(np.arange(1, len(data) - 1)) if len(data) > 2 and chunk.open else data
    return PartialCounts(
        plan=plan,
        whole=plan.whole(inner) if len(data) > len(loose) else None,
        ends=[_loose_end(data, sequence, plan) for sequence in loose],
        states=chunk.data.states,
        levels=Windows(data, tuple(key for key in plan.by if key != POSITION)).levels,
        n_values=int(np.count_nonzero(data.codes >= 0)),
        id_hashes=_hashes(chunk),
        id_kind=None if data.ids is None else data.ids.dtype.kind,
        labeller=chunk.labeller,
        timeline=chunk.timeline,
    )


def _hashes(chunk: Chunk) -> Ints | None:
    if chunk.data.ids is None:
        return None
    return pd.util.hash_array(id_texts(chunk.data.ids).to_numpy(), categorize=False)


def _loose_end(data: Sequences, sequence: int, plan: Plan) -> tuple[Stretch, Counts]:
    one = data if len(data) == 1 else data.take(np.array([sequence]))
    length, known = len(one.codes), one.codes[one.codes >= 0]

    def rows(low: int, high: int) -> list[tuple[Any, ...]]:
        places = np.arange(max(0, low), min(high, length))
        columns = [
            one.per_position[name][places]
            if name in one.per_position
            else one.per_sequence[name][0 * places]
            for name in map(one.column_name, plan.columns)
        ]
        return list(zip(one.space.decode(one.codes[places]), *columns, strict=True))

    stretch = Stretch(
        None if one.ids is None else one.ids.tolist()[0],
        None if one.frequency is None else int(one.frequency[0]),
        None if one.weights is None else float(one.weights[0]),
        length,
        rows(0, plan.reach),
        rows(length - plan.reach, length),
        one.space.decode(np.append(MISSING, known[-1:]))[-1],
    )
    padded = one if length else stretch.sequence([(None,) * (1 + len(plan.columns))], plan)
    return stretch, plan.past_reach(padded)
