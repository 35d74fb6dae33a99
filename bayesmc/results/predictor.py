"""A model bound to its data and parameters: all that results, comparison and report ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from math import nan
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesmc.arrays import (
    ALL,
    BLOCK,
    Bools,
    DrawIndex,
    Floats,
    Ints,
    blocks,
    log,
    normalised,
    softmax,
)
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import label_index
from bayesmc.data.windows import SEQUENCE, Key, ordered_keys, period_length
from bayesmc.errors import InputError
from bayesmc.inference import criteria
from bayesmc.inference.criteria import Pointwise
from bayesmc.inference.draws import Draws, Values
from bayesmc.parallel import thread_map
from bayesmc.results.effects import Effects
from bayesmc.results.openings import with_opening_steps

# Each parameter's dims and values [draw, *dims], by name.
type Variables = dict[str, tuple[tuple[str, ...], Floats]]

# The least probability of a step that is possible, so that none underflows to 0.
VANISHING = 1e-100


class Predictor(ABC):
    """Next-state probabilities on integer codes, under one estimate or many draws.

    A context is a row of codes: groupings, then lags from the oldest. A unit is what the likelihood
    has a term for. Only `transition_probs` has no default.

    Parameters
    ----------
    estimator
        The `Estimator` that made the draws, which holds the model and its counts.
    draws
        From an optimiser or a sampler.
    counts
        In place of the estimator's, for a predictor of shorter contexts or of one component.

    Attributes
    ----------
    counts, context_counts
        What was fitted; and the same by context, pooled over the sequences of a mixture.
    shape, size
        (chains, draws), or () for an estimate; and the number of draws.
    """

    estimate_name: ClassVar[str] = "MAP"
    # Whether rows borrow from one another through a learned prior. An estimate is then no mode.
    learns_prior: ClassVar[bool] = False
    # Which of `variables` holds a weight for each lag or component.
    weights_name: str | None = None
    loo_method: str = "psis"
    # Whether a group that was not fitted has rows about those of all groups pooled.
    pools_groups: bool = False
    # If the duration is a covariate: the longest in the data, past which its effect stays level.
    longest_duration: int | None = None

    def __init__(self, estimator: Any, draws: Draws, counts: Counts | None = None) -> None:
        self.estimator, self.model, self.draws = estimator, estimator.model, draws
        self.counts: Counts = estimator.counts if counts is None else counts
        self.context_counts: Counts = estimator.context_counts if counts is None else counts
        self.space, self.shape, self.size = self.counts.space, draws.shape, draws.size
        self._shortened: dict[tuple[Key, ...], Predictor] = {self.context_counts.keys: self}

    # Next-state probabilities.

    @abstractmethod
    def transition_probs(
        self, contexts: Ints, draws: DrawIndex = ALL, component: int = 0
    ) -> Floats:
        """P(next state) [draw, context, to_state] after any `contexts`, seen or not."""

    @property
    def component_weights(self) -> Floats:
        """[draw, component]. A whole sequence follows one component."""
        return np.ones((self.size, 1))

    def weights_in(self, groups: Ints, draws: DrawIndex = ALL) -> Floats:
        """The same [draw, n or 1, component] for sequences in `groups` [n, grouping]."""
        return self.component_weights[draws][:, None]

    def log_visits(self, contexts: Ints) -> Floats:
        """How often a member of each component is in each of `contexts` [component, n], in logs."""
        return np.zeros((self.component_weights.shape[1], len(contexts)))

    def mixed_probs(self, contexts: Ints, draws: DrawIndex = ALL) -> Floats:
        """`transition_probs`, averaged over the components by who is in each context."""
        weights = self.weights_in(contexts[:, : len(self.model.groupings)], draws)
        if weights.shape[2] == 1:
            return self.transition_probs(contexts, draws)
        joint = log(weights).transpose(2, 0, 1) + self.log_visits(contexts)[:, None]
        shares = softmax(joint, axis=0)[..., None]
        return np.sum(
            [w * self.transition_probs(contexts, draws, k) for k, w in enumerate(shares)], 0
        )

    def mean_probs(self, contexts: Ints) -> Floats:
        """`mixed_probs` averaged over the draws [context, to_state]."""
        parts = blocks(len(contexts), self.size * self.space.n_to)
        means = thread_map(lambda part: self.mixed_probs(contexts[part]).mean(axis=0), parts)
        return np.concatenate([np.zeros((0, self.space.n_to)), *means])

    def lag_terms(self, draws: DrawIndex) -> tuple[str, Floats] | None:
        """If each lag has a term of its own: how they combine, and [draw, lag, from, to]."""
        return None

    def shorter(self, lags: tuple[int, ...], pooled: bool = False) -> "Predictor":
        """What predicts from a context that holds only `lags`, and if `pooled` no group."""
        keys = ordered_keys([*(() if pooled else self.model.groupings), *lags])
        if keys not in self._shortened:
            counts = self._steps_made.project(keys)[0]
            if self.estimator.has_default_prior and not counts.levels:
                counts = with_opening_steps(counts)
            draws = Draws("exact", self.shape, seed=self.draws.seed + 1)
            self._shortened[keys] = self.estimator.shorter_predictor(counts, draws)
        return self._shortened[keys]

    @property
    def _steps_made(self) -> Counts:
        """What a shorter context is learnt from."""
        return self.counts

    def without_covariates(self, contexts: Ints) -> tuple["Predictor", Ints]:
        """What gives the rows that covariates tilt, and its part of `contexts` [n, key]."""
        return self, contexts

    def levels(self, grouping: str, labels: pd.Index | None = None) -> Any:
        """What the codes of `grouping` stand for. For a numeric covariate, `labels` are added."""
        return self.counts.levels[grouping]

    def codes(self, grouping: str, labels: Any) -> Ints:
        """The code of each of `labels` [n]; -1 for one that was not fitted, or is missing."""
        labels = label_index(labels)
        return label_index(self.levels(grouping, labels)).get_indexer(labels)

    def opening_factors(self, groups: Ints) -> tuple[Any, Any]:
        """What covariates in `groups` [n, grouping] multiply the law of the first state by.

        That is [n, to_state]. And the share [n] of the fitted sequences that it is worth.
        """
        return 1.0, 1.0

    def covers_new(self, grouping: str) -> bool:
        """Whether a new label is a new group. Short of a hierarchy, a column's is a slip."""
        is_open = grouping == SEQUENCE or bool(period_length(grouping))
        return self.pools_groups and (self.learns_prior or is_open)

    def given_histories(self, histories: Sequences) -> tuple["Predictor", Ints]:
        """What predicts new sequences from their own `histories` too, and the code of each."""
        return self, np.full(len(histories), -1)

    def held(self, rows: Floats, contexts: Ints) -> Floats:
        """`rows` [..., context, to_state], where a state that the data show to absorb does so."""
        for state, moves in self.estimator.moves_once_absorbed.items():
            at = contexts[:, -1] == state
            rows[..., at, :] = normalised((rows[..., at, :] + VANISHING) * moves)
        return rows

    # The likelihood.

    def unit_counts(self, cells: Cells) -> Ints:
        """How often each unit of `cells` occurs [unit], under any survey weights."""
        return cells.weight

    def map_log_likelihood[R](self, cells: Cells, function: Callable[[Floats], R]) -> list[R]:
        """`function` of the log-likelihoods [unit, draw], a block of units at a time."""

        def apply(part: Cells) -> R:
            probs = self.transition_probs(part.contexts)[:, part.row, part.target]
            return function(log(np.ascontiguousarray(probs.T)))

        return thread_map(apply, cells.split(BLOCK // (max(4, self.size) * self.space.n_to)))

    def summed_log_likelihood(self, table: Any) -> Floats:
        """Sums [n, draw] of the fitted units' log-likelihoods, by the sparse `table` [n, unit]."""
        table, total, first = table.tocsc(), np.zeros((table.shape[0], self.size)), 0
        for terms in self._fitted_terms():
            total += table[:, first : first + len(terms)] @ terms
            first += len(terms)
        return total

    def _fitted_terms(self) -> Iterator[Floats]:
        """The log-likelihoods [unit, draw] of the fitted units, a large block at a time."""
        cells, size = Cells.of(self.counts), 16 * BLOCK // (self.size * self.space.n_to)
        for part in [cells] if self.model.unit == SEQUENCE else cells.split(size):
            yield np.concatenate(self.map_log_likelihood(part, lambda terms: terms))

    def log_predictive(self, cells: Cells) -> Floats:
        """The log of each unit's probability, averaged over the draws [unit]."""
        return np.concatenate(self.map_log_likelihood(cells, criteria.log_mean))

    def _log_means(self, cells: Cells) -> Floats:
        """The logarithm of `mean_probs` at each cell."""
        parts = cells.split(BLOCK // self.space.n_to)
        return log(np.concatenate([self.mean_probs(p.contexts)[p.row, p.target] for p in parts]))

    def total_log_predictive(self, cells: Cells) -> float:
        return float(self.unit_counts(cells) @ self.log_predictive(cells))

    @cached_property
    def pointwise(self) -> Pointwise:
        """The terms of LOO and WAIC for the fitted units."""
        return Pointwise.joined(self.map_log_likelihood(Cells.of(self.counts), criteria.pointwise))

    def exact_by_sequence(self, cells: Cells, shares: Any, weights: Floats) -> Pointwise | None:
        """Those terms in closed form, if any, for `shares` [sequence, cell] and `weights`."""
        return None

    def membership(self, cells: Cells, n_sequences: int) -> Floats:
        """P(component) [sequence, component], averaged over the draws."""
        raise self.no_components()

    def no_components(self) -> InputError:
        return InputError(f"{self.model.name} has no components; Mixture(MC1, 2) would.")

    # Hidden states, each of which is a `component` of `transition_probs`.

    hidden_initial: Floats  # [draw, hidden]

    def hidden_moves(self, groups: Ints, draws: DrawIndex = ALL) -> Floats:
        """The hidden chain's matrices [draw, n or 1, hidden, hidden] in `groups` [n, grouping]."""
        raise self.no_hidden_states()

    @cached_property
    def hidden_counts(self) -> Floats:
        """How the mean parameters share out the counts [hidden, context, to_state]."""
        raise self.no_hidden_states()

    def hidden_probabilities(self, cells: Cells, lengths: Ints) -> Floats:
        """P(hidden state) [step, hidden] along sequences of `lengths` steps, over the draws."""
        raise self.no_hidden_states()

    def hidden_path(self, cells: Cells, lengths: Ints) -> Ints:
        """The most likely hidden states [step] there, under the mean probabilities."""
        raise self.no_hidden_states()

    def no_hidden_states(self) -> InputError:
        return InputError(f"{self.model.name} has no hidden states; HMM(2) would.")

    # Parameters.

    def variables(self) -> Variables:
        """The parameters that a result shows."""
        return self.stored_variables()

    def stored_variables(self) -> Variables:
        """Those that the draws hold, and so need no computing."""
        dims = self.draws.dims | self.model.parameters
        return {name: (dims[name], values) for name, values in self.draws.values.items()}

    def pymc_variables(self) -> Variables:
        """`variables`, and any other that is free in the PyMC model and would be drawn afresh."""
        return self.estimator.with_unmasked(self.variables())

    def coords(self, dims: set[str]) -> dict[str, Any]:
        """The labels along those of `dims` that have any."""
        labels = self.draws.coords | self.estimator.coords(dims)
        return {dim: labels[dim] for dim in dims if dim in labels}

    def monitored(self) -> Floats:
        """The quantities on which convergence is judged [draw, quantity]."""
        values = self.draws.values
        return np.hstack([values[name].reshape(self.size, -1) for name in self.model.parameters])

    def effects(self) -> Effects:
        raise InputError(
            f'{self.model.name} has no covariates, and so no effects. Give it covariates="...", or '
            "compare groups with group_difference."
        )

    def describe(self) -> list[str]:
        """Lines that a printed result adds."""
        return []

    # The prior.

    @property
    def priors(self) -> Values:
        """The concentrations of each Dirichlet parameter; none if a user's code set the prior."""
        return self.estimator.priors if self.draws.prior_known else {}

    @property
    def moves(self) -> Bools | None:
        """Which one-step moves are possible [from_state, to_state]; None if all are."""
        return self.estimator.moves

    @property
    def has_leftovers(self) -> bool:
        """Whether an optimiser may have left tiny probabilities where the maximum has zeros."""
        iterated = not self.shape and bool(self.draws.values)
        return iterated and "transition" in self.priors and self.priors["transition"].max() <= 1

    def prior_share(self, contexts: Ints) -> Floats:
        """The share of each context's row that the prior supplies [context]; NaN if unknown."""
        return np.full(len(contexts), nan)
