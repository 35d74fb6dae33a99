"""Spells, changes, repeats and visits, each against plain pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesmc import Counts, InputError, count, read
from bayesmc.cli.main import main
from bayesmc.readers.chunks import whole_sequences
from bayesmc.readers.options import Options

LONG = {"state": "s", "id": "id", "time": "t"}
STATES = st.sampled_from("abc")


def assert_reads_and_counts(frame, expected, random, **options):
    """In any order for `read`, and in any chunks for `count`."""
    expected = [[None if pd.isna(state) else state for state in states] for states in expected]
    order = np.lexsort(([random.random() for _ in frame.index], frame["id"]))
    assert read(frame.iloc[order], **LONG, end=False, **options).to_lists() == expected
    size = random.randint(1, len(frame))
    chunks = (frame[low : low + size] for low in range(0, len(frame), size))
    counts = count(chunks, 2, **LONG, end=False, **options)
    pd.testing.assert_frame_equal(counts.to_frame(), Counts(expected, 2).to_frame())


def events(most_apart):
    rows = st.tuples(st.sampled_from([0, 0, 0, 1]), st.integers(1, most_apart), STATES)

    def framed(rows):
        frame = pd.DataFrame(rows, columns=["id", "t", "s"])
        return frame.assign(id=frame["id"].cumsum(), t=frame["t"].cumsum())

    return st.lists(rows, min_size=1, max_size=25).map(framed)


@given(events(6), st.booleans(), st.randoms())
def test_spells_are_written_out(frame, in_months, random):
    room = frame["t"].diff().shift(-1).fillna(3).astype(int)
    frame["end"] = frame["t"] + [random.randrange(n) for n in room]
    steps = frame.assign(t=list(map(range, frame["t"], frame["end"] + 1))).explode("t")
    expected = [
        rows.set_index("t")["s"].reindex(range(rows["t"].min(), rows["t"].max() + 1))
        for _, rows in steps.groupby("id")
    ]
    if in_months:
        months = pd.period_range("1993-07", periods=200, freq="M")
        frame["t"] = months[frame["t"]].start_time.strftime("%d %b %Y")
        frame["end"] = months[frame["end"]].end_time.strftime("%d %b %Y")
    assert_reads_and_counts(frame, expected, random, until="end", step="month" if in_months else 1)


@given(
    events(400),
    st.sampled_from(
        [("year", "YS"), ("quarter", "QS"), ("month", "MS"), ("week", "W"), ("day", "D")]
    ),
    st.sampled_from([None, "Asia/Tokyo"]),
    st.randoms(),
)
def test_changes_are_carried_onto_the_calendar(frame, steps, zone, random):
    frame["t"] = pd.Timestamp("1968-01-01", tz=zone) + pd.to_timedelta(7 * frame["t"], "h")
    expected = [
        rows.set_index("t")["s"].resample(steps[1]).last().ffill()
        for _, rows in frame.groupby("id")
    ]
    assert_reads_and_counts(frame, expected, random, step=steps[0], carry=True)


@given(events(60), st.booleans(), st.randoms())
def test_visits_are_split_at_a_pause_and_repeats_collapsed(frame, collapse, random):
    frame["t"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["t"], "min")
    visit = ((frame["t"].diff() > pd.Timedelta("30min")) | (frame["id"].diff() != 0)).cumsum()
    expected = [s[s != s.shift()] if collapse else s for _, s in frame.groupby(visit)["s"]]
    assert_reads_and_counts(frame, expected, random, timeout="30min", collapse=collapse)


@given(events(2), st.randoms())
def test_a_gap_ends_a_run(frame, random):
    filled = [
        rows.set_index("t")["s"].reindex(range(rows["t"].min(), rows["t"].max() + 1))
        for _, rows in frame.groupby("id")
    ]
    expected = [s[s != s.shift()] for s in filled]
    assert_reads_and_counts(frame, expected, random, step=1, collapse=True)


def test_repeats_are_collapsed_in_every_layout(tmp_path):
    (tmp_path / "dna.fa").write_text(">x\nAAC\nCCA\n>y\nAAG\n")
    (tmp_path / "wide.csv").write_text("w1,w2,w3,w4\nA,C,C,A\nA,G,G,\n")
    expected = [[*"ACA"], [*"AG"]]
    for name, options in [("dna.fa", {}), ("wide.csv", {"columns": ":"})]:
        assert read(tmp_path / name, collapse=True, **options).to_lists() == expected
        assert count(tmp_path / name, 1, collapse=True, chunk_size=1, **options).n_obs == 3
    assert count([[1, 2], [2, 2], [2, 1]], 1, collapse=True).n_obs == 2


@pytest.mark.parametrize(
    ("periods", "step", "lengths"),
    [
        (["2020Q1", "2020Q2", "2020Q3", "2020Q4"], "month", (6, 6)),
        (["2023-01", "2023-02", "2023-03", "2023-03"], "day", (59, 31)),
        (["2023-01-05", "2023-01-06", "2023-01-07", "2023-01-07"], "6h", (8, 4)),
    ],
)
def test_a_spell_includes_the_whole_of_its_last_period(periods, step, lengths):
    frame = pd.DataFrame({"t": periods[::2], "end": periods[1::2], "s": [*"ab"]})
    data = read(frame, time="t", until="end", step=step)
    assert data.to_lists() == [["a"] * lengths[0] + ["b"] * lengths[1]]


def test_times_in_single_precision_keep_their_steps():
    frame = pd.DataFrame({"t": np.float32([0.6, 0.7, 0.8, 0.9]), "s": [*"abcd"]})
    assert read(frame, time="t", carry=True, step=0.1).to_lists() == [[*"abcd"]]


def test_visits_keep_their_user_and_its_columns():
    frame = pd.DataFrame({"id": [*"uuuv"], "t": [0, 1, 50, 3], "s": [*"abab"], "plan": [*"xxxy"]})
    data = read(frame, **LONG, timeout=10)
    assert data.ids.tolist() == ["u/1", "u/2", "v/1"]
    counts = Counts(data, 0, by=["id", "plan"]).to_frame()
    assert counts.to_numpy().tolist() == [
        ["u", "x", "a", 2],
        ["u", "x", "b", 1],
        ["v", "y", "b", 1],
    ]


def test_partitions_are_joined_before_visits_are_split(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"id": 1, "t": [0, 1, 2, 50, 51, 52], "s": [*"aabbba"]})
    (spread := dd.from_pandas(frame, npartitions=3)).to_parquet(tmp_path)
    for source in (spread, tmp_path):
        assert count(source, 1, **LONG, timeout=10, collapse=True).dense().tolist() == [
            [0, 1],
            [1, 0],
        ]


@pytest.mark.parametrize(
    ("begins", "ends", "options", "message"),
    [
        ([1, 3], [3, 5], {}, "overlaps the spell of row 1.*carry=True"),
        ([1, 4], [3, 2], {}, "before the spell begins"),
        ([1, 4], [3, None], {}, "Row 1 is empty"),
        ([2001, 2004], [2003, 9999], {}, "open spell"),
        (["2024-01", "2024-03"], ["2024-02", "2999-12"], {"step": "month"}, "open spell"),
        ([1, 4], [3, 10**12], {}, "the limit is"),
        (
            ["2024-01-01", "2024-03-01"],
            ["2024-02-01", "9999-12-31"],
            {"step": "year"},
            "open spell",
        ),
        (["2024-01-01", "2024-03-01"], ["2024-02-01", "2024-04-01"], {}, "State its step"),
        ([1, 4], [3, 5], {"carry": True}, "only one of"),
    ],
)
def test_unclear_spells_are_refused(begins, ends, options, message):
    frame = pd.DataFrame({"id": 1, "t": begins, "end": ends, "s": [*"ab"]})
    with pytest.raises(InputError, match=message):
        read(frame, **LONG, until="end", **options)


@pytest.mark.parametrize(
    ("flags", "summary"),
    [
        ("--until end", "1 sequence of length 12"),
        ("--carry", "1 sequence of length 10"),
        ("--carry --collapse", "1 sequence of length 2"),
        ("--timeout 5", "2 sequences of length 1 to 2"),
    ],
)
def test_the_commands_take_each_layout(tmp_path, capsys, flags, summary):
    (tmp_path / "log.csv").write_text("t,end,s\n1,2,a\n3,9,a\n10,12,b\n")
    main(["describe", str(tmp_path / "log.csv"), "--state", "s", "--time", "t", *flags.split()])
    assert capsys.readouterr().out.startswith(summary)


def test_chunks_that_each_hold_one_id_are_released_as_they_come():
    seen = []

    def chunks():
        for person in range(5):
            seen.append(person)
            yield pd.DataFrame({"id": person, "state": [*"aabba"]})

    released = whole_sequences(chunks(), Options(state="state", id="id", collapse=True))
    assert next(released).frame["id"].tolist() == [0] * 5
    assert seen == [0, 1]
    assert [len(table.frame) for table in released] == [5] * 4
