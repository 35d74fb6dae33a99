"""The prior of a model that states none, against a plain recursion, refits and the truth."""

from collections import Counter
from functools import cache
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import beta, gammaln

import bayesmc as bmc
from bayesmc.inference.draws import Draws
from bayesmc.inference.graph import dirichlet_priors
from benchmarks.calibration_default import coverage

RELEASES = [f"Release {letter}" for letter in "ABCDE"]
texts = st.text("abc", min_size=6, max_size=40).filter(lambda text: len(set(text)) == 3)


def plain_prior(steps, scale):
    """The rule, one context at a time, from a Counter of contexts with their next state last."""
    depth = len(scale) - 1

    @cache
    def counts(context):
        if len(context) == depth:
            return np.array([steps[context + state] for state in "abc"], dtype=float)
        return sum(sent(older + context) for older in "abc")

    def sent(context):
        strength = scale[len(context)]
        return counts(context) * (strength + 1) / (counts(context).sum() + strength)

    def prior(context):
        if not context:
            return np.full(3, scale[0])
        others, strength = (
            prior(context[1:]) + counts(context[1:]) - sent(context),
            scale[len(context)],
        )
        return others * strength / (strength + others.sum() + 1)

    return lambda context: prior(context) + counts(context)


@given(texts, st.integers(0, 3))
def test_rows_follow_the_rule_and_loo_equals_refits_at_the_same_strengths(text, order):
    post = bmc.MC(order).sample(text, draws=2, random_seed=0)
    steps = Counter(text[i : i + order + 1] for i in range(len(text) - order))
    scale, contexts = post.predictor.estimator.scale, list(product("abc", repeat=order))
    rows = np.array([plain_prior(steps, scale)("".join(context)) for context in contexts])
    assert_allclose(post.predict_many(contexts), rows / rows.sum(axis=1, keepdims=True), atol=1e-9)
    elpd = 0
    for step, n in steps.items():
        row = plain_prior(steps - Counter([step]), scale)(step[:-1])
        elpd += n * np.log(row["abc".index(step[-1])] / row.sum())
    assert post.loo().elpd == pytest.approx(elpd, rel=1e-6)


def test_loo_is_close_to_refits_that_choose_their_strengths_again(wind):
    counts, elpd = bmc.MC(2).count(wind), 0
    for cell, n in zip(counts.cells, counts.count, strict=True):
        less = counts.count - (counts.cells == cell).all(axis=1)
        rest = bmc.Counts.from_cells(counts.cells, less, counts.space, counts.keys)
        elpd += n * np.log(bmc.MC(2).sample(rest).predictor.mean_probs(cell[None, :2])[0, cell[2]])
    # Each of the three strengths may cost about one.
    assert 0 < bmc.MC(2).sample(wind).loo().elpd - elpd < 3


def test_no_other_strengths_do_much_better(wind):
    estimator = bmc.MC(3).estimator(counts := bmc.MC(3).count(wind))

    def elpd(scale):
        return (
            counts.count @ estimator.scaled(scale).predictor(Draws("exact", (1, 1))).pointwise.loo
        )

    best = np.array(estimator.scaled().scale)
    others = best * np.exp(np.random.default_rng(0).normal(size=(50, 4)))
    assert max(elpd(tuple(scale)) for scale in others) < elpd(tuple(best)) + 1


def test_koeberg_gives_the_known_loo(wind):
    found = [bmc.MC(order).sample(wind, condition_on=14).loo().elpd for order in range(1, 5)]
    assert found == pytest.approx([-425.3, -408.9, -409.0, -409.3], abs=0.15)


@pytest.mark.parametrize(
    ("order", "states", "concentration", "length"),
    [(1, 4, 1, 300), (1, 20, 0.1, 1000), (2, 5, 0.3, 500), (3, 3, 1, 300)],
)
def test_intervals_cover_the_truth(order, states, concentration, length):
    assert 0.85 < coverage(order, states, concentration, length, runs=40) < 0.95


def test_the_fit_and_its_pymc_model_stay_flat_and_the_posterior_s_does_not(wind):
    for family in (bmc.MC, bmc.MTD, bmc.JPD):
        assert family(2).fit(wind).bic == family(2, concentration=1).fit(wind).bic
        assert (dirichlet_priors(family(2).to_pymc(wind))["transition"] == 1).all()
    post = bmc.MC(1).sample(wind)
    rows = dirichlet_priors(post.to_pymc())["transition"] + post.counts.dense()
    assert_allclose(post.predict_many([[1], [2], [3], [4]]), rows / rows.sum(axis=1, keepdims=True))
    assert "prior: each row centred" in repr(post)
    assert "concentration of 1" in bmc.MC(1, concentration=1).sample(wind).prior


def test_nuts_draws_the_same_posterior_as_the_closed_form(wind):
    exact, nuts = (bmc.MC(2).sample(wind, method=m, random_seed=1) for m in ("exact", "nuts"))
    means = [post.params["transition"].mean(("chain", "draw")) for post in (exact, nuts)]
    assert nuts.converged
    assert_allclose(*means, atol=0.025)


def test_a_fit_gives_an_unseen_context_the_row_of_its_longest_suffix():
    fit = bmc.MC(3).fit("aaabaabbaaabcb")
    assert_allclose(fit.predict("cab"), [1 / 3, 1 / 3, 1 / 3])  # ab is followed by a, b and c
    assert_allclose(fit.predict("cca"), [1 / 2, 1 / 2, 0])
    assert fit.score("cabc") == pytest.approx(np.log(1 / 3))


