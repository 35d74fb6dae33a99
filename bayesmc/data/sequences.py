"""One or many categorical sequences, held as integer codes."""

from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesmc.arrays import Bools, Floats, Ints, blocks, code_type, ranges
from bayesmc.data.calendar import Calendar
from bayesmc.data.display import as_html, as_text
from bayesmc.data.encoding import factorize, flatten, refuse_measurements
from bayesmc.data.source import Source
from bayesmc.data.states import END, MISSING, START, StateSpace, listing, plain, translate
from bayesmc.errors import InputError


class Sequences:
    """One or many sequences of labels, of any lengths.

    Parameters
    ----------
    data
        A list of labels, a list of such lists, a 2-D array with a row per sequence, a dict of
        sequences by id, or a string, whose characters are the labels. None and NaN are missing.
    states
        Every state, in the order wanted. By default, the labels that occur, in natural order.
    start, end
        Add a marker before or after each sequence, so that first events and endings are scored.
        `end=False` says that sequences are only cut off, and that the process goes on.
    weights
        A survey weight for each sequence: any positive numbers, of which only the ratios matter.

    Attributes
    ----------
    codes : int [position]
        All sequences end to end; -1 is missing.
    offsets : int [sequence + 1]
        Where each sequence begins in `codes`.
    frequency : int [sequence] or None
        How many identical sequences each one stands for.
    weights : float [sequence] or None
    ids : [sequence] or None
    times : [position] or None
    per_sequence, per_position : dict
        Other columns, by name, for grouping.
    n_gaps : int
        How many steps of the time grid have no row. They are missing positions.
    n_gaps_left_out, longest_hole : int
        If long holes were shortened to save memory, by how many steps in all, and to what length.
    lacks_grid : bool
        Whether the times showed no grid and none was stated, so that rows are consecutive events.
    calendar
        Which columns were made from dates, and the grid of those.
    is_cut_off : bool
        Whether `end=False` was given.
    final_states : tuple
        If `read` added the markers unasked, the states in which most sequences finish.

    Examples
    --------
    >>> data = Sequences(["rain", "sun", None, "rain"])
    >>> data.states
    ('rain', 'sun')
    >>> data.to_lists()
    [['rain', 'sun', None, 'rain']]
    >>> data
    1 sequence of length 4: 3 observations of 2 states
    1 missing value
    state count  share
    rain      2  66.7%
    sun       1  33.3%
    """

    codes: Ints
    offsets: Ints
    space: StateSpace
    frequency: Ints | None = None
    weights: Floats | None = None
    ids: NDArray[Any] | None = None
    times: NDArray[Any] | None = None
    per_sequence: dict[str, Any]
    per_position: dict[str, Any]
    n_gaps: int = 0
    n_gaps_left_out: int = 0
    longest_hole: int = 0
    lacks_grid: bool = False
    calendar: Calendar = Calendar()
    is_cut_off: bool = False
    final_states: tuple[Hashable, ...] = ()
    # Not annotated, so that `replace` leaves it behind: changed data are no longer the file's.
    source = Source()

    def __init__(
        self,
        data: Any,
        states: Iterable[Hashable] | None = None,
        *,
        start: bool = False,
        end: bool | None = None,
        weights: Any = None,
    ) -> None:
        declared = None if states is None else tuple(map(plain, states))
        if isinstance(data, Sequences):
            made = data
            if declared is not None:
                made = data.recoded(StateSpace(declared, data.space.start, data.space.end))
        else:
            values, offsets = flatten(data, declared)
            if declared is None:
                refuse_measurements(values)
            codes, labels = factorize(values, declared)
            if not len(codes) or not labels:
                raise InputError("The data are empty: they hold no observed state.")
            ids = np.fromiter(data, object) if isinstance(data, Mapping) else None
            made = self.from_codes(codes, offsets, StateSpace(labels), ids=ids)
        if weights is not None:
            made = made.replace(weights=_as_weights(weights, len(made)))
        if end is not None and not end:
            made = without_markers(made, start=False, end=True).replace(is_cut_off=True)
        vars(self).update(vars(made.with_markers(start=start, end=bool(end))))

    @classmethod
    def from_codes(cls, codes: Ints, offsets: Ints, space: StateSpace, **attributes: Any) -> Self:
        """Wrap arrays that are already encoded.

        Parameters
        ----------
        codes, offsets
            The attributes of those names.
        space
            The states that the codes stand for.
        **attributes
            Any others that the class lists.

        Returns
        -------
        Sequences
            Holding the arrays themselves, unchecked.

        Examples
        --------
        >>> Sequences.from_codes(np.array([1, 0]), [0, 2], Sequences("ab").space).to_lists()
        [['b', 'a']]
        """
        made = cls.__new__(cls)
        codes = codes.astype(code_type(len(space)), copy=False)
        codes.flags.writeable = False
        vars(made).update(
            {"per_sequence": {}, "per_position": {}} | attributes,
            codes=codes,
            offsets=np.asarray(offsets, dtype=np.int64),
            space=space,
        )
        return made

    def replace(self, **attributes: Any) -> Self:
        """Change some attributes.

        Parameters
        ----------
        **attributes
            Any that the class lists.

        Returns
        -------
        Sequences
            A copy.

        Examples
        --------
        >>> Sequences("ab").replace(frequency=np.array([3])).n_sequences
        3
        """
        kept = {name: getattr(self, name) for name in Sequences.__annotations__}
        return self.from_codes(**kept | attributes)

    @property
    def states(self) -> tuple[Hashable, ...]:
        """The state labels, markers last."""
        return self.space.labels

    @cached_property
    def lengths(self) -> Ints:
        """The number of positions in each sequence, markers included."""
        return np.diff(self.offsets)

    @property
    def n_sequences(self) -> int:
        """The number of sequences, each counted with its frequency."""
        return len(self) if self.frequency is None else int(self.frequency.sum())

    @cached_property
    def state_counts(self) -> Ints:
        """How often each state occurs [state], and last, how many positions are missing."""
        size = len(self.space) + 1
        totals = np.zeros(size)
        for part in blocks(len(self.codes), budget=2**17):
            codes = self.codes[part]
            if self.frequency is None and size <= 16:
                # For few states, comparing bytes is several times faster than bincount.
                totals += [np.count_nonzero(codes == code) for code in range(-1, size - 1)]
            else:
                weights = None if self.frequency is None else self.frequency[self.owners(part)]
                totals += np.bincount(codes + 1, weights, size)
        return np.roll(totals, -1).astype(np.int64)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    def to_lists(self) -> list[list[Any]]:
        """The sequences as labels.

        Returns
        -------
        list
            A list per sequence, with None where a state is missing.

        Examples
        --------
        >>> Sequences([[1, 2], [None, 1]]).to_lists()
        [[1, 2], [None, 1]]
        """
        labels = self.space.decode(self.codes)
        return [labels[low:high] for low, high in pairwise(self.offsets.tolist())]

    def overlapping(self, part: slice) -> slice:
        """Find the sequences that hold some positions.

        Parameters
        ----------
        part
            A slice of `codes`.

        Returns
        -------
        slice
            Of the sequences.

        Examples
        --------
        >>> Sequences([[1, 2], [1], [2]]).overlapping(slice(1, 3))
        slice(0, 2, None)
        """
        first = np.searchsorted(self.offsets, part.start, side="right") - 1
        return slice(int(first), int(np.searchsorted(self.offsets, part.stop)))

    def owners(self, part: slice) -> Ints:
        """Find the sequence of each position.

        Parameters
        ----------
        part
            A slice of `codes`.

        Returns
        -------
        int [position]
            The sequences, numbered from 0.

        Examples
        --------
        >>> Sequences([[1, 2], [1]]).owners(slice(0, 3))
        array([0, 0, 1])
        """
        held = self.overlapping(part)
        edges = self.offsets[held.start : held.stop + 1].clip(part.start, part.stop)
        return np.repeat(np.arange(held.start, held.stop), np.diff(edges))

    def column_name(self, name: str) -> str:
        """Find a kept column, whatever the case or padding of its name.

        Parameters
        ----------
        name
            As it was typed.

        Returns
        -------
        str
            Its key in `per_sequence` or `per_position`.

        Examples
        --------
        >>> Sequences("ab").replace(per_sequence={"Site": ["north"]}).column_name("site")
        'Site'
        """
        names = [*self.per_sequence, *self.per_position]
        if name in names:
            return name
        for candidate in names:
            if candidate.strip().casefold() == name.strip().casefold():
                return candidate
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, names, 1))
        have = f"they have {listing(names)}" if names else "bayesmc.read keeps a file's columns"
        raise InputError(f"The data have no column {name!r}; {have}.{hint}")

    def has_column(self, name: str) -> bool:
        """Whether `column_name` would find a column.

        Parameters
        ----------
        name
            As it was typed.

        Returns
        -------
        bool
            True if it is kept.

        Examples
        --------
        >>> Sequences("ab").has_column("duration")
        False
        """
        names = (*self.per_sequence, *self.per_position)
        return name.strip().casefold() in (other.strip().casefold() for other in names)

    def take(self, chosen: Ints) -> Self:
        """Keep some of the sequences.

        Parameters
        ----------
        chosen
            int [n]: Their numbers, from 0.

        Returns
        -------
        Sequences
            With their ids, times and columns.

        Examples
        --------
        >>> Sequences([[1, 2], [2], [1]]).take(np.array([2, 0])).to_lists()
        [[1], [1, 2]]
        """
        lengths = self.lengths[chosen]
        return self._at(ranges(self.offsets[chosen], lengths), lengths).replace(
            frequency=None if self.frequency is None else self.frequency[chosen],
            weights=None if self.weights is None else self.weights[chosen],
            ids=None if self.ids is None else self.ids[chosen],
            per_sequence={name: values[chosen] for name, values in self.per_sequence.items()},
            n_gaps=0,
            n_gaps_left_out=0,
        )

    def expanded(self) -> Self:
        """Write each sequence out as often as its frequency says.

        Returns
        -------
        Sequences
            Without frequencies.

        Examples
        --------
        >>> len(Sequences("ab").replace(frequency=np.array([3])).expanded())
        3
        """
        if self.frequency is None:
            return self
        size = int(self.frequency @ self.lengths)
        if size > 10**9:
            raise InputError(
                f"This needs every sequence on its own, which is {size:,} positions; "
                "the limit is 1,000,000,000. Use models and splits that work on counts."
            )
        chosen = np.repeat(np.arange(len(self)), self.frequency)
        return self.take(chosen).replace(frequency=None, ids=None)

    def recoded(self, space: StateSpace) -> Self:
        """Put the sequences in the codes of other states.

        Parameters
        ----------
        space
            The states, and the markers to have.

        Returns
        -------
        Sequences
            With the same labels.

        Examples
        --------
        >>> Sequences("b").recoded(Sequences("ab").space).codes.tolist()
        [1]
        """
        if space == self.space:
            return self
        marked = marked_like(self, space)
        seen = zip(marked.states, marked.state_counts, strict=False)
        new_codes = space.encode(label if count else None for label, count in seen)
        return marked.replace(codes=translate(marked.codes, new_codes, len(space)), space=space)

    def with_markers(self, *, start: bool, end: bool) -> Self:
        """Add markers to sequences that lack them.

        Parameters
        ----------
        start, end
            Whether to mark the start and the end of each.

        Returns
        -------
        Sequences
            A copy.

        Examples
        --------
        >>> Sequences("ab").with_markers(start=False, end=True).to_lists()
        [['a', 'b', '<end>']]
        """
        start, end = start and not self.space.start, end and not self.space.end
        if not (start or end):
            return copy(self)
        space = StateSpace(self.space.own, self.space.start or start, self.space.end or end)
        lengths = self.lengths + start + end
        # A marker takes the time and the columns of the event next to it.
        source = ranges(self.offsets[:-1] - start, lengths)
        firsts, lasts = np.cumsum(lengths) - lengths, np.cumsum(lengths) - 1
        source[firsts] += start
        source[lasts] -= end
        marked = self._at(source.clip(0, len(self.codes) - 1), lengths)
        codes = translate(marked.codes, space.encode(self.states), len(space))
        if start:
            codes[firsts] = space.code_of[START]
        if end:
            codes[lasts] = space.code_of[END]
        return marked.replace(codes=codes, space=space)

    def _at(self, positions: Ints, lengths: Ints) -> Self:
        return self.replace(
            codes=self.codes[positions],
            offsets=np.concatenate([[0], np.cumsum(lengths)]),
            times=None if self.times is None else self.times[positions],
            per_position={name: values[positions] for name, values in self.per_position.items()},
        )


