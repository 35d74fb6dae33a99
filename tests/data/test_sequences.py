import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesmc import InputError, Sequences

labels = st.sampled_from(["a", "b2", "b10", 2, 10, 0.5, None])


@given(st.lists(st.lists(labels), min_size=1).filter(lambda rows: any(map(any, rows))))
def test_ragged_lists_come_back_as_they_went_in(rows):
    data = Sequences(rows)
    assert data.to_lists() == rows
    flat = [label for row in rows for label in row]
    assert data.state_counts.tolist() == [flat.count(state) for state in (*data.states, None)]


@given(st.data(), st.sampled_from([np.int8, np.uint8, np.int16, np.int64, np.uint64]))
def test_integer_arrays_keep_their_values(data, dtype):
    info = np.iinfo(dtype)
    low = data.draw(st.integers(info.min, info.max))
    values = data.draw(st.lists(st.integers(low, min(low + 300, info.max)), min_size=1))
    made = Sequences(np.array(values, dtype))
    assert (made.to_lists(), made.states) == ([values], tuple(sorted(set(values))))


@pytest.mark.parametrize("late", [-3, 1, 200, 10**12])
def test_a_state_that_first_occurs_late_is_found(late):
    data = Sequences(np.append(np.tile([0, 2], 50_000), late))
    assert data.states == tuple(sorted([0, 2, late]))
    assert data.space.decode(data.codes[-3:]) == [0, 2, late]


def test_words_are_one_sequence_and_a_string_is_its_characters():
    assert Sequences(["sun", "rain"]).to_lists() == [["sun", "rain"]]
    assert Sequences("sun").to_lists() == [["s", "u", "n"]]


def test_states_sort_naturally_unless_an_order_is_given():
    assert Sequences(["s10", 10, "s2", 2.0, 2]).states == (2, 10, "s2", "s10")
    assert Sequences("ab", states="cba").states == ("c", "b", "a")
    ordered = pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True)
    assert Sequences(ordered).states == ("low", "mid", "high")


def test_none_and_nan_are_missing_and_their_names_are_labels():
    data = Sequences([None, np.nan, pd.NA, "None", "NA"])
    assert data.to_lists() == [[None, None, None, "None", "NA"]]


def test_markers_wrap_every_sequence():
    data = Sequences([[1, 2], [2]], start=True, end=True)
    assert data.to_lists() == [["<start>", 1, 2, "<end>"], ["<start>", 2, "<end>"]]


@pytest.mark.parametrize(
    ("data", "states", "message"),
    [
        ([], None, "empty"),
        ([None, np.nan], None, "empty"),
        ([1, 5], [1, 2], "5 is not one of the states"),
        ([1], [1, 1.0], "twice"),
        ([1, [2]], None, "mix"),
        (pd.DataFrame({"a": [1]}), None, "bayesmc.read"),
        (np.random.default_rng(0).random(10**5), None, "continuous.*bins"),
        ([0.13, 1.52, 0.77, 2.31, 1.08], None, "continuous"),
    ],
)
def test_bad_input_is_refused(data, states, message):
    with pytest.raises(InputError, match=message):
        Sequences(data, states)


def test_a_few_fractional_levels_or_declared_ones_are_states():
    assert len(Sequences(np.tile(np.arange(0.5, 5.1, 0.5), 3)).states) == 10
    levels = np.arange(40) / 7
    assert len(Sequences(levels, states=levels).states) == 40


def test_printing_tells_lengths_counts_and_missing_values():
    lines = repr(Sequences([["a", None, "b", "a"], ["a"]], start=True)).splitlines()
    assert lines[:2] == [
        "2 sequences of length 1 to 4 (mean 2.5): 4 observations of 2 states",
        "1 missing value",
    ]
    assert [line.split()[:2] for line in lines[3:]] == [["a", "3"], ["b", "1"], ["<start>", "2"]]


def test_printing_many_states_stays_short():
    text = repr(Sequences(np.arange(5000)))
    assert len(text.splitlines()) < 40
    assert "(4,970 more)" in text


def test_labels_stay_text_in_a_notebook_and_a_terminal():
    data = Sequences(["<script>", "\x1b[2J"]).replace(per_sequence={"<img>": np.zeros(1)})
    assert "&lt;script&gt;" in data._repr_html_()
    assert "<script>" not in data._repr_html_()
    assert "<img>" not in data._repr_html_()
    assert "\x1b" not in repr(data)
