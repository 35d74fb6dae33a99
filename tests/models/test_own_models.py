"""Families, priors and draws that users write themselves."""

from itertools import pairwise

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import bayesmc as bmc
from bayesmc.models.estimator import Estimator
from bayesmc.models.registry import FAMILIES

DRAWS = ("chain", "draw")
TEXT = "aaabaabbaaaabaaabbbaaaab"
STAYS = sum(a == b for a, b in pairwise(TEXT))
MOVES = len(TEXT) - 1 - STAYS


class Sticky(bmc.Model):
    """Two states, and one chance of staying: its posterior is a beta distribution."""

    parameters = {"stay": ()}

    def __init__(self, shape=2.0):
        super().__init__(1)
        self.shape = shape

    def build(self, data):
        with pm.Model(coords=data.coords) as model:
            data.observe(stay=pm.Beta("stay", self.shape, self.shape))
        return model

    def formula(self, xp, contexts, stay):
        return xp.where(contexts.matches[:, 0], stay[..., None, None], 1 - stay[..., None, None])


class SecondLag(bmc.MTD):
    def build(self, data):
        with pm.Model(coords=data.coords) as model:
            transition = pm.Dirichlet("transition", np.ones(4), dims=("from_state", "to_state"))
            data.observe(transition=transition, weights=pm.Dirichlet("weights", [1, 5000]))
        return model


class Firm(bmc.MC):
    def build(self, data):
        with pm.Model(coords=data.coords) as model:
            rows = pm.Dirichlet("transition", np.full(2, 20.0), dims=("context", "to_state"))
            data.observe(transition=rows)
        return model


def test_a_family_with_a_beta_prior_has_its_closed_form_answers():
    fit, post = Sticky(3).fit(TEXT), Sticky(3).sample(TEXT, random_seed=1)
    assert (fit.model.name, fit.method, fit.n_params) == ("Sticky(shape=3)", "pymc", 1)
    mode = (STAYS + 2) / (STAYS + MOVES + 4)
    assert float(fit.params["stay"]) == pytest.approx(mode, abs=1e-6)
    assert fit.log_posterior == pytest.approx(fit.log_likelihood + stats.beta(3, 3).logpdf(mode))
    assert post.converged
    draws = post.params["stay"].values[:, ::5].ravel()
    assert stats.kstest(draws, stats.beta(STAYS + 3, MOVES + 3).cdf).pvalue > 0.01
    left_out = np.log(np.array([STAYS + 2, MOVES + 2]) / (STAYS + MOVES + 5))
    assert post.loo().elpd == pytest.approx(left_out @ [STAYS, MOVES], abs=0.1)
    assert_allclose(post.markov_chain.run_length().sel(state="a"), 1 / (1 - post.params["stay"]))


def test_the_sampler_takes_its_prior_from_the_graph(wind):
    for result in (SecondLag(2).sample(wind, random_seed=1), SecondLag(2).fit(wind)):
        assert result.params["weights"].sel(lag=1).mean() < 0.01
    assert SecondLag(2).sample(wind, random_seed=1).converged


def test_no_closed_form_outlives_the_prior_that_it_assumes():
    post, same = Firm(1).sample(TEXT, random_seed=1), bmc.MC(1, concentration=20)
    assert post.method == "nuts"
    assert post.loo().elpd == pytest.approx(same.sample(TEXT).loo().elpd, abs=0.05)
    assert Firm(1).fit(TEXT).log_posterior == pytest.approx(same.fit(TEXT).log_posterior)
    with pytest.raises(bmc.InputError, match="no closed form"):
        Firm(1).log_evidence(TEXT)


@pytest.mark.parametrize("settings", [{}, {"concentration": "learn"}])
def test_a_subclass_keeps_its_structural_zeros(settings):
    text, model = "aababbaabbab", Firm(1, forbidden=[("b", "b")], **settings)
    post = model.sample(text.replace("bb", "b"), random_seed=1)
    assert not post.predict("b").sel(state="b").any()
    assert post.predict("a").sel(state="b").mean() == pytest.approx(24 / 46, abs=0.01)


def test_a_rewritten_formula_gives_an_unseen_context_its_suffix():
    class Same(bmc.MC):
        def formula(self, xp, contexts, transition):
            return super().formula(xp, contexts, transition)

    assert_allclose(Same(2).fit("aabaabbaabccaabaaab").predict("cb"), [0.6, 0.2, 0.2])


@pytest.mark.parametrize("is_dirichlet", [True, False])
def test_a_prior_that_tells_components_apart_is_sampled_at_its_own_mode(is_dirichlet):
    class Lopsided(bmc.Mixture):
        def build(self, data):
            with pm.Model(coords=data.coords) as model:
                rows = pm.Dirichlet("transition", np.ones(2), dims=self.parameters["transition"])
                if not is_dirichlet:
                    pm.Normal("idle", dims=("to_state", "component"))
                data.observe(transition=rows, weights=pm.Dirichlet("weights", [4, 36]))
            return model

    data = [list("aaaaaaaaaaab")] * 30 + [list("bbbbbbbbbbba")] * 10
    weights = Lopsided("MC0", 2).sample(data, random_seed=1).params["weights"]
    # The 30 alike go to the component that the prior makes the larger.
    assert weights.sel(component=0).mean() == pytest.approx((36 + 30) / 80, abs=0.01)


