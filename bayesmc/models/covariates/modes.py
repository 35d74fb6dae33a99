"""The maxima of a family with covariates, from those of the family alone."""

import numpy as np

from bayesmc.arrays import Floats, normalised
from bayesmc.inference.draws import Values
from bayesmc.inference.formula import Contexts, LagTerms, one_hot
from bayesmc.inference.logistic import FIXED
from bayesmc.inference.squares import climb_squares
from bayesmc.models.covariates.tilt import Tilt
from bayesmc.models.log_linear import Regressors, log_linear_mode


def product_mode(
    tilt: Tilt, terms: LagTerms, prior: Floats, start: Values, extra: float, ridge: float
) -> Values:
    """The one maximum of a family that multiplies rows, or reads only one, as `terms` show."""
    (n_sources, n_to), n_terms = tilt.totals.shape, len(tilt.design.terms)
    is_free = (tilt.move_at >= 0)[:, None, :] & tilt.varies[..., None]
    places = tilt.source[:, None] * n_terms + np.arange(n_terms)
    more = Regressors(places, tilt.terms, np.where(is_free, ridge, FIXED).reshape(-1, n_to))
    rows, table = log_linear_mode(
        prior.reshape(terms.table.shape),
        terms.rows[tilt.own_row],
        tilt.counts.dense(),
        extra,
        more,
        start["transition"],
    )
    coefficients = (table.reshape(n_sources, n_terms, n_to) * is_free)[
        tilt.moves[:, 0], :, tilt.moves[:, 1]
    ]
    return {"transition": rows.reshape(prior.shape), "coefficients": coefficients}


def sum_mode(
    tilt: Tilt, priors: Values, extra: float, start: Values, ridge: float
) -> tuple[float, Values]:
    """The maximum above `start` of a weighted sum of lags, with its log density."""
    from bayesmc.jit import jit
    from bayesmc.models.covariates.kernels import log_normaliser

    own, normaliser = tilt.own_counts, jit(error_model="numpy")(log_normaliser)
    design = one_hot(Contexts(own, own.contexts).lagged, own.space.n_from)
    gather, observed, shape = design.T.tocsr(), own.dense(), start["transition"].shape

    def log_likelihood(values: Values) -> tuple[float, Values]:
        rows, weights, coefficients = values.values()
        table = weights[:, None, None] * rows
        probs = design @ table.reshape(-1, shape[-1])
        total, slope = normaliser(np.append(probs, coefficients), *tilt.layout.values())
        value = (observed * np.log(probs)).sum() + (tilt.observed * coefficients).sum() - total[0]
        d_table = gather @ (observed / probs - slope[: probs.size].reshape(probs.shape))
        counts = d_table.reshape(table.shape) * table
        return value, {
            "transition": counts.reshape(-1, *shape).sum(axis=0),
            "weights": counts.sum(axis=(1, 2)),
            "coefficients": tilt.observed - slope[probs.size :].reshape(coefficients.shape),
        }

    # No start is on the boundary, which it could not leave.
    start = {n: normalised(start[n] + 1e-3 / start[n].shape[-1]) for n in ("transition", "weights")}
    by_lag = (gather @ own.totals).reshape(len(start["weights"]), -1) * start["weights"][:, None]
    visits = {
        "transition": by_lag.reshape(-1, *shape[:-1], 1).sum(axis=0),
        "weights": own.totals.sum(),
        "coefficients": tilt.totals[tuple(tilt.moves.T)][:, None],
    }
    start["coefficients"] = np.zeros(tilt.observed.shape)
    return climb_squares(log_likelihood, start, visits, priors, extra, ridge)
