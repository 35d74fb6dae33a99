from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesmc as bmc
from bayesmc.chain import simulation

RELEASES = [f"Release {letter}" for letter in "ABCDE"]
CASES = [list(case) for case in ["ab", "aab", "ba", "abab", "b", "bba", "aba"]]


def sample(model, data, draws=50):
    return model.sample(data, draws, chains=2, random_seed=1, progressbar=False)


def continuations(result, history, steps, **groups):
    """Every continuation and its probability [draw], from one-step predictions alone."""
    if not steps:
        return {(): np.ones(result.predictor.size)}
    if history and history[-1] == "<end>":
        return {("<end>",) * steps: np.ones(result.predictor.size)}
    row = result.predict(history, **groups)
    return {
        (state, *rest): row.sel(state=state).values.ravel() * chance
        for state in row["state"].values.tolist()
        for rest, chance in continuations(result, [*history, state], steps - 1, **groups).items()
    }


def law_at_the_end(result, history, steps, **groups):
    paths = continuations(result, history, steps, **groups)
    states = result.counts.space.to_labels
    return np.stack([sum(p for path, p in paths.items() if path[-1] == s) for s in states], axis=1)


@pytest.fixture(scope="module")
def sepsis(real_data):
    def read(**markers):
        columns = {"state": "activity", "id": "case_id", "time": "timestamp"}
        return bmc.read(real_data / "sepsis_events.csv", **columns, **markers)

    return read


@pytest.mark.parametrize("history", [[], [2], [1, 2, 2, 3]])
@pytest.mark.parametrize(
    "model", [bmc.MC(0), bmc.MC(2), bmc.MC(lags=[1, 3]), bmc.MTD(lags=[2, 4]), bmc.JPD(2)], ids=str
)
def test_steps_ahead_chain_the_one_step_predictions(wind, model, history):
    fit = model.fit(wind)
    assert_allclose(fit.predict(history, steps=3), law_at_the_end(fit, history, 3)[0], atol=1e-12)


@pytest.mark.parametrize("order", [0, 1, 2])
@pytest.mark.parametrize(("start", "end"), list(product([False, True], repeat=2)))
def test_markers_in_every_draw(order, start, end):
    post = sample(bmc.MC(order), bmc.Sequences(CASES, start=start, end=end), 3)
    for history in ([], ["a"], ["b", "a", "b"]):
        answer = post.predict(history, steps=3)
        assert answer.dims == ("chain", "draw", "state")
        assert_allclose(answer.values.reshape(6, -1), law_at_the_end(post, history, 3))


@pytest.mark.parametrize("order", [0, 1, 2])
def test_simulated_cases_run_until_they_end_as_log_prob_says(order):
    fit = bmc.MC(order, concentration=2).fit(bmc.Sequences(CASES, start=True, end=True))
    drawn = fit.simulate(n=40_000, random_seed=0).to_lists()
    assert all(case[0] == "<start>" and case.index("<end>") == len(case) - 1 for case in drawn)
    shares = pd.Series(["".join(case[1:-1]) for case in drawn]).value_counts(normalize=True)
    expected = np.exp(fit.log_prob([list("ab"), list("b"), list("aba")]))
    assert_allclose(shares[["ab", "b", "aba"]], expected, atol=0.006)
    steps = fit.markov_chain.hitting_time("<end>", history=[])
    assert np.mean([len(case) - 1 for case in drawn]) == pytest.approx(float(steps), rel=0.02)
    assert fit.simulate(3, n=50, random_seed=0).lengths.max() == 3


@pytest.mark.parametrize("family", ["MTD", "JPD"])
def test_a_table_per_lag_gives_the_path_that_rows_give(wind, family, monkeypatch):
    fit = getattr(bmc, family)(lags=[1, 2, 3, 4, 7, 24]).fit(wind)
    per_lag = fit.simulate(2000, random_seed=1).to_lists()
    monkeypatch.setattr(type(fit.predictor), "lag_terms", lambda *_: None)
    assert fit.simulate(2000, random_seed=1).to_lists() == per_lag
    monkeypatch.setattr(simulation, "MAX_TABLE", 2000)
    assert fit.simulate(2000, random_seed=1).to_lists() == per_lag


def test_high_orders_simulate_and_fill_short_gaps_but_refuse_a_long_run(wind):
    fit = bmc.MTD(40).fit(wind)
    assert fit.simulate(500, random_seed=0).lengths.tolist() == [500]
    labels = wind.to_lists()[0][:120]
    chances = np.exp(fit.log_prob([[*labels[:60], s, *labels[61:]] for s in wind.states]))
    done = fit.complete([*labels[:60], None, *labels[61:]])
    assert_allclose(done.probabilities.iloc[0], chances / chances.sum(), atol=1e-12)
    with pytest.raises(bmc.InputError, match="limit"):
        fit.markov_chain.marginals(100)
    with pytest.raises(bmc.InputError, match="limit"):
        fit.stationary()


