"""The full Markov chain: a free row for every context."""

from functools import cached_property
from math import log, log10
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmc.arrays import normalised
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.data.packing import distinct_rows
from bayesmc.data.windows import SEQUENCE
from bayesmc.errors import InputError, one_of
from bayesmc.inference.draws import Draws, Sampling, Values
from bayesmc.inference.formula import Contexts, LagTerms
from bayesmc.models.base import Model
from bayesmc.models.default_prior import SuffixPrior
from bayesmc.models.estimator import PAPER_ZERO, Estimator, Modes
from bayesmc.models.hierarchy.estimator import HierarchyEstimator, Level
from bayesmc.models.row_predictors import ROW_DIMS, ConjugatePredictor, StoredRowsPredictor
from bayesmc.models.row_prior import RowPrior, Scale
from bayesmc.models.settings import as_concentration, as_zeros, check_lags
from bayesmc.models.suffixes import SPREAD
from bayesmc.results.predictor import Predictor

if TYPE_CHECKING:
    import pymc as pm

# The number of parameters must fit a float.
MAX_CONTEXT_DIGITS = 290


class MC(Model):
    """The Markov chain of a given order, with a Dirichlet prior on each context's row.

    By default `fit` is maximum likelihood, and `sample` centres each row on those of shorter
    contexts. Only contexts that occur are stored. Any other follows its longest suffix that does.

    Parameters
    ----------
    order, lags
        The context is the last `order` states, or those at `lags`. Order 0 is independent draws.
    concentration
        A number, an array [to_state] or [context, to_state] over all contexts, or "learn".
        Rows are then independent, and a context that never occurs has this prior alone.
    absorbing, forbidden
        States that are never left; and pairs (from, to) that never occur, or "repeats".
    by
        "position", "sequence", "period(500)" for each 500 positions, or columns of the data: each
        group has its own matrix. A column is read where the step starts; the calendar and "lead(x)"
        at the step being predicted.
    pooling
        The default prior centres each group's row on the pooled one, and "none" keeps groups apart.
        "partial" is the full hierarchy, with `shared` rows and a learned `strength`;
        `concentration` is then the prior of the shared rows.
    covariates
        A formula such as "male + log(duration)", whose terms tilt the next-state probabilities.
    gaps
        "drop" scores a state only if its lags are known. "sum" sums over the missing ones.

    Examples
    --------
    >>> MC(1).fit("aabab").predict("a").values
    array([0.33333333, 0.66666667])
    >>> fit = MC(2, concentration="learn").fit(bmc.datasets.koeberg())
    >>> round(float(fit.params["concentration"]), 1)
    0.4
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
        by: Any = (),
        pooling: str | None = None,
        covariates: Any = None,
        gaps: str = "drop",
    ) -> None:
        super().__init__(order, lags=lags, covariates=covariates, gaps=gaps)
        check_lags(self, lags, concentration, least=0)
        self.concentration = as_concentration(concentration, learnable=True)
        self.absorbing, self.forbidden = as_zeros(absorbing, forbidden)
        self.groups = _as_groups(by)
        self.by = self.groups[0] if len(self.groups) == 1 else self.groups
        one_of("pooling", pooling, None, "none", "partial")
        if pooling == "partial" and not self.groups:
            raise InputError('pooling="partial" needs groups to pool: give by= too.')
        self.pooling = pooling
        self._learns_prior = pooling == "partial" or self.concentration == "learn"
        if self._learns_prior and self.covariates:
            raise InputError('Covariates go with a fixed prior: leave out "learn" and "partial".')
        if self.sums_gaps and (self._learns_prior or SEQUENCE in self.groups):
            raise InputError('gaps="sum" does not go with "learn", "partial" or by="sequence".')

    def build(self, data: Any) -> "pm.Model":
        import pymc as pm

        from bayesmc.models.observations import with_zeros

        with pm.Model(coords=data.coords) as model:
            prior = data.row_prior.at_fitted() if self._learns_prior else data.priors["transition"]
            if self._learns_prior and data.learns_concentration:
                prior = pm.LogNormal("concentration", 0, SPREAD) * prior
            if self.pooling == "partial":
                top, groups = data.levels
                strength = pm.LogNormal("strength", log(data.counts.space.n_to), SPREAD)
                shared = pm.Dirichlet.dist(prior[top.first_leaf])
                prior = (
                    strength * with_zeros("shared", shared, top.allowed, top.dims)[groups.parent]
                )
            if self._learns_prior and not data.pointwise:
                data.observe_integrated(prior)
            else:
                rows = with_zeros("transition", pm.Dirichlet.dist(prior), data.allowed, ROW_DIMS)
                data.observe(transition=rows)
        return model

    def formula(self, xp: Any, contexts: Contexts, transition: Any) -> LagTerms:
        own_row = contexts.counts.find(contexts.codes)
        return LagTerms("sum", transition[..., None, :, :], own_row[:, None])

    def estimator(self, counts: Counts) -> Estimator:
        if self.covariates or self.sums_gaps:
            return super().estimator(counts)
        if self._learns_prior:
            return HierarchyEstimator(self, counts, self._parent_levels)
        return MCEstimator(self, counts)

    def _priors(self, rows: RowPrior) -> Values:
        return {} if self._learns_prior else {"transition": rows.at_fitted()}

    def _parent_levels(self, lags: tuple[int, ...]) -> list[Level]:
        return [Level("shared", "shared_context", lags[::-1])] if self.pooling == "partial" else []


def _as_groups(by: Any) -> tuple[str, ...]:
    names = [by] if isinstance(by, str) else () if by is None else by
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f'by takes "position", "sequence" or column names, not {by!r}.')
    return tuple(dict.fromkeys(names))


class MCEstimator(Estimator):
    """The prior is conjugate, so the mode, the posterior and the evidence are closed forms."""

    sample_methods = ("exact", "nuts")
    n_random_starts = 0
    takes_concentration = True
    least_for_nuts = 0.1

    @cached_property
    def row_prior(self) -> RowPrior:
        return (SuffixPrior if self.scale else RowPrior)(self.model, self.counts, self.scale)

    def scaled(self, scale: Scale | None = None) -> Estimator:
        if scale is not None or not self.has_default_prior:
            return super().scaled(scale)
        # The prior that chooses the strengths holds the counts of every suffix, and so is kept.
        prior = SuffixPrior(self.model, self.counts)
        made = super().scaled(prior.scale)
        made.row_prior = prior
        return made

    def check(self) -> None:
        if (digits := len(self.model.lags) * log10(self.space.n_from)) > MAX_CONTEXT_DIGITS:
            raise InputError(
                f"{self.model.name} is too large to hold: it has 10^{digits:.0f} contexts, and the "
                f"limit is 10^{MAX_CONTEXT_DIGITS}. Try a lower order, or MTD, which grows by one "
                "parameter per lag."
            )
        self.row_prior.at(self.counts.contexts[:1])

    def check_sampling(self, method: str, sampling: Sampling) -> None:
        if method != "exact":
            super().check_sampling(method, sampling)

    def _least_concentration(self) -> float:
        """Without a row for every context, which may be too many to hold."""
        if not self.knows_prior:
            return super()._least_concentration()
        return self.row_prior.concentration.min()

    def modes(self, extra: float = 0.0) -> Modes:
        rows = (self.counts.dense() + (extra - 1) + self.priors["transition"]).clip(0)
        return [(0.0, {"transition": normalised(rows)})]

    def estimate(self, method: str, **options: Any) -> Draws:
        return Draws(method) if method == "auto" else super().estimate(method)

    def smoothed_fit(self) -> Predictor | None:
        if not self.knows_prior:
            return super().smoothed_fit()
        return ConjugatePredictor(self, Draws("auto"), is_mean=True)

    def draw(self, method: str, sampling: Sampling) -> Draws:
        if method == "exact":
            return Draws(method, sampling.shape, seed=sampling.seed)
        return super().draw(method, sampling)

    def predictor(self, draws: Draws) -> Predictor:
        return StoredRowsPredictor(self, draws) if draws.values else ConjugatePredictor(self, draws)

    def log_evidence(self) -> float:
        from bayesmc.inference import conjugate

        if not self.knows_prior:
            return super().log_evidence()
        own, total = self.row_prior.at_cells(Cells.of(self.counts))
        return conjugate.log_evidence(Cells.of(self.counts), own, total)

    def n_params(self, predictor: Predictor, convention: str) -> int:
        counts = self.counts
        if convention == "free":
            n_groups = len(distinct_rows(counts.contexts[:, : len(self.model.groups)])[0])
            return n_groups * self._free_per_group()
        if predictor.draws.values or self.model.concentration not in (None, 1):
            entries = predictor.variables()["transition"][1]
        else:
            entries = counts.weight / counts.totals[counts.row]
        return int((entries >= PAPER_ZERO).sum()) - len(counts.contexts)

    def _free_per_group(self) -> int:
        """The free entries of every context that can occur."""
        space, n_own, depth = self.space, len(self.space.own), len(self.model.lags)
        if self.moves is None:
            # Start markers can fill only the oldest lags.
            shorter = sum(n_own**k for k in range(depth)) if space.start else 0
            return (n_own**depth + shorter) * (space.n_to - 1)
        step = np.zeros((space.n_from, space.n_from), dtype=bool)
        step[:, :n_own] = self.moves[:, :n_own]
        step[n_own:, n_own:] = True
        free = (self.moves.sum(axis=1) - 1).astype(object)
        for gap in np.diff(self.model.lags):
            free = np.linalg.matrix_power(step, gap).astype(object) @ free
        return int(free.sum())
