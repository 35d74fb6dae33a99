"""State labels and their integer codes."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsort_key

from bayesmc.arrays import Ints, code_type
from bayesmc.errors import InputError

START = "<start>"
END = "<end>"
MISSING = -1


def plain(label: Any) -> Hashable:
    """A label as a Python value, with whole floats as ints, so that 1 and 1.0 are one state."""
    if isinstance(label, np.datetime64):
        return pd.Timestamp(label)
    if isinstance(label, np.generic):
        label = label.item()
    return int(label) if isinstance(label, float) and label.is_integer() else label


def is_missing(label: Any) -> bool:
    return pd.isna(label) is True


def naturally_sorted(labels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Numbers by value, then everything else as text, with "a2" before "a10"."""
    return tuple(
        sorted(
            labels,
            key=lambda x: (0, x) if isinstance(x, Real) else (1, natsort_key(str(x)), str(x)),
        )
    )


def listing(labels: Iterable[Any], most: int = 12) -> str:
    """Labels for a message, cut short when they are many."""
    shown = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(map(repr, shown[:most])) + more


def join_words(words: Iterable[str]) -> str:
    """Words as a sentence lists them: "a, b and c"."""
    *rest, last = words
    return f"{', '.join(rest)} and {last}" if rest else last


def pluralise(n: float, noun: str) -> str:
    return f"{n:,.0f} {noun}" if n == 1 else f"{n:,.0f} {noun}s"


def portable_labels(labels: Iterable[Hashable]) -> list[Any]:
    """Labels that nutpie and netCDF take as coordinates: numbers of one type, or else text."""
    labels = list(labels)
    if {type(label) for label in labels} in ({int}, {float}):
        return labels
    texts = [str(label) for label in labels]
    if len(set(texts)) == len(texts) and all(map(str.isprintable, texts)):
        return texts
    return [repr(label) for label in labels]


def label_index(labels: Iterable[Hashable]) -> pd.Index:
    """Labels as a pandas or xarray index, each keeping its type."""
    if isinstance(labels, pd.Index | range):
        return pd.Index(labels) if isinstance(labels, range) else labels
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "iuf":
        return pd.Index(labels)
    labels = list(labels)
    uniform = len({type(label) for label in labels}) == 1
    return pd.Index(labels, dtype=None if uniform else object, tupleize_cols=False)


def translate(codes: Ints, new_codes: Iterable[int], size: int) -> Ints:
    """Replace code i by `new_codes[i]`; missing stays missing."""
    return np.array([*new_codes, MISSING], dtype=code_type(size))[codes]


@dataclass(frozen=True)
class StateSpace:
    """The states of a process. Codes run over `own`, then the end marker, then the start marker.

    Nothing moves into the start or out of the end. So a transition matrix has a row for each of
    `from_labels` and a column for each of `to_labels`, and a next state's code is its column.
    """

    own: tuple[Hashable, ...]
    start: bool = False
    end: bool = False

    def __post_init__(self) -> None:
        if len(self.code_of) < len(self.labels):
            twice = pd.Series(self.labels, dtype=object).loc[lambda s: s.duplicated()]
            raise InputError(f"The states name {listing(twice)} twice; name each state once.")

    @cached_property
    def labels(self) -> tuple[Hashable, ...]:
        return (*self.to_labels, START) if self.start else self.to_labels

    @property
    def to_labels(self) -> tuple[Hashable, ...]:
        return (*self.own, END) if self.end else self.own

    @property
    def from_labels(self) -> tuple[Hashable, ...]:
        return (*self.own, START) if self.start else self.own

    @property
    def n_to(self) -> int:
        return len(self.own) + self.end

    @property
    def n_from(self) -> int:
        return len(self.own) + self.start

    @cached_property
    def code_of(self) -> dict[Hashable, int]:
        return {label: code for code, label in enumerate(self.labels)}

    def __len__(self) -> int:
        return len(self.labels)

    def from_index(self, codes: Ints) -> Ints:
        """The matrix row of each code in a context."""
        return np.minimum(codes, len(self.own)) if self.start and self.end else codes

    def encode(self, labels: Iterable[Any]) -> Ints:
        """The code of each label; None and NaN are missing, and an unknown label is refused."""
        codes = []
        for label in labels:
            code = self.code_of.get(label) if isinstance(label, Hashable) else None
            if code is None and not is_missing(label):
                raise InputError(
                    f"{plain(label)!r} is not one of the states ({listing(self.labels)}). "
                    "Correct it, or declare every state with states=."
                )
            codes.append(MISSING if code is None else code)
        return np.array(codes, dtype=code_type(len(self)))

    def decode(self, codes: Ints) -> list[Any]:
        """The label of each code; missing is None."""
        labels = np.fromiter((*self.labels, None), dtype=object, count=len(self) + 1)
        return labels[codes].tolist()

    def check_markers(self, other: "StateSpace") -> None:
        if (self.start, self.end) != (other.start, other.end):
            raise InputError(
                "One data set has start or end markers that the other lacks. "
                "Read both with the same start= and end=."
            )

    def union(self, other: "StateSpace") -> "StateSpace":
        """The states of both, in the order of whichever holds them all, or else sorted."""
        self.check_markers(other)
        return StateSpace(merged_labels(self.own, other.own), self.start, self.end)


def merged_labels(
    first: tuple[Hashable, ...], second: tuple[Hashable, ...]
) -> tuple[Hashable, ...]:
    """The labels of both: sorted if both are, else in the order first seen."""
    both = tuple(dict.fromkeys(first + second))
    if len(both) == len(first):
        return first
    if first == naturally_sorted(first) and second == naturally_sorted(second):
        return naturally_sorted(both)
    return second if len(both) == len(second) else both