@pytest.mark.parametrize("lags", [[], [1], [1, 2], [1, 5]])
@pytest.mark.parametrize("markers", [False, True])
def test_scores_ahead_are_the_mean_log_of_predictions(wind, lags, markers):
    labels = wind.to_lists()[0]
    new = [labels[600:640], [*labels[650:662], None, *labels[663:680]]]
    post = sample(bmc.MC(lags=lags), bmc.Sequences(labels[:600], start=markers, end=markers), 4)
    terms = [
        post.predict(case[:origin], steps=3).sel(state=case[origin + 2]).mean()
        for case in [case + ["<end>"] * markers for case in new]
        for origin in range(5, len(case) - 2)
        if None not in [*case[origin - 5 : origin], case[origin + 2]]
    ]
    assert post.score(new, steps=3, condition_on=5) == pytest.approx(np.log(terms).mean())


def test_where_picks_the_targets_of_a_score_ahead(wind):
    fit, labels = bmc.MC(1).fit(wind), wind.to_lists()[0]
    score = fit.score(wind, steps=6, where=np.arange(744) == 700)
    assert score == pytest.approx(np.log(fit.predict(labels[:695], 6).sel(state=labels[700])))
    with pytest.raises(bmc.InputError, match="No position"):
        fit.score(labels[:5], steps=6)


def test_fitted_data_never_count_twice(wind):
    labels = [None if t % 50 == 7 else s for t, s in enumerate(wind.to_lists()[0])]
    post = sample(bmc.MC(1), labels)
    chain = post.markov_chain
    assert post.complete(labels).effective_draws[0] == pytest.approx(100)
    for again in (labels, wind, [*labels, None, None], labels[100:300]):
        assert_allclose(chain.marginals(given=again)["weight"], 0.01)
    ahead = post.predict(labels, steps=2).sel(state=3)
    assert_allclose(chain.marginals(given=[*labels, None, 3])["weight"], ahead / ahead.sum())
    assert chain.marginals(given=labels, reweight=True).attrs["effective_draws"] < 60


def test_new_sequences_reweight_the_draws_for_their_own_gaps(wind):
    post = sample(bmc.MC(1), wind)
    new = [[1, 3, 1, 3, None, 2], [4, 4, None, 4]]
    done = post.complete(new)
    for number, (case, gap) in enumerate(zip(new, [4, 2], strict=True)):
        filled = [[*case[:gap], s, *case[gap + 1 :]] for s in wind.states]
        chances = np.exp(post.log_prob(filled)).mean(["chain", "draw"])
        assert_allclose(done.probabilities.loc[number, gap], chances / chances.sum())
    with pytest.warns(UserWarning, match="draws effective"):
        post.complete([1, 3] * 100 + [None])


def test_a_state_that_is_never_left_has_no_long_run():
    cases = [["well", "ill", "well", "dead"], ["well", "well", "ill", "dead"]]
    for result in (bmc.MC(1).fit(cases), sample(bmc.MC(2), cases)):
        with pytest.raises(bmc.InputError, match=r"never leave 'dead'.*absorbing="):
            result.stationary()
        assert_allclose(result.markov_chain.hitting_probability("dead"), 1)
    post = sample(bmc.MC(1, absorbing=["dead"]), cases)
    assert_allclose(post.stationary().sel(state="dead"), 1)
    unseen = bmc.MC(1).fit(bmc.Sequences("abab", states="abc")).markov_chain
    assert_allclose(unseen.hitting_time("b"), [1, 0, np.nan])


def test_sequences_that_plainly_finish_need_an_end_marker(sepsis):
    chain = bmc.MC(1).fit(sepsis(end=False).to_lists()).markov_chain
    with pytest.raises(bmc.InputError, match=r"'Release A'.*end=True"):
        chain.hitting_probability("Release A")
    with pytest.raises(bmc.InputError, match="end=True"):
        chain.absorption(RELEASES)


def test_sepsis_outcomes(sepsis):
    data = sepsis(start=True, end=True)
    answer = bmc.MC(1).fit(data).markov_chain.absorption(RELEASES)
    expected = [0.6351, 0.0530, 0.0237, 0.0227, 0.0057, 0.2598]
    assert_allclose(answer["probability"], expected, atol=5e-5)
    assert answer.attrs["prior_share"] == 0
    flat = sample(bmc.MC(2, concentration=1), data, 100)
    chance = flat.markov_chain.hitting_probability("Release E", [])
    assert chance.mean() == pytest.approx(0.136, abs=0.005)


