"""L-BFGS on probabilities that are normalised squares, and on any coefficients beside them.

Zeros are then ordinary points. Once the roots are scaled to the visits of their rows, a likelihood
curves about equally in every direction.
"""

from collections.abc import Callable

import numpy as np

from bayesmc.arrays import Floats, normalised
from bayesmc.inference.draws import Values
from bayesmc.inference.lbfgs import minimise

_FLOOR = 1e-30


def climb_squares(
    log_likelihood: Callable[[Values], tuple[float, Values]],
    start: Values,
    visits: Values,
    priors: Values,
    extra: float,
    ridge: float,
    tolerance: float = 1e-13,
) -> tuple[float, Values]:
    """The maximum above `start`, with its log density.

    Probabilities have Dirichlet `priors`, to which `extra` is added. Any other parameter is a
    coefficient, with a normal prior of precision `ridge`. `log_likelihood` also gives its slope in
    each coefficient, and in the logarithm of each probability.
    """
    from scipy.special import xlogy

    units = {name: np.sqrt(1 + visits[name]) / 4 for name in start if name not in priors}
    ends = np.cumsum([value.size for value in start.values()])

    def unpack(point: Floats) -> tuple[Values, Values]:
        parts = zip(start.items(), np.split(point, ends), strict=False)
        roots = {name: part.reshape(value.shape) for (name, value), part in parts}
        return roots, {
            name: root / units[name]
            if name in units
            else normalised((root**2 + _FLOOR) * (priors[name] > 0))
            for name, root in roots.items()
        }

    def loss(point: Floats) -> tuple[float, Floats]:
        roots, values = unpack(point)
        height, slopes = log_likelihood(values)
        for name, prior in priors.items():
            pseudo, p, root = (prior + extra - 1) * (prior > 0), values[name], roots[name]
            height, counts = height + xlogy(pseudo, p).sum(), slopes[name] + pseudo
            surplus = counts - p * counts.sum(axis=-1, keepdims=True)
            slopes[name] = 2 * root * surplus / (root**2 + _FLOOR)
        for name, unit in units.items():
            height -= ridge / 2 * (values[name] ** 2).sum()
            slopes[name] = (slopes[name] - ridge * values[name]) / unit
        return -height, -np.concatenate([slopes[name].ravel() for name in start])

    first = [v * units[n] if n in units else np.sqrt(v * (1 + visits[n])) for n, v in start.items()]
    with np.errstate(all="ignore"):
        point = np.concatenate([part.ravel() for part in first])
        least, point = minimise(loss, point, maxiter=5000, maxcor=30, ftol=tolerance, gtol=1e-6)
    return -least, unpack(point)[1]
