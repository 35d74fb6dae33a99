from math import gcd

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import entr

from bayesmc import InputError, MarkovChain
from bayesmc.chain import linear
from tests.chain.enumeration import (
    dense,
    kinds,
    limit,
    random_chain,
    random_mixture,
    random_tensor,
    seeds,
)

orders = st.integers(0, 3)


def as_matrix(tensor, initial):
    """Contexts, their matrix and their opening law; order 0 is order 1 with equal rows."""
    if tensor.ndim == 1:
        tensor, initial = np.tile(tensor, (len(tensor), 1)), tensor
    contexts, matrix = dense(tensor)
    return np.array(contexts), matrix, initial.ravel()


def first_arrivals(matrix, start, stops, n_steps=3000):
    """P(first in `stops` at a step and context) [step, context], by summing over paths."""
    arrivals = []
    for _ in range(n_steps):
        arrivals.append(start * stops)
        start = (start * ~stops) @ matrix
    return np.array(arrivals)


@given(seeds, orders, kinds)
def test_stationary_and_entropy_rate_equal_the_limit_of_powers(seed, order, kind):
    chain, tensor, initial = random_chain(seed, order, kind)
    contexts, matrix, start = as_matrix(tensor, initial)
    shares = start @ limit(matrix)
    assert_allclose(chain.stationary(), np.bincount(contexts[:, -1], shares), atol=1e-12)
    assert chain.entropy_rate() == pytest.approx(shares @ entr(matrix).sum(axis=1))
    i = seed % len(contexts)
    expected = np.bincount(contexts[:, -1], limit(matrix)[i])
    assert_allclose(chain.stationary(history=[0, *contexts[i]]), expected, atol=1e-12)


@given(seeds, orders, kinds)
def test_hitting_equals_the_sum_over_paths(seed, order, kind):
    chain, tensor, initial = random_chain(seed, order, kind)
    contexts, matrix, _ = as_matrix(tensor, initial)
    i = seed % len(contexts)
    by_step = first_arrivals(matrix, np.eye(len(matrix))[i], contexts[:, -1] == 1).sum(axis=1)
    time = by_step @ np.arange(len(by_step)) if by_step.sum() > 1 - 1e-9 else np.inf
    assert chain.hitting_probability(1, history=contexts[i]) == pytest.approx(by_step.sum())
    assert chain.hitting_time(1, history=contexts[i]) == pytest.approx(time)
    if order <= 1:
        assert chain.hitting_probability(1)[i] == pytest.approx(by_step.sum())
        assert chain.hitting_time([1])[i] == pytest.approx(time)
    changes = contexts[:, -1] != contexts[i, -1]
    by_step = first_arrivals(matrix, np.eye(len(matrix))[i], changes).sum(axis=1)
    time = by_step @ np.arange(len(by_step)) if by_step.sum() > 1 - 1e-9 else np.inf
    assert chain.run_length(history=contexts[i]) == pytest.approx(time)


@given(seeds, orders, kinds)
def test_absorption_from_initial_equals_the_sum_over_paths(seed, order, kind):
    rng = np.random.default_rng(seed)
    tensor = random_tensor(rng, 4, order, kind)
    initial = rng.dirichlet(np.ones(4**order)).reshape((4,) * order)
    contexts, matrix, start = as_matrix(tensor, initial)
    stops = np.isin(contexts, [1, 2])
    early, width = stops.any(axis=1), contexts.shape[1]
    later = first_arrivals(matrix, start * ~early, stops[:, -1])
    answer = MarkovChain(tensor, initial if order else None).absorption([1, 2])
    for state in (1, 2):
        opens = early & (contexts[np.arange(len(contexts)), stops.argmax(axis=1)] == state)
        by_step = later[:, contexts[:, -1] == state].sum(axis=1)
        chance = start @ opens + by_step.sum()
        steps = (start * opens) @ stops.argmax(axis=1) + by_step @ (np.arange(3000) + width - 1)
        assert answer["probability"].sel(outcome=state) == pytest.approx(chance)
        if chance:
            assert answer["steps"].sel(outcome=state) == pytest.approx(steps / chance)
    assert answer["probability"].sum() == pytest.approx(1)


