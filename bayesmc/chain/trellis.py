"""The unknown states of a tape, laid out for the passes.

Only unknown states are enumerated, so a short gap is cheap at any order, and steps that see the
same known states share their rows.
"""

from functools import cached_property, partial
from math import log10

import numpy as np
from scipy.sparse import csr_array

from bayesmc.arrays import Floats, Ints, blocks, log, ranges
from bayesmc.chain import passes
from bayesmc.chain.dynamics import Draws
from bayesmc.chain.graph import MAX_WORK
from bayesmc.chain.tape import RowTable, Tape, distinct
from bayesmc.chain.waves import over_draws
from bayesmc.errors import InputError

MAX_NODES = 2**22
MAX_CELLS = 2**26
MAX_HELD = 2**27


class TooLarge(InputError):
    """A sum over unknown states that is past a limit."""


class Trellis:
    """Sums over the unknown states of `tape`.

    The first `taken` [sequence] positions of each sequence are known, and count as certain.
    """

    def __init__(self, tape: Tape, taken: Ints) -> None:
        self.tape, self.dynamics = tape, tape.dynamics
        unknown = tape.codes < 0
        self.gaps = np.flatnonzero(unknown)
        width = self._width()
        seen = np.concatenate([[0], np.cumsum(unknown)])
        pending = seen[:-1] - seen[np.arange(len(unknown)) - np.minimum(tape.depths, width)]
        involved = unknown | (pending > 0)
        self.certain = np.flatnonzero(~involved & (tape.depths >= taken[tape.owners]))
        at = np.flatnonzero(involved)
        pending, unknown = pending[at], unknown[at]

        places, first_nodes = self._nodes(at, pending, width)
        self.places = places.astype(np.int32)
        m = self.dynamics.space.n_to
        sizes = m**pending
        firsts = np.flatnonzero(pending == 0)
        stops = np.append(firsts[1:], len(at))[: len(firsts)]
        joins = unknown.copy()
        joins[stops - 1] = False
        kept = np.roll(sizes, -1) // np.where(joins, m, 1)
        held = np.cumsum(sizes) - sizes
        held -= np.repeat(held[firsts], stops - firsts)
        self.steps = np.column_stack(
            [tape.codes[at], sizes, kept, joins, first_nodes, held, seen[at]]
        )
        after_known = np.maximum.accumulate(np.where(unknown, 0, np.arange(1, len(at) + 1)))
        self.stretches = np.column_stack(
            [firsts, np.maximum(after_known[stops - 1], firsts), stops]
        )
        self.owners = tape.owners[at[firsts]]

    def _width(self) -> int:
        """The longest lag through which an unknown state bears on a later position."""
        dynamics, tape = self.dynamics, self.tape
        reach = int((tape.lengths - 1 - tape.known_heads).max(initial=0))
        width = max((lag for lag in dynamics.lags if lag <= reach), default=int(dynamics.space.end))
        opens_unknown = (tape.known_heads < np.minimum(tape.lengths, dynamics.n_opening)).any()
        return max(width, min(reach, dynamics.order - 1)) if opens_unknown else width

    def _nodes(self, at: Ints, pending: Ints, width: int) -> tuple[Ints, Ints]:
        """The row of every node [node], and the first node of each step [step]."""
        dynamics, tape = self.dynamics, self.tape
        m, span = dynamics.space.n_to, max(dynamics.order, dynamics.n_opening, width)
        most = int(pending.max(initial=0))
        self._check_nodes(m**most, most, span)
        windows = tape.windows(at, span)
        # An unknown state is marked with a code of its own. One that no longer bears on anything
        # may as well be state 0.
        blank = len(dynamics.space)
        for lag in range(1, span + 1):
            column = windows[:, -lag]
            column[(column < 0) & (tape.depths[at] >= lag)] = blank if lag <= width else 0
        n_groups = len(dynamics.groupings)
        patterns, kind = distinct(np.hstack([tape.groups[at], windows]) if n_groups else windows)
        sizes = m ** (patterns[:, n_groups:] == blank).sum(axis=1)
        self._check_nodes(int(sizes.sum()), most, span)
        nodes = np.repeat(patterns[:, n_groups:].astype(tape.codes.dtype), sizes, axis=0)
        digits = ranges(np.zeros_like(sizes), sizes)
        for column in nodes.T[::-1][:width]:
            open_ = np.flatnonzero(column == blank)
            digits[open_], column[open_] = np.divmod(digits[open_], m)
        groups = np.repeat(patterns[:, :n_groups].astype(np.int64), sizes, axis=0)
        self.table = RowTable.after(dynamics, nodes, groups)
        if self.table.width > MAX_CELLS:
            raise _too_large(self.table.width, MAX_CELLS, "transition probabilities", most)
        self._check_work(self.table)
        return self.table.place, (np.cumsum(sizes) - sizes)[kind]

    def _check_work(self, table: RowTable) -> None:
        if (work := table.width * self.dynamics.weights.size) > MAX_WORK:
            raise TooLarge(
                f"This needs {shown(work)} transition probabilities over all the draws; the limit "
                f"is {MAX_WORK:,}. Use thinned(draws) on the chain, or a fit."
            )

    @staticmethod
    def _check_nodes(n: int, most: int, span: int) -> None:
        limit = min(MAX_NODES, 64 * MAX_NODES // max(1, span))
        if n > limit:
            raise _too_large(n, limit, "contexts", most)

    def _rows(self, draws: Draws, component: int) -> Floats:
        rows = self.table.rows(draws, component)
        if self.tape.ends_once and self.dynamics.space.end:
            rows[:, -1] = 0
        return rows

    def _room(self, until: int) -> int:
        """The backward values that a stretch can need, up to column `until` of its bounds."""
        stops = self.stretches[:, until]
        last = self.steps[stops[stops > self.stretches[:, 0]] - 1]
        after = last[:, passes.KEPT] * self.dynamics.space.n_to ** last[:, passes.JOINS]
        size = int((last[:, passes.BACK] + last[:, passes.SIZE] + after).max(initial=0))
        if size > MAX_HELD:
            raise TooLarge(
                f"A stretch of unknown states here needs {size:,} values (its length times its "
                f"contexts); the limit is {MAX_HELD:,}. Use a shorter stretch or a lower order."
            )
        return size

    @cached_property
    def width(self) -> int:
        """A measure of the memory and the work that one draw takes."""
        nodes = int(self.steps[:, passes.SIZE].sum())
        return self.table.width + len(self.tape) + nodes + len(self.gaps) * self.dynamics.space.n_to

    @cached_property
    def _tally(self) -> tuple[RowTable, Ints, csr_array]:
        """The rows of the steps with no unknown state, their cells, and [sequence, cell] counts."""
        tape, at = self.tape, self.certain
        table = RowTable(self.dynamics, tape.codes, at, tape.depths[at], tape.groups[at])
        self._check_work(table)
        cells, place = distinct((table.place * self.dynamics.space.n_to + tape.codes[at])[:, None])
        counts = csr_array((np.ones(len(at)), (tape.owners[at], place)), (len(tape), len(cells)))
        return table, cells[:, 0], counts

    def log_evidence(self, certain: bool = True, stretches: bool = True) -> Floats:
        """log P(known states) [draw, component, sequence].

        It has two parts, which can be left out: the `certain` steps, which involve no unknown
        state, and the `stretches`.
        """
        dynamics, n = self.dynamics, len(self.tape)
        if dynamics.weights.size * n > MAX_CELLS * 4:
            raise InputError(
                f"{n:,} sequences under {dynamics.weights.size:,} draws and components are too "
                f"many; the limit is {MAX_CELLS * 4:,} in all. Pass fewer sequences at a time."
            )
        result = np.zeros((*dynamics.weights.shape, n))
        for component in range(dynamics.n_components):
            parts = []
            if certain and len(self.certain):
                parts.append((self._certain_evidence, self._tally[0].width + n))
            if stretches and self._room(1):
                parts.append((self._stretch_evidence, self.width))
            for part, width in parts:
                for draws, values in over_draws(partial(part, component), dynamics.size, width):
                    result[draws, component] += values
        return result

    def _certain_evidence(self, component: int, draws: slice) -> Floats:
        table, cells, counts = self._tally
        rows = table.rows(draws, component)
        return (counts @ log(rows.reshape(len(rows), -1)[:, cells]).T).T

    def _stretch_evidence(self, component: int, draws: slice) -> Floats:
        rows, back = self._rows(draws, component), np.empty(self._room(1))
        return self._per_sequence(passes.evidence(*self._layout, rows, back))

    @property
    def _layout(self) -> tuple[Ints, Ints, Ints]:
        return self.steps, self.stretches, self.places

    def _per_sequence(self, values: Floats) -> Floats:
        """Sums [..., sequence] of `values` [..., stretch]."""
        firsts = np.flatnonzero(np.diff(self.owners, prepend=-1))
        sums = np.zeros((*values.shape[:-1], len(self.tape)))
        sums[..., self.owners[firsts]] = np.add.reduceat(values, firsts, axis=-1)
        return sums

    def laws(self, draws: slice, component: int, weights: Floats, summed: bool = False) -> Floats:
        """The law of each unknown state [draw, gap, to_state], times `weights` [draw, sequence].

        The weights must be 0 where the evidence is impossible. If `summed`, the draws are added.
        """
        laws = np.zeros((1 if summed else len(weights), len(self.gaps), self.dynamics.space.n_to))
        if len(self.gaps):
            rows, back = self._rows(draws, component), np.empty(self._room(1))
            passes.smooth(*self._layout, rows, back, weights.take(self.owners, axis=1), laws)
        return laws

    def sample(self, draw: Ints, component: int, uniforms: Floats) -> Ints:
        """Draw the unknown states [path, gap], given `uniforms` [path, gap]."""
        rows = self._rows(draw, component)[0]
        return passes.sample(*self._layout, rows, np.empty(self._room(2)), uniforms)

    def best(self, log_weights: Floats) -> Ints:
        """The unknown states [draw, gap] of the most likely path and component together.

        `log_weights` [draw, component, sequence] weigh the components, apart from the stretches.
        """
        paths = np.zeros((self.dynamics.size, len(self.gaps)), dtype=self.tape.codes.dtype)
        if not len(self.gaps):
            return paths
        top = np.full((self.dynamics.size, len(self.tape)), -np.inf)
        owners, path = self.tape.owners[self.gaps], np.empty(len(self.gaps), dtype=np.int32)
        choices = np.empty(self._room(2), dtype=np.int32)
        for component in range(self.dynamics.n_components):
            for draws in blocks(self.dynamics.size, self.table.width):
                for draw, logs in enumerate(log(self._rows(draws, component)), draws.start):
                    scores = passes.best(*self._layout, logs, choices, path)
                    total = self._per_sequence(scores) + log_weights[draw, component]
                    np.copyto(paths[draw], path, "unsafe", (total > top[draw])[owners])
                    top[draw] = np.maximum(top[draw], total)
        return paths


def shown(n: int) -> str:
    return f"{n:,}" if n < 10**15 else f"about 10^{log10(n):.0f}"


def _too_large(n: int, limit: int, what: str, most: int) -> TooLarge:
    return TooLarge(
        f"This sums over up to {most} unknown states at once, which takes {shown(n)} {what}; the "
        f"limit is {limit:,}. Use a lower order, fewer steps or shorter gaps; simulate works at "
        "any order."
    )
