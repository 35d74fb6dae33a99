"""Sums over gaps, against enumeration, powers of a matrix and published maxima."""

from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesmc as bmc
from bayesmc.data.cells import Cells
from bayesmc.inference.draws import point_estimate
from bayesmc.models.names import as_model

STICKY = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.2, 0.1, 0.7]])
FAMILIES = ["MC1", "MC2", "MC(lags=[1,3])", "MC(lags=[2])", "MTD2", "MTDg2", "JPD2"]


def summing(name):
    return as_model(name).replace(gaps="sum")


def with_gaps(data, share, seed=0):
    lost = (np.random.default_rng(seed).random(len(data.codes)) < share) & (
        data.codes < len(data.space.own)
    )
    return data.replace(codes=np.where(lost, -1, data.codes).astype(data.codes.dtype))


def gappy(length=12, n=30, share=0.3, seed=0):
    chain = bmc.MarkovChain(STICKY, states=list("abc"))
    return with_gaps(chain.simulate(length, n, random_seed=seed), share, seed)


def wind_without_thirds():
    wind = bmc.datasets.koeberg().to_lists()[0]
    return [None if t % 3 == 2 else state for t, state in enumerate(wind)]


def enumerated_terms(sequence, order, next_state):
    """log P(state | earlier known states), after the first `order` known states in a row."""
    first = next(
        (t for t in range(order, len(sequence)) if None not in sequence[t - order : t]), None
    )
    if first is None:
        return []

    def joint(stop):
        options = ["abc" if state is None else [state] for state in sequence[first:stop]]
        paths = ([*sequence[:first], *rest] for rest in product(*options))
        return sum(np.prod([next_state(path, t) for t in range(first, stop)]) for path in paths)

    known = [t for t in range(first, len(sequence)) if sequence[t] is not None]
    return [np.log(joint(t + 1) / joint(t)) for t in known]


def at_random(model, data, seed):
    estimator, rng = model.estimator(model.count(data)), np.random.default_rng(seed)
    values = {
        n: rng.dirichlet(np.ones(p.shape[-1]), p.shape[:-1]) for n, p in estimator.priors.items()
    }
    return estimator.predictor(point_estimate("auto", values))


@settings(max_examples=25)
@given(st.sampled_from(FAMILIES), st.integers(0, 10**6), st.sampled_from([0.2, 0.4]))
def test_the_terms_are_those_of_enumerating_every_missing_state(name, seed, share):
    model, data = summing(name), gappy(8, 12, share, seed)
    data = bmc.Sequences([*data.to_lists(), list("abcab")], states=list("abc"))
    predictor = at_random(model, data, seed)

    def next_state(path, t):
        context = np.array([["abc".index(path[t - lag]) for lag in model.lags[::-1]]])
        return predictor.transition_probs(context)[0, 0, "abc".index(path[t])]

    expected = [
        x for each in data.to_lists() for x in enumerated_terms(each, model.order, next_state)
    ]
    cells = Cells.of(predictor.counts)
    np.testing.assert_allclose(predictor.log_predictive(cells), expected, atol=1e-10)
    in_order = np.concatenate(predictor.map_log_likelihood(cells, lambda terms: terms[:, 0]))
    np.testing.assert_allclose(in_order, expected, atol=1e-10)


def test_the_wind_without_every_third_value_has_the_published_maximum():
    fit = bmc.MC(1, gaps="sum").fit(wind_without_thirds())
    assert (fit.n_obs, fit.n_params) == (495, 12)
    assert fit.log_likelihood == pytest.approx(-314.186, abs=0.001)


def test_airport_wind_has_the_published_maximum(real_data):
    wind = bmc.read(real_data / "nyc_wind_hourly.csv", state="dir16", id="origin", time="time_hour")
    fit = bmc.MC(1, gaps="sum").fit(wind)
    assert fit.n_obs == 24_396
    assert fit.log_likelihood == pytest.approx(-35916.905, abs=0.01)


@pytest.mark.parametrize("name", ["MC2", "MTD2", "MTDg2", "JPD2"])
def test_an_order_that_is_never_seen_whole_is_fitted_and_nests_the_first(name):
    wind = wind_without_thirds()
    fit, first = summing(name).fit(wind), bmc.MC(1, gaps="sum").fit(wind, condition_on=2)
    assert fit.n_obs == first.n_obs == 494
    assert fit.log_likelihood >= first.log_likelihood - 1e-3
    assert fit.predict([1]).values.argmax() == 0


