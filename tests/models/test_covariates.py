import io

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.formula.api import mnlogit

import bayesmc as bmc
from bayesmc.cli.main import main
from bayesmc.models.names import as_model
from benchmarks import calibration_covariates as studies

READING = {"state": "state", "id": "id"}


def panel(seed=0, n=80, length=15):
    """Three states. `arm` is fixed for each person, and `dose` changes at every step."""
    rng = np.random.default_rng(seed)
    arm, dose = rng.integers(3, size=n), rng.gamma(4, 25, (n, length))
    codes, (base, by_arm, by_dose) = (
        rng.integers(3, size=(n, length)),
        rng.normal(0, 0.5, (3, 3, 3)),
    )
    for t in range(1, length):
        last = codes[:, t - 1]
        logits = (
            base[last] + by_arm[last] * arm[:, None] + by_dose[last] * (dose[:, [t - 1]] / 50 - 2)
        )
        codes[:, t] = (logits + rng.gumbel(size=(n, 3))).argmax(axis=1)
    columns = {
        "id": np.arange(n).repeat(length),
        "state": codes.ravel(),
        "dose": dose.ravel().round(3),
    }
    return pd.DataFrame(columns | {"arm": np.array(["low", "mid", "top"])[arm].repeat(length)})


@pytest.fixture(scope="module")
def data():
    return bmc.read(panel(), **READING)


@pytest.fixture(scope="module")
def post(data):
    return bmc.MC(1, covariates="arm + dose").sample(data, random_seed=1)


@pytest.fixture(scope="module")
def mvad(real_data):
    return bmc.read(real_data / "mvad.csv", columns="Jul.93:Jun.99")


@settings(max_examples=12)
@given(
    st.integers(0, 100),
    st.sampled_from(
        ["arm + dose", "arm * I(dose / 100)", "C(arm) + I(dose > 90)", "bs(dose, df=3)"]
    ),
)
def test_the_first_order_chain_is_a_multinomial_logit_for_each_state(seed, formula):
    frame = panel(seed)
    steps = frame.assign(next=frame.groupby("id")["state"].shift(-1)).dropna()
    theirs = [
        mnlogit(f"next ~ {formula}", part).fit(disp=False, maxiter=200)
        for _, part in steps.groupby("state")
    ]
    fit = bmc.MC(1, covariates=formula).fit(bmc.read(frame, **READING))
    assert fit.log_likelihood == pytest.approx(sum(each.llf for each in theirs), abs=1e-3)
    assert fit.n_params == sum(each.params.size for each in theirs)


def test_odds_ratios_are_for_one_more_of_each_term_against_staying(data):
    frame = panel()
    steps = frame.assign(next=frame.groupby("id")["state"].shift(-1)).dropna()
    theirs = mnlogit("next ~ arm + dose", steps[steps["state"] == 0]).fit(disp=False).params
    ours = bmc.MC(1, covariates="arm + dose").fit(data).effects()
    assert list(ours.columns) == ["odds_ratio"]
    assert ours.loc[0, 1].index.tolist() == ["arm=mid", "arm=top", "dose"]
    assert np.log(ours.loc[0]["odds_ratio"].values) == pytest.approx(
        theirs.values[1:].T.ravel(), abs=1e-5
    )
    other = bmc.MC(1, covariates="C(arm, 'top') + dose").fit(data).effects()["odds_ratio"]
    assert other[0, 1, "arm=low"] == pytest.approx(1 / ours["odds_ratio"][0, 1, "arm=top"])


def test_where_no_state_repeats_odds_are_against_the_commonest_move():
    data = bmc.read(panel(), **READING, collapse=True)
    fit = bmc.MC(1, covariates="dose", forbidden="repeats").fit(data)
    commonest = bmc.MC(1).fit(data).markov_chain.transition.values.argmax(axis=1)
    assert list(fit.effects().attrs["against"].values()) == commonest.tolist()
    assert fit.n_params == 2 * len(fit.effects())


@pytest.mark.parametrize("family", ["MC0", "MC2", "MTD2", "MTDg2", "JPD2", "MTD2(concentration=2)"])
def test_the_map_is_that_of_pymc(data, family):
    model = as_model(family).replace(covariates="arm + log(dose)")
    ours, theirs = model.fit(data), model.fit(data, method="pymc")
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=0.01)
    answers = [fit.predict([0, 1], arm="top", dose=33.3).values for fit in (ours, theirs)]
    assert answers[0] == pytest.approx(answers[1], abs=1e-3)
    assert ours.log_posterior == pytest.approx(
        theirs.predictor.draws.stats["log_posterior"], abs=0.01
    )


