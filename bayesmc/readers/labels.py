"""A column of cells as states: what is missing, what is the same, and in which order."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple, Self, TypeGuard

import numpy as np
import pandas as pd

from bayesmc.arrays import Bools, Ints
from bayesmc.data.encoding import codes_as_found, refuse_continuous
from bayesmc.data.states import StateSpace, is_missing, listing, naturally_sorted, plain, translate
from bayesmc.errors import InputError
from bayesmc.readers.binning import Compass, Intervals, as_bins
from bayesmc.readers.cells import (
    CELL_ERRORS,
    MISSING_WORDS,
    factorize_cells,
    is_number,
    numbers,
    tidy,
    value_of,
)
from bayesmc.readers.options import Options, as_list, option

type Locator = Callable[[int], tuple[Any, str | None]]

MAX_STATES = 10**6
_AS_GIVEN = "If they are states as they stand, say bins=False (--bins none)."
_ROWS = re.compile(r"\n.*[\n,;\t|]")

_NO_VALUE = re.compile(r"\W+|-?inf|null|nil|missing|n[./]?a[.nt]?|\\N", re.IGNORECASE)


class Sighting(NamedTuple):
    """Where a word first occurs, whether that is the very first row, and how often it occurs."""

    place: str
    opens: bool
    times: int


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
        self.suspects: dict[str, Sighting] = {}
        self.n_rows = 0

    def follow(self, earlier: Self) -> None:
        """Take in what was seen in the parts before this one."""
        self.landmarks |= earlier.landmarks
        self.n_rows += earlier.n_rows
        later, self.suspects = self.suspects, dict(earlier.suspects)
        for word, seen in later.items():
            self._note(word, seen._replace(opens=False))

    def _note(self, word: str, seen: Sighting) -> None:
        first = self.suspects.get(word)
        self.suspects[word] = first._replace(times=first.times + seen.times) if first else seen

    def _key(self, cell: Any) -> Hashable:
        label = value_of(cell)
        return label.lower() if isinstance(label, str) and self.options.case == "fold" else label

    def encode(
        self, column: pd.Series, typed: bool = False, locate: Locator | None = None
    ) -> tuple[Ints, StateSpace]:
        """The codes [row] of a column, and their states. With `typed`, text stays text.

        `locate` gives the row and column that a place in `column` came from.
        """
        self.name = "" if column.name is None else str(column.name)

        def row_of(marked: Bools) -> str:
            at = int(np.argmax(marked))
            row, name = locate(at) if locate else (column.index[at], column.name)
            where = "" if name is None else f" in column {name!r}"
            return f"Row {row} has {plain(column.iloc[at])!r:.80}{where}"

        def place(cell: int) -> str:
            return row_of(codes == cell)

        self.n_rows += len(column)
        order = self.declared
        labels: list[Hashable]
        if self.bins is not None:
            codes, places = codes_as_found(self._cut(column, self.bins, row_of))
            labels = StateSpace(self.bins.labels).decode(np.array(places, dtype=int))
            order = order or self.binned_states(labels)
        else:
            if len(column) > 10**5 and order is None and self.options.bins is not False:
                # Measurements show in a sample, long before all of them are hashed and sorted.
                sample = column.iloc[:: len(column) // 2000].dropna().head(2000)
                with suppress(TypeError):
                    refuse_continuous(set(map(value_of, sample)), len(sample), _AS_GIVEN)
            codes, cells = factorize_cells(column)
            if len(cells) > MAX_STATES:
                raise InputError(
                    f"There are {len(cells):,} different values, and the limit is {MAX_STATES:,} "
                    f"states. Check {option('state')}, or cut numbers with {option('bins')}."
                )
            labels = self._labels(cells, typed)
            if order is None:
                self._note_strays(labels, codes, place)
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
        new_codes = space.encode(labels)
        if not np.array_equal(new_codes, np.arange(len(labels))):
            codes = translate(codes, new_codes, len(space))
        return codes, space

    def _note_strays(
        self, labels: list[Hashable], codes: Ints, place: Callable[[int], str]
    ) -> None:
        """Refuse errors, and note the text that may prove to be a mark or remark among numbers."""
        words = {cell: x for cell, x in enumerate(labels) if _is_word(x)}
        for cell, word in words.items():
            if word in CELL_ERRORS or _ROWS.search(word):
                raise _stray(place(cell), "a spreadsheet's error or an unclosed quote")
        if _are_few(words.values()):
            marks = [cell for cell, word in words.items() if _NO_VALUE.fullmatch(word)]
            for cell in marks[1:]:
                del words[cell]  # One mark is enough to refuse.
            for cell, word in words.items():
                times = int(np.count_nonzero(codes == cell))
                self._note(word, Sighting(place(cell), bool(codes[0] == cell), times))

    @property
    def _spells(self) -> bool:
        """Whether the labels' spelling was taken from cells, so that parts may differ in it."""
        return self.n_rows > 0 and self.declared is None and self.bins is None

    def keys(self, labels: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        """`labels` in a form that is the same in every part, where "1" is 1."""
        return tuple(map(self._key, labels)) if self._spells else labels

    def unified(self, labels: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        """The states of the whole, given the `labels` of all its parts."""
        whole = tuple(self._labels(list(labels), typed=True)) if self._spells else labels
        return labels if whole == labels else naturally_sorted(set(whole) - {None})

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

    def _cut(
        self, column: pd.Series, bins: Intervals | Compass, row_of: Callable[[Bools], str]
    ) -> Ints:
        """The place of each value [row] among the labels of `bins`, or -1."""
        values = numbers(column, self.options).astype(float, copy=False)
        absent = ~np.isfinite(values)
        for cell in factorize_cells(column[absent])[1]:
            if self._key(cell) not in self.missing:
                raise InputError(
                    f"{row_of(column.isin([cell]).to_numpy())}, which is not a number, so it "
                    f"cannot be cut into bins. Correct it, or list it in {option('missing')}."
                )
        absent |= np.isin(values, [key for key in self.missing if isinstance(key, int | float)])
        values = values[~absent]
        self.landmarks |= bins.landmarks(values)
        places = np.full(len(absent), -1)
        places[~absent] = bins.cut(values)
        return places

    def check(self, labels: tuple[Hashable, ...], n: int) -> None:
        """Refuse the `labels` of a whole data set of `n` values, if they cannot be its states."""
        if not n:
            where = f" in column {self.name!r}" if self.name else ""
            raise InputError(f"The data are empty: they hold no observed state{where}.")
        # An empty `missing` vouches for every number.
        is_vouched_for = self.missing == {""} and isinstance(self.bins, Intervals)
        if self.bins is not None and not is_vouched_for:
            self.bins.check(self.landmarks)
        if self.declared is not None or self.bins is not None:
            return
        words = list(filter(_is_word, labels))
        if len(labels) - len(words) >= 2 and _are_few(words):
            for word, seen in self.suspects.items():
                if _NO_VALUE.fullmatch(word) or _is_remark(word, seen, self.n_rows):
                    raise _stray(seen.place, "a remark among numbers")
        if self.options.case is None:
            _refuse_case_twins(labels)
        if self.options.bins is False:
            return
        measured = [
            float(x.replace(",", ".")) if isinstance(x, str) and is_number(x) else x for x in labels
        ]
        refuse_continuous(measured, n, _AS_GIVEN)
        if _are_degrees(labels, self.name):
            raise InputError(
                f"The {len(labels)} values look like degrees, a continuous measurement. Cut them "
                f"with bins=bayesmc.compass(16, calm=0) (--compass 16 --calm 0). {_AS_GIVEN}"
            )
        if n >= 50 and len(labels) > 0.9 * n:
            raise InputError(
                f"Nearly every value is different ({len(labels):,} among {n:,}), so these look "
                f"like ids, measurements or whole sequences. Check {option('state')}, cut numbers "
                f"with {option('bins')}, or split text with {option('split_on')}. {_AS_GIVEN}"
            )


def _is_word(label: Hashable) -> TypeGuard[str]:
    return isinstance(label, str) and not is_number(label)


def _are_few(words: Iterable[str]) -> bool:
    """Whether there are so few `words`, marks aside, that they may be strays among numbers."""
    return sum(not _NO_VALUE.fullmatch(word) for word in set(words)) <= 2


def _stray(place: str, cause: str) -> InputError:
    return InputError(
        f"{place}, which looks like {cause}. Correct it, or list it in "
        f"{option('missing')} or {option('states')}."
    )


def _is_remark(word: str, seen: Sighting, n_rows: int) -> bool:
    """Whether a word among numbers is too rare to be one of the states."""
    if word == "None" or seen.times > 1:
        return False
    if re.search(r"[ (\[]", word):
        return True
    return word[0].isalpha() and (n_rows >= 100 or (len(word) > 1 and (seen.opens or n_rows > 9)))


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
