"""One numbering of the hidden states for all draws, since the likelihood leaves it open."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks
from bayesmc.inference.draws import Draws, Values


def hidden_order(estimator: Any, draws: Draws) -> Ints:
    """The hidden states of each draw [draw, hidden], in one order for all."""
    model = estimator.model
    own = replace(draws, values={name: draws.values[name] for name in model.parameters}, latent={})
    # The first draw began at the best mode. Each mean of aligned draws is a better pivot.
    order, pivot = np.arange(model.hidden_states)[None], {n: v[0] for n, v in own.values.items()}
    for _ in range(3 if draws.size > 1 else 0):
        order = _order_like(estimator.expected_counts(pivot), own.values, model.allowed_hidden)
        aligned = estimator.relabelled(own, order).values
        pivot = {name: values.mean(axis=0) for name, values in aligned.items()}
    if model.hidden_moves or model.start:
        return order
    return order[
        :, np.argsort(-estimator.expected_counts(pivot)[2].sum(axis=(1, 2)), kind="stable")
    ]


def _order_like(counts: tuple[Floats, ...], values: Values, allowed: Any) -> Ints:
    """The order in which each draw best explains the `counts` that the pivot expects."""
    from scipy.optimize import linear_sum_assignment

    def logs(array: Floats) -> Floats:
        return np.log(np.maximum(array, 1e-300))

    (initial, moves, emissions), rows = counts, values["transition"]
    stays, visits = moves.sum(axis=0).diagonal(), moves.sum(axis=(0, 2))
    order = np.empty(values["hidden_initial"].shape, dtype=int)
    for part in blocks(len(order), emissions.size):
        fits = (
            emissions.reshape(len(initial), -1)
            @ logs(rows[part]).reshape(-1, len(initial), emissions[0].size).mT
        )
        staying = values["hidden_transition"][part].diagonal(axis1=1, axis2=2)[:, None]
        fits += stays[:, None] * logs(staying) + (visits - stays)[:, None] * logs(1 - staying)
        fits += initial[:, None] * logs(values["hidden_initial"][part, None])
        order[part] = [linear_sum_assignment(fit, maximize=True)[1] for fit in fits]
    # Only a numbering with the same structural zeros is the same model.
    order[(allowed[order[:, :, None], order[:, None]] != allowed).any(axis=(1, 2))] = range(
        len(initial)
    )
    return order
