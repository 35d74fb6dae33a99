from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayesmc as bmc
from bayesmc.comparison.options import Options


def people(n, length, seed=0):
    """Sequences from two kinds of people, so that those of one person are alike."""
    rng = np.random.default_rng(seed)
    return [(rng.random(length) < rng.choice([0.2, 0.8])).astype(int).tolist() for _ in range(n)]


def test_the_table_equals_arviz(wind):
    result = bmc.compare(wind, ["MTD3", bmc.JPD(2), "MTD1"], concentration=1, random_seed=1)
    assert list(result.table.index) == ["MTD3", "JPD2", "MTD1"]
    theirs = az.compare({n: p.idata for n, p in result.posteriors.items()}, round_to="none")
    theirs = theirs.rename(columns={"elpd": "elpd_loo", "p": "p_loo"}).loc[result.table.index]
    for column in ("rank", "elpd_loo", "se", "elpd_diff", "dse", "p_loo", "weight"):
        np.testing.assert_allclose(result.table[column], theirs[column], atol=0.02, err_msg=column)


def test_models_are_scored_on_the_positions_that_all_can_score():
    data = [*"abab", None, *"abba"]
    result = bmc.compare(data, ["MC0", "MC2"], posterior=False)
    assert result.table["n_obs"].tolist() == [4, 4]
    assert result.table["log_likelihood"]["MC0"] == pytest.approx(4 * np.log(0.5))
    reasons = {"scored": 4, "missing": 1, "conditioned on": 2, "lacking a lag or group": 2}
    assert result.coverage == reasons
    assert "Lag 2 costs this comparison 33%" in result.notes[0]


def test_frequencies_give_the_table_of_the_data_written_out():
    rows, times = people(12, 6), np.arange(1, 13)
    short = bmc.read(
        pd.DataFrame(rows).add_prefix("t").assign(n=times), columns="t0:t5", frequency="n"
    )
    long = np.repeat(rows, times, axis=0)
    tables = [bmc.compare(d, "MC0,MC1,MTD2", random_seed=1).table for d in (short, long)]
    assert "dse_sequence" in tables[0]
    pd.testing.assert_frame_equal(*tables)


def test_the_clustered_error_sums_each_sequence_first():
    data = np.array(people(30, 20))
    result = bmc.compare(data, "MC0,MC1", concentration=1)
    older, later = data[:, :-1], data[:, 1:]
    pairs = np.array([[((older == a) & (later == b)).sum() for b in (0, 1)] for a in (0, 1)])
    first = np.log(pairs / (pairs.sum(axis=1, keepdims=True) + 1))[older, later]
    zeroth = np.log(pairs.sum(axis=0) / (pairs.sum() + 1))[later]
    expected = np.sqrt(30 * (first - zeroth).sum(axis=1).var(ddof=1))
    assert result.table["dse_sequence"]["MC0"] == pytest.approx(expected)


def test_a_prior_without_a_mode_leaves_the_map_columns_empty(wind):
    result = bmc.compare(wind, ["MC1", "MC2(concentration=0.5)"])
    assert result.table["bic"].isna().tolist() == [False, True]
    assert result.table["elpd_loo"].notna().all()
    assert "no MAP" in result.notes[0]


def test_sensitivity_is_loo_under_each_prior(wind):
    data = bmc.Sequences(wind, states=range(6))
    result = bmc.compare(data, "MC1,MC2", concentration=1, condition_on=14)
    assert list(result.sensitivity.columns) == [1 / 6, 0.5, 1, 2]
    expected = bmc.MC(2, concentration=0.5).sample(data, condition_on=14).loo().elpd
    assert result.sensitivity.loc["MC2", 0.5] == pytest.approx(expected)
    assert result.verdict.loo == "MC1"
    assert "The winner changes with the prior's concentration: MC2 at 0.167" in str(result.verdict)


def test_leaving_out_sequences_is_exact_for_mc():
    data, model = people(6, 12), bmc.MC(1, concentration=1)
    every = model.log_evidence(data)
    expected = sum(every - model.log_evidence(data[:i] + data[i + 1 :]) for i in range(6))
    result = bmc.compare(data, [model], leave_out="sequence")
    assert result.table["elpd_loo"].item() == pytest.approx(expected)


@pytest.mark.parametrize(("n", "length", "how"), [(200, 5, "psis"), (4, 150, "fold")])
def test_sampled_cross_validation_by_sequence_agrees_with_the_exact_one(n, length, how):
    # MTD1 is MC1, but reaches its answer by importance sampling or by refits.
    table = bmc.compare(people(n, length), "MC1,MTD1", leave_out="sequence", random_seed=1).table
    assert table["loo_method"]["MTD1"].endswith(how)
    assert table["elpd_loo"]["MTD1"] == pytest.approx(table["elpd_loo"]["MC1"], rel=0.005)


def test_a_mixture_makes_every_model_leave_out_sequences():
    result = bmc.compare(people(80, 15), "MC0,Mixture(MC0,components=2)", random_seed=1)
    assert result.verdict.loo == "Mixture(MC0,components=2)"
    assert "whole sequences" in str(result.verdict)


@pytest.mark.parametrize("posterior", [True, False])
def test_the_held_out_end_is_scored_by_the_posterior_predictive(wind, posterior):
    series = wind.to_lists()[0]
    cut = 744 - round(0.3 * 742)
    expected = bmc.MC(2).sample(series[:cut]).score(series[cut - 2 :])
    result = bmc.compare(wind, "MC1,MC2", holdout=0.3, posterior=posterior)
    assert result.table["holdout_score"]["MC2"] == pytest.approx(expected)
    assert "split by end" in result.notes[0]


