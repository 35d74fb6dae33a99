"""The predictor of any family: its formula, run by NumPy on the draws."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bayesmc.arrays import ALL, BLOCK, DrawIndex, Floats, Ints, blocks
from bayesmc.data.cells import Cells
from bayesmc.errors import InputError
from bayesmc.inference.draws import Draws
from bayesmc.inference.formula import Contexts, LagTerms, as_terms
from bayesmc.models.row_predictors import ConjugatePredictor
from bayesmc.models.user_values import check_probabilities
from bayesmc.parallel import thread_map
from bayesmc.results.predictor import Predictor

# A printed result shows this many entries of a parameter.
MOST_SHOWN = 8
# A user's formula is tried on this many draws and contexts. They differ, so that mixed axes show.
_TRIAL_DRAWS, _TRIAL_CONTEXTS = 7, 101


class FormulaPredictor(Predictor):
    """Where each lag has a term of its own, one table serves every context."""

    def __init__(self, estimator: Any, draws: Draws) -> None:
        super().__init__(estimator, draws)
        if not self.priors:  # The formula or its parameters may be a user's.
            self._check_formula()

    def _check_formula(self) -> None:
        contexts = np.resize(self.counts.contexts, (_TRIAL_CONTEXTS, len(self.counts.keys)))
        shape = (_TRIAL_DRAWS, _TRIAL_CONTEXTS, self.space.n_to)
        advice = (
            f"{type(self.model).__name__}.formula must give probabilities [..., context, "
            "to_state], where ... is the axis of draws that each parameter may have in front. "
            "Index as matrix[..., rows, :], and write a number as number[..., None, None]."
        )
        try:
            probs = self.transition_probs(contexts, np.arange(_TRIAL_DRAWS) % self.size)
        except (IndexError, ValueError) as error:
            raise InputError(f"{advice} It failed with: {error}") from error
        if probs.shape != shape:
            raise InputError(f"{advice} It gave the shape {probs.shape}, not {shape}.")
        check_probabilities(probs, f"The next-state probabilities that {self.model.name} gives")

    def _formula(self, contexts: Contexts, draws: DrawIndex) -> Any:
        params = {name: self.draws.values[name][draws] for name in self.model.parameters}
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.model.formula(np, contexts, **params)

    def transition_probs(
        self, contexts: Ints, draws: DrawIndex = ALL, component: int = 0
    ) -> Floats:
        given = Contexts(self.counts, contexts)
        probs = np.exp(as_terms(self._formula(given, draws), given).log_probs(np))
        if any("context" in dims for dims in self.model.parameters.values()):
            # Such a parameter has no row for a context that never occurs.
            unseen = self.counts.find(contexts) < 0
            if unseen.any():
                probs[:, unseen] = self._conjugate.transition_probs(contexts[unseen], draws)
        return probs

    @cached_property
    def _conjugate(self) -> ConjugatePredictor:
        return ConjugatePredictor(self.estimator, self.draws, self.counts)

    def lag_terms(self, draws: DrawIndex) -> tuple[str, Floats] | None:
        terms = self._formula(Contexts(self.counts, self.counts.contexts[:1]), draws)
        is_per_lag = isinstance(terms, LagTerms) and terms.rows is None
        return (terms.combine, terms.table) if is_per_lag else None

    def _reading(self, combine: Any, table: Floats, contexts: Ints) -> LagTerms:
        return LagTerms(combine, table, Contexts(self.counts, contexts).lagged)

    def mean_probs(self, contexts: Ints) -> Floats:
        if (per_lag := self.lag_terms(ALL)) is None:
            return super().mean_probs(contexts)
        combine, table = per_lag
        if combine == "sum":
            table = table.mean(axis=0, keepdims=True)

        def mean(part: slice) -> Floats:
            return np.exp(self._reading(combine, table, contexts[part]).log_probs(np)).mean(axis=0)

        means = thread_map(mean, blocks(len(contexts), len(table) * self.space.n_to))
        return np.concatenate([np.zeros((0, self.space.n_to)), *means])

    def map_log_likelihood[R](self, cells: Cells, function: Callable[[Floats], R]) -> list[R]:
        if (per_lag := self.lag_terms(ALL)) is None:
            return super().map_log_likelihood(cells, function)
        combine, table = per_lag[0], np.ascontiguousarray(np.moveaxis(per_lag[1], 0, -1))
        # A sum needs only the next states that occur, and a product needs all to normalise.
        per_context = len(cells.row) / len(cells.contexts) if combine == "sum" else self.space.n_to

        def apply(part: Cells) -> R:
            terms = self._reading(combine, table, part.contexts)
            return function(terms.log_cells(part.row, part.target))

        return thread_map(apply, cells.split(int(BLOCK / 4 / per_context / self.size)))

    def prior_share(self, contexts: Ints) -> Floats:
        """Roughly: it is the prior's share in the row of the latest state."""
        if "transition" not in self.priors:
            return super().prior_share(contexts)
        return self._share_by_state[Contexts(self.counts, contexts).lagged[:, 0]]

    @cached_property
    def _share_by_state(self) -> Floats:
        # A mode owes a flat prior nothing, unless its state was never left.
        prior = self.priors["transition"] if self.shape else (self.priors["transition"] - 1).clip(0)
        mass = prior.sum(axis=-1).reshape(-1, self.space.n_from)[0]
        latest = Contexts(self.counts, self.counts.contexts).lagged[:, 0]
        seen = np.bincount(latest, self.counts.totals, len(mass))
        return np.divide(mass, mass + seen, out=np.ones_like(mass), where=seen > 0)

    def describe(self) -> list[str]:
        """The mean of each parameter that is a number or a vector."""
        variables = self.variables()
        names = [name for name in self.model.parameters if len(variables[name][0]) <= 1]
        return [self._describe(name, *variables[name]) for name in names]

    def _describe(self, title: str, dims: tuple[str, ...], values: Floats) -> str:
        means = values.mean(axis=0)
        if not dims:
            return f"{title}: {means:.3f}"
        labels = self.coords(set(dims)).get(dims[0], range(len(means)))
        largest = np.sort(np.argsort(-abs(means))[:MOST_SHOWN])
        shown = ", ".join(f"{dims[0]} {labels[i]}: {means[i]:.3f}" for i in largest)
        return f"largest {title}: {shown}" if len(means) > MOST_SHOWN else f"{title}: {shown}"
