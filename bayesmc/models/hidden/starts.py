"""Where EM begins for a hidden Markov model. Each start is a set of counts, for an M step."""

from typing import Any, NamedTuple

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints, normalised
from bayesmc.models.hidden.steps import Steps

# The share of a start's counts that is spread evenly, so that EM can still move them.
_DOUBT = 0.02
# This many partitions of the states are improved, in at most this many sweeps.
_CLIMBED, _SWEEPS = 8, 4


class Points(NamedTuple):
    """Probabilities or counts, each with a first axis for the start."""

    initial: Floats  # [hidden]
    moves: Floats  # [hidden, hidden]
    emissions: Floats  # [hidden, context, to_state]


def first_field(steps: Steps, allowed: Bools, n: int, rng: np.random.Generator) -> Points:
    """`n` starts, in turn from partitions of the states and of time, and from the plain chain."""
    k, scored = steps.n_hidden, steps.entry >= 0
    totals = np.bincount(steps.entry[scored], steps.weight[scored], steps.n_entries)
    plain, pairs = totals.reshape(-1, steps.n_to), _pairs(steps)
    emissions = np.empty((n, k, *plain.shape))
    # Regimes mostly last, but hidden states may also take turns, as in the codons of a gene.
    lasting = rng.choice([0, 3, 20], n)[:, None, None] * np.eye(k)
    moves = normalised(rng.exponential(size=(n, k, k))) + lasting
    for matrix in moves[3::4]:
        matrix[:] = rng.permutation(np.eye(k)) + 0.01 * rng.random((k, k))
    for number, start in enumerate(emissions):
        if number % 4 == 0:
            members = np.eye(k)[_partition(pairs, k, rng, _SWEEPS * (number < 4 * _CLIMBED))].T
            start[:] = plain * (members + _DOUBT * rng.random((k, 1)))[:, None]
            moves[number] = members @ pairs @ members.T + 1
        elif number % 4 == 1:
            start[:] = _by_time(steps, number == 1, rng).reshape(start.shape) + _DOUBT * plain / k
        else:
            start[:] = plain * rng.gamma(rng.choice([0.3, 1, 3]), size=start.shape)
    return Points(np.ones((n, k)), normalised(moves * allowed) * plain.sum() / k, emissions)


def _pairs(steps: Steps) -> Floats:
    """How often each state follows each [to_state, to_state]."""
    at = np.flatnonzero((steps.entry[1:] >= 0) & (steps.entry[:-1] >= 0) & (steps.pattern[1:] >= 0))
    states, m = (steps.entry % steps.n_to).astype(np.int64), steps.n_to
    return np.bincount(states[at] * m + states[at + 1], steps.weight[at], m * m).reshape(m, m)


def _partition(pairs: Floats, k: int, rng: np.random.Generator, sweeps: int) -> Ints:
    """A class for each state: at random, and then moved to where the classes best predict one
    another (Kneser and Ney 1993)."""
    from scipy.special import xlogy

    classes, each = rng.permutation(len(pairs)) % k, np.eye(k)
    for _ in range(sweeps):
        for state in rng.permutation(len(pairs)):
            others = each[classes] * (np.arange(len(pairs)) != state)[:, None]
            out, into = pairs[state] @ others, pairs[:, state] @ others
            rest = others.T @ pairs @ others
            # The counts between classes, with the state in each class in turn.
            own = out + pairs[state, state] * each
            joined = rest + each[:, :, None] * own[:, None] + into[:, None] * each[:, None]
            margins = np.hstack([joined.sum(axis=1), joined.sum(axis=2)])
            gains = xlogy(joined, joined).sum(axis=(1, 2)) - xlogy(margins, margins).sum(axis=1)
            classes[state] = gains.argmax()
    return classes


def _by_time(steps: Steps, in_order: bool, rng: np.random.Generator) -> Floats:
    """Counts [hidden, entry] of equal parts of each sequence `in_order`, or of random stretches."""
    k, scored = steps.n_hidden, steps.entry >= 0
    if in_order:
        hidden = steps.depths * k // steps.lengths.repeat(steps.lengths)
    else:
        length = int(np.exp(rng.uniform(0, np.log(len(steps) / k + 1)))) + 1
        hidden, firsts = np.full(len(steps), k), rng.integers(len(steps), size=k)
        for state, first in enumerate(firsts):
            hidden[first : first + length] = state
    cells = hidden[scored] * steps.n_entries + steps.entry[scored]
    counts = np.bincount(cells, steps.weight[scored], (k + 1) * steps.n_entries).reshape(k + 1, -1)
    return counts[:k] * (counts.sum() / k / counts[:k].sum(axis=1, keepdims=True).clip(1))


def neighbours(counts: Points, n: int, rng: np.random.Generator) -> Points:
    """`n` starts near the mode that has these expected `counts`.

    Two hidden states merge and one splits (Ueda et al. 2000). Or two trade some of their next
    states, or their rows of some contexts, which EM could do only through a valley.
    """
    field = Points(*(np.repeat(part[None], n, axis=0) for part in counts))
    k, n_contexts, n_to = counts.emissions.shape
    for number, (initial, moves, emissions) in enumerate(zip(*field, strict=True)):
        first, second = rng.choice(k, 2, replace=False)
        if number % 2:
            shape = [(n_contexts, 1), (1, n_to), (n_contexts, n_to)][rng.integers(3)]
            traded = rng.random(shape) < rng.uniform(0.05, 0.5)
            traded.flat[rng.integers(traded.size)] = True
            pair = emissions[[first, second]]
            emissions[[first, second]] = np.where(traded, pair[::-1], pair)
            continue
        split = rng.choice(np.delete(np.arange(k), second))
        shape = (n_contexts if rng.random() < 0.5 else 1, n_to)
        shares: tuple[Any, ...] = (0.5, 0.5, 0.5, rng.beta(0.3, 0.3, shape))
        for part, share in zip((initial, moves, moves.T, emissions), shares, strict=True):
            part[first] += part[second]
            part[[second, split]] = part[split] * share, part[split] * (1 - share)
        if rng.random() < 0.7:
            pair = np.ix_([second, split], [second, split])
            moves[pair] = moves[pair].sum() / 2 * np.array([[0.95, 0.05], [0.05, 0.95]])
    doubt = _DOUBT * rng.exponential(size=(n, 1, 1))
    spread = field.moves.mean(axis=2, keepdims=True) * doubt
    plain = field.emissions.mean(axis=1, keepdims=True) * doubt[..., None]
    return Points(np.ones((n, k)), field.moves + spread, field.emissions + plain)
