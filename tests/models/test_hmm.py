"""How hidden Markov models are fitted, sampled and compared."""

from functools import cache
from io import StringIO

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesmc as bmc
from bayesmc.models.names import as_model

MOVES = np.array([[0.95, 0.05], [0.15, 0.85]])
ROWS = np.array([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])
QUICK = {"draws": 500, "tune": 500, "random_seed": 1}


def emitted(hidden, rows, rng):
    return (rng.random((*hidden.shape, 1)) > rows.cumsum(axis=1)[hidden]).sum(axis=-1)


@cache
def regimes(n=30, length=60):
    hidden = bmc.MarkovChain(MOVES).simulate(length, n, random_seed=0).codes.reshape(n, length)
    return bmc.Sequences(emitted(hidden, ROWS, np.random.default_rng(0))), hidden


@cache
def posterior():
    return bmc.HMM(2).sample(regimes()[0], **QUICK)


@pytest.mark.parametrize(
    ("k", "order", "condition_on", "maximum"),
    [
        (2, 0, None, -637.042),
        (2, 0, 14, -629.675),
        (3, 0, None, -502.134),
        (3, 0, 14, -497.194),
        (2, 1, 14, -385.641),
        (2, 2, 14, -350.276),
    ],
)
def test_koeberg_maxima(wind, k, order, condition_on, maximum):
    fit = bmc.HMM(k, order).fit(wind, condition_on=condition_on)
    assert fit.log_likelihood == pytest.approx(maximum, abs=0.01)
    assert fit.n_params == k**2 - 1 + k * 4**order * 3


@pytest.mark.parametrize(
    ("name", "condition_on", "maximum"),
    [
        ("HMM2", None, -701.146),
        ("HMM2", 4, -689.041),
        ("HMM3", None, -657.550),
        ("HMM3", 4, -653.233),
        ("HMM2(order=1)", 4, -632.668),
        ("HMM2(order=2)", 4, -305.270),
    ],
)
def test_pewee_maxima(real_data, name, condition_on, maximum):
    fit = as_model(name).fit(bmc.read(real_data / "pewee.csv"), condition_on=condition_on)
    assert fit.log_likelihood == pytest.approx(maximum, abs=0.01)


@pytest.mark.parametrize(("k", "maximum"), [(3, -33470.278), (4, -23008.870), (5, -16250.034)])
def test_mvad_maxima(real_data, k, maximum):
    fit = bmc.HMM(k).fit(bmc.read(real_data / "mvad.csv", columns="Jul.93:Jun.99"))
    assert fit.log_likelihood == pytest.approx(maximum, abs=0.01)


def test_one_hidden_state_is_the_plain_chain(wind):
    hidden, plain = bmc.HMM(1, order=2).fit(wind), bmc.MC(2).fit(wind)
    assert (hidden.log_likelihood, hidden.bic) == pytest.approx((plain.log_likelihood, plain.bic))


def test_the_posterior_finds_the_truth_under_one_labelling():
    post, hidden = posterior(), regimes()[1]
    assert post.converged
    for name, truth in (("hidden_transition", MOVES), ("transition", ROWS[:, None])):
        draws = post.params[name]
        assert (
            abs(draws.mean(("chain", "draw")) - truth) < 3.5 * draws.std(("chain", "draw"))
        ).all()
    assert (post.hidden_path().codes == hidden.ravel()).mean() > 0.85
    assert post.hidden_probabilities()[1].mean() == pytest.approx(hidden.mean(), abs=0.05)


def test_switched_labels_are_put_back():
    post = posterior()
    switched = post.params.copy(deep=True)
    for name, array in switched.items():
        dims = [dim for dim in array.dims if "hidden" in dim]
        switched[name].values[1::2] = array.isel(dict.fromkeys(dims, slice(None, None, -1))).values[
            1::2
        ]
    idata = post.idata.copy()
    idata["posterior"] = switched
    again = post.model.from_idata(post.data, idata)
    np.testing.assert_allclose(again.params["transition"], post.params["transition"])


def test_the_pointwise_terms_are_predictions_from_all_earlier_states():
    post = posterior()
    states, terms = post.data.to_lists()[0], post.idata["log_likelihood"]["state"]
    for t in (0, 1, 17):
        expected = np.log(post.predict(states[:t]).sel(state=states[t]))
        np.testing.assert_allclose(terms.isel(observation=t), expected)


def test_the_gradient_of_weighted_terms_matches_finite_differences():
    import pytensor.tensor as pt

    data, weights = [[0, 2, None, 1], [1, 1, 0]], np.array([0.5, -1, 2, 2, 0, 3])
    moves, others = pt.matrix(), {"hidden_initial": [0.3, 0.7], "transition": ROWS[:, None]}
    total = bmc.HMM(2).logp(data, hidden_transition=moves, **others) @ weights
    slope, nudge = (
        pt.grad(total, moves).eval({moves: MOVES}, mode="FAST_COMPILE"),
        [[0, 1e-6], [0, 0]],
    )
    ends = [
        total.eval({moves: MOVES + sign * np.array(nudge)}, mode="FAST_COMPILE") for sign in (1, -1)
    ]
    assert slope[0, 1] == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-5)


