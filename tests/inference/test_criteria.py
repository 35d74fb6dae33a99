import arviz as az
import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bayesmc.inference.convergence import diagnose, rhat_and_ess
from bayesmc.inference.criteria import pointwise, standard_error
from bayesmc.inference.dirichlet import dirichlet

seeds = st.integers(0, 2**32)


@given(seeds, st.sampled_from([100, 1000, 4001]), st.floats(0.01, 3))
def test_psis_equals_arviz(seed, draws, spread):
    terms = np.random.default_rng(seed).normal(-3, spread, (3, draws))
    elpd, k, p = array_stats.loo(terms[:, None, :])
    found = pointwise(terms)
    np.testing.assert_allclose(found.loo, elpd, rtol=1e-8)
    np.testing.assert_allclose(found.pareto_k, k, atol=1e-6)
    np.testing.assert_allclose(found.lppd - found.loo, p, atol=1e-7)


def test_a_constant_term_needs_no_smoothing():
    found = pointwise(np.full((1, 1000), -0.5))
    assert found.loo == pytest.approx(-0.5)
    assert np.isnan(found.pareto_k).all()


@given(st.lists(st.tuples(st.floats(-5, 0), st.integers(1, 5)), min_size=2, max_size=6))
def test_a_weighted_standard_error_is_that_of_the_terms_written_out(pairs):
    terms, weight = map(np.array, zip(*pairs, strict=True))
    every = np.repeat(terms, weight)
    expected = np.sqrt(len(every) * every.var(ddof=1))
    assert standard_error(terms, weight) == pytest.approx(expected, abs=1e-9)


@given(seeds, st.floats(-0.5, 0.9), st.floats(0, 1))
def test_rhat_and_effective_draws_equal_arviz(seed, memory, offset):
    draws = np.random.default_rng(seed).normal(size=(4, 301, 2))
    for t in range(1, draws.shape[1]):
        draws[:, t] += memory * draws[:, t - 1]
    draws[0] += offset
    rhat, ess = rhat_and_ess(draws)
    axes = {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(rhat, az.rhat(draws, **axes), rtol=1e-3)
    np.testing.assert_allclose(ess, az.ess(draws, **axes), rtol=0.01)


@given(seeds, st.integers(2, 30))
def test_tied_draws_are_ranked_as_arviz_ranks_them(seed, levels):
    draws = np.random.default_rng(seed).geometric(1 / levels, size=(4, 300, 2)).astype(float)
    rhat, ess = rhat_and_ess(draws)
    axes = {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(rhat, az.rhat(draws, **axes), rtol=1e-3)
    np.testing.assert_allclose(ess, az.ess(draws, **axes), rtol=0.01)


def test_stuck_chains_and_divergences_fail_the_checks():
    good = np.random.default_rng(0).normal(size=(4, 1000, 3))
    assert diagnose(good).converged
    assert diagnose(good, divergences=2).problems == ["2 divergences"]
    assert not diagnose(np.broadcast_to(good[:, :1], good.shape)).converged


@pytest.mark.parametrize("alpha", [[1, 1, 1], [0.3, 2, 0.7], [500, 1.5, 40]])
def test_on_demand_rows_are_dirichlet_and_independent(alpha):
    rows = dirichlet(np.array([alpha] * 2, float), np.array([[0], [1]]), np.arange(20_000), 1)
    ranks = stats.beta(alpha, np.sum(alpha) - np.array(alpha)).cdf(rows)
    assert stats.kstest(ranks.reshape(-1, 3), "uniform").pvalue.min() > 0.001
    assert abs(np.corrcoef(ranks[:, 0, 0], ranks[:, 1, 0])[0, 1]) < 0.03
    assert abs(np.corrcoef(ranks[1:, 0, 0], ranks[:-1, 0, 0])[0, 1]) < 0.03


def test_a_row_repeats_whatever_else_is_drawn():
    alpha, contexts = np.array([[1e-4, 2, 0], [3, 1, 1]]), np.array([[4, 1], [0, 2]])
    every = dirichlet(alpha, contexts, np.arange(50), 7)
    alone = dirichlet(alpha[1:], contexts[1:], np.array([30, 2]), 7)
    np.testing.assert_array_equal(alone[:, 0], every[[30, 2], 1])
    np.testing.assert_allclose(every.sum(axis=2), 1)
    assert not every[:, 0, 2].any()
