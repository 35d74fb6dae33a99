"""Odd input gets the right answer where there is one, else an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

import bayesmc as bmc
from bayesmc.models.names import as_model, as_models

FAMILIES = [bmc.MC, bmc.MTD, bmc.MTDg, bmc.JPD, bmc.Backoff]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bmc.MC(1).fit([]), "empty"),
        (lambda: bmc.MC(1).fit([None, None]), "empty"),
        (lambda: bmc.MC(1).fit("wind.CSV"), "looks like a file's name"),
        (lambda: bmc.MC(1).fit([1, 2, 1]).update(["1", "2"]), "another kind"),
        (lambda: bmc.MC(1, concentration=pd.Series({"b": 9, "a": 1})), "not by label"),
        (lambda: bmc.MTD(lags=[3, 1], weight_concentration=[9, 1]), "increasing order"),
        (lambda: bmc.MC(1, absorbing="b").fit(["a", "b", None, "a"]), "at position 3"),
        (lambda: bmc.Mixture("MC1", 2).fit(bmc.Counts("abab", 1)), "sequences themselves"),
        (lambda: bmc.MTD(3).fit("aba"), "too short"),
        (lambda: bmc.Sequences("abc", states="ab"), "'c' is not one of the states"),
        (lambda: bmc.MC(1).fit("abab").predict(["z"]), "'z' is not one of the states"),
        (lambda: bmc.MC(1).fit("abab").score("abz"), "'z' is not one of the states"),
        (lambda: bmc.MC(1).fit("abab").predict("a", sex="m"), "has no groups"),
        (lambda: bmc.MC(-1), "order must be a whole number of 0 or more"),
        (lambda: bmc.MC(1.5), "whole number"),
        (lambda: bmc.MC(10**12), "too large to hold"),
        (lambda: bmc.MC(900).fit("abcd" * 300), "too large to hold"),
        (lambda: bmc.MTD(0), "order of 1 or more"),
        (lambda: bmc.MTD(lags=[1, 1]), "repeat"),
        (lambda: bmc.MTD(2, lags=[1]), "either an order"),
        (lambda: bmc.MC(1, concentraton=2), "Did you mean concentration"),
        (lambda: bmc.MC(1, concentration=0), "above 0"),
        (lambda: bmc.JPD(1, concentration=[1, 2, 3]).fit("abab"), "fits the shape"),
        (lambda: bmc.MC(1, concentration=0.5).fit("abab"), "no mode"),
        (lambda: bmc.MC(1).fit("abab", method="paper"), "method must be one of"),
        (lambda: bmc.MC(1).fit("abab", steps=3), "takes no steps"),
        (lambda: bmc.MC(1).sample("abab", draws=0), "draws"),
        (lambda: bmc.MC(2).fit(bmc.Counts("abab", 1)), "also needs 2"),
        (lambda: bmc.MTD(2, absorbing=["a"]), "leak"),
        (lambda: bmc.MC(1, absorbing=["z"]).fit("abab"), "names 'z'"),
        (lambda: bmc.MC(1, absorbing="b").fit([["a"], list("abba")]), "sequence 1 at position 3"),
        (lambda: bmc.MC(1, by="site").fit("abab"), "no column 'site'"),
        (lambda: as_model("MDT2"), "Unknown model 'MDT2'"),
        (lambda: as_model("MC-1"), "negative order"),
        (lambda: as_model("MC"), "either an order"),
        (lambda: as_model("MC1(by="), "Cannot read"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(bmc.InputError, match=cause):
        call()


@pytest.mark.parametrize("family", FAMILIES)
def test_one_state_is_certain(family):
    fit, post = family(2).fit("aaaaa"), family(2).sample("aaaaa", random_seed=0)
    assert fit.log_likelihood == pytest.approx(0)
    assert fit.predict("aa").values == pytest.approx([1])
    assert post.loo().elpd == pytest.approx(0)
    assert post.converged


def test_a_high_order_holds_only_the_contexts_that_occur(wind):
    fit = bmc.MC(40).fit(wind)
    assert fit.n_params == 3 * 4**40
    assert fit.params.sizes["context"] <= fit.n_obs == 704
    flat = bmc.MC(40, concentration=1).fit(wind)
    np.testing.assert_allclose(flat.predict([1, 3] * 20), 0.25)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_concentration_of_none_is_the_default(family):
    assert family(2, concentration=None) == family(2)


def test_a_model_cannot_be_changed():
    with pytest.raises(AttributeError, match="replace"):
        bmc.MC(1).concentration = 2


def test_names_are_read_as_people_type_them():
    expected = [bmc.MC(1), bmc.MTD(lags=[1, 24]), bmc.MC(2, by="position"), bmc.JPD(3)]
    assert as_models(" mc1, MTD(lags=[24, 1]),MC2(by=position), jpd(3)") == expected
