"""A hidden Markov model's likelihood and its gradient, as loops for a PyTensor Op."""

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.chain.hidden_passes import filtered, smooth


def total(table: Floats, emission: Ints, move: Ints, weight: Floats) -> tuple[Floats, Floats]:
    """The log-likelihood, and for the gradient the expected counts."""
    table, k = np.ascontiguousarray(table), table.shape[1]
    counts, work = np.empty(table.shape), np.empty((len(move), k + 1))
    # The loops are faster when they are compiled for their number of states.
    if k == 2:
        value = smooth((0, 0), table, emission, move, None, None, weight, work, counts)
    elif k == 3:
        value = smooth((0, 0, 0), table, emission, move, None, None, weight, work, counts)
    elif k == 4:
        value = smooth((0, 0, 0, 0), table, emission, move, None, None, weight, work, counts)
    else:
        value = smooth(table[0], table, emission, move, None, None, weight, work, counts)
    return np.full(1, value), counts


def total_gradient(
    table: Floats, emission: Ints, move: Ints, weight: Floats, slope: Floats, counts: Floats
) -> Floats:
    return slope[0] * counts / np.maximum(table, 1e-300)


def terms(table: Floats, emission: Ints, move: Ints) -> Floats:
    """log P(state | earlier states) [step]."""
    tables, k = np.ascontiguousarray(table).reshape((1, *table.shape)), table.shape[1]
    laws, ahead = np.full((1, k), 1 / k), np.empty((0, 0, 0))
    return np.log(filtered(tables, emission, move, None, None, laws, ahead)[0])


def terms_gradient(table: Floats, emission: Ints, move: Ints, slope: Floats) -> Floats:
    table, counts = np.ascontiguousarray(table), np.empty(table.shape)
    work = np.empty((len(move), table.shape[1] + 1))
    smooth(table[0], table, emission, move, None, None, slope.copy(), work, counts)
    return counts / np.maximum(table, 1e-300)
