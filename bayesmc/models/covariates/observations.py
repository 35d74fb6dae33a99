"""The tilted likelihood, in PyMC."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmc.arrays import Ints
from bayesmc.inference.compiled.kernel_op import Kernel
from bayesmc.inference.draws import Values
from bayesmc.models.covariates import kernels
from bayesmc.models.observations import Observations, cell_log_probs
from bayesmc.models.user_values import check_names

_NORMALISER = Kernel(kernels.log_normaliser, kernels.log_normaliser_gradient, (1, 1))


class CovariateObservations(Observations):
    """The family's own rows are tilted."""

    def __init__(self, estimator: Any, observed: Callable[[], Ints] | None) -> None:
        super().__init__(estimator, observed)
        self.tilt, self.counts = estimator.tilt, estimator.base.counts

    def logp(self, params: Values) -> Any:
        check_names(self.model, "logp", params)
        rows, targets = self._scored
        probs = self._probs({n: self._conform(n, value, None) for n, value in params.items()})
        return pt.log(probs[rows, targets])

    def _probs(self, params: Values) -> Any:
        own, coefficients = _split(params)
        rows = super()._probs(own)[self.tilt.own_row]
        return self.tilt.tilted(pt, rows, coefficients, self.tilt.counts.contexts)

    def _log_likelihood(self, params: Values) -> Any:
        """Σ count × (log p + terms · coefficients − log normaliser), where p is the family's."""
        (own, coefficients), observed = _split(params), self.counts.dense()
        every_cell = np.indices(observed.shape).reshape(2, -1)
        logs = cell_log_probs(self._terms(own), *every_cell)
        seen = pm.Data("state_count", observed.ravel())
        layout = [pm.Data(f"state_tilt_{name}", part) for name, part in self.tilt.layout.items()]
        normaliser: Any = _NORMALISER(pt.concatenate([pt.exp(logs), coefficients.ravel()]), *layout)
        linear = pm.Data("state_sums", self.tilt.observed) * coefficients
        return pt.where(seen > 0, seen * logs, 0.0).sum() + linear.sum() - normaliser.sum()


def _split(params: Values) -> tuple[Values, Any]:
    return {n: value for n, value in params.items() if n != "coefficients"}, params["coefficients"]
