"""Named columns, from a file or a frame, and the names that users give them."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesmc.data.states import listing
from bayesmc.errors import InputError
from bayesmc.readers.cells import blank, is_text, name_key, squeezed, tidy
from bayesmc.readers.options import Name, as_list

TOTALS = ("total", "totals", "grand total", "sum", "all")
_NOTE = re.compile(r"[^:]+: |[#*©(].* |(\S+ ){3}")
_UNNAMED = re.compile(r"(unnamed: \d+)?")


@dataclass(frozen=True)
class Table:
    """Columns with distinct text names. The frame's index names each row in messages."""

    frame: pd.DataFrame
    typed: bool  # whether the source tells numbers from text, so that "1" stays text
    repeated: frozenset[str] = frozenset()

    @classmethod
    def of(cls, frame: pd.DataFrame, names: Iterable[Any], typed: bool = False) -> Self:
        """Name the columns, and leave out the unnamed ones that are empty or count the rows."""
        kept: dict[str, int] = {}
        repeated = set()
        for place, name in enumerate(tidy(str(name)) for name in names):
            if _UNNAMED.fullmatch(name.lower()):
                if frame.shape[1] > 1 and frame.iloc[:, place].isna().all():
                    continue
                name = name or f"Unnamed: {place}"
            if name in kept:
                repeated.add(name)
                name = f"{name} ({place + 1})"
            kept[name] = place
        frame = frame.iloc[:, list(kept.values())].set_axis(list(kept), axis=1)
        return cls(frame, typed, frozenset(repeated))

    @classmethod
    def from_frame(cls, frame: Any) -> Self:
        """A pandas, Polars or Arrow table, or a pandas Series. A named index is a column too."""
        if isinstance(frame, pd.Series):
            frame = frame.to_frame("state" if frame.name is None else frame.name)
        if not isinstance(frame, pd.DataFrame):
            if not hasattr(frame, "__arrow_c_stream__"):
                raise InputError(
                    f"Cannot read a {type(frame).__name__}: give a path or a pandas or Polars "
                    "DataFrame. Lists and arrays of labels go to bayesmc.Sequences."
                )
            frame = frame.to_frame() if hasattr(frame, "to_frame") else frame
            frame = (
                frame.to_pandas() if hasattr(frame, "to_pandas") else pa.table(frame).to_pandas()
            )
        return cls.of(frame, frame.columns, typed=True)

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    @property
    def named(self) -> list[str]:
        """The columns but for the unnamed one in which R and pandas write row numbers."""
        first, *rest = self.names or [""]
        return rest if rest and _UNNAMED.fullmatch(first.lower()) else self.names

    def with_frame(self, frame: pd.DataFrame) -> Self:
        return type(self)(frame, self.typed, self.repeated)

    def with_index(self, wanted: list[str]) -> Self:
        """With the levels of a frame's index that are `wanted` as columns."""
        keys = set(map(name_key, wanted)) - set(map(name_key, self.names))
        index = self.frame.index
        levels = [name for name in index.names if name is not None and name_key(name) in keys]
        added = {str(name): index.get_level_values(name) for name in levels}
        return self.with_frame(self.frame.assign(**added)) if added else self

    def matches(self, name: Name) -> list[str]:
        if str(name) in self.frame.columns:
            return [str(name)]
        key = squeezed(name)
        return [other for other in self.frame.columns if squeezed(other) == key]

    def find(self, name: Name) -> str:
        """The column that `name` means, whatever its case or padding."""
        found = self.matches(name)
        if len(found) > 1 or self.repeated.intersection(found):
            raise InputError(f"Several columns are called {name!r}. Give each its own name.")
        if found:
            return found[0]
        keys = {name_key(other): other for other in self.names}
        near = get_close_matches(name_key(name), keys, 1)
        hint = "".join(f" Did you mean {keys[key]!r}?" for key in near)
        raise InputError(f"There is no column {name!r}.{hint} There are {listing(self.names, 30)}.")

    def find_all(self, names: Any) -> list[str]:
        """The columns of a list, or of text such as "a,b", "first:last" or ":"."""
        found: list[str] = []
        for name in as_list(names):
            if self.matches(name) or not {",", ":"} & set(str(name)):
                found.append(self.find(name))
            elif "," in name:
                found += self.find_all(name.split(","))
            else:
                found += self._between(name)
        return found

    def _between(self, span: str) -> list[str]:
        # A name may itself hold a colon, as in "08:00:17:00".
        cuts = [(span[: m.start()], span[m.end() :]) for m in re.finditer(":", span)]
        first, last = next((cut for cut in cuts if all(map(self.matches, cut))), cuts[0])
        low = self.names.index(self.find(first) if first else self.named[0])
        high = self.names.index(self.find(last) if last else self.names[-1])
        if low > high:
            raise InputError(f"Column {first!r} comes after {last!r}. Give them as first:last.")
        return self.names[low : high + 1]

    def __getitem__(self, name: Name) -> pd.Series:
        return self.frame[self.find(name)]

    def without_filler(self) -> Self:
        """Without empty rows and repeats of the header."""
        if len(self.names) < 2:
            return self
        rows = self.frame
        # Whole numbers are never blank and categories are quick to test, so they go first.
        for name in sorted(self.names, key=lambda name: is_text(self.frame[name])):
            marked = blank(rows[name], *([] if self.typed else [name]))
            if not marked.any():
                return self
            rows = rows[marked]
        if self.typed:
            return self.with_frame(self.frame.dropna(how="all"))
        named = np.column_stack([rows[name].astype("str") == name for name in self.named])
        return self.with_frame(self.frame.drop(rows.index[named.all(axis=1) | ~named.any(axis=1)]))

    def without_total(self) -> Self:
        """Without a last row that a spreadsheet added to sum up the others."""
        if self.typed or len(self.frame) < 3:
            return self
        column = self.frame.iloc[:, 0]
        last = column.iloc[-1]
        if name_key(last).rstrip(":") not in TOTALS[:3] or np.sum(column == last) > 1:
            return self
        warnings.warn(f"Row {column.index[-1]} is a total, and is left out.", stacklevel=2)
        return self.with_frame(self.frame.iloc[:-1])

    def without_footer(self) -> Self:
        """One column without what closes it: empty rows, notes under an empty row, a total."""
        table = self._trimmed()
        column = table.frame.iloc[:, 0]
        for place in np.flatnonzero(blank(tail := column.iloc[-10:]))[::-1]:
            notes = tail.iloc[place:].dropna().astype("str").str.strip()
            notes = notes[notes != ""]
            if (
                _NOTE.match(notes.iloc[0])
                and column.isin(notes).sum() <= len(notes) < len(column) / 2
            ):
                warnings.warn(
                    f"Row {notes.index[0]} begins a note, which is left out.", stacklevel=2
                )
                table = table.with_frame(table.frame.iloc[: place - len(tail)])._trimmed()
        return table.without_total()._trimmed()

    def _trimmed(self) -> Self:
        return self.with_frame(self.frame.iloc[: self.last_filled()])

    def last_filled(self) -> int:
        """How many rows there are, up to the last with something in its first column."""
        column = self.frame.iloc[:, 0]
        for rows in (column.iloc[-64:], column):
            filled = np.flatnonzero(~blank(rows))
            if len(filled):
                return len(column) - len(rows) + int(filled[-1]) + 1
        return 0
