"""What the text of a cell means: a label, a number, or nothing."""

import re
import unicodedata
from collections.abc import Callable, Hashable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesmc.arrays import Bools, Floats, Ints, blocks
from bayesmc.data.encoding import codes_as_found
from bayesmc.data.states import plain, translate
from bayesmc.errors import InputError
from bayesmc.parallel import thread_map
from bayesmc.readers.options import Options, option

MISSING_WORDS = frozenset({"NA", "N/A", "#N/A", "NaN", "nan", "n/a", "<NA>"})
CELL_ERRORS = frozenset(
    {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
)
# Codes such as 007 and 2E4 stay text.
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,17})(\.\d+([eE][+-]?\d+)?|[eE][+-]\d+)?", re.ASCII)
# Full-width forms, the no-break space, the minus sign, and characters that print as nothing.
_ASCII_TWINS = {0xFF01 + n: chr(0x21 + n) for n in range(94)} | {0xA0: " ", 0x2212: "-"}
_ASCII_TWINS |= {0xFEFF: "", 0x200B: ""}
_MEASURE = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?", re.ASCII)


def tidy(text: str) -> str:
    """Text without padding, and with one spelling for accents and spaces."""
    if text.startswith(' "') and text.endswith('"'):  # A parser leaves quotes that follow a space.
        text = text[2:-1]
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_ASCII_TWINS))
    return text.strip().rstrip("\0")


def name_key(name: object) -> str:
    """What is left of a column's name without its case and padding."""
    return " ".join(tidy(str(name)).casefold().split())


def squeezed(name: object) -> str:
    """The same, without spaces or underscores either."""
    return re.sub("[ _]", "", name_key(name))


def is_number(text: str) -> bool:
    return _MEASURE.fullmatch(text) is not None


def value_of(cell: Any) -> Hashable:
    """A cell as a label: tidy text, or the number that it spells."""
    if not isinstance(cell, str):
        return plain(cell)
    text = tidy(cell)
    if not _NUMBER.fullmatch(text):
        return text
    return int(text) if text.lstrip("+-").isdigit() else plain(float(text))


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def by_blocks[T](work: Callable[[slice], T], n: int) -> list[T]:
    """`work` on each block of a column of `n` cells, in order; on threads if it is long."""
    parts = list(blocks(n, budget=2**17))
    return thread_map(work, parts) if len(parts) >= 8 else list(map(work, parts))


def cast(column: pd.Series, *kinds: pa.DataType) -> Any:
    """Text as a NumPy array of the first of `kinds` that holds all of it, or None."""
    text = pa.array(column)
    for kind in kinds:
        try:
            # Failing is slow, so fail on a few cells where possible.
            text[:64].cast(kind)
            return _cast_all(text, kind)
        except pa.ArrowInvalid:
            continue
    return None


def _cast_all(text: Any, kind: pa.DataType) -> Any:
    dtype = np.float64 if text.null_count and kind == pa.int64() else None
    values = np.empty(len(text), dtype or pa.array([], kind).to_numpy().dtype)

    def fill(part: slice) -> None:
        values[part] = text[part].cast(kind).to_numpy(zero_copy_only=False)

    by_blocks(fill, len(text))
    return values


def categorised(column: pd.Series) -> pd.Series:
    """A long column of few texts as a categorical, with which every later step is faster."""
    if len(column) < 2**20 or column.iloc[:4096].nunique() > 256:
        return column
    text = pa.chunked_array(pa.array(column))
    parts = by_blocks(lambda part: text[part].dictionary_encode().chunks, len(text))
    coded = pa.chunked_array(chain.from_iterable(parts)).to_pandas()
    return coded.set_axis(column.index)


