"""What a predictor makes of data: their log score, and the component of each sequence."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesmc.arrays import Bools, Ints, log
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts, counts_to_score, sequences_like
from bayesmc.data.labelling import label
from bayesmc.data.sequences import Sequences, copies_of
from bayesmc.data.states import label_index
from bayesmc.data.windows import SEQUENCE, STEP
from bayesmc.errors import InputError, whole_number
from bayesmc.results.dynamics import FittedDynamics
from bayesmc.results.groups import check_fitted, levels_for, one_group
from bayesmc.results.predictor import Predictor

type Groups = Mapping[str, Any]


def recode(
    predictor: Predictor,
    counts: Counts,
    data: Sequences | Counts | None = None,
    is_fitted: bool = False,
    chosen: Mapping[str, int] | None = None,
) -> tuple[Cells, Ints]:
    """The `counts` of `data` in the predictor's codes, and the new place of each of their cells.

    `chosen` holds the code of each grouping that `counts` lack.
    """
    counts.space.check_markers(predictor.space)
    levels = levels_for(predictor, counts.levels, data, is_fitted)
    cells = counts.recoded_cells(predictor.space, levels)
    if (
        SEQUENCE in counts.keys
        and SEQUENCE in predictor.model.groups
        and predictor.covers_new(SEQUENCE)
    ):
        # New sequences are told apart, so that each can be learnt from.
        column, cells = counts.keys.index(SEQUENCE), cells.astype(np.int64)
        numbers = len(predictor.counts.levels[SEQUENCE]) + counts.cells[:, column].astype(np.int64)
        cells[:, column] = np.where(cells[:, column] < 0, numbers, cells[:, column])
    for column, key in enumerate(predictor.model.keys):
        if chosen and key in chosen:
            cells = np.insert(cells.astype(np.int64), column, chosen[key], axis=1)
    return Cells.gather(cells, counts)


def score(
    predictor: Predictor, data: Any, condition_on: int | None, where: Bools | None, groups: Groups
) -> float:
    """The mean log predictive probability per scored position, one step ahead."""
    data = data if isinstance(data, Counts) else sequences_like(data, predictor.counts)
    chosen, keys = one_group(predictor, groups), predictor.model.keys
    from_data, is_fitted = tuple(key for key in keys if key not in chosen), where is not None
    if where is None or STEP not in keys:
        counts = counts_to_score(data, from_data, condition_on, where)
        cells = checked_cells(predictor, counts, data, is_fitted, chosen)
        return predictor.total_log_predictive(cells) / float(cells.weight.sum())
    # Hidden states are learnt from every earlier position, whether or not it is to be scored.
    condition_on = predictor.counts.condition_on if condition_on is None else condition_on
    own, wanted = (counts_to_score(data, from_data, condition_on, w) for w in (None, where))
    cells, place = recode(predictor, own, data, is_fitted, chosen)
    terms = predictor.log_predictive(cells)[place[own.find(wanted.contexts)]]
    return float(np.average(terms, weights=wanted.weight))


def score_ahead(
    dynamics: FittedDynamics,
    data: Sequences,
    steps: int,
    condition_on: int | None,
    where: Bools | None,
    groups: Groups,
) -> float:
    """The same, when each position is forecast from `steps` before."""
    from bayesmc.chain.horizons import predictive, with_known_past

    unscored = 0 if condition_on is None else whole_number("condition_on", condition_on)
    width = max(unscored, dynamics.order)
    evidence = dynamics.chain_for(groups).evidence_of(data, fitted=where is not None)
    origins = with_known_past(evidence, width)
    depths = evidence.depths[origins]
    room = evidence.lengths[evidence.owners[origins]] - depths
    origins = origins[(steps <= room) & (depths >= unscored + data.space.start)]
    scored = (data.codes >= 0) if where is None else (data.codes >= 0) & where
    if not len(origins) or not len(origins := origins[scored[origins + steps - 1]]):
        raise InputError(
            f"No position can be scored {steps} steps ahead: each needs {width} known states that "
            "far before it in its sequence. Use fewer steps or longer sequences."
        )
    weights = copies_of(data) * (1 if data.weights is None else data.weights)
    logs = log(predictive(evidence, origins, steps))
    return float(np.average(logs, weights=weights[evidence.owners[origins]]))


def checked_cells(
    predictor: Predictor,
    counts: Counts,
    data: Sequences | Counts,
    is_fitted: bool = False,
    chosen: Mapping[str, int] | None = None,
) -> Cells:
    """As `recode` gives them, where a group that has no rows is refused."""
    cells, place = recode(predictor, counts, data, is_fitted, chosen)
    # A held-out part may hold whole groups, and every model must be scored on all of it.
    if not is_fitted:
        is_new = cells.contexts[cells.row[place]] < 0
        for name in set(predictor.model.groupings) & set(counts.keys):
            codes = counts.cells[
                is_new[:, predictor.model.keys.index(name)], counts.keys.index(name)
            ]
            check_fitted(predictor, name, label_index(counts.levels[name])[codes])
    return cells


def membership(predictor: Predictor, data: Any) -> xr.DataArray:
    """P(component) [sequence, component] of the sequences in `data`, or else the fitted ones."""
    model, counts, cells = predictor.model, predictor.counts, Cells.of(predictor.counts)
    if data is not None and model.unit == SEQUENCE:
        if not isinstance(data, Counts):
            by = (SEQUENCE, *model.groups)
            data = Counts(sequences_like(data, predictor.counts), lags=model.lags, by=by)
        counts = data.project(model.keys)[0]
        cells = recode(predictor, counts)[0]
    sequences = counts.levels.get(SEQUENCE, ())
    shares = predictor.membership(cells, len(sequences))
    return label(shares, "membership", sequence=sequences, component=range(shares.shape[1]))
