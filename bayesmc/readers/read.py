"""`read`: a file or a frame as Sequences or Counts."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.data.counts import Counts
from bayesmc.data.encoding import named_sequences
from bayesmc.data.endings import with_chosen_markers
from bayesmc.data.sequences import Sequences, collapsed
from bayesmc.errors import InputError
from bayesmc.progress import progress
from bayesmc.readers.fasta import fasta_options, read_fasta, records
from bayesmc.readers.files import File, is_file
from bayesmc.readers.labels import Labeller
from bayesmc.readers.lines import Lines
from bayesmc.readers.long import Long
from bayesmc.readers.options import Name, Options, option
from bayesmc.readers.provenance import source_of
from bayesmc.readers.sources import kind_of, read_rows, tables
from bayesmc.readers.table import Table
from bayesmc.readers.tallies import as_matrix, count_columns, read_counts


def read(
    source: Any,
    *,
    state: Name | None = None,
    id: Name | Iterable[Name] | None = None,
    time: Name | None = None,
    until: Name | None = None,
    columns: str | Iterable[Name] | None = None,
    context: Name | Iterable[Name] | None = None,
    frequency: Name | None = None,
    weights: Name | None = None,
    layout: str | None = None,
    states: Iterable[Hashable] | None = None,
    missing: Any = None,
    case: str | None = None,
    bins: Any = None,
    split_on: str | None = None,
    start: bool | None = None,
    end: bool | None = None,
    step: Any = None,
    carry: bool = False,
    timeout: Any = None,
    collapse: bool = False,
    dayfirst: bool | None = None,
    date_format: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: Name | None = None,
) -> Sequences | Counts:
    """Read sequences, or ready-made counts, from a file or a frame.

    Parameters
    ----------
    source
        A CSV, TSV, Excel, Parquet, Stata, FASTA or text file, compressed or not, by its path or
        open; a pandas or Polars frame; or a dict of named sequences.
    state, id, time
        With an observation per row: the columns of the state, of the sequence that it belongs to
        (one or several), and of the time that orders it.
    until
        With a spell per row: the column of its last time, which is part of the spell.
    columns
        With a sequence per row: its columns, as "first:last" or a list.
    context
        With a count per row: the columns of the earlier states, oldest first.
    frequency
        The column that says how often each sequence or transition was seen; or "last", for the
        last cell of each line of text.
    weights
        The column of each sequence's survey weight: any positive numbers.
    layout : {"long", "wide", "lines", "fasta", "counts", "matrix"}, optional
        The layout, where neither the file nor the other options settle it.
    states
        Every state, in the order wanted.
    missing
        The values that mean missing, in place of NA, N/A, #N/A and NaN. Empty cells always do.
    case : {"fold", "keep"}, optional
        Whether labels that differ only in case are one state, in lower case, or several.
    bins
        Edges at which to cut a measurement, or `compass(...)`. False takes numbers as they are.
    split_on
        What parts the states when a cell or a line holds a whole sequence; "" for characters.
    start, end
        Add a marker before or after each sequence, so that first events and endings are scored.
        Unless `end` is given, both are added when the sequences plainly finish in certain states.
        `end=False` says that sequences are only cut off, and that the process goes on.
    step
        The step of the time grid, such as 1, "1h" or "month", or "events" if there is none.
    carry
        Each row is a change, which holds till the next. A `step` has the last state in it.
    timeout
        Begin a new sequence after a pause longer than this, such as "30min".
    collapse
        Keep only the first of each run of one state.
    dayfirst, date_format
        Whether 01/02/2024 is in February; or the dates' whole form, such as "%d.%m.%Y".
    header, skip
        Whether the first row names the columns, and how many lines above it to leave out.
    separator, decimal, encoding, sheet
        The mark between cells, the decimal mark, the text encoding, and a workbook's sheet.

    Returns
    -------
    Sequences or Counts
        Other columns are kept for grouping, and dates add "hour", "weekday", "month" and
        "dayofyear".

    Examples
    --------
    >>> import pandas as pd
    >>> log = pd.DataFrame({"who": [1, 2, 1, 1, 1], "day": [1, 1, 2, 3, 5], "mood": [*"abbab"]})
    >>> read(log, state="mood", id="who", time="day").to_lists()
    [['a', 'b', 'a', None, 'b'], ['b']]
    """
    options = Options(**{name: value for name, value in locals().items() if name != "source"})
    data = _read(source, options)
    data.source = source_of(source, options, data)
    return data


def _read(source: Any, options: Options) -> Sequences | Counts:
    if isinstance(source, Mapping):
        source, options = _as_frame(source, options)
    if not is_file(source):
        return _read_table(Table.from_frame(source), options)
    with progress("Reading"):
        return _read_file(File(source, options.encoding), options)


def _as_frame(named: Mapping[Any, Any], options: Options) -> tuple[pd.DataFrame, Options]:
    """A dict of columns if the options name any, and otherwise of sequences."""
    if options.names:
        return pd.DataFrame(named), options
    frame = pd.DataFrame({"id": list(named), "state": named_sequences(named)})
    return frame, replace(options, id="id", state="state")


def _read_file(file: File, options: Options) -> Sequences | Counts:
    kind, skip = kind_of(file, options), options.skip
    if kind == "fasta":
        labeller = Labeller(fasta_options(file.lines_after(skip or 0), options))
        return _finished(read_fasta(next(records(file, skip or 0)), labeller), labeller)
    if kind == "lines":
        lines, labeller = Lines(file, options), Labeller(options)
        found = next(lines.parts(), None)
        if found is None or not len(found):
            raise InputError(f"{file.path.name} is empty but for its header or comments.")
        return _finished(lines.read(found, labeller), labeller)
    (table,) = tables(file, kind, options, None)
    return _read_table(table, options)


def _read_table(table: Table, options: Options) -> Sequences | Counts:
    table = table.with_index(options.names).without_filler()
    if len(table.names) == 1 and not table.typed:
        table = table.without_footer()
    if table.frame.empty:
        way_out = "" if table.typed else f" If its one row is data, say {option('header', False)}."
        raise InputError(f"The table is empty: it has no rows of data.{way_out}")
    if (matrix := as_matrix(table, options)) is not None:
        return read_counts(matrix, replace(options, context="from", state="to", frequency="count"))
    table = table.without_total()
    if (counting := count_columns(table, options)) is not None:
        return read_counts(table, counting)
    labeller = Labeller(options)
    found = read_rows(table, options, labeller)
    return _finished(found.sequences if isinstance(found, Long) else found, labeller)


def _finished(data: Sequences, labeller: Labeller) -> Sequences:
    options = labeller.options
    if data.frequency is not None and not data.frequency.all():
        data = data.take(np.flatnonzero(data.frequency))
    labeller.check(data.states, int(np.count_nonzero(data.codes >= 0)))
    return with_chosen_markers(
        collapsed(data) if options.collapse else data, options.start, options.end
    )
