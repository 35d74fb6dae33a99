"""Predictors with a free row for each context: in closed form, or from stored draws."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from bayesmc.arrays import ALL, DrawIndex, Floats, Ints, blocks, log, normalised
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import SEQUENCE
from bayesmc.inference.criteria import Pointwise
from bayesmc.inference.draws import Draws
from bayesmc.models.default_prior import SuffixPrior
from bayesmc.models.row_prior import RowPrior
from bayesmc.models.user_values import check_probabilities, every_context_index
from bayesmc.parallel import thread_map
from bayesmc.results.predictor import VANISHING, Predictor, Variables

ROW_DIMS = ("context", "to_state")


class ConjugatePredictor(Predictor):
    """The exact posterior, its mode, or with `is_mean` its mean. It draws rows on demand.

    Where a context never occurs, a mode has the row of its longest suffix that does, or under a
    stated concentration the prior's mean.
    """

    loo_method = "exact"
    # The counts of new sequences, which are numbered on from the fitted ones.
    _histories: Counts | None = None

    def __init__(
        self, estimator: Any, draws: Draws, counts: Counts | None = None, is_mean: bool = False
    ) -> None:
        super().__init__(estimator, draws, counts)
        self.is_mode = not (self.shape or is_mean)
        self.pools_groups = estimator.has_default_prior and not getattr(self.model, "pooling", None)
        if counts is None:
            self.prior = estimator.row_prior
        elif estimator.has_default_prior and not self.is_mode:
            self.prior = SuffixPrior(self.model, counts)
        else:
            self.prior = RowPrior(self.model, counts)

    def transition_probs(
        self, contexts: Ints, draws: DrawIndex = ALL, component: int = 0
    ) -> Floats:
        numbers = np.arange(self.size)[draws]
        if not self.shape:
            return np.repeat(self.mean_probs(contexts)[None], len(numbers), axis=0)
        from bayesmc.inference.dirichlet import dirichlet

        posterior = self._counts_at(contexts) + self.prior.at(contexts)
        rows = dirichlet(posterior, contexts, numbers, self.draws.seed)
        return np.maximum(rows, VANISHING * (posterior > 0), out=rows)

    def mean_probs(self, contexts: Ints) -> Floats:
        rows = self._counts_at(contexts)
        unseen = ~rows.any(axis=1)
        rows += self._pseudo_counts(contexts)
        if self.is_mode and unseen.any():
            rows[unseen] = self._unseen_rows(contexts[unseen])
        return normalised(rows)

    def _counts_at(self, contexts: Ints) -> Floats:
        rows = self.counts.dense(self.counts.find(contexts))
        if self._histories is not None:
            renumbered = contexts.astype(np.int64)
            renumbered[:, 0] -= len(self.counts.levels[SEQUENCE])
            rows += self._histories.dense(self._histories.find(renumbered))
        return rows

    def given_histories(self, histories: Sequences) -> tuple[Predictor, Ints]:
        counts = Counts(histories, lags=self.model.lags, by=SEQUENCE)
        if self.is_mode or self.model.groups != (SEQUENCE,) or not counts.n_obs:
            return super().given_histories(histories)
        made, numbers = copy(self), np.arange(len(histories))
        made._histories, made._shortened = counts, self._shortened | {self.counts.keys: made}
        has_steps = np.isin(numbers, counts.contexts[:, 0])
        return made, np.where(has_steps, len(self.counts.levels[SEQUENCE]) + numbers, -1)

    def _pseudo_counts(self, contexts: Ints) -> Floats:
        """What the prior adds to the counts: less 1 for a mode than for a mean."""
        prior = self.prior.at(contexts)
        return (prior - 1).clip(0) if self.is_mode else prior

    def _unseen_rows(self, contexts: Ints) -> Floats:
        """A mode's rows [context, to_state] where there are no counts, not yet normalised."""
        prior = self.prior.at(contexts)
        if not self.estimator.has_default_prior:
            return prior
        rows = self.prior.suffixes.longest(contexts)
        return np.where(rows.any(axis=1, keepdims=True), rows, prior)

    def prior_share(self, contexts: Ints) -> Floats:
        places = self.counts.find(contexts)
        mass = self._pseudo_counts(contexts).sum(axis=1)
        total = mass + self.counts.totals[places] * (places >= 0)
        invented = mass if self.is_mode else self.prior.invented_mass(contexts)
        shares = np.divide(invented, total, out=np.ones(len(places)), where=total > 0)
        return shares * (self.prior.n_allowed(contexts) > 1)

    def log_predictive(self, cells: Cells) -> Floats:
        own, total = self._posterior_at(cells)
        if not self.is_mode:
            return log(own / total)
        seen = self.counts.find(cells.contexts) >= 0
        total -= (self.prior.n_allowed(cells.contexts) * seen)[cells.row]
        logs = log((own - seen[cells.row]).clip(0) / total)
        if not seen.all():
            logs[~seen[cells.row]] = self._log_means(cells.select(~seen))
        return logs

    def total_log_predictive(self, cells: Cells) -> float:
        """A row that a sequence has not shown before is learnt as the sequence goes on."""
        if self.is_mode or not (self.pools_groups and SEQUENCE in self.counts.keys):
            return super().total_log_predictive(cells)
        from bayesmc.inference import conjugate

        is_new, total = self.counts.find(cells.contexts) < 0, 0.0
        if not is_new.all():
            total += super().total_log_predictive(cells.select(~is_new))
        if is_new.any():
            new = cells.select(is_new)
            total += conjugate.log_evidence(new, *self.prior.at_cells(new))
        return total

    def _posterior_at(self, cells: Cells) -> tuple[Floats, Floats]:
        """Each cell's count plus its concentration, and the same of its row."""
        counts, (own, total) = self.counts, self.prior.at_cells(cells)
        if cells.are(counts):
            return own + counts.weight, total + counts.totals[counts.row]
        rows = counts.find(cells.contexts)[cells.row]
        found = counts.find_cells(rows, cells.target)
        return own + counts.weight[found] * (found >= 0), total + counts.totals[rows] * (rows >= 0)

    @cached_property
    def pointwise(self) -> Pointwise:
        from bayesmc.inference import conjugate

        return conjugate.pointwise(self.counts, *self.prior.at_cells(Cells.of(self.counts)))

    def exact_by_sequence(self, cells: Cells, shares: Any, weights: Floats) -> Pointwise:
        from bayesmc.inference import conjugate

        terms = conjugate.pointwise_by_sequence(cells, *self._posterior_at(cells), shares, weights)
        if isinstance(self.prior, SuffixPrior) and len(self.prior.scale) > 1:
            # The priors of other rows hold each sequence's counts, so only a refit leaves it out.
            return terms._replace(pareto_k=np.full(len(terms.loo), np.inf))
        return terms

    def variables(self) -> Variables:
        self.prior.check_rows(self.size)
        return {"transition": (ROW_DIMS, every_fitted_row(self))}


