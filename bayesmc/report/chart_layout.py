"""The geometry of the page's charts, in percent of their frames, so that they fit any width."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, exp, floor, isnan, log, log10
from typing import Any, NamedTuple, Self

import numpy as np

from bayesmc.arrays import Floats
from bayesmc.report.spread import Spread

# The ticks of an axis of ratios are the first of these, with their inverses, that are few enough.
_ROUND_RATIOS = (
    (1, 1.25, 2, 4, 10, 20),
    (1, 2, 5, 10, 20, 50, 100),
    (1, 4, 20, 100),
    (1, 10, 100, 1000),
    (1, 100),
)
_MOST_RATIO = 1000


# An axis is stretched near 0 if its largest value is this many times those that matter.
_FAR = 25
# A tick needs this share of its axis, in percent.
_TICK_ROOM = 14


@dataclass(frozen=True)
class Scale:
    """An axis from `low` to `high`. If `logarithmic`, it is so from about `unit` on."""

    low: float
    high: float
    marked: tuple[float, ...]
    logarithmic: bool = False
    unit: float = 1
    of_ratios: bool = False  # whether the values are logarithms, whose ticks show the ratios

    @classmethod
    def linear(cls, *values: Any) -> Self:
        """An axis that holds all the finite `values`, with round ticks."""
        held = _finite(values)
        low, high = float(held.min()), float(held.max())
        high = high if high > low else low + max(1, abs(low))
        power = 10.0 ** floor(log10((high - low) / 5))
        step = next(power * k for k in (1, 2, 5, 10, 20) if (high - low) / (power * k) <= 5)
        margin = 0.03 * (high - low)
        low, high = low - margin if low else 0, high + margin
        numbers = range(ceil(low / step), floor(high / step) + 1)
        return cls(low, high, tuple(step * number for number in numbers))

    @classmethod
    def counting(cls, *values: Any) -> Self:
        """An axis from 0, which is logarithmic if the `values` span orders of magnitude."""
        held = _finite(values)
        if held.max() <= 100 or held.max() <= 20 * held.min():
            return cls.linear(0, held)
        digits = floor(log10(held.max()))
        powers = range(stride := ceil(digits / 4), digits + 1, stride)
        return cls(0, 1.3 * held.max(), (0, *(10.0**power for power in powers)), logarithmic=True)

    @classmethod
    def behind(cls, distances: Any, unit: float, *ends: Any) -> Self:
        """For `distances` from the best. One that is hopeless does not flatten the others."""
        held, near = _finite([distances, *ends]), _finite([distances])
        unit = max(unit, near.min(where=near > 0, initial=np.inf) if near.any() else 0)
        if near.max() <= _FAR * unit:
            return cls.linear(held, 0)
        first, last = ceil(log10(unit)), floor(log10(1.3 * held.max()))
        powers = range(first, last + 1, ceil((last - first + 1) / 4))
        made = cls(min(0, 1.2 * held.min()), 1.3 * held.max(), (), True, unit)
        clear = [10.0**power for power in powers if made(10.0**power) - made(0) > _TICK_ROOM]
        return replace(made, marked=(0, *clear))

    @classmethod
    def probability(cls, seen: Floats) -> Self:
        """Where many of the probabilities `seen` are small, they are spread apart."""
        if seen.size and np.mean(seen < 0.04) > 0.3:
            return cls(0, 1, (0, 0.01, 0.1, 1), True, 0.002)
        return cls(0, 1, (0, 0.5, 1))

    @classmethod
    def ratios(cls, *logs: Any) -> Self:
        """An axis for the logarithms of ratios. It holds 1, and reaches at most 1,000 times."""
        held = _finite([log(0.7), log(1.4), *logs]).clip(-log(_MOST_RATIO), log(_MOST_RATIO))
        low, high = 1.08 * held.min(), 1.08 * held.max()
        for ratios in _ROUND_RATIOS:
            marked = [x for x in sorted({*np.log(ratios), *-np.log(ratios)}) if low <= x <= high]
            if len(marked) <= 5:
                break
        return cls(low, high, tuple(marked), of_ratios=True)

    def __call__(self, values: Any) -> Any:
        """Where `values` lie, in percent."""
        return np.round(100 * self.share(values), 1).tolist()

    def share(self, values: Any) -> Any:
        """The same, from 0 to 1."""
        low, high = self.forward(self.low), self.forward(self.high)
        return (self.forward(np.clip(values, self.low, self.high)) - low) / (high - low)

    def forward(self, values: Any) -> Any:
        return np.arcsinh(np.divide(values, self.unit)) if self.logarithmic else np.asarray(values)

    def inverse(self, places: Any) -> Any:
        return np.sinh(places) * self.unit if self.logarithmic else places

    def titled(self, name: str) -> str:
        return f"{name} (log scale)" if self.logarithmic else name

    @property
    def ticks(self) -> list[tuple[float, str]]:
        text = (lambda x: _tick_text(float(f"{exp(x):.3g}"))) if self.of_ratios else _tick_text
        return [(self(value), text(value)) for value in self.marked]


PROBABILITY = Scale(0, 1, (0, 0.5, 1))


def _finite(values: Sequence[Any]) -> Floats:
    flat = np.concatenate([np.ravel(part) for part in values if part is not None]).astype(float)
    return flat[np.isfinite(flat)] if np.isfinite(flat).any() else np.zeros(1)


def _tick_text(value: float) -> str:
    for size, suffix in ((1e9, ""), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}" if suffix else f"{value:.2g}".replace("e+", "e")
    return f"{value:z.6g}"


class Row(NamedTuple):
    """A line of a chart of intervals. `spread` is a `Spread` of places, in percent."""

    label: str
    note: str
    point: float | None
    spread: Spread | None


def rows(
    scale: Scale,
    labels: Sequence[Any],
    notes: Sequence[str],
    point: Floats | None,
    spread: Spread | None,
) -> list[Row]:
    """A line for each label; `point` and the parts of `spread` are [label]."""
    absent = [None] * len(labels)
    points = absent if point is None else scale(point)
    spreads = absent if spread is None else map(Spread._make, zip(*map(scale, spread), strict=True))
    return list(map(Row, map(str, labels), notes, points, spreads))


class Forest(NamedTuple):
    """Lines of intervals over one axis."""

    scale: Scale
    axis: str
    rows: list[Row]


class Curve(NamedTuple):
    """A line and a band, as the points of SVG shapes in a frame of 100 × 100."""

    name: str
    line: str
    band: str


@dataclass(frozen=True)
class Curves:
    """Lines over evenly spaced points, each with a band if it has one."""

    x_label: str
    y_label: str
    x_ticks: list[tuple[float, str]]
    y: Scale
    curves: list[Curve]

    @classmethod
    def of(
        cls,
        axes: tuple[str, str],
        points: Sequence[str],
        names: Sequence[str],
        lines: Floats,
        spread: Spread | None = None,
        scale: Callable[..., Scale] = Scale.linear,
    ) -> Self:
        """`lines` and the parts of `spread` are [name, point], and NaN where there is none."""
        y = scale(lines, *(() if spread is None else (spread.low, spread.high)))
        # A lone point is drawn across the frame.
        x = np.linspace(0, 100, max(2, len(points))).round(1).tolist()

        def path(values: Floats) -> list[str]:
            heights = y(np.broadcast_to(values, len(x)))
            return [
                f"{across},{100 - up:.1f}"
                for across, up in zip(x, heights, strict=True)
                if not isnan(up)
            ]

        curves = []
        for i, name in enumerate(names):
            band = [] if spread is None else path(spread.low[i]) + path(spread.high[i])[::-1]
            curves.append(Curve(name, " ".join(path(lines[i])), " ".join(band)))
        # Long labels need more room.
        most = 4 if max(map(len, points), default=0) > 4 else 5
        stride = max(1, ceil((len(points) - 1) / most))
        return cls(*axes, list(zip(x, points, strict=False))[::stride], y, curves)
