"""A posterior in coordinates where it is close to a standard normal."""

import ctypes
from itertools import pairwise

import numpy as np
from scipy.linalg import solve_triangular
from threadpoolctl import threadpool_limits

from bayesmc.arrays import Floats, Ints
from bayesmc.inference import bridge
from bayesmc.inference.batch import Parameter, Values
from bayesmc.inference.compiled import Likelihood

# Past this many dimensions, a dense matrix costs more per step than it saves: rows get a block each.
DENSE_LIMIT = 2500
_DOUBLES, _LONGS = ctypes.POINTER(ctypes.c_double), ctypes.POINTER(ctypes.c_int64)


class Whitened:
    """The density of `bridge`, centred on a mode and scaled by the Hessian there."""

    def __init__(self, likelihood: Likelihood, parameters: list[Parameter], mode: Values) -> None:
        self.likelihood, self.parameters, self.layout = likelihood, parameters, likelihood.layout
        shapes = [parameter.concentration.shape for parameter in parameters]
        widths = np.concatenate([np.full(int(np.prod(s[:-1])), s[-1]) for s in shapes])
        self.prior = np.concatenate([p.concentration.ravel() for p in parameters])
        self.rows = np.concatenate([[0], np.cumsum(widths)])
        self.n = len(self.prior) - len(widths)
        self.mode = self.log_ratios(mode)

        self._set_matrix(np.arange(self.n + 1), np.ones(self.n))
        by_row = np.unique(self.rows - np.arange(len(self.rows)))
        blocks = np.array([0, self.n]) if self.n <= DENSE_LIMIT else by_row
        # Some of a row's directions can be almost flat; its prior bounds how far they spread.
        floor = min(1, self.prior.min()) ** 2 / 2000
        with threadpool_limits(1):
            packed = [_root(self._hessian(low, high), floor) for low, high in pairwise(blocks)]
        self._set_matrix(blocks, np.concatenate(packed))

    def log_ratios(self, values: Values) -> Floats:
        logs = [np.log(np.maximum(values[p.name], 1e-300)) for p in self.parameters]
        return np.concatenate([(part[..., :-1] - part[..., -1:]).ravel() for part in logs])

    def unpacked(self, flat: Floats) -> Values:
        """The parameters [draw, ...] in probabilities [draw, entry]."""
        ends = np.cumsum([p.concentration.size for p in self.parameters])[:-1]
        parts = zip(self.parameters, np.split(flat, ends, axis=1), strict=True)
        return {p.name: part.reshape(len(flat), *p.concentration.shape) for p, part in parts}

    def _set_matrix(self, blocks: Ints, packed: Floats) -> None:
        self.blocks, self.matrix = blocks.astype(np.int64), packed.astype(np.float32)
        arrays = (self.layout, self.prior, self.rows, self.blocks, self.mode, self.matrix)
        sizes = (len(self.prior), len(self.rows) - 1, len(blocks) - 1, self.likelihood.compile())
        self.table = np.array([*sizes, *(array.ctypes.data for array in arrays)], dtype=np.int64)

    def density(self, point: Floats) -> tuple[float, Floats]:
        """The log density, up to a constant, and its gradient."""
        gradient, value = np.zeros(self.n), np.full(1, -np.inf)
        doubles = (array.ctypes.data_as(_DOUBLES) for array in (point, gradient, value))
        bridge.density.ctypes(self.n, *doubles, self.table.ctypes.data_as(_LONGS))
        return float(value[0]), gradient

    def _hessian(self, low: int, high: int) -> Floats:
        """A diagonal block of the negative Hessian at the mode, by differences of the gradient."""
        point, step = np.zeros(self.n), 1e-4
        hessian = np.empty((high - low, high - low))
        for i in range(low, high):
            # Central differences, since large counts would swamp the flat directions otherwise.
            point[i] = -step
            hessian[i - low] = self.density(point)[1][low:high]
            point[i] = step
            hessian[i - low] -= self.density(point)[1][low:high]
            point[i] = 0
        return (hessian + hessian.T) / (4 * step)


def _root(hessian: Floats, floor: float) -> Floats:
    """The rows of an upper triangular W with W Wᵀ = hessian⁻¹, from the diagonal on."""
    curvatures, axes = np.linalg.eigh(hessian)
    floor = max(floor, 1e-13 * curvatures[-1])
    lower = np.linalg.cholesky((axes * np.maximum(np.abs(curvatures), floor)) @ axes.T)
    return solve_triangular(lower.T, np.eye(len(lower)))[np.triu_indices(len(lower))]
