"""A fixed Dirichlet prior on the row of each context."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesmc.arrays import BLOCK, Bools, Floats, Ints, check_size
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.models.settings import broadcast_concentration
from bayesmc.models.suffixes import Suffixes
from bayesmc.models.zeros import allowed_moves

# What the data chose for a default prior: a concentration, then any strengths. Empty if nothing.
type Scale = tuple[float, ...]


class RowPrior:
    """The `concentration` and structural zeros of `model`, for contexts like those of `counts`.

    If the model states no concentration, it is that of `scale`, or else 1.
    """

    def __init__(self, model: Any, counts: Counts, scale: Scale = ()) -> None:
        self.model, self.counts, self.space = model, counts, counts.space
        given = scale[0] if scale else getattr(model, "concentration", None)
        # An array is laid out for the model's own lags, and "learn" scales a flat row.
        applies = isinstance(given, float) or (
            isinstance(given, tuple) and counts.lags == model.lags
        )
        self.concentration = np.asarray(given if applies else 1.0)
        self.moves = allowed_moves(model, self.space) if 1 in counts.lags else None

    @cached_property
    def suffixes(self) -> Suffixes:
        """Structural zeros depend on the last state, so with them the top level keeps lag 1."""
        keys, n_groups = self.counts.keys, len(self.counts.levels)
        n_apart = n_groups if getattr(self.model, "pooling", None) == "none" else 0
        most_dropped = len(keys) - (self.moves is not None)
        starts = range(most_dropped, n_apart - 1, -1)
        return Suffixes(self.counts, [keys[:n_apart] + keys[start:] for start in starts])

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

    def at_cells(self, cells: Cells) -> tuple[Floats, Floats]:
        """Each cell's concentration, and its row's total."""
        parts = []
        is_shared = len(self.at(cells.contexts[:2])) == 1
        for part in cells.split(len(cells.contexts) if is_shared else BLOCK // self.space.n_to):
            prior = self.at(part.contexts)
            row = np.zeros_like(part.row) if is_shared else part.row
            parts.append((prior[row, part.target], prior.sum(axis=1)[row]))
        own, total = map(np.concatenate, zip(*parts, strict=True))
        return own, total

    def n_allowed(self, contexts: Ints) -> Ints:
        """How many next states are possible [context]."""
        if self.moves is None:
            return np.full(len(contexts), self.space.n_to)
        return self.moves.sum(axis=1)[self.space.from_index(contexts[:, -1])]

    def invented_mass(self, contexts: Ints) -> Floats:
        """How many observations the prior adds to each row [context] that no data gave."""
        return self.at(contexts).sum(axis=1)

    def check_rows(self, n_draws: int) -> None:
        """Refuse to hold every row in each of `n_draws` at once."""
        n_rows = len(self.counts.contexts)
        check_size(
            f"The {n_rows:,} rows of {self.model.name}, all at once,",
            n_draws * n_rows * self.space.n_to,
            "predict, score and loo work without them; or try a lower order or fewer draws.",
        )

    def __str__(self) -> str:
        if self.concentration.ndim:
            return "Dirichlet rows, with the given concentrations"
        chosen = " from the data" if self.model.concentration is None else ""
        return f"Dirichlet rows, with a concentration of {self.concentration:.3g}{chosen}"
