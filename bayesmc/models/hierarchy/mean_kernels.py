"""Averages over the sampled states of a tree: the mean of each row, and the terms of LOO."""

import math

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.jit import jit
from bayesmc.models.hierarchy.kernels import descend
from bayesmc.models.hierarchy.tree import Layout


@jit(nogil=True, error_model="numpy", fastmath={"reassoc"})
def mean_rows(
    layout: Layout,
    target: Ints,
    column: Ints,
    states: Floats,
    n_levels: int,
    paths: Ints,
    own: Floats,
    share: Floats,
) -> None:
    """Walk up each of `paths` [n, level], giving each node's customers their part of the row."""
    n = states.shape[1]
    left, scale = np.empty(n), np.empty(n)
    for k in range(len(paths)):
        left[:] = 1 / n
        for level in range(paths.shape[1] - 1, -1, -1):
            node = paths[k, level]
            if node < 0:
                continue
            cells = range(layout.bounds[node], layout.bounds[node + 1])
            known = 0.0
            scale[:] = 0
            for cell in cells:
                if column[cell] < 0:
                    known += layout.count[cell]
                else:
                    customers = states[n_levels + column[cell]]
                    for s in range(n):
                        scale[s] += customers[s]
            each = 0.0
            for s in range(n):
                prior = states[level, s] * layout.mass[node]
                scale[s] = left[s] / (scale[s] + known + prior)
                left[s] = scale[s] * prior
                each += scale[s]
            for cell in cells:
                part = each * layout.count[cell]
                if column[cell] >= 0:
                    part, customers = 0.0, states[n_levels + column[cell]]
                    for s in range(n):
                        part += scale[s] * customers[s]
                own[k, target[cell]] += part
        share[k] = left.sum()


@jit(nogil=True, error_model="numpy")
def criteria_sums(
    rng: np.random.Generator,
    layout: Layout,
    latent: Ints,
    states: Floats,
    chosen: Ints,
    near: Floats,
) -> Floats:
    """Sums over `chosen` states of 1 / p, log p - `near` and its square [3, leaf cell].

    The mean of 1 / p is 1 / P(observation | all others). Raw draws of it have infinite variance
    when a cell has one customer, so each row is integrated out, up to the first level at which the
    observation has company. That takes it out of the parent rows too.
    """
    depth, size = len(layout.first_node) - 1, len(layout.count)
    customers, strength = layout.count.copy(), np.empty(depth)
    rows = np.concatenate((np.ones(size), layout.base))
    inverse, sums = 1 / rows, np.zeros((3, len(near)))
    for state in chosen:
        for level in range(depth):
            strength[level] = states[level, state]
        for k in range(len(latent)):
            customers[latent[k]] = round(states[depth + k, state])
        descend(rng, layout, strength, customers, rows)
        for level in range(depth):
            for node in range(layout.first_node[level], layout.first_node[level + 1]):
                others = strength[level] * layout.mass[node] - 1
                for cell in range(layout.bounds[node], layout.bounds[node + 1]):
                    others += customers[cell]
                for cell in range(layout.bounds[node], layout.bounds[node + 1]):
                    above, company = layout.parent[cell], customers[cell] - 1
                    if company:
                        inverse[cell] = others / (company + strength[level] * rows[above])
                    else:
                        inverse[cell] = others / strength[level] * inverse[above]
        for k in range(len(near)):
            cell = size - len(near) + k
            gap = math.log(rows[cell]) - near[k]
            sums[0, k] += inverse[cell]
            sums[1, k] += gap
            sums[2, k] += gap * gap
    return sums
