"""A column of cells as states: what is missing, what is the same, and in which order."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.arrays import Ints
from bayesmc.data.encoding import refuse_continuous
from bayesmc.data.readers.binning import as_bins
from bayesmc.data.readers.cells import (
    MISSING_WORDS,
    distinct,
    is_number,
    numbers,
    tidy,
    value_of,
)
from bayesmc.data.readers.options import Options, as_list, option
from bayesmc.data.states import StateSpace, is_missing, listing, naturally_sorted, plain, translate
from bayesmc.errors import InputError

type Locator = Callable[[int], tuple[Any, str | None]]

_CELL_ERRORS = frozenset({"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"})


class Labeller:
    """Encodes the states of a data set, or of one part of it.

    Whatever needs all the labels to judge is left to `check`.
    """

    def __init__(self, options: Options) -> None:
        self.options, self.bins = options, as_bins(options.bins)
        self.declared = None if options.states is None else tuple(map(plain, options.states))
        self.label_of = {self._key(state): state for state in self.declared or ()}
        if options.missing is None:
            self.missing = set(map(self._key, MISSING_WORDS)) - self.label_of.keys()
        else:
            self.missing = set(map(self._key, as_list(options.missing)))
        self.missing |= {""}
        self.name = ""
        self.landmarks: set[float] = set()

    def _key(self, cell: Any) -> Hashable:
        label = value_of(cell)
        return label.lower() if isinstance(label, str) and self.options.case == "fold" else label

    def encode(
        self, column: pd.Series, typed: bool = False, locate: Locator | None = None
    ) -> tuple[Ints, StateSpace]:
        """The codes [row] of a column, and their states. With `typed`, text stays text.

        `locate` gives the row and column that a place in `column` came from.
        """
        codes, cells = distinct(column)
        self.name = str(column.name)

        def place(cell: int) -> str:
            at = int(np.argmax(codes == cell))
            row, name = locate(at) if locate else (column.index[at], column.name)
            return f"Row {row} has {cells[cell]!r}" + f" in column {name!r}" * (name is not None)

        order = self.declared
        if self.bins is not None:
            labels = self._binned(cells, place)
            order = order or self.binned_states(labels)
        else:
            labels = self._labels(cells, typed)
            if order is None:
                self._refuse_odd(labels, place)
                dtype = column.dtype
                if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
                    listed = self._labels([*dtype.categories], typed)
                    labels = [listed[at] for at in dtype.categories.get_indexer(cells)]
                    order = tuple(dict.fromkeys(x for x in listed if x is not None))
        space = StateSpace(order or naturally_sorted(set(labels) - {None}))
        for cell, label in enumerate(labels):
            if label is not None and label not in space.code_of:
                raise InputError(
                    f"{place(cell)}, which is not one of the states ({listing(space.own)}). "
                    f"Correct it, or list it in {option('states')} or {option('missing')}."
                )
        return translate(codes, space.encode(labels), len(space)), space

    def binned_states(self, seen: Iterable[Hashable]) -> tuple[Hashable, ...]:
        assert self.bins is not None
        unseen = set(self.bins.optional).difference(seen)
        return tuple(label for label in self.bins.labels if label not in unseen)

    def _labels(self, cells: list[Any], typed: bool) -> list[Hashable]:
        keys = list(map(self._key, cells))
        words = {key for key in keys if isinstance(key, str)} - self.missing
        if not typed and words and all(re.fullmatch(r"-?\d+,\d+", str(word)) for word in words):
            keys = [value_of(str(k).replace(",", ".")) if k in words else k for k in keys]
        label_of: dict[Hashable, Hashable] = {}
        if typed and not any(isinstance(cell, Real) for cell in cells):
            # Text that spells a number stays text, in its shortest spelling.
            texts = [(tidy(c), k) for c, k in zip(cells, keys, strict=True) if isinstance(c, str)]
            texts.sort(key=lambda pair: -len(pair[0]))
            label_of = {key: text for text, key in texts if not isinstance(key, str)}
        label_of |= self.label_of
        exact = set(self.declared or ())
        return [
            None
            if key in self.missing or is_missing(key)
            else (cell if cell in exact and isinstance(cell, str) else label_of.get(key, key))
            for cell, key in zip(cells, keys, strict=True)
        ]

    def _binned(self, cells: list[Any], place: Callable[[Any], str]) -> list[Hashable]:
        assert self.bins is not None
        column = pd.Series(cells, name=self.name)
        values = numbers(column, self.options).astype(float)
        absent = np.isin(values, [key for key in self.missing if isinstance(key, Real)])
        for cell in np.flatnonzero(~np.isfinite(values)):
            if self._key(cells[cell]) not in self.missing:
                raise InputError(
                    f"{place(cell)}, which is not a number, so it cannot be cut into bins. "
                    f"Correct it, or list it in {option('missing')}."
                )
            absent[cell] = True
        self.landmarks |= {0.0, 360.0}.intersection(values[~absent])
        places = np.full(len(cells), -1)
        places[~absent] = self.bins.cut(values[~absent])
        return np.array([*self.bins.labels, None], dtype=object)[places].tolist()

    def _refuse_odd(self, labels: list[Hashable], place: Callable[[Any], str]) -> None:
        for cell, label in enumerate(labels):
            if isinstance(label, str) and (label in _CELL_ERRORS or label.count("\n") > 1):
                raise InputError(
                    f"{place(cell)[:200]}, which looks like a spreadsheet's error or an unclosed "
                    f"quote. Correct it, or list it in {option('missing')} or {option('states')}."
                )

    def check(self, labels: tuple[Hashable, ...], n: int) -> None:
        """Refuse the `labels` of a whole data set of `n` values, if they cannot be its states."""
        if not n:
            raise InputError("The data are empty: they hold no observed state.")
        if self.bins is not None:
            self.bins.check(self.landmarks)
        if self.declared is not None or self.bins is not None:
            return
        if self.options.case is None:
            _refuse_case_twins(labels)
        if self.options.bins is False:
            return
        as_given = "If they are states as they stand, say bins=False (--bins none)."
        measured = [
            float(x.replace(",", ".")) if isinstance(x, str) and is_number(x) else x for x in labels
        ]
        refuse_continuous(measured, n, as_given)
        if _are_degrees(labels, self.name):
            raise InputError(
                f"The {len(labels)} values look like degrees, a continuous measurement. Cut them "
                f"with bins=bayesmc.compass(16, calm=0) (--compass 16 --calm 0). {as_given}"
            )
        if n >= 50 and len(labels) > 0.9 * n:
            raise InputError(
                f"Nearly every value is different ({len(labels):,} among {n:,}), so these look "
                f"like ids, measurements or whole sequences. Check {option('state')}, cut numbers "
                f"with {option('bins')}, or split text with {option('split_on')}. {as_given}"
            )


def _refuse_case_twins(labels: Iterable[Hashable]) -> None:
    spellings = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            spellings[label.lower()].append(label)
    if twins := [label for same in spellings.values() if len(same) > 1 for label in same]:
        raise InputError(
            f"The labels {listing(twins)} differ only in case. Merge them with "
            f"{option('case', 'fold')}, or keep them apart with {option('case', 'keep')}."
        )


def _are_degrees(labels: tuple[Any, ...], name: str) -> bool:
    if len(labels) <= 24 or not all(isinstance(label, Real) for label in labels):
        return False
    named = re.search("dir|deg|wind|bearing|heading|^wd$", name.lower()) is not None
    on_compass = min(labels) >= 0 and 330 <= max(labels) <= 360
    return on_compass and (named or all(label % 10 == 0 for label in labels))
