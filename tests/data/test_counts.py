from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesmc as bmc
from bayesmc.data.counts import counts_to_score
from bayesmc.data.packing import RowIndex, distinct_rows

labels = st.sampled_from(["a", "b", "c", "a", "b", None])
panels = st.lists(st.lists(labels, max_size=12), min_size=1, max_size=5).filter(
    lambda panel: any(any(sequence) for sequence in panel)
)
lag_sets = st.sets(st.integers(1, 5), max_size=3).map(sorted)


def by_hand(panel, lags, condition_on=0, start=False, end=False):
    cells = Counter()
    for sequence in panel:
        sequence = sequence + ["<end>"] * end
        for t in range(condition_on, len(sequence)):
            before = "<start>" if start else None
            cell = [sequence[t - lag] if t >= lag else before for lag in [*lags[::-1], 0]]
            if None not in cell:
                cells[tuple(cell)] += 1
    return cells


def as_counter(counts):
    return Counter({tuple(row[:-1]): row[-1] for row in counts.to_frame().to_numpy().tolist()})


@given(panels, lag_sets, st.integers(0, 4), st.booleans(), st.booleans())
def test_counts_equal_a_plain_loop(panel, lags, condition_on, start, end):
    data = bmc.Sequences(panel, start=start, end=end)
    counts = bmc.Counts(data, lags=lags, condition_on=condition_on)
    assert as_counter(counts) == by_hand(panel, lags, condition_on, start, end)


@given(panels, panels, lag_sets)
def test_counts_add_as_separate_sequences(first, second, lags):
    added = bmc.Counts(first, lags=lags) + bmc.Counts(second, lags=lags)
    together = bmc.Counts(first + second, lags=lags)
    assert added.states == together.states
    assert as_counter(added) == as_counter(together)
    for name in ("openings", "opening_counts", "totals", "endings"):
        np.testing.assert_equal(getattr(added.boundaries, name), getattr(together.boundaries, name))


@given(panels)
def test_a_projection_keeps_the_observations_and_maps_the_cells(panel):
    counts = bmc.Counts(panel, 3)
    smaller, place = counts.project((2,))
    np.testing.assert_array_equal(smaller.cells[place], counts.cells[:, [1, 3]])
    assert smaller.n_obs == counts.n_obs


@pytest.mark.parametrize("start", [False, True])
def test_sequences_that_cross_blocks_are_counted_exactly(start):
    rng = np.random.default_rng(0)
    panel = [rng.integers(3, size=n).tolist() for n in (131_071, 2, 0, 131_073, 5)]
    counts = bmc.Counts(bmc.Sequences(panel, start=start), lags=[1, 4])
    assert as_counter(counts) == by_hand(panel, [1, 4], start=start)


def test_contexts_wider_than_one_integer():
    series = np.random.default_rng(1).integers(5, size=100).tolist() * 2
    counts = bmc.Counts(series, 30)
    assert as_counter(counts) == by_hand([series], list(range(1, 31)))
    np.testing.assert_array_equal(counts.find(counts.contexts), np.arange(len(counts.contexts)))


def test_rows_outside_a_table_are_not_found():
    table, _ = distinct_rows(np.array([[1, 0], [0, 1], [1, 0]]))
    found = RowIndex(table).find(np.array([[1, 0], [0, 2], [1, -1], [0, 1], [0, 0]]))
    assert found.tolist() == [1, -1, -1, 0, -1]


@pytest.mark.parametrize(
    ("data", "cause"), [("ab", "too short"), (["a", None, "b", None, "a"], "missing")]
)
def test_data_with_nothing_to_score_are_refused(data, cause):
    with pytest.raises(bmc.InputError, match=cause):
        counts_to_score(data, (2, 1))


def test_a_sequence_without_an_id_is_never_taken_for_one_that_has_one():
    named = bmc.Sequences([list("ab"), list("ba")]).replace(ids=np.array([0, 2]))
    both = bmc.Counts(named, 1, by="sequence") + bmc.Counts([list("aa")], 1, by="sequence")
    assert both.to_frame()["sequence"].tolist() == [0, 2, "<2>"]
