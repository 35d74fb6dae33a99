"""A likelihood in PyMC, with the missing states summed out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmc.arrays import Floats, Ints
from bayesmc.inference.compiled.kernel_op import Kernel
from bayesmc.inference.draws import Values
from bayesmc.models.gaps import kernels
from bayesmc.models.observations import Observations, observe_in_order
from bayesmc.models.user_values import check_names

_TOTAL = Kernel(kernels.total, kernels.total_gradient, (1, 2))
_TERMS = Kernel(kernels.terms, kernels.terms_gradient, (1,))


class GapObservations(Observations):
    """The term of a position is P(state | all earlier known states)."""

    def __init__(self, estimator: Any, observed: Callable[[], Ints] | None) -> None:
        super().__init__(estimator, observed)
        self.base = estimator.base.observations(None)
        self.counts = self.base.counts

    def _log_likelihood(self, params: Values) -> Any:
        steps = self.estimator.distinct_steps
        names = ("nodes", "places", "shapes", "weight")
        data = [pm.Data(f"state_gap_{name}", getattr(steps, name)) for name in names]
        total: Any = _TOTAL(self.base._probs(params), *data)
        return total.sum()

    def _each_term(self, rows: Any) -> Any:
        terms: Any = _TERMS(rows, *self.estimator.distinct_steps.layout[1:])
        return terms[self.estimator.copies[self.estimator.steps.is_scored]]

    def _observe_each(self, params: Values) -> None:
        """A predictive draw has new missing states, and keeps the known ones of each context."""
        steps, observed = self.estimator.steps, self.estimator.counts.target.astype(int)
        n_to = self.counts.space.n_to

        def logp(value: Any, rows: Any) -> Any:
            # The contexts are laid out for the observed states.
            terms = self._each_term(pt.reshape(rows, (-1, n_to)))
            return pt.where(pt.eq(value, observed), terms, np.nan)

        def random(rows: Floats, rng: np.random.Generator, size: Any) -> Ints:
            return steps.draw(rows.reshape(-1, n_to), rng)[steps.is_scored]

        observe_in_order(self.base._probs(params), logp, random, observed)

    def logp(self, params: Values) -> Any:
        check_names(self.model, "logp", params)
        own = {name: self._conform(name, value, None) for name, value in params.items()}
        return self._each_term(self.base._probs(own))
