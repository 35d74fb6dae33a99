"""The transition table, and run lengths beside those of the data."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.arrays import Floats, blocks, check_size
from bayesmc.data.packing import distinct_rows
from bayesmc.data.sequences import Sequences, weights_of
from bayesmc.data.states import label_index
from bayesmc.data.windows import column_of
from bayesmc.errors import InputError
from bayesmc.parallel import thread_map
from bayesmc.progress import progress
from bayesmc.results.averages import Averages
from bayesmc.results.groups import one_group
from bayesmc.results.predictor import Predictor

# Gives the `lower` and `upper` ends for some draws [draw, ...]; an estimate has none.
type Interval = Callable[[Floats], dict[str, Floats]]

_OWN_NAMES = ("context", "to_state", "count", "mean", "lower", "upper")


def transition_table(
    predictor: Predictor, interval: Interval, groups: Mapping[str, Any]
) -> pd.DataFrame:
    model, counts, n_to = predictor.model, predictor.context_counts, predictor.space.n_to
    contexts, is_kept = counts.contexts.astype(np.int64), np.ones(len(counts.contexts), dtype=bool)
    is_counted = is_kept.copy()
    for name, code in one_group(predictor, groups).items():
        column = counts.keys.index(name)
        is_counted &= contexts[:, column] == code
        if name in model.groups:
            is_kept &= contexts[:, column] == code
        contexts[:, column] = code
    if not is_kept.any():
        raise InputError("No step was fitted in that group. Check its label.")
    shown = [*range(len(model.groups)), *range(len(model.groupings), len(counts.keys))]
    rows, place = distinct_rows(contexts[is_kept][:, shown])
    check_size("This table", 8 * len(rows) * n_to, "Use predict_many, or a lower order.")
    averages = Averages(predictor, contexts[is_kept], place, counts.totals[is_kept])

    seen, cells = np.zeros((len(rows), n_to), dtype=np.int64), is_counted[counts.row]
    at = place[(np.cumsum(is_kept) - 1)[counts.row[cells]]]
    np.add.at(seen, (at, counts.target[cells]), counts.count[cells])
    figures = {"count": seen, "mean": averages.mean} | _intervals(averages, interval)

    columns = {}
    for name, codes in zip(model.groups, rows.T, strict=False):
        title = column_of(name) if column_of(name) not in model.groups else name
        labels = label_index(counts.levels[name])[codes].repeat(n_to)
        columns[f"{title}_group" if title in _OWN_NAMES else title] = labels.array
    lagged = counts.project(counts.keys[len(model.groupings) :])[0]
    pasts = lagged.context_labels(rows[:, len(model.groups) :])
    states = label_index(predictor.space.to_labels)[np.tile(np.arange(n_to), len(rows))]
    index = pd.MultiIndex.from_arrays([pasts.repeat(n_to), states], names=_OWN_NAMES[:2])
    return pd.DataFrame(columns | {name: each.ravel() for name, each in figures.items()}, index)


def _intervals(averages: Averages, interval: Interval) -> dict[str, Floats]:
    predictor, (n_rows, n_to) = averages.predictor, averages.mean.shape
    if not predictor.shape:
        return interval(averages.mean[None])

    def ends(part: slice) -> dict[str, Floats]:
        return interval(averages.draws(np.arange(n_rows)[part]))

    first, *rest = blocks(n_rows, predictor.size * n_to)
    with progress("Working out the intervals"):
        # The first call fills the caches that the threads then share.
        parts = [ends(first), *thread_map(ends, rest)]
    return {name: np.concatenate([part[name] for part in parts]).clip(0, 1) for name in parts[0]}


def observed_run_lengths(data: Sequences, state: int, n: int) -> Floats:
    """The share [length] of the runs of `state` that last 1 to `n` steps (Kaplan and Meier 1958).

    A run that reaches a gap or the last position is known only to last that long. A share is
    NaN once no run is followed so far.
    """
    codes, offsets, weights = data.codes, data.offsets, weights_of(data)
    opens = np.append(True, codes[1:] != codes[:-1])
    opens[offsets[:-1][offsets[:-1] < len(codes)]] = True
    starts = np.flatnonzero(opens)
    stops = np.append(starts[1:], len(codes))[codes[starts] == state]
    starts = starts[codes[starts] == state]
    owner = np.searchsorted(offsets, starts, side="right") - 1
    # Nobody knows when a run began that follows a gap.
    is_whole = (starts == offsets[owner]) | (codes[starts - 1] >= 0)
    starts, stops, owner = starts[is_whole], stops[is_whole], owner[is_whole]
    is_ended = (stops < offsets[owner + 1]) & (codes.take(stops, mode="clip") >= 0)
    # The step after the last one of a run that is cut off was not seen.
    followed, weight = (stops - starts - ~is_ended).clip(max=n + 1), weights[owner]
    at_risk = np.bincount(followed, weight, n + 2)[::-1].cumsum()[::-1][1:-1]
    ended = np.bincount(followed, weight * is_ended, n + 2)[1:-1]
    hazard = np.divide(ended, at_risk, out=np.full(n, np.nan), where=at_risk > 0)
    lasting = np.append(1, np.cumprod(1 - np.nan_to_num(hazard)))[:-1]
    return np.where(lasting > 0, lasting * hazard, 0)
