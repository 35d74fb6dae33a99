"""What follows from the sampled states of a tree: rows, their means, and LOO."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from bayesmc.arrays import Floats, Ints, blocks, normalised, ranges
from bayesmc.data.packing import distinct_rows
from bayesmc.inference.batch import Values
from bayesmc.inference.dirichlet import dirichlet, log_dirichlet
from bayesmc.inference.hierarchy import Layout, Tree
from bayesmc.inference.hierarchy_kernels import descend
from bayesmc.inference.hierarchy_sampling import unpacked
from bayesmc.parallel import thread_map

# An average visits about this many cells in all, and at least this many draws.
_VISITS = 4 * 10**7
_FEWEST = 100


@dataclass(frozen=True, eq=False)
class Seating:
    """A tree with its sampled states."""

    tree: Tree
    values: Values
    seed: int

    @cached_property
    def _states(self) -> Floats:
        return unpacked(self.tree, self.values)

    @property
    def strength(self) -> Floats:
        """[draw, level]"""
        return self.values["watched"][:, : len(self.tree.levels)]

    def _state_of(self, draws: Ints) -> Ints:
        """An estimate's one state serves any draw."""
        return self.values["state"].take(draws, mode="clip").astype(np.int64)

    @cached_property
    def _averaged(self) -> Ints:
        """The states, evenly spread over the draws, that an average uses."""
        size = len(self.values["state"])
        n = min(size, max(_FEWEST, _VISITS // len(self.tree.layout.count)))
        return self._state_of(np.arange(n) * size // n)

    @cached_property
    def _distinct(self) -> Floats:
        chosen = np.unique(self._averaged)
        whole = len(chosen) == self._states.shape[1]
        return self._states if whole else self._states.take(chosen, axis=1)

    def rows(
        self, contexts: Ints, base: Floats, draws: Ints, depth: int, logs: bool = False
    ) -> Floats:
        """Draws [draw, context, to_state] of the rows of level `depth` - 1 above `contexts`.

        `base` is [context or 1, to_state].
        """
        tree, state = self.tree, self._state_of(draws)
        rows = base[None]
        place = np.arange(len(contexts)) % max(1, len(base))
        for level in range(depth):
            keys, node = distinct_rows(tree.keys_at(level, contexts))
            parent = np.empty(len(keys), dtype=int)
            parent[node] = place
            shapes = rows.take(parent, axis=1) * self._states[level, state, None, None]
            self._add_customers(shapes, tree.nodes(level, keys), state)
            draw = log_dirichlet if logs and level == depth - 1 else dirichlet
            rows, place = draw(shapes, keys, draws, self.seed + (level << 40)), node
        return rows.take(place, axis=1)

    def _add_customers(self, shapes: Floats, nodes: Ints, state: Ints) -> None:
        tree, bounds, seen = self.tree, self.tree.layout.bounds, np.flatnonzero(nodes >= 0)
        sizes = bounds[nodes[seen] + 1] - bounds[nodes[seen]]
        cells = ranges(bounds[nodes[seen]], sizes)
        column = tree.column[cells]
        customers = tree.layout.count[cells]
        if (column >= 0).any():
            drawn = self._states[np.ix_(column + len(tree.levels), state)].T
            customers = np.where(column >= 0, drawn, customers)
        shapes[:, np.repeat(seen, sizes), tree.target[cells]] += customers

    def means(self, contexts: Ints, base: Floats, depth: int) -> tuple[Floats, Floats]:
        """The means [context, to_state] of `rows`, and the share of each that is `base`."""
        tree = self.tree
        nodes = [tree.nodes(level, tree.keys_at(level, contexts)) for level in range(depth)]
        paths = np.column_stack(nodes)
        # A context that never occurs has the mean of its deepest ancestor that does.
        _, first, place = np.unique(paths.max(axis=1), return_index=True, return_inverse=True)
        paths, states = paths[first], self._distinct
        own, share = np.zeros((len(paths), base.shape[1])), np.empty(len(paths))
        arrays = (tree.layout, tree.target, tree.column, states, len(tree.levels))
        thread_map(
            lambda part: _means(*arrays, paths[part], own[part], share[part]),
            blocks(len(paths), depth * states.shape[1]),
        )
        return own[place] + share[place, None] * normalised(base), share[place]

    def criteria(self) -> tuple[Floats, Floats]:
        """For each leaf cell: its LOO term, and the variance of its log probability."""
        tree, chosen = self.tree, self._averaged
        parts = np.array_split(chosen, 4)
        rngs = np.random.default_rng(self.seed).spawn(len(parts))
        # Taken about a value near their mean, the squares lose no digits.
        leaves = tree.levels[-1]
        near = np.log(leaves.count / leaves.totals[leaves.row])
        sums = thread_map(
            lambda job: _criteria(job[0], tree.layout, tree.latent, self._states, job[1], near),
            zip(rngs, parts, strict=True),
        )
        inverse, first, second = np.sum(sums, axis=0) / len(chosen)
        return -np.log(inverse), (second - first**2) * len(chosen) / max(1, len(chosen) - 1)


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc"})
def _means(
    layout: Layout,
    target: Ints,
    column: Ints,
    states: Floats,
    n_levels: int,
    paths: Ints,
    own: Floats,
    share: Floats,
) -> None:
    """Walk up each of `paths` [n, level], giving each node's customers their part of the row."""
    n = states.shape[1]
    left, scale = np.empty(n), np.empty(n)
    for k in range(len(paths)):
        left[:] = 1 / n
        for level in range(paths.shape[1] - 1, -1, -1):
            node = paths[k, level]
            if node < 0:
                continue
            cells = range(layout.bounds[node], layout.bounds[node + 1])
            known = 0.0
            scale[:] = 0
            for cell in cells:
                if column[cell] < 0:
                    known += layout.count[cell]
                else:
                    customers = states[n_levels + column[cell]]
                    for s in range(n):
                        scale[s] += customers[s]
            each = 0.0
            for s in range(n):
                prior = states[level, s] * layout.mass[node]
                scale[s] = left[s] / (scale[s] + known + prior)
                left[s] = scale[s] * prior
                each += scale[s]
            for cell in cells:
                part = each * layout.count[cell]
                if column[cell] >= 0:
                    part, customers = 0.0, states[n_levels + column[cell]]
                    for s in range(n):
                        part += scale[s] * customers[s]
                own[k, target[cell]] += part
        share[k] = left.sum()


@njit(cache=True, nogil=True, error_model="numpy")
def _criteria(
    rng: np.random.Generator,
    layout: Layout,
    latent: Ints,
    states: Floats,
    chosen: Ints,
    near: Floats,
) -> Floats:
    """Sums over `chosen` states of 1 / p, log p - `near` and its square [3, leaf cell].

    The mean of 1 / p is 1 / P(observation | all others). Raw draws of it have infinite variance
    when a cell has one customer, so each row is integrated out, up to the first level at which the
    observation has company. That takes it out of the parent rows too.
    """
    depth, size = len(layout.first_node) - 1, len(layout.count)
    customers, strength = layout.count.copy(), np.empty(depth)
    rows = np.concatenate((np.ones(size), layout.base))
    inverse, sums = 1 / rows, np.zeros((3, len(near)))
    for state in chosen:
        for level in range(depth):
            strength[level] = states[level, state]
        for k in range(len(latent)):
            customers[latent[k]] = round(states[depth + k, state])
        descend(rng, layout, strength, customers, rows)
        for level in range(depth):
            for node in range(layout.first_node[level], layout.first_node[level + 1]):
                others = strength[level] * layout.mass[node] - 1
                for cell in range(layout.bounds[node], layout.bounds[node + 1]):
                    others += customers[cell]
                for cell in range(layout.bounds[node], layout.bounds[node + 1]):
                    above, company = layout.parent[cell], customers[cell] - 1
                    if company:
                        inverse[cell] = others / (company + strength[level] * rows[above])
                    else:
                        inverse[cell] = others / strength[level] * inverse[above]
        for k in range(len(near)):
            cell = size - len(near) + k
            gap = math.log(rows[cell]) - near[k]
            sums[0, k] += inverse[cell]
            sums[1, k] += gap
            sums[2, k] += gap * gap
    return sums
