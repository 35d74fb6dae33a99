"""Draw sequences forward, at any order, without listing the contexts."""

from collections.abc import Iterator
from math import inf

import numpy as np

from bayesmc.arrays import BLOCK, Floats, Ints, blocks, code_type, normalised, ranges
from bayesmc.chain import walks
from bayesmc.chain.evidence import Evidence, check_length, check_positions
from bayesmc.chain.hidden_trellis import next_hidden
from bayesmc.data.packing import distinct_rows

MAX_TABLE = 2**26
# Fetching rows costs about as much per call as this many more probabilities in one call.
CALL_COST = 2**10


def cumulative_probs(rows: Floats) -> Floats:
    """Running sums along the last axis that finish at exactly 1."""
    sums = np.cumsum(rows, axis=-1)
    return sums / sums[..., -1:]


def draw_states(rows: Floats, rng: np.random.Generator, n: int | None = None) -> Ints:
    """A state from each of `rows` [n or 1, state]."""
    return (rng.random((n or len(rows), 1)) >= cumulative_probs(rows)).sum(axis=1)


def choose_members(weights: Floats, n: int, rng: np.random.Generator) -> Ints:
    """`n` flat indices into `weights` [draw, component], in proportion to them."""
    return rng.choice(weights.size, n, p=normalised(weights.ravel()))


def by_member(members: Ints, n_components: int) -> Iterator[tuple[Ints, int, Ints]]:
    """Each draw (as an array of one) and component in `members` [sequence], and its sequences."""
    order = np.argsort(members, kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(members[order])) + 1):
        draw, component = divmod(int(members[chosen[0]]), n_components)
        yield np.array([draw]), component, chosen


def simulate(
    heads: Evidence, held: Ints, lengths: Ints, members: Ints, rng: np.random.Generator
) -> Evidence:
    """Continue `heads` to `lengths` or the end marker, under `members`; all are [sequence].

    The first `held` positions of each sequence are known, except any in its opening, and the
    rest are unknown.
    """
    running = np.arange(len(heads))
    if not heads.dynamics.space.end:
        check_length(int(lengths.sum()))
        evidence = heads.cut(running, lengths)
        _fill(evidence, held, members, rng)
        return evidence

    # Most sequences end long before their limit, so room is made a stage at a time.
    so_far, room, parts = heads.codes[ranges(heads.offsets[:-1], held)], 16, []
    final = np.zeros(len(heads), dtype=np.int64)
    while len(running):
        wanted = np.minimum(held + room, lengths[running])
        check_length(int(wanted.sum()))
        evidence = heads.cut(running, wanted)
        begins = evidence.offsets[:-1]
        evidence.codes[ranges(begins, held)] = so_far
        stops = _fill(evidence, held, members[running], rng)
        final[running] = stops - begins
        done = (evidence.codes[stops - 1] == heads.dynamics.end_code) | (wanted == lengths[running])
        parts.append((running[done], evidence.codes[ranges(begins[done], (stops - begins)[done])]))
        running, held, room = running[~done], wanted[~done], room * 3
        so_far = evidence.codes[ranges(begins[~done], held)]
    whole = heads.cut(np.arange(len(heads)), final)
    for chosen, codes in parts:
        whole.codes[ranges(whole.offsets[chosen], final[chosen])] = codes
    return whole


def _fill(evidence: Evidence, held: Ints, members: Ints, rng: np.random.Generator) -> Ints:
    """Draw the unknown codes in place; returns where each sequence stops [sequence].

    Only the first `held` [sequence] positions of a sequence may be known.
    """
    dynamics, begins = evidence.dynamics, evidence.offsets[:-1]
    check_positions(dynamics, evidence.groups)
    stops = evidence.offsets[1:].copy()
    _open(evidence, stops, rng)
    firsts = begins + np.maximum(held, dynamics.n_opening)
    heads = ranges(begins, np.minimum(firsts, stops) - begins)
    unknown, ends = (heads[evidence.codes[heads] == code] for code in (-1, dynamics.end_code))
    np.minimum.at(firsts, np.searchsorted(begins, unknown, "right") - 1, unknown)
    np.minimum.at(stops, np.searchsorted(begins, ends, "right") - 1, ends + 1)
    spans = np.column_stack([begins, np.minimum(firsts, stops), stops])
    walker = _Walker(evidence, int(rng.integers(2**63)))
    for draw, component, chosen in by_member(members, dynamics.n_components):
        if dynamics.n_hidden > 1:
            walker.draw_hidden(evidence, chosen, spans[chosen], draw, rng)
        spans[chosen] = walker.walk(spans[chosen], draw, component)
    return spans[:, 2]


