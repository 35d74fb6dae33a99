"""The mixture transition distribution with a matrix per lag."""

from typing import TYPE_CHECKING, Any

from bayesmc.data.counts import Counts
from bayesmc.inference.draws import Values
from bayesmc.inference.formula import Contexts, LagTerms
from bayesmc.models.base import Model
from bayesmc.models.estimator import Estimator
from bayesmc.models.lag_mixture.estimators import MTDgEstimator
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

DIMS = ("lag", "from_state", "to_state")


class MTDg(Model):
    """P(next = j) = Σ_g weights[g] · transition[g, x_g, j], where x_g is the state at lag g.

    Neither `weights` nor `transition` is identified: whatever the rows of one lag have in common
    can move to another lag. Results also report `contribution`, which is identified: the least
    weight that each lag can have (Lèbre and Bourguignon 2008). What the contributions leave of 1
    is the share of steps that need no memory.

    Parameters
    ----------
    order, lags
        The lags 1 to `order`, or the given `lags`.
    concentration, weight_concentration
        As for `MTD`.
    covariates
        A formula such as "male + log(duration)", whose terms tilt the next-state probabilities.
    gaps
        "drop" scores a state only if its lags are known. "sum" sums over the missing ones.

    Examples
    --------
    >>> round(MTDg(2).fit(bmc.datasets.koeberg(), condition_on=14).log_likelihood, 2)
    -389.45
    """

    parameters = {"transition": DIMS, "weights": ("lag",)}

    def __init__(
        self,
        order: int | None = None,
        *,
        lags: Any = None,
        concentration: Any = None,
        weight_concentration: Any = 1.0,
        covariates: Any = None,
        gaps: str = "drop",
    ) -> None:
        super().__init__(order, lags=lags, covariates=covariates, gaps=gaps)
        check_lags(self, lags, concentration, weight_concentration)
        self.concentration = as_concentration(concentration)
        self.weight_concentration = as_weight_concentration(weight_concentration)

    def build(self, data: "Observations") -> "pm.Model":
        import pymc as pm

        prior = data.priors
        with pm.Model(coords=data.coords) as model:
            transition = pm.Dirichlet("transition", prior["transition"], dims=DIMS)
            weights = pm.Dirichlet("weights", prior["weights"], dims="lag")
            data.observe(transition=transition, weights=weights)
        return model

    def formula(self, xp: Any, contexts: Contexts, transition: Any, weights: Any) -> LagTerms:
        return LagTerms("sum", weights[..., :, None, None] * transition)

    def _priors(self, rows: RowPrior) -> Values:
        shape = (len(self.lags), rows.space.n_from, rows.space.n_to)
        weights = broadcast_concentration(
            self.weight_concentration, shape[:1], "weight_concentration"
        )
        return {
            "transition": broadcast_concentration(rows.concentration, shape),
            "weights": weights,
        }

    def estimator(self, counts: Counts) -> Estimator:
        if self.covariates or self.sums_gaps:
            return super().estimator(counts)
        return MTDgEstimator(self, counts)
