"""Plots of a fit over its posterior."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesmc.arrays import Ints
from bayesmc.errors import InputError, whole_number
from bayesmc.report.estimates import Estimates
from bayesmc.report.plots import canvas
from bayesmc.report.plots.canvas import AS_TYPED, BLUE, GREY, PALETTE
from bayesmc.report.spread import Spread
from bayesmc.report.trends import Trend, clocks, trend
from bayesmc.report.wording import chance, compact
from bayesmc.results.fit import Fit
from bayesmc.results.groups import group_codes
from bayesmc.results.histories import as_history
from bayesmc.results.prediction import contexts_after
from bayesmc.results.result import Result

_COLUMNS = 6
_PITCH = 1.25  # from one column's 0 to the next one's


def plot_transition(
    result: Result,
    histories: Iterable[Any] | None,
    most: int,
    groups: Mapping[str, Any],
    ax: Axes | None,
) -> Axes:
    timed = [clock for clock in clocks(result.predictor) if clock in result.model.groups]
    if timed and histories is None and not groups:
        return _over_time(
            result,
            trend(result.predictor, timed[0], min(whole_number("most", most, 1), _COLUMNS)),
            ax,
        )
    estimates = Estimates.of(result, with_fit=True)
    contexts = _chosen(estimates, histories, whole_number("most", most, 1), groups)
    cells = estimates.transitions(contexts, _COLUMNS)
    n, width = cells.count.shape
    ax = canvas.panel(ax, 3.6 + 1.5 * width, 1.5 + 0.62 * n)
    row, column = np.indices((n, width)).reshape(2, -1)
    left, key, scale = column * _PITCH, [], cells.scale
    ax.hlines(row, left, left + 1, color="#e6e9ed", linewidth=7, zorder=0)
    if cells.spread is not None:
        shifted = Spread(*(scale.share(part.ravel()) + left for part in cells.spread))
        key += canvas.intervals(ax, row, shifted, "posterior")
    if cells.point is not None:
        below = 0 if cells.spread is None else 0.17  # so that it hides no narrow interval
        key += canvas.points(
            ax, scale.share(cells.point.ravel()) + left, row + below, estimates.point_name
        )
    for i, j, x in zip(row, column, left, strict=True):
        ax.text(x, i - 0.36, f"→ {cells.states[i][j]}", size="x-small", **AS_TYPED)
        figures = f"{chance(cells.centre[i, j])} ({compact(cells.count[i, j])})"
        ax.text(x, i - 0.17, figures, size="x-small", c="0.35")
    totals = zip(cells.contexts, cells.totals, strict=True)
    canvas.label_rows(ax, [f"{context}  (n = {total:,.0f})" for context, total in totals])
    marks = (left[:width, None] + scale.share(scale.marked)).ravel()
    ax.set_xticks(marks, [text for _, text in scale.ticks] * width)
    ax.set_xlim(-0.08, left[-1] + 1.08)
    ax.spines["left"].set_visible(False)
    canvas.legend(ax, key)

    title, counts = f"{estimates.result.model.name}: next state, with its count", estimates.counts
    if histories is None and n < len(counts.contexts):
        title += f"\nthe {n} commonest of {len(counts.contexts):,} contexts"
    if width < counts.space.n_to:
        title += f"\nthe {width} likeliest of {counts.space.n_to:,} next states"
    x_label = "probability, averaged over components" if estimates.is_mixture else "probability"
    canvas.set_titles(ax, title, scale.titled(x_label), "context, oldest state first")
    return ax


def _over_time(result: Result, found: Trend, ax: Axes | None) -> Axes:
    ax, at, key = canvas.panel(ax, 9, 4), np.arange(len(found.points)), []
    for i, (move, colour) in enumerate(zip(found.moves, PALETTE, strict=False)):
        if found.spread is not None:
            low, high = found.spread.low[i], found.spread.high[i]
            ax.fill_between(at, low, high, color=colour, alpha=0.15, linewidth=0)
        key.append((ax.plot(at, found.mean[i], ".-", color=colour, markersize=3)[0], move))
    ax.set_ylim(bottom=0)
    canvas.ticks(ax.xaxis, found.points, most=12)
    if key:
        canvas.legend(ax, key)
    title = f"{result.model.name}: the moves that change most"
    title += "" if found.spread is None else ", with 90% bands"
    canvas.set_titles(ax, title, found.clock, "probability")
    return ax


def _chosen(
    estimates: Estimates, histories: Iterable[Any] | None, most: int, groups: Mapping[str, Any]
) -> Ints:
    """The contexts [n, key] of `histories`, or the commonest in `groups`."""
    predictor, counts = estimates.result.predictor, estimates.counts
    if histories is not None:
        wanted = [as_history(history, counts.space) for history in histories]
        contexts = contexts_after(predictor, wanted, groups) if wanted else None
        if contexts is None or (contexts < 0).any():
            raise InputError(
                f"Give a list of histories that each hold the {counts.order} latest states, "
                "in groups that were fitted."
            )
        return contexts
    inside = np.ones(len(counts.contexts), dtype=bool)
    for name, codes in group_codes(predictor, groups).items():
        inside &= np.isin(counts.contexts[:, counts.keys.index(name)], codes)
    if not inside.any():
        raise InputError("No context was fitted in that group. Check its label.")
    return estimates.commonest(most, inside)


def plot_weights(result: Result, ax: Axes | None) -> Axes:
    estimates = Estimates.of(result, with_fit=result.predictor.weights_name is not None)
    weights, name = estimates.weights, result.model.name
    if weights is None:
        raise InputError(
            f"{name} has no weights: MTD, MTDg and Mixture do. plot_transition shows any model."
        )
    n = len(weights.labels)
    ax, at, key = canvas.panel(ax, np.clip(4.5 + 0.2 * n, 5.5, 12), 3.4), np.arange(n), []
    ax.axhline(0, color=GREY, linewidth=0.8)
    if weights.spread is not None:
        key += canvas.intervals(ax, at, weights.spread, "posterior", upright=True)
    if weights.point is not None:
        if weights.spread is None:
            ax.vlines(at, 0, weights.point, color=GREY, linewidth=1)
        key += canvas.points(ax, at, weights.point, estimates.point_name)
    canvas.ticks(ax.xaxis, weights.labels, most=32)
    ax.set_xlim(-0.7, n - 0.3)
    canvas.legend(ax, key)
    canvas.set_titles(ax, name, weights.dim, weights.title)
    return ax


def plot_history(fit: Fit, ax: Axes | None) -> Axes:
    if (history := fit.history) is None:
        raise InputError('This fit has no history. JPD(...).fit(data, method="paper") keeps one.')
    best = fit.model.fit(fit.counts, progressbar=False).log_likelihood
    ax = canvas.panel(ax)
    (line,) = ax.plot(history, color=BLUE)
    top = ax.axhline(best, color=GREY, linestyle="--", linewidth=1)
    canvas.legend(ax, [(line, "learning rule"), (top, f"MAP, {best:.1f}")], loc="lower right")
    canvas.set_titles(ax, f"{fit.model.name}: the paper's learning rule", "step", "log-likelihood")
    return ax
