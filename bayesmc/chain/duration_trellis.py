"""The trellis of a semi-Markov chain, whose nodes hold a duration beside the latest states."""

import numpy as np

from bayesmc.arrays import Ints
from bayesmc.chain.evidence import Evidence, RowTable
from bayesmc.chain.linked_trellis import LinkedTrellis
from bayesmc.chain.trellis import MAX_NODES
from bayesmc.data.durations import durations
from bayesmc.data.packing import distinct_rows
from bayesmc.errors import TooLarge

# Nodes are listed a position at a time, for at most this many positions in a row.
LONGEST_STRETCH = 20_000


class DurationTrellis(LinkedTrellis):
    """A stretch runs from an unknown state until both the context and the duration are known."""

    def __init__(self, evidence: Evidence, taken: Ints) -> None:
        self.evidence, self.dynamics = evidence, evidence.dynamics
        codes, span = evidence.codes, max(1, self.dynamics.order, self.dynamics.n_opening)
        self.gaps, spent = np.flatnonzero(codes < 0), durations(codes, evidence.offsets)
        before_run = codes.take(np.arange(len(codes)) - spent - 1, mode="clip")
        is_open = (spent > 0) & (spent < evidence.depths) & (before_run < 0)
        is_open |= evidence.unknown_before(span) > 0
        involved = is_open | (codes < 0)
        self.certain = np.flatnonzero(~involved & (evidence.depths >= taken[evidence.owners]))
        at = np.flatnonzero(involved)
        self._set_stretches(at, np.flatnonzero(~is_open[at]))
        self._link(at, span)

    def _link(self, at: Ints, span: int) -> None:
        """List every stretch's nodes at once: its number, a duration and a window of states."""
        evidence, dynamics, (firsts, _, stops) = self.evidence, self.dynamics, self.stretches.T
        if (longest := (stops - firsts).max(initial=0)) > LONGEST_STRETCH:
            raise _too_long(longest, LONGEST_STRETCH, "positions in a row")
        spent = evidence.groups[at[firsts], dynamics.duration].clip(0, dynamics.longest_duration)
        nodes = np.column_stack([np.arange(len(firsts)), spent, evidence.windows(at[firsts], span)])
        layers, step_of, successors, n_nodes = [nodes[:0]], [firsts[:0]], [firsts[:0]], 0
        for offset in range(longest):
            steps, n_nodes = firsts[nodes[:, 0]] + offset, n_nodes + len(nodes)
            if n_nodes > MAX_NODES:
                raise _too_long(n_nodes, MAX_NODES, "contexts or more")
            value = evidence.codes[at[steps], None]
            node, state = np.nonzero((value < 0) | (value == np.arange(dynamics.space.n_to)))
            spent = dynamics.duration_after(nodes[node, 1], nodes[node, -1], state)
            children = np.column_stack([nodes[node, 0], spent, nodes[node, 3:], state])
            goes_on = steps[node] + 1 < stops[children[:, 0]]
            layers.append(nodes)
            step_of.append(steps)
            nodes, place = distinct_rows(children[goes_on])
            successors.append(np.full(len(node), -1))
            successors[-1][goes_on] = n_nodes + place
        self._lay_out(at, np.concatenate(layers), np.concatenate(step_of))
        self.successors = np.concatenate(successors).astype(np.int32)

    def _lay_out(self, at: Ints, nodes: Ints, step_of: Ints) -> None:
        evidence, dynamics = self.evidence, self.dynamics
        groups = evidence.groups[at[step_of]]
        groups[:, dynamics.duration] = nodes[:, 1]
        self.table = RowTable.after(dynamics, nodes[:, 2:].astype(evidence.codes.dtype), groups)
        self._check_work(self.table)
        self.places = self.table.place.astype(np.int32)
        n_links = np.where(evidence.codes[at[step_of]] < 0, dynamics.space.n_to, 1)
        _, first, size = np.unique(step_of, return_index=True, return_counts=True)
        self._set_steps(at, first, size, (np.cumsum(n_links) - n_links)[first])


def _too_long(n: int, limit: int, what: str) -> TooLarge:
    return TooLarge(
        f"This sums over the durations of {n:,} {what}; the limit is {limit:,}. Use fewer steps or "
        "shorter gaps; simulate works at any length."
    )
