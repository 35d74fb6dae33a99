"""A time column as numbers or datetimes, however it is spelt."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bayesmc.arrays import Bools
from bayesmc.errors import InputError
from bayesmc.readers.cells import by_blocks, cast, first_row, is_text, numbers
from bayesmc.readers.options import Options, option

_DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
# What comes before a zone, the zone's sign, hours and minutes, and what comes after it.
_ZONE = r"(?:(?:GMT|UTC)?([+-])(\d\d?):?(\d\d)?|Z|GMT|UTC)(?: \(.*\))?"
_AFTER_CLOCK = rf"^(.*?\d:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AaPp][Mm])?) ?{_ZONE}((?: .*)?)$"
_ANYWHERE = rf"^(.*[^ CT]) ?{_ZONE}((?: .*)?)$"
_CLOCK = r"^(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(?:([AaPp])\.?[Mm]\.?)?$"
DAY = 86_400
_PACKED = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class Times(NamedTuple):
    """Instants [row], and what the local clock showed at them, where that differs."""

    values: NDArray[Any]
    local: NDArray[Any] | None = None
    in_seconds: bool = False
    of_day: bool = False  # whether they are seconds since some midnight

    def take(self, rows: Any) -> "Times":
        local = None if self.local is None else self.local[rows]
        return self._replace(values=self.values[rows], local=local)

    def then(self, other: "Times") -> "Times":
        values = np.concatenate([self.values, other.values])
        if self.of_day:
            return over_midnight(self._replace(values=values % DAY), np.ones(1, dtype=bool))
        return self._replace(values=values, local=np.append(self.shown, other.shown))

    @property
    def shown(self) -> NDArray[Any]:
        """What the local clock showed."""
        return self.values if self.local is None else self.local


def ticks(values: NDArray[Any]) -> NDArray[Any]:
    """Times as plain numbers, which NumPy compares faster than datetimes."""
    return values.view(np.int64) if values.dtype.kind == "M" else values


def over_midnight(times: Times, within: Bools) -> Times:
    """Clock times that pass midnight at each fall of 12 hours or more `within` a sequence."""
    if not times.of_day:
        return times
    changes = np.diff(times.values) * within
    least_fall = -changes[changes < 0].max(initial=-DAY)
    if least_fall >= DAY / 2:
        days = np.append(0, np.cumsum(changes < 0))
        days -= np.maximum.accumulate(days * np.append(True, ~within))
        return times._replace(values=times.values + DAY * days)
    # Rows are sorted only if some fall is too small to be midnight, and none occur at night.
    seen = np.unique(times.values)
    is_one_day = least_fall < DAY / 4 and np.diff(seen).max() <= DAY - np.ptp(seen)
    if not is_one_day or _are_several_days(times.values, within):
        raise InputError(
            "The clock times are out of order and may run over midnight. Add the date, or leave "
            f"out {option('time')} if the rows are in order."
        )
    return times


def _are_several_days(seconds: NDArray[Any], within: Bools) -> bool:
    """Whether the rows mostly rise, and climb through half of the day's range twice in a row."""
    falls = (np.diff(seconds) < 0) & within
    starts = np.flatnonzero(np.append(True, falls | ~within))
    is_day = 2 * (seconds[np.append(starts[1:], 0) - 1] - seconds[starts]) >= np.ptp(seconds)
    again = is_day[1:] & is_day[:-1] & falls[starts[1:] - 1]
    return bool(again.any() and 3 * falls.sum() <= within.sum())


def read_times(column: pd.Series, options: Options) -> Times:
    if column.hasnans:
        raise InputError(
            f"{first_row(column, column.isna())}. Give every row a time, or drop the row."
        )
    times = _parse(column, options)
    values = times.values
    if values.dtype.kind != "i" and (wrong := ~np.isfinite(values)).any():
        raise InputError(
            f"{first_row(column, wrong)}, which is not a date or a number like the others. Correct "
            f"it, or give the dates' form, as in {option('date_format', '%d.%m.%Y')}."
        )
    return times


def _parse(column: pd.Series, options: Options) -> Times:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return Times(column.array.codes.astype(np.int64))
    if isinstance(dtype, pd.PeriodDtype):
        return _instants(column.dt.to_timestamp())
    if dtype.kind == "M":
        return _instants(column)
    if dtype.kind == "m":
        return Times((column / pd.Timedelta(1, "s")).to_numpy(float), in_seconds=True)
    if options.date_format is None:
        if dtype == np.float32:  # As a double, 0.7 would lie just short of its step.
            return Times(column.to_numpy().astype(str).astype(float))
        if dtype.kind in "iuf":
            return _unpacked(numbers(column, options))
        if is_text(column):
            if (fast := cast(column, pa.int64(), pa.float64())) is not None:
                return _padded_clock(column, fast) or _unpacked(fast)
            if (fast := cast(column, pa.timestamp("us"))) is not None:
                return Times(fast)
            if (fast := cast(column, pa.timestamp("us", "UTC"))) is not None:
                if all(
                    by_blocks(lambda part: column.iloc[part].str.endswith("Z").all(), len(column))
                ):
                    return Times(fast)
                clock = column.str.replace(_OFFSET, r"\1", regex=True)
                return Times(fast, cast(clock, pa.timestamp("us")))
    codes, cells = pd.factorize(column.astype("str"))
    return _spelt(pd.Series(cells, name=column.name).str.strip(), options).take(codes)


