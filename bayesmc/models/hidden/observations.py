"""A hidden Markov model's likelihood in PyMC, with the hidden states summed out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmc.arrays import Floats, Ints
from bayesmc.chain.simulation import draw_states, hidden_paths
from bayesmc.inference.compiled.kernel_op import Kernel
from bayesmc.inference.draws import Values
from bayesmc.models.hidden import kernels
from bayesmc.models.hidden.steps import Steps
from bayesmc.models.observations import Observations, observe_in_order
from bayesmc.models.user_values import check_names

_TOTAL = Kernel(kernels.total, kernels.total_gradient, (1, 2))
_TERMS = Kernel(kernels.terms, kernels.terms_gradient, (1,))


class HiddenObservations(Observations):
    """The term of a position is P(state | all earlier states), by the forward algorithm."""

    def __init__(self, estimator: Any, observed: Callable[[], Ints] | None) -> None:
        super().__init__(estimator, observed)
        self.counts = estimator.emitter.counts

    def _table(self, steps: Steps, params: Values) -> Any:
        return self.model.formula(pt, (steps, self.estimator.hidden), **params)

    def _log_likelihood(self, params: Values) -> Any:
        steps = self.estimator.distinct_steps
        arrays = zip(("emission", "move", "weight"), (*steps.rows, steps.weight), strict=True)
        data = [pm.Data(f"state_{name}", array) for name, array in arrays]
        total: Any = _TOTAL(self._table(steps, params), *data)
        return total.sum()

    def _observe_each(self, params: Values) -> None:
        """A predictive draw has new hidden states, and keeps each context."""
        steps = self.estimator.steps
        scored, (emission, move) = np.flatnonzero(steps.entry >= 0), steps.rows
        observed = steps.entry[scored] % steps.n_to
        first_rows = emission[scored] - observed

        def logp(value: Any, table: Any) -> Any:
            rows = pt.as_tensor(emission)[scored].set((first_rows + value).astype("int32"))
            terms: Any = _TERMS(pt.reshape(table, (-1, steps.n_hidden)), rows, move)
            return terms[scored]

        def random(table: Floats, rng: np.random.Generator, size: Any) -> Ints:
            table, k = table.reshape(-1, steps.n_hidden), steps.n_hidden
            spans = np.column_stack([steps.starts, steps.starts, steps.starts + steps.lengths])
            moves = table[k + 1 + steps.n_entries :].reshape(-1, k, k)
            hidden = hidden_paths(
                spans, table[:1], steps.pattern, moves, rng, np.zeros(len(steps), int)
            )[scored]
            rows = table[first_rows[:, None] + np.arange(steps.n_to), hidden[:, None]]
            return draw_states(rows, rng)

        observe_in_order(self._table(steps, params), logp, random, observed)

    def logp(self, params: Values) -> Any:
        check_names(self.model, "logp", params)
        steps, own = self.estimator.steps, {n: self._conform(n, v, None) for n, v in params.items()}
        terms: Any = _TERMS(self._table(steps, own), *steps.rows)
        return terms[np.flatnonzero(steps.entry >= 0)]
