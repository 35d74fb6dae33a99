"""One suite that asks every family every question, the manual's own family too."""

from functools import cache
from itertools import product

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import bayesmc as bmc
from bayesmc.inference.draws import point_estimate
from bayesmc.models.names import as_model
from tests.manual import define_own_family

CYCLIC = "HMM3(hidden_moves='cyclic',covariates='site')"
WITH_A_MODE = [
    "MC0",
    "MC2",
    "MC(lags=[1,3])",
    "MC1(by='position')",
    "MC1(by='site')",
    "MC1(forbidden=[['a','c']])",
    "MTD1",
    "MTD2",
    "MTD(lags=[1,3],concentration=1.5)",
    "MTDg2",
    "JPD2",
    "JPD2(concentration=2,forbidden=[['a','c']])",
    "MC1(covariates='site + log(duration)')",
    "MTD2(covariates='site')",
    "JPD2(forbidden=[['a','c']],covariates='site')",
    "MC2(gaps='sum')",
    "MTD2(covariates='site',gaps='sum')",
    "JPD2(forbidden=[['a','c']],gaps='sum')",
    "Mixture(MC1,components=2)",
    "Mixture(MC1(forbidden=[['a','c']],by='site'),components=2)",
    "Mixture(MC1,components=2,covariates='site')",
    "HMM3",
    "HMM2(order=1,forbidden=[['a','c']])",
    CYCLIC,
]
HIERARCHICAL = [
    "Backoff2",
    "Backoff3(forbidden=[['a','c']])",
    "MC1(concentration='learn')",
    "MC1(by='position',pooling='partial')",
    "MC1(by='site',pooling='partial')",
]
OWN = "Recency2"
SAMPLED = [*WITH_A_MODE, *HIERARCHICAL, OWN, "MTD3(sparse=True)"]
FITTED = [*WITH_A_MODE, *HIERARCHICAL, OWN, "MTD2(negative_weights=True)"]
EVERY = list(dict.fromkeys(SAMPLED + FITTED))
WITH_ZEROS = [name for name in SAMPLED if "forbidden" in name or name == CYCLIC]
# Every family above can represent this chain, but for MC0, the cycle and the manual's.
TRUTH = np.array([[0.7, 0.3, 0], [0.2, 0.5, 0.3], [0.4, 0.1, 0.5]])
SAMPLING = {"draws": 400, "tune": 400, "random_seed": 1}
UNCOMPILED = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}

sampled = pytest.mark.parametrize("name", SAMPLED)
results = pytest.mark.parametrize(
    ("name", "is_sampled"), [(n, False) for n in FITTED] + [(n, True) for n in SAMPLED]
)


@pytest.fixture(scope="module", autouse=True)
def _own_family():
    define_own_family()


@cache
def panel(n=40, markers=False):
    data = bmc.MarkovChain(TRUTH, states=list("abc")).simulate(8, n=n, random_seed=0)
    data = data.replace(per_sequence={"site": np.resize(["north", "south"], n)})
    return bmc.Sequences(data, start=markers, end=markers)


@cache
def result(name, is_sampled, markers=False):
    model, data = as_model(name), panel(markers=markers)
    return model.sample(data, **SAMPLING) if is_sampled else model.fit(data)


def group(name):
    return {"site": "north"} if "site" in name else {}


def per_draw(answer):
    return answer.values.reshape(-1, answer.shape[-1])


@pytest.mark.parametrize("name", EVERY)
def test_a_name_reads_back(name):
    model = as_model(name)
    assert model.name == name
    assert as_model(repr(model)) == model == type(model)(**model.settings)
    assert len({model, as_model(name)}) == 1


