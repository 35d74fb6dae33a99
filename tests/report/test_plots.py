import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import bayesmc as bmc


def labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_the_comparison_plot_shows_differences_and_two_standard_errors(comparison):
    ax, table = comparison.plot(), comparison.table.sort_values("rank")
    assert labels(ax.yaxis) == list(table.index)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends.mean(axis=1), -table["elpd_diff"], atol=1e-9)
    np.testing.assert_allclose(np.ptp(ends, axis=1), 4 * table["dse"])


def test_the_bic_plot_puts_the_lowest_first(comparison):
    assert labels(comparison.plot("bic").yaxis) == list(comparison.table["bic"].sort_values().index)


def test_sensitivity_and_parameters_follow_the_tables(comparison):
    lines = comparison.plot_sensitivity().lines
    np.testing.assert_array_equal(
        lines[0].get_ydata(),
        comparison.sensitivity.max(axis=None) - comparison.sensitivity.loc["MC2"],
    )
    assert len(lines) == 2  # MTD2 ran under one prior only.
    nominal, effective = comparison.plot_parameters().lines
    assert list(nominal.get_xdata()) == [13, 48, 12]
    np.testing.assert_array_equal(
        effective.get_xdata(), comparison.table.sort_values("rank")["p_loo"]
    )


def test_the_map_lies_over_the_posterior(comparison):
    ax = comparison.posteriors["MTD2"].plot_weights()
    mean, mode = (line.get_ydata() for line in ax.lines[-2:])
    np.testing.assert_allclose(mode, [0.7569, 0.2431], atol=1e-4)
    np.testing.assert_allclose(mean, [0.754, 0.246], atol=0.01)


def test_transitions_of_chosen_histories_come_with_their_counts():
    ax = bmc.MC(2).fit("aabaab").plot_transition(["aa", "bb"])
    assert labels(ax.yaxis) == ["a, a  (n = 2)", "b, b  (n = 0)"]
    assert [text.get_text() for text in ax.texts[:4]] == ["→ a", "0.00 (0)", "→ b", "1.00 (2)"]


def test_a_group_narrows_the_transitions():
    fit = bmc.MC(0, by="position").fit([list("ab"), list("ab"), list("bb")])
    assert labels(fit.plot_transition(position=1).yaxis) == ["1  (n = 3)"]


def test_figure_one_climbs_as_the_rule_does(wind):
    ax = bmc.JPD(2).fit(wind, method="paper").plot_history()
    np.testing.assert_allclose(ax.lines[0].get_ydata()[[0, -1]], [-474.668, -389.354], atol=1e-3)


def test_a_trace_has_a_line_for_each_chain(comparison):
    post = comparison.posteriors["MTD2"]
    ax = post.plot_trace("weights")[1]
    assert ax.get_title() == "weights[2]"
    found = [line.get_ydata() for line in ax.lines]
    np.testing.assert_array_equal(found, post.params["weights"].sel(lag=2))


def test_a_matrix_per_position_is_drawn_over_time():
    data = [list("aaab"), list("aaab"), list("abab"), list("aaaa")]
    ax = bmc.MC(1, by="position").fit(data).plot_transition()
    assert ax.get_legend().get_texts()[0].get_text() == "a → b"
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [1 / 4, 0, 3 / 4])


def test_the_exits_of_sticky_states_are_spread_apart():
    ax = bmc.MC(1).fit("a" * 500 + "b" * 50 + "c" * 30 + "ab").plot_transition()
    places = ax.lines[0].get_xdata() % 1.25
    assert 0.1 < places[1] < places[5] - 0.15


def test_a_hopeless_model_does_not_flatten_the_others(wind):
    result = bmc.compare(wind, ["MC0", "MC1", "MC2", "MC3"], random_seed=1)
    ax = result.plot()
    to_frame = ax.transData + ax.transAxes.inverted()
    best, first_order = to_frame.transform([[0, 0], [-result.table["elpd_diff"]["MC1"], 0]])[:, 0]
    assert first_order - best > 0.2


