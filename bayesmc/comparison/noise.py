"""When a difference in elpd is more than noise."""

from typing import Any

import numpy as np

from bayesmc.arrays import Floats
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences, copies_of
from bayesmc.data.windows import Windows
from bayesmc.inference.criteria import standard_error

# Two models differ when their elpd does by more than this, and by more than two standard errors.
LEAST_DIFFERENCE = 4.0
# Fewer sequences than this give too rough a standard error.
ENOUGH_SEQUENCES = 30


def threshold(error: Any) -> Any:
    """The most that noise explains, given the standard `error` of a difference."""
    return np.fmax(LEAST_DIFFERENCE, 2 * error)


def clustered_errors(differences: Floats, counts: Counts, data: Sequences | None) -> list[float]:
    """The standard errors by sequence of `differences` [cell, model]; none for few sequences."""
    if data is None or data.n_sequences < ENOUGH_SEQUENCES:
        return []
    sums = _sum_by_sequence(np.column_stack([np.ones(len(differences)), differences]), counts, data)
    frequency = (sums[0] > 0) * copies_of(data)
    if frequency.sum() < ENOUGH_SEQUENCES:
        return []
    return [standard_error(column, frequency) for column in sums[1:]]


def is_clear_gain(gains: Floats, counts: Counts, data: Sequences | None) -> bool:
    """Whether `gains` [cell] in log probability add up to more than noise."""
    if (gain := counts.count @ gains) <= LEAST_DIFFERENCE:
        return False
    errors = clustered_errors(gains[:, None], counts, data)
    return bool(gain > threshold(errors[0] if errors else standard_error(gains, counts.count)))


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
