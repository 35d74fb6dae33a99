"""Compare models on the positions that all of them can score."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesmc.arrays import Seed, seed_from
from bayesmc.comparison.choice import suitable_models
from bayesmc.comparison.entry import concentrations, evaluate, has_pymc_map
from bayesmc.comparison.holdout import Holdout
from bayesmc.comparison.options import Options
from bayesmc.comparison.result import Comparison
from bayesmc.comparison.splits import chosen_split
from bayesmc.comparison.table import tabulate
from bayesmc.data.counts import Counts, counted, sequences_or_counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import listing
from bayesmc.data.windows import SEQUENCE, ordered_keys
from bayesmc.errors import InputError
from bayesmc.models.base import Model
from bayesmc.models.names import as_models
from bayesmc.models.zeros import check_zeros


def compare(
    data: Any,
    models: Any = None,
    *,
    condition_on: int | None = None,
    parameter_count: str = "free",
    posterior: bool = True,
    method: str = "auto",
    leave_out: str = "auto",
    folds: int = 10,
    holdout: float | None = None,
    split: str = "auto",
    horizon: int = 1,
    sensitivity: bool = False,
    draws: int = 1000,
    tune: int = 1000,
    chains: int = 4,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> Comparison:
    """Compare models by BIC at the MAP, and by LOO and WAIC over the posterior.

    Parameters
    ----------
    data
        `Sequences`, anything that `Sequences` takes, or `Counts`.
    models
        Models or their names. By default, some that suit the data's size and shape.
    condition_on, parameter_count
        As for `Model.fit`. Every model is scored on the positions that all of them can score.
    posterior
        False compares MAPs only.
    method
        "pymc" takes every MAP from `pm.find_MAP` and every posterior from NUTS.
    leave_out
        The unit of LOO and WAIC: "transition", or "sequence", which is the honest test when
        sequences differ. By default transitions, unless a model is a mixture.
    folds
        The most refits per model for sequences on which importance sampling fails.
    holdout
        Also fit without this share of the scored positions, and score it, as `holdout_score`.
    split
        What is held out: the latest "time", whole "sequence"s, or each sequence's "end". By
        default the first of these that the data allow.
    horizon
        How many steps ahead the held-out positions are forecast.
    sensitivity
        Repeat LOO under other concentrations for every model, not only where that is exact.
    draws, tune, chains, random_seed, progressbar
        As for `Model.sample`.
    executor
        A `concurrent.futures` executor to which each model is sent.

    Examples
    --------
    >>> import bayesmc as bmc
    >>> result = compare(bmc.datasets.koeberg(), ["MC1", "MC2", "MTD2"], posterior=False)
    >>> result.table["bic"].idxmin()
    'MTD2'
    """
    options = Options(
        condition_on=condition_on,
        parameter_count=parameter_count,
        posterior=posterior,
        method=method,
        leave_out=leave_out,
        folds=folds,
        holdout=holdout,
        split=split,
        horizon=horizon,
        sensitivity=sensitivity,
        draws=draws,
        tune=tune,
        chains=chains,
        random_seed=seed_from(random_seed),
    )
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures executor, not {executor!r}.")
    data, notes = sequences_or_counts(data), []
    chosen = _distinct(as_models(suitable_models(data) if models is None else models))
    if models is None:
        notes.append(f"Models chosen for these data: {', '.join(m.name for m in chosen)}.")
    options = _settled(options, chosen, data)

    keys = [key for model in chosen for key in model.count_keys]
    keys = list(ordered_keys([SEQUENCE] * (options.leave_out == "sequence") + keys))
    if isinstance(data, Sequences) and (SEQUENCE in keys or holdout):
        data = data.expanded()
    for model in chosen:
        check_zeros(model, data)
    counts = counted(data, tuple(keys), condition_on)
    for model in chosen:
        model.count(counts)
    if options.leave_out == "sequence" and counts.contexts[0, 0] == counts.contexts[-1, 0]:
        raise InputError("Leaving out whole sequences needs two or more with a scored position.")

    sequences, test = data if isinstance(data, Sequences) else None, None
    if sequences is not None:
        notes += _cost_of_lags(sequences, counts)
        if holdout:
            test = Holdout.of(sequences, counts, options)
            notes.append(str(test))
    if executor is None:
        entries = [evaluate(model, counts, test, options, progressbar) for model in chosen]
    else:
        jobs = [executor.submit(evaluate, m, counts, test, options, False) for m in chosen]
        entries = [job.result() for job in jobs]

    for model in chosen:
        notes += filter(None, [model.why_no_fit(), model.why_no_posterior() if posterior else None])
        if method == "pymc" and not has_pymc_map(model):
            notes.append(
                f"pm.find_MAP does not apply to {model.name}, so its fit is the usual one."
            )
    varied = {entry.model.name: entry.sensitivity for entry in entries if entry.sensitivity}
    return Comparison(
        table=tabulate(entries, counts, sequences, posterior),
        fits={e.model.name: e.fit for e in entries if e.fit is not None},
        posteriors={
            e.model.name: e.posterior.with_data(sequences, scored_keys=keys)
            for e in entries
            if e.posterior is not None
        },
        sensitivity=pd.DataFrame(list(varied.values()), list(varied), concentrations(counts)),
        counts=counts,
        data=sequences,
        options=options,
        notes=tuple(notes),
    )


def _distinct(models: list[Model]) -> list[Model]:
    names = [model.name for model in models]
    if not names:
        raise InputError("There are no models to compare. Name some, or leave the choice open.")
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"The models name {listing(twice)} twice; name each once.")
    return models


def _settled(options: Options, models: list[Model], data: Sequences | Counts) -> Options:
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
    if counts.order < 2 or counts.n_obs >= 0.8 * data.state_counts[:-1].sum():
        return []
    most = Counts(data, 1).n_obs
    if counts.n_obs >= 0.8 * most:
        return []
    cause = f"Lag {counts.order}" if counts.order >= counts.condition_on else "condition_on"
    return [
        f"{cause} costs this comparison {1 - counts.n_obs / most:.0%} of its observations: "
        f"{counts.n_obs:,} are scored, of {most:,} at order 1. Shorter lags keep more"
        + ", and so does a start marker." * (len(data) > 1)
        + "." * (len(data) == 1)
    ]
