"""The commands `simulate`, `complete` and `stationary`."""

import csv
import sys
from argparse import Namespace
from math import isnan
from typing import Any

from bayesmc.cli.output import add_format, note, print_frame
from bayesmc.cli.reading import add_reading_options, read_like
from bayesmc.cli.results import add_result_options, history_from, load_result, print_by_state
from bayesmc.errors import InputError, whole_number


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("simulate", help="draw sequences from a saved result")
    add_result_options(parser)
    add = parser.add_argument
    add("--length", metavar="N", type=int, help="states per sequence; by default, until it ends")
    add("-n", "--n", metavar="N", type=int, default=1, help="how many sequences")
    add("--given", metavar="A,,B", help="the first states, with nothing where one is unknown")
    add("--seed", metavar="N", type=int, help="makes the sequences repeatable")
    add_format(parser)
    parser.set_defaults(run=_simulate)

    parser = commands.add_parser("complete", help="fill the gaps of a file's sequences")
    add_result_options(parser)
    parser.add_argument("--all", action="store_true", help="print every position, not only gaps")
    add_format(parser)
    add_reading_options(parser)
    parser.set_defaults(run=_complete)

    parser = commands.add_parser("stationary", help="the long-run share of time in each state")
    add_result_options(parser)
    parser.add_argument("--history", metavar="A,B", help="the states to start from, oldest first")
    add_format(parser)
    parser.set_defaults(run=_stationary)


def _simulate(args: Namespace) -> None:
    result, groups = load_result(args)
    space = result.counts.space
    if args.length is None and args.given is None and not space.end:
        raise InputError("Give --length: these sequences have no end marker to stop at.")
    length = None if args.length is None else whole_number("--length", args.length, 1) + space.start
    given = None if args.given is None else history_from(args.given, result)
    seed = None if args.seed is None else whole_number("--seed", args.seed)
    drawn = result.simulate(length, args.n, given=given, random_seed=seed, **groups)
    if space.end and (cut := (drawn.codes[drawn.offsets[1:] - 1] < len(space.own)).sum()):
        note(f"{cut:,} of the sequences had not ended at that length.")
    if args.format != "table":
        print_frame(_long_form(drawn), args.format)
        return
    own = set(space.own)
    lines = ([state for state in states if state in own] for states in drawn.to_lists())
    csv.writer(sys.stdout, lineterminator="\n").writerows(lines)


def _complete(args: Namespace) -> None:
    result, groups = load_result(args)
    done = result.complete(read_like(args, result), **groups)
    frame, first = done.to_frame(), int(result.counts.space.start)
    note(f"Filled {len(frame):,} missing values. Positions count from {first}.")
    if args.all:
        whole, places = _long_form(done.sequences), ["sequence", "position"]
        frame = whole.merge(frame.drop(columns="state").assign(filled=True), "left", places)
        frame.insert(3, "filled", frame.pop("filled").notna())
    if len(frame) or args.format != "table":
        print_frame(frame, args.format)


def _long_form(data: Any) -> Any:
    """A row for each position of `data` that holds no marker."""
    import numpy as np
    import pandas as pd

    from bayesmc.data.states import label_index

    at = np.flatnonzero(data.codes < len(data.space.own))
    owners = data.owners(slice(0, len(data.codes)))[at]
    return pd.DataFrame(
        {
            "sequence": owners if data.ids is None else data.ids[owners],
            "position": at - data.offsets[owners],
            "state": label_index(data.space.own)[data.codes[at]],
        }
    )


def _stationary(args: Namespace) -> None:
    result, groups = load_result(args)
    history = None if args.history is None else history_from(args.history, result)
    shares = result.stationary(history, **groups)
    print_by_state(shares, "share", args.format)
    if not isnan(share := shares.attrs["prior_share"]):
        note(f"The prior supplies {share:.1%} of the flow.")
    if result.counts.space.end:
        note("These sequences end, so the long run is spent at the end marker.")
