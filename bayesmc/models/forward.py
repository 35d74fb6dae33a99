"""The predictor of a model whose terms come from the forward algorithm."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from itertools import batched
from typing import Any

import numpy as np

from bayesmc.arrays import BLOCK, DrawIndex, Floats, blocks, log
from bayesmc.data.cells import Cells
from bayesmc.parallel import cores, thread_map
from bayesmc.results.predictor import Predictor


class ForwardPredictor(Predictor):
    """A term is P(state | all earlier states). Memory never holds every draw at every step."""

    @abstractmethod
    def _steps(self, cells: Cells) -> Any:
        """`cells` in order, with the `layout` that `hidden_passes` read."""

    @abstractmethod
    def _tables(self, steps: Any, draws: DrawIndex) -> Floats:
        """The table [draw, row, column] that goes with `steps`."""

    @abstractmethod
    def _opening_laws(self, steps: Any) -> Floats:
        """Of the nodes before the first step [draw, node], with room for those of any."""

    def _terms(self, steps: Any) -> Iterator[Floats]:
        """The log-likelihoods [scored step, draw], a block of steps at a time."""
        from bayesmc.chain.hidden_passes import filtered

        laws = self._opening_laws(steps)
        for at in blocks(len(steps), self.size, 2 * BLOCK):
            part = steps.part(at)

            def forward(draws: slice, part: Any = part) -> Floats:
                tables = np.ascontiguousarray(self._tables(part, draws))
                return filtered(tables, *part.layout, laws[draws], np.empty((0, 0, 0)))

            width = max(part.width, BLOCK * cores() // self.size)
            probs = np.concatenate(thread_map(forward, blocks(self.size, width)))
            if part.is_scored.any():
                yield log(probs.T[part.is_scored])

    def _map_terms[R](self, steps: Any, function: Callable[[Floats], R]) -> list[R]:
        several = batched(self._terms(steps), cores())
        return [result for terms in several for result in thread_map(function, terms)]

    def map_log_likelihood[R](self, cells: Cells, function: Callable[[Floats], R]) -> list[R]:
        return self._map_terms(self._steps(cells), function)

    def _fitted_terms(self) -> Iterator[Floats]:
        return self._terms(self._steps(Cells.of(self.counts)))
