"""How a family is fitted and sampled with its gaps summed out."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmc.arrays import Floats, Ints, normalised
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.data.windows import Key, ordered_keys
from bayesmc.errors import InputError, TooLarge
from bayesmc.inference.draws import Draws, Sampling, Values
from bayesmc.inference.em import distinct_modes
from bayesmc.models.climb import climb_rows
from bayesmc.models.default_prior import LEAST_FOR_NUTS
from bayesmc.models.estimator import Estimator, Modes, Observed
from bayesmc.models.gaps.predictor import GapPredictor
from bayesmc.models.gaps.stretches import Positions, Stretches
from bayesmc.models.row_prior import Scale
from bayesmc.models.wrapper import WrapperEstimator
from bayesmc.results.predictor import Predictor

if TYPE_CHECKING:
    from bayesmc.models.observations import Observations

# Multiplications in one pass, past which a fit or NUTS would take many minutes or hours.
MAX_FITTED, MAX_SAMPLED = 2 * 10**8, 10**7
# Contexts × next states.
MAX_ENTRIES = 300_000
# With fewer whole transitions than this, the default prior is flat.
FEWEST_WHOLE = 30
# Beside two starts from the data, so many random ones as take this many multiplications.
_EFFORT, _MOST_RANDOM = 10**6, 20
# Expected counts are made whole numbers in these units.
_PRECISION = 100


class GapEstimator(WrapperEstimator):
    """`base` has the transitions that are seen whole, and a row for each context in a gap."""

    def __init__(self, model: Any, counts: Counts) -> None:
        self.model, self.counts, self.space = model, counts, counts.space
        self.positions = Positions.of(Cells.of(counts), model.order)
        self.steps = Stretches.of(self.positions, model.lags, counts.space)
        self.distinct_steps, self.copies = self.steps.distinct()
        if model.covariates and not self.context_counts.n_obs:
            raise InputError(
                f"{model.name} takes the moves that have effects from whole transitions, and no "
                f"{model.order + 1} states in a row are known. Use by=, or a lower order."
            )
        super().__init__(model, counts, model.replace(gaps="drop").estimator(self.context_counts))
        self.tilt = self.base.tilt
        if model.order > 1:  # Sparser rows take NUTS four times the steps.
            self.least_for_nuts = max(self.least_for_nuts, LEAST_FOR_NUTS)

    def steps_of(self, cells: Cells) -> Stretches:
        return Stretches.of(Positions.of(cells, self.model.order), self.model.lags, self.space)

    def _counted(self, cells: Ints, lags: Any, count: Ints, weight: Floats | None = None) -> Counts:
        keys: tuple[Key, ...] = ordered_keys([*self.model.groupings, *lags])
        counts = self.counts
        if weight is not None:
            weight = weight * counts.boundaries.mean_weight if counts.is_weighted else None
        return Counts.from_cells(
            cells,
            count,
            self.space,
            keys,
            levels={name: counts.levels[name] for name in self.model.groupings},
            condition_on=counts.condition_on,
            boundaries=counts.boundaries,
            calendar=counts.calendar,
            survey_weight=weight,
        )

    @cached_property
    def context_counts(self) -> Counts:
        groups, windows, _, target, weight = self.positions
        cells = np.column_stack([groups, windows[:, -np.array(self.model.lags[::-1])], target])
        is_whole = (cells >= 0).all(axis=1)
        whole = self._counted(
            cells[is_whole], self.model.lags, np.ones(is_whole.sum(), int), weight[is_whole]
        )
        return whole._with_contexts(self.steps.contexts)

    @cached_property
    def successions(self) -> Counts:
        """Each known state after the one before it, however long the gap."""
        groups, _, latest, target, _ = self.positions
        cells = np.column_stack([groups, latest, target])[target >= 0]
        return self._counted(cells, [1], np.ones(len(cells), int))

    def as_counts(self, table: Floats) -> Counts:
        """`table` [context, to_state], rounded."""
        row, target = np.nonzero(table := np.rint(table))
        cells = np.column_stack([self.steps.contexts[row], target])
        made = self._counted(cells, self.model.lags, table[row, target])
        return made._with_contexts(self.steps.contexts)

    def check(self) -> None:
        self._check_work(MAX_FITTED, "a fit")
        own = self.base.counts if self.tilt is None else self.tilt.own_counts
        if (size := len(own.contexts) * self.space.n_to) > MAX_ENTRIES:
            raise TooLarge(
                f"The gaps of these data give {self.model.name} {size:,} probabilities, and the "
                f'limit is {MAX_ENTRIES:,}. Use a lower order, or gaps="drop".'
            )
        self.base.check()
        if self.moves is not None and np.isinf(self._expected(self._allowed_steps)[0]):
            raise InputError(
                f"The data make a move that {self.model.name} rules out, or cross a gap that is "
                "too short for the moves it allows. Correct them, or absorbing= and forbidden=."
            )

    def check_sampling(self, method: str, sampling: Sampling) -> None:
        self._check_work(MAX_SAMPLED, "NUTS")
        super().check_sampling(method, sampling)

    @property
    def work(self) -> int:
        return self.distinct_steps.n_links

    def _check_work(self, limit: int, what: str) -> None:
        if (work := self.work) > limit:
            raise TooLarge(
                f"Summing over these gaps takes {self.model.name} {work:,} multiplications, and "
                f'{what} takes at most {limit:,}. Use a lower order, or gaps="drop".'
            )

    def scaled(self, scale: Scale | None = None) -> Estimator:
        if scale is None and self.context_counts.n_obs < FEWEST_WHOLE and self.tilt is None:
            return self
        base = self.base.scaled(scale)
        return self._around(base, base.scale)

    def describe_prior(self) -> str:
        is_flat = self.has_default_prior and not self.scale
        return "flat, since few transitions are whole" if is_flat else super().describe_prior()

    # Estimates.

    @property
    def _allowed_steps(self) -> Floats:
        """[from_state, to_state]"""
        return np.ones((self.space.n_from, self.space.n_to)) * (
            1 if self.moves is None else self.moves
        )

    def _rows(self, matrix: Floats) -> Floats:
        """Each context's row under the first-order `matrix`."""
        return normalised(matrix)[self.space.from_index(self.steps.contexts[:, -1])]

    def _expected(self, matrix: Floats) -> tuple[float, Floats]:
        return self.distinct_steps.expected_counts(self._rows(matrix))

    def _first_guesses(self) -> Iterator[Floats]:
        """Rows [context, to_state]. Gaps can be crossed in many ways, which are local maxima."""
        pairs, allowed = self.successions.project((1,))[0], self._allowed_steps
        seen = np.zeros(allowed.shape)
        seen[self.space.from_index(pairs.contexts[:, 0])] = pairs.dense()
        seen = normalised(seen + 0.01 * pairs.dense().mean(axis=0) + 1e-6)
        yield self._rows(seen * allowed)
        if len(self.steps.starts) == len(self.steps):
            return
        # States that last through a gap.
        yield self._rows((seen + 3 * np.eye(*allowed.shape)) * allowed)
        rng, rows = np.random.default_rng(0), self._rows(allowed)
        for _ in range(min(_MOST_RANDOM, _EFFORT // (self.work + 100 * rows.size))):
            yield normalised(rows * rng.exponential(size=rows.shape))

    def _likelihood(self, rows: Floats, coefficients: Any) -> tuple[float, Floats, Any]:
        steps, tilt = self.distinct_steps, self.tilt
        if tilt is None:
            return *steps.expected_counts(rows), None
        tilted = tilt.tilted(np, rows[tilt.own_row], coefficients, steps.contexts)
        value, counts = steps.expected_counts(tilted)
        surplus, slope = counts - tilted * counts.sum(axis=1, keepdims=True), np.zeros(rows.shape)
        np.add.at(slope, tilt.own_row, surplus)
        row, target = np.indices(surplus.shape).reshape(2, -1)
        return value, slope, tilt.sums(row, target, surplus.ravel())

    def modes(self, extra: float = 0.0) -> Modes:
        if not self.priors:
            return []
        alone, found = self.model.replace(gaps="drop", covariates=None), []
        first = next(self._first_guesses())
        for rows in self._first_guesses():
            expected = self.distinct_steps.expected_counts(rows)[1]
            # A context that the data cannot reach keeps the row of its latest state.
            filled = self.as_counts(_PRECISION * (expected + first / 2)).project(alone.keys)[0]
            start: Values = alone.estimator(filled).modes(1.0)[0][1]
            visits = self.as_counts(expected).project(alone.keys)[0]
            found.append(climb_rows(self, visits, self._likelihood, start, extra))
        return distinct_modes(found)

    def observations(self, observed: Observed) -> "Observations":
        from bayesmc.models.gaps.observations import GapObservations

        return GapObservations(self, observed)

    def predictor(self, draws: Draws) -> Predictor:
        return GapPredictor(self, draws)

    def n_params(self, predictor: Any, convention: str) -> int | None:
        return self.base.n_params(predictor.base, convention)
