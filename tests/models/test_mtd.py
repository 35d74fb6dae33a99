from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import bayesmc as bmc
from tests.models.lagged import series

MATRIX = np.array([[0.6, 0.25, 0.15], [0.2, 0.55, 0.25], [0.2, 0.2, 0.6]])
SIGNED = bmc.MTD(2, negative_weights=True)


def every_row(matrix, weights):
    contexts = np.array(list(product(range(len(matrix)), repeat=len(weights))))
    return np.einsum("g,cgj->cj", weights, matrix[contexts])


def by_slsqp(counts, seed):
    """The maximum under a constraint for every context and state."""
    m, rng = counts.space.n_to, np.random.default_rng(seed)
    lagged = counts.contexts[counts.row][:, ::-1]

    def parts(x):
        rows, weights = x[: m * (m - 1)].reshape(m, m - 1), x[m * (m - 1) :]
        return np.column_stack([rows, 1 - rows.sum(axis=1)]), np.append(weights, 1 - weights.sum())

    def loss(x):
        matrix, weights = parts(x)
        chances = matrix[lagged, counts.target[:, None]] @ weights
        return -counts.count @ np.log(chances.clip(1e-12)) / counts.n_obs

    weights = rng.dirichlet(np.ones(len(counts.lags)))[:-1]
    start = np.append(rng.dirichlet(np.full(m, 5), m)[:, :-1], weights)
    rule = {"type": "ineq", "fun": lambda x: every_row(*parts(x)).ravel()}
    found = minimize(loss, start, method="SLSQP", constraints=rule, tol=1e-12)
    return -found.fun * counts.n_obs if rule["fun"](found.x).min() > -1e-9 else -np.inf


def test_a_negative_weight_is_recovered():
    truth = every_row(MATRIX, [-0.25, 1.25]).reshape(3, 3, 3)
    fit = SIGNED.fit(bmc.MarkovChain(truth).simulate(100_000, random_seed=1))
    assert_allclose(fit.params["weights"], [1.25, -0.25], atol=0.02)
    assert_allclose(fit.params["transition"], MATRIX, atol=0.01)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 2), min_size=6, max_size=40), st.integers(1, 3))
def test_negative_weights_keep_every_context_valid_and_never_fit_worse(data, order):
    fit = bmc.MTD(order, negative_weights=True).fit(data)
    rows = every_row(fit.params["transition"].values, fit.params["weights"].values)
    assert rows.min() >= 0
    assert_allclose(rows.sum(axis=1), 1)
    assert fit.log_likelihood >= bmc.MTD(order).fit(data).log_likelihood - 1e-9


def test_negative_weights_score_held_out_data_better_where_they_are_true():
    truth = every_row(MATRIX, [-0.25, 1.25]).reshape(3, 3, 3)
    data = bmc.MarkovChain(truth).simulate(20_000, random_seed=1)
    table = bmc.compare(data, ["MTD2", SIGNED], holdout=0.3, posterior=False).table
    plain, signed = table["holdout_score"]
    assert signed > plain + 0.01


def test_a_sparse_posterior_has_a_long_run(wind):
    shares = bmc.MTD(3, sparse=True).sample(wind, random_seed=1).stationary()
    assert_allclose(shares.mean(("chain", "draw")), wind.state_counts[:-1] / 744, atol=0.03)


@pytest.mark.parametrize("order", [2, 3])
def test_the_constrained_maximum_is_that_of_a_general_optimiser(real_data, order):
    counts = bmc.Counts(bmc.read(real_data / "pewee.csv"), order)
    fit = bmc.MTD(order, negative_weights=True).fit(counts)
    assert fit.params["weights"].min() < -0.05
    best = max(by_slsqp(counts, seed) for seed in range(6))
    assert fit.log_likelihood == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: SIGNED.sample(data), "no posterior"),
        (lambda data: SIGNED.to_pymc(data), "no PyMC model"),
        (lambda data: SIGNED.fit(data, method="pymc"), "no PyMC model"),
        (lambda data: bmc.MTD(3, sparse=True).fit(data), "no MAP"),
        (lambda data: bmc.MTD(3, sparse=True, weight_concentration=2), "Give one"),
        (lambda data: bmc.MTD(3, sparse="yes"), "must be one of"),
    ],
)
def test_what_has_no_answer_says_why(wind, call, message):
    with pytest.raises(bmc.InputError, match=message):
        call(wind)


def test_the_sparse_prior_picks_out_three_of_thirty_lags():
    matrix = 0.7 * np.eye(3) + 0.1
    data = series(matrix, [1, 7, 24], [0.4, 0.3, 0.3], 1000)
    post = bmc.MTD(30, sparse=True).sample(data, random_seed=1)
    assert post.converged
    weights = post.params["weights"].mean(("chain", "draw"))
    assert_allclose(weights.sel(lag=[1, 7, 24]), [0.4, 0.3, 0.3], atol=0.1)
    assert weights.drop_sel(lag=[1, 7, 24]).max() < 0.04


def test_lags_with_gaps_reach_the_known_maxima(real_data):
    options = {"state": "dir16", "id": "origin", "time": "time_hour"}
    counts = bmc.Counts(bmc.read(real_data / "nyc_wind_hourly.csv", **options), lags=[1, 2, 24])
    found = [family(lags=[1, 2, 24]).fit(counts).log_likelihood for family in (bmc.MTD, bmc.JPD)]
    assert (counts.n_obs, *found) == pytest.approx((20_891, -28158.185, -27460.885), abs=2e-3)


def test_many_lags_reach_a_point_where_the_likelihood_is_stationary():
    data = series([[0.8, 0.2], [0.3, 0.7]], [1, 11], [0.6, 0.4], 5000)
    fit = bmc.MTD(11).fit(data)
    matrix, weights = fit.params["transition"].values, fit.params["weights"].values
    each = np.array([matrix[data[11 - lag : -lag], data[11:]] for lag in range(1, 12)])
    slopes = (each / (weights @ each)).mean(axis=1)
    assert slopes.max() < 1 + 1e-5
    assert_allclose(slopes[weights > 0.01], 1, atol=1e-5)