def test_an_optimiser_of_one_s_own_keeps_the_checks_and_the_log_posterior():
    class Quick(Sticky):
        def estimator(self, counts):
            return QuickEstimator(self, counts)

    class QuickEstimator(Estimator):
        def modes(self, extra=0.0):
            pseudo = self.model.shape - 1
            return [(0.0, {"stay": (STAYS + pseudo) / (STAYS + MOVES + 2 * pseudo)})]

    assert Quick(3).fit(TEXT).method == "auto"
    assert Quick(3).fit(TEXT).log_posterior == pytest.approx(Sticky(3).fit(TEXT).log_posterior)
    with pytest.raises(bmc.InputError, match="sum to 1"):
        Quick(3).fit("abcabc")


def test_a_constructor_must_keep_its_arguments():
    class Forgetful(bmc.Model):
        def __init__(self, order, scale=1):
            super().__init__(order)

    with pytest.raises(TypeError, match="sets no scale"):
        Forgetful(1)


def test_a_result_loads_once_its_class_is_defined(tmp_path, monkeypatch):
    bmc.compare(TEXT, ["MC1", Sticky(3)], posterior=False).save(tmp_path / "own.nc")
    assert bmc.load(tmp_path / "own.nc").fits["sticky(shape=3)"].model == Sticky(3)
    monkeypatch.delitem(FAMILIES, "sticky")
    with pytest.raises(bmc.InputError, match="Import or define that class"):
        bmc.load(tmp_path / "own.nc")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda self, xp, c, stay: xp.where(c.matches[:, 0], stay, 1 - stay), "axis of draws"),
        (lambda self, xp, c, stay: (1 + c.matches[:, 0]) * stay[..., None, None], "sum to 1"),
    ],
)
def test_a_faulty_formula_is_refused(formula, message):
    with pytest.raises(bmc.InputError, match=message):
        type("Faulty", (Sticky,), {"formula": formula})().fit(TEXT)


def test_a_family_cannot_take_one_of_our_names():
    with pytest.raises(TypeError, match="another name"):
        type("mtd", (bmc.Model,), {})


def as_idata(coords=None, dims=None, **draws):
    return az.from_dict({"posterior": draws}, coords=coords, dims=dims)


def test_foreign_draws_of_every_row_predict_contexts_that_never_occurred():
    prior = np.random.default_rng(0).uniform(1, 9, (4, 2))
    exact = bmc.MC(2, concentration=prior).sample("aaabaaab", random_seed=1)
    rows = exact.markov_chain.transition.values.reshape(4, 1000, 4, 2)
    post = bmc.MC(2).from_idata("aaabaaab", as_idata(transition=rows))
    xr.testing.assert_allclose(post.predict("bb"), exact.predict("bb"))
    assert post.loo().elpd == pytest.approx(exact.loo().elpd, abs=0.05)
    assert np.isnan(post.stationary().attrs["prior_share"])
    for question in (post.to_pymc, lambda: post.update("ab")):
        with pytest.raises(bmc.InputError, match="your own PyMC model"):
            question()


def test_foreign_draws_get_the_model_s_zeros_and_survive_saving(tmp_path):
    rows = np.random.default_rng(0).dirichlet(np.ones(3), (4, 500, 9))
    post = bmc.MC(2, forbidden=[("a", "c")]).from_idata("aabcab", as_idata(transition=rows))
    post.save(tmp_path / "post.nc")
    found = bmc.load(tmp_path / "post.nc").predict("ba")
    assert_allclose(found[..., :2], rows[:, :, 3, :2] / rows[:, :, 3, :2].sum(-1, keepdims=True))
    assert not found.sel(state="c").any()


def test_foreign_draws_are_checked_for_convergence():
    rows = np.random.default_rng(0).dirichlet([9, 9], (4, 500, 2))
    rows[0] = rows[0] * [0.5, 1] / (rows[0] * [0.5, 1]).sum(axis=-1, keepdims=True)
    with pytest.warns(bmc.ConvergenceWarning, match="R-hat"):
        assert not bmc.MC(1).from_idata(TEXT, as_idata(transition=rows)).converged


def test_other_variables_are_kept_checked_and_saved(tmp_path):
    rng = np.random.default_rng(0)
    stuck = rng.normal(np.arange(4)[:, None, None], size=(4, 500, 3))
    rows = rng.dirichlet([9, 9], (4, 500, 2))
    idata = as_idata({"site": list("xyz")}, {"tau": ["site"]}, transition=rows, tau=stuck)
    with pytest.warns(bmc.ConvergenceWarning, match="R-hat"):
        bmc.MC(1).from_idata(TEXT, idata).save(tmp_path / "post.nc")
    assert_allclose(bmc.load(tmp_path / "post.nc").params["tau"].sel(site="y"), stuck[..., 1])


def test_a_hierarchy_from_idata_still_backs_off(wind):
    post = bmc.Backoff(4).sample(wind, random_seed=1)
    again = post.model.from_idata(wind, post.idata)
    assert_allclose(
        again.predict_many([[3, 1, 3, 3]]), post.predict_many([[3, 1, 3, 3]]), atol=0.01
    )


ROWS = np.full((2, 9, 2, 2), 0.5)


@pytest.mark.parametrize(
    ("idata", "message"),
    [
        (ROWS, "what pm.sample returns"),
        (as_idata(matrix=ROWS), "needs draws of 'transition'"),
        (as_idata(transition=ROWS[:, :, None]), "varies in time"),
        (as_idata(transition=2 * ROWS), "sum to 1"),
        (as_idata(transition=np.nan * ROWS), "NaN"),
        (as_idata({"to": ["b", "a"]}, {"transition": ["from", "to"]}, transition=ROWS), "order"),
        (as_idata(None, {"transition": ["to_state", "context"]}, transition=ROWS), "order"),
    ],
)
def test_draws_that_would_be_misread_are_refused(idata, message):
    with pytest.raises(bmc.InputError, match=message):
        bmc.MC(1).from_idata(TEXT, idata)
