"""The models as users take them into PyMC."""

import arviz as az
import numpy as np
import pymc as pm
import pytest

import bayesmc as bmc
from bayesmc.models.names import as_model

TEXT = "abcabbacca"
CODES = ["abc".index(state) for state in TEXT]


def rows(*shape):
    return np.random.default_rng(0).dirichlet(np.ones(shape[-1]), shape[:-1])


def by_hand(law):
    return [np.log(law(t - 2, CODES[t - 1], CODES[t - 2])[CODES[t]]) for t in range(2, len(TEXT))]


def logp(model, **params):
    return model.logp(TEXT, **params).eval(mode="FAST_COMPILE")


def test_logp_is_each_familys_formula():
    q, w, per_lag, full = rows(3, 3), rows(2), rows(2, 3, 3), rows(9, 3)
    expected = by_hand(lambda t, x1, x2: w[0] * q[x1] + w[1] * q[x2])
    np.testing.assert_allclose(logp(bmc.MTD(2), transition=q, weights=w), expected)
    expected = by_hand(
        lambda t, x1, x2: per_lag[0, x1] * per_lag[1, x2] / (per_lag[0, x1] @ per_lag[1, x2])
    )
    np.testing.assert_allclose(logp(bmc.JPD(2), transition=per_lag), expected)
    expected = by_hand(lambda t, x1, x2: full[3 * x2 + x1])
    np.testing.assert_allclose(logp(bmc.MC(2), transition=full), expected)


def test_logp_takes_weights_that_vary_in_time():
    q, w = rows(3, 3), rows(len(TEXT) - 2, 2)
    expected = by_hand(lambda t, x1, x2: w[t, 0] * q[x1] + w[t, 1] * q[x2])
    np.testing.assert_allclose(logp(bmc.MTD(2), transition=q, weights=w), expected)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"transition": rows(3, 3)}, "weights="),
        ({"transition": rows(4, 4), "weights": rows(2)}, "shape"),
    ],
)
def test_logp_refuses_what_does_not_fit(params, cause):
    with pytest.raises(bmc.InputError, match=cause):
        bmc.MTD(2).logp(TEXT, **params)


@pytest.mark.parametrize(
    ("name", "dims"),
    [
        ("MC2", {"transition": ("context", "to_state")}),
        ("MTD2", {"transition": ("from_state", "to_state"), "weights": ("lag",)}),
        ("JPD2", {"transition": ("lag", "from_state", "to_state")}),
    ],
)
def test_the_model_has_named_dirichlet_rows_and_a_prior_predictive(wind, name, dims):
    model = as_model(name).to_pymc(wind)
    assert {rv.name: tuple(model.named_vars_to_dims[rv.name]) for rv in model.free_RVs} == dims
    assert all(isinstance(rv.owner.op, pm.Dirichlet) for rv in model.free_RVs)
    prior = pm.sample_prior_predictive(
        20, model, random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"}
    )
    assert set(np.unique(prior["prior_predictive"]["state"])) == {0, 1, 2, 3}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "elpd"), [("MC1", -425.2), ("MTD2", -406.3), ("JPD2", -405.1)])
def test_the_usual_pymc_workflow_runs(wind, name, elpd):
    family = as_model(name)
    with family.to_pymc(wind, condition_on=14):
        start = family.initvals(wind, condition_on=14)
        idata = pm.sample(chains=4, initvals=start, random_seed=1, progressbar=False)
        pm.compute_log_likelihood(idata, progressbar=False)
        new = pm.sample_posterior_predictive(idata, random_seed=1, progressbar=False)
    assert az.loo(idata).elpd == pytest.approx(elpd, abs=1)
    assert (new["posterior_predictive"]["state"] == idata["observed_data"]["state"]).mean() > 0.6


MIXED = [
    bmc.Sequences([[1, 2, 2, 1], [2, 1, 1]] * 5, start=True, end=True),
    [[1, 2, "X"][code] for code in np.random.default_rng(0).integers(3, size=60)],
]


@pytest.mark.parametrize("data", MIXED, ids=["markers", "numbers and text"])
def test_states_of_mixed_types_reach_netcdf(data, tmp_path):
    post = bmc.MTD(2).sample(data, random_seed=1)
    post.idata.to_netcdf(tmp_path / "idata.nc")
    labels = az.from_netcdf(tmp_path / "idata.nc")["posterior"]["to_state"].values
    assert labels.tolist() == [str(state) for state in post.params["to_state"].values]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MC1", "MTD1"])
@pytest.mark.parametrize("data", MIXED, ids=["markers", "numbers and text"])
def test_states_of_mixed_types_reach_pm_sample(data, name):
    model = as_model(name).replace(concentration=1)  # the prior of to_pymc
    idata = pm.sample(model=model.to_pymc(data), chains=4, random_seed=1, progressbar=False)
    theirs, ours = model.from_idata(data, idata), model.sample(data, random_seed=1)
    np.testing.assert_allclose(theirs.predict_many([[2]]), ours.predict_many([[2]]), atol=0.02)


def test_arviz_takes_the_certain_steps_of_an_absorbing_state():
    post = bmc.MC(1, absorbing="c").sample([list("aabbacc"), list("babacc")] * 20, random_seed=1)
    assert az.loo(post.idata).elpd == pytest.approx(post.loo().elpd, abs=0.2)


def test_a_posterior_of_a_comparison_gives_the_model_on_the_positions_that_were_scored():
    data = [*"abbab", None, *"aabbaba"]
    post = bmc.compare(data, ["MC1", "MC3"]).posteriors["MC1"]
    model = post.to_pymc()
    assert model.rvs_to_values[model["state"]].eval().tolist() == [0, 1, 1, 0, 1, 0]


@pytest.mark.parametrize("name", ["MTD2", "Backoff2", "Mixture(MC1,components=1)"])
def test_our_calls_leave_an_open_pymc_model_alone(wind, name):
    family = as_model(name)
    with family.to_pymc(wind) as model:
        before = set(model.named_vars)
        assert set(family.initvals(wind)) <= before
        assert family.sample(wind, random_seed=1).to_pymc().parent is None
        assert bmc.MC(1).fit(wind, method="pymc").n_obs == 743
    assert set(model.named_vars) == before
