"""The top of a mode that EM has found, with any covariates. EM itself creeps along ridges."""

import numpy as np

from bayesmc.arrays import Floats, normalised
from bayesmc.chain.hidden_table import stacked
from bayesmc.inference.draws import Values
from bayesmc.inference.squares import climb_squares
from bayesmc.models.hidden.hidden_chain import HiddenChain
from bayesmc.models.hidden.steps import Steps

# The climb stops once a step gains less than this share of the log density.
_TOLERANCE = 1e-10


def summit(
    start: Values, steps: Steps, hidden: HiddenChain, priors: Values, extra: float, ridge: float
) -> tuple[float, Values]:
    """The maximum above `start`, with its log density."""
    tilt = hidden.tilt
    if tilt is not None:
        terms = tilt.terms_at(hidden.contexts(steps.patterns))
        terms = terms.reshape(len(steps.patterns), hidden.n, -1)

    def expected_counts(values: Values) -> tuple[float, Floats, list[Floats]]:
        initial, matrix, emissions, *coefficients = values.values()
        moves = hidden.moves(np, steps.patterns, matrix, *coefficients)
        total, counts = steps.expected_counts(stacked(np, initial, moves, emissions)[None])
        return total[0], moves, [part[0] for part in steps.split(counts)]

    def log_likelihood(values: Values) -> tuple[float, Values]:
        total, moves, (initial, made, emissions) = expected_counts(values)
        surplus = made - made.sum(axis=2, keepdims=True) * moves
        slopes = [initial, surplus.sum(axis=0), emissions]
        if tilt is not None:
            slopes.append(np.einsum("pij,pik->ijk", surplus, terms)[*tilt.moves.T])
        return total, dict(zip(values, slopes, strict=True))

    # No start is on the boundary, which it could not leave.
    start = start | {n: normalised((start[n] + 1e-8) * (p > 0)) for n, p in priors.items()}
    initial, made, emissions = expected_counts(start)[2]
    visits = [part.sum(axis=-1, keepdims=True) for part in (initial, made.sum(axis=0), emissions)]
    if tilt is not None:
        visits.append(made.sum(axis=0)[*tilt.moves.T, None])
    by_name = dict(zip(start, visits, strict=True))
    return climb_squares(log_likelihood, start, by_name, priors, extra, ridge, _TOLERANCE)
