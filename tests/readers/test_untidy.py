"""Untidy files give the clean result, or a message that names the cause."""

import io

import numpy as np
import pandas as pd
import pytest

from bayesmc import Counts, InputError, count, read

WIND = "1\n2\n2\n3\n4\n" * 30
SKY = "sun\nrain\nrain\n" * 30
WIDE = "".join(f"{n},1,2,2\n" for n in range(100))


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", ["%b-%y", "%m/%d/%y", "%d-%b-%y"])
@pytest.mark.parametrize(
    ("first", "last"), [(1968, 1969), (1960, 1989), (1935, 2020), (1955, 1960)]
)
def test_two_digit_years_keep_a_series_in_order(form, first, last):
    months = pd.date_range(f"{first}-01-01", f"{last}-12-01", freq="MS")
    frame = pd.DataFrame({"t": months.strftime(form), "s": "a"})
    for options in ({"dayfirst": False}, {"date_format": form}):
        np.testing.assert_array_equal(read(frame, time="t", **options).times, months)


@pytest.mark.parametrize("form", ["%d-%b", "%b-%d", "%b %d"])
def test_dates_with_no_year_are_refused_only_over_new_year(form):
    def days(first):
        frame = pd.DataFrame({"t": pd.date_range(first, periods=4).strftime(form), "s": [*"abcd"]})
        return read(frame, time="t").to_lists()

    assert days("2023-05-30") == [[*"abcd"]]
    with pytest.raises(InputError, match="no year"):
        days("2023-12-30")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        *(
            (f"code\n{WIND}{w}\n{WIND}", {}, f"Row 152 has '{w}'")
            for w in ("NULL", "na", "NaT", "oops")
        ),
        (f"code\n{WIND}missing\n1\nmissing\n", {}, "remark among numbers"),
        ("hour,direction\nh,class\n0,2\n1,3\n", {"state": "direction"}, "Row 2 has 'class'"),
        (f"direction\n{WIND}" * 2, {}, "Row 152 repeats the header"),
        (f"weather\n{SKY}" * 2, {}, "Row 92 repeats the header"),
        (f"sky\n{SKY}" * 2, {}, "could be a header"),
        (f"sky\n{SKY}" * 2, {"header": True}, "repeats the header"),
        ("ACGTACGGT\nACGGTTA\n", {}, "split_on=''"),
        (f"0\n{WIND}", {}, "'0', could be a header"),
        ("action\n" + "comedy\ndrama\nhorror\n" * 30, {}, "could be a header"),
        ("unknown state\n" + "on\noff\n" * 30, {}, "could be a header"),
        ("id,t1,t2,t3\n" + WIDE, {"columns": ":"}, "'id' looks like ids"),
        ("who,t1,t2,t3\n" + WIDE, {"columns": ":"}, "--id who"),
        ("from;to;count\na;a;2.000\na;b;300\nb;a;1.000\n", {}, "decimal=','"),
        ("from;to;count\na;a;2.500\na;b;300\n", {}, "decimal=','"),
        ("t;t1;t2\nt1;2.000;3\nt2;4;5\n", {}, "decimal=','"),
    ],
)
def test_unclear_tables_are_asked_about(saved, text, options, message):
    with pytest.raises(InputError, match=message):
        read(saved(text), **options)


@pytest.mark.parametrize(
    ("text", "options", "states"),
    [
        ("code\n" + "1\n2\nX\n" * 50, {}, {1, 2, "X"}),
        ("True\nFalse\nFalse\nTrue\nFalse\n", {}, {"True", "False"}),
        ("wake\nwake\n" + "sleep\n" * 200, {}, {"wake", "sleep"}),
        ("calm\n1\n2\ncalm\n2\n2\n", {}, {1, 2, "calm"}),
        ("X\n1\n2\nX\n1\n", {}, {1, 2, "X"}),
        (f"code\n{WIND}None\n", {}, {1, 2, 3, 4, "None"}),
        (
            f"card\n{WIND}Jack\nQueen\nKing\n",
            {"header": True},
            {1, 2, 3, 4, "Jack", "Queen", "King"},
        ),
        (f"Koeberg wind\ndirection\n{WIND}", {"header": True}, {1, 2, 3, 4}),
        (f"direction\n{WIND}" * 2, {"missing": "direction"}, {1, 2, 3, 4}),
        (f"0\n{WIND}0\n", {}, {0, 1, 2, 3, 4}),
        (f"weather state\n{SKY}", {}, {"sun", "rain"}),
        (f"weather\n{SKY}\nlight rain\n", {}, {"sun", "rain", "light rain"}),
        ("id,t1,t2,t3\n" + WIDE, {"columns": ":", "id": "id"}, {1, 2}),
    ],
)
def test_clear_tables_keep_their_states(saved, text, options, states):
    assert set(read(saved(text), **options).states) == states


def test_a_point_marks_thousands_beside_a_decimal_comma():
    text = "from;to;count\na;a;2.000\na;b;300\nb;a;1.000\n"
    assert read(io.StringIO(text), decimal=",").n_obs == 3300


@pytest.mark.parametrize("name", ["data.csv", "data.txt"])
@pytest.mark.parametrize("head", ["weather\n", ""])
@pytest.mark.parametrize(
    "footer", ["Total\n", "\nSource: Met Office\n", "\nTotal\n\nNote: new\n\n"]
)
def test_a_footer_under_one_column_is_left_out(saved, name, head, footer):
    path = saved(head + SKY + footer, name)
    with pytest.warns(UserWarning, match="left out"):
        data, counts = read(path), count(path, 1)
    assert data.to_lists() == [SKY.split()]
    pd.testing.assert_frame_equal(counts.to_frame(), Counts(data, 1).to_frame())


@pytest.mark.parametrize(
    "text", [",a,b,Summe\na,1,2,3\nb,3,4,7\nSumme,4,6,10\n", ",a,b,Gesamt\na,1,2,3\nb,3,4,7\n"]
)
def test_margins_are_left_out_under_any_name(saved, text):
    with pytest.warns(UserWarning, match="is a total"):
        assert read(saved(text)).dense().tolist() == [[1, 2], [3, 4]]


def test_equal_counts_are_not_margins(saved):
    assert read(saved(",a,b\na,1,1\nb,1,1\n")).n_obs == 4


def test_a_table_parted_by_spaces_lists_its_columns(saved):
    path = saved("id direction\n0 2\n0 2\n7 3\n", "data.txt")
    with pytest.raises(InputError, match=r"'id', 'direction'.*--state"):
        read(path)
    assert read(path, state="direction", id="id").to_lists() == [[2, 2], [3]]


def test_lines_of_letters_lead_to_split_on(saved):
    with pytest.raises(InputError, match=r"Each line is one word.*split_on=''"):
        read(saved("ACGTACGGT\nACGGTTA\nAGGT\n", "data.txt"))


def test_a_folder_is_called_a_folder(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        read(tmp_path)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("head", ["weather\n", "\ufeff", "A title\n\nweather\n"])
@pytest.mark.parametrize("late", ["", "\n \nNA\n007\n7\n", '"sun"\n ""\n "rain"\n', "a,b\n"])
def test_a_column_is_read_alike_by_its_path_and_open(tmp_path, head, late, end):
    content = (head + SKY * 30 + late + "sun\n").replace("\n", end).encode()
    (tmp_path / "large.csv").write_bytes(content)
    plain = read(io.BytesIO(content), layout="long")
    assert read(tmp_path / "large.csv").to_lists() == plain.to_lists()
