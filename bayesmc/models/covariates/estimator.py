"""How a model with covariates is fitted and sampled."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmc.arrays import check_size
from bayesmc.data.counts import Counts
from bayesmc.errors import InputError
from bayesmc.inference.draws import Draws, Sampling
from bayesmc.inference.formula import Contexts, as_terms
from bayesmc.models.covariates.design import PRIOR_SD, Design
from bayesmc.models.covariates.formula import read_formula
from bayesmc.models.covariates.modes import product_mode, sum_mode
from bayesmc.models.covariates.predictor import CovariatePredictor
from bayesmc.models.covariates.tilt import Tilt
from bayesmc.models.estimator import Estimator, Modes, Observed
from bayesmc.models.row_prior import Scale
from bayesmc.models.wrapper import WrapperEstimator
from bayesmc.results.predictor import Predictor

if TYPE_CHECKING:
    from bayesmc.models.observations import Observations

# Multiplications in one gradient, past which NUTS would take hours.
MAX_WORK = 2 * 10**7
# A sum of lags is climbed from this many of the modes that it has without covariates.
_STARTS = 3


class CovariateEstimator(WrapperEstimator):
    """The `base` estimator of the family alone holds its priors, and gives the starts.

    `scale` opens with the coefficients' prior standard deviation, and goes on as that of `base`.
    """

    n_random_starts = 1
    tilt: Tilt

    def __init__(self, model: Any, counts: Counts) -> None:
        alone = model.replace(covariates=None)
        self.tilt = Tilt(Design(read_formula(model.covariates), counts), counts, alone.keys)
        super().__init__(model, counts, alone.estimator(self.tilt.own_counts))

    def scaled(self, scale: Scale | None = None) -> Estimator:
        if scale is not None and not scale:
            return self
        base = self.base.scaled(scale and scale[1:])
        return self._around(base, (scale[0] if scale else PRIOR_SD, *base.scale))

    def describe_prior(self) -> str:
        return f"{super().describe_prior()}; normal coefficients with sd {self.prior_sd:g}"

    @property
    def successions(self) -> Counts:
        return self.base.counts

    def check(self) -> None:
        self.base.check()
        self.tilt.check()
        size = len(self.counts.contexts) * (3 * self.space.n_to + 4 * len(self.tilt.design.terms))
        check_size(
            f"Fitting {self.model.name}",
            size,
            "Round the covariates, so that more steps share their values.",
        )

    def check_sampling(self, method: str, sampling: Sampling) -> None:
        if (work := self.work) > MAX_WORK:
            raise InputError(
                f"{self.model.name} takes {work:,} multiplications a step on these data, and NUTS "
                f"takes at most {MAX_WORK:,}. Use fit, or round the covariates, so that more steps "
                "share their values."
            )
        super().check_sampling(method, sampling)

    @property
    def work(self) -> int:
        """The multiplications in one gradient of the coefficients."""
        n_moves = np.bincount(self.tilt.moves[:, 0], minlength=len(self.tilt.totals))
        return int(n_moves[self.tilt.source].sum()) * len(self.tilt.design.terms)

    def modes(self, extra: float = 0.0) -> Modes:
        tilt, own, ridge = self.tilt, self.base.counts, self.prior_sd**-2
        if not self.knows_prior:
            at_zero = {"coefficients": np.zeros(tilt.observed.shape)}
            return [(height, mode | at_zero) for height, mode in self.base.modes(extra)]
        if "weights" in self.priors:
            starts = [mode for _, mode in self.base.modes(extra)[:_STARTS]]
            found = [sum_mode(self, start, extra) for start in starts]
            return sorted(found, key=lambda pair: -pair[0])
        contexts, start = Contexts(own, own.contexts), self.base.modes(1.0)[0][1]
        terms = as_terms(self.model.formula(np, contexts, **start), contexts)
        return [(0.0, product_mode(tilt, terms, self.priors["transition"], start, extra, ridge))]

    def observations(self, observed: Observed) -> "Observations":
        from bayesmc.models.covariates.observations import CovariateObservations

        return CovariateObservations(self, observed)

    def predictor(self, draws: Draws) -> Predictor:
        return CovariatePredictor(self, draws)

    def n_params(self, predictor: Any, convention: str) -> int | None:
        """Every move that the model allows counts, or for the paper every one that occurs."""
        tilt = self.tilt
        if not self.knows_prior and not self.base.priors:
            return super().n_params(predictor, convention)
        n_moves = np.bincount(tilt.moves[:, 0], minlength=len(tilt.totals))
        if convention == "free":
            n_moves[:] = self.space.n_to - 1 if self.moves is None else self.moves.sum(axis=1) - 1
        own = self.base.n_params(predictor.base, convention)
        assert own is not None
        return own + int(n_moves @ tilt.varies.sum(axis=1))
