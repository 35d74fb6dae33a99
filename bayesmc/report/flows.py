"""The process one step at a time: how often each state follows each, and with what probability."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.chain.group_chain import GroupChain
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import StateSpace
from bayesmc.data.windows import DURATION, POSITION
from bayesmc.report.subsample import subsample
from bayesmc.results.averages import Averages
from bayesmc.results.result import Result

# Of more states than a picture can hold, it shows this many, the commonest.
_COMMONEST = 12
# The steps whose average stands for a chain that needs more than the latest state.
_SIMULATED, _LONGEST = 200_000, 500


@dataclass(frozen=True)
class Nodes:
    """The `shown` [n] states, then one node for all the others, the start and the end."""

    space: StateSpace
    shown: Ints

    @classmethod
    def commonest(cls, space: StateSpace, totals: Floats, most: int) -> Self:
        order = np.argsort(-totals[: len(space.own)], kind="stable")
        return cls(space, np.sort(order if len(order) <= most else order[:_COMMONEST]))

    def __len__(self) -> int:
        return len(self.shown) + 3

    @property
    def others(self) -> int:
        return len(self.shown)

    @property
    def start(self) -> int:
        return self.others + 1

    @property
    def end(self) -> int:
        return self.others + 2

    @property
    def n_others(self) -> int:
        return len(self.space.own) - len(self.shown)

    @property
    def labels(self) -> list[str]:
        own = [str(label) for label in self.space.decode(self.shown)]
        return [*own, f"{self.n_others:,} other" + "s" * (self.n_others > 1), "start", "end"]

    @property
    def of_state(self) -> Ints:
        """The node of each state [state]."""
        space = self.space
        own = np.full(len(space.own), self.others)
        own[self.shown] = np.arange(len(self.shown))
        return np.array([*own, *[self.end][: space.end], *[self.start][: space.start]])

    def gathered(self, values: Floats) -> Floats:
        """Sums [..., node] of `values` [..., state or to_state]."""
        return values @ np.eye(len(self))[self.of_state[: values.shape[-1]]]

    def tally(self, counts: Counts, amounts: Any) -> Floats:
        """The `amounts` [cell] by the latest state and the next [node, node]."""
        table, node = np.zeros((len(self), len(self))), self.of_state
        np.add.at(table, (node[counts.contexts[counts.row, -1]], node[counts.target]), amounts)
        return table


@dataclass(frozen=True)
class Flows:
    """`probs` and `counts` are [node, node], and `visits` [node] are those that a step follows."""

    nodes: Nodes
    probs: Floats
    visits: Floats
    counts: Floats | None = None  # in the data
    how: str = ""  # what the probabilities are averaged over
    averages: tuple[Averages, Ints] | None = None  # which has their draws, and each class's node

    @property
    def steps(self) -> Floats:
        """How often each step is taken [node, node]."""
        return self.visits[:, None] * self.probs

    @classmethod
    def of_result(cls, result: Result, data: Sequences | None, nodes: Nodes) -> Self:
        """Over the fitted data. Without lag 1, it takes simulated sequences."""
        counts, model = result.predictor.context_counts, result.model
        if 1 not in counts.lags:
            return cls._without_latest(result, data, nodes)
        fitted = cls.of_contexts(result, nodes, np.ones(len(counts.contexts), dtype=bool))
        probs, visits = fitted.probs, fitted.visits
        if model.sums_gaps:
            visits = nodes.gathered(counts.boundaries.totals * 1.0)
        # The chain opens as the data do, and some states may occur nowhere else.
        early = _opening_steps(counts, nodes, counts.boundaries.opening_weights)
        steps = (visits[:, None] + 1e-9) * probs + early
        probs = steps / steps.sum(axis=1, keepdims=True).clip(1e-300)
        seen = nodes.tally(counts, counts.count)
        seen += _opening_steps(counts, nodes, counts.boundaries.opening_counts)
        over = ["the earlier states"] if model.order > 1 else []
        over += [*model.groupings, *(["what is hidden"] if model.is_latent else [])]
        made = cls(nodes, probs, steps.sum(axis=1), seen, ", ".join(over), fitted.averages)
        return made._opening(_first_states(counts, data))

    @classmethod
    def of_contexts(cls, result: Result, nodes: Nodes, chosen: Bools) -> Self:
        """Over the `chosen` [context] of the fitted contexts, which have lag 1."""
        counts = result.predictor.context_counts
        contexts, cells = counts.contexts[chosen], chosen[counts.row]
        sources, place = np.unique(nodes.of_state[contexts[:, -1]], return_inverse=True)
        averages = Averages(result.predictor, contexts, place, counts.totals[chosen])
        probs = np.zeros((len(nodes), len(nodes)))
        probs[sources] = nodes.gathered(averages.mean)
        visits = nodes.tally(counts, counts.weight * cells).sum(axis=1)
        seen = nodes.tally(counts, counts.count * cells)
        return cls(nodes, probs, visits, seen, averages=(averages, sources))

    @classmethod
    def _without_latest(cls, result: Result, data: Sequences | None, nodes: Nodes) -> Self:
        model, counts, real = result.model, result.predictor.context_counts, None
        if data is not None and (pairs := Counts(data, 1)).n_obs:
            real = nodes.tally(pairs, pairs.count)
        if data is not None and (model.lags or model.groupings or model.is_latent):
            part = subsample(data, _SIMULATED // 4, np.random.default_rng(0), bool(model.groupings))
            copies = result.replicate(part, min(100, _SIMULATED // len(part.codes) + 1), 0)
            table = sum(_pairs(copy, nodes) for copy in copies)
            probs, how = _shares(np.asarray(table)), "simulated sequences"
        else:
            everywhere = np.zeros(len(counts.contexts), dtype=int)
            row = Averages(result.predictor, counts.contexts, everywhere, counts.totals).mean
            probs = np.repeat(nodes.gathered(row), len(nodes), axis=0)
            probs[[nodes.start, nodes.end][nodes.space.start :]] = 0
            how = "all the steps" if counts.keys else ""
        visits = (
            nodes.gathered(counts.boundaries.totals * 1.0) if real is None else real.sum(axis=1)
        )
        return cls(nodes, probs, visits, real, how)._opening(_first_states(counts, data))

    @classmethod
    def of_chain(cls, chain: GroupChain, shown: Ints | None, most: int) -> Self:
        """Over seeded simulated sequences; the probabilities of a first-order chain are exact."""
        from bayesmc.chain import paths

        dynamics, space = chain.dynamics, chain.space
        length = min(dynamics.usual_length, max(_LONGEST, 10 * dynamics.order))
        length = max(2, min(length, dynamics.n_positions or length))
        mean = GroupChain(dynamics.steady().mean(), chain.groups)
        drawn = paths.simulate(mean, length, max(1, _SIMULATED // length), None, None, 0)
        nodes = (
            Nodes.commonest(space, drawn.state_counts, most)
            if shown is None
            else Nodes(space, shown)
        )
        table = _pairs(drawn, nodes)
        probs, how = _shares(table), "simulated sequences"
        own = {POSITION: dynamics.position, DURATION: dynamics.duration}
        varies = any(at is not None and name not in chain.groups for name, at in own.items())
        if dynamics.order <= 1 and not dynamics.has_latent and not varies:
            groups = np.tile(chain.group_row(), (len(nodes.shown), 1))
            contexts = np.hstack([groups, nodes.shown[:, None][:, : dynamics.order]])
            rows = mean.dynamics.transition_probs(contexts, slice(1), 0)[0]
            probs[: nodes.others], how = nodes.gathered(rows), ""
        firsts = np.bincount(drawn.codes[drawn.offsets[:-1]], minlength=len(space)).astype(float)
        # A state that is too rare to be drawn is still shown.
        return cls(nodes, probs, table.sum(axis=1) + 0.5, how=how)._opening(firsts)

    def _opening(self, firsts: Floats) -> Self:
        """Without a start marker, the start's row is that of the `firsts` [state]."""
        nodes = self.nodes
        if not nodes.space.start and firsts.any():
            row = nodes.gathered(firsts)
            self.probs[nodes.start], self.visits[nodes.start] = row / row.sum(), row.sum()
            if self.counts is not None:
                self.counts[nodes.start] = row
        return self


