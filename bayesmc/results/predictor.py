"""A model bound to its data and parameters: all that results, comparison and report ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from math import nan
from typing import Any, ClassVar

import numpy as np

from bayesmc.arrays import ALL, BLOCK, Bools, DrawIndex, Floats, Ints, blocks, log
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.data.windows import ordered_keys
from bayesmc.errors import InputError
from bayesmc.inference import criteria
from bayesmc.inference.criteria import Pointwise
from bayesmc.inference.draws import Draws, Values
from bayesmc.parallel import thread_map

# Each parameter's dims and values [draw, *dims], by name.
type Variables = dict[str, tuple[tuple[str, ...], Floats]]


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
    weights_name: ClassVar[str | None] = None
    loo_method: str = "psis"
    covers_new_groups: bool = False

    def __init__(self, estimator: Any, draws: Draws, counts: Counts | None = None) -> None:
        self.estimator, self.model, self.draws = estimator, estimator.model, draws
        self.counts: Counts = estimator.counts if counts is None else counts
        self.context_counts: Counts = estimator.context_counts if counts is None else counts
        self.space, self.shape, self.size = self.counts.space, draws.shape, draws.size
        self._shortened: dict[tuple[int, ...], Predictor] = {self.counts.lags: self}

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

    def mixed_probs(self, contexts: Ints, draws: DrawIndex = ALL) -> Floats:
        """`transition_probs`, averaged over the components by their weights."""
        weights = self.component_weights[draws].T[:, :, None, None]
        if len(weights) == 1:
            return self.transition_probs(contexts, draws)
        parts = [w * self.transition_probs(contexts, draws, k) for k, w in enumerate(weights)]
        return np.sum(parts, axis=0)

    def mean_probs(self, contexts: Ints) -> Floats:
        """`mixed_probs` averaged over the draws [context, to_state]."""
        parts = blocks(len(contexts), self.size * self.space.n_to)
        means = thread_map(lambda part: self.mixed_probs(contexts[part]).mean(axis=0), parts)
        return np.concatenate([np.zeros((0, self.space.n_to)), *means])

    def lag_terms(self, draws: DrawIndex) -> tuple[str, Floats] | None:
        """If each lag has a term of its own: how they combine, and [draw, lag, from, to]."""
        return None

    def shorter(self, lags: tuple[int, ...]) -> "Predictor":
        """What predicts from a context that holds only `lags`."""
        if lags not in self._shortened:
            counts = self.counts.project(ordered_keys([*self.model.groups, *lags]))[0]
            draws = Draws("exact", self.shape, seed=self.draws.seed + 1)
            self._shortened[lags] = self.estimator.shorter_predictor(counts, draws)
        return self._shortened[lags]

    # The likelihood.

    def unit_counts(self, cells: Cells) -> Ints:
        """How often each unit of `cells` occurs [unit]."""
        return cells.weight

    def map_log_likelihood[R](self, cells: Cells, function: Callable[[Floats], R]) -> list[R]:
        """`function` of the log-likelihoods [unit, draw], a block of units at a time."""

        def apply(part: Cells) -> R:
            probs = self.transition_probs(part.contexts)[:, part.row, part.target]
            return function(log(np.ascontiguousarray(probs.T)))

        return thread_map(apply, cells.split(BLOCK // (self.size * self.space.n_to)))

    def log_predictive(self, cells: Cells) -> Floats:
        """The log of each unit's probability, averaged over the draws [unit]."""
        return np.concatenate(self.map_log_likelihood(cells, criteria.log_mean))

    def total_log_predictive(self, cells: Cells) -> float:
        return float(self.unit_counts(cells) @ self.log_predictive(cells))

    @cached_property
    def pointwise(self) -> Pointwise:
        """The terms of LOO and WAIC for the fitted units."""
        return Pointwise.joined(self.map_log_likelihood(Cells.of(self.counts), criteria.pointwise))

    def exact_by_sequence(self, shares: Any) -> Pointwise | None:
        """Those terms in closed form, if there is one, for the sparse `shares` [sequence, cell]."""
        return None

    def membership(self, cells: Cells, n_sequences: int) -> Floats:
        """P(component) [sequence, component], averaged over the draws."""
        name = self.model.name
        raise InputError(f"{name} has no components; Mixture({name}, 2) would.")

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
