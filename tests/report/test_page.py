import re
import subprocess
import sys
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest

import bayesmc as bmc
from bayesmc.models.names import as_model

QUICK = {"draws": 100, "tune": 100, "chains": 2, "random_seed": 1}


def words(html):
    return " ".join(
        unescape(
            re.sub(r"<style>.*</style>|<[^>]*>", " ", html.replace("<wbr>", ""), flags=re.S)
        ).split()
    )


@pytest.fixture
def report(tmp_path):
    def text_of(result):
        result.report(tmp_path / "report.html")
        html = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert len(html) < 5 * 10**6
        assert not re.search(r"\b(nan|None)\b", html)
        return words(html)

    return text_of


def test_the_recommendation_comes_first_and_the_rest_in_order(comparison, report):
    text = report(comparison)
    parts = [
        "The Koeberg wind",
        *comparison.verdict.summary,
        "What MTD2 says",
        "What follows each state",
        "How long states last",
        "MTD2 1 ",
        "MC2 2 ",
        comparison.verdict.sentences[-1],
        "872.5",
        "Run lengths",
        "rhat_max",
        "concentration 0.25 0.5 1 2",
        "Nominal and effective",
        "Lag weights",
        "Where they differ most",
        "730 scored",
        "14 conditioned on",
        "MTD A mixture transition distribution",
        "data = bayesmc.datasets.koeberg()",
        comparison.call,
        f"bayesmc {bmc.__version__}",
    ]
    assert re.search(".*".join(map(re.escape, parts)), text)


def test_the_page_says_what_follows_a_state_and_how_cases_end(report):
    cases = [["open", "work", "close"]] * 30 + [["open", "drop"]] * 10
    text = report(bmc.MC(1).fit(bmc.Sequences(cases, start=True, end=True)))
    assert re.search(r"open n = 40 [^a-z]*0\.75 30", text)
    assert "How they end close 30 · 75% drop 10 · 25%" in text


