"""The maximum of any likelihood of a family's next-state probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesmc.arrays import Floats, normalised, softmax
from bayesmc.data.counts import Counts
from bayesmc.inference.draws import Values
from bayesmc.inference.formula import Contexts, as_terms, one_hot
from bayesmc.inference.squares import climb_squares

# Of the rows [context, to_state] and any coefficients: the value, and its slopes in the logarithms
# of the rows and in the coefficients.
type Likelihood = Callable[[Floats, Any], tuple[float, Floats, Any]]


def climb_rows(
    estimator: Any, counts: Counts, likelihood: Likelihood, start: Values, extra: float
) -> tuple[float, Values]:
    """The maximum above `start`, with its log density.

    The rows are those of the contexts of `counts`, which say roughly how often each is visited.
    """
    model, priors, tilt = estimator.model, estimator.priors, estimator.tilt
    contexts = Contexts(counts, counts.contexts)
    # No start is on the boundary, which it could not leave.
    start = {n: normalised((start[n] + 1e-3 / p.shape[-1]) * (p > 0)) for n, p in priors.items()}
    with np.errstate(divide="ignore"):
        combine, first, places = as_terms(model.formula(np, contexts, **start), contexts)
    design = one_hot(places, first.shape[1])
    gather, is_sum = design.T.tocsr(), combine == "sum"

    def rows_of(table: Floats) -> Floats:
        total = design @ table.reshape(-1, table.shape[2])
        return total if is_sum else softmax(total)

    def shared_out(amounts: Floats, rows: Floats, table: Floats) -> Values:
        """`amounts` [context, to_state], by the parameters' entries that they come from."""
        shares = gather @ (amounts / np.maximum(rows, 1e-300) if is_sum else amounts)
        shares = shares.reshape(table.shape) * (table if is_sum else 1)
        by_entry = shares.reshape(-1, *start["transition"].shape).sum(axis=0)
        return {"transition": by_entry, "weights": shares.sum(axis=(1, 2))}

    def log_likelihood(values: Values) -> tuple[float, Values]:
        table = model.formula(np, contexts, **{name: values[name] for name in priors}).table
        value, slope, of_coefficients = likelihood(
            rows := rows_of(table), values.get("coefficients")
        )
        surplus = slope - rows * slope.sum(axis=1, keepdims=True)
        return value, shared_out(surplus, rows, table) | {"coefficients": of_coefficients}

    made = shared_out(counts.dense(), rows_of(first), first)
    visits = {name: amounts.sum(axis=-1, keepdims=True) for name, amounts in made.items()}
    if tilt is not None:
        start["coefficients"] = np.zeros(tilt.observed.shape)
        visits["coefficients"] = tilt.totals[tuple(tilt.moves.T)][:, None]
    return climb_squares(log_likelihood, start, visits, priors, extra, estimator.prior_sd**-2)
