"""What all the plots share: axes, colours, intervals, and text that appears as typed."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba_array

from bayesmc.arrays import Floats, Ints
from bayesmc.errors import InputError
from bayesmc.report.chart_layout import Scale
from bayesmc.report.spread import Spread

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, ORANGE, INK, GREY = "#0072b2", "#d55e00", "#1c2530", "#8a94a0"
PALETTE = (BLUE, "#e69f00", "#009e73", ORANGE, "#cc79a7", "#56b4e9", "#000000", "#f0e442")
# Without these, a label such as $5-$10 would be typeset.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}

type Key = list[tuple[Any, str]]


def panels(given: Any, n: int, width: float, height: float, columns: int = 1) -> list[Axes]:
    """The `n` axes given, or those of a new figure whose panels are `width` × `height` inches."""
    if given is not None:
        found = list(np.ravel(given))
        if len(found) != n or not all(isinstance(ax, Axes) for ax in found):
            raise InputError(f"This plot needs {n} matplotlib axes, or none for a new figure.")
        return found
    import matplotlib.pyplot as plt

    rows = -(-n // columns)
    figure = plt.figure(figsize=(width * columns, height * rows), layout="constrained")
    made = [figure.add_subplot(rows, columns, place + 1) for place in range(n)]
    for ax in made:
        ax.spines[["top", "right"]].set_visible(False)
    return made


def panel(given: Axes | None, width: float = 7, height: float = 3.8) -> Axes:
    return panels(given, 1, width, height)[0]


def set_titles(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set_title(title, size="medium", weight="bold", **AS_TYPED)
    ax.set_xlabel(x, **AS_TYPED)
    ax.set_ylabel(y, **AS_TYPED)


def ticks(axis: Axis, labels: Sequence[Any], most: int | None = None) -> None:
    """Put `labels` at 0, 1, 2 and so on; past `most`, only some of them."""
    places = range(0, len(labels), 1 if most is None else -(-len(labels) // most))
    axis.set_ticks(places, [str(labels[place]) for place in places], **AS_TYPED)


def set_scale(ax: Axes, scale: Scale, axis: str = "x") -> None:
    """Give an axis the very scale and ticks that the page would."""
    if scale.logarithmic:
        getattr(ax, f"set_{axis}scale")("function", functions=(scale.forward, scale.inverse))
        getattr(ax, f"set_{axis}ticks")(scale.marked, [text for _, text in scale.ticks])
        ax.set(**{f"{axis}lim": (min(scale.low, -0.3 * scale.unit), scale.high)})


def label_rows(ax: Axes, labels: Sequence[Any]) -> None:
    """A row for each label, from the top."""
    ticks(ax.yaxis, labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def legend(ax: Axes, key: Iterable[tuple[Artist, str]], **placement: Any) -> None:
    """A legend, by default to the right of the axes, where it hides nothing."""
    handles, labels = zip(*key, strict=True)
    placement = placement or {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
    # Labels go on afterwards, because matplotlib may drop one that starts with an underscore.
    made = ax.legend(handles, ["-"] * len(labels), frameon=False, fontsize="small", **placement)
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TYPED)


def intervals(ax: Axes, at: Ints, spread: Spread, what: str, upright: bool = False) -> Key:
    """The 90% and 50% intervals and the mean, for quantities drawn `at` these places."""
    lines, mean = (ax.vlines, (at, spread.mean)) if upright else (ax.hlines, (spread.mean, at))
    outer = lines(at, spread.low, spread.high, color=BLUE, alpha=0.3, linewidth=7)
    inner = lines(at, spread.inner_low, spread.inner_high, color=BLUE, alpha=0.55, linewidth=7)
    (middle,) = ax.plot(*mean, "_" if upright else "|", color=BLUE, markersize=11, mew=1.8)
    return [(outer, f"{what} 90%"), (inner, f"{what} 50%"), (middle, f"{what} mean")]


def points(
    ax: Axes, x: Any, y: Any, label: str, color: str = ORANGE, marker: str = "D", **style: Any
) -> Key:
    style |= {"color": color, "markersize": 6, "mec": "white", "mew": 0.6, "zorder": 3}
    return [(ax.plot(x, y, marker, **style)[0], label)]


def colours(n: int) -> Floats:
    """RGBA [n, 4]. Past the palette, an ordered map that is also safe under colour blindness."""
    few = n <= len(PALETTE)
    return to_rgba_array(PALETTE[:n]) if few else colormaps["viridis"](np.linspace(0, 1, n))