@pytest.mark.parametrize("name", ["MC0", "MTD2(concentration=2)", "Mixture(MC1,components=2)"])
@pytest.mark.parametrize("method", ["fit", "sample"])
def test_the_call_on_the_page_of_one_result_repeats_it(name, method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    degrees = np.random.default_rng(0).integers(0, 360, 200)
    pd.DataFrame({"mast": np.arange(200) // 20, "degrees": degrees}).to_csv("masts.csv")
    data = bmc.read(tmp_path / "masts.csv", state="degrees", id="mast", bins=bmc.compass(4))
    result = getattr(as_model(name), method)(data, **(QUICK if method == "sample" else {}))
    result.report("page.html")
    html, names = (tmp_path / "page.html").read_text("utf-8"), {}
    assert "<title>masts.csv" in html
    assert str(tmp_path) not in html
    exec(unescape(re.search('<pre id="python">(.*?)</pre>', html, re.S)[1]), names)
    assert names["result"].params.equals(result.params)


def test_a_large_difference_comes_with_its_count(report):
    text = report(bmc.compare("a" * 50 + "ba" * 3, ["MC1"], concentration=1, **QUICK))
    assert "b → a 3 of 3 1.00 0.80" in text or "b → b 0 of 3 0.00 0.20" in text


def test_a_saved_comparison_gives_the_same_page(comparison, report, tmp_path):
    comparison.save(tmp_path / "saved.nc")
    assert report(bmc.load(tmp_path / "saved.nc")) == report(comparison)


def test_the_map_only_page_of_the_paper_is_short_and_has_its_table_and_figure(report):
    text = report(bmc.paper(posterior=False))
    assert "JPD3 36 36 -407.4 -381.2 1052.2 999.8" in text
    assert "From -468.4 to -384.9 in 1,000 steps" in text
    assert not re.search("LOO|Checks|interval", text)


def test_counts_alone_get_no_predictive_checks(wind, report):
    text = report(bmc.compare(bmc.Counts(wind, 2), ["MC1", "MC2"], **QUICK))
    assert "Predictive checks need the sequences" in text


def test_models_without_a_map_or_a_posterior_say_why(wind, report):
    models = [bmc.MC(1, concentration=0.5), bmc.MTD(2, negative_weights=True), bmc.Backoff(2)]
    text = report(bmc.compare(wind, models, holdout=0.3, **QUICK))
    assert "MC1(concentration=0.5) has no MAP" in text
    assert "MTD2(negative_weights=True) has no posterior" in text
    assert "This model has no MAP. Its point estimate is the posterior mean" in text
    assert "Prediction of held-out data" in text


def test_an_unconverged_run_is_marked(wind, report):
    with pytest.warns(bmc.ConvergenceWarning):
        result = bmc.compare(wind, ["MC1", "MTD2"], draws=10, tune=1, chains=2, random_seed=1)
    text = report(result)
    assert "Not ranked, since the sampler did not converge: MTD2" in text
    assert "Do not rely on these intervals" in text


@pytest.mark.parametrize(
    ("data", "models", "expected"),
    [
        ("aaaaaaa", ["MC0", "MC1"], "A sequence of 1 state: 2 models compared"),
        ("ab", ["MC1"], "on 1 position with"),
        ([["a"], ["b"]] * 20, ["MC0"], "too few or too uniform"),
        (["a", "b", None, "a", "b", "b"], ["MC1"], "1 present, but a lag, group or covariate"),
        (bmc.Sequences([list("ab"), ["b"]] * 9, start=True, end=True), ["MC2"], "<start>, a"),
    ],
)
def test_odd_data_get_a_page(data, models, expected, report):
    assert expected in report(bmc.compare(data, models, **QUICK))


def test_groups_positions_and_left_out_sequences(report):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(list("ab"), (40, 5)), columns=list("vwxyz"))
    data = bmc.read(frame.assign(site=["north", "south"] * 20), columns="v:z")
    models = [bmc.MC(1, by="site"), bmc.MC(1, by="position", pooling="partial")]
    text = report(bmc.compare(data, models, leave_out="sequence", **QUICK))
    for expected in (
        "site=north, a",
        "position=4, b",
        "Shares over time",
        "leaves out a sequence at a time",
    ):
        assert expected in text
    assert "Where site is north" in report(models[0].fit(data))


def test_frequencies_give_the_page_of_the_data_that_they_stand_for(report):
    packed = bmc.Sequences([list("aabab"), list("bbba")]).replace(frequency=np.array([20, 7]))
    pages = [report(bmc.compare(d, ["MC0", "MC1"], **QUICK)) for d in (packed, packed.expanded())]
    assert pages[0] == pages[1]


def test_a_mixture_shows_its_weights(report):
    data = [list("aaaaaaaab")] * 6 + [list("bbbbbbbba")] * 2
    text = report(bmc.compare(data, [bmc.Mixture(bmc.MC(0), components=2)], posterior=False))
    assert "component 0 0.750 component 1 0.250" in text


def test_large_data_say_what_is_left_out(report):
    data = np.random.default_rng(0).integers(17, size=200_000)
    text = report(bmc.compare(data, ["MC3"], **QUICK))
    assert "8 commonest of the 4,913 contexts that occur; 4,905 are left out" in text
    assert "6 likeliest of 17 next states" in text
    assert "subsample of 60,000 of the 200,000 positions" in text


@pytest.mark.slow
def test_five_thousand_states_get_a_page(report):
    data = np.random.default_rng(0).integers(5000, size=200_000)
    assert "4,980 states left out" in report(bmc.compare(data, ["MC1"], **QUICK))


def test_labels_stay_text(hostile, hostile_comparison, report):
    result = replace(hostile_comparison, command="bayesmc compare '<b>x</b>.csv'")
    views = (words(each["MC1"]._repr_html_()) for each in (result.fits, result.posteriors))
    for text in (report(result), *views):
        assert all(label in text for label in hostile)


def test_notebook_views_hold_the_results(comparison):
    assert comparison.verdict.sentences[0] in words(comparison._repr_html_())
    assert "-425.2" in words(comparison._repr_html_())
    assert "a 3 0.33 0.67 b 1 1.00 0.00" in words(bmc.MC(1).fit("aabab")._repr_html_())
    assert "means and 90% intervals" in comparison.posteriors["MTD2"]._repr_html_()


def test_a_path_that_cannot_be_written_is_refused(comparison, tmp_path):
    with pytest.raises(bmc.InputError, match="Cannot write"):
        comparison.report(tmp_path / "absent" / "report.html")


def test_the_report_does_without_matplotlib(tmp_path):
    script = (
        "import sys, bayesmc; bayesmc.compare('aababb', ['MC1']).report('report.html');"
        "assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "report.html").exists()


def test_labels_that_run_from_right_to_left_keep_their_order_in_a_context(report):
    text = report(bmc.MC(2).fit(["بحث", "$5", "بحث", "بحث", "$5", "$5"]))
    assert "\u200eبحث\u200e, $5" in text
