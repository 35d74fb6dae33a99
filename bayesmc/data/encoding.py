"""Turn Python containers of labels into codes and offsets."""

from collections.abc import Hashable, Iterable, Mapping, Set
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmc.arrays import Ints, blocks, code_type
from bayesmc.data.states import (
    END,
    MISSING,
    StateSpace,
    listing,
    naturally_sorted,
    plain,
    translate,
)
from bayesmc.errors import InputError

# What a grouping's codes stand for. Positions, durations and unnamed sequences are a range.
type Labels = tuple[Hashable, ...] | range | NDArray[Any]

_CONTAINERS = (list, tuple, np.ndarray, pd.Series, pd.Categorical, pd.Index, range)
_WIDEST_RANGE = 2**15 - 2
_MOST_FRACTIONS = 12
_MANY_VALUES = 1000
_FILE_ENDINGS = (
    *(".csv", ".tsv", ".txt", ".dat", ".xls", ".xlsx", ".ods", ".parquet", ".seq", ".json", ".nc"),
    *(".fa", ".fna", ".faa", ".fasta", ".gz", ".bz2", ".xz", ".zip"),
)


def flatten(data: Any, states: tuple[Hashable, ...] | None) -> tuple[Any, Ints]:
    """All labels end to end, and the offsets [sequence + 1] at which each sequence begins."""
    if hasattr(data, "columns"):
        raise InputError("A table has several layouts. Say which with bayesmc.read(frame, ...).")
    if isinstance(data, Mapping):
        data = named_sequences(data)
    if isinstance(data, Set) or not isinstance(data, Iterable):
        raise InputError(
            f"Cannot make sequences from a {type(data).__name__}. "
            "Pass a list of labels or a list of such lists, or read a file with bayesmc.read."
        )
    if isinstance(data, str):
        if data[-20:].lower().endswith(_FILE_ENDINGS):
            raise InputError(
                f"{data[-80:]!r} looks like a file's name, but a string means its characters. "
                "Read the file with bayesmc.read; if you do mean the characters, pass list(text)."
            )
        data = np.frombuffer(data.encode("utf-32-le"), dtype="<U1")
    data = _unmasked(data)
    if isinstance(data, np.ndarray) and data.ndim != 1:
        if data.ndim != 2:
            raise InputError(f"An array of sequences has 1 or 2 axes, not {data.ndim}.")
        if data.shape[1] == 1 < len(data):
            raise InputError("Each row is a sequence, and this array has one column: .ravel() it.")
        return data.ravel(), np.arange(len(data) + 1) * data.shape[1]
    if getattr(data, "dtype", object) != object and isinstance(data, _CONTAINERS):  # noqa: E721
        return data, np.array([0, len(data)])

    items = list(data)
    tuples_are_labels = any(isinstance(state, tuple) for state in states or ())
    nested = {
        issubclass(kind, _CONTAINERS) and not (tuples_are_labels and issubclass(kind, tuple))
        for kind in set(map(type, items))
    }
    if nested == {True, False}:
        raise InputError("The data mix labels and sequences. Put each sequence in its own list.")
    if nested != {True}:
        return np.fromiter(items, dtype=object, count=len(items)), np.array([0, len(items)])
    items = list(map(_unmasked, items))
    offsets = np.concatenate([[0], np.cumsum(list(map(len, items)))])
    dtype = getattr(items[0], "dtype", None)
    if isinstance(dtype, np.dtype) and all(
        type(item) is np.ndarray and item.ndim == 1 and item.dtype == dtype for item in items
    ):
        return np.concatenate(items), offsets
    return np.fromiter(chain.from_iterable(items), dtype=object, count=offsets[-1]), offsets


def _unmasked(values: Any) -> Any:
    if not isinstance(values, np.ma.MaskedArray):
        return values
    return np.where(np.ma.getmaskarray(values), np.array(None), values.data)


def named_sequences(named: Mapping[Any, Any]) -> list[list[Any]]:
    """The values of a dict, as lists of labels. A string is its characters."""
    for name, labels in named.items():
        if not isinstance(labels, (str, *_CONTAINERS)):
            raise InputError(
                f"In a dict, each value is a sequence of labels, but {name!r} has {labels!r:.60}."
            )
    return [list(_unmasked(labels)) for labels in named.values()]


