"""Put two sets of sequences into one."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.data.counts import Counts, as_sequences_or_counts, check_weights
from bayesmc.data.sequences import Sequences, copies_of, marked_like
from bayesmc.data.states import StateSpace, listing
from bayesmc.data.windows import period_length
from bayesmc.errors import InputError


def join_sequences(first: Sequences, second: Sequences, space: StateSpace) -> Sequences:
    """The sequences of both in the codes of `space`, with the columns that they share."""
    first, second = first.recoded(space), second.recoded(space)

    per_sequence, per_position = {}, {}
    for name in first.per_sequence | first.per_position:
        if name in first.per_sequence and name in second.per_sequence:
            per_sequence[name] = _joined(first.per_sequence[name], second.per_sequence[name])
        elif name in second.per_sequence | second.per_position:
            per_position[name] = _joined(_by_position(first, name), _by_position(second, name))

    check_weights(first.weights is not None, second.weights is not None)
    frequency = None
    if first.frequency is not None or second.frequency is not None:
        frequency = np.append(copies_of(first), copies_of(second))
    labelling = {}
    for name in ("ids", "times", "weights"):
        one, other = getattr(first, name), getattr(second, name)
        if one is not None and other is not None and one.dtype.kind == other.dtype.kind:
            labelling[name] = np.concatenate([one, other])
    if not pd.Index(labelling.get("ids", [])).is_unique:
        del labelling["ids"]
    return Sequences.from_codes(
        np.concatenate([first.codes, second.codes]),
        np.concatenate([first.offsets, first.offsets[-1] + second.offsets[1:]]),
        space,
        frequency=frequency,
        per_sequence=per_sequence,
        per_position=per_position,
        n_gaps=first.n_gaps + second.n_gaps,
        n_gaps_left_out=first.n_gaps_left_out + second.n_gaps_left_out,
        longest_hole=min(filter(None, [first.longest_hole, second.longest_hole]), default=0),
        lacks_grid=first.lacks_grid or second.lacks_grid,
        calendar=first.calendar,
        is_cut_off=first.is_cut_off,
        final_states=first.final_states,
        **labelling,
    )


def _joined(one: Any, other: Any) -> Any:
    return pd.concat([pd.Series(one), pd.Series(other)]).array


def _by_position(data: Sequences, name: str) -> Any:
    if name in data.per_position:
        return data.per_position[name]
    return data.per_sequence[name].repeat(data.lengths)


def combine(old: Sequences | Counts, new: Any, like: Counts) -> Sequences | Counts:
    """Old and new data as separate sequences; as counts `like` these if either is only counts.

    The new data may hold new states.
    """
    if any(map(period_length, like.keys)):
        raise InputError(
            "An update adds separate sequences, which would begin in the first period. Append the "
            "new data to the old, and start again."
        )
    new = as_sequences_or_counts(new)
    kinds = [{isinstance(label, Real) for label in part.space.own} for part in (old, new)]
    if not kinds[0] & kinds[1]:
        raise InputError(
            f"The new states ({listing(new.space.own)}) are of another kind than the old "
            f"({listing(old.space.own)}): numbers are not text. Read both in the same way."
        )
    if not isinstance(new, Counts):
        new = marked_like(new, old.space).replace(calendar=like.calendar)
        if isinstance(old, Sequences):
            return join_sequences(old, new, old.space.union(new.space))
        new = Counts(new, lags=like.lags, by=list(like.levels), condition_on=like.condition_on)
    return like + new.project(like.keys)[0]
