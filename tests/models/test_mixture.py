from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesmc as bmc
from bayesmc.data.cells import Cells
from bayesmc.inference.draws import Draws
from bayesmc.models.names import as_model

STICKY = np.array([[0.9, 0.05, 0.05], [0.1, 0.8, 0.1], [0.1, 0.2, 0.7]])
CYCLING = np.array([[0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.7, 0.2, 0.1]])
TWO = bmc.Mixture(bmc.MC(1), components=2)


def panel(n, length=20):
    """The first 70% are sticky."""
    parts = [(STICKY, n * 7 // 10), (CYCLING, n * 3 // 10)]
    made = [bmc.MarkovChain(m).simulate(length, n=k, random_seed=k).to_lists() for m, k in parts]
    return made[0] + made[1]


def joint(fit, sequences):
    """P(sequence, component), one step at a time."""
    order, result = fit.model.order, np.tile(fit.params["weights"], (len(sequences), 1))
    for i, sequence in enumerate(sequences):
        for t in range(order, len(sequence)):
            window = sequence[t - order : t + 1]
            if None not in window:
                *lags, state = (fit.states.index(s) for s in window)
                context = np.array([[t] * len(fit.model.groups) + lags], dtype=int)
                result[i] *= [
                    fit.predictor.transition_probs(context, component=k)[0, 0, state]
                    for k in range(2)
                ]
    return result


@pytest.fixture(scope="module")
def posterior():
    return TWO.sample(panel(100), random_seed=1)


@given(
    st.lists(st.lists(st.sampled_from([0, 1, 2, None]), min_size=1, max_size=6), max_size=8),
    st.integers(0, 2),
    st.sampled_from([(), "position"]),
)
def test_likelihood_and_membership_equal_products_over_steps(extra, order, by):
    data = [*extra, [0, 1, 2, 2], [2, 2, 1, 0], *extra[:2]]
    fit = bmc.Mixture(bmc.MC(order, by=by, concentration=1.5), 2).fit(data)
    expected = joint(fit, data)
    assert fit.log_likelihood == pytest.approx(np.log(expected.sum(axis=1)).sum())
    assert_allclose(fit.membership(), expected / expected.sum(axis=1, keepdims=True))
    units = np.concatenate(fit.predictor.map_log_likelihood(Cells.of(fit.counts), np.copy))
    scored = np.unique(fit.counts.contexts[:, 0])
    assert_allclose(units[:, 0], np.log(expected.sum(axis=1))[scored], atol=1e-12)


def test_new_sequences_may_hold_new_contexts_or_nothing_to_score():
    fit = bmc.Mixture(bmc.MC(2, concentration=2), 2).fit([[0, 0, 0, 0, 1], [2, 2, 2, 2, 1]] * 3)
    new = [[1, 0, 0, 0, 2], [1], [2, 2, 2]]
    expected = joint(fit, new)
    assert_allclose(fit.membership(new), expected / expected.sum(axis=1, keepdims=True))
    assert fit.score(new) == pytest.approx(np.log(expected.sum(axis=1)).sum() / 4)
    assert_allclose(fit.membership([[1], [2]]), [fit.params["weights"]] * 2)


def test_a_simulated_mixture_of_chains_is_recovered():
    fit = TWO.fit(panel(2000))
    assert_allclose(fit.params["transition"], [STICKY, CYCLING], atol=0.02)
    assert_allclose(fit.params["weights"], [0.7, 0.3], atol=0.01)
    assert (fit.membership().argmax("component") == (np.arange(2000) >= 1400)).mean() > 0.99
    assert fit.n_params == 13


def test_a_simulated_mixture_of_bernoullis_is_recovered():
    rng = np.random.default_rng(0)
    truth = rng.beta(0.5, 0.5, (5, 40))
    pixels = rng.random((3000, 40)) < np.repeat(truth, [1000, 800, 600, 400, 200], axis=0)
    fit = bmc.Mixture(bmc.MC(0, by="position"), 5).fit(pixels.astype(int))
    assert_allclose(fit.params["transition"][..., 1], truth, atol=0.1)


def test_one_component_is_the_plain_chain():
    data = panel(20)
    one = bmc.Mixture("MC1", 1)
    assert one.fit(data).bic == pytest.approx(bmc.MC(1).fit(data).bic)
    draws = one.sample(data, random_seed=1).params["transition"].mean(("chain", "draw"))
    counts = bmc.Counts(data, 1).dense() + 1
    assert_allclose(draws[0], counts / counts.sum(axis=1, keepdims=True), atol=0.01)


def test_the_posterior_converges_around_the_truth(posterior):
    assert posterior.converged
    draws = posterior.params["transition"]
    error = (draws.mean(("chain", "draw")) - [STICKY, CYCLING]) / draws.std(("chain", "draw"))
    assert abs(error).max() < 3.5
    assert_allclose(posterior.membership(), TWO.fit(panel(100)).membership(), atol=0.15)


def test_loo_leaves_out_sequences_as_arviz_does(posterior):
    import arviz as az

    loo = posterior.loo()
    assert (loo.unit, loo.n_data_points) == ("sequence", 100)
    assert loo.elpd == pytest.approx(az.loo(posterior.idata).elpd, abs=0.05)


def test_switched_labels_are_put_back():
    fit = bmc.Mixture("MC1", 3).fit(panel(100) + [[0, 2, 1] * 5] * 20)
    orders = np.array(list(permutations(range(3))))
    switched = {name: value.values[orders] for name, value in fit.params.items()}
    back = fit.predictor.estimator.align(Draws("nuts", (1, 6), switched)).values
    assert all((back[name] == value.values).all() for name, value in fit.params.items())


def test_structural_zeros_hold_in_every_component():
    data = [list(word) for word in ("aaaab", "aabbb", "abccc", "bbbcc", "bcbcb")] * 6
    model = bmc.Mixture(bmc.MC(1, forbidden=[("a", "c")]), 2)
    for result in (model.fit(data), model.sample(data, random_seed=1)):
        assert not result.params["transition"].sel(context="a", to_state="c").any()
    with pytest.raises(bmc.InputError, match="rules out"):
        model.fit([*data, ["a", "c"]])


def test_logp_has_a_term_per_sequence_and_takes_weights_for_each():
    data = [*panel(10, 6), [0, 1, 1]]
    fit = TWO.fit(data)
    rows, weights = fit.params["transition"].values, fit.params["weights"].values
    each = np.random.default_rng(0).dirichlet([1, 1], len(data))
    for chosen in (weights, each):
        terms = TWO.logp(data, transition=rows, weights=chosen).eval(mode="FAST_COMPILE")
        assert_allclose(terms, np.log((joint(fit, data) / weights * chosen).sum(axis=1)))
    with pytest.raises(bmc.InputError, match="needs the shape"):
        TWO.logp(data, transition=rows[0], weights=weights)


@pytest.mark.slow
def test_the_pymc_model_serves_sampling_loo_and_prediction():
    import arviz as az
    import pymc as pm

    data = [*panel(50), [0, 1, 1]]
    with TWO.to_pymc(data):
        trace = pm.sample(initvals=TWO.initvals(data), random_seed=1, progressbar=False)
        pm.compute_log_likelihood(trace, progressbar=False)
        drawn = pm.sample_posterior_predictive(trace, progressbar=False).posterior_predictive
    assert az.loo(trace).elpd == pytest.approx(TWO.sample(data, random_seed=1).loo().elpd, abs=1)
    assert ((drawn["state"] < 0) == (trace.observed_data["state"] < 0)).all()


@pytest.mark.slow
@pytest.mark.parametrize("components", [2, 3])
@pytest.mark.parametrize(
    ("name", "columns"),
    [("vancouver_rain", "d1:d28"), ("mvad", "Jul.93:Jun.99"), ("sleep", "V1:V7")],
)
def test_real_panels_converge(real_data, name, columns, components, request):
    if (name, components) == ("mvad", 2):
        request.applymarker(pytest.mark.xfail(reason="NUTS seldom moves between its two modes"))
    data = bmc.read(real_data / f"{name}.csv", columns=columns)
    assert bmc.Mixture("MC1", components).sample(data, random_seed=1).converged


@pytest.mark.parametrize(
    "name",
    [
        "Mixture(MC0(by='position'),components=10)",
        "Mixture(MC(lags=[1,3],concentration=2),components=2,weight_concentration=4)",
    ],
)
def test_names_read_back(name):
    assert as_model(name).name == name


def test_replace_reaches_the_components():
    changed = TWO.replace(concentration=0.5, components=3)
    assert changed == bmc.Mixture(bmc.MC(1, concentration=0.5), 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bmc.Mixture(bmc.MTD(2), 2), "Use an MC"),
        (lambda: bmc.Mixture(bmc.MC(1, by="sequence"), 2), "Use an MC"),
        (lambda: bmc.Mixture(bmc.MC(1)), "how many"),
        (lambda: bmc.Mixture(bmc.MC(1), 0), "whole number"),
        (lambda: bmc.Mixture(bmc.MC(1), 2, weight_concentration=[1, 2]), "is a number"),
        (lambda: TWO.fit("abcabc"), "only 1 to score"),
        (lambda: TWO.replace(concentration=0.5).fit(panel(10)), "no MAP"),
        (lambda: bmc.MC(1).fit("abab").membership(), "no components"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(bmc.InputError, match=message):
        call()


def two_kinds():
    stay, swap = [[0.9, 0.1], [0.2, 0.8]], [[0.1, 0.9], [0.9, 0.1]]
    lists = bmc.MarkovChain(stay, [1, 0]).simulate(30, 120, random_seed=0).to_lists()
    return lists + bmc.MarkovChain(swap, [0, 1]).simulate(30, 60, random_seed=1).to_lists()


def test_a_component_is_a_chain_that_opens_as_its_members_do(tmp_path):
    bmc.Mixture(bmc.MC(1), 2).fit(two_kinds()).save(tmp_path / "fit.nc")
    fit = bmc.load(tmp_path / "fit.nc")
    for number, rows in enumerate(fit.params["transition"].values):
        chain, plain = fit.chain_for(component=number), bmc.MarkovChain(rows)
        np.testing.assert_allclose(chain.transition, rows)
        np.testing.assert_allclose(chain.stationary(), plain.stationary())
        np.testing.assert_allclose(fit.predict([0, 0, 0, 1], component=number), rows[1])
        assert chain.initial[number] > 0.98
    with pytest.raises(bmc.InputError, match="from 0 to 1"):
        fit.chain_for(component=2)


def test_a_component_of_a_posterior_keeps_its_own_rows():
    post = bmc.Mixture(bmc.MC(1), 2).sample(two_kinds(), 300, tune=300, random_seed=1)
    drawn = bmc.Counts(post.simulate(200, 100, component=1, random_seed=0), 1).dense()
    rows = post.params["transition"].sel(component=1).mean(("chain", "draw"))
    np.testing.assert_allclose(drawn / drawn.sum(axis=1, keepdims=True), rows, atol=0.015)
    assert post.complete([0, None, 0], component=1).to_lists() == [[0, 1, 0]]


def test_the_plot_of_components_sorts_each_sequence_into_one():
    axes = bmc.Mixture(bmc.MC(1), 2).fit(two_kinds()).plot_components()
    assert [len(ax.images[0].get_array()) for ax in axes[:, 0]] == [120, 60]
    assert axes[1, 0].get_title() == "Component 1: 33% of the sequences"


def with_ages(n=600):
    """The odds of cycling grow by 2 with each unit of age."""
    rng = np.random.default_rng(0)
    age = rng.integers(-3, 4, n)
    cycles = rng.random(n) < 1 / (1 + 2 / 2.0**age)
    both = [
        bmc.MarkovChain(m).simulate(15, n, random_seed=1).codes.reshape(n, -1)
        for m in (STICKY, CYCLING)
    ]
    return bmc.Sequences(np.where(cycles[:, None], both[1], both[0])).replace(
        per_sequence={"age": age}
    )


def test_covariates_on_membership_are_recovered():
    model = TWO.replace(covariates="age")
    (row,) = model.sample(with_ages(), 400, tune=400, random_seed=1).effects(prob=0.99).itertuples()
    assert 1.5 < row.lower < 2 < row.upper
    assert model.fit(with_ages()).effects()["odds_ratio"].item() == pytest.approx(
        row.odds_ratio, rel=0.03
    )


def test_covariates_weigh_the_components_as_a_logit_does():
    data = with_ages()
    fit, ages = TWO.replace(covariates="age").fit(data), np.asarray(data.per_sequence["age"])
    rows, (first, second) = fit.params["transition"].values, fit.params["weights"].values

    def weights(age):
        odds = second / first * fit.effects()["odds_ratio"].item() ** (age - ages.mean())
        return np.array([1 + 0 * odds, odds]) / (1 + odds)

    codes = data.codes.reshape(len(data), -1)
    joint = weights(ages) * rows[:, codes[:, :-1], codes[:, 1:]].prod(axis=2)
    assert fit.log_likelihood == pytest.approx(np.log(joint.sum(axis=0)).sum())
    assert_allclose(fit.membership(data), (joint / joint.sum(axis=0)).T, atol=1e-9)
    each = [fit.chain_for(component=number).stationary() for number in range(2)]
    assert_allclose(fit.stationary(age=2.5), weights(2.5) @ np.array(each))
    assert fit.complete([0, None, 2], component=1).to_lists() == [[0, 1, 2]]
    drawn = fit.simulate(2, 20_000, given=[0], age=2.5, random_seed=0).codes[1::2]
    assert_allclose(np.bincount(drawn) / 20_000, weights(2.5) @ rows[:, 0], atol=0.012)
    copy = fit.replicate(data, random_seed=0)[0]
    assert fit.membership(copy)[ages == 3, 1].mean() == pytest.approx(weights(3)[1], abs=0.12)


def test_a_covariate_that_changes_in_time_is_refused():
    with pytest.raises(bmc.InputError, match="position changes within a sequence"):
        TWO.replace(covariates="position").fit(panel(20))


def test_a_sequence_opens_as_those_with_its_covariates_do():
    north, south = [list("aaab"), list("aabb")] * 20, [list("baba"), list("bbab")] * 20
    data = bmc.Sequences(north + south).replace(per_sequence={"site": np.repeat(["n", "s"], 40)})
    fit = bmc.Mixture(bmc.MC(1), 2, covariates="site").fit(data)
    assert fit.chain_for(site="n").initial.sel(state="a") > 0.9
    assert "component sizes: 0.500, 0.500" in repr(fit)
