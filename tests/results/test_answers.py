"""Tables, run lengths, removal effects, surprise and accuracy, against independent counting."""

from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, spearmanr

import bayesmc as bmc
from bayesmc.models.names import as_model

ROWS = np.array([[0.7, 0.2, 0.1], [0.2, 0.5, 0.3], [0.4, 0.1, 0.5]])
CHAIN = bmc.MarkovChain(ROWS, states=list("abc"))


def panel(n=40):
    data = CHAIN.simulate(8, n, random_seed=0)
    return data.replace(per_sequence={"site": np.resize(["north", "south"], n)})


def test_a_tables_intervals_are_those_of_the_beta_distribution():
    post = bmc.MC(1, concentration=1).sample("aaabababbba", 20_000, random_seed=0)
    table = post.transition_table()
    assert table.index.names == ["context", "to_state"]
    assert table["count"].tolist() == [2, 3, 3, 2]
    np.testing.assert_allclose(table.loc[("a", "b"), "mean"], 4 / 7)
    ends = table.loc[("a", "b"), ["lower", "upper"]]
    np.testing.assert_allclose(ends, beta(4, 3).ppf([0.05, 0.95]), atol=0.005)
    half = post.transition_table(prob=0.5).loc[("a", "b"), "lower"]
    assert half == pytest.approx(beta(4, 3).ppf(0.25), abs=0.005)


def test_a_table_has_a_real_column_for_each_group():
    fit = bmc.MC(2, by="site").fit(data := panel())
    table = fit.transition_table()
    assert list(table) == ["site", "count", "mean"]
    assert table["count"].sum() == fit.n_obs
    north = data.to_lists()[::2]
    found = fit.transition_table(site="north").loc["a, a"]
    follow = [one[t + 2] for one in north for t in range(6) if one[t : t + 2] == ["a", "a"]]
    assert found["count"].tolist() == [follow.count(state) for state in "abc"]
    np.testing.assert_allclose(found["mean"], fit.predict("aa", site="north"))


def test_a_table_averages_over_the_covariates_that_are_not_given():
    post = bmc.MC(1, covariates="site").sample(panel(), 300, tune=300, random_seed=0)
    both = [post.transition_table(site=site).loc["a"] for site in ("north", "south")]
    expected = np.average([t["mean"] for t in both], 0, [t["count"].sum() for t in both])
    np.testing.assert_allclose(post.transition_table().loc["a", "mean"], expected)


def test_a_tables_intervals_widen_when_people_differ():
    people = [list("a" * 30 + "b")] * 10 + [list("ab" * 15)] * 10
    own = bmc.MC(1).sample(bmc.Counts(people, 1), random_seed=0).transition_table()
    wide = bmc.MC(1).sample(people, random_seed=0).transition_table()
    assert (wide["upper"] - wide["lower"]).iloc[0] > 2 * (own["upper"] - own["lower"]).iloc[0]


def test_first_order_runs_are_geometric():
    np.testing.assert_allclose(CHAIN.run_lengths("b", 5), 0.5 ** np.arange(1, 6))


@pytest.mark.parametrize("name", ["MC3", "MC1(covariates='log(duration)')", "HMM2"])
@pytest.mark.parametrize("markers", [False, True])
def test_run_lengths_are_those_of_simulation(name, markers):
    data = bmc.Sequences(panel(200), start=markers, end=markers)
    fit = as_model(name).fit(data)
    drawn = (
        fit.simulate(n=30_000, random_seed=0) if markers else fit.simulate(300_000, random_seed=0)
    )
    runs = [
        len(list(run)) for one in drawn.to_lists() for state, run in groupby(one) if state == "a"
    ]
    shares = np.bincount(runs, minlength=7)[1:7] / len(runs)
    np.testing.assert_allclose(fit.markov_chain.run_lengths("a", 6), shares, atol=0.008)


def test_observed_runs_allow_for_those_that_are_cut_off():
    short = CHAIN.simulate(4, 40_000, random_seed=0)
    table = bmc.MC(1).fit(short).run_lengths("a", 4, short)
    np.testing.assert_allclose(table["observed"][:3], 0.3 * 0.7 ** np.arange(3), atol=0.01)
    assert np.isnan(table["observed"][4])


