"""The report and the plots of a Fit or a Posterior. Matplotlib is imported only to draw."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from bayesmc.arrays import Seed
from bayesmc.data.windows import SEQUENCE
from bayesmc.files import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Pictures:
    """The methods with which a `Result` shows itself."""

    def report(self: Any, path: PathLike, data: Any = None) -> None:
        """Write one self-contained HTML page on what this model says, and how well it fits.

        Parameters
        ----------
        path
            The file to write.
        data
            The fitted sequences, for the checks; by default those that a Posterior holds.

        Examples
        --------
        >>> wind = bmc.datasets.koeberg()
        >>> bmc.MTD(2).fit(wind).report("wind.html", wind)
        """
        from bayesmc.report.page import write_report

        write_report(self, path, self.data if data is None else self._sequences(data, "A report"))

    def plot_transition(
        self: Any,
        histories: Iterable[Any] | None = None,
        *,
        most: int = 16,
        ax: "Axes | None" = None,
        **groups: Any,
    ) -> "Axes":
        """Draw next-state probabilities with their counts: the MAP over any posterior intervals.

        If the model has rows for each position, period or hour, and no history or group is given,
        it draws the moves that change most over that time.

        Parameters
        ----------
        histories
            The contexts to show, each oldest first.
        most
            Without `histories`, how many of the commonest contexts to show.
        ax
            Where to draw; by default on a new figure.
        **groups
            For a grouped model, the group, as in `site="north"`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> post = bmc.MC(2).sample(bmc.datasets.koeberg(), random_seed=1)
        >>> ax = post.plot_transition([[1, 2], [2, 2]])
        """
        from bayesmc.report.plots.estimates import plot_transition

        return plot_transition(self, histories, most, groups, ax)

    def plot_effects(self: Any, from_state: Any = None, *, most: int = 12, ax: Any = None) -> Any:
        """Draw the odds ratios: a panel per term, and a curve for a spline, season or duration.

        Parameters
        ----------
        from_state
            Show only the moves out of this state, or out of a list of states.
        most
            How many of the commonest moves to show. A panel of curves takes at most six.
        ax
            An axes for each panel; by default those of a new figure.

        Returns
        -------
        array of matplotlib.axes.Axes
            The panels.

        Examples
        --------
        >>> fit = bmc.MC(1, covariates="log(duration)").fit(bmc.datasets.koeberg())
        >>> (curves,) = fit.plot_effects(from_state=2)
        """
        from bayesmc.report.plots.effects import plot_effects

        return plot_effects(self, from_state, most, ax)

    def plot_hidden(
        self: Any, data: Any = None, *, sequence: Any = None, positions: Any = None, ax: Any = None
    ) -> Any:
        """Draw a sequence's states over the probabilities of its hidden states.

        Parameters
        ----------
        data
            By default, the fitted sequences.
        sequence
            Its id, or its number if there are no ids. By default the longest.
        positions
            The first and the last position to show.
        ax
            Two axes; by default those of a new figure.

        Returns
        -------
        array of matplotlib.axes.Axes
            The panel of the states, and that of the hidden states.

        Examples
        --------
        >>> states, regimes = bmc.HMM(3).fit(bmc.datasets.koeberg()).plot_hidden()
        """
        from bayesmc.report.plots.hidden import plot_hidden

        return plot_hidden(self._hidden_states(data), sequence, positions, ax)

    def plot_components(self: Any, data: Any = None, *, rows: int = 200, ax: Any = None) -> Any:
        """Draw each of a mixture's kinds: its sequences, and the share of each state over time.

        A sequence is drawn under its likeliest component, and counts in the shares of each as far
        as it belongs there.

        Parameters
        ----------
        data
            By default, the fitted sequences.
        rows
            The most sequences to draw for a component.
        ax
            Two axes for each component; by default those of a new figure.

        Returns
        -------
        array of matplotlib.axes.Axes
            A row for each component, with its sequences and its shares.

        Examples
        --------
        >>> data = [list("aaaaaaaab")] * 3 + [list("bbbbbbbba")]
        >>> bmc.Mixture(bmc.MC(0), components=2).fit(data).plot_components().shape
        (2, 2)
        """
        from bayesmc.report.plots.components import plot_components

        if self.model.unit != SEQUENCE:
            raise self.predictor.no_components()
        data = self._given_or_kept(data, "plot_components").expanded()
        return plot_components(data, self.membership(data).values, rows, ax)

    def plot_weights(self: Any, *, ax: "Axes | None" = None) -> "Axes":
        """Draw MTD's lag weights, MTDg's contributions or a mixture's weights, with intervals.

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
        >>> ax = bmc.MTD(3).fit(bmc.datasets.koeberg()).plot_weights()
        """
        from bayesmc.report.plots.estimates import plot_weights

        return plot_weights(self, ax)

    def plot_checks(
        self: Any,
        data: Any = None,
        *,
        kind: str | None = None,
        copies: int | None = None,
        random_seed: Seed = None,
        ax: Any = None,
    ) -> Any:
        """Draw predictive checks: statistics of the data over those of simulated copies.

        Parameters
        ----------
        data
            By default the sequences that a posterior was given. Large data are subsampled.
        kind
            "runs", "agreement", "triples" or "shares". By default, all that the data allow.
        copies
            How many to simulate; by default 40 to 100, by their cost.
        random_seed
            An integer or a NumPy generator.
        ax
            Where to draw; by default on a new figure.

        Returns
        -------
        matplotlib.axes.Axes or array
            One axes for one `kind`, or else an array of them.

        Examples
        --------
        >>> post = bmc.MC(1).sample(bmc.datasets.koeberg(), random_seed=1)
        >>> runs, agreement, triples = post.plot_checks(random_seed=1)
        """
        from bayesmc.report.plots.checks import plot_checks

        data = self._given_or_kept(data, "plot_checks")
        return plot_checks(self, data, kind, copies, random_seed, ax)

    def plot_graph(
        self: Any,
        states: Any = None,
        *,
        threshold: float | None = None,
        ax: "Axes | None" = None,
        **groups: Any,
    ) -> "Axes":
        """Draw the process map: the states from start to end, with the commonest steps.

        Unless a group is given, the probabilities are averaged over the fitted data.

        Parameters
        ----------
        states, threshold, ax
            As for `MarkovChain.plot_graph`.
        **groups
            For a grouped model, the group, as in `site="north"`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> ax = bmc.MC(1).fit("aababb").plot_graph()
        """
        from bayesmc.report.plots.graph import plot_graph

        return plot_graph(
            self._dynamics.chain_for(groups), states, threshold, ax, None if groups else self
        )

    def plot_marginals(
        self: Any,
        length: int | None = None,
        *,
        given: Any = None,
        states: Any = None,
        ax: "Axes | None" = None,
        **groups: Any,
    ) -> "Axes":
        """Draw each state's probability at each position; from a Posterior, with 90% bands.

        Parameters
        ----------
        length, given, states, ax
            As for `MarkovChain.plot_marginals`.
        **groups
            For a grouped model, the group, as in `site="north"`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> ax = bmc.MC(1).fit("aababb").plot_marginals(10, given={0: "a"})
        """
        return self.chain_for(**groups).plot_marginals(length, given=given, states=states, ax=ax)

    def plot_carpet(
        self: Any,
        data: Any,
        *,
        rows: int = 100,
        width: int = 200,
        random_seed: Seed = None,
        ax: Any = None,
        **groups: Any,
    ) -> Any:
        """Draw real sequences beside simulated ones, with a colour for each state.

        Parameters
        ----------
        data, rows, width, random_seed, ax
            As for `MarkovChain.plot_carpet`.
        **groups
            The group of all of `data`; by default groups come from its columns.

        Returns
        -------
        array of matplotlib.axes.Axes
            The real and the simulated panel.

        Examples
        --------
        >>> real, simulated = bmc.MC(1).fit("aababb").plot_carpet("aababb", random_seed=1)
        """
        chain = self.chain_for(**groups)
        return chain.plot_carpet(data, rows=rows, width=width, random_seed=random_seed, ax=ax)

    def _repr_html_(self: Any) -> str:
        from bayesmc.report.notebook import result_html

        return result_html(self)
