"""How sequences open and finish: what a conditional likelihood leaves out."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesmc.arrays import Floats, Ints
from bayesmc.data.encoding import Labels, factorize_column
from bayesmc.data.packing import Packing, distinct_rows
from bayesmc.data.sequences import Sequences, copies_of
from bayesmc.data.states import MISSING, translate
from bayesmc.data.windows import Windows


@dataclass(frozen=True, eq=False)
class BoundaryCounts:
    """Counts of the sequences' openings and endings, and of the states overall."""

    openings: Ints  # [opening, position]; -1 where missing or past the end
    opening_counts: Ints  # [opening]
    totals: Ints  # [state]
    endings: Ints  # [state]: of how many sequences it is the last known state
    length_range: Ints  # shortest, longest
    # The label [opening] of each grouping by a column. Openings are distinct within a group.
    groups: dict[str, NDArray[Any]] = field(default_factory=dict)
    is_cut_off: bool = False  # whether the user said that sequences do not finish
    survey_weight: Floats | None = None  # [opening], summed as they were given

    @classmethod
    def count(cls, windows: Windows) -> Self:
        data = windows.data
        held = np.flatnonzero(data.lengths)
        starts, lengths = data.offsets[held], data.lengths[held]
        weights = None if data.frequency is None else data.frequency[held]
        depth = 0 if data.space.start else min(windows.order, int(lengths.max()))
        groups = windows.opening_groups(held) if depth else {}
        sizes = [len(windows.levels[key]) + 1 for key in groups]
        packing = Packing([len(data.space) + 1] * depth + sizes)
        columns = [
            (data.codes.take(starts + step, mode="clip") + 1) * (step < lengths)
            for step in range(depth)
        ]
        columns += [codes + 1 for codes in groups.values()]
        packed, surveyed = packing.pack(columns, len(starts)), None
        keys, counts = packing.tally(packed, weights)
        if data.weights is not None:
            surveyed = packing.tally(packed, (data.weights * copies_of(data))[held])[1]
        rows = packing.unpack(keys) - 1
        endings = np.bincount(_last_known(data, held) + 1, weights, len(data.space) + 1)
        return cls(
            rows[:, :depth],
            counts,
            data.state_counts[:-1],
            endings[1:].astype(np.int64),
            np.array([lengths.min(), lengths.max()]),
            {
                key: _with_missing(windows.levels[key])[codes]
                for key, codes in zip(groups, rows.T[depth:], strict=True)
            },
            data.is_cut_off,
            surveyed,
        )

    @classmethod
    def unknown(cls, totals: Ints) -> Self:
        """The boundaries of ready-made counts, which tell of no sequence."""
        nothing = np.zeros(0, dtype=np.int64)
        return cls(nothing.reshape(0, 0), nothing, totals, np.zeros_like(totals), np.zeros(2, int))

    @property
    def n_sequences(self) -> int:
        return int(self.opening_counts.sum())

    @property
    def mean_weight(self) -> float:
        return 1.0 if self.survey_weight is None else self.survey_weight.sum() / self.n_sequences

    @property
    def opening_weights(self) -> Any:
        """The counts of the openings, under any survey weights scaled to a mean of 1."""
        surveyed = self.survey_weight
        return self.opening_counts if surveyed is None else surveyed / self.mean_weight

    @property
    def may_finish(self) -> bool:
        """Whether the sequences differ in length, and nobody has said that they are cut off."""
        return bool(self.length_range[0] < self.length_range[1]) and not self.is_cut_off

    def recoded(self, new_codes: Ints, size: int) -> Self:
        """The same counts with state i as `new_codes[i]`, among `size` states."""
        totals, endings = np.zeros((2, size), dtype=np.int64)
        kept = new_codes >= 0
        totals[new_codes[kept]], endings[new_codes[kept]] = self.totals[kept], self.endings[kept]
        openings = translate(self.openings, new_codes, size)
        return replace(self, openings=openings, totals=totals, endings=endings)

    def __add__(self, other: Self) -> Self:
        depth, parts = max(self.openings.shape[1], other.openings.shape[1]), (self, other)
        padded = [
            np.pad(rows, ((0, 0), (0, depth - rows.shape[1])), constant_values=MISSING)
            for rows in (self.openings, other.openings)
        ]
        labels = {
            key: np.concatenate([p.groups.get(key, np.full(len(p.openings), None)) for p in parts])
            for key in self.groups | other.groups
        }
        codes = [factorize_column(column)[0] for column in labels.values()]
        rows, place = distinct_rows(np.column_stack([np.concatenate(padded), *codes]))
        counts = np.bincount(place, np.concatenate([self.opening_counts, other.opening_counts]))
        first = np.unique(place, return_index=True)[1]
        surveyed = [part.survey_weight for part in parts if part.survey_weight is not None]
        lengths = np.concatenate([self.length_range, other.length_range])
        return type(self)(
            rows[:, :depth],
            counts.astype(np.int64),
            self.totals + other.totals,
            self.endings + other.endings,
            np.array([lengths[lengths > 0].min(initial=lengths.max()), lengths.max()]),
            {key: column[first] for key, column in labels.items()},
            self.is_cut_off or other.is_cut_off,
            np.bincount(place, np.concatenate(surveyed)) if surveyed else None,
        )


def _with_missing(labels: Labels) -> NDArray[Any]:
    """`labels`, and last what the code -1 stands for."""
    if isinstance(labels, np.ndarray):
        return np.append(labels, np.nan)
    return np.fromiter((*labels, None), dtype=object)


def _last_known(data: Sequences, sequences: Ints) -> Ints:
    """The last known state of each of `sequences` [n], or -1 if there is none."""
    lasts = data.offsets[sequences + 1] - 1
    if (data.codes[lasts] < 0).any():
        known = np.append(-1, np.flatnonzero(data.codes >= 0))
        lasts = known[np.searchsorted(known, lasts, side="right") - 1]
    return np.where(lasts >= data.offsets[sequences], data.codes[lasts], MISSING)
