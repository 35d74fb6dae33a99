"""A point estimate set against its posterior: next-state probabilities and weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.data.counts import Counts
from bayesmc.report.spread import Spread, thinned

if TYPE_CHECKING:
    from bayesmc.results.base import Result
    from bayesmc.results.fit import Fit
    from bayesmc.results.posterior import Posterior

# Probabilities drawn for one set of intervals, and looked at in one search for differences.
_DRAWN = 10**6
_SEARCHED = 2 * 10**6
_SCREENING_DRAWS = 64


@dataclass(frozen=True)
class Transitions:
    """Some next states in some contexts. Arrays are [context, slot], and `totals` [context]."""

    contexts: list[str]
    states: list[list[str]]
    count: Floats
    totals: Floats
    point: Floats | None
    spread: Spread | None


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

    fit: "Fit | None"
    posterior: "Posterior | None"

    @classmethod
    def beside(cls, posterior: "Posterior") -> Self:
        """A posterior with the fit to the same counts, if the model has one."""
        model = posterior.model
        fit = None if model.why_no_fit() else model.fit(posterior.counts, progressbar=False)
        return cls(fit, posterior)

    @property
    def result(self) -> "Fit | Posterior":
        """The posterior if there is one, or else the fit."""
        found = self.posterior or self.fit
        assert found is not None
        return found

    @property
    def point_name(self) -> str:
        """What a legend calls the fit: a hierarchical model's is no MAP."""
        return "MAP" if self.result.model.estimate_name == "MAP" else "point estimate"

    @property
    def is_mixture(self) -> bool:
        return self.result.component_weights.shape[1] > 1

    @cached_property
    def counts(self) -> Counts:
        """The counts by context; a mixture's are pooled over its sequences."""
        return self.result.counts.project(self.result.model.keys)[0]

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
        rows = (self.fit or self.result).mean_rows(contexts)
        return self._cells(contexts, np.argsort(-rows, axis=1, kind="stable")[:, :most_states])

    def largest_differences(self, most: int) -> tuple[Transitions, int]:
        """The widest gap between fit and posterior mean in each of the `most` contexts where
        that is widest, and how many contexts were searched."""
        assert self.fit is not None
        assert self.posterior is not None
        counts, post = self.counts, self.posterior
        exact = post.method == "exact"
        room = max(2 * most, _SEARCHED // (counts.space.n_to * (1 if exact else _SCREENING_DRAWS)))
        rows = np.argsort(counts.totals, kind="stable")
        if len(rows) > room:
            rows = rows[thinned(len(rows), room)]
        contexts = counts.contexts[rows]
        point = self.fit.mean_rows(contexts)
        if not exact:
            # A few draws find the candidates, and all draws then settle their order.
            rough = draws_of(post, contexts, thinned(post.size, _SCREENING_DRAWS)).mean(axis=0)
            kept = np.argsort(-abs(rough - point).max(axis=1), kind="stable")[: 3 * most]
            contexts, point = contexts[kept], point[kept]
        gaps = abs(post.mean_rows(contexts) - point)
        widest = np.argsort(-gaps.max(axis=1), kind="stable")[:most]
        return self._cells(contexts[widest], gaps[widest].argmax(axis=1)[:, None]), len(rows)

    def _cells(self, contexts: Ints, targets: Ints) -> Transitions:
        counts, post = self.counts, self.posterior
        cells = (np.arange(len(contexts))[:, None], targets)
        table, spread = counts.dense(counts.find(contexts)), None
        if post is not None:
            draws = thinned(post.size, int(np.clip(_DRAWN // table.size, 200, 2000)))
            spread = Spread.of(draws_of(post, contexts, draws)[:, *cells])
            spread = spread._replace(mean=post.mean_rows(contexts)[cells])
        return Transitions(
            [str(label) for label in counts.context_labels(contexts)],
            [[str(counts.states[code]) for code in row] for row in targets],
            table[cells],
            table.sum(axis=1),
            None if self.fit is None else self.fit.mean_rows(contexts)[cells],
            spread,
        )

    @cached_property
    def weights(self) -> Weights | None:
        """The lag or component weights, if the model has any; contributions where they exist."""
        # Asked first because `params` of a large chain would be all of its rows.
        if "weights" not in self.result.batch.values:
            return None
        params = self.result.params
        name = "contribution" if "contribution" in params else "weights"
        dim = str(params[name].dims[-1])
        labels = params[dim].values.tolist()
        return Weights(
            name,
            f"{dim} {name.removesuffix('s')}",
            dim,
            labels,
            None if self.fit is None else self.fit.params[name].values,
            Spread.of(params[name].values.reshape(-1, len(labels))) if self.posterior else None,
        )


def draws_of(result: "Result", contexts: Ints, draws: Ints) -> Floats:
    """P(next state) [draw, context, to_state]; a mixture's components are averaged by weight."""
    weights = result.component_weights[draws].T[:, :, None, None]
    if len(weights) == 1:
        return result.rows(contexts, draws)
    return np.sum([w * result.rows(contexts, draws, k) for k, w in enumerate(weights)], axis=0)
