"""A point estimate with its likelihood and criteria."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, nan
from typing import TYPE_CHECKING, Any, Self

from bayesmc.arrays import Floats
from bayesmc.data.cells import Cells
from bayesmc.data.sequences import Sequences
from bayesmc.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A model at its MAP, which under flat priors is the maximum-likelihood estimate.

    Made by `Model.fit`. A model with a learned prior has no mode: its fit holds posterior-mean
    rows, as `estimate` says, and has no parameter count, AIC or BIC.

    Parameters
    ----------
    predictor
        The model bound to its counts and parameters, on integer codes.
    settings
        The keywords of `Model.fit` that made it.
    data
        Of an HMM or a mixture, the sequences. Any other fit keeps only counts.
    source
        The file that the data were read from, and how, for the report.

    Examples
    --------
    >>> fit = bmc.MTD(2).fit(bmc.datasets.koeberg(), condition_on=14)
    >>> round(fit.log_likelihood, 1), fit.n_obs, fit.n_params
    (-393.4, 730, 13)
    >>> fit.params["weights"].round(2).values
    array([0.76, 0.24])
    """

    @property
    def estimate(self) -> str:
        """What kind of estimate this is."""
        return self.predictor.estimate_name

    @cached_property
    def log_likelihood(self) -> float:
        """The log-likelihood, conditional on how each sequence opens."""
        return self.predictor.total_log_predictive(Cells.of(self.counts))

    @cached_property
    def log_posterior(self) -> float:
        """The log-likelihood plus the log prior density, with no Jacobian."""
        return self.predictor.estimator.log_posterior(self.predictor, self.log_likelihood)

    @cached_property
    def n_params(self) -> int | None:
        """The number of parameters, as `parameter_count` counts them."""
        return self.predictor.estimator.n_params(self.predictor, self.settings["parameter_count"])

    @property
    def aic(self) -> float:
        """Akaike's information criterion; lower is better."""
        return self._penalised(2)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion; lower is better."""
        return self._penalised(log(self.n_obs))

    def _penalised(self, penalty: float) -> float:
        return nan if self.n_params is None else penalty * self.n_params - 2 * self.log_likelihood

    @property
    def history(self) -> Floats | None:
        """For `method="paper"`, the log-likelihood at each step from 0."""
        return self.predictor.draws.stats.get("history")

    def update(self, new_data: Any) -> "Fit":
        """Fit the old and new data together, as separate sequences.

        Parameters
        ----------
        new_data
            Sequences or counts, which may hold new states.

        Returns
        -------
        Fit
            As if all the data had been fitted at once.

        Examples
        --------
        >>> bmc.MC(1).fit("abab").update("abc").n_obs
        5
        """
        both = self._combined(new_data)
        return self.model.fit(both, condition_on=self.counts.condition_on, **self.settings)

    def _with_data(self, data: Any) -> Self:
        """The same fit, which keeps the sequences that were counted if the model is latent."""
        is_kept = self.model.is_latent and isinstance(data, Sequences)
        return replace(self, data=data) if is_kept else self

    def plot_history(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the paper's Figure 1: the log-likelihood at each step of `fit(method="paper")`.

        Parameters
        ----------
        ax
            Where to draw; by default on a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> ax = bmc.JPD(2).fit(bmc.datasets.koeberg(), method="paper").plot_history()
        """
        from bayesmc.report.plots.estimates import plot_history

        return plot_history(self, ax)

    def __repr__(self) -> str:
        lines = [
            f"{self.model.name}: {self.estimate} from {self.n_obs:,} transitions",
            f"log-likelihood {self.log_likelihood:.3f}",
        ]
        if self.n_params is not None:
            lines[1] += f", {self.n_params:,} parameters, AIC {self.aic:.2f}, BIC {self.bic:.2f}"
        return "\n  ".join(lines + self.predictor.describe())
