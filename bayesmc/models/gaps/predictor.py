"""The predictor of a family whose gaps are summed out: its own rows, under other terms."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesmc.arrays import ALL, DrawIndex, Floats, Ints
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.inference import criteria
from bayesmc.inference.criteria import Pointwise
from bayesmc.inference.draws import Draws
from bayesmc.models.covariates.predictor import TiltedPredictor
from bayesmc.models.forward import ForwardPredictor
from bayesmc.models.gaps.stretches import Stretches
from bayesmc.models.wrapper import WrapperPredictor


class GapPredictor(WrapperPredictor, TiltedPredictor, ForwardPredictor):
    def __init__(self, estimator: Any, draws: Draws) -> None:
        super().__init__(estimator, draws, estimator.base.predictor(draws))

    def transition_probs(
        self, contexts: Ints, draws: DrawIndex = ALL, component: int = 0
    ) -> Floats:
        return self.base.transition_probs(contexts, draws)

    def mean_probs(self, contexts: Ints) -> Floats:
        return self.base.mean_probs(contexts)

    def lag_terms(self, draws: DrawIndex) -> tuple[str, Floats] | None:
        return self.base.lag_terms(draws)

    @cached_property
    def _steps_made(self) -> Counts:
        steps = self.estimator.distinct_steps
        return self.estimator.as_counts(steps.expected_counts(self.mean_probs(steps.contexts))[1])

    # The likelihood.

    def _steps(self, cells: Cells) -> Stretches:
        return self.estimator.steps if cells.are(self.counts) else self.estimator.steps_of(cells)

    def _tables(self, steps: Stretches, draws: DrawIndex) -> Floats:
        return self.transition_probs(steps.contexts, draws)

    def _opening_laws(self, steps: Stretches) -> Floats:
        return np.ones((self.size, steps.sizes.max()))

    def _distinct(self, cells: Cells) -> tuple[Stretches, Ints]:
        """The distinct stretches, and which of their terms each cell has [cell]."""
        steps = self._steps(cells)
        distinct, copies = steps.distinct()
        return distinct, (np.cumsum(distinct.is_scored) - 1)[copies[steps.is_scored]]

    def log_predictive(self, cells: Cells) -> Floats:
        distinct, copies = self._distinct(cells)
        return np.concatenate(self._map_terms(distinct, criteria.log_mean))[copies]

    @cached_property
    def pointwise(self) -> Pointwise:
        distinct, copies = self._distinct(Cells.of(self.counts))
        return Pointwise.joined(self._map_terms(distinct, criteria.pointwise)).take(copies)
