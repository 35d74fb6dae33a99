"""CSV, TSV and their kin, read as columns of text."""

import csv
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.errors import InputError
from bayesmc.readers.cells import MISSING_WORDS, by_blocks, is_number, squeezed, tidy, value_of
from bayesmc.readers.files import HEAD, File
from bayesmc.readers.header import find_header
from bayesmc.readers.options import Options, as_list, option
from bayesmc.readers.table import Table

_SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"


def find_separator(lines: list[str]) -> str:
    if lines and lines[0].lower().startswith("sep=") and len(lines[0].rstrip("\n")) == 5:
        return lines[0][4]
    sample = "".join(line[:2000].rstrip("\n") + "\n" for line in lines[:40])
    present = [mark for mark in _SEPARATORS if mark in sample]
    first, *rest = sample.split() or [""]
    if present == [","] and "," not in first and not is_number(first) and len(lines) > len(rest):
        numeric = [is_number(cell) for cell in rest if cell not in MISSING_WORDS]
        if numeric and all(numeric):
            return NO_SEPARATOR  # One column, with decimal commas.
    if len(present) > 1:
        from clevercsv import Detector

        dialect = Detector().detect(sample, delimiters=present)
        return (dialect and dialect.delimiter) or max(present, key=sample.count)
    return present[0] if present else NO_SEPARATOR


