"""The long layout: an observation per row. One column is its simplest case."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmc.arrays import Bools, Ints, ranges
from bayesmc.data.calendar import Calendar, fields
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import MISSING
from bayesmc.errors import InputError
from bayesmc.readers.cells import by_blocks, first_row, frequencies, grouping
from bayesmc.readers.grid import EVENTS, OFF_GRID, Grid, Jumps, find_grid
from bayesmc.readers.ids import identify
from bayesmc.readers.labels import Labeller
from bayesmc.readers.options import Options, option
from bayesmc.readers.table import Table
from bayesmc.readers.times import Times, read_times, ticks

MAX_GAPS = 10**8


class Timeline(NamedTuple):
    """The grid of some rows, their first and last times, and how many intervals are one step."""

    grid: Grid | None
    first: Times
    last: Times
    n_intervals: int
    n_single: int


class Long:
    """The rows of `table` put in order, as `sequences`."""

    times: Times | None = None
    grid: Grid | None = None
    timeline: Timeline | None = None

    def __init__(self, table: Table, state: str, options: Options, labeller: Labeller) -> None:
        self.table, self.options = table, options
        codes, space = labeller.encode(table.frame[state], table.typed)
        id_names = table.find_all(options.id)
        self.order: Any = slice(None)
        ids, self.offsets = None, np.array([0, len(codes)])
        if id_names:
            starts, owners, ids = identify(table, id_names)
            if len(owners) == len(ids):
                self.offsets = np.append(starts, len(codes))
            else:
                if len(owners) < len(codes):
                    owners = np.repeat(owners, np.diff(starts, append=len(codes)))
                self.offsets = np.append(0, np.cumsum(np.bincount(owners)))
                self.order = _stable_order(owners, len(ids))
        self.within: Bools = np.ones(len(codes) - 1, dtype=bool)
        self.within[self.offsets[1:-1] - 1] = False
        used, jumps = {state}, None
        if options.time is not None:
            used.add(table.find(options.time))
            jumps = self._order_by_time(table[options.time])
        frequency = None
        if options.frequency is not None:
            used.add(table.find(options.frequency))
            frequency = self._frequency(table[options.frequency])
        data = Sequences.from_codes(
            codes[self.order], self.offsets, space, ids=ids, frequency=frequency
        )
        if len(id_names) == 1:
            used.add(id_names[0])
            data.per_sequence[id_names[0]] = ids
        for name in table.named:
            if name not in used:
                self._keep(data, name)
        self.sequences = data if self.times is None else self._timed(data, self.times, jumps)

    def _order_by_time(self, column: pd.Series) -> Jumps | None:
        """Sort each sequence by time, and return the jumps on its grid if there is one."""
        times = read_times(column, self.options).take(self.order)
        values = ticks(times.values)

        def falls(part: slice) -> bool:
            return bool(((values[1:][part] < values[part]) & self.within[part]).any())

        if any(by_blocks(falls, len(self.within))):
            by_time = _sorted_within(self.offsets, values)
            self.order = by_time if isinstance(self.order, slice) else self.order[by_time]
            times = times.take(by_time)
        self.times = times
        found = find_grid(times, self.within, self.options.step)
        if found is None:
            return None
        self.grid, jumps = found
        for wrong in np.flatnonzero(jumps.strides < 1)[:1]:
            rows = np.arange(len(column))
            before, row = rows[self.order][jumps.rows[wrong] :][:2]
            where = first_row(column, rows == row)
            raise off_grid(where, f"row {column.index[before]}", jumps.strides[wrong])
        return jumps

    def _frequency(self, column: pd.Series) -> Ints:
        if self.options.id is None:
            raise InputError(
                f"A frequency belongs to a whole sequence. Name the sequences with {option('id')}, "
                f"or if each row counts a transition, its earlier states with {option('context')}."
            )
        values = frequencies(column, self.options)[self.order]
        if (changes := (values[1:] != values[:-1]) & self.within).any():
            raise InputError(
                f"{first_row(column.iloc[self.order].iloc[1:], changes)}, unlike the rest of its "
                "sequence. Give all the rows of a sequence the same frequency."
            )
        return values[self.offsets[:-1]]

    def _keep(self, data: Sequences, name: str) -> None:
        values = grouping(self.table.frame[name], self.table.typed)[self.order]
        flat = values.codes if isinstance(values, pd.Categorical) else values
        comparable = isinstance(flat, np.ndarray) and flat.dtype != object
        if comparable and len(data) > 1 and not ((flat[1:] != flat[:-1]) & self.within).any():
            data.per_sequence[name] = values[self.offsets[:-1]]
        else:
            data.per_position[name] = values

    def _timed(self, data: Sequences, times: Times, jumps: Jumps | None) -> Sequences:
        """`data` with its times and their calendar, and with gaps if the grid has holes."""
        n_intervals = len(data.codes) - len(data)
        n_single = 0 if jumps is None else n_intervals - len(jumps.rows)
        first, last = times.take([0]), times.take([-1])
        self.timeline = Timeline(self.grid, first, last, n_intervals, n_single)
        if self.grid is not None and jumps is not None and len(jumps.rows):
            data, times = _with_gaps(data, times, self.grid, jumps)
        derived, calendar = {}, data.calendar
        if times.values.dtype.kind == "M":
            derived = {n: v for n, v in fields(times.shown).items() if not self.table.matches(n)}
            grid, begins = self.grid or Grid(0), int(ticks(times.shown).min())
            offset = int(ticks(times.shown)[0] - ticks(times.values)[0])
            calendar = Calendar(
                tuple(derived), begins, int(grid.size), grid.clock == "months", offset
            )
        columns = (
            data.per_position | derived | {self.table.find(str(self.options.time)): times.values}
        )
        return data.replace(times=times.values, per_position=columns, calendar=calendar)


def _with_gaps(data: Sequences, times: Times, grid: Grid, jumps: Jumps) -> tuple[Sequences, Times]:
    """A missing value in each hole of the grid. Other columns repeat the row before."""
    sizes = jumps.strides - 1
    if (n_gaps := sizes.sum(dtype=float)) > MAX_GAPS:
        raise InputError(
            f"The time grid has {n_gaps:,.0f} holes, and the limit is {MAX_GAPS:,}. Look for a "
            f"mistyped time, or say {option('step', EVENTS)} if rows are just events in order."
        )
    before, steps = np.repeat(jumps.rows, sizes), ranges(np.ones_like(sizes), sizes)

    def filled(clock: Any) -> Any:
        if clock is None:
            return None
        later = grid.later(clock[before], steps).astype(clock.dtype)
        return np.insert(ticks(clock), before + 1, ticks(later)).view(clock.dtype)

    kept = data.per_position
    source = np.insert(np.arange(len(data.codes)), before + 1, before) if kept else None
    return data.replace(
        codes=np.insert(data.codes, before + 1, MISSING),
        offsets=data.offsets + np.searchsorted(before, data.offsets),
        per_position={name: values[source] for name, values in kept.items()},
        n_gaps=len(before),
    ), Times(*map(filled, times))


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
