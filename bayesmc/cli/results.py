"""The commands `describe`, `fit`, `show`, `effects`, `hidden` and `predict`."""

import csv
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from bayesmc.cli.comparing import (
    add_inference_options,
    add_scoring_options,
    print_comparison,
    sampling,
)
from bayesmc.cli.output import add_format, check_outputs, note, print_frame
from bayesmc.cli.reading import add_reading_options, read_from, read_like
from bayesmc.errors import InputError

_MOST_ROWS = 40


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("describe", help="say what a file is read as")
    add_reading_options(parser)
    parser.set_defaults(run=_describe)

    parser = commands.add_parser("fit", help="fit one model to a file")
    parser.add_argument("--model", required=True, metavar="MTD2", help="the model's name")
    parser.add_argument("--posterior", action="store_true", help="sample it, in place of the MAP")
    parser.add_argument("--report", metavar="FILE", help="write a self-contained HTML report")
    add_scoring_options(parser)
    add_inference_options(parser)
    add_reading_options(parser)
    parser.set_defaults(run=_fit)

    parser = commands.add_parser("show", help="print a saved result")
    parser.add_argument("result", metavar="RESULT", help="a file written by --out or save")
    parser.add_argument("--report", metavar="FILE", help="write its report")
    parser.add_argument("--verbose", action="store_true", help="print a comparison whole")
    add_format(parser)
    parser.set_defaults(run=_show)

    parser = commands.add_parser("effects", help="the odds ratios of a saved result's covariates")
    add_result_options(parser, with_groups=False)
    add_format(parser)
    parser.set_defaults(run=_effects)

    parser = commands.add_parser(
        "hidden", help="the hidden states of a saved HMM's data, or a file's"
    )
    add_result_options(parser, with_groups=False)
    add_format(parser)
    add_reading_options(parser, is_optional=True)
    parser.set_defaults(run=_hidden)

    parser = commands.add_parser("predict", help="the next state's probabilities")
    add_result_options(parser)
    parser.add_argument(
        "--history", metavar="A,B", default="", help="states, oldest first, as a line of CSV"
    )
    parser.add_argument("--steps", metavar="H", type=int, default=1, help="how far ahead")
    add_format(parser)
    parser.set_defaults(run=_predict)


def add_result_options(parser: Any, with_groups: bool = True) -> None:
    """Add RESULT, and the choice of a model and a group in it."""
    add = parser.add_argument
    add("result", metavar="RESULT", help="a file written by --out or save")
    add("--model", metavar="MTD2", help="of a saved comparison; by default its recommendation")
    if with_groups:
        meaning = "a group or a covariate; COL=A,B,C for a path over time; or start=DATE"
        add("--group", metavar="COL=VALUE", action="append", default=[], help=meaning)


def load_result(args: Namespace) -> tuple[Any, dict[str, Any]]:
    """The Fit or Posterior that `add_result_options` names, and the labels of its group."""
    from bayesmc.data.windows import column_of
    from bayesmc.readers.cells import value_of
    from bayesmc.storage.results import load

    result, groups = _chosen(load(args.result), args), {}
    for pair in args.group:
        column, _, text = pair.partition("=")
        keys = {column_of(key).casefold(): key for key in result.counts.levels}
        if (key := keys.get(column.casefold())) is None:
            groups[column] = value_of(text) if column == "component" else text
            continue
        known = {str(label): label for label in result.counts.levels[key]}
        words = [text] if text in known else text.split(",")
        labels = [known.get(word, known.get(word.strip(), value_of(word))) for word in words]
        groups[column] = labels if len(labels) > 1 else labels[0]
        if result.predictor.covers_new(key) and text not in known:
            note(f"No {column} {text!r} was fitted, so it is taken as a new group.")
    return result, groups


