"""Plain `compare`: the search for memory, the recommendation, and the model that it gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesmc as bmc
from bayesmc.cli.main import main
from benchmarks.default_path import Process, orders

QUICK = {"draws": 250, "tune": 250, "random_seed": 1}


@pytest.mark.parametrize(
    "process",
    [
        Process("MC", 0, 200, "dense", 1, 2000),
        Process("MC", 0, 4, "dense", 100, 8, True),
        Process("sequences differ", 0, 2, "dense", 200, 50),
        Process("sequences differ", 0, 10, "sparse", 300, 10, True),
        Process("change over time", 0, 4, "sparse", 1, 2000),
        Process("change over time", 1, 3, "dense", 300, 15),
        Process("MC", 1, 100, "sparse", 1, 5000),
        Process("MC", 3, 4, "dense", 2000, 10),
        Process("MC", 3, 3, "dense", 1, 10_000, True),
        Process("MC", 4, 2, "dense", 300, 8),
        Process("MTD", 3, 10, "sparse", 300, 10),
    ],
    ids=str,
)
def test_the_true_order_is_recommended(process):
    assert orders(process, 2, draws=250, tune=250)[:, 0].tolist() == [process.order] * 2


def test_a_lag_is_found_though_no_shorter_one_matters():
    rng, path = np.random.default_rng(0), [0, 1, 1, 0]
    for is_flipped in rng.random(2000) < 0.2:
        path.append(path[-4] ^ path[-1] ^ int(is_flipped))
    assert bmc.compare(path, **QUICK).verdict.recommended == "MC4"


@pytest.mark.parametrize(("lag", "states"), [(7, 2), (24, 3)])
def test_a_cycle_is_found_and_not_taken_for_a_change(lag, states):
    rng = np.random.default_rng(1)
    path = rng.integers(states, size=3000)
    for t in lag + np.flatnonzero(rng.random(3000 - lag) < 0.7):
        path[t] = path[t - lag]
    result = bmc.compare(path, **QUICK)
    assert (result.verdict.order, result.best.model.groups) == (lag, ())


def test_a_cycle_in_a_few_long_sequences_does_not_cost_all_the_short_ones():
    rng = np.random.default_rng(0)
    robots = np.tile(rng.integers(4, size=(3, 50)), 10).tolist()
    people = rng.integers(4, size=(1000, 12)).tolist()
    assert bmc.compare(robots + people, **QUICK).best.n_obs > 6000


def test_a_new_person_is_scored_as_predicted_step_by_step():
    people = Process("sequences differ", 0, 2, "dense", 100, 30).simulate(0)
    result, new = bmc.compare(people, holdout=0.3, random_seed=1), [[1] * 12, [0, 1, 0, 0]]
    assert result.table["holdout_score"].idxmax() == "MC0(by='sequence')"
    steps = [result.best.predict_many([p[:t]])[0, p[t]] for p in new for t in range(len(p))]
    assert result.best.score(new) == pytest.approx(np.log(steps).mean())
    unchecked = str(bmc.compare(people[:, :20], posterior=False).verdict)
    assert "MC0(by='sequence')" in unchecked


def test_a_new_sequence_has_a_long_run():
    people = Process("sequences differ", 1, 2, "dense", 50, 100).simulate(0)
    chain = bmc.MC(1, by="sequence").sample(people, random_seed=0).markov_chain
    assert chain.stationary().sel(state=1).mean() == pytest.approx(people.mean(), abs=0.05)
    assert np.isfinite(chain.hitting_time(1)).all()


def test_people_who_differ_are_told_from_memory_and_a_new_one_is_learnt_from():
    result = bmc.compare(Process("sequences differ", 0, 2, "dense", 200, 50).simulate(0))
    assert result.verdict.sentences[:2] == (
        "Use MC0(by='sequence'): the data show no memory.",
        "Sequences differ.",
    )
    # Rates are uniform, so this is Laplace's rule of succession.
    histories = [[], [1] * 8, [0, 0, 1]]
    assert_allclose(result.best.predict_many(histories).sel(state=1), [0.5, 0.9, 0.4], atol=0.04)
    for steps in (1, 3):
        assert result.best.predict([1] * 8, steps).sel(state=1).mean() == pytest.approx(
            0.9, abs=0.03
        )
    rates = np.mean(result.best.simulate(50, n=300, random_seed=0).to_lists(), axis=1)
    assert rates.var() == pytest.approx(1 / 12, rel=0.25)


def test_a_forecast_after_a_change_is_that_of_the_latest_period():
    path = np.random.default_rng(0).random(4000) < np.repeat([0.2, 0.8], 2000)
    result = bmc.compare(path.astype(int))
    assert result.verdict.order == 0
    assert "The probabilities change over time." in result.verdict.sentences
    assert result.best.predict_many([[0]]).sel(state=1) == pytest.approx(0.8, abs=0.05)
    assert result.best.predict_many([[0]], period=0).sel(state=1) == pytest.approx(0.2, abs=0.05)
    assert result.best.complete([1, None]).probabilities[1].item() == pytest.approx(0.8, abs=0.05)
    assert result.best.score([1, 1, 1]) == pytest.approx(np.log(0.8), abs=0.06)
    assert result.best.score(path.astype(int)) == pytest.approx(-0.5, abs=0.02)
    with pytest.raises(bmc.InputError, match="Append"):
        result.best.update([1, 1])


def test_the_deepest_model_says_why_the_search_stopped():
    data = Process("MC", 3, 2, "sparse", 500, 4).simulate(0)
    text = str(bmc.compare(data, **QUICK).verdict)
    assert "longest memory tried" in text
    assert "order 4 would leave 0 observations" in text
    assert "do not hold lag 3" in str(bmc.compare(bmc.Counts(data, 2), **QUICK).verdict)


def test_a_model_of_its_own_choosing_is_ruled_out_and_a_named_one_is_sampled():
    data = Process("MC", 2, 3, "sparse", 1, 3000).simulate(0)
    result = bmc.compare(data, **QUICK)
    assert result.table["loo_method"]["MTD2"] == "ruled out"
    assert result.table["log_likelihood"]["MTD2"] < result.table["elpd_loo"].max() - 4
    assert "MTD2" not in result.posteriors
    assert "ruled out without sampling" in str(result.verdict)
    assert "MTD2" in bmc.compare(data, "MC2,MTD2", **QUICK).posteriors


def test_the_paper_s_seven_give_mtd2():
    result = bmc.paper(random_seed=1)
    assert (result.verdict.recommended, result.verdict.order) == ("MTD2", 2)
    assert result.verdict.sentences[0].startswith("Use MTD2: the data show 2 steps of memory")
    assert result.table["elpd_loo"]["MC3"] == pytest.approx(-434.641, abs=0.001)
    assert (result.best.n_obs, result.best.model) == (742, bmc.MTD(2, concentration=1))
    assert isinstance(bmc.paper(posterior=False).best, bmc.Fit)


def test_a_concentration_applies_to_each_model_that_states_none(wind):
    result = bmc.compare(wind, "MC1,MC2(concentration=2)", concentration=1, condition_on=14)
    assert list(result.table.index) == ["MC1", "MC2(concentration=2)"]
    assert result.table["elpd_loo"]["MC1"] == pytest.approx(-425.193, abs=0.001)
    assert [model.concentration for model in result.models.values()] == [1, 2]
    assert result.update([1, 2, 3]).table.index.equals(result.table.index)


def test_bic_is_not_graded_where_parameters_crowd_the_observations():
    verdict = bmc.compare(Process("MC", 1, 100, "sparse", 1, 3000).simulate(1), "MC0,MC1").verdict
    assert (verdict.recommended, verdict.bic) == ("MC1", "MC0")
    assert "strong" not in str(verdict)


def test_priors_are_compared_like_against_like(wind):
    verdict = bmc.compare(wind, "MC1,MC2,MTD2", concentration=1, **QUICK).verdict
    (sentence,) = (s for s in verdict.sentences if "concentration" in s)
    assert "among MC1 and MC2" in sentence
    assert "MTD2" not in sentence


def test_the_best_model_scores_all_that_it_can_and_commands_use_it(tmp_path, capsys):
    data = bmc.Sequences([list("xy" + "ab" * 4)] * 20 + [list("xab" + "ba" * 3 + "b")] * 5)
    result = bmc.compare(data, "MC0,MC1", condition_on=4)
    assert (result.best.n_obs, result.posteriors["MC1"].n_obs) == (225, 150)
    result.save(path := tmp_path / "result.nc")
    assert_allclose(bmc.load(path).best.predict("x"), result.best.predict("x"))
    assert main(["predict", str(path), "--history", "x", "--format", "csv"]) == 0
    printed = capsys.readouterr()
    assert "recommended model, MC1" in printed.err
    chances = dict(line.split(",")[:2] for line in printed.out.splitlines())
    assert float(chances[data.states[-1]]) == pytest.approx(0.8, abs=0.05)


def test_a_short_history_is_predicted_from_the_openings_too():
    fit = bmc.MC(3).fit([list("abccc")] * 9 + [list("ccacc")])
    assert_allclose(fit.predict("a"), [0, 0.9, 0.1])


def test_the_sepsis_log_goes_past_order_3_and_knows_how_cases_begin_and_end(real_data):
    log = bmc.read(
        real_data / "sepsis_events.csv", state="activity", id="case_id", time="timestamp"
    )
    result = bmc.compare(log, random_seed=1)
    assert result.verdict.order > 3
    assert result.table["elpd_loo"]["MC4"] - result.table["elpd_loo"]["MC3"] > 1400
    after = result.best.predict_many([["ER Registration"], ["Leucocytes", "CRP", "Release A"]])
    assert after.sel(state="ER Triage")[0] == pytest.approx(0.92, abs=0.02)
    assert after.sel(state="Return ER")[1] == pytest.approx(0.45, abs=0.05)
