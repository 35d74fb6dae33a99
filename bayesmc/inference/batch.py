"""The plain values that pass between a family, the inference code and the results."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.data.counts import Counts
from bayesmc.data.packing import distinct_rows

type Values = dict[str, Any]
type Draws = slice | Ints

ALL = slice(None)


class Parameter(NamedTuple):
    """An array whose last axis is a simplex, with a Dirichlet prior on each row."""

    name: str
    dims: tuple[str, ...]
    concentration: Floats  # of the parameter's full shape
    allowed: Bools | None = None  # False at structural zeros

    @property
    def free_name(self) -> str:
        """The name of its Dirichlet variable in the PyMC model, where no zero is masked yet."""
        return self.name if self.allowed is None else f"{self.name}_unmasked"


class Cells(NamedTuple):
    """Observations to score, in a fitted model's codes. A new group is -1."""

    contexts: Ints  # [context, key]
    row: Ints  # [cell], increasing
    target: Ints  # [cell]
    weight: Ints  # [cell]

    @classmethod
    def of(cls, counts: Counts) -> Self:
        return cls(counts.contexts, counts.row, counts.target, counts.count)

    @classmethod
    def gather(cls, cells: Ints, weight: Ints) -> tuple[Self, Ints]:
        """Merge and sort `cells` [n, key + 1]; also returns the new place of each [n]."""
        distinct, place = distinct_rows(cells)
        contexts, row = distinct_rows(distinct[:, :-1])
        merged = np.bincount(place, weight, len(distinct)).astype(np.int64)
        return cls(contexts, row, distinct[:, -1], merged), place

    def split(self, n_contexts: int) -> Iterator["Cells"]:
        """The cells in order, `n_contexts` contexts at a time."""
        step = max(1, n_contexts)
        for first in range(0, len(self.contexts), step):
            part = slice(*np.searchsorted(self.row, [first, first + step]))
            contexts = self.contexts[first : first + step]
            yield Cells(contexts, self.row[part] - first, self.target[part], self.weight[part])


@dataclass(frozen=True, eq=False)
class Batch:
    """One estimate or many posterior draws: all that a result knows beyond its model.

    A family may leave out of `values` whatever it can derive from `counts` and `seed`.
    """

    counts: Counts
    method: str
    shape: tuple[int, ...] = ()  # () for an estimate, (chains, draws) for a posterior
    values: Values = field(default_factory=dict)  # arrays [draw, ...]
    stats: Values = field(default_factory=dict)  # sampler statistics [chain, draw], or a history
    seed: int = 0

    @property
    def size(self) -> int:
        return prod(self.shape)

    def at(self, draws: Draws) -> Values:
        return {name: value[draws] for name, value in self.values.items()}


@dataclass(frozen=True)
class Sampling:
    """The settings of a sampler."""

    draws: int
    tune: int
    chains: int
    seed: int
    target_accept: float = 0.9
    thin: int = 1
    progressbar: bool = True
