"""Posterior draws, with their checks and predictive criteria."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmc.arrays import Floats, Ints
from bayesmc.data.cells import Cells, observed_cells
from bayesmc.data.joining import combine
from bayesmc.data.sequences import Sequences
from bayesmc.errors import InputError
from bayesmc.inference.convergence import Diagnostics
from bayesmc.inference.criteria import Elpd, summed_elpd
from bayesmc.results.datasets import fits_pointwise, inference_data
from bayesmc.results.differences import group_difference
from bayesmc.results.result import Result
from bayesmc.results.sandwich import Sandwich, tails

if TYPE_CHECKING:
    import pymc as pm

# The `method` of draws that `Model.from_idata` took from a user's own PyMC model.
EXTERNAL = "external"


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result):
    """Draws from a model's posterior. Made by `Model.sample` and `Model.from_idata`.

    Parameters
    ----------
    predictor
        The model bound to its counts and draws, on integer codes.
    settings
        The keywords of `Model.sample` that made it, with the seed that was used.
    data
        The fitted sequences, unless only counts were given.
    source
        The file that the data were read from, and how, for the report.
    diagnostics
        `rhat_max`, `ess_min`, `divergences`, and the `problems` among them.

    Examples
    --------
    >>> post = bmc.MC(1).sample(bmc.datasets.koeberg(), condition_on=14, random_seed=1)
    >>> round(post.loo().elpd, 1), post.converged
    (-425.3, True)
    """

    diagnostics: Diagnostics = field(kw_only=True)

    @property
    def converged(self) -> bool:
        """Whether the draws pass every check."""
        return self.diagnostics.converged

    @property
    def prior(self) -> str:
        """The prior that was used, in words."""
        predictor = self.predictor
        return predictor.estimator.describe_prior() if predictor.draws.prior_known else "your own"

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws as ArviZ and PyMC take them; with the log-likelihood while that is small.

        The observed `state` holds codes, where 0 is the first of `states`. Labels are text unless
        they are all numbers of one type.
        """
        observed = self._observed() if fits_pointwise(self.predictor) else None
        return inference_data(self.predictor, observed)

    @cached_property
    def _sandwich(self) -> Sandwich:
        """What widens the intervals, so that they allow for variation between sequences."""
        return Sandwich(self.predictor, self.data, self.settings.get("scored_keys"))

    def _interval(self, draws: Floats, prob: float) -> dict[str, Floats]:
        lower, upper = np.quantile(self._sandwich.widened(draws, prob), tails(prob), axis=0)
        return {"lower": lower, "upper": upper}

    def _observed(self) -> Ints:
        # A comparison scores only the positions that all its models can, under all their keys.
        return observed_cells(self.counts, self.data, self.settings.get("scored_keys"))

    def to_pymc(self, *, counts: bool = False) -> "pm.Model":
        """The PyMC model that was sampled, on the same observations.

        Parameters
        ----------
        counts
            As for `Model.to_pymc`.

        Returns
        -------
        pymc.Model
            Ready for `pm.sample_posterior_predictive(post.idata, model=...)`.

        Examples
        --------
        >>> bmc.MTD(2).sample(bmc.datasets.koeberg(), random_seed=1).to_pymc().free_RVs
        [transition, weights]
        """
        self._check_own_prior("to_pymc")
        return self.predictor.estimator.to_pymc(None if counts else self._observed)

    def summary(self, **kwargs: Any) -> pd.DataFrame:
        """Summarise the parameters, as ArviZ does.

        Parameters
        ----------
        **kwargs
            For `arviz.summary`.

        Returns
        -------
        pandas.DataFrame
            A row per entry of each parameter, unrounded.

        Examples
        --------
        >>> bmc.MC(0).sample("aab", random_seed=1).summary()["mean"].round(1).tolist()
        [0.6, 0.4]
        """
        from arviz_stats import summary

        with np.errstate(invalid="ignore", divide="ignore"):
            return summary(self.params, **{"round_to": "none"} | kwargs)

    def loo(self) -> Elpd:
        """Leave-one-out cross-validation: exact for MC, else Pareto-smoothed importance sampling.

        It leaves out one transition, or for a mixture one sequence.

        Returns
        -------
        Elpd
            `elpd`, its standard error `se`, and the effective number of parameters `p`.

        Examples
        --------
        >>> bmc.MC(1, concentration=1).sample("aababb").loo()
        elpd_loo -4.97 (se 0.67), p_loo 1.65, over 5 transitions
        """
        return self._criterion("loo")

    def waic(self) -> Elpd:
        """The widely applicable information criterion, on the same scale as `loo`.

        Returns
        -------
        Elpd
            As for `loo`.

        Examples
        --------
        >>> round(bmc.MC(1, concentration=1).sample("aababb").waic().elpd, 2)
        -4.82
        """
        return self._criterion("waic")

    def _criterion(self, kind: str) -> Elpd:
        weight = self.predictor.unit_counts(Cells.of(self.counts))
        return summed_elpd(kind, self.predictor.pointwise, weight, self.model.unit)

    def group_difference(
        self, a: Any, b: Any, *, history: Any = None, prob: float = 0.9
    ) -> pd.DataFrame:
        """The next-state probabilities of one group less those of another, with intervals.

        Columns that the groups leave open are averaged over, as they occur after each context. A
        mixture's probabilities are averaged over its components by who is in each context. With 10
        or more sequences, the intervals allow for variation between them.

        Parameters
        ----------
        a, b
            Each a group's label. With several columns, a tuple in their order, or a dict of some.
        history
            One history, oldest first. By default, every context that occurs in either group.
        prob
            The probability in each equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            A row per context and next state: the difference's `mean`, `sd`, `lower` and `upper`,
            the probability `p_greater` that it is above 0, and the counts `n_a` and `n_b`.

        Examples
        --------
        >>> data = [list("aaaab" * 20), list("ab" * 50)]
        >>> post = bmc.MC(1, by="sequence").sample(data, random_seed=1)
        >>> row = post.group_difference(0, 1).loc["a", "a"]
        >>> round(float(row["mean"]), 1), bool(row["lower"] > 0)
        (0.7, True)
        """
        return group_difference(self._sandwich, a, b, history, prob)

    def update(self, new_data: Any, *, progressbar: bool = True) -> "Posterior":
        """Sample the posterior given the old and new data together, as separate sequences.

        Parameters
        ----------
        new_data
            Sequences or counts, which may hold new states.
        progressbar
            Show progress on a terminal.

        Returns
        -------
        Posterior
            From the same settings and seed.

        Examples
        --------
        >>> bmc.MC(1).sample("abab").update("abc").n_obs
        5
        """
        self._check_own_prior("update")
        settings = {k: v for k, v in self.settings.items() if k != "scored_keys"}
        settings |= {"condition_on": self.counts.condition_on, "progressbar": progressbar}
        post = self.model.sample(self._combined(new_data), **settings)
        data = None if self.data is None else combine(self.data, new_data, self.counts)
        return replace(post, data=data if isinstance(data, Sequences) else None)

    def _check_own_prior(self, question: str) -> None:
        if self.method == EXTERNAL:
            raise InputError(
                f"{question} needs the prior, and these draws come from your own PyMC model, which "
                "bayesmc does not hold. Use that model, or make it a family by subclassing Model."
            )

    def plot_trace(
        self, var_names: str | Iterable[str] | None = None, *, most: int = 6, ax: Any = None
    ) -> Any:
        """Draw ArviZ's trace plot.

        Parameters
        ----------
        var_names
            Which of `params` to show. By default the largest weights and the commonest transitions'
            probabilities, which every family identifies.
        most
            The most quantities to show.
        ax
            An axes for each; by default those of a new figure.

        Returns
        -------
        array of matplotlib.axes.Axes
            A panel per quantity.

        Examples
        --------
        >>> len(bmc.MC(1).sample("aababb", random_seed=1).plot_trace(most=2))
        2
        """
        from bayesmc.report.plots.checks import plot_sampler

        return plot_sampler("trace", self, var_names, most, ax)

    def plot_rank(
        self, var_names: str | Iterable[str] | None = None, *, most: int = 6, ax: Any = None
    ) -> Any:
        """Draw ArviZ's rank plot, which shows whether the chains agree.

        Parameters
        ----------
        var_names, most, ax
            As for `plot_trace`.

        Returns
        -------
        array of matplotlib.axes.Axes
            A panel per quantity.

        Examples
        --------
        >>> len(bmc.MC(1).sample("aababb", random_seed=1).plot_rank(most=2))
        2
        """
        from bayesmc.report.plots.checks import plot_sampler

        return plot_sampler("rank", self, var_names, most, ax)

    def __repr__(self) -> str:
        (chains, draws), checks = self.predictor.shape, self.diagnostics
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
        return "\n  ".join([head, status, f"prior: {self.prior}", *self.predictor.describe()])
