"""Which kind of file a source is, and the layout of a table."""

import struct
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa

from bayesmc.data.sequences import Sequences
from bayesmc.data.states import listing
from bayesmc.errors import InputError
from bayesmc.readers.cells import is_number
from bayesmc.readers.delimited import Delimited
from bayesmc.readers.fasta import is_fasta, is_fastq
from bayesmc.readers.files import File
from bayesmc.readers.header import is_rare
from bayesmc.readers.labels import Labeller
from bayesmc.readers.lines import LAST, Lines
from bayesmc.readers.long import Long
from bayesmc.readers.options import Options, as_list, option
from bayesmc.readers.table import Table
from bayesmc.readers.wide import holds_lists, read_joined, read_wide

_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "workbook", b"\xd0\xcf\x11\xe0": "workbook"}
_FROM_R = "an R data file. In R, load it and save its table with write.csv"
_UNREAD = {
    ".rdata": _FROM_R,
    ".rda": _FROM_R,
    ".rds": _FROM_R,
    ".xes": "an XES event log. Give bayesmc.read the frame from pm4py.read_xes, or export CSV",
    ".sav": "an SPSS file. Give bayesmc.read the frame from pandas.read_spss, or export CSV",
    ".sas7bdat": "a SAS file. Give bayesmc.read the frame from pandas.read_sas, or export CSV",
}


def kind_of(file: File, options: Options) -> str:
    """One of "parquet", "workbook", "stata", "fasta", "lines" and "delimited"."""
    if file.suffix in _UNREAD:
        raise InputError(f"{file.path.name} is {_UNREAD[file.suffix]}.")
    if file.suffix == ".dta" or file.start.startswith(b"<stata_dta>"):
        return "stata"
    if file.start[:4] in _MAGIC:
        return _MAGIC[file.start[:4]]
    head = file.lines_after(options.skip or 0)
    if is_fastq(head):
        raise InputError(
            f"{file.path.name} is FASTQ, which holds quality scores as well as bases. Convert it "
            "to FASTA, as with `seqtk seq -A`."
        )
    if options.frequency == LAST and options.names == [LAST] and LAST not in head[0].lower():
        return "lines"
    if options.layout in ("fasta", "lines"):
        if options.names:
            raise InputError(f"The layout {options.layout!r} has no columns to name.")
        return options.layout
    if options.layout or options.names or file.suffix in (".csv", ".tsv"):
        return "delimited"
    if is_fasta(head):
        return "fasta"
    return "lines" if Lines(file, options).are_sequences() else "delimited"


def tables(file: File, kind: str, options: Options, chunk_bytes: int | None) -> Iterator[Table]:
    """A file's table, whole or in chunks."""
    if kind == "workbook":
        from bayesmc.readers.workbook import read_workbook

        yield read_workbook(file, options)
    elif kind == "stata":
        yield _stata(file)
    elif kind == "delimited":
        yield from Delimited(file, options).tables(chunk_bytes)
    else:
        from pyarrow.parquet import ParquetFile

        try:
            with file.open() as stream:
                parquet = ParquetFile(stream, pre_buffer=False)
                if chunk_bytes is None:
                    yield Table.from_frame(parquet.read())
                else:
                    rows = max(1, chunk_bytes // (8 * len(parquet.schema)))
                    yield from map(Table.from_frame, parquet.iter_batches(rows))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{file.path.name} is a damaged Parquet file ({error}).") from None


def _stata(file: File) -> Table:
    """Value labels stand for their codes, and keep their order."""
    try:
        with file.open() as stream:
            return Table.from_frame(pd.read_stata(stream))
    except (ValueError, struct.error) as error:
        raise InputError(f"Cannot read {file.path.name} as Stata: {error}") from None


def read_rows(table: Table, options: Options, labeller: Labeller) -> Sequences | Long:
    """The sequences of a table: one from each row, or a `Long` with an observation in each."""
    if options.layout in ("fasta", "lines"):
        raise InputError(f"The layout {options.layout!r} is for text files, and this is a table.")
    if options.is_wide:
        return read_wide(table, options, labeller)
    state = state_column(table, options)
    if options.split_on is not None or holds_lists(table.frame[state]):
        return read_joined(table, state, options, labeller)
    if len(table.names) == 1 and not table.typed and options.states is None:
        _refuse_repeated_header(table.frame[state], options)
    return Long(table, state, options, labeller)


def _refuse_repeated_header(column: pd.Series, options: Options) -> None:
    name = str(column.name)
    if is_number(name) or name in as_list(options.missing):
        return
    if column.dtype == "category" and name not in column.cat.categories:
        return
    if is_rare(int((again := column == name).sum()), len(column)):
        raise InputError(
            f"Row {again.idxmax()} repeats the header, {name!r}, as if files were joined. Remove "
            f"it if the sequence goes on, or break it there with {option('missing', name)}. "
            f"If it is a state, list it in {option('states')}, or say {option('header', False)}."
        )


def state_column(table: Table, options: Options) -> str:
    taken = table.find_all([*as_list(options.id), *options.times_and_amounts])
    if options.state is not None:
        if table.find(options.state) in taken:
            raise InputError(f"Column {options.state!r} cannot hold the states and something else.")
        return table.find(options.state)
    left = [name for name in table.named if name not in taken]
    if len(left) != 1:
        raise InputError(
            f"The columns are {listing(table.named, 30)}. Say which one holds the states with "
            f"{option('state')}, adding {option('id')} and {option('time')} if there are such "
            f"columns; or, for a sequence per row, give {option('columns', 'first:last')}."
        )
    return left[0]
