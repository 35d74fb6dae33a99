"""Durations and seasons, which the search tries as covariates."""

from contextlib import suppress
from typing import Any

import numpy as np

from bayesmc.comparison.trials import Trials
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import DURATION
from bayesmc.errors import InputError
from bayesmc.models.base import Model
from bayesmc.models.mc import MC

# States last if this share of the steps stay.
LEAST_STAYING = 1 / 3
# The period of each season, and over how many days the data must run.
SEASONS = {"hour": (24, 3), "dayofyear": (365, 360)}
# Within these sizes NUTS takes seconds: positions, parameters, and multiplications in a gradient.
MAX_POSITIONS, MAX_PARAMETERS, MAX_WORK = 5 * 10**6, 1200, 100_000


def clock_models(trials: Trials, max_order: int) -> tuple[list[Model], tuple[str, ...]]:
    """The models whose clocks clearly add to a plain chain, and the clocks that were tried."""
    found: dict[str, Model] = {}
    tried = []
    for key, term in _terms(trials, max_order).items():
        if (model := _at_best_order(trials, term, max_order)) is not None:
            tried.append(key)
            if trials.beats(model, MC(model.order)):
                found[term] = model
    models = list(found.values())
    if len(found) > 1 and (joint := _at_best_order(trials, " + ".join(found), max_order)):
        models.append(joint)
    return models, tuple(tried)


def _terms(trials: Trials, max_order: int) -> dict[str, str]:
    data, terms = trials.data, dict[str, str]()
    if not isinstance(data, Sequences) or len(data.codes) > MAX_POSITIONS:
        return terms
    if max_order and not data.has_column(DURATION):
        pairs = trials.counts((1,))
        if (
            np.average(pairs.contexts[pairs.row, 0] == pairs.target, weights=pairs.count)
            >= LEAST_STAYING
        ):
            terms[DURATION] = f"log({DURATION})"
    for key, (period, least_days) in SEASONS.items():
        # The time of an event is not known in advance, as that of a step on a grid is.
        if not data.calendar.runs(key) or data.times is None:
            continue
        if np.ptp(data.times) >= np.timedelta64(least_days, "D"):
            # A harmonic is two terms, which take three distinct values to tell apart.
            harmonics = min(2, (len(trials.counts((key,)).contexts) - 1) // 2)
            if harmonics:
                terms[key] = f"season({key}, {period}, {harmonics})"
    return terms


def _at_best_order(trials: Trials, covariates: str, max_order: int) -> Model | None:
    """With `covariates`, the order that no higher one clearly beats; None if none is feasible."""
    best = None
    for order in range(int(DURATION in covariates), max_order + 1):
        model = MC(order, covariates=covariates)
        if not _is_feasible(trials, model):
            break
        if best is None or trials.beats(model, best):
            best = model
    return best


def _is_feasible(trials: Trials, model: Model) -> bool:
    counts = trials.counts(MC(model.order).keys)
    n_entries = len(counts.contexts) * counts.space.n_to
    with suppress(InputError):  # The terms may be collinear.
        if n_entries <= MAX_PARAMETERS:
            estimator: Any = model.estimator(trials.counts(model.keys))
            estimator.check()
            size = n_entries + estimator.tilt.observed.size
            return size <= MAX_PARAMETERS and estimator.work <= MAX_WORK
    return False
