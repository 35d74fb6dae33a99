"""The arithmetic of mixtures over whole sequences: tallies, EM and the alignment of labels.

An entry is a context with a next state, numbered context × to_state. A component gives a sequence
the log-likelihood Σ tally · log transition over its entries.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks, log, logsumexp, normalised
from bayesmc.data.packing import distinct_rows
from bayesmc.inference import em
from bayesmc.inference.batch import Cells, Values

# Multiplications in one EM step over all starts, within which there are more starts than the least.
_EFFORT = 3 * 10**7


class Tallies(NamedTuple):
    """What each sequence holds. Sequences that hold the same share one pattern."""

    contexts: Ints  # [context, key], without the sequence
    matrix: Any  # sparse [pattern, entry]
    pattern: Ints  # [sequence with a scored position]
    sequences: Ints  # the codes of those sequences

    @classmethod
    def of(cls, cells: Cells, n_to: int) -> Self:
        """From cells whose first key is the sequence."""
        from scipy.sparse import csr_array

        contexts, row = distinct_rows(cells.contexts[:, 1:])
        entry, size = row[cells.row] * n_to + cells.target, len(contexts) * n_to
        owner = cells.contexts[cells.row, 0]
        opens = np.flatnonzero(np.diff(owner, prepend=-1))
        # A random 64-bit sum tells a million different sequences apart but once in 10⁷.
        marks = np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)
        sums = np.add.reduceat(marks[entry] * cells.weight.astype(np.uint64), opens)
        _, first, pattern = np.unique(sums, return_index=True, return_inverse=True)
        layout = (cells.weight.astype(float), entry, np.append(opens, len(entry)))
        return cls(contexts, csr_array(layout, (len(opens), size))[first], pattern, owner[opens])

    @property
    def every(self) -> Ints:
        """The patterns, in order."""
        return np.arange(self.matrix.shape[0])

    @property
    def repeats(self) -> Floats:
        """How many sequences have each pattern [pattern]."""
        return np.bincount(self.pattern).astype(float)


def mixture_modes(tallies: Tallies, pseudo: Floats, share: float) -> list[tuple[float, Values]]:
    """The distinct maxima that EM reaches from seeded starts, best first.

    `pseudo` [component, context, to_state] and `share` are what the priors add to the counts of
    transitions and of members; a ruled-out entry has none. The largest component comes first.
    """
    n_components, repeats, matrix = len(pseudo), tallies.repeats, tallies.matrix
    prior = np.append(pseudo, np.full(n_components, share))
    used = np.flatnonzero(matrix.sum(axis=0))
    design = matrix[:, used]
    if design.nnz > 0.15 * len(repeats) * len(used):
        design = design.toarray()

    def unpacked(points: Floats) -> tuple[Floats, Floats]:
        return points[:, : pseudo.size].reshape(-1, *pseudo.shape), points[:, pseudo.size :]

    def maximised(members: Floats) -> Floats:
        """The best points given expected members [start, component, pattern]."""
        expected = np.zeros((len(members) * n_components, matrix.shape[1]))
        expected[:, used] = members.reshape(len(expected), -1) @ design
        totals = np.hstack([expected.reshape(len(members), -1), members.sum(axis=2)])
        # The floor keeps every entry alive, and leaves a row that no member reaches uniform.
        parts = unpacked(totals + prior + 1e-100)
        return np.hstack([normalised(part).reshape(len(part), -1) for part in parts])

    def step(points: Floats) -> tuple[Floats, Floats]:
        logs = log(points)
        rows, weights = unpacked(logs)
        joint = rows.reshape(weights.size, -1)[:, used] @ design.T
        joint = np.ascontiguousarray(joint).reshape(*weights.shape, -1) + weights[..., None]
        total = logsumexp(joint, axis=1)
        # Subnormal numbers would slow the product that follows.
        members = np.exp(np.maximum(joint - total, -500)) * repeats
        return maximised(members), total[:, 0] @ repeats + logs @ prior

    n_starts = int(np.clip(_EFFORT // (n_components * (matrix.nnz + pseudo[0].size)), 8, 100))
    starts = maximised(_first_members(design, repeats, n_components, n_starts))
    # A short run from every start, then the most promising to the end (Biernacki et al. 2003).
    promising = em.maximise(step, starts, rounds=3 + n_starts // 10)[: n_starts // 4]
    found = em.maximise(step, np.array([point for _, point in promising]))
    modes: list[tuple[float, Values]] = []
    for value, point in found:
        rows, weights = (part[0] for part in unpacked(point[None]))
        order = np.argsort(-weights, kind="stable")
        # The same mode under other labels has the same height.
        if not modes or modes[-1][0] - value > 1e-3:
            modes.append((value, {"transition": rows[order], "weights": weights[order]}))
    return modes


def _first_members(design: Any, repeats: Floats, n_components: int, n_starts: int) -> Floats:
    """Members [start, component, pattern]: in turn at random, and by likeness to chosen ones."""
    rng, n = np.random.default_rng(0), len(repeats)
    members = rng.exponential(size=(n_starts, n_components, n)) ** 3
    overall = repeats @ design / repeats.sum()
    for start in members[::2]:
        chosen = rng.choice(n, n_components, n < n_components, normalised(repeats))
        picks = np.zeros((n_components, n))
        picks[np.arange(n_components), chosen] = 1
        likeness = np.log(normalised(picks @ design + overall)) @ design.T
        start[:] = np.exp(likeness - likeness.max(axis=0)) + 0.01 * start / start.sum(axis=0)
    return members / members.sum(axis=1, keepdims=True) * repeats


def aligned(values: Values, pivot: Values, tallies: Tallies) -> Values:
    """Draws [draw, component, ...], each with its components in the order of `pivot`'s.

    A draw's labels are those under which it best explains the members that `pivot` assigns.
    """
    from scipy.optimize import linear_sum_assignment

    def logs(array: Floats) -> Floats:
        return np.log(np.maximum(array, 1e-300))

    rows, weights = values["transition"], values["weights"]
    n_draws, n_components = weights.shape
    joint = tallies.matrix @ logs(pivot["transition"]).reshape(n_components, -1).T
    joint += logs(pivot["weights"])
    members = np.exp(joint - logsumexp(joint)) * tallies.repeats[:, None]
    expected, order = tallies.matrix.T @ members, np.empty(weights.shape, dtype=int)
    for part in blocks(n_draws, rows[0].size):
        fits = logs(rows[part]).reshape(-1, n_components, len(expected)) @ expected
        fits += logs(weights[part])[..., None] * members.sum(axis=0)
        order[part] = [linear_sum_assignment(fit.T, maximize=True)[1] for fit in fits]
    return {name: value[np.arange(n_draws)[:, None], order] for name, value in values.items()}
