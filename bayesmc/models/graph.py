"""A family's declaration as a PyMC model."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmc.arrays import Ints, log
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import Windows
from bayesmc.errors import InputError
from bayesmc.inference import formula, ops
from bayesmc.inference.batch import Parameter, Values
from bayesmc.results.base import check_size

if TYPE_CHECKING:
    from bayesmc.models.base import Model


def empty_model(model: "Model", counts: Counts) -> pm.Model:
    """A PyMC model that holds only the labels of the family's dims."""
    used = {dim for parameter in model.parameters(counts) for dim in parameter.dims}
    return pm.Model(coords={d: labels for d, labels in model.coords(counts).items() if d in used})


def declare(parameters: list[Parameter]) -> Values:
    """Put each parameter's Dirichlet prior into the current model.

    Part of a Dirichlet row, renormalised, is Dirichlet too. So structural zeros are made by
    masking a full row, which keeps the other entries' prior exact.
    """
    variables = {}
    for parameter in parameters:
        name, dims, concentration, allowed = parameter
        prior = pm.Data(f"{name}_concentration", np.array(concentration), dims=dims)
        if concentration.shape[-1] == 1:
            variables[name] = pm.Data(parameter.free_name, np.ones(concentration.shape), dims=dims)
        else:
            variables[name] = pm.Dirichlet(parameter.free_name, prior, dims=dims)
        if allowed is not None:
            kept = variables[name] * allowed
            pm.Deterministic(name, kept / kept.sum(axis=-1, keepdims=True), dims=dims)
    return variables


def masked_table(model: "Model", parameters: list[Parameter], variables: Values, wrap: Any) -> Any:
    """The family's table, with -inf at structural zeros; `wrap(name, array)` makes a tensor."""
    table = model.table(pt, variables)
    for parameter in parameters:
        if parameter.allowed is not None:
            barrier = log(parameter.allowed.astype(float)).reshape(
                -1, *parameter.allowed.shape[-2:]
            )
            table = table + wrap(f"{parameter.name}_barrier", barrier)
    return table


def _constant(name: str, array: Any) -> Any:
    return array


def on_counts(model: "Model", counts: Counts) -> pm.Model:
    """The likelihood as a potential on distinct cells.

    All that depends on the data is `pm.Data`, so one compiled function serves a whole family.
    """
    parameters = model.parameters(counts)
    with empty_model(model, counts) as made:
        table = masked_table(model, parameters, declare(parameters), pm.Data)
        pm.Potential("state", cell_likelihood(model, counts, table))
    return made


def cell_likelihood(model: "Model", counts: Counts, table: Any) -> Any:
    """The log-likelihood of a family's table, with the counts as data of the current model."""
    terms = ops.log_cells(
        model.link,
        table,
        pm.Data("index", model.index(counts, counts.contexts).astype(np.int32, order="C")),
        pm.Data("row", counts.row.astype(np.int32)),
        pm.Data("target", counts.target.astype(np.int32)),
    )
    return (pm.Data("count", counts.count.astype(float)) * terms).sum()


def observations(model: "Model", data: Sequences | Counts, counts: Counts) -> tuple[Ints, Ints]:
    """Each scored position's row in `counts` and its next state, in the data's order."""
    check_size(
        f"A term for each of {counts.n_obs:,} observations",
        counts.n_obs * counts.space.n_to,
        "Use to_pymc(counts=True), whose size follows the distinct contexts.",
    )
    if isinstance(data, Counts):
        return np.repeat(counts.row, counts.count), np.repeat(counts.target, counts.count)
    _, contexts, targets = Windows(data.expanded(), counts.keys, counts.condition_on).scored()
    return counts.find(contexts), targets


def per_observation(model: "Model", data: Sequences | Counts, counts: Counts) -> pm.Model:
    """One Categorical term per scored position, in plain PyTensor that any backend runs."""
    parameters = model.parameters(counts)
    rows, targets = observations(model, data, counts)
    with empty_model(model, counts) as made:
        made.add_coord("observation", np.arange(len(rows)))
        table = masked_table(model, parameters, declare(parameters), _constant)
        logs = formula.log_rows(pt, model.link, table, model.index(counts, counts.contexts))
        pm.Categorical(
            "state", pt.exp(logs)[rows], observed=targets.astype(int), dims="observation"
        )
    return made


def check_names(model: "Model", parameters: list[Parameter], given: Values) -> None:
    """Refuse a call of `logp` that does not name each parameter."""
    if set(given) != {p.name for p in parameters}:
        raise InputError(
            f"{model.name}.logp takes {' and '.join(f'{p.name}=' for p in parameters)}, "
            f"and was given {', '.join(given) or 'nothing'}."
        )


def position_logp(model: "Model", data: Sequences | Counts, counts: Counts, given: Values) -> Any:
    """The log probability of each scored position under the user's own tensors."""
    parameters = model.parameters(counts)
    check_names(model, parameters, given)
    rows, targets = observations(model, data, counts)
    tensors = {
        p.name: model.user_tensor(counts, p, pt.as_tensor(given[p.name])) for p in parameters
    }
    varying = False
    for name, dims, prior, _ in parameters:
        tensor = tensors[name]
        shape = (len(rows),) * (tensor.ndim > prior.ndim) + prior.shape
        known = zip(tensor.type.shape, shape, strict=False)
        if tensor.ndim != len(shape) or any(size not in (None, wanted) for size, wanted in known):
            raise InputError(
                f"{name} needs the shape {prior.shape}, for {', '.join(dims)}, or "
                f"{(len(rows), *prior.shape)} to vary by position; it has {tensor.type.shape}."
            )
        tensors[name] = pt.specify_shape(tensor, shape)
        varying |= tensor.ndim > prior.ndim
    table = masked_table(model, parameters, tensors, _constant)
    index = model.index(counts, counts.contexts)
    if not varying:
        return formula.log_rows(pt, model.link, table, index)[rows, targets]
    each = np.arange(len(rows))
    return formula.log_rows(pt, model.link, table, index[rows], each)[each, targets]
