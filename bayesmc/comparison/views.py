"""The report, plots and Jupyter view of a comparison, which load the report layer on first use."""

from typing import TYPE_CHECKING, cast

from bayesmc.files import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesmc.comparison.result import Comparison


class ComparisonViews:
    """What a Comparison can show. Each plot draws on `ax`, or on a new figure, and returns it."""

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page: the verdict, the data, each model, and the checks.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import bayesmc as bmc
        >>> result = bmc.compare(bmc.datasets.koeberg(), ["MC1", "MC2"], posterior=False)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     result.report(pathlib.Path(folder, "report.html"))
        """
        from bayesmc.report.page import write_report

        write_report(cast("Comparison", self), path)

    def _repr_html_(self) -> str:
        from bayesmc.report.notebook import comparison_html

        return comparison_html(cast("Comparison", self))

    def plot(self, criterion: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """How far each model is behind the best; by LOO, with two standard errors either way.

        `criterion` is "loo", "waic", "bic", "aic" or "holdout"; by default the first of these that
        the comparison has.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> result = bmc.compare(bmc.datasets.koeberg(), ["MC1", "MC2"], posterior=False)
        >>> result.plot().get_xlabel()
        'BIC above the best'
        """
        from bayesmc.report.plots.comparison import plot_standing

        return plot_standing(cast("Comparison", self), criterion, ax)

    def plot_sensitivity(self, *, ax: "Axes | None" = None) -> "Axes":
        """Each model's elpd by LOO under each concentration of its prior.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> ax = bmc.compare(bmc.datasets.koeberg(), ["MC1", "MC2"]).plot_sensitivity()
        """
        from bayesmc.report.plots.comparison import plot_sensitivity

        return plot_sensitivity(cast("Comparison", self), ax)

    def plot_parameters(self, *, ax: "Axes | None" = None) -> "Axes":
        """Each model's nominal number of parameters against its effective number, `p_loo`.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> ax = bmc.compare(bmc.datasets.koeberg(), ["MC1", "MC2"]).plot_parameters()
        """
        from bayesmc.report.plots.comparison import plot_parameters

        return plot_parameters(cast("Comparison", self), ax)
