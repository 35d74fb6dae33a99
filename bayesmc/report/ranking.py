"""How far each model of a comparison is behind the best."""

import numpy as np
import pandas as pd

from bayesmc.comparison.noise import LEAST_DIFFERENCE
from bayesmc.comparison.result import Comparison
from bayesmc.comparison.text import best_first
from bayesmc.errors import InputError, one_of
from bayesmc.report.chart_layout import Scale

# Each criterion's column, its sign as a score, and what a difference in it is called.
CRITERIA = {
    "loo": ("elpd_loo", 1, "elpd behind the best by LOO"),
    "waic": ("elpd_waic", 1, "elpd behind the best by WAIC"),
    "bic": ("bic", -1, "BIC above the best"),
    "aic": ("aic", -1, "AIC above the best"),
    "holdout": ("holdout_score", 1, "held-out score per position behind the best"),
}
# The least difference in each that matters.
_UNITS = {"loo": LEAST_DIFFERENCE, "waic": LEAST_DIFFERENCE, "bic": 6, "aic": 6, "holdout": 0.005}


def scores(result: Comparison, criterion: str) -> pd.Series:
    """The finite scores, higher being better. A run that did not converge has no elpd."""
    (column, sign, _), table = CRITERIA[criterion], result.table
    if column not in table:
        return pd.Series(dtype=float)
    values = sign * table[column].astype(float)
    if column.startswith("elpd"):
        values = values[table["rank"].notna()]
    return values[np.isfinite(values)]


def available(result: Comparison) -> list[str]:
    return [criterion for criterion in CRITERIA if len(scores(result, criterion))]


def rank(result: Comparison, criterion: str) -> pd.DataFrame:
    """Best first: how far `behind` it each model is, the standard `error`, and if it is `close`."""
    one_of("criterion", criterion, *CRITERIA)
    values = scores(result, criterion).sort_values(ascending=False, kind="stable")
    if values.empty:
        message = f"No model of this comparison has a score by {criterion}."
        others = ", ".join(available(result))
        raise InputError(f"{message} It has: {others}." if others else message)
    frame = pd.DataFrame({"behind": values.iloc[0] - values, "error": np.nan, "close": False})
    if criterion == "loo":
        frame["error"] = result.table.get("dse_sequence", result.table["dse"])
        frame["close"] = frame.index.isin(result.verdict.within_noise)
    frame.loc[frame.index[0], "close"] = True
    return frame


def scale(frame: pd.DataFrame, criterion: str) -> Scale:
    """The axis for what `rank` gives."""
    reach, behind = 2 * frame["error"].fillna(0), frame["behind"]
    strip = LEAST_DIFFERENCE if criterion == "loo" else 0
    return Scale.behind(behind, _UNITS[criterion], behind - reach, behind + reach, strip)


def by_concentration(result: Comparison) -> pd.DataFrame:
    """`elpd_loo` [model, concentration] of the ranked models whose prior was varied."""
    ranked = scores(result, "loo").sort_values(ascending=False).index
    varied = ranked.intersection(result.sensitivity.index, sort=False)
    if varied.empty:
        raise InputError(
            "No prior was varied in this comparison. Run compare with posteriors and "
            "sensitivity=True, on models whose prior is not learned."
        )
    return result.sensitivity.loc[varied].astype(float)


def parameters(result: Comparison) -> pd.DataFrame:
    """Each model's `nominal` and `effective` number of parameters, where it has them."""
    names = {"n_params": "nominal", "p_loo": "effective"}
    frame = (
        best_first(result.table).reindex(columns=list(names)).rename(columns=names).astype(float)
    )
    return frame.where(np.isfinite(frame))
