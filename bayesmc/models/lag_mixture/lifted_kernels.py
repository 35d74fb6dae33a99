"""The prior of the lifted MTDg and its gradient, as loops for numba."""

import math

import numpy as np

from bayesmc.arrays import Floats


def lifted_prior(
    parts: Floats, rate: Floats, pseudo: Floats, powers: Floats
) -> tuple[Floats, Floats]:
    """Each lag's log density in the lifted MTDg, apart from the likelihood, and its gradient.

    `parts` is [lag, row + 1, to_state]: D, and c as the last row. The density is that of c, at the
    given `rate` = 1 / ε, times each entry of D + c to the power `pseudo` and the lag's weight to
    its own of `powers`.
    """
    n_lags, n_rows, n_states = rate.shape
    out, gradient, hazards = np.zeros(n_lags), np.zeros(parts.shape), np.empty(n_rows)
    for lag in range(n_lags):
        weight = 0.0
        for j in range(n_states):
            weight += parts[lag, 0, j] + parts[lag, n_rows, j]
        out[lag] = powers[lag] * math.log(weight)
        for j in range(n_states):
            gradient[lag, 0, j] = gradient[lag, n_rows, j] = powers[lag] / weight
            total = 0.0
            for i in range(n_rows):
                own, speed = parts[lag, i, j], rate[lag, i, j]
                entry = own + parts[lag, n_rows, j]
                kept, whole = -math.expm1(-speed * own), -math.expm1(-speed * entry)
                hazards[i] = speed * math.exp(-speed * own) / kept
                total += hazards[i]
                out[lag] += math.log(kept / whole) + pseudo[lag, i, j] * math.log(entry)
                both = pseudo[lag, i, j] / entry - speed * (1 - whole) / whole
                gradient[lag, i, j] += hazards[i] + both
                gradient[lag, n_rows, j] += both
            out[lag] += math.log(total)
            for i in range(n_rows):
                gradient[lag, i, j] -= hazards[i] / total * (rate[lag, i, j] + hazards[i])
    return out, gradient


def lifted_prior_gradient(
    parts: Floats, rate: Floats, pseudo: Floats, powers: Floats, slope: Floats, gradient: Floats
) -> Floats:
    out = np.empty(gradient.shape)
    for lag in range(len(out)):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                out[lag, i, j] = slope[lag] * gradient[lag, i, j]
    return out
