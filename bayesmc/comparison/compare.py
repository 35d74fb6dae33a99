"""Compare models on the positions that all of them can score."""

from concurrent.futures import Executor
from typing import Any

from bayesmc.arrays import Seed, seed_from
from bayesmc.comparison.gap_search import choose_summing_models
from bayesmc.comparison.options import Options
from bayesmc.comparison.result import Comparison
from bayesmc.comparison.run import run
from bayesmc.comparison.search import choose_models
from bayesmc.data.counts import as_sequences_or_counts
from bayesmc.data.states import listing
from bayesmc.errors import InputError
from bayesmc.models.base import Model
from bayesmc.models.names import as_models


def compare(
    data: Any,
    models: Any = None,
    *,
    concentration: Any = None,
    gaps: str = "drop",
    condition_on: int | None = None,
    parameter_count: str = "free",
    posterior: bool = True,
    method: str = "auto",
    leave_out: str = "auto",
    folds: int = 10,
    holdout: float | None = None,
    split: str = "auto",
    horizon: int = 1,
    top: int = 1,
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
        Models or their names. By default a search adds lags for as long as they predict better, and
        asks whether sequences differ and whether they change over time.
    concentration
        The prior of each model that states none; 1 is flat. By default it is scaled to the data.
    gaps
        "sum" has every model sum over missing states, and so scores all the known ones.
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
    top
        `holdout_accuracy` is the share of them whose state is among this many of the likeliest.
    sensitivity
        Repeat LOO under other concentrations for every model, not only where that is exact.
    draws, tune, chains, random_seed, progressbar
        As for `Model.sample`.
    executor
        A `concurrent.futures` executor to which each model is sent.

    Returns
    -------
    Comparison
        The `verdict`, the `best` model, the `table`, and each model's fit and posterior.

    Examples
    --------
    >>> result = compare(bmc.datasets.koeberg(), ["MC1", "MC2", "MTD2"], posterior=False)
    >>> result.table["bic"].idxmin()
    'MTD2'
    """
    options = Options(
        concentration=concentration,
        gaps=gaps,
        condition_on=condition_on,
        parameter_count=parameter_count,
        posterior=posterior,
        method=method,
        leave_out=leave_out,
        folds=folds,
        holdout=holdout,
        split=split,
        horizon=horizon,
        top=top,
        sensitivity=sensitivity,
        draws=draws,
        tune=tune,
        chains=chains,
        random_seed=seed_from(random_seed),
    )
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures executor, not {executor!r}.")
    data = as_sequences_or_counts(data)
    choose = choose_models if gaps == "drop" else choose_summing_models
    chosen, search = (models, None) if models is not None else choose(data, options, progressbar)
    return Comparison(
        **run(data, _by_name(as_models(chosen)), options, search, progressbar, executor),
    )


def _by_name(models: list[Model]) -> dict[str, Model]:
    names = [model.name for model in models]
    if not names:
        raise InputError("There are no models to compare. Name some, or leave the choice open.")
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"The models name {listing(twice)} twice; name each once.")
    return dict(zip(names, models, strict=True))
