"""A hidden Markov model's predictor, whose terms come from the forward algorithm."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmc.arrays import (
    ALL,
    DrawIndex,
    Floats,
    Ints,
    blocks,
    evenly_spaced,
    log,
    normalised,
)
from bayesmc.chain.hidden_table import stacked
from bayesmc.data.cells import Cells
from bayesmc.errors import InputError
from bayesmc.inference.draws import Draws, Values
from bayesmc.models.forward import ForwardPredictor
from bayesmc.models.hidden.steps import Steps
from bayesmc.models.latent import LatentPredictor
from bayesmc.models.user_values import check_probabilities
from bayesmc.results.predictor import VANISHING

# Hidden probabilities average over the draws that take this many steps, but at least so many.
_SMOOTHED, _FEWEST_DRAWS = 2 * 10**7, 200
_MOST_SHOWN = 12


class HiddenPredictor(LatentPredictor, ForwardPredictor):
    def __init__(self, estimator: Any, draws: Draws) -> None:
        super().__init__(estimator, draws, estimator.hidden.n)
        self.hidden, self.hidden_initial = estimator.hidden, draws.values["hidden_initial"]
        for name in ("hidden_initial", "hidden_transition"):
            check_probabilities(draws.values[name], f"The entries of {name}")

    def hidden_moves(self, groups: Ints, draws: DrawIndex = ALL) -> Floats:
        values = self.draws.values
        coefficients = values["coefficients"][draws] if self.model.covariates else None
        return self.hidden.moves(np, groups, values["hidden_transition"][draws], coefficients)

    @cached_property
    def _mean(self) -> Values:
        # In one memory order, a loaded result sums to the very same numbers.
        values = self.draws.values
        return {n: np.ascontiguousarray(values[n]).mean(axis=0) for n in self.model.parameters}

    @cached_property
    def hidden_counts(self) -> Floats:
        return self.estimator.expected_counts(self._mean)[2]

    def weights_in(self, groups: Ints, draws: DrawIndex = ALL) -> Floats:
        """Hidden states count alike but for `log_visits`."""
        return np.ones((self.size, 1, self.hidden.n))[draws]

    def log_visits(self, contexts: Ints) -> Floats:
        visits, counts = self.hidden_counts.sum(axis=2) + VANISHING, self.estimator.emitter.counts
        places = counts.find(contexts[:, self.own_columns])
        return log(np.column_stack([visits, visits.sum(axis=1)])[:, places])

    # The likelihood.

    def _steps(self, cells: Cells) -> Steps:
        return self.estimator.steps if cells.are(self.counts) else self.estimator.steps_of(cells)

    def _tables(self, steps: Steps, draws: DrawIndex) -> Floats:
        emissions = np.stack(
            [each.transition_probs(steps.contexts, draws) for each in self.emitters], 1
        )
        moves = self.hidden_moves(steps.patterns, draws)
        return stacked(np, self.hidden_initial[draws], moves, emissions)

    def _opening_laws(self, steps: Steps) -> Floats:
        return self.hidden_initial.copy()

    # The hidden states.

    def hidden_probabilities(self, cells: Cells, lengths: Ints) -> Floats:
        steps = self.estimator.steps_of(cells, lengths)
        steps = replace(steps, weight=np.ones(len(steps)))
        total, n_possible = np.zeros((len(steps), self.hidden.n)), 0
        for draw in evenly_spaced(
            self.size, max(_FEWEST_DRAWS, _SMOOTHED // max(len(steps), 10**4))
        ):
            if np.isfinite(steps.expected_counts(self._tables(steps, np.array([draw])))[0][0]):
                total, n_possible = total + steps.work[:, :-1], n_possible + 1
        self._check_possible(n_possible > 0)
        return normalised(total.clip(0))

    def hidden_path(self, cells: Cells, lengths: Ints) -> Ints:
        from bayesmc.chain.hidden_passes import viterbi

        steps, draws = self.estimator.steps_of(cells, lengths), evenly_spaced(self.size, 1000)
        parts = blocks(len(draws), steps.width)
        table = sum(self._tables(steps, draws[part]).sum(axis=0) for part in parts) / len(draws)
        self._check_possible(np.isfinite(steps.expected_counts(np.asarray(table)[None])[0][0]))
        return viterbi(log(np.asarray(table)), *steps.rows)

    def _check_possible(self, is_possible: bool) -> None:
        if not is_possible:
            raise InputError(
                f"These data are impossible under {self.model.name}, so they have no hidden "
                "states. A posterior rules out no step just for being unseen."
            )

    def describe(self) -> list[str]:
        shares = normalised(self.hidden_counts.sum(axis=(1, 2)))
        stays = self._mean["hidden_transition"].diagonal()
        lines = [
            f"hidden state {number}: {share:.1%} of the time, stays with probability {stay:.3f}"
            for number, (share, stay) in enumerate(zip(shares, stays, strict=True))
        ]
        if len(lines) > _MOST_SHOWN:
            lines[_MOST_SHOWN:] = ["…"]
        return lines + super().describe()
