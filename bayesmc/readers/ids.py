"""Which sequence each row belongs to."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bayesmc.arrays import Ints
from bayesmc.errors import InputError
from bayesmc.readers.cells import CELL_ERRORS, by_blocks, cast, first_row, is_text, tidy
from bayesmc.readers.table import Table


def identify(table: Table, names: list[str]) -> tuple[Ints, Ints, NDArray[Any]]:
    """Where each run of rows with one id starts [run], its sequence [run], and the ids [sequence].

    Sequences are in the order of their first rows. An id of several columns joins them with "/".
    """
    columns = [table.frame[name] for name in names]
    opens = np.zeros(len(table.frame), dtype=bool)
    opens[0] = True
    for column in columns:
        if column.hasnans:
            raise _no_id(column, column.isna())
    arrays = [c.to_numpy() if c.dtype.kind == "i" else c.array for c in columns]

    def compare(part: slice) -> None:
        for cells in arrays:
            after = slice(part.start + 1, part.stop + 1)
            opens[after] |= np.asarray(cells[after] != cells[part], dtype=bool)

    by_blocks(compare, len(opens) - 1)
    starts = np.flatnonzero(opens)
    parts = [_factorize_ids(c if opens.all() else c.iloc[starts], table.typed) for c in columns]
    if len(parts) == 1:
        return starts, *parts[0]
    runs, joint = pd.MultiIndex.from_arrays([codes for codes, _ in parts]).factorize()
    texts = [
        id_texts(ids[joint.get_level_values(level)]).str.replace("/", "//")
        for level, (_, ids) in enumerate(parts)
    ]
    return starts, runs, texts[0].str.cat(texts[1:], sep="/").to_numpy(object)


def last_run(table: Table, names: list[str]) -> int:
    """The row at which the closing run of rows with one id starts."""
    starts, owners, _ = identify(table, names)
    return int(starts[np.flatnonzero(np.diff(owners, prepend=-1))[-1]])


def id_texts(ids: NDArray[Any]) -> pd.Series:
    """Ids [sequence] as text, in which the numbers 1 and 1.0 are the same."""
    texts = pd.Series(ids).astype("str")
    return texts.str.removesuffix(".0") if ids.dtype.kind == "f" else texts


def _factorize_ids(column: pd.Series, typed: bool) -> tuple[Ints, NDArray[Any]]:
    if column.dtype.kind == "i" and ((values := column.to_numpy())[1:] > values[:-1]).all():
        return np.arange(len(values)), values
    codes, cells = pd.factorize(column)
    found = pd.Series(np.asarray(cells) if isinstance(cells, pd.CategoricalIndex) else cells)
    if not is_text(found):
        return codes, found.to_numpy()
    tidied = found.str.strip()
    if not tidied.str.isascii().all():
        tidied = tidied.map(tidy)
    if not typed:
        broken = (tidied.str.contains("\n", regex=False) | tidied.isin(CELL_ERRORS)).to_numpy()
        if broken.any():
            raise InputError(
                f"{first_row(column, broken[codes])}, which looks like a spreadsheet's error or "
                "an unclosed quote. Correct it."
            )
        if tidied.str.endswith(".0").any():
            tidied = tidied.str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    if (blank := (tidied == "").to_numpy()).any():
        raise _no_id(column, blank[codes])
    if not tidied.equals(found):
        merged, cells = pd.factorize(tidied)
        codes, found = merged[codes], pd.Series(cells)
    whole = None if typed else cast(found, pa.int64())
    # 007 and 7 are two ids.
    if (
        whole is not None
        and (found.array == pd.array(pa.array(whole).cast(pa.string()), "str")).all()
    ):
        return codes, whole
    return codes, found.to_numpy(object)


def _no_id(column: pd.Series, wrong: Any) -> InputError:
    return InputError(
        f"{first_row(column, wrong)}, so it belongs to no sequence. Give every row an id, or drop "
        "the row. (pandas reads an id of NA as empty unless told keep_default_na=False.)"
    )
