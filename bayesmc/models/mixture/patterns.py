"""What each sequence holds, which is all that a mixture's likelihood needs of it."""

from typing import Any, NamedTuple, Self

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.data.cells import Cells, sequence_weights
from bayesmc.data.packing import distinct_rows


class Patterns(NamedTuple):
    """The counts of each sequence. Those with the same counts and covariates share one pattern.

    An entry is a context with a next state, numbered context × to_state.
    """

    contexts: Ints  # [context, key], with a component's keys
    counts: Any  # sparse [pattern, entry]
    of_sequence: Ints  # the pattern of each sequence that has a scored position
    sequences: Ints  # the codes of those sequences
    weights: Floats  # and their survey weights, or 1
    profiles: Ints  # [profile, key], the distinct values of any covariates
    profile: Ints  # that of each pattern

    @classmethod
    def of(cls, cells: Cells, n_to: int, own: list[int], covariates: list[int]) -> Self:
        """From cells whose first key is the sequence. Those columns hold the other keys."""
        from scipy.sparse import csr_array

        contexts, row = distinct_rows(cells.contexts[:, own])
        entry, size = row[cells.row] * n_to + cells.target, len(contexts) * n_to
        owner = cells.contexts[cells.row, 0]
        opens = np.flatnonzero(np.diff(owner, prepend=-1))
        # A random 64-bit sum tells a million different sequences apart but once in 10⁷.
        profiles, profile = distinct_rows(cells.contexts[np.ix_(cells.row[opens], covariates)])
        hashes = np.random.default_rng(0).integers(
            2**64, size=size + len(profiles), dtype=np.uint64
        )
        sums = np.add.reduceat(hashes[entry] * cells.occurrences.astype(np.uint64), opens)
        _, first, pattern = np.unique(
            sums + hashes[size + profile], return_index=True, return_inverse=True
        )
        layout = (cells.occurrences.astype(float), entry, np.append(opens, len(entry)))
        counts = csr_array(layout, (len(opens), size))[first]
        return cls(
            contexts,
            counts,
            pattern,
            owner[opens],
            sequence_weights(cells),
            profiles,
            profile[first],
        )

    @property
    def repeats(self) -> Floats:
        """How many sequences have each pattern [pattern], under any survey weights."""
        return np.bincount(self.of_sequence, self.weights)


def log_joint(counts: Any, log_rows: Floats, log_weights: Floats) -> Floats:
    """log P(sequence, component) [..., component, pattern]. Its softmax is the membership.

    `counts` is [pattern, entry], and `log_rows` is [..., component, entry].
    """
    log_likelihood = np.ascontiguousarray(log_rows.reshape(log_weights.size, -1) @ counts.T)
    return log_likelihood.reshape(*log_weights.shape, -1) + log_weights[..., None]
