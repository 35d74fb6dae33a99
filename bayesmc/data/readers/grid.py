"""Regular time grids, whose holes are gaps."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmc.arrays import Bools, Ints
from bayesmc.data.readers.options import option
from bayesmc.data.readers.times import Times
from bayesmc.errors import InputError

EVENTS = "events"
OFF_GRID = -1
_DAY = 86_400_000_000
_SPAN = r"([\d.]*) *([a-z]+)"
_UNITS = {"d": "D", "w": "W", "week": "W", "weeks": "W"}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


@dataclass(frozen=True)
class Grid:
    """A step of `size` on a `clock`: "elapsed" or "local" (microseconds for dates), or "months"."""

    size: float
    clock: str = "elapsed"

    def strides(self, times: Times, within: Bools) -> Ints:
        """How many steps each row [row - 1] comes after the one before, or OFF_GRID.

        It is 1 where the two are not `within` [row - 1] one sequence.
        """
        intervals = _intervals(times, self.clock)
        strides = np.ones(len(intervals), dtype=np.int64)
        odd = np.flatnonzero((intervals != self.size) & within)
        ratio = intervals[odd] / self.size
        whole = np.rint(ratio)
        if intervals.dtype.kind == "f":
            # Fractional times are rounded when they are written.
            fits = np.abs(ratio - whole) <= np.minimum(2e-3 * whole, 0.1)
        else:
            fits = whole * self.size == intervals[odd]
        strides[odd] = np.where(fits & (whole >= 0), whole.clip(max=2**40), OFF_GRID)
        return strides

    def later(self, times: NDArray[Any], steps: Ints) -> NDArray[Any]:
        """`times` [n] moved on by `steps` [n]."""
        if times.dtype.kind != "M":
            return times + steps * self.size
        if self.clock != "months":
            return times + (steps * int(self.size)).astype("m8[us]")
        month = times.astype("M8[M]")
        moved = month + (steps * int(self.size)).astype("m8[M]")
        last_day = (moved + np.timedelta64(1, "M")).astype(times.dtype) - np.timedelta64(1, "D")
        return np.minimum(moved.astype(times.dtype) + (times - month), last_day)


def _intervals(times: Times, clock: str) -> NDArray[Any]:
    values = times.values if clock == "elapsed" or times.local is None else times.local
    if clock != "months":
        return np.diff(values.view(np.int64) if values.dtype.kind == "M" else values)
    dates = pd.DatetimeIndex(values)
    later, last = np.diff(dates.day), dates.is_month_end
    same_day = (later == 0) | ((later < 0) & last[1:]) | ((later > 0) & last[:-1])
    return np.where(same_day, np.diff(values.astype("M8[M]").view(np.int64)), OFF_GRID)


def find_grid(times: Times, within: Bools, step: Any) -> tuple[Grid, Ints] | None:
    """The grid that `step` states or the times show, and its strides; None for mere events."""
    if isinstance(step, str) and step.lower() == EVENTS:
        return None
    if step is not None:
        grid = step if isinstance(step, Grid) else _stated(step, times)
        return grid, grid.strides(times, within)
    n = np.count_nonzero(within)
    for grid in _candidates(times, within):
        strides = grid.strides(times, within)
        if strides.min() != OFF_GRID:
            single = np.count_nonzero(strides == 1) - (len(within) - n)
            ties = len(strides) - np.count_nonzero(strides)
            # Repeats alone do not hide a grid: they are how a forgotten id shows.
            if 2 * single > n or single >= max(20, 0.9 * (n - ties)):
                return grid, strides
    return None


def _candidates(times: Times, within: Bools) -> Iterator[Grid]:
    usual = _usual(_intervals(times, "elapsed"), within)
    if usual is None:
        return
    dated = times.values.dtype.kind == "M"
    monthly = dated and usual >= 27 * _DAY
    if monthly and (months := _usual(_intervals(times, "months"), within)):
        yield Grid(months, "months")
    if times.local is not None and usual >= _DAY - _DAY // 24:
        yield Grid(_usual(_intervals(times, "local"), within) or usual, "local")
    yield Grid(usual)
    if times.local is not None and (local := _usual(_intervals(times, "local"), within)):
        yield Grid(local, "local")


def _usual(intervals: NDArray[Any], within: Bools) -> Any:
    """The median positive interval: if one makes up most of them, it is that one."""
    counted = within & (intervals > 0)
    n = np.count_nonzero(counted)
    if not n:
        return None
    first = intervals[np.argmax(counted)]
    if 2 * np.count_nonzero(counted & (intervals == first)) > n:
        return first.item()
    return np.partition(intervals[counted], n // 2)[n // 2].item()


def _stated(step: Any, times: Times) -> Grid:
    dated = times.values.dtype.kind == "M"
    grid = Grid(0)
    with suppress(ValueError, OverflowError):
        if not dated and isinstance(step, Real | str):
            size = float(step)
            grid = Grid(int(size) if size.is_integer() else size)
        elif isinstance(step, str) and (words := re.fullmatch(_SPAN, step.strip().lower())):
            count, unit = words[1] or "1", words[2]
            if unit.rstrip("s") in _MONTHS:
                grid = Grid(int(count) * _MONTHS[unit.rstrip("s")], "months")
            elif unit != "m" and "MS" not in step:  # Minutes, milliseconds or months?
                step = pd.Timedelta(count + _UNITS.get(unit, unit))
        if dated and isinstance(step, timedelta | np.timedelta64):
            size = pd.Timedelta(step) // pd.Timedelta(1, "us")
            grid = Grid(size, "local" if size % _DAY == 0 else "elapsed")
    if not 0 < grid.size < np.inf:
        forms = "such as '1h', '15min', 'day' or 'month'" if dated else "a positive number"
        raise InputError(
            f"The times are {'dates' if dated else 'numbers'}, so the step must be {forms}, "
            f"or {option('step', EVENTS)} if there is no grid."
        )
    return grid
