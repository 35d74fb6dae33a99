import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

import bayesmc as bmc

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
    row = (
        sample(by="sequence", concentration=1)
        .group_difference("north", "south", prob=0.8)
        .loc["b", "a"]
    )
    rng = np.random.default_rng(0)
    gap = beta(10, 1).rvs(10**5, rng) - beta(10, 11).rvs(10**5, rng)
    expected = [gap.mean(), gap.std(), *np.quantile(gap, [0.1, 0.9]), (gap > 0).mean(), 9, 19]
    np.testing.assert_allclose(row, expected, atol=0.01)


def test_pooled_differences_are_taken_within_each_draw():
    post = sample(by=["sequence", "shift"], pooling="partial")
    north, south = ({"shift": "day", "sequence": site} for site in ("north", "south"))
    table = post.group_difference(north, ("south", "day"), history=["b", "a"])
    gap = post.predict("a", **north) - post.predict("a", **south)
    assert table.index.tolist() == [("a", "a"), ("a", "b")]
    np.testing.assert_allclose(table["lower"], gap.quantile(0.05, ["chain", "draw"]))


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
        sample(**settings).group_difference(**{"a": "north", "b": "south"} | options)


def test_a_mixture_s_groups_differ_over_all_its_components():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(40, 12))).assign(g=list("xy") * 20)
    data = bmc.read(frame, columns="0:11")
    post = bmc.Mixture(bmc.MC(1, by="g"), 2).sample(data, 300, random_seed=1)
    gap = post.predict([1], g="x") - post.predict([1], g="y")
    table = post.group_difference("x", "y").loc[1]
    np.testing.assert_allclose(table["mean"], gap.mean(["chain", "draw"]))
    np.testing.assert_allclose(table["sd"], gap.std(["chain", "draw"]))
