"""A seeded part of large data, on which checks take bounded work."""

import numpy as np

from bayesmc.arrays import Ints, ranges
from bayesmc.data.sequences import Sequences, copies_of

STRETCH = 1000


def subsample(data: Sequences, most: int, rng: np.random.Generator, placed: bool) -> Sequences:
    """About `most` positions of `data`: whole sequences at random, or stretches of long ones.

    If positions must keep their place, as `placed` or a marker says, stretches open sequences.
    """
    data = representative(data, rng)
    size = int(copies_of(data) @ data.lengths)
    if size <= most:
        return data.expanded()
    mean = size / data.n_sequences
    if mean <= STRETCH or placed or data.space.start or data.space.end:
        return openings(data, max(1, int(most / mean)), most, rng)
    # Stretches tile the sequences, so that none overlaps another.
    length = min(STRETCH, most)
    tiles = -(-data.lengths // length)
    chosen, number = _drawn(tiles * copies_of(data), most // length, rng)
    return _stretches(data, chosen, number % tiles[chosen] * length, length)


def openings(data: Sequences, n: int, length: int, rng: np.random.Generator) -> Sequences:
    """The first `length` positions of up to `n` sequences; with an end marker, all of each."""
    chosen = _drawn(copies_of(data), n, rng)[0]
    return _stretches(data, chosen, 0 * chosen, len(data.codes) if data.space.end else length)


def representative(data: Sequences, rng: np.random.Generator) -> Sequences:
    """`data` unweighted: each sequence is kept with a chance in proportion to its weight."""
    if data.weights is None:
        return data
    kept = rng.binomial(copies_of(data), data.weights / data.weights.max())
    return data.replace(frequency=kept, weights=None).take(np.flatnonzero(kept))


def _drawn(sizes: Ints, n: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Up to `n` distinct items from groups of `sizes` [group]: their groups and numbers there."""
    ends = np.cumsum(sizes)
    picked = np.sort(rng.choice(ends[-1], min(ends[-1], n), replace=False))
    groups = np.searchsorted(ends, picked, side="right")
    return groups, picked - (ends - sizes)[groups]


def _stretches(data: Sequences, chosen: Ints, skipped: Ints, length: int) -> Sequences:
    """Up to `length` positions of the sequences `chosen` [n], after the first `skipped` [n]."""
    lengths = np.minimum(data.lengths[chosen] - skipped, length)
    positions = ranges(data.offsets[chosen] + skipped, lengths)
    return Sequences.from_codes(
        data.codes[positions],
        np.concatenate([[0], np.cumsum(lengths)]),
        data.space,
        calendar=data.calendar,
        ids=None if data.ids is None else data.ids[chosen],
        per_sequence={name: values[chosen] for name, values in data.per_sequence.items()},
        per_position={name: values[positions] for name, values in data.per_position.items()},
    )
