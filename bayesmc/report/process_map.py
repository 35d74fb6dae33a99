"""The process map: which steps get an arrow, and where Graphviz puts them."""

from dataclasses import dataclass
from textwrap import wrap
from typing import Any, NamedTuple, Self
from unicodedata import east_asian_width

import numpy as np

from bayesmc.arrays import Bools, Floats
from bayesmc.report.flows import Flows
from bayesmc.report.wording import chance

# Sizes are in points. Those of text are set here, so that no font of the machine's moves a box.
FONT, SMALL_FONT, LINE = 12, 10, 14
_LINE_LENGTH, _MOST_LINES = 14, 4
_EMPTY = "<TR><TD></TD></TR>"
# Beside those that give each state a way in and out, there are about this many arrows to a state.
_ARROWS_PER_STATE, _FEWEST_ARROWS = 1.9, 12
# A step that is this unlikely, and this rare beside the commonest, gets an arrow only if needed.
_UNLIKELY, _RARE = 0.05, 0.02
# Without a marker, the start is drawn if so many sequences open this far from the usual shares.
_MANY_STARTS, _OWN_STARTS = 20, 0.25


class Box(NamedTuple):
    """`x` and `y` are its centre, from the top left."""

    label: list[tuple[str, float]]  # each line, and its y
    stays: tuple[str, float] | None  # the chance of staying, which would crowd a map as an arrow
    x: float
    y: float
    width: float
    height: float
    is_state: bool
    shade: float  # from 0 to 1, by its visits
    node: int


class Arrow(NamedTuple):
    curve: Floats  # [point, xy] of cubic Béziers
    head: Floats  # [corner, xy]
    width: float
    text: str
    x: float
    y: float
    source: int
    target: int


@dataclass(frozen=True)
class ProcessMap:
    width: float
    height: float
    boxes: list[Box]
    arrows: list[Arrow]
    share: float  # of the steps from one state to another, those that have an arrow

    @classmethod
    def of(cls, flows: Flows, threshold: float | None = None) -> Self:
        from pygraphviz import AGraph

        nodes, steps = flows.nodes, flows.steps
        order, is_drawn = _chosen(flows, threshold)
        moves = steps * (1 - np.eye(len(steps)))
        weights = moves / max(moves.max(), 1e-300)
        graph = AGraph(directed=True, ranksep=0.16, nodesep=0.22, pad=0.1, remincross=True)
        lines = {node: _lines(nodes.labels[node]) for node in order}
        staying = {
            node: [f"stays {chance(flows.probs[node, node])}"]
            for node in order
            if is_drawn[node, node]
        }
        np.fill_diagonal(is_drawn, False)
        for node in order:
            below = staying.get(node, [])
            widths = [
                *(_width(t) * FONT for t in lines[node]),
                *(_width(t) * SMALL_FONT for t in below),
            ]
            width, height = max(widths) + 16, len(widths) * LINE + 10
            sizes = {"width": max(width, 30) / 72, "height": height / 72}
            graph.add_node(node, label="", shape="box", fixedsize=True, **sizes)
        for node, rank in ((nodes.start, "source"), (nodes.end, "sink")):
            if node in order:
                graph.add_subgraph([node], rank=rank)
        # Graphviz keeps the direction of the edges that it meets first.
        edges = sorted(np.argwhere(is_drawn).tolist(), key=lambda edge: -steps[*edge])
        for source, target in edges:
            room = int(_width(chance(flows.probs[source, target])) * SMALL_FONT) + 10
            label = f'<<TABLE FIXEDSIZE="TRUE" WIDTH="{room}" HEIGHT="12">{_EMPTY}</TABLE>>'
            weight = 1 + round(8 * weights[source, target])
            graph.add_edge(source, target, label=label, weight=weight, arrowsize=0.8)
        graph.layout("dot")

        _, _, right, top = map(float, graph.graph_attr["bb"].split(","))

        def places(text: str) -> Floats:
            points = np.array([point.split(",")[-2:] for point in text.split()], dtype=float)
            return (points * [1, -1] + [4, top + 4]).round(1)

        shades = np.sqrt(flows.visits / max(flows.visits[: nodes.others].max(), 1e-300))
        boxes = []
        for node in order:
            found: Any = graph.get_node(node).attr
            across, up = (round(72 * float(found[name]), 1) for name in ("width", "height"))
            (x, y), shade = places(found["pos"])[0], round(shades[node], 2)
            texts = [*lines[node], *staying.get(node, [])]
            rows = [
                (t, round(y + LINE * (at - (len(texts) - 1) / 2), 1)) for at, t in enumerate(texts)
            ]
            stays = rows.pop() if node in staying else None
            boxes.append(Box(rows, stays, x, y, across, up, node < nodes.others, shade, node))
        arrows = []
        for source, target in edges:
            found = graph.get_edge(source, target).attr
            (tip, *curve), (x, y) = places(found["pos"]), places(found["lp"])[0]
            stroke = round(0.7 + 4.3 * weights[source, target] ** 0.6, 1)
            text, head = chance(flows.probs[source, target]), _head(curve[-1], tip, stroke)
            arrows.append(Arrow(np.array(curve), head, stroke, text, x + 2, y, source, target))
        moves[nodes.start] *= nodes.start in order
        share = float(moves[is_drawn].sum() / moves.sum()) if moves.any() else 1.0
        return cls(right + 8, top + 8, boxes, arrows, share)


