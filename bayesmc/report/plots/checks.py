"""Plots of predictive checks, and ArviZ's plots of the sampler."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bayesmc.arrays import Seed, blocks
from bayesmc.data.labelling import label_draws
from bayesmc.data.sequences import Sequences
from bayesmc.errors import InputError, one_of, whole_number
from bayesmc.report.chart_layout import Scale
from bayesmc.report.estimates import Estimates
from bayesmc.report.plots import canvas
from bayesmc.report.plots.canvas import INK, PALETTE
from bayesmc.report.predictive import KINDS, Check, Checker
from bayesmc.results.datasets import sample_stats
from bayesmc.results.posterior import Posterior
from bayesmc.results.result import Result

# More markers than this would hide their line.
MOST_MARKERS = 40


def plot_checks(
    result: Result,
    data: Sequences,
    kind: str | None,
    copies: int | None,
    random_seed: Seed,
    ax: Any,
) -> Any:
    if kind is not None:
        one_of("kind", kind, *KINDS)
    checker = Checker(data, [result.model], random_seed)
    checks = checker.checks(result, None if copies is None else whole_number("copies", copies, 2))
    if not checks or (kind is not None and kind not in checks):
        raise InputError(
            "These data are too few or too uniform for that check; shares over time need 20 "
            f"sequences. The checks that they allow: {', '.join(checks) or 'none'}."
        )
    shown = list(checks.values()) if kind is None else [checks[kind]]
    columns = 2 if len(shown) == 4 else len(shown)
    axes = canvas.panels(ax, len(shown), {1: 6.5, 2: 6}.get(columns, 4.8), 3.6, columns)
    part = (
        f", on {len(checker.data.codes):,} of {checker.n_whole:,} positions"
        if checker.is_part
        else ""
    )
    for panel, check in zip(axes, shown, strict=True):
        outcome = f"{check.outcome} (p = {check.p_value:.2f}){part}"
        title = f"{result.model.name}: {check.title.lower()}\n{outcome}"
        (_curves if check.ordered else _rows)(panel, check, title)
    return np.array(axes) if kind is None else axes[0]


def _curves(ax: Axes, check: Check, title: str) -> None:
    at, key = np.arange(len(check.points)), []
    for number, (series, color) in enumerate(zip(check.series, PALETTE, strict=False)):
        spread, alone = check.spread.at(number), len(check.series) == 1
        band = ax.fill_between(at, spread.low, spread.high, color=color, alpha=0.28, linewidth=0)
        style = "-" + "os^D"[number] if len(at) < MOST_MARKERS else "-"
        (line,) = ax.plot(at, check.observed[number], style, c=INK if alone else color, ms=3, lw=1)
        key.append((line, "data" if alone else series))
    canvas.legend(ax, [*key, (band, "simulated 90%")], **({"loc": "best"} if alone else {}))
    canvas.ticks(ax.xaxis, check.points, most=7)
    canvas.set_titles(ax, title, check.x_label, check.y_label)


def _rows(ax: Axes, check: Check, title: str) -> None:
    worst, which = check.shown(8)
    at, spread = np.arange(len(worst.points)), worst.spread.at(0)
    key = canvas.intervals(ax, at, spread, "simulated")[:1]
    key += canvas.points(ax, worst.observed[0], at, "data", INK, "o")
    canvas.set_scale(ax, Scale.counting(worst.values))
    canvas.label_rows(ax, worst.points)
    canvas.legend(ax, key, loc="best")
    canvas.set_titles(ax, title, check.y_label, which)


def plot_sampler(
    kind: str, post: Posterior, var_names: str | Iterable[str] | None, most: int, ax: Any
) -> Any:
    """ArviZ's "trace" or "rank" plot, with a panel per quantity."""
    import arviz_plots

    most, shape = whole_number("most", most, 1), post.predictor.shape
    titles, draws = _identified(post, most) if var_names is None else _named(post, var_names, most)
    if kind == "rank" and shape[0] < 2:
        raise InputError("A rank plot compares chains. Sample with two or more, or use plot_trace.")
    axes = canvas.panels(ax, len(titles), 4.6, 2.2, min(2, len(titles)))
    # Titles go on afterwards: a tree's names cannot hold every label.
    names = [f"quantity{number}" for number in range(len(titles))]
    posterior = xr.Dataset(
        {n: label_draws(v, shape, n) for n, v in zip(names, draws.T, strict=True)}
    )
    groups = {"posterior": posterior}
    if post.predictor.draws.stats:
        groups["sample_stats"] = sample_stats(post.predictor)
    places = {
        "/": xr.Dataset({"figure": np.array(axes[0].figure, dtype=object)}),
        "plot": xr.Dataset(dict(zip(names, map(np.array, axes), strict=True))),
    }
    colors = [PALETTE[chain % len(PALETTE)] for chain in range(shape[0])]
    collection = arviz_plots.PlotCollection(
        posterior,
        xr.DataTree.from_dict(places),
        aes={"color": ["chain"], "overlay": ["chain"]},
        backend="matplotlib",
        color=colors,
    )
    draw = getattr(arviz_plots, f"plot_{kind}")
    draw(xr.DataTree.from_dict(groups), plot_collection=collection, visuals={"title": False})
    for panel, title in zip(axes, titles, strict=True):
        labels = ("draw", "value") if kind == "trace" else ("fractional rank", "ECDF difference")
        canvas.set_titles(panel, title, *labels)
    return np.array(axes)


def _identified(post: Posterior, most: int) -> tuple[list[str], Any]:
    """Titles and draws [draw, quantity] of the largest weights and the commonest transitions.

    These are identified in every family, which the parameters themselves are not.
    """
    estimates, titles, draws = Estimates(None, post), [], []
    if (weights := estimates.weights) is not None and len(weights.labels) > 1:
        values = post.params[weights.name].values.reshape(post.predictor.size, -1)
        for place in np.sort(np.argsort(-values.mean(axis=0))[: most // 2]):
            titles.append(f"{weights.title} {weights.labels[place]}")
            draws.append(values[:, place])
    counts = estimates.counts
    cells = np.argsort(-counts.count, kind="stable")[: most - len(titles)]
    contexts, targets = counts.contexts[counts.row[cells]], counts.target[cells]
    parts = blocks(post.predictor.size, len(cells) * counts.space.n_to)
    numbers, places = np.arange(post.predictor.size), np.arange(len(cells))
    chances = np.vstack(
        [post.predictor.mixed_probs(contexts, numbers[p])[:, places, targets] for p in parts]
    )
    for place, context in enumerate(counts.context_labels(contexts)):
        titles.append(f"P({counts.states[targets[place]]} after {context})")
        draws.append(chances[:, place])
    return titles, np.column_stack(draws)


def _named(post: Posterior, var_names: str | Iterable[str], most: int) -> tuple[list[str], Any]:
    """Titles and draws [draw, quantity] of the first entries of the named parameters."""
    titles, draws = [], []
    for name in [var_names] if isinstance(var_names, str) else list(var_names) or [""]:
        one_of("var_names", name, *map(str, post.params))
        array = post.params[name]
        for index, _ in zip(np.ndindex(array.shape[2:]), range(most), strict=False):
            labels = (array[dim].values[i] for dim, i in zip(array.dims[2:], index, strict=True))
            titles.append(f"{name}[{', '.join(map(str, labels))}]")
            draws.append(array.values[:, :, *index].ravel())
    return titles[:most], np.column_stack(draws[:most])
