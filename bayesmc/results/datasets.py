"""A predictor's parameters and draws, as xarray and ArviZ hold them."""

import numpy as np
import xarray as xr

from bayesmc.arrays import Floats, Ints
from bayesmc.data.cells import Cells
from bayesmc.data.states import portable_labels
from bayesmc.data.windows import SEQUENCE
from bayesmc.results.predictor import Predictor, Variables

# `idata` carries a term per draw and observation up to this many.
MAX_POINTWISE = 2 * 10**7
# Far below what LOO can resolve, and far above rounding.
_NUDGE = 1e-9


def as_dataset(predictor: Predictor, variables: Variables, portable: bool = False) -> xr.Dataset:
    """Label `variables`, with chain and draw for a posterior. PyMC and netCDF need `portable`."""
    coords = predictor.coords({dim for dims, _ in variables.values() for dim in dims})
    if portable:
        coords = {dim: portable_labels(labels) for dim, labels in coords.items()}
    leading = dict(zip(("chain", "draw"), map(np.arange, predictor.shape), strict=False))
    arrays = {
        name: ((*leading, *dims), values.reshape(predictor.shape + values.shape[1:]))
        for name, (dims, values) in variables.items()
    }
    return xr.Dataset(arrays, leading | dict(sorted(coords.items())))


def sample_stats(predictor: Predictor) -> xr.Dataset:
    stats = predictor.draws.stats
    return as_dataset(predictor, {name: ((), values.ravel()) for name, values in stats.items()})


def fits_pointwise(predictor: Predictor) -> bool:
    """Whether ArviZ can take a term for each unit. It knows no survey weights."""
    n_units = predictor.unit_counts(Cells.of(predictor.counts)).sum()
    return n_units * predictor.size <= MAX_POINTWISE and not predictor.counts.is_weighted


def inference_data(predictor: Predictor, observed: Ints | None) -> xr.DataTree:
    """The groups that ArviZ reads, with a log-likelihood if the `observed` cells are given."""
    groups = {"posterior": as_dataset(predictor, predictor.pymc_variables(), portable=True)}
    if predictor.draws.stats:
        groups["sample_stats"] = sample_stats(predictor)
    if observed is not None:
        counts = predictor.counts
        terms = np.concatenate(predictor.map_log_likelihood(Cells.of(counts), _never_constant))
        if predictor.model.unit != SEQUENCE:
            terms, states = terms[observed], counts.target[observed].astype(int)
            groups["observed_data"] = xr.Dataset({"state": ("observation", states)})
        groups["log_likelihood"] = as_dataset(predictor, {"state": (("observation",), terms.T)})
    return xr.DataTree.from_dict(groups)


def _never_constant(terms: Floats) -> Floats:
    """ArviZ fits a tail to each unit's `terms` [unit, draw], and refuses a step that is certain."""
    is_constant = np.ptp(terms, axis=1, keepdims=True) < _NUDGE
    return terms - is_constant * np.linspace(0, _NUDGE, terms.shape[1])
