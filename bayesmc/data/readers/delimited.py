"""CSV, TSV and their kin, read as columns of text."""

import csv
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from bayesmc.data.readers.files import File
from bayesmc.data.readers.header import filled, find_header
from bayesmc.data.readers.options import Options, option
from bayesmc.data.readers.table import Table
from bayesmc.errors import InputError

_SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"


def find_separator(lines: list[str]) -> str:
    if lines and lines[0].lower().startswith("sep=") and len(lines[0].rstrip("\n")) == 5:
        return lines[0][4]
    sample = "".join(line[:2000].rstrip("\n") + "\n" for line in lines[:40])
    present = [mark for mark in _SEPARATORS if mark in sample]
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
        spaced = self.separator == NO_SEPARATOR and file.suffix not in (".csv", ".tsv")
        if spaced and options.names and not any([str(options.state)] == row for row in rows):
            self.separator = " "
            rows, ends = self._rows(lines)
        first, names = find_header(rows, options)
        body = [row for row in rows[first:] if any(row)]
        self.width = max(map(len, [*body, names or []]))
        if names is not None and self.width > len(names):
            numbered = len({row[0] for row in body if len(row) == len(names) + 1}) == len(body)
            if numbered and (self.separator in " \t" or lines[ends[first]].startswith('"')):
                names = ["", *names]  # R's write.table gives its row names no heading.
            elif len(names) == 1 and options.separator is None:
                self.separator, self.width = NO_SEPARATOR, 1
            elif wide := [n for n, row in enumerate(rows[first:]) if any(row[len(names) :])]:
                raise InputError(
                    f"Row {skip + ends[first + wide[0]] + 1} has more cells than the header. "
                    f"Quote any cell that holds {self.separator!r}, or check {option('separator')}."
                )
        elif names is None and all(filled(row) == 1 == len(row) for row in body):
            self.width = 1
        self.has_header = names is not None
        names = names or [str(place + 1) for place in range(self.width)]
        self.names = names + [""] * (self.width - len(names))
        self.skip = skip + ends[first]
        self.quoted = any('"' in line for line in lines)
        # Arrow is several times faster, but takes neither padding before a quote nor short rows.
        self.regular = self.separator != " " and not any(
            f'{self.separator} "' in line for line in lines
        )

    def _rows(self, lines: list[str]) -> tuple[list[list[str]], list[int]]:
        """The trimmed cells of each row, and how many lines come before it."""
        if self.separator == " ":
            lines = [line.strip() + "\n" for line in lines]
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        rows, ends = [], [0]
        try:
            for row in reader:
                rows.append([cell.strip() for cell in row])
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
        for frame in self._frames(chunk_bytes):
            frame.index = pd.RangeIndex(len(frame)) + (self.skip + done + 1)
            done += len(frame)
            yield Table.of(frame, self.names)

    def _frames(self, chunk_bytes: int | None) -> Iterator[pd.DataFrame]:
        done = 0
        if self.regular:
            try:
                for frame in self._with_arrow(chunk_bytes):
                    done += len(frame)
                    yield frame
                return
            except pa.ArrowInvalid:
                pass
        try:
            for frame in self._with_pandas(chunk_bytes):
                if done < len(frame) or not done:
                    yield frame.iloc[done:]
                done = max(0, done - len(frame))
        except pd.errors.ParserError as error:
            raise self._malformed(error) from None

    def _with_arrow(self, chunk_bytes: int | None) -> Iterator[pd.DataFrame]:
        names = [str(place) for place in range(self.width)]
        settings: dict[str, Any] = {
            "read_options": arrow_csv.ReadOptions(
                skip_rows=self.skip,
                column_names=names,
                encoding=self.file.encoding,
                block_size=chunk_bytes or max(2**20, 2**12 * self.width),
            ),
            "parse_options": arrow_csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=self.quoted, ignore_empty_lines=False
            ),
            "convert_options": arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        }
        with self.file.errors(), self.file.open() as stream:
            if chunk_bytes is None:
                yield arrow_csv.read_csv(pa.BufferReader(self.file.start), **settings).to_pandas()
            else:
                yield from (batch.to_pandas() for batch in arrow_csv.open_csv(stream, **settings))

    def _with_pandas(self, chunk_bytes: int | None) -> Iterator[pd.DataFrame]:
        with self.file.text() as stream:
            for _ in range(self.skip):
                stream.readline()
            yield from pd.read_csv(
                stream,
                sep=r"\s+" if self.separator == " " else self.separator,
                names=range(self.width),
                dtype="str",
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                iterator=True,
                chunksize=chunk_bytes and max(1, chunk_bytes // (8 * self.width)),
            )
