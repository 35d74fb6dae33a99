"""Compiled passes over a trellis: backward for the evidence, then forward for an answer.

A node is an assignment of the unknown states that later positions depend on, numbered with the
oldest as the leading digit. `steps` [step, 7] has the columns named below, and `stretches`
[stretch, 3] gives the first step, the step after the last known value, and the stop of each run
of steps that depend on one another. `places` [node] holds each node's row of `rows`.

Backward values are logarithms. In a reducible chain they drift apart without bound, so no scale
shared by a step's nodes could hold them all.
"""

import numpy as np
from numba import njit

from bayesmc.arrays import Floats, Ints

# The known state or -1; how many nodes come before the step, and how many once the oldest state is
# dropped; 1 if the new state joins the node; where its nodes begin in `places` and in `logs`; and
# its row in the output.
VALUE, SIZE, KEPT, JOINS, PLACE, LOG, OUT = range(7)
TINY = 1e-200


@njit(cache=True, inline="always")
def _weigh(
    rows: Floats,
    row: int,
    logs: Floats,
    after: int,
    scaled: Floats,
    to: int,
    joins: int,
    out: Floats,
) -> tuple[float, float]:
    """Put P(next state and later evidence) in `out`; returns its sum and the log of its scale."""
    total = 0.0
    for s in range(len(out)):
        out[s] = rows[row, s] * scaled[to + s * joins]
        total += out[s]
    if total > TINY:
        return total, 0.0
    top = -np.inf
    for s in range(len(out)):
        out[s] = np.log(rows[row, s]) + logs[after + to + s * joins]
        top = max(top, out[s])
    total = 0.0
    for s in range(len(out)):
        out[s] = np.exp(out[s] - top) if top > -np.inf else 0.0
        total += out[s]
    return total, top


@njit(cache=True, inline="always")
def _after(steps: Ints, t: int, m: int) -> tuple[int, int, int]:
    """Where the nodes after step `t` begin in `logs`, their number, and their last radix."""
    radix = m if steps[t, JOINS] else 1
    return steps[t, LOG] + steps[t, SIZE], steps[t, KEPT] * radix, radix


@njit(cache=True)
def _backward(
    steps: Ints,
    first: int,
    stop: int,
    places: Ints,
    rows: Floats,
    logs: Floats,
    scaled: Floats,
    out: Floats,
    best: bool,
) -> float:
    """Fill `logs` for a stretch and return the log probability of its evidence.

    With `best`, `rows` are logarithms, and the best path stands in for the sum over paths.
    """
    m, evidence = rows.shape[1], 0.0
    if stop > first:
        after, n_after, _ = _after(steps, stop - 1, m)
        logs[after : after + n_after] = 0.0
    for t in range(stop - 1, first - 1, -1):
        value, joins, here = steps[t, VALUE], steps[t, JOINS], steps[t, LOG]
        after, n_after, radix = _after(steps, t, m)
        if value < 0 and not best:
            for j in range(n_after):
                scaled[j] = np.exp(logs[after + j])
        top, to = -np.inf, 0
        for i in range(steps[t, SIZE]):
            row = places[steps[t, PLACE] + i]
            if value >= 0:
                log = (rows[row, value] if best else np.log(rows[row, value])) + logs[after + to]
            elif best:
                log = -np.inf
                for s in range(m):
                    log = max(log, rows[row, s] + logs[after + to + s * joins])
            else:
                total, scale = _weigh(rows, row, logs, after, scaled, to, joins, out)
                log = np.log(total) + scale
            logs[here + i] = log
            top = max(top, log)
            to = to + radix if to + radix < n_after else 0
        if top == -np.inf:
            return top
        for i in range(steps[t, SIZE]):
            logs[here + i] -= top
        evidence += top
    return evidence


