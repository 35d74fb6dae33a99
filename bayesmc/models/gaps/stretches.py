"""The steps of some sequences, laid out for a sum over their missing states."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints, carried, ranges
from bayesmc.data.cells import Cells
from bayesmc.data.packing import distinct_rows, distinct_runs, every_filling
from bayesmc.data.states import MISSING, StateSpace
from bayesmc.errors import TooLarge

# The most ways to fill in the missing states of all distinct contexts.
MAX_NODES = 2**22
# The keys that come before a model's own: the sequence, the step and the opening.
_N_PLACES = 3


class Positions(NamedTuple):
    """Each sequence from the end of its opening to its last scored state."""

    groups: Ints  # [step, grouping]
    windows: Ints  # [step, order], the states before it, from the oldest
    latest: Ints  # [step], the last known state before it
    target: Ints  # [step]; -1 if it is not scored
    weight: Floats  # [step], the same throughout a sequence

    @classmethod
    def of(cls, cells: Cells, order: int) -> Self:
        assert cells.unscored is not None
        rows = np.vstack([np.column_stack([cells.contexts, cells.target]), cells.unscored])
        source = np.lexsort((rows[:, 1], rows[:, 0]))
        rows, is_cell, at = rows[source], source < len(cells.target), np.arange(len(rows))
        starts = np.flatnonzero(np.diff(rows[:, 0], prepend=-1))
        offsets, states = np.append(starts, len(rows)), rows[:, -1]
        owner = np.repeat(np.arange(len(starts)), np.diff(offsets))
        opened, last = (
            np.maximum.reduceat(np.where(chosen, at, -1), starts)[owner]
            for chosen in (~is_cell & (states >= 0), is_cell)
        )
        steps = np.flatnonzero((at > opened) & (at <= last))
        # A lag that reaches before a sequence reads its start marker.
        before = np.maximum(steps[:, None] - np.arange(order, 0, -1), starts[owner[steps], None])
        latest, weight = carried(states, offsets)[steps - 1], cells.weight[source[last[steps]]]
        return cls(rows[steps, _N_PLACES:-1], states[before], latest, states[steps], weight * 1.0)


@dataclass(frozen=True, eq=False)
class Stretches:
    """Steps end to end, as `hidden_passes` read them. A stretch opens at each known context."""

    contexts: Ints  # [context, key], all that the steps may pass through
    places: Ints  # [node], its context
    nodes: Ints  # [step], the first
    shapes: Ints  # [step, 4]
    weight: Floats  # [step]

    @classmethod
    def of(cls, positions: Positions, lags: tuple[int, ...], space: StateSpace) -> Self:
        groups, windows, _, target, weight = positions
        # A marker is never missing, so a gap holds only the data's own states.
        m, n_groups = len(space.own), groups.shape[1]
        patterns, kind = distinct_rows(np.hstack([groups, windows]))
        n_missing = (patterns[:, n_groups:] == MISSING).sum(axis=1)
        if (float(m) ** n_missing.clip(max=30)).sum() > MAX_NODES:
            raise TooLarge(
                f"Up to {n_missing.max()} states of a context are missing, and a sum over gaps "
                f'takes at most {MAX_NODES:,} contexts. Use a lower order, or gaps="drop".'
            )
        filled, sizes = every_filling(patterns[:, n_groups:], MISSING, m)
        keys = [patterns[:, :n_groups].repeat(sizes, axis=0), filled[:, -np.array(lags[::-1])]]
        contexts, places = distinct_rows(np.hstack(keys))
        size, n_links = sizes[kind], np.where(target == MISSING, m, 1)
        shapes = np.column_stack([size, np.roll(size, -1) // n_links, n_links, target])
        nodes = (np.cumsum(sizes) - sizes)[kind]
        places, nodes, shapes = (a.astype(np.int32, order="C") for a in (places, nodes, shapes))
        return cls(contexts, places, nodes, shapes, weight)

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def sizes(self) -> Ints:
        """How many contexts each step may have [step]."""
        return self.shapes[:, 0]

    @property
    def is_scored(self) -> Bools:
        return self.shapes[:, 3] >= 0

    @cached_property
    def starts(self) -> Ints:
        return np.flatnonzero(self.sizes == 1)

    @cached_property
    def n_links(self) -> int:
        """The multiplications in one pass."""
        return int(self.sizes.astype(np.int64) @ self.shapes[:, 2])

    def take(self, at: Ints | slice) -> Self:
        names = ("nodes", "shapes", "weight")
        return replace(self, **{name: getattr(self, name)[at] for name in names})

    def distinct(self) -> tuple[Self, Ints]:
        """One of each set of equal stretches, with the weight of them all; and each step's copy."""
        starts, lengths = self.starts, np.diff(self.starts, append=len(self))
        first, kind = distinct_runs([self.nodes, self.shapes[:, 3]], starts)
        own, weights = lengths[first], np.bincount(kind, self.weight[starts])
        made = replace(self.take(ranges(starts[first], own)), weight=weights.repeat(own))
        return made, ranges((np.cumsum(own) - own)[kind], lengths)

    def part(self, at: slice) -> Self:
        """Some of the steps, with only the contexts that they use."""
        part = self.take(at)
        firsts, step, kind = np.unique(part.nodes, return_index=True, return_inverse=True)
        sizes = part.sizes[step]
        used, places = np.unique(self.places[ranges(firsts, sizes)], return_inverse=True)
        nodes = (np.cumsum(sizes) - sizes)[kind].astype(np.int32)
        own = {"contexts": self.contexts[used], "places": places.astype(np.int32), "nodes": nodes}
        return replace(part, **own)

    @property
    def layout(self) -> tuple[Any, ...]:
        """What the passes read beside the table."""
        return None, self.nodes, self.places, self.shapes

    @property
    def width(self) -> int:
        """About as many entries as a table has."""
        return len(self.contexts) * int(self.shapes[:, 2:].max() + 1)

    def expected_counts(self, rows: Floats) -> tuple[float, Floats]:
        """The log-likelihood under `rows` [context, to_state], and the counts of that shape."""
        from bayesmc.jit import jitted
        from bayesmc.models.gaps.kernels import total

        value, counts = jitted(total)(rows, *self.layout[1:], self.weight)
        return float(value[0]), counts

    def draw(self, rows: Floats, rng: np.random.Generator) -> Ints:
        """A state for each step [step]. The missing ones are new, and later steps follow them."""
        from bayesmc.chain.simulation import draw_states

        states, at, node = np.empty(len(self), dtype=int), self.starts, 0 * self.starts
        while len(at):
            states[at] = draw_states(rows[self.places[self.nodes[at] + node]], rng)
            _, kept, n_links, _ = self.shapes[at].T
            node = node % kept * n_links + np.minimum(states[at], n_links - 1)
            goes_on = kept * n_links > 1
            at, node = at[goes_on] + 1, node[goes_on]
        return states
