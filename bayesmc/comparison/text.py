"""A comparison's table as text that people read."""

from typing import Any

import pandas as pd

from bayesmc.comparison.entry import RULED_OUT
from bayesmc.comparison.table import CHECK_COLUMNS, HOLDOUT_COLUMNS, LOO_COLUMNS

_WHOLE = {"n_obs", "n_params", "paper_n_params", "rank", "ess_min", "divergences"}
_DECIMALS = {
    "weight": 2,
    "rhat_max": 3,
    "pareto_k_max": 2,
    "holdout_score": 4,
    "holdout_accuracy": 3,
}


def cell_text(column: str, value: Any) -> str:
    """One value of the table, rounded for reading."""
    if pd.isna(value):
        return "-"
    if column in ("converged", "loo_method"):
        return value if isinstance(value, str) else "yes" if value else "NO"
    if abs(value) >= 1e7:
        return f"{value:.2e}"
    return f"{value:z.{0 if column in _WHOLE else _DECIMALS.get(column, 1)}f}"


def best_first(table: pd.DataFrame) -> pd.DataFrame:
    """By LOO, and then by BIC."""
    return table.sort_values([column for column in ("rank", "bic") if column in table])


def _as_cells(table: pd.DataFrame) -> pd.DataFrame:
    """`rank` counts from 0, as in ArviZ, and people read a `place` that counts from 1."""
    table = best_first(table)
    table = table.assign(rank=table["rank"] + 1) if "rank" in table else table
    text = {name: [cell_text(name, value) for value in table[name]] for name in table}
    return pd.DataFrame(text, table.index)


def sections(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The table as text, cut by topic into parts narrow enough for a terminal."""
    text = _as_cells(table)
    topics = {
        "MAP": [c for c in table if c not in (*LOO_COLUMNS, *CHECK_COLUMNS, *HOLDOUT_COLUMNS)],
        "Posterior": [c for c in LOO_COLUMNS if c in table],
        "Checks": [c for c in CHECK_COLUMNS if c in table],
        "Held out": [c for c in HOLDOUT_COLUMNS if c in table],
    }
    return {
        title: text[columns].rename(columns={"rank": "place"})
        for title, columns in topics.items()
        if columns
    }


def overview(table: pd.DataFrame) -> pd.DataFrame:
    """One table of the figures that decide, as text."""
    text, error = _as_cells(table), "dse_sequence" if "dse_sequence" in table else "dse"
    columns = ["n_params", "log_likelihood", "aic", "bic"]
    if "rank" in table:
        columns = ["rank", "elpd_loo", "elpd_diff", error, "p_loo", "bic"]
        why = text["loo_method"].where(text["converged"] != "NO", "not converged")
        text["rank"] = text["rank"].where(~why.isin([RULED_OUT, "not converged"]), why)
    shown = text[[*columns, *(column for column in HOLDOUT_COLUMNS if column in table)]]
    return shown.rename(columns={"rank": "place"})


def as_text(parts: dict[str, pd.DataFrame]) -> str:
    return "\n\n".join(
        f"{title}\n{part.rename_axis(index=None).to_string()}" for title, part in parts.items()
    )
