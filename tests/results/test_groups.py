import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

import bayesmc as bmc
from bayesmc.results.groups import group_difference

FRAME = pd.DataFrame(
    {
        "state": list("aaab" * 10 + "abb" * 10),
        "site": ["north"] * 40 + ["south"] * 30,
        "shift": ["day"] * 70,
    }
)


def sample(**settings):
    data = bmc.read(FRAME, state="state", id="site")
    return bmc.MC(1, **settings).sample(data, random_seed=0)


def test_separate_groups_differ_as_two_beta_variables_do():
    row = group_difference(sample(by="sequence"), "north", "south", prob=0.8).loc["b", "a"]
    rng = np.random.default_rng(0)
    gap = beta(10, 1).rvs(10**5, rng) - beta(10, 11).rvs(10**5, rng)
    expected = [gap.mean(), gap.std(), *np.quantile(gap, [0.1, 0.9]), (gap > 0).mean(), 9, 19]
    np.testing.assert_allclose(row, expected, atol=0.01)


def test_pooled_differences_are_taken_within_each_draw():
    post = sample(by=["sequence", "shift"], pooling="partial")
    north, south = ({"shift": "day", "sequence": site} for site in ("north", "south"))
    table = group_difference(post, north, ("south", "day"), history=["b", "a"])
    gap = post.predict("a", **north) - post.predict("a", **south)
    assert table.index.tolist() == [("a", "a"), ("a", "b")]
    np.testing.assert_allclose(table["lower"], gap.quantile(0.055, ["chain", "draw"]))


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({}, {}, "no groups"),
        ({"by": "sequence"}, {"b": "east"}, "No group has sequence='east'"),
        ({"by": ["sequence", "shift"]}, {}, "one label for each"),
        ({"by": "sequence"}, {"prob": 89}, "between 0 and 1"),
        ({"by": "sequence"}, {"history": []}, "each of the lags"),
    ],
)
def test_bad_requests_name_their_cause(settings, options, message):
    with pytest.raises(bmc.InputError, match=message):
        group_difference(sample(**settings), **{"a": "north", "b": "south"} | options)


def test_a_fit_has_no_intervals():
    with pytest.raises(bmc.InputError, match="Use sample"):
        group_difference(bmc.MC(0, by="position").fit("ab"), 0, 1)
