"""One model's part of the page: its fit against its posterior, and its predictive checks."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from bayesmc.errors import InputError
from bayesmc.report import chart_layout
from bayesmc.report.advice import advice
from bayesmc.report.chart_layout import PROBABILITY, Curves, Forest, Row, Scale
from bayesmc.report.effects import EffectPanels
from bayesmc.report.estimates import Estimates, Transitions, Weights
from bayesmc.report.hidden import emissions, hidden_moves
from bayesmc.report.predictive import Check, Checker
from bayesmc.report.spread import Spread
from bayesmc.report.wording import chance, compact
from bayesmc.results.result import Result

_ALL_CONTEXTS, _COMMONEST = 16, 8
_NEXT_STATES = 6
_DIFFERENCES = 6
_WEIGHTS = 40
_TRIPLES = 8
_CURVES, _CURVE_POINTS = 4, 101


class Card(NamedTuple):
    """One context, its number of observations, and a line for each next state shown."""

    context: str
    total: float
    rows: list[Row]
    scale: Scale


class Gap(NamedTuple):
    """A next-state probability on which the fit and the posterior differ."""

    context: str
    state: str
    count_of_state: float
    total: float
    point: float
    mean: float
    row: Row


class Panel(NamedTuple):
    """A check with its chart, which is one of the two kinds."""

    check: Check
    curves: Curves | None
    forest: Forest | None
    advice: str


@dataclass(frozen=True)
class ModelSection:
    name: str
    estimates: Estimates
    weights: Forest | None
    cards: list[Card]
    gaps: list[Gap]
    n_searched: int
    usual_gap: float  # the widest in the commonest context
    panels: dict[str, Panel]
    why_unchecked: str
    effects: dict[str, Forest | Curves]  # by term or column
    hidden: dict[str, list[Card]]  # by title

    @classmethod
    def of(
        cls, name: str, estimates: Estimates, checker: Checker | None, tried: Collection[str] = ()
    ) -> Self:
        few = len(estimates.counts.contexts) <= _ALL_CONTEXTS
        contexts = estimates.commonest(_ALL_CONTEXTS if few else _COMMONEST)
        cards = _cards(estimates.transitions(contexts, _NEXT_STATES))
        gaps: list[Gap] = []
        n_searched, usual, checks, why_unchecked = 0, 0.0, {}, ""
        if estimates.fit and estimates.posterior:
            cells, n_searched = estimates.largest_differences(_DIFFERENCES)
            gaps, top = _gaps(cells), estimates.commonest(1)
            usual = abs(
                estimates.fit.predictor.mean_probs(top)
                - estimates.posterior.predictor.mean_probs(top)
            ).max()
        if checker is not None:
            try:
                checks = checker.checks(estimates.result)
            except InputError as refusal:
                why_unchecked = str(refusal)
        model, n_sequences = estimates.result.model, estimates.counts.boundaries.n_sequences
        panels = {
            kind: _panel(check, advice(kind, check, model, n_sequences, tried))
            for kind, check in checks.items()
        }
        weights = _weights(estimates.weights) if estimates.weights else None
        effects = _effects(estimates.result) if estimates.result.model.covariates else {}
        hidden = _hidden(estimates.result) if estimates.result.model.hidden_states else {}
        return cls(
            name,
            estimates,
            weights,
            cards,
            gaps,
            n_searched,
            usual,
            panels,
            why_unchecked,
            effects,
            hidden,
        )

    @property
    def has_long_labels(self) -> bool:
        return any(len(row.label) > 6 for card in self.cards for row in card.rows)

    @property
    def failed(self) -> list[str]:
        """The titles of the checks that it fails."""
        return [panel.check.title.lower() for panel in self.panels.values() if panel.check.fails]


def _cards(cells: Transitions, scale: Scale | None = None) -> list[Card]:
    cards, scale = [], scale or cells.scale
    for i, context in enumerate(cells.contexts):
        point = None if cells.point is None else cells.point[i]
        notes = [
            f"{chance(p)} ({compact(n)})"
            for p, n in zip(cells.centre[i], cells.count[i], strict=True)
        ]
        spread = cells.spread and cells.spread.at(i)
        lines = chart_layout.rows(scale, cells.states[i], notes, point, spread)
        cards.append(Card(context, cells.totals[i], lines, scale))
    return cards


def _gaps(cells: Transitions) -> list[Gap]:
    assert cells.point is not None
    assert cells.spread is not None
    numbers = zip(cells.count[:, 0], cells.point[:, 0], cells.spread.mean[:, 0], strict=True)
    return [
        Gap(card.context, card.rows[0].label, count, card.total, point, mean, card.rows[0])
        for card, (count, point, mean) in zip(_cards(cells, PROBABILITY), numbers, strict=True)
    ]


def _weights(weights: Weights) -> Forest:
    centre = weights.point if weights.spread is None else weights.spread.mean
    assert centre is not None
    kept = np.sort(np.argsort(-abs(centre), kind="stable")[:_WEIGHTS])
    point = None if weights.point is None else weights.point[kept]
    spread = weights.spread and weights.spread.at(kept)
    scale = Scale.linear(0, point, spread)
    labels = [f"{weights.dim} {weights.labels[i]}" for i in kept]
    lines = chart_layout.rows(scale, labels, [f"{w:z.3f}" for w in centre[kept]], point, spread)
    return Forest(scale, weights.title, lines)


def _hidden(result: Result) -> dict[str, list[Card]]:
    """Of one result, since a fit's hidden states need not be those of the posterior."""
    return {
        "How the hidden states move": _cards(hidden_moves(result.predictor, _NEXT_STATES)),
        "What they emit": _cards(emissions(result.predictor, _ALL_CONTEXTS, _NEXT_STATES)),
    }


def _effects(result: Result) -> dict[str, Forest | Curves]:
    terms, curves = EffectPanels(result, most_curves=_CURVES).all()
    charts: dict[str, Forest | Curves] = {}
    for term, moves, point, spread in terms:
        scale, notes = (
            Scale.ratios(point, spread),
            [f"{ratio:.3g}" for ratio in np.exp(point.clip(max=700))],
        )
        lines = chart_layout.rows(scale, moves, notes, None if spread else point, spread)
        charts[term] = Forest(scale, "odds ratio", lines)
    for name, values, moves, point, spread in curves:
        # The page spaces its points evenly.
        is_whole = len(values) == values[-1] - values[0] + 1
        grid = values if is_whole else np.linspace(values[0], values[-1], _CURVE_POINTS)
        even = np.vectorize(partial(np.interp, grid, values), signature="(n)->(m)")
        axes, points = (name, "odds, times those at the average"), [f"{x:.4g}" for x in grid]
        bands = spread and Spread(*map(even, spread))
        charts[f"Along {name}"] = Curves.of(axes, points, moves, even(point), bands, Scale.ratios)
    return charts


def _panel(check: Check, remedy: str) -> Panel:
    if check.ordered:
        axes = check.x_label, check.y_label
        curves = Curves.of(axes, check.points, check.series, check.observed, check.spread)
        return Panel(check, curves, None, remedy)
    worst, which = check.shown(_TRIPLES)
    observed, spread = worst.observed[0], worst.spread.at(0)
    scale = Scale.counting(observed, spread)
    lines = chart_layout.rows(
        scale, worst.points, [f"{n:,.0f}" for n in observed], observed, spread
    )
    return Panel(check, None, Forest(scale, f"count of {which}", lines), remedy)
