"""Predictive checks: statistics of the data, beside those of copies that a model simulates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmc.arrays import Floats, Ints, Seed, evenly_spaced, ranges, seed_from
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import translate
from bayesmc.data.windows import POSITION, SEQUENCE, period_length
from bayesmc.errors import InputError
from bayesmc.models.base import Model
from bayesmc.report.spread import Spread
from bayesmc.report.subsample import STRETCH, subsample
from bayesmc.results.result import Result

KINDS = ("runs", "agreement", "triples", "shares")
MOST_POSITIONS = 60_000
# A misfit is real when at most this share of data sets is as unusual as the real one.
LEVEL = 0.025
# It matters if a share in the data is this far from the model's.
LEAST_MISFIT = 0.03
_FEWEST_COPIES, _MOST_COPIES = 40, 100
# The copies of one check take about this many steps and rows in all.
_EFFORT = 2 * 10**6
_PANEL = 20  # sequences
# Agreement is checked over at least a day of hours, and a little past each model's order.
_FEWEST_LAGS, _MOST_LAGS = 24, 60
_MOST_TRIPLES, _MOST_TIMES = 200, 100
_TRIPLE_STATES, _PANEL_STATES = 20, 4


@dataclass(frozen=True)
class Check:
    """One statistic at some points. `values` is [1 + copy, series, point], the real data first."""

    title: str
    x_label: str
    y_label: str
    points: list[str]
    values: Floats
    step: float  # about what one observation changes a value by
    series: tuple[str, ...] = ("",)
    ordered: bool = True

    @property
    def observed(self) -> Floats:
        return self.values[0]

    @cached_property
    def spread(self) -> Spread:
        return Spread.of(self.values[1:])

    @cached_property
    def _squares(self) -> Floats:
        """Squared standard scores, which treat the real data and the copies alike."""
        values = self.values
        return (values - values.mean(axis=0)) ** 2 / (values.var(axis=0) + self.step**2)

    @cached_property
    def p_value(self) -> float:
        """The share of data sets that are at least as unusual as the real one.

        A set is unusual if it is far from the average over all points, or at any single one.
        """
        overall, single = (
            (distance >= distance[:, None]).sum(axis=1)
            for distance in (self._squares.sum(axis=(1, 2)), self._squares.max(axis=(1, 2)))
        )
        place = np.minimum(overall, single) * (len(overall) + 1) + overall
        return float(np.mean(place <= place[0]))

    @property
    def is_real(self) -> bool:
        """Whether the misfit is more than chance."""
        return self.p_value <= LEVEL

    @cached_property
    def size(self) -> float:
        """The widest gap in a share. For counts, the share that is misplaced, beyond chance."""
        gaps = abs(self.values - self.spread.mean)
        if self.ordered:
            return float(gaps[0].max())
        misplaced = gaps.sum(axis=(1, 2)) / 2 / max(1, self.observed.sum())
        return float(max(0, misplaced[0] - misplaced[1:].mean()))

    @property
    def fails(self) -> bool:
        return self.is_real and self.size >= LEAST_MISFIT

    @property
    def outcome(self) -> str:
        return "fails" if self.fails else "small misfit" if self.is_real else "passes"

    @property
    def widest(self) -> tuple[int, int]:
        """The series and the point at which the data are furthest from the model."""
        gaps = abs(self.observed - self.spread.mean)
        series, point = np.unravel_index(gaps.argmax(), gaps.shape)
        return int(series), int(point)

    @property
    def misfit(self) -> str:
        """How large it is, in a sentence."""
        series, point = self.widest
        real, due, place = (
            self.observed[series, point],
            self.spread.mean[series, point],
            self.points[point],
        )
        if not self.ordered:
            return (
                f"{self.size:.1%} of triples are misplaced: “{place}” occurs {real:,.0f} times, "
                f"where the model expects {due:,.0f}."
            )
        what = f"share of {self.series[series]}" if self.series[series] else self.y_label
        return (
            f"At {self.x_label} {place}, the {what} is {real:.1%}, where the model has {due:.1%}."
        )

    def shown(self, most: int) -> tuple["Check", str]:
        """Only `most` points, and which they are. The worst of many stand out even by chance."""
        far = abs(self.observed - self.spread.mean)[0] * (self._squares[0, 0] > 4)
        order = np.argsort(-(far if self.is_real else self.spread.mean[0]), kind="stable")[:most]
        part = replace(self, points=[self.points[i] for i in order], values=self.values[..., order])
        which = "worst" if self.is_real else "commonest"
        return part, f"the {len(order)} {which} of {len(self.points)} triples"


class Checker:
    """Checks any of `models` on the same bounded part of `data`."""

    def __init__(self, data: Sequences, models: Iterable[Model], random_seed: Seed) -> None:
        models, space = list(models), data.space
        self.seed = seed_from(random_seed)
        # Where a model's rows are too many to draw in advance, each step draws a whole row.
        rows = max(space.n_from ** len(model.lags) for model in models)
        step = 1 if rows * space.n_to <= 10 * MOST_POSITIONS else 4 + space.n_to // 10
        self.most = max(100, MOST_POSITIONS // step)
        placed = any(
            key == POSITION or period_length(key) for model in models for key in model.groupings
        )
        self.data = part = subsample(data, self.most, np.random.default_rng(self.seed), placed)
        self.n_whole = int(data.state_counts.sum())
        self.is_part = len(part.codes) < self.n_whole

        self.n_own, self.first = len(space.own), int(space.start)
        lengths = np.sort(part.lengths)[::-1] - space.start - space.end
        # As far as a tenth of the sequences go.
        reach = int(lengths[len(lengths) // 10])
        wanted = max(_FEWEST_LAGS, *(model.order + 2 for model in models))
        self.n_lags = max(0, min(wanted, _MOST_LAGS, reach - 1 if len(part) > 1 else reach // 2))
        self.n_bins = int(max(1, lengths[0]) - 1).bit_length() + 1
        uncut = not self.is_part or placed or self.n_whole <= STRETCH * data.n_sequences
        is_panel = uncut and len(part) >= _PANEL and lengths[_PANEL - 1] > 1
        span = min(reach, int(lengths[_PANEL - 1])) if is_panel else 0
        self.times = evenly_spaced(span, _MOST_TIMES) if span else np.zeros(0, dtype=int)

        self.common = np.argsort(-data.state_counts[: self.n_own], kind="stable")[:_TRIPLE_STATES]
        self.ranks = np.full(len(space), -1)
        self.ranks[self.common] = np.arange(len(self.common))

    def checks(self, result: Result, copies: int | None = None) -> dict[str, Check]:
        """The checks that these data allow, by kind."""
        self.refuse_unfit(result)
        n = self._affordable(result) if copies is None else copies
        sets = [self.data, *result.replicate(self.data, n, self.seed)]
        runs, agreement, triples, shares = map(
            np.array, zip(*map(self._statistics, sets), strict=True)
        )
        made = self._runs(runs), self._lags(agreement), self._triples(triples), self._shares(shares)
        checks = {kind: check for kind, check in zip(KINDS, made, strict=True) if check.points}
        # With one state, only the lengths of its runs can vary.
        return {kind: check for kind, check in checks.items() if self.n_own > 1 or kind == "runs"}

    def refuse_unfit(self, result: Result) -> None:
        model, condition_on = result.model, result.counts.condition_on
        if (longest := self.data.lengths.max()) <= condition_on:
            raise InputError(
                f"Predictive checks take up to {longest:,} positions in a row from these data, and "
                f"{model.name} conditions on {condition_on:,}, so there is nothing to simulate."
            )
        if len(self.data.codes) > 10 * self.most:
            raise InputError(
                "Predictive checks simulate each sequence to its end marker, and these are too "
                "long for that. Read the data without end=True to check stretches of them."
            )
        needs_ids = SEQUENCE in model.groups and not result.predictor.covers_new(SEQUENCE)
        if needs_ids and self.is_part and self.data.ids is None:
            raise InputError(
                f"{model.name} has a matrix per sequence, so checking it on a part of the data "
                "needs the sequences' ids. Read the data with id=."
            )

    def _affordable(self, result: Result) -> int:
        size, n_to = len(self.data.codes), result.counts.space.n_to
        cost = size + min(size, len(result.counts.contexts)) * n_to
        return int(np.clip(_EFFORT // cost, _FEWEST_COPIES, _MOST_COPIES))

    def _statistics(self, data: Sequences) -> tuple[Ints, Floats, Ints, Floats]:
        codes = np.where(data.codes < self.n_own, data.codes, -1)
        depth = ranges(np.zeros_like(data.lengths), data.lengths)
        known = codes >= 0

        starts = np.flatnonzero((depth == 0) | (codes != np.roll(codes, 1)))
        lengths = np.diff(starts, append=len(codes))[known[starts]]
        # Bins of 1, 2, 3 to 4, 5 to 8 and so on.
        bins = np.frexp(lengths - 1)[1].clip(max=self.n_bins - 1)
        runs = np.bincount(bins, minlength=self.n_bins)

        agreement, near = np.zeros(self.n_lags), np.minimum(depth, 127).astype(np.int8) * known
        for lag in range(1, self.n_lags + 1):
            pairs = (near[lag:] >= lag) & known[:-lag]
            same = np.count_nonzero(pairs & (codes[lag:] == codes[:-lag]))
            agreement[lag - 1] = same / (np.count_nonzero(pairs) or 1)

        k, ranks = len(self.common), translate(codes, self.ranks, 2**14)
        whole = (near[2:] >= 2) & (ranks[:-2] >= 0) & (ranks[1:-1] >= 0) & (ranks[2:] >= 0)
        triples = np.bincount(((ranks[:-2] * k + ranks[1:-1]) * k + ranks[2:])[whole], None, k**3)

        shares = np.zeros((min(k, _PANEL_STATES), len(self.times)))
        if len(self.times):
            times = self.times + self.first
            places = (data.offsets[:-1, None] + times).clip(max=len(codes) - 1)
            held = (times < data.lengths[:, None]) & known[places]
            found = (ranks[places] == np.arange(len(shares))[:, None, None]) & held
            shares = found.sum(axis=1) / held.sum(axis=0).clip(1)
        return runs, agreement, triples, shares

    def _runs(self, counts: Ints) -> Check:
        totals = counts.sum(axis=1, keepdims=True).clip(1)
        # The last bin takes all that is longer than the runs that any tenth of the sets hold.
        held = np.flatnonzero((counts[0] > 0) | ((counts > 0).mean(axis=0) > 0.1))
        last = int(held.max(initial=0))
        counts = np.column_stack([counts[:, :last], counts[:, last:].sum(axis=1)])
        lows = [2**b // 2 + 1 for b in range(last + 1)]
        points = [f"{low}" if low < 3 else f"{low}–{2 * low - 2}" for low in lows[:-1]]
        points = [*points, f"{lows[-1]}+"] if last else []
        values = (counts / totals)[:, None]
        return Check("Run lengths", "run length", "share of runs", points, values, 1 / totals[0, 0])

    def _lags(self, values: Floats) -> Check:
        points = [str(lag + 1) for lag in range(self.n_lags)]
        step = 1 / len(self.data.codes)
        return Check(
            "Agreement by lag", "lag", "share in the same state", points, values[:, None], step
        )

    def _triples(self, counts: Ints) -> Check:
        # Chosen on all the sets together, since the data's own commonest would stand out by luck.
        pooled = counts.sum(axis=0)
        kept = np.argsort(-pooled, kind="stable")[: min(_MOST_TRIPLES, np.count_nonzero(pooled))]
        totals = counts.sum(axis=1, keepdims=True)
        values = counts[:, kept] * (totals[0] / totals.clip(1))
        names = [str(self.data.states[code]) for code in self.common]
        ranks = np.transpose(np.unravel_index(kept, (len(names),) * 3))
        points = [", ".join(names[rank] for rank in row) for row in ranks]
        return Check("Triples", "triple", "count", points, values[:, None], 1.0, ordered=False)

    def _shares(self, values: Floats) -> Check:
        names = tuple(str(self.data.states[code]) for code in self.common[:_PANEL_STATES])
        points = [str(time + self.first) for time in self.times]
        step = 1 / len(self.data)
        return Check(
            "Shares over time", "position", "share of sequences", points, values, step, names
        )
