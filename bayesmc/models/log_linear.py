"""The mode of a chain whose probabilities multiply rows, and so are a logistic regression."""

from typing import Any, NamedTuple

import numpy as np

from bayesmc.arrays import Floats, Ints, logsumexp
from bayesmc.inference.logistic import RIDGE, fit_logistic

# The exponential of anything less would underflow to 0.
LEAST_LOG = -690
# Where terms all but separate a rare move, its logit at their mean would fall below that. It is
# held within this, over all the lags, so that a float holds the odds of any two moves.
_WALL = 280


class Regressors(NamedTuple):
    """Further terms: which of them each context has [context, n], and with what values."""

    terms: Ints
    values: Floats
    ridge: Floats  # [term, to_state]


def log_linear_mode(
    prior: Floats,
    rows: Ints,
    observed: Floats,
    extra: float,
    more: Regressors | None = None,
    start: Floats | None = None,
) -> tuple[Floats, Floats]:
    """The one maximum: its rows like `prior` [lag, row, to_state], and the coefficients of `more`.

    Each context reads `rows` [context, lag], and has the counts `observed` [context, to_state].
    `extra` is added to every concentration. `start` holds rows that lie near the maximum.
    """
    from scipy.sparse import csr_array, eye_array, vstack

    n_lags, n_rows, n_to = prior.shape
    flat, allowed = prior.reshape(-1, n_to), (prior[0] > 0).take(rows[:, 0], axis=0)
    terms, values = rows + n_rows * np.arange(n_lags), np.ones(rows.shape)
    ridge: Any = np.full(flat.shape, RIDGE)
    wall: Any = np.inf
    if more is not None:
        terms, values = np.hstack([terms, len(flat) + more.terms]), np.hstack([values, more.values])
        ridge = np.vstack([ridge, more.ridge])
        wall = np.where(np.arange(len(ridge)) < len(flat), _WALL / n_lags, np.inf)[:, None]
    bounds = terms.shape[1] * np.arange(len(terms) + 1)
    design = csr_array((values.ravel(), terms.ravel(), bounds), shape=(len(terms), len(ridge)))
    if (pseudo := (flat + extra - 1) * (flat > 0)).any():
        # A Dirichlet prior is pseudo-counts in contexts that each read one row alone.
        design = vstack([design, eye_array(len(flat), len(ridge))], format="csr")
        observed, allowed = np.vstack([observed, pseudo]), np.vstack([allowed, flat > 0])
    theta = np.zeros(ridge.shape)
    if start is not None:
        theta[: len(flat)] = np.log(np.where(flat > 0, start.reshape(flat.shape), 1))
    theta = fit_logistic(design, observed, allowed, ridge, theta, wall)
    logits, coefficients = np.split(theta, [len(flat)])
    logs = np.maximum(logits - logsumexp(logits), LEAST_LOG)
    return np.exp(logs).reshape(prior.shape), coefficients
