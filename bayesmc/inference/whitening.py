"""A posterior in coordinates where it is close to a standard normal."""

import ctypes
from itertools import pairwise

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import lambertw
from threadpoolctl import threadpool_limits

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.inference import bridge
from bayesmc.inference.batch import Parameter, Values
from bayesmc.inference.compiled import Likelihood

# Past this many dimensions a dense matrix costs more than it saves, and each row gets a block.
DENSE_LIMIT = 2500
# A log ratio with a curvature above this is nearly normal, and is not bent.
_NORMAL = 10
_DOUBLES, _LONGS = ctypes.POINTER(ctypes.c_double), ctypes.POINTER(ctypes.c_int64)


class Whitened:
    """The density of `bridge`, centred on a mode and scaled by the Hessian there.

    With `climb`, `mode` is only a start from which to find the mode.
    """

    def __init__(
        self, likelihood: Likelihood, parameters: list[Parameter], mode: Values, climb: bool = False
    ) -> None:
        self.likelihood, self.parameters, self.layout = likelihood, parameters, likelihood.layout
        shapes = [parameter.concentration.shape for parameter in parameters]
        widths = np.concatenate([np.full(int(np.prod(s[:-1])), s[-1]) for s in shapes])
        self.prior = np.concatenate([p.concentration.ravel() for p in parameters])
        self.rows = np.concatenate([[0], np.cumsum(widths)])
        self.n = len(self.prior) - len(widths)
        lone = np.concatenate([np.full(int(np.prod(s)), len(s) == 1) for s in shapes])
        self._sparse_weights = lone & (self.prior < 1)
        entries = np.concatenate([mode[p.name].ravel() for p in parameters])
        with threadpool_limits(1):
            for _ in range(8 * climb):
                self._centre(entries, bend=False)
                entries, gain = self._climbed()
                if gain < 0.5:
                    break
            self._centre(entries, bend=True)

    def _centre(self, entries: Floats, bend: bool) -> None:
        """Put the origin at the probabilities `entries` [entry], and whiten there."""
        logs = np.log(np.maximum(entries, 1e-300))
        row = np.repeat(np.arange(len(self.rows) - 1), np.diff(self.rows))
        # The largest entry of a row is the best known, so ratios to it are the least entangled.
        pivots = np.lexsort((-logs, row))[self.rows[:-1]]
        places = np.delete(np.arange(len(logs)), pivots)
        ratios, straight = logs - logs[pivots][row], np.zeros((self.n, 4))
        self._set(np.arange(self.n + 1), places, ratios[places], np.ones(self.n), straight)

        by_row = np.unique(self.rows - np.arange(len(self.rows)))
        blocks = np.array([0, self.n]) if self.n <= DENSE_LIMIT else by_row
        # Some of a row's directions can be almost flat; its prior bounds how far they spread.
        floor = min(1, self.prior.min()) ** 2 / 2000
        packed, bends = [], []
        for (low, high), hessian in zip(pairwise(blocks), self._hessians(blocks), strict=True):
            # The loosest entries come first, where their long tails move no better-known entry.
            order = np.argsort(np.diag(hessian), kind="stable")
            own = places[low:high] = places[low:high][order]
            root, settings = self._block(hessian[np.ix_(order, order)], own, row[own], floor)
            packed.append(root[np.triu_indices(len(root))])
            bends.append(settings * bend)
        self._set(blocks, places, ratios[places], np.concatenate(packed), np.concatenate(bends))

    def _block(self, hessian: Floats, own: Ints, row: Ints, floor: float) -> tuple[Floats, Floats]:
        """W and the bends for a block of the entries `own`, which lie in `row` [coordinate]."""
        root, curvatures = _root(hessian, floor), np.diag(hessian).clip(floor)
        prior, weights = self.prior[own], self._sparse_weights[own]
        # Where the pivot can vanish too, a ratio has long tails on both sides and is left alone.
        of_pivot = np.bincount(row, (hessian * (row[:, None] == row)).sum(axis=1))[row]
        anchored = (prior >= 1) | (of_pivot > np.where(weights, 6, 1))
        if not self.likelihood.log_linear:
            # An entry that is mostly near 0 follows the others at the mode and nowhere else.
            tied = (prior >= 1) | (curvatures > np.where(weights, 2, 0.5))
            root *= np.outer(tied, tied) | np.eye(len(own), dtype=bool)
        return root, _bends(curvatures, prior, weights, np.diag(root)) * anchored[:, None]

    def _climbed(self) -> tuple[Floats, float]:
        """The entries at a higher point, and the gain in log density."""
        from scipy.optimize import minimize

        start = self.density(np.zeros(self.n))[0]

        def loss(point: Floats) -> tuple[float, Floats]:
            value, gradient = self.density(point)
            return (start - value, -gradient) if np.isfinite(value) else (1e10, 0 * point)

        options = {"maxiter": 200, "gtol": 0.01}
        found = minimize(loss, np.zeros(self.n), jac=True, method="L-BFGS-B", options=options)
        return self.entries(found.x), -found.fun

    def unpacked(self, flat: Floats) -> Values:
        """The parameters [draw, ...] in probabilities [draw, entry]."""
        ends = np.cumsum([p.concentration.size for p in self.parameters])[:-1]
        parts = zip(self.parameters, np.split(flat, ends, axis=1), strict=True)
        return {p.name: part.reshape(len(flat), *p.concentration.shape) for p, part in parts}

    def _set(self, blocks: Ints, places: Ints, mode: Floats, packed: Floats, bends: Floats) -> None:
        own = (blocks.astype(np.int64), places.astype(np.int64), mode, packed.astype("f4"), bends)
        self._arrays = (self.layout, self.prior, self.rows, *own)
        sizes = (len(self.prior), len(self.rows) - 1, len(blocks) - 1, self.likelihood.compile())
        self.table = np.array([*sizes, *(a.ctypes.data for a in self._arrays)], dtype=np.int64)

    def density(self, point: Floats) -> tuple[float, Floats]:
        """The log density, up to a constant, and its gradient."""
        gradient, value = np.zeros(self.n), np.full(1, -np.inf)
        doubles = (array.ctypes.data_as(_DOUBLES) for array in (point, gradient, value))
        bridge.density.ctypes(self.n, *doubles, self.table.ctypes.data_as(_LONGS))
        return float(value[0]), gradient

    def entries(self, point: Floats) -> Floats:
        """The probabilities at a point [entry]."""
        out = np.empty(len(self.prior))
        doubles = (array.ctypes.data_as(_DOUBLES) for array in (point, out))
        bridge.expand.ctypes(self.n, len(out), *doubles, self.table.ctypes.data_as(_LONGS))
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


def _bends(curvatures: Floats, prior: Floats, with_knee: Bools, scales: Floats) -> Floats:
    """κ, rate, knee and tangent [coordinate, 4] for `bridge`; every argument is [coordinate]."""
    # The wall lies about log(1 / curvature) above the mode, and the bend sets in there.
    kappa = lambertw(1 / curvatures).real * (curvatures < _NORMAL / prior.clip(0.1, 1))
    # A weight under a sparse prior has a spike near 0, and a slab that is normal in the weight.
    # The knee between them is one standard error from 0, and the mode this many.
    distance = np.exp(kappa) * np.sqrt((curvatures - prior).clip(1e-4, 1e3))
    tangent = kappa + np.where(with_knee, -np.expm1(-distance) / distance, 1)
    return np.column_stack([kappa, scales / tangent, np.expm1(distance) * with_knee, tangent])
