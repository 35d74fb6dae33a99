"""The comparison's table, from its models' entries."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmc.comparison.entry import Entry
from bayesmc.comparison.noise import clustered_errors, within_noise
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.inference.criteria import stacking_weights, standard_error

MAP_COLUMNS = ["n_obs", "n_params", "log_likelihood", "aic", "bic"]
LOO_COLUMNS = ["rank", "elpd_loo", "se", "elpd_diff", "dse", "dse_sequence", "p_loo"]
LOO_COLUMNS += ["elpd_waic", "p_waic", "weight"]
CHECK_COLUMNS = ["rhat_max", "ess_min", "divergences", "pareto_k_max", "converged", "loo_method"]
HOLDOUT_COLUMNS = ["holdout_score", "holdout_accuracy"]


def tabulate(
    entries: list[Entry], counts: Counts, data: Sequences | None, with_posteriors: bool
) -> pd.DataFrame:
    """A row per model, in the order given."""
    rows = {entry.name: _row(entry, counts) for entry in entries}
    columns = MAP_COLUMNS + LOO_COLUMNS + CHECK_COLUMNS if with_posteriors else MAP_COLUMNS
    if ranked := rankable(entries):
        for entry, relative in zip(ranked, _ranking(ranked, counts, data), strict=True):
            rows[entry.name] |= relative
    present = {column for row in rows.values() for column in row}
    columns = [column for column in columns if column != "dse_sequence" or column in present]
    if "holdout_score" in present:
        columns = columns + HOLDOUT_COLUMNS
    index = pd.Index(list(rows), name="model")
    return pd.DataFrame(list(rows.values()), index).reindex(columns=columns)


def rankable(entries: list[Entry]) -> list[Entry]:
    return [e for e in entries if e.posterior is not None and e.posterior.converged]


def near_best(entries: list[Entry], counts: Counts, data: Sequences | None) -> tuple[str, ...]:
    """The best of `entries` and those within noise of it, in order."""
    ranked = pd.DataFrame(_ranking(entries, counts, data), [entry.name for entry in entries])
    return within_noise(ranked.sort_values("rank"))


def _row(entry: Entry, counts: Counts) -> dict[str, Any]:
    row: dict[str, Any] = {"n_obs": counts.n_obs}
    if (fit := entry.fit) is not None:
        row |= {"log_likelihood": fit.log_likelihood, "aic": fit.aic, "bic": fit.bic}
        if fit.n_params is not None:
            row["n_params"] = fit.n_params if fit.n_params < 2**53 else float(fit.n_params)
    if entry.posterior is not None and entry.loo is not None and entry.waic is not None:
        checks = entry.posterior.diagnostics
        row |= {"elpd_loo": entry.loo.elpd, "se": entry.loo.se, "p_loo": entry.loo.p}
        row |= {"elpd_waic": entry.waic.elpd, "p_waic": entry.waic.p}
        row |= {"rhat_max": checks.rhat_max, "ess_min": checks.ess_min}
        row |= {"divergences": checks.divergences, "converged": checks.converged}
        row["pareto_k_max"] = entry.loo.pareto_k_max
    if entry.loo_method is not None:
        row["loo_method"] = entry.loo_method
    if entry.holdout_score is not None:
        row |= {"holdout_score": entry.holdout_score, "holdout_accuracy": entry.holdout_accuracy}
    return row


def _ranking(entries: list[Entry], counts: Counts, data: Sequences | None) -> list[dict[str, Any]]:
    """The columns that set each model against the best."""
    loos = [entry.loo for entry in entries if entry.loo is not None]
    by_sequence = loos[0].unit == "sequence"
    weight = loos[0].weight if by_sequence else counts.count
    terms = np.column_stack(
        [
            loo.elpd_i if by_sequence else loo.elpd_i[counts.project(entry.model.keys)[1]]
            for entry, loo in zip(entries, loos, strict=True)
        ]
    )
    order = np.argsort([-loo.elpd for loo in loos], kind="stable")
    differences = terms - terms[:, order[:1]]
    columns = {
        "rank": np.argsort(order),
        "elpd_diff": weight @ differences,
        "dse": [standard_error(column, weight) for column in differences.T],
        "weight": stacking_weights(terms, weight),
    }
    if not by_sequence and (errors := clustered_errors(differences, counts, data)):
        columns["dse_sequence"] = errors
    return pd.DataFrame(columns).to_dict("records")
