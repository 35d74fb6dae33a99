import gzip
import inspect
import io
from argparse import ArgumentParser
from dataclasses import fields

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesmc import Counts, InputError
from bayesmc.cli.reading import add_reading_options, read_from
from bayesmc.readers.binning import compass
from bayesmc.readers.options import Options
from bayesmc.readers.read import read

LOG = "who,when,what\nNA,2,thé\nb,1,café\nNA,1,café\nb,2,None\n"
NAMES = {"state": "what", "id": "who", "time": "when"}
READ = [["café", "thé"], ["café", "None"]]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        LOG,
        LOG.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        LOG.replace(",", "\t").encode("utf-16"),
        LOG.encode("utf-8-sig"),
        LOG.replace("\n", "\r"),
        LOG.replace(",", " , ").replace("what", "WHAT"),
        "sep=;\n" + LOG.replace(",", ";"),
        "Visits, by person\nExported 2024\n\n" + LOG,
        LOG.replace("\nb", "\n\n,,\n  \nb"),
        LOG + LOG.splitlines()[0],
        LOG.replace("\n", ",\n"),
        "".join(
            f'"{n or ""}","' + r.replace(",", '","') + '"\n' for n, r in enumerate(LOG.split())
        ),
        gzip.compress(LOG.encode(), mtime=0),
    ],
)
def test_the_ways_that_programs_save_a_table_read_alike(saved, content):
    data = read(saved(content), **NAMES)
    assert (data.to_lists(), data.ids.tolist()) == (READ, ["NA", "b"])


def test_workbooks_parquet_frames_and_open_files_read_alike(tmp_path):
    frame = pd.read_csv(io.StringIO(LOG), keep_default_na=False)
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Log", startrow=2, startcol=1, index=False)
    frame.to_parquet(tmp_path / "log.parquet")
    sources = [frame, frame.set_index(["who", "when"]), pl.from_pandas(frame), io.StringIO(LOG)]
    for source in [*sources, tmp_path / "log.xlsx", tmp_path / "log.parquet"]:
        assert read(source, **NAMES).to_lists() == READ
    with pytest.raises(InputError, match=r"'About', 'Log'.*sheet"):
        read(tmp_path / "log.xlsx")


def test_r_tables_with_row_names_are_read(saved):
    text = '"who" "what"\n"1" 7 "a b"\n"2" 7 "c"\n'
    assert read(saved(text, "r.txt"), state="what", id="who").to_lists() == [["a b", "c"]]
    assert read(saved('"","x"\n"1",3\n"2",NA\n"3",4\n')).to_lists() == [[3, None, 4]]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x\n1\n2\n", {}, [1, 2]),
        ("1\n2\n", {}, [1, 2]),
        ("# Exported: today\n# By: me\nx\n1\n２\n", {}, [1, 2]),
        ("state\na\nb;c\na\n", {}, ["a", "b;c", "a"]),
        ("sun\nrain\nsun\n", {}, ["sun", "rain", "sun"]),
        ("weather\nsun\nrain\n", {}, ["sun", "rain"]),
        ("rain\nrain\ndry\n", {"state": "rain"}, ["rain", "dry"]),
        ("fog\nsun\nsun\n", {"header": False}, ["fog", "sun", "sun"]),
        ("fog\nsun\nsun\n", {"header": True}, ["sun", "sun"]),
        ("fog\nsun\nsun\n", {"states": ["fog", "sun"]}, ["fog", "sun", "sun"]),
        ("Wind at sea, 1985\n\nx\n1\n2\n", {}, [1, 2]),
        ("x\n1\n\n2\n \n\n", {}, [1, None, 2]),
        ("x\n1\n1.0\n 1 \nNA\nN/A\n#N/A\nNaN\n10\n", {}, [1, 1, 1, None, None, None, None, 10]),
        ("state\nNA\nEU\n-9\n", {"missing": [-9]}, ["NA", "EU", None]),
        ("state\nNA\nEU\nNaN\n", {"states": ["EU", "NA"]}, ["NA", "EU", None]),
        ("state\n007\n7\n", {}, ["007", 7]),
        ("state\nSun\nsun\n", {"case": "fold"}, ["sun", "sun"]),
        ("state\nSun\nsun\n", {"case": "keep"}, ["Sun", "sun"]),
        ("x\n-1\n0\n4.9\n5\nNA\n", {"bins": [0, 5]}, ["<0", "0 to <5", "0 to <5", ">=5", None]),
        ("x\n0,5\n7,25\n", {"bins": [1]}, ["<1", ">=1"]),
        ("x\n0\n360\n44\n45\n", {"bins": compass(4, calm=False)}, ["N", "N", "N", "E"]),
        ("x\n0\n360\n", {"bins": compass(8, calm=0, keep_calm=True)}, ["calm", "N"]),
    ],
)
def test_one_column(saved, text, options, expected):
    assert read(saved(text), **options).to_lists() == [expected]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        ("state\n", {}, "empty"),
        ("state\nNA\n", {}, "empty"),
        (b"\x1f\x8b\x08 broken", {}, "damaged"),
        (b"PK\x03\x04 broken", {}, "not a workbook"),
        (b"PAR1 broken", {}, "damaged Parquet"),
        (LOG.encode("cp1252"), {"encoding": "utf-8"}, "encoding"),
        (LOG, {}, "'who', 'when', 'what'.*--state"),
        (LOG, {"state": "wat"}, "Did you mean 'what'"),
        (LOG, {"state": "what", "id": "what"}, "something else"),
        (LOG + "c,1,tea,hot\n", NAMES, "Row 6 has more cells"),
        (LOG + 'c,1,"tea\n', NAMES, "quotes"),
        (LOG + ",1,tea\n", NAMES, "Row 6 is empty in column 'who'"),
        (LOG + "c,,tea\n", NAMES, "Row 6 is empty in column 'when'"),
        (LOG + "c,soon,tea\n", NAMES, "Row 6 has 'soon'"),
        (LOG, NAMES | {"states": ["thé", "café"]}, "Row 5 has 'None'"),
        ("a,a\n1,2\n", {"state": "a"}, "Several columns"),
        ("fog\nsun\nsun\n", {}, "'fog', could be a header"),
        ("state\nSun\nsun\n", {}, "'Sun', 'sun'.*fold.*keep"),
        ("x\n1\n#DIV/0!\n", {}, "Row 3"),
        ("state\n1\n2\n.\n", {}, "Row 4.*remark among numbers"),
        ("x\n0.1\n1.2\n2.3\n3.4\n4.5\n", {}, "continuous"),
        ("x\n1\nfast\n", {"bins": [1], "header": True}, "Row 3 has 'fast'"),
        ("x\n1\n", {"bins": 3}, "increasing edges"),
        ("x\n10\n999\n", {"bins": compass()}, "999 is not a direction"),
        ("a,b,n\n1,2,0.5\n", {"columns": "a:b", "frequency": "n"}, "Survey weights"),
        ("a,b\n1,2\n", {"columns": "b:a"}, "comes after"),
        ("i,a,b\n1,2,3\n1,3,2\n", {"columns": "a:b", "id": "i"}, "Row 3.*already in use"),
    ],
)
def test_refusals_name_the_cause(saved, text, options, message):
    with pytest.raises(InputError, match=message):
        read(saved(text), **options)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read(tmp_path / "absent.csv")


