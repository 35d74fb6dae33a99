"""The forward-backward algorithm on a trellis: backward for the likelihood, then forward.

A node is an assignment of the unknown states that later positions depend on, numbered with the
oldest as the leading digit. `steps` [step, 7] has the columns named below, and `stretches`
[stretch, 3] gives the first step, the step after the last known value, and the stop of each run
of steps that depend on one another. `places` [node] holds each node's row of `rows`.

Backward values are scaled so that each step's largest is 1. In a reducible chain they drift apart
without bound, so one too small to hold is kept as its logarithm, which its sign gives away.
"""

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.jit import jit

# The known state or -1; how many nodes come before the step, and how many once the oldest state is
# dropped; 1 if the new state joins the node; where its nodes begin in `places` and in `back`; and
# its row in the output.
VALUE, SIZE, KEPT, JOINS, PLACE, BACK, OUT = range(7)
# Values below SMALLEST are logarithms. Beside a sum above SAFE they are lost in rounding anyway.
SMALLEST, SAFE = 1e-140, 1e-120

compiled = jit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


@jit(inline="always")
def _log(value: float) -> float:
    return np.log(value) if value > 0 else value


@jit(inline="always")
def _dot(rows: Floats, row: int, back: Floats, at: int, joins: int) -> float:
    """P(later evidence) from a node, leaving out the values that are logarithms."""
    if not joins:
        return max(back[at], 0.0)
    total = 0.0
    # Unsigned indices spare the test for negative ones, which would stop vectorisation.
    for u in range(np.uint64(rows.shape[1])):
        total += rows[np.uint64(row), u] * max(back[np.uint64(at) + u], 0.0)
    return total


@compiled
def _next_law(rows: Floats, row: int, back: Floats, at: int, joins: int, out: Floats) -> float:
    """Put P(next state | later evidence) in `out`, and return log P(later evidence)."""
    top = -np.inf
    for s in range(len(out)):
        out[s] = np.log(rows[row, s]) + _log(back[at + s * joins]) if rows[row, s] else -np.inf
        top = max(top, out[s])
    if top == -np.inf:
        return top
    total = 0.0
    for s in range(len(out)):
        out[s] = np.exp(out[s] - top)
        total += out[s]
    for s in range(len(out)):
        out[s] /= total
    return top + np.log(total)


@jit(inline="always")
def _after(steps: Ints, t: int, m: int) -> tuple[int, int, int]:
    """Where the nodes after step `t` begin in `back`, their number, and their last radix."""
    radix = m if steps[t, JOINS] else 1
    return steps[t, BACK] + steps[t, SIZE], steps[t, KEPT] * radix, radix


@compiled
def _backward(
    steps: Ints, first: int, stop: int, places: Ints, rows: Floats, back: Floats, out: Floats
) -> float:
    """Fill `back` for a stretch and return the log probability of its evidence."""
    m, log_total = rows.shape[1], 0.0
    if stop > first:
        after, n_after, _ = _after(steps, stop - 1, m)
        back[after : after + n_after] = 1.0
    for t in range(stop - 1, first - 1, -1):
        value, joins, here, nodes = (
            steps[t, VALUE],
            steps[t, JOINS],
            steps[t, BACK],
            steps[t, PLACE],
        )
        after, n_after, radix = _after(steps, t, m)
        top, to = -np.inf, 0
        for i in range(steps[t, SIZE]):
            row, at = places[nodes + i], after + to
            chance = rows[row, value] * back[at] if value >= 0 else _dot(rows, row, back, at, joins)
            if not chance > SAFE:
                if value >= 0:
                    chance = np.log(rows[row, value]) + _log(back[at])
                else:
                    chance = _next_law(rows, row, back, at, joins, out)
            back[here + i] = chance
            top = max(top, chance)
            to = to + radix if to + radix < n_after else 0
        if top == -np.inf:
            return top
        log_top, scale = _log(top), 1 / top
        for i in range(here, after):
            if back[i] > 0:
                back[i] *= scale
            else:
                back[i] -= log_top
                if back[i] > np.log(SMALLEST):
                    back[i] = np.exp(back[i])
        log_total += log_top
    return log_total


@compiled
def log_likelihood(
    steps: Ints, stretches: Ints, places: Ints, rows: Floats, back: Floats
) -> Floats:
    """The log probability [draw, stretch] of the known values; `rows` is [draw, row, to_state]."""
    result, out = np.empty((len(rows), len(stretches))), np.empty(rows.shape[2])
    for d in range(len(rows)):
        table = rows[d]
        for k in range(len(stretches)):
            first, free = stretches[k, 0], stretches[k, 1]
            result[d, k] = _backward(steps, first, free, places, table, back, out)
    return result


