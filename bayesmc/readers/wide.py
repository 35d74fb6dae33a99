"""Tables with a sequence per row: across columns, or in one cell."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from bayesmc.arrays import Ints
from bayesmc.data.encoding import flatten
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import StateSpace, translate
from bayesmc.errors import InputError
from bayesmc.readers.cells import factorize_cells, first_row, frequencies, name_key, survey_weights
from bayesmc.readers.columns import grouping
from bayesmc.readers.ids import identify
from bayesmc.readers.labels import Labeller
from bayesmc.readers.lines import refuse_closing_counts, split_cells
from bayesmc.readers.options import Options, as_list, option
from bayesmc.readers.table import Table


def encode_columns(table: Table, names: list[str], labeller: Labeller) -> tuple[Ints, StateSpace]:
    """The codes [row, column] of several columns that share their states."""
    columns = [table.frame[name] for name in names]
    if all(column.dtype == columns[0].dtype for column in columns):
        stacked = pd.concat(columns, ignore_index=True)
    else:
        known: dict[Hashable, int] = {}
        parts = [
            translate(codes, [known.setdefault(cell, len(known)) for cell in cells], len(known))
            for codes, cells in map(factorize_cells, columns)
        ]
        categories = pd.Index(list(known), dtype=object, tupleize_cols=False)
        stacked = pd.Series(pd.Categorical.from_codes(np.concatenate(parts), categories))
    rows = table.frame.index
    codes, space = labeller.encode(
        stacked, table.typed, lambda at: (rows[at % len(rows)], names[at // len(rows)])
    )
    return codes.reshape(len(names), -1).T, space


def read_wide(table: Table, options: Options, labeller: Labeller) -> Sequences:
    """Missing cells at the end of a row are padding: the sequence is just shorter."""
    others = table.find_all([*as_list(options.id), *options.times_and_amounts])
    names = [name for name in table.find_all(options.columns or ":") if name not in others]
    if not names:
        raise InputError(f"No column is left to hold states. Check {option('columns')}.")
    codes, space = encode_columns(table, names, labeller)
    if options.columns in (None, ":") and len(names) > 1 and _holds_ids(names[0], codes):
        raise InputError(
            f"Column {names[0]!r} looks like ids, not states. Say {option('id', names[0])}, or "
            f"if it does hold states, {option('columns', f'{names[0]}:{names[-1]}')}."
        )
    held = codes >= 0
    lengths = np.where(held.any(axis=1), len(names) - held[:, ::-1].argmax(axis=1), 1)
    codes = codes[np.arange(len(names)) < lengths[:, None]]
    data = Sequences.from_codes(codes, np.append(0, np.cumsum(lengths)), space)
    refuse_closing_counts(data, labeller)
    return _described(data, table, names, options)


def _holds_ids(name: str, codes: Ints) -> bool:
    """Whether the first column of `codes` [row, column] is named as ids are, or is like them."""
    if re.fullmatch(r"(.*[ _.])?id", name_key(name)):
        return True
    first, rest = codes[:1000, 0], codes[:1000, 1:]
    unique = len(np.unique(first)) == len(first) > 4
    return unique and len(np.unique(rest)) < len(first) and not np.isin(first, rest).all()


def holds_lists(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and any(
        isinstance(cell, list | np.ndarray) for cell in column.iloc[:100]
    )


def _from_lists(column: pd.Series, labeller: Labeller) -> Sequences:
    values, offsets = flatten([x if is_list_like(x) else [x] for x in column], labeller.declared)
    rows = column.index.repeat(np.diff(offsets))
    codes, space = labeller.encode(pd.Series(values, rows, name=column.name), typed=True)
    return Sequences.from_codes(codes, offsets, space)


def read_joined(table: Table, state: str, options: Options, labeller: Labeller) -> Sequences:
    """A sequence in each cell, as a list or as text to split."""
    if options.time is not None:
        raise InputError(f"A cell of {state!r} is a whole sequence, so it has no time.")
    if len(table.names) == 1:
        table = table.with_frame(table.frame.dropna())
    if options.split_on is None:
        data = _from_lists(table.frame[state], labeller)
    else:
        data = split_cells(table.frame[state].astype("str").fillna(""), options.split_on, labeller)
    return _described(data, table, [state], options)


def _described(data: Sequences, table: Table, used: list[str], options: Options) -> Sequences:
    """`data` with the id, the frequency, the weight and the other columns of each row."""
    ids = frequency = weights = None
    if id_names := table.find_all(options.id):
        ids = identify(table, id_names)[2]
        if len(ids) < len(data):
            again = table.frame.duplicated(id_names).to_numpy()
            raise InputError(
                f"{first_row(table.frame[id_names[0]], again)}, an id that is already in use. Each "
                f"row is a sequence: give each its own id, or leave out {option('id')}."
            )
    if options.frequency is not None:
        frequency = frequencies(table[options.frequency], options)
    if options.weights is not None:
        weights = survey_weights(table[options.weights], options)
    others = set(table.named).difference(used, table.find_all(options.times_and_amounts))
    kept = {
        name: grouping(table.frame[name], table.typed, options)
        for name in table.named
        if name in others
    }
    return data.replace(ids=ids, frequency=frequency, weights=weights, per_sequence=kept)
