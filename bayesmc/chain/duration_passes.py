"""The passes of `forward_backward`, on nodes whose successors are listed.

`steps` [step, 5] has the columns named below. A node has one link if its step's state is known, and
otherwise one for each state. `successors` [link] holds the node that each leads to, and -1 where
its stretch ends, which is the last place in `back`.
"""

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.chain.forward_backward import compiled
from bayesmc.jit import jit

# The known state or -1; the step's first node, and how many; its first link; its row in the output.
VALUE, NODE, SIZE, LINK, OUT = range(5)


@jit(inline="always")
def _states(steps: Ints, t: int, n_states: int) -> tuple[int, int]:
    """The first state that step `t` can take, and how many it can."""
    return (0, n_states) if steps[t, VALUE] < 0 else (steps[t, VALUE], 1)


@compiled
def _backward(
    steps: Ints, first: int, free: int, places: Ints, successors: Ints, rows: Floats, back: Floats
) -> float:
    """Fill `back` up to the step `free`, after which nothing is known; returns log P(evidence)."""
    log_total = 0.0
    for t in range(free - 1, first - 1, -1):
        (low, n), link, top = _states(steps, t, rows.shape[1]), steps[t, LINK], 0.0
        nodes = range(steps[t, NODE], steps[t, NODE] + steps[t, SIZE])
        for node in nodes:
            total = 0.0
            for k in range(n):
                later = back[successors[link + k]] if t < free - 1 else 1.0
                total += rows[places[node], low + k] * later
            back[node], top, link = total, max(top, total), link + n
        if not top:
            return -np.inf
        for node in nodes:
            back[node] /= top
        log_total += np.log(top)
    return log_total


@compiled
def log_likelihood(
    steps: Ints, stretches: Ints, places: Ints, successors: Ints, rows: Floats, back: Floats
) -> Floats:
    result = np.empty((len(rows), len(stretches)))
    for d in range(len(rows)):
        for k in range(len(stretches)):
            first, free = stretches[k, 0], stretches[k, 1]
            result[d, k] = _backward(steps, first, free, places, successors, rows[d], back)
    return result


@compiled
def smooth(
    steps: Ints,
    stretches: Ints,
    places: Ints,
    successors: Ints,
    rows: Floats,
    back: Floats,
    weights: Floats,
    result: Floats,
) -> None:
    out, mass = np.empty(rows.shape[2]), np.empty(len(places) + 1)
    for d in range(len(rows)):
        table, marginals = rows[d], result[min(d, len(result) - 1)]
        mass[:] = 0.0
        for stretch in range(len(stretches)):
            first, free, stop = stretches[stretch, 0], stretches[stretch, 1], stretches[stretch, 2]
            if not weights[d, stretch]:
                continue
            _backward(steps, first, free, places, successors, table, back)
            mass[steps[first, NODE]] = weights[d, stretch]
            for t in range(first, stop):
                low, n = _states(steps, t, len(out))
                for i in range(steps[t, SIZE]):
                    node, link = steps[t, NODE] + i, steps[t, LINK] + i * n
                    # Subnormal numbers would slow every later step.
                    if mass[node] < 1e-200:
                        continue
                    row, total = places[node], 0.0
                    for k in range(n):
                        later = back[successors[link + k]] if t < free - 1 else 1.0
                        out[k] = table[row, low + k] * later
                        total += out[k]
                    share = mass[node] / total
                    for k in range(n):
                        mass[successors[link + k]] += share * out[k]
                        if steps[t, VALUE] < 0:
                            marginals[steps[t, OUT], k] += share * out[k]


@compiled
def sample(
    steps: Ints,
    stretches: Ints,
    places: Ints,
    successors: Ints,
    rows: Floats,
    back: Floats,
    uniforms: Floats,
) -> Ints:
    paths, out = np.zeros(uniforms.shape, dtype=np.int32), np.empty(rows.shape[1])
    for stretch in range(len(stretches)):
        first, free, stop = stretches[stretch, 0], stretches[stretch, 1], stretches[stretch, 2]
        _backward(steps, first, free, places, successors, rows, back)
        for path in range(len(paths)):
            node = steps[first, NODE]
            for t in range(first, stop):
                n, state = _states(steps, t, len(out))[1], 0
                link = steps[t, LINK] + (node - steps[t, NODE]) * n
                if steps[t, VALUE] < 0:
                    for k in range(n):
                        later = back[successors[link + k]] if t < free - 1 else 1.0
                        out[k] = rows[places[node], k] * later
                    left = out.sum() * uniforms[path, steps[t, OUT]]
                    for k in range(n):
                        if left >= 0 and out[k] > 0:
                            state, left = k, left - out[k]
                    paths[path, steps[t, OUT]] = state
                node = successors[link + state]
    return paths


@jit(nogil=True)
def viterbi(
    steps: Ints,
    stretches: Ints,
    places: Ints,
    successors: Ints,
    logs: Floats,
    choices: Ints,
    path: Ints,
) -> Floats:
    scores, ahead = np.empty(len(stretches)), np.zeros(len(places) + 1)
    for stretch in range(len(stretches)):
        first, stop = stretches[stretch, 0], stretches[stretch, 2]
        for t in range(stop - 1, first - 1, -1):
            low, n = _states(steps, t, logs.shape[1])
            for i in range(steps[t, SIZE]):
                node, link = steps[t, NODE] + i, steps[t, LINK] + i * n
                ahead[node], choices[node] = -np.inf, 0
                for k in range(n):
                    score = logs[places[node], low + k] + ahead[successors[link + k]]
                    if score > ahead[node]:
                        ahead[node], choices[node] = score, k
        node = steps[first, NODE]
        scores[stretch] = ahead[node]
        for t in range(first, stop):
            n = _states(steps, t, logs.shape[1])[1]
            if steps[t, VALUE] < 0:
                path[steps[t, OUT]] = choices[node]
            node = successors[steps[t, LINK] + (node - steps[t, NODE]) * n + choices[node]]
    return scores
