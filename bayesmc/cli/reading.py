"""The options with which every command reads its file."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from bayesmc.cli.output import note
from bayesmc.errors import InputError

if TYPE_CHECKING:
    from bayesmc.data.counts import Counts
    from bayesmc.data.sequences import Sequences


def add_reading_options(parser: ArgumentParser, is_optional: bool = False) -> None:
    """Add FILE, and a flag for every option of `read`."""
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?" if is_optional else None,
        help="CSV, TSV, Excel, Parquet, Stata, FASTA or text; - for stdin",
    )
    add = parser.add_argument_group("layout of the file").add_argument
    add("--state", metavar="COL", help="the column of states, with an observation per row")
    add("--id", metavar="COL", help="the column or columns that tell sequences apart")
    add("--time", metavar="COL", help="the column that orders each sequence")
    add("--until", metavar="COL", help="the column of each spell's last time, with a spell per row")
    add(
        "--carry", action="store_true", help="each row is a change, carried onto the grid of --step"
    )
    add("--timeout", metavar="TIME", help="split sequences at a longer pause, such as 30min")
    add("--collapse", action="store_true", help="keep only the first of each run of one state")
    add("--columns", metavar="FIRST:LAST", help="the columns of a sequence per row")
    add("--context", metavar="COLS", help="the earlier states of ready-made counts, oldest first")
    add("--frequency", metavar="COL", help="how often each row was seen; last in a text file")
    add("--weights", metavar="COL", help="the column of each sequence's survey weight")
    add("--split-on", metavar="TEXT", help="what parts the states in a cell; '' for characters")
    add("--layout", metavar="NAME", help="long, wide, lines, fasta, counts or matrix")

    add = parser.add_argument_group("states").add_argument
    add("--states", metavar="A,B", type=_labels, help="every state, in the order wanted")
    add("--missing", metavar="A,B", type=_labels, help="the values that mean missing")
    add("--case", choices=["fold", "keep"], help="merge or keep labels that differ only in case")
    add("--bins", metavar="EDGES", type=_edges, help="cut numbers at edges such as 0,5,10, or none")
    add("--compass", metavar="N", type=int, help="cut degrees into N sectors")
    add("--calm", metavar="VALUE", type=_calm, help="the direction that means calm, or none")
    add("--keep-calm", action="store_true", help="make calm a state, not a missing value")
    add("--start", action=BooleanOptionalAction, help="a start marker, so first events are scored")
    add("--end", action=BooleanOptionalAction, help="whether sequences finish; if so, mark the end")

    add = parser.add_argument_group("times and spelling").add_argument
    add("--step", help="the time grid, such as 1, 1h or month; events if there is none")
    add("--dayfirst", action=BooleanOptionalAction, help="whether 01/02/2024 is in February")
    add("--date-format", metavar="FORM", help="the dates' form, such as %%d.%%m.%%Y")
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add("--skip", metavar="N", type=int, help="lines to leave out at the top")
    add("--separator", metavar="MARK", type=_mark, help="the mark between cells, or tab")
    add("--decimal", metavar="MARK", help="the decimal mark")
    add("--encoding", metavar="NAME", help="the text encoding, such as cp1251")
    add("--sheet", metavar="NAME", help="a workbook's sheet, by name or by number from 1")


def read_from(args: Namespace) -> "Sequences | Counts":
    """Read the file that the options of `add_reading_options` describe."""
    from bayesmc.readers.binning import compass
    from bayesmc.readers.options import Options
    from bayesmc.readers.read import read

    options = {field.name: getattr(args, field.name) for field in fields(Options)}
    if args.compass is not None:
        if args.bins is not None:
            raise InputError("Give either --bins or --compass.")
        options["bins"] = compass(args.compass, args.calm, keep_calm=args.keep_calm)
    elif args.calm is not None or args.keep_calm:
        raise InputError("--calm and --keep-calm go with --compass, as in --compass 16 --calm 0.")
    return read(sys.stdin.buffer if args.file == "-" else args.file, **options)


def read_like(args: Namespace, result: Any) -> "Sequences | Counts":
    """Read new data with the markers and the time grid of a saved `result`, and describe them."""
    if args.time is not None and args.step is None:
        args.step = result.source.step or None
    args.start, args.end = result.counts.space.start, result.counts.space.end
    if args.end:
        note("This result has an end marker, so each sequence is taken to end where its rows do.")
    try:
        data = read_from(args)
    except InputError as error:
        if not result.source.call:
            raise
        raise InputError(f"{error} The fitted data were read by {result.source.call}.") from None
    note(f"{data}\n")
    return data


def _labels(text: str) -> list[Any]:
    from bayesmc.readers.cells import value_of

    return [value_of(label) for label in text.split(",")]


def _edges(text: str) -> list[float] | bool:
    try:
        return False if text == "none" else [float(edge) for edge in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"give edges such as 0,5,10, or none, not {text!r}") from None


def _calm(text: str) -> float | bool:
    try:
        return False if text == "none" else float(text)
    except ValueError:
        raise ArgumentTypeError(f"give a number such as 0, or none, not {text!r}") from None


def _mark(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text
