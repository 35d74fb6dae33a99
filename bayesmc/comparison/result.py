"""What `compare` returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesmc.comparison.labels import LabelTest
from bayesmc.comparison.options import Options
from bayesmc.comparison.run import run
from bayesmc.comparison.search import Search
from bayesmc.comparison.splits import coverage
from bayesmc.comparison.text import as_text, sections
from bayesmc.comparison.verdict import Verdict, reach_verdict
from bayesmc.data.counts import Counts
from bayesmc.data.joining import combine
from bayesmc.data.sequences import Sequences
from bayesmc.data.source import Source
from bayesmc.errors import InputError
from bayesmc.files import PathLike
from bayesmc.models.base import Model
from bayesmc.results.fit import Fit
from bayesmc.results.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Models compared on identical observations. Made by `compare`.

    Parameters
    ----------
    table
        A row per model, in the order given, unrounded.
    models, fits, posteriors
        By the model's name, in any spelling.
    sensitivity
        `elpd_loo` [model, concentration] for the models whose prior was varied.
    counts, data
        The scored observations, and the sequences that they came from, if those were given.
    options
        The keywords of `compare` that decide its result.
    notes
        What was chosen or left out on the way.
    command
        The command line that made it, if one did.
    search
        How far the search went, if it chose the models.
    label_tests, shortlist
        For two models that differ only in labels that are fixed per sequence, whether those matter.
        Then, of the models that lose no such test, the best and those within noise of it.
    source
        The file that the data were read from, and how, for the report.

    Examples
    --------
    >>> result = bmc.compare(bmc.datasets.koeberg(), ["MC1", "MC2"])
    >>> result.verdict.recommended, result.fits["mc(2)"].n_obs
    ('MC2', 742)
    """

    table: pd.DataFrame
    models: dict[str, Model]
    fits: dict[str, Fit]
    posteriors: dict[str, Posterior]
    sensitivity: pd.DataFrame
    counts: Counts
    data: Sequences | None
    options: Options
    notes: tuple[str, ...] = ()
    command: str | None = None
    search: Search | None = None
    label_tests: tuple[LabelTest, ...] = ()
    shortlist: tuple[str, ...] = ()
    source: Source = field(default=Source())

    @cached_property
    def verdict(self) -> Verdict:
        """The model to use, how sure that is, and what each criterion prefers."""
        return reach_verdict(self)

    @cached_property
    def best(self) -> Fit | Posterior:
        """The recommended model on every position that it can score; without posteriors, a Fit."""
        if (name := self.verdict.recommended) is None:
            raise InputError(f"This comparison recommends no model. {self.verdict}")
        compared = self.posteriors.get(name) or self.fits[name]
        model, options = compared.model, self.options
        if self.data is None or (counts := model.count(self.data)).n_obs == compared.n_obs:
            return compared
        if isinstance(compared, Fit):
            fit = model.fit(counts, **compared.settings)._with_data(self.data)
            return replace(fit, source=self.source)
        post = model.sample(counts, method=options.sampler, **options.sampling)
        return replace(post, data=self.data, source=self.source)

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
        models = "" if self.search else f", {list(self.table.index)}"
        return f"bayesmc.compare(data{models}{options})"

    def update(self, new_data: Any, *, progressbar: bool = True) -> "Comparison":
        """Compare the same models on the old and new data together, as separate sequences.

        Parameters
        ----------
        new_data
            Sequences or counts, which may hold new states.
        progressbar
            Show progress on a terminal.

        Returns
        -------
        Comparison
            With the same options and seed.

        Examples
        --------
        >>> bmc.compare("aabab", ["MC0", "MC1"]).update("abb").coverage["scored"]
        6
        """
        both = combine(self.counts if self.data is None else self.data, new_data, self.counts)
        # Longer lags are not tried on the new data.
        search = self.search and Search(0, (), "an update keeps the same models")
        return Comparison(**run(both, self.models, self.options, search, progressbar))

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which `bayesmc.load` reads back.

        Parameters
        ----------
        path
            The file, which is replaced only once the new one is whole.

        Examples
        --------
        >>> bmc.compare("aabab", ["MC0", "MC1"]).save("comparison.nc")
        """
        from bayesmc.storage.results import save

        save(self, path)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page: what to use, what it says, and how it compares.

        Parameters
        ----------
        path
            The file, which is replaced only once the new one is whole.

        Examples
        --------
        >>> bmc.compare("aabab", ["MC0", "MC1"], posterior=False).report("report.html")
        """
        from bayesmc.report.page import write_report

        write_report(self, path)

    def plot(self, criterion: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw how far each model is behind the best; by LOO, with two standard errors.

        Parameters
        ----------
        criterion
            "loo", "waic", "bic", "aic" or "holdout"; by default the first that the table has.
        ax
            Where to draw; by default on a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> bmc.compare("aabab", ["MC0", "MC1"], posterior=False).plot().get_xlabel()
        'BIC above the best'
        """
        from bayesmc.report.plots.comparison import plot_ranking

        return plot_ranking(self, criterion, ax)

    def plot_sensitivity(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each model's elpd by LOO under each concentration of its prior.

        Parameters
        ----------
        ax
            Where to draw; by default on a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> ax = bmc.compare(bmc.datasets.koeberg(), ["MC1", "MC2"]).plot_sensitivity()
        """
        from bayesmc.report.plots.comparison import plot_sensitivity

        return plot_sensitivity(self, ax)

    def plot_parameters(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each model's nominal number of parameters against its effective number, `p_loo`.

        Parameters
        ----------
        ax
            Where to draw; by default on a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> ax = bmc.compare(bmc.datasets.koeberg(), ["MC1", "MC2"]).plot_parameters()
        """
        from bayesmc.report.plots.comparison import plot_parameters

        return plot_parameters(self, ax)

    def _repr_html_(self) -> str:
        from bayesmc.report.notebook import comparison_html

        return comparison_html(self)

    def __repr__(self) -> str:
        parts = [str(self.verdict), as_text(sections(self.table)), "\n".join(self.notes)]
        return "\n\n".join(filter(None, parts))