def _chosen(saved: Any, args: Namespace) -> Any:
    from bayesmc.comparison.options import Options
    from bayesmc.comparison.result import Comparison
    from bayesmc.models.names import as_model

    model = as_model(args.model) if args.model else None
    if not isinstance(saved, Comparison):
        # A name need not spell out a flat prior.
        if model and saved.model not in (model, Options(concentration=1).with_prior(model)):
            raise InputError(f"{args.result} holds {saved.model.name}. Leave out --model.")
        return saved
    if model is None and saved.verdict.recommended is not None:
        note(f"Using the recommended model, {saved.verdict.recommended}. --model chooses another.")
        return saved.best
    held = saved.fits | saved.posteriors
    if model is None or model.name not in held:
        raise InputError(f"{args.result} holds {', '.join(held)}. Choose one with --model.")
    return held[model.name]


def spelt_labels(words: Iterable[str], labels: Iterable[Any]) -> list[Any]:
    """The labels that `words` spell; a word that spells none stays as it is."""
    spelt = {str(label): label for label in labels}
    return [spelt.get(word, spelt.get(word.strip(), word.strip() or None)) for word in words]


def history_from(text: str, result: Any) -> list[Any]:
    return spelt_labels(next(csv.reader([text], skipinitialspace=True)), result.states)


def _describe(args: Namespace) -> None:
    from bayesmc.data.repeats import advice_on_repeats

    data = read_from(args)
    print(data, *advice_on_repeats(data), sep="\n")


def _fit(args: Namespace) -> None:
    check_outputs([args.out, args.report], [args.file])
    from bayesmc.comparison.options import Options
    from bayesmc.models.names import as_model

    shared = Options(concentration=args.concentration, gaps=args.gaps)
    model = shared.with_gaps(shared.with_prior(as_model(args.model)))
    data = read_from(args)
    note(f"{data}\n")
    result: Any
    if args.posterior:
        method = "nuts" if args.method == "pymc" else "auto"
        result = model.sample(data, condition_on=args.condition_on, method=method, **sampling(args))
    else:
        options = {"method": args.method, "parameter_count": args.parameter_count}
        result = model.fit(data, condition_on=args.condition_on, **options)
    if args.out:
        result.save(args.out)
        note(f"Saved to {args.out}.")
    if args.report:
        from bayesmc.data.sequences import Sequences

        result.report(args.report, data if isinstance(data, Sequences) else None)
        note(f"Wrote the report to {args.report}.")
    _print_result(result, args.format)


def _show(args: Namespace) -> None:
    check_outputs([args.report], [args.result])
    from bayesmc.comparison.result import Comparison
    from bayesmc.storage.results import load

    saved = load(args.result)
    if args.report:
        saved.report(args.report)
        note(f"Wrote the report to {args.report}.")
    if isinstance(saved, Comparison):
        print_comparison(saved, args.format, args.verbose)
    else:
        _print_result(saved, args.format)


def _print_result(result: Any, form: str) -> None:
    import numpy as np
    import pandas as pd

    if form != "table":
        row = {"model": result.model.name, "n_obs": result.n_obs}
        if result.predictor.shape:
            loo, waic = result.loo(), result.waic()
            row |= {"elpd_loo": loo.elpd, "se": loo.se, "p_loo": loo.p, "elpd_waic": waic.elpd}
            row |= {"p_waic": waic.p, "converged": result.converged}
        else:
            row |= {c: getattr(result, c) for c in ("n_params", "log_likelihood", "aic", "bic")}
        print_frame(pd.DataFrame([row]), form)
        return
    print(result)
    if result.predictor.shape:
        print(f"  {result.loo()}")
    if result.model.hidden_states:
        _print_hidden_states(result)
    if result.model.covariates:
        print()
        _print_effects(result, form)
        return
    if result.counts.space.n_to > _MOST_ROWS or result.model.hidden_states:
        return
    counts = result.predictor.context_counts
    shown = np.sort(np.argsort(-counts.totals, kind="stable")[:_MOST_ROWS])
    contexts = counts.contexts[shown]
    frame = pd.DataFrame(
        result.predictor.mean_probs(contexts), columns=map(str, result.counts.space.to_labels)
    )
    frame.index = counts.context_labels(contexts).rename(None)
    frame.insert(0, "n", counts.totals[shown].astype(int), allow_duplicates=True)
    cut = len(shown) < len(counts.totals)
    which = (
        f"the {len(shown)} commonest of {len(counts.totals):,} contexts" if cut else "each context"
    )
    print(f"\nNext-state probabilities for {which}")
    print(frame.to_string(float_format="{:.3f}".format))


