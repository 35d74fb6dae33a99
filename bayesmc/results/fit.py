"""A point estimate with its likelihood and criteria."""

from functools import cached_property
from math import log, nan
from typing import TYPE_CHECKING, Any

import xarray as xr

from bayesmc.arrays import Floats
from bayesmc.data.joining import combined
from bayesmc.inference.batch import Batch, Cells
from bayesmc.results.questions import Questions
from bayesmc.results.views import ResultViews

if TYPE_CHECKING:
    from bayesmc.models.base import Model


class Fit(Questions, ResultViews):
    """A model at its MAP, which under flat priors is the maximum-likelihood estimate.

    Made by `Model.fit`. Hierarchical models have no mode: theirs holds posterior-mean rows, as
    `estimate` says, and has no parameter count, AIC or BIC.

    Examples
    --------
    >>> import bayesmc as bmc
    >>> fit = bmc.MTD(2).fit(bmc.datasets.koeberg(), condition_on=14)
    >>> round(fit.log_likelihood, 1), fit.n_obs, fit.n_params
    (-393.4, 730, 13)
    >>> fit.params["weights"].round(2).values
    array([0.76, 0.24])
    """

    settings: dict[str, Any]

    def __init__(self, model: "Model", batch: Batch, settings: dict[str, Any]) -> None:
        super().__init__(model, batch)
        vars(self).update(settings=settings)

    @property
    def estimate(self) -> str:
        """What kind of estimate this is."""
        return self.model.estimate_name

    @cached_property
    def params(self) -> xr.Dataset:
        """The estimates, labelled."""
        return self.model.dataset(self.batch).isel(draw=0)

    @cached_property
    def log_likelihood(self) -> float:
        """Conditional on the start of each sequence."""
        return self.model.log_predictive(self.batch, Cells.of(self.counts))

    @cached_property
    def log_posterior(self) -> float:
        """The log-likelihood plus the log prior density, with no Jacobian."""
        return self.log_likelihood + self.model.log_prior(self.batch)

    @cached_property
    def n_params(self) -> int | None:
        return self.model.n_params(self.batch, self.settings["parameter_count"])

    @property
    def aic(self) -> float:
        return self._penalised(2)

    @property
    def bic(self) -> float:
        return self._penalised(log(self.n_obs))

    def _penalised(self, penalty: float) -> float:
        return nan if self.n_params is None else penalty * self.n_params - 2 * self.log_likelihood

    @property
    def history(self) -> Floats | None:
        """For `method="paper"`, the log-likelihood at each step from 0."""
        return self.batch.stats.get("history")

    def update(self, new_data: Any) -> "Fit":
        """The fit to the old and new data together, taken as separate sequences."""
        return self.model.fit(combined(self.counts, new_data, self.counts), **self.settings)

    def __repr__(self) -> str:
        lines = [
            f"{self.model.name}: {self.estimate} from {self.n_obs:,} transitions",
            f"  log-likelihood {self.log_likelihood:.3f}",
        ]
        if self.n_params is not None:
            lines[1] += f", {self.n_params:,} parameters, AIC {self.aic:.2f}, BIC {self.bic:.2f}"
        return "\n".join(lines + self.model.describe(self.batch))
