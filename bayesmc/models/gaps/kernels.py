"""A likelihood with its gaps summed out and its gradient, as loops for a PyTensor Op."""

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.chain.hidden_passes import KEPT, LINKS, SIZE, STATE, filtered, smooth


def total(
    rows: Floats, nodes: Ints, places: Ints, shapes: Ints, weight: Floats
) -> tuple[Floats, Floats]:
    """The log-likelihood, and for the gradient the expected counts."""
    rows, counts = np.ascontiguousarray(rows), np.empty(rows.shape)
    work = np.empty((shapes[:, KEPT] * shapes[:, LINKS]).sum() + len(nodes))
    value = smooth(rows[0], rows, None, nodes, places, shapes, weight, work, counts)
    return np.full(1, value), counts


def total_gradient(
    rows: Floats,
    nodes: Ints,
    places: Ints,
    shapes: Ints,
    weight: Floats,
    slope: Floats,
    counts: Floats,
) -> Floats:
    return slope[0] * counts / np.maximum(rows, 1e-300)


def terms(rows: Floats, nodes: Ints, places: Ints, shapes: Ints) -> Floats:
    """log P(state | earlier states) [step]."""
    tables = np.ascontiguousarray(rows).reshape((1, *rows.shape))
    laws, ahead = np.ones((1, shapes[:, SIZE].max())), np.empty((0, 0, 0))
    return np.log(filtered(tables, None, nodes, places, shapes, laws, ahead)[0])


def terms_gradient(rows: Floats, nodes: Ints, places: Ints, shapes: Ints, slope: Floats) -> Floats:
    rows, counts = np.ascontiguousarray(rows), np.empty(rows.shape)
    work = np.empty((shapes[:, KEPT] * shapes[:, LINKS]).sum() + len(nodes))
    weight = slope.copy()
    for t in range(len(nodes) - 2, -1, -1):
        if shapes[t, STATE] < 0:  # It is part of the next term.
            weight[t] = weight[t + 1]
    smooth(rows[0], rows, None, nodes, places, shapes, weight, work, counts)
    return counts / np.maximum(rows, 1e-300)