def test_frames_keep_their_types_and_order():
    order = ["low", "mid", "high"]
    assert read(pd.Series(pd.Categorical(["high", None], order, True))).states == tuple(order)
    assert read(pd.Series(["10", " 2", "2"])).states == ("2", "10")
    assert read(pd.Series([10.0, np.nan, 2.0])).to_lists() == [[10, None, 2]]
    assert read(pl.Series("x", [True, None, False])).to_lists() == [[True, None, False]]


def test_ids_may_be_padded_numbers_or_several_columns(saved):
    path = saved("a,b,s\n01,1,x\n1,1,y\n1,2,z\n01,1,x\n")
    assert read(path, state="s", id="a").to_lists() == [["x", "x"], ["y", "z"]]
    assert read(path, id="a,b").ids.tolist() == ["01/1", "1/1", "1/2"]


def test_a_large_file_keeps_a_late_padded_id_apart(saved):
    data = read(saved("id,t,s\n" + "7,1,a\n" * 800_000 + "007,1,b\n"), state="s", id="id")
    assert data.ids.tolist() == ["7", "007"]


def test_other_columns_are_kept_for_grouping(saved):
    path = saved("id,s,region,dose\n1,a,NA,1\n2,a,EU,1\n1,b,NA,2\n2,a,EU,\n")
    data = read(path, state="s", id="id")
    assert list(data.per_sequence["region"]) == ["NA", "EU"]
    assert Counts(data, 1, by="lead(dose)").to_frame().values.tolist() == [[2, "a", "b", 1]]


def test_wide_rows_end_where_their_values_do(saved):
    path = saved("id,w1,w2,w3\np,1,,2\nq,2,NA,\n\nr,,1\n")
    data = read(path, columns="W1:w3", id="id", end=True)
    assert data.to_lists() == [[1, None, 2, "<end>"], [2, "<end>"], [None, 1, "<end>"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b,c\nb,c,a\n", ["abc", "bca"]),
        ("a,b\na,b\nb,a\n", ["ab", "ab", "ba"]),
        ("w1,w2\na,b\n", ["ab"]),
        (",a,b\nb,b,a\n", ["Noneab", "bba"]),
        (",0,1\n0,1,1\n1,0,1\n", ["11", "01"]),
        ("a\nb,a,b\nb,a,a\n", ["a", "bab", "baa"]),
        ("a,b,a\n", ["aba"]),
        ("2019,2020\n1,2\n", ["12"]),
        ("2,1\n1,1\n", ["21", "11"]),
        ("0,1,2\na,b,a\n", ["aba"]),
    ],
)
def test_a_wide_header_is_told_from_a_sequence(saved, text, expected):
    rows = read(saved(text), columns=":").to_lists()
    assert ["".join(map(str, row)) for row in rows] == expected


