"""A chain with durations and paths, against a sum over every sequence."""

from functools import cache
from itertools import groupby, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesmc as bmc
from bayesmc.data.durations import durations

NAMES = ["MC1(covariates=log(duration))", "MTD2(covariates=duration+position)"]


@cache
def spells(n=300, length=12):
    """Three states, each left the less readily the longer it has lasted."""
    rng = np.random.default_rng(0)
    codes, spent = rng.integers(3, size=(n, length)), np.ones(n)
    for t in range(1, length):
        leaves = rng.random(n) < 0.7 / spent
        codes[:, t] = (codes[:, t - 1] + leaves * rng.choice([1, 2], n, p=[0.7, 0.3])) % 3
        spent = np.where(leaves, 1, spent + 1)
    return bmc.Sequences(codes)


@cache
def fitted(name):
    return bmc.compare(spells(), [name], posterior=False).best


@cache
def law(name, length=6):
    """Every sequence, and its probability from one-step predictions alone."""
    fit, paths = fitted(name), np.array(list(product(range(3), repeat=length)))
    order = fit.model.order
    chances = np.exp(fit.log_prob(paths[:, :order].tolist()).values)
    for t in range(order, length):
        spent = [len(list(next(groupby(path[t - 1 :: -1]))[1])) for path in paths]
        known = {"duration": spent} | ({"position": t} if "position" in name else {})
        chances *= fit.predict_many(paths[:, :t], **known).values[
            np.arange(len(paths)), paths[:, t]
        ]
    return paths, chances


@given(
    st.lists(
        st.lists(st.sampled_from([0, 1, None]), min_size=1, max_size=8), min_size=1, max_size=4
    )
)
def test_a_duration_counts_from_the_first_known_state_and_again_after_a_gap(lists):
    data, expected = bmc.Sequences(lists, states=[0, 1]), []
    for one in lists:
        for t in range(len(one)):
            state, run = next(groupby(one[:t][::-1]), (None, []))
            expected.append(-1 if state is None else len(list(run)))
    assert durations(data.codes, data.offsets).tolist() == expected


@pytest.mark.parametrize("name", NAMES)
@given(known=st.lists(st.sampled_from([0, 1, 2, None, None]), min_size=6, max_size=6))
def test_questions_about_one_sequence_match_enumeration(name, known):
    paths, chances = law(name)
    known[:2] = [state or 0 for state in known[:2]]
    fits = np.array([all(k in (None, s) for k, s in zip(known, p, strict=True)) for p in paths])
    chain, weights = fitted(name).markov_chain, chances * fits
    marginals = np.einsum("p,pts->ts", weights / weights.sum(), np.eye(3)[paths])
    assert chain.marginals(given=known).values == pytest.approx(marginals)
    assert chain.decode(given=known) == paths[weights.argmax()].tolist()
    assert float(chain.log_prob([known])[0]) == pytest.approx(np.log(weights.sum()))
    assert chain.complete([known]).to_lists() == [paths[weights.argmax()].tolist()]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("known", [{}, {0: 1, 4: 2}])
def test_simulated_sequences_follow_the_same_law(name, known):
    paths, chances = law(name)
    chances = chances * np.all([paths[:, t] == s for t, s in known.items()] or [True], axis=0)
    drawn = fitted(name).simulate(6, 100_000, given=known, random_seed=1).codes.reshape(-1, 6)
    shares = np.bincount(drawn @ 3 ** np.arange(6)[::-1], minlength=len(paths)) / len(drawn)
    assert shares == pytest.approx(chances / chances.sum(), abs=0.003)


@pytest.mark.parametrize("name", NAMES)
def test_a_forecast_goes_on_from_how_long_the_history_has_lasted(name):
    paths, chances = law(name)
    chances = chances * (paths[:, :3] == 1).all(axis=1)
    ahead = np.einsum("p,pts->ts", chances / chances.sum(), np.eye(3)[paths[:, 3:]])
    fit = fitted(name)
    assert fit.forecast([1, 1, 1], 3)["probability"].values == pytest.approx(ahead)
    assert fit.predict([1, 1, 1]).values == pytest.approx(ahead[0])
    now = {"position": 3} if "position" in name else {}
    assert fit.predict([1, 1], steps=3, duration=3, **now).values == pytest.approx(ahead[2])
    scored = np.arange(6) == 5
    assert fit.score([[1, 1, 1, 0, 0, 2]], steps=3, where=scored) == pytest.approx(
        np.log(ahead[2, 2])
    )


