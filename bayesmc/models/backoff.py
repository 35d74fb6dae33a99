"""The hierarchical Dirichlet chain, in which a rare context borrows from its suffix."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from bayesmc.data.counts import Counts
from bayesmc.errors import InputError
from bayesmc.models.base import Model
from bayesmc.models.hierarchical import Hierarchical, Level
from bayesmc.models.mc import MC
from bayesmc.models.spec import Spec

MAX_DEPTH = 100


@dataclass(frozen=True, repr=False)
class Backoff(Hierarchical):
    """A chain whose rows are each centred on the row of the context without its oldest state.

    A row at depth d is Dirichlet(strength[d] × that shorter context's row), and each strength is
    learned. A large one says that the lag adds little, so too high an order does little harm.

    Parameters
    ----------
    order, lags
        The context is the last `order` states, or those at `lags`.
    concentration
        The prior of the top row, which has no context: a number, an array [to_state] or "learn".
    absorbing, forbidden
        As for `MC`. The zeros depend on the last state, so the top rows are then those of lag 1.

    Examples
    --------
    >>> import bayesmc as bmc
    >>> fit = Backoff(3).fit(bmc.datasets.koeberg())
    >>> fit.params["strength"].dims, fit.n_params
    (('lag',), None)
    >>> int(fit.predict([2, 2, 2]).idxmax())
    2
    """

    family: ClassVar[str] = "Backoff"
    lowest_order: ClassVar[int] = 1
    strength_dims: ClassVar[tuple[str, ...]] = ("lag",)

    by: Any = field(default=(), init=False)
    pooling: str = field(default="none", init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.lags) > MAX_DEPTH:
            raise InputError(f"Backoff takes at most {MAX_DEPTH} lags. Try fewer, or MTD.")
        if np.ndim(self.concentration) > 1:
            raise InputError(
                "Backoff's concentration is the prior of its top row: give a number, "
                'an array with an entry per next state, or "learn".'
            )

    def replace(self, **changes: Any) -> Self:
        return Spec.replace(self, **changes)

    @property
    def _top(self) -> int:
        return int(bool(self.absorbing or self.forbidden))

    @property
    def parents(self) -> list[Level]:
        return [
            Level(f"transition_{depth}", f"context_{depth}", self.lags[:depth][::-1])
            for depth in range(self._top, len(self.lags))
        ]

    def coords(self, counts: Counts) -> dict[str, Any]:
        return super().coords(counts) | {"lag": list(self.lags[self._top :])}

    def shorter(self, lags: tuple[int, ...]) -> Model:
        return super().shorter(lags) if lags else MC.shorter(self, lags)
