"""The Gibbs sweep of a tree of Dirichlet rows.

Going up, each level draws its strength with its own rows and tables integrated out, and then its
tables. Going down, each inner row is drawn given its customers and its parent.
"""

import math

import numpy as np
from numba import njit
from numpy.random import Generator

from bayesmc.arrays import Floats, Ints
from bayesmc.inference.hierarchy import SPREAD, Franchise, Layout

_kernel = njit(cache=True, nogil=True, error_model="numpy")
_inlined = njit(inline="always", error_model="numpy")

# A log strength stays this close to its prior mean, which is ten standard deviations.
REACH = 10 * SPREAD
# Up to this many coin flips cost less than a binomial draw.
_FLIPS = 64


@_inlined
def _flips(rng: Generator, a: float, first: int, stop: int) -> int:
    opened = 0
    for i in range(first, stop):
        opened += rng.random() * (a + i) < a
    return opened


@_kernel
def tables(rng: Generator, a: float, n: int, copies: int) -> int:
    """The tables of `copies` restaurants of `n` customers; customer i opens one at a / (a + i).

    In a stretch of customers, all share the last one's chance, which is one binomial draw. The few
    who open a table by their excess over it are found by geometric skips. So the draw is exact, at
    a cost near the square root of the number of tables.
    """
    opened = copies
    if copies > 16 and n < 16 * copies:
        for i in range(1, n):
            opened += rng.binomial(copies, a / (a + i))
        return opened
    for _ in range(copies):
        i = 1
        while i < n:
            length = int(min(n - i, 3 * math.sqrt(i * (a + i) / a)))
            if length < _FLIPS:
                stop = min(n, i + _FLIPS // 2)
                opened += _flips(rng, a, i, stop)
            else:
                stop = i + length
                least = a / (a + stop - 1)
                most, extra, at = a / (a + i) - least, 0, i - 1.0
                rate = -math.log1p(-most / (1 - least))
                while rate > 0:
                    at += 1 + np.floor(rng.standard_exponential() / rate)
                    if at >= stop:
                        break
                    extra += rng.random() * most < a / (a + at) - least
                opened += extra + rng.binomial(length - extra, least)
            i = stop
    return opened


@_inlined
def _stirling_tail(x: float) -> float:
    r = 1 / x
    return r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260 - r * r / 1680)))


@_kernel
def _log_rising(strength: float, share: Floats, n: Ints, weight: Ints) -> float:
    """Σ weight × log Γ(a + n) / Γ(a) with a = strength × share, less Σ weight × log share."""
    total, product, entries = 0.0, 1.0, 0
    for k in range(len(n)):
        entries += weight[k]
        low, high, factor, logs = strength * share[k] + 1, strength * share[k] + n[k], 1.0, 0.0
        # Short runs are multiplied out, and many of them share one logarithm.
        for _ in range(n[k] - 1 if n[k] <= 12 else 7 * (low < 8)):
            factor *= low
            low += 1
        if n[k] > 12:
            logs = (high - 0.5) * math.log(high) - (low - 0.5) * math.log(low) - (high - low)
            logs += _stirling_tail(high) - _stirling_tail(low)
        if weight[k] > 1:
            total += weight[k] * (logs + math.log(factor))
        else:
            total += logs
            product *= factor
            if product > 1e100:
                total, product = total + math.log(product), 1.0
    return total + math.log(product) + entries * math.log(strength)


@_kernel
def log_density(
    x: float, tree: Franchise, level: int, share: Floats, customers: Ints, totals: Ints
) -> float:
    """The density of a level's log strength, up to a constant. `share` [cell] is each parent."""
    if abs(x - tree.centre[level]) > REACH:
        return -math.inf
    cells = slice(tree.layout.first_cell[level], tree.layout.first_cell[level + 1])
    nodes = slice(tree.layout.first_node[level], tree.layout.first_node[level + 1])
    return (
        _log_rising(math.exp(x), share[cells], customers[cells], tree.cell_weight[cells])
        - _log_rising(math.exp(x), tree.layout.mass[nodes], totals[nodes], tree.node_weight[nodes])
        - ((x - tree.centre[level]) / SPREAD) ** 2 / 2
    )


@_kernel
def ascend(
    rng: Generator, tree: Franchise, strength: Floats, width: Floats, rows: Floats, customers: Ints
) -> None:
    """Redraw `customers` [cell], and each `strength` [level] whose slice has a `width` above 0."""
    layout, totals, share = tree.layout, tree.total.copy(), np.empty(len(customers))
    for cell in range(len(customers)):
        customers[cell], share[cell] = layout.count[cell], rows[layout.parent[cell]]
    for level in range(len(strength) - 1, -1, -1):
        if width[level] > 0:
            if level < len(strength) - 1:
                for node in range(layout.first_node[level], layout.first_node[level + 1]):
                    for cell in range(layout.bounds[node], layout.bounds[node + 1]):
                        totals[node] += customers[cell]
            # Slice sampling that only shrinks its interval (Neal 2003).
            x = math.log(strength[level])
            height = (
                log_density(x, tree, level, share, customers, totals) - rng.standard_exponential()
            )
            low = x - width[level] * rng.random()
            high = low + width[level]
            while high - low > 1e-12:
                new = low + (high - low) * rng.random()
                if log_density(new, tree, level, share, customers, totals) >= height:
                    strength[level] = math.exp(new)
                    break
                low, high = (new, high) if new < x else (low, new)
        if level:
            for cell in range(layout.first_cell[level], layout.first_cell[level + 1]):
                a, n, copies = (
                    strength[level] * share[cell],
                    customers[cell],
                    tree.cell_weight[cell],
                )
                if copies == 1 and n <= _FLIPS:
                    customers[layout.parent[cell]] += 1 + _flips(rng, a, 1, n)
                else:
                    customers[layout.parent[cell]] += tables(rng, a, n, copies)


@_kernel
def descend(
    rng: Generator, layout: Layout, strength: Floats, customers: Ints, rows: Floats
) -> None:
    """Redraw `rows` [cell] at as many levels as `strength` has. Unseen states go in one lump."""
    for level in range(len(strength)):
        for node in range(layout.first_node[level], layout.first_node[level + 1]):
            rest, total = layout.mass[node], 0.0
            for cell in range(layout.bounds[node], layout.bounds[node + 1]):
                share = rows[layout.parent[cell]]
                rest -= share
                rows[cell] = rng.standard_gamma(strength[level] * share + customers[cell])
                total += rows[cell]
            if rest > 1e-14:
                total += rng.standard_gamma(strength[level] * rest)
            for cell in range(layout.bounds[node], layout.bounds[node + 1]):
                rows[cell] /= total


@_kernel
def sweeps(
    rng: Generator,
    tree: Franchise,
    strength: Floats,
    width: Floats,
    rows: Floats,
    thin: int,
    adapt: bool,
    watched: Ints,
    states: Floats,
    traces: Floats,
) -> None:
    """Fill `states` [draw, level + latent cell] and the `traces` [draw, watched] of some rows."""
    customers, depth = np.empty(len(tree.cell_weight), np.int64), len(strength)
    for draw in range(len(states)):
        for _ in range(thin):
            before = strength.copy()
            ascend(rng, tree, strength, width, rows, customers)
            descend(rng, tree.layout, strength[:-1], customers, rows)
            for level in range(depth * adapt):
                step = abs(math.log(strength[level] / before[level]))
                width[level] += 0.1 * (8 * step - width[level])
        for k in range(states.shape[1]):
            states[draw, k] = strength[k] if k < depth else customers[k - depth]
        for k in range(len(watched)):
            traces[draw, k] = rows[watched[k]]
