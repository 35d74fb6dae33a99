"""Which of a mixture's components some sequences come from, and so how each component opens."""

from typing import Any

import numpy as np
import xarray as xr

from bayesmc.arrays import Floats
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts, sequences_like
from bayesmc.data.labelling import label
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import SEQUENCE
from bayesmc.results.predictor import Predictor
from bayesmc.results.recoding import checked, recode


def membership(predictor: Predictor, data: Any) -> xr.DataArray:
    """P(component) [sequence, component] of the sequences in `data`, or else the fitted ones."""
    model, counts, cells = predictor.model, predictor.counts, Cells.of(predictor.counts)
    if data is not None and model.unit == SEQUENCE:
        if not isinstance(data, Counts):
            by = (SEQUENCE, *model.groupings)
            data = Counts(sequences_like(data, predictor.counts), lags=model.lags, by=by)
        counts = data.project(model.keys)[0]
        cells = (
            checked(predictor, counts, counts)[0]
            if model.covariates
            else recode(predictor, counts)[0]
        )
    sequences = counts.levels.get(SEQUENCE, ())
    shares = predictor.membership(cells, len(sequences))
    return label(shares, "membership", sequence=sequences, component=range(shares.shape[1]))


def opening_shares(predictor: Predictor, data: Sequences | None) -> Floats:
    """Each component's share [component, to_state] of the sequences that open in each state.

    One more is shared by the weights, which is all that is known without the fitted `data`.
    """
    shares = np.tile(predictor.component_weights.mean(axis=0), (predictor.space.n_to, 1))
    if data is not None:
        data = data.expanded()
        firsts, members = (
            data.codes[data.offsets[:-1] + data.space.start],
            membership(predictor, data),
        )
        weights = 1 if data.weights is None else data.weights[:, None] / data.weights.mean()
        np.add.at(shares, firsts[firsts >= 0], np.nan_to_num(members.values * weights)[firsts >= 0])
    return shares.T / shares.sum(axis=1)
