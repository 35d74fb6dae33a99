"""Ready-made counts: a row per context and next state, or a from-by-to matrix."""

import re
import warnings
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmc.arrays import Floats, Ints
from bayesmc.data.counts import Counts
from bayesmc.data.encoding import factorize
from bayesmc.data.states import END, START, StateSpace, translate
from bayesmc.errors import InputError
from bayesmc.readers.cells import frequencies, name_key, numbers, value_of
from bayesmc.readers.columns import grouping
from bayesmc.readers.labels import Labeller
from bayesmc.readers.options import Options, option
from bayesmc.readers.table import TOTALS, Table
from bayesmc.readers.wide import encode_columns

_COUNT_NAMES = ("count", "counts", "frequency", "freq", "n")


def count_columns(table: Table, options: Options) -> Options | None:
    """`options` with the columns of a table of counts, where they or the names say it is one."""

    def first(*names: str) -> str | None:
        return next((table.find(name) for name in names if table.matches(name)), None)

    context = options.context or first("from", "from_state")
    context = context or [name for name in table.names if _lag(name)]
    state = options.state or first("to", "to_state", "next", "state")
    frequency = options.frequency or first(*_COUNT_NAMES)
    said = options.context is not None or options.layout == "counts"
    if said and not (context and state):
        raise InputError(
            f"Name the earlier states' columns, oldest first, with {option('context')}, the next "
            f"state's with {option('state')} and the counts' with {option('frequency')}."
        )
    unasked = (options.layout, options.id, options.time, options.columns) == (None,) * 4
    unasked &= options.state is None or options.frequency is not None
    if said or (unasked and context and state and frequency):
        return replace(options, context=context, state=state, frequency=frequency)
    return None


def _lag(name: str) -> int | None:
    found = re.fullmatch(r"lag[ _.]?([1-9]\d*)", name_key(name))
    return int(found[1]) if found else None


def read_counts(table: Table, options: Options) -> Counts:
    if options.collapse or options.weights is not None:
        raise InputError("These are counts, and only sequences can be collapsed or weighted.")
    names = table.find_all(options.context)
    by_lag = {_lag(name): name for name in names}
    if None in by_lag:
        by_lag = dict(zip(range(len(names), 0, -1), names, strict=True))
    lags = sorted(filter(None, by_lag), reverse=True)
    used = [*(by_lag[lag] for lag in lags), *table.find_all(options.state)]
    count = np.ones(len(table.frame), dtype=np.int64)
    if options.frequency is not None:
        count = frequencies(table[options.frequency], options)
    labeller = Labeller(options)
    cells, space = _with_markers(*encode_columns(table, used, labeller), count, options)
    scored = (cells >= 0).all(axis=1)
    labeller.check(space.own, int(count[scored].sum()))
    groups, levels = [], {}
    for name in table.named:
        if name not in used + table.find_all(options.frequency):
            codes, labels = factorize(grouping(table.frame[name], table.typed, options))
            if codes.min() >= 0:
                groups.append(codes)
                levels[name] = labels
    return Counts.from_cells(
        np.column_stack([*groups, cells])[scored],
        count[scored],
        space,
        (*levels, *lags),
        levels=levels,
        condition_on=0 if space.start else None,
    )


def _with_markers(
    cells: Ints, space: StateSpace, count: Ints, options: Options
) -> tuple[Ints, StateSpace]:
    """The codes [cell, column] with the labels <start> and <end> as markers."""
    own = tuple(label for label in space.own if label not in (START, END))
    marked = StateSpace(own, START in space.own, END in space.own)
    if (options.start and not marked.start) or (options.end and not marked.end):
        raise InputError(
            "Counts do not tell where sequences start or end, so markers cannot be added. "
            f"Leave out start and end, or count transitions from {START} and into {END}."
        )
    cells = translate(cells, marked.encode(space.own), len(marked))
    seen = cells[count > 0]
    into_start = (seen[:, -1] == marked.code_of.get(START, -2)).any()
    if into_start or (seen[:, :-1] == marked.code_of.get(END, -2)).any():
        raise InputError(f"Nothing moves into {START} or out of {END}. Correct those counts.")
    return cells, marked