def test_the_graph_has_an_arrow_for_each_likely_transition():
    ax = bmc.MarkovChain([[0.96, 0.04], [0.3, 0.7]], [0, 1], "ab").plot_graph(threshold=0.1)
    expected = {"start", "a", "b", "stays 0.96", "stays 0.70", "1.00", "0.30", "0.04"}
    assert {text.get_text() for text in ax.texts} <= expected
    assert {"0.30", "stays 0.96"} < {text.get_text() for text in ax.texts}


def test_the_graph_of_a_higher_order_averages_over_the_older_states():
    fit = bmc.MC(2).fit("aab" * 500)
    for ax in (fit.plot_graph(), fit.markov_chain.plot_graph()):
        assert {"stays 0.50", "0.50", "1.00"} < {text.get_text() for text in ax.texts}


def test_marginals_follow_the_reweighted_draws():
    post, given = (
        bmc.MC(1, concentration=1).sample("aabbab", random_seed=1),
        dict.fromkeys(range(12), "a"),
    )
    ax = post.plot_marginals(14, given=given, states=["a"])
    # The row of a is Beta(2, 3) after the data, and Beta(13, 3) after the evidence too.
    assert ax.lines[0].get_ydata()[12] == pytest.approx(13 / 16, abs=0.03)
    assert len(ax.collections) == 1


def test_a_carpet_of_a_sure_chain_repeats_the_data():
    data = [list("abab"), list("bab"), ["a", None, "a"]]
    real, simulated = bmc.MC(1).fit(data).plot_carpet(data, random_seed=1)
    np.testing.assert_array_equal(real.images[0].get_array(), simulated.images[0].get_array())
    assert real.images[0].get_array()[..., 3].sum() == 9


@pytest.mark.filterwarnings("ignore:Dataset.to_array:FutureWarning")
@pytest.mark.parametrize(
    ("name", "n_axes"),
    [
        ("transition", 1),
        ("checks", 4),
        ("graph", 1),
        ("marginals", 1),
        ("carpet", 2),
        ("trace", 2),
        ("rank", 2),
    ],
)
def test_plots_use_the_axes_given_and_show_labels_as_typed(
    hostile, hostile_comparison, name, n_axes
):
    post, settings = hostile_comparison.posteriors["MC1"], mpl.rcParams.copy()
    needs = {"marginals": {"length": 4}, "carpet": {"data": post.data}}
    needs |= {"trace": {"most": 2}, "rank": {"most": 2}}
    figure = Figure()
    axes = figure.subplots(n_axes)
    returned = getattr(post, f"plot_{name}")(ax=axes, **needs.get(name, {}))
    assert list(np.ravel(returned)) == list(np.ravel(axes))
    figure.draw_without_rendering()
    shown = [
        t
        for t in figure.findobj(Text)
        if any(label in t.get_text().replace("\n", " ") for label in hostile)
    ]
    assert shown
    assert not any(text.get_parse_math() for text in shown)
    if name in ("transition", "graph", "marginals", "carpet"):
        assert all(
            any(label in text.get_text().replace("\n", " ") for text in shown) for label in hostile
        )
    assert name == "graph" or all(ax.get_xlabel() and ax.get_ylabel() for ax in figure.axes)
    assert not plt.get_fignums()
    assert mpl.rcParams.copy() == settings


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.plot("holdout"), "It has: loo"),
        (lambda c: c.plot("dic"), "criterion"),
        (lambda c: c.fits["MC1"].plot_weights(), "has no weights"),
        (lambda c: c.fits["MC1"].plot_history(), "no history"),
        (lambda c: c.fits["MC1"].plot_checks(), "Pass the sequences"),
        (lambda c: c.fits["MC1"].plot_graph(threshold=5), "probability"),
        (lambda c: c.fits["MC2"].plot_transition([[1]]), "2 latest states"),
        (lambda c: c.posteriors["MC1"].plot_checks(kind="shares"), "need 20 sequences"),
        (lambda c: c.posteriors["MC1"].plot_checks(ax=Figure().subplots()), "needs 3"),
        (lambda c: c.posteriors["MC1"].plot_trace("weights"), "var_names"),
    ],
)
def test_a_plot_that_cannot_be_made_says_why_and_opens_no_figure(comparison, call, message):
    with pytest.raises(bmc.InputError, match=message):
        call(comparison)
    assert not plt.get_fignums()