@results
@pytest.mark.parametrize("markers", [False, True])
def test_probabilities_sum_to_one_in_every_context(name, is_sampled, markers):
    predictor = result(name, is_sampled, markers).predictor
    codes = {"position": range(3, 6), "site": range(2), "duration": range(1, 4)}
    keys = predictor.context_counts.keys
    contexts = np.array(list(product(*(codes.get(key, range(3)) for key in keys))), dtype=int)
    rows = predictor.transition_probs(contexts)
    assert rows.shape == (predictor.size, len(contexts), 3 + markers)
    assert (rows >= 0).all()
    np.testing.assert_allclose(rows.sum(axis=2), 1)
    np.testing.assert_allclose(predictor.mean_probs(contexts).sum(axis=1), 1)
    if "forbidden" in name:
        assert not rows[:, contexts[:, -1] == 0, 2].any()


@results
@pytest.mark.parametrize("markers", [False, True])
def test_predict_many_is_predict_for_each_history(name, is_sampled, markers):
    found, histories = result(name, is_sampled, markers), [list("abca"), list("cc"), list("bbbab")]
    each = [per_draw(found.predict(history, **group(name))) for history in histories]
    # An exact posterior gives its exact mean, which 1,600 draws only approach.
    atol = 0.02 if is_sampled and "Mixture" not in name else 1e-9
    many = found.predict_many(histories, **group(name))
    np.testing.assert_allclose(many, np.mean(each, axis=1), atol=atol)


@results
def test_two_steps_ahead_sum_over_the_step_between(name, is_sampled):
    found = result(name, is_sampled)

    def after(history, steps=1):
        return per_draw(found.predict(list(history), steps, **group(name)))

    first = after("abca")
    possible = [j for j in range(3) if first[:, j].any()]
    expected = sum(first[:, [j]] * after("abca" + "abc"[j]) for j in possible)
    np.testing.assert_allclose(after("abca", 2), expected, atol=1e-12)


@results
def test_the_long_run_is_where_the_marginals_settle(name, is_sampled):
    chain = result(name, is_sampled).chain_for(**group(name)).thinned(20)
    if "position" in name:
        with pytest.raises(bmc.InputError, match="no long run"):
            chain.stationary()
        return
    # Averaged over a stretch, since a draw may be close to periodic.
    late = chain.marginals(3000).isel(time=slice(-1200, None)).mean("time")
    np.testing.assert_allclose(chain.stationary(), late, atol=2e-3)
    assert "HMM" in name or (chain.entropy_rate() <= np.log(3)).all()
    assert (chain.hitting_time("b", history=list("aaa")) >= 1).all()
    outcomes = chain.absorption(["b", "c"], history=list("aaa"))["probability"]
    np.testing.assert_allclose(outcomes.sum("outcome"), 1)
    assert (chain.run_length(list("aaa")) >= 1).all()
    assert chain.classes()["closed"].any()


@results
def test_gaps_are_filled_and_sequences_simulated(name, is_sampled):
    found, gapped = result(name, is_sampled), [*"abb", None, "a"]
    chances = np.exp(found.log_prob([[*"abb", s, "a"] for s in "abc"], **group(name)))
    expected = per_draw(chances).mean(axis=0)
    done = found.complete(gapped, reweight=True, **group(name)).probabilities.values[0]
    if not is_sampled:
        np.testing.assert_allclose(done, expected / expected.sum(), atol=1e-9)
    assert done.sum() == pytest.approx(1)
    drawn = found.simulate(6, 2000, given=list("abb"), random_seed=0, **group(name))
    shares = np.bincount(drawn.codes[3::6], minlength=3) / 2000
    exact = found.predict_many(["abb"], **group(name))[0]
    if "Mixture" in name:  # A history need not open its sequence, as the given states do.
        exact = found.chain_for(**group(name)).marginals(4, given=list("abb"), average=True)[3]
    np.testing.assert_allclose(shares, exact, atol=0.05)


