"""What follows from the sampled states of a tree: rows, their means, and LOO."""

from functools import cached_property
from math import nan
from typing import Any

import numpy as np

from bayesmc.arrays import (
    ALL,
    DrawIndex,
    Floats,
    Ints,
    blocks,
    evenly_spaced,
    normalised,
    ranges,
)
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.data.packing import distinct_rows
from bayesmc.inference.criteria import Pointwise
from bayesmc.inference.dirichlet import dirichlet
from bayesmc.inference.draws import Draws
from bayesmc.models.hierarchy.mean_kernels import criteria_sums, mean_rows
from bayesmc.models.row_predictors import ROW_DIMS, every_fitted_row
from bayesmc.parallel import thread_map
from bayesmc.results.predictor import VANISHING, Predictor, Variables

# `params` holds the rows of a level while they are at most this many numbers.
MAX_SHOWN = 2 * 10**7
# An average visits about this many cells in all, and at least this many draws.
_VISITS, _FEWEST = 4 * 10**7, 100


class HierarchyPredictor(Predictor):
    """Given the strengths and customers every row is conjugate, so rows are drawn on demand."""

    estimate_name = "posterior mean at the strengths that the evidence prefers"
    learns_prior = True
    # The rows are integrated out of LOO's weights, which leaves no tail to smooth.
    loo_method = "integrated"

    def __init__(self, estimator: Any, draws: Draws) -> None:
        super().__init__(estimator, draws)
        self.tree, self.top_prior = estimator.tree, estimator.row_prior
        self.depth, self.states = len(estimator.levels), draws.latent["states"]
        self.pools_groups = bool(self.model.groups and estimator.parents)
        if self.counts.is_weighted:
            self.loo_method = "psis"

    def transition_probs(
        self, contexts: Ints, draws: DrawIndex = ALL, component: int = 0
    ) -> Floats:
        rows = self._rows(contexts, np.arange(self.size)[draws], self.depth)
        return np.maximum(rows, VANISHING * (self.top_prior.at(contexts) > 0), out=rows)

    def _rows(self, contexts: Ints, draws: Ints, depth: int) -> Floats:
        """The rows [draw, context, to_state] of level `depth` - 1 above `contexts`."""
        if not self.shape:
            return np.repeat(self._means(contexts, depth)[0][None], len(draws), axis=0)
        state, rows = self._state_of(draws), self.top_prior.at(contexts)[None]
        place = np.arange(len(contexts)) % max(1, rows.shape[1])
        for level in range(depth):
            keys, node = distinct_rows(self.tree.keys_at(level, contexts))
            parent = np.empty(len(keys), dtype=int)
            parent[node] = place
            shapes = rows.take(parent, axis=1) * self.states[level, state, None, None]
            self._add_customers(shapes, self.tree.nodes(level, keys), state)
            rows, place = dirichlet(shapes, keys, draws, self.draws.seed + (level << 40)), node
        return rows.take(place, axis=1)

    def _state_of(self, draws: Ints) -> Ints:
        """An estimate's one state serves any draw."""
        return self.draws.latent["state"].take(draws, mode="clip").astype(np.int64)

    def _add_customers(self, shapes: Floats, nodes: Ints, state: Ints) -> None:
        tree, bounds, seen = self.tree, self.tree.layout.bounds, np.flatnonzero(nodes >= 0)
        sizes = bounds[nodes[seen] + 1] - bounds[nodes[seen]]
        cells = ranges(bounds[nodes[seen]], sizes)
        column, customers = tree.column[cells], tree.layout.count[cells]
        if (column >= 0).any():
            drawn = self.states[np.ix_(column + self.depth, state)].T
            customers = np.where(column >= 0, drawn, customers)
        shapes[:, np.repeat(seen, sizes), tree.target[cells]] += customers

    @cached_property
    def _averaged(self) -> Ints:
        """The states, evenly spread over the draws, that an average uses."""
        most = max(_FEWEST, _VISITS // len(self.tree.layout.count))
        return self._state_of(evenly_spaced(len(self.draws.latent["state"]), most))

    @cached_property
    def _averaged_states(self) -> Floats:
        chosen = np.unique(self._averaged)
        is_all = len(chosen) == self.states.shape[1]
        return self.states if is_all else self.states.take(chosen, axis=1)

    def _means(self, contexts: Ints, depth: int) -> tuple[Floats, Floats]:
        """The means [context, to_state] of `_rows`, and the share of each that is the top prior."""
        tree, states = self.tree, self._averaged_states
        nodes = [tree.nodes(level, tree.keys_at(level, contexts)) for level in range(depth)]
        paths = np.column_stack(nodes)
        # A context that never occurs has the mean of its deepest ancestor that does.
        _, first, place = np.unique(paths.max(axis=1), return_index=True, return_inverse=True)
        paths = paths[first]
        own, share = np.zeros((len(paths), self.space.n_to)), np.empty(len(paths))
        arrays = (tree.layout, tree.target, tree.column, states, self.depth)
        thread_map(
            lambda part: mean_rows(*arrays, paths[part], own[part], share[part]),
            blocks(len(paths), depth * states.shape[1]),
        )
        base = normalised(self.top_prior.at(contexts))
        return own[place] + share[place, None] * base, share[place]

    def mean_probs(self, contexts: Ints) -> Floats:
        return self._means(contexts, self.depth)[0]

    def prior_share(self, contexts: Ints) -> Floats:
        """What a row borrows from its parents is data; only the top rows' prior counts here."""
        return self._means(contexts, self.depth)[1] * (self.top_prior.n_allowed(contexts) > 1)

    def log_predictive(self, cells: Cells) -> Floats:
        return self._log_means(cells)

    @cached_property
    def pointwise(self) -> Pointwise:
        if self.counts.is_weighted:
            return super().pointwise
        tree, counts, n = self.tree, self.counts, len(self._averaged)
        parts = np.array_split(self._averaged, 4)
        rngs = np.random.default_rng(self.draws.seed).spawn(len(parts))
        # Taken about a value near their mean, the squares lose no digits.
        near = np.log(counts.count / counts.totals[counts.row])
        sums = thread_map(
            lambda job: criteria_sums(job[0], tree.layout, tree.latent, self.states, job[1], near),
            zip(rngs, parts, strict=True),
        )
        inverse, first, second = np.sum(sums, axis=0) / n
        variance = (second - first**2) * n / max(1, n - 1)
        lppd = self.log_predictive(Cells.of(counts))
        return Pointwise(-np.log(inverse), lppd, variance, np.full(len(lppd), nan))

    def stored_variables(self) -> Variables:
        return self._strengths() | super().stored_variables()

    def _strengths(self) -> Variables:
        return self.estimator.strengths(self.draws.latent["monitored"][:, : self.depth])

    def variables(self) -> Variables:
        leaves: Variables = {}
        if self._can_show(self.counts):
            leaves["transition"] = (ROW_DIMS, every_fitted_row(self))
        return leaves | self.stored_variables() | self._parent_rows(shown=True)

    def pymc_variables(self) -> Variables:
        return self.estimator.with_unmasked(self.variables() | self._parent_rows(shown=False))

    def _parent_rows(self, shown: bool) -> Variables:
        rows: Variables = {}
        for depth, level in enumerate(self.estimator.parents):
            if level.is_shown == shown and self._can_show(self.tree.levels[depth]):
                contexts = self.counts.contexts[self.tree.first_leaf(depth)]
                values = self._rows(contexts, np.arange(self.size), depth + 1)
                rows[level.name] = ((level.dim, "to_state"), values)
        return rows

    def _can_show(self, level: Counts) -> bool:
        return self.size * len(level.contexts) * self.space.n_to <= MAX_SHOWN

    def monitored(self) -> Floats:
        """The strengths and some inner rows. Given those, the leaf rows are independent draws."""
        return self.draws.latent["monitored"]

    def describe(self) -> list[str]:
        lines = []
        for name, (dims, draws) in self._strengths().items():
            title = " by ".join([f"median {name}" if self.shape else name, *dims])
            figures = (f"{float(f'{x:.3g}'):,g}" for x in np.median(draws, axis=0).ravel())
            lines.append(f"{title}: {'; '.join(figures)}")
        return lines
