"""The public face of a chain."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import xarray as xr

from bayesmc.arrays import Seed
from bayesmc.chain import completion, long_run, paths
from bayesmc.chain.completion import Completion
from bayesmc.chain.group_chain import GroupChain
from bayesmc.chain.matrices import Matrices
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import listing
from bayesmc.errors import InputError, whole_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class MarkovChain:
    """A Markov chain of any order, and everything that one computes with it.

    A fit or a posterior has one as `markov_chain`. From a posterior, answers gain the dims chain
    and draw. Positions count from 0, and with a start marker, position 0 is the marker. An answer
    about the long run has the attribute `prior_share`: how much of its flow the prior supplies.

    Parameters
    ----------
    transition
        A matrix [from_state, to_state], which may be a labelled DataFrame. For order l, a tensor
        with l + 1 axes, from the oldest state to the next; for order 0, a vector. Or a fit or a
        posterior.
    initial
        The law of the first state: probabilities, {state: probability}, or one state. Uniform by
        default. Above order 1, a tensor with l axes is the joint law of the opening states, and
        a vector draws each of them independently.
    states
        The labels. By default those of the DataFrame, or 0 to m − 1.

    Examples
    --------
    >>> chain = MarkovChain([[0.9, 0.1], [0.3, 0.7]], initial="dry", states=["dry", "wet"])
    >>> chain
    MarkovChain of order 1; states 'dry', 'wet'
    >>> chain.marginals(3).sel(state="wet").values.round(2)
    array([0.  , 0.1 , 0.16])
    """

    def __init__(
        self, transition: Any, initial: Any = None, states: Iterable[Hashable] | None = None
    ) -> None:
        given = getattr(transition, "markov_chain", transition)
        chain = given._chain if isinstance(given, MarkovChain) else given
        if not isinstance(chain, GroupChain):
            chain = GroupChain(Matrices(transition, initial, states))
        elif initial is not None or states is not None:
            raise InputError(
                "A fitted chain has its own states and opening law. Leave out initial and states, "
                "and set the opening with given= or history= in each question."
            )
        self._chain: GroupChain = chain

    @classmethod
    def by_position(
        cls, transitions: Any, initial: Any = None, states: Iterable[Hashable] | None = None
    ) -> Self:
        """An inhomogeneous chain, from a matrix or tensor for each position after the opening.

        Parameters
        ----------
        transitions
            At order 1, `transitions[t]` leads from position t to t + 1. At order 0, it is the law
            of position t.
        initial, states
            As for the class.

        Returns
        -------
        MarkovChain
            For sequences no longer than the matrices reach.

        Examples
        --------
        >>> stay, swap = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
        >>> MarkovChain.by_position([stay, swap], initial=[1, 0]).decode(3)
        [0, 0, 1]
        """
        if not isinstance(transitions, Iterable):
            raise InputError("transitions must be a list with a matrix for each position.")
        return cls(GroupChain(Matrices(transitions, initial, states, by_position=True)))

    @property
    def states(self) -> tuple[Hashable, ...]:
        """The state labels, markers last."""
        return self._chain.space.labels

    @property
    def order(self) -> int:
        """The longest lag."""
        return self._chain.dynamics.order

    @property
    def initial(self) -> xr.DataArray:
        """The law of the first state after any start marker (dim state)."""
        space = self._chain.space
        first = self.marginals(1 + space.start).isel(time=-1, drop=True)
        return first.isel(state=slice(space.n_to)).rename("initial")

    @property
    def transition(self) -> xr.DataArray:
        """The rows, with the dims from_state and to_state.

        Above order 1 there is a dim for each lag, from the oldest: lag_2, lag_1, to_state. A
        mixture has the dim component too, an HMM has hidden, and a matrix per position or per
        duration has that dim.

        Examples
        --------
        >>> bmc.MTD(2).fit("aababbab").markov_chain.transition.dims
        ('lag_2', 'lag_1', 'to_state')
        """
        return paths.transition(self._chain)

    def thinned(self, draws: int) -> Self:
        """The same chain on fewer draws, for a question that is costly.

        Parameters
        ----------
        draws
            The most to keep, evenly spaced.

        Returns
        -------
        MarkovChain
            Whose answers have one chain.

        Examples
        --------
        >>> bmc.MC(1).sample("aabab").markov_chain.thinned(100).stationary().shape
        (1, 100, 2)
        """
        fewer = self._chain.dynamics.thinned(whole_number("draws", draws, 2))
        return type(self)(replace(self._chain, dynamics=fewer))

    def simulate(
        self,
        length: int | None = None,
        n: int = 1,
        *,
        given: Any = None,
        reweight: bool | None = None,
        random_seed: Seed = None,
        progressbar: bool = False,
    ) -> Sequences:
        """Draw sequences. From a posterior, each keeps one draw throughout.

        Parameters
        ----------
        length
            The number of positions. By default that of `given`; with an end marker, until the
            sequence ends.
        n
            How many sequences.
        given, reweight
            As for `marginals`.
        random_seed
            An integer or a NumPy generator.
        progressbar
            Accepted as by everything that samples; simulating shows none.

        Returns
        -------
        Sequences
            With any markers.

        Examples
        --------
        >>> MarkovChain([[0, 1], [1, 0]], states="ab").simulate(4, given={3: "a"}).to_lists()
        [['b', 'a', 'b', 'a']]
        """
        return paths.simulate(self._chain, length, n, given, reweight, random_seed)

    def marginals(
        self,
        length: int | None = None,
        *,
        given: Any = None,
        average: bool = False,
        reweight: bool | None = None,
    ) -> xr.DataArray:
        """The probability of each state at each position.

        Parameters
        ----------
        length
            The number of positions; by default, as far as `given` goes.
        given
            Known states, as {position: state} or as a list with None where unknown. Evidence on
            the opening states replaces `initial`.
        average
            From a posterior, give the overall answer in place of one per draw. The draws' weights
            are otherwise the coordinate `weight`, and either way their effective number is the
            attribute `effective_draws`.
        reweight
            Whether `given` reweights the draws. By default it does, except where it is
            recognised as data that were fitted.

        Returns
        -------
        xarray.DataArray
            With the dims time and state.

        Examples
        --------
        >>> chain = MarkovChain([[0.9, 0.1], [0.5, 0.5]], states=["dry", "wet"])
        >>> chain.marginals(given=["dry", None, "wet"]).sel(time=1).values.round(3)
        array([0.643, 0.357])
        """
        return paths.marginals(self._chain, length, given, average, reweight)

    def decode(
        self, length: int | None = None, *, given: Any = None, reweight: bool | None = None
    ) -> list[Any] | pd.DataFrame:
        """The most likely whole path; for a mixture, together with its component.

        Parameters
        ----------
        length, given, reweight
            As for `marginals`.

        Returns
        -------
        list or pandas.DataFrame
            The labels. From a posterior, a table of each distinct `path`, the number of `draws`
            that give it, and their weighted `share`.

        Examples
        --------
        >>> MarkovChain([[0.9, 0.1], [0.5, 0.5]], states="ab").decode(3, given={2: "b"})
        ['b', 'b', 'b']
        """
        return paths.decode(self._chain, length, given, reweight)

    def predict(self, history: Any, steps: int = 1) -> xr.DataArray:
        """The probability of each state some steps after a history.

        Parameters
        ----------
        history
            The states so far, oldest first. A missing one is summed out.
        steps
            How far ahead.

        Returns
        -------
        xarray.DataArray
            With the dim state.

        Examples
        --------
        >>> MarkovChain([[0.9, 0.1], [0.5, 0.5]]).predict([0], steps=2).values.round(2)
        array([0.86, 0.14])
        """
        return paths.predict(self._chain, history, steps)

    def forecast(self, history: Any, steps: int, prob: float = 0.9) -> xr.Dataset:
        """Predict every horizon, with the fewest states that are likely enough.

        Parameters
        ----------
        history
            The states so far, oldest first.
        steps
            The furthest horizon.
        prob
            The probability that each set of states must hold.

        Returns
        -------
        xarray.Dataset
            `probability` (step, state), per draw from a posterior. From its mean: `in_set`
            (step, state), and by step `smallest_set` (most likely first), the probability that it
            holds as `coverage`, and `most_likely`.

        Examples
        --------
        >>> chain = MarkovChain([[0.9, 0.1], [0.5, 0.5]], states=["dry", "wet"])
        >>> chain.forecast(["dry"], 2)["smallest_set"].values.tolist()
        [('dry',), ('dry', 'wet')]
        """
        return paths.forecast(self._chain, history, steps, prob)

    def log_prob(self, data: Any) -> xr.DataArray:
        """The log probability of each whole sequence, opening included.

        Parameters
        ----------
        data
            Anything that `Sequences` takes. Missing values are summed out.

        Returns
        -------
        xarray.DataArray
            With the dim sequence.

        Examples
        --------
        >>> import numpy as np
        >>> chain = MarkovChain([[0.9, 0.1], [0.5, 0.5]])
        >>> np.exp(chain.log_prob([[0, 0, 1], [0, None, 1]])).values.round(3)
        array([0.045, 0.07 ])
        """
        return completion.log_prob(self._chain, data)

    def complete(self, data: Any, *, reweight: bool | None = None) -> Completion:
        """Fill missing values, using both sides of each gap.

        From a posterior, the probabilities are averaged over the draws and the filling is the most
        likely one under the mean rows.

        Parameters
        ----------
        data
            Anything that `Sequences` takes.
        reweight
            Whether each sequence reweights the draws for its own gaps. By default it does, unless
            it was fitted.

        Returns
        -------
        Completion
            The filled `sequences`, and each missing value's `probabilities`.

        Examples
        --------
        >>> chain = MarkovChain([[0.9, 0.1], [0.5, 0.5]], states=["dry", "wet"])
        >>> chain.complete(["dry", None, "wet"])
        Completion: 1 missing values filled in 1 of 1 sequences
           sequence  position state  p(dry)  p(wet)
        0         0         1   dry   0.643   0.357
        """
        return completion.complete(self._chain, data, reweight)

    def stationary(self, history: Any = None) -> xr.DataArray:
        """The long-run share of time in each state, for periodic and reducible chains too.

        Parameters
        ----------
        history
            The states to start from, oldest first. By default the chain starts from `initial`.

        Returns
        -------
        xarray.DataArray
            With the dim state.

        Examples
        --------
        >>> MarkovChain([[0.9, 0.1], [0.3, 0.7]]).stationary().values.round(2)
        array([0.75, 0.25])
        """
        return long_run.stationary(self._chain, history)

    def entropy_rate(self, history: Any = None) -> xr.DataArray:
        """The long-run uncertainty of the next state.

        Parameters
        ----------
        history
            The states to start from, oldest first. By default the chain starts from `initial`.

        Returns
        -------
        xarray.DataArray
            In nats per step.

        Examples
        --------
        >>> round(float(MarkovChain([[0.5, 0.5], [0.5, 0.5]]).entropy_rate()), 3)
        0.693
        """
        return long_run.entropy_rate(self._chain, history)

    def hitting_probability(self, target: Any, history: Any = None) -> xr.DataArray:
        """The chance of ever being in a state. Being there already counts.

        Parameters
        ----------
        target
            A state, or a list of states.
        history
            The states to start from, oldest first. By default, each single state in turn.

        Returns
        -------
        xarray.DataArray
            With the dim state, unless `history` is given.

        Examples
        --------
        >>> matrix = [[1, 0, 0], [0.2, 0.2, 0.6], [0, 0, 1]]
        >>> game = MarkovChain(matrix, states=["lost", "on", "won"])
        >>> game.hitting_probability("won").values.round(2)
        array([0.  , 0.75, 1.  ])
        """
        return long_run.hitting_probability(self._chain, target, history)

    def hitting_time(
        self, target: Any, history: Any = None, *, quantiles: Iterable[float] | None = None
    ) -> xr.DataArray:
        """The expected steps to a state; infinite where it may never be reached.

        Parameters
        ----------
        target, history
            As for `hitting_probability`.
        quantiles
            Levels such as (0.05, 0.5, 0.95), which replace chain and draw. A posterior of hitting
            times often has no mean.

        Returns
        -------
        xarray.DataArray
            With the dim state, unless `history` is given.

        Examples
        --------
        >>> MarkovChain([[0.9, 0.1], [0.3, 0.7]]).hitting_time(1).values.round(2)
        array([10.,  0.])
        """
        return long_run.hitting_time(self._chain, target, history, quantiles)

    def absorption(self, outcomes: Any, history: Any = None) -> xr.Dataset:
        """Which of several outcomes comes first, and after how many steps.

        Parameters
        ----------
        outcomes
            A list of states, or {name: states}. They need not be absorbing.
        history
            The states to start from, oldest first. By default the chain starts from `initial`.

        Returns
        -------
        xarray.Dataset
            `probability`, and the expected `steps` when that outcome is the first. The dim
            outcome ends with "none", whose steps are NaN.

        Examples
        --------
        >>> matrix = [[1, 0, 0], [0.2, 0.2, 0.6], [0, 0, 1]]
        >>> game = MarkovChain(matrix, states=["lost", "on", "won"])
        >>> game.absorption(["won", "lost"], history=["on"])["probability"].values.round(2)
        array([0.75, 0.25, 0.  ])
        """
        return long_run.absorption(self._chain, outcomes, history)

    def run_length(self, history: Any = None) -> xr.DataArray:
        """The expected number of steps in a row that are spent in a state.

        Parameters
        ----------
        history
            The states so far, oldest first, to ask about the rest of the current run, the latest
            state included.

        Returns
        -------
        xarray.DataArray
            Without `history`, the mean over each state's runs (dim state). Above order 1 that is
            NaN for a state that is never entered.

        Examples
        --------
        >>> MarkovChain([[0.9, 0.1], [0.5, 0.5]]).run_length().values.round(2)
        array([10.,  2.])
        """
        return long_run.run_length(self._chain, history)

    def run_lengths(self, state: Any, longest: int) -> xr.DataArray:
        """The probability that a run of a state lasts each number of steps.

        Parameters
        ----------
        state
            The state whose runs are asked about.
        longest
            The greatest length to give. What the probabilities leave of 1 is that of a longer run.

        Returns
        -------
        xarray.DataArray
            With the dim length, from 1. It is NaN for a state that is never entered.

        Examples
        --------
        >>> chain = MarkovChain([[0.9, 0.1], [0.5, 0.5]], states=["wet", "dry"])
        >>> chain.run_lengths("dry", 3).values
        array([0.5  , 0.25 , 0.125])
        """
        return long_run.run_lengths(self._chain, state, longest)

    def removal_effects(self, target: Any, history: Any = None) -> xr.DataArray:
        """The share of the chance of reaching a target that is lost without each state.

        A sequence that comes to the removed state is taken to be lost. Scaled to sum to 1, these
        are the credits of Markov attribution (Anderl et al. 2016).

        Parameters
        ----------
        target
            A state, or a list of states.
        history
            The states to start from, oldest first. By default, as sequences open.

        Returns
        -------
        xarray.DataArray
            With the dim state, for each one but the target and any markers.

        Examples
        --------
        >>> visits = [["ad", "sale"], ["mail", "sale"], ["mail", "sale"], ["mail"]]
        >>> fit = bmc.MC(1).fit(bmc.Sequences(visits, start=True, end=True))
        >>> fit.markov_chain.removal_effects("sale").round(2).values
        array([0.33, 0.67])
        """
        return long_run.removal_effects(self._chain, target, history)

    def classes(self, history: Any = None) -> pd.DataFrame:
        """The communicating classes.

        Parameters
        ----------
        history
            The states to start from, oldest first. By default every state, or above order 1,
            `initial`.

        Returns
        -------
        pandas.DataFrame
            A row per class: its `states`, whether it is `closed`, and its `period`, which is 0
            where no path returns. Above order 1 the classes are sets of `contexts`. A mixture has
            classes per `component`.

        Examples
        --------
        >>> MarkovChain([[0.5, 0.5, 0], [0, 0, 1], [0, 1, 0]], states="abc").classes()
           states  closed  period
        0    (a,)   False       1
        1  (b, c)    True       2
        """
        return long_run.classes(self._chain, history)

    def plot_graph(
        self, states: Any = None, *, threshold: float | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the process map: the states from start to end, with the commonest steps.

        An arrow is as wide as its step is common, and its number is the step's probability. Every
        state has a way in. A posterior shows its mean. Where the next state depends on more than
        the latest one, the numbers are averages over seeded simulated sequences.

        Parameters
        ----------
        states
            Which states to show, up to 30. By default all, or of more than 30 the commonest.
        threshold
            The least probability that gets an arrow. By default there are about two to a state.
        ax
            Where to draw; by default on a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> ax = MarkovChain([[0.9, 0.1], [0.5, 0.5]]).plot_graph()
        """
        from bayesmc.report.plots.graph import plot_graph

        return plot_graph(self._chain, states, threshold, ax)

    def plot_marginals(
        self,
        length: int | None = None,
        *,
        given: Any = None,
        states: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw each state's probability at each position; from a posterior, with 90% bands.

        Parameters
        ----------
        length, given
            As for `marginals`.
        states
            Which states to show; by default the eight likeliest.
        ax
            Where to draw; by default on a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.

        Examples
        --------
        >>> ax = MarkovChain([[0.9, 0.1], [0.5, 0.5]]).plot_marginals(10, given={0: 1})
        """
        from bayesmc.report.plots.chain import plot_marginals

        return plot_marginals(self._chain, length, given, states, ax)

    def plot_carpet(
        self,
        data: Any,
        *,
        rows: int = 100,
        width: int = 200,
        random_seed: Seed = None,
        ax: Any = None,
    ) -> Any:
        """Draw real sequences beside simulated ones, with a colour for each state.

        A single sequence is wrapped into lines. Simulated ones keep the real openings and gaps.

        Parameters
        ----------
        data
            The real sequences.
        rows, width
            The most sequences to show, chosen at random, and the most positions of each.
        random_seed
            An integer or a NumPy generator.
        ax
            Two axes; by default those of a new figure.

        Returns
        -------
        array of matplotlib.axes.Axes
            The real and the simulated panel.

        Examples
        --------
        >>> real, simulated = MarkovChain([[0.9, 0.1], [0.5, 0.5]]).plot_carpet([0, 0, 1, 0])
        """
        from bayesmc.report.plots.chain import plot_carpet

        return plot_carpet(self._chain, data, rows, width, random_seed, ax)

    def __repr__(self) -> str:
        dynamics = self._chain.dynamics
        parts = [f"MarkovChain of order {self.order}"]
        parts += [f"by {name}" for name in dynamics.groupings if name not in self._chain.groups]
        if dynamics.n_components > 1:
            parts.append(f"{dynamics.n_components} components")
        if dynamics.n_hidden > 1:
            parts.append(f"{dynamics.n_hidden} hidden states")
        if dynamics.shape:
            parts.append(f"{dynamics.size:,} draws")
        return f"{', '.join(parts)}; states {listing(self.states)}"
