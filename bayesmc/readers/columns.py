"""The other columns of a file, which are kept for groups and covariates."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesmc.data.states import translate
from bayesmc.errors import InputError
from bayesmc.readers.cells import (
    MISSING_WORDS,
    cast,
    factorize_cells,
    is_number,
    is_text,
    numbers,
    value_of,
)
from bayesmc.readers.options import Options

# Stata and SAS write a missing value as a point.
_ABSENT = MISSING_WORDS | {"", "."}
# Among codes such as EU and APAC, NA is one more.
_CODE = re.compile(r"[A-Z]{2,5}")
# A column with many values among this many cells is too varied to tidy one label at a time.
_SAMPLE, _MANY = 4096, 1024


def grouping(column: pd.Series, typed: bool, options: Options) -> Any:
    """A column as an array [row] of labels or numbers. Of ids and counts, NA is a label too."""
    if typed:
        return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    if is_text(column) and len(column) > _SAMPLE and column.iloc[:_SAMPLE].nunique() > _MANY:
        return _varied(column, options)
    codes, cells = factorize_cells(column)
    labels = [value_of(cell) for cell in cells]
    present = [str(label) for label in labels if label not in _ABSENT]
    is_coded = all(map(_CODE.fullmatch, present)) and not {"YES", "TRUE"} & set(present)
    if options.context is not None or options.is_id(str(column.name)):
        absent = frozenset({""})
    else:
        absent = _ABSENT - {"NA"} if is_coded else _ABSENT
    labels = [None if label in absent else label for label in labels]
    if any(re.search(r",|^[+-]?\.", text) for text in present):
        measured = _as_numbers(pd.Series(labels, dtype="str"), options)
        labels = labels if measured is None else list(map(value_of, measured))
    merged, kept = pd.factorize(np.array(labels, dtype=object))
    return pd.Categorical.from_codes(
        translate(codes, merged, len(kept)), pd.Index(kept, dtype=object), validate=False
    )


def _varied(column: pd.Series, options: Options) -> Any:
    if column.str.match(r"0\d").any():  # Codes such as 007 stay text.
        return column.str.strip().array
    if (measured := cast(column, pa.int64(), pa.float64())) is not None:
        return measured
    text = column.str.strip()
    measured = _as_numbers(text.mask(text.isin(_ABSENT)), options)
    return text.array if measured is None else measured


def _as_numbers(text: pd.Series, options: Options) -> Any:
    """The numbers [row] that `text` spells; None if a cell is no number, or could be two."""
    if all(map(is_number, text.iloc[:_SAMPLE].dropna())):
        with suppress(InputError):
            values = numbers(text, options)
            if np.isnan(values).sum() == text.isna().sum():
                return values
    return None
