"""The log score of some data, one or several steps ahead."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmc.arrays import Bools, log
from bayesmc.data.counts import Counts, counts_to_score, sequences_like
from bayesmc.data.sequences import Sequences, copies_of
from bayesmc.data.windows import STEP
from bayesmc.errors import InputError, whole_number
from bayesmc.results.dynamics import FittedDynamics
from bayesmc.results.groups import one_group
from bayesmc.results.predictor import Predictor
from bayesmc.results.recoding import checked_cells, recode

type Groups = Mapping[str, Any]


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
