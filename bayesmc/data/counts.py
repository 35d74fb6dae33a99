"""The sparse table of context × next state through which every model sees the data."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmc.arrays import Bools, Floats, Ints, ranges
from bayesmc.data.boundaries import BoundaryCounts
from bayesmc.data.calendar import Calendar
from bayesmc.data.encoding import Labels
from bayesmc.data.packing import Packing, RowIndex, distinct_rows
from bayesmc.data.sequences import Sequences, as_sequences, copies_of
from bayesmc.data.source import Source
from bayesmc.data.states import (
    MISSING,
    StateSpace,
    label_index,
    listing,
    merged_labels,
    plain,
    translate,
)
from bayesmc.data.tally import tally
from bayesmc.data.windows import (
    SEQUENCE,
    STEP,
    Key,
    Windows,
    lags_from,
    opening_length,
    ordered_keys,
)
from bayesmc.errors import InputError

type Levels = Mapping[str, Labels]


class Counts:
    """How often each next state follows each context. Only the cells that occur are held.

    Parameters
    ----------
    data
        Anything that `Sequences` takes.
    order, lags
        The context: the last `order` states, or those at the given `lags`.
    by
        Groupings that join the context: "position", "duration", "sequence" or columns of the data.
        A column is read where the step starts, and "lead(x)" at the step being predicted.
    condition_on
        How many positions open each sequence unscored; at least the largest lag.
    where : bool [position], optional
        Count only these positions of `data.codes`.

    Attributes
    ----------
    keys
        The columns of a context: groupings, then lags from the oldest.
    contexts : int [context, key]
        The distinct contexts, sorted. A grouping's codes index its entry in `levels`.
    row, target, count : int [cell]
        Each cell's context, next state and count, sorted by context and next state.
    survey_weight : float [cell] or None
        The sum of each cell's survey weights, as they were given.
    unscored : int [position, grouping + 1] or None
        For a model that reads sequences in order, the positions that have no cell.

    Examples
    --------
    >>> counts = Counts("abab", 1) + Counts("abb", 1)
    >>> counts.to_frame()
      lag_1 state  count
    0     a     b      3
    1     b     a      1
    2     b     b      1
    """

    space: StateSpace
    keys: tuple[Key, ...]
    levels: Levels
    contexts: Ints
    row: Ints
    target: Ints
    count: Ints
    survey_weight: Floats | None = None
    unscored: Ints | None = None
    condition_on: int
    boundaries: BoundaryCounts
    calendar: Calendar
    source = Source()

    def __init__(
        self,
        data: Any,
        order: int | None = None,
        *,
        lags: Iterable[int] | None = None,
        by: str | Iterable[str] = (),
        condition_on: int | None = None,
        where: Bools | None = None,
    ) -> None:
        keys = ordered_keys([*([by] if isinstance(by, str) else by), *lags_from(order, lags)])
        data = as_sequences(data)
        if SEQUENCE in keys:
            data = data.expanded()
        windows = Windows(data, keys, condition_on, where)
        self.space, self.keys, self.levels = data.space, keys, windows.levels
        self.condition_on = windows.condition_on
        packing = self._packing()
        cells, self.count = tally(windows, packing, data.frequency)
        if data.weights is not None:
            self.survey_weight = tally(windows, packing, data.weights * copies_of(data))[1]
        self._set_cells(packing.unpack(cells))
        self.boundaries, self.calendar = BoundaryCounts.count(windows), data.calendar
        self.unscored = windows.unscored()

    @classmethod
    def from_cells(
        cls,
        cells: Ints,
        count: Ints,
        space: StateSpace,
        keys: tuple[Key, ...],
        *,
        levels: Levels | None = None,
        condition_on: int | None = None,
        boundaries: BoundaryCounts | None = None,
        calendar: Calendar | None = None,
        survey_weight: Floats | None = None,
        unscored: Ints | None = None,
    ) -> Self:
        """Make counts from integer codes, in any order and with repeats.

        Parameters
        ----------
        cells
            int [cell, key + 1]: Each context, and its next state last.
        count
            int [cell]: How often each occurs.
        space, keys, levels, condition_on, boundaries, calendar, survey_weight, unscored
            The attributes of those names.

        Returns
        -------
        Counts
            With equal cells merged.

        Examples
        --------
        >>> like, cells = Counts("ab", 1), np.array([[0, 1], [0, 1]])
        >>> Counts.from_cells(cells, np.array([2, 3]), like.space, like.keys).n_obs
        5
        """
        made = cls.__new__(cls)
        made.space, made.keys, made.levels = space, keys, levels or {}
        made.condition_on = made.order if condition_on is None else condition_on
        packing = made._packing()
        packed = packing.pack(cells.T, len(cells))
        distinct, made.count = packing.tally(packed, np.asarray(count, dtype=np.int64))
        if survey_weight is not None:
            made.survey_weight = packing.tally(packed, survey_weight)[1]
        made._set_cells(packing.unpack(distinct))
        totals = np.bincount(made.target, made.count, len(space)).astype(np.int64)
        made.boundaries = boundaries or BoundaryCounts.unknown(totals)
        made.calendar, made.unscored = calendar or Calendar(), unscored
        return made

    def _packing(self) -> Packing:
        return Packing([len(self._labels_of(key)) for key in self.keys] + [len(self.space)])

    def _set_cells(self, cells: Ints) -> None:
        opens = np.ones(len(cells), dtype=bool)
        opens[1:] = (cells[1:, :-1] != cells[:-1, :-1]).any(axis=1)
        self.contexts, self.target = cells[opens, :-1], cells[:, -1].copy()
        self.row = np.cumsum(opens) - 1

    def _with_cells(self, cells: Ints, amounts: Callable[[Any], Any], **changes: Any) -> Self:
        """Other `cells`. `amounts` gives their counts from these, and their weights likewise."""
        names = ("space", "keys", "levels", "condition_on", "boundaries", "calendar", "unscored")
        kept = {name: getattr(self, name) for name in names}
        if self.survey_weight is not None:
            kept["survey_weight"] = amounts(self.survey_weight)
        return self.from_cells(cells, amounts(self.count), **kept | changes)

    @property
    def states(self) -> tuple[Hashable, ...]:
        """The state labels, markers last."""
        return self.space.labels

    @property
    def lags(self) -> tuple[int, ...]:
        """The lags among the keys, increasing."""
        return tuple(sorted(key for key in self.keys if isinstance(key, int)))

    @property
    def order(self) -> int:
        """The longest lag."""
        return max(self.lags, default=0)

    @cached_property
    def n_obs(self) -> int:
        """The number of scored positions."""
        return int(self.count.sum())

    @property
    def is_weighted(self) -> bool:
        """Whether the sequences had survey weights."""
        return self.survey_weight is not None

    @cached_property
    def weight(self) -> Any:
        """What each cell weighs in a likelihood [cell]: its count, under any survey weights.

        Those are scaled to a mean of 1 over the sequences.
        """
        if self.survey_weight is None:
            return self.count
        return self.survey_weight / self.boundaries.mean_weight

    @cached_property
    def totals(self) -> Floats:
        """The weight of the observations in each context [context]."""
        return np.bincount(self.row, self.weight, len(self.contexts)).astype(float)

    @cached_property
    def bounds(self) -> Ints:
        """Where each context's cells begin [context + 1]."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.row, minlength=len(self.contexts)))])

    @property
    def cells(self) -> Ints:
        """The codes of each cell [cell, key + 1], next state last."""
        return np.column_stack([self.contexts[self.row], self.target])

    @cached_property
    def _index(self) -> RowIndex:
        return RowIndex(self.contexts)

    def _labels_of(self, key: Key) -> Labels:
        """The labels that the codes of `key` stand for."""
        return self.levels[key] if isinstance(key, str) else self.space.labels

    def find(self, contexts: Ints) -> Ints:
        """Look up contexts.

        Parameters
        ----------
        contexts
            int [n, key]: Their codes.

        Returns
        -------
        int [n]
            The row of each, or -1 for one that never occurs.

        Examples
        --------
        >>> Counts("aab", 1).find(np.array([[0], [1]]))
        array([ 0, -1])
        """
        return self._index.find(contexts)

    def find_cells(self, rows: Ints, targets: Ints) -> Ints:
        """Look up cells.

        Parameters
        ----------
        rows, targets
            int [n]: The row of each context, and the code of its next state.

        Returns
        -------
        int [n]
            The cell of each, or -1 for one that never occurs.

        Examples
        --------
        >>> Counts("abb", 1).find_cells(np.array([0, 0]), np.array([0, 1]))
        array([-1,  0])
        """
        return RowIndex(np.column_stack([self.row, self.target])).find(
            np.column_stack([rows, targets])
        )

    def dense(self, rows: Ints | None = None) -> Floats:
        """The weight of each cell, as a table.

        Parameters
        ----------
        rows
            int [n], optional: The contexts to take, by default all. Row -1 is all zeros.

        Returns
        -------
        float [n, to_state]
            A row per context.

        Examples
        --------
        >>> Counts("aabab", 1).dense()
        array([[1., 2.],
               [1., 0.]])
        """
        if rows is None:
            table = np.zeros((len(self.contexts), self.space.n_to))
            table[self.row, self.target] = self.weight
            return table
        sizes = np.where(rows >= 0, self.bounds[rows + 1] - self.bounds[rows], 0)
        cells = ranges(self.bounds[rows], sizes)
        table = np.zeros((len(rows), self.space.n_to))
        table[np.repeat(np.arange(len(rows)), sizes), self.target[cells]] = self.weight[cells]
        return table

    def project(self, keys: tuple[Key, ...]) -> tuple[Self, Ints]:
        """The same observations under fewer keys.

        Parameters
        ----------
        keys
            The groupings to keep, then the lags from the oldest.

        Returns
        -------
        counts
            Counts: The smaller table.
        place
            int [cell]: The cell there of each cell here.

        Examples
        --------
        >>> Counts("aabab", 2).project((1,))[0].lags
        (1,)
        """
        if keys == self.keys:
            return self, np.arange(len(self.count))
        if SEQUENCE in keys and SEQUENCE not in self.keys:
            raise InputError("This model needs the sequences themselves, not only their counts.")
        if lacking := [key for key in keys if key not in self.keys]:
            raise InputError(
                f"These counts have the lags and groupings {listing(self.keys[::-1]) or 'none'}, "
                f"and the model also needs {listing(lacking[::-1])}. Count again with those."
            )
        kept = self.contexts[:, [self.keys.index(key) for key in keys]]
        cells, place = distinct_rows(np.column_stack([kept[self.row], self.target]))
        levels = {key: self.levels[key] for key in keys if isinstance(key, str)}
        unscored = None
        if STEP in keys and self.unscored is not None:
            unscored = self.unscored[:, [*map(self.keys.index, levels), -1]]
        made = self._with_cells(
            cells, partial(np.bincount, place), keys=keys, levels=levels, unscored=unscored
        )
        has_empty_rows = not np.diff(self.bounds).all()
        return made._with_contexts(distinct_rows(kept)[0]) if has_empty_rows else made, place

    def _with_contexts(self, contexts: Ints) -> Self:
        """With a row for each of the sorted `contexts`, of which some may have no cell."""
        made = self._with_cells(self.cells, np.copy)
        made.contexts, made.row = contexts, RowIndex(contexts).find(self.contexts)[self.row]
        return made

    def select(self, chosen: Bools) -> Self:
        """Keep some of the cells.

        Parameters
        ----------
        chosen
            bool [cell]: Which to keep.

        Returns
        -------
        Counts
            With the same states, keys and levels.

        Examples
        --------
        >>> counts = Counts("aabab", 1)
        >>> counts.select(counts.count > 1).n_obs
        2
        """
        return self._with_cells(self.cells[chosen], lambda amounts: amounts[chosen])

    def unweighted(self) -> Self:
        """Leave out any survey weights.

        Returns
        -------
        Counts
            In which every observation weighs 1.

        Examples
        --------
        >>> data = Sequences([["a"], ["b"]], weights=[1, 3])
        >>> Counts(data, 0).weight, Counts(data, 0).unweighted().weight
        (array([0.5, 1.5]), array([1, 1]))
        """
        if not self.is_weighted:
            return self
        boundaries = replace(self.boundaries, survey_weight=None)
        return self._with_cells(self.cells, np.copy, survey_weight=None, boundaries=boundaries)

    def recoded_cells(self, space: StateSpace, levels: Levels) -> Ints:
        """The cells in the codes of other states and levels.

        Parameters
        ----------
        space, levels
            The states, and the labels of each grouping.

        Returns
        -------
        int [cell, key + 1]
            As `cells`. A label that is not among the `levels` is -1.

        Examples
        --------
        >>> Counts("bc", 1).recoded_cells(Counts("abc", 1).space, {}).tolist()
        [[1, 2]]
        """
        return self._recoded(self.cells, self.keys, space, levels)

    def _recoded_unscored(self, space: StateSpace, levels: Levels) -> Ints | None:
        if self.unscored is None:
            return None
        return self._recoded(self.unscored, self.keys[: len(self.levels)], space, levels)

    def _recoded(
        self, rows: Ints, keys: tuple[Key, ...], space: StateSpace, levels: Levels
    ) -> Ints:
        seen = self.boundaries.totals > 0
        seen[self.target] = True
        for place, key in enumerate(self.keys):
            if isinstance(key, int):
                seen[self.contexts[:, place]] = True
        states = space.encode(s if n else None for s, n in zip(self.states, seen, strict=True))
        columns = []
        for key, column in zip((*keys, 0), rows.T, strict=True):
            if key == STEP:
                columns.append(column)
            elif isinstance(key, str):
                new_codes = label_index(levels[key]).get_indexer(label_index(self.levels[key]))
                columns.append(np.append(new_codes, MISSING)[column])
            else:
                columns.append(translate(column, states, len(space)))
        return np.column_stack(columns)

    def __add__(self, other: object) -> Self:
        """The counts of both data sets, as separate sequences."""
        if not isinstance(other, Counts):
            return NotImplemented
        if (self.keys, self.condition_on) != (other.keys, other.condition_on):
            raise InputError(
                "Counts add only when they have the same lags, groupings and condition_on; these "
                f"have {self.keys[::-1]} and {other.keys[::-1]}, conditioned on "
                f"{self.condition_on} and {other.condition_on} positions."
            )
        check_weights(self.is_weighted, other.is_weighted)
        space = self.space.union(other.space)
        if STEP in self.keys or any(
            isinstance(p.levels.get(SEQUENCE), range) for p in (self, other)
        ):
            # Only ids can say that two sequences are one, so these are numbered on from the first.
            first, more = self.levels[SEQUENCE], len(other.levels[SEQUENCE])
            numbers = range(len(first), len(first) + more)
            names = numbers if isinstance(first, range) else tuple(f"<{n}>" for n in numbers)
            other = other._with_cells(
                other.cells, np.copy, levels={**other.levels, SEQUENCE: names}
            )
        levels = {key: _merged(self.levels[key], other.levels[key]) for key in self.levels}
        cells = [part.recoded_cells(space, levels) for part in (self, other)]
        boundaries = [
            part.boundaries.recoded(space.encode(part.states), len(space)) for part in (self, other)
        ]
        surveyed = [part.survey_weight for part in (self, other) if part.survey_weight is not None]
        both = (part._recoded_unscored(space, levels) for part in (self, other))
        unscored = [rows for rows in both if rows is not None]
        return self.from_cells(
            np.concatenate(cells),
            np.append(self.count, other.count),
            space,
            self.keys,
            levels=levels,
            condition_on=self.condition_on,
            boundaries=boundaries[0] + boundaries[1],
            calendar=self.calendar,
            survey_weight=np.concatenate(surveyed) if surveyed else None,
            unscored=np.concatenate(unscored) if unscored else None,
        )

    def __radd__(self, other: object) -> Self:
        """Lets `sum` add a list of counts."""
        return self if other == 0 else NotImplemented

    def _context_frame(self, contexts: Ints | None = None) -> pd.DataFrame:
        """The labels of `contexts` [n, key], or of every context, with a column per key."""
        contexts = self.contexts if contexts is None else contexts
        return pd.DataFrame(
            {
                key if isinstance(key, str) else f"lag_{key}": label_index(self._labels_of(key))[c]
                for key, c in zip(self.keys, contexts.T, strict=True)
            },
            index=pd.RangeIndex(len(contexts)),
        )

    def context_labels(self, contexts: Ints | None = None) -> pd.Index:
        """Name contexts.

        Parameters
        ----------
        contexts
            int [n, key], optional: By default, all that occur.

        Returns
        -------
        pandas.Index
            The state at order 1, and otherwise text such as "a, b", oldest first.

        Examples
        --------
        >>> list(Counts("abab", 2).context_labels())
        ['a, b', 'b, a']
        """
        frame = self._context_frame(contexts)
        if not self.keys:
            return pd.Index(["any"] * len(frame))
        if len(self.keys) == 1:
            return pd.Index(frame.iloc[:, 0].array)
        prefixes = {name: f"{name}=" for name in self.levels}
        first, *rest = (prefixes.get(name, "") + frame[name].map(str).astype(str) for name in frame)
        return pd.Index(first.str.cat(rest, sep=", ").array)

    def coords(self, dims: Iterable[str]) -> dict[str, Any]:
        """The labels along the dims that parameters commonly have.

        Parameters
        ----------
        dims
            Names, of which "lag", "from_state", "to_state" and "context" are known.

        Returns
        -------
        dict
            The labels of each known dim.

        Examples
        --------
        >>> Counts("abab", 2).coords(["lag"])
        {'lag': [1, 2]}
        """
        labels = {
            "lag": list(self.lags),
            "from_state": label_index(self.space.from_labels),
            "to_state": label_index(self.space.to_labels),
        }
        if "context" in (dims := list(dims)):
            labels["context"] = self.context_labels()
        return {dim: labels[dim] for dim in dims if dim in labels}

    def to_frame(self) -> pd.DataFrame:
        """The counts with their labels.

        Returns
        -------
        pandas.DataFrame
            A row per cell, with its keys, next `state` and `count`, and any survey `weight`.

        Examples
        --------
        >>> Counts("abb", 0).to_frame()
          state  count
        0     a      1
        1     b      2
        """
        frame = self._context_frame().iloc[self.row].reset_index(drop=True)
        frame = frame.assign(state=label_index(self.states)[self.target], count=self.count)
        return frame.assign(weight=self.weight) if self.is_weighted else frame

    def __repr__(self) -> str:
        groups = "".join(f", by {key}" for key in self.levels)
        groups += ", with an end marker" if self.space.end else ""
        groups += ", weighted" if self.is_weighted else ""
        return (
            f"Counts: {self.n_obs:,} transitions in {len(self.contexts):,} contexts "
            f"(lags {list(self.lags)}{groups}); states {listing(self.states)}"
        )


