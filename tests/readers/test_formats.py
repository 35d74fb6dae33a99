"""Each file format gives the rows that were written, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from bayesmc import Counts, InputError, Sequences, count, read

LONG = {"state": "s", "id": "id"}


@given(
    written=st.dictionaries(
        st.sampled_from(["7", "007", "NA", "Zoë", "a, b", "x;y"]),
        st.lists(
            st.sampled_from(["thé", "a,b", 'say "hi"', "x|y", "€", None]), min_size=1, max_size=6
        ),
        min_size=1,
    ).filter(lambda written: any(map(any, written.values()))),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from([[], [["A title"], []]]),
    pack=st.sampled_from([bytes, gzip.compress, lzma.compress, lambda data: bz2.compress(data, 1)]),
    chunk_size=st.integers(1, 40),
    random=st.randoms(),
)
def test_read_returns_what_was_written(
    tmp_path, written, separator, encoding, line_end, title, pack, chunk_size, random
):
    def saved(rows):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, lineterminator=line_end)
        writer.writerows([*title, ["id", "t", "s"], *rows])
        (tmp_path / "log.csv").write_bytes(pack(text.getvalue().encode(encoding)))
        return tmp_path / "log.csv"

    rows = [[id, t, state] for id, states in written.items() for t, state in enumerate(states)]
    options = LONG | {"time": "t", "step": 1, "end": False}
    counts = count(saved(rows), 1, chunk_size=chunk_size, **options)
    pd.testing.assert_frame_equal(counts.to_frame(), Counts([*written.values()], 1).to_frame())
    data = read(saved(random.sample(rows, len(rows))), **options)
    assert dict(zip(map(str, data.ids), data.to_lists(), strict=True)) == written


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Title\r\rid,s\r1,a\r1,b\r1,c", {}),
        ('"A title\non two lines"\nid,s\n1,a\n1,b\n1,c\n', {"skip": 2}),
        ('"A title\non\nthree lines"\nid,s\n1,a\n1,b\n1,c\n', {}),
        ('id,s,"note\nto self"\n1,a,\n1,b,\n1,c,\n', {}),
        (f"id,s,note\n1,a,{'x' * 140_000}\n1,b,\n1,c,\n", {}),
        ('id,s,note\n1,a,"Dear all,\nthanks"\n1,b,\n1,c,5" disk\n', {}),
    ],
    ids=range(6),
)
def test_no_row_is_lost(tmp_path, text, options):
    (tmp_path / "log.csv").write_bytes(text.encode())
    assert read(tmp_path / "log.csv", **LONG, **options).to_lists() == [[*"abc"]]


@pytest.mark.parametrize("n_between", [0, 1, 3])
@pytest.mark.parametrize("columns", [["id", "note", "s"], ["id", "s", "note"]])
def test_a_stray_quote_does_not_swallow_rows(columns, n_between):
    notes = ["x", '"hello', *["x"] * n_between, '5" disk', "x"]
    rows = [
        dict(zip(columns, columns, strict=True)),
        *({"id": "1", "s": "a", "note": n} for n in notes),
    ]
    text = "".join("\t".join(row[name] for name in columns) + "\n" for row in rows)
    with pytest.raises(InputError, match="Row 3 opens a quote in column 'note'"):
        read(io.StringIO(text), **LONG)


def test_a_large_utf16_file_keeps_a_late_padded_id_apart(tmp_path):
    (tmp_path / "log.csv").write_text("id,s\n" + "7,a\n" * 600_000 + "007,b\n", "utf-16")
    assert read(tmp_path / "log.csv", **LONG).ids.tolist() == ["7", "007"]


def book(path, rows, merged=()):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    for cells in merged:
        workbook.active.merge_cells(cells)
    workbook.save(path / "book.xlsx")
    return path / "book.xlsx"


def test_merged_cells_each_hold_their_value(tmp_path):
    frame = pd.DataFrame({"id": [1, 1, 2, 2], "t": [1, 2, 1, 2], "s": [*"abba"]})
    frame.set_index(["id", "t"]).to_excel(tmp_path / "log.xlsx")
    assert read(tmp_path / "log.xlsx", time="t", **LONG).to_lists() == [[*"ab"], [*"ba"]]
    rows = [["Our panel"], ["id", "w1", "w2", "w3"], ["p", "a", None, "b"], ["q", "b"]]
    path = book(tmp_path, rows, ["A1:D1", "B3:C3", "B4:D4"])
    assert read(path, columns="w1:w3", id="id").to_lists() == [[*"aab"], [*"bbb"]]


def test_an_opendocument_sheet_is_read(tmp_path):
    pd.DataFrame({"id": [1, 1, 2], "s": [*"aba"]}).to_excel(tmp_path / "log.ods", index=False)
    assert read(tmp_path / "log.ods", **LONG).to_lists() == [["a", "b"], ["a"]]


def test_a_merged_heading_is_no_sequence(tmp_path):
    path = book(tmp_path, [["id", "s"], ["North"], ["p", "a"], ["p", "b"]], ["A2:B2"])
    with pytest.warns(UserWarning, match="Row 2 is a heading"):
        assert read(path, **LONG).to_lists() == [["a", "b"]]


def test_hours_filled_by_a_formula_lie_on_their_grid(tmp_path):
    days = np.cumsum([45_000, *[1 / 24] * 2999])
    times = [datetime(1899, 12, 30) + timedelta(day) for day in np.delete(days, range(100, 150))]
    assert read(book(tmp_path, [["t", "s"], *([t, "a"] for t in times)]), time="t").n_gaps == 50


def test_a_workbook_keeps_a_night_in_order(tmp_path):
    rows = zip([time(23, 10), time(0, 0), time(0, 33), time(6, 2)], "abcd", strict=True)
    assert read(book(tmp_path, [["t", "s"], *rows]), time="t").to_lists() == [[*"abcd"]]


def test_a_workbook_error_is_refused(tmp_path):
    with pytest.raises(InputError, match="Row 3 has '#DIV/0!'"):
        read(book(tmp_path, [["s"], [1], ["#DIV/0!"], [2]]))
    assert read(book(tmp_path, [["s"], [1], ["#N/A"], [2]])).to_lists() == [[1, None, 2]]


@pytest.mark.parametrize("version", [114, 118])
def test_stata_is_read_by_its_value_labels(tmp_path, version):
    states = pd.Categorical(["work", None, "idle", "work"], ["work", "idle"])
    frame = pd.DataFrame({"id": [1, 1, 1, 2], "s": states})
    frame.to_stata(tmp_path / "panel.dta", write_index=False, version=version)
    data = read(tmp_path / "panel.dta", **LONG)
    assert (data.to_lists(), data.states) == ([["work", None, "idle"], ["work"]], ("work", "idle"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("panel.RData", gzip.compress(b"RDX3\nX\n\0\0", mtime=0), "R data file.*write.csv"),
        ("log.xes", b"<?xml version='1.0'?>\n<log>", "XES.*pm4py"),
        ("panel.dta", b"id,s\n1,a\n", "as Stata"),
        ("reads.txt", b"@r1\nACGT\n+\nII#I\n", "FASTQ"),
        ("dna.fa", b">x\nACGTNACG7ACGT\n", "'x' holds '7', which is not a base"),
        ("dna.fa", b">x\nACGTNACGEACGT\n", "'x' holds 'E', which is not a base"),
        ("log.csv", "id,s\n1,a\n".encode("utf-16-le"), "utf-16-le"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_a_tilde_in_dna_is_a_gap():
    assert read(io.StringIO(">x\nAC~NGT\n")).to_lists() == [["A", "C", None, None, "G", "T"]]


@pytest.mark.parametrize("name", ["paths.txt", "paths.csv"])
@pytest.mark.parametrize("mark", ", \t;")
def test_a_closing_count_is_asked_about_and_read(tmp_path, name, mark):
    (path := tmp_path / name).write_text("a,b,c,3\nb,a,5\na,c,a,b,1\n".replace(",", mark))
    with pytest.raises(InputError, match="frequency='last'"):
        read(path, layout="lines")
    data = read(path, frequency="last")
    assert (data.to_lists(), data.frequency.tolist()) == ([[*"abc"], [*"ba"], [*"acab"]], [3, 5, 1])
    assert count(path, 1, frequency="last", end=False, chunk_size=1).n_obs == 3 * 2 + 5 + 3


def test_closing_counts_may_have_a_header_and_a_total():
    with pytest.warns(UserWarning, match="Row 4 is a total"):
        data = read(
            io.StringIO("s1,s2,s3,n\na,b,b,3\na,b,2\nTotal,,,5\n"), frequency="last", end=False
        )
    assert (data.states, data.n_sequences) == (("a", "b"), 5)


def test_lists_that_were_written_as_text_are_split():
    lists = [["a", "b c"], ["b c", "a", "a"]]
    text = pd.DataFrame({"s": lists}).to_csv()
    assert read(io.StringIO(text), state="s", split_on=",").to_lists() == lists


@pytest.mark.parametrize("code", [-9999, 9999, 99.99, -99.9, -999.25])
def test_a_code_for_no_reading_is_not_cut_into_bins(code):
    rain = pd.Series([0, 5, code, 7])
    with pytest.raises(InputError, match=rf"missing=\[{code}\]"):
        read(rain, bins=[1])
    with pytest.raises(InputError, match="no reading"):
        count([rain[:2], rain[2:3], rain[3:]], 1, bins=[1])
    assert read(rain, bins=[1], missing=[code]).to_lists() == [["<1", ">=1", None, ">=1"]]
    assert None not in read(rain, bins=[1], missing=[]).to_lists()[0]


def test_nines_among_other_readings_are_readings():
    assert read(pd.Series([40, 85, 99]), bins=[90]).to_lists() == [["<90", "<90", ">=90"]]


def test_a_first_row_that_never_recurs_among_many_is_the_header():
    values = np.random.default_rng(0).choice(["0", "1-5", "6+"], 1000)
    assert read(io.StringIO("\n".join(["rain", *values]))).states == (0, "1-5", "6+")


@pytest.mark.parametrize(
    "text",
    [",a,b\na,90,10\nb,35,65\n", ",a,b,c,Total\na,33,33,33,100\nb,5,90,5,100\nc,0,1,99,100\n"],
)
def test_percentages_are_not_taken_for_counts(text):
    with pytest.raises(InputError, match=r"percentages.*MarkovChain"):
        read(io.StringIO(text))


def test_counts_of_a_hundred_a_row_can_be_vouched_for():
    assert read(io.StringIO(",a,b\na,90,10\nb,35,65\n"), layout="counts").n_obs == 200


def test_sequences_in_dicts_cells_and_masked_arrays_are_read():
    named, lists = {"x": [1, None, 2], "y": [2]}, [[1, None, 2], [2]]
    frame = pd.DataFrame({"id": [*named], "s": lists})
    masked = [np.ma.array([1, 9, 2], mask=[0, 1, 0]), np.ma.array([2])]
    for data in (
        Sequences(named),
        read(named),
        read(frame, **LONG),
        read(pl.from_pandas(frame), **LONG),
    ):
        assert (data.to_lists(), data.ids.tolist()) == (lists, ["x", "y"])
    assert Sequences(masked).to_lists() == Sequences(frame["s"]).to_lists() == lists
    assert Sequences({"x": "ab"}).to_lists() == [["a", "b"]]


def test_a_long_file_is_read_as_a_short_one_is(tmp_path):
    late = '1,007,x\n,,\n1, 7 ,y\nid,s,g\n1,,y\n1,NA,y\n2, "a",\n'
    found = []
    for n in (10, 2**19 + 1):
        (tmp_path / "log.csv").write_text("id,s,g\n" + "0,a,x\n0,b,y\n" * n + late)
        data = read(tmp_path / "log.csv", **LONG)
        found.append((data.take(np.array([1, 2])).to_lists(), list(data.per_position["g"][-5:-1])))
    assert found == [([["007", 7, None, None], ["a"]], [*"xyyy"])] * 2
