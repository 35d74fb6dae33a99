"""A point estimate set against its posterior: next-state probabilities and weights."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints, evenly_spaced
from bayesmc.data.counts import Counts
from bayesmc.data.states import START
from bayesmc.report.chart_layout import Scale
from bayesmc.report.spread import Spread
from bayesmc.results.posterior import EXTERNAL
from bayesmc.results.predictor import Predictor
from bayesmc.results.result import Result

# Probabilities drawn for one set of intervals, and looked at in one search for differences.
_DRAWN = 10**6
_SEARCHED = 2 * 10**6
_SCREENING_DRAWS = 64
_FEWEST_DRAWS, _MOST_DRAWS = 200, 2000
# One start marker says as much as many.
_STARTS = f"({START}, )+{START}"


@dataclass(frozen=True)
class Transitions:
    """Some next states in some contexts. Arrays are [context, slot], and `totals` [context]."""

    contexts: list[str]
    states: list[list[str]]
    count: Floats
    totals: Floats
    point: Floats | None
    spread: Spread | None

    @property
    def centre(self) -> Floats:
        """The posterior mean, or else the estimate."""
        found = self.point if self.spread is None else self.spread.mean
        assert found is not None
        return found

    @property
    def scale(self) -> Scale:
        return Scale.probability(self.centre[self.count >= 1])


@dataclass(frozen=True)
class Weights:
    """A weight for each lag or component; arrays are [label]."""

    name: str
    title: str
    dim: str
    labels: list[int]
    point: Floats | None
    spread: Spread | None


@dataclass(frozen=True)
class Estimates:
    """A model's fit, its posterior, or both."""

    fit: Result | None
    posterior: Result | None

    @classmethod
    def of(cls, result: Result, with_fit: bool = False) -> Self:
        """One result. `with_fit` sets a posterior beside the fit to the same counts, if any."""
        if not result.predictor.shape:
            return cls(result, None)
        # The MAP under our prior says nothing of draws under another.
        if not with_fit or result.method == EXTERNAL:
            return cls(None, result)
        if result.model.estimator(result.counts).why_no_fit():
            return cls(None, result)
        return cls(result.model.fit(result.counts, progressbar=False), result)

    @property
    def result(self) -> Result:
        """The posterior if there is one, or else the fit."""
        found = self.posterior or self.fit
        assert found is not None
        return found

    @property
    def point_name(self) -> str:
        """What a legend calls the fit."""
        return "point estimate" if self.result.predictor.learns_prior else "MAP"

    @property
    def sets_likelihood_against_prior(self) -> bool:
        """Whether the fit has no prior, and the posterior has one that is scaled to the data."""
        return self.posterior is not None and bool(self.posterior.predictor.estimator.scale)

    @property
    def is_mixture(self) -> bool:
        return self.result.predictor.component_weights.shape[1] > 1

    @property
    def counts(self) -> Counts:
        return self.result.predictor.context_counts

    def commonest(self, most: int, among: Bools | None = None) -> Ints:
        """The commonest contexts [n, key] `among` [context], in their own order if all fit."""
        rows = np.arange(len(self.counts.totals)) if among is None else np.flatnonzero(among)
        if len(rows) > most:
            rows = rows[np.argsort(-self.counts.totals[rows], kind="stable")[:most]]
        return self.counts.contexts[rows]

    def transitions(self, contexts: Ints, most_states: int) -> Transitions:
        """The likeliest `most_states` next states of each of `contexts` [n, key]."""
        n_to = self.counts.space.n_to
        if n_to <= most_states:
            return self._cells(contexts, np.tile(np.arange(n_to), (len(contexts), 1)))
        rows = (self.fit or self.result).predictor.mean_probs(contexts)
        return self._cells(contexts, np.argsort(-rows, axis=1, kind="stable")[:, :most_states])

    def largest_differences(self, most: int) -> tuple[Transitions, int]:
        """The widest gap between fit and posterior mean in each of the `most` contexts where
        that is widest, and how many contexts were searched."""
        assert self.fit is not None
        assert self.posterior is not None
        counts, post = self.counts, self.posterior.predictor
        exact = self.posterior.method == "exact"
        room = max(2 * most, _SEARCHED // (counts.space.n_to * (1 if exact else _SCREENING_DRAWS)))
        rows = np.argsort(counts.totals, kind="stable")
        if len(rows) > room:
            rows = rows[evenly_spaced(len(rows), room)]
        contexts = counts.contexts[rows]
        point = self.fit.predictor.mean_probs(contexts)
        if not exact:
            # A few draws find the candidates, and all draws then settle their order.
            rough = post.mixed_probs(contexts, evenly_spaced(post.size, _SCREENING_DRAWS)).mean(
                axis=0
            )
            kept = np.argsort(-abs(rough - point).max(axis=1), kind="stable")[: 3 * most]
            contexts, point = contexts[kept], point[kept]
        gaps = abs(post.mean_probs(contexts) - point)
        widest = np.argsort(-gaps.max(axis=1), kind="stable")[:most]
        return self._cells(contexts[widest], gaps[widest].argmax(axis=1)[:, None]), len(rows)

    def _cells(self, contexts: Ints, targets: Ints) -> Transitions:
        counts, post = self.counts, None if self.posterior is None else self.posterior.predictor
        cells = (np.arange(len(contexts))[:, None], targets)
        table, spread = counts.dense(counts.find(contexts)), None
        if post is not None:
            draws = evenly_spaced(
                post.size, int(np.clip(_DRAWN // table.size, _FEWEST_DRAWS, _MOST_DRAWS))
            )
            spread = Spread.of(post.held(post.mixed_probs(contexts, draws), contexts)[:, *cells])
            spread = spread._replace(mean=_means(post, contexts)[cells])
        return Transitions(
            [re.sub(_STARTS, START, str(label)) for label in counts.context_labels(contexts)],
            [[str(counts.states[code]) for code in row] for row in targets],
            table[cells],
            table.sum(axis=1),
            None if self.fit is None else _means(self.fit.predictor, contexts)[cells],
            spread,
        )

    @cached_property
    def weights(self) -> Weights | None:
        """The lag or component weights, if the model has any; contributions where they exist."""
        predictor = self.result.predictor
        if (name := predictor.weights_name) is None:
            return None
        (dim,), draws = predictor.variables()[name]
        return Weights(
            name,
            f"{dim} {name.removesuffix('s')}",
            dim,
            list(predictor.coords({dim})[dim]),
            None if self.fit is None else self.fit.params[name].values,
            Spread.of(draws) if self.posterior else None,
        )


def _means(predictor: Predictor, contexts: Ints) -> Floats:
    return predictor.held(predictor.mean_probs(contexts), contexts)
