"""Sources read a chunk at a time, for data that do not fit in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.data.encoding import factorize, flatten, refuse_measurements
from bayesmc.data.sequences import Sequences, collapsed, without_markers
from bayesmc.data.states import StateSpace
from bayesmc.errors import InputError
from bayesmc.readers.cells import tidy
from bayesmc.readers.fasta import fasta_options, read_fasta, records
from bayesmc.readers.files import File
from bayesmc.readers.ids import last_run
from bayesmc.readers.labels import Labeller
from bayesmc.readers.lines import Lines
from bayesmc.readers.long import Long, Timeline
from bayesmc.readers.options import Options, as_list
from bayesmc.readers.sources import kind_of, read_rows, state_column, tables
from bayesmc.readers.table import Table
from bayesmc.readers.tallies import count_columns

# A Chunk, or what becomes one: a Table, a frame, or anything that Sequences takes.
type Raw = Any


@dataclass(frozen=True)
class Chunk:
    """Sequences without markers. If `open`, the first and the last may go on in other chunks."""

    data: Sequences
    open: bool
    labeller: Labeller
    timeline: Timeline | None = None


def needed_columns(table: Table, options: Options, by: tuple[str, ...]) -> list[str]:
    """The columns that counting needs, in the table's order."""
    if options.layout == "matrix" or count_columns(table, options) is not None:
        raise InputError("These are counts already. Read them with bayesmc.read.")
    if not options.is_wide:
        names = [state_column(table, options)]
    else:
        names = table.find_all(options.columns or ":")
    names += table.find_all([*as_list(options.id), *options.times_and_amounts])
    names += chain.from_iterable(map(table.matches, by))
    return sorted(set(names), key=table.frame.columns.get_loc)


def needed_names(
    empty: Any, names: Iterable[Any], options: Options, by: tuple[str, ...]
) -> list[Any]:
    """Those of `names` that counting needs, judged by an `empty` frame with these columns."""
    needed = needed_columns(Table.from_frame(empty).with_index(options.names), options, by)
    return [name for name in names if tidy(str(name)) in needed]


def whole_sequences(chunks: Iterable[Raw], options: Options) -> Iterator[Raw]:
    """The same rows, cut only where the id changes."""
    held: list[Table] = []
    for raw in chunks:
        table = _as_table(pd.Series(raw) if _is_flat(raw) else raw, options)
        if table is None or options.is_wide:
            yield raw
        elif not table.frame.empty:
            names = table.find_all(options.id)
            if held:  # The id may change between two chunks.
                table = _joined([held[-1].with_frame(held[-1].frame.iloc[-1:]), table])
                held[-1] = held[-1].with_frame(held[-1].frame.iloc[:-1])
            cut = last_run(table, names) if names else 0
            if cut:
                yield _joined([*held, table.with_frame(table.frame.iloc[:cut])])
                held = []
            held.append(table.with_frame(table.frame.iloc[cut:]))
    if held:
        yield _joined(held)


def _joined(tables: list[Table]) -> Table:
    return tables[0].with_frame(pd.concat([table.frame for table in tables]))


def _as_table(raw: Raw, options: Options) -> Table | None:
    if hasattr(raw, "columns") or hasattr(raw, "to_frame"):
        raw = Table.from_frame(raw)
    return raw.with_index(options.names).without_filler() if isinstance(raw, Table) else None


def _is_flat(raw: Raw) -> bool:
    """Whether `raw` is labels, which go on with one sequence, rather than whole sequences."""
    return isinstance(raw, list | tuple | range | np.ndarray) and not np.ndim([*raw[:1], 0][0])


def as_chunk(raw: Raw, options: Options, by: tuple[str, ...]) -> Chunk | None:
    """Encode a table, a frame, or anything that `Sequences` takes; None if it holds nothing."""
    chunk = _encoded(raw, options, by)
    return replace(chunk, data=collapsed(chunk.data)) if chunk and options.collapse else chunk


def _encoded(raw: Raw, options: Options, by: tuple[str, ...]) -> Chunk | None:
    if isinstance(raw, Chunk):
        return raw
    labeller = Labeller(options)
    if isinstance(raw, Sequences):
        if raw.final_states:  # Nobody asked for these markers.
            raw = without_markers(raw, start=True, end=True)
        if raw.space.start or raw.space.end:
            raise InputError("Give chunks without markers, and start=True or end=True to count.")
        data = raw if options.states is None else Sequences(raw, options.states)
        return Chunk(data, False, Labeller(replace(options, bins=False, case="keep")))
    if (table := _as_table(raw, options)) is not None:
        if table.frame.empty:
            return None
        if not options.is_wide:
            options = replace(options, state=state_column(table, options))
        table = table.with_frame(table.frame[needed_columns(table, options, by)])
        found = read_rows(table, options, labeller)
        if isinstance(found, Long):
            return Chunk(found.sequences, True, labeller, found.timeline)
        return Chunk(found, False, labeller)
    if options.names:
        raise InputError(f"A chunk of type {type(raw).__name__} has no columns to name.")
    values, offsets = flatten(raw, labeller.declared)
    if not len(values):
        return None
    if (options.bins, options.missing, options.case) == (None,) * 3:
        if labeller.declared is None:
            refuse_measurements(values)
        codes, labels = factorize(values, labeller.declared)
        space, labeller = StateSpace(labels), Labeller(replace(options, bins=False, case="keep"))
    else:
        codes, space = labeller.encode(pd.Series(values), typed=True)
    # A flat chunk goes on with one sequence; a nested one holds whole sequences.
    flat = len(offsets) == 2 and len(raw) == len(values) and not _nested(raw)
    return Chunk(Sequences.from_codes(codes, offsets, space), flat, labeller)


def _nested(raw: Any) -> bool:
    return isinstance(next(iter(raw)), list | np.ndarray)


def file_chunks(source: Any, options: Options, chunk_bytes: int) -> Iterator[Raw]:
    file = File(source, options.encoding)
    kind = kind_of(file, options)
    if kind == "fasta":
        yield from _fasta_chunks(file, options, chunk_bytes)
    elif kind == "lines":
        lines = Lines(file, options)
        for part in filter(len, lines.parts(chunk_bytes)):
            labeller = Labeller(options)
            yield Chunk(lines.read(part, labeller), False, labeller)
    else:
        yield from _without_ending(tables(file, kind, options, chunk_bytes))


def _fasta_chunks(file: File, options: Options, chunk_bytes: int) -> Iterator[Chunk]:
    skip = options.skip or 0
    options, done = fasta_options(file.lines_after(skip), options), 0
    for found in records(file, skip, None if options.collapse else chunk_bytes):
        labeller = Labeller(options)
        # Titles may repeat, so records are known by their number.
        first = max(0, done - (not found[0][0]))
        done = first + len(found)
        data = read_fasta(found, labeller).replace(ids=np.arange(first, done))
        yield Chunk(data, True, labeller)


def _without_ending(found: Iterator[Table]) -> Iterator[Table]:
    """The tables without a closing total, or the footer of a file of one column."""
    held: list[Table] = []
    for table, following in pairwise(chain(found, [None])):
        assert table is not None
        if len(table.names) > 1 or table.typed:
            yield table if following is not None else table.without_filler().without_total()
            continue
        if following is None:
            yield _joined([*held, table]).without_footer()
            return
        if filled := table.last_filled():
            yield from held
            held = []
            yield table.with_frame(table.frame.iloc[:filled])
        held.append(table.with_frame(table.frame.iloc[filled:]))
