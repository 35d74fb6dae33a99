"""The part of the page that shows what one model says of the process."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayesmc.arrays import Floats, evenly_spaced
from bayesmc.data.packing import distinct_rows
from bayesmc.data.sequences import Sequences
from bayesmc.errors import InputError
from bayesmc.report import chart_layout
from bayesmc.report.chart_layout import Curves, Forest, Scale
from bayesmc.report.flows import Flows, Nodes
from bayesmc.report.predictive import Checker
from bayesmc.report.process_map import ProcessMap
from bayesmc.report.spread import Spread
from bayesmc.report.trends import clocks, trend
from bayesmc.results.result import Result
from bayesmc.results.tables import observed_run_lengths

_STATES, _GROUPS, _BARS, _TRENDS, _RUNS = 18, 4, 8, 6, 6
_DRAWS, _CONTEXTS, _COPIES = 200, 60, 20
# How sequences start and end is shown from this many on.
_SEQUENCES = 5
# States last if one of them has a mean run of this many steps.
_LASTING = 1.5


class Cell(NamedTuple):
    target: str
    prob: float
    seen: float | None


class MatrixRow(NamedTuple):
    source: str
    total: float | None
    cells: list[Cell]


class Bar(NamedTuple):
    label: str
    n: float
    share: float


@dataclass(frozen=True)
class ProcessSection:
    name: str
    flows: Flows
    map: ProcessMap
    matrices: dict[str, list[MatrixRow]]  # by title
    starts: list[Bar]
    ends: list[Bar]
    stays: Forest | None
    runs: dict[str, Curves]  # by state
    trends: dict[str, dict[str, Curves]]  # by clock and move

    @classmethod
    def of(cls, name: str, result: Result, data: Sequences | None, checker: Checker | None) -> Self:
        boundaries = result.counts.boundaries
        nodes = Nodes.commonest(result.counts.space, boundaries.totals, _STATES)
        flows = Flows.of_result(result, data, nodes)
        drawn, starts, ends = ProcessMap.of(flows), [], []
        order = list(range(nodes.others))
        # Named steps read best as they come in a case, and numbers in their own order.
        if nodes.space.end and all(isinstance(label, str) for label in nodes.space.own):
            heights = {box.node: box.y for box in drawn.boxes}
            order.sort(key=lambda node: heights.get(node, np.inf))
        if boundaries.n_sequences >= _SEQUENCES:
            firsts = flows.steps if flows.counts is None else flows.counts
            starts = _bars(nodes, firsts[nodes.start])
            lasts = firsts[:, nodes.end] if nodes.space.end else nodes.gathered(boundaries.endings)
            ends = _bars(nodes, lasts)
        stays = _stays(result, flows, order)
        runs = _runs(result, flows, checker) if stays and checker else {}
        trends = dict(_trends(result, clock) for clock in clocks(result.predictor))
        matrices = {"What follows each state": _matrix(flows, order)} | {
            title: _matrix(own, order) for title, own in _by_group(result, nodes).items()
        }
        return cls(name, flows, drawn, matrices, starts, ends, stays, runs, trends)


def _by_group(result: Result, nodes: Nodes) -> dict[str, Flows]:
    counts, n_groupings = result.predictor.context_counts, len(result.model.groups)
    groups, place = distinct_rows(counts.contexts[:, :n_groupings])
    if not 1 < len(groups) <= _GROUPS or 1 not in counts.lags:
        return {}
    titles = (
        ", ".join(
            f"{name} is {counts.levels[name][code]}"
            for name, code in zip(result.model.groups, group, strict=True)
        )
        for group in groups
    )
    return {
        f"Where {title}": Flows.of_contexts(result, nodes, place == at)
        for at, title in enumerate(titles)
    }


def _matrix(flows: Flows, order: list[int]) -> list[MatrixRow]:
    nodes, labels, counts = flows.nodes, flows.nodes.labels, flows.counts
    states = [*order, nodes.others] if nodes.n_others else order
    sources = [nodes.start, *states] if nodes.space.start else states
    targets = [*states, nodes.end] if nodes.space.end else states
    return [
        MatrixRow(
            labels[i],
            None if counts is None else counts[i].sum(),
            [
                Cell(labels[j], flows.probs[i, j], None if counts is None else counts[i, j])
                for j in targets
            ],
        )
        for i in sources
        if flows.probs[i].any()
    ]


def _bars(nodes: Nodes, amounts: Floats) -> list[Bar]:
    """The commonest, and the rest together."""
    order = [node for node in np.argsort(-amounts[: nodes.others], kind="stable") if amounts[node]]
    bars = [(nodes.labels[node], amounts[node]) for node in order[:_BARS]]
    if (rest := amounts.sum() - sum(n for _, n in bars)) >= 0.5:
        bars.append(("any other", rest))
    return [Bar(label, n, n / amounts.sum()) for label, n in bars]


def _stays(result: Result, flows: Flows, order: list[int]) -> Forest | None:
    """A state's mean run is its visits over its exits, in a model of any order."""
    staying = flows.probs.diagonal()
    order = [node for node in order if 0 < staying[node] < 1 - 1e-9 and flows.visits[node]]
    means, spread = 1 / (1 - staying[order]), None
    if means.max(initial=0) < _LASTING:
        return None
    if result.predictor.shape and flows.averages and np.isin(order, flows.averages[1]).all():
        (averages, sources), numbers = flows.averages, evenly_spaced(result.predictor.size, _DRAWS)
        rows = averages.draws(np.searchsorted(sources, order), numbers, _CONTEXTS)
        leaving = 1 - rows[:, np.arange(len(order)), flows.nodes.shown[order]]
        # The openings' steps count too, and they have no draws.
        leaving *= 1 / means / leaving.mean(axis=0)
        spread = Spread.of(1 / leaving.clip(1e-9))._replace(mean=means)
    scale, labels = Scale.counting(means, spread), [flows.nodes.labels[node] for node in order]
    notes = [f"{mean:,.1f}" for mean in means]
    lines = chart_layout.rows(scale, labels, notes, None if spread else means, spread)
    return Forest(scale, "mean number of steps in a row", lines)


