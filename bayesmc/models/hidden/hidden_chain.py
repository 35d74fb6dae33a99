"""The hidden chain: which moves it can make, and how covariates tilt them."""

from typing import Any

import numpy as np

from bayesmc.arrays import Ints
from bayesmc.data.counts import Counts
from bayesmc.models.covariates.latent import latent_tilt


class HiddenChain:
    """That of `model`, on `counts` by its covariates. `tilt` is None if it has none."""

    def __init__(self, model: Any, counts: Counts) -> None:
        self.allowed, self.n = model.allowed_hidden, model.hidden_states
        self.tilt = (
            latent_tilt(model.covariates, counts, self.allowed) if model.covariates else None
        )

    def contexts(self, patterns: Ints) -> Ints:
        """Each of `patterns` [n, grouping] with each hidden state, as the tilt's contexts."""
        pattern, source = np.divmod(np.arange(len(patterns) * self.n), self.n)
        return np.column_stack([patterns[pattern], source])

    def moves(self, xp: Any, patterns: Ints, matrix: Any, coefficients: Any = None) -> Any:
        """The matrices [..., pattern, hidden, hidden] under `patterns`; one, without covariates."""
        if self.tilt is None or coefficients is None:
            return matrix[..., None, :, :]
        contexts = self.contexts(patterns)
        rows = self.tilt.tilted(xp, matrix[..., contexts[:, -1], :], coefficients, contexts)
        leading = [matrix.shape[axis] for axis in range(matrix.ndim - 2)]
        return rows.reshape((*leading, len(patterns), self.n, self.n))