def _open(evidence: Evidence, stops: Ints, rng: np.random.Generator) -> None:
    """Draw the unknown opening states in place. Their law is the same in every draw."""
    dynamics, begins = evidence.dynamics, evidence.offsets[:-1]
    known = np.flatnonzero(evidence.codes >= 0)
    last_known = np.append(-1, known)[np.searchsorted(known, stops)]
    for depth in range(min(dynamics.n_opening, int(evidence.lengths.max()))):
        long_enough = np.flatnonzero(begins + depth < stops)
        unknown = long_enough[evidence.codes[begins[long_enough] + depth] < 0]
        for part in blocks(len(unknown), dynamics.space.n_to + depth):
            at = begins[unknown[part]]
            prefixes, place = distinct_rows(
                np.hstack(
                    [evidence.groups[at + depth], evidence.codes[at[:, None] + np.arange(depth)]]
                )
            )
            law = dynamics.opening(prefixes, slice(1))[0][place]
            # A sequence does not end in a gap that known states follow.
            law[at + depth < last_known[unknown[part]], dynamics.end_code :] = 0
            evidence.codes[at + depth] = draw_states(law, rng)
        ended = long_enough[evidence.codes[begins[long_enough] + depth] == dynamics.end_code]
        stops[ended] = begins[ended] + depth + 1


def hidden_paths(
    spans: Ints, laws: Floats, pattern: Ints, moves: Floats, rng: np.random.Generator, out: Ints
) -> Ints:
    """Draw hidden states into `out` [position], along the `spans` of `walks`.

    The first of each follows `laws` [sequence or 1, hidden], and the others the `moves` [pattern,
    hidden, hidden] of their `pattern` [position].
    """
    k, spans = laws.shape[1], spans.copy()
    out[spans[:, 1]] = draw_states(laws, rng, len(spans))
    spans[:, 1] += 1
    sums, seed = cumulative_probs(moves).reshape(-1, k), int(rng.integers(2**63))
    walks.walk_table(
        out,
        spans,
        pattern.astype(np.int64, copy=False),
        np.array([1]),
        (k, 0, k - 1, 1),
        seed,
        sums,
    )
    return out


