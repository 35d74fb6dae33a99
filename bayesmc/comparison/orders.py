"""The posterior probability of each order of a Markov chain."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmc.arrays import log, softmax
from bayesmc.errors import InputError, whole_number
from bayesmc.models.mc import MC


def order_probabilities(
    data: Any,
    max_order: int,
    *,
    prior: Any = None,
    condition_on: int | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The exact log evidence and the posterior probability of each order up to `max_order`.

    Every order is scored on the same observations: those that the highest can score.

    Parameters
    ----------
    data
        `Sequences`, anything that `Sequences` takes, or `Counts`.
    max_order
        The orders run from 0 to this; with structural zeros, from 1.
    prior
        A prior weight for each order. By default they are equal.
    condition_on
        How many positions open each sequence unscored; by default `max_order`.
    **settings
        As for `MC`. The answer can depend on `concentration`; "learn" integrates it out.

    Returns
    -------
    pandas.DataFrame
        A row per order, with `n_obs`, `log_evidence` and `probability`.

    Examples
    --------
    >>> table = order_probabilities(bmc.datasets.koeberg(), 3, condition_on=14)
    >>> table["probability"].round(2).tolist()
    [0.0, 0.42, 0.58, 0.0]
    """
    if "order" in settings or "lags" in settings:
        raise InputError("order_probabilities tries each order up to max_order; give only that.")
    highest = MC(whole_number("max_order", max_order), **settings)
    orders = range(bool(highest.absorbing or highest.forbidden), max_order + 1)
    weights = _weights(prior, orders)
    counts = highest.count(data, condition_on)
    evidence = np.empty(len(orders))
    for place in reversed(range(len(orders))):
        model = highest.replace(order=orders[place])
        counts = counts.project(model.keys)[0]
        evidence[place] = model.log_evidence(counts)
    joint = evidence + log(weights)
    return pd.DataFrame(
        {
            "n_obs": counts.n_obs,
            "log_evidence": evidence,
            "probability": softmax(joint),
        },
        index=pd.Index(orders, name="order"),
    )


def _weights(prior: Any, orders: range) -> Any:
    try:
        weights = np.ones(len(orders)) if prior is None else np.asarray(prior, dtype=float)
    except (TypeError, ValueError):
        weights = np.zeros(0)
    if weights.shape != (len(orders),) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise InputError(
            f"prior needs a weight of 0 or more for each order from {orders[0]} to {orders[-1]}, "
            f"not all 0; it is {prior!r}."
        )
    return weights
