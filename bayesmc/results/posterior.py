"""Posterior draws, with their checks and predictive criteria."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmc.arrays import Ints
from bayesmc.data.joining import combined
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import Windows
from bayesmc.inference.batch import Batch, Cells
from bayesmc.inference.convergence import Diagnostics
from bayesmc.inference.criteria import Elpd, Pointwise
from bayesmc.results.groups import group_difference
from bayesmc.results.questions import Questions
from bayesmc.results.views import ResultViews

if TYPE_CHECKING:
    from bayesmc.models.base import Model

# `idata` carries a term per draw and observation up to this many.
MAX_POINTWISE = 2 * 10**7


class Posterior(Questions, ResultViews):
    """Draws from a model's posterior. Made by `Model.sample`.

    Attributes
    ----------
    diagnostics
        `rhat_max`, `ess_min`, `divergences`, and the `problems` among them.

    Examples
    --------
    >>> import bayesmc as bmc
    >>> post = bmc.MC(1).sample(bmc.datasets.koeberg(), condition_on=14, random_seed=1)
    >>> round(post.loo().elpd, 2), post.converged
    (-425.19, True)
    """

    settings: dict[str, Any]
    diagnostics: Diagnostics

    def __init__(
        self,
        model: "Model",
        batch: Batch,
        settings: dict[str, Any],
        diagnostics: Diagnostics,
        data: Sequences | None = None,
    ) -> None:
        super().__init__(model, batch, data)
        vars(self).update(settings=settings, diagnostics=diagnostics)

    @property
    def converged(self) -> bool:
        return self.diagnostics.converged

    @cached_property
    def params(self) -> xr.Dataset:
        """The draws, labelled, with the dims chain and draw."""
        flat = self.model.dataset(self.batch)
        variables = {
            name: self.labelled(array.values, array.dims[1:])  # type: ignore[arg-type]
            for name, array in flat.items()
        }
        return xr.Dataset(variables, coords=flat.coords)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws as ArviZ takes them; with the pointwise log-likelihood while that is small.

        The observed `state` holds codes, as in `Model.to_pymc`: 0 is the first of `states`.
        """
        groups = {"posterior": self.params}
        if self.batch.stats:
            stats = {name: (("chain", "draw"), v) for name, v in self.batch.stats.items()}
            groups["sample_stats"] = xr.Dataset(stats, self.params[["chain", "draw"]].coords)
        weight = self.model.unit_weights(Cells.of(self.counts))
        if int(weight.sum()) * self.size <= MAX_POINTWISE:
            terms = np.concatenate(self.model.map_units(self.batch, Cells.of(self.counts), np.copy))
            if self.model.unit == "transition":
                order = self._cell_of_each_observation()
                terms = terms[order]
                observed = ("observation", self.counts.target[order].astype(int))
                groups["observed_data"] = xr.Dataset({"state": observed})
            groups["log_likelihood"] = xr.Dataset(
                {"state": self.labelled(terms.T, ("observation",))}
            )
        return xr.DataTree.from_dict(groups)

    def _cell_of_each_observation(self) -> Ints:
        """In the data's order where that is known, since ArviZ pairs observations by position."""
        counts = self.counts
        if self.data is not None:
            keys = self.settings.get("scored_keys", counts.keys)
            data = self.data.expanded()
            _, contexts, targets = Windows(data, tuple(keys), counts.condition_on).scored()
            if len(targets) == counts.n_obs:
                own = contexts[:, [list(keys).index(key) for key in counts.keys]]
                return counts.find_cells(counts.find(own), targets)
        return np.repeat(np.arange(len(counts.count)), counts.count)

    def summary(self, **kwargs: Any) -> pd.DataFrame:
        """ArviZ's summary of the parameters; keywords go to `arviz.summary`."""
        from arviz_stats import summary

        with np.errstate(invalid="ignore", divide="ignore"):
            return summary(self.params, **{"round_to": "none"} | kwargs)

    @cached_property
    def pointwise(self) -> Pointwise:
        return self.model.pointwise(self.batch)

    def loo(self) -> Elpd:
        """Leave-one-out cross-validation: exact for MC, else Pareto-smoothed importance sampling.

        It leaves out one transition, or for a mixture one sequence.
        """
        return self._criterion("loo")

    def waic(self) -> Elpd:
        """The widely applicable information criterion, on the same scale as `loo`."""
        return self._criterion("waic")

    def _criterion(self, kind: str) -> Elpd:
        weight = self.model.unit_weights(Cells.of(self.counts))
        return Elpd.of(kind, self.pointwise, weight, self.model.unit)

    def group_difference(
        self, a: Any, b: Any, *, history: Any = None, prob: float = 0.89
    ) -> pd.DataFrame:
        """P(next state) in group `a` less that in group `b`, with intervals of probability `prob`.

        There is a row per context and next state; `history` picks one context.
        """
        return group_difference(self, a, b, history=history, prob=prob)

    def update(self, new_data: Any, *, progressbar: bool = True) -> "Posterior":
        """The posterior given the old and new data together, taken as separate sequences."""
        settings = {k: v for k, v in self.settings.items() if k != "scored_keys"}
        both = combined(self.counts, new_data, self.counts)
        post = self.model.sample(both, progressbar=progressbar, **settings)
        known = None if self.data is None else combined(self.data, new_data, self.counts)
        return post.with_data(known if isinstance(known, Sequences) else None)

    def with_data(self, data: Sequences | None, **settings: Any) -> "Posterior":
        """The same draws, knowing the sequences that their counts came from."""
        made = Posterior(self.model, self.batch, self.settings | settings, self.diagnostics, data)
        if "pointwise" in vars(self):
            vars(made).update(pointwise=self.pointwise)
        return made

    def __repr__(self) -> str:
        chains, draws = self.shape
        checks = self.diagnostics
        if self.method == "exact":
            status = "independent draws from the exact posterior"
        elif self.converged:
            status = (
                f"converged: R-hat {checks.rhat_max:.3f}, {checks.ess_min:,.0f} effective draws, "
                "no divergences"
            )
        else:
            status = f"NOT CONVERGED: {'; '.join(checks.problems)}"
        head = f"{self.model.name}: {chains} × {draws:,} draws given {self.n_obs:,} transitions"
        return "\n".join([head, f"  {status}", *self.model.describe(self.batch)])
