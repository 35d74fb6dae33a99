"""What tilting adds to a family's log-likelihood beside a linear part, as loops for numba."""

import math

import numpy as np

from bayesmc.arrays import Floats, Ints


def log_normaliser(
    flat: Floats,
    own_row: Ints,
    source: Ints,
    bounds: Ints,
    target: Ints,
    terms: Floats,
    totals: Floats,
    n_to: Ints,
) -> tuple[Floats, Floats]:
    """Σ totals × log Σ_j p_j exp(terms · coefficients_j) over the contexts, and its gradient.

    `flat` holds the family's rows p, and then the coefficients [move, term]. A context's row begins
    at `own_row`, and the moves of its `source` lie between `bounds` and go to `target`.
    """
    n_states, n_terms = n_to[0], terms.shape[1]
    first = len(flat) - len(target) * n_terms
    value, slope, factors = np.zeros(1), np.zeros(len(flat)), np.empty(n_states)
    for context in range(len(own_row)):
        row, low, high = own_row[context], bounds[source[context]], bounds[source[context] + 1]
        for j in range(n_states):
            factors[j] = 1.0
        for move in range(low, high):
            logit = 0.0
            for k in range(n_terms):
                logit += terms[context, k] * flat[np.uint64(first + move * n_terms + k)]
            factors[np.uint64(target[move])] = math.exp(logit)
        total = 0.0
        for j in range(n_states):
            total += flat[np.uint64(row + j)] * factors[j]
        value[0] += totals[context] * math.log(total)
        scale = totals[context] / total
        for j in range(n_states):
            slope[np.uint64(row + j)] += scale * factors[j]
        for move in range(low, high):
            state = np.uint64(target[move])
            expected = scale * factors[state] * flat[np.uint64(row) + state]
            for k in range(n_terms):
                slope[np.uint64(first + move * n_terms + k)] += expected * terms[context, k]
    return value, slope


def log_normaliser_gradient(
    flat: Floats,
    own_row: Ints,
    source: Ints,
    bounds: Ints,
    target: Ints,
    terms: Floats,
    totals: Floats,
    n_to: Ints,
    outer: Floats,
    slope: Floats,
) -> Floats:
    out = np.empty(len(slope))
    for i in range(len(slope)):
        out[i] = outer[0] * slope[i]
    return out
