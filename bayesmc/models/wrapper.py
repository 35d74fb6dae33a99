"""What the estimators and predictors share that build on those of a family alone."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import Any, Self

from bayesmc.arrays import Floats, Ints
from bayesmc.data.counts import Counts
from bayesmc.inference.draws import Sampling, Values
from bayesmc.models.estimator import Estimator
from bayesmc.models.row_prior import RowPrior, Scale
from bayesmc.results.predictor import Predictor, Variables


class WrapperEstimator(Estimator):
    """The `base` estimator holds the priors. The likelihood is another, so NUTS samples it."""

    def __init__(self, model: Any, counts: Counts, base: Estimator) -> None:
        super().__init__(model, counts)
        self.base, self.least_for_nuts = base, base.least_for_nuts
        self.knows_prior, self.takes_concentration = base.knows_prior, base.takes_concentration
        self.fit_methods = Estimator.fit_methods if self.knows_prior else {"pymc": ()}

    def _around(self, base: Estimator, scale: Scale) -> Self:
        """The same under the prior of another `base`."""
        made = copy(self)
        for name in ("priors", "allowed"):
            vars(made).pop(name, None)
        made.base, made.scale = base, scale
        return made

    @property
    def row_prior(self) -> RowPrior:
        return self.base.row_prior

    @cached_property
    def priors(self) -> Values:
        """A prior that is scaled to the data stays within what NUTS can sample."""
        priors = self.base.priors
        if not (self.has_default_prior and self.base.scale):
            return priors
        rows = priors["transition"]
        return priors | {"transition": rows.clip(self.least_for_nuts) * (rows > 0)}

    def describe_prior(self) -> str:
        is_raised = any((self.priors[n] > prior).any() for n, prior in self.base.priors.items())
        least = f", and at least {self.least_for_nuts:g}" if is_raised else ""
        return self.base.describe_prior() + least

    def coords(self, dims: Iterable[str]) -> dict[str, Any]:
        return self.base.coords(dims := list(dims)) | self._effect_coords(dims)

    def check_sampling(self, method: str, sampling: Sampling) -> None:
        self.base.check_sampling(method, sampling)


class WrapperPredictor(Predictor):
    """The `base` predictor shows the parameters."""

    def __init__(self, estimator: Any, draws: Any, base: Predictor) -> None:
        super().__init__(estimator, draws)
        self.base, self.pools_groups, self.weights_name = base, base.pools_groups, base.weights_name

    def without_covariates(self, contexts: Ints) -> tuple[Predictor, Ints]:
        return self.base.without_covariates(contexts)

    def variables(self) -> Variables:
        return self.base.variables() | self.stored_variables()

    def monitored(self) -> Floats:
        return self.base.monitored()

    def describe(self) -> list[str]:
        return self.base.describe()