def test_the_priors_share_of_the_flow_is_reported(wind):
    shares = sample(bmc.MC(1, concentration=1), wind, 200).stationary()
    left = np.bincount(wind.codes[:-1])
    expected = shares.mean(["chain", "draw"]).values @ (4 / (4 + left))
    assert shares.attrs["prior_share"] == pytest.approx(expected, rel=0.02)


def test_a_thinned_chain_answers_for_some_of_the_same_draws(wind):
    chain = sample(bmc.MC(2), wind).markov_chain
    for question in (lambda c: c.stationary(), lambda c: c.predict([1], steps=2)):
        assert_allclose(question(chain.thinned(10))[0], question(chain).values.reshape(-1, 4)[::10])


def test_the_lectures_rain(real_data):
    months = pd.read_csv(real_data / "vancouver_rain.csv").iloc[:, 1:].to_numpy()
    fit = bmc.MC(1).fit(months[:530])
    assert_allclose(fit.markov_chain.marginals(1)[0], [0.673, 0.327], atol=1e-3)
    assert fit.log_prob(months[530:]).sum() == pytest.approx(-8966.191, abs=1e-3)


@pytest.fixture(scope="module")
def shifts():
    """By day the state flips, and by night it stays."""
    rows = []
    for case, length in enumerate([9, 12, 30]):
        state = case % 2
        for t in range(length):
            shift = "day" if (t + case) % 3 else "night"
            state = 1 - state if shift == "day" else state
            rows.append((case, shift, None if t == 4 else "ab"[state]))
    return bmc.read(pd.DataFrame(rows, columns=["id", "shift", "x"]), state="x", id="id")


def test_groups_are_chosen_or_read_from_the_data(shifts):
    fit = bmc.MC(1, by="lead(shift)").fit(shifts)
    assert fit.simulate(given=["a", None, None], shift="day").to_lists() == [["a", "b", "a"]]
    assert fit.predict("a", steps=3, shift="night").sel(state="a") == 1
    assert fit.score(shifts, steps=3) == 0
    assert fit.complete(shifts).probabilities.max(axis=1).tolist() == [1, 1, 1]
    assert fit.replicate(shifts, 2, random_seed=0)[1].to_lists() == shifts.to_lists()
    with pytest.raises(bmc.InputError, match=r"chain_for\(shift="):
        fit.markov_chain.stationary()
    with pytest.raises(bmc.InputError, match="'day', 'night'"):
        fit.chain_for(shift="Day")


def test_a_fitted_matrix_per_position_gives_back_the_shares_at_each():
    table = np.random.default_rng(0).integers(0, 2, (200, 6))
    fit = bmc.MC(1, by="position").fit(table)
    shares = fit.markov_chain.marginals(6).sel(state=1)
    assert_allclose(shares, table.mean(axis=0), atol=1e-3)
    assert_allclose(fit.predict([0, 1]), fit.predict([1], position=2))
    assert_allclose(fit.predict([0, 1], steps=2), fit.predict([1], steps=2, position=2))


def test_replicates_keep_the_shape_of_the_data_and_use_one_draw_each(wind):
    labels = wind.to_lists()[0]
    data = bmc.Sequences([labels[:300], [None, *labels[300:400], None, 1], [2]])
    copies = sample(bmc.MC(2), data).replicate(data, 5, random_seed=0)
    assert len({copy.codes.tobytes() for copy in copies}) == 5
    for copy in copies:
        assert np.array_equal(copy.codes < 0, data.codes < 0)
        assert [case[:2] for case in copy.to_lists()] == [case[:2] for case in data.to_lists()]

    tosses = bmc.Sequences(np.zeros((1000, 2), dtype=int), states=[0, 1])
    copies = sample(bmc.MC(0, concentration=1), [0, 1], 200).replicate(tosses, 200, random_seed=0)
    assert np.var([copy.codes.mean() for copy in copies]) == pytest.approx(1 / 20, rel=0.25)


@pytest.mark.parametrize("markers", [{}, {"start": True}, {"start": True, "end": True}])
def test_replicates_keep_the_states_that_were_conditioned_on(markers):
    data = bmc.Sequences([[*"abacccccc"], ["b", None, *"aacccccc"], [*"ab"]] * 10, **markers)
    fit, kept = bmc.MC(1).fit(data, condition_on=4), 4 + len(markers.keys() & {"start"})
    copy = fit.replicate(data, random_seed=0)[0].to_lists()
    assert [case[:kept] for case in copy] == [case[:kept] for case in data.to_lists()]
    assert {state for case in copy for state in case[kept:]} <= {"c", "<end>"}


