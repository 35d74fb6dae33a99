"""The counts of ever shorter contexts, and what they say about the row of a longer one.

A level drops one key of the level below it: groupings first, then the oldest lag. Each level has a
strength s. A row with counts c and total n passes c (s + 1) / (n + s) up to its parent. Coming
down, let a be the parent's prior and counts, less what this row passed up, and N its total. The
row's prior is a s / (s + N + 1): the mean and variance of a row about an uncertain parent.

So no row's prior depends on its own counts, and leaving one of them out is a closed form.
"""

from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.data.counts import Counts
from bayesmc.data.windows import SEQUENCE, Key
from bayesmc.inference.lbfgs import minimise

# The prior standard deviation of a log strength, and how far from its centre one is sought.
SPREAD, REACH = 2.0, 20.0
# The search for strengths stops when a step adds less than this share to what it has gained.
_LEAST_SHARE = 1e-6

type Strengths = tuple[float, ...] | Floats


class Link(NamedTuple):
    """A level and its parent. An entry is a cell or, after all the cells, a row's total."""

    row: Ints  # [entry]
    parent: Ints  # [entry], an entry of the level above
    totals: slice  # of the entries


class Messages(NamedTuple):
    """What passes between one level and its parent."""

    counts: Floats  # [entry]
    worth: Floats  # [row], the share of its counts that a row passes up
    others: Floats  # [entry], the a of each row
    shrinkage: Floats  # [row], what multiplies a


