"""The hierarchical Dirichlet chain, in which a rare context borrows from its suffix."""

from itertools import pairwise
from math import log
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmc.data.counts import Counts
from bayesmc.errors import InputError
from bayesmc.inference.formula import Contexts, LagTerms
from bayesmc.models.base import Model
from bayesmc.models.estimator import Estimator
from bayesmc.models.hierarchy.estimator import HierarchyEstimator, Level
from bayesmc.models.row_predictors import ROW_DIMS
from bayesmc.models.settings import as_concentration, as_zeros, check_lags
from bayesmc.models.suffixes import SPREAD

if TYPE_CHECKING:
    import pymc as pm

MAX_DEPTH = 100


class Backoff(Model):
    """A chain whose rows are each centred on the row of the context without its oldest state.

    A row at depth d is Dirichlet(strength[d] × that shorter context's row), and each strength is
    learned. A large one says that the lag adds little, so too high an order does little harm.

    Parameters
    ----------
    order, lags
        The context is the last `order` states, or those at `lags`.
    concentration
        The prior of the top row, which has no context: a number, an array [to_state] or "learn".
        By default it is flat, or with structural zeros learned.
    absorbing, forbidden
        As for `MC`. The zeros depend on the last state, so the top rows are then those of lag 1.

    Examples
    --------
    >>> fit = Backoff(3).fit(bmc.datasets.koeberg())
    >>> fit.params["strength"].dims, fit.n_params
    (('lag',), None)
    >>> int(fit.predict([2, 2, 2]).idxmax())
    2
    """

    parameters = {"transition": ROW_DIMS}

    def __init__(
        self,
        order: int | None = None,
        *,
        lags: Any = None,
        concentration: Any = None,
        absorbing: Any = (),
        forbidden: Any = (),
    ) -> None:
        super().__init__(order, lags=lags)
        check_lags(self, lags, concentration)
        if len(self.lags) > MAX_DEPTH:
            raise InputError(f"Backoff takes at most {MAX_DEPTH} lags. Try fewer, or MTD.")
        self.concentration = as_concentration(concentration, learnable=True)
        if np.ndim(self.concentration) > 1:
            raise InputError(
                "Backoff's concentration is the prior of its top row: give a number, "
                'an array with an entry per next state, or "learn".'
            )
        self.absorbing, self.forbidden = as_zeros(absorbing, forbidden)

    def build(self, data: Any) -> "pm.Model":
        import pymc as pm

        from bayesmc.models.observations import with_zeros

        with pm.Model(coords=data.coords) as model:
            prior = data.row_prior.at_fitted()[data.levels[0].first_leaf]
            if data.learns_concentration:
                prior = pm.LogNormal("concentration", 0, SPREAD) * prior
            if len(data.levels) > 1:
                strength = pm.LogNormal("strength", log(data.counts.space.n_to), SPREAD, dims="lag")
            for depth, (level, below) in enumerate(pairwise(data.levels)):
                rows = with_zeros(level.name, pm.Dirichlet.dist(prior), level.allowed, level.dims)
                prior = strength[depth] * rows[below.parent]
            if data.pointwise:
                rows = with_zeros("transition", pm.Dirichlet.dist(prior), data.allowed, ROW_DIMS)
                data.observe(transition=rows)
            else:
                data.observe_integrated(prior)
        return model

    def formula(self, xp: Any, contexts: Contexts, transition: Any) -> LagTerms:
        own_row = contexts.counts.find(contexts.codes)
        return LagTerms("sum", transition[..., None, :, :], own_row[:, None])

    def estimator(self, counts: Counts) -> Estimator:
        return HierarchyEstimator(self, counts, self._parent_levels, strength_per_lag=True)

    def _parent_levels(self, lags: tuple[int, ...]) -> list[Level]:
        top = 1 if (self.absorbing or self.forbidden) and 1 in lags else 0
        return [
            Level(f"transition_{depth}", f"context_{depth}", lags[:depth][::-1], is_shown=False)
            for depth in range(top, len(lags))
        ]
