import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesmc import Counts, InputError
from bayesmc.readers.read import read


def at(times, **options):
    """The row numbers in the order read, with None for each gap."""
    frame = pd.DataFrame({"t": times, "row": range(len(times))})
    found = read(io.StringIO(frame.to_csv(index=False)), time="t", bins=False, **options)
    if "date_format" not in options:
        assert read(frame, time="t", bins=False, **options).to_lists() == found.to_lists()
    return found.to_lists()[0]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-5, 9)), min_size=1, max_size=40))
def test_time_orders_each_sequence_and_ties_keep_their_order(rows):
    frame = pd.DataFrame(rows, columns=["id", "t"]).assign(row=range(len(rows)))
    expected = {id: [] for id, _ in rows}
    for row in sorted(range(len(rows)), key=lambda row: rows[row][1]):
        expected[rows[row][0]].append(row)
    assert read(frame, id="id", time="t", step="events").to_lists() == list(expected.values())


@given(st.lists(st.sets(st.integers(0, 12), min_size=1), min_size=1, max_size=4), st.randoms())
def test_holes_of_a_stated_grid_are_gaps(waves, random):
    rows = [(id, wave, wave % 3) for id, seen in enumerate(waves) for wave in seen]
    random.shuffle(rows)
    data = read(pd.DataFrame(rows, columns=["id", "t", "s"]), id="id", time="t", step=1)
    spans = [range(min(waves[id]), max(waves[id]) + 1) for id in data.ids]
    assert data.times.tolist() == [wave for span in spans for wave in span]
    assert data.to_lists() == [
        [wave % 3 if wave in waves[id] else None for wave in span]
        for id, span in zip(data.ids, spans, strict=True)
    ]
    assert data.n_gaps == len(data.codes) - len(rows)


DAYS = pd.date_range("2023-12-29", periods=6)


@pytest.mark.parametrize(
    "times",
    [
        np.arange(6) * 5,
        np.arange(6) * 0.1,
        np.round(2000 + np.arange(6) / 12, 4),
        [f"wave{n}" for n in range(7, 13)],
        [f"{n}:30" for n in range(7, 13)],
        DAYS,
        DAYS.date,
        DAYS.strftime("%Y%m%d").astype(int),
        *(
            DAYS.strftime(form)
            for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d-%b-%y", "%B %d, %Y")
        ),
        pd.date_range("2024-01-01 10:00", periods=6, freq="h").strftime("%Y/%m/%d %I:%M %p"),
        pd.date_range("2023-11-01", periods=6, freq="MS"),
        pd.date_range("2023-11-01", periods=6, freq="ME"),
        pd.date_range("2023-11-01", periods=6, freq="MS").strftime("%b.%y"),
        pd.date_range("2023-11-01", periods=6, freq="MS").strftime("%b %Y"),
        pd.date_range("2019-01-01", periods=6, freq="YS"),
        pd.period_range("2023-11", periods=6, freq="M"),
        pd.period_range("2023-11", periods=6, freq="Q"),
        pd.date_range("2024-03-29", periods=6, freq="D", tz="Europe/Paris"),
        pd.date_range("2024-10-27", periods=6, freq="h", tz="Europe/Paris"),
    ],
)
def test_a_grid_is_found_however_time_is_written(times):
    assert at([times[n] for n in (5, 0, 1, 2, 3)]) == [1, 2, 3, 4, None, 0]


def test_irregular_times_are_events():
    assert at([1, 3, 3, 6, 13, 13]) == [0, 1, 2, 3, 4, 5]
    assert at([0, 2, 4, 6, 9]) == [0, 1, 2, 3, 4]


def test_step_overrides_what_the_times_suggest():
    assert at([1, 2, 2, 3, 4, 9], step="events") == [0, 1, 2, 3, 4, 5]
    assert at(DAYS[::2], step="day") == [0, None, 1, None, 2]
    assert at(DAYS[:2], step="12h") == [0, None, 1]
    assert at(["2024-01-31", "2024-03-31"], step="month") == [0, None, 1]


def test_dayfirst_or_a_format_settles_ambiguous_dates():
    dates = ["01/02/2024", "02/01/2024"]
    assert at(dates, dayfirst=True) == at(dates, date_format="%d/%m/%Y") == [1, 0]
    assert at(dates, dayfirst=False) == [0, 1]


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([1, 2, 3, 3, 4], {}, "Row 5 has '3'.*repeats the time of row 4"),
        ([0, 2, 5], {"step": 2}, "Row 4.*not a whole number of steps"),
        ([1, 2, 3, 10**12], {}, "holes, and the limit"),
        ([1, 2], {"step": "1h"}, "times are numbers"),
        (DAYS, {"step": 1}, "times are dates"),
        (["01/02/2024", "02/01/2024"], {}, "day-first or month-first"),
        (["13/02/2024", "02/13/2024"], {}, "one order"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], {}, "time zone"),
    ],
)
def test_unclear_times_are_refused(times, options, message):
    with pytest.raises(InputError, match=message):
        at(times, **options)


def test_dates_give_the_local_hour_weekday_and_month():
    times = pd.date_range("2024-03-30", periods=80, freq="h", tz="Europe/Paris").delete([9, 10])
    data = read(io.StringIO(pd.DataFrame({"t": times, "s": 1}).to_csv(index=False)), time="t")
    for name, values in [("hour", times.hour), ("month", times.month)]:
        found = Counts(data, 0, by=name).to_frame().set_index(name)["count"]
        assert found.to_dict() == values.value_counts().to_dict()
    assert list(data.per_position["weekday"][[0, -1]]) == ["Sat", "Tue"]
    assert "0 missing values, 2 gaps" in repr(data)
