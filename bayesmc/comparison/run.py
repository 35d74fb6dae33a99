"""The work of a comparison: count once, evaluate each model, and line the results up."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.comparison.by_sequence import owners
from bayesmc.comparison.entry import RULED_OUT, Entry, check, concentrations, fit_entry, score_entry
from bayesmc.comparison.holdout import Holdout
from bayesmc.comparison.labels import label_tests
from bayesmc.comparison.losses import losses
from bayesmc.comparison.noise import is_clear_gain, threshold
from bayesmc.comparison.options import Options
from bayesmc.comparison.search import Search
from bayesmc.comparison.splits import chosen_split
from bayesmc.comparison.table import near_best, rankable, tabulate
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts, counts_to_score
from bayesmc.data.repeats import advice_on_repeats, has_repeats
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import SEQUENCE, ordered_keys
from bayesmc.errors import InputError
from bayesmc.inference.criteria import standard_error
from bayesmc.models.base import Model
from bayesmc.models.names import ByName
from bayesmc.models.zeros import check_zeros


def run(
    data: Sequences | Counts,
    named: dict[str, Model],
    options: Options,
    search: Search | None,
    progressbar: bool,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """The fields of a `Comparison`. Models that a `search` chose may be ruled out unsampled."""
    models = ByName(
        {name: options.with_gaps(options.with_prior(model)) for name, model in named.items()}
    )
    chosen, notes, source = list(models.values()), [], data.source
    if search is not None:
        notes.append(f"Models chosen for these data: {', '.join(models)}.")
    options = _settle_options(options, chosen, data)

    keys = [key for model in chosen for key in model.keys]
    keys = list(ordered_keys([SEQUENCE, *keys] if options.leave_out == SEQUENCE else keys))
    if isinstance(data, Sequences) and (SEQUENCE in keys or options.holdout):
        data = data.expanded()
    for model in chosen:
        check_zeros(model, data)
    _check_gaps(chosen, data)
    counts = counts_to_score(data, tuple(keys), options.condition_on)
    for model in chosen:
        check(model, counts, options)
    if options.leave_out == "sequence" and counts.contexts[0, 0] == counts.contexts[-1, 0]:
        raise InputError("Leaving out whole sequences needs two or more with a scored position.")

    # A repeat in the counts saves another pass over the data.
    if not (has_repeats(counts) or any(model.forbidden for model in chosen)):
        notes += advice_on_repeats(data)
    sequences, test = data if isinstance(data, Sequences) else None, None
    if sequences is not None:
        notes += losses(sequences, counts)
        if options.holdout:
            test = Holdout.of(sequences, counts, options)
            notes.append(str(test))

    def each(job: Callable[..., Entry], *columns: Iterable[Any], **shared: Any) -> list[Entry]:
        shown = progressbar and executor is None
        bound = partial(job, counts=counts, options=options, progressbar=shown, **shared)
        if executor is None:
            return list(map(bound, *columns))
        futures = [executor.submit(bound, *row) for row in zip(*columns, strict=True)]
        return [future.result() for future in futures]

    entries = each(fit_entry, models, chosen)
    if search is None or not options.posterior:
        entries = each(score_entry, entries, holdout=test)
    else:
        exact = each(score_entry, filter(_is_exact, entries), holdout=test)
        others = [entry for entry in entries if not _is_exact(entry)]
        _rule_out(others, exact, counts, sequences)
        sampled = each(score_entry, [e for e in others if e.loo_method != RULED_OUT], holdout=test)
        entries = list({entry.name: entry for entry in (*entries, *exact, *sampled)}.values())

    notes += [note for entry in entries for note in entry.notes]
    varied = {entry.name: entry.sensitivity for entry in entries if entry.sensitivity}
    ranked = rankable(entries)
    tests = [] if sequences is None else label_tests(ranked, counts, sequences, options.random_seed)
    kept = [entry for entry in ranked if all(entry.name != test.loser for test in tests)]
    return dict(  # noqa: C408
        table=tabulate(entries, counts, sequences, options.posterior),
        models=models,
        fits=ByName(
            (e.name, replace(e.fit._with_data(sequences), source=source))
            for e in entries
            if e.fit is not None
        ),
        posteriors=ByName(
            (
                e.name,
                replace(
                    post,
                    data=sequences,
                    source=source,
                    settings=post.settings | {"scored_keys": keys},
                ),
            )
            for e in entries
            if (post := e.posterior) is not None
        ),
        sensitivity=pd.DataFrame(list(varied.values()), list(varied), concentrations(counts)),
        counts=counts,
        data=sequences,
        options=options,
        notes=tuple(notes),
        search=search,
        source=source,
        label_tests=tuple(tests),
        shortlist=near_best(kept or ranked, counts, sequences) if tests else (),
    )


def _is_exact(entry: Entry) -> bool:
    return entry.fit is not None and "exact" in entry.fit.predictor.estimator.sample_methods


def _rule_out(
    entries: list[Entry], scored: list[Entry], counts: Counts, data: Sequences | None
) -> None:
    """Mark the `entries` whose maximum, which LOO cannot pass, is clearly below a `scored` LOO."""
    best, loo = max(((e, e.loo) for e in scored if e.loo), key=lambda pair: pair[1].elpd)
    for entry in entries:
        assert entry.fit is not None
        place = counts.project(entry.model.keys)[1]
        highest = entry.fit.predictor.log_predictive(Cells.of(entry.fit.counts))[place]
        # By chance alone, each coefficient lifts a maximum by a half over the truth (Wilks 1938).
        highest -= (
            np.size(entry.fit.predictor.draws.values.get("coefficients", ())) / 2 / counts.n_obs
        )
        if loo.unit == SEQUENCE:
            gains = loo.elpd_i - np.bincount(owners(counts), counts.count * highest)
            is_behind = loo.weight @ gains > threshold(standard_error(gains, loo.weight))
        else:
            gains = loo.elpd_i[counts.project(best.model.keys)[1]] - highest
            is_behind = is_clear_gain(gains, counts, data)
        if is_behind:
            entry.loo_method = RULED_OUT


def _check_gaps(models: list[Model], data: Sequences | Counts) -> None:
    dropping = [model for model in models if model.lags and not model.sums_gaps]
    has_gaps = isinstance(data, Sequences) and data.state_counts[-1]
    if has_gaps and dropping and any(model.sums_gaps for model in models):
        raise InputError(
            f"{dropping[0].name} drops the positions that lack a lag, and models are compared on "
            'the same positions. Give gaps="sum" to the comparison, or to no model.'
        )


def _settle_options(options: Options, models: list[Model], data: Sequences | Counts) -> Options:
    """The options with each "auto" decided."""
    whole = [model.name for model in models if model.unit == "sequence"]
    is_weighted = data.is_weighted if isinstance(data, Counts) else data.weights is not None
    if is_weighted and options.posterior:
        if options.leave_out == "transition":
            raise InputError('Survey weights belong to sequences, so use leave_out="sequence".')
        options = replace(options, leave_out="sequence")
    if whole and options.leave_out == "transition":
        raise InputError(
            f"The transitions of {whole[0]} are not independent given its parameters, so this "
            'comparison needs leave_out="sequence".'
        )
    if options.posterior and options.leave_out == "auto":
        options = replace(options, leave_out="sequence" if whole else "transition")
    if isinstance(data, Counts):
        lacking = SEQUENCE not in data.keys and (whole or options.leave_out == "sequence")
        if options.holdout or lacking:
            raise InputError(
                "Held-out splits, mixtures, survey weights and leaving out sequences need the "
                "sequences themselves, and these data are only counts."
            )
    elif options.holdout:
        options = replace(options, split=chosen_split(data, options.split, bool(whole)))
    return options
