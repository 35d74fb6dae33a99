"""How well some data are predicted, one or several steps ahead: log scores, ranks, surprises."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesmc.arrays import BLOCK, Bools, Floats, Ints, check_size, log
from bayesmc.chain.evidence import Evidence
from bayesmc.data.cells import Cells, cells_by_sequence
from bayesmc.data.counts import Counts, counts_to_score, sequences_like
from bayesmc.data.sequences import Sequences, weights_of
from bayesmc.data.states import label_index, pluralise
from bayesmc.data.windows import SEQUENCE, STEP
from bayesmc.errors import InputError, whole_number
from bayesmc.results.dynamics import FittedDynamics, mean_rows
from bayesmc.results.groups import one_group
from bayesmc.results.overlap import gives_counts
from bayesmc.results.predictor import Predictor
from bayesmc.results.recoding import checked, recode
from bayesmc.results.sandwich import FEWEST_SEQUENCES

type Groups = Mapping[str, Any]
# Of forecasts [n, to_state] and the probability [n, 1] of what came: some figures [n, figure].
type Statistic = Callable[[Floats, Floats], Floats]

# Probabilities this close are equal but for rounding.
_TIE = 1e-12
# Added to a sequence's variance, so that one rare step among near-certain ones does not outrank a
# whole sequence of unlikely steps.
_LEAST_VARIANCE = 1.0
# Ranks and surprises from whole histories average over this many draws.
_DRAWS = 200
_FOLDS = 5


def score(
    predictor: Predictor, data: Any, condition_on: int | None, where: Bools | None, groups: Groups
) -> float:
    """The mean log predictive probability per scored position, one step ahead."""
    data = data if isinstance(data, Counts) else sequences_like(data, predictor.counts)
    chosen, keys = one_group(predictor, groups), predictor.model.keys
    from_data, is_fitted = tuple(key for key in keys if key not in chosen), where is not None
    if where is None or STEP not in keys:
        counts = counts_to_score(data, from_data, condition_on, where)
        cells = checked(predictor, counts, data, is_fitted, chosen)[0]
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
    from bayesmc.chain.horizons import predictive

    evidence, origins = _origins(dynamics, data, steps, condition_on, where, groups)
    logs = log(predictive(evidence, origins, steps))
    return float(np.average(logs, weights=weights_of(data)[evidence.owners[origins]]))


def _origins(
    dynamics: FittedDynamics,
    data: Sequences,
    steps: int,
    condition_on: int | None,
    where: Bools | None,
    groups: Groups,
) -> tuple[Evidence, Ints]:
    """The first step of each forecast whose context is known, and whose last state is scored."""
    from bayesmc.chain.horizons import with_known_past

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
            f"No position can be scored {pluralise(steps, 'step')} ahead: each needs {width} known "
            "states that far before it in its sequence. Use fewer steps or longer sequences."
        )
    return evidence, origins


def accuracy(
    dynamics: FittedDynamics,
    data: Sequences | Counts,
    top: int,
    steps: int,
    condition_on: int | None,
    where: Bools | None,
    groups: Groups,
) -> float:
    def hits(rows: Floats, own: Floats) -> Floats:
        """States that tie for the last places share them."""
        ahead, tied = (rows > own + _TIE).sum(axis=1), (abs(rows - own) <= _TIE).sum(axis=1)
        return ((top - ahead) / tied).clip(0, 1)[:, None]

    if steps == 1 and not dynamics.has_latent:
        values, cells, _ = _at_cells(dynamics, data, condition_on, where, groups, hits)
        return float(np.average(values[:, 0], weights=cells.weight))
    if isinstance(data, Counts):
        raise InputError("This accuracy needs the sequences themselves, not their counts.")
    values, owners = _at_positions(dynamics, data, steps, condition_on, where, groups, hits)
    return float(np.average(values[:, 0], weights=weights_of(data)[owners]))


def surprise(dynamics: FittedDynamics, data: Sequences, groups: Groups) -> xr.DataArray:
    """Each step's surprise less its entropy is a martingale difference, of known variance."""

    def moments(rows: Floats, own: Floats) -> Floats:
        logs = np.log(np.maximum(rows, 1e-300))
        entropy = -(rows * logs).sum(axis=1, keepdims=True)
        variance = (rows * (logs + entropy) ** 2).sum(axis=1, keepdims=True)
        return np.hstack([-log(own) - entropy, variance, np.ones_like(own)])

    def summed(dynamics: FittedDynamics, data: Sequences, is_fitted: bool) -> Floats:
        data = data.replace(weights=None, frequency=None)
        if dynamics.has_latent:
            values, owners = _at_positions(dynamics, data, 1, None, None, groups, moments)
            return np.column_stack([np.bincount(owners, each, len(data)) for each in values.T])
        where = np.ones(len(data.codes), dtype=bool) if is_fitted else None
        values, _, (counts, place) = _at_cells(dynamics, data, None, where, groups, moments)
        return cells_by_sequence(counts, data) @ values[place]

    sums = summed(dynamics, data, False)
    for fold, others in _left_out(dynamics, data, np.flatnonzero(sums[:, 2])):
        sums[fold] = summed(others, data.take(fold), True)
    excess, variance, n_obs = sums.T
    scores = np.where(n_obs > 0, excess / np.sqrt(variance + _LEAST_VARIANCE), np.nan)
    names = label_index(range(len(data)) if data.ids is None else data.ids.tolist())
    coords = {"sequence": names, "n_obs": ("sequence", n_obs.astype(int))}
    return xr.DataArray(scores, coords, "sequence", "surprise")


