"""Rows of small integers as sortable keys, so that they can be tallied and looked up."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmc.arrays import Bools, Ints, code_type, ranges

type Keys = NDArray[Any]


class Packing:
    """Packs rows whose column i holds 0 to `sizes[i] - 1`. Keys sort as the rows do.

    A row that fits one integer becomes that integer. A wider one becomes a byte string.
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = [max(1, int(size)) for size in sizes]
        self.words: list[list[int]] = [[]]
        word_span = 1
        for column, size in enumerate(self.sizes):
            if word_span * size >= 2**62:
                self.words.append([])
                word_span = 1
            self.words[-1].append(column)
            word_span *= size
        self.span = word_span if len(self.words) == 1 else 2**62

    def pack(self, columns: Sequence[Ints] | Ints, n: int) -> Keys:
        """The keys of `n` rows, given column by column."""
        if len(self.words) == 1:
            return self._word(self.words[0], columns, n)
        words = np.empty((n, len(self.words)), dtype=">i8")
        for place, word in enumerate(self.words):
            words[:, place] = self._word(word, columns, n)
        return words.view(f"S{8 * len(self.words)}").ravel()

    def _word(self, word: list[int], columns: Sequence[Ints] | Ints, n: int) -> Ints:
        kind = code_type(prod(self.sizes[column] for column in word))
        if n < 100 and word and isinstance(columns, np.ndarray):
            # For a few rows, one product beats a pass per column.
            units = np.cumprod([1, *(self.sizes[column] for column in word[:0:-1])])[::-1]
            return (units @ columns[word[0] : word[-1] + 1]).astype(kind)
        key = np.zeros(n, dtype=kind)
        for column in word:
            key *= self.sizes[column]
            np.add(key, columns[column], out=key, casting="unsafe")
        return key

    def unpack(self, keys: Keys) -> Ints:
        """The rows [key, column] of `keys`."""
        words = keys.view(">i8") if len(self.words) > 1 else keys
        words = words.reshape(len(keys), len(self.words))
        rows = np.empty((len(keys), len(self.sizes)), code_type(max(self.sizes, default=1)), "F")
        for place, word in enumerate(self.words):
            rest = words[:, place].astype(np.int64)
            for column in reversed(word):
                quotient = rest // self.sizes[column]
                rows[:, column] = rest - quotient * self.sizes[column]
                rest = quotient
        return rows

    def tally(self, keys: Keys, weights: Any = None, skip: Bools | None = None) -> tuple[Keys, Any]:
        """The distinct keys in order and the weight of each, leaving out those marked in `skip`."""
        kind = float if weights is not None and weights.dtype.kind == "f" else np.int64
        if self._dense(len(keys)):
            if skip is not None:
                # Arithmetic sends skipped rows to a spare bin far faster than a mask removes them.
                keys = keys + skip * (self.span - keys)
            totals = _bincount(keys, weights, self.span + 1)[: self.span]
            distinct = np.flatnonzero(totals)
            return distinct, totals[distinct].astype(kind)
        if skip is not None:
            keys, weights = keys[~skip], None if weights is None else weights[~skip]
        if weights is None:
            return np.unique(keys, return_counts=True)
        distinct, inverse = self.distinct(keys)
        totals = np.bincount(inverse, weights, len(distinct)).astype(kind)
        return distinct[totals > 0], totals[totals > 0]

    def distinct(self, keys: Keys) -> tuple[Keys, Ints]:
        """The distinct keys in order, and the place of each of `keys` among them."""
        if not self._dense(len(keys)):
            return np.unique(keys, return_inverse=True)
        present = np.zeros(self.span, dtype=bool)
        present[keys] = True
        return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]

    def _dense(self, n: int) -> bool:
        return self.span <= 4 * n + 4096


def _bincount(keys: Keys, weights: Ints | None, size: int) -> NDArray[Any]:
    if keys.itemsize > 1 or weights is not None or len(keys) < 2**16 or len(keys) % 2:
        return np.bincount(keys, weights, size)
    # Counting bytes two at a time takes half as long.
    pairs = np.bincount(keys.view(np.uint16), minlength=256 * size).reshape(size, 256)[:, :size]
    return pairs.sum(axis=0) + pairs.sum(axis=1)


def distinct_rows(rows: Ints) -> tuple[Ints, Ints]:
    """The distinct rows of `rows` [n, column] in order, and the place of each row among them.

    Entries may be -1.
    """
    if not rows.size:
        return rows[:1], np.zeros(len(rows), dtype=np.int64)
    packing = Packing((rows.max(axis=0, initial=0).astype(np.int64) + 2).tolist())
    keys, inverse = packing.distinct(packing.pack([column + 1 for column in rows.T], len(rows)))
    return packing.unpack(keys) - 1, inverse


class RowIndex:
    """Finds rows in a sorted table [row, column] of distinct, non-negative rows."""

    def __init__(self, rows: Ints) -> None:
        self.sizes = rows.max(axis=0, initial=0).astype(np.int64) + 1
        self.packing = Packing(self.sizes.tolist())
        self.keys = self.packing.pack(rows.T, len(rows))

    def find(self, rows: Ints) -> Ints:
        """The place of each of `rows` in the table, or -1."""
        if not len(self.keys):
            return np.full(len(rows), -1)
        keys = self.packing.pack(rows.T, len(rows))
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        found = self.keys[places] == keys
        # A code past a column's range can pack to another row's key.
        if rows.size and (rows.min() < 0 or (rows.max(axis=0) >= self.sizes).any()):
            found &= ((rows >= 0) & (rows < self.sizes)).all(axis=1)
        return np.where(found, places, -1)


def distinct_runs(columns: list[Ints], starts: Ints) -> tuple[Ints, Ints]:
    """Of the runs of rows that begin at `starts` [run]: the first of each kind, and each's kind.

    Codes are -1 or more. A random 64-bit sum tells a million runs apart but once in 10⁷.
    """
    rng, n = np.random.default_rng(0), len(columns[0])

    def hashed(codes: Ints) -> Ints:
        return rng.integers(2**64, size=int(codes.max()) + 2, dtype=np.uint64)[codes]

    depths = np.arange(n) - starts.repeat(np.diff(starts, append=n))
    sums = np.add.reduceat(np.sum([*map(hashed, columns)], axis=0) * hashed(depths), starts)
    return np.unique(sums, return_index=True, return_inverse=True)[1:]


def every_filling(rows: Ints, blank: int, n_codes: int) -> tuple[Ints, Ints]:
    """`rows` with every code at each `blank`, the last the fastest; and how many each gives."""
    sizes = n_codes ** (rows == blank).sum(axis=1)
    filled, digits = rows.repeat(sizes, axis=0), ranges(np.zeros_like(sizes), sizes)
    for column in np.flatnonzero((rows == blank).any(axis=0))[::-1]:
        is_blank = np.flatnonzero(filled[:, column] == blank)
        digits[is_blank], filled[is_blank, column] = np.divmod(digits[is_blank], n_codes)
    return filled, sizes