class Delimited:
    """A delimited file whose separator and header have been found from its first lines."""

    def __init__(self, file: File, options: Options) -> None:
        self.file, skip = file, options.skip or 0
        lines = file.lines_after(skip)
        self.separator = options.separator or find_separator(lines)
        if lines and lines[0].lower().startswith("sep="):
            lines, skip = lines[1:], skip + 1
        rows, ends = self._rows(lines)
        divided = [len(row) > 1 for row in rows if any(row)]
        if not (options.separator or options.names or any(divided[:1])) and (
            0 < 4 * sum(divided) <= len(divided)
        ):
            self.separator = NO_SEPARATOR  # A mark inside a few labels of one column.
            rows, ends = self._rows(lines)
        spaced = self.separator == NO_SEPARATOR and file.suffix not in (".csv", ".tsv")
        alone = (squeezed(row[0]) == squeezed(options.state) for row in rows if row)
        if spaced and (options.names or options.layout == "matrix") and not any(alone):
            self.separator = " "
            rows, ends = self._rows(lines)
        first, names = find_header(rows, options)
        body = [row for row in rows[first:] if any(row)]
        self.width = max(map(len, [*body, names or []]))
        if names is not None and self.width > len(names):
            numbered = len({row[0] for row in body if len(row) == len(names) + 1}) == len(body)
            if numbered and (self.separator in " \t" or lines[ends[first]].startswith('"')):
                names = ["", *names]  # R's write.table gives its row names no heading.
            elif len(names) == 1 and options.separator is None and options.columns is None:
                self.separator, self.width = NO_SEPARATOR, 1
            elif wide := [n for n, row in enumerate(rows[first:]) if any(row[len(names) :])]:
                raise InputError(
                    f"Row {skip + ends[first + wide[0]] + 1} has more cells than the header. "
                    f"Quote any cell that holds {self.separator!r}, or check {option('separator')}."
                )
        names = names or [str(place + 1) for place in range(self.width)]
        self.names = names + [""] * (self.width - len(names))
        self.skip = skip + first
        self.options, self.body = options, body
        self.spaced = any(line[0] == " " or f"{self.separator} " in line for line in lines[first:])
        self._padded: dict[bool, bool] = {}

    def _rows(self, lines: list[str]) -> tuple[list[list[str]], list[int]]:
        """The trimmed cells of each row, and how many lines come before it."""
        if self.separator == " ":
            lines = [line.strip() + "\n" for line in lines]
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        rows, ends = [], [0]
        try:
            for row in reader:
                rows.append([tidy(cell) for cell in row])
                ends.append(reader.line_num)
        except csv.Error as error:
            raise self._malformed(error) from None
        return rows, ends

    def _malformed(self, error: Exception) -> InputError:
        return InputError(
            f"{self.file.path.name} is not a table of {self.separator!r}-separated cells "
            f"({str(error).strip()}). Check its quotes and {option('separator')}; "
            f"{option('layout', 'lines')} reads a sequence from each line."
        )

    def tables(self, chunk_bytes: int | None = None) -> Iterator[Table]:
        """The whole table, or its rows in chunks of about `chunk_bytes`."""
        done = 0
        try:
            with self.file.errors():
                for frame in self._chunks(chunk_bytes) if chunk_bytes else [self._whole()]:
                    frame.index = pd.RangeIndex(len(frame)) + (self.skip + done + 1)
                    done += len(frame)
                    yield Table.of(frame, self.names)
        except pd.errors.ParserError as error:
            raise self._malformed(error) from None

    def _chunks(self, chunk_bytes: int) -> Iterator[pd.DataFrame]:
        rows = max(1, chunk_bytes // (8 * self.width))
        with self.file.open() as stream:
            yield from self._parse(stream, "str", chunksize=rows)

    def _whole(self) -> pd.DataFrame:
        if self.file.is_plain and len(self.file.start) == HEAD:
            # Given a path, pandas reads in parallel, and far faster where it may infer types.
            places = range(self.width)
            types = {place: kind for place in places if (kind := self._fast_type(place))}
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                # Skipping spaces slows pandas by a fifth, and labels are trimmed later anyway.
                skipping = self.spaced or self.separator == " " or b'"' in self.file.start
                frame = self._parse(str(self.file.path.absolute()), types, skipping)
            if all(self._lost_nothing(place, frame[place]) for place in places):
                return frame
        with self.file.open() as stream:
            return self._parse(stream, "str")

    def _parse(
        self, source: Any, types: str | dict[int, str], skipping: bool = True, **more: Any
    ) -> Any:
        return pd.read_csv(
            source,
            sep=r"\s+" if self.separator == " " else self.separator,
            header=None,
            names=range(self.width),
            skiprows=self.skip,
            dtype=types,
            encoding=self.file.encoding,
            compression=None,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=skipping,
            **more,
        )

    def _is(self, place: int, role: str) -> bool:
        named = ",".join(map(str, as_list(getattr(self.options, role))))
        return bool(named) and squeezed(self.names[place]) in map(
            squeezed, [named, *named.split(",")]
        )

    def _sample(self, place: int) -> set[str]:
        return {row[place] for row in self.body if place < len(row)} - {""}

    def _fast_type(self, place: int) -> str | None:
        """How to parse a column, judging by its first cells; None lets pandas infer."""
        sample = self._sample(place)
        if self._is(place, "time"):
            return None if self.options.date_format is None else "str"
        if self._is(place, "frequency") and any("." in cell for cell in sample):
            return "str"  # The point may mark thousands.
        codes = all(map(is_number, sample)) and any(isinstance(value_of(x), str) for x in sample)
        if codes or {cell.lower() for cell in sample} <= {"true", "false"}:
            return "str"
        return None if self._is(place, "id") or len(sample) > 256 else "category"

    def _lost_nothing(self, place: int, column: pd.Series) -> bool:
        """Whether inferring the column's type kept all its labels apart, as 007 from 7."""
        dtype = column.cat.categories.dtype if column.dtype == "category" else column.dtype
        if isinstance(dtype, pd.StringDtype):
            return column.dtype != "category" or not column.cat.categories.str.startswith(" ").any()
        if dtype.kind not in ("i" if self._is(place, "id") else "if"):
            return False
        if self._is(place, "time"):
            return True
        # Among whole numbers, a float may have been a code such as 2E4.
        expected = dtype.kind == "i" or any("." in cell for cell in self._sample(place))
        return expected and not self.spaced and not self._has_padded_number(bool(place))

    def _has_padded_number(self, later_column: bool) -> bool:
        """Whether a cell in the first column, or in a later one, starts with 0 and a digit."""
        if later_column not in self._padded:
            data = np.memmap(self.file.path, dtype=np.uint8, mode="r").view(np.ndarray)
            mark = ord(self.separator if later_column else "\n")

            def search(part: slice) -> bool:
                block = data[4 * part.start : 4 * part.stop + 2]
                zero = block[:-2] == mark
                zero |= block[:-2] == ord('"')
                zero &= block[1:-1] == ord("0")
                return bool(zero.any() and (zero & (block[2:] - np.uint8(ord("0")) < 10)).any())

            self._padded[later_column] = any(by_blocks(search, len(data) // 4 + 1))
        return self._padded[later_column]
