"""The default MAP against independent maxima, the paper's Table 1 and `pm.find_MAP`."""

import subprocess
import sys

import numpy as np
import pymc as pm
import pytest

import bayesmc as bmc
from bayesmc.models.names import as_model

# Maximum log-likelihood on n = 730, BIC with the paper's count, and free parameters.
MAXIMA = {
    "MC1": (-413.3036, 899.13, 12),
    "MC2": (-374.9209, 927.85, 48),
    "MC3": (-346.1945, 949.52, 192),
    "MTD2": (-393.3968, 859.32, 13),
    "MTD3": (-393.2398, 865.60, 14),
    "JPD2": (-384.8358, 927.90, 21),
    "JPD3": (-381.2214, 999.79, 30),
}
PRINTED = {
    "MC1": (11, -413.3),
    "MC2": (27, -374.9),
    "MC3": (39, -346.2),
    "MTD2": (11, -393.4),
    "MTD3": (12, -393.2),
}
PEWEE = {
    "MC1": -694.127,
    "MC2": -368.623,
    "MC3": -353.977,
    "MC4": -315.844,
    "MTD2": -568.00,
    "MTD3": -568.00,
    "MTD4": -566.84,
    "JPD2": -398.178,
    "JPD3": -394.878,
    "JPD4": -351.452,
}


def assert_agree(model, data, condition_on):
    fast = model.fit(data, condition_on=condition_on)
    slow = model.fit(data, condition_on=condition_on, method="pymc")
    assert slow.method == "pymc"
    assert fast.log_posterior == pytest.approx(slow.log_posterior, abs=0.05)
    assert fast.log_likelihood == pytest.approx(slow.log_likelihood, abs=0.05)
    seen = fast.counts.contexts
    np.testing.assert_allclose(
        fast.predictor.mean_probs(seen), slow.predictor.mean_probs(seen), atol=0.005
    )


@pytest.mark.parametrize("name", MAXIMA)
def test_the_map_is_the_reference_maximum(wind, name):
    log_likelihood, bic, free = MAXIMA[name]
    fit = as_model(name).fit(wind, condition_on=14)
    assert (fit.n_obs, fit.n_params) == (730, free)
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=0.001)
    paper = as_model(name).fit(wind, condition_on=14, parameter_count="paper")
    assert paper.bic == pytest.approx(bic, abs=0.005)


@pytest.mark.parametrize("name", PRINTED)
def test_mc_and_mtd_equal_the_papers_rows(wind, name):
    fit = as_model(name).fit(wind, condition_on=14, parameter_count="paper")
    assert (fit.n_params, round(fit.log_likelihood, 1)) == PRINTED[name]


@pytest.mark.parametrize("concentration", [1, 2])
@pytest.mark.parametrize("name", MAXIMA)
def test_the_map_equals_find_map(wind, name, concentration):
    assert_agree(as_model(name).replace(concentration=concentration), wind, 14)


def test_the_map_equals_find_map_called_by_hand_on_the_per_observation_model(wind):
    model = bmc.MTD(2, concentration=2, weight_concentration=[3, 1.5])
    fit = model.fit(wind, condition_on=14)
    found = pm.find_MAP(
        model=model.to_pymc(wind, condition_on=14),
        jitter=False,
        return_inferencedata=True,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    assert -float(found["optimizer_result"]["fun"]) == pytest.approx(fit.log_posterior, abs=0.001)
    for name in ("weights", "transition"):
        np.testing.assert_allclose(found["posterior"][name][0, 0], fit.params[name], atol=0.001)


@pytest.mark.parametrize(("name", "weights"), [("MTD2", [0.7569]), ("MTD3", [0.7542, 0.2306])])
def test_lag_weights_equal_the_reference(wind, name, weights):
    fit = as_model(name).fit(wind, condition_on=14)
    np.testing.assert_allclose(fit.params["weights"][:-1], weights, atol=1e-4)


@pytest.mark.parametrize("name", PEWEE)
def test_the_map_is_the_global_maximum_on_pewee(real_data, name):
    fit = as_model(name).fit(bmc.read(real_data / "pewee.csv"), condition_on=4)
    assert fit.log_likelihood == pytest.approx(PEWEE[name], abs=0.005 if "MTD" in name else 0.001)


def test_find_map_escapes_the_local_maxima_of_pewee(real_data):
    assert_agree(bmc.MTD(2), bmc.read(real_data / "pewee.csv"), 4)


@pytest.mark.parametrize(
    ("order", "condition_on", "expected"),
    [
        (2, 14, {0: -468.378, 1: -461.478, 10: -434.178, 100: -392.078, 1000: -384.891}),
        (2, None, {0: -474.668, 1: -467.732, 10: -440.200, 100: -396.972, 1000: -389.354}),
        (3, 14, {0: -625.016, 1000: -381.923}),
    ],
)
def test_the_papers_learning_rule(wind, order, condition_on, expected):
    fit = bmc.JPD(order).fit(wind, condition_on=condition_on, method="paper")
    np.testing.assert_allclose(fit.history[list(expected)], list(expected.values()), atol=0.001)
    assert fit.log_likelihood == pytest.approx(fit.history[-1])


def test_the_decaying_learning_rate_starts_alike_and_climbs_more_slowly(wind):
    constant, decaying = (
        bmc.JPD(2).fit(wind, method="paper", steps=20, learning_rate=rate).history
        for rate in (1, "1/(t+1)")
    )
    assert decaying[1] == constant[1]
    assert decaying[1] < decaying[20] < constant[20]


def test_a_learning_rule_that_turns_negative_is_an_error(wind):
    with pytest.raises(bmc.InputError, match="negative at step"):
        bmc.JPD(2).fit(wind, method="paper", learning_rate=1000)


def test_the_default_map_does_not_import_pymc():
    code = (
        "import sys, bayesmc as bmc\n"
        "bmc.compare(bmc.datasets.koeberg(), 'MC2,MTD2,JPD2', posterior=False)\n"
        "print([name for name in ('pymc', 'pytensor', 'arviz') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
