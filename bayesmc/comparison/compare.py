"""Compare models on the positions that all of them can score."""

from concurrent.futures import Executor
from typing import Any

from bayesmc.arrays import Seed, seed_from
from bayesmc.comparison.options import Options
from bayesmc.comparison.result import Comparison
from bayesmc.comparison.run import run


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

    Returns
    -------
    Comparison
        The `table`, the `verdict`, and each model's fit and posterior.

    Examples
    --------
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
    return Comparison(**run(data, models, options, progressbar, executor))
