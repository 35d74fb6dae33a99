"""Kim and Zhang's joint probability distribution: a product of per-lag matrices."""

from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmc.arrays import Ints, check_size, log, normalised
from bayesmc.data.counts import Counts
from bayesmc.errors import InputError, whole_number
from bayesmc.inference.draws import Draws, Values, point_estimate
from bayesmc.inference.em import FLOOR
from bayesmc.inference.formula import Contexts, LagTerms, one_hot
from bayesmc.models.base import Model
from bayesmc.models.default_prior import LEAST_FOR_NUTS, best_concentration
from bayesmc.models.estimator import Estimator, Modes
from bayesmc.models.log_linear import log_linear_mode
from bayesmc.models.row_prior import RowPrior, Scale
from bayesmc.models.settings import as_concentration, as_zeros, broadcast_concentration, check_lags
from bayesmc.results.predictor import Predictor

if TYPE_CHECKING:
    import pymc as pm

    from bayesmc.models.observations import Observations

DIMS = ("lag", "from_state", "to_state")
SCHEDULE = "1/(t+1)"


class JPD(Model):
    """P(next = j) ∝ Π_g transition[g, x_g, j], where x_g is the state at lag g.

    The matrices are not identified, since a column's scale can move between lags. Compare fits
    on their next-state probabilities.

    Parameters
    ----------
    order, lags
        The lags 1 to `order`, or the given `lags`.
    concentration
        Of the Dirichlet prior on each row: a number or an array. By default `fit` is maximum
        likelihood, and `sample` takes it from the data.
    absorbing, forbidden
        States that are never left; and pairs (from, to) that never occur, or "repeats".
    covariates
        A formula such as "male + log(duration)", whose terms tilt the next-state probabilities.
    gaps
        "drop" scores a state only if its lags are known. "sum" sums over the missing ones.

    Examples
    --------
    >>> fit = JPD(2).fit(bmc.datasets.koeberg(), condition_on=14, method="paper", steps=10)
    >>> fit.history[[0, 10]].round(1)
    array([-468.4, -434.2])
    """

    parameters = {"transition": DIMS}

    def __init__(
        self,
        order: int | None = None,
        *,
        lags: Any = None,
        concentration: Any = None,
        absorbing: Any = (),
        forbidden: Any = (),
        covariates: Any = None,
        gaps: str = "drop",
    ) -> None:
        super().__init__(order, lags=lags, covariates=covariates, gaps=gaps)
        check_lags(self, lags, concentration)
        self.concentration = as_concentration(concentration)
        self.absorbing, self.forbidden = as_zeros(absorbing, forbidden)

    def build(self, data: "Observations") -> "pm.Model":
        import pymc as pm

        from bayesmc.models.observations import with_zeros

        prior = data.priors["transition"]
        with pm.Model(coords=data.coords) as model:
            transition = with_zeros("transition", pm.Dirichlet.dist(prior), data.allowed, DIMS)
            data.observe(transition=transition)
        return model

    def formula(self, xp: Any, contexts: Contexts, transition: Any) -> LagTerms:
        return LagTerms("product", xp.log(transition))

    def _priors(self, rows: RowPrior) -> Values:
        shape = (len(self.lags), rows.space.n_from, rows.space.n_to)
        prior = broadcast_concentration(rows.concentration, shape)
        if rows.moves is not None:
            # A zero in one factor is a zero in the product.
            prior = np.concatenate([prior[:1] * rows.moves, prior[1:]])
        return {"transition": prior}

    def estimator(self, counts: Counts) -> Estimator:
        if self.covariates or self.sums_gaps:
            return super().estimator(counts)
        return JPDEstimator(self, counts)


class JPDEstimator(Estimator):
    """Newton's method, or the paper's learning rule."""

    fit_methods = Estimator.fit_methods | {"paper": ("steps", "learning_rate")}
    n_random_starts = 1
    takes_concentration = True

    def choose_scale(self) -> Scale:
        return best_concentration(self.counts.project(self.counts.lags[:1])[0], LEAST_FOR_NUTS)

    def check(self) -> None:
        rows = len(self.counts.contexts) + len(self.model.lags) * self.space.n_from
        # Newton's method holds five such tables.
        check_size(
            f"Fitting {self.model.name}", 5 * rows * self.space.n_to, "Try MTD, or fewer lags."
        )

    def n_params(self, predictor: Predictor, convention: str) -> int:
        space, n_lags, n_absorbing = self.space, len(self.model.lags), len(self.model.absorbing)
        zeros = 0 if self.moves is None else int((~self.moves).sum())
        if convention == "paper":
            return n_lags * space.n_from * (space.n_to - 1) - zeros
        # An absorbing state at an older lag is also the latest state, so its row says nothing.
        sources = space.n_from - 1 + (n_lags - 1) * max(0, space.n_from - n_absorbing - 1)
        # It still tells how soon the sequence ends.
        endings = (n_lags - 1) * n_absorbing if space.end else 0
        return (space.n_to - 1) * (1 + sources) + endings - zeros

    @property
    def _lagged(self) -> Ints:
        return Contexts(self.counts, self.counts.contexts).lagged

    def modes(self, extra: float = 0.0) -> Modes:
        prior, observed = self.priors["transition"], self.counts.dense()
        return [(0.0, {"transition": log_linear_mode(prior, self._lagged, observed, extra)[0]})]

    def estimate(self, method: str, **options: Any) -> Draws:
        return self._learning_rule(**options) if method == "paper" else super().estimate(method)

    def _learning_rule(self, steps: int = 1000, learning_rate: Any = 1.0) -> Draws:
        """Kim and Zhang's equation 3, from the raw counts of each lag's pairs.

        All lags move together and nothing is renormalised: from probabilities the rule diverges.
        """
        if self.model.concentration not in (None, 1):
            raise InputError('method="paper" has no prior, so it needs a concentration of 1.')
        rate, history = _schedule(learning_rate), np.empty(whole_number("steps", steps) + 1)
        counts, lagged = self.counts, self._lagged
        gather = one_hot(lagged, self.space.n_from).T
        observed = (gather @ counts.dense()).reshape(self.priors["transition"].shape)
        factors = observed.copy()
        for step in range(steps + 1):
            logs = LagTerms("product", log(factors), lagged).log_probs(np)
            history[step] = counts.weight @ logs[counts.row, counts.target]
            if step == steps:
                break
            expected = (gather @ (counts.totals[:, None] * np.exp(logs))).reshape(factors.shape)
            factors += rate(step) * (observed - expected) / np.where(observed > 0, factors, 1)
            if not (factors[observed > 0] > 0).all():
                raise InputError(
                    f"The learning rule turned a factor negative at step {step + 1}. Use a smaller "
                    'learning_rate, or method="auto", which finds the maximum directly.'
                )
        values = self.mask({"transition": normalised(factors + FLOOR)})
        return point_estimate("paper", values, history=history)


def _schedule(learning_rate: Any) -> Callable[[int], float]:
    if callable(learning_rate):
        return learning_rate
    if isinstance(learning_rate, str) and learning_rate.replace(" ", "") == SCHEDULE:
        return lambda step: 1 / (step + 1)
    if isinstance(learning_rate, Real) and float(learning_rate) > 0:
        return lambda step: float(learning_rate)
    raise InputError(
        f'learning_rate is a positive number, "{SCHEDULE}" or a function of the step, '
        f"not {learning_rate!r}."
    )
