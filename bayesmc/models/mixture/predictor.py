"""A mixture's predictor, whose likelihood has a term for each sequence."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bayesmc.arrays import ALL, DrawIndex, Floats, Ints, blocks, check_size, log, logsumexp, softmax
from bayesmc.data.cells import Cells, sequence_weights
from bayesmc.data.packing import distinct_rows
from bayesmc.inference import criteria
from bayesmc.inference.criteria import Pointwise
from bayesmc.inference.draws import Draws
from bayesmc.models.latent import LatentPredictor
from bayesmc.models.mixture.patterns import Patterns, log_joint
from bayesmc.models.user_values import check_probabilities
from bayesmc.parallel import thread_map
from bayesmc.results.predictor import VANISHING

_MOST_SHOWN = 12


class MixturePredictor(LatentPredictor):
    weights_name = "weights"

    def __init__(self, estimator: Any, draws: Draws) -> None:
        super().__init__(estimator, draws, estimator.model.components)
        check_probabilities(self.component_weights, "The weights of a mixture")

    @property
    def component_weights(self) -> Floats:
        return self.draws.values["weights"]

    def weights_in(self, groups: Ints, draws: DrawIndex = ALL) -> Floats:
        if self.tilt is None:
            return super().weights_in(groups, draws)
        columns = list(map(self.model.groupings.index, self.tilt.design.keys))
        return self._weights_of(groups[:, columns], draws)

    def _weights_of(self, profiles: Ints, draws: DrawIndex = ALL) -> Floats:
        own = {n: self.draws.values[n][draws] for n in self.model.parameters if n != "transition"}
        return self.estimator.weights_of(np, profiles, own)

    def log_visits(self, contexts: Ints) -> Floats:
        return self._log_visits[:, self.emitters[0].counts.find(contexts[:, self.own_columns])]

    @cached_property
    def _log_visits(self) -> Floats:
        """At the mean parameters [component, context], and last 0 for one that never occurs."""
        patterns, values = self.estimator.patterns, self.draws.values
        # In one memory order, a loaded result sums to the very same numbers.
        rows, weights = (
            np.ascontiguousarray(values[n]).mean(axis=0) for n in ("transition", "weights")
        )
        joint = log_joint(patterns.counts, log(rows), log(weights))
        members = softmax(joint, axis=0) * patterns.repeats + VANISHING
        visits = (members @ patterns.counts).reshape(rows.shape).sum(axis=2)
        return np.pad(log(visits / members.sum(axis=1, keepdims=True)), ((0, 0), (0, 1)))

    def unit_counts(self, cells: Cells) -> Ints:
        return sequence_weights(cells)

    def map_log_likelihood[R](self, cells: Cells, function: Callable[[Floats], R]) -> list[R]:
        patterns = self._patterns(cells)
        return self._map_joint(patterns, patterns.of_sequence, lambda x, _: function(_summed(x)))

    def log_predictive(self, cells: Cells) -> Floats:
        patterns = self._patterns(cells)
        parts = self._map_joint(patterns, None, lambda joint, _: criteria.log_mean(_summed(joint)))
        return np.concatenate(parts)[patterns.of_sequence]

    @cached_property
    def pointwise(self) -> Pointwise:
        patterns = self.estimator.patterns
        weights, weight = np.unique(patterns.weights, return_inverse=True)
        kinds, kind = distinct_rows(np.column_stack([patterns.of_sequence, weight]))
        parts = self._map_joint(
            patterns,
            kinds[:, 0],
            lambda joint, part: criteria.pointwise(_summed(joint), weights[kinds[part, 1]]),
        )
        return Pointwise.joined(parts).take(kind)

    def membership(self, cells: Cells, n_sequences: int) -> Floats:
        shares = np.tile(self.component_weights.mean(axis=0), (n_sequences, 1))
        if len(cells.row):
            patterns = self._patterns(cells)
            parts = self._map_joint(
                patterns, None, lambda joint, _: softmax(joint, 1).mean(axis=0).T
            )
            shares[patterns.sequences] = np.concatenate(parts)[patterns.of_sequence]
        return shares

    def _patterns(self, cells: Cells) -> Patterns:
        is_fitted = cells.are(self.counts)
        return self.estimator.patterns if is_fitted else self.estimator.patterns_of(cells)

    def _map_joint[R](
        self, patterns: Patterns, chosen: Ints | None, function: Callable[[Floats, slice], R]
    ) -> list[R]:
        """`function` of `log_joint` [draw, component, n] for each part of the `chosen` patterns.

        By default those are all.
        """
        chosen = np.arange(patterns.counts.shape[0]) if chosen is None else chosen
        used, n_to = np.flatnonzero(patterns.counts.sum(axis=0)), self.space.n_to
        weights = self.component_weights
        check_size("Scoring these sequences", len(used) * weights.size, "Score fewer at a time.")
        # The entry varies slowest, as the sparse product reads it.
        logs = np.empty((len(used), *weights.shape))
        for part in blocks(len(used), self.size * n_to):
            contexts, row = np.unique(used[part] // n_to, return_inverse=True)
            for number, component in enumerate(self.emitters):
                rows = component.transition_probs(patterns.contexts[contexts])
                logs[part, :, number] = log(rows[:, row, used[part] % n_to]).T
        counts, log_rows = patterns.counts[:, used], logs.reshape(len(used), -1).T

        def apply(part: slice) -> R:
            own = self._weights_of(patterns.profiles[patterns.profile[chosen[part]]])
            joint = log_joint(counts[chosen[part]], log_rows, np.zeros(weights.shape))
            return function(joint + log(own).swapaxes(1, 2), part)

        return thread_map(apply, blocks(len(chosen), weights.size))

    def describe(self) -> list[str]:
        title, shares = "component weights", self.component_weights.mean(axis=0)
        if self.tilt is not None:
            # The weights hold at the mean of the terms, and are not the sizes of the kinds.
            patterns, title = self.estimator.patterns, "component sizes"
            sizes = np.bincount(patterns.profile, patterns.repeats)
            shares = np.average(self._weights_of(patterns.profiles).mean(axis=0), 0, sizes)
        shown = [f"{share:.3f}" for share in shares]
        if len(shown) > _MOST_SHOWN:
            shown[_MOST_SHOWN:] = ["…"]
        return [f"{title}: {', '.join(shown)}", *super().describe()]


def _summed(joint: Floats) -> Floats:
    """log P(sequence) [pattern, draw], with the component summed out."""
    return np.ascontiguousarray(logsumexp(joint, 1)[:, 0].T)