@pytest.mark.parametrize("name", [*FAMILIES, "MC1(by='position')", "MTD2(covariates='position')"])
def test_without_gaps_the_maximum_is_the_usual_one(name):
    data = gappy(share=0)
    summed, dropped = summing(name).fit(data), as_model(name).fit(data)
    assert (summed.n_obs, summed.n_params) == (dropped.n_obs, dropped.n_params)
    assert summed.log_likelihood == pytest.approx(dropped.log_likelihood, abs=1e-3)


def test_waves_two_or_three_steps_apart_give_back_the_one_step_matrix():
    data = gappy(11, 20_000, share=0)
    seen = np.isin(np.arange(len(data.codes)) % 11, [0, 2, 5, 7, 10])
    fit = bmc.MC(1, gaps="sum").fit(data.replace(codes=np.where(seen, data.codes, -1)))
    assert fit.n_obs == 80_000
    np.testing.assert_allclose(fit.params["transition"], STICKY, atol=0.01)


def test_a_gap_moves_under_the_covariates_of_each_of_its_steps():
    rng = np.random.default_rng(0)
    states = gappy(400, 1).to_lists()[0]
    states[0], dose = "a", rng.choice([0.0, 1.0, 2.5, np.nan], 400)
    dose[0] = 1.0
    frame = pd.DataFrame({"t": range(400), "state": states, "dose": dose})
    data = bmc.read(frame, state="state", time="t")
    fit = bmc.MC(1, covariates="dose", gaps="sum").fit(data)
    matrices = {x: np.array([fit.predict([s], dose=x) for s in "abc"]) for x in (0.0, 1.0, 2.5)}
    law, total = np.eye(3)[0], 0.0
    for state, x in zip(states[1:], frame["dose"].ffill(), strict=False):
        law = law @ matrices[x]
        if state is not None:
            total, law = total + np.log(law["abc".index(state)]), np.eye(3)["abc".index(state)]
    assert fit.log_likelihood == pytest.approx(total)
    opening = fit.log_prob(bmc.read(frame[:1], state="state", time="t"))
    assert (fit.log_prob(data) - opening).item() == pytest.approx(total)


def test_a_gap_holds_no_marker():
    whole = bmc.Sequences(
        [list("abcb"), list("aab"), list("acbb"), list("bcab")], start=True, end=True
    )
    lists = [[*"a", None, *"cb"], [None, *"ab"], [*"acb", None], list("bcab")]
    data = bmc.Sequences(lists, start=True, end=True)
    predictor = at_random(bmc.MC(2, gaps="sum"), data, 0)
    fit = bmc.Fit(predictor, {})
    assert fit.n_obs == len(whole.codes) - 4 - 3
    assert fit.log_likelihood == pytest.approx(fit.log_prob(data).sum().item())


def test_weights_count_as_copies():
    data, copies = gappy(), np.resize([1, 3], 30)
    weighted = bmc.MC(2, gaps="sum").fit(data.replace(weights=copies * 1.0))
    repeated = bmc.MC(2, gaps="sum").fit(data.replace(frequency=copies))
    assert 2 * weighted.log_likelihood == pytest.approx(repeated.log_likelihood, abs=0.01)


def test_a_state_that_is_left_only_in_gaps_does_not_absorb():
    stays = [list("abbccccc")] * 30
    leaves = [[*"abcc", None, *"aab"]] * 5
    fit = bmc.MC(1, gaps="sum").fit(stays + leaves)
    assert 0 < fit.predict("c")[2] < 1
    assert (fit.stationary() > 0).all()


