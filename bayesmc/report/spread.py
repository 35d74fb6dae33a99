"""Central intervals of draws."""

from typing import NamedTuple, Self

import numpy as np

from bayesmc.arrays import Floats


class Spread(NamedTuple):
    """The mean, the central 90% (`low`, `high`) and the central 50% of some quantities."""

    mean: Floats
    low: Floats
    inner_low: Floats
    inner_high: Floats
    high: Floats

    @classmethod
    def of(cls, draws: Floats) -> Self:
        """Summarise `draws` [draw, ...]."""
        return cls(draws.mean(axis=0), *np.quantile(draws, [0.05, 0.25, 0.75, 0.95], axis=0))

    def at(self, index: object) -> Self:
        return type(self)(*(part[index] for part in self))  # type: ignore[call-overload]
