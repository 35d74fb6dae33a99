import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import chisquare

from bayesmc import InputError, MarkovChain
from bayesmc.chain import simulation
from tests.chain.enumeration import (
    every_path,
    kinds,
    laws,
    matching,
    random_chain,
    random_mixture,
    random_tensor,
    seeds,
    some_evidence,
)

orders = st.integers(0, 3)
LENGTH = 7


def assert_drawn_from(sequences, paths, chances):
    m, length = paths.max() + 1, paths.shape[1]
    numbers = sequences.codes.reshape(-1, length) @ m ** np.arange(length)[::-1]
    seen = np.bincount(numbers, minlength=len(paths))
    assert not seen[chances == 0].any()
    if (chances > 0).sum() > 1:
        expected = chances[chances > 0] / chances.sum() * seen.sum()
        assert chisquare(seen[chances > 0], expected).pvalue > 1e-4


@given(seeds, orders, kinds)
def test_marginals_decode_and_log_prob_equal_enumeration(seed, order, kind):
    chain, tensor, initial = random_chain(seed, order, kind)
    paths, chances = every_path(tensor, initial, LENGTH)
    assert_allclose(chain.marginals(LENGTH), laws(paths, chances), atol=1e-12)
    assert_allclose(np.exp(chain.log_prob(paths)), chances, atol=1e-14)

    evidence = some_evidence(np.random.default_rng(seed), paths, chances)
    kept = chances * matching(paths, evidence)
    assert_allclose(chain.marginals(LENGTH, given=evidence), laws(paths, kept), atol=1e-12)
    best = chain.decode(LENGTH, given=evidence)
    assert kept[(paths == best).all(axis=1)] == pytest.approx(kept.max())
    partial = [evidence.get(t) for t in range(LENGTH)]
    assert np.exp(chain.log_prob([partial, best])[0]) == pytest.approx(kept.sum())


@given(seeds, orders, kinds)
def test_completion_of_many_sequences_equals_enumeration(seed, order, kind):
    chain, tensor, initial = random_chain(seed, order, kind)
    paths, chances = every_path(tensor, initial, LENGTH)
    rng = np.random.default_rng(seed)
    evidence = [some_evidence(rng, paths, chances) for _ in range(4)]
    whole = paths[chances.argmax()].tolist()
    done = chain.complete([*([e.get(t) for t in range(LENGTH)] for e in evidence), whole])
    assert done.to_lists()[-1] == whole
    for number, known in enumerate(evidence):
        kept = chances * matching(paths, known)
        assert kept[(paths == done.to_lists()[number]).all(axis=1)] == pytest.approx(kept.max())
        for t in set(range(LENGTH)) - set(known):
            assert_allclose(done.probabilities.loc[number, t], laws(paths, kept)[t], atol=1e-12)


@given(seeds, orders, kinds, st.integers(0, 4))
def test_predictions_equal_enumeration_from_any_history(seed, order, kind, n_known):
    chain, tensor, initial = random_chain(seed, order, kind)
    paths, chances = every_path(tensor, initial, LENGTH)
    rng = np.random.default_rng(seed)
    history = [s if rng.random() < 0.8 else None for s in paths[chances.argmax(), :n_known]]
    known = {t: s for t, s in enumerate(history) if s is not None}
    expected = laws(paths, chances * matching(paths, known))[n_known:]
    assert_allclose(chain.predict(history, steps=3), expected[2], atol=1e-12)
    assert_allclose(chain.forecast(history, 3)["probability"], expected[:3], atol=1e-12)


@pytest.mark.parametrize("order", range(4))
@pytest.mark.parametrize("kind", ["dense", "periodic", "reducible"])
def test_simulated_paths_have_the_enumerated_law(order, kind):
    chain, tensor, initial = random_chain(order, order, kind)
    paths, chances = every_path(tensor, initial, 5)
    assert_drawn_from(chain.simulate(5, n=100_000, random_seed=1), paths, chances)
    evidence = {3: int(paths[chances.argmax(), 3])}
    drawn = chain.simulate(5, n=50_000, given=evidence, random_seed=1)
    assert_drawn_from(drawn, paths, chances * matching(paths, evidence))


