from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesmc as bmc

series = st.text("abc", min_size=5, max_size=30)


def following(text, context, start):
    size = len(context)
    after = [text[t] for t in range(start, len(text)) if text[t - size : t] == context]
    return np.array([after.count(state) for state in "abc"])


@given(series, st.text("abc", max_size=3), st.sampled_from([1, 2.5]))
def test_predictions_are_the_mode_or_mean_of_the_counts_that_the_history_reaches(text, past, alpha):
    data, model = bmc.Sequences(text, states="abc"), bmc.MC(2, concentration=alpha)
    counts = following(text, past[-2:], 2)
    mode = counts + alpha - 1 if counts.any() else np.ones(3)
    np.testing.assert_allclose(model.fit(data).predict(list(past)), mode / mode.sum())
    mean = model.sample(data, random_seed=0).predict_many([list(past)])[0]
    np.testing.assert_allclose(mean, (counts + alpha) / (counts + alpha).sum())


@given(series)
def test_loo_equals_refitting_without_each_transition(text):
    pairs = [list(text[t : t + 2]) for t in range(len(text) - 1)]
    model = bmc.MC(1, concentration=[0.5, 1, 2])
    refits = [
        model.sample(bmc.Sequences(pairs[:i] + pairs[i + 1 :], states="abc")).score([pair])
        for i, pair in enumerate(pairs)
    ]
    assert model.sample(bmc.Sequences(text, states="abc")).loo().elpd == pytest.approx(sum(refits))


def test_an_array_prior_has_a_row_per_context_oldest_first():
    prior = np.arange(1, 9).reshape(4, 2)
    post = bmc.MC(2, concentration=prior).sample("aaab")
    np.testing.assert_allclose(post.predict_many(["aa", "ba"]), [[2 / 5, 3 / 5], [5 / 11, 6 / 11]])


def test_unseen_contexts_get_repeatable_draws_from_the_prior(wind):
    post = bmc.MC(6, concentration=1).sample(wind, random_seed=3)
    unseen = [1, 3, 1, 3, 1, 3]
    np.testing.assert_array_equal(post.predict(unseen), post.predict(unseen))
    np.testing.assert_allclose(post.predict(unseen).var(("chain", "draw")), 3 / 80, rtol=0.1)


def test_many_states_need_no_array_of_draws():
    post = bmc.MC(1).sample(np.random.default_rng(0).permutation(50_000) % 5000, random_seed=0)
    assert post.loo().elpd < 0
    with pytest.raises(bmc.InputError, match="800 GB"):
        post.summary()
    with pytest.raises(bmc.InputError, match="thinned"):
        post.markov_chain.marginals(5)


def test_each_group_has_the_matrix_of_its_own_data():
    frame = pd.DataFrame({"who": [1] * 5 + [2] * 4, "site": list("xxxxxyyyy")})
    data = bmc.read(frame.assign(state=list("aabab" + "bbab")), state="state", id="who")
    fit = bmc.MC(1, by="site").fit(data)
    assert fit.n_params == 4
    assert fit.log_likelihood == pytest.approx(
        sum(bmc.MC(1).fit(text).log_likelihood for text in ("aabab", "bbab"))
    )
    np.testing.assert_allclose(fit.predict_many(["b", "b"], site=["x", "y"]), [[1, 0], [0.5, 0.5]])


@pytest.mark.parametrize("markers", [False, True])
@pytest.mark.parametrize("zeros", [{}, {"absorbing": ["c"]}, {"forbidden": [("a", "c")]}])
def test_free_parameters_equal_the_rank_over_the_contexts_that_can_occur(zeros, markers):
    def possible(a, b):
        absorbed = a in zeros.get("absorbing", ()) and b not in (a, "<end>")
        return not absorbed and (a, b) not in zeros.get("forbidden", ())

    sources, targets = [*"abc", *["<start>"] * markers], [*"abc", *["<end>"] * markers]
    contexts = [
        (older, latest)
        for older, latest in product(sources, repeat=2)
        if possible(older, latest) and (latest != "<start>" or older == "<start>")
    ]
    contrasts = []
    for older, latest in contexts:
        first, *others = (j for j, state in enumerate(targets) if possible(latest, state))
        for j in others:
            contrast = np.zeros((2, len(sources), len(targets)))
            contrast[[0, 1], [sources.index(latest), sources.index(older)], j] = 1
            contrast[[0, 1], [sources.index(latest), sources.index(older)], first] = -1
            contrasts.append(contrast.ravel())
    data = bmc.Sequences("aabbabcc", start=markers, end=markers)
    assert bmc.MC(2, **zeros).fit(data).n_params == len(contrasts)
    assert bmc.JPD(2, **zeros).fit(data).n_params == np.linalg.matrix_rank(contrasts)


def test_a_history_with_a_start_marker_is_the_whole_case_so_far():
    cases = bmc.Sequences([list("ab"), list("b"), list("ab")], start=True, end=True)
    expected = [[2 / 3, 1 / 3, 0], [0, 1, 0], [0, 0, 1]]
    np.testing.assert_allclose(bmc.MC(2).fit(cases).predict_many([[], ["a"], ["b"]]), expected)


@pytest.mark.parametrize("table", [np.array, pd.DataFrame, pl.DataFrame])
def test_a_table_holds_a_history_in_each_row(table):
    fit, histories = bmc.MC(1).fit([0, 1, 1, 0, 1, 1, 1, 0, 0]), np.array([[1, 1], [1, 0], [0, 1]])
    expected = [[0.4, 0.6], [1 / 3, 2 / 3], [0.4, 0.6]]
    np.testing.assert_allclose(fit.predict_many(table(histories)), expected)
