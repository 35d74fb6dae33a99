"""The long layout: an observation per row. One column is its simplest case."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmc.arrays import Bools, Ints
from bayesmc.data.readers.cells import first_row, frequencies, grouping
from bayesmc.data.readers.grid import EVENTS, OFF_GRID, Grid, find_grid
from bayesmc.data.readers.ids import identify
from bayesmc.data.readers.labels import Labeller
from bayesmc.data.readers.options import Options, option
from bayesmc.data.readers.table import Table
from bayesmc.data.readers.times import Times, read_times
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import MISSING
from bayesmc.errors import InputError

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
        ids, owners, self.offsets = None, None, np.array([0, len(codes)])
        if id_names:
            starts, runs, ids = identify(table, id_names)
            self.offsets = np.append(starts, len(codes))
            if len(runs) > len(ids):
                owners = np.repeat(runs, np.diff(self.offsets))
                self.order = np.argsort(owners.astype(np.min_scalar_type(len(ids))), kind="stable")
                self.offsets = np.append(0, np.cumsum(np.bincount(owners)))
        self.within: Bools = np.ones(len(codes) - 1, dtype=bool)
        self.within[self.offsets[1:-1] - 1] = False
        used, strides = {state}, None
        if options.time is not None:
            used.add(table.find(options.time))
            strides = self._order_by_time(table[options.time])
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
        self.sequences = data if self.times is None else self._timed(data, self.times, strides)

    def _order_by_time(self, column: pd.Series) -> Ints | None:
        """Sort each sequence by time, and return the strides on its grid if there is one."""
        times = read_times(column, self.options).take(self.order)
        if ((times.values[1:] < times.values[:-1]) & self.within).any():
            owners = np.append(0, np.cumsum(~self.within))
            by_time = _sorted_within(owners, times.values)
            self.order = np.arange(len(column))[self.order][by_time]
            times = times.take(by_time)
        self.times = times
        found = find_grid(times, self.within, self.options.step)
        if found is None:
            return None
        self.grid, strides = found
        if len(strides) and strides.min() < 1:
            place = int(np.argmax(strides < 1))
            before, row = np.arange(len(column))[self.order][place : place + 2]
            where = first_row(column, np.arange(len(column)) == row)
            raise off_grid(where, f"row {column.index[before]}", strides[place])
        return strides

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

    def _timed(self, data: Sequences, times: Times, strides: Ints | None) -> Sequences:
        """`data` with its times, their calendar, and a missing value in each hole of the grid."""
        n_intervals = len(data.codes) - len(data)
        n_single = 0 if strides is None else n_intervals - int(np.count_nonzero(strides > 1))
        self.timeline = Timeline(
            self.grid, times.take([0]), times.take([-1]), n_intervals, n_single
        )
        if self.grid is not None and strides is not None and strides.max(initial=1) > 1:
            repeats = np.append(strides, 1)
            n_gaps = checked_gaps(repeats.sum(dtype=float) - len(repeats))
            source = np.repeat(np.arange(len(repeats)), repeats)
            holes = np.flatnonzero(source[1:] == source[:-1]) + 1
            places = np.append(0, np.cumsum(repeats))
            codes, times = data.codes[source], times.take(source)
            codes[holes] = MISSING
            for clock in times:
                if clock is not None:
                    clock[holes] = self.grid.later(clock[holes], holes - places[source[holes]])
            data = data.replace(
                codes=codes,
                offsets=places[data.offsets],
                per_position={name: kept[source] for name, kept in data.per_position.items()},
                n_gaps=n_gaps,
            )
        derived = {n: v for n, v in times.calendar().items() if not self.table.matches(n)}
        derived[self.table.find(str(self.options.time))] = times.values
        return data.replace(times=times.values, per_position=data.per_position | derived)


def _sorted_within(owners: Ints, values: Any) -> Ints:
    """The stable order by owner, then value; one sort of a joint key where that fits."""
    if values.dtype.kind in "iM":
        ticks = values.view(np.int64)
        low = int(ticks.min())
        span = int(ticks.max()) - low + 1
        if span * (int(owners[-1]) + 1) < 2**63:
            return np.argsort(owners * span + (ticks - low), kind="stable")
    return np.lexsort((values, owners))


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


def checked_gaps(n_gaps: float) -> int:
    if n_gaps > MAX_GAPS:
        raise InputError(
            f"The time grid has {n_gaps:,.0f} holes, and the limit is {MAX_GAPS:,}. Look for a "
            f"mistyped time, or say {option('step', EVENTS)} if rows are just events in order."
        )
    return int(n_gaps)
