"""Covariates on a choice that nobody sees: a hidden chain's move, or a sequence's component."""

from typing import Any

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.data.counts import Counts
from bayesmc.data.states import StateSpace
from bayesmc.models.covariates.design import Design
from bayesmc.models.covariates.formula import read_formula
from bayesmc.models.covariates.tilt import Tilt


def latent_tilt(covariates: str, counts: Counts, allowed: Any) -> Tilt:
    """Of the choices that are `allowed` [to] or [from, to], under any covariates in `counts`."""
    formula, choices, lags = (
        read_formula(covariates),
        np.argwhere(allowed),
        (1,)[: allowed.ndim - 1],
    )
    own = counts.project(formula.keys)[0].unweighted()
    pattern, choice = np.divmod(np.arange(len(own.contexts) * len(choices)), len(choices))
    possible = Counts.from_cells(
        np.column_stack([own.contexts[pattern], choices[choice]]),
        own.totals[pattern],
        StateSpace(tuple(range(len(allowed)))),
        (*own.keys, *lags),
        levels=own.levels,
        calendar=own.calendar,
    )
    return Tilt(Design(formula, possible), possible, lags)


def relabelled_coefficients(tilt: Tilt, coefficients: Floats, order: Ints) -> Floats:
    """`coefficients` [draw, move, term], with each draw's labels in `order` [draw, label]."""
    (source, target), each = tilt.moves.T, np.arange(len(order))[:, None]
    table = coefficients[:, tilt.move_at] * (tilt.move_at >= 0)[..., None]
    rows = order[:, source] if tilt.counts.lags else 0
    return table[each, rows, order[:, target]] - table[each, rows, order[:, tilt.against[source]]]
