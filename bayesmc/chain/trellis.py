"""The unknown states of some evidence, laid out for the forward-backward algorithm.

Only unknown states are enumerated, so a short gap is cheap at any order, and steps that see the
same known states share their rows.
"""

from functools import cached_property, partial
from math import log10
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bayesmc.arrays import DrawIndex, Floats, Ints, blocks, log
from bayesmc.chain import forward_backward
from bayesmc.chain.evidence import Evidence, RowTable
from bayesmc.chain.graph import MAX_WORK
from bayesmc.data.packing import distinct_rows, every_filling
from bayesmc.errors import InputError, TooLarge
from bayesmc.parallel import over_draws

MAX_NODES = 2**22
MAX_CELLS = 2**26
MAX_HELD = 2**27


class Trellis:
    """Sums over the unknown states of `evidence`.

    The first `taken` [sequence] positions of each sequence are known, and count as certain.
    """

    passes: Any = forward_backward

    def __init__(self, evidence: Evidence, taken: Ints) -> None:
        self.evidence, self.dynamics = evidence, evidence.dynamics
        unknown = evidence.codes < 0
        self.gaps = np.flatnonzero(unknown)
        width = self._width()
        pending = evidence.unknown_before(width)
        involved = unknown | (pending > 0)
        self.certain = np.flatnonzero(~involved & (evidence.depths >= taken[evidence.owners]))
        at = np.flatnonzero(involved)
        pending, unknown = pending[at], unknown[at]

        places, first_nodes = self._nodes(at, pending, width)
        self.places = places.astype(np.int32)
        m = self.dynamics.space.n_to
        sizes = m**pending
        self._set_stretches(at, np.flatnonzero(pending == 0))
        firsts, _, stops = self.stretches.T
        joins = unknown.copy()
        joins[stops - 1] = False
        kept = np.roll(sizes, -1) // np.where(joins, m, 1)
        held = np.cumsum(sizes) - sizes
        held -= np.repeat(held[firsts], stops - firsts)
        self.steps: Ints = np.column_stack(
            [
                evidence.codes[at],
                sizes,
                kept,
                joins,
                first_nodes,
                held,
                np.searchsorted(self.gaps, at),
            ]
        )

    def _set_stretches(self, at: Ints, firsts: Ints) -> None:
        """The steps at the positions `at` fall into stretches, which begin at `firsts`."""
        evidence, stops = self.evidence, np.append(firsts[1:], len(at))[: len(firsts)]
        after_known = np.maximum.accumulate(np.arange(1, len(at) + 1) * (evidence.codes[at] >= 0))
        self.stretches: Ints = np.column_stack(
            [firsts, np.maximum(after_known[stops - 1], firsts), stops]
        )
        self.owners = evidence.owners[at[firsts]]

    def _width(self) -> int:
        """The longest lag through which an unknown state bears on a later position."""
        dynamics, evidence = self.dynamics, self.evidence
        reach = int((evidence.lengths - 1 - evidence.known_heads).max(initial=0))
        width = max((lag for lag in dynamics.lags if lag <= reach), default=int(dynamics.space.end))
        opens_unknown = (
            evidence.known_heads < np.minimum(evidence.lengths, dynamics.n_opening)
        ).any()
        return max(width, min(reach, dynamics.order - 1)) if opens_unknown else width

    def _nodes(self, at: Ints, pending: Ints, width: int) -> tuple[Ints, Ints]:
        """The row of every node [node], and the first node of each step [step]."""
        dynamics, evidence = self.dynamics, self.evidence
        m, span = dynamics.space.n_to, max(dynamics.order, dynamics.n_opening, width)
        most = int(pending.max(initial=0))
        self._check_nodes(m**most, most, span)
        windows = evidence.windows(at, span)
        # An unknown state is marked with a code of its own. One that no longer bears on anything
        # may as well be state 0.
        blank = len(dynamics.space)
        for lag in range(1, span + 1):
            column = windows[:, -lag]
            column[(column < 0) & (evidence.depths[at] >= lag)] = blank if lag <= width else 0
        n_groups = len(dynamics.groupings)
        patterns, kind = distinct_rows(
            np.hstack([evidence.groups[at], windows]) if n_groups else windows
        )
        sizes = m ** (patterns[:, n_groups:] == blank).sum(axis=1)
        self._check_nodes(int(sizes.sum()), most, span)
        nodes = every_filling(patterns[:, n_groups:].astype(evidence.codes.dtype), blank, m)[0]
        groups = np.repeat(patterns[:, :n_groups].astype(np.int64), sizes, axis=0)
        self.table = RowTable.after(dynamics, nodes, groups)
        if self.table.width > MAX_CELLS:
            raise _too_large(self.table.width, MAX_CELLS, "transition probabilities", most)
        self._check_work(self.table)
        return self.table.place, (np.cumsum(sizes) - sizes)[kind]

    def _check_work(self, table: RowTable) -> None:
        if (work := table.width * self.dynamics.weights.size) > MAX_WORK:
            raise TooLarge(
                f"This needs {big_number(work)} transition probabilities over all the draws; the "
                f"limit is {MAX_WORK:,}. Use thinned(draws) on the chain, or a fit."
            )

    @staticmethod
    def _check_nodes(n: int, most: int, span: int) -> None:
        limit = min(MAX_NODES, 64 * MAX_NODES // max(1, span))
        if n > limit:
            raise _too_large(n, limit, "contexts", most)

    def _rows(self, draws: DrawIndex, component: int) -> Floats:
        rows = self.table.rows(draws, component)
        if self.evidence.ends_once and self.dynamics.space.end:
            rows[:, -1] = 0
        return rows

    def _room(self, until: int) -> int:
        """The backward values that a stretch can need, up to column `until` of its bounds."""
        stops = self.stretches[:, until]
        last = self.steps[stops[stops > self.stretches[:, 0]] - 1]
        after = (
            last[:, forward_backward.KEPT]
            * self.dynamics.space.n_to ** last[:, forward_backward.JOINS]
        )
        size = int(
            (last[:, forward_backward.BACK] + last[:, forward_backward.SIZE] + after).max(initial=0)
        )
        if size > MAX_HELD:
            raise TooLarge(
                f"A stretch of unknown states here needs {size:,} values (its length times its "
                f"contexts); the limit is {MAX_HELD:,}. Use a shorter stretch or a lower order."
            )
        return size

    @cached_property
    def width(self) -> int:
        """A measure of the memory and the work that one draw takes."""
        nodes = int(self.steps[:, forward_backward.SIZE].sum())
        return (
            self.table.width
            + len(self.evidence)
            + nodes
            + len(self.gaps) * self.dynamics.space.n_to
        )

    @cached_property
    def _tally(self) -> tuple[RowTable, Ints, csr_array]:
        """The rows of the steps with no unknown state, their cells, and [sequence, cell] counts."""
        evidence, at = self.evidence, self.certain
        table = RowTable(
            self.dynamics, evidence.codes, at, evidence.depths[at], evidence.groups[at]
        )
        self._check_work(table)
        cells, place = distinct_rows(
            (table.place * self.dynamics.space.n_to + evidence.codes[at])[:, None]
        )
        counts = csr_array(
            (np.ones(len(at)), (evidence.owners[at], place)), (len(evidence), len(cells))
        )
        return table, cells[:, 0], counts

    def log_likelihood(self, certain: bool = True, stretches: bool = True) -> Floats:
        """log P(known states) [draw, component, sequence].

        It has two parts, which can be left out: the `certain` steps, which involve no unknown
        state, and the `stretches`.
        """
        dynamics, n = self.dynamics, len(self.evidence)
        if dynamics.weights.size * n > MAX_CELLS * 4:
            raise InputError(
                f"{n:,} sequences under {dynamics.weights.size:,} draws and components are too "
                f"many; the limit is {MAX_CELLS * 4:,} in all. Pass fewer sequences at a time."
            )
        result = np.zeros((*dynamics.weights.shape, n))
        for component in range(dynamics.n_components):
            parts = []
            if certain and len(self.certain):
                parts.append((self._certain_log_likelihood, self._tally[0].width + n))
            if stretches and self._room(1):
                parts.append((self._stretch_log_likelihood, self.width))
            for part, width in parts:
                for draws, values in over_draws(partial(part, component), dynamics.size, width):
                    result[draws, component] += values
        return result

    def _certain_log_likelihood(self, component: int, draws: slice) -> Floats:
        table, cells, counts = self._tally
        rows = table.rows(draws, component)
        return (counts @ log(rows.reshape(len(rows), -1)[:, cells]).T).T

    def _stretch_log_likelihood(self, component: int, draws: slice) -> Floats:
        rows, back = self._rows(draws, component), np.empty(self._room(1))
        return self._per_sequence(self.passes.log_likelihood(*self._layout, rows, back))

    @property
    def _layout(self) -> tuple[Ints, ...]:
        return self.steps, self.stretches, self.places

    def _per_sequence(self, values: Floats) -> Floats:
        """Sums [..., sequence] of `values` [..., stretch]."""
        firsts = np.flatnonzero(np.diff(self.owners, prepend=-1))
        sums = np.zeros((*values.shape[:-1], len(self.evidence)))
        sums[..., self.owners[firsts]] = np.add.reduceat(values, firsts, axis=-1)
        return sums

    def marginals(
        self, draws: slice, component: int, weights: Floats, summed: bool = False
    ) -> Floats:
        """The law of each unknown state [draw, gap, to_state], times `weights` [draw, sequence].

        The weights must be 0 where the evidence is impossible. If `summed`, the draws are added.
        """
        joint = self._smoothed(draws, component, weights, summed)
        return joint[..., 0] if joint.shape[3] == 1 else joint.sum(axis=3)

    def _smoothed(self, draws: slice, component: int, weights: Floats, summed: bool) -> Floats:
        """The same, together with the hidden state [draw, gap, to_state, hidden]."""
        n_to, k = self.dynamics.space.n_to, self.dynamics.n_hidden
        marginals = np.zeros((1 if summed else len(weights), len(self.gaps), n_to * k))
        if len(self.gaps):
            rows, back = self._rows(draws, component), np.empty(self._room(1))
            self.passes.smooth(
                *self._layout, rows, back, weights.take(self.owners, axis=1), marginals
            )
        return marginals.reshape(*marginals.shape[:2], n_to, k)

    @property
    def n_choices(self) -> int:
        """How many random numbers a path takes."""
        return len(self.gaps)

    def sample(self, draw: Ints, component: int, uniforms: Floats) -> Ints:
        """Draw the unknown states [path, gap], given `uniforms` [path, choice]."""
        rows = self._rows(draw, component)[0]
        return self.passes.sample(*self._layout, rows, np.empty(self._room(2)), uniforms)

    def best(self, log_weights: Floats) -> Ints:
        """The unknown states [draw, gap] of the most likely path and component together.

        `log_weights` [draw, component, sequence] weigh the components, apart from the stretches.
        """
        paths = np.zeros((self.dynamics.size, len(self.gaps)), dtype=self.evidence.codes.dtype)
        if not len(self.gaps):
            return paths
        top = np.full((self.dynamics.size, len(self.evidence)), -np.inf)
        owners, path = self.evidence.owners[self.gaps], np.empty(len(self.gaps), dtype=np.int32)
        choices = np.empty(self._room(2), dtype=np.int32)
        for component in range(self.dynamics.n_components):
            for draws in blocks(self.dynamics.size, self.table.width * self.dynamics.n_hidden**2):
                for draw, logs in enumerate(log(self._rows(draws, component)), draws.start):
                    scores = self.passes.viterbi(*self._layout, logs, choices, path)
                    total = self._per_sequence(scores) + log_weights[draw, component]
                    np.copyto(paths[draw], path, "unsafe", (total > top[draw])[owners])
                    top[draw] = np.maximum(top[draw], total)
        return paths


def big_number(n: int) -> str:
    return f"{n:,}" if n < 10**15 else f"about 10^{log10(n):.0f}"


def _too_large(n: int, limit: int, what: str, most: int) -> TooLarge:
    return TooLarge(
        f"This sums over up to {most} unknown states at once, which takes {big_number(n)} "
        f"{what}; the limit is {limit:,}. Use a lower order, fewer steps or shorter gaps; simulate "
        "works at any order."
    )
