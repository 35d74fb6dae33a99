"""The process map, in matplotlib."""

from numbers import Real
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path

from bayesmc.chain.group_chain import GroupChain
from bayesmc.errors import InputError
from bayesmc.report.flows import Flows, Nodes
from bayesmc.report.plots import canvas
from bayesmc.report.plots.canvas import AS_TYPED, BLUE, GREY, INK
from bayesmc.report.process_map import FONT, SMALL_FONT, ProcessMap
from bayesmc.results.result import Result

MOST_NODES = 30
_ARROW = "#5a6573"


def plot_graph(
    chain: GroupChain,
    states: Any,
    threshold: float | None,
    ax: Axes | None,
    result: Result | None = None,
) -> Axes:
    """Of `chain`, or of a `result` over all its data."""
    space, shown = chain.space, None
    if states is not None:
        shown = np.unique(chain.encode(states, "states"))
        shown = shown[(shown >= 0) & (shown < len(space.own))]
        if not 0 < len(shown) <= MOST_NODES:
            raise InputError(f"A map shows 1 to {MOST_NODES} states. Choose them with states=.")
    if not (threshold is None or (isinstance(threshold, Real) and 0 <= threshold <= 1)):
        raise InputError(f"threshold is a probability, such as 0.05, not {threshold!r}.")
    if result is None:
        flows = Flows.of_chain(chain, shown, MOST_NODES)
    else:
        common = Nodes.commonest(space, result.counts.boundaries.totals, MOST_NODES)
        flows = Flows.of_result(
            result, result.data, common if shown is None else Nodes(space, shown)
        )
    drawn = ProcessMap.of(flows, threshold)

    caption = "Wider arrows are taken more often. A number is the probability of its step"
    caption += f", averaged over {flows.how}." if flows.how else "."
    if flows.nodes.n_others:
        caption += f" {flows.nodes.n_others:,} of the {len(space.own):,} states are left out."
    width = max(drawn.width / 72, 4)
    caption = fill(caption, int(14 * width))
    if ax is None:
        ax = canvas.panel(None, width + 0.1, drawn.height / 72 + 0.35 + 0.17 * caption.count("\n"))
    ax.set(xlim=(0, drawn.width), ylim=(drawn.height, 0), aspect="equal")
    ax.set_axis_off()
    ax.set_title(caption, size=9, color=_ARROW, **AS_TYPED)
    # Text and lines keep their size against the boxes, however large the axes are.
    figure: Any = ax.get_figure(root=True)
    figure.draw_without_rendering()
    _draw(ax, drawn, 72 * ax.get_window_extent().width / figure.dpi / drawn.width)
    return ax


def _draw(ax: Axes, drawn: ProcessMap, scale: float) -> None:
    centred: dict[str, Any] = {"ha": "center", "va": "center", "color": INK, **AS_TYPED}
    for box in drawn.boxes:
        corner = box.x - box.width / 2, box.y - box.height / 2
        face = to_rgba(BLUE, 0.06 + 0.26 * box.shade) if box.is_state else "none"
        style = f"round,pad=0,rounding_size={5 if box.is_state else 11}"
        edge = BLUE if box.is_state else GREY
        ax.add_patch(
            FancyBboxPatch(corner, box.width, box.height, style, fc=face, ec=edge, lw=scale)
        )
        lines, heights = zip(*box.label, strict=True)
        ax.text(box.x, float(np.mean(heights)), "\n".join(lines), size=FONT * scale, **centred)
        if box.stays:
            ax.text(box.x, box.stays[1], box.stays[0], size=SMALL_FONT * scale, **centred)
    plate = {"boxstyle": "square,pad=0.05", "facecolor": "white", "linewidth": 0}
    for arrow in drawn.arrows:
        path = Path(arrow.curve, [Path.MOVETO, *[Path.CURVE4] * (len(arrow.curve) - 1)])
        ax.add_patch(PathPatch(path, fill=False, ec=_ARROW, lw=arrow.width * scale))
        ax.add_patch(Polygon(arrow.head, color=_ARROW, lw=0))
        ax.text(arrow.x, arrow.y, arrow.text, size=SMALL_FONT * scale, bbox=plate, **centred)
