"""The mixture's settings, priors and formula."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmc.arrays import logsumexp
from bayesmc.data.counts import Counts
from bayesmc.data.windows import SEQUENCE, Key
from bayesmc.errors import InputError, whole_number
from bayesmc.inference.draws import Values
from bayesmc.models.base import Model
from bayesmc.models.estimator import Estimator
from bayesmc.models.mc import MC
from bayesmc.models.mixture.estimator import MixtureEstimator
from bayesmc.models.names import as_model
from bayesmc.models.row_prior import RowPrior
from bayesmc.models.settings import as_weight_concentration

if TYPE_CHECKING:
    import pymc as pm

    from bayesmc.models.observations import Observations

DIMS = ("component", "context", "to_state")


class Mixture(Model):
    """Each sequence follows one of several chains, chosen with probability `weights`.

    The likelihood has a term per sequence, so `loo` leaves out whole sequences. Components are
    numbered from 0, the largest first.

    Parameters
    ----------
    model
        What each component is: an `MC` of any order, with its prior, `by=` and structural zeros.
    components
        How many there are.
    weight_concentration
        Of the symmetric Dirichlet prior on the weights.
    covariates
        A formula of columns that are fixed for each sequence, whose terms tilt the weights.

    Examples
    --------
    >>> data = [list("aaaaaaaab")] * 3 + [list("bbbbbbbba")]
    >>> Mixture(MC(0), components=2).fit(data).params["weights"].round(2).values
    array([0.75, 0.25])
    """

    parameters = {"transition": DIMS, "weights": ("component",)}
    unit = SEQUENCE

    def __init__(
        self,
        model: Any = None,
        components: int | None = None,
        *,
        weight_concentration: float = 1.0,
        covariates: Any = None,
    ) -> None:
        if model is None or components is None:
            raise InputError("Give the chain and how many, as in Mixture(MC(1), components=3).")
        chain = as_model(model)
        if type(chain) is not MC or chain._learns_prior or SEQUENCE in chain.groups:
            raise InputError(
                f"A mixture's components cannot be {chain.name}. Use an MC of any order, with a "
                'prior that is not learned, such as MC(1) or MC(0, by="position").'
            )
        if chain.covariates:
            raise InputError(
                "A mixture's components take no covariates. Use by=, for groups; or give them "
                "to the Mixture, for who belongs where."
            )
        if chain.sums_gaps:
            raise InputError('The components of a mixture drop their gaps: leave out gaps="sum".')
        super().__init__(lags=chain.lags, covariates=covariates)
        self.model, self.components = chain, whole_number("components", components, 1)
        self.weight_concentration = as_weight_concentration(weight_concentration)
        if not isinstance(self.weight_concentration, float):
            raise InputError("Components are interchangeable, so weight_concentration is a number.")
        if self.covariates and self.components == 1:
            raise InputError(
                "Covariates act on the choice of a component, so they need two or more."
            )
        self.concentration, self.groups = chain.concentration, chain.groups
        self.absorbing, self.forbidden = chain.absorbing, chain.forbidden

    def build(self, data: "Observations") -> "pm.Model":
        import pymc as pm

        from bayesmc.models.observations import with_zeros

        prior = data.priors
        with pm.Model(coords=data.coords) as model:
            rows = pm.Dirichlet.dist(prior["transition"])
            transition = with_zeros("transition", rows, data.allowed, DIMS)
            weights = pm.Dirichlet("weights", prior["weights"], dims="component")
            data.observe(transition=transition, weights=weights)
        return model

    def formula(self, xp: Any, contexts: Any, transition: Any, weights: Any) -> Any:
        # With a term per sequence, `contexts` gives the log-likelihood [sequence, component].
        return logsumexp(contexts(transition) + xp.log(weights), -1, xp)[:, 0]

    def _priors(self, rows: RowPrior) -> Values:
        each = rows.at_fitted()
        return {
            "transition": np.broadcast_to(each, (self.components, *each.shape)),
            "weights": np.full(self.components, self.weight_concentration),
        }

    def estimator(self, counts: Counts) -> Estimator:
        return MixtureEstimator(self, counts)

    @property
    def keys(self) -> tuple[Key, ...]:
        """What the data are counted by: the sequence, and then any groupings and the lags."""
        return (SEQUENCE, *super().keys)

    def replace(self, **changes: Any) -> Self:
        own = {name: changes.pop(name, value) for name, value in self.settings.items()}
        own["model"] = as_model(own["model"]).replace(**changes)
        return type(self)(**own)
