"""A seeded part of large data, on which checks take bounded work."""

import numpy as np

from bayesmc.arrays import Ints, ranges
from bayesmc.data.sequences import Sequences

STRETCH = 1000


def subsample(data: Sequences, most: int, rng: np.random.Generator, placed: bool) -> Sequences:
    """About `most` positions of `data`: whole sequences at random, or stretches of long ones.

    If positions must keep their place, as `placed` or a marker says, stretches open sequences.
    """
    size = int(_frequency(data) @ data.lengths)
    if size <= most:
        return data.expanded()
    mean = size / data.n_sequences
    if mean <= STRETCH or placed or data.space.start or data.space.end:
        return openings(data, max(1, int(most / mean)), most, rng)
    # Stretches tile the sequences, so that none overlaps another.
    length = min(STRETCH, most)
    tiles = -(-data.lengths // length)
    chosen, number = _drawn(tiles * _frequency(data), most // length, rng)
    return _stretches(data, chosen, number % tiles[chosen] * length, length)


def openings(data: Sequences, n: int, length: int, rng: np.random.Generator) -> Sequences:
    """The first `length` positions of up to `n` sequences; with an end marker, all of each."""
    chosen = _drawn(_frequency(data), n, rng)[0]
    return _stretches(data, chosen, 0 * chosen, len(data.codes) if data.space.end else length)


def _frequency(data: Sequences) -> Ints:
    return np.ones(len(data), dtype=np.int64) if data.frequency is None else data.frequency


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
