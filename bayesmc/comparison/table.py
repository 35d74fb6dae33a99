"""The comparison's table, from its models' entries."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmc.arrays import Floats
from bayesmc.comparison.entry import Entry
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import Windows
from bayesmc.inference.criteria import stacking_weights, standard_error

MAP_COLUMNS = ["n_obs", "n_params", "log_likelihood", "aic", "bic"]
LOO_COLUMNS = ["rank", "elpd_loo", "se", "elpd_diff", "dse", "dse_sequence", "p_loo"]
LOO_COLUMNS += ["elpd_waic", "p_waic", "weight"]
CHECK_COLUMNS = ["rhat_max", "ess_min", "divergences", "pareto_k_max", "converged", "loo_method"]
# Fewer sequences than this give too rough a standard error.
ENOUGH_SEQUENCES = 30


def tabulate(
    entries: list[Entry], counts: Counts, data: Sequences | None, with_posteriors: bool
) -> pd.DataFrame:
    """A row per model, in the order given."""
    rows = {entry.model.name: _row(entry, counts) for entry in entries}
    columns = MAP_COLUMNS + LOO_COLUMNS + CHECK_COLUMNS if with_posteriors else MAP_COLUMNS
    ranked = [e for e in entries if e.posterior is not None and e.posterior.converged]
    if ranked:
        for entry, relative in zip(ranked, _ranking(ranked, counts, data), strict=True):
            rows[entry.model.name] |= relative
    present = {column for row in rows.values() for column in row}
    columns = [column for column in columns if column != "dse_sequence" or column in present]
    if "holdout_score" in present:
        columns.append("holdout_score")
    index = pd.Index(list(rows), name="model")
    return pd.DataFrame(list(rows.values()), index).reindex(columns=columns)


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
        row |= {"pareto_k_max": entry.loo.pareto_k_max, "loo_method": entry.loo_method}
    if entry.holdout_score is not None:
        row["holdout_score"] = entry.holdout_score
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
    if not by_sequence and data is not None and data.n_sequences >= ENOUGH_SEQUENCES:
        sums = _sum_by_sequence(np.column_stack([np.ones(len(terms)), differences]), counts, data)
        frequency = (sums[0] > 0) * (1 if data.frequency is None else data.frequency)
        if frequency.sum() >= ENOUGH_SEQUENCES:
            columns["dse_sequence"] = [standard_error(column, frequency) for column in sums[1:]]
    return pd.DataFrame(columns).to_dict("records")


def _sum_by_sequence(terms: Floats, counts: Counts, data: Sequences) -> Floats:
    """The sums [column, sequence] of `terms` [cell, column] over each sequence's positions."""
    sums = np.zeros((terms.shape[1], len(data)))
    for part, columns, skip in Windows(data, counts.keys, counts.condition_on).blocks():
        kept = np.stack([column[~skip] for column in columns]).T
        cells = counts.find_cells(counts.find(kept[:, :-1]), kept[:, -1])
        held = data.overlapping(part)
        owners = data.owners(part)[~skip] - held.start
        for total, column in zip(sums, terms.T, strict=True):
            total[held] += np.bincount(owners, column[cells], held.stop - held.start)
    return sums
