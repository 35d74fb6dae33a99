"""Turn histories of labels into sequences and contexts."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesmc.arrays import Ints
from bayesmc.data.encoding import as_labels, factorize, flatten
from bayesmc.data.sequences import Sequences, without_markers
from bayesmc.data.states import END, MISSING, START, StateSpace, translate
from bayesmc.errors import InputError


def as_history(history: Any, space: StateSpace) -> Any:
    return as_labels(history, space, "A history")


def as_histories(histories: Any, space: StateSpace) -> Sequences:
    """Many histories in the codes of `space`. They need not hold its start marker."""
    if isinstance(histories, Sequences):
        # A history is not taken to have ended.
        histories = without_markers(histories, start=not space.start, end=True)
        if histories.space == space:
            codes = histories.codes
        else:
            codes = translate(histories.codes, space.encode(histories.states), len(space))
        offsets = histories.offsets
    else:
        if isinstance(histories, str) or not isinstance(histories, Iterable):
            raise InputError("Pass a list of histories, each a list of states, oldest first.")
        if hasattr(histories, "columns"):
            histories = np.asarray(histories)
        if isinstance(histories, np.ndarray) and histories.ndim == 2:
            values, offsets = histories.ravel(), np.arange(len(histories) + 1) * histories.shape[1]
        elif lists := [as_history(history, space) for history in histories]:
            values, offsets = flatten(lists, space.labels)
        else:
            values, offsets = np.zeros(0), np.zeros(1, dtype=int)
        codes = factorize(values, space.labels)[0]
    if space.end and (codes == space.code_of[END]).any():
        raise InputError(f"A history holds {END!r}, and nothing follows the end. Leave it out.")
    return Sequences.from_codes(codes, offsets, space)


def last_states(histories: Any, space: StateSpace, lags: tuple[int, ...]) -> Ints:
    """The codes [history, lag] at `lags`, oldest first; -1 where a history does not reach."""
    held = as_histories(histories, space)
    # With a start marker a history is the whole case so far, and the marker comes before it.
    before = held.codes.dtype.type(space.code_of[START] if space.start else MISSING)
    places = held.offsets[1:, None] - np.array(lags[::-1], dtype=int)
    return np.append(held.codes, before)[np.where(places >= held.offsets[:-1, None], places, -1)]


def with_gaps(histories: Sequences, lags: tuple[int, ...]) -> Ints:
    """Which `histories` hold a missing value at one of the `lags`."""
    reached = np.array(lags[::-1], dtype=int) <= histories.lengths[:, None]
    missing = last_states(histories, histories.space, lags) < 0
    return np.flatnonzero((missing & reached).any(axis=1))


def continued(histories: Sequences) -> Sequences:
    """Each history with any start marker before it, and a missing state after it."""
    space, codes, starts = histories.space, histories.codes, histories.offsets[:-1]
    lacking = np.zeros(len(histories), dtype=bool)
    if space.start:
        lacking = (np.append(codes, MISSING)[starts] != len(space) - 1) | (histories.lengths == 0)
        codes = np.insert(codes, starts[lacking], space.code_of[START])
    ends = np.cumsum(histories.lengths + lacking)
    offsets = np.append(0, ends + np.arange(1, len(ends) + 1))
    return Sequences.from_codes(np.insert(codes, ends, MISSING), offsets, space)