def _first_states(counts: Counts, data: Sequences | None) -> Floats:
    """How many sequences open in each state [state], as far as that is known."""
    boundaries, size = counts.boundaries, len(counts.space) + 1
    if not boundaries.openings.size and data is not None:
        boundaries = Counts(data, 1).boundaries
    firsts = boundaries.openings[:, :1].max(axis=1, initial=-1)
    return np.bincount(firsts + 1, boundaries.opening_counts, size)[1:] * 1.0


def _opening_steps(counts: Counts, nodes: Nodes, amounts: Any) -> Floats:
    """The steps [node, node] within the unscored openings, which have these `amounts`."""
    table, openings = np.zeros((len(nodes), len(nodes))), counts.boundaries.openings
    opening, depth = np.nonzero((openings[:, :-1] >= 0) & (openings[:, 1:] >= 0))
    ends = nodes.of_state[openings[opening, depth]], nodes.of_state[openings[opening, depth + 1]]
    np.add.at(table, ends, amounts[opening])
    return table


def _pairs(data: Sequences, nodes: Nodes) -> Floats:
    pairs = Counts(data, 1)
    return nodes.tally(pairs, pairs.count)


def _shares(table: Floats) -> Floats:
    return table / table.sum(axis=1, keepdims=True).clip(1)