def _as_weights(weights: Any, n_sequences: int) -> Floats:
    values = np.asarray(weights)
    if values.shape != (n_sequences,) or values.dtype.kind not in "iuf":
        raise InputError(f"weights needs one number for each of the {n_sequences:,} sequences.")
    for wrong in np.flatnonzero(~(np.isfinite(values) & (values > 0)))[:1]:
        raise InputError(f"Sequence {wrong} has the weight {values[wrong]}. Weights are above 0.")
    return values.astype(float)


def copies_of(data: Sequences) -> Ints:
    """How many sequences each one stands for [sequence]."""
    return np.ones(len(data), dtype=np.int64) if data.frequency is None else data.frequency


def without_markers[S: Sequences](data: S, *, start: bool, end: bool) -> S:
    """`data` without the `start` or the `end` marker, where they have one."""
    space = StateSpace(data.space.own, data.space.start and not start, data.space.end and not end)
    if space == data.space:
        return data
    new_codes = [space.code_of.get(label, MISSING) for label in data.states]
    is_kept = np.array([*(label in space.code_of for label in data.states), True])[data.codes]
    kept = _only(data, is_kept)
    return kept.replace(
        codes=translate(kept.codes, new_codes, len(space)), space=space, final_states=()
    )


def collapsed[S: Sequences](data: S) -> S:
    """`data` with only the first of each run of one state. A missing value ends a run."""
    is_first = np.append(True, data.codes[1:] != data.codes[:-1]) | (data.codes < 0)
    is_first[data.offsets[:-1][data.lengths > 0]] = True
    # Runs keep no pace, so the calendar cannot advance by itself.
    return _only(data, is_first).replace(calendar=replace(data.calendar, step=0, in_months=False))


