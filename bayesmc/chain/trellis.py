"""The unknown states of a tape, laid out for the passes.

Only unknown states are enumerated, so a short gap is cheap at any order, and steps that see the
same known states share their rows.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bayesmc.arrays import BLOCK, Floats, Ints, blocks, log, ranges
from bayesmc.chain import passes
from bayesmc.chain.dynamics import Draws
from bayesmc.chain.tape import RowTable, Tape, distinct
from bayesmc.errors import InputError

MAX_NODES = 2**22
MAX_CELLS = 2**26
MAX_HELD = 2**27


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
        return self.table.place, (np.cumsum(sizes) - sizes)[kind]

    @staticmethod
    def _check_nodes(n: int, most: int, span: int) -> None:
        limit = min(MAX_NODES, 64 * MAX_NODES // max(1, span))
        if n > limit:
            raise _too_large(n, limit, "contexts", most)

    def _logs(self, column: int) -> Floats:
        """Room for the backward values of any stretch, up to the step in `column` of its bounds."""
        last = self.steps[
            self.stretches[self.stretches[:, column] > self.stretches[:, 0], column] - 1
        ]
        after = last[:, passes.KEPT] * self.dynamics.space.n_to ** last[:, passes.JOINS]
        size = int((last[:, passes.LOG] + last[:, passes.SIZE] + after).max(initial=0))
        if size > MAX_HELD:
            raise InputError(
                f"A stretch of unknown states here needs {size:,} values (its length times its "
                f"contexts); the limit is {MAX_HELD:,}. Use a shorter stretch or a lower order."
            )
        return np.empty(size)

    def draw_blocks(self, width: int = 0) -> Iterator[slice]:
        """Slices of the draws that fit in memory with `width` more numbers each."""
        width += self.table.width + len(self.stretches) + len(self.tape)
        return blocks(self.dynamics.size, width, 4 * BLOCK)

    @cached_property
    def _tally(self) -> tuple[RowTable, Ints, csr_array]:
        """The rows of the steps with no unknown state, their cells, and [sequence, cell] counts."""
        tape, at = self.tape, self.certain
        table = RowTable(self.dynamics, tape.codes, at, tape.depths[at], tape.groups[at])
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
                f"{n:,} sequences under {dynamics.weights.size:,} draws and components are too many "
                f"to hold; the limit is {MAX_CELLS * 4:,} in all. Pass fewer sequences at a time."
            )
        result = np.zeros((*dynamics.weights.shape, n))
        informative = self.stretches[:, 1] > self.stretches[:, 0]
        for component in range(dynamics.n_components):
            if certain and len(self.certain):
                table, cells, counts = self._tally
                for draws in blocks(dynamics.size, table.width + n, 4 * BLOCK):
                    rows = table.rows(draws, component)
                    result[draws, component] = (
                        counts @ log(rows.reshape(len(rows), -1)[:, cells]).T
                    ).T
            if stretches and informative.any():
                logs = self._logs(1)
                for draws in self.draw_blocks():
                    rows = self.table.rows(draws, component)
                    each = passes.evidence(self.steps, self.stretches, self.places, rows, logs)
                    result[draws, component] += self._per_sequence(each)
        return result

    def _per_sequence(self, values: Floats) -> Floats:
        """Sums [..., sequence] of `values` [..., stretch]."""
        firsts = np.flatnonzero(np.diff(self.owners, prepend=-1))
        sums = np.zeros((*values.shape[:-1], len(self.tape)))
        sums[..., self.owners[firsts]] = np.add.reduceat(values, firsts, axis=-1)
        return sums

    def add_laws(self, draws: Draws, component: int, weights: Floats, result: Floats) -> None:
        """Add the law of each unknown state to `result` [draw or 1, gap, to_state].

        `weights` [draw, sequence] must be 0 where the evidence is impossible.
        """
        if len(self.gaps):
            rows, shares = self.table.rows(draws, component), weights[:, self.owners]
            shares = np.ascontiguousarray(shares)
            passes.smooth(
                self.steps, self.stretches, self.places, rows, self._logs(1), shares, result
            )

    def sample(self, draw: Ints, component: int, uniforms: Floats) -> Ints:
        """Draw the unknown states [path, gap], given `uniforms` [path, gap]."""
        rows = self.table.rows(draw, component)[0]
        return passes.trace(self.steps, self.stretches, self.places, rows, self._logs(2), uniforms)[
            0
        ]

    def best(self, log_weights: Floats) -> Ints:
        """The unknown states [draw, gap] of the most likely path and component together.

        `log_weights` [draw, component, sequence] weigh the components, apart from the stretches.
        """
        paths = np.zeros((self.dynamics.size, len(self.gaps)), dtype=self.tape.codes.dtype)
        if not len(self.gaps):
            return paths
        top = np.full((self.dynamics.size, len(self.tape)), -np.inf)
        owners, no_uniforms = self.tape.owners[self.gaps], np.empty((0, len(self.gaps)))
        logs = self._logs(2)
        for component in range(self.dynamics.n_components):
            for draws in self.draw_blocks():
                for draw, rows in enumerate(log(self.table.rows(draws, component)), draws.start):
                    path, scores = passes.trace(
                        self.steps, self.stretches, self.places, rows, logs, no_uniforms
                    )
                    total = self._per_sequence(scores) + log_weights[draw, component]
                    np.copyto(paths[draw], path[0], "unsafe", (total > top[draw])[owners])
                    top[draw] = np.maximum(top[draw], total)
        return paths


def _too_large(n: int, limit: int, what: str, most: int) -> InputError:
    size = f"{n:,}" if n < 10**15 else f"about 10^{len(str(n)) - 1}"
    return InputError(
        f"This sums over up to {most} unknown states at once, which takes {size} {what}; the limit "
        f"is {limit:,}. Use a lower order, fewer steps or shorter gaps. simulate works at any order."
    )
