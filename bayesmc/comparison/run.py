"""The work of a comparison: count once, evaluate each model, and line the results up."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesmc.comparison.choice import KEPT_BY_MORE_LAGS, suitable_models
from bayesmc.comparison.entry import check, concentrations, evaluate
from bayesmc.comparison.holdout import Holdout
from bayesmc.comparison.options import Options
from bayesmc.comparison.splits import chosen_split
from bayesmc.comparison.table import tabulate
from bayesmc.data.counts import Counts, as_sequences_or_counts, counts_to_score
from bayesmc.data.repeats import advice_on_repeats, has_repeats
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import listing
from bayesmc.data.windows import SEQUENCE, ordered_keys
from bayesmc.errors import InputError
from bayesmc.models.base import Model
from bayesmc.models.names import ByName, as_models
from bayesmc.models.zeros import check_zeros


def run(
    data: Any, models: Any, options: Options, progressbar: bool, executor: Executor | None = None
) -> dict[str, Any]:
    """The fields of a `Comparison`."""
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures executor, not {executor!r}.")
    data, notes = as_sequences_or_counts(data), []
    chosen = _named_once(as_models(suitable_models(data) if models is None else models))
    if models is None:
        notes.append(f"Models chosen for these data: {', '.join(m.name for m in chosen)}.")
    options = _settle_options(options, chosen, data)

    keys = [key for model in chosen for key in model.keys]
    keys = list(ordered_keys([SEQUENCE, *keys] if options.leave_out == SEQUENCE else keys))
    if isinstance(data, Sequences) and (SEQUENCE in keys or options.holdout):
        data = data.expanded()
    for model in chosen:
        check_zeros(model, data)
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
        notes += _cost_of_lags(sequences, counts)
        if options.holdout:
            test = Holdout.of(sequences, counts, options)
            notes.append(str(test))
    if executor is None:
        entries = [evaluate(model, counts, test, options, progressbar) for model in chosen]
    else:
        jobs = [executor.submit(evaluate, m, counts, test, options, False) for m in chosen]
        entries = [job.result() for job in jobs]

    notes += [note for entry in entries for note in entry.notes]
    varied = {entry.model.name: entry.sensitivity for entry in entries if entry.sensitivity}
    return dict(  # noqa: C408
        table=tabulate(entries, counts, sequences, options.posterior),
        models=ByName({model.name: model for model in chosen}),
        fits=ByName({e.model.name: e.fit for e in entries if e.fit is not None}),
        posteriors=ByName(
            (
                e.model.name,
                replace(post, data=sequences, settings=post.settings | {"scored_keys": keys}),
            )
            for e in entries
            if (post := e.posterior) is not None
        ),
        sensitivity=pd.DataFrame(list(varied.values()), list(varied), concentrations(counts)),
        counts=counts,
        data=sequences,
        options=options,
        notes=tuple(notes),
    )


def _named_once(models: list[Model]) -> list[Model]:
    names = [model.name for model in models]
    if not names:
        raise InputError("There are no models to compare. Name some, or leave the choice open.")
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"The models name {listing(twice)} twice; name each once.")
    return models


def _settle_options(options: Options, models: list[Model], data: Sequences | Counts) -> Options:
    """The options with each "auto" decided."""
    whole = [model.name for model in models if model.unit == "sequence"]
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
                "Held-out splits, mixtures and leaving out sequences need the sequences "
                "themselves, and these data are only counts."
            )
    elif options.holdout:
        options = replace(options, split=chosen_split(data, options.split, bool(whole)))
    return options


def _cost_of_lags(data: Sequences, counts: Counts) -> list[str]:
    """A note, if the longest lag costs more than a fifth of the observations."""
    if counts.order < 2 or counts.n_obs >= KEPT_BY_MORE_LAGS * data.state_counts[:-1].sum():
        return []
    most = Counts(data, 1).n_obs
    if counts.n_obs >= KEPT_BY_MORE_LAGS * most:
        return []
    cause = f"Lag {counts.order}" if counts.order >= counts.condition_on else "condition_on"
    ending = ", and so does a start marker." if len(data) > 1 else "."
    return [
        f"{cause} costs this comparison {1 - counts.n_obs / most:.0%} of its observations: "
        f"{counts.n_obs:,} are scored, of {most:,} at order 1. Shorter lags keep more{ending}"
    ]
