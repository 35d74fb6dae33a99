"""Read priors and values off a PyMC model, without compiling it."""

from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import simplex
from pytensor.compile import Mode
from pytensor.graph import ancestors, clone_replace, vectorize_graph

from bayesmc.inference.draws import Values


def dirichlet_priors(model: pm.Model) -> Values:
    """The concentrations, in its full shape, of each free variable that is a fixed Dirichlet."""
    priors = {}
    for variable in model.free_RVs:
        node = variable.owner
        if isinstance(node.op, pm.Dirichlet) and model.rvs_to_transforms[variable] is simplex:
            (concentration,) = node.op.dist_params(node)
            if set(model.basic_RVs).isdisjoint(ancestors([concentration])):
                priors[variable.name] = concentration, node.op.size_param(node)
    found = {}
    for name, (concentration, size) in priors.items():
        if model[name].ndim > 1 and isinstance(size, pt.TensorVariable):
            concentration = pt.broadcast_to(concentration, (*size, concentration.shape[-1]))
        found[name] = concentration.astype(float)
    return _evaluate(found, {})


def normal_priors(model: pm.Model) -> Values:
    """The precisions, in its full shape, of each free array that is a fixed normal about 0."""
    moments = {}
    for variable in model.free_RVs:
        node = variable.owner
        if (
            isinstance(node.op, pm.Normal)
            and variable.ndim
            and not model.rvs_to_transforms[variable]
        ):
            parameters = node.op.dist_params(node)
            if set(model.basic_RVs).isdisjoint(ancestors(parameters)):
                size = node.op.size_param(node)
                shape = size if isinstance(size, pt.TensorVariable) else pt.add(*parameters).shape
                moments[variable.name] = pt.stack(
                    [pt.broadcast_to(p, tuple(shape)) for p in parameters]
                )
    found = _evaluate(moments, {}).items()
    return {name: scale.astype(float) ** -2 for name, (mean, scale) in found if not mean.any()}


class Priors(NamedTuple):
    """The priors that the fast sampler knows, by variable."""

    dirichlet: Values  # concentrations
    normal: Values  # precisions

    @classmethod
    def of(cls, model: pm.Model) -> Self:
        return cls(dirichlet_priors(model), normal_priors(model))

    @property
    def both(self) -> Values:
        return self.dirichlet | self.normal


def deterministics(model: pm.Model, values: Values) -> Values:
    """The model's deterministics [draw, ...], given `values` [draw, ...] of its free variables."""
    if not model.deterministics:
        return {}
    inputs = {rv: pt.tensor(shape=values[rv.name].shape) for rv in model.free_RVs}
    batched = vectorize_graph(model.deterministics, inputs)
    outputs = {
        each.name: tensor for each, tensor in zip(model.deterministics, batched, strict=True)
    }
    # One that depends on no free variable is the same in every draw.
    n_draws = len(values[model.free_RVs[0].name])
    found = _evaluate(outputs, {tensor: values[rv.name] for rv, tensor in inputs.items()})
    return {
        name: value if value.ndim > model[name].ndim else np.repeat(value[None], n_draws, axis=0)
        for name, value in found.items()
    }


def log_prior(model: pm.Model, values: Values) -> float:
    """The log prior density, with no Jacobian, at the first of `values`; NaN if they lack any."""
    if any(rv.name not in values for rv in model.free_RVs):
        return np.nan
    point = {rv: pt.as_tensor(values[rv.name][0], dtype=rv.dtype) for rv in model.free_RVs}
    total: Any = sum(pm.logp(rv, value).sum() for rv, value in point.items())
    return float(_evaluate({"total": clone_replace(total, point)}, {})["total"])


def _evaluate(outputs: Values, inputs: dict[Any, Any]) -> Values:
    mode = Mode(linker="py", optimizer="None")
    function = pytensor.function(list(inputs), [*outputs.values()], mode, on_unused_input="ignore")
    return dict(zip(outputs, function(*inputs.values()), strict=True))