@njit(cache=True)
def evidence(steps: Ints, stretches: Ints, places: Ints, rows: Floats, logs: Floats) -> Floats:
    """The log probability [draw, stretch] of the known values; `rows` is [draw, row, to_state]."""
    result = np.empty((len(rows), len(stretches)))
    scaled, out = np.empty(steps[:, SIZE].max()), np.empty(rows.shape[2])
    for d in range(len(rows)):
        table = rows[d]
        for k in range(len(stretches)):
            first, free = stretches[k, 0], stretches[k, 1]
            result[d, k] = _backward(steps, first, free, places, table, logs, scaled, out, False)
    return result


@njit(cache=True)
def smooth(
    steps: Ints,
    stretches: Ints,
    places: Ints,
    rows: Floats,
    logs: Floats,
    weights: Floats,
    result: Floats,
) -> None:
    """Add `weights` [draw, stretch] times each unknown state's law to `result` [draw or 1, n, to]."""
    m, most = rows.shape[2], steps[:, SIZE].max()
    scaled, out, mass = np.empty(most), np.empty(m), np.empty((2, most))
    for d in range(len(rows)):
        table, laws = rows[d], result[min(d, len(result) - 1)]
        for k in range(len(stretches)):
            first, free, stop = stretches[k, 0], stretches[k, 1], stretches[k, 2]
            if weights[d, k] == 0:
                continue
            _backward(steps, first, free, places, table, logs, scaled, out, False)
            mass[first & 1, 0] = weights[d, k]
            for t in range(first, stop):
                value, joins, now = steps[t, VALUE], steps[t, JOINS], t & 1
                after, n_after, radix = _after(steps, t, m)
                for j in range(n_after):
                    mass[1 - now, j] = 0.0
                    if value < 0 and t < free:
                        scaled[j] = np.exp(logs[after + j])
                to = 0
                for i in range(steps[t, SIZE]):
                    share, row = mass[now, i], places[steps[t, PLACE] + i]
                    if value >= 0:
                        mass[1 - now, to] += share
                    elif share > 1e-300:  # Subnormal numbers would slow every later step.
                        if t < free:
                            share /= _weigh(table, row, logs, after, scaled, to, joins, out)[0]
                        for s in range(m):
                            moved = share * (out[s] if t < free else table[row, s])
                            mass[1 - now, to + s * joins] += moved
                            laws[steps[t, OUT], s] += moved
                    to = to + radix if to + radix < n_after else 0


@njit(cache=True)
def trace(
    steps: Ints, stretches: Ints, places: Ints, rows: Floats, logs: Floats, uniforms: Floats
) -> tuple[Ints, Floats]:
    """Draw the unknown states [path, n] with `uniforms` [path, n] from `rows` [row, to_state].

    With no uniforms, `rows` are logarithms and the one path is the most likely. Also returns the
    log probability [stretch] of the evidence, or of that path.
    """
    m, best = rows.shape[1], len(uniforms) == 0
    paths = np.zeros((max(1, len(uniforms)), uniforms.shape[1]), dtype=np.int32)
    scores = np.empty(len(stretches))
    scaled, out = np.empty(steps[:, SIZE].max()), np.empty(m)
    for k in range(len(stretches)):
        first, stop = stretches[k, 0], stretches[k, 2]
        scores[k] = _backward(steps, first, stop, places, rows, logs, scaled, out, best)
        for path in range(len(paths) if scores[k] > -np.inf else 0):
            node = 0
            for t in range(first, stop):
                joins, row = steps[t, JOINS], places[steps[t, PLACE] + node]
                after, _, radix = _after(steps, t, m)
                node = node % steps[t, KEPT] * radix
                if steps[t, VALUE] >= 0:
                    continue
                if best:
                    for s in range(m):
                        out[s] = rows[row, s] + logs[after + node + s * joins]
                    state = int(out.argmax())
                else:
                    for j in range(node, node + radix):
                        scaled[j] = np.exp(logs[after + j])
                    total = _weigh(rows, row, logs, after, scaled, node, joins, out)[0]
                    state, running = 0, out[0]
                    while running <= uniforms[path, steps[t, OUT]] * total and state < m - 1:
                        state += 1
                        running += out[state]
                paths[path, steps[t, OUT]] = state
                node += state * joins
    return paths, scores
