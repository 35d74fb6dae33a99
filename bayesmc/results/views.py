"""The plots and the Jupyter view of a result, which load the report layer on first use."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from bayesmc.arrays import Seed
from bayesmc.chain.views import ChainViews
from bayesmc.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesmc.chain.markov_chain import MarkovChain
    from bayesmc.report.estimates import Estimates
    from bayesmc.results.fit import Fit
    from bayesmc.results.posterior import Posterior
    from bayesmc.results.questions import Questions


class ResultViews(ChainViews):
    """What a Fit and a Posterior can show. Each plot draws on `ax`, or on a new figure."""

    @property
    def _result(self) -> "Questions":
        return cast("Questions", self)

    def _plotted_chain(self, **groups: Any) -> "MarkovChain":
        return self._result.chain_for(**groups)

    def _estimates(self, with_fit: bool = True) -> "Estimates":
        from bayesmc.report.estimates import Estimates

        if not self._result.shape:
            return Estimates(cast("Fit", self), None)
        post = cast("Posterior", self)
        return Estimates.beside(post) if with_fit else Estimates(None, post)

    def _posterior(self) -> "Posterior":
        if not self._result.shape:
            raise InputError("A fit has no draws to plot. Use sample in place of fit.")
        return cast("Posterior", self)

    def _repr_html_(self) -> str:
        from bayesmc.report.notebook import result_html

        return result_html(self._estimates(with_fit=False))

    def plot_transition(
        self,
        histories: Iterable[Any] | None = None,
        *,
        most: int = 16,
        ax: "Axes | None" = None,
        **groups: Any,
    ) -> "Axes":
        """Next-state probabilities by context, with counts: the MAP over any posterior intervals.

        Parameters
        ----------
        histories
            The contexts to show, each oldest first. By default the `most` commonest.
        **groups
            For a grouped model, the group to show.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> post = bmc.MC(2).sample(bmc.datasets.koeberg(), random_seed=1)
        >>> ax = post.plot_transition([[1, 2], [2, 2]])
        """
        from bayesmc.report.plots.estimates import plot_transition

        return plot_transition(self._estimates(), histories, most, groups, ax)

    def plot_weights(self, *, ax: "Axes | None" = None) -> "Axes":
        """MTD's lag weights, MTDg's contributions or a mixture's weights, with any intervals.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> ax = bmc.MTD(3).fit(bmc.datasets.koeberg()).plot_weights()
        """
        from bayesmc.report.plots.estimates import plot_weights

        return plot_weights(self._estimates(), ax)

    def plot_checks(
        self,
        data: Any = None,
        *,
        kind: str | None = None,
        copies: int | None = None,
        random_seed: Seed = None,
        ax: Any = None,
    ) -> Any:
        """Predictive checks: statistics of the data over those of simulated copies.

        Parameters
        ----------
        data
            By default the sequences that a posterior was given. Large data are subsampled.
        kind
            "runs", "agreement", "triples" or "shares", on one axes. By default all that the data
            allow, on an array of axes.
        copies
            How many to simulate; by default 40 to 100, by their cost.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> post = bmc.MC(1).sample(bmc.datasets.koeberg(), random_seed=1)
        >>> runs, agreement, triples = post.plot_checks(random_seed=1)
        """
        from bayesmc.report.plots.checks import plot_checks

        result = self._result
        if (data := result.data if data is None else data) is None:
            raise InputError("This result holds only counts. Pass the sequences as data.")
        data = result._sequences(data, "plot_checks")
        return plot_checks(result, data, kind, copies, random_seed, ax)

    def plot_history(self, *, ax: "Axes | None" = None) -> "Axes":
        """The paper's Figure 1: the log-likelihood at each step of `fit(method="paper")`.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> ax = bmc.JPD(2).fit(bmc.datasets.koeberg(), method="paper").plot_history()
        """
        from bayesmc.report.plots.estimates import plot_history

        return plot_history(self._result, ax)

    def plot_trace(
        self, var_names: str | Iterable[str] | None = None, *, most: int = 6, ax: Any = None
    ) -> Any:
        """ArviZ's trace plot of up to `most` quantities, on an array of axes.

        By default they are the largest weights and the commonest transitions' probabilities,
        which every family identifies. `var_names` picks among `params` instead.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> len(bmc.MC(1).sample("aababb", random_seed=1).plot_trace(most=2))
        2
        """
        from bayesmc.report.plots.checks import plot_sampler

        return plot_sampler("trace", self._posterior(), var_names, most, ax)

    def plot_rank(
        self, var_names: str | Iterable[str] | None = None, *, most: int = 6, ax: Any = None
    ) -> Any:
        """ArviZ's rank plot, which shows whether chains agree. See `plot_trace`."""
        from bayesmc.report.plots.checks import plot_sampler

        return plot_sampler("rank", self._posterior(), var_names, most, ax)
