"""The Gibbs sweep of a tree of Dirichlet rows.

Going up, each level draws its strength with its own rows and tables integrated out, and then its
tables. Going down, each inner row is drawn given its customers and its parent.
"""

import math

import numpy as np
from numba import njit
from numpy.random import Generator

from bayesmc.arrays import Floats, Ints
from bayesmc.jit import jit
from bayesmc.models.hierarchy.tree import Franchise, Layout
from bayesmc.models.suffixes import REACH, SPREAD
from bayesmc.splitmix import GOLDEN, mix

_kernel = jit(nogil=True, error_model="numpy")
_inlined = njit(inline="always", error_model="numpy")

# The arguments of `log_density` after the first.
type Given = tuple[Franchise, int, Floats, Ints, Ints]

# Up to this many coin flips cost less than a binomial draw.
_FLIPS = 128
# A log strength whose slice is narrower than this is near enough to normal for overrelaxation.
_NARROW = 1.5
_OVERSHOOT = 0.7


@_inlined
def _flips(rng: Generator, a: float, first: int, stop: int) -> int:
    """One call to `rng` seeds a SplitMix64 stream, which costs a fraction as much per flip."""
    opened, stream = 0, np.uint64(rng.random() * 2.0**53)
    for i in range(first, stop):
        bits = mix(stream + GOLDEN * np.uint64(i)) >> np.uint64(11)
        opened += int(np.int64(bits) * (a + i) < a * 2.0**53)
    return opened


@_inlined
def _stretch(rng: Generator, a: float, first: int, stop: int) -> int:
    """The same as `_flips`, by counting the rarer outcome: to open a table, or to join one.

    All customers share its least chance, which is one binomial draw. The few who reach it by their
    excess over that are found by geometric skips.
    """
    joins, last = first < a, stop - 1
    least = first / (a + first) if joins else a / (a + last)
    most, extra, at = a / (a + first) - a / (a + last), 0, first - 1.0
    rate = -math.log1p(-most / (1 - least))
    while rate > 0:
        at += 1 + np.floor(rng.standard_exponential() / rate)
        if at > last:
            break
        extra += rng.random() * most < (at if joins else a) / (a + at) - least
    rare = extra + rng.binomial(stop - first - extra, least)
    return stop - first - rare if joins else rare


@_kernel
def tables(rng: Generator, a: float, n: int, copies: int) -> int:
    """The tables of `copies` restaurants of `n` customers; customer i opens one at a / (a + i).

    The draw is exact, and costs at most about the square root of the number of tables.
    """
    opened = copies
    if copies > 16 and n < 16 * copies:
        for i in range(1, n):
            opened += rng.binomial(copies, a / (a + i))
        return opened
    for _ in range(copies):
        i = 1
        while i < n:
            length = int(min(n - i, 3 * math.sqrt((a + i) * max(1, i / a))))
            if length < _FLIPS:
                length = min(n - i, _FLIPS // 2)
                opened += _flips(rng, a, i, i + length)
            else:
                opened += _stretch(rng, a, i, i + length)
            i += length
    return opened


@_inlined
def _stirling_tail(x: float) -> float:
    r = 1 / x
    return r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260 - r * r * (1 / 1680))))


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
def _slice(rng: Generator, x: float, width: float, given: Given) -> float:
    """Slice sampling that only shrinks its interval (Neal 2003)."""
    height = log_density(x, *given) - rng.standard_exponential()
    low = x - width * rng.random()
    high = low + width
    while high - low > 1e-12:
        new = low + (high - low) * rng.random()
        if log_density(new, *given) >= height:
            return new
        low, high = (new, high) if new < x else (low, new)
    return x


@_kernel
def _overrelax(rng: Generator, x: float, width: float, anchor: float, given: Given) -> float:
    """Jump across the mode of a normal fitted at fixed points, with a Metropolis correction.

    A strength and the tables pull on each other, and overshooting halves the time that it takes.
    """
    step = width / 4
    below, above = log_density(anchor - step, *given), log_density(anchor + step, *given)
    precision = (2 * log_density(anchor, *given) - below - above) / step**2
    if not 0 < precision < math.inf:
        return _slice(rng, x, width, given)
    mode = anchor + (above - below) / (2 * step * precision)
    noise = rng.standard_normal() * math.sqrt((1 - _OVERSHOOT**2) / precision)
    new = mode - _OVERSHOOT * (x - mode) + noise
    gain = log_density(new, *given) - log_density(x, *given)
    gain += precision * ((new - mode) ** 2 - (x - mode) ** 2) / 2
    return new if gain > -rng.standard_exponential() else x


@_kernel
def _ascend(
    rng: Generator,
    tree: Franchise,
    strength: Floats,
    tuning: Floats,
    adapt: bool,
    rows: Floats,
    customers: Ints,
) -> None:
    """Redraw `strength` [level] and `customers` [cell]."""
    layout, totals, share = tree.layout, tree.total.copy(), np.empty(len(customers))
    for cell in range(len(customers)):
        customers[cell], share[cell] = layout.count[cell], rows[layout.parent[cell]]
    for level in range(len(strength) - 1, -1, -1):
        width, anchor = tuning[0, level], tuning[1, level]
        if width > 0:
            if level < len(strength) - 1:
                for node in range(layout.first_node[level], layout.first_node[level + 1]):
                    for cell in range(layout.bounds[node], layout.bounds[node + 1]):
                        totals[node] += customers[cell]
            x, given = math.log(strength[level]), (tree, level, share, customers, totals)
            if adapt or width > _NARROW or len(strength) == 1:
                new = _slice(rng, x, width, given)
            else:
                new = _overrelax(rng, x, width, anchor, given)
            strength[level] = math.exp(new)
            if adapt:
                tuning[0, level] += 0.1 * (8 * abs(new - x) - width)
                tuning[1, level] += 0.2 * (new - anchor)
        if level:
            for cell in range(layout.first_cell[level], layout.first_cell[level + 1]):
                a, n, copies = (
                    strength[level] * share[cell],
                    customers[cell],
                    tree.cell_weight[cell],
                )
                if copies == 1 and n <= _FLIPS:
                    customers[layout.parent[cell]] += 1 + _flips(rng, a, 1, n) if n > 1 else 1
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
    tuning: Floats,
    rows: Floats,
    thin: int,
    adapt: bool,
    monitored: Ints,
    states: Floats,
    traces: Floats,
) -> None:
    """Fill `states` [draw, level + latent cell] and the `traces` [draw, monitored] of some rows.

    `tuning` [2, level] is each log strength's slice width, 0 to hold it, and a typical value.
    """
    customers, depth = np.empty(len(tree.cell_weight), np.int64), len(strength)
    for draw in range(len(states)):
        for _ in range(thin):
            _ascend(rng, tree, strength, tuning, adapt, rows, customers)
            descend(rng, tree.layout, strength[:-1], customers, rows)
        for k in range(states.shape[1]):
            states[draw, k] = strength[k] if k < depth else customers[k - depth]
        for k in range(len(monitored)):
            traces[draw, k] = rows[monitored[k]]
