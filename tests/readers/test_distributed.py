import gzip
import re
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bayesmc import Counts, InputError, Sequences
from bayesmc.readers.binning import compass
from bayesmc.readers.distributed import count
from bayesmc.readers.read import read

LONG = {"state": "state", "id": "id", "time": "time"}


def assert_same(found, expected):
    assert (found.space, found.keys) == (expected.space, expected.keys)
    assert found.condition_on == expected.condition_on
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), check_dtype=False)
    for name in ("totals", "endings", "length_range", "opening_counts", "openings"):
        np.testing.assert_array_equal(
            getattr(found.boundaries, name), getattr(expected.boundaries, name)
        )
    np.testing.assert_equal(found.boundaries.groups, expected.boundaries.groups)
    assert found.boundaries.is_cut_off == expected.boundaries.is_cut_off


def panel(n_ids=30, seed=0):
    """Hourly sequences of many lengths, with gaps and missing values."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 40, n_ids)
    n = lengths.sum()
    hours = np.cumsum(rng.choice([1, 2, 6], n, p=[0.9, 0.05, 0.05]))
    return pd.DataFrame(
        {
            "id": np.repeat([f"p{i}" for i in rng.permutation(n_ids)], lengths),
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"),
            "state": rng.choice(["a", "b", "c", None], n, p=[0.5, 0.3, 0.15, 0.05]),
            "group": np.repeat(rng.choice(["x", "y"], n_ids), lengths),
        }
    )


@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from([0, 0, 0, 1]),
            st.sampled_from([1, 1, 1, 2, 5]),
            st.sampled_from(["a", "b", "c", None]),
            st.sampled_from("xy"),
        ),
        min_size=1,
        max_size=25,
    ).filter(lambda rows: any(row[2] for row in rows)),
    cuts=st.lists(st.integers(0, 25), max_size=5),
    lags=st.sets(st.integers(1, 4), max_size=3),
    by=st.sets(st.sampled_from(["position", "sequence", "group", "lead(group)"]), max_size=2).map(
        sorted
    ),
    condition_on=st.sampled_from([None, 0, 2, 5]),
    markers=st.fixed_dictionaries({"start": st.booleans(), "end": st.booleans()}),
)
def test_any_cuts_give_the_counts_of_the_whole(rows, cuts, lags, by, condition_on, markers):
    frame = pd.DataFrame(rows, columns=["id", "time", "state", "group"])
    frame[["id", "time"]] = frame[["id", "time"]].cumsum()
    bounds = [0, *sorted(cuts), 25]
    chunks = (frame.iloc[low:high] for low, high in pairwise(bounds))
    what, how = {"lags": lags, "by": by, "condition_on": condition_on}, LONG | markers | {"step": 1}
    assert_same(count(chunks, **what, **how), Counts(read(frame, **how), **what))


def test_flat_chunks_are_one_sequence_and_nested_ones_are_many():
    values = np.random.default_rng(1).integers(0, 12, 500)
    expected = Counts(Sequences(values, end=True), 3)
    assert_same(count(np.array_split(values, 9), 3, end=True), expected)
    assert_same(count(values, 3, end=True, chunk_size=70), expected)
    rows = values.reshape(50, 10)
    assert_same(count(np.array_split(rows, 4), 2), Counts(rows, 2))


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz", "log.parquet"])
def test_a_long_file_is_counted_in_chunks(tmp_path, name):
    frame, path = panel(), tmp_path / name
    frame.to_parquet(path) if "parquet" in name else frame.to_csv(path, index=False)
    by = ["group", "weekday"]
    expected = Counts(read(path, **LONG, start=True), 2, by=by)
    assert_same(count(path, 2, by=by, **LONG, start=True, chunk_size=400), expected)


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("one.csv", "state\n" + "1\n2\n\n\n\n\n10\n1\n" * 3 + "\n" * 9, {"end": True}),
        ("wide.csv", "a,b,c,n\n" + "1,2,2,3\n2,1,,1\n" * 4, {"columns": "a:c", "frequency": "n"}),
        ("lines.txt", "% visits\n" + "1 2 2 3\n3\n\n2 1 1\n" * 5, {"start": True, "end": False}),
        ("dna.fa.gz", ">x\n" + "ACGTNacg\n" * 9 + ">x\n>y\nGG\n>z\n" + "TTAC\n" * 9, {}),
        ("speed.csv", "speed\n" + "1.5\n7\n" * 5 + "12\n-1\n", {"bins": [0, 5, 10]}),
    ],
)
def test_every_layout_is_counted_in_chunks(tmp_path, name, text, options):
    path = tmp_path / name
    path.write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    assert_same(count(path, 2, chunk_size=3, **options), Counts(read(path, **options), 2))


def test_a_dask_frame_and_its_parquet_folder_are_counted(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    frame = panel()
    expected = Counts(read(frame, **LONG), 2)
    spread = dd.from_pandas(frame, npartitions=12)
    assert_same(count(spread, 2, **LONG), expected)
    spread.to_parquet(tmp_path)
    assert_same(count(tmp_path, 2, **LONG), expected)


def test_a_dask_series_is_counted():
    dd = pytest.importorskip("dask.dataframe")
    frame = panel()
    assert_same(count(dd.from_pandas(frame, npartitions=3).state, 2), Counts(read(frame.state), 2))


def write_parts(folder, *parts):
    for number, part in enumerate(parts):
        pd.DataFrame(part).to_parquet(folder / f"part{number}.parquet")
    return folder


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([*"abab"], [*"bbac"]),
        ([True, False, True], [0, 1, 2, 3]),
        ([None, None], [*"abab"]),
        ([], [*"abab"]),
        ([1, 2, 1], [1.5, 2.0]),
        ([1, 2, 1], ["1", "X", "X"]),
    ],
)
def test_each_parquet_file_keeps_its_own_names_and_types(tmp_path, first, second):
    folder = write_parts(tmp_path, {"s": first}, {"other": 0, "S": second})
    expected = Counts(read(pd.Series(first + second, dtype=object)), 1)
    assert_same(count(folder, 1, state="s"), expected)


def test_a_parquet_file_without_the_column_is_named(tmp_path):
    folder = write_parts(tmp_path, {"s": [*"abab"]}, {"state": [*"abab"]})
    with pytest.raises(InputError, match=r"part1\.parquet: There is no column 's'"):
        count(folder, 1, state="s")


@pytest.mark.parametrize("id", ["id", ["id", "site"]])
def test_an_id_goes_on_from_integers_to_floats(tmp_path, id):
    parts = [{"id": key, "site": "x", "s": [*"aba"]} for key in (1, 1.0, 2, 1.0)]
    assert count(write_parts(tmp_path, *parts[:2]), 1, state="s", id=id).n_obs == 5
    with pytest.raises(InputError, match="id comes back"):
        count(write_parts(tmp_path, parts[0], *parts[2:]), 1, state="s", id=id)


def test_a_folder_gives_every_part_that_pyarrow_finds(tmp_path):
    parts = {
        "all/id=007/part0.parquet.gzip": "ab",
        "all/id=7/spark.parquet/part-00000.snappy.parquet": "ba",
        "elsewhere/part0": "aa",
    }
    for name, states in parts.items():
        (tmp_path / name).parent.mkdir(parents=True)
        pd.DataFrame({"s": [*states]}).to_parquet(tmp_path / name)
    (tmp_path / "all/id=8").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "all/_SUCCESS").touch()
    counts = count(tmp_path / "all", 1, state="s", id="id", by="sequence")
    assert sorted(counts.to_frame().to_numpy().tolist()) == [
        ["007", "a", "b", 1],
        ["7", "b", "a", 1],
        ["8", "a", "a", 1],
    ]


@pytest.mark.parametrize(
    "times",
    [[1995, 1996, 1997, 1999, 2001, 2003], ["22:00", "23:00", "00:00", "01:00", "3:00", "4:00"]],
)
def test_uneven_waves_and_nights_are_counted_as_they_are_read(times):
    frame = pd.DataFrame({"time": times, "state": [*"aababb"]})
    assert_same(
        count([frame[:2], frame[2:4], frame[4:]], 1, time="time"),
        Counts(read(frame, time="time"), 1),
    )


def test_counting_says_when_it_takes_rows_as_events():
    with pytest.warns(UserWarning, match="consecutive events"):
        count(pd.DataFrame({"time": [1, 8, 30], "state": [*"aba"]}), 1, time="time")


def test_columns_in_folder_names_are_read(tmp_path):
    frame = panel().sort_values("group", kind="stable")
    frame.to_parquet(tmp_path, partition_cols=["group"])
    expected = Counts(read(frame, **LONG), 1, by="group")
    assert_same(count(tmp_path, 1, by="group", **LONG), expected)


@given(
    st.lists(
        st.lists(st.sampled_from([1, 2, 10, "1", "1.0", "2", "3", "X", "oops", "."]), min_size=1),
        min_size=1,
        max_size=4,
    )
)
@example([[1, 1, 1, "oops"], [1, 1, 1, 2, ".", "oops"]])
def test_chunks_are_labelled_and_refused_as_the_whole_is(parts):
    chunks = [pd.Series(part, dtype=object) for part in parts]
    try:
        expected = Counts(read(pd.concat(chunks), end=True), 2)
    except InputError as error:
        with pytest.raises(InputError, match=re.escape(str(error))):
            count(chunks, 2, end=True)
    else:
        assert_same(count(chunks, 2, end=True), expected)


def test_a_stray_word_is_judged_over_all_chunks():
    numbers, stray = pd.Series([1, 2] * 6), pd.Series([1, 2] * 6 + ["skip"])
    assert count([stray, numbers, stray], 1).states == (1, 2, "skip")
    with pytest.raises(InputError, match=r"'skip'.* a remark among numbers"):
        count([numbers, pd.Series(["skip"]), numbers], 1)


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        ([(1, 1), (2, 1)], [(1, 2)], {"step": 1}, "id comes back"),
        ([(1, 5), (1, 6)], [(1, 2)], {"step": "events"}, "later chunk"),
        ([(1, 5)], [(1, "2024-01-01")], {"step": "events"}, "dates in one chunk"),
        ([(1, 5), (1, 6)], [(1, 6)], {}, "repeats the time"),
        ([(1, 2), (1, 4)], [(1, 7)], {}, "not a whole number of steps"),
        ([(1, 2), (1, 9), (1, 17)], [(1, 19)], {}, "cannot tell whether"),
        ([(1, 1), (1, 2)], [(1, 8), (1, 16), (1, 28)], {}, "cannot tell whether"),
    ],
)
def test_what_cannot_be_exact_is_refused(first, second, options, message):
    chunks = [pd.DataFrame(r, columns=["id", "time"]).assign(state="a") for r in (first, second)]
    with pytest.raises(InputError, match=message):
        count(chunks, 1, **LONG, **options)


def test_labels_are_judged_over_all_chunks():
    with pytest.raises(InputError, match="differ only in case"):
        count([pd.Series(["a", "b"]), pd.Series(["A", "b"])], 1)
    with pytest.raises(InputError, match="Both 0 and 360"):
        count([np.array([0, 90]), np.array([360, 90])], 1, bins=compass(4))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "empty"),
        (["a", "b"], {}, "bayesmc.Counts"),
        (3, {}, "Cannot count"),
        ([[1, 2]], {"stat": "x"}, "Did you mean state"),
    ],
)
def test_bad_arguments_are_named(source, options, message):
    with pytest.raises(InputError, match=message):
        count(source, 1, **options)


def test_memory_does_not_grow_with_the_number_of_chunks():
    def peak(n_chunks):
        rng = np.random.default_rng(0)
        tracemalloc.start()
        counts = count((rng.integers(0, 4, 200_000) for _ in range(n_chunks)), 3)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert counts.n_obs == 200_000 * n_chunks - 3
        return most

    assert peak(30) < 1.5 * peak(3)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_counts(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    distributed = pytest.importorskip("distributed")

    def slowly(part):
        (tmp_path / f"seen{part.index[0]}").touch()
        time.sleep(0.3)
        return part

    frame = panel(400)
    options = LONG | {"start": True, "end": True}
    expected = Counts(read(frame, **options), 3)
    spread = dd.from_pandas(frame, npartitions=30)
    spread.to_parquet(tmp_path / "parts")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    )
    with cluster, distributed.Client(cluster), ThreadPoolExecutor(1) as pool:
        with distributed.get_task_stream() as stream:
            assert_same(count(tmp_path / "parts", 3, **options), expected)
        assert len(stream.data) >= 30
        job = pool.submit(count, spread.map_partitions(slowly, meta=spread._meta), 3, **options)
        while len(list(tmp_path.glob("seen*"))) < 8 and not job.done():
            time.sleep(0.02)
        assert not job.done()
        psutil.Process(cluster.workers[0].pid).kill()
        assert_same(job.result(timeout=120), expected)
