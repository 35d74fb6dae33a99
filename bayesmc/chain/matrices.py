"""Dynamics from probabilities that the user writes down."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.arrays import DrawIndex, Floats, Ints, normalised
from bayesmc.chain.dynamics import Dynamics
from bayesmc.data.states import StateSpace, listing, plain
from bayesmc.data.windows import POSITION
from bayesmc.errors import InputError

# A row may miss 1 by what rounding to this many decimals explains, though never by more than this.
_DECIMALS, _MOST_ROUNDING = (2, 3), 0.03


class Matrices(Dynamics):
    """A tensor [state at each lag from the oldest..., to_state], or a list of them by position."""

    def __init__(
        self,
        transition: Any,
        initial: Any,
        states: Iterable[Hashable] | None,
        by_position: bool = False,
    ) -> None:
        labels = None if states is None else tuple(map(plain, states))
        tensors = []
        for one in transition if by_position else [transition]:
            tensor, labels = _unlabelled(one, labels)
            tensors.append(_as_fractions(tensor))
        if len({tensor.shape for tensor in tensors}) != 1:
            raise InputError("Give one or more matrices, all of the same shape.")
        shape = tensors[0].shape
        if len(set(shape)) != 1 or not shape[0]:
            raise InputError(
                f"A transition matrix has one entry per state on every axis, not the shape {shape}."
                " For order l, give l + 1 axes: the oldest state first and the next state last."
            )
        self.space = StateSpace(tuple(range(shape[0])) if labels is None else labels)
        if len(self.space) != shape[0]:
            raise InputError(f"states names {len(self.space)} states; the matrix has {shape[0]}.")
        self.lags = tuple(range(1, len(shape)))
        for number, tensor in enumerate(tensors):
            self._check_rows(tensor, f"matrix {number}" if by_position else "the matrix")
        self.table = normalised(np.stack(tensors) if by_position else tensors[0])
        if by_position:
            self.groupings, self.n_positions = (POSITION,), self.order + len(tensors)
            self.position = 0
        self.initial = self._initial(initial)

    def transition_probs(self, contexts: Ints, draws: DrawIndex, component: int) -> Floats:
        index = list(contexts.T)
        if self.groupings:
            index[0] = index[0] - self.order
        return _rows_at(self.table, index, len(contexts))

    def opening(self, prefixes: Ints, draws: DrawIndex) -> Floats:
        prefixes = prefixes[:, len(self.groupings) :]
        n, depth = prefixes.shape
        if self.initial.ndim == 1:
            return _rows_at(self.initial, [], n)
        joint = self.initial.sum(axis=tuple(range(depth + 1, self.order)))
        rows = _rows_at(joint, list(prefixes.T), n)
        # Evidence can set an opening that `initial` rules out; the position's own law follows it.
        rows[:, rows[0].sum(axis=1) == 0] = joint.sum(axis=tuple(range(depth)))
        return normalised(rows)

    def _check_rows(self, tensor: Floats, name: str) -> None:
        sums = tensor.sum(axis=-1)
        if (wrong := np.abs(sums - 1) > (slack := _rounding(tensor))).any():
            first = np.argwhere(wrong)[0]
            row = f"The row of {listing(self.space.decode(first))} in" if len(first) else "All of"
            transposed = tensor.ndim > 1 and np.allclose(tensor.sum(axis=0), 1, atol=slack)
            advice = "Correct it; or if the rows hold counts, read them with bayesmc.read."
            if transposed:
                advice = "Its columns sum to 1, so transpose it: rows are 'from' and columns 'to'."
            elif not sums[tuple(first)]:
                advice = "A state that is never left has a 1 on the diagonal."
            raise InputError(f"{row} {name} sums to {sums[tuple(first)]:.6g}, not 1. {advice}")

    def _initial(self, initial: Any) -> Floats:
        m = len(self.space)
        if initial is None:
            return np.full(m, 1 / m)
        if not self.order:
            raise InputError("A chain of order 0 has no opening states. Leave out initial.")
        if isinstance(initial, Hashable) and initial in self.space.code_of:
            initial = {initial: 1.0}
        if isinstance(initial, pd.Series) and not isinstance(initial.index, pd.RangeIndex):
            initial = initial.to_dict()
        if isinstance(initial, Mapping):
            law = np.zeros(m)
            law[self.space.encode(initial)] = _probabilities(list(initial.values()), "initial")
        else:
            law = _probabilities(initial, "initial")
        joint = (m,) * self.order
        if law.shape not in ((m,), joint, (m**self.order,)):
            also = f", or one per opening, in the shape {joint}" if self.order > 1 else ""
            raise InputError(
                f"initial has the shape {law.shape}. Give a state, or {m} probabilities{also}."
            )
        law = _as_fractions(law.ravel()).reshape(law.shape)
        if abs(law.sum() - 1) > _rounding(law.ravel()):
            raise InputError(f"initial sums to {law.sum():.6g}, not 1. Divide it by its sum.")
        return (law if law.size == m else law.reshape(joint)) / law.sum()


def _rows_at(table: Floats, index: list[Ints], n: int) -> Floats:
    return table[tuple(index)][None] if index else np.tile(table, (1, n, 1))


def _as_fractions(rows: Floats) -> Floats:
    """`rows` [..., to_state] divided by 100 if they are in percent."""
    is_percent = (
        rows.ndim and rows.size and abs(np.median(rows.sum(axis=-1)) / 100 - 1) <= _MOST_ROUNDING
    )
    return rows / 100 if is_percent else rows


def _rounding(rows: Floats) -> float:
    """How far rounding can have taken a sum of `rows` [..., to_state] from 1."""
    few, many = _DECIMALS
    decimals = few if np.allclose(rows, rows.round(few), rtol=0, atol=1e-7) else many
    return min(_MOST_ROUNDING, rows.shape[-1] * 0.5 * 10.0**-decimals) - 1e-9


def _with_absorbing_rows(matrix: pd.DataFrame) -> pd.DataFrame:
    """`matrix` with a row for each state that has only a column, which is then never left."""
    rows, columns = ([str(plain(label)) for label in axis] for axis in matrix.axes)
    if isinstance(matrix.index, pd.RangeIndex) or not set(rows) < set(columns):
        return matrix
    cells = _as_fractions(_probabilities(matrix, "The transition matrix"))
    order = [
        rows.index(name) if name in rows else len(rows) + at for at, name in enumerate(columns)
    ]
    whole = np.vstack([cells, np.eye(len(columns))])[order]
    return pd.DataFrame(whole, matrix.columns, matrix.columns)


def _probabilities(values: Any, name: str) -> Floats:
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers ({error}).") from None
    if not (valid := np.isfinite(array) & (array >= 0)).all():
        raise InputError(f"{name} holds {array[~valid][0]}; a probability is from 0 to 1.")
    return array


def _unlabelled(
    matrix: Any, labels: tuple[Hashable, ...] | None
) -> tuple[Floats, tuple[Hashable, ...] | None]:
    """The numbers of `matrix` and its states. A labelled one is put in the order of `labels`."""
    if getattr(matrix, "ndim", 0) == 2 and hasattr(matrix, "coords"):
        matrix = matrix.to_pandas()
    if not isinstance(matrix, pd.DataFrame):
        matrix = _probabilities(matrix, "The transition matrix")
        if labels and matrix.shape == (len(labels) - 1, len(labels)):
            matrix = pd.DataFrame(matrix, list(labels[:-1]), list(labels))
    if isinstance(matrix, pd.DataFrame):
        matrix = _with_absorbing_rows(matrix)
        axes = [axis for axis in matrix.axes if not isinstance(axis, pd.RangeIndex)]
        if axes and labels is None:
            labels = tuple(map(plain, axes[0]))
        for axis in axes:
            # Text, because a CSV header gives "1" where its first column gives 1.
            names, wanted = [str(plain(label)) for label in axis], list(map(str, labels or ()))
            if sorted(names) != sorted(wanted):
                raise InputError(
                    f"The table's rows and columns must both be the states, {listing(wanted)}, "
                    f"but it has {listing(names)}. Put the 'from' states in its index."
                )
        for number, axis in enumerate(matrix.axes):
            if not isinstance(axis, pd.RangeIndex):
                place = {str(plain(label)): i for i, label in enumerate(axis)}
                matrix = matrix.take([place[name] for name in wanted], axis=number)
    return _probabilities(matrix, "The transition matrix"), labels