@compiled
def smooth(
    steps: Ints,
    stretches: Ints,
    places: Ints,
    rows: Floats,
    back: Floats,
    weights: Floats,
    result: Floats,
) -> None:
    """Add the unknown states' marginals, times `weights` [draw, stretch], to `result`.

    That is [draw or 1, n, to_state].
    """
    m = rows.shape[2]
    out, mass = np.empty(m), np.empty((2, max(m, steps[:, SIZE].max())))
    for d in range(len(rows)):
        table, marginals = rows[d], result[min(d, len(result) - 1)]
        for k in range(len(stretches)):
            first, free, stop = stretches[k, 0], stretches[k, 1], stretches[k, 2]
            if weights[d, k] == 0:
                continue
            _backward(steps, first, free, places, table, back, out)
            mass[first & 1, 0] = weights[d, k]
            for t in range(first, stop):
                value, joins, now, new = steps[t, VALUE], steps[t, JOINS], t & 1, 1 - (t & 1)
                after, n_after, radix = _after(steps, t, m)
                for j in range(n_after):
                    mass[new, j] = 0.0
                to = 0
                for i in range(steps[t, SIZE]):
                    share, row, at = mass[now, i], places[steps[t, PLACE] + i], after + to
                    base, total = np.uint64(to), 1.0
                    if value < 0 and t < free:
                        total = _dot(table, row, back, at, joins)
                    if value >= 0:
                        mass[new, to] += share
                    elif not joins:  # The stretch ends here.
                        for s in range(m):
                            marginals[steps[t, OUT], s] += share * table[row, s]
                    elif share < SMALLEST:  # Subnormal numbers would slow every later step.
                        pass
                    elif t >= free:
                        for u in range(np.uint64(m)):
                            mass[new, base + u] += share * table[np.uint64(row), u]
                    elif total > SAFE:
                        share /= total
                        for u in range(np.uint64(m)):
                            later = max(back[np.uint64(at) + u], 0.0)
                            mass[new, base + u] += share * table[np.uint64(row), u] * later
                    else:
                        _next_law(table, row, back, at, joins, out)
                        for s in range(m):
                            mass[new, to + s] += share * out[s]
                    to = to + radix if to + radix < n_after else 0
                for j in range(0, n_after * joins, m):
                    for s in range(m):
                        marginals[steps[t, OUT], s] += mass[new, j + s]


@compiled
def sample(
    steps: Ints, stretches: Ints, places: Ints, rows: Floats, back: Floats, uniforms: Floats
) -> Ints:
    """Draw the unknown states [path, n] with `uniforms` [path, n] from `rows` [row, to_state]."""
    m = rows.shape[1]
    paths, out = np.zeros(uniforms.shape, dtype=np.int32), np.empty(m)
    for k in range(len(stretches)):
        first, stop = stretches[k, 0], stretches[k, 2]
        _backward(steps, first, stop, places, rows, back, out)
        for path in range(len(paths)):
            node = 0
            for t in range(first, stop):
                joins, row = steps[t, JOINS], places[steps[t, PLACE] + node]
                after, _, radix = _after(steps, t, m)
                node = node % steps[t, KEPT] * radix
                if steps[t, VALUE] < 0:
                    _next_law(rows, row, back, after + node, joins, out)
                    state, left = 0, uniforms[path, steps[t, OUT]]
                    for s in range(m):
                        if left >= 0 and out[s] > 0:
                            state, left = s, left - out[s]
                    paths[path, steps[t, OUT]] = state
                    node += state * joins
    return paths


@jit(nogil=True)
def viterbi(
    steps: Ints, stretches: Ints, places: Ints, logs: Floats, choices: Ints, path: Ints
) -> Floats:
    """Put the most likely unknown states in `path` [n], given log rows `logs` [row, to_state].

    `choices` is room like `back`. Returns the log probability [stretch] of each part of the path.
    """
    m = logs.shape[1]
    scores, ahead = np.empty(len(stretches)), np.empty((2, steps[:, SIZE].max()))
    for k in range(len(stretches)):
        first, stop = stretches[k, 0], stretches[k, 2]
        ahead[stop & 1, 0] = 0.0
        for t in range(stop - 1, first - 1, -1):
            value, joins, to = steps[t, VALUE], steps[t, JOINS], 0
            _, n_after, radix = _after(steps, t, m)
            for i in range(steps[t, SIZE]):
                row, top, choice = places[steps[t, PLACE] + i], -np.inf, 0
                for s in range(max(value, 0), m if value < 0 else value + 1):
                    score = logs[row, s] + ahead[1 - (t & 1), to + s * joins]
                    if score > top:
                        top, choice = score, s
                ahead[t & 1, i], choices[steps[t, BACK] + i] = top, choice
                to = to + radix if to + radix < n_after else 0
        scores[k], node = ahead[first & 1, 0], 0
        for t in range(first, stop):
            choice = choices[steps[t, BACK] + node]
            node = node % steps[t, KEPT] * _after(steps, t, m)[2] + choice * steps[t, JOINS]
            if steps[t, VALUE] < 0:
                path[steps[t, OUT]] = choice
    return scores