class StoredRowsPredictor(Predictor):
    """Rows from NUTS, an optimiser or a user's model. Contexts that they lack get the prior's.

    A user's draws may hold `every_row`, of the contexts that never occur too.
    """

    def __init__(self, estimator: Any, draws: Draws, counts: Counts | None = None) -> None:
        super().__init__(estimator, draws, counts)
        self.conjugate = ConjugatePredictor(estimator, draws, counts)
        self.pools_groups = self.conjugate.pools_groups
        self.rows: Floats = (
            draws.latent["every_row"] if draws.latent else draws.values["transition"]
        )
        if draws.prior_known:
            self.loo_method = self.conjugate.loo_method
        else:
            check_probabilities(self.rows, "The rows of transition")

    def _places(self, contexts: Ints) -> Ints:
        if self.draws.latent:
            return every_context_index(self.counts, contexts)
        return self.counts.find(contexts)

    def transition_probs(
        self, contexts: Ints, draws: DrawIndex = ALL, component: int = 0
    ) -> Floats:
        places = self._places(contexts)
        rows = self.rows[np.ix_(np.arange(self.size)[draws], places)]
        if (places < 0).any():
            rows[:, places < 0] = self.conjugate.transition_probs(contexts[places < 0], draws)
        return rows

    def mean_probs(self, contexts: Ints) -> Floats:
        places = self._places(contexts)
        rows = self.rows.mean(axis=0)[places]
        rows[places < 0] = self.conjugate.mean_probs(contexts[places < 0])
        return rows

    def prior_share(self, contexts: Ints) -> Floats:
        known = self.draws.prior_known
        return self.conjugate.prior_share(contexts) if known else super().prior_share(contexts)

    @cached_property
    def pointwise(self) -> Pointwise:
        """The closed forms hold however the posterior was drawn."""
        return self.conjugate.pointwise if self.draws.prior_known else super().pointwise


def every_fitted_row(predictor: Predictor) -> Floats:
    """The rows [draw, context, to_state] of the contexts that occur, drawn on every core."""
    contexts = predictor.counts.contexts
    rows = np.empty((predictor.size, len(contexts), predictor.space.n_to))

    def fill(part: slice) -> None:
        rows[:, part] = predictor.transition_probs(contexts[part])

    thread_map(fill, blocks(len(contexts), predictor.size * predictor.space.n_to, budget=2**18))
    return rows
