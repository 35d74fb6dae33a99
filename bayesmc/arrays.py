"""Array types and small array helpers that every layer shares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmc.errors import InputError, whole_number

type Ints = NDArray[Any]
type Floats = NDArray[np.float64]
type Bools = NDArray[np.bool_]
type Seed = int | np.random.Generator | None
type DrawIndex = slice | Ints

ALL = slice(None)
# The most floats in any one array.
MAX_ARRAY = 5 * 10**8

# Elements in one temporary array: large enough to hide Python, small enough to stay in cache.
BLOCK = 2**20


def code_type(size: int) -> np.dtype[Any]:
    """The smallest signed integer type that holds the codes -1 to `size`."""
    return np.min_scalar_type(-size - 1)


def blocks(n: int, width: int = 1, budget: int = BLOCK) -> Iterator[slice]:
    """Cut `n` items of `width` elements each into slices of about `budget` elements."""
    step = max(1, budget // max(1, width))
    return (slice(low, min(low + step, n)) for low in range(0, n, step))


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The ranges `start` to `start + length`, end to end."""
    ends = np.cumsum(lengths)
    return np.repeat(starts - ends + lengths, lengths) + np.arange(ends[-1] if len(ends) else 0)


def carried(codes: Ints, offsets: Ints) -> Ints:
    """`codes`, where each that is below 0 takes the last known one since its offset."""
    source = np.where(codes >= 0, np.arange(len(codes)), offsets[:-1].repeat(np.diff(offsets)))
    return codes[np.maximum.accumulate(source)]


def normalised(weights: NDArray[Any]) -> Floats:
    """Scale the last axis to sum to 1."""
    return weights / weights.sum(axis=-1, keepdims=True)


def log(values: NDArray[Any]) -> Floats:
    """The logarithm, with log 0 = -inf and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def logsumexp(values: Any, axis: int = -1, xp: Any = np) -> Any:
    """log Σ exp along `axis`, which is kept with length 1. `xp` is NumPy or PyTensor."""
    top = xp.maximum(values.max(axis=axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return top + xp.log(xp.exp(values - top).sum(axis=axis, keepdims=True))


def softmax(values: Floats, axis: int = -1) -> Floats:
    """Probabilities along `axis` from their logarithms, up to a constant; NaN if all are -inf."""
    with np.errstate(invalid="ignore"):
        return np.exp(values - logsumexp(values, axis))


def evenly_spaced(size: int, most: int) -> Ints:
    """At most `most` of the numbers below `size`; of draws, every chain has its share."""
    n = min(size, most)
    return np.arange(n) * size // n


def check_size(what: str, n_values: int, way_out: str) -> None:
    """Refuse to build an array of `n_values` floats that is past the limit."""
    if n_values > MAX_ARRAY:
        raise InputError(
            f"{what} would take {n_values * 8 / 1e9:,.0f} GB, and the limit is "
            f"{MAX_ARRAY * 8 / 1e9:.0f} GB. {way_out}"
        )


def seed_from(random_seed: Seed) -> int:
    """A seed that can be reported, saved and used again."""
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return int(np.random.default_rng(random_seed).integers(2**31))
    return whole_number("random_seed", random_seed)
