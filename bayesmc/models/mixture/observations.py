"""A mixture's likelihood in PyMC, with each sequence's component summed out."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmc.arrays import check_size
from bayesmc.data.packing import distinct_rows
from bayesmc.inference.compiled.kernel_op import Kernel
from bayesmc.inference.draws import Values
from bayesmc.models.mixture import kernels
from bayesmc.models.observations import Observations
from bayesmc.models.user_values import check_names

_MIXED = Kernel(kernels.mixed, kernels.mixed_gradient, (1, 2))


class SequenceObservations(Observations):
    """The likelihood has a term for each sequence."""

    def _log_likelihood(self, params: Values) -> Any:
        patterns, logs = self.estimator.patterns, pt.log(params["transition"])
        table = [logs.reshape((logs.shape[0], -1)), pt.log(params["weights"])[:, None]]
        terms = _MIXED(
            pt.concatenate(table, axis=1),
            pm.Data("state_bounds", patterns.counts.indptr.astype(np.int32)),
            pm.Data("state_entry", patterns.counts.indices.astype(np.int32)),
            pm.Data("state_count", patterns.counts.data),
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
        contexts[owner, step] = distinct_rows(counts.contexts[:, 1:])[1][rows]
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
            params["weights"],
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
        weights = self._conform("weights", params["weights"], len(patterns.of_sequence))
        return self.model.formula(pt, by_component, transition, weights)