def test_two_classes_that_never_meet_stay_apart():
    rng = np.random.default_rng(0)
    fit = bmc.MC(2).fit([list(rng.choice(list(own), 12)) for own in ("abc", "xyz")])
    table = fit.markov_chain.classes()
    assert {set(states) <= set("abc") for states in table["states"][table["closed"]]} == {
        True,
        False,
    }
    for path in fit.simulate(30, n=300, random_seed=0).to_lists():
        assert set(path) <= set("abc") or set(path) <= set("xyz")


def test_groups_are_centred_on_their_pooled_row_unless_kept_apart():
    frame = pd.DataFrame([list("ab" * 10)] * 20 + [list("b" * 19 + "a")])
    data = bmc.read(frame.assign(g=[*"xy" * 10, "rare"]), columns="0:19")
    centred, apart = (bmc.MC(1, by="g", pooling=p).sample(data) for p in (None, "none"))
    assert centred.predict_many(["a"], g="rare").sel(state="b") > 0.7
    # Kept apart, the rare group's prior owes nothing to the other groups' counts.
    others_changed = bmc.read(
        frame.assign(g=[*"xy" * 10, "rare"]).replace({0: {"a": "b"}}), columns="0:19"
    )
    scale = apart.predictor.estimator.scale
    moved = apart.model.estimator(apart.model.count(others_changed)).scaled(scale)
    rare = np.array([[0, 0], [0, 1]])
    assert_allclose(moved.row_prior.at(rare), apart.predictor.prior.at(rare))


def test_leaving_out_a_sequence_rebuilds_the_prior_without_it():
    data = bmc.Sequences(np.random.default_rng(0).choice(3, (6, 12), p=[0.6, 0.3, 0.1]))
    expected = 0
    for number, path in enumerate(data.to_lists()):
        rest = bmc.MC(1).sample(data.take(np.delete(np.arange(6), number)))
        rows = dirichlet_priors(rest.to_pymc())["transition"] + rest.counts.dense()
        for a, b in pairwise(path):
            expected += np.log(rows[a, b] / rows[a].sum())
            rows[a, b] += 1
    table = bmc.compare(data, "MC1", leave_out="sequence").table
    assert table["elpd_loo"].item() == pytest.approx(expected)
    assert table["loo_method"].item() == "6-fold"


@pytest.mark.parametrize("family", [bmc.MTD, bmc.MTDg])
def test_gibbs_is_exact_against_a_sum_over_every_deal(family):
    text, alpha = "aabcabbca", 0.09
    steps = [["abc".index(s) for s in text[i : i + 3]] for i in range(len(text) - 2)]

    def evidence(steps):
        total = 0
        for deal in product((0, 1), repeat=len(steps)):
            rows = np.zeros((2, 3, 3))
            for lag, step in zip(deal, steps, strict=True):
                rows[lag * (family is bmc.MTDg), step[1 - lag], step[2]] += 1
            logs = (gammaln(rows + alpha) - gammaln(alpha)).sum()
            logs -= (gammaln(rows.sum(axis=2) + 3 * alpha) - gammaln(3 * alpha)).sum()
            total += np.exp(logs) * beta(1 + sum(deal), 1 + len(deal) - sum(deal))
        return total

    post = family(2, concentration=alpha).sample(text, random_seed=1)
    assert (post.method, post.converged) == ("gibbs", True)
    whole = evidence(steps)
    elpd = sum(np.log(whole / evidence(steps[:i] + steps[i + 1 :])) for i in range(len(steps)))
    assert post.loo().elpd == pytest.approx(elpd, abs=0.1)
    following = [evidence([*steps, [0, 1, state]]) / whole for state in range(3)]
    assert_allclose(post.predict_many(["ab"])[0], following, atol=0.02)


def test_nuts_stays_the_default_where_it_is_quick_and_is_there_on_request(wind):
    assert bmc.MTD(2).sample(wind, 200).method == "nuts"
    assert bmc.MTD(2, concentration=0.09).sample(wind, 200, method="nuts").method == "nuts"


@pytest.fixture(scope="module")
def sepsis(real_data):
    return bmc.read(
        real_data / "sepsis_events.csv", state="activity", id="case_id", time="timestamp"
    )


@pytest.mark.parametrize(
    "model", [bmc.MC(1), bmc.MC(2), bmc.MC(3), bmc.MTD(2), bmc.JPD(2)], ids=repr
)
def test_sepsis_releases_are_as_observed(sepsis, model):
    chain = model.sample(sepsis, random_seed=1).markov_chain.thinned(200)
    chances = chain.absorption(RELEASES)["probability"].mean(("chain", "draw"))
    assert_allclose(chances, [0.639, 0.0533, 0.0238, 0.0229, 0.0057, 0.2552], atol=0.02)


def test_few_simulated_sepsis_cases_are_released_twice(sepsis):
    cases = bmc.MC(3).sample(sepsis, random_seed=1).simulate(n=2000, random_seed=1).to_lists()
    assert np.mean([sum(state in RELEASES for state in case) > 1 for case in cases]) < 0.03


def test_sepsis_is_predicted_as_well_as_by_backoff(sepsis):
    order = np.argsort(sepsis.times[sepsis.offsets[:-1]], kind="stable")
    post = bmc.MC(4).sample(sepsis.take(order[:735]))
    assert post.score(sepsis.take(order[735:])) == pytest.approx(-0.997, abs=0.005)


@pytest.mark.parametrize("model", [bmc.MC(3), bmc.Backoff(3)], ids=repr)
@pytest.mark.filterwarnings("ignore::bayesmc.ConvergenceWarning")
def test_no_draw_calls_an_unseen_step_impossible(model):
    post = model.sample("abcd" * 100, 50, tune=50, random_seed=0)
    assert np.isfinite(post.log_prob("abcddcba")).all()
