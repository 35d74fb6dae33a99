"""Turn histories of labels into contexts."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from bayesmc.arrays import Ints
from bayesmc.data.encoding import factorize, flatten
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import END, MISSING, START, StateSpace
from bayesmc.errors import InputError


def as_history(history: Any, space: StateSpace) -> Any:
    """A list of labels. One state stands for itself, and any other string for its characters."""
    if isinstance(history, list | np.ndarray):
        return history
    if isinstance(history, Sequences):
        if len(history) != 1:
            raise InputError(f"That is {len(history):,} histories; use predict_many for them.")
        return history.to_lists()[0]
    if isinstance(history, Hashable) and history in space.code_of:
        return [history]
    if isinstance(history, str) and not set(history) <= set(space.labels):
        return [history]
    return list(history) if isinstance(history, Iterable) else [history]


def last_states(histories: Any, space: StateSpace, lags: tuple[int, ...]) -> Ints:
    """The codes [history, lag] at `lags`, oldest first; -1 where a history does not reach."""
    if isinstance(histories, Sequences):
        codes = np.append(space.encode(histories.states), MISSING)[histories.codes]
        offsets = histories.offsets
    else:
        if isinstance(histories, str) or not isinstance(histories, Iterable):
            raise InputError("Pass a list of histories, each a list of states, oldest first.")
        if not (isinstance(histories, np.ndarray) and histories.ndim == 2):
            histories = [as_history(history, space) for history in histories]
        if not len(histories):
            return np.zeros((0, len(lags)), dtype=int)
        if isinstance(histories, np.ndarray):
            values, offsets = histories.ravel(), np.arange(len(histories) + 1) * histories.shape[1]
        else:
            values, offsets = flatten(histories, space.labels)
        codes = factorize(values, space.labels)[0]
    if space.end and (codes == space.code_of[END]).any():
        raise InputError(f"A history holds {END!r}, and nothing follows the end. Leave it out.")
    # With a start marker a history is the whole case so far, and the marker comes before it.
    codes = np.append(codes, codes.dtype.type(space.code_of[START] if space.start else MISSING))
    places = offsets[1:, None] - np.array(lags[::-1], dtype=int)
    return codes[np.where(places >= offsets[:-1, None], places, -1)]
