"""The maxima of a hidden Markov model: a race of EM from many starts, and then from the best."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bayesmc.arrays import Floats, evenly_spaced, normalised, ranges
from bayesmc.chain.hidden_table import stacked
from bayesmc.inference import em
from bayesmc.inference.draws import Values
from bayesmc.models.hidden import starts
from bayesmc.models.hidden.starts import Points
from bayesmc.models.hidden.steps import Steps

type Modes = list[tuple[float, Floats]]

# The search runs on about this many steps for each entry of a table, within these bounds.
_STEPS_PER_ENTRY, _FEWEST_STEPS, _MOST_STEPS = 300, 20_000, 300_000
_STRETCH = 2000
# A race has as many starts as take this many multiplications in one EM step, within these bounds.
_EFFORT, _FEWEST_STARTS, _MOST_STARTS = 2 * 10**6, 16, 200
# The first race has twice as many, and at least so many.
_FEWEST_FIRST = 64
# A race runs this many steps before it halves its field, until so few are left.
_HEAT, _FINALISTS = 6, 3
# Neighbours of the best are raced until they fail to beat it this often in a row.
_PATIENCE, _MOST_RACES = 2, 12
# The finalists' rounds of accelerated EM and its tolerance; and their rounds on all the data.
_ROUNDS, _TOLERANCE, _LAST_ROUNDS = 25, 1e-4, 4
# Added to expected counts, it keeps every entry alive and no product subnormal.
_FLOOR = 1e-20


class EM:
    """EM on `steps` without covariates, whose points [start, parameter] hold the three parts.

    `priors` are their concentrations, with 0 at structural zeros, to which `extra` is added.
    """

    def __init__(self, steps: Steps, priors: Values, extra: float) -> None:
        self.steps, self.priors = steps, priors
        concentrations = np.concatenate([prior.ravel() for prior in priors.values()])
        self.is_allowed = concentrations > 0
        self.pseudo = (concentrations + extra - 1) * self.is_allowed
        self._ends = np.cumsum([0, *(prior.size for prior in priors.values())])

    def unpack(self, points: Floats) -> Points:
        parts = zip(pairwise(self._ends), self.priors.values(), strict=True)
        return Points(*(points[:, a:b].reshape(-1, *prior.shape) for (a, b), prior in parts))

    def from_counts(self, counts: Points) -> Floats:
        """The M step."""
        totals = (_flat(counts) + self.pseudo + _FLOOR) * self.is_allowed
        return _flat(Points(*map(normalised, self.unpack(totals))))

    def expected_counts(self, points: Floats) -> tuple[Floats, Points]:
        """The E step, with the log-likelihood [start]."""
        initial, moves, emissions = self.unpack(points)
        tables = stacked(np, initial, moves[:, None], emissions)
        totals, counts = self.steps.expected_counts(tables)
        initial, moves, emissions = self.steps.split(counts)
        return totals, Points(initial, moves[:, 0], emissions)

    def step(self, points: Floats) -> tuple[Floats, Floats]:
        totals, counts = self.expected_counts(points)
        log_priors = np.log(np.maximum(points, 1e-300)) @ self.pseudo
        return self.from_counts(counts), totals + log_priors

    def race(self, field: Points) -> Modes:
        """Successive halving (Jamieson and Talwalkar 2016), and the finalists to their maxima."""
        points = self.from_counts(field)
        while len(points) > _FINALISTS:
            for _ in range(_HEAT):
                points, heights = self.step(points)
            points = points[np.argsort(-heights)[: max(_FINALISTS, len(points) // 2)]]
        return em.maximise(self.step, points, _ROUNDS, _TOLERANCE)


def hidden_modes(
    steps: Steps, priors: Values, extra: float, given: Values
) -> list[tuple[float, Values]]:
    """The few highest modes that the search finds, short of their very tops, best first.

    It is the same every time. `given` holds any part of the start that the user has set.
    """
    whole, rng = EM(steps, priors, extra), np.random.default_rng(0)
    k, size = steps.n_hidden, sum(prior.size for prior in priors.values())
    sample = _sample(steps, int(np.clip(_STEPS_PER_ENTRY * size, _FEWEST_STEPS, _MOST_STEPS)))
    search = whole if sample is steps else EM(sample, priors, extra)
    n = int(np.clip(_EFFORT // (len(sample) * k**2 + 20 * size), _FEWEST_STARTS, _MOST_STARTS))
    is_set = k == 1 or given.keys() >= {"hidden_transition", "transition"}
    n_first = 1 if is_set else max(2 * n, _FEWEST_FIRST)
    first = starts.first_field(sample, priors["hidden_transition"] > 0, n_first, rng)
    total = sample.weight.sum()
    for part, name in zip(first, priors, strict=True):
        if name in given:
            # A zero could never be left, and only hidden_moves= is meant to be final.
            part[:] = total * (given[name] + 1e-6)
    modes = search.race(first)

    def around(best: Floats) -> Modes:
        counts = search.expected_counts(best[None])[1]
        return search.race(starts.neighbours(Points(*(part[0] for part in counts)), n, rng))

    if k > 1 and not given:
        modes = _climb(modes, around)
    points = np.array([point for _, point in em.distinct_modes(modes)[:_FINALISTS]])
    # What the sample lacks is given a chance, and so is an initial law that stuck at a corner.
    shaken = Points(*(normalised(part + 1e-5) for part in whole.unpack(points)))
    shaken.initial[:] = 1 / k
    points = _flat(shaken) * whole.is_allowed
    if search is whole:
        points = np.vstack([points, em.distinct_modes(modes)[0][1]])
    modes = em.distinct_modes(em.maximise(whole.step, points, _LAST_ROUNDS, _TOLERANCE))
    return [
        (
            height,
            {name: part[0] for name, part in zip(priors, whole.unpack(point[None]), strict=True)},
        )
        for height, point in modes
    ]


def _climb(modes: Modes, around: Callable[[Floats], Modes]) -> Modes:
    """`modes`, and those that are found `around` the best so far."""
    failures = 0
    for _ in range(_MOST_RACES):
        best, point = max(modes, key=lambda mode: mode[0])
        modes = modes + (found := around(point))
        failures = 0 if found[0][0] > best + em.SAME_HEIGHT else failures + 1
        if failures == _PATIENCE:
            break
    return modes


def _sample(steps: Steps, size: int) -> Steps:
    """Evenly spread stretches of about `size` steps in all, each as a sequence of its own."""
    if len(steps) <= 3 * size:
        return steps
    firsts = np.flatnonzero(steps.depths % _STRETCH == 0)
    chosen = evenly_spaced(len(firsts), max(1, len(firsts) * size // len(steps)))
    lengths = np.diff(firsts, append=len(steps))[chosen]
    sample = steps.take(ranges(firsts[chosen], lengths))
    sample.pattern[np.cumsum(lengths) - lengths] = -1
    return replace(sample, weight=sample.weight * (steps.weight.sum() / sample.weight.sum()))


def _flat(parts: Points) -> Floats:
    return np.hstack([part.reshape(len(part), -1) for part in parts])
