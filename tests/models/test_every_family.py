"""One suite that every family passes."""

from functools import cache
from itertools import product

import numpy as np
import pytest
import xarray as xr

import bayesmc as bmc
from bayesmc.models.names import as_model

WITH_A_MODE = [
    "MC0",
    "MC2",
    "MC(lags=[1,3])",
    "MC1(by='position')",
    "MC1(forbidden=[['a','c']])",
    "MTD1",
    "MTD2",
    "MTD(lags=[1,3],concentration=1.5)",
    "MTDg2",
    "JPD2",
    "JPD2(concentration=2,forbidden=[['a','c']])",
    "Mixture(MC1,components=2)",
]
HIERARCHICAL = ["Backoff2", "MC1(concentration='learn')", "MC1(by='position',pooling='partial')"]
SAMPLED = WITH_A_MODE + HIERARCHICAL
EVERY = [*SAMPLED, "MTD2(negative_weights=True)"]
# Every family above can represent this chain, but for MC0.
TRUTH = np.array([[0.7, 0.3, 0], [0.2, 0.5, 0.3], [0.4, 0.1, 0.5]])


@cache
def panel(n=40, markers=False):
    chain = bmc.MarkovChain(TRUTH, states=list("abc"))
    return bmc.Sequences(chain.simulate(8, n=n, random_seed=0), start=markers, end=markers)


@cache
def result(name, sampled, markers=False):
    model, data = as_model(name), panel(markers=markers)
    return model.sample(data, draws=400, tune=400, random_seed=1) if sampled else model.fit(data)


results = pytest.mark.parametrize(
    ("name", "sampled"), [(n, False) for n in EVERY] + [(n, True) for n in SAMPLED]
)


@pytest.mark.parametrize("name", EVERY)
def test_a_name_reads_back(name):
    model = as_model(name)
    assert model.name == name
    assert as_model(repr(model)) == model
    assert len({model, as_model(name)}) == 1


@results
@pytest.mark.parametrize("markers", [False, True])
def test_probabilities_sum_to_one_in_every_context(name, sampled, markers):
    found = result(name, sampled, markers)
    codes = [range(3, 6) if key == "position" else range(3) for key in found.model.keys]
    contexts = np.array(list(product(*codes)), dtype=int)
    rows = found.rows(contexts)
    assert rows.shape == (found.size, len(contexts), 3 + markers)
    assert (rows >= 0).all()
    np.testing.assert_allclose(rows.sum(axis=2), 1)
    np.testing.assert_allclose(found.mean_rows(contexts).sum(axis=1), 1)
    if "forbidden" in name:
        assert not rows[:, contexts[:, -1] == 0, 2].any()


@results
@pytest.mark.parametrize("markers", [False, True])
def test_predict_many_is_predict_for_each_history(name, sampled, markers):
    found, histories = result(name, sampled, markers), [list("abca"), list("cc"), list("bbbab")]
    each = [found.predict(history).values.reshape(found.size, -1) for history in histories]
    # An exact posterior gives its exact mean, which 1,600 draws only approach.
    atol = 0.02 if sampled and "Mixture" not in name else 1e-9
    np.testing.assert_allclose(found.predict_many(histories), np.mean(each, axis=1), atol=atol)


@results
def test_a_saved_result_answers_as_the_original(name, sampled, tmp_path):
    found = result(name, sampled)
    found.save(tmp_path / "result.nc")
    loaded = bmc.load(tmp_path / "result.nc")
    assert (loaded.model, repr(loaded)) == (found.model, repr(found))
    xr.testing.assert_identical(loaded.params, found.params)
    xr.testing.assert_identical(loaded.predict("abca"), found.predict("abca"))
    xr.testing.assert_identical(loaded.log_prob(panel()), found.log_prob(panel()))
    assert loaded.score(panel()) == found.score(panel())
    if sampled:
        assert loaded.loo().elpd == found.loo().elpd


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("name", [n for n in WITH_A_MODE if "forbidden" not in n])
def test_the_log_density_is_that_of_the_pymc_model(name, counts):
    post = result(name, True)
    one = {key: value.values[0, 0] for key, value in post.params.items()}
    model = post.model.to_pymc(panel(), counts=counts)
    logp = model.logp(jacobian=False)
    point = {
        model.rvs_to_values[rv]: model.rvs_to_transforms[rv]
        .forward(one[rv.name], *rv.owner.inputs)
        .eval(mode="FAST_COMPILE")
        for rv in model.free_RVs
    }
    values = {p.name: one[p.name][None] for p in post.model.parameters(post.counts)}
    ours = bmc.Fit(post.model, post.model.batch(post.counts, "auto", values), {})
    assert logp.eval(point, mode="FAST_COMPILE") == pytest.approx(ours.log_posterior)


@pytest.mark.parametrize("name", WITH_A_MODE)
def test_the_map_is_that_of_the_pymc_model(name):
    slow = as_model(name).fit(panel(), method="pymc")
    assert result(name, False).log_posterior == pytest.approx(slow.log_posterior, abs=0.05)


@pytest.mark.parametrize("name", [name for name in EVERY if name != "MC0"])
def test_simulation_recovers_the_chain(name):
    fit = as_model(name).fit(panel(20_000))
    for history in ("aaa", "abb", "bcc"):
        expected = TRUTH["abc".index(history[-1])]
        np.testing.assert_allclose(fit.predict(history), expected, atol=0.03)


@results
def test_an_update_equals_fitting_everything_together(name, sampled):
    first, second = panel().to_lists()[:25], panel().to_lists()[25:]
    model = as_model(name)
    part = model.sample(first, draws=400, tune=400, random_seed=1) if sampled else model.fit(first)
    xr.testing.assert_allclose(part.update(second).params, result(name, sampled).params)
