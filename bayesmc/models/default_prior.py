"""The priors of a model that states no concentration, which are scaled to its data."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.models.row_prior import RowPrior, Scale

if TYPE_CHECKING:
    from bayesmc.models.suffix_kernel import Level

# NUTS slows down and diverges below this concentration.
LEAST_FOR_NUTS = 0.25
LEAST_CONCENTRATION = 1e-4
# PyMC needs every concentration above 0, so none is left to underflow.
_LEAST_ENTRY = 1e-100


def best_concentration(counts: Counts, least: float = LEAST_CONCENTRATION) -> Scale:
    """The concentration, from `least` to 1, under which the rows of `counts` have most evidence.

    Rows that look alike do not get a stronger prior than the flat one, since other lags may differ.
    """
    from scipy.optimize import minimize_scalar

    from bayesmc.inference.conjugate import log_evidence

    def loss(x: float) -> float:
        own = np.full(len(counts.count), np.exp(x))
        return -log_evidence(Cells.of(counts), own, own * counts.space.n_to)

    found = minimize_scalar(loss, bounds=(np.log(least), 0), options={"xatol": 1e-4})
    return (float(f"{np.exp(found.x):.2g}"),)


class SuffixPrior(RowPrior):
    """Each row is centred on what the other contexts say about its suffix; see `suffixes`.

    `scale` holds the concentration of the top rows, and then each lower level's strength. By
    default LOO chooses them.
    """

    def __init__(self, model: Any, counts: Counts, scale: Scale = ()) -> None:
        super().__init__(model, counts)
        if scale:
            self.scale = scale

    @cached_property
    def scale(self) -> Scale:
        return self.suffixes.best_strengths(self._base)

    @cached_property
    def _base(self) -> Floats:
        """The flat prior of each cell of the top level, and then of each of its rows."""
        top = self.suffixes.levels[0]
        flat = np.broadcast_to(super().at(top.contexts).sum(axis=1), len(top.contexts))
        return np.append(np.ones(len(top.count)), flat)

    @cached_property
    def _levels(self) -> list[Counts]:
        return self.suffixes.effective_levels(self.scale)

    @cached_property
    def _below_top(self) -> list["Level"]:
        worths = self.suffixes.pass_up(self.scale)[1]
        return [
            (level.bounds, level.target.astype(np.int64), level.weight * 1.0, worth)
            for level, worth in zip(self._levels[1:], worths, strict=True)
        ]

    def at(self, contexts: Ints) -> Floats:
        return self._descend(contexts)[0]

    def invented_mass(self, contexts: Ints) -> Floats:
        """What a row borrows from other rows is data; only the top rows' prior counts here."""
        return self._descend(contexts)[1]

    def _descend(self, contexts: Ints) -> tuple[Floats, Floats]:
        """The concentrations [context, to_state], and how much of each row is the top's prior."""
        from bayesmc.models.suffix_kernel import descend

        paths = self.suffixes.rows_above(contexts)
        flat = np.broadcast_to(super().at(contexts), (len(contexts), self.space.n_to))
        prior = np.multiply(self.scale[0], flat, order="C")
        invented, above = prior.sum(axis=1), self._levels[0].dense(paths[:, 0])
        for rows, level, strength in zip(paths.T[1:], self._below_top, self.scale[1:], strict=True):
            invented *= descend(prior, above, rows.copy(), level, strength)
        return np.maximum(prior, _LEAST_ENTRY * flat), invented

    def at_cells(self, cells: Cells) -> tuple[Floats, Floats]:
        if not cells.are(self.counts):
            return super().at_cells(cells)
        own, totals = np.split(self.suffixes.pass_down(self._base, self.scale)[0], [len(cells.row)])
        return own.clip(_LEAST_ENTRY), totals[cells.row]

    def __str__(self) -> str:
        if len(self.scale) == 1:
            return f"Dirichlet rows, with a concentration of {self.scale[0]:.2g} that LOO chose"
        return "each row centred on those of shorter contexts, by strengths that LOO chose"
