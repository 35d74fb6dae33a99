"""The commands `table`, `outcomes`, `removal`, `score`, `unusual` and `map`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from bayesmc.cli.output import add_format, check_outputs, note, print_frame
from bayesmc.cli.reading import add_reading_options, read_like
from bayesmc.cli.results import (
    add_result_options,
    history_from,
    load_result,
    print_by_state,
    summarised,
)
from bayesmc.errors import InputError, whole_number
from bayesmc.files import replacing


def add_commands(commands: Any) -> None:
    def command(name: str, meaning: str, run: Any) -> Any:
        parser = commands.add_parser(name, help=meaning)
        add_result_options(parser)
        parser.set_defaults(run=run)
        return parser

    add_format(command("table", "the transition table, with counts and intervals", _table))

    parser = command("outcomes", "the chance that each of some states comes first", _outcomes)
    parser.add_argument("--outcomes", metavar="A,B", required=True, help="the states that compete")
    parser.add_argument("--history", metavar="A,B", help="the states so far, oldest first")
    add_format(parser)

    parser = command("removal", "how much of the way to a target each state carries", _removal)
    parser.add_argument("--target", metavar="A,B", required=True, help="one state or several")
    add_format(parser)

    parser = command("score", "how well a file's sequences are predicted", _score)
    parser.add_argument("--top", metavar="K", type=int, default=1, help="states that count as hits")
    parser.add_argument("--steps", metavar="H", type=int, default=1, help="how far ahead")
    add_format(parser)
    add_reading_options(parser)

    parser = command("unusual", "a file's sequences, the most unusual first", _unusual)
    parser.add_argument("--most", metavar="N", type=int, help="by default 20 in a table, else all")
    add_format(parser)
    add_reading_options(parser)

    parser = command("map", "draw the process map", _map)
    add = parser.add_argument
    add("--out", metavar="FILE", required=True, help="ending in .svg, .png or .pdf")
    add("--only", metavar="A,B", help="the states to show")
    add("--threshold", metavar="P", type=float, help="the least probability that gets an arrow")


def _table(args: Namespace) -> None:
    result, groups = load_result(args)
    frame = result.transition_table(**groups).reset_index()
    first = list(frame.columns[2 : 2 + len(result.model.groups)])
    print_frame(frame[first + [name for name in frame if name not in first]], args.format)
    if "lower" in frame:
        note("The intervals are 90%.")


def _outcomes(args: Namespace) -> None:
    import pandas as pd

    result, groups = load_result(args)
    history = None if args.history is None else history_from(args.history, result)
    found = result.chain_for(**groups).absorption(history_from(args.outcomes, result), history)
    columns = summarised(found["probability"], "probability")
    columns |= summarised(found["steps"], "steps", "steps_")
    print_frame(pd.DataFrame({"outcome": found["outcome"].values} | columns), args.format)


def _removal(args: Namespace) -> None:
    result, groups = load_result(args)
    effects = result.chain_for(**groups).removal_effects(history_from(args.target, result))
    print_by_state(effects, "removal_effect", args.format, is_sorted=True)


def _score(args: Namespace) -> None:
    import pandas as pd

    result, groups = load_result(args)
    data = read_like(args, result)
    row = {"model": result.model.name, "score": result.score(data, args.steps, **groups)}
    row |= {"top": args.top, "accuracy": result.accuracy(data, args.top, args.steps, **groups)}
    print_frame(pd.DataFrame([row]), args.format)


def _unusual(args: Namespace) -> None:
    result, groups = load_result(args)
    most = (
        {"table": 20}.get(args.format)
        if args.most is None
        else whole_number("--most", args.most, 1)
    )
    frame = result.surprise(read_like(args, result), **groups).to_dataframe().reset_index()
    print_frame(frame.sort_values("surprise", ascending=False, kind="stable")[:most], args.format)
    note(f"{(frame['surprise'] > 3).sum():,} of {len(frame):,} sequences have a surprise above 3.")


def _map(args: Namespace) -> None:
    check_outputs([args.out], [args.result])
    if (kind := Path(args.out).suffix.lower()[1:]) not in ("svg", "png", "pdf"):
        raise InputError(f"Name the map's file .svg, .png or .pdf, not {args.out}.")
    import matplotlib as mpl

    mpl.use("agg")
    result, groups = load_result(args)
    states = None if args.only is None else history_from(args.only, result)
    ax = result.plot_graph(states, threshold=args.threshold, **groups)
    with replacing(args.out) as draft, mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(draft, format=kind, dpi=150, bbox_inches="tight")
    note(f"Wrote the map to {args.out}.")