def test_a_state_that_training_never_saw_still_has_a_row_and_a_column():
    result = bmc.compare("abababab" + "cc", ["MC1"], concentration=1, holdout=0.25, posterior=False)
    assert result.table["holdout_score"].item() == pytest.approx(np.log([1 / 6, 1 / 3]).mean())


def test_a_split_by_sequence_follows_the_seed():
    scores = [
        bmc.compare(people(20, 9), ["MC1"], holdout=0.3, random_seed=seed)
        .table["holdout_score"]
        .item()
        for seed in (1, 1, 2)
    ]
    assert scores[0] == scores[1] != scores[2]


def test_a_horizon_scores_forecasts_that_far_ahead(wind):
    series = np.array(wind.to_lists()[0]) - 1
    cut = 744 - round(0.3 * 743)
    matrix = bmc.MC(1, concentration=2).fit(series[:cut]).params["transition"].values
    ahead = np.linalg.matrix_power(matrix, 6)[series[cut - 6 : -6], series[cut:]]
    table = bmc.compare(
        wind, ["MC1(concentration=1)"], holdout=0.3, horizon=6, posterior=False
    ).table
    assert table["holdout_score"].item() == pytest.approx(np.log(ahead).mean())


def test_an_executor_gives_the_same_table(wind):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        sent = bmc.compare(wind, "MC1,MTD2", holdout=0.2, random_seed=1, executor=pool)
    here = bmc.compare(wind, "MC1,MTD2", holdout=0.2, random_seed=1)
    pd.testing.assert_frame_equal(sent.table, here.table)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_table(wind):
    from distributed import Client

    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None) as client:
        sent = bmc.compare(wind, "MC1,MTD2", random_seed=1, executor=client.get_executor())
    pd.testing.assert_frame_equal(sent.table, bmc.compare(wind, "MC1,MTD2", random_seed=1).table)


def test_the_call_repeats_the_comparison(wind):
    result = bmc.compare(wind, "MC1,MTD2", holdout=0.3, draws=500)
    again = eval(result.call, {"bayesmc": bmc, "data": wind})
    pd.testing.assert_frame_equal(again.table, result.table)


def test_an_update_equals_comparing_everything():
    data = people(10, 10)
    updated = bmc.compare(data[:6], "MC0,MC1", random_seed=1).update(data[6:])
    pd.testing.assert_frame_equal(updated.table, bmc.compare(data, "MC0,MC1").table)


@pytest.mark.parametrize(
    ("data", "models", "options", "cause"),
    [
        ("abab", "MC1,MC1", {}, "twice"),
        ("abab", [], {}, "no models"),
        ("abab", "MC1", {"executor": 2}, "executor"),
        ("abab", "MC1", {"holdout": 30}, "between 0 and 1"),
        ("abab", "MC1", {"holdout": 0.01}, "nothing to score"),
        ("abab", "MC1", {"holdout": 0.3, "split": "time"}, "time column"),
        ("abab", "MC1", {"leave_out": "sequence"}, "two or more"),
        (bmc.Counts("abab", 1), "MC1", {"holdout": 0.3}, "only counts"),
    ],
)
def test_impossible_requests_are_refused(data, models, options, cause):
    with pytest.raises(bmc.InputError, match=cause):
        bmc.compare(data, models, **options)


@pytest.mark.parametrize(
    ("difference", "errors", "real"),
    [
        (3.9, {"dse": 0.1}, False),
        (10, {"dse": 5.1}, False),
        (10, {"dse": 4.9}, True),
        (10, {"dse": 3, "dse_sequence": 6}, False),
    ],
)
def test_a_difference_is_real_past_four_and_two_standard_errors(difference, errors, real):
    table = pd.DataFrame({"rank": [0, 1], "elpd_diff": [0, -difference]}, ["A", "B"])
    table = table.assign(elpd_loo=table["elpd_diff"], elpd_waic=table["elpd_diff"], **errors)
    table = table.assign(bic=[1, 2], n_obs=9, n_params=[1, 10], converged=True, pareto_k_max=0)
    table = table.assign(p_loo=[1, 2], loo_method="exact")
    models, counts = dict.fromkeys("AB", bmc.MC(1)), bmc.Counts("ab", 1)
    verdict = bmc.Comparison(table, models, {}, {}, pd.DataFrame(), counts, None, Options()).verdict
    assert verdict.within_noise == (() if real else ("B",))
    assert ("The difference is real" in str(verdict)) == real
    assert "BIC is not reliable here" in str(verdict)


def test_any_spelling_of_a_name_finds_its_model():
    result = bmc.compare([list("abba"), list("aabb")], ["MC1(by=position)"])
    post = result.posteriors["MC1(by='position')"]
    for spelling in ("MC1(by=position)", 'mc(1, by="position")', bmc.MC(1, by="position")):
        assert spelling in result.fits
        assert result.posteriors[spelling] is post is result.posteriors.get(spelling)
    with pytest.raises(KeyError):
        result.fits["MC2"]


def test_a_model_that_is_too_large_is_refused_before_any_is_sampled(monkeypatch):
    monkeypatch.delattr(bmc.Model, "sample")
    data = np.random.default_rng(0).integers(160, size=5000)
    with pytest.raises(bmc.InputError, match=r"JPD2 has 51,200 parameters"):
        bmc.compare(data, ["Backoff3", "JPD2"])