class Suffixes:
    """`counts` under each of `keys`, from the top level down to their own."""

    def __init__(self, counts: Counts, keys: list[tuple[Key, ...]]) -> None:
        # A row without counts, such as a gap leads to, is one that never occurs.
        counts = counts if counts.totals.all() else counts.select(counts.count > 0)
        self.levels, self.places = [counts], list[Ints]()
        for fewer in keys[-2::-1]:
            level, place = self.levels[0].project(fewer)
            self.levels.insert(0, level)
            self.places.insert(0, place)

    def rows_above(self, contexts: Ints) -> Ints:
        """The row [n, level] of each level's part of `contexts` [n, key]; -1 if it never occurs."""
        keys = self.levels[-1].keys
        parts = [contexts[:, [keys.index(key) for key in level.keys]] for level in self.levels]
        return np.column_stack(list(map(Counts.find, self.levels, parts)))

    def longest(self, contexts: Ints) -> Floats:
        """The counts [n, to_state] of the longest part of each of `contexts` that occurs."""
        table = np.zeros((len(contexts), self.levels[0].space.n_to))
        for level, rows in zip(self.levels, self.rows_above(contexts).T, strict=True):
            table[rows >= 0] = level.dense(rows[rows >= 0])
        return table

    @cached_property
    def links(self) -> list[Link]:
        """One for each level but the top."""
        links = []
        for above, level, place in zip(self.levels, self.levels[1:], self.places, strict=False):
            row = np.concatenate([level.row, np.arange(len(level.contexts))])
            parent_total = len(above.count) + above.row[place[level.bounds[:-1]]]
            links.append(Link(row, np.append(place, parent_total), slice(len(level.count), None)))
        return links

    @cached_property
    def _observed(self) -> Floats:
        return np.append(self.levels[-1].weight, self.levels[-1].totals)

    @cached_property
    def _less_one(self) -> Floats:
        """`_observed` without one observation, which has the mean weight of its entry."""
        lowest = self.levels[-1]
        n = np.append(lowest.count, np.bincount(lowest.row, lowest.count))
        return self._observed - self._observed / n

    @cached_property
    def _row_weights(self) -> list[Any]:
        """For each level, the survey weight [row] of rows that belong to one sequence, or 1."""
        return [
            level.totals / np.bincount(level.row, level.count)
            if level.is_weighted and SEQUENCE in level.keys
            else 1
            for level in self.levels
        ]

    def worth(self, depth: int, totals: Floats, strength: float) -> Floats:
        """The share of their counts, which have these `totals`, that the rows of a level pass up.

        A survey weight makes a sequence stand for more people, and no better known.
        """
        return (strength + 1) / (totals / self._row_weights[depth] + strength)

    def pass_up(self, strengths: Strengths) -> tuple[list[Floats], list[Floats]]:
        """Each level's counts [entry], and below the top each row's worth to its parent [row]."""
        counts, worths = [self._observed], list[Floats]()
        for depth, link in reversed(list(enumerate(self.links, 1))):
            worths.insert(0, self.worth(depth, counts[0][link.totals], strengths[depth]))
            counts.insert(0, np.bincount(link.parent, counts[0] * worths[0][link.row]))
        return counts, worths

    def pass_down(self, base: Floats, strengths: Strengths) -> tuple[Floats, list[Messages]]:
        """The prior [entry] of the lowest level, where that of the top is its strength × `base`."""
        counts, worths = self.pass_up(strengths)
        prior, passed = strengths[0] * base, []
        for depth, (link, worth) in enumerate(zip(self.links, worths, strict=True), 1):
            own, strength = counts[depth], strengths[depth]
            siblings = counts[depth - 1][link.parent] - own * worth[link.row]
            others = prior[link.parent] + siblings.clip(0)
            shrinkage = strength / (strength + others[link.totals] + 1)
            prior = others * shrinkage[link.row]
            passed.append(Messages(own, worth, others, shrinkage))
        return prior, passed

    def effective_levels(self, strengths: Strengths) -> list[Counts]:
        """The levels, each with the counts that reach it from below."""
        levels = [copy(level) for level in self.levels]
        for level, counts in zip(levels, self.pass_up(strengths)[0], strict=True):
            level.weight, level.totals = np.split(counts, [len(level.count)])
        return levels

    def best_strengths(self, base: Floats) -> tuple[float, ...]:
        """The strengths that LOO prefers, under a wide prior about those of flat rows."""
        centre = np.full(len(self.levels), np.log(self.levels[0].space.n_to))
        centre[0] = 0
        # A level with more cells bends the loss more.
        units = np.array([len(level.count) for level in self.levels]) ** -0.5
        start = self._loo(base, np.exp(centre))[0]

        def loss(steps: Floats) -> tuple[float, Floats]:
            offsets = steps * units
            elpd, slopes = self._loo(base, np.exp(centre + offsets))
            penalty = offsets @ offsets / SPREAD**2 / 2
            gain = elpd - penalty - start
            return -gain, (offsets / SPREAD**2 - slopes) * units

        bounds = np.column_stack([-REACH / units, REACH / units])
        steps = minimise(loss, 0 * centre, bounds, ftol=_LEAST_SHARE)[1]
        return tuple(np.exp(centre + steps * units).tolist())

    def _loo(self, base: Floats, strengths: Floats) -> tuple[float, Floats]:
        """The elpd, and its slope in each log strength [level], by running both passes backward."""
        prior, passed = self.pass_down(base, strengths)
        signed = self._observed.copy()
        signed[len(self.levels[-1].count) :] *= -1
        left = prior + self._less_one
        elpd, slopes = float((signed * np.log(left)).sum()), np.zeros(len(strengths))
        # Each d_x is the slope of the elpd in x.
        d_prior, d_others, d_counts = signed / left, list[Floats](), [np.zeros(len(left))]
        for depth in range(len(passed), 0, -1):
            link, down, strength = self.links[depth - 1], passed[depth - 1], strengths[depth]
            d_log_shrinkage = np.bincount(link.row, d_prior * down.others) * down.shrinkage
            slopes[depth] = (d_log_shrinkage * (1 - down.shrinkage)).sum()
            d_others.insert(0, d_prior * down.shrinkage[link.row])
            d_others[0][link.totals] -= d_log_shrinkage * down.shrinkage / strength
            d_prior = np.bincount(link.parent, d_others[0]).astype(float, copy=False)
            d_counts.insert(0, d_prior.copy())
        slopes[0] = (d_prior * base).sum() * strengths[0]
        for depth, (link, up) in enumerate(zip(self.links, passed, strict=True), 1):
            strength, d_sent = strengths[depth], d_counts[depth - 1][link.parent]
            d_sent -= d_others[depth - 1]
            d_log_worth = np.bincount(link.row, d_sent * up.counts) * up.worth
            slopes[depth] += (d_log_worth * (1 - up.worth)).sum() * strength / (strength + 1)
            d_counts[depth] += d_sent * up.worth[link.row]
            d_counts[depth][link.totals] -= (
                d_log_worth * up.worth / (strength + 1) / self._row_weights[depth]
            )
        return elpd, slopes
