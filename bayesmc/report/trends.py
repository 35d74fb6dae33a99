"""How the chances of some moves change with the position, the period or the calendar."""

from typing import NamedTuple

import numpy as np

from bayesmc.arrays import Floats, evenly_spaced
from bayesmc.data.packing import distinct_rows
from bayesmc.data.states import label_index
from bayesmc.data.windows import POSITION, column_of, period_length
from bayesmc.report.spread import Spread
from bayesmc.results.averages import Averages
from bayesmc.results.predictor import Predictor

_POINTS, _SOURCES, _DRAWS, _CONTEXTS = 80, 8, 200, 20


class Trend(NamedTuple):
    """Probabilities [move, point] along a `clock`; NaN where a move's state does not occur."""

    clock: str
    points: list[str]
    moves: list[str]
    mean: Floats
    spread: Spread | None


def clocks(predictor: Predictor) -> list[str]:
    """The groupings of a model that tell the time."""
    calendar = predictor.counts.calendar.columns
    return [
        name
        for name in predictor.model.groupings
        if name == POSITION or period_length(name) or name.casefold() in calendar
    ]


def trend(predictor: Predictor, clock: str, most: int) -> Trend:
    """The `most` moves that change most clearly, averaged over all else in their contexts."""
    counts, labels = predictor.context_counts, predictor.space.labels
    codes, time = np.unique(counts.contexts[:, counts.keys.index(clock)], return_inverse=True)
    n_points = min(len(codes), _POINTS)
    point = time * n_points // len(codes)
    firsts = codes[np.searchsorted(np.arange(len(codes)) * n_points // len(codes), range(n_points))]
    times = (
        firsts * period_length(clock)
        if period_length(clock)
        else label_index(counts.levels[clock])[firsts]
    )

    latest = counts.contexts[:, -1] if 1 in counts.lags else np.zeros(len(time), dtype=int)
    common = np.argsort(-np.bincount(latest, counts.totals), kind="stable")[:_SOURCES]
    kept = np.isin(latest, common)
    classes, place = distinct_rows(np.column_stack([latest, point])[kept])
    averages = Averages(predictor, counts.contexts[kept], place, counts.totals[kept])
    visits, sizes = np.bincount(place, counts.totals[kept]) + 1e-9, {}
    for source in np.unique(classes[:, 0]):
        n, rows = visits[own := classes[:, 0] == source], averages.mean[own]
        usual = np.average(rows, 0, n)
        # Pearson's statistic. The chance of staying only mirrors those of the moves.
        for target, size in enumerate(n @ (rows - usual) ** 2 / (usual + 1e-3)):
            if target != source or 1 not in counts.lags:
                sizes[source, target] = size

    chosen = sorted(sizes, key=lambda move: -sizes[move])[:most]
    numbers = evenly_spaced(predictor.size, _DRAWS)
    mean, draws = (
        np.full((len(chosen), n_points), np.nan),
        np.zeros((len(numbers), len(chosen), n_points)),
    )
    for at, (source, target) in enumerate(chosen):
        points = classes[own := np.flatnonzero(classes[:, 0] == source), 1]
        mean[at, points] = averages.mean[own, target]
        if predictor.shape:
            draws[:, at, points] = averages.draws(own, numbers, _CONTEXTS)[..., target]
    spread = Spread(*(part + 0 * mean for part in Spread.of(draws))) if predictor.shape else None
    moves = [
        f"{labels[s]} → {labels[t]}" if 1 in counts.lags else str(labels[t]) for s, t in chosen
    ]
    title = POSITION if period_length(clock) else column_of(clock)
    return Trend(title, list(map(str, times)), moves, mean, spread)
