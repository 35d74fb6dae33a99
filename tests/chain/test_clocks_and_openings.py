"""Which row a column is read from, how the calendar runs, and how each group opens."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesmc as bmc


def dated(n, freq, chance, **columns):
    times = pd.date_range("2021-01-01", periods=n, freq=freq)
    wet = np.random.default_rng(0).random(n) < chance(times)
    frame = pd.DataFrame({"time": times, "state": np.where(wet, "wet", "dry"), **columns})
    return bmc.read(frame, state="state", time="time")


@pytest.fixture(scope="module")
def hourly():
    return bmc.MC(1, by="hour").fit(dated(5000, "h", lambda times: (times.hour + 3) / 30))


@pytest.fixture(scope="module")
def monthly():
    return bmc.MC(1, by="month").fit(dated(3000, "D", lambda times: times.month == 7))


def test_a_column_is_read_where_the_step_starts():
    frame = pd.DataFrame({"state": ["well", "sick", "well"], "drug": ["no", "yes", "no"]})
    data = bmc.read(frame, state="state")

    def cells(order, by):
        return bmc.Counts(data, order, by=by).to_frame().values.tolist()

    assert cells(1, "drug") == [["no", "well", "sick", 1], ["yes", "sick", "well", 1]]
    assert cells(1, "lead(drug)") == [["no", "sick", "well", 1], ["yes", "well", "sick", 1]]
    assert cells(0, "drug") == [["no", "sick", 1], ["no", "well", 1], ["yes", "well", 1]]
    fit = bmc.compare(data, "MC1(by=lead(drug))", posterior=False).best
    assert fit.predict("well", drug="yes").sel(state="sick") == 1


def test_the_calendar_describes_the_step_predicted_unless_the_column_is_the_user_s():
    def wet_hours(**columns):
        data = dated(240, "h", lambda times: times.hour == 3, **columns)
        return bmc.Counts(data, 1, by="hour").to_frame().query("state == 'wet'")["hour"].tolist()

    assert wet_hours() == [3]
    assert wet_hours(hour=np.arange(240) % 24) == [2]


def test_the_hour_advances_in_a_forecast(hourly):
    matrices = hourly.params["transition"].values.reshape(24, 2, 2)
    for hour, steps in [(3, 1), (3, 12), (20, 30)]:
        expected = reduce(np.matmul, matrices[(hour + np.arange(steps)) % 24])[0]
        assert_allclose(hourly.predict("dry", steps, hour=hour), expected)
        assert_allclose(hourly.predict("dry", steps, start=f"2030-05-06 {hour}:00"), expected)
        assert_allclose(hourly.forecast("dry", steps, hour=hour)["probability"][-1], expected)


def test_a_simulated_year_has_its_seasons(monthly, tmp_path):
    def wet_days(fit, **when):
        paths = np.array(fit.simulate(365, n=3, given=["dry"], random_seed=0, **when).to_lists())
        return np.flatnonzero((paths == "wet").all(axis=0)).tolist()

    monthly.save(tmp_path / "fit.nc")
    assert wet_days(monthly) == wet_days(bmc.load(tmp_path / "fit.nc")) == list(range(181, 212))
    assert wet_days(monthly, start="2025-06-21") == list(range(10, 41))
    assert wet_days(monthly, month=6) == list(range(30, 61))
    assert monthly.chain_for(month=6).marginals(40, given=["dry"]).sel(state="wet")[
        [29, 30]
    ].values.tolist() == [0, 1]


def test_a_date_in_another_zone_is_put_on_the_data_s_clock(hourly):
    assert_allclose(
        hourly.predict("dry", start="2021-06-01T08:00-04:00"), hourly.predict("dry", hour=12)
    )


def test_a_date_that_cannot_apply_is_refused(monthly):
    with pytest.raises(bmc.InputError, match="must be a date"):
        monthly.simulate(5, start="soon")
    with pytest.raises(bmc.InputError, match="one or the other"):
        monthly.simulate(5, start="2025-01-01", month=3)
    with pytest.raises(bmc.InputError, match="month="):
        monthly.predict("dry", steps=3)


def test_a_month_that_was_not_fitted_has_the_pooled_rows():
    data = dated(59, "D", lambda times: times.month / 3)
    fit = bmc.MC(1, by="month").fit(data)
    last = fit.predict("dry", 28, month=2).values
    assert_allclose(
        fit.predict("dry", 29, month=2), last @ bmc.MC(1).fit(data).params["transition"].values
    )


@pytest.mark.parametrize("concentration", [None, 1])
def test_a_missing_label_has_the_pooled_rows(concentration):
    frame = pd.DataFrame([list("aaaab"), list("aaaaa"), list("aabba")])
    fit = bmc.MC(1, by="g", concentration=concentration).fit(
        bmc.read(frame.assign(g=list("xxy")), columns="0:4")
    )
    new = bmc.read(frame.assign(g=["x", None, "y"]), columns="0:4")
    opening = (3 + 12 / 15) / 4
    assert fit.log_prob(new)[1] == pytest.approx(np.log(opening) + 4 * np.log(8 / 10))


def test_openings_count_the_starts_and_one_more():
    fit = bmc.MC(2, concentration=1).fit([list("aab"), list("abb"), list("bb")])
    share = np.array([3, 5]) / 8
    assert_allclose(fit.markov_chain.initial, (share + np.array([2, 1])) / 4)
    assert_allclose(fit.markov_chain.marginals(2, given=["a"])[1], (share + 1) / 3)


def test_each_group_opens_as_it_does(real_data):
    data = bmc.read(real_data / "mvad.csv", columns="Jul.93:Jun.99")
    shares = bmc.MC(1, by="gcse5eq").fit(data).chain_for(gcse5eq="yes").marginals(72)
    states = ["FE", "HE", "employment", "joblessness", "school", "training"]
    assert_allclose(shares.sel(state=states)[0], [0.162, 0, 0.227, 0.262, 0.281, 0.069], atol=0.002)


def test_openings_by_group_survive_saving_and_adding(tmp_path):
    frame = pd.DataFrame([list("aab")] * 30 + [list("bba")] * 30).assign(g=["x"] * 30 + ["y"] * 30)
    halves = [bmc.read(half, columns="0:2") for half in (frame[:40], frame[40:])]
    bmc.MC(1, by="g").fit(halves[0]).update(halves[1]).save(tmp_path / "fit.nc")
    assert_allclose(bmc.load(tmp_path / "fit.nc").chain_for(g="y").initial, [0.5 / 31, 30.5 / 31])


def test_a_mixture_predicts_for_those_who_are_in_the_state(real_data):
    data = bmc.read(real_data / "mvad.csv", columns="Jul.93:Jun.99")
    counted = bmc.MC(1).fit(data).predict(["joblessness"])
    assert_allclose(
        bmc.Mixture(bmc.MC(1), 4).fit(data).predict(["joblessness"]), counted, atol=1e-4
    )
