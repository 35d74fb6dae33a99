"""The long layout: an observation per row. One column is its simplest case."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmc.arrays import Bools, Ints, ranges
from bayesmc.data.calendar import Calendar, fields
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import POSITION
from bayesmc.errors import InputError
from bayesmc.readers.cells import by_blocks, first_row, frequencies, name_key, survey_weights
from bayesmc.readers.columns import grouping
from bayesmc.readers.gaps import with_gaps
from bayesmc.readers.grid import EVENTS, OFF_GRID, Grid, Jumps, find_grid, pauses
from bayesmc.readers.ids import id_texts, identify
from bayesmc.readers.labels import Labeller
from bayesmc.readers.options import Options, option
from bayesmc.readers.spells import (
    refuse_open_ends,
    refuse_overlaps,
    spell_grid,
    spell_times,
    steps_held,
)
from bayesmc.readers.table import Table
from bayesmc.readers.times import Times, over_midnight, read_times, ticks


class Timeline(NamedTuple):
    """The grid of some rows, their first and last times, and how they fill the grid."""

    grid: Grid | None
    first: Times
    last: Times
    n_rows: int
    n_gaps: int
    n_intervals: int
    n_single: int  # intervals of one step


class Long:
    """The rows of `table` put in order, as `sequences`.

    Attributes
    ----------
    order
        The row of each position.
    offsets, ids
        Those of the sequences.
    within : bool [position - 1]
        Whether the next position is of the same sequence.
    """

    timeline: Timeline | None = None

    def __init__(self, table: Table, state: str, options: Options, labeller: Labeller) -> None:
        self.table, self.options = table, options
        codes, space = labeller.encode(table.frame[state], table.typed)
        id_names = table.find_all(options.id)
        self._order_by_id(id_names)
        owners = self.ids
        if options.time is not None:
            times, step = self._order_by_time(table[options.time])
            if options.timeout is not None:
                owners = self._split_at(pauses(times, self.within, options.timeout))
        data = Sequences.from_codes(codes[self.order], self.offsets, space, ids=self.ids)
        if options.frequency is not None:
            data.frequency = self._amounts("frequency", table[options.frequency], frequencies)
        if options.weights is not None:
            data.weights = self._amounts("weight", table[options.weights], survey_weights)
        used = {state, *map(table.find, options.times_and_amounts)}
        if len(id_names) == 1:
            used.add(id_names[0])
            data.per_sequence[id_names[0]] = owners
        for name in table.named:
            if name not in used:
                self._keep(data, name)
        self.sequences = data if options.time is None else self._timed(data, times, step)

    def _order_by_id(self, names: list[str]) -> None:
        n_rows = len(self.table.frame)
        self.order: Any = slice(None)
        self.ids, offsets = None, np.array([0, n_rows])
        if names:
            starts, owners, self.ids = identify(self.table, names)
            if len(owners) == len(self.ids):
                offsets = np.append(starts, n_rows)
            else:
                if len(owners) < n_rows:
                    owners = np.repeat(owners, np.diff(starts, append=n_rows))
                offsets = np.append(0, np.cumsum(np.bincount(owners)))
                self.order = _stable_order(owners, len(self.ids))
        self._set_offsets(offsets)

    def _set_offsets(self, offsets: Ints) -> None:
        self.offsets = offsets
        self.within: Bools = np.ones(offsets[-1] - 1, dtype=bool)
        self.within[offsets[1:-1] - 1] = False

    def _take(self, positions: Ints) -> None:
        self.order = positions if isinstance(self.order, slice) else self.order[positions]

    def _order_by_time(self, column: pd.Series) -> tuple[Times, Any]:
        """Sort each sequence, and write out any spells. Gives the times, and any known step."""
        options, ends = self.options, None
        if options.until is None:
            times = over_midnight(read_times(column, options).take(self.order), self.within)
        else:
            until = self.table[options.until]
            times, ends = spell_times(
                column.iloc[self.order], until.iloc[self.order], self.within, options
            )
        values = ticks(times.values)

        def falls(part: slice) -> bool:
            return bool(((values[1:][part] < values[part]) & self.within[part]).any())

        if any(by_blocks(falls, len(self.within))):
            self._take(by_time := _sorted_within(self.offsets, values))
            times, ends = times.take(by_time), ends and ends.take(by_time)
        if ends is not None:
            until = until.iloc[self.order]
            refuse_overlaps(times, ends, self.within, until)
            refuse_open_ends(times, ends, until)
            return self._write_out(times, ends)
        if options.carry:
            refuse_open_ends(times, times, column.iloc[self.order])
            return self._write_out(times, None)
        is_visit = options.step is None and options.timeout is not None
        return times, EVENTS if is_visit else options.step

    def _write_out(self, begins: Times, ends: Times | None) -> tuple[Times, Grid]:
        """Repeat each row at every step for which it holds."""
        grid = spell_grid(begins, self.options)
        first, lengths = steps_held(grid, begins, ends, self.within)
        self._take(rows := np.repeat(np.arange(len(lengths)), lengths))
        self._set_offsets(np.append(0, np.cumsum(lengths))[self.offsets])
        return grid.start_of(ranges(first, lengths), begins.take(rows)), grid

    def _split_at(self, is_pause: Bools) -> Any:
        """Begin a sequence after each pause, numbered within its id. Gives the id of each."""
        starts = np.flatnonzero(np.append(True, is_pause | ~self.within))
        owners = np.searchsorted(self.offsets, starts, "right") - 1
        numbers = np.arange(len(starts)) - np.searchsorted(starts, self.offsets)[owners] + 1
        self._set_offsets(np.append(starts, self.offsets[-1]))
        if self.ids is None:
            self.ids = numbers
            return None
        ids = self.ids[owners]
        self.ids = (id_texts(ids) + "/" + pd.Series(numbers).astype("str")).to_numpy(object)
        return ids

    def _amounts(self, noun: str, column: pd.Series, parse: Callable[..., Any]) -> Any:
        """The frequency or the weight [sequence] that all the rows of each sequence share."""
        if self.options.id is None:
            raise InputError(
                f"A {noun} belongs to a whole sequence. Name the sequences with {option('id')}, "
                f"or if each row counts a transition, its earlier states with {option('context')}."
            )
        values = parse(column, self.options)[self.order]
        if (changes := (values[1:] != values[:-1]) & self.within).any():
            raise InputError(
                f"{first_row(column.iloc[self.order].iloc[1:], changes)}, unlike the rest of its "
                f"sequence. Give all the rows of a sequence the same {noun}."
            )
        return values[self.offsets[:-1]]

    def _keep(self, data: Sequences, name: str) -> None:
        values = grouping(self.table.frame[name], self.table.typed, self.options)[self.order]
        if name_key(name) == POSITION and self._counts_rows(values):
            return
        flat = values.codes if isinstance(values, pd.Categorical) else values
        comparable = isinstance(flat, np.ndarray) and flat.dtype != object
        if comparable and len(data) > 1 and not ((flat[1:] != flat[:-1]) & self.within).any():
            data.per_sequence[name] = values[self.offsets[:-1]]
        else:
            data.per_position[name] = values

    def _counts_rows(self, values: Any) -> bool:
        """Whether `values` [row] only number the rows of each sequence, as the position does."""
        steps = np.diff(pd.to_numeric(np.asarray(values), errors="coerce"))
        return bool((steps[self.within] == 1).all())

    def _timed(self, data: Sequences, times: Times, step: Any) -> Sequences:
        """`data` with its times and their calendar, and with gaps if the grid has holes."""
        name, n_rows = self.table.find(str(self.options.time)), len(data.codes)
        grid, jumps = find_grid(times, self.within, step) or (None, Jumps(*np.zeros((2, 0), int)))
        for wrong in np.flatnonzero(jumps.strides < 1)[:1]:
            column, rows = self.table.frame[name], np.arange(len(self.table.frame))
            before, row = rows[self.order][jumps.rows[wrong] :][:2]
            where = first_row(column, rows == row)
            raise off_grid(where, f"row {column.index[before]}", jumps.strides[wrong])
        first, last, n_intervals = times.take([0]), times.take([-1]), n_rows - len(data)
        if grid is not None and len(jumps.rows):
            data, times = with_gaps(data, times, grid, jumps)
        # Where other options settle the step, chunks have nothing to agree on.
        if step is self.options.step:
            n_single = n_intervals - len(jumps.rows)
            self.timeline = Timeline(grid, first, last, n_rows, data.n_gaps, n_intervals, n_single)
        derived, calendar = self._calendar(times, grid or Grid(0))
        if name_key(name) != POSITION:
            derived[name] = times.values
        return data.replace(
            times=times.values,
            per_position=data.per_position | derived,
            calendar=calendar,
            lacks_grid=grid is None and step is None and n_intervals > 0,
        )

    def _calendar(self, times: Times, grid: Grid) -> tuple[dict[str, Any], Calendar]:
        """The columns that dates add, and how they run on."""
        if times.values.dtype.kind != "M":
            return {}, Calendar()
        shown = times.shown.astype("M8[us]", copy=False)
        derived = {n: v for n, v in fields(shown).items() if not self.table.matches(n)}
        offset = int((times.shown[0] - times.values[0]) // np.timedelta64(1, "us"))
        begins, in_months = int(ticks(shown).min()), grid.clock == "months"
        return derived, Calendar(tuple(derived), begins, int(grid.size), in_months, offset)


def _stable_order(keys: Ints, span: int) -> Ints:
    """What sorts `keys` [n], from 0 to `span` - 1, with ties in order. It overwrites them."""
    bits = len(keys).bit_length()
    if span << bits >= 2**63:
        return np.argsort(keys, kind="stable")
    # Sorting keys that carry their own place is several times faster than a stable argsort.
    keys = keys.astype(np.int64, copy=False)

    def mark(part: slice) -> None:
        keys[part] = keys[part] << bits | np.arange(part.start, part.stop)

    by_blocks(mark, len(keys))
    keys.sort()
    keys &= (1 << bits) - 1
    return keys


def _sorted_within(offsets: Ints, values: Any) -> Ints:
    """The stable order of `values` [row] within each sequence."""
    owners = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    low = values.min().item()
    span = values.max().item() - low + 1
    if values.dtype.kind != "i" or span * len(offsets) >= 2**63:
        return np.lexsort((values, owners))
    owners *= span
    owners += values - low
    return _stable_order(owners, span * len(offsets))


def off_grid(where: str, before: str, stride: int) -> InputError:
    events = f"If rows are just events in order, say {option('step', EVENTS)}."
    if stride == OFF_GRID:
        return InputError(
            f"{where}, which is not a whole number of steps after {before}. Correct the time or "
            f"{option('step')}. {events}"
        )
    return InputError(
        f"{where}, which repeats the time of {before}, and the times lie on a regular grid. "
        f"Remove the duplicate, or tell the sequences apart with {option('id')}. {events}"
    )
