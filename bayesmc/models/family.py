"""What a family declares, and everything that follows from the declaration."""

from collections.abc import Callable
from dataclasses import dataclass
from math import lgamma
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from bayesmc.arrays import BLOCK, Floats, Ints, blocks, log, normalised
from bayesmc.data.counts import Counts
from bayesmc.data.states import label_index
from bayesmc.inference import criteria, formula
from bayesmc.inference.batch import ALL, Batch, Cells, Draws, Parameter, Values
from bayesmc.models.spec import Spec
from bayesmc.parallel import thread_map


@dataclass(frozen=True, repr=False)
class Family(Spec):
    """A family declares `parameters`, `link`, `table`, `n_params` and `modes`.

    The other methods follow from those, and a family overrides one where it has a closed form.
    """

    link: ClassVar[formula.Link]
    unit: ClassVar[str] = "transition"  # what the likelihood has a term for
    estimate_name: ClassVar[str] = "MAP"
    n_random_starts: ClassVar[int] = 1

    # The declaration.

    def parameters(self, counts: Counts) -> list[Parameter]:
        """The parameters and their priors."""
        raise NotImplementedError

    def table(self, xp: Any, params: Values) -> Any:
        """The formula: a table [..., lag, from_state, to_state] whose rows `link` combines.

        `xp` is NumPy or PyTensor, and parameters may have leading axes.
        """
        raise NotImplementedError

    def n_params(self, batch: Batch, convention: str) -> int | None:
        """The number of parameters under the "free" or "paper" convention."""
        raise NotImplementedError

    def modes(self, counts: Counts, extra: float = 0.0) -> list[tuple[float, Values]]:
        """Distinct local maxima, best first, each with its log density up to a constant.

        `extra` is added to every concentration.
        """
        raise NotImplementedError

    # What follows from it.

    def check(self, counts: Counts) -> None:
        """Refuse counts that this model cannot hold."""

    def why_no_fit(self) -> str | None:
        """Why `fit` has no answer, if it has none."""
        for name, value in self.settings.items():
            if name.endswith("concentration") and not isinstance(value, str) and np.min(value) < 1:
                return (
                    f"{self.name} has no MAP: with a {name} below 1 the density has no mode. "
                    "Use sample, or a concentration of 1 or more."
                )
        return None

    def why_no_posterior(self) -> str | None:
        """Why `sample` has no answer, if it has none."""
        return None

    def coords(self, counts: Counts) -> dict[str, Any]:
        """The labels along each dim."""
        return {
            "lag": list(self.lags),
            "from_state": label_index(counts.space.from_labels),
            "to_state": label_index(counts.space.to_labels),
        }

    def index(self, counts: Counts, contexts: Ints) -> Ints:
        """The table row that each term reads [context, term]."""
        return counts.space.from_index(contexts[:, ::-1])

    def user_tensor(self, counts: Counts, parameter: Parameter, tensor: Any) -> Any:
        """A tensor given to `logp`, in the parameter's own layout."""
        return tensor

    def batch(self, counts: Counts, method: str, values: Values, **more: Any) -> Batch:
        """A batch of `values` [draw, ...], with the structural zeros made exact."""
        for parameter in self.parameters(counts):
            if parameter.allowed is not None:
                kept = np.maximum(values[parameter.name], 1e-300) * parameter.allowed
                values = values | {parameter.name: normalised(kept)}
        return Batch(counts, method, values=values, **more)

    def lag_table(self, batch: Batch, draws: Draws = ALL) -> tuple[formula.Link, Floats] | None:
        return self.link, self._table(batch, draws)

    def _table(self, batch: Batch, draws: Draws) -> Floats:
        with np.errstate(divide="ignore"):
            return self.table(np, batch.at(draws))

    def component_weights(self, batch: Batch) -> Floats:
        return np.ones((batch.size, 1))

    def rows(self, batch: Batch, contexts: Ints, draws: Draws = ALL, component: int = 0) -> Floats:
        """P(next state) [draw, context, to_state]."""
        index = self.index(batch.counts, contexts)
        return np.exp(formula.log_rows(np, self.link, self._table(batch, draws), index))

    def mean_rows(self, batch: Batch, contexts: Ints) -> Floats:
        """P(next state) [context, to_state], averaged over draws."""
        table, index = self._table(batch, ALL), self.index(batch.counts, contexts)
        if self.link == "sum":
            table = table.mean(axis=0, keepdims=True)

        def mean(part: slice) -> Floats:
            return np.exp(formula.log_rows(np, self.link, table, index[part])).mean(axis=0)

        parts = thread_map(mean, blocks(len(index), len(table) * table.shape[-1]))
        return np.concatenate([np.zeros((0, table.shape[-1])), *parts])

    def prior_share(self, batch: Batch, contexts: Ints) -> Floats:
        """The share of each context's row that the prior supplies [context], roughly.

        It is the prior's share in the row of the most recent state. An estimate at a flat prior
        owes it nothing, unless that state was never left.
        """
        counts = batch.counts
        prior = self.parameters(counts)[0].concentration - (not batch.shape)
        mass = prior.sum(axis=-1).reshape(-1, counts.space.n_from)[0]
        seen = np.bincount(self.index(counts, counts.contexts)[:, 0], counts.totals, len(mass))
        share = np.divide(mass, mass + seen, out=np.ones_like(mass), where=seen > 0)
        return share[self.index(counts, contexts)[:, 0]]

    def unit_weights(self, cells: Cells) -> Ints:
        """How often each unit of the likelihood occurs [unit]."""
        return cells.weight

    def map_units[R](self, batch: Batch, cells: Cells, function: Callable[[Floats], R]) -> list[R]:
        """`function` of the log-likelihoods [unit, draw], a block of units at a time."""
        table = np.ascontiguousarray(np.moveaxis(self._table(batch, ALL), 0, -1))
        per_context = len(cells.row) / len(cells.contexts) if self.link == "sum" else table.shape[2]

        def apply(part: Cells) -> R:
            index = self.index(batch.counts, part.contexts)
            return function(formula.log_cells(self.link, table, index, part.row, part.target))

        return thread_map(apply, cells.split(int(BLOCK / 4 / per_context / batch.size)))

    def log_means(self, batch: Batch, cells: Cells) -> Floats:
        """The log of each unit's probability, averaged over draws [unit]."""
        return np.concatenate(self.map_units(batch, cells, criteria.log_mean))

    def log_predictive(self, batch: Batch, cells: Cells) -> float:
        return float(self.unit_weights(cells) @ self.log_means(batch, cells))

    def pointwise(self, batch: Batch) -> criteria.Pointwise:
        """The terms of LOO and WAIC for the fitted units."""
        parts = self.map_units(batch, Cells.of(batch.counts), criteria.pointwise)
        return criteria.Pointwise.joined(parts)

    def pointwise_by_sequence(self, batch: Batch, shares: Any) -> criteria.Pointwise | None:
        """The same for whole sequences, where a closed form exists.

        `shares` is a sparse matrix [sequence, cell] of each sequence's counts.
        """
        return None

    def variables(self, batch: Batch) -> dict[str, tuple[tuple[str, ...], Floats]]:
        """What a result shows: each name's dims and values [draw, *dims]."""
        return {p.name: (p.dims, batch.values[p.name]) for p in self.parameters(batch.counts)}

    def dataset(self, batch: Batch) -> xr.Dataset:
        variables = self.variables(batch)
        used = {dim for dims, _ in variables.values() for dim in dims}
        return xr.Dataset(
            {name: (("draw", *dims), values) for name, (dims, values) in variables.items()},
            {dim: labels for dim, labels in self.coords(batch.counts).items() if dim in used},
        )

    def watched(self, batch: Batch) -> Floats:
        """The quantities on which convergence is judged [draw, quantity]."""
        return np.hstack([values.reshape(batch.size, -1) for values in batch.values.values()])

    def log_prior(self, batch: Batch) -> float:
        """The log prior density of an estimate, on the simplex of each row's allowed entries."""
        variables, total = self.variables(batch), 0.0
        log_gamma = np.vectorize(lgamma, otypes=[float])
        for name, _, prior, allowed in self.parameters(batch.counts):
            prior = prior if allowed is None else prior * allowed
            shaped = (prior > 0) & (prior != 1)
            total += (prior[shaped] - 1) @ log(variables[name][1][0][shaped])
            total += log_gamma(prior.sum(axis=-1)).sum() - log_gamma(prior[shaped]).sum()
        return float(total)

    def describe(self, batch: Batch) -> list[str]:
        """Lines that a printed result adds."""
        return []
