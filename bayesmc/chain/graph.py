"""A chain of any order as a first-order chain on the contexts that it can reach."""

from functools import cached_property

import numpy as np

from bayesmc.arrays import Bools, DrawIndex, Floats, Ints, blocks
from bayesmc.chain.dynamics import Dynamics
from bayesmc.chain.evidence import RowTable
from bayesmc.data.packing import Packing
from bayesmc.errors import InputError

MAX_CONTEXTS = 2**21
MAX_CELLS = 2**25
MAX_WORK = 2**31
MAX_SOLVED = 2**26  # contexts × draws, where each draw takes a linear solve


class Graph:
    """The nodes that `starts` [n, position] lead to, in the order found.

    A node is a duration and a window of the latest states, -1 before the sequence. The starts have
    the `durations` [n]. A link is a next state. The walk stops at the states marked in `stops`
    [state]; each of those, and the end marker, is one node whatever came before. More
    than `budget` nodes × draws are refused.

    Attributes
    ----------
    windows : int [node, position]
    states : int [node]
        The latest state, or -1 before the first.
    targets : int [link]
        The state that each link leads to.
    successors : int [node, link]
        -1 where no draw can go.
    means : float [component, node, link]
        The mean rows.
    starts : int [n]
    """

    def __init__(
        self,
        dynamics: Dynamics,
        groups: Ints,
        starts: Ints,
        stops: Bools | None = None,
        budget: int = MAX_WORK,
        durations: Ints | int = 1,
    ) -> None:
        self.dynamics, self.groups, self._budget = dynamics, groups, budget
        space, width = dynamics.space, starts.shape[1]
        self._stops = np.append(np.zeros(len(space), bool) if stops is None else stops, False)
        self.targets = np.arange(space.n_to).repeat(dynamics.n_hidden)
        longest = max(dynamics.longest_duration, int(np.max(durations)))
        self._packing = Packing([longest + 2] + [len(space) + 1] * width)
        self._numbers: dict[object, int] = {}
        self._found: list[Ints] = []
        self.starts = self._number(
            np.column_stack([np.broadcast_to(durations, len(starts)), starts])
        )
        mean, successors, means, done = dynamics.mean(), [], [], 0
        while done < len(self._found):
            windows = self._found[done]
            done += 1
            moving = ~self._stops[windows[:, -1]]
            rows = np.zeros((dynamics.n_components, len(windows), len(self.targets)))
            table = self._table(mean, windows[moving])
            for component, own in enumerate(rows):
                own[moving] = self._rows(table, windows[moving], slice(1), component)[0]
            node, link = np.nonzero(rows.any(axis=0))
            spent, state = self._after(windows[node], link), self.targets[link]
            new = (column.astype(windows.dtype) for column in (spent, windows[node, 2:], state))
            children = np.column_stack(list(new))
            successors.append(np.full(rows.shape[1:], -1, dtype=np.int32))
            successors[-1][node, link] = self._number(children)
            means.append(rows)
        self._nodes = np.concatenate(self._found)
        self.windows = self._nodes[:, 1:]
        self.states = self.windows[:, -1]
        self.successors, self.means = np.concatenate(successors), np.concatenate(means, axis=1)
        self.moving = ~self._stops[self.states]
        del self._numbers, self._found

    def __len__(self) -> int:
        return len(self.windows)

    def _after(self, nodes: Ints, links: Ints) -> Ints:
        """The first column of the node that each of `links` [n] leads to from `nodes` [n]."""
        return self.dynamics.duration_after(nodes[:, 0], nodes[:, -1], links)

    def _rows(self, table: RowTable, nodes: Ints, draws: DrawIndex, component: int) -> Floats:
        """The probabilities [draw, n, link] after `nodes`, which have this `table`."""
        return table.rows(draws, component).take(table.place, axis=1)

    @property
    def is_settled(self) -> Bools:
        """Which nodes [node] are past the opening."""
        return (self.windows[:, 0] >= 0) | (self.states == self.dynamics.end_code)

    def _number(self, windows: Ints) -> Ints:
        """The number of each of `windows` [n, duration + position]; new ones join the queue."""
        latest = windows[:, -1]
        windows[self._stops[latest] | (latest == self.dynamics.end_code), :-1] = -1
        packing, known = self._packing, len(self._numbers)
        keys, place = packing.distinct(packing.pack((windows + 1).T, len(windows)))
        numbers = np.array(
            [self._numbers.setdefault(key, len(self._numbers)) for key in keys.tolist()], dtype=int
        )
        self._check_size(len(self._numbers))
        new = packing.unpack(keys[numbers >= known]) - 1
        width = self.dynamics.space.n_to * windows.shape[1]
        self._found.extend(new[part] for part in blocks(len(new), width))
        return numbers[place]

    def _check_size(self, n: int) -> None:
        dynamics = self.dynamics
        n_to, batch = len(self.targets), dynamics.weights.size
        limit = min(
            MAX_CONTEXTS, MAX_CELLS // n_to, MAX_WORK // (n_to * batch), self._budget // batch
        )
        if n > limit:
            draws = f" and {batch:,} draws" if batch > 1 else ""
            thin = " If they are not far more, use thinned(draws) on the chain." if draws else ""
            raise InputError(
                f"This question needs every context that the chain can reach, and they are more "
                f"than {limit:,}, the limit for {dynamics.space.n_to:,} states{draws}. Use a lower "
                "order (--model), or estimate the answer with simulate, which works at any order."
                + thin
            )

    def _table(self, dynamics: Dynamics, nodes: Ints) -> RowTable:
        groups = np.tile(self.groups, (len(nodes), 1))
        if dynamics.duration is not None:
            groups[:, dynamics.duration] = nodes[:, 0]
        return RowTable.after(dynamics, nodes[:, 1:], groups)

    @cached_property
    def table(self) -> RowTable:
        """The rows of the nodes that are `moving`."""
        return self._table(self.dynamics, self._nodes[self.moving])

    def rows(self, draws: DrawIndex, component: int) -> Floats:
        """The probabilities [draw, node, link]; zeros where the walk stops."""
        if self.dynamics.size == 1:
            return self.means[component][None]
        moving = self._rows(self.table, self._nodes[self.moving], draws, component)
        if self.moving.all():
            return moving
        rows = np.zeros((len(moving), *self.successors.shape))
        rows[:, self.moving] = moving
        return rows

    @cached_property
    def prior_shares(self) -> Floats:
        """The share [node] of each row that comes from the prior."""
        table = self.table
        per_row, shares = np.zeros(table.n_rows), np.zeros(len(self))
        if len(table.contexts):
            per_row[: len(table.contexts)] = self.dynamics.prior_share(table.contexts)
        shares[self.moving] = per_row[table.place]
        return shares
