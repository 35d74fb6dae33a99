"""Compiled loops that draw sequences forward.

Each takes `codes` [position] to fill and `spans` [sequence, 3]: where each sequence begins, the
next position to fill, and where it stops. They advance the second, and bring the third forward at
the end marker. `lags` run from the oldest. `limits` are the codes of the end and start markers, the
last row of a transition matrix, and the longest duration that has rows of its own. Each group has a
number for each such duration.
"""

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.jit import jit
from bayesmc.splitmix import GOLDEN, mix

type Limits = tuple[int, int, int, int]


@jit(inline="always")
def _uniform(seed: int, t: int) -> float:
    """Number `t` of a stream, so that a position drawn again gets the same number."""
    bits = mix(np.uint64(seed) + np.uint64(t) * GOLDEN) >> np.uint64(11)
    return np.int64(bits) * 2.0**-53


@jit(inline="always")
def _pick(cumulative: Floats, row: int | np.int64, u: float) -> int:
    """A binary search without branches, which random numbers would mispredict."""
    low, n = 0, cumulative.shape[1]
    while n > 1:
        half = n >> 1
        low += half * (u >= cumulative[row, low + half - 1])
        n -= half
    return low


@jit(inline="always")
def _duration(codes: Ints, begin: int, t: int, longest: int) -> int:
    """For how many positions the state before `t` has lasted, up to the `longest`."""
    spent = 1
    while spent < longest and t - spent > begin and codes[t - spent - 1] == codes[t - 1]:
        spent += 1
    return spent


@jit()
def walk_table(
    codes: Ints,
    spans: Ints,
    group: Ints,
    lags: Ints,
    limits: Limits,
    seed: int,
    cumulative: Floats,
) -> None:
    """Draw from `cumulative` [context, to_state], which has every group and context in order."""
    end, start, last_row, longest = limits
    for span in spans:
        begin, first, stop = span
        spent = _duration(codes, begin, first, longest)
        for t in range(first, stop):
            row = np.int64(group[t] * longest + spent - 1 if len(group) else 0)
            for k in range(len(lags)):
                code = codes[t - lags[k]] if t - lags[k] >= begin else start
                row = row * (last_row + 1) + min(code, last_row)
            state = _pick(cumulative, row, _uniform(seed, t))
            codes[t] = state
            if longest > 1:
                spent = min(spent + 1, longest) if t > begin and state == codes[t - 1] else 1
            if state == end:
                span[2] = t + 1
                break
        span[1] = span[2]


@jit()
def walk_lags(
    codes: Ints, spans: Ints, lags: Ints, limits: Limits, seed: int, table: Floats, product: bool
) -> None:
    """Draw from the sum of `table` [lag, from_state, to_state], which for a `product` is logs."""
    end, start, last_row, _ = limits
    m = table.shape[2]
    total = np.empty((1, m))
    for span in spans:
        begin, first, stop = span
        for t in range(first, stop):
            total[:] = 0.0
            for k in range(len(lags)):
                row = min(codes[t - lags[k]] if t - lags[k] >= begin else start, last_row)
                for j in range(m):
                    total[0, j] += table[k, row, j]
            top, running = -np.inf, 0.0
            for j in range(m):
                top = max(top, total[0, j])
            for j in range(m):
                running += np.exp(total[0, j] - top) if product else max(total[0, j], 0.0)
                total[0, j] = running
            codes[t] = _pick(total, 0, _uniform(seed, t) * running)
            if codes[t] == end:
                span[2] = t + 1
                break
        span[1] = span[2]


@jit()
def walk_cache(
    codes: Ints,
    spans: Ints,
    group: Ints,
    lags: Ints,
    limits: Limits,
    seed: int,
    keys: Ints,
    cumulative: Floats,
    lookahead: int,
    wanted: Ints,
) -> int:
    """Draw from the rows in a cache: `keys` [slot, 1 + lag], `cumulative` [slot + 1, to_state].

    At a miss a sequence goes on for `lookahead` positions on the last row of `cumulative`, only to
    guess which contexts it will need. Those and their slots go in `wanted` [n, 1 + lag + 1], and
    their number is returned.
    """
    end, start, _, longest = limits
    n_wanted, n_slots = 0, len(keys)
    for span in spans:
        begin, first, stop = span
        guessed, spent = 0, _duration(codes, begin, first, longest)
        for t in range(first, stop):
            if n_wanted == len(wanted):
                return n_wanted
            key = wanted[n_wanted]
            key[0] = group[t] * longest + spent - 1 if len(group) else 0
            digest = np.uint64(key[0])
            for k in range(len(lags)):
                key[k + 1] = codes[t - lags[k]] if t - lags[k] >= begin else start
                digest = digest * GOLDEN + np.uint64(key[k + 1])
            slot = np.int64(mix(digest) & np.uint64(n_slots - 1))
            hit = True
            for k in range(len(lags) + 1):
                hit &= keys[slot, k] == key[k]
            if not hit:
                key[-1] = slot
                n_wanted += 1
            guessed += guessed > 0 or not hit
            codes[t] = _pick(cumulative, slot if hit else n_slots, _uniform(seed, t))
            spent = min(spent + 1, longest) if t > begin and codes[t] == codes[t - 1] else 1
            if not guessed:
                span[1] = t + 1
                if codes[t] == end:
                    span[2] = t + 1
            if codes[t] == end or guessed > lookahead:
                break
    return n_wanted
