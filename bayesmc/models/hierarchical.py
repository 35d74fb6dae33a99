"""What the models with learned priors share: a tree of Dirichlet rows above an MC's rows."""

from dataclasses import dataclass
from math import log, nan
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bayesmc.arrays import BLOCK, Floats, Ints
from bayesmc.data.counts import Counts, sequences_or_counts
from bayesmc.data.windows import Key
from bayesmc.errors import InputError
from bayesmc.inference.batch import Batch, Cells, Draws, Sampling, Values
from bayesmc.inference.criteria import Pointwise
from bayesmc.inference.hierarchy import Tree
from bayesmc.models.base import Model
from bayesmc.models.mc import MC

if TYPE_CHECKING:
    import pymc as pm

    from bayesmc.inference.hierarchy_rows import Seating

# The leaf cells times the levels.
MAX_CELLS = 3 * 10**7
# `params` holds the rows while they are at most this many numbers.
MAX_SHOWN = 2 * 10**7


class Level(NamedTuple):
    """One level of rows: its variable, the dim of its contexts, and their keys."""

    name: str
    dim: str
    keys: tuple[Key, ...]


@dataclass(frozen=True, repr=False)
class Hierarchical(MC):
    """A family declares `parents`, and `strength_dims` if it has several strengths.

    `concentration` is the prior of the top rows. Each lower level has a learned strength.
    """

    estimate_name: ClassVar[str] = "posterior mean at the strengths that the evidence prefers"
    fit_methods: ClassVar[tuple[str, ...]] = ("auto",)
    sample_methods: ClassVar[tuple[str, ...]] = ("gibbs", "nuts")
    strength_dims: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learns_concentration and self.concentration != "learn":
            raise InputError(
                f'concentration must be a number, an array or "learn", not {self.concentration!r}.'
            )

    @property
    def parents(self) -> list[Level]:
        """The levels above `transition`, from the top."""
        raise NotImplementedError

    @property
    def levels(self) -> list[Level]:
        return [*self.parents, Level("transition", "context", self.keys)]

    @property
    def learns_concentration(self) -> bool:
        return isinstance(self.concentration, str)

    def _concentration(self, counts: Counts, contexts: Ints) -> Floats:
        if self.learns_concentration:
            return np.ones((1, counts.space.n_to))
        return super()._concentration(counts, contexts)

    def check(self, counts: Counts) -> None:
        super().check(counts)
        if (size := len(counts.count) * len(self.levels)) > MAX_CELLS:
            raise InputError(
                f"{self.name} is too large to hold for these data: its levels have up to {size:,} "
                f"cells, and the limit is {MAX_CELLS:,}. Try a lower order, or MC."
            )

    def tree(self, counts: Counts) -> Tree:
        """The prior medians of the strengths are those of flat rows."""
        base, mass, _ = self.cell_prior(counts, Cells.of(counts))
        centre = np.full(len(self.levels), log(counts.space.n_to))
        centre[0] = 0 if self.learns_concentration else nan
        return Tree.of(counts, [level.keys for level in self.levels], base, mass, centre)

    def _seating(self, batch: Batch) -> "Seating":
        """Built once per batch. The batch of a shorter history has no values, so it is fitted."""
        from bayesmc.inference.hierarchy_rows import Seating
        from bayesmc.inference.hierarchy_sampling import estimate

        if "seating" not in vars(batch):
            tree = self.tree(batch.counts)
            vars(batch)["seating"] = Seating(tree, batch.values or estimate(tree), batch.seed)
        return vars(batch)["seating"]

    def why_no_fit(self) -> None:
        return None

    def estimate(self, counts: Counts, method: str, **options: Any) -> Batch:
        if options:
            return super().estimate(counts, method, **options)
        batch = Batch(counts, method)
        batch.values.update(self._seating(batch).values)
        return batch

    def draw(self, counts: Counts, method: str, sampling: Sampling) -> Batch:
        from bayesmc.inference.hierarchy_rows import Seating
        from bayesmc.inference.hierarchy_sampling import gibbs

        tree = self.tree(counts)
        if method == "nuts":
            from bayesmc.models.hierarchical_graph import nuts

            values, stats = nuts(self, tree, sampling)
        else:
            values, stats = gibbs(self.name, tree, sampling), {}
        shape = (sampling.chains, sampling.draws)
        batch = Batch(counts, method, shape, values, stats, sampling.seed)
        vars(batch)["seating"] = Seating(tree, values, batch.seed)
        return batch

    def _rows(self, batch: Batch, contexts: Ints, draws: Draws, logs: bool) -> Floats:
        return self._level_rows(batch, contexts, draws, len(self.levels), logs)

    def _level_rows(
        self, batch: Batch, contexts: Ints, draws: Draws, depth: int, logs: bool = False
    ) -> Floats:
        seating, numbers = self._seating(batch), np.arange(batch.size)[draws]
        base = self.prior(batch.counts, contexts)
        if batch.shape:
            return seating.rows(contexts, base, numbers, depth, logs)
        rows = np.repeat(seating.means(contexts, base, depth)[0][None], len(numbers), axis=0)
        with np.errstate(divide="ignore"):
            return np.log(rows) if logs else rows

    def _means(self, batch: Batch, contexts: Ints) -> tuple[Floats, Floats]:
        base = self.prior(batch.counts, contexts)
        return self._seating(batch).means(contexts, base, len(self.levels))

    def mean_rows(self, batch: Batch, contexts: Ints) -> Floats:
        return self._means(batch, contexts)[0]

    def prior_share(self, batch: Batch, contexts: Ints) -> Floats:
        """What a row borrows from its parents is data; only the top rows' prior counts here."""
        share, allowed = self._means(batch, contexts)[1], self.allowed(batch.counts, contexts)
        return share if allowed is None else share * (allowed.sum(axis=1) > 1)

    def log_means(self, batch: Batch, cells: Cells) -> Floats:
        parts = cells.split(BLOCK // batch.counts.space.n_to)
        means = [self.mean_rows(batch, part.contexts)[part.row, part.target] for part in parts]
        with np.errstate(divide="ignore"):
            return np.log(np.concatenate(means))

    def pointwise(self, batch: Batch) -> Pointwise:
        """The rows are integrated out of LOO's weights, which leaves no tail to smooth."""
        loo, variance = self._seating(batch).criteria()
        lppd = self.log_means(batch, Cells.of(batch.counts))
        return Pointwise(loo, lppd, variance, np.full(len(loo), nan))

    def strengths(self, strength: Floats) -> dict[str, tuple[tuple[str, ...], Floats]]:
        """The learned part of `strength` [draw, level], by name and with its dims."""
        named: dict[str, tuple[tuple[str, ...], Floats]] = {}
        if self.learns_concentration:
            named["concentration"] = ((), strength[:, 0])
        if self.parents:
            lower = strength[:, 1:] if self.strength_dims else strength[:, 1]
            named["strength"] = (self.strength_dims, lower)
        return named

    def variables(self, batch: Batch) -> dict[str, tuple[tuple[str, ...], Floats]]:
        named = self.strengths(self._seating(batch).strength)
        shown = self._shows(batch, len(batch.counts.contexts))
        return super().variables(batch) | named if shown else named

    def _shows(self, batch: Batch, n_rows: int) -> bool:
        return batch.size * n_rows * batch.counts.space.n_to <= MAX_SHOWN

    def watched(self, batch: Batch) -> Floats:
        """The strengths and some inner rows. Given those, the leaf rows are independent draws."""
        return batch.values["watched"]

    def n_params(self, batch: Batch, convention: str) -> None:
        return None

    def log_prior(self, batch: Batch) -> float:
        """The estimate is no mode, so it has no density to compare."""
        return nan

    def describe(self, batch: Batch) -> list[str]:
        lines = []
        for name, (dims, draws) in self.strengths(self._seating(batch).strength).items():
            label = "median " * bool(batch.shape) + name + "".join(f" by {dim}" for dim in dims)
            figures = (f"{float(f'{x:.3g}'):,g}" for x in np.median(draws, axis=0).ravel())
            lines.append(f"  {label}: {'; '.join(figures)}")
        return lines

    def log_evidence(self, data: Any, *, condition_on: int | None = None) -> float:
        """The log marginal likelihood, with a learned concentration integrated out."""
        from bayesmc.inference.hierarchy_sampling import log_occam_factor

        if self.parents:
            raise InputError(
                f"The evidence of {self.name} has no closed form. Use compare, which ranks by LOO."
            )
        if not self.learns_concentration:
            return super().log_evidence(data, condition_on=condition_on)
        counts = self.count(data, condition_on)
        best, factor = log_occam_factor(self.tree(counts))
        settings: dict[str, Any] = self.settings | {"concentration": best}
        return MC(lags=self.lags, **settings).log_evidence(counts) + factor

    def shorter(self, lags: tuple[int, ...]) -> Model:
        concentration = 1.0 if isinstance(self.concentration, tuple) else self.concentration
        zeros: dict[str, Any] = {} if 1 in lags else {"absorbing": (), "forbidden": ()}
        return self.replace(lags=lags, concentration=concentration, **zeros)

    def initvals(self, data: Any, *, condition_on: int | None = None) -> Values:
        """The strengths of `fit`, for `pm.sample(initvals=...)` on the model of `to_pymc`."""
        strength = self._seating(Batch(self.count(data, condition_on), "auto")).strength
        return {name: draws[0] for name, (_, draws) in self.strengths(strength).items()}

    def to_pymc(
        self, data: Any, *, condition_on: int | None = None, counts: bool = False
    ) -> "pm.Model":
        """The whole hierarchy as a PyMC model, with a Categorical term per scored position.

        With `counts=True` the rows of `transition` are integrated out.
        """
        from bayesmc.models.hierarchical_graph import per_observation

        data = sequences_or_counts(data)
        table = self.count(data, condition_on)
        return self.pymc_on_counts(table) if counts else per_observation(self, data, table)

    def pymc_on_counts(self, counts: Counts) -> "pm.Model":
        from bayesmc.models.hierarchical_graph import on_counts

        return on_counts(self, self.tree(counts))
