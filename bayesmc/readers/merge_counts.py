"""Join the counts of consecutive chunks, exactly as if the data had been counted whole."""

import warnings
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from bayesmc.arrays import Ints
from bayesmc.data.counts import Counts
from bayesmc.data.states import END, START, StateSpace, naturally_sorted, plain
from bayesmc.data.windows import SEQUENCE
from bayesmc.errors import InputError
from bayesmc.readers.grid import EVENTS, are_whole, is_filled
from bayesmc.readers.long import Timeline, off_grid
from bayesmc.readers.options import option
from bayesmc.readers.partial_counts import PartialCounts, Plan, Stretch

_SORT_FIRST = "Sort the data by id, then time; or, if they fit in memory, use bayesmc.read."


class Labels:
    """The labels of many chunks, and whether every chunk had the same ones in the same order."""

    def __init__(self) -> None:
        self.seen: dict[Hashable, None] = {}
        self.agree = True

    def add(self, labels: tuple[Hashable, ...]) -> None:
        self.agree = self.agree and (not self.seen or labels == tuple(self.seen))
        self.seen |= dict.fromkeys(labels)

    def ordered(self) -> tuple[Hashable, ...]:
        return tuple(self.seen) if self.agree else naturally_sorted(self.seen)


class CountMerger:
    """Adds up chunks in order. It holds their sum, the one open sequence, and each id's hash."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.sums: list[Counts] = []
        self.open: Stretch | None = None
        self.last: PartialCounts | None = None
        self.states = Labels()
        self.levels = {key: Labels() for key in plan.by}
        self.hashes: list[Ints] = []
        self.n_values = self.n_rows = self.n_gaps = self.n_intervals = self.n_single = 0

    def add(self, chunk: PartialCounts) -> None:
        self.plan = replace(chunk.plan, options=self.plan.options)
        first = chunk.ends[0][0] if chunk.ends else None
        goes_on = bool(first and self.open and str(plain(first.id)) == str(plain(self.open.id)))
        self._note(chunk, goes_on)
        if goes_on:
            self._continue(chunk)
        else:
            self._close()
        for place, (stretch, counts) in enumerate(chunk.ends):
            if place:
                self._close()
            shift = self.plan.start + (self.open.length if self.open else 0)
            self._keep(self.plan.placed(counts, shift, counts.boundaries.totals))
            self._extend(stretch)
        if chunk.whole is not None:
            self._keep(chunk.whole)
        self.last = chunk

    def _note(self, chunk: PartialCounts, goes_on: bool) -> None:
        self.states.add(chunk.states)
        for key, labels in chunk.levels.items():
            if not isinstance(labels, range):
                self.levels[key].add(tuple(map(plain, labels)))
        self.n_values += chunk.n_values
        if chunk.timeline is not None:
            self.n_rows += chunk.timeline.n_rows
            self.n_gaps += chunk.timeline.n_gaps
            self.n_intervals += chunk.timeline.n_intervals
            self.n_single += chunk.timeline.n_single
        if chunk.id_hashes is not None:
            self.hashes.append(chunk.id_hashes[goes_on:])
            if sum(map(len, self.hashes)) > 2 * len(self.hashes[0]):
                self._check_ids()
        if self.last is None:
            return
        chunk.labeller.follow(self.last.labeller)
        if self.last.timeline and self.last.timeline.grid is None and not self.plan.options.step:
            raise _unknown_grid()
        by_id = {SEQUENCE, *self.plan.options.names}.intersection(
            [*self.plan.by, *self.plan.columns]
        )
        if by_id and chunk.id_kind != self.last.id_kind:
            raise InputError(
                "The ids are numbers in one chunk and text in another, so they cannot be grouped "
                "by. Write them all in one way, or use bayesmc.read."
            )

    def _check_ids(self) -> None:
        self.hashes = [hashes := np.concatenate(self.hashes)]
        hashes.sort()
        if (hashes[1:] == hashes[:-1]).any():
            raise InputError(
                "An id comes back after other ids, so its rows cannot be joined across chunks. "
                + _SORT_FIRST
            )

    def _continue(self, chunk: PartialCounts) -> None:
        """Check that a chunk takes up the open sequence where it stopped, and fill any gap."""
        assert self.open is not None
        assert self.last is not None
        name = "the sequence" if self.open.id is None else f"sequence {self.open.id!r}"
        for amount in ("frequency", "weight"):
            if getattr(self.open, amount) != getattr(chunk.ends[0][0], amount):
                raise InputError(f"Give all the rows of {name} the same {amount}.")
        if chunk.timeline is None or self.last.timeline is None:
            return
        ends = self.last.timeline.last, chunk.timeline.first
        if len({end.values.dtype.kind == "M" for end in ends}) > 1:
            raise InputError(
                f"The times of {name} are dates in one chunk and not in the next. "
                "Write them all in one way."
            )
        times = ends[0].then(ends[1])
        before, after = times.values
        if after < before:
            raise InputError(
                f"In {name}, {after} comes in a later chunk than {before}. {_SORT_FIRST}"
            )
        if (grid := chunk.timeline.grid) is not None:
            stride = [*grid.jumps(times, np.array([True])).strides.tolist(), 1][0]
            if stride < 1:
                raise off_grid(f"A row of {name} has the time {after}", "the one before", stride)
            self.n_intervals += 1
            self.n_single += stride == 1
            self.n_gaps += stride - 1
            # In a hole, the other columns repeat the row before.
            holes = [(None, *self.open.tail[-1][1:])] * min(stride - 1, self.plan.reach)
            gap = replace(self.open, length=stride - 1, head=holes, tail=holes)
            self.open = self.open.then(gap, self.plan.reach)

    def _extend(self, stretch: Stretch) -> None:
        """Count the positions of `stretch` that look back into the open sequence."""
        held, plan = self.open, self.plan
        if held is None:
            self.open = stretch
            return
        if len(rows := held.tail + stretch.head) > plan.reach:
            shift = plan.start + held.length - len(held.tail)
            self._keep(plan.placed(plan.past_reach(held.sequence(rows, plan)), shift))
        self.open = held.then(stretch, plan.reach)

    def _close(self) -> None:
        """Count the open sequence's first positions, its end marker and its boundaries."""
        held, plan, self.open = self.open, self.plan, None
        if held is None:
            return
        start, end = plan.start, plan.end
        if not held.length + start + end:
            return
        head = held.sequence(held.head, plan)
        # The last known state may lie beyond the head, and needs a code too.
        if held.last_known not in (None, *head.states):
            head = head.replace(space=StateSpace((*head.states, held.last_known)))
        opening = plan.whole(head, end=held.length < plan.reach)
        last = END if end else START if held.last_known is None else held.last_known
        counts = plan.placed(opening)
        space, weight = counts.space, 1 if held.frequency is None else held.frequency
        markers = np.array([weight * (label in (START, END)) for label in space.labels], np.int64)
        counts.boundaries = replace(
            opening.boundaries.recoded(space.encode(opening.states), len(space)),
            totals=markers,
            endings=np.array([weight * (label == last) for label in space.labels], np.int64),
            length_range=np.full(2, held.length + start + end),
        )
        self._keep(counts)
        tail = held.sequence(held.tail, plan).with_markers(start=False, end=end)
        if len(tail.codes):
            self._keep(plan.placed(plan.past_reach(tail), start + held.length - len(held.tail)))

    def _keep(self, counts: Counts) -> None:
        # Adding like to like keeps a large table from being sorted again for each small one.
        while self.sums and len(self.sums[-1].count) <= 2 * len(counts.count) + 64:
            counts = self.sums.pop() + counts
        self.sums.append(counts)

    def _check_grid(self, timeline: Timeline) -> None:
        """All the rows must bear out the grid that the first chunk showed."""
        if timeline.grid is None:
            if self.n_intervals:
                warnings.warn(
                    "No time grid was found, so rows are taken as consecutive events. State a grid "
                    f"with {option('step')}, or say {option('step', EVENTS)}.",
                    stacklevel=4,
                )
            return
        may_be_sparse = timeline.grid.clock == "months" or are_whole(timeline.last)
        is_regular = 2 * self.n_single > self.n_intervals
        if not (is_regular or (may_be_sparse and is_filled(self.n_rows, self.n_gaps))):
            raise _unknown_grid()

    def total(self) -> Counts:
        self._close()
        if self.last is None or not self.n_values:
            raise InputError("The data are empty: they hold no observed state.")
        if self.hashes:
            self._check_ids()
        if self.last.timeline is not None and not self.plan.options.step:
            self._check_grid(self.last.timeline)
        labeller = self.last.labeller
        own = labeller.unified(self.states.ordered())
        if labeller.bins is not None and labeller.declared is None:
            own = labeller.binned_states(own)
        labeller.check(own, self.n_values)
        counts = sum(self.sums[1:], self.sums[0])
        space = StateSpace(own, self.plan.start, self.plan.end)
        keyed = replace(space, own=labeller.keys(own))
        levels = dict(counts.levels)
        for key, labels in self.levels.items():
            if labels.seen:
                levels[key] = tuple(labels.seen) if key == SEQUENCE else labels.ordered()
        boundaries = counts.boundaries.recoded(keyed.encode(counts.states), len(space))
        return Counts.from_cells(
            counts.recoded_cells(keyed, levels),
            counts.count,
            space,
            counts.keys,
            levels=levels,
            condition_on=counts.condition_on,
            boundaries=replace(boundaries, is_cut_off=self.plan.options.end is False),
            calendar=self.plan.calendar,
            survey_weight=counts.survey_weight,
        )


def _unknown_grid() -> InputError:
    return InputError(
        "One chunk cannot tell whether all the times lie on a regular grid. State the grid, as in "
        f"{option('step', '1h')}, or say {option('step', EVENTS)} if rows are just events."
    )