@pytest.mark.parametrize("n", [1, 300])
def test_cached_rows_give_the_path_that_a_whole_table_gives(monkeypatch, n):
    chain = MarkovChain(random_tensor(np.random.default_rng(0), 3, 5, "sparse"))
    from_table = chain.simulate(3000 // n, n, random_seed=3)
    monkeypatch.setattr(simulation, "MAX_TABLE", 700)
    assert chain.simulate(3000 // n, n, random_seed=3).to_lists() == from_table.to_lists()
    assert chain.simulate(3000 // n, n, random_seed=4).to_lists() != from_table.to_lists()


@given(seeds, st.integers(0, 2))
def test_a_matrix_per_position_equals_enumeration(seed, order):
    rng = np.random.default_rng(seed)
    tensors = [random_tensor(rng, 2, order) for _ in range(5 - order)]
    chain = MarkovChain.by_position(tensors)
    paths, chances = every_path(tensors, np.full((2,) * order, 0.5**order), 5)
    evidence = some_evidence(rng, paths, chances)
    expected = laws(paths, chances * matching(paths, evidence))
    assert_allclose(chain.marginals(5, given=evidence), expected)
    assert_allclose(np.exp(chain.log_prob(paths)), chances)
    expected = laws(paths, chances * matching(paths, {0: 1, 1: 0, 2: 1}))[4]
    assert_allclose(chain.predict([1, 0, 1], steps=2), expected)
    assert_drawn_from(chain.simulate(5, 20_000, random_seed=seed), paths, chances)


def test_a_matrix_per_position_has_a_last_position_and_no_long_run():
    chain = MarkovChain.by_position([np.eye(2)] * 2)
    for question in (chain.simulate, chain.marginals, chain.decode):
        with pytest.raises(InputError, match="up to 3 positions"):
            question(4)
    with pytest.raises(InputError, match="no long run"):
        chain.stationary()


@given(seeds, st.integers(1, 2), st.sampled_from(["dense", "sparse"]))
def test_evidence_reweights_components_and_draws(seed, order, kind):
    chain, tensors, weights = random_mixture(seed, order, kind)
    initial = np.full((3,) * order, 3.0**-order)
    paths = every_path(tensors[0, 0], initial, 5)[0]
    joint = np.array([[every_path(t, initial, 5)[1] for t in draw] for draw in tensors])
    joint *= weights[..., None]
    evidence = some_evidence(np.random.default_rng(seed), paths, joint[0].sum(axis=0))
    joint *= matching(paths, evidence)
    per_draw = joint.sum(axis=1)
    shares = per_draw.sum(axis=1) / per_draw.sum()

    answer = chain.marginals(5, given=evidence)
    assert answer.dims == ("chain", "draw", "time", "state")
    assert_allclose(answer["weight"][0], shares)
    assert answer.attrs["effective_draws"] == pytest.approx(1 / (shares**2).sum())
    for draw in np.flatnonzero(shares):
        assert_allclose(answer[0, draw], laws(paths, per_draw[draw]), atol=1e-12)
    overall = chain.marginals(5, given=evidence, average=True)
    assert_allclose(overall, laws(paths, per_draw.sum(axis=0)), atol=1e-12)
    plain = chain.marginals(5, given=evidence, average=True, reweight=False)
    assert_allclose(plain, answer.mean(["chain", "draw"]), atol=1e-12)

    table = chain.decode(5, given=evidence)
    assert table["share"].sum() == pytest.approx(1)
    assert table["draws"].sum() == (shares > 0).sum()
    found = np.array([(paths == path).all(axis=1).argmax() for path in table["path"]])
    assert_allclose(joint[:, :, found].max(axis=(1, 2)), joint.max(axis=(1, 2)))


def test_each_simulated_sequence_keeps_one_draw_and_one_component():
    chain, tensors, weights = random_mixture(1, 1, m=2)
    each = np.array([[every_path(t, np.full(2, 0.5), 5)[1] for t in draw] for draw in tensors])
    paths, chances = every_path(tensors[0, 0], np.full(2, 0.5), 5)[0], np.tensordot(weights, each)
    assert_drawn_from(chain.simulate(5, 200_000, random_seed=0), paths, chances)
    evidence = {0: 1, 2: 1}
    drawn = chain.simulate(5, 200_000, given=evidence, random_seed=0)
    assert_drawn_from(drawn, paths, chances * matching(paths, evidence))


def test_forecast_gives_the_smallest_set_that_holds_the_probability():
    forecast = MarkovChain([0.2, 0.5, 0.3], states="abc").forecast([], 2, prob=0.8)
    assert forecast["smallest_set"].values.tolist() == [("b", "c")] * 2
    assert forecast["in_set"].sel(step=1).values.tolist() == [False, True, True]
    assert forecast["most_likely"].values.tolist() == ["b", "b"]
    assert_allclose(forecast["coverage"], 0.8)


def test_impossible_evidence_names_its_position():
    chain = MarkovChain([[0.5, 0.5], [0, 1]], states=["well", "dead"])
    for question in (chain.marginals, chain.decode, chain.simulate):
        with pytest.raises(InputError, match="'well' at position 7"):
            question(20, given={1: "well", 3: "dead", 7: "well", 12: "well"})
    with pytest.raises(InputError, match=r"Sequence 1 .* position 2"):
        chain.complete([["well", None], ["dead", None, "well"]])


def test_evidence_on_the_opening_replaces_initial():
    chain = MarkovChain([[0.9, 0.1], [0.5, 0.5]], initial=[1, 0])
    assert_allclose(chain.marginals(2, given={0: 1}), [[0, 1], [0.5, 0.5]])
    assert chain.simulate(1, given=[1]).to_lists() == [[1]]
    assert chain.log_prob([1, 1]) == -np.inf


def test_a_million_steps_complete_without_underflow():
    matrix = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.3, 0.3, 0.4]])
    chain = MarkovChain(matrix)
    data = chain.simulate(10**6 + 1, random_seed=0)
    codes = data.codes.copy()
    codes[1::2] = -1
    done = chain.complete(data.replace(codes=codes))
    bridges = matrix[codes[:-1:2]] * matrix.T[codes[2::2]]
    assert_allclose(done.probabilities, bridges / bridges.sum(axis=1, keepdims=True))
    assert_allclose(bridges[np.arange(len(bridges)), done.filled], bridges.max(axis=1))


