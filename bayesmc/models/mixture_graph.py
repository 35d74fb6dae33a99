"""A mixture as a PyMC model, with each sequence's component summed out."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmc.arrays import logsumexp
from bayesmc.data.counts import Counts
from bayesmc.data.packing import distinct_rows
from bayesmc.data.sequences import Sequences
from bayesmc.errors import InputError
from bayesmc.inference import ops
from bayesmc.inference.batch import Values
from bayesmc.models.graph import check_names, declare, empty_model, observations
from bayesmc.models.mixture import Mixture, summary
from bayesmc.results.base import check_size


def on_tallies(model: Mixture, counts: Counts) -> pm.Model:
    """The likelihood as a potential on the distinct sequences, with all data in `pm.Data`."""
    parameters, tallies = model.parameters(counts), summary(counts).tallies
    with empty_model(model, counts) as made:
        variables = declare(parameters)
        logs = pt.log(variables["transition"])
        if (allowed := parameters[0].allowed) is not None:
            kept = variables["transition"] * pm.Data("allowed", allowed.astype(float))
            logs = logs - pt.log(kept.sum(axis=-1, keepdims=True))
        terms = ops.log_mixed(
            logs,
            pt.log(variables["weights"]),
            pm.Data("bounds", tallies.matrix.indptr.astype(np.int32)),
            pm.Data("entry", tallies.matrix.indices.astype(np.int32)),
            pm.Data("count", tallies.matrix.data),
        )
        pm.Potential("state", (pm.Data("repeats", tallies.repeats) * terms).sum())
    return made


def per_sequence(model: Mixture, data: Sequences | Counts, counts: Counts) -> pm.Model:
    """One term per sequence, in plain PyTensor.

    As in the other families, a predictive draw of a state is given its observed context.
    """
    rows, targets = observations(model, data, counts)
    _, first, owner = np.unique(counts.contexts[rows, 0], return_index=True, return_inverse=True)
    step = np.arange(len(rows)) - first[owner]
    shape = (len(first), int(step.max()) + 1)
    check_size(
        f"{shape[0]:,} sequences of up to {shape[1]:,} steps",
        shape[0] * shape[1] * max(model.components, counts.space.n_to),
        "Use to_pymc(counts=True), whose size follows the distinct sequences.",
    )
    contexts, observed = np.full((2, *shape), -1)
    contexts[owner, step] = distinct_rows(counts.contexts[:, 1:])[1][rows]
    observed[owner, step] = targets

    def draw(transition: Any, weights: Any, size: Any) -> Any:
        component = pm.Categorical.dist(weights, size=shape[0])
        states = pm.Categorical.dist(transition[component[:, None], contexts])
        return pt.where(contexts >= 0, states, -1)

    def logp(value: Any, transition: Any, weights: Any) -> Any:
        logs = pt.log(pt.where(contexts >= 0, transition[:, contexts, value], 1.0))
        return logsumexp(logs.sum(axis=-1).T + pt.log(weights), -1, pt)[:, 0]

    parameters = model.parameters(counts)
    with empty_model(model, counts) as made:
        made.add_coords({"observation": np.arange(shape[0]), "step": np.arange(shape[1])})
        declare(parameters)
        pm.CustomDist(
            "state",
            made["transition"],
            made["weights"],
            dist=draw,
            logp=logp,
            signature="(component,context,to_state),(component)->(step)",
            observed=observed,
            dims=("observation", "step"),
        )
    return made


def sequence_logp(model: Mixture, counts: Counts, given: Values) -> Any:
    """The log probability of each sequence under the user's own tensors."""
    rows, weights = parameters = model.parameters(counts)
    check_names(model, parameters, given)
    pooled, tallies = summary(counts).pooled, summary(counts).tallies
    tensors = {name: pt.as_tensor(value) for name, value in given.items()}
    tensors["transition"] = model.model.user_tensor(pooled, rows, tensors["transition"])
    each = (len(tallies.pattern),) * (tensors["weights"].ndim > 1)
    for parameter, lead in ((rows, ()), (weights, each)):
        tensor, shape = tensors[parameter.name], lead + parameter.concentration.shape
        known = zip(tensor.type.shape, shape, strict=False)
        if tensor.ndim != len(shape) or any(size not in (None, wanted) for size, wanted in known):
            raise InputError(f"{parameter.name} needs the shape {shape}, not {tensor.type.shape}.")
        tensors[parameter.name] = pt.specify_shape(tensor, shape)
    transition = tensors["transition"]
    if rows.allowed is not None:
        transition = transition / (transition * rows.allowed).sum(axis=-1, keepdims=True)
    cells = tallies.matrix.tocoo()
    logs = pt.log(transition.reshape((model.components, -1)).T[cells.col]) * cells.data[:, None]
    joint = pt.zeros((cells.shape[0], model.components))[cells.row].inc(logs)
    return logsumexp(joint[tallies.pattern] + pt.log(tensors["weights"]), -1, pt)[:, 0]
