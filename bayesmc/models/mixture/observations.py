"""A mixture's likelihood in PyMC, with each sequence's component summed out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.sparse import eye_array, hstack

from bayesmc.arrays import Ints, check_size
from bayesmc.inference.compiled.kernel_op import Kernel
from bayesmc.inference.draws import Values
from bayesmc.models.mixture import kernels
from bayesmc.models.observations import Observations
from bayesmc.models.user_values import check_names

_MIXED = Kernel(kernels.mixed, kernels.mixed_gradient, (1, 2))


class SequenceObservations(Observations):
    """The likelihood has a term for each sequence."""

    def __init__(self, estimator: Any, observed: Callable[[], Ints] | None) -> None:
        super().__init__(estimator, observed)
        self.counts = estimator.emitter.counts

    def _weights(self, params: Values) -> Any:
        """[component], or with covariates [sequence, component]."""
        patterns = self.estimator.patterns
        if not self.model.covariates:
            return params["weights"]
        weights = self.estimator.weights_of(pt, patterns.profiles, params)
        return weights[patterns.profile[patterns.of_sequence]]

    def _log_likelihood(self, params: Values) -> Any:
        """The weights of each profile are one more entry, which its sequences hold once."""
        patterns, logs = self.estimator.patterns, pt.log(params["transition"])
        weights = pt.log(self.estimator.weights_of(pt, patterns.profiles, params)).T
        profiles = eye_array(len(patterns.profiles), format="csr")[patterns.profile]
        counts = hstack([patterns.counts, profiles], format="csr")
        terms = _MIXED(
            pt.concatenate([logs.reshape((logs.shape[0], -1)), weights], axis=1),
            pm.Data("state_bounds", counts.indptr.astype(np.int32)),
            pm.Data("state_entry", counts.indices.astype(np.int32)),
            pm.Data("state_count", counts.data),
        )
        return (pm.Data("state_repeats", patterns.repeats) * terms).sum()

    def _observe_each(self, params: Values) -> None:
        """`state` is [sequence, step], padded with -1. A predictive draw keeps each context."""
        counts, (rows, targets) = self.estimator.counts, self._scored
        _, first, owner = np.unique(
            counts.contexts[rows, 0], return_index=True, return_inverse=True
        )
        step = np.arange(len(rows)) - first[owner]
        shape = (len(first), int(step.max()) + 1)
        check_size(
            f"{shape[0]:,} sequences of up to {shape[1]:,} steps",
            shape[0] * shape[1] * max(self.model.components, counts.space.n_to),
            "Use to_pymc(counts=True), whose size follows the distinct sequences.",
        )
        contexts, observed = np.full((2, *shape), -1)
        contexts[owner, step] = self.counts.find(
            counts.contexts[:, list(map(counts.keys.index, self.counts.keys))]
        )[rows]
        observed[owner, step] = targets

        def draw(transition: Any, weights: Any, size: Any) -> Any:
            component = pm.Categorical.dist(weights, size=shape[0])
            states = pm.Categorical.dist(transition[component[:, None], contexts])
            return pt.where(contexts >= 0, states, -1)

        def logp(value: Any, transition: Any, weights: Any) -> Any:
            def by_component(rows: Any) -> Any:
                return pt.log(pt.where(contexts >= 0, rows[:, contexts, value], 1.0)).sum(axis=-1).T

            return self.model.formula(pt, by_component, transition, weights)

        coords = {"observation": np.arange(shape[0]), "step": np.arange(shape[1])}
        pm.modelcontext(None).add_coords(coords)
        pm.CustomDist(
            "state",
            params["transition"],
            self._weights(params),
            dist=draw,
            logp=logp,
            signature="(component,context,to_state),(component)->(step)",
            observed=observed,
            dims=tuple(coords),
        )

    def logp(self, params: Values) -> Any:
        check_names(self.model, "logp", params)
        patterns, n_components = self.estimator.patterns, self.model.components
        cells = patterns.counts.tocoo()

        def by_component(rows: Any) -> Any:
            logs = pt.log(rows.reshape((n_components, -1)).T[cells.col]) * cells.data[:, None]
            return pt.zeros((cells.shape[0], n_components))[cells.row].inc(logs)[
                patterns.of_sequence
            ]

        transition = self._conform("transition", params["transition"], None)
        n_units = None if self.model.covariates else len(patterns.of_sequence)
        own = {
            n: self._conform(n, value, n_units) for n, value in params.items() if n != "transition"
        }
        return self.model.formula(pt, by_component, transition, self._weights(own))