def _instants(column: pd.Series) -> Times:
    index = pd.DatetimeIndex(column)
    if index.unit != "ns" or not (index.dropna().asi8 % 1000).any():
        index = index.as_unit("us")
    if index.tz is None:
        return Times(index.to_numpy())
    return Times(index.tz_convert(None).to_numpy(), index.tz_localize(None).to_numpy())


def _padded_clock(text: pd.Series, values: NDArray[Any]) -> Times | None:
    """Times from 0000 to 2400 that span both halves of a day, if that is what `text` holds."""
    if values.dtype.kind != "i" or not 1300 <= values.max() <= 2400 or not 0 <= values.min() < 1000:
        return None
    hours, minutes = np.divmod(values, 100)
    if minutes.max() >= 60 or (text.str.len() != 4).any():
        return None
    return Times(3600.0 * hours + 60 * minutes, in_seconds=True, of_day=True)


def _unpacked(values: NDArray[Any]) -> Times:
    """Numbers as they are, unless all of them are dates such as 20240131."""
    digits = str(values[0])
    if values.dtype.kind == "i" and len(digits) in _PACKED and "18" <= digits < "21":
        for some in (values[:200], values):
            codes, cells = pd.factorize(some)
            text = pd.Series(cells).astype("str")
            dates = pd.to_datetime(text, format=_PACKED[len(digits)], errors="coerce")
            if dates.hasnans or (text.str.len() != len(digits)).any():
                return Times(values)
        return _instants(dates).take(codes)
    return Times(values)


def _spelt(text: pd.Series, options: Options) -> Times:
    """Distinct cells in any form but plain numbers and ISO dates."""
    if options.date_format is None:
        if text.str.fullmatch(r"[+-]?\d+([.,]\d+)?").mean() > 0.5:
            return Times(numbers(text, options))
        if text.str.fullmatch(_CLOCK).all():
            return _clock_times(text)
        if text.str.fullmatch(r"\d{4}[ -]?Q[1-4]").all():
            quarters = pd.PeriodIndex(text.str[:4] + text.str[-2:], freq="Q")
            return _instants(quarters.to_timestamp().to_series())
        if text.str.fullmatch(r"\d{4}-?W\d\d").all():
            return Times(_parsed(text.str.replace("-", "") + "1", "%GW%V%u"))
        if text.str.fullmatch(r"\d{4}[/-](\d\d){1,2}").all():
            years = text.str[:4].astype(np.int64)
            if (text.str[-2:].astype(int) == (years + 1) % 100).all():  # School years, as 2019/20.
                return Times(years.to_numpy())
        if text.str.fullmatch(r"[A-Za-z]{3}[.-]\d\d").all():
            month, number = text.str[:3], text.str[4:]
            # From row to row, a day changes more often than its month, and a year less often.
            changes = [part.ne(part.shift()).sum() for part in (month, number)]
            days = 1 < changes[0] < changes[1] and number.between("01", "31").all()
            dates = _dates(month + "-" + number, "%b-%d" if days else "%b-%y")
            if not np.isnat(dates).any():
                return Times(dates)
        if text.str.fullmatch(r"\D+\d+").all() and text.str.rstrip("0123456789").nunique() == 1:
            return Times(text.str.replace(r"\D", "", regex=True).astype(np.int64).to_numpy())
        text = _month_first(text, options.dayfirst)
    elif not re.search("%[dmjyYbBcxsFD]", options.date_format):
        shown = _parsed(text, options.date_format)
        seconds = (shown - shown.astype("M8[D]")) / np.timedelta64(1, "s")
        return Times(seconds, in_seconds=True, of_day=True)
    return _zoned(text, options.date_format)


def _clock_times(text: pd.Series) -> Times:
    parts = text.str.extract(_CLOCK)
    hours, minutes, seconds = (parts[place].astype(float).fillna(0) for place in range(3))
    hours = hours.where(parts[3].isna(), hours % 12 + 12 * parts[3].isin(["P", "p"]))
    values = (3600 * hours + 60 * minutes + seconds).to_numpy()
    return Times(values, in_seconds=True, of_day=bool(values.max() <= DAY))


