"""The effects of covariates, as odds ratios."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.data.states import label_index


class Curve(NamedTuple):
    """How the terms run along one column's `values` [point]."""

    name: str
    values: Floats
    terms: Floats  # [point, term], less their mean over the data
    reach: Floats  # [source, 2], the least and the greatest value in the steps from each source
    covers: Bools  # [term], those that the curve says all about


class Effects(NamedTuple):
    """The log odds ratios of each move, against one other next state of its source."""

    sources: tuple[Hashable, ...]
    targets: tuple[Hashable, ...]
    moves: Ints  # [move, 2], a source and a target
    against: Ints  # [source], a target
    totals: Floats  # [move], how often each occurs
    terms: list[str]
    log_odds: Floats  # [draw, move, term], for one more of each term
    is_estimated: Bools  # [move, term]
    curves: Callable[[], list[Curve]]

    def label(self, move: int) -> str:
        """Such as "a → b", with what it is against unless that is staying."""
        source, target = self.moves[move]
        start, other = self.sources[source], self.targets[self.against[source]]
        return f"{start} → {self.targets[target]}".removeprefix(
            "any → " if len(self.sources) == 1 else ""
        ) + ("" if other == start else f" (against {other})")


def effects_table(effects: Effects, figures: dict[str, Floats]) -> pd.DataFrame:
    """The exponentials of `figures` [move, term], where they are estimated."""
    move, term = np.nonzero(effects.is_estimated)
    sources, targets = label_index(effects.sources), label_index(effects.targets)
    index = pd.MultiIndex(
        [sources, targets, effects.terms],
        [*effects.moves[move].T, term],
        names=["from_state", "to_state", "term"],
    )
    with np.errstate(over="ignore"):
        table = pd.DataFrame(
            {n: np.exp(values[move, term]) for n, values in figures.items()}, index
        )
    used = np.unique(effects.moves[:, 0])
    table.attrs["against"] = dict(zip(sources[used], targets[effects.against[used]], strict=True))
    return table