def factorize_cells(column: pd.Series) -> tuple[Ints, list[Any]]:
    """The codes [row] of a column, -1 where empty, and its distinct cells."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, used = codes_as_found(column.array.codes)
        cells = column.cat.categories[[code for code in used if code != -1]].tolist()
        if -1 in used:
            kept = np.array(used) != -1
            codes = translate(codes, np.where(kept, np.cumsum(kept) - 1, -1), len(cells))
        return codes, cells
    return codes_as_found(column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array)


def blank(column: pd.Series, *texts: str) -> Bools:
    """Which cells [row] are empty, only spaces, or one of `texts`."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        which = np.flatnonzero(blank(column.cat.categories.to_series(), *texts))
        return np.logical_or.reduce([column.array.codes == code for code in (-1, *which)])
    marked = column.isna()
    if is_text(column):
        marked |= column.str.isspace()
        for text in texts:
            marked |= column == text
    return marked.to_numpy(bool, na_value=True)


def first_row(column: pd.Series, wrong: Any) -> str:
    """Where the first cell marked `wrong` [row] is, and what it holds."""
    place = int(np.argmax(wrong))
    cell = column.iloc[place]
    holds = "is empty" if pd.isna(cell) else f"has {plain(cell)!r:.80}"
    return f"Row {column.index[place]} {holds} in column {column.name!r}"


def numbers(column: pd.Series, options: Options) -> Any:
    """A column as numbers [row], with NaN for whatever is not one."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        whole = column.dtype.kind in "iu" and not column.hasnans
        return column.to_numpy(np.int64) if whole else column.to_numpy(float, na_value=np.nan)
    plainly = is_text(column) and options.decimal != ","
    if plainly and (fast := cast(column, pa.int64(), pa.float64())) is not None:
        return fast
    codes, cells = pd.factorize(column)
    text = pd.Series(np.asarray(cells)).astype("str").str.replace("[\\s\xa0\u202f]", "", regex=True)
    if not text.str.isascii().all():
        text = text.str.translate(_ASCII_TWINS)
    decimal = options.decimal
    if decimal is None:
        with_comma = text[text.str.contains(",")]
        grouped = with_comma.str.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
        if len(with_comma) and with_comma.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
            raise InputError(
                f"In column {column.name!r}, the comma of {with_comma.iloc[0]!r} could mark "
                f"decimals or thousands. Give the decimal mark: {option('decimal', ',')} or '.'."
            )
        decimal = "." if grouped.all() else ","
    if decimal == ",":
        text = text.str.replace(r"\.(\d{3})", r"\1", regex=True).str.replace(",", ".")
    parsed = pd.to_numeric(text.str.replace(",", ""), errors="coerce")
    return np.append(parsed.to_numpy(float, na_value=np.nan), np.nan)[codes]


def frequencies(column: pd.Series, options: Options) -> Ints:
    """A column of whole numbers [row], none negative."""
    values = numbers(column, options)
    if options.decimal is None and values.dtype.kind == "f" and column.dtype.kind not in "iuf":
        text = pd.Series(column.dropna().unique()).astype("str").str.strip()
        dotted = text[text.str.contains(".", regex=False)]
        if len(dotted) and dotted.str.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+").all():
            raise InputError(
                f"In column {column.name!r}, the point of {dotted.iloc[0]!r} could mark thousands. "
                f"If it does, say {option('decimal', ',')}; if not, {option('decimal', '.')}. "
                f"Frequencies are whole numbers; survey weights go in {option('weights')}."
            )
    if (wrong := ~((values >= 0) & (values == np.floor(values)) & (values < 2**53))).any():
        raise InputError(
            f"{first_row(column, wrong)}. A frequency is a whole number of 0 or more that says how "
            "often something was seen. Survey weights and probabilities are not frequencies: they "
            "would misstate how much data there is. Give counts, or name the column with "
            f"{option('weights')}."
        )
    return values.astype(np.int64)


def survey_weights(column: pd.Series, options: Options) -> Floats:
    """A column of positive numbers [row]."""
    values = numbers(column, options).astype(float)
    if (wrong := ~(np.isfinite(values) & (values > 0))).any():
        raise InputError(
            f"{first_row(column, wrong)}. A survey weight is a number above 0. Correct it, or "
            "leave that sequence out."
        )
    return values
