"""How MTD and MTDg are fitted, sampled and summarised."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmc.arrays import Floats, check_size, log
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.errors import InputError
from bayesmc.inference.criteria import Pointwise, log_mean
from bayesmc.inference.draws import Draws, Sampling, Values
from bayesmc.inference.em import major_modes
from bayesmc.inference.formula import Contexts
from bayesmc.models.default_prior import LEAST_CONCENTRATION, LEAST_FOR_NUTS, best_concentration
from bayesmc.models.estimator import PAPER_ZERO, Estimator, Modes, Observed
from bayesmc.models.formula_predictor import FormulaPredictor
from bayesmc.models.lag_mixture.em import lag_modes, matrix_entries
from bayesmc.models.row_prior import Scale
from bayesmc.results.predictor import Predictor, Variables

if TYPE_CHECKING:
    import pymc as pm

# The entries of a matrix, where weights may be negative.
MAX_SIGNED = 10_000
# Past this many entries, Gibbs is quicker than NUTS under any prior.
_MOST_FOR_NUTS = 1000
# Convergence is judged on about this many next-state probabilities.
_MONITORED = 2000
# Along a ridge of more standard errors than this, its curve slows plain NUTS.
_LONG_RIDGE = 15


class MTDPredictor(FormulaPredictor):
    weights_name: str | None = "weights"

    def __init__(self, estimator: Estimator, draws: Draws) -> None:
        super().__init__(estimator, draws)
        if draws.method == "gibbs":
            self.loo_method = "integrated"

    @cached_property
    def pointwise(self) -> Pointwise:
        """Under a sparse prior, importance sampling would flatter each move that occurs once."""
        if self.draws.method != "gibbs":
            return super().pointwise
        parts = self.map_log_likelihood(Cells.of(self.counts), lambda t: (log_mean(t), t.var(1)))
        lppd, p_waic = map(np.concatenate, zip(*parts, strict=True))
        return Pointwise(self.draws.latent["loo"], lppd, p_waic, np.full(len(lppd), np.nan))

    def monitored(self) -> Floats:
        """Of a large matrix, the largest entries."""
        rows = self.draws.values["transition"].reshape(self.size, -1)
        largest = np.sort(np.argsort(-rows.mean(axis=0))[:_MONITORED])
        return np.hstack([rows[:, largest], self.draws.values["weights"]])


class LagMixtureEstimator(Estimator):
    """EM for the MAP. The Gibbs sampler takes over where NUTS would be slow."""

    takes_concentration = True

    def __init__(self, model: Any, counts: Counts) -> None:
        super().__init__(model, counts)
        if counts.is_weighted:  # Only whole observations can be dealt among the lags.
            self.sample_methods = tuple(m for m in self.sample_methods if m != "gibbs")

    def check(self) -> None:
        # EM holds ten such tables.
        size = 10 * len(self.model.lags) * self.space.n_from * self.space.n_to
        check_size(f"Fitting {self.model.name}", size, "Try fewer lags, or MC(1).")

    def choose_scale(self) -> Scale:
        least = LEAST_CONCENTRATION if "gibbs" in self.sample_methods else LEAST_FOR_NUTS
        return best_concentration(self.counts.project(self.counts.lags[:1])[0], least)

    def default_sampler(self) -> str:
        rows = self.priors["transition"]
        is_slow = rows.min() < self.least_for_nuts or rows.size > _MOST_FOR_NUTS
        if is_slow and "gibbs" in self.sample_methods:
            return "gibbs"
        return super().default_sampler()

    def draw(self, method: str, sampling: Sampling) -> Draws:
        if method != "gibbs":
            return super().draw(method, sampling)
        from bayesmc.models.lag_mixture.gibbs import gibbs

        starts = major_modes(self.modes(1.0))
        return gibbs(self.model.name, self.counts, self.priors, starts, sampling)


class MTDEstimator(LagMixtureEstimator):
    """EM starts from many points, since the likelihood has local maxima."""

    sample_methods = ("nuts", "gibbs")
    n_random_starts = 7
    least_for_nuts = 0.1

    def modes(self, extra: float = 0.0) -> Modes:
        return lag_modes(self.model, self.counts, self.priors, extra, self.n_random_starts)

    def predictor(self, draws: Draws) -> Predictor:
        return MTDPredictor(self, draws)

    def why_no_fit(self) -> str | None:
        if self.model.sparse and len(self.model.lags) > 1:
            return (
                f"{self.model.name} has no MAP: the sparse prior has no mode. Use sample, or leave "
                "out sparse=True."
            )
        return super().why_no_fit()

    def n_params(self, predictor: Predictor, convention: str) -> int:
        return self._n_free_entries(predictor, PAPER_ZERO if convention == "paper" else 0)


class SignedMTDEstimator(MTDEstimator):
    """A barrier method, from the maxima that have no negative weight."""

    def check(self) -> None:
        if (size := self.space.n_from * self.space.n_to) > MAX_SIGNED:
            raise InputError(
                f"Negative weights take a matrix of at most {MAX_SIGNED:,} entries, and these data "
                f"need {size:,}. Merge rare states, or use plain MTD."
            )

    def modes(self, extra: float = 0.0) -> Modes:
        from bayesmc.models.lag_mixture.signed import maximise_signed

        plain = super().modes(extra)[:3]
        if min(len(self.model.lags), self.space.n_to) == 1:
            return plain
        entries, count = matrix_entries(self.counts), self.counts.weight
        pseudo = self.priors["transition"] + extra - 1

        def height(mode: Values) -> float:
            rows = mode["transition"]
            log_prior = (pseudo * log(np.where(pseudo == 0, 1, rows))).sum()
            return float(count @ log(rows.ravel()[entries] @ mode["weights"]) + log_prior)

        modes = [mode for _, mode in plain]
        modes += [maximise_signed(entries, count, pseudo, **mode) for mode in modes]
        best = max(modes, key=height)
        return [(height(best), best)]

    def why_no_posterior(self) -> str:
        return (
            f"{self.model.name} has no posterior and no PyMC model: a Dirichlet prior allows no "
            "negative weight, and how negative one can be depends on the matrix. Use fit, or plain "
            "MTD."
        )

    def to_pymc(self, observed: Observed = None) -> "pm.Model":
        raise InputError(self.why_no_posterior())


class MTDgPredictor(MTDPredictor):
    """Its parameters are not identified, so it reports and monitors what is."""

    weights_name = "contribution"

    @cached_property
    def contribution(self) -> Floats:
        """The weight of each lag, less what all its rows share [draw, lag].

        The row of a state that never occurs at that lag is left out, since no data bear on it.
        """
        rows = self.draws.values["transition"]
        seen = np.zeros((*rows.shape[1:3], 1), dtype=bool)
        seen[np.arange(len(seen)), Contexts(self.counts, self.counts.contexts).lagged] = True
        shared = rows.min(axis=2, where=seen, initial=1).sum(axis=2)
        return self.draws.values["weights"] * (1 - shared).clip(0)

    def variables(self) -> Variables:
        return super().variables() | {"contribution": (("lag",), self.contribution)}

    def monitored(self) -> Floats:
        """The contributions, and next-state probabilities in contexts from common to rare."""
        counts = self.counts
        stride = -(-len(counts.contexts) * self.space.n_to // _MONITORED)
        probs = self.transition_probs(counts.contexts[np.argsort(-counts.totals)[::stride]])
        return np.hstack([self.contribution, probs.reshape(self.size, -1)])

    def describe(self) -> list[str]:
        return [self._describe("contributions", ("lag",), self.contribution)]


class MTDgEstimator(LagMixtureEstimator):
    """NUTS, which "lifted" runs along a straightened ridge; "adaptive" does if that is long."""

    sample_methods = ("adaptive", "lifted", "nuts", "gibbs")
    n_random_starts = 1
    least_for_nuts = 0.5

    def modes(self, extra: float = 0.0) -> Modes:
        # The likelihood is concave in weight × transition, so only a prior makes more modes.
        is_flat = not extra and all((prior == 1).all() for prior in self.priors.values())
        n_random = None if is_flat else self.n_random_starts
        return lag_modes(self.model, self.counts, self.priors, extra, n_random)

    def draw(self, method: str, sampling: Sampling) -> Draws:
        if method in ("nuts", "gibbs"):
            return super().draw(method, sampling)
        if min(len(self.model.lags), self.space.n_to) > 1:
            from bayesmc.models.lag_mixture.lifted import Ridge

            ridge = Ridge(self)
            if method == "lifted" or ridge.length >= _LONG_RIDGE:
                return ridge.sample(sampling)
        return super().draw("nuts", sampling)

    def predictor(self, draws: Draws) -> Predictor:
        return MTDgPredictor(self, draws)

    def n_params(self, predictor: Predictor, convention: str) -> int:
        return (self.space.n_to - 1) * (1 + len(self.model.lags) * (self.space.n_from - 1))
