"""The filter, the smoother and Viterbi's algorithm, over states that are hidden or missing.

Sequences lie end to end, and every probability is an entry of one `table`. A node is what is not
known before a step, and its links lead to the nodes after it.

Under a hidden chain, a node is a hidden state. It moves by the matrix that begins at the row `move`
[step], and the known state is emitted with the probabilities in the row `emission` [step]. A
sequence opens with a matrix whose rows are all the initial law, and a state that is not scored has
a row of ones.

Across gaps nothing is emitted, and a node is the missing states of a context, with the oldest as
the leading digit. Its row is in `places` [node], where those of a step begin at `move`. `shapes`
[step, 4] has the columns named below.
"""

from typing import Any

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.jit import jit

# How many nodes come before a step, and how many once the oldest state is dropped; how many links
# each has; and its state, or -1 if that is missing.
SIZE, KEPT, LINKS, STATE = range(4)
# Forward values are scaled up only once their sum is below this, which saves most divisions.
_SMALL = 1e-40
# The backward value of a hidden state that has been ruled out is kept finite.
_LARGE = 1e200

# Unsigned indices spare the test for negative ones.
_unsigned: Any = np.uint64
compiled = jit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})


# An argument that is None is settled when a loop is compiled, so these cost nothing.


@compiled
def _shape(shapes: Ints | None, t: int, k: int) -> tuple[int, int, int]:
    if shapes is None:
        return k, _unsigned(1), k
    return _unsigned(shapes[t, SIZE]), _unsigned(shapes[t, KEPT]), _unsigned(shapes[t, LINKS])


@compiled
def _first_link(places: Ints | None, shapes: Any, t: int, node: int, k: int) -> int:
    """Its place in the flat table, which has `k` columns."""
    if places is None:
        return node * k
    return _unsigned(places[node]) * k + _unsigned(max(shapes[t, STATE], 0))


@compiled
def _first_emission(emission: Ints | None, t: int, k: int) -> int:
    if emission is None:
        return _unsigned(0)
    return _unsigned(emission[t]) * k


@compiled
def _emitted(flat: Floats, emission: Ints | None, at: int) -> float:
    if emission is None:
        return 1.0
    return flat[at]


@jit(inline="always")
def _forward(
    flat: Floats,
    emission: Any,
    move: Ints,
    places: Any,
    shapes: Any,
    t: int,
    k: int,
    law: Floats,
    out: Floats,
) -> tuple[int, float]:
    """Carry the `law` of the nodes through step `t`. Returns how many follow, and their sum."""
    (size, kept, n_links), nodes = _shape(shapes, t, k), _unsigned(move[t])
    row, total = _first_emission(emission, t, k), 0.0
    for rest in range(kept):
        for link in range(n_links):
            mass = 0.0
            for oldest in range(size // kept):
                node = oldest * kept + rest
                mass += law[node] * flat[_first_link(places, shapes, t, nodes + node, k) + link]
            mass *= _emitted(flat, emission, row + link)
            out[rest * n_links + link] = mass
            total += mass
    return kept * n_links, total


@compiled
def filtered(
    tables: Floats,
    emission: Ints | None,
    move: Ints,
    places: Ints | None,
    shapes: Ints | None,
    laws: Floats,
    ahead: Floats,
) -> Floats:
    """P(state | earlier states) [draw, step], under each of `tables` [draw, row, column].

    `laws` [draw, node] are carried from the step before the first to the last. Unless it is
    empty, `ahead` [draw, step, hidden] is given P(hidden state | earlier states).
    """
    k = _unsigned(tables.shape[2])
    probs, onward = np.empty((len(tables), len(move))), np.empty(laws.shape[1])
    for d in range(len(tables)):
        flat, law = tables[d].reshape(-1), laws[d]
        for t in range(_unsigned(len(move))):
            if ahead.size:
                _forward(flat, None, move, places, shapes, t, k, law, ahead[d, t])
            n_after, total = _forward(flat, emission, move, places, shapes, t, k, law, onward)
            probs[d, t] = total
            if shapes is not None and shapes[t, STATE] < 0:
                total = 1.0  # That the sequence did not end here is part of the next term.
            for j in range(n_after):
                # After an impossible state, later ones are scored as if nothing were known.
                law[j] = onward[j] / total if total else 1 / n_after
    return probs


@compiled
def smooth(
    columns: Any,
    table: Floats,
    emission: Ints | None,
    move: Ints,
    places: Ints | None,
    shapes: Ints | None,
    weight: Floats,
    work: Floats,
    out: Floats,
) -> float:
    """Σ `weight` × log P(state | earlier states). Its slope in each log of `table` goes in `out`.

    Those slopes are the expected counts. `work` has room for the nodes after each step and for one
    number more, and is left with `weight` times P(node | all states). Only the length of `columns`
    is read: as a tuple, it has the loops compiled for a table of that width.
    """
    k, n, one = _unsigned(len(columns)), _unsigned(len(move)), _unsigned(1)
    flat, values, slopes = table.reshape(-1), work.reshape(-1), out.reshape(-1)
    most = k if shapes is None else _unsigned(shapes[:, SIZE].max())
    opening = 1.0 / _shape(shapes, 0, k)[0]
    law, onward, at, log_total = np.full(most, opening), np.empty(most), _unsigned(0), 0.0
    for t in range(n):
        n_after, total = _forward(flat, emission, move, places, shapes, t, k, law, onward)
        scale = 1.0
        if total < _SMALL or t + one == n or weight[t + one] != weight[t]:
            if not total > 1e-300:
                out[:] = 0.0
                return -np.inf
            scale, log_total = 1 / total, log_total + weight[t] * np.log(total)
            for j in range(n_after):
                onward[j] *= scale
        for j in range(n_after):
            law[j] = values[at + j] = onward[j]
        values[at + n_after] = scale
        at += n_after + one

    back, later, slopes[:] = np.zeros(most), 0.0, 0.0
    for step in range(n):
        t = n - one - step
        size, kept, n_links = _shape(shapes, t, k)
        n_after, change, later = kept * n_links, weight[t] - later, weight[t]
        row, scale = _first_emission(emission, t, k), values[at - one]
        at -= n_after + one
        for j in range(n_after):
            value = back[j] + change
            onward[j] = value * _emitted(flat, emission, row + j) * scale
            values[at + j] *= value
            if emission is not None:
                slopes[row + j] += values[at + j]
        nodes, to = _unsigned(move[t]), _unsigned(0)
        for node in range(size):
            first = _first_link(places, shapes, t, nodes + node, k)
            before, total = values[at - size - one + node] if t else opening, 0.0
            for link in range(n_links):
                flow = flat[first + link] * onward[to + link]
                slopes[first + link] += before * flow
                total += flow
            back[node] = min(total, _LARGE)
            to = to + n_links if to + n_links < n_after else _unsigned(0)
    return log_total


@compiled
def smooth_each(
    hidden: Any, tables: Floats, emission: Ints, move: Ints, weight: Floats, work: Floats
) -> tuple[Floats, Floats]:
    """The log-likelihood [table] and the expected counts [table, row, hidden] of each."""
    totals, counts = np.empty(len(tables)), np.empty(tables.shape)
    for d in range(len(tables)):
        totals[d] = smooth(hidden, tables[d], emission, move, None, None, weight, work, counts[d])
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
