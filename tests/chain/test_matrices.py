import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesmc import InputError, MarkovChain

MATRIX = np.array([[0.9, 0.1], [0.3, 0.7]])


def test_a_table_is_read_by_its_labels():
    table = pd.DataFrame(MATRIX, ["dry", "wet"], ["dry", "wet"])
    for chain in (MarkovChain(table[["wet", "dry"]]), MarkovChain(table, states=["wet", "dry"])):
        assert chain.predict("wet").sel(state="dry") == pytest.approx(0.3)
    numbered = MarkovChain(pd.DataFrame(MATRIX, [1, 2], ["1", "2"]))
    assert numbered.states == (1, 2)


@pytest.mark.parametrize("initial", ["b", {"b": 1}, [0, 1], pd.Series({"b": 1.0, "a": 0.0})])
def test_initial_takes_a_state_or_probabilities(initial):
    assert_allclose(MarkovChain(MATRIX, initial, states="ab").marginals(1), [[0, 1]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((MATRIX.T,), "columns sum to 1"),
        (([[1, 1], [0, 1]], None, "ab"), "row of 'a' in the matrix sums to 2"),
        (([[1.5, -0.5], [0, 1]],), "-0.5"),
        (([[np.nan, 1], [0, 1]],), "nan"),
        (([[0.5, 0.5]],), "shape"),
        (([[1], [0.5, 0.5]],), "array of numbers"),
        ((MATRIX, [0.5, 0.6]), "initial sums to 1.1"),
        ((MATRIX, [1, 0, 0]), "initial has the shape"),
        ((MATRIX, None, "abc"), "3 states"),
        ((pd.DataFrame(MATRIX, ["a", "b"], ["a", "c"]),), "rows and columns"),
    ],
)
def test_bad_matrices_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        MarkovChain(*arguments)


def test_transition_and_initial_give_back_what_was_put_in():
    tensors = np.random.default_rng(0).dirichlet([1, 1], (3, 2, 2))
    assert_allclose(MarkovChain(tensors[0]).transition, tensors[0])
    assert_allclose(MarkovChain(tensors[0, 0, 0]).transition, tensors[0, 0, 0])
    assert_allclose(MarkovChain.by_position(tensors).transition.sel(position=3), tensors[1])
    assert_allclose(MarkovChain(MATRIX, [0.2, 0.8]).initial, [0.2, 0.8])


@pytest.mark.parametrize("scale", [1, 100])
def test_a_published_matrix_is_rescaled_and_its_default_column_absorbs(scale):
    rows = scale * np.array([[0.9081, 0.0833, 0.0084], [0.1070, 0.8065, 0.0866]])
    expected = np.vstack([rows / rows.sum(axis=1, keepdims=True), [0, 0, 1]])
    frame = pd.DataFrame(rows, ["A", "B"], ["A", "B", "D"])
    for chain in (MarkovChain(frame), MarkovChain(frame[::-1]), MarkovChain(rows, states="ABD")):
        assert chain.states == ("A", "B", "D")
        np.testing.assert_allclose(chain.transition, expected)


@pytest.mark.parametrize("row", [[0.5, 0.4, 0.05], [0.501, 0.4, 0.09]])
def test_more_than_rounding_is_refused(row):
    with pytest.raises(InputError, match="not 1"):
        MarkovChain([row, [0, 1, 0], [0, 0, 1]])
