"""Intervals that allow for variation between sequences.

The steps of one person are not independent evidence about people. A sequence's pull on a quantity
is the posterior covariance of that quantity with the sequence's log-likelihood, and the squared
pulls add up to a sandwich variance (Giordano and Broderick 2023). That holds in every family.
"""

from collections.abc import Iterable
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from bayesmc.arrays import Floats, blocks
from bayesmc.data.cells import Cells, cells_by_sequence
from bayesmc.data.sequences import Sequences, copies_of
from bayesmc.data.windows import SEQUENCE, Key
from bayesmc.errors import InputError
from bayesmc.results.predictor import Predictor

FEWEST_SEQUENCES = 10
# More sequences are added up into this many, with random signs, which keeps the sum of squares.
_MOST_CLUSTERS = 1000


def tails(prob: float) -> list[float]:
    """The quantiles that bound an equal-tailed interval."""
    if not (isinstance(prob, Real) and 0 < float(prob) < 1):
        raise InputError(f"prob must lie between 0 and 1, not {prob!r}.")
    return [(1 - prob) / 2, (1 + prob) / 2]


class Sandwich:
    """For the draws of `predictor`, whose `data` were scored under `keys`."""

    def __init__(
        self, predictor: Predictor, data: Sequences | None, keys: Iterable[Key] | None
    ) -> None:
        self.predictor, self.data, self.keys = predictor, data, keys

    @cached_property
    def _clusters(self) -> tuple[Floats, int] | None:
        """The centred log-likelihoods [cluster, draw], and how many sequences they hold."""
        from scipy.sparse import csr_array, eye_array

        predictor, data, cells = self.predictor, self.data, Cells.of(self.predictor.counts)
        if predictor.model.unit == SEQUENCE:
            weights: Any = predictor.unit_counts(cells)
            table, copies = eye_array(len(weights), format="csr"), np.ones(len(weights))
        elif data is None or SEQUENCE in predictor.model.groups:
            return None
        else:
            is_apart = data.n_sequences <= _MOST_CLUSTERS or SEQUENCE in predictor.counts.keys
            data = data.expanded() if is_apart else data
            table = cells_by_sequence(predictor.counts, data, self.keys)
            copies = copies_of(data) * (table.sum(axis=1) > 0)
            weights = (
                1
                if data.weights is None
                else data.weights / predictor.counts.boundaries.mean_weight
            )
        if copies.sum() < FEWEST_SEQUENCES:
            return None
        n, signs = len(copies), np.random.default_rng(0).choice([-1, 1], len(copies))
        merging = csr_array(
            (signs * np.sqrt(copies) * weights, (np.arange(n) % _MOST_CLUSTERS, np.arange(n)))
        )
        total = predictor.summed_log_likelihood(merging @ table)
        return total - total.mean(axis=1, keepdims=True), int(copies.sum())

    def widened(self, draws: Floats, prob: float = 0.9) -> Floats:
        """`draws` [draw, ...], spread about their median until they hold that variance too."""
        from scipy.special import ndtri, stdtrit

        flat, level = draws.reshape(len(draws), -1), tails(prob)[1]
        if self._clusters is None:
            return draws
        terms, n_sequences = self._clusters
        centred, stretch = flat - flat.mean(axis=0), np.ones(flat.shape[1])
        for part in blocks(flat.shape[1], len(terms)):
            variance = centred[:, part].var(axis=0) + 1e-300
            squares = (terms @ centred[:, part] / len(flat)) ** 2 / variance
            # Monte Carlo error adds this much, whatever the quantity.
            ratio = (squares.sum(axis=0) - (terms**2).mean(axis=1).sum() / len(flat)).clip(0)
            # Where a few sequences carry the variance, it is itself uncertain (Satterthwaite 1946).
            n = 3 * squares.sum(axis=0) ** 2 / ((squares**2).sum(axis=0) + 1e-300)
            n = n.clip(FEWEST_SEQUENCES, n_sequences)
            stretch[part] = np.sqrt(ratio * n / (n - 2)) * stdtrit(n - 2, level) / ndtri(level)
        middle = np.median(flat, axis=0)
        return (middle + stretch.clip(1) * (flat - middle)).reshape(draws.shape)
