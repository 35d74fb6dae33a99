import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesmc as bmc
from bayesmc.inference.draws import Draws
from tests.models.lagged import series


@pytest.mark.parametrize(("order", "maximum", "free"), [(2, -389.4452, 21), (3, -388.6920, 30)])
def test_koeberg_maxima(wind, order, maximum, free):
    fit = bmc.MTDg(order).fit(wind, condition_on=14)
    assert (fit.log_likelihood, fit.n_params) == (pytest.approx(maximum, abs=1e-4), free)


@pytest.mark.parametrize(("order", "maximum"), [(2, -486.16), (3, -483.98), (4, -452.71)])
def test_pewee_maxima(real_data, order, maximum):
    fit = bmc.MTDg(order).fit(bmc.read(real_data / "pewee.csv"), condition_on=4)
    assert fit.log_likelihood == pytest.approx(maximum, abs=0.01)


@given(st.lists(st.integers(0, 2), min_size=8, max_size=60))
def test_it_fits_between_mtd_and_the_full_chain(data):
    low, own, high = (family(2).fit(data).log_likelihood for family in (bmc.MTD, bmc.MTDg, bmc.MC))
    assert low - 1e-3 <= own <= high + 1e-9


@given(st.integers(0, 1000))
def test_contributions_do_not_change_along_the_ridge(wind, seed):
    rng, model = np.random.default_rng(seed), bmc.MTDg(2)
    table = rng.dirichlet([1, 1])[:, None, None] * rng.dirichlet(np.ones(4), (2, 4))
    moved = table + np.array([-1, 1])[:, None, None] * table[0].min(axis=0) * rng.random(4)
    both = np.stack([table, moved])
    weights = both[:, :, 0].sum(axis=2)
    values = {"weights": weights, "transition": both / weights[..., None, None]}
    predictor = model.estimator(model.count(wind)).predictor(Draws("nuts", (1, 2), values))
    assert not np.allclose(*weights)
    assert_allclose(*predictor.monitored())


def test_contributions_are_recovered():
    matrices = np.random.default_rng(0).dirichlet(np.ones(3), (2, 3))
    fit = bmc.MTDg(3).fit(series(matrices, [1, 3], [0.6, 0.4], 200_000))
    first, third = [0.6, 0.4] * (1 - matrices.min(axis=1).sum(axis=1))
    assert_allclose(fit.params["contribution"], [first, 0, third], atol=0.015)


@pytest.mark.parametrize(("rows", "lags"), [(1, 1), (2, [3, 1]), (0.7, 0.8)])
def test_both_samplers_match_importance_sampling_from_the_prior(rows, lags):
    data, rng = np.array([0, 0, 1, 2, 2, 0, 1, 1, 2, 0, 0, 1, 2]), np.random.default_rng(0)
    weights = rng.dirichlet(np.broadcast_to(lags, 2), 200_000)
    matrices = rng.dirichlet([rows] * 3, (len(weights), 2, 3))
    table = weights[..., None, None] * matrices
    likelihood = (table[:, 0, data[1:-1], data[2:]] + table[:, 1, data[:-2], data[2:]]).prod(axis=1)
    model = bmc.MTDg(2, concentration=rows, weight_concentration=lags)
    for method in ("lifted", "nuts"):
        draws = model.sample(data, 4000, method=method, random_seed=1).predictor.draws.values
        for name, prior in (("weights", weights), ("transition", matrices)):
            for power in (1, 2):
                expected = np.average(prior**power, axis=0, weights=likelihood)
                assert_allclose((draws[name] ** power).mean(axis=0), expected, atol=0.015)


def test_the_posterior_converges_on_koeberg(wind):
    post = bmc.MTDg(3).sample(wind, random_seed=1)
    assert post.converged
    assert post.params["contribution"].dims == ("chain", "draw", "lag")


@pytest.mark.slow
def test_the_posterior_converges_on_a_million_symbols():
    matrices, weights = np.random.default_rng(0).dirichlet(np.ones(8), (4, 8)), [0.4, 0.3, 0.2, 0.1]
    post = bmc.MTDg(4).sample(series(matrices, [1, 2, 3, 4], weights, 10**6), random_seed=1)
    assert post.converged
    truth = weights * (1 - matrices.min(axis=1).sum(axis=1))
    assert_allclose(post.params["contribution"].mean(("chain", "draw")), truth, atol=0.015)
