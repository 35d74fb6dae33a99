"""Long-run quantities on a graph, for a batch of draws that allow the same steps."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csgraph, csr_array

from bayesmc.arrays import Bools, Floats, Ints, normalised
from bayesmc.chain.graph import Graph
from bayesmc.chain.linear import solve
from bayesmc.parallel import over_draws


class SparseChain:
    """The `rows` [draw, node, to_state] of `graph`, which are all zero in the same places."""

    def __init__(self, graph: Graph, rows: Floats) -> None:
        self.graph, self.rows = graph, rows
        self.links = np.where(rows[0] > 0, graph.successors, -1)
        # The graph's starts, in equal shares [1, node].
        self.start = normalised(np.bincount(graph.starts, minlength=len(graph)))[None]

    @cached_property
    def steps(self) -> csr_array:
        """The possible steps [node, node]."""
        possible, n = self.links >= 0, len(self.links)
        bounds = np.concatenate([[0], np.cumsum(possible.sum(axis=1))]).astype(np.int32)
        return csr_array((np.ones(bounds[-1]), self.links[possible], bounds), shape=(n, n))

    def reaches(self, goal: Bools) -> Bools:
        """The nodes [node] from which some path leads into `goal` [node]."""
        if not goal.any():
            return goal
        nodes = np.flatnonzero(goal)
        return np.isfinite(csgraph.dijkstra(self.steps.T, indices=nodes, min_only=True))

    @cached_property
    def classes(self) -> tuple[Ints, Bools]:
        """The communicating class of each node [node], and which are closed [class]."""
        n, labels = csgraph.connected_components(self.steps, connection="strong")
        leaves = ((labels[self.links] != labels[:, None]) & (self.links >= 0)).any(axis=1)
        return labels, np.bincount(labels, leaves, n) == 0

    def periods(self) -> Ints:
        """The period of each class [class]; 0 if no path returns to it."""
        labels, closed = self.classes
        source, target = self.steps.nonzero()
        within = labels[source] == labels[target]
        source, target = source[within], target[within]
        inner = csr_array((np.ones(len(source)), (source, target)), shape=self.steps.shape)
        roots = np.unique(labels, return_index=True)[1]
        level = csgraph.dijkstra(inner, indices=roots, min_only=True).astype(np.int64)
        periods = np.zeros(len(closed), dtype=np.int64)
        np.gcd.at(periods, labels[source], level[source] + 1 - level[target])
        return periods

    def into(self, goal: Bools) -> Floats:
        """The chance [draw, node] that the next step is into `goal` [node]."""
        return np.einsum("dns,ns->dn", self.rows, np.append(goal, False)[self.links])

    def visits(self, inside: Bools) -> Floats:
        """The expected visits [draw, node] from the start, until the chain leaves `inside`."""
        return solve(self.rows, self.links, inside, self.start, left=True)

    def arrivals(self, visits: Floats, kinds: Ints, n_kinds: int) -> Floats:
        """Steps [draw, kind] from `visits` [draw, node] into nodes of `kinds` [node]."""
        kind = np.append(kinds, -1)[self.links]
        node, state = np.nonzero(kind >= 0)
        return _sums(visits[:, node] * self.rows[:, node, state], kind[node, state], n_kinds)

    @cached_property
    def transient_visits(self) -> Floats:
        labels, closed = self.classes
        return self.visits(~closed[labels])

    @cached_property
    def stationary(self) -> Floats:
        """The long-run share of time [draw, node] from the start."""
        labels, closed = self.classes
        shares = np.ones((len(self.rows), 1)) * closed
        if closed.sum() > 1:
            kinds = np.where(closed[labels], labels, -1)
            shares = self.arrivals(self.transient_visits, kinds, len(closed))
            shares = normalised(shares + _sums(self.start, kinds, len(closed)))
        result = shares[:, labels]
        for label in np.flatnonzero(closed & (np.bincount(labels) > 1)):
            inside = labels == label
            # Visits between two returns to one node are in proportion to the long-run shares.
            home = self._busy_node(inside)
            start = (np.arange(len(labels)) == home)[None]
            cycle = solve(self.rows, self.links, inside, start, left=True, cycle=home)
            result[:, inside] *= normalised(cycle[:, inside])
        return result

    def _busy_node(self, inside: Bools) -> int:
        """A node that is often visited, since long waits for a return make iteration inexact."""
        mass = inside.astype(float)
        for _ in range(2 * self.graph.windows.shape[1]):
            moved = (mass[:, None] * self.rows[0]).ravel()
            mass = np.bincount(self.links.ravel() + 1, moved, len(mass) + 1)[1:]
        return int(mass.argmax())

    def per_state(self, values: Floats) -> Floats:
        """Sums [draw, state] of `values` [draw, node] by each node's latest state."""
        return _sums(values, self.graph.states, len(self.graph.dynamics.space))

    @cached_property
    def _fates(self) -> tuple[Bools, Bools]:
        """The nodes [node] from which a stop is possible, and those from which it is certain."""
        possible = self.reaches(~self.graph.moving)
        return possible, ~self.reaches(~possible)

    def visits_before_stop(self) -> Floats:
        """The expected visits [draw, node] while a stop is still possible."""
        return self.visits(self._fates[0] & self.graph.moving)

    def stop_probability(self) -> Floats:
        """The chance [draw, start] of ever reaching a stop."""
        possible, certain = self._fates
        chance = solve(self.rows, self.links, possible & ~certain, self.into(certain))
        return np.where(certain, 1.0, chance.clip(0, 1))[:, self.graph.starts]

    def stop_time(self) -> Floats:
        """The expected steps [draw, start] to a stop; infinite if it may never come."""
        certain = self._fates[1]
        steps = solve(self.rows, self.links, certain & self.graph.moving, np.ones((1, 1)))
        return np.where(certain, steps, np.inf)[:, self.graph.starts]

    def outcomes(self, outcome_of: Ints, n: int) -> Floats:
        """P(outcome) and E[steps; outcome], as [draw, 2, n + 1], where the last outcome is none.

        `outcome_of` [state] numbers the outcome of each stop.
        """
        possible, moving = self._fates[0], self.graph.moving
        kinds = np.where(possible, np.where(moving, -1, outcome_of[self.graph.states]), n)
        visits = self.visits_before_stop()
        waits = solve(self.rows, self.links, possible & moving, visits, left=True)
        chances = self.arrivals(visits, kinds, n + 1) + _sums(self.start, kinds, n + 1)
        return np.stack([chances, self.arrivals(waits, kinds, n + 1)], axis=1)

    def lost_without(self, states: Ints) -> Floats:
        """P(a stop, by way of each of `states`), and last P(a stop) [draw, state + 1]."""
        graph, inside = self.graph, self._fates[0] & self.graph.moving
        direct, at_once = self.into(~graph.moving), self.start @ ~graph.moving

        def reached(among: Bools) -> Floats:
            return (self.visits(among) * direct).sum(axis=1) + at_once

        whole, nodes = reached(inside), np.flatnonzero(inside)
        if len(np.unique(graph.states[nodes])) < len(nodes):
            lost = [whole - reached(inside & (graph.states != state)) for state in states]
            return np.column_stack([*lost, whole])
        # With a node for each state, one inverse serves them all.
        local = np.full(len(graph) + 1, len(nodes))
        local[nodes] = np.arange(len(nodes))
        steps = np.zeros((len(self.rows), len(nodes), len(nodes) + 1))
        steps[:, local[nodes, None], local[self.links[nodes]]] = self.rows[:, nodes]
        visits = np.linalg.inv(np.eye(len(nodes)) - steps[..., :-1])
        through = self.start[0, nodes] @ visits / visits.diagonal(axis1=1, axis2=2)
        through *= (visits @ direct[:, nodes, None])[..., 0]
        by_state = _sums(through, graph.states[nodes], len(graph.dynamics.space))
        return np.column_stack([by_state[:, states], whole])

    def runs(self, state: int, longest: int) -> Floats:
        """How many runs of `state` last 1 to `longest` steps, and last all [draw, longest + 1].

        They are counted in the long run, or before it if none begins there.
        """
        is_in, each = self.graph.states == state, np.arange(len(self.graph))
        kinds = np.where(is_in, each, -1)
        mass = self.arrivals(self.stationary * ~is_in, kinds, len(each))
        if not mass.any():
            mass = self.arrivals(self.transient_visits * ~is_in, kinds, len(each))
            mass += self.start * is_in
        inside = np.flatnonzero(is_in)
        node, link = np.nonzero((self.links[inside] >= 0) & (self.graph.targets == state))
        onward = np.searchsorted(inside, self.links[inside[node], link])
        stays, leaving = self.rows[:, inside[node], link], self.leaving()[:, inside]
        mass, counts = mass[:, inside], np.empty((len(mass), longest + 1))
        counts[:, -1], step = mass.sum(axis=1), _summing(onward, len(inside))
        for length in range(longest):
            counts[:, length] = (mass * leaving).sum(axis=1)
            mass = (mass[:, node] * stays) @ step
        return counts

    def leaving(self) -> Floats:
        """The chance [draw, node] that the next state differs from the latest."""
        differs = self.graph.states[:, None] != self.graph.targets
        return np.einsum("dns,ns->dn", self.rows, differs)


