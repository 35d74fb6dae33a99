import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesmc as bmc
from bayesmc.chain import trellis

PEOPLE = ["aaaaaaabaa", "abababbaba", "bbbbabbbba"]


def people(groups=(0, 1, 1)):
    rows = [(i, groups[i], state) for i, states in enumerate(PEOPLE) for state in states]
    frame = pd.DataFrame(rows, columns=["id", "g", "state"])
    return bmc.read(frame, state="state", id="id")


def test_an_unpooled_model_refuses_a_group_that_was_not_fitted():
    fit, new = bmc.MC(1, by="g").fit(people()), people((0, 1, 7))
    for question in (
        lambda: fit.predict("a", g=7),
        lambda: fit.predict_many(["a", "b"], g=[0, 7]),
        lambda: fit.score(new),
        lambda: fit.score(new, steps=2),
        lambda: fit.log_prob(new),
        lambda: fit.complete(new),
        lambda: fit.replicate(new),
        lambda: bmc.MC(1, by="position").fit(people()).predict("a", position=10),
    ):
        with pytest.raises(bmc.InputError, match="not fitted"):
            question()
    assert np.isfinite(fit.score(new, where=np.ones(30, dtype=bool)))
    assert np.isfinite(bmc.MC(1, by="g", pooling="partial").fit(people()).score(new))


def test_sequences_without_ids_are_new_groups():
    fit = bmc.MC(1, by="sequence", pooling="partial").fit(people())
    new = [list("aaaaaaaa")] * 3
    assert_allclose(fit.log_prob(new), fit.log_prob(new, sequence="new"))
    assert_allclose(fit.score(new), np.log(fit.predict("a", sequence="new").sel(state="a")))


def test_fitted_sequences_without_ids_score_in_their_own_groups():
    data = list(map(list, PEOPLE))
    fit = bmc.MC(1, by="sequence").fit(data)
    assert_allclose(fit.score(data), fit.log_likelihood / fit.n_obs)


def test_sequences_with_frequencies_score_in_their_own_groups():
    frame = pd.DataFrame(map(list, PEOPLE)).add_prefix("t").assign(n=[2, 3, 1])
    data = bmc.read(frame, columns="t0:t9", frequency="n")
    alone = [bmc.MC(0).fit(states).log_likelihood for states in PEOPLE]
    assert_allclose(bmc.MC(0, by="sequence").fit(data).log_prob(data), alone)


@pytest.mark.parametrize("steps", [1, 2])
@pytest.mark.parametrize("order", [0, 1])
def test_score_takes_a_group(order, steps):
    fit, new = bmc.MC(order, by="g").fit(people()), [list("abbab")]
    alone = bmc.MC(order).fit(list(map(list, PEOPLE[1:])))
    assert_allclose(fit.score(new, steps, g=1), alone.score(new, steps))


def test_a_missing_group_names_the_option_of_the_commands():
    with pytest.raises(bmc.InputError, match="--group g="):
        bmc.MC(1, by="g").fit(people()).simulate(5)


def test_one_step_sums_out_a_missing_value():
    fit = bmc.MC(1).fit(people())
    rows = fit.markov_chain.transition.values
    assert_allclose(fit.predict(["b", None]), (rows @ rows)[1])
    many = fit.predict_many([["b", None], ["a"], ["a", "b", None], ["a", None, None]])
    assert_allclose(many, [(rows @ rows)[1], rows[0], (rows @ rows)[1], (rows @ rows @ rows)[0]])


@pytest.mark.parametrize(
    ("model", "groups"),
    [
        (bmc.MTD(2), {}),
        (bmc.MC(2, by="g", concentration=2), {"g": 1}),
        (bmc.MC(2, by="position", concentration=2), {}),
        (bmc.Mixture(bmc.MC(2, concentration=2), 2), {}),
    ],
    ids=str,
)
def test_predictions_across_gaps_agree_with_forecasts(model, groups):
    fit = model.fit(people())
    histories = [["a", "b", None], ["b", "a", None, "a"], [None, "b"], ["b", "a", "b", None]]
    expected = [fit.forecast(h, 1, **groups)["probability"][0] for h in histories]
    assert_allclose([fit.predict(h, **groups) for h in histories], expected)
    assert_allclose(fit.predict_many(histories, **groups), expected)


def test_past_the_limits_one_step_uses_the_known_lags(monkeypatch):
    fit = bmc.MC(2).fit(people())
    monkeypatch.setattr(trellis, "MAX_NODES", 1)
    assert_allclose(fit.predict(["a", None, "b"]), fit.predict(["b"]))
    assert_allclose(fit.predict_many([["a", None, "b"]])[0], fit.predict(["b"]))


def test_the_long_run_refuses_too_many_contexts_times_draws():
    data = np.random.default_rng(0).integers(2, size=200)
    post = bmc.MC(20).sample(data, 100, random_seed=1, progressbar=False)
    with pytest.raises(bmc.InputError, match="167,772"):
        post.stationary()
