"""The hidden chain: which moves it can make, and how covariates tilt them."""

from typing import Any

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.data.counts import Counts
from bayesmc.data.states import StateSpace
from bayesmc.models.covariates.design import Design
from bayesmc.models.covariates.formula import read_formula
from bayesmc.models.covariates.tilt import Tilt


class HiddenChain:
    """That of `model`, on `counts` by its covariates. `tilt` is None if it has none."""

    def __init__(self, model: Any, counts: Counts) -> None:
        self.allowed, self.n = model.allowed_hidden, model.hidden_states
        self.tilt: Tilt | None = None
        if model.covariates:
            # Any move may have been made under any pattern of covariates that occurs.
            own, moves = counts.project(model.groupings)[0].unweighted(), np.argwhere(self.allowed)
            pattern, move = np.divmod(np.arange(len(own.contexts) * len(moves)), len(moves))
            possible = Counts.from_cells(
                np.column_stack([own.contexts[pattern], moves[move]]),
                own.totals[pattern],
                StateSpace(tuple(range(self.n))),
                (*own.keys, 1),
                levels=own.levels,
                calendar=own.calendar,
            )
            self.tilt = Tilt(Design(read_formula(model.covariates), possible), possible, (1,))

    def contexts(self, patterns: Ints) -> Ints:
        """Each of `patterns` [n, grouping] with each hidden state, as the tilt's contexts."""
        pattern, source = np.divmod(np.arange(len(patterns) * self.n), self.n)
        return np.column_stack([patterns[pattern], source])

    def moves(self, xp: Any, patterns: Ints, matrix: Any, coefficients: Any = None) -> Any:
        """The matrices [..., pattern, hidden, hidden] under `patterns`; one, without covariates."""
        if self.tilt is None or coefficients is None:
            return matrix[..., None, :, :]
        contexts = self.contexts(patterns)
        rows = self.tilt.tilted(xp, matrix[..., contexts[:, -1], :], coefficients, contexts)
        leading = [matrix.shape[axis] for axis in range(matrix.ndim - 2)]
        return rows.reshape((*leading, len(patterns), self.n, self.n))

    def relabelled(self, coefficients: Floats, order: Ints) -> Floats:
        """`coefficients` [draw, move, term] with the hidden states in `order` [draw, hidden]."""
        assert self.tilt is not None
        at, each = self.tilt.move_at, np.arange(len(order))[:, None]
        table = coefficients[:, at] * (at >= 0)[..., None]
        source, target = self.tilt.moves.T
        rows, against = order[:, source], order[:, self.tilt.against[source]]
        return table[each, rows, order[:, target]] - table[each, rows, against]