def test_the_model_per_observation_has_the_same_likelihood(data):
    model = bmc.JPD(2, covariates="arm + dose")
    fit, graph = model.fit(data), model.to_pymc(data)
    assert [variable.name for variable in graph.free_RVs] == ["transition", "coefficients"]
    values = {name: array.values for name, array in fit.params.items()}
    fixed = pm.do(graph, values).compile_logp(mode="FAST_COMPILE")({})
    assert fixed == pytest.approx(fit.log_likelihood)
    assert model.logp(data, **values).sum().eval(mode="FAST_COMPILE") == pytest.approx(fixed)


def test_a_separated_move_has_a_finite_interval_on_the_right_side():
    frame = panel()
    frame.loc[(frame["arm"] == "top") & (frame["state"] == 2), "state"] = 1
    post = bmc.MC(1, covariates="arm").sample(bmc.read(frame, **READING), random_seed=1)
    row = post.effects().loc[0, 2, "arm=top"]
    assert post.converged
    assert 1e-4 < row["lower"] < row["odds_ratio"] < row["upper"] < 0.2


@pytest.mark.parametrize("family", ["MC1", "JPD2", "MTD2"])
def test_a_move_that_a_measurement_all_but_separates_leaves_the_fit_sound(family):
    dose = np.random.default_rng(0).random(600)
    dose[[100, 200]] = 1.001, 1.002
    states = np.random.default_rng(1).integers(2, size=600)
    states[[100, 200]], states[[101, 201]] = 0, 2
    data, plain = bmc.read(pd.DataFrame({"s": states, "dose": dose}), state="s"), as_model(family)
    fit = plain.replace(covariates="dose").fit(data)
    assert fit.log_likelihood > plain.fit(data).log_likelihood + 5


def test_a_difference_is_averaged_over_the_other_terms(post):
    frame = panel(n=80)
    doses = frame["dose"][(frame["state"] == 1) & frame["id"].duplicated(keep="last")]
    low, top = (
        post.predict_many([[1]] * len(doses), arm=arm, dose=doses) for arm in ("low", "top")
    )
    gaps = post.group_difference({"arm": "top"}, {"arm": "low"}).loc[1]
    assert gaps["mean"].values == pytest.approx((top - low).mean("history").values, abs=1e-3)
    assert (gaps["lower"] < gaps["mean"]).all()


def test_intervals_are_never_narrower_than_the_model_s_own(post):
    own = np.exp(np.quantile(post.predictor.effects().log_odds, [0.05, 0.95], axis=0)).reshape(
        2, -1
    )
    effects = post.effects()
    assert (effects["lower"].values <= own[0] + 1e-12).all()
    assert (effects["upper"].values >= own[1] - 1e-12).all()
    # These sequences do not differ, so the adjustment has little to add.
    assert np.median(np.log(effects["upper"] / effects["lower"]) / np.log(own[1] / own[0])) < 1.1


def test_copies_of_each_step_within_a_person_do_not_narrow_an_interval():
    frame = panel(n=60, length=10)
    gap = frame.groupby("id").head(1).assign(state=None)
    repeated = pd.concat([frame, gap] * 9).sort_values("id", kind="stable")
    posts = (
        bmc.MC(1, by="arm", concentration=0.5).sample(bmc.read(f, **READING), random_seed=1)
        for f in (frame, repeated)
    )
    once, often = (post.group_difference("low", "top")["sd"] for post in posts)
    assert 0.85 < np.median(often / once) < 1.15


def test_time_in_states_has_an_interval_about_the_summed_marginals(post):
    table = post.time_in_states(10, arm="top", dose=80)
    summed = post.chain_for(arm="top", dose=80).marginals(10, average=True).sum("time")
    assert table["mean"].values == pytest.approx(summed.values, abs=0.01)
    assert ((table["lower"] < table["mean"]) & (table["mean"] < table["upper"])).all()


def test_a_missing_covariate_is_unscored_for_every_model_and_counted():
    frame = panel()
    frame.loc[[3, 20, 21], "dose"] = np.nan
    result = bmc.compare(
        bmc.read(frame, **READING), ["MC1", "MC1(covariates=dose)"], posterior=False
    )
    assert result.table["n_obs"].tolist() == [80 * 14 - 3] * 2
    assert result.coverage["lacking a lag or group"] == 3