def factorize(
    values: Any, states: tuple[Hashable, ...] | None = None
) -> tuple[Ints, tuple[Hashable, ...]]:
    """Codes [value] and their labels: `states`, a categorical's order, or else natural order."""
    dtype = values.dtype
    if states is None and isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        states = tuple(map(plain, dtype.categories))
    codes, found = codes_as_found(values)
    if states is None:
        states = naturally_sorted(set(found))
    new_codes = StateSpace(states).encode(found)
    if not np.array_equal(new_codes, np.arange(len(found))):
        codes = translate(codes, new_codes, len(states))
    return codes.astype(code_type(len(states)), copy=False), states


def factorize_column(values: Any) -> tuple[Ints, Labels]:
    """The same for a column. The many values of a measurement stay an array, in order."""
    sample = values[:: len(values) // (10 * _MANY_VALUES) + 1]
    if values.dtype.kind not in "iuf" or len(pd.unique(sample)) <= _MANY_VALUES:
        return factorize(values)
    if not isinstance(values, np.ndarray):
        values = values.to_numpy(float, na_value=np.nan)
    labels, codes = np.unique(values, return_inverse=True)
    if np.isnan(labels[-1]):
        labels, codes = labels[:-1], np.where(codes < len(labels) - 1, codes, MISSING)
    return codes.astype(code_type(len(labels))), labels


def refuse_continuous(labels: Iterable[Hashable], n: int, way_out: str) -> None:
    """Refuse the distinct `labels` of `n` values when many of them have a fractional part."""
    fractions = [x for x in labels if isinstance(x, float) and x % 1 > 0]
    if len(fractions) > _MOST_FRACTIONS or len(fractions) >= max(5, 0.75 * n):
        raise InputError(
            f"The values look like a continuous measurement ({listing(fractions, 3)}), and states "
            "are categories. Cut them at edges with read(..., bins=[0, 5, 10]) (--bins 0,5,10), "
            f"or degrees with bins=compass(16) (--compass 16). {way_out}"
        )


def refuse_measurements(values: Any) -> None:
    """Refuse continuous `values` [n] on a sample, long before all would be hashed and sorted."""
    if values.dtype.kind in "fO":
        sample = np.asarray(getattr(values, "array", values)[:: len(values) // 2000 + 1]).tolist()
        floats = {float(x) for x in sample if isinstance(x, float | np.floating)}
        refuse_continuous(floats, len(sample), "If they are states, list them in states=.")


def codes_as_found(values: Any) -> tuple[Ints, list[Hashable]]:
    """Codes [value], -1 where missing, and the distinct labels in any order."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu" and len(values):
        # The first block nearly always shows the range, which saves two passes through memory.
        for sample in (values[: 2**16], values):
            low, high = int(sample.min()), int(sample.max())
            if high - low < _WIDEST_RANGE and (made := _small_integers(values, low, high)):
                return made
    try:
        codes, found = pd.factorize(values)
    except TypeError as error:
        raise InputError(f"A label must be a single value, such as text ({error}).") from None
    return codes, [plain(label) for label in found]


def _small_integers(values: Ints, low: int, high: int) -> tuple[Ints, list[Hashable]] | None:
    """Integers from `low` to `high` need no hashing: shift them, and see which occur.

    None if a value is outside that range.
    """
    span = high - low + 1
    codes = np.empty(len(values), dtype=code_type(span))
    present = np.zeros(span, dtype=bool)
    for part in blocks(len(values), budget=2**16):
        block = values[part]
        if block.min() < low or block.max() > high:
            return None
        # Narrowing first is faster, and what wraps around cancels in the subtraction.
        codes[part] = block
        codes[part] -= np.array(low, values.dtype).astype(codes.dtype)
        if not present.all():
            present[codes[part]] = True
    if not present.all():
        codes = translate(codes, np.cumsum(present) - 1, span)
    return codes, [low + offset for offset in np.flatnonzero(present).tolist()]


def as_labels(labels: Any, space: StateSpace, name: str) -> Any:
    """One run of labels. A state stands for itself, and a string may spell states by letter."""
    if isinstance(labels, list | np.ndarray):
        return labels
    if hasattr(labels, "to_lists"):
        if len(lists := labels.to_lists()) != 1:
            raise InputError(f"{name} must be one sequence, not {len(lists):,}.")
        # A history is not taken to have ended.
        return [label for label in lists[0] if label != END]
    if not isinstance(labels, Iterable) or (
        isinstance(labels, str | tuple) and labels in space.labels
    ):
        return [labels]
    spelt = not isinstance(labels, str) or set(labels) <= set(space.labels)
    return list(labels) if spelt else [labels]