@given(st.integers(0, 1000), st.integers(1, 2))
def test_removal_effects_are_those_of_solving_without_the_state(seed, order):
    rng = np.random.default_rng(seed)
    visits = [[*rng.choice(list("xyz"), rng.integers(1, 5)), *["sale"][: n % 2]] for n in range(40)]
    fit = bmc.MC(order).fit(bmc.Sequences(visits, start=True, end=True))
    rows = {}

    def converts(removed):
        mass, total = {(): 1.0}, 0.0
        for _ in range(120):
            onward = {}
            for past, share in mass.items():
                if past not in rows:
                    rows[past] = fit.predict(list(past)).to_series()
                total += share * rows[past]["sale"]
                for state in set("xyz") - {removed}:
                    if chance := rows[past][state]:
                        key = (*past, state)[-order:]
                        onward[key] = onward.get(key, 0) + share * chance
            mass = onward
        return total

    expected = [1 - converts(state) / converts(None) for state in "xyz"]
    found = fit.markov_chain.removal_effects("sale")
    assert found["state"].values.tolist() == list("xyz")
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_removal_effects_have_draws_and_refuse_a_target_that_is_never_reached():
    visits = bmc.Sequences([["ad", "sale"], ["mail", "sale"], ["mail"]] * 9, start=True, end=True)
    effects = bmc.MC(1).sample(visits, random_seed=0).markov_chain.removal_effects("sale")
    assert effects.dims == ("chain", "draw", "state")
    np.testing.assert_allclose(effects.mean(("chain", "draw")), 0.5, atol=0.03)
    with pytest.raises(bmc.InputError, match="never reaches"):
        bmc.MarkovChain([[1, 0], [0, 1]], [1, 0]).removal_effects(1)


def test_surprise_does_not_follow_the_length_and_finds_what_was_planted():
    rng = np.random.default_rng(0)
    whole = CHAIN.simulate(200, 2000, random_seed=0).to_lists()
    usual = [one[: rng.integers(3, 200)] for one in whole]
    fit = bmc.MC(1).fit(usual)
    found = fit.surprise([*usual, list("acb" * 6), ["a"]])
    assert abs(found[:-2].mean()) < 0.05
    assert 0.85 < found[:-2].std() < 1.05
    assert abs(spearmanr(found[:-2], found["n_obs"][:-2]).statistic) < 0.06
    assert found.argmax("sequence") == 2000
    assert np.isnan(found[-1])


@pytest.mark.parametrize(
    "name", ["MC2", "MTD2", "MC1(by='site')", "HMM2", "HMM2(order=1)", "MC1(gaps='sum')"]
)
@pytest.mark.parametrize(("top", "steps"), [(1, 1), (2, 1), (1, 2)])
def test_accuracy_is_that_of_ranking_each_prediction(name, top, steps):
    fit, test = as_model(name).fit(panel(400)), panel(400).take(np.arange(6))
    hits = []
    for one, site in zip(test.to_lists(), test.per_sequence["site"], strict=True):
        for t in range(2, 9 - steps):
            probs = fit.predict(one[:t], steps, **({"site": site} if "site" in name else {}))
            hits.append(one[t + steps - 1] in probs.to_series().nlargest(top))
    assert fit.accuracy(test, top, steps, condition_on=2) == pytest.approx(np.mean(hits))


def test_tied_states_share_the_last_places():
    assert bmc.MC(0).fit("abcd").accuracy("ab", top=3) == 0.75


def test_a_comparison_has_the_held_out_accuracy():
    data = pd.Series(list("aab" * 100))
    table = bmc.compare(data, ["MC0", "MC2"], holdout=0.3, posterior=False).table
    np.testing.assert_allclose(table["holdout_accuracy"], [2 / 3, 1], atol=0.01)
    table = bmc.compare(data, ["MC0"], holdout=0.3, top=2, posterior=False).table
    assert table["holdout_accuracy"].item() == 1


def test_a_long_memory_does_not_excuse_the_sequences_that_it_learnt_by_heart():
    rng = np.random.default_rng(0)
    stock = [rng.choice(list("abcdefgh"), 12).tolist() for _ in range(6)]
    spliced = [*stock[0][:8], *stock[1][8:]]
    post = bmc.MC(5).sample([*stock * 30, spliced], random_seed=0)
    found = post.surprise()
    assert found[-1] > 3 > found[:-1].max()
    assert post.surprise([spliced]) < 3, "as new data, it is judged by a model that has seen it"
