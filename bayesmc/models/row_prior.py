"""A fixed Dirichlet prior on the row of each context."""

import numpy as np

from bayesmc.arrays import BLOCK, Bools, Floats, Ints, check_size
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.models.settings import broadcast_concentration
from bayesmc.models.zeros import HasZeros, allowed_moves


class RowPrior:
    """The `concentration` and structural zeros of `model`, for contexts like those of `counts`.

    `extra` is added to every concentration.
    """

    def __init__(self, model: HasZeros, counts: Counts, extra: float = 0.0) -> None:
        self.name, self.counts, self.space = model.name, counts, counts.space
        given = getattr(model, "concentration", None)
        # An array is laid out for the model's own lags, and "learn" scales a flat row.
        applies = isinstance(given, float) or (
            isinstance(given, tuple) and counts.lags == model.lags
        )
        self.concentration = np.asarray(given if applies else 1.0) + extra
        self.moves = allowed_moves(model, self.space) if 1 in counts.lags else None

    def allowed(self, contexts: Ints) -> Bools | None:
        """Which next states are possible [context, to_state]; None if all are."""
        return None if self.moves is None else self.moves[self.space.from_index(contexts[:, -1])]

    def at(self, contexts: Ints) -> Floats:
        """Concentrations [context, to_state], 0 at structural zeros; one row if all share it."""
        space, given, depth = self.space, self.concentration, len(self.counts.lags)
        if given.ndim < 2:
            prior = broadcast_concentration(given, (1, space.n_to))
        else:
            shape = (space.n_from,) * depth + (space.n_to,)
            if given.ndim == 2:
                given = broadcast_concentration(given, (space.n_from**depth, space.n_to))
                given = given.reshape(shape)
            states = space.from_index(contexts[:, contexts.shape[1] - depth :])
            prior = np.atleast_2d(broadcast_concentration(given, shape)[tuple(states.T)])
        allowed = self.allowed(contexts)
        return prior if allowed is None else prior * allowed

    def at_fitted(self) -> Floats:
        """The concentrations of every context that occurs [context, to_state]."""
        self.check_rows(1)
        contexts = self.counts.contexts
        return np.broadcast_to(self.at(contexts), (len(contexts), self.space.n_to))

    def at_cells(self, cells: Cells) -> tuple[Floats, Floats, Floats]:
        """For each cell: its concentration, its row's total, and its row's number of entries."""
        parts = []
        is_shared = len(self.at(cells.contexts[:2])) == 1
        for part in cells.split(len(cells.contexts) if is_shared else BLOCK // self.space.n_to):
            prior = self.at(part.contexts)
            row = np.zeros_like(part.row) if is_shared else part.row
            parts.append((prior[row, part.target], prior.sum(1)[row], (prior > 0).sum(1)[row]))
        own, total, entries = map(np.concatenate, zip(*parts, strict=True))
        return own, total, entries

    def zero_where_certain(self, shares: Floats, contexts: Ints) -> Floats:
        """The prior's `shares` [context], but 0 in a row that has only one possible entry."""
        allowed = self.allowed(contexts)
        return shares if allowed is None else shares * (allowed.sum(axis=1) > 1)

    def check_rows(self, n_draws: int) -> None:
        """Refuse to hold every row in each of `n_draws` at once."""
        n_rows = len(self.counts.contexts)
        check_size(
            f"The {n_rows:,} rows of {self.name}, all at once,",
            n_draws * n_rows * self.space.n_to,
            "predict, score and loo work without them; or try a lower order or fewer draws.",
        )
