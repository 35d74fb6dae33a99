"""How a model with a learned prior is fitted and sampled."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from math import log, nan
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesmc.arrays import Bools, Floats
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.data.windows import Key
from bayesmc.errors import InputError
from bayesmc.inference.draws import Draws, Sampling, Values
from bayesmc.models.estimator import Estimator, Observed
from bayesmc.models.hierarchy.tree import Tree
from bayesmc.models.row_predictors import StoredRowsPredictor
from bayesmc.results.predictor import Predictor, Variables

if TYPE_CHECKING:
    from bayesmc.models.observations import Observations

# The leaf cells times the levels.
MAX_CELLS = 3 * 10**7
# The parameters in parent rows.
MAX_NUTS = 2000


class Level(NamedTuple):
    """One level of rows: its variable, the dim and keys of its contexts, and if `params` has it."""

    name: str
    dim: str
    keys: tuple[Key, ...]
    is_shown: bool = True


class HierarchyEstimator(Estimator):
    """`concentration` is the prior of the top rows, and each lower level has a learned strength.

    `parent_levels` gives the levels above `transition` for any lags, from the top. Modules that
    compile loops are imported where they are used.
    """

    fit_methods = {"auto": ()}
    sample_methods: tuple[str, ...] = ("gibbs", "nuts")

    def __init__(
        self,
        model: Any,
        counts: Counts,
        parent_levels: Callable[[tuple[int, ...]], list[Level]],
        strength_per_lag: bool = False,
    ) -> None:
        super().__init__(model, counts)
        self.parent_levels, self.strength_per_lag = parent_levels, strength_per_lag
        self.parents = parent_levels(counts.lags)
        self.levels = [*self.parents, Level("transition", "context", counts.keys)]
        # The data outweigh a flat prior on one top row, but need not on a row for each context.
        self.learns_concentration = model.concentration == "learn" or (
            model.concentration is None and bool(self.levels[0].keys)
        )
        if counts.is_weighted:
            # Only whole observations can be seated, so the rows are drawn given the `estimate`.
            self.sample_methods = ("exact",)

    @cached_property
    def tree(self) -> Tree:
        """The prior medians of the strengths are those of flat rows."""
        base, mass = self.row_prior.at_cells(Cells.of(self.counts))
        centre = np.full(len(self.levels), log(self.space.n_to))
        centre[0] = 0 if self.learns_concentration else nan
        return Tree.of(self.counts, [level.keys for level in self.levels], base, mass, centre)

    @cached_property
    def allowed(self) -> Bools | None:
        return self.row_prior.allowed(self.counts.contexts)

    def coords(self, dims: Iterable[str]) -> dict[str, Any]:
        coords = super().coords(dims := list(dims))
        for level, counts in zip(self.parents, self.tree.levels, strict=False):
            if level.dim in dims:
                coords[level.dim] = counts.context_labels()
        if self.strength_per_lag and "lag" in coords:
            coords["lag"] = coords["lag"][len(self.counts.lags) - len(self.parents) :]
        return coords

    def strengths(self, strength: Floats) -> Variables:
        """The learned part of `strength` [draw, level], by name."""
        named: Variables = {}
        if self.learns_concentration:
            named["concentration"] = ((), strength[:, 0])
        if self.parents and self.strength_per_lag:
            named["strength"] = (("lag",), strength[:, 1:])
        elif self.parents:
            named["strength"] = ((), strength[:, 1])
        return named

    def check(self) -> None:
        self.row_prior.at(self.counts.contexts[:1])
        if (size := len(self.counts.count) * len(self.levels)) > MAX_CELLS:
            raise InputError(
                f"{self.model.name} is too large to hold for these data: its levels have up to "
                f"{size:,} cells, and the limit is {MAX_CELLS:,}. Try a lower order, or MC."
            )

    def describe_prior(self) -> str:
        if self.counts.is_weighted:
            return "Dirichlet rows, at the strengths that the evidence prefers"
        return "Dirichlet rows, whose prior is learned with them"

    def why_no_fit(self) -> str | None:
        if self.knows_prior:
            return None
        return f"{self.model.name} has no MAP, since a hierarchy has no mode. Use sample."

    def estimate(self, method: str, **options: Any) -> Draws:
        from bayesmc.models.hierarchy.strengths import estimate

        return Draws(method, latent=estimate(self.tree))

    def check_sampling(self, method: str, sampling: Sampling) -> None:
        from bayesmc.models.hierarchy.gibbs import check_work

        name, size = self.model.name, int(self.tree.layout.first_node[-2]) * self.space.n_to
        if method == "gibbs":
            check_work(name, self.tree, sampling)
        elif method == "exact":
            return
        elif size > MAX_NUTS:
            raise InputError(
                f"{name} has {size:,} parameters in its parent rows, and NUTS takes at most "
                f"{MAX_NUTS:,}. Leave out method=: the Gibbs sampler draws from the same posterior."
            )
        elif not (self.parents or self.learns_concentration):
            raise InputError(f"{name} leaves NUTS nothing to draw. Leave out method=.")

    def draw(self, method: str, sampling: Sampling) -> Draws:
        from bayesmc.models.hierarchy.gibbs import gibbs

        if method == "nuts":
            return super().draw(method, sampling)
        if method == "gibbs":
            latent = gibbs(self.model.name, self.tree, sampling)
        else:
            latent = self.estimate(method).latent
            for name in ("state", "monitored"):
                latent[name] = latent[name].repeat(sampling.chains * sampling.draws, axis=0)
        return Draws(method, sampling.shape, seed=sampling.seed, latent=latent)

    def needed_draws(self) -> dict[str, tuple[str, ...]]:
        """All that lies above the leaves, which follow from it and the counts."""
        strengths = self.strengths(np.ones((1, len(self.levels))))
        rows = {level.name: (level.dim, "to_state") for level in self.parents}
        return {name: dims for name, (dims, _) in strengths.items()} | rows

    def adopt(self, draws: Draws) -> Draws:
        from bayesmc.models.hierarchy.gibbs import seat_customers

        if self.needed_draws().keys() - draws.values:  # A subclass has only the leaves in common.
            return super().adopt(draws)
        if self.counts.is_weighted:
            raise InputError("Your own draws of a hierarchy cannot be taken with survey weights.")
        values, strength = dict(draws.values), np.ones((draws.size, len(self.levels)))
        for name, (_, columns) in self.strengths(strength).items():
            columns[:] = values.pop(name)
        cells = [
            values.pop(parent.name)[:, level.row, level.target]
            for parent, level in zip(self.parents, self.tree.levels, strict=False)
        ]
        rows = np.hstack([np.empty((draws.size, 0)), *cells])[:, self.tree.latent]
        values.pop("transition", None)
        dims = {name: dims for name, dims in draws.dims.items() if name in values}
        latent = seat_customers(self.tree, strength, rows, draws.seed)
        return replace(draws, values=values, dims=dims, latent=latent)

    def predictor(self, draws: Draws) -> Predictor:
        from bayesmc.models.hierarchy.predictor import HierarchyPredictor

        is_leaves = "transition" in draws.values
        return StoredRowsPredictor(self, draws) if is_leaves else HierarchyPredictor(self, draws)

    def shorter_predictor(self, counts: Counts, draws: Draws) -> Predictor:
        shorter = HierarchyEstimator(self.model, counts, self.parent_levels, self.strength_per_lag)
        return shorter.predictor(replace(draws, latent=shorter.estimate("auto").latent))

    def observations(self, observed: Observed) -> "Observations":
        from bayesmc.models.hierarchy.observations import TreeObservations

        return TreeObservations(self, observed)

    def initvals(self) -> Values:
        """The strengths of `fit`."""
        strength = self.estimate("auto").latent["monitored"]
        return {name: values[0] for name, (_, values) in self.strengths(strength).items()}

    def log_posterior(self, predictor: Predictor, log_likelihood: float) -> float:
        """The estimate is no mode, so it has no density to compare."""
        return nan

    def n_params(self, predictor: Predictor, convention: str) -> None:
        return None

    def log_evidence(self) -> float:
        from bayesmc.inference import conjugate
        from bayesmc.models.hierarchy.strengths import log_occam_factor

        if self.parents or not self.knows_prior:
            return super().log_evidence()
        best, factor = log_occam_factor(self.tree) if self.learns_concentration else (1, 0)
        own, total = self.row_prior.at_cells(Cells.of(self.counts))
        return conjugate.log_evidence(Cells.of(self.counts), best * own, best * total) + factor
