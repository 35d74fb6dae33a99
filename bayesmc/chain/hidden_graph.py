"""The graph of a chain with hidden states."""

import numpy as np

from bayesmc.arrays import Bools, DrawIndex, Floats, Ints
from bayesmc.chain.dynamics import Dynamics
from bayesmc.chain.evidence import RowTable
from bayesmc.chain.graph import Graph


class HiddenGraph(Graph):
    """A node has the last hidden state in place of a duration, and a link the next one too.

    Each start has a number of its own there, which it keeps through the opening. Its first hidden
    state follows `laws` [draw, start, hidden].
    """

    def __init__(
        self,
        dynamics: Dynamics,
        groups: Ints,
        starts: Ints,
        stops: Bools,
        budget: int,
        laws: Floats,
    ) -> None:
        self._laws = laws
        own = dynamics.n_hidden + np.arange(len(starts))
        super().__init__(dynamics, groups, starts, stops, budget, own)

    def _after(self, nodes: Ints, links: Ints) -> Ints:
        is_opening = (nodes[:, 1:] >= 0).sum(axis=1) < self.dynamics.n_opening
        return np.where(is_opening, nodes[:, 0], links % self.dynamics.n_hidden)

    def _rows(self, table: RowTable, nodes: Ints, draws: DrawIndex, component: int) -> Floats:
        dynamics, k = table.dynamics, self.dynamics.n_hidden
        laws = self._laws[draws] if dynamics is self.dynamics else self._laws.mean(axis=0)[None]
        moves = np.hstack([dynamics.hidden_moves(self.groups[None], draws)[:, 0], laws])
        emissions = np.stack([super()._rows(table, nodes, draws, state) for state in range(k)], 3)
        joint = emissions * moves[:, nodes[:, 0], None]
        return joint.reshape(len(joint), len(nodes), len(self.targets))

    @property
    def is_settled(self) -> Bools:
        return super().is_settled & (self._nodes[:, 0] < self.dynamics.n_hidden)