def _chosen(flows: Flows, threshold: float | None) -> tuple[list[int], Bools]:
    """The nodes, in the order in which the commonest steps reach them; and the arrows."""
    nodes, steps, probs = flows.nodes, flows.steps, flows.probs
    moves = steps * (1 - np.eye(len(steps)))
    is_listed = np.ones(len(nodes), dtype=bool)
    is_listed[nodes.others] = False
    usual = flows.visits[: nodes.start] / max(flows.visits[: nodes.start].sum(), 1e-300)
    differs = abs(probs[nodes.start, : nodes.start] - usual).sum() / 2 > _OWN_STARTS
    has_start = nodes.space.start or (flows.visits[nodes.start] >= _MANY_STARTS and differs)
    is_listed[nodes.start] = has_start
    root = nodes.start if has_start else int(flows.visits[: nodes.others].argmax())

    # Prim's algorithm gives every node a way in. It goes by an unlisted node only if it must.
    order, is_drawn = [root], np.zeros(steps.shape, dtype=bool)
    while (
        is_wanted := is_listed & moves.any(axis=0) & ~np.isin(np.arange(len(nodes)), order)
    ).any():
        onward = moves[order] * is_wanted
        if not onward.any():
            spare = [
                n for n in (nodes.others, nodes.start) if n not in order and moves[n] @ is_wanted
            ]
            if not spare:
                break
            order.append(spare[0])
            continue
        source, target = np.unravel_index(onward.argmax(), onward.shape)
        is_drawn[order[source], target] = True
        order.append(int(target))
    is_shown = np.isin(np.arange(len(nodes)), order)
    among = moves * is_shown * is_shown[:, None]
    for node in order:
        if among[:, node].any() and not is_drawn[:, node].any():
            is_drawn[among[:, node].argmax(), node] = True
        elif node == root != nodes.start and not among[:, node].any() and moves[nodes.start, node]:
            order, is_drawn[nodes.start, node] = [*dict.fromkeys([nodes.start, *order])], True
        if among[node].any() and threshold is None:
            is_drawn[node, among[node].argmax()] = True

    is_open = is_shown & is_listed
    is_open = is_open & is_open[:, None] & (steps > 0)
    if threshold is not None:
        return order, is_drawn | (is_open & (probs >= threshold))
    is_drawn[nodes.start] |= is_open[nodes.start] & (probs[nodes.start] >= 2 * _UNLIKELY)
    is_open &= (probs >= _UNLIKELY) | (steps >= _RARE * moves.max())
    room = max(_FEWEST_ARROWS, round(_ARROWS_PER_STATE * len(order))) - is_drawn.sum()
    left = (among * (is_open & ~is_drawn)).ravel()
    best = np.argsort(-left, kind="stable")[: max(0, min(room, np.count_nonzero(left)))]
    is_drawn.ravel()[best] = True
    return order, is_drawn | np.diag(is_open.diagonal() & (probs.diagonal() >= _UNLIKELY))


def _lines(label: str) -> list[str]:
    """A label breaks between words, and one that is very long is cut short."""
    lines = wrap(
        label, _LINE_LENGTH, break_long_words=False, max_lines=_MOST_LINES, placeholder=" …"
    )
    return [line if len(line) <= 40 else line[:39] + "…" for line in lines] or [""]


def _width(text: str) -> float:
    """In ems, at most, in a common sans-serif face."""

    def of(character: str) -> float:
        if east_asian_width(character) in "WF" or character in "MWm@%w":
            return 1.0
        return 0.74 if character.isupper() else 0.36 if character in "iljt.,:;' " else 0.64

    return sum(map(of, text))


def _head(base: Floats, tip: Floats, stroke: float) -> Floats:
    along = (tip - base) / max(float(np.hypot(*(tip - base))), 1e-9)
    across = np.array([-along[1], along[0]]) * (2.4 + 0.6 * stroke)
    return np.array([tip, base - along + across, base - along - across]).round(1)
