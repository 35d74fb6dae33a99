"""The calendar of dated steps, which is known in advance and so runs on in a forecast."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmc.arrays import Ints
from bayesmc.errors import InputError

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_HOUR = 3_600_000_000  # in microseconds
# A time with given fields is sought among this many steps or hours: eight years of hours.
_SOUGHT = 8 * 366 * 24

type Dates = NDArray[Any]  # as datetime64[us], on the local clock


def fields(dates: Dates) -> dict[str, Any]:
    """The hour, weekday, month and day of the year of each of `dates`."""
    hours = dates.view(np.int64) // _HOUR
    days = hours // 24
    hours -= 24 * days
    # Each day is worked out once.
    span = pd.DatetimeIndex(np.arange(days.min(), days.max() + 1).astype("M8[D]"))
    days -= days.min()
    weekdays = span.day_of_week.to_numpy(np.int8).take(days)
    return {
        "hour": hours.astype(np.int8),
        "weekday": pd.Categorical.from_codes(weekdays, WEEKDAYS, ordered=True, validate=False),
        "month": span.month.to_numpy(np.int8).take(days),
        "dayofyear": span.day_of_year.to_numpy(np.int16).take(days),
    }


def later(dates: Dates, steps: Ints, in_months: bool) -> Dates:
    """`dates` moved on by `steps` of a month, or else of a microsecond."""
    if not in_months:
        return dates + steps.astype("m8[us]")
    month = dates.astype("M8[M]")
    moved = month + steps.astype("m8[M]")
    last_day = (moved + np.timedelta64(1, "M")).astype(dates.dtype) - np.timedelta64(1, "D")
    return np.minimum(moved.astype(dates.dtype) + (dates - month), last_day)


@dataclass(frozen=True)
class Calendar:
    """The columns that describe the step being predicted, and the grid on which they run.

    Attributes
    ----------
    columns
        Their names, in lower case.
    first
        When the data begin, in microseconds from 1970 on the local clock.
    step, in_months
        The time between steps, in microseconds or in months; 0 for events, which keep no pace.
    utc_offset
        Of the local clock when the data begin, in microseconds.
    """

    columns: tuple[str, ...] = ()
    first: int = 0
    step: int = 0
    in_months: bool = False
    utc_offset: int = 0

    def runs(self, grouping: str) -> bool:
        return bool(self.step) and grouping.casefold() in self.columns

    def fields_after(self, time: int, steps: Ints) -> dict[str, Any]:
        """The `fields` of the dates `steps` [n] after `time`."""
        return fields(later(np.array([time], "M8[us]"), steps * self.step, self.in_months))

    def time_when(self, labels: Mapping[str, Hashable]) -> int:
        """The first time at which the fields turn to these `labels`."""
        first, step = self.first, self.step
        if not self.in_months and step < _HOUR:
            first, step = first - first % _HOUR, _HOUR
        # Past eight years the fields only repeat, and longer steps would overflow.
        n = 100 if self.in_months else max(100, _SOUGHT * _HOUR // step)
        dates = later(np.array([first], "M8[us]"), np.arange(-1, n) * step, self.in_months)
        found, holds = fields(dates), np.ones(len(dates), dtype=bool)
        for name, label in labels.items():
            holds &= np.asarray(found[name.casefold()] == label)
        if not holds[1:].any():
            wanted = ", ".join(f"{name}={label!r}" for name, label in labels.items())
            raise InputError(f"No step of these data has {wanted}. Give a date, as start=.")
        turns = holds[1:] & ~holds[:-1]
        return int(dates[1:][np.argmax(turns if turns.any() else holds[1:])].view(np.int64))

    def time_of(self, date: Any) -> int:
        """What the data's clock shows at `date`."""
        try:
            stamp = pd.NaT if isinstance(date, int | float) else pd.Timestamp(date)
        except (TypeError, ValueError):
            stamp = pd.NaT
        if stamp is pd.NaT or re.match(r"\s*\d\d?[./-]\d\d?[./-]", str(date)):
            raise InputError(
                f'start must be a date, with the year first as in "2025-01-31 06:00", not {date!r}.'
            )
        shown = int(stamp.tz_localize(None).as_unit("us").asm8.view(np.int64))
        if stamp.tz is None:
            return shown
        ahead = stamp.utcoffset() // pd.Timedelta(1, "us") - self.utc_offset
        # An hour's difference from a zone that is not UTC is that zone's summer or winter.
        return shown if self.utc_offset and abs(ahead) <= _HOUR else shown - ahead