@pytest.mark.parametrize("n", [20, 400])
@pytest.mark.parametrize("style", [{"na_rep": "NA"}, {"sep": ";", "decimal": ","}, {"na_rep": "."}])
def test_covariates_read_alike_however_they_are_saved(style, n):
    frame = panel(n=n)
    frame.loc[[3, 20], "dose"], frame.loc[[5, 40], "arm"] = np.nan, None
    model = bmc.MC(1, covariates="ARM + dose")
    clean, saved = (
        model.fit(bmc.read(f, **READING))
        for f in (frame, io.StringIO(frame.to_csv(index=False, **style)))
    )
    assert (saved.n_obs, saved.log_likelihood) == (clean.n_obs, pytest.approx(clean.log_likelihood))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("arm + does", "no column 'does'.*Did you mean 'dose'"),
        ("dose + I(2 * dose + 1)", r"I\(2 \* dose \+ 1\) is collinear with dose"),
        ("I(dose > -1)", "is collinear with the chain's own rows"),
        ("log(dose - 50)", r"log\(dose - 50\) is no finite number where dose is"),
        ("log(arm)", "takes 'arm' for numbers, but it holds 'low'"),
        ("C(arm, 'high')", "no level 'high'"),
        ("C(dose)", "at most 200 terms"),
        ("0 + arm", "cannot drop the intercept"),
        ("arm +", "Cannot read the formula"),
        ("state ~ arm", "cannot hold ~"),
        ("seson(dose, 3)", "Did you mean season"),
        ("season(dose)", "Cannot work out"),
        ("bs(dose, df=10000000)", "at most 30 terms"),
        ("(arm + dose) ** 99", "cannot hold 99"),
    ],
)
def test_a_fault_in_a_formula_is_named(data, formula, message):
    with pytest.raises(bmc.InputError, match=message):
        bmc.MC(1, covariates=formula).fit(data)


def test_a_new_level_is_named(post):
    with pytest.raises(bmc.InputError, match="The arm 'odd' was not fitted; choose among 'low'"):
        post.predict([0], arm="odd", dose=1)
    with pytest.raises(bmc.InputError, match="The arm 'odd' was not fitted"):
        post.score(bmc.read(panel().replace("top", "odd"), **READING))
    with pytest.raises(bmc.InputError, match="dose must be a number, not 'much'"):
        post.predict([0], arm="top", dose="much")


@pytest.mark.parametrize(
    "formula",
    [
        "open('{}', 'w')",
        "I(open('{}', 'w'))",
        "dose.to_csv('{}')",
        "np.save('{}', dose)",
        "{{__import__('pathlib').Path('{}').touch()}}",
        "C(arm, open('{}', 'w'))",
        "bs(dose, df=open('{}', 'w'))",
        "log([open('{}', 'w') for _ in dose])",
        "I((lambda: open('{}', 'w'))())",
    ],
)
def test_a_formula_runs_no_other_code(formula, tmp_path):
    formula = formula.format(tmp_path / "made")
    for make in (
        lambda: bmc.MC(1, covariates=formula),
        lambda: as_model(f"MC1(covariates={formula!r})"),
    ):
        with pytest.raises(bmc.InputError):
            make()
    assert not list(tmp_path.iterdir())


def test_any_text_may_name_a_column():
    name = "dose: \"mg\" ] + open('x')"
    data = bmc.read(panel().rename(columns={"dose": name}), **READING)
    model = bmc.MC(1, covariates=f"bs(`{name}`, df=3)")
    assert as_model(model.name) == model
    assert model.fit(data).effects().loc[0, 1].index[0] == f"bs({name}, df=3)[1]"


def test_every_spelling_is_one_model():
    spellings = ["MC1(covariates=arm+log( dose ))", "mc(1, covariates='~arm + log(dose)')"]
    assert {*map(as_model, spellings)} == {bmc.MC(1, covariates=["arm", "log(dose)"])}


def test_a_saved_posterior_keeps_its_effects_and_takes_new_values(post, tmp_path):
    post.save(tmp_path / "post.nc")
    loaded = bmc.load(tmp_path / "post.nc")
    pd.testing.assert_frame_equal(loaded.effects(), post.effects())
    assert loaded.predict([0], 2, arm="mid", dose=7.5).equals(
        post.predict([0], 2, arm="mid", dose=7.5)
    )


