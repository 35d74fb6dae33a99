"""The table that `hidden_passes` read: the opening matrix, a row of ones, emissions, and moves."""

from typing import Any

import numpy as np

from bayesmc.arrays import Floats, Ints


def stacked(xp: Any, initial: Any, moves: Any, emissions: Any) -> Any:
    """The table [..., row, hidden], in NumPy or PyTensor.

    It holds `initial` [..., hidden], `moves` [..., pattern, hidden, hidden] and `emissions`
    [..., hidden, context, to_state].
    """
    leading, k = [initial.shape[axis] for axis in range(initial.ndim - 1)], initial.shape[-1]
    parts = [
        xp.ones((k, 1)) * initial[..., None, :],
        xp.ones_like(initial)[..., None, :],
        xp.swapaxes(emissions.reshape((*leading, k, -1)), -1, -2),
        moves.reshape((*leading, -1, k)),
    ]
    return xp.concatenate(parts, axis=-2)


def unstacked(counts: Floats, n_contexts: int, n_to: int) -> tuple[Floats, Floats, Floats]:
    """The `counts` [n, row, hidden] of a table's entries, as those of its three parts."""
    (n, _, k), last = counts.shape, counts.shape[2] + 1 + n_contexts * n_to
    emissions = counts[:, k + 1 : last].swapaxes(1, 2).reshape(n, k, n_contexts, n_to)
    return counts[:, :k].sum(axis=1), counts[:, last:].reshape(n, -1, k, k), emissions


def table_rows(k: int, n_entries: int, entry: Ints, pattern: Ints) -> tuple[Ints, Ints]:
    """The row of each step's emission, and the first row of its move, with `k` hidden states.

    `entry` [step] is context × to_state, or -1 if it is not scored. `pattern` [step] is -1 where a
    sequence opens.
    """
    move = np.where(pattern < 0, 0, k + 1 + n_entries + k * pattern.astype(np.int32))
    return entry.astype(np.int32) + (k + 1), move.astype(np.int32)
