"""The links of `formula` on distinct cells, and their gradients, as loops for numba.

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


def sum_cells_back(table: Floats, index: Ints, row: Ints, target: Ints, slope: Floats) -> Floats:
    out = np.zeros(table.shape)
    for cell in range(len(row)):
        context, state = np.uint64(row[cell]), np.uint64(target[cell])
        for term in range(index.shape[1]):
            out[term, np.uint64(index[context, term]), state] += slope[cell]
    return out


def softmax_cells(table: Floats, index: Ints, row: Ints, target: Ints) -> tuple[Floats, Floats]:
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


def softmax_cells_back(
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


def mixed(table: Floats, bounds: Ints, entry: Ints, count: Floats) -> tuple[Floats, Floats]:
    """Each sequence's log probability under a mixture, and for the gradient its membership.

    `table` is [component, entry + 1], with the log weight last. A sequence's `entry` and `count`
    lie between its `bounds`.
    """
    n_components, n = len(table), len(bounds) - 1
    out, members = np.empty(n), np.empty((n, n_components))
    for sequence in range(n):
        top, total = -math.inf, 0.0
        for k in range(n_components):
            joint = table[k, -1]
            for cell in range(np.uint64(bounds[sequence]), np.uint64(bounds[sequence + 1])):
                joint += count[cell] * table[k, np.uint64(entry[cell])]
            members[sequence, k], top = joint, max(top, joint)
        for k in range(n_components):
            members[sequence, k] = math.exp(members[sequence, k] - top)
            total += members[sequence, k]
        for k in range(n_components):
            members[sequence, k] /= total
        out[sequence] = top + math.log(total)
    return out, members


def mixed_back(
    table: Floats, bounds: Ints, entry: Ints, count: Floats, slope: Floats, members: Floats
) -> Floats:
    out = np.zeros(table.shape)
    for sequence in range(len(members)):
        for k in range(len(table)):
            share = slope[sequence] * members[sequence, k]
            out[k, -1] += share
            for cell in range(np.uint64(bounds[sequence]), np.uint64(bounds[sequence + 1])):
                out[k, np.uint64(entry[cell])] += share * count[cell]
    return out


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


def lifted_prior_back(
    parts: Floats, rate: Floats, pseudo: Floats, powers: Floats, slope: Floats, gradient: Floats
) -> Floats:
    out = np.empty(gradient.shape)
    for lag in range(len(out)):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                out[lag, i, j] = slope[lag] * gradient[lag, i, j]
    return out
