"""Plots of the odds ratios of covariates."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import NullLocator

from bayesmc.errors import whole_number
from bayesmc.report.chart_layout import Scale
from bayesmc.report.effects import CurvePanel, EffectPanels, TermPanel
from bayesmc.report.plots import canvas
from bayesmc.report.plots.canvas import GREY, PALETTE
from bayesmc.report.spread import Spread
from bayesmc.results.result import Result


def plot_effects(result: Result, from_state: Any, most: int, ax: Any) -> Any:
    terms, curves = EffectPanels(result, from_state, whole_number("most", most, 1)).all()
    n = len(terms) + len(curves)
    height = max([3.8, *(1.3 + 0.25 * len(panel.moves) for panel in terms)])
    axes = canvas.panels(ax, n, 6.2, height, columns=min(2, n))
    for own, term in zip(axes, terms, strict=False):
        _draw_term(own, term)
    for own, curve in zip(axes[len(terms) :], curves, strict=True):
        _draw_curves(own, curve)
    n_moves = len(result.predictor.effects().moves)
    for own, panel in zip(axes, list[Any]([*terms, *curves]), strict=True):
        if from_state is None and (shown := len(panel.moves)) < n_moves:
            own.set_xlabel(f"{own.get_xlabel()}\n({shown} of {n_moves} moves, the commonest)")
    return np.array(axes)


def _draw_term(ax: Axes, panel: TermPanel) -> None:
    at, scale = np.arange(len(panel.moves)), Scale.ratios(panel.point, panel.spread)
    ax.axvline(1, color=GREY, linewidth=0.8)
    if panel.spread is None:
        canvas.points(ax, np.exp(panel.point.clip(scale.low, scale.high)), at, "", clip_on=False)
    else:
        canvas.intervals(ax, at, Spread(*np.exp(panel.spread)), "")
    canvas.label_rows(ax, panel.moves)
    ax.set(xscale="log", xlim=np.exp([scale.low, scale.high]))
    _mark_ratios(ax.xaxis, scale)
    intervals = "" if panel.spread is None else ": median, 50% and 90%"
    canvas.set_titles(ax, panel.term, f"odds ratio{_against(panel)}{intervals}", "")


def _draw_curves(ax: Axes, panel: CurvePanel) -> None:
    scale, key = Scale.ratios(panel.point, panel.spread), []
    ax.axhline(1, color=GREY, linewidth=0.8)
    for i, (move, colour) in enumerate(zip(panel.moves, PALETTE, strict=False)):
        key.append(
            (ax.plot(panel.values, np.exp(panel.point[i].clip(-100, 100)), color=colour)[0], move)
        )
        if panel.spread is not None:
            low, high = np.exp([panel.spread.low[i], panel.spread.high[i]])
            ax.fill_between(panel.values, low, high, color=colour, alpha=0.15, linewidth=0)
    ax.set(yscale="log", ylim=np.exp([scale.low, scale.high]))
    _mark_ratios(ax.yaxis, scale)
    canvas.legend(ax, key, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2)
    bands = "" if panel.spread is None else ", with 90% bands"
    canvas.set_titles(ax, f"Odds{_against(panel)}{bands}", panel.name, "times those at the average")


def _against(panel: TermPanel | CurvePanel) -> str:
    return " against staying" if any("→" in move for move in panel.moves) else ""


def _mark_ratios(axis: Axis, scale: Scale) -> None:
    axis.set_ticks(np.exp(scale.marked), [text for _, text in scale.ticks])
    axis.set_minor_locator(NullLocator())