def as_matrix(table: Table, options: Options) -> Table | None:
    """A from-by-to matrix as a table of from, to and count; None if the table is not one."""
    frame, said = table.frame, options.layout == "matrix"
    is_other = options.names or options.layout not in (None, "counts")
    if not said and (is_other or len(frame) > 2 * len(table.names) + 2):
        return None
    if len(table.names) < 2 and not said:
        return None
    heads = set(map(value_of, table.names))
    if table.typed and (value_of(table.names[0]) in map(value_of, frame.index)):
        if not said and isinstance(frame.index, pd.RangeIndex):
            return None
    elif (
        frame.iloc[:, 0].astype("str").is_unique
        and value_of(table.names[0]) not in frame.iloc[:, 0].tolist()
    ):
        by_index = table.typed and heads.intersection(map(value_of, frame.index))
        if not by_index or isinstance(frame.index, pd.RangeIndex):
            frame = frame.set_index(table.names[0], drop=True)
    frame = frame[frame.notna().any(axis=1) | np.array([value_of(x) in heads for x in frame.index])]
    rows = [value_of(label) for label in frame.index]
    shared = len(set(rows).intersection(map(value_of, frame.columns)))
    if not said and (shared < 2 or shared < max(frame.shape) - 2):
        return None
    if not shared:
        raise InputError(
            "A matrix of counts names the same states in its header (to) and its first column "
            "(from), and this table has none in both. Add them."
        )
    frame = frame.fillna(0) if table.typed else frame.astype("str").fillna("0")
    values = np.column_stack([numbers(frame[name], options) for name in frame.columns])
    if not said and np.isnan(values).mean() > 0.5:
        return None
    if values.max() <= 1 and (values % 1 > 0).any():
        raise InputError(
            "This matrix holds probabilities, not counts, so there is nothing to fit. To ask "
            "questions of that chain, pass the matrix to bayesmc.MarkovChain."
        )
    if options.layout != "counts" and _are_percentages(values):
        raise InputError(
            "Each row sums to 100, so this matrix seems to hold percentages, and there is nothing "
            "to fit. To ask questions of that chain, pass the matrix to bayesmc.MarkovChain. If "
            f"they are counts, say {option('layout', 'counts')}."
        )
    counts = np.column_stack([frequencies(frame[name], options) for name in frame.columns])
    to = [value_of(name) for name in frame.columns]
    across = (counts[:, :-1].sum(axis=1) == counts[:, -1]).all()
    down = (counts[:-1].sum(axis=0) == counts[-1]).all()
    both = across and down
    last_column = across and _is_margin(to, both or to[-1] not in rows)
    if down and _is_margin(rows, both or rows[-1] not in to):
        counts, rows = counts[:-1], rows[:-1]
    if last_column:
        counts, to = counts[:, :-1], to[:-1]
    # Every state keeps a cell, so that one with no counts is still a state.
    kept = counts > 0
    kept[0] = kept[:, 0] = True
    row, column = np.nonzero(kept)
    cells = {"from": np.array(rows, object)[row], "to": np.array(to, object)[column]}
    return Table(pd.DataFrame(cells | {"count": counts[kept]}), typed=False)


def _are_percentages(values: Floats) -> bool:
    """Whether the rows sum to 100 within rounding, empty ones and a column of totals aside."""
    rows = values[values.any(axis=1)]
    sums = rows.sum(axis=1) - 100 * (rows[:, -1] == 100).all()
    return len(rows) > 1 and bool((np.abs(sums - 100) <= min(3, rows.shape[1] / 2 - 0.5)).all())


def _is_margin(labels: list[Hashable], unlike_a_state: bool) -> bool:
    """Whether the last of `labels`, whose counts are the sums of the others, is their total."""
    if name_key(labels[-1]) in TOTALS:
        return True
    if margin := bool(unlike_a_state) and len(labels) > 2 and isinstance(labels[-1], str):
        warnings.warn(f"{labels[-1]!r} is a total, and is left out.", stacklevel=2)
    return margin
