"""CSV, TSV and their kin, read as columns of text."""

import csv
import re
from collections.abc import Iterator
from contextlib import nullcontext

import pandas as pd
import pyarrow as pa

from bayesmc.errors import InputError
from bayesmc.readers.cells import MISSING_WORDS, categorised, is_number, squeezed, tidy
from bayesmc.readers.files import File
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
        self.skip = skip + ends[first]
        # Given a path, pandas reads on every core. But it counts lines in its own way.
        self.by_path = file.is_plain and not skip and self.skip <= 1 and b"\n" in file.start
        # Skipping spaces slows pandas by a fifth, and labels are trimmed later anyway.
        self.skips_spaces = any(re.search(f'"|^ |{re.escape(self.separator)} ', x) for x in lines)
        self.named = {squeezed(name) for name in options.names}
        self.varied = set(map(squeezed, [*as_list(options.id), *options.times_and_amounts]))

    def _rows(self, lines: list[str]) -> tuple[list[list[str]], list[int]]:
        """The trimmed cells of each row, and how many lines come before it."""
        if self.separator == " ":
            lines = [line.strip() + "\n" for line in lines]
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        rows, ends, limit = [], [0], csv.field_size_limit(2**31 - 1)
        try:
            for row in reader:
                rows.append([tidy(cell) for cell in row])
                ends.append(reader.line_num)
        except csv.Error as error:
            raise self._malformed(error) from None
        finally:
            csv.field_size_limit(limit)
        return rows, ends

    def _malformed(self, error: Exception) -> InputError:
        return InputError(
            f"{self.file.path.name} is not a table of {self.separator!r}-separated cells "
            f"({str(error).strip()}). Check its quotes and {option('separator')}; "
            f"{option('layout', 'lines')} reads a sequence from each line."
        )

    def tables(self, chunk_bytes: int | None = None) -> Iterator[Table]:
        """The whole table, or its rows in chunks of about `chunk_bytes`."""
        done = self.skip
        try:
            for frame in self._frames(chunk_bytes and max(1, chunk_bytes // (8 * self.width))):
                frame = pd.DataFrame({place: pa.array(frame[place]).to_pandas() for place in frame})
                frame.index = pd.RangeIndex(len(frame)) + (done + 1)
                done += len(frame)
                for place, name in enumerate(self.names if chunk_bytes is None else ()):
                    if squeezed(name) not in self.varied:
                        frame[place] = categorised(frame[place])
                self._refuse_swallowed_rows(frame)
                yield Table.of(frame, self.names)
        except pd.errors.ParserError as error:
            raise self._malformed(error) from None

    def _frames(self, n_rows: int | None) -> Iterator[pd.DataFrame]:
        path = nullcontext(str(self.file.path.absolute()))
        with self.file.errors(), path if self.by_path else self.file.text(self.skip) as source:
            parsed = pd.read_csv(
                source,
                sep=r"\s+" if self.separator == " " else self.separator,
                header=None,
                names=range(self.width),
                skiprows=self.skip if self.by_path else 0,
                dtype=pd.ArrowDtype(pa.large_string()),
                encoding=self.file.encoding if self.by_path else None,
                compression=None,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=self.skips_spaces,
                chunksize=n_rows,
            )
            yield from parsed if n_rows else [parsed]

    def _refuse_swallowed_rows(self, frame: pd.DataFrame) -> None:
        """A stray quote makes one cell of all the text up to the next."""
        mark = re.escape(self.separator)
        for place, name in enumerate(self.names):
            # In a column that an option names, such a cell is refused as a label or a time.
            if self.width == 1 or squeezed(name) in self.named:
                continue
            before, after, whole = (
                f"[^{mark}\n]*({mark}[^{mark}\n]*){{{min(n, 999)}}}"
                for n in (place, self.width - 1 - place, self.width - 1)
            )
            cells = frame[place][frame[place].str.contains("\n", regex=False)]
            for row in cells.index[cells.str.match(f"{after}\n({whole}\n|{before}$)")][:1]:
                raise InputError(
                    f"Row {row} opens a quote in column {name!r}, which runs on over the rows "
                    "below. Remove the quote, or double it and quote the whole cell."
                )
