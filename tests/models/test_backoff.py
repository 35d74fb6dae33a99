import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln

import bayesmc as bmc
from bayesmc.data.windows import Windows

SEPSIS = {"state": "activity", "id": "case_id", "time": "timestamp"}
WIND = {"state": "dir16", "id": "origin", "time": "time_hour"}


def test_the_posterior_equals_weighted_draws_from_the_prior():
    series = [0, 0, 1, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 1]
    rng, n = np.random.default_rng(0), 400_000
    strength = rng.lognormal(np.log(2), 2, (2, n))
    ones = rng.random(n)
    for alpha in strength:
        shapes = (np.stack([ones, 1 - ones]) * alpha).clip(1e-300)
        ones = rng.beta(*shapes, size=(2, *ones.shape))
    each = [
        ones[a, b] if c else 1 - ones[a, b]
        for a, b, c in np.lib.stride_tricks.sliding_window_view(series, 3)
    ]
    weight = np.prod(each, axis=0)
    loo = sum(np.log(weight.sum() / np.prod(np.delete(each, i, 0), 0).sum()) for i in range(13))
    weight /= weight.sum()

    post = bmc.Backoff(2).sample(series, 5000, random_seed=0)
    found = np.log(post.params["strength"]).mean(["chain", "draw"])
    np.testing.assert_allclose(found, np.log(strength) @ weight, atol=0.1)
    # The context 1, 1 never occurs.
    rows = post.predictor.transition_probs(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]))[..., 1]
    np.testing.assert_allclose(rows.mean(axis=0), (ones @ weight).ravel(), atol=0.01)
    np.testing.assert_allclose((rows**2).mean(axis=0), (ones**2 @ weight).ravel(), atol=0.01)
    assert post.loo().elpd == pytest.approx(loo, abs=0.1)


@pytest.mark.parametrize("model", [bmc.Backoff(3), bmc.MC(1, by="position", pooling="partial")])
def test_loo_equals_real_refits(model, wind):
    counts = model.count(np.reshape(wind.to_lists()[0][:240], (-1, 6)))
    post = model.sample(counts, 4000, random_seed=0)
    # The cells that gain the most from their own observation.
    for cell in np.argsort(post.predictor.pointwise.loo - post.predictor.pointwise.lppd)[:6]:
        fewer = counts.count - (np.arange(len(counts.count)) == cell)
        rest = bmc.Counts.from_cells(
            counts.cells[fewer > 0],
            fewer[fewer > 0],
            counts.space,
            counts.keys,
            levels=counts.levels,
        )
        row = model.sample(rest, 2000, random_seed=1).predictor.mean_probs(
            counts.contexts[[counts.row[cell]]]
        )
        assert post.predictor.pointwise.loo[cell] == pytest.approx(
            np.log(row[0, counts.target[cell]]), abs=0.1
        )
        assert post.predictor.pointwise.lppd[cell] > post.predictor.pointwise.loo[cell] + 0.3


def test_waic_is_that_of_the_drawn_rows(wind):
    post = bmc.Backoff(2).sample(wind, random_seed=0)
    terms = post.idata["log_likelihood"]["state"].values.reshape(4000, -1)
    expected = np.log(np.exp(terms).mean(axis=0)).sum() - terms.var(axis=0).sum()
    assert post.waic().elpd == pytest.approx(expected, abs=1)


def test_too_high_an_order_does_little_harm(wind):
    low, high, flat = (
        model.sample(wind, condition_on=14, random_seed=0)
        for model in (bmc.Backoff(2), bmc.Backoff(8), bmc.MC(8, concentration=1))
    )
    assert high.converged
    assert high.loo().elpd > low.loo().elpd - 5 > flat.loo().elpd + 100


def test_the_strengths_show_which_lags_matter():
    rng = np.random.default_rng(0)
    series = [0] * 7
    for flip in rng.random(5000) < 0.2:
        series.append(series[-7] ^ int(flip))
    strength = bmc.Backoff(lags=[1, 7, 9]).fit(series).params["strength"]
    assert strength.sel(lag=7) < 10 < 100 < strength.sel(lag=9)


def test_the_fit_is_labelled_repeatable_and_near_the_posterior_mean(wind):
    fit, post = bmc.Backoff(3).fit(wind), bmc.Backoff(3).sample(wind, random_seed=0)
    assert "posterior mean" in repr(fit)
    assert "AIC" not in repr(fit)
    assert fit.n_params is None
    assert np.isnan([fit.aic, fit.bic]).all()
    assert fit.params.identical(bmc.Backoff(3).fit(wind).params)
    draws = post.params["transition"]
    gap = abs(fit.params["transition"] - draws.mean(["chain", "draw"]))
    assert (gap < 0.6 * draws.std(["chain", "draw"])).all()


def test_counts_give_what_their_sequences_give(wind):
    counts = bmc.Counts(wind, 3)
    assert (
        bmc.Backoff(2).fit(counts).params.identical(bmc.Backoff(2).fit(wind, condition_on=3).params)
    )


def test_a_short_history_is_predicted_with_a_learned_prior(wind):
    post = bmc.Backoff(3).sample(wind, 200, random_seed=0)
    for history in ([], [2], [1, None, 2]):
        mean = post.predict(history).mean(["chain", "draw"])
        np.testing.assert_allclose(mean, post.predict_many([history])[0], atol=0.03)
    expected = bmc.MC(1).fit(wind).predict([2])
    np.testing.assert_allclose(post.predict_many([[2]])[0], expected, atol=0.01)


