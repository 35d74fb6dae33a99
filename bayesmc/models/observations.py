"""What `Model.build` is given: the data, as the likelihood of a PyMC model."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmc.arrays import Bools, Ints, check_size
from bayesmc.data.states import portable_labels
from bayesmc.errors import InputError
from bayesmc.inference import formula_kernels as kernels
from bayesmc.inference.compiled.kernel_op import Kernel
from bayesmc.inference.draws import Values
from bayesmc.inference.formula import Contexts, LagTerms, as_terms
from bayesmc.models.user_values import check_names, fitted_rows, shape_of
from bayesmc.models.zeros import UNMASKED

_SUM = Kernel(kernels.sum_cells, kernels.sum_cells_gradient, (1,))
_PRODUCT = Kernel(kernels.product_cells, kernels.product_cells_gradient, (1, 2))


class Observations:
    """Prepared data, which add their likelihood to the current PyMC model.

    Attributes
    ----------
    coords
        For `pm.Model`: the labels of "lag", "from_state", "to_state" and the family's other dims.
    counts
        The counts by context.
    priors, row_prior
        In our families: the concentrations of each Dirichlet parameter, and of any context's row.
    allowed
        Which entries of `transition` may be above 0; None if all may.
    pointwise
        Whether there is a term for each observation. Otherwise there is one potential, whose cost
        follows the distinct cells.
    """

    def __init__(self, estimator: Any, observed: Callable[[], Ints] | None) -> None:
        self.estimator, self.model = estimator, estimator.model
        self.counts = estimator.context_counts
        # An observed variable cannot carry survey weights.
        self.pointwise = observed is not None and not self.counts.is_weighted
        self.allowed, self._observed = estimator.allowed, observed
        self.row_prior = estimator.row_prior
        coords = estimator.coords(self._dims()).items()
        self.coords = {dim: portable_labels(labels) for dim, labels in coords if len(labels)}

    @property
    def priors(self) -> Values:
        return self.estimator.priors

    def _dims(self) -> list[str]:
        own = [dim for dims in self.model.parameters.values() for dim in dims]
        return ["lag", "from_state", "to_state", *own]

    def observe(self, **params: Any) -> None:
        """Add the likelihood, named `state`, with the model's structural zeros.

        A parameter that has no name yet is given its own. Covariates get normal `coefficients` on
        their standardised terms, unless some are given.
        """
        if self.model.covariates and "coefficients" not in params:
            dims, sd = self.model.parameters["coefficients"], self.estimator.prior_sd
            params["coefficients"] = pm.Normal("coefficients", 0, sd, dims=dims)
        check_names(self.model, "build: observe", params)
        graph = pm.modelcontext(None)
        for name, value in params.items():
            if name not in graph.named_vars:
                dims = self.model.parameters[name]
                params[name] = pm.Deterministic(name, pt.as_tensor(value), dims=dims)
            elif graph[name] is not value:
                raise InputError(f"observe was given a {name} that is not the variable {name!r}.")
        if self.allowed is not None and "transition" + UNMASKED not in graph.named_vars:
            params["transition"] = _renormalised(params["transition"], self.allowed)
        if self.pointwise:
            self._observe_each(params)
        else:
            pm.Potential("state", self._log_likelihood(params))

    def logp(self, params: Values) -> Any:
        """The log probability of each scored position, under the user's own tensors."""
        check_names(self.model, "logp", params)
        rows, targets = self._scored
        terms = self._terms({n: self._conform(n, value, len(rows)) for n, value in params.items()})
        if terms.table.ndim == 3:
            return terms.log_probs(pt)[rows, targets]
        each = np.arange(len(rows))
        return terms._replace(rows=terms.rows[rows]).log_probs(pt, each)[each, targets]

    def _terms(self, params: Values) -> LagTerms:
        contexts = Contexts(self.counts, self.counts.contexts)
        return as_terms(self.model.formula(pt, contexts, **params), contexts)

    def _log_likelihood(self, params: Values) -> Any:
        return cell_log_likelihood(self._terms(params), self.counts)

    def _observe_each(self, params: Values) -> None:
        """In plain PyTensor, which any backend runs."""
        rows, targets = self._scored
        pm.modelcontext(None).add_coord("observation", np.arange(len(rows)))
        probs = self._probs(params)[rows]
        pm.Categorical("state", probs, observed=targets.astype(int), dims="observation")

    def _probs(self, params: Values) -> Any:
        """P(next state) [context, to_state]."""
        return pt.exp(self._terms(params).log_probs(pt))

    @cached_property
    def _scored(self) -> tuple[Ints, Ints]:
        """Each scored position's row among the estimator's counts, and its next state."""
        assert self._observed is not None
        counts = self.estimator.counts
        check_size(
            f"A term for each of {counts.n_obs:,} observations",
            counts.n_obs * counts.space.n_to,
            "Use to_pymc(counts=True), whose size follows the distinct contexts.",
        )
        cells = self._observed()
        return counts.row[cells], counts.target[cells]

    def _conform(self, name: str, value: Any, n_units: int | None) -> Any:
        """A user's tensor in the parameter's shape, or with one value for each of `n_units`."""
        tensor, dims = pt.as_tensor(value), self.model.parameters[name]
        if "context" in dims and tensor.ndim >= len(dims):
            n_rows = tensor.type.shape[-2] or tensor.shape[-2].eval(mode="FAST_COMPILE")
            tensor = fitted_rows(self.counts, tensor, n_rows)
        own = shape_of(self.estimator, dims)
        shape = (n_units, *own) if n_units and tensor.ndim > len(own) else own
        pairs = zip(tensor.type.shape, shape, strict=False)
        if tensor.ndim != len(shape) or any(a and b and a != b for a, b in pairs):
            varying = f", or {(n_units, *own)} to vary by {self.model.unit}" if n_units else ""
            raise InputError(
                f"{name} needs the shape {own}, for {', '.join(dims) or 'a number'}{varying}; "
                f"it has {tensor.type.shape}."
            )
        tensor = pt.specify_shape(tensor, shape)
        if name == "transition" and self.allowed is not None:
            return _renormalised(tensor, self.allowed)
        return tensor