def test_the_posterior_is_the_one_that_a_grid_gives():
    data = [0, None, 1, 1, None, None, 0, None, 0, 0, None, 1, None, 1]
    post = bmc.MC(1, gaps="sum", concentration=1).sample(data, 4000, random_seed=0)
    p, q = np.meshgrid(*[np.linspace(0.0025, 0.9975, 200)] * 2, indexing="ij")
    matrix = np.stack([np.stack([1 - p, p], -1), np.stack([q, 1 - q], -1)], -2)
    known, density = [t for t, state in enumerate(data) if state is not None], 1
    for a, b in pairwise(known):
        density = density * np.linalg.matrix_power(matrix, b - a)[..., data[a], data[b]]
    expected = np.average(matrix, (0, 1), density)
    np.testing.assert_allclose(
        post.params["transition"].mean(("chain", "draw")), expected, atol=0.01
    )


def test_a_comparison_points_to_the_sum_and_then_scores_every_known_state():
    data = gappy(600, 1)
    dropped = bmc.compare(data, ["MC1", "MC2"], posterior=False)
    assert any('gaps="sum"' in note for note in dropped.notes)
    summed = bmc.compare(data, ["MC0", "MC1", "MC2"], gaps="sum", holdout=0.2, random_seed=0)
    assert summed.table["n_obs"].iloc[0] >= (data.codes >= 0).sum() - 6
    assert summed.verdict.order == 1
    assert summed.best.model == bmc.MC(1, gaps="sum")
    assert not any('gaps="sum"' in note for note in summed.notes)
    few = bmc.compare(gappy(600, 1, 0.02), ["MC1", "MC2"], posterior=False)
    assert not any("gaps" in note for note in few.notes)


def test_the_search_runs_with_gaps_summed():
    result = bmc.compare(gappy(12, 100), gaps="sum", posterior=False)
    assert result.best.model == bmc.MC(1, gaps="sum")


def test_memory_is_found_though_no_two_waves_are_adjacent():
    data = gappy(11, 300, share=0)
    data = data.replace(
        codes=np.where(np.resize([1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 1], 3300), data.codes, -1)
    )
    assert any('gaps="sum"' in note for note in bmc.compare(data, posterior=False).notes)
    verdict = bmc.compare(data, gaps="sum", posterior=False).verdict
    assert verdict.recommended == "MC1"
    assert "order 2 would leave 0" in str(verdict)


def test_a_long_opening_is_noted_and_a_label_is_tested():
    data = gappy(12, 60, 0.4).replace(per_sequence={"site": np.resize(["north", "south"], 60)})
    assert "Lag 3 costs" in bmc.compare(data, ["MC1", "MC3"], gaps="sum", posterior=False).notes[0]
    result = bmc.compare(data, ["MC1", "MC1(by='site')"], gaps="sum", tune=300, random_seed=0)
    assert not result.label_tests[0].matters


def test_models_that_drop_and_that_sum_are_not_compared_on_data_with_gaps():
    with pytest.raises(bmc.InputError, match="MC2 drops"):
        bmc.compare(gappy(), ["MC2", "MC2(gaps='sum')"], posterior=False)
    table = bmc.compare(gappy(share=0), ["MC2", "MC2(gaps='sum')"], posterior=False).table
    assert np.ptp(table["log_likelihood"]) < 1e-3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bmc.MC(1, gaps="fill"), "gaps"),
        (lambda: bmc.MC(1, gaps="sum", concentration="learn"), "does not go with"),
        (lambda: bmc.MTD(2, gaps="sum", negative_weights=True), "does not go with"),
        (lambda: bmc.Mixture(bmc.MC(1, gaps="sum"), 2), "drop their gaps"),
        (lambda: bmc.MC(1, gaps="sum", covariates="duration").fit(gappy()), "how long a state"),
        (lambda: bmc.MC(3, gaps="sum").fit(wind_without_thirds()), "3 known states in a row"),
        (lambda: bmc.MC(1, gaps="sum").fit(bmc.Counts(gappy(), 1)), "sequences themselves"),
        (lambda: bmc.MTD(15, gaps="sum").fit([*"abc" * 5, *[None] * 20, "a"]), "at most"),
        (
            lambda: bmc.MC(1, gaps="sum", forbidden=[("a", "b")]).fit([*"aab"]),
            "rules out",
        ),
        (
            lambda: bmc.MC(1, gaps="sum", forbidden="repeats").fit([*"aba", None, "b"]),
            "too short",
        ),
    ],
)
def test_what_cannot_be_summed_is_refused(call, message):
    with pytest.raises(bmc.InputError, match=message):
        call()