def test_the_commands_fit_and_ask_a_model_with_covariates(tmp_path, capsys):
    source, saved = str(tmp_path / "panel.csv"), str(tmp_path / "fit.nc")
    panel().to_csv(source, index=False)
    reading = [source, "--state", "state", "--id", "id"]
    assert main(["fit", *reading, "--model", "MC1(covariates=arm+dose)", "--out", saved]) == 0
    assert "arm=top" in capsys.readouterr().out
    fit, groups = bmc.load(saved), ["--group", "arm=top", "--group", "dose=10.5,200"]
    main(["effects", saved, "--format", "csv"])
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert printed["odds_ratio"].values == pytest.approx(fit.effects()["odds_ratio"].values)
    main(["predict", saved, "--history", "1", "--steps", "2", "--format", "csv", *groups])
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out)).sort_values("state")
    assert printed["probability"].values == pytest.approx(
        fit.predict([1], 2, arm="top", dose=[10.5, 200]).values
    )


def test_a_first_order_chain_shows_no_effect_of_duration():
    data = bmc.MarkovChain(0.7 * np.eye(3) + 0.1).simulate(50, 200, random_seed=1)
    effects = bmc.MC(1, covariates="log(duration)").sample(data, random_seed=1).effects(prob=0.99)
    assert ((effects["lower"] < 1) & (effects["upper"] > 1)).all()
    assert bmc.compare(data, random_seed=1).verdict.recommended == "MC1"


def test_the_search_finds_a_duration_and_a_season():
    rng, states = np.random.default_rng(0), [0]
    while len(states) < 6000:
        states += [1 - states[-1]] * int(rng.gamma(6, 3) + 1)
    assert (
        bmc.compare(states, random_seed=1).verdict.recommended == "MC1(covariates='log(duration)')"
    )
    days, wet = pd.date_range("2000-01-01", periods=4000), [0]
    for day in days[1:]:
        wet.append(
            int(rng.logistic() < 1.5 * wet[-1] - 1 + np.cos(day.day_of_year * 2 * np.pi / 365))
        )
    verdict = bmc.compare(
        bmc.read(pd.DataFrame({"day": days, "wet": wet}), time="day"), random_seed=1
    ).verdict
    assert verdict.recommended == "MC1(covariates='season(dayofyear, 365, 2)')"
    assert "The probabilities follow the time of year." in verdict.sentences


def test_mvad_has_its_maxima_and_odds_ratios(mvad):
    fit = bmc.MC(1, covariates="male + gcse5eq").fit(mvad)
    assert fit.log_likelihood == pytest.approx(-9505.533, abs=1e-3)
    odds = fit.effects().loc["joblessness", "employment"]["odds_ratio"]
    assert odds.tolist() == pytest.approx([1.358, 1.472], abs=1e-3)
    weighted = bmc.Sequences(mvad, weights=np.asarray(mvad.per_sequence["weight"], float))
    assert fit.model.fit(weighted).log_likelihood == pytest.approx(-9889.967, abs=1e-3)
    assert bmc.MC(1, covariates="log(duration)").fit(mvad).log_likelihood == pytest.approx(
        -9097.328, abs=1e-3
    )
    opening = bmc.MC(1, covariates="gcse5eq").fit(mvad).chain_for(gcse5eq="yes").initial
    assert opening.values == pytest.approx([0.162, 0, 0.227, 0.262, 0.281, 0.069], abs=2e-3)


def test_the_rain_model_has_its_maxima_and_simulates_each_month(real_data):
    rain = pd.read_csv(real_data / "vancouver_rain.csv")
    months = np.arange(12).repeat([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]) + 1
    days = np.searchsorted(months, rain["month"])[:, None] + np.arange(1, 29)
    columns = {"id": rain.index.repeat(28), "state": rain.iloc[:, 1:].values.ravel()}
    data = bmc.read(pd.DataFrame(columns | {"dayofyear": days.ravel()}), **READING)
    fits = [bmc.MC(1, covariates=f"season(dayofyear, 365, {k})").fit(data) for k in (1, 2, 3, 4)]
    assert [fit.log_likelihood for fit in fits[:3]] == pytest.approx(
        [-16551.364, -16476.903, -16471.116], abs=1e-3
    )
    # June is wetter than two harmonics can follow.
    years = fits[3].simulate(365_000, dayofyear=np.tile(np.arange(1, 366), 1000), random_seed=1)
    simulated = pd.Series(years.codes.reshape(1000, 365).mean(axis=0)).groupby(months).mean()
    assert simulated.values == pytest.approx(
        rain.groupby("month").mean().mean(axis=1).values, abs=0.03
    )


