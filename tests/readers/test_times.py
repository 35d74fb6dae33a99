import io
import tracemalloc
from datetime import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesmc import MC, Counts, InputError, compare, load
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
        [f"{n}/{(n + 1) % 100:02}" for n in range(1996, 2002)],
        pd.date_range("2020-12-14", periods=6, freq="7D").strftime("%G-W%V"),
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
    assert at([0, 2, 4, 9, 15]) == [0, 1, 2, 3, 4]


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
        (["08:00", "12:00", "17:00", "08:05", "12:10", "17:00"], {}, "Add the date"),
        (["2024-11-03 00:30 EDT", "2024-11-03 02:30 EST"], {}, "Write the offset"),
        (["21:00", "22:00", "11:00"], {}, "may run over midnight"),
        (["23:10", "00:33", "23:51", "06:02", "01:00"], {}, "may run over midnight"),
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


@pytest.mark.parametrize(
    "spelt", [int, float, "wave{}".format, "{}-01-01".format, lambda year: 5 * year]
)
def test_uneven_waves_lie_on_their_common_step(spelt):
    assert at([*map(spelt, [1995, 1996, 1997, 1999, 2001])]) == [0, 1, 2, None, 3, None, 4]


def test_waves_must_fill_a_third_of_their_grid():
    assert at([0, 3, 8]) == [0, None, None, 1, None, None, None, None, 2]
    assert at([0, 4, 9]) == [0, 1, 2]


def test_the_summary_says_when_rows_are_taken_as_events():
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 7, 307, 259_507], "s")
    frame = pd.DataFrame({"t": times, "s": [*"abab"]})
    summary = repr(read(frame, time="t", start=True, end=True))
    assert "consecutive events: they are 7 s to 3 days apart (median 5 min); step=" in summary
    assert "gap" not in summary
    assert "consecutive" not in repr(read(frame, time="t", step="events"))


NIGHT = [time(23, 10), time(23, 51), time(0, 33), time(6, 2)]


@pytest.mark.parametrize("form", ["%H:%M", "%H%M", "%H:%M:%S", "%I:%M %p", "%-I:%M:%S%p"])
def test_clock_times_keep_their_order_over_midnight(form):
    texts = [moment.strftime(form) for moment in NIGHT]
    assert at(texts) == at(texts, date_format=form.replace("-", "")) == at(NIGHT) == [0, 1, 2, 3]


def test_each_night_has_its_own_midnight_and_its_gaps():
    frame = pd.DataFrame({"id": [1, 2] * 3, "t": np.repeat(["23:30", "00:00", "01:00"], 2)})
    data = read(frame.assign(s=[*"aabbcc"]), id="id", time="t", step="30min")
    assert data.to_lists() == [["a", "b", None, "c"]] * 2


def test_nanoseconds_order_rows():
    times = pd.Timestamp("2024-01-01").as_unit("ns") + pd.to_timedelta([1200, 0, 600, 2400], "ns")
    assert at(times) == [1, 2, 0, None, 3]


@pytest.mark.parametrize(
    ("form", "is_given"),
    [
        ("%Y-%m-%d %H:%M %z", True),
        ("%Y%m%dT%H%M%z", True),
        ("%a %b %d %H:%M:%S GMT%z %Y", True),
        ("%Y-%m-%d %H:%M %z", False),
        ("%m/%d/%Y %-I:%M:%S %p %z", False),
        ("%a %b %d %Y %H:%M:%S GMT%z", False),
        ("%a %b %d %Y %H:%M:%S GMT%z (Eastern Time)", False),
        ("%a %b %d %H:%M:%S %z %Y", False),
    ],
)
def test_a_local_clock_stays_local(form, is_given):
    days = pd.date_range("2024-10-26 20:00", periods=12, freq="D", tz="America/New_York")
    frame = pd.DataFrame({"t": days.delete(3).strftime(form), "s": "a"})
    data = read(frame, time="t", date_format=form if is_given else None)
    assert (data.per_position["weekday"][0], set(data.per_position["hour"])) == ("Sat", {20})
    assert data.n_gaps == 1
    assert data.times[0] == np.datetime64("2024-10-27 00:00")


def recordings():
    starts = [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-07-01")]
    times = np.concatenate([pd.date_range(start, periods=1000, freq="s") for start in starts])
    return pd.DataFrame({"t": times, "s": np.random.default_rng(0).integers(0, 3, 2000)})


def test_a_hole_costs_no_memory_and_no_lag_crosses_it(tmp_path):
    frame = recordings()
    tracemalloc.start()
    data = read(frame, time="t")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6
    assert f"0 missing values, {182 * 86_400 - 1000:,} gaps" in repr(data)
    apart = frame["s"].to_numpy().reshape(2, -1)
    for lags in ([1, 2], [900]):
        np.testing.assert_array_equal(
            Counts(data, lags=lags).dense(), Counts(apart, lags=lags).dense()
        )
    result = compare(data, random_seed=1)
    assert result.verdict.order == 0
    result.save(tmp_path / "result.nc")
    assert repr(load(tmp_path / "result.nc").data).splitlines()[:3] == repr(data).splitlines()[:3]


def test_what_a_shortened_hole_would_falsify_is_refused():
    data = read(recordings(), time="t")
    for ask in (
        lambda: Counts(data, lags=[10_500]),
        lambda: Counts(data, 1, by="position"),
        lambda: MC(1).fit(data).complete(data),
    ):
        with pytest.raises(InputError, match="timeout="):
            ask()
    assert read(recordings(), time="t", step="1s", timeout="1h").lengths.tolist() == [1000, 1000]