def _left_out(
    dynamics: FittedDynamics, data: Sequences, scored: Ints
) -> Iterator[tuple[Ints, FittedDynamics]]:
    """If an exact posterior is asked about its own data: folds of those, each with its refit."""
    predictor, model = dynamics.predictor, dynamics.predictor.model
    is_own = predictor.draws.method == "exact" and gives_counts(data, predictor.counts)
    if not is_own or data.frequency is not None or SEQUENCE in model.groups:
        return
    for number in range(_FOLDS if len(scored) >= FEWEST_SEQUENCES else 0):
        is_kept = np.ones(len(data), dtype=bool)
        is_kept[fold := scored[number::_FOLDS]] = False
        counts = counts_to_score(data, model.keys, None, is_kept.repeat(data.lengths))
        refit = model.estimator(counts).scaled(predictor.estimator.scale)
        yield fold, FittedDynamics(refit.predictor(predictor.draws))


def _at_cells(
    dynamics: FittedDynamics,
    data: Sequences | Counts,
    condition_on: int | None,
    where: Bools | None,
    groups: Groups,
    statistic: Statistic,
) -> tuple[Floats, Cells, tuple[Counts, Ints]]:
    """The `statistic` [cell, n], the cells, and the counts with the place of each of their own."""
    predictor = dynamics.predictor
    chosen, keys = one_group(predictor, groups), predictor.context_counts.keys
    from_data = tuple(key for key in keys if key not in chosen)
    counts = counts_to_score(data, from_data, condition_on, where)
    cells, place = checked(predictor, counts, data, where is not None, chosen, keys)
    values = []
    for part in cells.split(BLOCK // predictor.space.n_to**2):
        rows = dynamics.answer(mean_rows, part.contexts)[part.row]
        values.append(statistic(rows, np.take_along_axis(rows, part.target[:, None], axis=1)))
    return np.concatenate(values), cells, (counts, place)


def _at_positions(
    dynamics: FittedDynamics,
    data: Sequences,
    steps: int,
    condition_on: int | None,
    where: Bools | None,
    groups: Groups,
    statistic: Statistic,
) -> tuple[Floats, Ints]:
    """The `statistic` [position, n] of each forecast from a whole history, and its sequence."""
    from bayesmc.chain.horizons import predictive

    dynamics = dynamics.thinned(_DRAWS)
    evidence, origins = _origins(dynamics, data, steps, condition_on, where, groups)
    check_size("These forecasts", 4 * len(origins) * dynamics.space.n_to, "Use part of the data.")
    rows = predictive(evidence, origins, steps, every_state=True)
    own = np.take_along_axis(rows, data.codes[origins + steps - 1, None], axis=1)
    return statistic(rows, own), evidence.owners[origins]
