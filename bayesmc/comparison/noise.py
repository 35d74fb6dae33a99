"""When a difference in elpd is more than noise."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmc.arrays import Floats
from bayesmc.data.cells import cells_by_sequence
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences, copies_of
from bayesmc.inference.criteria import standard_error

# Two models differ when their elpd does by more than this, and by more than two standard errors.
LEAST_DIFFERENCE = 4.0
# Fewer sequences than this give too rough a standard error.
ENOUGH_SEQUENCES = 30


def threshold(error: Any) -> Any:
    """The most that noise explains, given the standard `error` of a difference."""
    return np.fmax(LEAST_DIFFERENCE, 2 * error)


def errors(ranked: pd.DataFrame) -> pd.Series:
    """The standard error of each model's loss, by sequence where the table has that."""
    return ranked.get("dse_sequence", ranked["dse"])


def within_noise(ranked: pd.DataFrame) -> tuple[str, ...]:
    """The models that are not clearly behind the best."""
    return tuple(ranked.index[-ranked["elpd_diff"] <= threshold(errors(ranked))])


def clustered_errors(differences: Floats, counts: Counts, data: Sequences | None) -> list[float]:
    """The standard errors by sequence of `differences` [cell, model]; none for few sequences."""
    if data is None or data.n_sequences < ENOUGH_SEQUENCES:
        return []
    table = cells_by_sequence(counts, data)
    frequency = (table.sum(axis=1) > 0) * copies_of(data)
    if frequency.sum() < ENOUGH_SEQUENCES:
        return []
    return [standard_error(column, frequency) for column in (table @ differences).T]


def is_clear_gain(gains: Floats, counts: Counts, data: Sequences | None) -> bool:
    """Whether `gains` [cell] in log probability add up to more than noise."""
    if (gain := counts.count @ gains) <= LEAST_DIFFERENCE:
        return False
    clustered = clustered_errors(gains[:, None], counts, data)
    return bool(
        gain > threshold(clustered[0] if clustered else standard_error(gains, counts.count))
    )
