"""The strengths of a tree that the evidence prefers."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from bayesmc.arrays import Floats, Ints
from bayesmc.inference.draws import Values
from bayesmc.models.hierarchy import kernels
from bayesmc.models.hierarchy.gibbs import as_latent
from bayesmc.models.hierarchy.tree import Tree
from bayesmc.models.suffixes import REACH, SPREAD

# Each round passes counts up the tree and strengths down it. They have settled after a few.
_ROUNDS = 8


def estimate(tree: Tree) -> Values:
    """One state: the strengths that the evidence prefers, and the customers that they imply.

    Nothing is drawn at random, so the result does not depend on how the states are labelled.
    """
    strength = np.exp(np.nan_to_num(tree.centre))
    if len(tree.levels) > 1 or tree.levels[0].is_weighted:
        for _ in range(_ROUNDS):
            strength = _improve(tree, strength)
    elif not np.isnan(tree.centre[0]):
        strength = np.exp([_peak(tree)])
    strength = strength.astype(np.float32).astype(float)
    state = np.concatenate([strength, tree.effective_counts(strength)[tree.latent]])
    return as_latent(state[None], np.zeros(1, dtype=int), strength[None])


def _improve(tree: Tree, strength: Floats) -> Floats:
    """Each level's most probable strength, given what the other rows say about each row's parent.

    As in expectation propagation, that is a Dirichlet(a) with total A. A row about such a parent
    has the mean and variance of a Dirichlet(a · s / (s + A + 1)), whose evidence is a closed form.
    """
    layout, customers, strength = tree.layout, tree.effective_counts(strength), strength.copy()
    # Each cell's and each node's prior plus its counts, which its children then read.
    cells, nodes = np.empty(len(customers)), np.empty(0)
    for depth, level in enumerate(tree.levels):
        own = slice(*layout.first_cell[depth : depth + 2])
        count, parent = customers[own], layout.parent[own]
        total = np.bincount(level.row, count)
        if depth:
            sent = tree.suffixes.worth(depth, total, strength[depth])
            above = tree.levels[depth - 1].row[
                parent[level.bounds[:-1]] - layout.first_cell[depth - 1]
            ]
            a = (cells[parent] - count * sent[level.row]).clip(1e-300)
            mass = (nodes[above] - total * sent).clip(1e-300)
            doubt = 1 / (mass + 1)
        else:
            # The base is known, so the top rows' prior is simply a · s.
            a, mass = layout.base[parent - len(customers)], layout.mass[: len(total)]
            doubt = np.zeros(len(total))
        if not np.isnan(centre := tree.centre[depth]):
            # A row with one observation says nothing about its strength.
            rows = np.bincount(level.row, level.count) > 1
            kept = rows[level.row]
            row = (np.cumsum(rows) - 1)[level.row[kept]]
            strength[depth] = _best(centre, count[kept], row, a[kept], mass[rows], doubt[rows])
        scale = _scale(strength[depth], doubt)
        cells[own], nodes = a * scale[level.row] + count, mass * scale + total
    return strength


def _scale(strength: float, doubt: Floats) -> Floats:
    """What multiplies a parent's a: s / (s + A + 1), or s where the parent is known."""
    return strength * np.where(doubt > 0, doubt / (1 + strength * doubt), 1)


def _best(centre: float, count: Floats, row: Ints, a: Floats, mass: Floats, doubt: Floats) -> float:
    """The mode of one log strength. `count`, `row` and `a` are [cell], and the others [row]."""
    total = np.bincount(row, count, len(mass))

    def loss(x: float) -> float:
        scale = _scale(np.exp(x), doubt)
        own, whole = a * scale[row], mass * scale
        cells, rows = gammaln(own + count) - gammaln(own), gammaln(whole + total) - gammaln(whole)
        return rows.sum() - cells.sum() + ((x - centre) / SPREAD) ** 2 / 2

    bounds = (centre - REACH, centre + REACH)
    return np.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-4}).x)


def _flat_density(tree: Tree) -> Callable[[float], float]:
    """The log posterior density of the log strength of a tree of one level, up to a constant."""
    small = tree.franchise
    share = small.layout.base[small.layout.parent - len(small.layout.parent)]
    return lambda x: kernels.log_density(x, small, 0, share, small.layout.count, small.total)


def _peak(tree: Tree) -> float:
    density = _flat_density(tree)
    grid = tree.centre[0] + np.arange(1 - REACH, REACH)
    best = max(grid, key=density)
    return minimize_scalar(lambda x: -density(x), bounds=(best - 1, best + 1)).x


def log_occam_factor(tree: Tree) -> tuple[float, float]:
    """For one level: the best strength, and log(evidence / evidence at that strength)."""
    from scipy.integrate import quad

    density, peak = _flat_density(tree), _peak(tree)
    top, steps = density(peak), np.geomspace(1e-3, 10, 9)
    area = quad(
        lambda x: np.exp(density(x) - top),
        peak - REACH,
        peak + REACH,
        points=peak + np.concatenate([-steps, steps]),
        epsrel=1e-5,
    )[0]
    log_prior = -(((peak - tree.centre[0]) / SPREAD) ** 2) / 2 - np.log(SPREAD * np.sqrt(2 * np.pi))
    return float(np.exp(peak)), float(np.log(area) + log_prior)
