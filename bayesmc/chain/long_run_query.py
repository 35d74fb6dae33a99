"""One long-run question: where it starts, whether the data can answer it, and the prior's part."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bayesmc.arrays import ALL, Bools, Floats, Ints, code_type, log, softmax
from bayesmc.chain.conditioning import log_joint
from bayesmc.chain.dynamics import Dynamics
from bayesmc.chain.evidence import Evidence
from bayesmc.chain.graph import MAX_SOLVED, Graph
from bayesmc.chain.hidden_graph import HiddenGraph
from bayesmc.chain.hidden_trellis import next_hidden
from bayesmc.chain.sparse_chain import SparseChain, each_draw
from bayesmc.chain.trellis import Trellis
from bayesmc.data.states import listing
from bayesmc.errors import InputError

type Question = Callable[[SparseChain], Floats]


class LongRunQuery:
    """A chain in `groups` [grouping] that runs from each of `histories` [n, position].

    It goes on until it meets a state marked in `stops` [state]. If `is_each_state`, a history is
    one state, wherever in a sequence it occurs.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        groups: Ints,
        histories: Ints,
        stops: Bools | None = None,
        is_each_state: bool = False,
    ) -> None:
        if dynamics.n_positions is not None:
            raise InputError(
                "A chain with a matrix per position has no long run. Use marginals, or a model "
                "without by='position'."
            )
        self.dynamics, self.groups, self.histories = dynamics.with_exact_zeros(), groups, histories
        self._as_fitted, self.is_each_state = dynamics, is_each_state
        self.stops = np.zeros(len(dynamics.space), dtype=bool) if stops is None else stops

    @cached_property
    def graph(self) -> Graph:
        width = max(self.dynamics.order, 1)
        latest = self.histories[:, -width:].astype(code_type(len(self.dynamics.space) + 1))
        if (latest < 0).any():
            raise InputError(
                f"The last {width} states of the history must be known. Fill them with complete."
            )
        starts = np.pad(latest, ((0, 0), (width - latest.shape[1], 0)), constant_values=-1)
        shared = self.dynamics, self.groups, starts, self.stops, MAX_SOLVED
        if self.dynamics.n_hidden > 1:
            return HiddenGraph(*shared, self._hidden_laws())
        return Graph(*shared, self._durations)

    def _hidden_laws(self) -> Floats:
        """Of the hidden state that follows each history [draw, history, hidden]."""
        dynamics = self._as_fitted
        if not self.is_each_state:
            return next_hidden(self._evidence(dynamics, 1))
        states, shares = self.histories[:, 0], dynamics.hidden_shares()
        laws = (
            shares.take(states, axis=0, mode="clip")
            @ dynamics.hidden_moves(self.groups[None], ALL)[:, 0]
        )
        laws[:, states >= len(shares)] = dynamics.hidden_initial(ALL)[:, None]  # the start marker
        return laws

    def _evidence(self, dynamics: Dynamics, n_more: int = 0) -> Evidence:
        """The histories, each with that many unknown states after it."""
        codes = np.pad(self.histories, ((0, 0), (0, n_more)), constant_values=-1)
        offsets = np.arange(len(codes) + 1) * codes.shape[1]
        return Evidence(dynamics, codes.ravel(), offsets, np.tile(self.groups, (codes.size, 1)))

    @property
    def _durations(self) -> Ints | int:
        """How long the last state of each history has lasted, unless the groups say."""
        dynamics, histories = self.dynamics, self.histories
        if dynamics.duration is None or not histories.size:
            return 1
        run = np.logical_and.accumulate(histories[:, ::-1] == histories[:, -1:], axis=1).sum(axis=1)
        return np.minimum(self.groups[dynamics.duration] or run, dynamics.longest_duration)

    def check(self) -> None:
        """Refuse a question whose answer would rest on rows that the data say nothing about."""
        self.dynamics.check_endings(self.stops)
        graph = self.graph
        moves_on = sum(sparse.leaving()[0] for sparse in self.mean_chains) > 0
        states = graph.states[moves_on & (graph.states >= 0)]
        if len(unknown := np.unique(states[self.dynamics.never_left(self.groups)[states]])):
            labels = self.dynamics.space.decode(unknown)
            raise InputError(
                f"The data never leave {listing(labels)}, and this chain can get there, so the "
                f"answer would be made up by the prior. If nothing follows, fit MC or JPD with "
                f"absorbing=[{listing(labels)}]. If the sequences finish there, read them with "
                "end=True. A state that never occurs can be left out of states=."
            )

    @cached_property
    def mean_chains(self) -> list[SparseChain]:
        return [SparseChain(self.graph, rows[None]) for rows in self.graph.means]

    @property
    def memberships(self) -> Floats:
        """P(component) [draw, component, history], given each history where that is possible."""
        dynamics, weights = (
            self.dynamics,
            self.dynamics.weights_in(self.groups[None]).swapaxes(1, 2),
        )
        if dynamics.n_components == 1 or not self.histories.size:
            return weights
        evidence = self._evidence(dynamics)
        joint = log_joint(Trellis(evidence, np.minimum(evidence.known_heads, dynamics.n_opening)))
        possible = np.isfinite(joint).any(axis=1, keepdims=True)
        return softmax(np.where(possible, joint, log(weights)), axis=1)

    def answer(
        self,
        question: Question,
        visits: Question,
        finish: Callable[[Floats], Floats] = lambda values: values,
    ) -> tuple[Floats, dict[str, Any]]:
        """The answer [draw, ...] to `question`, and attributes that tell the prior's part in it.

        `visits` [draw, node] says how often the question uses each row. `finish` turns
        what `question` gives, once it is averaged over components, into the answer.
        """
        self.check()
        values = finish(each_draw(self.graph, question, self.memberships))
        return values, {"prior_share": self._prior_share(visits)}

    def _prior_share(self, visits: Question) -> float:
        shares = self.graph.prior_shares
        if not shares.any():
            return 0.0
        weights = self.dynamics.weights.mean(axis=0)
        use = sum(
            w * visits(sparse)[0] for w, sparse in zip(weights, self.mean_chains, strict=True)
        )
        return float(use @ shares / np.sum(use)) if np.any(use) else 0.0
