from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesmc as bmc


def test_koeberg_has_the_known_evidence(wind):
    table = bmc.order_probabilities(wind, 3, condition_on=14)
    expected = np.array([-963.093, -447.130, -446.803, -481.070])
    np.testing.assert_allclose(table["log_evidence"], expected, atol=1e-3)
    np.testing.assert_allclose(table["probability"], [0, 0.419, 0.581, 0], atol=1e-3)
    assert set(table["n_obs"]) == {730}


@given(st.lists(st.integers(0, 2), min_size=3, max_size=30), st.floats(0.1, 3))
def test_the_evidence_is_the_product_of_one_step_predictions(series, c):
    table = bmc.order_probabilities(bmc.Sequences(series, states=range(3)), 2, concentration=c)
    for order in range(3):
        seen, total = Counter(), 0
        for time in range(2, len(series)):
            context = tuple(series[time - order : time])
            total += np.log((seen[context, series[time]] + c) / (seen[context] + 3 * c))
            seen.update([context, (context, series[time])])
        assert table["log_evidence"][order] == pytest.approx(total)


def test_a_prior_multiplies_the_odds(wind):
    even = bmc.order_probabilities(wind, 2, concentration="learn")["probability"]
    tilted = bmc.order_probabilities(wind, 2, concentration="learn", prior=[0, 3, 1])["probability"]
    assert tilted[1] / tilted[2] == pytest.approx(3 * even[1] / even[2])


def test_structural_zeros_start_from_order_1():
    assert bmc.order_probabilities("aababaab", 2, forbidden=[("b", "b")]).index.tolist() == [1, 2]


@pytest.mark.parametrize("options", [{"prior": [1, 1]}, {"prior": "flat"}, {"lags": [1]}])
def test_bad_options_are_refused(wind, options):
    with pytest.raises(bmc.InputError, match="each order"):
        bmc.order_probabilities(wind, 2, **options)
