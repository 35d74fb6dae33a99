import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import betabinom, norm

import bayesmc as bmc

LEARNED = bmc.MC(2, concentration="learn")


@pytest.fixture(scope="module")
def grid(wind):
    """Log concentrations, and the log of prior × evidence × step at each."""
    x = np.linspace(-3, 1, 201)
    counts = bmc.Counts(wind, 2)
    evidence = [bmc.MC(2, concentration=c).log_evidence(counts) for c in np.exp(x)]
    return x, evidence + norm(0, 2).logpdf(x) + np.log(x[1] - x[0])


def test_a_learned_concentration_follows_the_evidence(wind, grid):
    x, joint = grid
    weight = np.exp(joint - logsumexp(joint))
    drawn = np.log(LEARNED.sample(wind, random_seed=0).params["concentration"].values)
    assert drawn.mean() == pytest.approx(weight @ x, abs=0.02)
    assert drawn.std() == pytest.approx(np.sqrt(np.cov(x, aweights=weight, ddof=0)), abs=0.02)
    assert LEARNED.log_evidence(wind) == pytest.approx(logsumexp(joint), abs=1e-4)


def test_the_fit_is_the_posterior_mean_at_the_best_concentration(wind, grid):
    fit = LEARNED.fit(wind)
    best = float(fit.params["concentration"])
    assert np.log(best) == pytest.approx(grid[0][np.argmax(grid[1])], abs=0.02)
    rows = fit.counts.dense() + best
    np.testing.assert_allclose(fit.params["transition"], rows / rows.sum(axis=1, keepdims=True))
    share = 4 * best / (4 * best + fit.counts.totals)
    np.testing.assert_allclose(fit.predictor.prior_share(fit.counts.contexts), share)
    assert fit.n_params is None


def test_a_learned_model_is_a_plain_value():
    assert pickle.loads(pickle.dumps(LEARNED)) == LEARNED
    assert LEARNED.replace(concentration=None) == bmc.MC(2)
    assert bmc.MC(2).replace(concentration="learn") == LEARNED


def groups(n, length, strength, seed=0):
    """A frame of `n` people, whose matrices scatter about one matrix."""
    rng = np.random.default_rng(seed)
    shared = np.array([[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.3, 0.2, 0.5]])
    matrices = np.stack([rng.dirichlet(strength * row, n) for row in shared], axis=1)
    codes = np.zeros((n, length), dtype=int)
    for time in range(1, length):
        rows = matrices[np.arange(n), codes[:, time - 1]]
        codes[:, time] = (rng.random((n, 1)) > rows.cumsum(axis=1)[:, :2]).sum(axis=1)
    person, time = np.indices(codes.shape).reshape(2, -1)
    return pd.DataFrame({"person": person, "time": time, "state": codes.ravel()})


def read(frame, **options):
    return bmc.read(frame, state="state", id="person", time="time", **options)


def test_partial_pooling_beats_both_extremes_on_held_out_data():
    frame = groups(300, 40, 8)
    train, test = read(frame[frame.time < 20]), read(frame[frame.time >= 20])
    pooled, separate, partial = (
        model.sample(train, 250, random_seed=0)
        for model in (
            bmc.MC(1),
            bmc.MC(1, by="sequence", pooling="none"),
            bmc.MC(1, by="sequence", pooling="partial"),
        )
    )
    best = max(pooled.score(test), separate.score(test))
    assert partial.score(test) > best + 0.02
    assert partial.model.fit(train).score(test) > best + 0.02
    assert partial.loo().elpd > max(pooled.loo().elpd, separate.loo().elpd) + 50
    low, high = np.quantile(partial.params["strength"], [0.005, 0.995])
    assert low < 8 < high


