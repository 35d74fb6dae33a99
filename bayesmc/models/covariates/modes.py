"""The maxima of a family with covariates, from those of the family alone."""

from typing import Any

import numpy as np

from bayesmc.arrays import Floats
from bayesmc.inference.draws import Values
from bayesmc.inference.formula import LagTerms
from bayesmc.inference.logistic import FIXED
from bayesmc.models.climb import climb_rows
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


def sum_mode(estimator: Any, start: Values, extra: float) -> tuple[float, Values]:
    """The maximum above `start` of a weighted sum of lags, with its log density."""
    from bayesmc.jit import jitted
    from bayesmc.models.covariates.kernels import log_normaliser

    tilt, normaliser = estimator.tilt, jitted(log_normaliser)
    observed = tilt.own_counts.dense()

    def likelihood(rows: Floats, coefficients: Floats) -> tuple[float, Floats, Floats]:
        total, slope = normaliser(np.append(rows, coefficients), *tilt.layout.values())
        value = (observed * np.log(rows)).sum() + (tilt.observed * coefficients).sum() - total[0]
        of_rows, of_coefficients = np.split(slope, [rows.size])
        return (
            value,
            observed - rows * of_rows.reshape(rows.shape),
            tilt.observed - of_coefficients.reshape(coefficients.shape),
        )

    return climb_rows(estimator, tilt.own_counts, likelihood, start, extra)