def test_a_path_of_vanishing_probability_is_still_possible():
    chain = MarkovChain([[0.25, 0.25, 0.5], [0.25, 0.25, 0.5], [0, 0, 1]], initial=0)
    n = 10**6
    assert_allclose(chain.marginals(given={n: 1}).sel(time=n // 2), [0.5, 0.5, 0])
    assert chain.log_prob([0, *[None] * (n - 1), 1])[0] == pytest.approx((n + 1) * np.log(0.5))
    apart = MarkovChain(np.array([[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]]), initial=[1, 0, 0])
    assert_allclose(apart.marginals(given={5000: 0}).sel(time=10), [0.5, 0.5, 0])


def test_the_lectures_values(real_data):
    table = pd.read_csv(real_data / "grad_chain.csv", index_col="state")
    chain = MarkovChain(table.drop(columns="initial"), table["initial"])
    expected = [0.0139, 0.3863, 0.0170, 0.0054, 0.1041, 0.0843, 0.3889]
    assert_allclose(chain.marginals(50)[49], expected, atol=5e-5)
    expected = [0.00834, 0.23112, 0.01019, 0.00849, 0.18312, 0.16988, 0.38888]
    assert_allclose(chain.marginals(50, given={0: "GradSchool"})[49], expected, atol=5e-6)
    expected = [0.00155, 0.03393, 0.24774, 0.05807, 0.16134, 0.49737, 0]
    assert_allclose(chain.marginals(given={9: "Academia"})[4], expected, atol=5e-6)
    assert chain.decode(50) == ["Industry"] * 50
    assert chain.decode(100) == ["Industry"] + ["Dead"] * 99
    assert chain.stationary().sel(state="Dead") == 1


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (lambda c: c.marginals(), "Give the length"),
        (lambda c: c.marginals(3, given={3: 0}), "count from 0"),
        (lambda c: c.marginals(3, given={-1: 0}), "whole number"),
        (lambda c: c.marginals(3, given={1: "fog"}), "'fog' is not one of the states"),
        (lambda c: c.marginals(10**8), "limit"),
        (lambda c: c.simulate(10**6, n=10**6), "limit"),
        (lambda c: c.simulate(0), "length"),
        (lambda c: c.predict([0], steps=0), "steps"),
        (lambda c: c.forecast([0], 2, prob=90), "prob must"),
    ],
)
def test_bad_questions_are_refused(question, message):
    with pytest.raises(InputError, match=message):
        question(MarkovChain(np.eye(2)))
