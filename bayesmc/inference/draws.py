"""What an optimiser or a sampler is given, and what it returns."""

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

type Values = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Draws:
    """Posterior draws, or one estimate as a single draw.

    A family may leave out of `values` whatever it can derive from the counts, `latent` and `seed`.
    """

    method: str
    shape: tuple[int, ...] = ()  # (chains, draws), or () for an estimate
    values: Values = field(default_factory=dict)  # parameters [draw, ...]
    stats: Values = field(default_factory=dict)  # the sampler's [chain, draw], or the optimiser's
    seed: int = 0
    latent: Values = field(default_factory=dict)  # other arrays that the family's predictor needs
    # Of the variables and dims that only the PyMC model declares.
    dims: dict[str, tuple[str, ...]] = field(default_factory=dict)
    coords: dict[str, list[Any]] = field(default_factory=dict)
    # False if a user's PyMC code chose the prior, so that no closed form for ours applies.
    prior_known: bool = True

    @property
    def size(self) -> int:
        return prod(self.shape)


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

    @property
    def shape(self) -> tuple[int, int]:
        return self.chains, self.draws


def point_estimate(method: str, values: Values, **stats: Any) -> Draws:
    return Draws(
        method, (), {name: np.asarray(value)[None] for name, value in values.items()}, stats
    )
