"""Structural zeros: transitions that `absorbing=` and `forbidden=` rule out."""

from collections.abc import Hashable
from typing import Any, Protocol

import numpy as np

from bayesmc.arrays import Bools
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import StateSpace, listing, plain
from bayesmc.data.windows import Windows
from bayesmc.errors import InputError
from bayesmc.models.settings import REPEATS

# Ends the name of the free PyMC variable behind one that has structural zeros.
UNMASKED = "_unmasked"


class HasZeros(Protocol):
    lags: tuple[int, ...]
    absorbing: tuple[Any, ...]
    forbidden: Any

    @property
    def name(self) -> str: ...


def allowed_moves(model: HasZeros, space: StateSpace) -> Bools | None:
    """Which one-step moves are possible [from_state, to_state]; None if all are."""
    if not (model.absorbing or model.forbidden):
        return None
    allowed = np.ones((space.n_from, space.n_to), dtype=bool)
    for label in model.absorbing:
        state = _place(label, space.own, "absorbing")
        # A sequence may still end after it is absorbed.
        allowed[state, : len(space.own)] = False
        allowed[state, state] = True
    pairs = model.forbidden
    if pairs == REPEATS:
        absorbing = {_place(label, space.own, "absorbing") for label in model.absorbing}
        pairs = [(label, label) for code, label in enumerate(space.own) if code not in absorbing]
    for source, target in pairs:
        row = _place(source, space.from_labels, "forbidden")
        allowed[row, _place(target, space.to_labels, "forbidden")] = False
    if not allowed.any(axis=1).all():
        stuck = space.from_labels[int(np.argmin(allowed.any(axis=1)))]
        raise InputError(f"Every move out of {stuck!r} is forbidden. Make it absorbing instead.")
    return allowed


def _place(label: Hashable, labels: tuple[Hashable, ...], setting: str) -> int:
    for candidates, wanted in ((labels, label), (tuple(map(str, labels)), str(label))):
        if wanted in candidates:
            return candidates.index(wanted)
    raise InputError(f"{setting}= names {label!r}, which is not one of {listing(labels)}.")


def check_zeros(model: HasZeros, data: Sequences | Counts) -> None:
    """Refuse data that make a move which the model rules out, naming the first place."""
    space = data.space
    allowed = allowed_moves(model, space)
    if allowed is None:
        return
    if 1 not in model.lags:
        raise InputError(
            "absorbing= and forbidden= rule out one-step moves, so they need lag 1. Use an order "
            "of 1 or more."
        )

    def refuse(source: int, target: int, place: str) -> InputError:
        return InputError(
            f"The data move from {space.labels[source]!r} to {space.labels[target]!r} {place}, "
            f"which {model.name} rules out. Correct the data, or absorbing= and forbidden=."
        )

    if isinstance(data, Counts):
        if 1 not in data.lags:  # A sum over gaps makes its own check.
            return
        pairs = data.project((1,))[0]
        sources = pairs.contexts[pairs.row, 0]
        for cell in np.flatnonzero(~allowed[space.from_index(sources), pairs.target])[:1]:
            raise refuse(sources[cell], pairs.target[cell], f"{pairs.count[cell]:,} times")
        return
    for part, (sources, targets), skip in Windows(data, (1,)).blocks():
        kept = np.flatnonzero(~skip)
        for at in kept[~allowed[space.from_index(sources[kept]), targets[kept]]][:1]:
            raise refuse(sources[at], targets[at], _where(data, part.start + at))
    if model.absorbing and data.state_counts[-1]:
        # An absorbing state is not left across a gap either.
        absorbing = [_place(label, space.own, "absorbing") for label in model.absorbing]
        known = np.flatnonzero(data.codes >= 0)
        for gap in np.flatnonzero(
            (np.diff(known) > 1) & np.isin(data.codes[known[:-1]], absorbing)
        ):
            source, target = data.codes[known[gap : gap + 2]]
            owners = np.searchsorted(data.offsets, known[gap : gap + 2], side="right")
            if owners[0] == owners[1] and not allowed[source, target]:
                raise refuse(source, target, _where(data, known[gap + 1]))


def _where(data: Sequences, place: int) -> str:
    owner = data.overlapping(slice(place, place + 1)).start
    name = owner if data.ids is None else plain(data.ids[owner])
    return f"in sequence {name!r} at position {place - data.offsets[owner]}"