def test_replicates_of_cases_run_until_they_end():
    data = bmc.Sequences(CASES * 300, start=True, end=True)
    copy = bmc.MC(1).fit(data).replicate(data, random_seed=0)[0]
    assert all(case[-1] == "<end>" and "<end>" not in case[:-1] for case in copy.to_lists())
    assert copy.lengths.max() > data.lengths.max()
    assert copy.lengths.mean() == pytest.approx(data.lengths.mean(), rel=0.03)


@pytest.fixture(scope="module")
def mixture():
    sticky, jumpy = (bmc.MarkovChain([[p, 1 - p], [1 - p, p]]) for p in (0.9, 0.2))
    cases = [chain.simulate(12, 60, random_seed=0).to_lists() for chain in (sticky, jumpy)]
    return bmc.Mixture(bmc.MC(1), components=2).fit(cases[0] + cases[1])


def test_a_mixture_predicts_from_what_the_history_says_of_its_component(mixture):
    matrices, weights = mixture.params["transition"].values, mixture.params["weights"].values
    counts, members = mixture.counts.to_frame(), mixture.membership().values
    in_zero = counts[counts["lag_1"] == 0].groupby("sequence")["count"].sum()
    visits = in_zero.to_numpy() @ members[in_zero.index] / members.sum(axis=0)

    def ahead(history, steps, shares):
        shares = shares * matrices[:, history[:-1], history[1:]].prod(axis=1)
        return shares @ np.linalg.matrix_power(matrices, steps)[:, history[-1]] / shares.sum()

    history = [0, 0, 0, 1, 1]
    for steps in (1, 3):
        assert_allclose(mixture.predict(history, steps), ahead(history, steps, weights * visits))
    assert_allclose(mixture.predict_many([history])[0], mixture.predict(history))
    # A sequence that is scored is seen from its start, where the weights alone apply.
    new = [[0, 0, 0, 1, 1, 1, 0], [1, 0, 1, 0]]
    terms = [ahead(c[:t], 2, weights)[c[t + 1]] for c in new for t in range(1, len(c) - 1)]
    assert mixture.score(new, steps=2) == pytest.approx(np.log(terms).mean())


def test_replicates_of_a_mixture_draw_a_component_for_each_sequence(mixture):
    copy = mixture.replicate(np.zeros((4000, 12), dtype=int), random_seed=0)[0]
    changes = np.abs(np.diff(copy.codes.reshape(4000, 12))).sum(axis=1)
    assert (changes <= 4).mean() == pytest.approx(0.5, abs=0.05)


def test_a_learned_prior_gives_the_sepsis_outcomes_at_order_3(sepsis):
    answer = bmc.Backoff(3).fit(sepsis(start=True, end=True)).markov_chain.absorption(RELEASES)
    observed = [0.6390, 0.0533, 0.0238, 0.0229, 0.0057, 0.2552]
    assert_allclose(answer["probability"], observed, atol=0.015)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_a_gap_before_the_end_marker_holds_a_real_state(order):
    fit = bmc.MC(order, concentration=2).fit(bmc.Sequences(CASES, start=True, end=True))
    chances = np.exp(fit.log_prob([["a", "a"], ["a", "b"]])).values
    assert_allclose(np.exp(fit.log_prob(["a", None])), chances.sum())
    assert_allclose(fit.complete(["a", None]).probabilities, [[*chances / chances.sum(), 0]])
    ended = fit.simulate(n=200, given={1: "b", 3: "<end>"}, random_seed=0)
    assert set(ended.lengths) == {3, 4}


def test_gaps_that_no_lag_reads_do_not_stop_a_forecast(wind):
    fit, history = bmc.MTD(lags=[1, 2, 24]).fit(wind), wind.to_lists()[0][:30]
    holed = [*history[:12], *[None] * 16, *history[28:]]
    assert_allclose(fit.predict(holed, steps=6), fit.predict(history, steps=6))


def test_a_fit_completes_its_own_data_even_across_unseen_steps():
    data = [*"abcabc", "a", None, "a", *"bc"]
    fit = bmc.MC(1, forbidden=[("b", "a")]).fit(data)
    with pytest.warns(UserWarning, match="never show"):
        assert fit.complete(data).filled.tolist() == ["c"]
    with pytest.raises(bmc.InputError, match="position 2"):
        fit.complete(["a", None, "a"])