def _sums(values: Floats, kinds: Ints, n_kinds: int) -> Floats:
    """Sums [draw, kind] of `values` [draw, n] by `kinds` [n], leaving out kind -1."""
    return values @ _summing(kinds, n_kinds)


def _summing(kinds: Ints, n_kinds: int) -> csr_array:
    kept = np.flatnonzero(kinds >= 0)
    return csr_array((np.ones(len(kept)), (kept, kinds[kept])), (len(kinds), n_kinds))


def _alike(rows: Floats) -> Iterator[Ints | slice]:
    """Sets of draws whose `rows` [draw, node, to_state] are zero in the same places."""
    possible = (rows > 0).reshape(len(rows), -1)
    varies = (possible != possible[0]).any(axis=0)
    if not varies.any():
        return iter([slice(None)])
    packed = np.ascontiguousarray(np.packbits(possible[:, varies], axis=1))
    kinds = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
    return (np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1))


def each_draw(
    graph: Graph, question: Callable[[SparseChain], Floats], memberships: Floats
) -> Floats:
    """Answers [draw, ...], averaged over components by `memberships` [draw, component, start]."""

    def answers(draws: slice) -> Floats:
        result = np.zeros(0)
        for component in range(graph.dynamics.n_components):
            rows = graph.rows(draws, component)
            for alike in _alike(rows):
                answer = question(SparseChain(graph, rows[alike]))
                if not result.size:
                    result = np.zeros((len(rows), *answer.shape[1:]))
                share = memberships[draws, component][alike]
                share = share.reshape(len(share), *[1] * (answer.ndim - 2), -1)
                result[alike] += share * np.where(share > 0, answer, 0.0)
        return result

    parts = over_draws(answers, graph.dynamics.size, graph.successors.size)
    return np.concatenate([part for _, part in parts])
