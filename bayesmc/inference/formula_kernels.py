"""Sums and products of lags on distinct cells, and their gradients, as loops for numba.

Throughout, `table` is [term, row, to_state], `index` is [context, term], and `row` and `target`
are [cell]. Indices are cast to unsigned, which spares numba the check for negative ones.
"""

import math

import numpy as np

from bayesmc.arrays import Floats, Ints


def sum_cells(table: Floats, index: Ints, row: Ints, target: Ints) -> Floats:
    out = np.empty(len(row))
    for cell in range(len(row)):
        context, state, total = np.uint64(row[cell]), np.uint64(target[cell]), 0.0
        for term in range(index.shape[1]):
            total += table[term, np.uint64(index[context, term]), state]
        out[cell] = total
    return out


def sum_cells_gradient(
    table: Floats, index: Ints, row: Ints, target: Ints, slope: Floats
) -> Floats:
    out = np.zeros(table.shape)
    for cell in range(len(row)):
        context, state = np.uint64(row[cell]), np.uint64(target[cell])
        for term in range(index.shape[1]):
            out[term, np.uint64(index[context, term]), state] += slope[cell]
    return out


def product_cells(table: Floats, index: Ints, row: Ints, target: Ints) -> tuple[Floats, Floats]:
    """Each cell's log probability, and for the gradient every context's probabilities."""
    n_terms, n_rows, n_states = table.shape
    # Multiplying rows takes an exponential per table entry, not one per context and state.
    factors = np.empty(table.shape)
    for term in range(n_terms):
        for source in range(n_rows):
            for j in range(n_states):
                factors[term, source, j] = math.exp(table[term, source, j])
    chances, log_totals = np.empty((len(index), n_states)), np.empty(len(index))
    for context in range(len(index)):
        for j in range(n_states):
            chances[context, j] = 1.0
        for term in range(n_terms):
            at = np.uint64(index[context, term])
            for j in range(n_states):
                chances[context, j] *= factors[term, at, j]
        total, shift = 0.0, 0.0
        for j in range(n_states):
            total += chances[context, j]
        if not 1e-200 < total < 1e200:
            # The product left the range of floats, so this context is redone in logs.
            total, shift = 0.0, -math.inf
            for j in range(n_states):
                logit = 0.0
                for term in range(n_terms):
                    logit += table[term, index[context, term], j]
                chances[context, j], shift = logit, max(shift, logit)
            for j in range(n_states):
                chances[context, j] = math.exp(chances[context, j] - shift)
                total += chances[context, j]
        log_totals[context], scale = shift + math.log(total), 1 / total
        for j in range(n_states):
            chances[context, j] *= scale
    out = np.empty(len(row))
    for cell in range(len(row)):
        here, state = np.uint64(row[cell]), np.uint64(target[cell])
        logit = -log_totals[here]
        for term in range(n_terms):
            logit += table[term, np.uint64(index[here, term]), state]
        out[cell] = logit
    return out, chances


def product_cells_gradient(
    table: Floats, index: Ints, row: Ints, target: Ints, slope: Floats, chances: Floats
) -> Floats:
    """Needs `row` in increasing order."""
    n_states = table.shape[2]
    out, residual = np.zeros(table.shape), np.empty(n_states)
    first = 0
    while first < len(row):
        context, last, total = np.uint64(row[first]), first, 0.0
        while last < len(row) and row[last] == row[first]:
            total += slope[last]
            last += 1
        for j in range(n_states):
            residual[j] = -total * chances[context, j]
        for cell in range(first, last):
            residual[np.uint64(target[np.uint64(cell)])] += slope[np.uint64(cell)]
        for term in range(index.shape[1]):
            at = np.uint64(index[context, term])
            for j in range(n_states):
                out[term, at, j] += residual[j]
        first = last
    return out