def _only[S: Sequences](data: S, is_kept: Bools) -> S:
    lengths = np.diff(np.append(0, np.cumsum(is_kept))[data.offsets])
    return data._at(np.flatnonzero(is_kept), lengths)


def weights_of(data: Sequences) -> Floats:
    """What each sequence stands for [sequence]: its frequency times any survey weight."""
    return copies_of(data) * (1.0 if data.weights is None else data.weights)


def require_whole_holes(data: Sequences, what: str) -> None:
    if data.longest_hole:
        raise InputError(
            f"{what} needs every step of the time grid, but its holes far outnumber the rows, and "
            f"were shortened to {data.longest_hole:,} steps. Begin a new sequence after each long "
            "hole, with timeout= (--timeout) beside step= (--step)."
        )


def marked_like[S: Sequences](data: S, space: StateSpace) -> S:
    """`data` with the markers of `space`, and no others."""
    bare = without_markers(data, start=not space.start, end=not space.end)
    return bare.with_markers(start=space.start, end=space.end)


def as_sequences(data: Any, space: StateSpace | None = None) -> Sequences:
    """`data` as Sequences, in the codes of `space` when one is given."""
    if not isinstance(data, Sequences):
        data = Sequences(data, None if space is None else space.own)
    return data if space is None else data.recoded(space)