def _runs(result: Result, flows: Flows, checker: Checker) -> dict[str, Curves]:
    """The share of runs that last so long, in the data and in copies with the same gaps."""
    try:
        checker.refuse_unfit(result)
    except InputError:
        return {}
    sets, nodes = (
        [checker.data, *result.replicate(checker.data, _COPIES, checker.seed)],
        flows.nodes,
    )
    staying, charts = flows.probs.diagonal()[: nodes.others], {}
    lasting = np.flatnonzero((staying > 1 - 1 / _LASTING) & (staying < 1 - 1e-9))
    for node in np.sort(lasting[np.argsort(-flows.visits[lasting], kind="stable")[:_RUNS]]):
        n = int(min(3 / (1 - staying[node]) + 2, checker.data.lengths.max()))
        shares = np.array([observed_run_lengths(each, nodes.shown[node], n) for each in sets])
        lasted = 1 - np.pad(shares, ((0, 0), (1, 0)))[:, :-1].cumsum(axis=1)
        # Some of the copies may have no run that is followed as far as the data's.
        lasted[1:] = np.fmin.accumulate(lasted[1:], axis=1)
        at = evenly_spaced(int(np.isfinite(lasted[0]).sum()), 60)
        if len(at) > 2:
            axes, points = ("steps", "share of runs that last so long"), [str(t + 1) for t in at]
            spread, scale = Spread.of(lasted[1:, None, at]), lambda *_: chart_layout.PROBABILITY
            charts[nodes.labels[node]] = Curves.of(
                axes, points, [""], lasted[:1, at], spread, scale
            )
    return charts


def _trends(result: Result, clock: str) -> tuple[str, dict[str, Curves]]:
    title, points, moves, mean, spread = trend(result.predictor, clock, _TRENDS)
    return title, {
        move: Curves.of(
            (title, "probability"),
            points,
            [""],
            mean[[at]],
            spread and spread.at([at]),
            lambda *values: Scale.linear(0, *values),
        )
        for at, move in enumerate(moves)
    }
