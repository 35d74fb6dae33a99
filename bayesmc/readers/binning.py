"""Measurements cut into states."""

from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.data.states import MISSING, plain
from bayesmc.errors import InputError, whole_number
from bayesmc.readers.options import as_list, option

_POINTS = (
    *("N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE"),
    *("S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW"),
)
# Instruments write such numbers, of either sign, where they have no reading.
_NINES = tuple(float("9" * whole + "." + "9" * part) for whole in range(2, 9) for part in range(4))
_WELL_LOG_NULL, _LEAST_FILL_VALUE = 999.25, 1e20


def _may_be_codes(values: Floats) -> Bools:
    sizes = np.abs(values)
    found = sizes >= _NINES[0]
    found[found] = np.isin(sizes[found].round(4), [*_NINES, _WELL_LOG_NULL])
    return found | (sizes >= _LEAST_FILL_VALUE)


@dataclass(frozen=True)
class Intervals:
    """Intervals that hold their lower edge. The two outer ones are states only if they occur."""

    edges: tuple[float, ...]

    @property
    def labels(self) -> tuple[str, ...]:
        inner = (f"{low} to <{high}" for low, high in pairwise(self.edges))
        return (f"<{self.edges[0]}", *inner, f">={self.edges[-1]}")

    @property
    def optional(self) -> tuple[str, ...]:
        return self.labels[0], self.labels[-1]

    def cut(self, values: Floats) -> Ints:
        """The place in `labels` of each of `values` [n]."""
        return np.searchsorted(self.edges, values, side="right")

    def landmarks(self, values: Floats) -> set[float]:
        """Those of `values` [n] that may be codes, and the least and the greatest of the rest."""
        is_code = _may_be_codes(values)
        rest = values[~is_code]
        return {*np.unique(values[is_code]), *([rest.min(), rest.max()] if len(rest) else [])}

    def check(self, landmarks: set[float]) -> None:
        """Refuse a code for no reading, given the `landmarks` of all the data."""
        rest = [value for value in landmarks if not _may_be_codes(np.array([value]))]
        for code in sorted(landmarks.difference(rest)) if rest else ():
            low, high = min(rest), max(rest)
            if max(low - code, code - high) > high - low or code < 0 <= low:
                raise InputError(
                    f"{code:g} lies far from the other values ({low:g} to {high:g}), and looks "
                    f"like a code for no reading. List it, as in missing=[{plain(code)}] "
                    f"(--missing={plain(code)}); if it is a reading, say missing=[] (--missing '')."
                )


@dataclass(frozen=True)
class Compass:
    """Sectors of the compass; see `compass`."""

    sectors: int
    calm: float | bool | None
    keep_calm: bool
    optional = ()

    @property
    def labels(self) -> tuple[str, ...]:
        centres = (f"{360 * sector / self.sectors:g}°" for sector in range(self.sectors))
        names = _POINTS[:: 16 // self.sectors] if 16 % self.sectors == 0 else tuple(centres)
        return (*names, "calm") if self.keep_calm else names

    def cut(self, values: Floats) -> Ints:
        """The place in `labels` of each of `values` [n], or -1."""
        calm = values == (np.nan if self.calm is None or self.calm is False else self.calm)
        if (outside := ~calm & ((values < 0) | (values > 360))).any():
            raise InputError(
                f"{values[outside][0]:g} is not a direction from 0 to 360 degrees. If it stands "
                f"for no reading, list it in {option('missing')}; if for calm, in calm= (--calm)."
            )
        sectors = np.floor(values * self.sectors / 360 + 0.5).astype(np.int64) % self.sectors
        return np.where(calm, self.sectors if self.keep_calm else MISSING, sectors)

    def landmarks(self, values: Floats) -> set[float]:
        return {mark for mark in (0, 360) if mark in values}

    def check(self, landmarks: set[float]) -> None:
        """Refuse to guess what 0 means, given which of 0 and 360 occur in all the data."""
        if self.calm is None and landmarks >= {0, 360}:
            raise InputError(
                "Both 0 and 360 degrees occur, and weather files write calm as 0 and north as 360. "
                f"Say compass({self.sectors}, calm=0) (--calm 0) if 0 is calm, or "
                "calm=False (--calm none) if it is north."
            )


def compass(sectors: int = 16, calm: float | None = None, *, keep_calm: bool = False) -> Compass:
    """Cut degrees into equal sectors, the first centred on north. Pass it to `read` as `bins`.

    Parameters
    ----------
    sectors
        How many. 4, 8 and 16 are named N, NE and so on, others by their central degree.
    calm
        The value that means no wind, often 0, or False if none does. It is read as missing.
        It must be given when both 0 and 360 occur.
    keep_calm
        Make calm a state of its own.

    Returns
    -------
    Compass
        The sectors, for `read(..., bins=)`.

    Examples
    --------
    >>> import pandas as pd
    >>> bmc.read(pd.Series([360, 0, 100, 269]), bins=compass(4, calm=0)).to_lists()
    [['N', None, 'E', 'W']]
    """
    if whole_number("The number of sectors", sectors, 2) > 360:
        raise InputError(f"A compass has at most 360 sectors, not {sectors:,}.")
    if calm is True or not isinstance(calm, Real | None):
        raise InputError(f"calm is the value that means no wind, such as 0, not {calm!r}.")
    if keep_calm and (calm is None or calm is False):
        raise InputError("To keep calm as a state, say which value means it, as in calm=0.")
    return Compass(sectors, calm, keep_calm)


def as_bins(bins: Any) -> Intervals | Compass | None:
    if bins is None or bins is False or isinstance(bins, Compass):
        return bins or None
    edges = as_list(bins)
    if (
        isinstance(bins, Real)
        or not edges
        or not all(isinstance(edge, Real) for edge in edges)
        or not all(low < high for low, high in pairwise(edges))
        or not np.isfinite(edges).any()
    ):
        raise InputError(
            f"bins must be increasing edges, such as [0, 5, 10], or compass(16), not {bins!r}."
        )
    return Intervals(tuple(plain(edge) for edge in edges if np.isfinite(edge)))  # type: ignore[misc]