@results
def test_a_table_a_surprise_and_an_accuracy_are_given(name, is_sampled):
    found = result(name, is_sampled)
    table = found.transition_table()
    assert table["count"].sum() == found.n_obs
    np.testing.assert_allclose(table["mean"].to_numpy().reshape(-1, 3).sum(axis=1), 1)
    assert not is_sampled or (table["lower"] <= table["upper"]).all()
    assert abs(found.surprise(panel()).mean()) < 0.7
    assert 0.33 < found.accuracy(panel()) <= found.accuracy(panel(), top=2) <= 1


@sampled
def test_groups_differ_by_their_predictions_or_there_are_none(name):
    post = result(name, True)
    if not post.model.groupings or post.model.hidden_states:
        with pytest.raises(bmc.InputError, match=r"no groups|act on its hidden moves"):
            post.group_difference(3, 4)
        return
    by, *others = post.model.groupings
    rest = dict.fromkeys(others, 2)
    first, second = ("north", "south") if by == "site" else (3, 4)
    past = ["b"] * post.model.order
    gap = post.predict(past, **{by: first}, **rest) - post.predict(past, **{by: second}, **rest)
    table = post.group_difference({by: first} | rest, {by: second} | rest, history=past)
    np.testing.assert_allclose(table["mean"], per_draw(gap).mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("posterior", [False, True])
@pytest.mark.parametrize("name", EVERY)
def test_a_comparison_scores_held_out_data_and_writes_its_report(name, posterior, tmp_path):
    options = {"holdout": 0.3, "posterior": posterior, "folds": 2, **SAMPLING}
    compared = bmc.compare(panel(), dict.fromkeys(["MC0", name]), **options)
    best = np.log(TRUTH[np.nonzero(TRUTH)])
    scores = compared.table["holdout_score"]
    assert best.min() < scores[name] < best.max()
    if name != "MC0" and "position" not in name:
        assert scores[name] > scores["MC0"]
    compared.report(tmp_path / "report.html")
    assert name[:2] in (tmp_path / "report.html").read_text("utf-8")


@sampled
def test_arviz_reads_the_posterior(name, tmp_path):
    post = result(name, True, markers=True)
    theirs = az.loo(post.idata)
    assert theirs.n_data_points == post.loo().n_data_points
    # Where ours is a closed form, importance sampling is optimistic about rare cells.
    is_same_method = post.predictor.loo_method == "psis"
    assert theirs.elpd == pytest.approx(post.loo().elpd, abs=0.1 if is_same_method else 12)
    post.idata.to_netcdf(tmp_path / "idata.nc")
    assert set(post.params) <= set(az.from_netcdf(tmp_path / "idata.nc")["posterior"])


@sampled
def test_pymc_predicts_from_the_posterior_and_not_the_prior(name):
    post = result(name, True)
    idata, model = post.idata.isel(chain=[0], draw=slice(60)), post.to_pymc()
    assert {rv.name for rv in model.free_RVs} <= set(idata["posterior"])
    ours = idata["log_likelihood"]["state"]
    del idata["log_likelihood"]
    pm.compute_log_likelihood(idata, model=model, **UNCOMPILED)
    np.testing.assert_allclose(idata["log_likelihood"]["state"], ours, atol=1e-8)
    drawn = pm.sample_posterior_predictive(idata, model=model, random_seed=0, **UNCOMPILED)
    if post.model.unit == "transition" and not post.model.hidden_states:
        matches = drawn["posterior_predictive"]["state"] == drawn["observed_data"]["state"]
        assert float(matches.mean()) == pytest.approx(float(np.exp(ours).mean()), abs=0.015)


@sampled
def test_its_own_draws_come_back_through_from_idata(name):
    post = result(name, True)
    again = post.model.from_idata(panel(), post.idata)
    seen = post.predictor.context_counts.contexts
    if post.predictor.learns_prior:
        # The leaves are drawn afresh, given the same parents; so are contexts that never occurred.
        contexts = np.vstack([seen, np.where(np.arange(seen.shape[1]) % 2, 2, seen[:1])])
        found, expected = (p.predictor.mean_probs(contexts) for p in (again, post))
        np.testing.assert_allclose(found, expected, atol=0.02)
    else:
        np.testing.assert_allclose(
            again.predictor.mixed_probs(seen), post.predictor.mixed_probs(seen)
        )
    assert again.waic().elpd == pytest.approx(post.waic().elpd, abs=1)


@results
def test_a_saved_result_answers_as_the_original(name, is_sampled, tmp_path):
    found = result(name, is_sampled)
    found.save(tmp_path / "result.nc")
    loaded = bmc.load(tmp_path / "result.nc")
    assert (loaded.model, repr(loaded)) == (found.model, repr(found))
    xr.testing.assert_identical(loaded.params, found.params)
    histories = list("abca"), list("a")
    for history in histories[: 1 if "position" in name else 2]:
        xr.testing.assert_identical(
            loaded.predict(history, **group(name)), found.predict(history, **group(name))
        )
    xr.testing.assert_identical(loaded.log_prob(panel()), found.log_prob(panel()))
    assert loaded.score(panel()) == found.score(panel())
    if is_sampled:
        assert loaded.loo().elpd == found.loo().elpd
    else:
        np.testing.assert_equal(loaded.log_posterior, found.log_posterior)


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("name", [n for n in WITH_A_MODE if n not in WITH_ZEROS])
def test_the_log_density_is_that_of_the_pymc_model(name, counts):
    post = result(name, True)
    one = {key: post.params[key].values[0, 0] for key in post.model.parameters}
    model = post.to_pymc(counts=counts)
    point = {model.rvs_to_values[rv]: one[rv.name] for rv in model.free_RVs}
    for rv in model.free_RVs:
        if transform := model.rvs_to_transforms[rv]:
            moved = transform.forward(one[rv.name], *rv.owner.inputs)
            point[model.rvs_to_values[rv]] = moved.eval(mode="FAST_COMPILE")
    ours = bmc.Fit(post.predictor.estimator.predictor(point_estimate("auto", one)), {})
    theirs = model.logp(jacobian=False).eval(point, mode="FAST_COMPILE")
    assert theirs == pytest.approx(ours.log_posterior)


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("name", WITH_ZEROS)
def test_structural_zeros_leave_pymc_a_finite_gradient(name, counts):
    model = as_model(name).to_pymc(panel(), counts=counts)
    assert np.isfinite(model.compile_dlogp(mode="FAST_COMPILE")(model.initial_point())).all()


@pytest.mark.parametrize("name", FITTED)
def test_logp_at_the_estimate_adds_up_to_its_log_likelihood(name):
    fit = result(name, False)
    terms = fit.model.logp(panel(), **{key: fit.params[key].values for key in fit.model.parameters})
    assert terms.eval(mode="FAST_COMPILE").sum() == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize("name", WITH_A_MODE)
def test_the_map_is_that_of_the_pymc_model(name):
    slow = as_model(name).fit(panel(), method="pymc")
    assert result(name, False).log_posterior == pytest.approx(slow.log_posterior, abs=0.05)


@pytest.mark.parametrize("name", [name for name in FITTED if name not in ("MC0", OWN, CYCLIC)])
def test_simulation_recovers_the_chain(name):
    fit = as_model(name).fit(panel(40_000))
    for history in ("aaa", "abb", "bcc"):
        expected = TRUTH["abc".index(history[-1])]
        np.testing.assert_allclose(fit.predict(history, **group(name)), expected, atol=0.03)


@results
def test_an_update_equals_fitting_everything_together(name, is_sampled):
    first, second = panel().take(np.arange(25)), panel().take(np.arange(25, 40))
    model = as_model(name)
    part = model.sample(first, **SAMPLING) if is_sampled else model.fit(first)
    xr.testing.assert_allclose(part.update(second).params, result(name, is_sampled).params)
