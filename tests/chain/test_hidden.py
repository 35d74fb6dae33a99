"""Every answer of a chain with hidden states, against enumeration of the hidden paths."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesmc as bmc
from bayesmc.inference.draws import Draws
from bayesmc.results.fit import Fit

STATES = (0, 1, 2)
SHAPES = pytest.mark.parametrize(("k", "order"), [(2, 0), (3, 0), (2, 1), (2, 2)])
shapes = st.sampled_from([(2, 0), (3, 0), (2, 1), (2, 2)])
gappy = st.lists(st.sampled_from([*STATES, None]), min_size=3, max_size=5)


@cache
def arbitrary(k, order, covariates=None):
    """A fit whose parameters are random numbers."""
    rng = np.random.default_rng(k + 10 * order)
    data = bmc.Sequences(rng.integers(3, size=(40, 12)))
    data = data.replace(per_position={"x": rng.integers(2, size=480)})
    model = bmc.HMM(k, order, covariates=covariates)
    values = {
        "hidden_initial": rng.dirichlet(np.ones(k), 1),
        "hidden_transition": rng.dirichlet(np.ones(k), (1, k)),
        "transition": rng.dirichlet(np.ones(3), (1, k, 3**order)),
    }
    if covariates:
        values["coefficients"] = rng.normal(size=(1, k * (k - 1), 1))
    predictor = model.estimator(model.count(data)).predictor(Draws("auto", (), values))
    return Fit(predictor, {}, data)


def joint(fit, states, xs=None):
    """P(hidden path, states after the opening), for every hidden path."""
    p, k, order = fit.params, fit.model.hidden_states, fit.model.order
    initial, rows = p["hidden_initial"].values, p["transition"].values
    chances = {}
    for path in product(range(k), repeat=len(states) - order):
        chance = initial[path[0]]
        for step, hidden in enumerate(path):
            t = step + order
            context = sum(states[t - lag] * 3 ** (lag - 1) for lag in range(1, order + 1))
            chance *= rows[hidden, context, states[t]]
            if step:
                chance *= tilted(fit, None if xs is None else xs[t - 1])[path[step - 1], hidden]
        chances[path] = chance
    return chances


@cache
def tilted(fit, x):
    moves = fit.params["hidden_transition"].values
    if x is None:
        return moves
    counts = fit.counts.to_frame()
    odds = moves.copy()
    odds[~np.eye(len(moves), dtype=bool)] *= np.exp(
        fit.params["coefficients"].values[:, 0] * (x - counts["x"].mean())
    )
    return odds / odds.sum(axis=1, keepdims=True)


def fillings(fit, states, xs=None):
    """The probability of each way to fill the gaps."""
    options = [STATES if state is None else [state] for state in states]
    return {way: sum(joint(fit, way, xs).values()) for way in product(*options)}


def law_at(ways, t):
    law = np.bincount([way[t] for way in ways], list(ways.values()), 3)
    return law / law.sum()


def opened(order, rest):
    return [1, 2][:order] + rest


@given(shapes, gappy)
def test_the_probability_of_a_sequence_sums_over_hidden_paths_and_gaps(shape, rest):
    fit, states = arbitrary(*shape), opened(shape[1], rest)
    found = fit.log_prob([states, [*states[: shape[1]], None]]).values
    assert np.exp(found[0] - found[1]) == pytest.approx(sum(fillings(fit, states).values()))


@given(shapes, gappy, st.integers(1, 2))
def test_a_prediction_uses_the_whole_history(shape, rest, steps):
    fit, history = arbitrary(*shape), opened(shape[1], rest[:4])
    expected = law_at(fillings(fit, history + [None] * steps), -1)
    np.testing.assert_allclose(fit.predict(history, steps), expected)
    if steps == 1:
        np.testing.assert_allclose(fit.predict_many([history, [0, 1, 1]])[0], expected)


@given(shapes, gappy)
def test_gaps_are_filled_from_both_sides(shape, rest):
    fit, states = arbitrary(*shape), opened(shape[1], [*rest[:3], None, 1])
    ways, completion = fillings(fit, states), fit.complete(states)
    for (_, t), row in completion.probabilities.iterrows():
        np.testing.assert_allclose(row, law_at(ways, t))
    assert tuple(completion.to_lists()[0]) == max(ways, key=lambda w: max(joint(fit, w).values()))


@given(shapes, st.lists(st.sampled_from(STATES), min_size=5, max_size=6))
def test_the_smoother_and_viterbi_match_enumeration(shape, states):
    fit, (k, order) = arbitrary(*shape), shape
    paths = joint(fit, states)
    laws = np.array(
        [np.bincount(column, list(paths.values()), k) for column in zip(*paths, strict=True)]
    )
    np.testing.assert_allclose(fit.hidden_probabilities(states), laws / sum(paths.values()))
    (found,) = fit.hidden_path(states).to_lists()
    assert found[:order] == [None] * order
    assert paths[tuple(found[order:])] == pytest.approx(max(paths.values()))
    assert fit.score(states) * (len(states) - order) == pytest.approx(np.log(sum(paths.values())))


def test_the_hidden_chain_moves_on_through_gaps():
    fit, states = arbitrary(3, 0), [None, 2, None, None, 0, None]
    ways = fillings(fit, states)
    assert 2 * fit.score(states) == pytest.approx(np.log(sum(ways.values())))
    last = sum(
        np.bincount([p[-1] for p in joint(fit, w)], list(joint(fit, w).values())) for w in ways
    )
    np.testing.assert_allclose(fit.hidden_probabilities(states).iloc[-1], last / last.sum())


@SHAPES
def test_simulated_sequences_follow_the_marginals(k, order):
    fit, known = arbitrary(k, order), opened(order, [0, None, 2, None, None])
    given_states = {t: state for t, state in enumerate(known) if state is not None}
    ways = fillings(fit, known)
    drawn = fit.simulate(len(known), 20_000, given=given_states, random_seed=0)
    drawn = drawn.codes.reshape(-1, len(known))
    exact = fit.markov_chain.marginals(len(known), given=given_states)
    np.testing.assert_allclose(exact, [law_at(ways, t) for t in range(len(known))], atol=1e-12)
    for way, chance in ways.items():
        assert (drawn == way).all(axis=1).mean() == pytest.approx(
            chance / sum(ways.values()), abs=0.01
        )


@SHAPES
def test_scores_several_steps_ahead_are_forecasts_from_all_that_came_before(k, order):
    fit, states = arbitrary(k, order), [1, 2, 0, 0, 2, 1, 1]
    logs = [np.log(fit.predict(states[:t], 2)[states[t + 1]]) for t in range(order, 6)]
    assert fit.score(states, steps=2) == pytest.approx(np.mean(logs))


def test_held_out_positions_are_scored_given_the_earlier_ones():
    fit = arbitrary(2, 1)
    lists, late = fit.data.to_lists(), np.tile(np.arange(12) >= 10, 40)
    whole, early = fit.log_prob(lists), fit.log_prob([each[:10] for each in lists])
    assert fit.score(fit.data, where=late) == pytest.approx(float((whole - early).mean()) / 2)


@SHAPES
def test_the_long_run_matches_a_long_simulation(k, order):
    chain = arbitrary(k, order).markov_chain
    codes = chain.simulate(400_000, random_seed=0).codes
    np.testing.assert_allclose(chain.stationary(), np.bincount(codes) / len(codes), atol=0.005)
    runs = np.bincount(codes[np.flatnonzero(np.diff(codes))])
    np.testing.assert_allclose(chain.run_length(), np.bincount(codes) / runs, rtol=0.02)
    later = chain.simulate(200, 20_000, given=[0, 0, 1], random_seed=0).codes.reshape(-1, 200)
    waits = (later[:, 3:] == 2).argmax(axis=1) + 1
    assert float(chain.hitting_time(2, [0, 0, 1])) == pytest.approx(waits.mean(), rel=0.03)
    assert chain.classes()[["states", "closed"]].values.tolist() == [[STATES, True]]


@pytest.mark.parametrize("order", [0, 1])
def test_covariates_tilt_the_hidden_moves(order):
    fit, states, xs = arbitrary(3, order, "x"), [1, 0, 2, 2, 1], [1, 0, 0, 1, 1]
    data = bmc.Sequences(states, STATES).replace(per_position={"x": np.array(xs)})
    expected = np.log(sum(joint(fit, states, xs).values()))
    assert fit.score(data) * (5 - order) == pytest.approx(expected)
    ways = fillings(fit, [1, None, None, None, None], xs)
    np.testing.assert_allclose(fit.chain_for(x=xs).marginals(5, given=[1])[-1], law_at(ways, -1))
    drawn = fit.simulate(5, 20_000, given=[1], x=xs, random_seed=0).codes[4::5]
    np.testing.assert_allclose(np.bincount(drawn) / 20_000, law_at(ways, -1), atol=0.012)
    each = [fit.predict(states, x=x) for x in (0, 1)]
    np.testing.assert_allclose(fit.predict_many([states, states], x=[0, 1]), each)


def test_a_long_sequence_does_not_underflow():
    fit = arbitrary(3, 0)
    data = fit.simulate(100_000, random_seed=0)
    assert fit.score(data) * 100_000 == pytest.approx(fit.log_prob(data).item())
    np.testing.assert_allclose(fit.hidden_probabilities(data).sum(axis=1), 1)


def test_the_entropy_rate_is_refused_with_a_way_to_estimate_it():
    with pytest.raises(bmc.InputError, match="no closed form"):
        arbitrary(2, 0).markov_chain.entropy_rate()


@pytest.mark.parametrize("order", [0, 1])
def test_each_state_starts_in_the_regimes_that_it_occurs_in(order):
    won, lost = [["ad"] * n + ["won"] for n in (1, 2, 3)], [["mail"] * n + ["lost"] for n in (4, 8)]
    mixed = [["ad", "mail", "mail", "lost"], ["mail", "ad", "won"]]
    data = bmc.Sequences((won + lost) * 10 + mixed * 3, start=True, end=True)
    chain = bmc.HMM(4, order).fit(data).markov_chain
    each, drawn = (
        chain.hitting_probability("won"),
        chain.simulate(n=20_000, random_seed=0).to_lists(),
    )
    assert each.sel(state="<start>") == pytest.approx(float(chain.hitting_probability("won", [])))
    for state in ("ad", "mail"):
        wins = [("won" in s[t:]) for s in drawn for t in range(len(s)) if s[t] == state]
        assert each.sel(state=state) == pytest.approx(np.mean(wins), abs=0.04)