def test_a_closing_total_is_left_out_with_a_warning(saved):
    with pytest.warns(UserWarning, match="Row 4 is a total"):
        data = read(saved("who,a,b\np,1,2\nq,2,2\nTotal,3,4\n"), columns="a:b")
    assert data.states == (1, 2)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("sun rain sun\n\nrain\n", {}, [["sun", "rain", "sun"], ["rain"]]),
        ("a,b,,a\nb\nb,a\n", {}, [["a", "b", None, "a"], ["b"], ["b", "a"]]),
        ("% key\nhome news\n% data\n1 2 \r\n2 \r\n", {}, [[1, 2], [2]]),
        ("# first\na b a\n# second\nb c\n", {}, [["a", "b", "a"], ["b", "c"]]),
        ("sun\nrain\nsun\n", {}, [["sun", "rain", "sun"]]),
        ("b a\nb\na\nb\n", {}, [["b", "a"], ["b"], ["a"], ["b"]]),
        ("hi\nthe cat sat\nthe dog\n", {}, [["hi"], ["the", "cat", "sat"], ["the", "dog"]]),
        ("abb\nba\n", {"split_on": ""}, [["a", "b", "b"], ["b", "a"]]),
        ("a b\na b\na b\n", {"layout": "long"}, [["a b"] * 3]),
        (">x one\nACgt\nNRa\n>y\nT-G\n", {}, [[*"ACGT", None, None, "A"], ["T", None, "G"]]),
        (">protein\nMNEXL\n", {}, [["M", "N", "E", None, "L"]]),
    ],
)
def test_text_files(saved, text, options, expected):
    assert read(saved(text, "data.txt"), **options).to_lists() == expected


def test_lines_that_could_be_phrases_are_asked_about(saved):
    with pytest.raises(InputError, match="one label or a sequence"):
        read(saved("light rain\nheavy rain\nsun\n" * 5, "data.txt"))


@given(st.lists(st.tuples(st.text("abc", min_size=3, max_size=3), st.integers(1, 4)), min_size=1))
def test_frequencies_and_tallies_count_as_the_data_do(rows):
    expected = Counts([list(text) for text, n in rows for _ in range(n)], 2).to_frame()
    wide = pd.DataFrame([[*text, n] for text, n in rows], columns=["x", "y", "z", "n"])
    joined = pd.DataFrame([("-".join(text), n) for text, n in rows], columns=["path", "n"])
    long = wide.reset_index().melt(["index", "n"])
    for found in (
        Counts(read(wide, columns="x:z", frequency="n"), 2),
        Counts(read(joined, split_on="-", frequency="n"), 2),
        Counts(read(long, state="value", id="index", frequency="n"), 2),
        read(wide, context=["x", "y"], state="z", frequency="n"),
        read(expected),
    ):
        pd.testing.assert_frame_equal(found.to_frame(), expected)


def test_counts_with_markers_and_groups_survive_a_round_trip(saved):
    data = read(saved(LOG), **NAMES, start=True, end=True)
    counts = Counts(data, lags=[1, 3], by="who")
    again = read(saved(counts.to_frame().to_csv(index=False)))
    assert (again.space, again.keys, again.condition_on) == (counts.space, counts.keys, 0)
    pd.testing.assert_frame_equal(again.to_frame(), counts.to_frame())


@pytest.mark.parametrize("margins", [False, True])
@pytest.mark.parametrize("labels", ["abc", (0, 1, 2), (1, 2, 3)])
def test_a_matrix_is_read_as_counts(labels, margins):
    values = np.random.default_rng(0).choice(list(labels), 30)
    matrix = pd.crosstab(values[:-1], values[1:], margins=margins)
    bare = matrix.rename_axis(None)
    texts = bare.to_csv(), bare.to_csv(sep="\t"), matrix.to_csv().replace("\n", ",\n")
    for source in (matrix, matrix.reset_index(), *map(io.StringIO, texts)):
        pd.testing.assert_frame_equal(read(source).to_frame(), Counts(values, 1).to_frame())


def test_a_matrix_parted_by_spaces_is_asked_about(saved):
    path = saved("a b\na 1 2\nb 3 4\n", "matrix.txt")
    with pytest.raises(InputError, match="look like a matrix"):
        read(path)
    assert read(path, layout="matrix").dense().tolist() == [[1, 2], [3, 4]]


def test_the_command_line_offers_every_option(saved):
    parser = ArgumentParser()
    add_reading_options(parser)
    path = saved("site;deg\nA;0\nA;360\nA;-9\nB;90,5\n")
    args = parser.parse_args(
        [str(path), *["--id", "site", "--compass", "4", "--calm", "0", "--missing=-9"]]
    )
    assert read_from(args).to_lists() == [[None, "N", None], ["E"]]
    options = set(inspect.signature(read).parameters) - {"source"}
    assert options == {field.name for field in fields(Options)} <= set(vars(args))
    assert "--no-header" in parser.format_help()
