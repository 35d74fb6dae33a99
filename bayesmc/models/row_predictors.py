"""Predictors with a free row for each context: in closed form, or from stored draws."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesmc.arrays import ALL, DrawIndex, Floats, Ints, blocks, log, normalised
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.inference.criteria import Pointwise
from bayesmc.inference.draws import Draws
from bayesmc.models.row_prior import RowPrior
from bayesmc.models.user_values import check_probabilities, every_context_index
from bayesmc.parallel import thread_map
from bayesmc.results.predictor import Predictor, Variables

ROW_DIMS = ("context", "to_state")


class ConjugatePredictor(Predictor):
    """The exact posterior or its mode. It holds only counts, and draws rows on demand.

    A context that never occurs has the prior's mean in an estimate, and draws from the prior in a
    posterior. `extra` is added to every concentration.
    """

    loo_method = "exact"

    def __init__(
        self, estimator: Any, draws: Draws, counts: Counts | None = None, extra: float = 0.0
    ) -> None:
        super().__init__(estimator, draws, counts)
        self.prior = RowPrior(self.model, self.counts, extra)

    def transition_probs(
        self, contexts: Ints, draws: DrawIndex = ALL, component: int = 0
    ) -> Floats:
        numbers = np.arange(self.size)[draws]
        if not self.shape:
            return np.repeat(self.mean_probs(contexts)[None], len(numbers), axis=0)
        from bayesmc.inference.dirichlet import dirichlet

        posterior = self.counts.dense(self.counts.find(contexts)) + self.prior.at(contexts)
        return dirichlet(posterior, contexts, numbers, self.draws.seed)

    def mean_probs(self, contexts: Ints) -> Floats:
        places = self.counts.find(contexts)
        rows = self.counts.dense(places)
        rows += self._pseudo_counts(contexts)
        rows[places < 0] = self.prior.at(contexts[places < 0])
        return normalised(rows)

    def _pseudo_counts(self, contexts: Ints) -> Floats:
        """What the prior adds to the counts: less 1 for a mode than for a mean."""
        prior = self.prior.at(contexts)
        return prior if self.shape else (prior - 1).clip(0)

    def prior_share(self, contexts: Ints) -> Floats:
        places = self.counts.find(contexts)
        mass = self._pseudo_counts(contexts).sum(axis=1)
        shares = np.where(places < 0, 1, mass / (mass + self.counts.totals[places]))
        return self.prior.zero_where_certain(shares, contexts)

    def log_predictive(self, cells: Cells) -> Floats:
        counts = self.counts
        if cells.are(counts):
            n, n_row = counts.count, counts.totals[counts.row]
        else:
            rows = counts.find(cells.contexts)[cells.row]
            found = counts.find_cells(rows, cells.target)
            n, n_row = counts.count[found] * (found >= 0), counts.totals[rows] * (rows >= 0)
        own, total, entries = self.prior.at_cells(cells)
        is_mode = (n_row > 0) & (not self.shape)
        return log((n + own - is_mode).clip(0) / (n_row + total - is_mode * entries))

    @cached_property
    def pointwise(self) -> Pointwise:
        from bayesmc.inference import conjugate

        return conjugate.pointwise(self.counts, *self._cell_prior())

    def exact_by_sequence(self, shares: Any) -> Pointwise:
        from bayesmc.inference import conjugate

        return conjugate.pointwise_by_sequence(self.counts, *self._cell_prior(), shares)

    def _cell_prior(self) -> tuple[Floats, Floats]:
        return self.prior.at_cells(Cells.of(self.counts))[:2]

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

    def mean_probs(self, contexts: Ints, weights: Floats | None = None) -> Floats:
        """The draws count equally, or by `weights` [draw]."""
        weights = normalised(np.ones(self.size) if weights is None else weights)
        places = self._places(contexts)
        rows = np.tensordot(weights, self.rows, 1)[places]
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