def _print_hidden_states(result: Any) -> None:
    import pandas as pd

    from bayesmc.report.hidden import emissions, hidden_moves

    tables = {"Hidden moves": hidden_moves(result.predictor, result.model.hidden_states)}
    if result.counts.space.n_to <= _MOST_ROWS:
        tables["Next-state probabilities"] = emissions(result.predictor, _MOST_ROWS, _MOST_ROWS)
    for title, cells in tables.items():
        frame = pd.DataFrame(cells.centre, cells.contexts, cells.states[0])
        frame.insert(0, "n", cells.totals.round().astype(int), allow_duplicates=True)
        print(f"\n{title}\n{frame.to_string(float_format='{:.3f}'.format)}")


def _hidden(args: Namespace) -> None:
    from bayesmc.storage.results import load

    result = _chosen(load(args.result), args)
    data: Any = None if args.file is None else read_like(args, result)
    frame = result.hidden_probabilities(data).add_prefix("p_")
    path = result.hidden_path(data).codes
    frame.insert(0, "hidden", path[path >= 0])
    if (data := result.data if data is None else data) is not None:
        frame.insert(0, "state", data.space.decode(data.codes[path >= 0]))
        if data.times is not None:
            frame.insert(0, "time", data.times[path >= 0])
    print_frame(frame.rename_axis(columns=None).reset_index(), args.format)


def _effects(args: Namespace) -> None:
    from bayesmc.storage.results import load

    _print_effects(_chosen(load(args.result), args), args.format)


def _print_effects(result: Any, form: str) -> None:
    effects = result.effects()
    frame = effects.reset_index()
    frame.insert(2, "against", frame["from_state"].map(effects.attrs["against"]))
    print_frame(frame, form, number="{:.3g}")
    if "lower" in frame:
        note("The odds ratios are posterior medians, with 90% intervals.")


def _predict(args: Namespace) -> None:
    result, groups = load_result(args)
    reads_ahead = any(name.startswith("lead(") for name in result.model.groupings)
    for name, labels in groups.items():
        if isinstance(labels, list) and len(labels) > args.steps + reads_ahead:
            raise InputError(
                f"--group {name}= is a path of {len(labels)} values, which is more than --steps "
                "reads. Write a decimal with a point."
            )
    answer = result.predict(history_from(args.history, result), steps=args.steps, **groups)
    print_by_state(answer, "probability", args.format, is_sorted=True)


def print_by_state(answer: Any, name: str, form: str, is_sorted: bool = False) -> None:
    """Print a value per state; from a posterior, its mean and 90% interval."""
    import pandas as pd

    frame = pd.DataFrame({"state": answer["state"].values} | summarised(answer, name))
    print_frame(
        frame.sort_values(name, ascending=False, kind="stable") if is_sorted else frame, form
    )


def summarised(answer: Any, name: str, prefix: str = "") -> dict[str, Any]:
    """The columns for a labelled array: its values, or the mean and the ends of its draws."""
    if "draw" not in answer.dims:
        return {name: answer.values}
    low, high = answer.quantile([0.05, 0.95], ("chain", "draw")).values
    return {name: answer.mean(("chain", "draw")).values, f"{prefix}q05": low, f"{prefix}q95": high}
