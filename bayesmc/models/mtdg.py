"""The mixture transition distribution with a matrix per lag."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesmc.arrays import Floats
from bayesmc.data.counts import Counts
from bayesmc.inference.batch import Batch, Parameter, Sampling, Values
from bayesmc.models.mtd import LagMixture
from bayesmc.models.spec import broadcast_concentration

# Convergence is judged on about this many next-state probabilities.
_WATCHED = 2000
# Along a ridge of more standard errors than this, its curve slows plain NUTS.
_LONG_RIDGE = 15


@dataclass(frozen=True, repr=False)
class MTDg(LagMixture):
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
        Of the Dirichlet priors on the rows and on the lag weights: numbers or arrays.

    Examples
    --------
    >>> import bayesmc as bmc
    >>> round(MTDg(2).fit(bmc.datasets.koeberg(), condition_on=14).log_likelihood, 2)
    -389.45
    """

    family: ClassVar[str] = "MTDg"
    n_random_starts: ClassVar[int] = 1
    sample_methods: ClassVar[tuple[str, ...]] = ("adaptive", "lifted", "nuts")

    def parameters(self, counts: Counts) -> list[Parameter]:
        shape = (len(self.lags), counts.space.n_from, counts.space.n_to)
        rows = broadcast_concentration("concentration", self.concentration, shape)
        return [Parameter("transition", ("lag", "from_state", "to_state"), rows), self._weights()]

    def table(self, xp: Any, params: Values) -> Any:
        return params["weights"][..., :, None, None] * params["transition"]

    def n_params(self, batch: Batch, convention: str) -> int | None:
        space = batch.counts.space
        return (space.n_to - 1) * (1 + len(self.lags) * (space.n_from - 1))

    def _starts(self, pairs: Floats, extra: float) -> Floats:
        """The likelihood is concave in weight × transition, so only a prior makes more modes."""
        flat = not extra and self.concentration == self.weight_concentration == 1
        return pairs[None] + 0.01 if flat else super()._starts(pairs, extra)

    def draw(self, counts: Counts, method: str, sampling: Sampling) -> Batch:
        """NUTS, which "lifted" runs along a straightened ridge; "adaptive" does if it is long."""
        from bayesmc.inference.nuts import check_dimension
        from bayesmc.models.mtdg_graph import lifted_nuts, ridge_length

        check_dimension(self.name, self.parameters(counts), sampling)
        if method == "nuts" or min(len(self.lags), counts.space.n_to) == 1:
            return super().draw(counts, "nuts", sampling)
        modes = self.modes(counts, 1.0)
        if method == "adaptive" and ridge_length(self, counts, modes[0][1]) < _LONG_RIDGE:
            return super().draw(counts, "nuts", sampling)
        values, stats = lifted_nuts(self, counts, modes, sampling)
        shape = (sampling.chains, sampling.draws)
        return self.batch(counts, "lifted", values, shape=shape, stats=stats, seed=sampling.seed)

    def contribution(self, batch: Batch) -> Floats:
        """The weight of each lag, less what all its rows share [draw, lag].

        The row of a state that never occurs at that lag is left out, since no data bear on it.
        """
        counts, rows = batch.counts, batch.values["transition"]
        seen = np.zeros((*rows.shape[1:3], 1), dtype=bool)
        seen[np.arange(len(self.lags)), self.index(counts, counts.contexts)] = True
        shared = rows.min(axis=2, where=seen, initial=1).sum(axis=2)
        return batch.values["weights"] * (1 - shared).clip(0)

    def variables(self, batch: Batch) -> dict[str, tuple[tuple[str, ...], Floats]]:
        return super().variables(batch) | {"contribution": (("lag",), self.contribution(batch))}

    def watched(self, batch: Batch) -> Floats:
        """The contributions, and next-state probabilities in contexts from common to rare."""
        counts = batch.counts
        stride = -(-len(counts.contexts) * counts.space.n_to // _WATCHED)
        rows = self.rows(batch, counts.contexts[np.argsort(-counts.totals)[::stride]])
        return np.hstack([self.contribution(batch), rows.reshape(batch.size, -1)])

    def describe(self, batch: Batch) -> list[str]:
        return self._by_lag("contributions", self.contribution(batch))
