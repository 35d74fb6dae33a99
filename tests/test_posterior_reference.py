"""Posteriors against values computed with plain NumPy and plain PyMC."""

from functools import cache

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesmc as bmc
from bayesmc.models.names import as_model

# elpd_loo, elpd_waic, p_waic and log evidence.
EXACT = {
    0: (-957.824, -957.824, 2.992, -963.093),
    1: (-425.193, -425.089, 9.933, -447.130),
    2: (-413.093, -412.268, 23.747, -446.803),
    3: (-434.641, -432.428, 40.594, -481.070),
}
SAMPLED = {
    "MTD2": (-406.3, -406.2, 10.1),
    "MTD3": (-406.7, -406.6, 10.4),
    "JPD2": (-405.1, -404.9, 18.3),
    "JPD3": (-410.0, -409.7, 26.2),
}


@cache
def posterior(name):
    return (
        as_model(name)
        .replace(concentration=1)
        .sample(bmc.datasets.koeberg(), condition_on=14, random_seed=1)
    )


def assert_converged(post):
    assert az.rhat(post.params).to_dataarray().max() <= 1.01
    assert az.ess(post.params).to_dataarray().min() >= 400
    assert not post.idata["sample_stats"]["diverging"].any()
    assert post.converged


@pytest.mark.parametrize("order", EXACT)
def test_mc_criteria_are_exact(wind, order):
    post = posterior(f"MC{order}")
    evidence = bmc.MC(order).log_evidence(wind, condition_on=14)
    found = (post.loo().elpd, post.waic().elpd, post.waic().p, evidence)
    assert found == pytest.approx(EXACT[order], abs=0.001)


@pytest.mark.parametrize("name", SAMPLED)
def test_sampled_criteria_match_within_monte_carlo_error(name):
    post = posterior(name)
    assert (post.loo().elpd, post.waic().elpd, post.waic().p) == pytest.approx(
        SAMPLED[name], abs=0.5
    )
    assert_converged(post)


@pytest.mark.parametrize(
    ("name", "what", "mean", "sd"),
    [
        ("MTD2", "weights", [0.754, 0.246], [0.051, 0.051]),
        ("MTD3", "weights", [0.743, 0.224, 0.033], [0.051, 0.052, 0.024]),
        ("MTD2", "predict", [0.231, 0.691, 0.052, 0.027], [0.041, 0.044, 0.011, 0.008]),
        ("JPD2", "predict", [0.294, 0.469, 0.145, 0.092], [0.085, 0.099, 0.071, 0.058]),
    ],
)
def test_moments_match(name, what, mean, sd):
    post = posterior(name)
    draws = post.predict([1, 2]) if what == "predict" else post.params[what]
    # Four standard errors at 2,000 effective draws, plus the reference's rounding.
    allowed = 4 * np.array(sd) / np.sqrt(2000) + 0.0005
    assert (abs(draws.mean(("chain", "draw")).values - mean) < allowed).all()
    assert (abs(draws.std(("chain", "draw")).values - sd) < allowed).all()


@pytest.mark.parametrize(("name", "best"), [("MTD2", -568.0), ("MTD4", -566.84), ("JPD2", -398.18)])
def test_pewee_converges_in_the_best_mode(real_data, name, best):
    data = bmc.read(real_data / "pewee.csv")
    post = as_model(name).replace(concentration=1).sample(data, condition_on=4, random_seed=1)
    assert_converged(post)
    assert post.loo().elpd > best - 30


@pytest.mark.parametrize("method", ["exact", "nuts"])
def test_mc_draws_follow_the_exact_dirichlet(wind, method):
    post = bmc.MC(1, concentration=1).sample(wind, method=method, random_seed=2)
    series = np.array(wind.to_lists()[0]) - 1
    alpha = np.ones((4, 4))
    np.add.at(alpha, (series[:-1], series[1:]), 1)
    law = stats.beta(alpha, alpha.sum(axis=1, keepdims=True) - alpha)
    ranks = law.cdf(post.params["transition"].values[:, ::4]).reshape(-1, 16)
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.01 / 16


@pytest.mark.parametrize(("name", "allowed"), [("MC2", 1), ("MTD2", 0.05), ("JPD2", 0.05)])
def test_loo_matches_arviz_on_the_per_observation_model(wind, name, allowed):
    post = posterior(name)
    idata = post.idata.copy()
    del idata["log_likelihood"]
    model = post.model.to_pymc(wind, condition_on=14)
    pm.compute_log_likelihood(idata, model=model, progressbar=False)
    np.testing.assert_allclose(
        idata["log_likelihood"]["state"], post.idata["log_likelihood"]["state"]
    )
    theirs, ours = az.loo(idata), post.loo()
    assert (ours.elpd, ours.se, ours.p) == pytest.approx(
        (theirs.elpd, theirs.se, theirs.p), abs=allowed
    )
