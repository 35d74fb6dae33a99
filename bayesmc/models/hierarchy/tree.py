"""A tree of Dirichlet rows, in which each row is centred on its parent's.

A row at level d is Dirichlet(strength[d] × its parent's row). At the top, a fixed base stands in
for the parent. Only the leaves are observed. In the Chinese restaurant franchise (Teh et al. 2006)
the `customers` of a cell sit at tables, and each table is one customer of the parent's cell. Given
the customers, every row is conjugate.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.data.counts import Counts
from bayesmc.data.packing import distinct_rows
from bayesmc.data.windows import Key
from bayesmc.models.suffixes import Suffixes


class Layout(NamedTuple):
    """Nodes and their cells in flat arrays, level by level from the top."""

    first_node: Ints  # [level + 1]
    first_cell: Ints  # [level + 1]
    bounds: Ints  # [node + 1], where each node's cells begin
    mass: Floats  # [node], the sum of the parent's row: 1 except at the top
    parent: Ints  # [cell], a cell of the level above, or from the top a place in `base` after them
    count: Ints  # type: ignore[assignment]  # [cell]
    base: Floats


class Franchise(NamedTuple):
    """The tree as the Gibbs sampler sees it, with only the cells whose tables are unknown.

    A node with one observation always has one table, so it is only a `count` in its parent's cell.
    Leaf cells that share a parent and a count are merged, and so are equal leaf totals.
    """

    layout: Layout  # `bounds` covers the inner nodes alone
    total: Ints  # [node], the observations of a leaf
    node_weight: Ints  # [node], how many it stands for
    cell_weight: Ints  # [cell]
    centre: Floats  # [level], as in `Tree`


@dataclass(frozen=True, eq=False)
class Tree:
    """The rows that the data reach.

    `centre` [level] is the prior mean of each log strength, and NaN where it is fixed at 1.
    """

    suffixes: Suffixes
    layout: Layout
    centre: Floats

    @classmethod
    def of(
        cls, counts: Counts, keys: list[tuple[Key, ...]], base: Floats, mass: Floats, centre: Floats
    ) -> Self:
        """The tree whose levels have `keys`, from the top down to those of `counts`.

        `base` and `mass` [cell] hold the base's entry and sum above each cell of `counts`.
        """
        suffixes, top = Suffixes(counts, keys), np.arange(len(counts.count))
        levels, places = suffixes.levels, suffixes.places
        for place in places[::-1]:
            top = place[top]
        first_node = np.cumsum([0, *(len(level.contexts) for level in levels)])
        first_cell = np.cumsum([0, *(len(level.count) for level in levels)])
        below = np.empty(len(levels[0].count), dtype=int)
        below[top] = np.arange(len(top))
        values, entry = np.unique(base[below], return_inverse=True)
        masses = np.ones(first_node[-1])
        masses[levels[0].row] = mass[below]
        layout = Layout(
            first_node,
            first_cell,
            np.cumsum(np.concatenate([[0], *(np.diff(level.bounds) for level in levels)])),
            masses,
            np.concatenate([entry + first_cell[-1], *map(np.add, places, first_cell)]),
            np.concatenate([level.weight for level in levels]),
            values,
        )
        return cls(suffixes, layout, centre)

    @property
    def levels(self) -> list[Counts]:
        return self.suffixes.levels

    @cached_property
    def target(self) -> Ints:
        """The next state of each cell [cell]."""
        return np.concatenate([level.target for level in self.levels]).astype(np.int64)

    @cached_property
    def _totals(self) -> Ints:
        counts = np.concatenate([level.count for level in self.levels])
        return np.add.reduceat(counts, self.layout.bounds[:-1])

    @cached_property
    def latent(self) -> Ints:
        """The cells whose customers are unknown: those of inner nodes with several observations."""
        shared = np.repeat(self._totals > 1, np.diff(self.layout.bounds))
        return np.flatnonzero(shared[: self.layout.first_cell[-2]])

    @cached_property
    def column(self) -> Ints:
        """Each cell's place in `latent`, or -1 [cell]."""
        column = np.full(len(self.layout.count), -1)
        column[self.latent] = np.arange(len(self.latent))
        return column

    def keys_at(self, level: int, contexts: Ints) -> Ints:
        """The part of `contexts` [n, key] that names a node of `level`."""
        return contexts[:, [self.levels[-1].keys.index(key) for key in self.levels[level].keys]]

    def rows_at(self, level: int, contexts: Ints) -> Ints:
        """The row of `level` above each of `contexts` [n, key], or -1."""
        return self.levels[level].find(self.keys_at(level, contexts))

    def first_leaf(self, level: int) -> Ints:
        """One leaf under each row of `level` [row]."""
        return np.unique(self.rows_at(level, self.levels[-1].contexts), return_index=True)[1]

    def nodes(self, level: int, keys: Ints) -> Ints:
        """The node of `level` with each of `keys` [n, key], or -1."""
        found = self.levels[level].find(keys)
        return np.where(found < 0, -1, found + self.layout.first_node[level])

    def effective_counts(self, strength: Floats) -> Floats:
        """Customers [cell] that make each row the linear Bayes estimate of its posterior mean.

        The frequencies in n observations of a child say as much about its parent as
        n (strength + 1) / (n + strength) observations of the parent would. Unlike tables, these
        keep the share of each next state, and so the flows that long-run answers rest on.
        """
        return np.concatenate([level.weight for level in self.suffixes.effective_levels(strength)])

    @cached_property
    def franchise(self) -> Franchise:
        full, totals, latent = self.layout, self._totals, self.latent
        sizes, n_inner = np.diff(full.bounds), full.first_node[-2]
        shared = np.repeat(totals > 1, sizes)
        inner, leaves = np.split(np.flatnonzero(totals > 1), [np.sum(totals[:n_inner] > 1)])
        leaf_cells = np.flatnonzero(shared)[len(latent) :]
        # In order of count, the kernels' loops have lengths that the processor can predict.
        cells, cell_place = distinct_rows(np.column_stack([full.count, full.parent])[leaf_cells])
        masses, mass_place = np.unique(full.mass[leaves], return_inverse=True)
        nodes, node_place = distinct_rows(np.column_stack([mass_place, totals[leaves]]))
        n_cells = len(latent) + len(cells)
        moved = np.concatenate([self.column, n_cells + np.arange(len(full.base))])
        alone = np.bincount(full.parent[~shared], minlength=len(moved))

        def joined(first: Ints, second: Ints) -> Ints:
            return np.concatenate([first, second]).astype(np.int64)

        layout = Layout(
            np.append(np.searchsorted(inner, full.first_node[:-1]), len(inner) + len(nodes)),
            np.append(np.searchsorted(latent, full.first_cell[:-1]), n_cells),
            np.cumsum(np.append(0, sizes[inner])),
            np.concatenate([full.mass[inner], masses[nodes[:, 0]]]),
            moved[joined(full.parent[latent], cells[:, 1])],
            joined(alone[latent], cells[:, 0]),
            full.base,
        )
        return Franchise(
            layout,
            joined(np.zeros_like(inner), nodes[:, 1]),
            joined(np.ones_like(inner), np.bincount(node_place)),
            joined(np.ones_like(latent), np.bincount(cell_place)),
            self.centre,
        )
