"""The commands `paper` and `compare`."""

import shlex
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesmc.cli.output import add_format, check_outputs, note, print_frame
from bayesmc.cli.reading import add_reading_options, read_from

if TYPE_CHECKING:
    from bayesmc.comparison.result import Comparison


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("paper", help="Kim and Zhang's Table 1, beside ours")
    _add_common(parser)
    parser.set_defaults(run=_paper)

    parser = commands.add_parser("compare", help="compare models on a file")
    add = parser.add_argument
    add("--models", metavar="MC1,MTD2", help="by default, a search chooses them")
    add_scoring_options(parser)
    add("--holdout", metavar="SHARE", type=float, help="also score this share, held out")
    add("--split", choices=["auto", "time", "sequence", "end"], default="auto")
    add("--horizon", metavar="H", type=int, default=1, help="steps ahead for --holdout")
    add("--top", metavar="K", type=int, default=1, help="states that count for its accuracy")
    add("--leave-out", choices=["auto", "transition", "sequence"], default="auto")
    add("--folds", metavar="K", type=int, default=10, help="refits for --leave-out sequence")
    _add_common(parser)
    add_reading_options(parser)
    parser.set_defaults(run=_compare)


def add_scoring_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--condition-on", metavar="K", type=int, help="opening positions to leave unscored")
    add("--concentration", metavar="A", type=float, help="1 is flat; by default it suits the data")
    add("--gaps", choices=["drop", "sum"], default="drop", help="sum uses every known state")
    add("--parameter-count", choices=["free", "paper"], default="free")


def add_inference_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--method", choices=["auto", "pymc"], default="auto", help="pymc takes no short cut")
    add("--seed", metavar="N", type=int, help="makes the run repeat")
    add("--draws", metavar="N", type=int, default=1000, help="per chain (default 1000)")
    add("--tune", metavar="N", type=int, default=1000, help="per chain (default 1000)")
    add("--chains", metavar="N", type=int, default=4, help="(default 4)")
    add("--out", metavar="FILE", help="save the result as netCDF")
    add_format(parser)


def sampling(args: Namespace) -> dict[str, Any]:
    return {"draws": args.draws, "tune": args.tune, "chains": args.chains, "random_seed": args.seed}


def _add_common(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--map-only", action="store_true", help="no posteriors")
    add("--report", metavar="FILE", help="write a self-contained HTML report")
    add("--verbose", action="store_true", help="print every table and the whole verdict")
    add("--sensitivity", action="store_true", help="vary the prior of every model, not only MC")
    add_inference_options(parser)


def _common(args: Namespace) -> dict[str, Any]:
    chosen = {"posterior": not args.map_only, "sensitivity": args.sensitivity}
    return sampling(args) | chosen | {"method": args.method}


def _paper(args: Namespace) -> None:
    check_outputs([args.report, args.out], [])
    from bayesmc.comparison.paper import paper

    args.sensitivity |= bool(args.report) and not args.map_only
    _finish(paper(**_common(args)), args)


def _compare(args: Namespace) -> None:
    check_outputs([args.report, args.out], [args.file])
    from bayesmc.comparison.compare import compare
    from bayesmc.models.names import as_models

    models = None if args.models is None else as_models(args.models)
    data = read_from(args)
    note(f"{data}\n")
    names = ["concentration", "gaps", "condition_on", "parameter_count"]
    names += ["holdout", "split", "horizon", "top", "leave_out", "folds"]
    result = compare(data, models, **{name: getattr(args, name) for name in names}, **_common(args))
    _finish(result, args)


def _finish(result: "Comparison", args: Namespace) -> None:
    # A report travels, so it names files without their folders.
    paths = [path for path in (getattr(args, "file", None), args.report, args.out) if path]
    words = []
    for word in args.words:
        path = next((p for p in paths if word == p or word.endswith(f"={p}")), None)
        words.append(word if path is None else word.removesuffix(path) + Path(path).name)
    seed = ["--seed", str(result.options.random_seed)] if args.seed is None else []
    result = replace(result, command=shlex.join(["bayesmc", *words, *seed]))
    # Files come first, so that they are kept even if nothing can be printed.
    if args.out:
        result.save(args.out)
        note(f"Saved the comparison to {args.out}.")
    if args.report:
        result.report(args.report)
        note(f"Wrote the report to {args.report}.")
    print_comparison(result, args.format, args.verbose)


def print_comparison(result: "Comparison", form: str, is_verbose: bool) -> None:
    from bayesmc.comparison import paper
    from bayesmc.comparison.text import as_text, overview, sections

    reasons = paper.differences(result) if paper.is_paper(result) else []
    if form != "table":
        print_frame(result.table.reset_index(), form)
        note("\n".join([*result.notes, *reasons, str(result.verdict)]))
        return
    # The paper's command is there to show both comparisons whole.
    is_verbose = is_verbose or bool(reasons)
    parts = ["\n".join(result.verdict.sentences if is_verbose else result.verdict.summary)]
    tables = sections(result.table)
    if reasons:
        del tables["MAP"]
        title = f"Kim and Zhang's Table 1 beside our MAP (Koeberg wind, n = {result.counts.n_obs})"
        parts += [as_text({title: paper.side_by_side(result)}), "\n".join(reasons)]
    if not is_verbose:
        tables = {f"Best first, on {result.counts.n_obs:,} positions": overview(result.table)}
    print("\n\n".join(filter(None, [*parts, as_text(tables)])), flush=True)
    more = [] if is_verbose else ["--verbose gives every table, and what each criterion prefers."]
    if lines := [*result.notes, *more]:
        note("\n".join(["", *lines]))
