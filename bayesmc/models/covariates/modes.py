"""The maxima of a family with covariates, from those of the family alone."""

import numpy as np

from bayesmc.arrays import Floats, normalised
from bayesmc.inference.draws import Values
from bayesmc.inference.formula import Contexts, LagTerms, one_hot
from bayesmc.inference.logistic import FIXED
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


def sum_mode(tilt: Tilt, pseudo: Values, start: Values, ridge: float) -> tuple[float, Values]:
    """The maximum above `start` of a weighted sum of lags, with its log density.

    Each probability is a normalised square. Zeros are then ordinary points, and once the roots are
    scaled to their counts, the likelihood curves about equally in every direction.
    """
    from scipy.optimize import minimize
    from threadpoolctl import threadpool_limits

    from bayesmc.jit import jit
    from bayesmc.models.covariates.kernels import log_normaliser

    own, normaliser = tilt.own_counts, jit(error_model="numpy")(log_normaliser)
    design = one_hot(Contexts(own, own.contexts).lagged, own.space.n_from)
    gather, observed, shape = design.T.tocsr(), own.dense(), start["transition"].shape
    units = np.sqrt(1 + tilt.totals[tuple(tilt.moves.T)])[:, None] / 4
    ends = np.cumsum([start["transition"].size, len(start["weights"])])

    def unpack(point: Floats) -> tuple[Floats, Floats, Floats]:
        rows, weights, coefficients = np.split(point, ends)
        return rows.reshape(shape), weights, coefficients.reshape(len(units), -1) / units

    def loss(point: Floats) -> tuple[float, Floats]:
        *roots, coefficients = unpack(point)
        rows, weights = (normalised(root**2 + 1e-150) for root in roots)
        probs = design @ (weights[:, None, None] * rows).reshape(-1, shape[-1])
        total, slope = normaliser(np.append(probs, coefficients), *tilt.layout.values())
        value = (observed * np.log(probs)).sum() + (tilt.observed * coefficients).sum() - total[0]
        value -= ridge / 2 * (coefficients**2).sum()
        d_table = gather @ (observed / probs - slope[: probs.size].reshape(probs.shape))
        d_table = d_table.reshape(len(weights), *shape[-2:])
        d_rows = (d_table * weights[:, None, None]).reshape(-1, *shape).sum(axis=0)
        slopes = []
        for root, p, d_p, a in zip(
            roots,
            (rows, weights),
            (d_rows, (d_table * rows).sum(axis=(1, 2))),
            pseudo.values(),
            strict=True,
        ):
            value, d_p = value + (a * np.log(p)).sum(), d_p + a / p
            d_p -= (p * d_p).sum(axis=-1, keepdims=True)
            slopes.append((2 * root * d_p / (root**2).sum(axis=-1, keepdims=True)).ravel())
        d_coefficients = (
            tilt.observed - slope[probs.size :].reshape(coefficients.shape) - ridge * coefficients
        )
        return -value, -np.concatenate([*slopes, (d_coefficients / units).ravel()])

    # No start is on the boundary, which it could not leave.
    rows, weights = (normalised(start[name] + 1e-3 / start[name].shape[-1]) for name in pseudo)
    visits = (gather @ own.totals).reshape(len(weights), -1, 1) * weights[:, None, None]
    visits = 1 + visits.reshape(-1, *shape[:-1], 1).sum(axis=0)
    first = [
        np.sqrt(rows * visits).ravel(),
        np.sqrt(weights * own.totals.sum()),
        np.zeros(tilt.observed.size),
    ]
    options = {"maxiter": 5000, "maxcor": 30, "ftol": 1e-13, "gtol": 1e-6}
    with threadpool_limits(1), np.errstate(all="ignore"):
        found = minimize(loss, np.concatenate(first), jac=True, method="L-BFGS-B", options=options)
    rows, weights, coefficients = unpack(found.x)
    values = {
        "transition": normalised(rows**2 + 1e-150),
        "weights": normalised(weights**2 + 1e-150),
    }
    return -float(found.fun), values | {"coefficients": coefficients}
