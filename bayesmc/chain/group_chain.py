"""A chain in one group, and the way from labels to its codes and back."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from bayesmc.arrays import Ints, code_type
from bayesmc.chain.dynamics import Dynamics, Schedule
from bayesmc.chain.evidence import Evidence, check_length, run_schedule
from bayesmc.data.durations import durations
from bayesmc.data.encoding import as_labels
from bayesmc.data.labelling import label_draws
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import END, MISSING, START, StateSpace, listing
from bayesmc.data.windows import DURATION, POSITION, column_of
from bayesmc.errors import InputError, whole_number


@dataclass(frozen=True, eq=False)
class GroupChain:
    """Next-state functions, the code of each chosen group, and the `time` of a chosen date.

    A grouping that changes in time also has a path of codes, whose last one holds from there on.
    """

    dynamics: Dynamics
    groups: Mapping[str, int] = field(default_factory=dict)
    time: int | None = None
    paths: Mapping[str, Ints] = field(default_factory=dict)

    @property
    def space(self) -> StateSpace:
        return self.dynamics.space

    def group_row(self, optional: Iterable[str] = ()) -> Ints:
        """The chosen groups [grouping]. The position and the duration are 0 unless chosen."""
        dynamics = self.dynamics
        own = [
            dynamics.groupings[at]
            for at in (dynamics.position, dynamics.duration)
            if at is not None
        ]
        chosen = dict.fromkeys([*own, *optional], 0) | {**dynamics.default_groups, **self.groups}
        if lacking := [column_of(name) for name in dynamics.groupings if name not in chosen]:
            is_calendar = {"hour", "weekday", "month", "dayofyear"} & set(lacking)
            dated = " A calendar is set by start=, a date." if is_calendar else ""
            raise InputError(
                f"This model has a chain for each value of {listing(lacking)}. "
                f"Choose one with the keywords or with chain_for({'=..., '.join(lacking)}=...), or "
                f"with --group {lacking[0]}=... on the command line.{dated}"
            )
        return np.array([chosen[name] for name in dynamics.groupings], dtype=np.int64)

    def fixed_row(self) -> Ints:
        """The same, for a question about one matrix that holds for ever."""
        for name in self.paths:
            raise InputError(
                f"This question is about one matrix, so {column_of(name)}= takes one value."
            )
        is_trend = self.dynamics.position is not None and self.dynamics.n_positions is None
        if is_trend and POSITION not in self.groups:
            raise InputError(
                "This chain changes with the position, and this question is about one matrix. "
                "Choose it with position=, or use marginals."
            )
        return self.group_row()

    def evidence_from(self, codes: Ints, now: int | None = None) -> Evidence:
        """One sequence of `codes` [position], in the chosen groups at the position `now`.

        By default that is its first state, where a calendar that was not set begins as the data do.
        """
        dynamics, depths, offsets = self.dynamics, np.arange(len(codes)), np.array([0, len(codes)])
        schedule = self._schedule(now)
        groups = np.tile(
            self.group_row(schedule(depths[:1]) if now is None else ()), (len(codes), 1)
        )
        if dynamics.position is not None:
            shift = 0 if now is None else self.groups.get(POSITION, now) - now
            groups[:, dynamics.position] = (depths + shift).clip(0)
        if dynamics.duration is not None:
            groups[:, dynamics.duration] = durations(codes, offsets)
            if DURATION in self.groups:
                groups[self._needs_history(now), dynamics.duration] = self.groups[DURATION]
        run_schedule(dynamics, groups, schedule, depths)
        return Evidence(dynamics, codes, offsets, groups, schedule=schedule)

    @staticmethod
    def _needs_history(now: int | None) -> int:
        if now is None:
            raise InputError(
                "duration= says how long the last state of a history has lasted. In a whole "
                "sequence it runs by itself: leave it out, and set the first states with given=."
            )
        return now

    def _schedule(self, now: int | None, with_calendar: bool = True) -> Schedule:
        """From the step to the position `now`, or else from the first state of a whole sequence."""
        dynamics, first = self.dynamics, int(self.space.start) if now is None else now
        calendar = dynamics.schedule(self.groups, self.time) if with_calendar else None

        def shift(name: str) -> int:
            """A path is a column. After a history, it begins with the first row that is read."""
            if now is None:
                return -dynamics.is_read_at_start(name)
            return int(column_of(name) != name and column_of(name) in self.paths)

        def codes_at(depths: Ints) -> dict[str, Ints]:
            steps = depths - first
            paths = {n: path.take(steps + shift(n), mode="clip") for n, path in self.paths.items()}
            return paths if calendar is None else calendar(steps) | paths

        return codes_at

    def evidence_of(self, data: Sequences, fitted: bool = False) -> Evidence:
        """`data`, in the chosen groups or else their own. They may be the `fitted` data."""
        if self.dynamics.duration is not None and DURATION in self.groups:
            self._needs_history(None)
        groups = np.empty((len(data.codes), len(self.dynamics.groupings)), dtype=np.int64)
        for column, name in zip(groups.T, self.dynamics.groupings, strict=True):
            if name in self.groups:
                column[:] = self.groups[name]
            else:
                column[:] = self.dynamics.group_codes(data, name, fitted)
        tails_known = bool((data.codes[data.offsets[1:] - 1] >= 0).all())
        evidence = Evidence(self.dynamics, data.codes, data.offsets, groups, ends_once=tails_known)
        if self.time is not None or self.paths:
            schedule = self._schedule(None, with_calendar=self.time is not None)
            run_schedule(self.dynamics, groups, schedule, evidence.depths)
        return evidence

    def fitted_lengths(self, data: Sequences, reweight: bool | None) -> Ints:
        """How many leading positions [sequence] of `data` are not to reweight the draws."""
        if reweight is False or self.dynamics.size == 1:
            return data.lengths
        return np.zeros_like(data.lengths) if reweight else self.dynamics.fitted_lengths(data)

    def encode(self, labels: Any, name: str) -> Ints:
        """The codes [n] of one label or several, which a message calls `name`."""
        return self.space.encode(as_labels(labels, self.space, name))

    def encode_history(self, history: Any) -> Ints:
        codes = self._from_start(history, "history")
        if (codes[:-1] == self.dynamics.end_code).any():
            raise InputError(f"Nothing follows {END!r}. Cut the history there.")
        return codes

    def encode_given(self, length: int | None, given: Any) -> Ints:
        """The codes [position] that `given` sets, up to `length` or else the last one given."""
        space = self.space
        if given is None or isinstance(given, Mapping):
            known = {whole_number("A position in given", t): s for t, s in (given or {}).items()}
            check_length(needed := max(known, default=space.start - 1) + 1)
            codes = np.full(needed, MISSING, dtype=code_type(len(space)))
            codes[list(known)] = space.encode(known.values())
            if space.start and codes[0] == MISSING:
                codes[0] = space.code_of[START]
            self._check_start(codes)
        else:
            codes = self._from_start(given, "given")
        if length is None:
            if len(codes) <= space.start:
                raise InputError("Give the length of the sequence, or evidence that sets it.")
            return codes
        if len(codes) > whole_number("length", length, 1):
            raise InputError(
                f"given reaches position {len(codes) - 1}, but a sequence of length {length} stops "
                f"at {length - 1}: positions count from 0. Raise the length."
            )
        check_length(length)
        return np.pad(codes, (0, length - len(codes)), constant_values=MISSING)

    def _from_start(self, labels: Any, name: str) -> Ints:
        """The codes [position] of a sequence's first states, after any start marker."""
        space, codes = self.space, self.encode(labels, name)
        if space.start and not (len(codes) and codes[0] == space.code_of[START]):
            codes = np.insert(codes, 0, space.code_of[START])
        self._check_start(codes)
        return codes

    def _check_start(self, codes: Ints) -> None:
        space = self.space
        if space.start:
            misplaced = (codes == space.code_of[START]) != (np.arange(len(codes)) == 0)
            if misplaced.any():
                raise InputError(
                    f"The evidence at position {misplaced.argmax()} is impossible: {START!r} is at "
                    "position 0 and nowhere else, and the first event is at position 1."
                )

    def label_draws(self, values: Any, name: str, **coords: Iterable[Hashable]) -> xr.DataArray:
        """Label `values` [draw, ...] with `coords`, and with chain and draw if there are draws."""
        return label_draws(values, self.dynamics.shape, name, **coords)