@given(seeds, st.integers(1, 3), kinds)
def test_classes_and_periods_equal_those_from_powers(seed, order, kind):
    chain, tensor, _ = random_chain(seed, order, kind)
    contexts, matrix = dense(tensor)
    n, powers = len(matrix), [matrix > 0]
    for _ in range(3 * n):
        powers.append(powers[-1] @ powers[0])
    reach = np.any(powers, axis=0) | np.eye(n, dtype=bool)
    expected = {
        (
            tuple(contexts[j] for j in np.flatnonzero(reach[i] & reach[:, i])),
            bool((reach[i] <= reach[:, i]).all()),
            gcd(*(k for k, power in enumerate(powers, 1) if power[i, i])),
        )
        for i in range(n)
    }
    table = chain.classes()
    members = table["contexts"] if order > 1 else [tuple(zip(s)) for s in table["states"]]
    assert set(zip(members, table["closed"], table["period"], strict=True)) == expected


def test_run_length_above_order_1_is_the_mean_of_simulated_runs():
    chain = MarkovChain(random_tensor(np.random.default_rng(2), 3, 2))
    codes = chain.simulate(10**6, random_seed=0).codes
    runs = np.bincount(codes[1:][np.diff(codes) != 0])
    assert_allclose(chain.run_length(), np.bincount(codes) / runs, rtol=0.01)
    assert_allclose(MarkovChain([[0.75, 0.25], [0, 1]]).run_length(), [4, np.inf])


@given(seeds, kinds)
def test_each_draw_of_a_mixture_has_its_own_classes(seed, kind):
    chain, tensors, weights = random_mixture(seed, 1, kind)
    limits = np.array([[limit(matrix) for matrix in draw] for draw in tensors])
    expected = np.einsum("dk,dkij->dj", weights, limits) / 3
    assert_allclose(chain.stationary()[0], expected, atol=1e-12)
    chances = [[MarkovChain(m).hitting_probability(1) for m in draw] for draw in tensors]
    assert_allclose(chain.hitting_probability(1)[0], np.einsum("dk,dki->di", weights, chances))


def test_a_history_tells_a_mixture_its_component():
    chain, tensors, weights = random_mixture(5, 1, n_draws=1)
    shares = weights[0] * tensors[0, :, 0, 2] * tensors[0, :, 2, 1]
    expected = shares @ [limit(matrix)[1] for matrix in tensors[0]] / shares.sum()
    assert_allclose(chain.stationary(history=[0, 2, 1]), expected)


def test_quantiles_of_a_hitting_time_may_be_infinite():
    chain, tensors, _ = random_mixture(0, 1, n_components=1, m=2)
    tensors[:, 0, 0] = [[0.5, 0.5], [0.75, 0.25], [1, 0]]
    times = chain.hitting_time(1, quantiles=[0.1, 0.5, 0.9])
    assert_allclose(times.sel(state=0), [2, 4, np.inf])


def test_a_chain_that_rarely_moves_loses_no_digits():
    chain = MarkovChain([[1, 1e-18], [3e-18, 1]])
    assert_allclose(chain.stationary(), [0.75, 0.25], rtol=1e-14)
    assert chain.hitting_time(1)[0] == pytest.approx(1e18)


@pytest.mark.parametrize("up", [0.1, 0.9])
def test_a_long_biased_walk_has_its_geometric_law(up):
    n = 1200
    matrix = up * np.eye(n, k=1) + (1 - up) * np.eye(n, k=-1)
    matrix[0, 0], matrix[-1, -1] = 1 - up, up
    shares = MarkovChain(matrix).stationary().values[:: 1 if up < 0.5 else -1]
    assert_allclose(shares[:100], 8 / 9 * 9.0 ** -np.arange(100), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("kind", ["dense", "sparse", "periodic", "reducible"])
def test_iteration_agrees_with_elimination(monkeypatch, kind):
    chain = MarkovChain(random_tensor(np.random.default_rng(1), 4, 4, kind))

    def answers():
        return [
            *chain.stationary().values,
            *chain.hitting_time(3).values,
            *chain.hitting_probability(2).values,
            *chain.absorption([2, 3]).to_dataarray().values.ravel(),
        ]

    eliminated = answers()
    for name in ("ALWAYS_ELIMINATE", "ELIMINATION_BUDGET", "MAX_ELIMINATED"):
        monkeypatch.setattr(linear, name, 0)
    assert_allclose(answers(), eliminated, rtol=1e-8, atol=1e-11)


def test_outcomes_can_be_sets_but_may_not_overlap():
    chain = MarkovChain([0.1, 0.2, 0.3, 0.4], states="abcd")
    answer = chain.absorption({"low": ["a", "b"], "high": "c"})
    assert_allclose(answer["probability"], [0.5, 0.5, 0])
    with pytest.raises(InputError, match="'b' is in two outcomes"):
        chain.absorption({"low": ["a", "b"], "high": ["b"]})
    with pytest.raises(InputError, match="not one of the states"):
        chain.hitting_time("ab")
