"""Put labels on the axes of an answer."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import xarray as xr

from bayesmc.data.states import label_index


def label_draws(
    values: Any, shape: tuple[int, ...], name: str | None, **coords: Iterable[Hashable]
) -> xr.DataArray:
    """Label `values` [draw, ...]. `shape` is (chains, draws), or () to drop the first axis."""
    draws = dict(zip(("chain", "draw"), map(range, shape), strict=False))
    return label(values.reshape(shape + values.shape[1:]), name, **draws, **coords)


def label(values: Any, name: str | None, **coords: Iterable[Hashable]) -> xr.DataArray:
    """Label `values`, which have an axis for each of `coords`."""
    indexes = {
        dim: np.arange(labels.start, labels.stop)
        if isinstance(labels, range)
        else label_index(labels)
        for dim, labels in coords.items()
    }
    return xr.DataArray(values, indexes, list(coords), name)
