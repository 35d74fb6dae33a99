from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesmc as bmc

APART = [[0, 0, 0, 0, 1, 0, 0, 0]] * 50 + [[2, 2, 2, 3, 2, 2, 2, 2]] * 50
LIVES = [list(life) for life in ["aabdd", "baddd", "abbaa", "bbabd"]] * 5


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (bmc.MTD(1), "auto"),
        (bmc.MTD(2), "auto"),
        (bmc.MTD(2, negative_weights=True), "auto"),
        (bmc.MTDg(2), "auto"),
        (bmc.JPD(1), "auto"),
        (bmc.JPD(2), "auto"),
        (bmc.Mixture(bmc.MC(1), 2), "auto"),
        (bmc.MC(1), "pymc"),
    ],
    ids=str,
)
def test_an_optimisers_leftovers_do_not_join_separate_classes(model, method):
    chain = model.fit(APART, method=method).markov_chain
    assert_allclose(chain.hitting_probability(3), [0, 0, 1, 1])
    assert np.isinf(chain.hitting_time(3, history=[0, 0]))
    assert not chain.stationary([0]).sel(state=[2, 3]).any()
    assert set(chain.classes([0, 0]).query("closed")["states"]) == {(0, 1)}


@pytest.mark.parametrize("model", [bmc.MTD(1, concentration=1.0001), bmc.Backoff(1)], ids=str)
def test_small_probabilities_from_a_prior_are_kept(model):
    assert_allclose(model.fit(APART).markov_chain.hitting_probability(3), 1, rtol=1e-6)


@pytest.mark.parametrize("model", [bmc.MTD(1), bmc.JPD(1)], ids=str)
def test_a_move_made_once_is_kept(model):
    chain = model.fit([0] * 200_000 + [1, 1, 0]).markov_chain
    assert_allclose(chain.hitting_time(1, history=[0]), 200_000, rtol=1e-3)


@pytest.mark.parametrize("family", [bmc.MC, bmc.JPD, bmc.Backoff])
@pytest.mark.parametrize("order", [2, 3])
def test_structural_zeros_hold_in_the_opening(family, order):
    fit = family(order, absorbing=["d"]).fit(LIVES)
    chain = fit.markov_chain
    assert_allclose(chain.marginals(given=["d", None]).sel(time=1), [0, 0, 1])
    assert all(
        "d" not in "".join(s).rstrip("d") for s in fit.simulate(4, 2000, random_seed=1).to_lists()
    )
    assert fit.log_prob([["d", "a"]]) == -np.inf
    assert_allclose(np.exp(fit.log_prob(list(map(list, product("abd", repeat=3))))).sum(), 1)
    assert ("d",) in set(chain.classes().query("closed")["states"])
    for broken in (["d", None, "a"], ["d", "a", None]):
        with pytest.raises(bmc.InputError, match="impossible"):
            fit.complete([broken])
        with pytest.raises(bmc.InputError, match="impossible"):
            fit.simulate(5, given=broken)


CHANGES = np.random.default_rng(0).integers(1, 4, size=471).cumsum() % 4


@pytest.mark.parametrize("family", [bmc.MC, bmc.JPD, bmc.Backoff])
def test_forbidden_repeats_are_never_simulated(family, tmp_path):
    family(2, forbidden="repeats").sample(CHANGES, random_seed=1).save(tmp_path / "post.nc")
    paths = bmc.load(tmp_path / "post.nc").simulate(50, 2000, random_seed=1).to_lists()
    assert np.diff(paths).all()


def test_forbidding_repeats_spares_absorbing_states_and_markers():
    data = bmc.Sequences([[*"abdd"], [*"badd"], [*"ab"]], start=True, end=True)
    short = bmc.MC(1, absorbing="d", forbidden="repeats").sample(data, random_seed=1)
    spelt = short.model.replace(forbidden=[("a", "a"), ("b", "b")]).sample(data, random_seed=1)
    assert short.params.equals(spelt.params)
    with pytest.raises(bmc.InputError, match="move from 'd' to 'd'"):
        bmc.MC(1, forbidden="repeats").fit(data)


@pytest.mark.parametrize(
    ("data", "model", "is_suggested"),
    [
        (CHANGES, "MC1", True),
        (bmc.Counts(CHANGES, 2), "MC1", True),
        (CHANGES, "MC1(forbidden=repeats)", False),
        (CHANGES[:20], "MC1", False),
        (np.append(CHANGES[0], CHANGES), "MC3", False),
        (["a", None, "b"] * 2, "MC1", False),
    ],
)
def test_compare_suggests_forbidding_repeats_that_never_occur(data, model, is_suggested):
    assert ("No state follows itself" in str(bmc.compare(data, model))) == is_suggested
