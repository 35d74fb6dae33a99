"""The hidden states under some data, with labels."""

import numpy as np
import pandas as pd

from bayesmc.arrays import Ints, code_type, ranges
from bayesmc.data.cells import Cells
from bayesmc.data.counts import counts_to_score
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import MISSING, StateSpace, label_index
from bayesmc.data.windows import SEQUENCE
from bayesmc.results.predictor import Predictor
from bayesmc.results.recoding import checked


class HiddenStates:
    """Under `data`, or else the fitted counts. The positions that open a sequence have none.

    The fitted data open with as many positions as the fit conditioned on.
    """

    def __init__(self, predictor: Predictor, data: Sequences | None, is_fitted: bool) -> None:
        model, counts = predictor.model, predictor.counts
        if not model.hidden_states:
            raise predictor.no_hidden_states()
        self.predictor, self.data, self.cells = predictor, data, Cells.of(counts)
        if data is not None:
            # A sequence with a frequency is answered once.
            self.data = data = data.replace(frequency=None, weights=None)
            counts = counts_to_score(data, model.keys, counts.condition_on if is_fitted else None)
            self.cells = checked(predictor, counts, data)[0]
        self.names, self.n_opening = (
            counts.levels[SEQUENCE],
            counts.condition_on + counts.space.start,
        )
        if data is None:
            self.lengths = np.zeros(len(self.names), dtype=np.int64)
            np.maximum.at(
                self.lengths, counts.contexts[:, 0], counts.contexts[:, 1].astype(int) + 1
            )
        else:
            self.lengths = (data.lengths - self.n_opening).clip(0)

    def probabilities(self) -> pd.DataFrame:
        shares = self.predictor.hidden_probabilities(self.cells, self.lengths)
        positions = ranges(np.full(len(self.lengths), self.n_opening), self.lengths)
        levels = [label_index(self.names).repeat(self.lengths), positions]
        index = pd.MultiIndex.from_arrays(levels, names=["sequence", "position"])
        return pd.DataFrame(shares, index).rename_axis(columns="hidden")

    def path(self) -> Sequences:
        k, data = self.predictor.model.hidden_states, self.data
        offsets: Ints = (
            np.append(0, np.cumsum(self.lengths + self.n_opening)) if data is None else data.offsets
        )
        codes = np.full(offsets[-1], MISSING, code_type(k))
        modelled = ranges(offsets[:-1] + self.n_opening, self.lengths)
        codes[modelled] = self.predictor.hidden_path(self.cells, self.lengths)
        labels = {} if data is None else {"ids": data.ids, "times": data.times}
        return Sequences.from_codes(codes, offsets, StateSpace(tuple(range(k))), **labels)