def test_predictive_draws_of_the_pymc_model_keep_the_regimes():
    post = posterior()
    few = post.idata.isel(draw=slice(10))
    drawn = pm.sample_posterior_predictive(few, post.to_pymc(), random_seed=0, progressbar=False)
    states, real = drawn["posterior_predictive"]["state"].values, post.data.codes
    same = (states[..., 1:] == states[..., :-1]).mean()
    assert same == pytest.approx((real[1:] == real[:-1]).mean(), abs=0.03)


def test_a_comparison_recommends_regimes_where_they_are_the_truth():
    data = regimes(60, 100)[0]
    result = bmc.compare(data, ["MC1", "MC2", "HMM2"], holdout=0.3, split="end", **QUICK)
    assert (result.verdict.recommended, result.verdict.memory) == ("HMM2", "2 hidden states")
    assert result.table["n_obs"].nunique() == 1
    assert result.table["holdout_score"].idxmax() == "HMM2"
    assert result.best.hidden_path().lengths.tolist() == [100] * 60


def test_a_comparison_prefers_a_lag_where_that_is_the_truth():
    data = bmc.MarkovChain(MOVES).simulate(2000, random_seed=0)
    assert bmc.compare(data, ["MC1", "HMM2"], **QUICK).verdict.recommended == "MC1"


def test_a_weight_counts_as_copies_do():
    lists = regimes()[0].to_lists()[:8]
    weighted = bmc.HMM(2).fit(bmc.Sequences(lists, weights=[2] * 4 + [1] * 4))
    copied = bmc.HMM(2).fit(lists + lists[:4])
    assert weighted.log_likelihood == pytest.approx(copied.log_likelihood * 8 / 12)


def test_a_left_to_right_model_finds_the_change_points():
    rng, rows = np.random.default_rng(0), np.array([[0.9, 0.1], [0.1, 0.9], [0.9, 0.1]])
    hidden = (np.arange(40) >= rng.integers(8, 16, (30, 1))) * 1 + (
        np.arange(40) >= rng.integers(24, 32, (30, 1))
    )
    fit = bmc.HMM(3, hidden_moves="left-to-right").fit(emitted(hidden, rows, rng))
    assert not np.tril(fit.params["hidden_transition"], -1).any()
    assert fit.n_params == 2 + 2 + 3
    assert (fit.hidden_path().codes == hidden.ravel()).mean() > 0.95
    np.testing.assert_allclose(fit.stationary(), fit.params["transition"][2, 0])


def test_a_start_keeps_its_numbering():
    start = {"transition": ROWS[::-1], "hidden_transition": MOVES[::-1, ::-1]}
    model = bmc.HMM(2, start=start)
    assert as_model(model.name) == model
    np.testing.assert_allclose(
        model.fit(regimes()[0]).params["transition"][:, 0], ROWS[::-1], atol=0.06
    )


def test_covariates_on_the_hidden_moves_are_recovered():
    rng, hidden = np.random.default_rng(0), np.zeros((300, 40), dtype=int)
    x = rng.integers(2, size=300)
    for t in range(1, 40):
        odds = np.where(hidden[:, t - 1], 0.2, 0.05 * 3.0**x)
        hidden[:, t] = hidden[:, t - 1] ^ (rng.random(300) < odds / (1 + odds))
    data = bmc.Sequences(emitted(hidden, ROWS, rng)).replace(per_sequence={"x": x})
    model = bmc.HMM(2, covariates="x")
    table, point = model.sample(data, **QUICK).effects(prob=0.99), model.fit(data).effects()
    assert ((table["lower"] < [3, 1]) & (table["upper"] > [3, 1])).all()
    assert table["lower"].iloc[0] > 1.5
    np.testing.assert_allclose(point["odds_ratio"], table["odds_ratio"], rtol=0.05)


def test_an_update_keeps_sequences_apart_whose_ids_clash():
    frame = pd.DataFrame({"id": np.arange(30).repeat(60), "s": regimes()[0].codes})
    parts = [frame[:900], frame[900:].assign(id=lambda f: f["id"] - 15)]
    old, new = (bmc.read(part, state="s", id="id") for part in parts)
    model, whole = bmc.HMM(2), bmc.HMM(2).fit(regimes()[0])
    for fitted in (model.fit(old), model.fit(model.count(old))):
        assert fitted.update(new).log_likelihood == pytest.approx(whole.log_likelihood)


def test_a_saved_fit_keeps_its_hidden_path(tmp_path):
    fit = bmc.HMM(2, start={"hidden_transition": MOVES}).fit([[0, 0, 2, 2, None], [2, 1, 0]])
    fit.save(tmp_path / "fit.nc")
    loaded = bmc.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model
    assert loaded.hidden_path().to_lists() == fit.hidden_path().to_lists()