@pytest.mark.parametrize("order", [1, 3])
def test_structural_zeros_hold_in_every_draw(order):
    data = bmc.Sequences([list("aabbcc"), list("abab"), list("bbc")], start=True, end=True)
    model = bmc.Backoff(order, absorbing=["c"], forbidden=[("a", "c")])
    for result in (model.fit(data), model.sample(data, 200, random_seed=0)):
        assert not result.predict("bca").sel(state="c").any()
        assert not result.predict("bac").sel(state=["a", "b"]).any()
        assert result.params.sizes.get("lag", 0) == order - 1


def density(made, **values):
    point = {
        made.rvs_to_values[rv]: made.rvs_to_transforms[rv]
        .forward(values[rv.name], *rv.owner.inputs)
        .eval(mode="FAST_COMPILE")
        for rv in made.free_RVs
    }
    return made.logp(jacobian=False).eval(point, mode="FAST_COMPILE")


def test_the_pymc_models_are_the_hierarchy():
    series, rng = "aabbabaaabbba", np.random.default_rng(0)
    root, middle, leaves = (rng.dirichlet([2, 2], n) for n in (1, 2, 4))
    strength, table = np.array([1.5, 4.0]), bmc.Counts(series, 2).dense()
    shapes = strength[1] * middle[[0, 1, 0, 1]]
    above = stats.lognorm(2, scale=2).logpdf(strength).sum()
    above += stats.dirichlet(strength[0] * root[0]).logpdf(middle.T).sum()
    values = {"strength": strength, "transition_0": root, "transition_1": middle}

    own = sum(map(stats.dirichlet.logpdf, leaves, shapes)) + (table * np.log(leaves)).sum()
    found = density(bmc.Backoff(2).to_pymc(series), transition=leaves, **values)
    assert found == pytest.approx(above + own)
    own = (gammaln(shapes + table) - gammaln(shapes)).sum()
    own -= (gammaln(strength[1] + table.sum(axis=1)) - gammaln(strength[1])).sum()
    found = density(bmc.Backoff(2).to_pymc(series, counts=True), **values)
    assert found == pytest.approx(above + own)
    terms = bmc.Backoff(2).logp(series, transition=leaves).eval(mode="FAST_COMPILE")
    assert terms.sum() == pytest.approx((table * np.log(leaves)).sum())
    assert bmc.Backoff(2).initvals(series)["strength"].shape == (2,)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        bmc.Backoff(2),
        bmc.Backoff(2, concentration="learn", forbidden=[(0, 1)]),
        bmc.MC(1, by="sequence", pooling="partial"),
        bmc.MC(2, concentration="learn"),
    ],
    ids=repr,
)
def test_gibbs_and_nuts_agree(model):
    rng = np.random.default_rng(0)
    rows = rng.dirichlet([4, 4, 4], (3, 3))
    rows[:, 0, 1] *= not model.forbidden
    series = [2, 2]
    while len(series) < 480:
        row = rows[series[-2], series[-1]]
        series.append(rng.choice(3, p=row / row.sum()))
    data = np.reshape(series, (8, 60))
    gibbs, nuts = (
        model.sample(data, 1500, method=m, target_accept=0.99, random_seed=0)
        for m in ("gibbs", "nuts")
    )
    assert nuts.loo().elpd == pytest.approx(gibbs.loo().elpd, abs=0.3)
    for name, draws in gibbs.params.items():
        rows = "to_state" in draws.dims
        first, second = (d if rows else np.log(d) for d in (draws, nuts.params[name]))
        for summary in (np.mean, np.std):
            np.testing.assert_allclose(
                summary(first.values, axis=(0, 1)),
                summary(second.values, axis=(0, 1)),
                atol=0.01 if rows else 0.15,
            )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bmc.Backoff(0), "order of 1 or more"),
        (lambda: bmc.Backoff(101), "at most 100 lags"),
        (lambda: bmc.Backoff(2, by="sex"), "no setting 'by'"),
        (lambda: bmc.Backoff(2, concentration="auto"), '"learn"'),
        (lambda: bmc.Backoff(1, concentration=np.ones((2, 2))), "top row"),
        (lambda: bmc.Backoff(1).fit("abab", method="pymc"), "method"),
        (lambda: bmc.Backoff(1).log_evidence("abab"), "no closed form"),
        (lambda: bmc.Backoff(90).sample(list(range(9)) * 12, method="nuts"), "NUTS takes at most"),
    ],
)
def test_bad_requests_name_their_cause(call, message):
    with pytest.raises(bmc.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("name", "options", "to_beat"),
    [("sepsis_events.csv", SEPSIS | {"end": False}, -1.129), ("nyc_wind_hourly.csv", WIND, -1.320)],
)
def test_held_out_scores_beat_a_plug_in_back_off(real_data, name, options, to_beat):
    data = bmc.read(real_data / name, **options)
    scored = Windows(data, (4, 3, 2, 1)).scored()[0]
    early = np.zeros(len(data.codes), dtype=bool)
    early[scored[np.argsort(data.times[scored], kind="stable")[: int(0.7 * len(scored))]]] = True
    train, test = bmc.Counts(data, 4, where=early), bmc.Counts(data, 4, where=~early)
    assert bmc.Backoff(4).fit(train).score(test) > to_beat
    assert bmc.Backoff(4).sample(train, 100, random_seed=0).score(test) > to_beat


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sepsis_events.csv", SEPSIS | {"start": True, "end": True}),
        ("nyc_wind_hourly.csv", WIND),
        ("msnbc990928.seq.gz", {}),
        ("klebsiella_HS11286.fna.gz", {}),
    ],
)
def test_real_data_converge_by_default(real_data, name, options):
    assert bmc.Backoff(4).sample(bmc.read(real_data / name, **options), random_seed=0).converged
