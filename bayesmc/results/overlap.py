"""Recognise fitted data when they come back as evidence, so that they never count twice."""

import numpy as np
import pandas as pd

from bayesmc.arrays import Bools, Ints, ranges
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences

# This many equal states are taken to be no coincidence.
CONVINCING = 32
SEARCH_BUDGET = 10**9
# In periodic data a run of states is found everywhere, and the first places settle it.
MOST_MATCHES = 100


def gives_counts(data: Sequences, counts: Counts) -> bool:
    """Whether `data` have the states of `counts` and all of its transitions, groups aside."""
    if not np.array_equal(data.state_counts[:-1], counts.boundaries.totals):
        return False
    fitted = counts.project(counts.lags[::-1])[0]
    own = Counts(data, lags=counts.lags, condition_on=counts.condition_on)
    found = own.find_cells(own.find(fitted.contexts)[fitted.row], fitted.target)
    return bool((np.append(own.count, 0)[found] >= fitted.count).all())


def fitted_lengths(data: Sequences, fitted: Sequences | None, counts: Counts) -> Ints:
    """How many leading positions [sequence] of `data` repeat a stretch of the `fitted` sequences.

    Either side may have gaps where the other has none.
    """
    if gives_counts(data, counts):
        return data.lengths
    lengths = np.zeros(len(data), dtype=np.int64)
    if fitted is None:
        return lengths
    fitted = fitted.recoded(data.space)
    by_id = data.ids is not None and fitted.ids is not None and pd.Index(fitted.ids).is_unique
    if by_id or len(data) == len(fitted):
        twins = pd.Index(fitted.ids).get_indexer(data.ids) if by_id else np.arange(len(data))
        own = np.flatnonzero(twins >= 0)
        overlap, agree, shared = _compare(data, own, fitted, fitted.offsets[twins[own]])
        enough = min(CONVINCING, (fitted.codes >= 0).sum() / 2)
        if not (by_id or (agree.all() and shared.sum() >= enough)):
            agree &= shared >= CONVINCING
        lengths[own] = overlap * agree
    rest = np.flatnonzero((lengths == 0) & (data.lengths >= CONVINCING))
    if len(rest) and len(rest) * len(fitted.codes) <= SEARCH_BUDGET:
        haystack = fitted.codes.tobytes()
        lengths[rest] = [_search(data, sequence, fitted, haystack) for sequence in rest.tolist()]
    return lengths


def _compare(data: Sequences, own: Ints, fitted: Sequences, at: Ints) -> tuple[Ints, Bools, Ints]:
    """Lay the sequences `own` [n] over `fitted.codes` from `at` [n].

    Returns how far each overlaps, whether they agree there, and how many states both know.
    """
    stops = fitted.offsets[np.searchsorted(fitted.offsets, at, side="right").clip(max=len(fitted))]
    overlap = np.minimum(data.lengths[own], stops - at)
    new, old = data.codes[ranges(data.offsets[own], overlap)], fitted.codes[ranges(at, overlap)]
    owners, both = np.repeat(np.arange(len(own)), overlap), (new >= 0) & (old >= 0)
    agree = np.bincount(owners[both & (new != old)], minlength=len(own)) == 0
    return overlap, agree, np.bincount(owners[both], minlength=len(own))


def _search(data: Sequences, sequence: int, fitted: Sequences, haystack: bytes) -> int:
    """Look for a sequence anywhere in `fitted`, by its longest run of known states."""
    codes = data.codes[data.offsets[sequence] : data.offsets[sequence + 1]]
    bounds = np.concatenate([[-1], np.flatnonzero(codes < 0), [len(codes)]])
    run = np.diff(bounds).argmax()
    first = bounds[run] + 1
    needle, found = codes[first : bounds[run + 1]][: 2 * CONVINCING].tobytes(), -1
    for _ in range(MOST_MATCHES):
        if (found := haystack.find(needle, found + 1)) < 0:
            break
        if (at := found // codes.itemsize - first) >= 0:
            overlap, agree, shared = _compare(data, np.array([sequence]), fitted, np.array([at]))
            if agree[0] and shared[0] >= CONVINCING:
                return int(overlap[0])
    return 0
