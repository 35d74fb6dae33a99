"""A step of `Suffixes.pass_down` for whole rows, whose contexts need not occur."""

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.jit import jit

# A level's `bounds`, `target` and `weight`, and each row's worth to its parent.
type Level = tuple[Ints, Ints, Floats, Floats]


@jit(nogil=True, error_model="numpy")
def descend(prior: Floats, above: Floats, rows: Ints, level: Level, strength: float) -> Floats:
    """Bring `prior` and the parent's counts `above` [n, to_state] down to `rows` [n], in place.

    Row -1 has no counts. It returns the shrinkage [n].
    """
    bounds, target, weight, worth = level
    shrinkage = np.empty(len(rows))
    for n, row in enumerate(rows):
        cells = range(bounds[row], bounds[row + 1]) if row >= 0 else range(0)
        for cell in cells:
            above[n, target[cell]] -= weight[cell] * worth[row]
        total = 0.0
        for j in range(prior.shape[1]):
            prior[n, j] += max(above[n, j], 0)
            total += prior[n, j]
        shrinkage[n] = strength / (strength + total + 1)
        for j in range(prior.shape[1]):
            prior[n, j] *= shrinkage[n]
            above[n, j] = 0
        for cell in cells:
            above[n, target[cell]] = weight[cell]
    return shrinkage