def test_the_long_run_is_that_of_the_renewal_process():
    chain = fitted(NAMES[0]).markov_chain
    rows = chain.transition.pad(duration=(0, 3000), mode="edge").values  # [duration, from, to]
    stays = np.einsum("dii->di", rows)
    survival = np.vstack([np.ones(3), stays.cumprod(axis=0)[:-1]])
    jumps = np.einsum("di,dij->ij", survival, rows) * (1 - np.eye(3))
    time = bmc.MarkovChain(jumps).stationary().values * survival.sum(axis=0)
    assert chain.run_length().values == pytest.approx(survival.sum(axis=0))
    assert chain.stationary().values == pytest.approx(time / time.sum())
    rest = survival[2:, 1].sum() / survival[2, 1]
    assert float(chain.run_length([0, 1, 1, 1])) == pytest.approx(rest)
    assert float(chain.hitting_time([0, 2], [1, 1, 1])) == pytest.approx(rest)
    assert float(fitted(NAMES[0]).chain_for(duration=3).run_length([1])) == pytest.approx(rest)


def test_a_trend_has_no_long_run_until_a_position_is_chosen():
    with pytest.raises(bmc.InputError, match="Choose it with position="):
        fitted(NAMES[1]).stationary()
    assert float(fitted(NAMES[1]).stationary(position=4).sum()) == pytest.approx(1)


@cache
def dosed(formula):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=3000)
    state = (rng.logistic(size=3000) < np.roll(dose, 1) - dose).astype(int)
    frame = pd.DataFrame({"state": state, "dose": dose})
    return bmc.MC(1, covariates=formula).fit(bmc.read(frame, state="state"))


@pytest.mark.parametrize(
    ("formula", "first"), [("dose", 0), ("lead(dose)", 1), ("dose + lead(dose)", 0)]
)
def test_a_path_is_read_as_a_column_of_the_data_is(formula, first):
    fit, path = dosed(formula), [0.3, -1.0, 2.0, 0.5]
    laws = [np.array([0.0, 1.0])]
    for now, then in zip(path, [*path[1:], path[-1]], strict=True):
        values = {"dose": now, "lead(dose)": then}
        chain = fit.chain_for(**{key: values[key] for key in fit.model.groupings})
        laws.append(laws[-1] @ chain.transition.values)
    assert fit.chain_for(dose=path).marginals(5, given=[1]).values == pytest.approx(np.array(laws))
    ahead = fit.forecast([1], 4, dose=path[first:])["probability"]
    assert ahead.values == pytest.approx(np.array(laws[1:]))
    drawn = fit.simulate(5, 40_000, given=[1], dose=path, random_seed=1).codes.reshape(-1, 5)
    assert drawn.mean(axis=0) == pytest.approx(np.array(laws)[:, 1], abs=0.01)
    with pytest.raises(bmc.InputError, match="dose= takes one value"):
        fit.stationary(dose=path)


def test_a_column_of_the_data_wins_over_a_built_in():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"state": rng.integers(2, size=400), "x": rng.random(400)})
    plain = bmc.MC(1, covariates="x").fit(bmc.read(frame, state="state"))
    for name in ("duration", "position"):
        fit = bmc.MC(1, covariates=name).fit(
            bmc.read(frame.rename(columns={"x": name}), state="state")
        )
        assert fit.log_likelihood == pytest.approx(plain.log_likelihood)
        assert fit.predict([0], 3, **{name: 0.4}).values == pytest.approx(
            plain.predict([0], 3, x=0.4).values
        )
        with pytest.raises(bmc.InputError, match=f"have a column '{name}'"):
            fit.score([0, 1, 1])
