"""Excel and OpenDocument workbooks, read as columns of text."""

import io
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from bayesmc.data.states import listing, plain
from bayesmc.errors import InputError
from bayesmc.readers.cells import name_key
from bayesmc.readers.files import File
from bayesmc.readers.header import Rows, find_header
from bayesmc.readers.options import Options, option
from bayesmc.readers.table import Table


def read_workbook(file: File, options: Options) -> Table:
    try:
        with file.open() as stream:
            book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        sheet = _sheet(book, _sheet_name(book, options))
        rows = _as_text(sheet.to_python(skip_empty_area=False)[options.skip :])
    except CalamineError as error:
        raise InputError(
            f"{file.path.name} is not a workbook that can be read ({error}). Unpack it if it is "
            "a zip archive, or save it again as .xlsx or CSV."
        ) from None
    first, names = find_header(rows[:2000], options)
    frame = pd.DataFrame(rows[first:], columns=range(len(rows[0])), dtype="str").replace("", None)
    frame.index += (options.skip or 0) + first + 1
    if names is None:
        frame = frame.dropna(axis=1, how="all")
    return Table.of(frame, names or [place + 1 for place in frame.columns])


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _as_text(rows: list[list[Any]]) -> Rows:
    return [[str(plain(cell)).strip() for cell in row] for row in rows]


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
        heads = {name: _sheet(book, name).to_python(nrows=50) for name in names}
        wanted = set(map(name_key, options.names))
        names = (
            [n for n in names if any(wanted & set(map(name_key, row)) for row in heads[n])]
            or [name for name in names if heads[name]]
            or names[:1]
        )
    if len(names) > 1:
        raise InputError(f"The sheets are {listing(names)}. Choose one with {option('sheet')}.")
    return names[0]