def cell_log_likelihood(terms: LagTerms, counts: Any) -> Any:
    logs = cell_log_probs(terms, counts.row, counts.target)
    return (pm.Data("state_count", counts.weight.astype(float)) * logs).sum()


def cell_log_probs(terms: LagTerms, context: Ints, target: Ints) -> Any:
    """Of each cell [cell]. The indexes are `pm.Data`, so that it compiles once for any data."""
    indexes = {"rows": terms.rows, "context": context, "target": target}
    data = [
        pm.Data(f"state_{n}", index.astype(np.int32, order="C")) for n, index in indexes.items()
    ]
    if terms.combine == "sum":
        return pt.log(_SUM(terms.table, *data))
    return _PRODUCT(terms.table, *data)


def observe_in_order(table: Any, logp: Any, random: Any, observed: Ints) -> None:
    """Add `state`, whose terms depend on one another and on a `table` [row, column]."""
    pm.modelcontext(None).add_coord("observation", np.arange(len(observed)))
    pm.CustomDist(
        "state",
        table,
        logp=logp,
        random=random,
        signature="(row,column)->()",
        dtype="int64",
        observed=observed,
        dims="observation",
    )


def with_zeros(name: str, rows: Any, allowed: Bools | None, dims: tuple[str, ...]) -> Any:
    """Add the Dirichlet distribution `rows` to the current model, with 0 where not `allowed`.

    Part of a Dirichlet row, renormalised, is Dirichlet too. So the zeros are made by masking a
    full row, which keeps the other entries' prior exact.
    """
    graph = pm.modelcontext(None)
    if allowed is None:
        return graph.register_rv(rows, name, dims=dims)
    (concentration,) = rows.owner.op.dist_params(rows.owner)
    full = pm.Dirichlet(name + UNMASKED, pt.where(allowed, concentration, 1.0), dims=dims)
    # As data, the likelihood compiles once for any zeros. PyMC warns of data above a free variable.
    mask = pm.Data("allowed", allowed.astype(float), dims=dims) if name == "transition" else allowed
    return pm.Deterministic(name, _renormalised(full, mask), dims=dims)


def _renormalised(rows: Any, allowed: Any) -> Any:
    kept = rows * allowed
    # The switch changes no value. It keeps the slope of log 0, which is NaN, out of the gradient.
    return pt.where(allowed, kept / kept.sum(axis=-1, keepdims=True), 0.0)
