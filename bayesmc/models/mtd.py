"""Raftery's mixture transition distribution: one matrix, and a weight per lag."""

from typing import TYPE_CHECKING, Any

from bayesmc.data.counts import Counts
from bayesmc.errors import InputError, one_of
from bayesmc.inference.draws import Values
from bayesmc.inference.formula import Contexts, LagTerms
from bayesmc.models.base import Model
from bayesmc.models.estimator import Estimator
from bayesmc.models.lag_mixture.estimators import MTDEstimator, SignedMTDEstimator
from bayesmc.models.row_prior import RowPrior
from bayesmc.models.settings import (
    as_concentration,
    as_weight_concentration,
    broadcast_concentration,
    check_lags,
)

if TYPE_CHECKING:
    import pymc as pm

    from bayesmc.models.observations import Observations


class MTD(Model):
    """P(next = j) = Σ_g weights[g] · transition[x_g, j], where x_g is the state at lag g.

    Parameters
    ----------
    order, lags
        The lags 1 to `order`, or the given `lags`.
    concentration, weight_concentration
        Of the Dirichlet priors on the rows and on the lag weights: numbers or arrays. By default
        `fit` is maximum likelihood, and `sample` takes the rows' concentration from the data.
    sparse
        Expect few of the lags to matter: `weight_concentration` becomes 1 over their number. Such
        a prior has no mode, so use `sample`.
    negative_weights
        Let weights be negative, as far as every context's probabilities stay in [0, 1]. This
        model has a MAP and no posterior.
    covariates
        A formula such as "male + log(duration)", whose terms tilt the next-state probabilities.
    gaps
        "drop" scores a state only if its lags are known. "sum" sums over the missing ones.

    Examples
    --------
    >>> MTD(2).fit(bmc.datasets.koeberg()).params["weights"].round(2).values
    array([0.76, 0.24])
    """

    parameters = {"transition": ("from_state", "to_state"), "weights": ("lag",)}

    def __init__(
        self,
        order: int | None = None,
        *,
        lags: Any = None,
        concentration: Any = None,
        weight_concentration: Any = 1.0,
        sparse: bool = False,
        negative_weights: bool = False,
        covariates: Any = None,
        gaps: str = "drop",
    ) -> None:
        super().__init__(order, lags=lags, covariates=covariates, gaps=gaps)
        check_lags(self, lags, concentration, weight_concentration)
        self.concentration = as_concentration(concentration)
        self.weight_concentration = as_weight_concentration(weight_concentration)
        one_of("sparse", sparse, True, False)
        one_of("negative_weights", negative_weights, True, False)
        self.sparse, self.negative_weights = bool(sparse), bool(negative_weights)
        if [self.sparse, self.negative_weights, self.weight_concentration != 1].count(True) > 1:
            raise InputError(
                "sparse, negative_weights and weight_concentration each say what the lag weights "
                "can be. Give one of them."
            )
        if self.negative_weights and self.covariates:
            raise InputError("Covariates tilt probabilities, and do not go with negative_weights.")
        if self.negative_weights and self.sums_gaps:
            raise InputError('gaps="sum" does not go with negative_weights.')

    def build(self, data: "Observations") -> "pm.Model":
        import pymc as pm

        rows, lags = data.priors.values()
        with pm.Model(coords=data.coords) as model:
            transition = pm.Dirichlet("transition", rows, dims=("from_state", "to_state"))
            weights = pm.Dirichlet("weights", lags, dims="lag")
            data.observe(transition=transition, weights=weights)
        return model

    def formula(self, xp: Any, contexts: Contexts, transition: Any, weights: Any) -> LagTerms:
        return LagTerms("sum", weights[..., :, None, None] * transition[..., None, :, :])

    def _priors(self, rows: RowPrior) -> Values:
        space, n_lags = rows.space, len(self.lags)
        weights = 1 / n_lags if self.sparse else self.weight_concentration
        return {
            "transition": broadcast_concentration(rows.concentration, (space.n_from, space.n_to)),
            "weights": broadcast_concentration(weights, (n_lags,), "weight_concentration"),
        }

    def estimator(self, counts: Counts) -> Estimator:
        if self.covariates or self.sums_gaps:
            return super().estimator(counts)
        return (SignedMTDEstimator if self.negative_weights else MTDEstimator)(self, counts)
