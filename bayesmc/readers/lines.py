"""Text with a sequence per line."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesmc.data.sequences import Sequences
from bayesmc.data.states import listing
from bayesmc.errors import InputError
from bayesmc.readers.cells import frequencies, is_number, name_key
from bayesmc.readers.delimited import NO_SEPARATOR, find_separator
from bayesmc.readers.files import File
from bayesmc.readers.header import COLUMN_WORD, has_corner
from bayesmc.readers.labels import Labeller
from bayesmc.readers.options import Options, option
from bayesmc.readers.table import TOTALS

_COMMENT = r"[#%]+(\s|$)"
# As the frequency, this stands for the last cell of each line.
LAST = "last"
_LAST_CELL = r"^(.*?)\s*[\s,;|]\"?([^\s,;|\"]+)\"?[\s,;|]*$"


class Lines:
    """A file's lines, below any opening comments and the legend between them."""

    def __init__(self, file: File, options: Options) -> None:
        self.file, self.options, self.skip = file, options, options.skip or 0
        head = [line.strip() for line in file.lines_after(self.skip)]
        comments = [place for place, line in enumerate(head[:50]) if re.match(_COMMENT, line)]
        if options.skip is None and comments[:1] == [0]:
            above, below = head[: comments[-1]], head[comments[-1] + 1 :]
            legend, body = (set(" ".join(_content(part)).split()) for part in (above, below))
            if body and all(map(is_number, body)) and not any(map(is_number, legend)):
                self.skip, head = comments[-1] + 1, below
        last_cell = re.match(_LAST_CELL, [*_content(head), ""][0])
        heads_counts = options.frequency == LAST and last_cell and not is_number(last_cell[2])
        if options.header or (options.header is None and heads_counts):
            first = next(place for place, line in enumerate([*head, "."]) if _content([line]))
            self.skip, head = self.skip + first + 1, head[first + 1 :]
        self.head = _content(head)
        self.separator = options.split_on
        if self.separator is None:
            found = options.separator or find_separator(self.head)
            self.separator = " " if found == NO_SEPARATOR else found

    def are_sequences(self) -> bool:
        """Whether the lines hold sequences, rather than a table or one label each."""
        if self.options.split_on is not None:
            return True
        mark = None if self.separator == " " else self.separator
        rows = [[cell.strip() for cell in line.split(mark)] for line in self.head]
        if not rows:
            return False
        if COLUMN_WORD.fullmatch(name_key(self.head[0])):
            widths = [len(row) for row in rows[1:]]
            if mark is None and len(rows[0]) > 1 and widths.count(len(rows[0])) > 0.9 * len(widths):
                raise InputError(
                    f"The columns are {listing(rows[0], 30)}. Say which one holds the states with "
                    f"{option('state')}; or {option('layout', 'long')} if each line is one label."
                )
            return False
        if len(rows) > 2 and rows[-1][0].endswith(":") and len(rows[-2]) == 1:
            rows.pop()  # A note under one column.
        cells = [[cell.strip('"') for cell in row] for row in rows]
        # Trimming the first line took its empty corner, if that was a tab or a space.
        if has_corner(cells[0], cells[1:]) or _matrix_without_corner(cells):
            if mark is None:
                raise InputError(
                    f"The lines look like a matrix of counts. Say {option('layout', 'matrix')}, "
                    f"or {option('layout', 'lines')} if they are sequences."
                )
            return False
        alone = {row[0] for row in rows if len(row) == 1}
        several = [row for row in rows if len(row) > 1 and not row[0].startswith('"')]
        # What stands above single words, and is not made of them, is a title.
        if not several or (
            all(len(row) == 1 for row in rows[len(rows) // 4 + 1 :])
            and len(alone) > 1
            and not any(alone.intersection(row) for row in several)
        ):
            long = len(rows) == 1 or min(map(len, self.head)) > 30
            long &= len(set(self.head)) == len(rows)
            if (long or _are_spelt_out(self.head)) and len(self.head[0]) > 1:
                raise InputError(
                    "Each line is one word. If each character is an observation, say "
                    f"{option('split_on', '')}; if each line is, {option('layout', 'long')}."
                )
            return False
        below = {cell for row in rows[1:] for cell in row}
        if below and below.isdisjoint(rows[0]) and len(set(rows[0])) == len(rows[0]):
            rectangular = len({len(row) for row in rows}) == 1
            if rectangular and mark is not None:
                return False
            if rectangular or (all(map(is_number, below)) and not any(map(is_number, rows[0]))):
                raise InputError(
                    f"The first line, {self.head[0][:60]!r}, is unlike the rest. If it names "
                    f"columns, choose one with {option('state')}. If lines are sequences, keep it "
                    f"with {option('layout', 'lines')} or leave it out with {option('skip', 1)}."
                )
        repeats = any(len(set(row)) < len(row) for row in rows)
        if len(set(self.head)) <= len(rows) / 3 and not repeats and not all(map(is_number, below)):
            raise InputError(
                f"A line such as {max(self.head, key=len)[:60]!r} could be one label or a "
                f"sequence. Say {option('layout', 'long')} or {option('layout', 'lines')}."
            )
        return True

    def parts(self, chunk_bytes: int | None = None) -> Iterator[pd.Series]:
        """The lines that hold a sequence, by line number: all at once or in chunks."""
        done = self.skip
        for block in self.file.blocks(self.skip, chunk_bytes):
            text = pa.array([block.removesuffix("\n")], pa.large_string())
            lines = pc.split_pattern(text, "\n").flatten().to_pandas()
            lines.index += done + 1
            done += len(lines)
            bare = lines.str.strip()
            yield lines[(bare != "") & ~bare.str.match(_COMMENT)]

    def read(self, lines: pd.Series, labeller: Labeller) -> Sequences:
        if self.options.frequency != LAST:
            return split_cells(lines, self.separator, labeller)
        parts = lines.str.extract(_LAST_CELL)
        for row in parts.index[parts[0].str.lower().str.rstrip(",;|: \t").isin(TOTALS[:3])]:
            warnings.warn(f"Row {row} is a total, and is left out.", stacklevel=2)
            parts = parts.drop(row)
        frequency = frequencies(parts[1].rename(LAST), self.options)
        return split_cells(parts[0], self.separator, labeller).replace(frequency=frequency)


def _are_spelt_out(lines: list[str]) -> bool:
    """Whether the lines hardly ever repeat, and are made of a few letters that do."""
    text = "".join(lines)
    varied = len(set(lines)) > 0.7 * len(lines) and len(set(map(len, lines))) > 1
    return varied and text.isalpha() and len(text) >= 3 * len(set(text)) and len(set(text)) <= 10


def _matrix_without_corner(rows: list[list[str]]) -> bool:
    top, *below = rows
    square = all(len(row) == len(top) + 1 for row in below)
    return square and len(top) > 1 and [row[0] for row in below] == top


def _content(lines: list[str]) -> list[str]:
    return [line for line in lines if line and not re.match(_COMMENT, line)]


def split_cells(cells: pd.Series, separator: str | None, labeller: Labeller) -> Sequences:
    """A sequence from each text of `cells`; a separator of "" gives its characters."""
    if separator == "," and cells.str.startswith("[").all() and cells.str.endswith("]").all():
        # Lists that Python or JSON wrote out.
        cells = cells.str[1:-1].str.replace(r"""\s*(?:'([^']*)'|"([^"]*)")""", r"\1\2", regex=True)
    text = pa.array(cells)
    text = pc.utf8_trim_whitespace(text.combine_chunks() if hasattr(text, "chunks") else text)
    if separator:
        if separator == " ":
            lists = pc.utf8_split_whitespace(text)
        else:
            lists = pc.split_pattern(pc.utf8_rtrim(text, separator + " "), separator)
        offsets = lists.offsets.to_numpy()
        values = pc.utf8_trim(lists.flatten(), '"').to_pandas()
    else:
        offsets = np.append(0, np.cumsum(pc.utf8_length(text).to_numpy()))
        points = np.frombuffer("".join(text.to_pylist()).encode("utf-32-le"), dtype="<u4")
        codes, found = pd.factorize(points)
        values = pd.Series(pd.Categorical.from_codes(codes, [chr(point) for point in found]))
    codes, space = labeller.encode(
        values, locate=lambda at: (cells.index[np.searchsorted(offsets, at, "right") - 1], None)
    )
    data = Sequences.from_codes(codes, offsets, space)
    if separator:
        refuse_closing_counts(data, labeller)
    return data


def refuse_closing_counts(data: Sequences, labeller: Labeller) -> None:
    """Refuse sequences of words that each end in a whole number."""
    is_whole = np.array([isinstance(label, int) for label in (*data.states, None)])
    if labeller.declared is not None or len(data) < 2 or data.lengths.min() < 2:
        return
    if is_whole[data.codes[data.offsets[1:] - 1]].all() and is_whole[data.codes].sum() == len(data):
        raise InputError(
            "Each sequence ends in a number, which may be how often it was seen. If so, name its "
            f"column with {option('frequency')}, or for text say {option('frequency', LAST)}. "
            f"If the numbers are states, list them in {option('states')}."
        )
