"""A comparison's table as text that people read."""

from typing import Any

import pandas as pd

from bayesmc.comparison.table import CHECK_COLUMNS, LOO_COLUMNS

_WHOLE = {"n_obs", "n_params", "paper_n_params", "rank", "ess_min", "divergences"}
_DECIMALS = {"weight": 2, "rhat_max": 3, "pareto_k_max": 2, "holdout_score": 4}


def cell_text(column: str, value: Any) -> str:
    """One value of the table, rounded for reading."""
    if pd.isna(value):
        return "-"
    if column in ("converged", "loo_method"):
        return value if isinstance(value, str) else "yes" if value else "NO"
    if abs(value) >= 1e12:
        return f"{value:.2e}"
    return f"{value:z.{0 if column in _WHOLE else _DECIMALS.get(column, 1)}f}"


def sections(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The table as text, cut by topic into parts narrow enough for a terminal."""
    text = pd.DataFrame(
        {name: [cell_text(name, value) for value in table[name]] for name in table}, table.index
    )
    topics = {
        "MAP": [c for c in table if c not in (*LOO_COLUMNS, *CHECK_COLUMNS, "holdout_score")],
        "Posterior": [c for c in LOO_COLUMNS if c in table],
        "Checks": [c for c in CHECK_COLUMNS if c in table],
        "Held out": [c for c in ["holdout_score"] if c in table],
    }
    return {title: text[columns] for title, columns in topics.items() if columns}


def as_text(parts: dict[str, pd.DataFrame]) -> str:
    return "\n\n".join(
        f"{title}\n{part.rename_axis(index=None).to_string()}" for title, part in parts.items()
    )
