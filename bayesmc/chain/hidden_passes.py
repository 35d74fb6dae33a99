"""The filter, the smoother and Viterbi's algorithm for a hidden chain under known states.

Sequences lie end to end, and everything is a row of one `table` [row, hidden]. At each step the
hidden chain moves by the matrix that begins at the row `move` [step], and the state is emitted with
the probabilities in the row `emission` [step]. A sequence opens with a matrix whose rows are all
the initial law, and a state that is not scored has a row of ones.
"""

from typing import Any

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.jit import jit

# Forward values are scaled up only once their sum is below this, which saves most divisions.
_SMALL = 1e-40
# The backward value of a hidden state that has been ruled out is kept finite.
_LARGE = 1e200

# Unsigned indices spare the test for negative ones.
_unsigned: Any = np.uint64
compiled = jit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})


@compiled
def filtered(tables: Floats, emission: Ints, move: Ints, laws: Floats, ahead: Floats) -> Floats:
    """P(state | earlier states) [draw, step], under each of `tables` [draw, row, hidden].

    `laws` [draw, hidden] are carried from the step before the first to the last. Unless it is
    empty, `ahead` [draw, step, hidden] is given P(hidden state | earlier states).
    """
    k = laws.shape[1]
    probs, predicted = np.empty((len(tables), len(move))), np.empty(k)
    for d in range(len(tables)):
        table, law = tables[d], laws[d]
        for t in range(len(move)):
            first, row, total = _unsigned(move[t]), _unsigned(emission[t]), 0.0
            for j in range(_unsigned(k)):
                mass = 0.0
                for i in range(_unsigned(k)):
                    mass += law[i] * table[first + i, j]
                predicted[j] = mass
                total += mass * table[row, j]
            probs[d, t] = total
            for j in range(_unsigned(k)):
                law[j] = predicted[j] * table[row, j] / total if total else predicted[j]
            if ahead.size:
                for j in range(k):
                    ahead[d, t, j] = predicted[j]
    return probs


@compiled
def smooth(
    hidden: Any,
    table: Floats,
    emission: Ints,
    move: Ints,
    weight: Floats,
    work: Floats,
    out: Floats,
) -> float:
    """Σ `weight` × log P(state | earlier states). Its slope in each log of `table` goes in `out`.

    Those slopes are the expected counts. `work` [step, hidden + 1] is left with `weight` times
    P(hidden state | all states), in its first columns. Only the length of `hidden` is read: as a
    tuple, it has the loops compiled for that many states.
    """
    k, n, one = _unsigned(len(hidden)), _unsigned(len(move)), _unsigned(1)
    flat, values, slopes = table.reshape(-1), work.reshape(-1), out.reshape(-1)
    law, onward, width, log_total = np.full(k, 1.0 / k), np.empty(k), k + one, 0.0
    for t in range(n):
        first, row, at, total = _unsigned(move[t]) * k, _unsigned(emission[t]) * k, t * width, 0.0
        for j in range(k):
            mass = 0.0
            for i in range(k):
                mass += law[i] * flat[first + i * k + j]
            onward[j] = mass * flat[row + j]
            total += onward[j]
        scale = 1.0
        if total < _SMALL or t + one == n or weight[t + one] != weight[t]:
            if not total > 1e-300:
                out[:] = 0.0
                return -np.inf
            scale, log_total = 1 / total, log_total + weight[t] * np.log(total)
            for j in range(k):
                onward[j] *= scale
        for j in range(k):
            law[j] = values[at + j] = onward[j]
        values[at + k] = scale

    back, later, slopes[:] = np.zeros(k), 0.0, 0.0
    for step in range(n):
        t = n - one - step
        first, row, at = _unsigned(move[t]) * k, _unsigned(emission[t]) * k, t * width
        change, later = weight[t] - later, weight[t]
        for j in range(k):
            value = back[j] + change
            onward[j] = value * flat[row + j] * values[at + k]
            values[at + j] *= value
            slopes[row + j] += values[at + j]
        for i in range(k):
            before, total = values[at - width + i] if t else 1.0 / k, 0.0
            for j in range(k):
                link = flat[first + i * k + j] * onward[j]
                slopes[first + i * k + j] += before * link
                total += link
            back[i] = min(total, _LARGE)
    return log_total


@compiled
def smooth_each(
    hidden: Any, tables: Floats, emission: Ints, move: Ints, weight: Floats, work: Floats
) -> tuple[Floats, Floats]:
    """The log-likelihood [table] and the expected counts [table, row, hidden] of each."""
    totals, counts = np.empty(len(tables)), np.empty(tables.shape)
    for d in range(len(tables)):
        totals[d] = smooth(hidden, tables[d], emission, move, weight, work, counts[d])
    return totals, counts


@jit(nogil=True)
def viterbi(logs: Floats, emission: Ints, move: Ints) -> Ints:
    """The most likely hidden states [step], from the logarithms of a table."""
    n, k = len(move), logs.shape[1]
    source, path = np.zeros((n, k), np.int16), np.empty(n, np.int16)
    best, onward = np.zeros(k), np.empty(k)
    for t in range(n):
        for j in range(k):
            onward[j] = -np.inf
            for i in range(k):
                if best[i] + logs[move[t] + i, j] > onward[j]:
                    onward[j], source[t, j] = best[i] + logs[move[t] + i, j], i
        for j in range(k):
            best[j] = onward[j] + logs[emission[t], j]
    state = best.argmax()
    for t in range(n - 1, -1, -1):
        path[t], state = state, source[t, state]
    return path
