"""What an optimiser or a sampler is given, and what it returns."""

from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Self

import numpy as np

from bayesmc.arrays import Ints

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

    def reordered(
        self, order: Ints, along: tuple[str, ...], parameters: dict[str, tuple[str, ...]]
    ) -> Self:
        """With each draw's labels in `order` [draw, label], `along` those dims of any variable."""
        each, values = np.arange(self.size)[:, None], dict(self.values)
        for name, dims in (self.dims | parameters).items():
            for axis in np.flatnonzero([dim in along and name in values for dim in dims]) + 1:
                values[name] = values[name].swapaxes(1, axis)[each, order].swapaxes(1, axis)
        latent = {name: value[each, order] for name, value in self.latent.items()}
        return replace(self, values=values, latent=latent)

    def of_component(self, number: int) -> Self:
        """The rows of one component or hidden state, with a seed of its own."""
        return replace(
            self,
            values={"transition": self.values["transition"][:, number]},
            latent={name: rows[:, number] for name, rows in self.latent.items()},
            seed=self.seed + (number << 32),
        )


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