def test_a_treatment_is_judged_with_animals_as_the_unit():
    assert studies.grouped_share(100, 0.35) >= 0.8
    assert studies.grouped_share(200, 0, likeness=5) <= 0.08


def test_a_shuffled_label_rarely_shows_a_difference(mvad):
    assert studies.shuffled_label(mvad, 30, with_effects=False)["difference"] <= 0.09


@pytest.mark.slow
def test_a_shuffled_label_rarely_shows_an_effect(mvad):
    assert max(studies.shuffled_label(mvad, 100).values()) <= 0.09


@pytest.mark.slow
@pytest.mark.parametrize("family", studies.FAMILIES[:2], ids=str)
def test_the_posterior_is_calibrated(family):
    assert studies.study(family, 100).passes


def people(n=60, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": np.arange(n).repeat(10), "t": np.tile(np.arange(10), n)})
    frame["sex"] = rng.choice(["f", "m"], n).repeat(10)
    frame["age"] = rng.integers(18, 60, n).repeat(10).astype(float)
    frame["noise"] = rng.normal(size=10 * n)
    chance = np.where(frame["sex"] == "m", 0.75, 0.3)
    return frame.assign(s=np.where(rng.random(10 * n) < chance, "a", "b"))


def panel_of(frame):
    return bmc.read(frame, state="s", id="id", time="t")


QUICK = {"draws": 300, "tune": 300, "chains": 2, "random_seed": 1}


def test_an_update_keeps_a_column_that_is_fixed_in_only_one_of_the_data_sets():
    old, new = (
        people(),
        people(20, 1).assign(id=lambda f: f["id"] + 100, age=lambda f: f["age"] + f["t"]),
    )
    model = bmc.MC(1, covariates="age")
    updated = model.sample(panel_of(old), **QUICK).update(panel_of(new)).effects()
    together = model.sample(panel_of(pd.concat([old, new])), **QUICK).effects()
    np.testing.assert_allclose(updated, together, rtol=0.02)


def test_the_verdict_claims_no_effect_that_every_model_has():
    names = ["MC0(covariates=noise)", "MC1(covariates=noise)"]
    assert "on noise" not in str(bmc.compare(panel_of(people()), names, **QUICK).verdict)


@pytest.mark.parametrize(
    "name", ["MC1(by=sex)", "MC1(covariates=sex)", "MC1(covariates=C(sex,'m'))"]
)
def test_the_recommendation_does_not_follow_how_a_label_is_spelt(name):
    result = bmc.compare(panel_of(people()), ["MC1", name, "MC1(covariates=sex+age)"], **QUICK)
    assert result.best.model.groupings == ("sex",)


def test_the_logarithm_of_the_position_can_be_simulated():
    fit = bmc.MC(1, covariates="log(position)").fit(panel_of(people()))
    shares = (fit.simulate(4, 4000, random_seed=0).codes.reshape(-1, 4) == 0).mean(axis=0)
    np.testing.assert_allclose(shares, fit.markov_chain.marginals(4)[:, 0], atol=0.03)


def test_a_note_tells_the_steps_lost_to_a_missing_covariate():
    frame = people().assign(age=lambda f: f["age"].where(f["id"] >= 20))
    result = bmc.compare(panel_of(frame), ["MC2", "MC1(covariates=age)"], posterior=False)
    assert result.notes == ("A missing age leaves 160 of 480 steps unscored, for every model.",)


def test_a_spline_that_crosses_a_factor_has_a_curve_for_each_level():
    axes = bmc.MC(1, covariates="sex * bs(age, df=4)").fit(panel_of(people())).plot_effects()
    assert [ax.get_xlabel() for ax in axes[1:]] == ["age, for sex=f", "age, for sex=m"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [("age^2", r"I\(x\*\*2\)"), ("I(sex == 'm')", "is a factor"), ("text", "pd.to_numeric")],
)
def test_a_slip_in_a_formula_is_told_its_remedy(formula, message):
    data = panel_of(people().assign(text=lambda f: f["age"].astype(int).astype(str)))
    with pytest.raises(bmc.InputError, match=message):
        bmc.MC(1, covariates=formula).fit(data)