class _Walker:
    """Draws states by the cheapest means: a table of all rows, a table per lag, or a cache.

    Hidden states are drawn first, and then stand in for the groups.
    """

    def __init__(self, evidence: Evidence, seed: int) -> None:
        self.dynamics = dynamics = evidence.dynamics
        self.codes, self.seed = evidence.codes, seed
        self.levels, self.group = np.zeros((1, 0), np.int64), np.zeros(0, np.int64)
        if dynamics.groupings:
            groups = evidence.groups
            if dynamics.duration is not None:  # The walk counts it.
                groups = groups * (np.arange(groups.shape[1]) != dynamics.duration)
            self.levels, self.group = distinct_rows(groups)
            if dynamics.position is not None:
                # Openings need no row of their position, and a chain need not have one.
                column = self.levels[:, dynamics.position]
                column[:] = column.clip(min(dynamics.n_opening, (dynamics.n_positions or inf) - 1))
        self.lags = np.array(dynamics.lags[::-1], dtype=np.int64)
        space = dynamics.space
        self.limits = (
            dynamics.end_code,
            len(space) - 1,
            space.n_from - 1,
            dynamics.longest_duration,
        )
        self.n_groups = len(self.levels) * dynamics.longest_duration
        if dynamics.n_hidden > 1:
            self.pattern, self.group = self.group, np.zeros(len(self.codes), np.int64)
            self.n_groups = dynamics.n_hidden
        self.table_size = self.n_groups * space.n_from ** len(self.lags) * space.n_to

    def draw_hidden(
        self, evidence: Evidence, chosen: Ints, spans: Ints, draw: Ints, rng: np.random.Generator
    ) -> None:
        """For the `spans` of the `chosen` sequences, given the states that they already hold."""
        chosen, spans = (part[spans[:, 1] < spans[:, 2]] for part in (chosen, spans))
        held, laws = spans[:, 1] - spans[:, 0], self.dynamics.hidden_initial(draw)
        if (held > self.dynamics.n_opening).any():
            laws = next_hidden(evidence.cut(chosen, held + 1), draw)[0]
        moves = self.dynamics.hidden_moves(self.levels, draw)[0]
        hidden_paths(spans, laws, self.pattern, moves, rng, self.group)

    def walk(self, spans: Ints, draw: Ints, component: int) -> Ints:
        steps = int((spans[:, 2] - spans[:, 1]).sum())
        if not steps:
            return spans
        per_lag = self.dynamics.lag_terms(draw) if self.table_size > steps else None
        common = self.lags, self.limits, self.seed
        if per_lag is not None:
            combine, table = per_lag
            oldest_first = np.ascontiguousarray(table[0, ::-1], dtype=float)
            walks.walk_lags(self.codes, spans, *common, oldest_first, combine == "product")
        elif self.table_size <= min(MAX_TABLE, CALL_COST * steps // len(spans) + 16 * steps):
            sums = self._sums(self._every_key(), draw, component)
            walks.walk_table(self.codes, spans, self.group, *common, sums)
        else:
            self._walk_cached(spans, steps, draw, component)
        return spans

    def _every_key(self) -> Ints:
        space = self.dynamics.space
        sizes = [self.n_groups] + [space.n_from] * len(self.lags)
        keys = np.empty((self.table_size // space.n_to, len(sizes)), code_type(max(sizes) + 1), "F")
        repeats = len(keys)
        for column, size in enumerate(sizes):
            values = np.arange(size)
            if column and space.start:
                values[-1] = len(space) - 1
            repeats //= size
            keys[:, column].reshape(-1, size, repeats)[:] = values[:, None]
        return keys

    def _sums(self, keys: Ints, draw: Ints, component: int) -> Floats:
        """Cumulative rows [n, to_state] for `keys` [n, 1 + lag]: a group's number, then states."""
        sums = np.empty((len(keys), self.dynamics.space.n_to))
        for part in blocks(len(keys), sums.shape[1] + keys.shape[1], 4 * BLOCK):
            if self.dynamics.n_hidden > 1:
                sums[part] = cumulative_probs(self._emissions(keys[part], draw))
                continue
            level, spent = np.divmod(keys[part, 0], self.dynamics.longest_duration)
            contexts = np.column_stack([self.levels[level], keys[part, 1:]])
            if self.dynamics.duration is not None:
                contexts = contexts.astype(np.int64)
                contexts[:, self.dynamics.duration] = spent + 1
            sums[part] = cumulative_probs(
                self.dynamics.transition_probs(contexts, draw, component)[0]
            )
        return sums

    def _emissions(self, keys: Ints, draw: Ints) -> Floats:
        contexts = np.column_stack([self.levels[np.zeros(len(keys), int)], keys[:, 1:]])
        rows = np.empty((len(keys), self.dynamics.space.n_to))
        for state in np.unique(keys[:, 0]):
            own = keys[:, 0] == state
            rows[own] = self.dynamics.transition_probs(contexts[own], draw, int(state))[0]
        return rows

    def _walk_cached(self, spans: Ints, steps: int, draw: Ints, component: int) -> None:
        n_to, n_keys = self.dynamics.space.n_to, 1 + len(self.lags)
        n_slots = 2 ** min(8 * steps + 256, MAX_TABLE // 4 // (n_to + n_keys)).bit_length()
        keys = np.full((n_slots, n_keys), -1, dtype=np.int32)
        sums = np.empty((n_slots + 1, n_to))
        sums[-1] = cumulative_probs(np.ones(n_to))
        wanted = np.empty((min(steps + 1, n_slots // 8 + 1, 2**16), n_keys + 1), dtype=np.int32)
        common = self.group, self.lags, self.limits, self.seed, keys, sums
        lookahead, running = 8, np.arange(len(spans))
        while len(running):
            batch, running = running[: len(wanted)], running[len(wanted) :]
            live, before = spans[batch], spans[batch, 1]
            n = walks.walk_cache(self.codes, live, *common, lookahead, wanted)
            spans[batch] = live
            running = np.concatenate([batch[live[:, 1] < live[:, 2]], running])
            # Of two contexts that share a slot the first takes it, so that someone moves on.
            slots, first = np.unique(wanted[:n, -1], return_index=True)
            if n:
                keys[slots] = wanted[first, :-1]
                sums[slots] = self._sums(keys[slots], draw, component)
                sums[-1] = sums[wanted[n - 1, -1]]
            lookahead = 2 * int((live[:, 1] - before).mean()) + 8 // len(batch)
