"""MC with a learned prior: a learned concentration, partial pooling of groups, or both."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmc.arrays import Floats
from bayesmc.data.counts import Counts
from bayesmc.inference.batch import ALL, Batch
from bayesmc.models.hierarchical import Hierarchical, Level


@dataclass(frozen=True, repr=False)
class LearnedMC(Hierarchical):
    """What `MC` gives for `concentration="learn"` or `pooling="partial"`.

    With pooling, each group's row is Dirichlet(strength × the `shared` row of its context), and
    `concentration` is the prior of the shared rows.

    Examples
    --------
    >>> import bayesmc as bmc
    >>> fit = bmc.MC(2, concentration="learn").fit(bmc.datasets.koeberg())
    >>> round(float(fit.params["concentration"]), 1)
    0.4
    """

    @property
    def parents(self) -> list[Level]:
        shared = Level("shared", "shared_context", self.lags[::-1])
        return [shared] if self.pooling == "partial" else []

    def coords(self, counts: Counts) -> dict[str, Any]:
        shared = {p.dim: counts.project(p.keys)[0].context_labels() for p in self.parents}
        return super().coords(counts) | shared

    def variables(self, batch: Batch) -> dict[str, tuple[tuple[str, ...], Floats]]:
        named = super().variables(batch)
        for name, dim, keys in self.parents:
            contexts = batch.counts.project(keys)[0].contexts
            if self._shows(batch, len(contexts)):
                ungrouped = np.pad(contexts, ((0, 0), (len(self.groups), 0)), constant_values=-1)
                named[name] = ((dim, "to_state"), self._level_rows(batch, ungrouped, ALL, 1))
        return named
