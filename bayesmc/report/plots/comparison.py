"""Plots of a comparison."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from bayesmc.comparison.noise import LEAST_DIFFERENCE
from bayesmc.comparison.result import Comparison
from bayesmc.report import ranking
from bayesmc.report.chart_layout import Scale
from bayesmc.report.plots import canvas
from bayesmc.report.plots.canvas import BLUE, GREY, PALETTE


def plot_ranking(result: Comparison, criterion: str | None, ax: Axes | None) -> Axes:
    if criterion is None:
        criterion = next(iter(ranking.available(result)), "bic")
    frame = ranking.rank(result, criterion)
    ax = canvas.panel(ax, height=1.4 + 0.34 * len(frame))
    behind, error, close = (frame[column].to_numpy() for column in frame)
    rows, key = np.arange(len(frame)), []
    ax.axvline(0, color=GREY, linewidth=0.8)
    if criterion == "loo":
        band = ax.axvspan(0, LEAST_DIFFERENCE, color=BLUE, alpha=0.08, linewidth=0)
        colors = np.where(close, BLUE, GREY).tolist()
        bars = ax.hlines(rows, behind - 2 * error, behind + 2 * error, colors=colors)
        key += canvas.points(ax, behind[close], rows[close], "best, or within noise", BLUE, "o")
        key += canvas.points(ax, behind[~close], rows[~close], "clearly worse", GREY, "s")
        key += [(bars, "± 2 standard errors"), (band, f"within {LEAST_DIFFERENCE:g} of the best")]
        canvas.legend(ax, key)
    else:
        ax.hlines(rows, 0, behind, color=GREY, linewidth=1)
        canvas.points(ax, behind, rows, criterion, BLUE, "o")
    canvas.label_rows(ax, list(frame.index))
    canvas.set_scale(ax, scale := ranking.scale(frame, criterion))
    canvas.set_titles(
        ax, "Models, best first", scale.titled(ranking.CRITERIA[criterion][2]), "model"
    )
    return ax


def plot_sensitivity(result: Comparison, ax: Axes | None) -> Axes:
    elpd = ranking.by_concentration(result)
    frame = elpd.max(axis=None) - elpd
    ax, key = canvas.panel(ax), []
    for (name, row), color, marker in zip(frame.iterrows(), cycle(PALETTE[:7]), cycle("osD^vP")):
        (line,) = ax.plot(row.index, row.to_numpy(), f"-{marker}", color=color, markersize=5)
        key.append((line, name))
    ax.set_xscale("log")
    ax.set_xticks(frame.columns, [f"{level:.3g}" for level in frame.columns])
    ax.set_xticks([], minor=True)
    canvas.legend(ax, key)
    canvas.set_scale(ax, scale := Scale.behind(frame.to_numpy(), LEAST_DIFFERENCE), "y")
    ax.invert_yaxis()
    behind = scale.titled("elpd behind the best")
    canvas.set_titles(ax, "Sensitivity to the prior", "concentration", behind)
    return ax


def plot_parameters(result: Comparison, ax: Axes | None) -> Axes:
    frame = ranking.parameters(result)
    ax, rows = canvas.panel(ax, height=1.4 + 0.34 * len(frame)), np.arange(len(frame))
    ax.hlines(rows, frame["effective"], frame["nominal"], color=GREY, linewidth=1)
    key = canvas.points(ax, frame["nominal"], rows, "nominal")
    if frame["effective"].notna().any():
        key += canvas.points(ax, frame["effective"], rows, "effective (p_loo)", BLUE, "o")
    canvas.set_scale(ax, scale := Scale.counting(frame.to_numpy()))
    ax.set_xlim(left=min(0, frame.min(axis=None)))
    canvas.label_rows(ax, list(frame.index))
    canvas.legend(ax, key)
    canvas.set_titles(ax, "Nominal and effective parameters", scale.titled("parameters"), "model")
    return ax
