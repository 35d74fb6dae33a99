"""A posterior in coordinates where it is close to a standard normal."""

import ctypes
from itertools import pairwise
from math import prod

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import lambertw
from threadpoolctl import threadpool_limits

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.inference.compiled import nutpie_callbacks
from bayesmc.inference.compiled.likelihood import Likelihood
from bayesmc.inference.draws import Values
from bayesmc.inference.graph import Priors
from bayesmc.inference.lbfgs import minimise

# Past this many dimensions a dense matrix costs more than it saves, and each row gets a block.
DENSE_LIMIT = 2500
# A log ratio with a curvature above this is nearly normal, and its tail is left alone.
_NORMAL = 10
# A start counts as the mode once Newton's method promises less log density than this.
_NEAR_MODE = 0.5
_MOST_CLIMBS = 8
_DOUBLES, _LONGS = ctypes.POINTER(ctypes.c_double), ctypes.POINTER(ctypes.c_int64)


class Whitened:
    """The density of `nutpie_callbacks`, centred on the mode above `start` and scaled there.

    Attributes
    ----------
    mode : float [entry]
    height
        The log density at the mode, up to a constant that all modes share.
    """

    def __init__(self, likelihood: Likelihood, priors: Priors, start: Values) -> None:
        self.likelihood, self.layout = likelihood, likelihood.layout
        shapes = [prior.shape for prior in priors.dirichlet.values()]
        widths = np.concatenate([np.full(prod(shape[:-1]), shape[-1]) for shape in shapes])
        self.prior = np.concatenate([prior.ravel() for prior in priors.both.values()])
        self.rows = np.concatenate([[0], np.cumsum(widths)])
        self.n = len(self.prior) - len(widths)
        is_vector = np.concatenate([np.full(prod(shape), len(shape) == 1) for shape in shapes])
        # A normal entry is treated as one under a flat prior is, but its tails are left alone.
        self._concentration = np.ones(len(self.prior))
        self._concentration[: len(is_vector)] = self.prior[: len(is_vector)]
        self._sparse_weights = np.resize(is_vector, len(self.prior)) & (self._concentration < 1)
        normals = [np.full(a.size // a.shape[-1], a.shape[-1]) for a in priors.normal.values()]
        self._row_blocks = np.unique(np.cumsum(np.concatenate([[0], widths - 1, *normals])))
        self.mode, self.height = (
            np.concatenate([start[name].ravel() for name in priors.both]),
            -np.inf,
        )
        with threadpool_limits(1):
            for _ in range(_MOST_CLIMBS):
                tails, before = self._centre(), self.height
                self.height, gradient = self.density(np.zeros(self.n))
                if min(float(gradient @ gradient) / 2, self.height - before) < _NEAR_MODE:
                    break
                self.mode = self._climb()
        self.tails[:] = tails

    def _centre(self) -> Floats:
        """Put the origin at `mode` and whiten there; returns the tail transforms, not yet set."""
        probs, normals = np.split(self.mode, self.rows[-1:])
        logs = np.log(np.maximum(probs, 1e-300))
        row = np.repeat(np.arange(len(self.rows) - 1), np.diff(self.rows))
        # The largest entry of a row is the best known, so ratios to it are the least entangled.
        pivots = np.lexsort((-logs, row))[self.rows[:-1]]
        places = np.delete(np.arange(len(self.mode)), pivots)
        ratios = np.append(logs - logs[pivots][row], normals)
        row = np.append(row, np.full(len(normals), len(self.rows)))
        self._set(np.arange(self.n + 1), places, ratios[places], np.ones(self.n))

        blocks = np.array([0, self.n]) if self.n <= DENSE_LIMIT else self._row_blocks
        # Some of a row's directions can be almost flat; its prior bounds how far they spread.
        floor = min(1, self._concentration.min()) ** 2 / 2000
        packed, tails = [], []
        for (low, high), hessian in zip(pairwise(blocks), self._hessians(blocks), strict=True):
            # The loosest entries come first, where their long tails move no better-known entry.
            order = np.argsort(np.diag(hessian), kind="stable")
            own = places[low:high] = places[low:high][order]
            root, settings = self._block(hessian[np.ix_(order, order)], own, row[own], floor)
            packed.append(root[np.triu_indices(len(root))])
            tails.append(settings)
        self._set(blocks, places, ratios[places], np.concatenate(packed))
        return np.concatenate(tails)

    def _block(self, hessian: Floats, own: Ints, row: Ints, floor: float) -> tuple[Floats, Floats]:
        """W and the tail transforms for the entries `own`, which lie in `row` [coordinate]."""
        root, curvatures = _root(hessian, floor), np.diag(hessian).clip(floor)
        prior, weights = self._concentration[own], self._sparse_weights[own]
        # Where the pivot can vanish too, a ratio has long tails on both sides and is left alone.
        of_pivot = np.bincount(row, (hessian * (row[:, None] == row)).sum(axis=1))[row]
        anchored = (prior >= 1) | (of_pivot > np.where(weights, 6, 1))
        anchored &= own < self.rows[-1]
        if not self.likelihood.is_log_linear:
            # An entry that is mostly near 0 follows the others at the mode and nowhere else.
            tied = (prior >= 1) | (curvatures > np.where(weights, 2, 0.5))
            root *= np.outer(tied, tied) | np.eye(len(own), dtype=bool)
        return root, _tail_transforms(curvatures, prior, weights, np.diag(root)) * anchored[:, None]

    def _climb(self) -> Floats:
        """The entries [entry] at a higher point."""

        def loss(point: Floats) -> tuple[float, Floats]:
            value, gradient = self.density(point)
            return (self.height - value, -gradient) if np.isfinite(value) else (1e10, 0 * point)

        return self.entries(minimise(loss, np.zeros(self.n), maxiter=200, gtol=0.01)[1])

    def _set(self, blocks: Ints, places: Ints, mode: Floats, packed: Floats) -> None:
        """Fill the table of addresses that the callbacks read."""
        self.tails = np.zeros((self.n, 4))
        own = (blocks.astype(np.int64), places.astype(np.int64), mode, packed.astype("f4"))
        self._arrays = (self.layout, self.prior, self.rows, *own, self.tails)
        sizes = (len(self.prior), len(self.rows) - 1, len(blocks) - 1, self.likelihood.address)
        self.table = np.array([*sizes, *(a.ctypes.data for a in self._arrays)], dtype=np.int64)

    def density(self, point: Floats) -> tuple[float, Floats]:
        """The log density, up to a constant, and its gradient."""
        gradient, value = np.zeros(self.n), np.full(1, -np.inf)
        doubles = (array.ctypes.data_as(_DOUBLES) for array in (point, gradient, value))
        nutpie_callbacks.density.ctypes(self.n, *doubles, self.table.ctypes.data_as(_LONGS))
        return float(value[0]), gradient

    def entries(self, point: Floats) -> Floats:
        """The probabilities, and then the normal variables, at a point [entry]."""
        out = np.empty(len(self.prior))
        doubles = (array.ctypes.data_as(_DOUBLES) for array in (point, out))
        nutpie_callbacks.expand.ctypes(
            self.n, len(out), *doubles, self.table.ctypes.data_as(_LONGS)
        )
        return out

    def _hessians(self, blocks: Ints) -> list[Floats]:
        """The diagonal blocks of the negative Hessian at the origin, from the gradient.

        One probe serves a coordinate of every block, each with a random sign, so that what the
        blocks do to one another mostly cancels.
        """
        rng, sizes, step = np.random.default_rng(0), np.diff(blocks), 1e-4
        columns = np.zeros((sizes.max(), self.n))
        for size in np.unique(sizes):
            alike = blocks[:-1][sizes == size, None] + np.arange(size)
            for i in range(size):
                point, signs = np.zeros(self.n), rng.choice([-1, 1], (len(alike), 1))
                point[alike[:, [i]]] = step * signs
                # Central differences, since large counts would swamp the flat directions otherwise.
                change = self.density(-point)[1] - self.density(point)[1]
                columns[i, alike] = change[alike] * signs / (2 * step)
        parts = (columns[: high - low, low:high] for low, high in pairwise(blocks))
        return [(part + part.T) / 2 for part in parts]


def _root(hessian: Floats, floor: float) -> Floats:
    """An upper triangular W with W Wᵀ = hessian⁻¹."""
    curvatures, axes = np.linalg.eigh(hessian)
    floor = max(floor, 1e-13 * curvatures[-1])
    lower = np.linalg.cholesky((axes * np.maximum(np.abs(curvatures), floor)) @ axes.T)
    return solve_triangular(lower.T, np.eye(len(lower)))


def _tail_transforms(curvatures: Floats, prior: Floats, with_knee: Bools, scales: Floats) -> Floats:
    """κ, rate, knee and tangent [coordinate, 4]; every argument is [coordinate]."""
    # The wall lies about log(1 / curvature) above the mode, and the transform sets in there.
    kappa = lambertw(1 / curvatures).real * (curvatures < _NORMAL / prior.clip(0.1, 1))
    # A weight under a sparse prior has a spike near 0, and a slab that is normal in the weight.
    # The knee between them is one standard error from 0, and the mode this many.
    distance = np.exp(kappa) * np.sqrt((curvatures - prior).clip(1e-4, 1e3))
    tangent = kappa + np.where(with_knee, -np.expm1(-distance) / distance, 1)
    return np.column_stack([kappa, scales / tangent, np.expm1(distance) * with_knee, tangent])
