"""The plots of a chain, which load the report layer on first use."""

from typing import TYPE_CHECKING, Any, cast

from bayesmc.arrays import Seed
from bayesmc.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesmc.chain.markov_chain import MarkovChain


class ChainViews:
    """What a chain can show. Each plot draws on `ax`, or on a new figure, and returns it."""

    def _plotted_chain(self, **groups: Any) -> "MarkovChain":
        if groups:
            raise InputError(f"This plot of a chain takes no {', '.join(groups)}.")
        return cast("MarkovChain", self)

    def plot_graph(
        self,
        states: Any = None,
        *,
        threshold: float | None = None,
        ax: "Axes | None" = None,
        **groups: Any,
    ) -> "Axes":
        """The states, with an arrow for each transition of probability `threshold` or more.

        A posterior shows its mean. Where the next state depends on more than the latest one, the
        arrows are averages over seeded simulated sequences, and the title says so.

        Parameters
        ----------
        states
            Which states to show; by default all, up to 30.
        threshold
            By default from 0.01 to 0.2, as low as leaves the graph readable.
        **groups
            On a grouped result, the group, as for `chain_for`.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> ax = bmc.MC(1).fit("aababb").plot_graph()
        """
        from bayesmc.report.plots.chain import plot_graph

        return plot_graph(self._plotted_chain(**groups), states, threshold, ax)

    def plot_marginals(
        self,
        length: int | None = None,
        *,
        given: Any = None,
        states: Any = None,
        ax: "Axes | None" = None,
        **groups: Any,
    ) -> "Axes":
        """Each state's probability at each position; from a posterior, with 90% bands.

        `length` and `given` are as for `marginals`. By default the eight likeliest `states` show.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> ax = bmc.MC(1).fit("aababb").plot_marginals(10, given={0: "a"})
        """
        from bayesmc.report.plots.chain import plot_marginals

        return plot_marginals(self._plotted_chain(**groups), length, given, states, ax)

    def plot_carpet(
        self,
        data: Any,
        *,
        rows: int = 100,
        width: int = 200,
        random_seed: Seed = None,
        ax: Any = None,
        **groups: Any,
    ) -> Any:
        """Real sequences beside simulated ones, a colour per state, on an array of two axes.

        It shows the first `width` positions of up to `rows` sequences, chosen at random. A single
        sequence is wrapped into lines. The simulated ones keep the real openings and gaps.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> real, simulated = bmc.MC(1).fit("aababb").plot_carpet("aababb", random_seed=1)
        """
        from bayesmc.report.plots.chain import plot_carpet

        return plot_carpet(self._plotted_chain(**groups), data, rows, width, random_seed, ax)
