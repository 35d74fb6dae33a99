"""Excel and OpenDocument workbooks, read as columns of text."""

import io
import warnings
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError

from bayesmc.data.states import listing, plain
from bayesmc.errors import InputError
from bayesmc.readers.cells import name_key
from bayesmc.readers.files import File
from bayesmc.readers.header import find_header
from bayesmc.readers.options import Options, option
from bayesmc.readers.table import Table

# Times that a formula fills in drift off their seconds by rounding, though never this far.
_DRIFT = pd.Timedelta(50, "ms")


def read_workbook(file: File, options: Options) -> Table:
    try:
        with file.open() as stream:
            book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        is_excel = b"opendocument" not in file.start  # Calamine knows only Excel's merged cells.
        sheet = book.get_sheet_by_name(_sheet_name(book, options), load_merged_cells=is_excel)
        cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise InputError(
            f"{file.path.name} is not a workbook that can be read ({error}). Unpack it if it is "
            "a zip archive, or save it again as .xlsx or CSV."
        ) from None
    skip = options.skip or 0
    text = pd.DataFrame(dict(enumerate(map(_as_text, zip(*cells, strict=True)))), dtype="str")
    first, names = find_header(text[skip : skip + 2000].to_numpy().tolist(), options)
    frame = _unmerged(text, sheet.merged_cell_ranges or [], skip + first, options).replace("", None)
    frame.index += 1
    if names is None:
        frame = frame.dropna(axis=1, how="all")
    return Table.of(frame, names or [place + 1 for place in frame.columns])


def _as_text(column: tuple[Any, ...]) -> list[str]:
    cells = list(column)
    rows = [row for row, cell in enumerate(cells) if isinstance(cell, datetime)]
    times = pd.DatetimeIndex([cells[row] for row in rows])
    seconds = times.round("s")
    if (abs(times - seconds) < _DRIFT).all() and seconds.nunique() == times.nunique():
        for row, time in zip(rows, seconds.to_pydatetime(), strict=True):
            cells[row] = time
    return [c.value if isinstance(c, CellError) else str(plain(c)).strip() for c in cells]


def _unmerged(text: pd.DataFrame, ranges: list[Any], first: int, options: Options) -> pd.DataFrame:
    """The rows from `first` on, with the value of a merged range in each of its cells."""
    cells = text.to_numpy(object, copy=True)
    used = np.flatnonzero((cells[max(0, first - 1) :] != "").any(axis=0))
    for (top, left), (bottom, right) in ranges:
        if top < first or top >= len(cells) or left >= cells.shape[1]:
            continue
        value = cells[top, left]
        # Across a whole row, only a sheet with no ids can hold a state.
        is_across = left <= used[0] < used[-1] <= right
        is_new = is_across and " " in value and np.count_nonzero(cells == value) == 1
        if is_new or (is_across and options.id is not None):
            warnings.warn(f"Row {top + 1} is a heading or a note, and is left out.", stacklevel=2)
            value = ""
        cells[top : bottom + 1, left : right + 1] = value
    return pd.DataFrame(cells, dtype="str")[first:]


def _sheet_name(book: CalamineWorkbook, options: Options) -> str:
    """The sheet that is asked for, or the only one that could be meant."""
    names = book.sheet_names
    if options.sheet is not None:
        known = {str(place + 1): name for place, name in enumerate(names)}
        known |= {name_key(name): name for name in names}
        if name_key(options.sheet) not in known:
            raise InputError(f"There is no sheet {options.sheet!r}. There are {listing(names)}.")
        return known[name_key(options.sheet)]
    if len(names) > 1:
        heads = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=50)
            for name in names
        }
        wanted = set(map(name_key, options.names))
        names = (
            [n for n in names if any(wanted & set(map(name_key, row)) for row in heads[n])]
            or [name for name in names if heads[name]]
            or names[:1]
        )
    if len(names) > 1:
        raise InputError(f"The sheets are {listing(names)}. Choose one with {option('sheet')}.")
    return names[0]