def test_the_plot_shows_the_positions_asked_for(wind):
    states, hidden = bmc.HMM(3).fit(wind).plot_hidden(positions=(100, 199))
    assert len(states.collections[0].get_offsets()) == 100
    assert (len(hidden.collections), hidden.get_xlim()) == (3, (99.5, 199.5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bmc.HMM(), "how many hidden states"),
        (lambda: bmc.HMM(51), "at most 50"),
        (lambda: bmc.HMM(2, hidden_moves=[[1, 1]]), "needs the shape"),
        (lambda: bmc.HMM(2, hidden_moves=[[1, 1], [0, 0]]), "above 0 in each row"),
        (lambda: bmc.HMM(2, hidden_moves=MOVES), "To begin from probabilities"),
        (lambda: bmc.HMM(2, start={"transition": pd.DataFrame(ROWS)}), "not by label"),
        (lambda: bmc.HMM(2, start={"rows": 1}), "start must be a dict"),
        (lambda: bmc.HMM(2, start={"transition": ROWS}).fit("abab"), "needs the shape"),
        (lambda: bmc.HMM(2, covariates="duration"), "takes no duration"),
        (lambda: bmc.HMM(2).fit(bmc.Counts("abab", 1)), "sequences themselves"),
        (lambda: bmc.MC(1).fit("abab").hidden_path(), "no hidden states"),
        (lambda: bmc.HMM(50).fit(np.arange(500_000) % 3), "takes at most"),
        (lambda: bmc.HMM(9, 3).fit(np.random.default_rng(0).integers(60, size=9000)), "limit is"),
        (lambda: bmc.HMM(10).sample(np.arange(200_000) % 3), "NUTS takes at most"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(bmc.InputError, match=message):
        call()


def test_the_commands_print_the_regimes(tmp_path, capsys, wind):
    from bayesmc.cli.main import main

    data, saved = tmp_path / "wind.csv", str(tmp_path / "hmm.nc")
    pd.DataFrame({"wind": wind.to_lists()[0]}).to_csv(data, index=False)
    assert main(["fit", str(data), "--model", "HMM2(order=1)", "--out", saved]) == 0
    assert "hidden 1, after 2" in capsys.readouterr().out
    assert main(["hidden", saved, "--format", "csv"]) == 0
    table, fit = pd.read_csv(StringIO(capsys.readouterr().out)), bmc.load(saved)
    assert table["hidden"].tolist() == fit.hidden_path().to_lists()[0][1:]
    np.testing.assert_allclose(table[["p_0", "p_1"]], fit.hidden_probabilities(), atol=1e-6)


def _with_changing_dose():
    rng = np.random.default_rng(0)
    dose, hidden, states = rng.choice([0.0, 1.0], 600), 0, []
    for x in dose:
        states.append(rng.choice(list("ab"), p=[[0.9, 0.1], [0.2, 0.8]][hidden]))
        hidden = int(rng.random() < (0.9 if x else 0.3 * hidden))
    states = [None if rng.random() < 0.2 else state for state in states[:-1]] + states[-1:]
    return pd.DataFrame({"t": range(600), "state": states, "dose": dose})


def test_the_hidden_chain_moves_under_the_recorded_covariates_where_a_state_is_missing():
    data = bmc.read(_with_changing_dose(), state="state", time="t")
    fit = bmc.HMM(2, covariates="dose").fit(data)
    assert fit.log_likelihood == pytest.approx(fit.log_prob(data).item())


def test_a_history_brings_its_own_covariates():
    frame = _with_changing_dose()
    fit = bmc.HMM(2, covariates="dose").fit(bmc.read(frame, state="state", time="t"))
    past = pd.DataFrame({"t": range(3), "state": ["a", None, None], "dose": [1.0, 1.0, 0.0]})
    history = bmc.read(past, state="state", time="t")
    later = pd.concat([past, pd.DataFrame({"t": [3], "state": ["b"], "dose": [0.0]})])
    ratio = np.exp(fit.log_prob(bmc.read(later, state="state", time="t")) - fit.log_prob(history))
    assert fit.predict(history, dose=0.0).sel(state="b") == pytest.approx(ratio.item())
    assert fit.predict_many(history, dose=0.0)[0, 1] == pytest.approx(ratio.item())
    assert abs(fit.predict(["a", None, None], dose=0.0).sel(state="b") - ratio.item()) > 0.01


def test_a_mixture_is_the_case_in_which_the_hidden_state_never_changes():
    rows = [[[0.9, 0.1], [0.2, 0.8]], [[0.3, 0.7], [0.6, 0.4]]]
    kinds = [bmc.MarkovChain(each).simulate(12, 40, random_seed=0).to_lists() for each in rows]
    mixture = bmc.Mixture(bmc.MC(1), 2).fit(kinds[0] + kinds[1])
    still = bmc.HMM(2, order=1, hidden_moves=np.eye(2)).fit(kinds[0] + kinds[1])
    assert still.log_likelihood == pytest.approx(mixture.log_likelihood, abs=1e-3)
    assert still.n_params == mixture.n_params