def check_weights(first: bool, second: bool) -> None:
    """Refuse to join two data sets if only one of them is weighted."""
    if first != second:
        raise InputError(
            "One data set has survey weights that the other lacks. Give both their weights=, on "
            "the same scale."
        )


def _merged(first: Labels, second: Labels) -> Labels:
    if isinstance(first, range) and isinstance(second, range):
        return range(max(first.stop, second.stop))
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.union1d(first, second)
    return merged_labels(tuple(map(plain, first)), tuple(map(plain, second)))


def counts_under(
    data: Any, keys: tuple[Key, ...], condition_on: int | None = None, where: Bools | None = None
) -> Counts:
    """The counts under `keys` of `data`, which may be counts under more."""
    if isinstance(data, Counts):
        if condition_on not in (None, data.condition_on):
            raise InputError(
                f"These counts are conditioned on {data.condition_on} positions, which cannot "
                "change now. Leave out condition_on, or count the sequences again."
            )
        return data.project(keys)[0]
    lags = [key for key in keys if isinstance(key, int)]
    by = [key for key in keys if isinstance(key, str)]
    return Counts(data, lags=lags, by=by, condition_on=condition_on, where=where)


def counts_to_score(
    data: Any, keys: tuple[Key, ...], condition_on: int | None = None, where: Bools | None = None
) -> Counts:
    """The same, where data with nothing to score are refused."""
    counts = counts_under(data, keys, condition_on, where)
    if not counts.n_obs:
        longest = int(counts.boundaries.length_range[1]) - counts.space.start
        if longest <= counts.condition_on:
            raise InputError(
                f"The data are too short: the longest sequence has {longest} values, and the "
                f"first {counts.condition_on} are conditioned on. Lower the order or condition_on."
            )
        if (length := max(map(opening_length, keys), default=0)) > 1:
            raise InputError(
                f"No position can be scored: a sum over gaps begins after {length} known states in "
                "a row, and no sequence has those and a later one. Try a lower order."
            )
        raise InputError(
            "No position can be scored: each is missing, or needs a lag or a group that is "
            'missing. Try a lower order, or gaps="sum" (--gaps sum).'
        )
    return counts


def as_sequences_or_counts(data: Any) -> Sequences | Counts:
    return data if isinstance(data, Counts) else as_sequences(data)


def sequences_like(data: Any, counts: Counts) -> Sequences:
    """New `data` with the states and markers of `counts`, and with columns read as theirs were."""
    data = as_sequences(data, counts.space)
    is_alike = data.calendar.columns == counts.calendar.columns
    return data if is_alike else data.replace(calendar=counts.calendar)
