"""The passes of `forward_backward`, on nodes whose successors are listed.

`steps` [step, 7] has the columns named below. A link is a column of `rows`: a next state, and with
it any hidden state. Nodes that differ only in their hidden state lie together, and share their
`successors` [link]. Those are -1 where a stretch ends, which is the last place in `back`.
"""

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.chain.forward_backward import compiled
from bayesmc.jit import jit

# The first column that the step can take, and how many; its first node, how many, and how many lie
# together; its first link; and its row in the output, or -1 if its state is known.
LOW, N_LINKS, NODE, SIZE, N_HIDDEN, LINK, OUT = range(7)


@jit(inline="always")
def _first_link(steps: Ints, t: int, node: int) -> int:
    place = np.uint32(node - steps[t, NODE]) // np.uint32(steps[t, N_HIDDEN])
    return steps[t, LINK] + np.int64(place) * steps[t, N_LINKS]


@compiled
def _backward(
    steps: Ints, first: int, free: int, places: Ints, successors: Ints, rows: Floats, back: Floats
) -> float:
    """Fill `back` up to the step `free`, after which nothing is known; returns log P(evidence)."""
    log_total = 0.0
    for t in range(free - 1, first - 1, -1):
        low, n, top = steps[t, LOW], steps[t, N_LINKS], 0.0
        nodes = range(steps[t, NODE], steps[t, NODE] + steps[t, SIZE])
        for node in nodes:
            link, total = _first_link(steps, t, node), 0.0
            for k in range(n):
                later = back[successors[link + k]] if t < free - 1 else 1.0
                total += rows[places[node], low + k] * later
            back[node], top = total, max(top, total)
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
                low, n = steps[t, LOW], steps[t, N_LINKS]
                for node in range(steps[t, NODE], steps[t, NODE] + steps[t, SIZE]):
                    # Subnormal numbers would slow every later step.
                    if mass[node] < 1e-200:
                        continue
                    row, link, total = places[node], _first_link(steps, t, node), 0.0
                    for k in range(n):
                        later = back[successors[link + k]] if t < free - 1 else 1.0
                        out[k] = table[row, low + k] * later
                        total += out[k]
                    share = mass[node] / total
                    for k in range(n):
                        mass[successors[link + k]] += share * out[k]
                        if steps[t, OUT] >= 0:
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
    paths = np.zeros((len(uniforms), steps[:, OUT].max() + 1), dtype=np.int32)
    out = np.empty(rows.shape[1])
    for stretch in range(len(stretches)):
        first, free, stop = stretches[stretch, 0], stretches[stretch, 1], stretches[stretch, 2]
        _backward(steps, first, free, places, successors, rows, back)
        for path in range(len(paths)):
            node = steps[first, NODE]
            for t in range(first, stop):
                low, n, link, chosen = (
                    steps[t, LOW],
                    steps[t, N_LINKS],
                    _first_link(steps, t, node),
                    0,
                )
                for k in range(n):
                    later = back[successors[link + k]] if t < free - 1 else 1.0
                    out[k] = rows[places[node], low + k] * later
                left = out[:n].sum() * uniforms[path, t]
                for k in range(n):
                    if left >= 0 and out[k] > 0:
                        chosen, left = k, left - out[k]
                if steps[t, OUT] >= 0:
                    paths[path, steps[t, OUT]] = chosen // steps[t, N_HIDDEN]
                node = successors[link + chosen]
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
            low, n = steps[t, LOW], steps[t, N_LINKS]
            for node in range(steps[t, NODE], steps[t, NODE] + steps[t, SIZE]):
                link, ahead[node], choices[node] = _first_link(steps, t, node), -np.inf, 0
                for k in range(n):
                    score = logs[places[node], low + k] + ahead[successors[link + k]]
                    if score > ahead[node]:
                        ahead[node], choices[node] = score, k
        node = steps[first, NODE]
        scores[stretch] = ahead[node]
        for t in range(first, stop):
            if steps[t, OUT] >= 0:
                path[steps[t, OUT]] = choices[node] // steps[t, N_HIDDEN]
            node = successors[_first_link(steps, t, node) + choices[node]]
    return scores