def _zoned(text: pd.Series, form: str | None) -> Times:
    """Dates as their own clock shows them, less the offset that each states, if any."""
    named = text.str.contains(r":\d\d(?: ?[AP]M)? [A-Z]{1,3}[SD]T\b")
    if (form is None or "%Z" in form) and named.any():
        raise InputError(
            f"In column {text.name!r}, {text[named].iloc[0]!r} abbreviates its time zone, and such "
            "names are ambiguous. Write the offset in its place, as in -0400, or leave it out."
        )
    if form is not None and "%z" not in form:
        return Times(_dates(text, form))
    parts = text.str.extract(_AFTER_CLOCK if form is None else _ANYWHERE)
    if not (zoned := parts[0].notna()).any():
        return Times(_dates(text, form))
    if not zoned.all():
        raise InputError(
            f"In column {text.name!r}, {text[zoned].iloc[0]!r} has a time zone and "
            f"{text[~zoned].iloc[0]!r} has none. Write all the times in one way."
        )
    form = form and re.sub(r" ?(GMT|UTC)?%z", "", form)
    local = _dates((parts[0] + parts[4].fillna("")).rename(text.name), form)
    minutes = parts[[2, 3]].astype(float).fillna(0).to_numpy(int) @ [60, 1]
    return Times(local - np.where(parts[1] == "-", -minutes, minutes).astype("m8[m]"), local)


def _dates(text: pd.Series, form: str | None) -> NDArray[Any]:
    """Distinct dates, in the file's order, whether their years are whole, short or left out."""
    values = _parsed(text, form)
    whole = "%y" not in (form or "") and text.str.contains(r"\d{4}").any()
    if whole or np.isnat(values).any():
        return values
    years = ticks(values.astype("M8[Y]")) + 1970
    if years.max() > 1900:
        return _in_one_century(values, years, text)
    if (values[1:] < values[:-1]).any() and np.ptp(values) > np.timedelta64(183, "D"):
        raise InputError(
            f"In column {text.name!r}, dates such as {text.iloc[0]!r} have no year, so their order "
            f"is unclear. Add the year, or leave out {option('time')} if the rows are in order."
        )
    return values


def _in_one_century(values: NDArray[Any], years: NDArray[Any], text: pd.Series) -> NDArray[Any]:
    """Dates with two-digit years, in the shortest span that fits them, ending in 1950 to 2049."""
    seen = np.unique(years % 100)
    gaps = np.diff(seen, append=seen[0] + 100)
    if gaps.max() <= 50 and np.count_nonzero(2 * gaps > gaps.max()) > 1:
        raise InputError(
            f"In column {text.name!r}, dates such as {text.iloc[0]!r} have two-digit years, and "
            "their centuries are unclear. Write the years with four digits."
        )
    last = 1950 + (seen[gaps.argmax()] - 50) % 100
    shifts = last - (last - years) % 100 - years
    months = values.astype("M8[M]")
    return (months + (12 * shifts).astype("m8[M]")) + (values - months)


def _parsed(text: pd.Series, form: str | None) -> NDArray[Any]:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            dates = pd.to_datetime(text, format=form, errors="coerce", utc=True)
    except ValueError as error:
        raise InputError(f"Cannot read dates as {form!r}: {error}.") from None
    values = _instants(dates).values
    if form is None and dates.hasnans:
        rest = _parsed(text[dates.isna()], "mixed")
        values = values.astype(np.result_type(values, rest))
        values[dates.isna()] = rest
    return values


def _month_first(text: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Dates such as 31.01.2024 as 01/31/2024, all in the one order that fits them."""
    dated = text[text.str.contains(_DAY_AND_MONTH.replace("(", "(?:"))]
    first, second = (
        dated.str.replace(_DAY_AND_MONTH + ".*", part, regex=True).astype(int)
        for part in (r"\1", r"\2")
    )
    if dayfirst is None:
        dayfirst = bool((first > 12).any())
        if not dayfirst and (second <= 12).all() and (first != second).any():
            raise InputError(
                f"In column {text.name!r}, dates such as {dated[first != second].iloc[0]!r} could "
                f"be day-first or month-first. Say {option('dayfirst', True)} or "
                f"{option('dayfirst', False)}."
            )
    if (wrong := (second if dayfirst else first) > 12).any():
        raise InputError(
            f"In column {text.name!r}, {dated[wrong].iloc[0]!r} is not a "
            f"{'day' if dayfirst else 'month'}-first date. Write all the dates in one order, "
            f"and check {option('dayfirst')}."
        )
    return text.str.replace(_DAY_AND_MONTH, r"\2/\1/\3" if dayfirst else r"\1/\2/\3", regex=True)
