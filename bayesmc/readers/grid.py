"""Regular time grids, whose holes are gaps."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmc.arrays import Bools, Ints
from bayesmc.data.calendar import later
from bayesmc.errors import InputError
from bayesmc.readers.cells import by_blocks, is_number
from bayesmc.readers.options import option
from bayesmc.readers.times import DAY, Times, ticks

EVENTS = "events"
OFF_GRID = -1
_DAY = DAY * 10**6  # in microseconds
# Fractional times, such as months in years, are rounded when they are written.
_ROUNDING = 2e-3
# Uneven waves lie on their common step if they fill this share of its grid, and seldom tie.
_LEAST_FILL, _MOST_TIES = 1 / 3, 0.05
_MONDAY = np.datetime64("1970-01-05", "us")
_SPAN = r"([\d.]*) *([a-z]+)"
_UNITS = {"d": "D", "w": "W", "week": "W", "weeks": "W"}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


class Jumps(NamedTuple):
    """Rows [jump] after which the next is some other number of steps away than 1, or OFF_GRID."""

    rows: Ints
    strides: Ints


@dataclass(frozen=True)
class Grid:
    """A step of `size` on a `clock`: "elapsed" or "local" (microseconds for dates), or "months"."""

    size: float
    clock: str = "elapsed"

    def jumps(self, times: Times, within: Bools) -> Jumps:
        """The intervals other than one step, among those `within` [row - 1] a sequence."""

        def find(part: slice) -> Jumps:
            intervals = _intervals(times, self.clock, part)
            odd = np.flatnonzero((intervals != self.size) & within[part])
            ratio = intervals[odd] / self.size
            whole = np.rint(ratio)
            if intervals.dtype.kind == "f":
                fits = np.abs(ratio - whole) <= np.minimum(_ROUNDING * whole, 0.1)
            else:
                fits = whole * self.size == intervals[odd]
            strides = np.where(fits & (whole >= 0), whole.clip(max=2**40), OFF_GRID)
            return Jumps(odd[strides != 1] + part.start, strides[strides != 1].astype(np.int64))

        found = by_blocks(find, len(within)) or [find(slice(0, 0))]
        return Jumps(*map(np.concatenate, zip(*found, strict=True)))

    def later(self, times: NDArray[Any], steps: Ints) -> NDArray[Any]:
        """`times` [n] moved on by `steps` [n]."""
        if times.dtype.kind != "M":
            return times + steps * self.size
        if times.dtype == "M8[ns]" and self.clock != "months":
            return times + np.rint(steps * self.size * 1000).astype("m8[ns]")
        return later(times, steps * int(self.size), self.clock == "months")

    def step_of(self, times: Times) -> Ints:
        """The number of the step in which each time lies. Steps begin where the calendar's do."""
        values = times.values if self.clock == "elapsed" else times.shown
        if self.clock == "months":
            return ticks(values.astype("M8[M]")) // int(self.size)
        if values.dtype.kind == "M":
            return (values - _MONDAY) // np.timedelta64(int(self.size), "us")
        return np.floor(values / self.size + 1e-9).astype(np.int64)

    def start_of(self, steps: Ints, like: Times) -> Times:
        """When each of `steps` [n] begins, on the clock of `like` [n]."""
        if like.values.dtype.kind != "M":
            return like._replace(values=steps * self.size)
        origin = np.datetime64(0, "us") if self.clock == "months" else _MONDAY
        values = self.later(np.array([origin]), steps)
        if self.clock != "elapsed" or like.local is None:
            return Times(values)
        return Times(values, values + (like.local - like.values))


def _intervals(times: Times, clock: str, part: slice) -> NDArray[Any]:
    values = times.values if clock == "elapsed" or times.local is None else times.local
    values = values[part.start : part.stop + 1]
    if clock != "months":
        return np.diff(ticks(values)) / 1000 if values.dtype == "M8[ns]" else np.diff(ticks(values))
    dates = pd.DatetimeIndex(values)
    later, last = np.diff(dates.day), dates.is_month_end
    same_day = (later == 0) | ((later < 0) & last[1:]) | ((later > 0) & last[:-1])
    return np.where(same_day, np.diff(ticks(values.astype("M8[M]"))), OFF_GRID)


def is_events(step: Any) -> bool:
    return isinstance(step, str) and step.lower() == EVENTS


def find_grid(times: Times, within: Bools, step: Any) -> tuple[Grid, Jumps] | None:
    """The grid that `step` states or the times show, and its jumps; None for mere events."""
    if is_events(step):
        return None
    if step is not None:
        grid = step if isinstance(step, Grid) else stated_grid(step, times)
        return grid, grid.jumps(times, within)
    n = np.count_nonzero(within)
    for grid, single, ties in _candidates(times, within):
        if single == n > 0:
            return grid, grid.jumps(times, within[:0])
        # Repeats alone do not hide a grid: they are how a forgotten id shows.
        if 2 * single > n or single >= max(20, 0.9 * (n - ties)):
            jumps = grid.jumps(times, within)
            if OFF_GRID not in jumps.strides:
                return grid, jumps
    if (common := _common_step(times, within)) is None:
        return None
    return common, common.jumps(times, within)


