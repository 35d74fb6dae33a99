"""The engine of the hierarchical models, against closed forms and simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln
from scipy.stats import chisquare

import bayesmc as bmc
from bayesmc.models.hierarchy import gibbs
from bayesmc.models.hierarchy.kernels import _log_rising, tables
from bayesmc.models.names import as_model
from benchmarks.calibration_hierarchical import MODELS, study


@pytest.mark.parametrize(
    ("a", "n", "copies"),
    [
        (0.7, 9, 1),
        (1500, 4000, 1),
        (0.02, 3000, 1),
        (5, 4000, 1),
        (300, 3000, 1),
        (2e4, 3000, 1),
        (2, 6, 40),
    ],
)
def test_tables_follow_the_sum_of_their_coin_flips(a, n, copies):
    law = np.ones(1)
    for i in list(range(n)) * copies:
        law = np.convolve(law, [i / (a + i), a / (a + i)])
    rng = np.random.default_rng(0)
    seen = np.bincount([tables(rng, float(a), n, copies) for _ in range(5000)], minlength=len(law))
    bins = np.unique((law.cumsum() - law / 2) * 12 // 1, return_inverse=True)[1]
    expected = np.bincount(bins, law) * 5000
    assert chisquare(np.bincount(bins, seen)[expected > 0], expected[expected > 0]).pvalue > 0.001


@given(
    st.floats(-8, 10),
    st.lists(st.tuples(st.floats(1e-6, 1), st.integers(1, 40), st.integers(1, 3)), min_size=1),
)
def test_rising_factorials_equal_ratios_of_gamma_functions(x, terms):
    share, n, weight = map(np.array, zip(*terms, strict=True))
    n = n ** weight.clip(max=2)
    a = np.exp(x) * share
    expected = weight @ (gammaln(a + n) - gammaln(a) - np.log(share))
    assert _log_rising(np.exp(x), share, n, weight) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("runs", [60, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.filterwarnings("ignore::bayesmc.ConvergenceWarning")
def test_the_truth_ranks_uniformly_among_the_draws(name, runs):
    found = study(name, runs)
    assert found["p_uniform"].min() > 0.001
    assert (found["coverage"] - 0.9).abs().max() < 3.3 * np.sqrt(0.09 / runs)


@pytest.mark.filterwarnings("ignore::bayesmc.ConvergenceWarning")
def test_calibration_fails_when_observations_count_twice():
    assert study(MODELS[0], 60, copies=2)["p_uniform"].min() < 0.001


@pytest.mark.parametrize("name", ["Backoff3", "MC1(by='position',pooling='partial')"])
def test_a_row_is_the_same_in_any_company(name, wind):
    post = as_model(name).sample(np.reshape(wind.to_lists()[0], (-1, 24)), 100, random_seed=0)
    contexts = np.random.default_rng(0).integers(4, size=(30, len(post.model.keys)))
    rows, draws = post.predictor.transition_probs(contexts), np.array([250, 3, 3])
    np.testing.assert_array_equal(
        post.predictor.transition_probs(contexts[[9, 2]], draws), rows[draws][:, [9, 2]]
    )
    np.testing.assert_allclose(post.predictor.mean_probs(contexts), rows.mean(axis=0), atol=0.05)
    assert post.predictor.transition_probs(contexts[:0]).shape == (400, 0, 4)
    assert post.predictor.mean_probs(contexts[:0]).shape == (0, 4)


def test_draws_that_share_states_give_the_same_answers(wind, monkeypatch, tmp_path):
    full = bmc.Backoff(3).sample(wind, 1003, random_seed=0)
    monkeypatch.setattr(gibbs, "_STORED", 1)
    post = bmc.Backoff(3).sample(wind, 1003, random_seed=0)
    assert (
        post.predictor.draws.latent["states"].size < full.predictor.draws.latent["states"].size / 8
    )
    assert post.params["strength"].shape == (4, 1003, 3)
    assert post.loo().elpd == pytest.approx(full.loo().elpd, abs=0.5)
    np.testing.assert_allclose(
        post.params["transition"].std(["chain", "draw"]),
        full.params["transition"].std(["chain", "draw"]),
        atol=0.02,
    )
    post.save(tmp_path / "post.nc")
    assert bmc.load(tmp_path / "post.nc").predict([1, 2, 2]).equals(post.predict([1, 2, 2]))


def test_a_tree_too_large_to_sample_is_refused_but_still_fits(wind, monkeypatch):
    monkeypatch.setattr(gibbs, "MAX_WORK", 100)
    with pytest.raises(bmc.InputError, match=r"too large to sample.*Use fit"):
        bmc.Backoff(3).sample(wind)
    assert bmc.Backoff(3).fit(wind).n_obs == 741


@given(
    st.lists(st.lists(st.integers(0, 2), min_size=3, max_size=9), min_size=1, max_size=4),
    st.sampled_from(["Backoff2", "MC1(by='sequence',pooling='partial')", MODELS[2]]),
    st.booleans(),
)
@pytest.mark.filterwarnings("ignore::bayesmc.ConvergenceWarning")
def test_any_small_data_give_proper_rows_and_finite_criteria(lists, name, markers):
    post = as_model(name).sample(
        bmc.Sequences(lists, start=markers, end=markers), 20, tune=20, chains=2, random_seed=0
    )
    contexts = post.counts.contexts
    np.testing.assert_allclose(post.predictor.transition_probs(contexts).sum(axis=2), 1)
    np.testing.assert_allclose(post.predictor.mean_probs(contexts).sum(axis=1), 1)
    shares = post.predictor.prior_share(contexts)
    # With one next state, the prior has no say.
    assert ((shares > 0) == (post.counts.space.n_to > 1)).all()
    assert (shares < 1).all()
    assert np.isfinite([post.loo().elpd, post.waic().elpd]).all()


@given(
    st.lists(st.lists(st.integers(0, 3), min_size=4, max_size=20), min_size=1, max_size=5),
    st.permutations(range(4)),
    st.sampled_from(["Backoff3", "MC1(by='sequence',pooling='partial',concentration='learn')"]),
)
def test_relabelling_states_and_groups_leaves_the_fit_as_it_is(lists, labels, name):
    relabelled = [[labels[state] for state in sequence] for sequence in lists[::-1]]
    first, second = (as_model(name).fit(data) for data in (lists, relabelled))
    assert second.log_likelihood == pytest.approx(first.log_likelihood, abs=1e-4)


def test_the_fitted_strengths_are_typical_of_the_posterior(wind):
    logs = np.log(bmc.Backoff(4).sample(wind, random_seed=0).params["strength"])
    gap = np.log(bmc.Backoff(4).fit(wind).params["strength"]) - logs.mean(["chain", "draw"])
    assert (abs(gap) < logs.std(["chain", "draw"])).all()


def test_periodic_data_converge_although_their_draws_tie():
    assert bmc.Backoff(4).sample(list("aabac") * 200, random_seed=1).converged
