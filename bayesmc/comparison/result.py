"""What `compare` returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from bayesmc.comparison.options import Options
from bayesmc.comparison.splits import coverage
from bayesmc.comparison.text import as_text, sections
from bayesmc.comparison.verdict import Verdict
from bayesmc.comparison.views import ComparisonViews
from bayesmc.data.counts import Counts
from bayesmc.data.joining import combined
from bayesmc.data.sequences import Sequences
from bayesmc.files import PathLike
from bayesmc.results.fit import Fit
from bayesmc.results.posterior import Posterior


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(ComparisonViews):
    """Models compared on identical observations. Made by `compare`.

    Attributes
    ----------
    table
        A row per model, in the order given, unrounded.
    fits, posteriors
        By model name.
    sensitivity
        `elpd_loo` [model, concentration] for the models whose prior was varied.
    counts, data
        The scored observations, and the sequences that they came from, if those were given.
    notes
        What was chosen or left out on the way.
    command
        The command line that made it, if one did.
    """

    table: pd.DataFrame
    fits: dict[str, Fit]
    posteriors: dict[str, Posterior]
    sensitivity: pd.DataFrame
    counts: Counts
    data: Sequences | None
    options: Options
    notes: tuple[str, ...] = ()
    command: str | None = None

    @cached_property
    def verdict(self) -> Verdict:
        """What each criterion prefers, and whether the difference is real."""
        return Verdict.of(self.table, self.sensitivity, self.options.leave_out)

    @cached_property
    def coverage(self) -> dict[str, int]:
        """How many positions were scored, and why the others were not."""
        if self.data is None:
            return {"scored": self.counts.n_obs}
        return coverage(self.data, self.counts)

    @property
    def call(self) -> str:
        """The Python call that repeats this comparison on `data`."""
        options = "".join(f", {name}={value!r}" for name, value in self.options.changed.items())
        return f"bayesmc.compare(data, {list(self.table.index)}{options})"

    def update(self, new_data: Any, *, progressbar: bool = True) -> "Comparison":
        """The same comparison on the old and new data together, taken as separate sequences."""
        from bayesmc.comparison.compare import compare

        both = combined(self.counts if self.data is None else self.data, new_data, self.counts)
        return compare(both, list(self.table.index), progressbar=progressbar, **vars(self.options))

    def made_by(self, command: str) -> "Comparison":
        return replace(self, command=command)

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which `bayesmc.load` reads back."""
        from bayesmc.storage import save

        save(self, path)

    def __repr__(self) -> str:
        parts = [as_text(sections(self.table)), "\n".join(self.notes), str(self.verdict)]
        return "\n\n".join(filter(None, parts))