def test_many_groups_give_the_posterior_that_a_grid_gives():
    rng = np.random.default_rng(0)
    data = (rng.random((400, 12)) < rng.beta(1, 3, (400, 1))).astype(int)
    x, p = np.meshgrid(np.linspace(0.7, 2.2, 80), np.linspace(0.19, 0.32, 80))
    law = betabinom(12, np.exp(x) * p, np.exp(x) * (1 - p)).logpmf(np.arange(13)[:, None, None])
    joint = np.tensordot(np.bincount(data.sum(axis=1), minlength=13), law, 1)
    weight = softmax(joint + norm(np.log(2), 2).logpdf(x))
    found = bmc.MC(0, by="sequence", pooling="partial").sample(data, 10_000, random_seed=0).params
    for draws, values in ((np.log(found["strength"]), x), (found["shared"][..., 1], p)):
        mean = (weight * values).sum()
        sd = np.sqrt((weight * (values - mean) ** 2).sum())
        assert float(draws.mean()) == pytest.approx(mean, abs=0.03 * sd)
        assert float(draws.std()) == pytest.approx(sd, rel=0.03)


def test_groups_that_do_not_differ_are_pooled():
    data = read(groups(40, 60, 1e9))
    partial = bmc.MC(1, by="sequence", pooling="partial").sample(data, random_seed=0)
    assert partial.params["strength"].median() > 100
    assert partial.loo().elpd == pytest.approx(bmc.MC(1).sample(data).loo().elpd, abs=4)


def test_a_new_group_scatters_about_the_shared_matrix():
    post = bmc.MC(1, by="sequence", pooling="partial").sample(
        read(groups(60, 30, 8)), random_seed=0
    )
    new, shared = post.predict([0], sequence="new"), post.params["shared"].sel(shared_context=0)
    mean = shared.mean(["chain", "draw"]).values
    np.testing.assert_allclose(post.predict_many([[0]], sequence="new")[0], mean, atol=0.005)
    variance = (shared * (1 - shared) / (post.params["strength"] + 1)).mean(["chain", "draw"])
    scatter = (new.values - shared.values).var(axis=(0, 1))
    np.testing.assert_allclose(scatter, variance, rtol=0.15)
    # Without a history it still borrows from the other groups.
    overall = bmc.MC(0).fit(post.counts).predict([])
    np.testing.assert_allclose(post.predict_many([[]], sequence="new")[0], overall, atol=0.03)


def test_several_columns_pool_as_their_combination_does():
    frame = groups(30, 12, 5).assign(site=lambda f: f.person % 3, late=lambda f: f.time // 6)
    data = read(frame.assign(both=frame.site * 2 + frame.late))
    two, one = (bmc.MC(1, by=by, pooling="partial").fit(data) for by in (["site", "late"], "both"))
    np.testing.assert_allclose(two.predict([1], site=2, late=1), one.predict([1], both=5))


def test_frequencies_count_as_repeated_sequences():
    frame = pd.DataFrame({"a": list("xxy"), "b": list("xyy"), "c": list("yyx"), "n": [3, 1, 5]})
    short = bmc.read(frame, columns="a:c", frequency="n")
    long = bmc.read(frame.loc[frame.index.repeat(frame.n)].reset_index(drop=True), columns="a:c")
    model = bmc.MC(1, by="position", pooling="partial")
    assert model.fit(short).params.identical(model.fit(long).params)


def test_the_shared_rows_take_a_prior_for_each_context_and_structural_zeros():
    prior = np.array([[1e6, 3e6, 1], [1, 1, 1], [1, 1, 1]])
    model = bmc.MC(1, by="sequence", pooling="partial", concentration=prior, forbidden=[("a", "c")])
    post = model.sample([list("aabcb"), list("abbca")], 200, random_seed=0)
    shared = post.params["shared"].sel(shared_context="a")
    np.testing.assert_allclose(shared.mean(["chain", "draw"]), [0.25, 0.75, 0], atol=0.001)
    assert not post.predict("a", sequence="new").sel(state="c").any()
    assert {rv.name for rv in model.to_pymc(post.counts, counts=True).free_RVs} == {
        "strength",
        "shared_unmasked",
    }
