"""Which component of a mixture each sequence came from."""

from typing import Any

import numpy as np
import xarray as xr

from bayesmc.arrays import Floats, logsumexp
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import as_sequences
from bayesmc.data.states import label_index
from bayesmc.data.windows import SEQUENCE
from bayesmc.errors import InputError
from bayesmc.inference.batch import Cells
from bayesmc.results.base import Result


def membership(result: Result, data: Any = None) -> xr.DataArray:
    """P(component) [sequence, component] of the fitted sequences, or of those in `data`.

    From a Posterior it is the mean over draws. A sequence with no scored position gets the
    mixture's weights, and one that no component can produce gets NaN.

    Examples
    --------
    >>> import bayesmc as bmc
    >>> data = [list("aaaaaaaab")] * 3 + [list("bbbbbbbba")]
    >>> fit = bmc.Mixture(bmc.MC(0), components=2).fit(data)
    >>> membership(fit, [list("bbbb"), list("aaaa")]).round(2).values
    array([[0., 1.],
           [1., 0.]])
    """
    model: Any = result.model
    if model.unit != SEQUENCE:
        raise InputError(f"{model.name} has no components; Mixture({model.name}, 2) would.")
    if data is None:
        counts, cells = result.counts, Cells.of(result.counts)
    else:
        if not isinstance(data, Counts):
            by = (SEQUENCE, *model.groups)
            data = Counts(as_sequences(data, result.space), lags=model.lags, by=by)
        counts = data.project(model.count_keys)[0]
        cells = result.cells(counts)[0]
    labels = counts.levels[SEQUENCE]
    shares = np.tile(result.component_weights.mean(axis=0), (len(labels), 1))
    if counts.n_obs:
        tallies = model.tallies(result.batch, cells)
        parts = model.map_joint(result.batch, tallies, tallies.every, _mean_share)
        shares[tallies.sequences] = np.concatenate(parts)[tallies.pattern]
    index = np.asarray(labels) if isinstance(labels, range) else label_index(labels)
    coords = {SEQUENCE: index, "component": np.arange(shares.shape[1])}
    return xr.DataArray(shares, coords, list(coords), "membership")


def _mean_share(joint: Floats) -> Floats:
    """[pattern, component], from log P(sequence, component) [pattern, component, draw]."""
    with np.errstate(invalid="ignore"):
        return np.exp(joint - logsumexp(joint, axis=1)).mean(axis=2)