def pauses(times: Times, within: Bools, timeout: Any) -> Bools:
    """Which intervals [row - 1] `within` a sequence are longer than `timeout`."""
    limit = stated_grid(timeout, times, "timeout")
    if limit.clock == "months":
        return within & (times.shown[1:] > limit.later(times.shown[:-1], np.ones(len(within), int)))
    return within & (_intervals(times, "elapsed", slice(0, len(within))) > limit.size)


def are_whole(times: Times) -> bool:
    values = times.values
    if times.in_seconds or values.dtype.kind == "M":
        return False
    return values.dtype.kind == "i" or bool((values % 1 == 0).all())


def is_filled(n_rows: int, n_gaps: float) -> bool:
    return n_rows >= _LEAST_FILL * (n_rows + n_gaps) - 1e-9


def _common_step(times: Times, within: Bools) -> Grid | None:
    """The step that divides all intervals of whole numbers or months, if rows fill its grid."""
    clock = "months" if times.values.dtype.kind == "M" else "elapsed"
    if clock == "months" and _shortest(times, within, "elapsed")[0].size < 27 * _DAY:
        return None
    if clock == "elapsed" and not are_whole(times):
        return None
    intervals = _intervals(times, clock, slice(0, len(within)))[within].astype(np.int64)
    if not intervals.any() or OFF_GRID in intervals or np.mean(intervals == 0) > _MOST_TIES:
        return None
    size = int(np.gcd.reduce(intervals))
    n_gaps = intervals.sum(dtype=float) / size - len(intervals)
    return Grid(size, clock) if is_filled(len(times.values), n_gaps) else None


def _candidates(times: Times, within: Bools) -> Iterator[tuple[Grid, int, int]]:
    elapsed = _shortest(times, within, "elapsed")
    size = elapsed[0].size
    if times.values.dtype.kind == "M" and 27 * _DAY <= size < np.inf:
        yield _shortest(times, within, "months")
    # Across a change of the clocks, days differ in length and hours do not.
    local = [] if times.local is None else [_shortest(times, within, "local")]
    yield from [*local, elapsed] if size >= _DAY - _DAY // 24 else [elapsed, *local]


def _shortest(times: Times, within: Bools, clock: str) -> tuple[Grid, int, int]:
    """The grid of the shortest interval, which alone can divide the others.

    With it, how many intervals are that long and how many are zero.
    """
    slack = 1 + _ROUNDING if times.values.dtype.kind == "f" else 1

    def survey(part: slice) -> tuple[float, Any, Any]:
        intervals = _intervals(times, clock, part)
        ties = np.count_nonzero((intervals == 0) & within[part])
        counted = (intervals > 0) & within[part]
        if not counted.any():
            return np.inf, 0, ties
        size = intervals[np.argmax(counted)]
        if (shorter := counted & (intervals < size)).any():
            size = intervals[shorter].min()
        return size.item(), np.count_nonzero(counted & (intervals <= size * slack)), ties

    found = by_blocks(survey, len(within))
    size = min((least for least, _, _ in found), default=np.inf)
    single = sum(count for least, count, _ in found if least <= size * slack)
    return Grid(size, clock), single, sum(ties for _, _, ties in found)


def stated_grid(step: Any, times: Times, name: str = "step") -> Grid:
    dated = times.values.dtype.kind == "M"
    grid = Grid(0)
    with suppress(ValueError, OverflowError):
        if not dated and (isinstance(step, Real) or is_number(str(step))):
            size = float(step)
            grid = Grid(int(size) if size.is_integer() else size)
        elif isinstance(step, str) and (words := re.fullmatch(_SPAN, step.strip().lower())):
            count, unit = words[1] or "1", words[2]
            if dated and unit.rstrip("s") in _MONTHS:
                grid = Grid(int(count) * _MONTHS[unit.rstrip("s")], "months")
            elif unit != "m" and "MS" not in step:  # Minutes, milliseconds or months?
                step = pd.Timedelta(count + _UNITS.get(unit, unit))
        if times.in_seconds and isinstance(step, timedelta | np.timedelta64):
            grid = Grid(pd.Timedelta(step) / pd.Timedelta(1, "s"))
        elif dated and isinstance(step, timedelta | np.timedelta64):
            size = pd.Timedelta(step) // pd.Timedelta(1, "us")
            grid = Grid(size, "local" if size % _DAY == 0 else "elapsed")
    if not 0 < grid.size < np.inf:
        forms = "such as '1h', '15min', 'day' or 'month'" if dated else "a positive number"
        raise InputError(
            f"The times are {'dates' if dated else 'numbers'}, so {option(name)} must be {forms}."
        )
    return grid
