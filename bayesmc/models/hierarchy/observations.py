"""The data of a hierarchy, as its PyMC model needs them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pymc as pm
import pytensor.tensor as pt

from bayesmc.arrays import Bools, Ints, check_size
from bayesmc.models.observations import Observations


class Rows(NamedTuple):
    """The rows of one level. Arrays have an entry per row."""

    name: str
    dims: tuple[str, str]
    allowed: Bools | None
    first_leaf: Ints
    parent: Ints  # a row of the level above


class TreeObservations(Observations):
    """Adds `levels`, from the top down to the leaves, and whether it `learns_concentration`."""

    def __init__(self, estimator: Any, observed: Callable[[], Ints] | None) -> None:
        tree = estimator.tree
        check_size(
            f"The rows of {estimator.model.name} in PyMC",
            int(tree.layout.first_node[-1]) * estimator.space.n_to,
            "sample and fit work without them; or try a lower order.",
        )
        super().__init__(estimator, observed)
        self.learns_concentration, self.levels = estimator.learns_concentration, []
        for depth, level in enumerate(estimator.levels):
            leaf = tree.first_leaf(depth)
            contexts = self.counts.contexts[leaf]
            parent = tree.rows_at(max(0, depth - 1), contexts)
            allowed = estimator.row_prior.allowed(contexts)
            self.levels.append(Rows(level.name, (level.dim, "to_state"), allowed, leaf, parent))

    def _dims(self) -> list[str]:
        return super()._dims() + [level.dim for level in self.estimator.parents]

    def observe_integrated(self, prior: Any) -> None:
        """Add the likelihood of leaves that are Dirichlet(`prior`), with them integrated out."""
        counts, prior = self.counts, pt.as_tensor(prior)
        own, total = prior[counts.row, counts.target.astype(int)], prior.sum(axis=1)
        cells = pt.gammaln(own + counts.weight) - pt.gammaln(own)
        contexts = pt.gammaln(total + counts.totals) - pt.gammaln(total)
        pm.Potential("state", cells.sum() - contexts.sum())
