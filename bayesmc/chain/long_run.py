"""Questions with no horizon: where a chain settles, what it reaches, and how long that takes."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import entr

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.chain.base import Labelled, labelled
from bayesmc.chain.flows import Flow
from bayesmc.chain.journeys import Journey, Question
from bayesmc.data.states import listing
from bayesmc.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


class LongRunQuestions(Labelled):
    """Each starts from `history` (oldest first) if one is given, and otherwise from `initial`.

    The attribute `prior_share` of an answer is the share of its flow that comes from the prior.
    """

    def stationary(self, history: Any = None) -> "xr.DataArray":
        """The long-run share of time in each state, for periodic and reducible chains too.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> MarkovChain([[0.9, 0.1], [0.3, 0.7]]).stationary().values.round(2)
        array([0.75, 0.25])
        """
        space = self.dynamics.space
        shares, attrs = self._journey(history).answer(
            lambda flow: flow.per_state(flow.stationary)[:, : space.n_to], _settling
        )
        return self._array(shares, "stationary", state=space.to_labels).assign_attrs(attrs)

    def entropy_rate(self, history: Any = None) -> "xr.DataArray":
        """The long-run uncertainty of the next state, in nats per step.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> round(float(MarkovChain([[0.5, 0.5], [0.5, 0.5]]).entropy_rate()), 3)
        0.693
        """
        rate, attrs = self._journey(history).answer(
            lambda flow: (flow.stationary * entr(flow.rows).sum(axis=2)).sum(1, keepdims=True),
            _settling,
        )
        return self._array(rate[:, 0], "entropy_rate").assign_attrs(attrs)

    def hitting_probability(self, target: Any, history: Any = None) -> "xr.DataArray":
        """The chance of ever being in `target`, which is a state or a list of states.

        Without `history` there is an answer for each history of one state (dim state). Being
        there already counts.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> matrix = [[1, 0, 0], [0.2, 0.2, 0.6], [0, 0, 1]]
        >>> game = MarkovChain(matrix, states=["lost", "on", "won"])
        >>> game.hitting_probability("won").values.round(2)
        array([0.  , 0.75, 1.  ])
        """
        return self._hitting(Flow.stop_probability, "hitting_probability", target, history)

    def hitting_time(
        self, target: Any, history: Any = None, *, quantiles: Iterable[float] | None = None
    ) -> "xr.DataArray":
        """The expected steps to `target`, laid out as for `hitting_probability`.

        It is infinite where the target may never be reached. Its posterior often has no mean, so
        summarise it with `quantiles`, such as (0.05, 0.5, 0.95), which replace chain and draw.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> MarkovChain([[0.9, 0.1], [0.3, 0.7]]).hitting_time(1).values.round(2)
        array([10.,  0.])
        """
        levels = None if quantiles is None else np.array(quantiles, dtype=float, ndmin=1)
        if levels is not None and not ((levels >= 0) & (levels <= 1)).all():
            raise InputError(f"quantiles must be from 0 to 1, not {quantiles!r}.")
        times = self._hitting(Flow.stop_time, "hitting_time", target, history)
        if levels is None:
            return times
        coords = {"state": self.states} if "state" in times.dims else {}
        draws = times.values.reshape(self.dynamics.size, *map(len, coords.values()))
        # Interpolating between infinite draws would give NaN.
        summary = np.quantile(draws, levels, axis=0, method="inverted_cdf")
        return labelled(summary, "hitting_time", quantile=levels.tolist(), **coords).assign_attrs(
            times.attrs
        )

    def absorption(self, outcomes: Any, history: Any = None) -> "xr.Dataset":
        """Which of several `outcomes` comes first, and after how many steps.

        `outcomes` is a list of states, or {name: states}. They need not be absorbing.

        Returns
        -------
        xarray.Dataset
            `probability`, and the expected `steps` when that outcome is the first. The dim
            outcome ends with "none", whose steps are NaN.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> matrix = [[1, 0, 0], [0.2, 0.2, 0.6], [0, 0, 1]]
        >>> game = MarkovChain(matrix, states=["lost", "on", "won"])
        >>> game.absorption(["won", "lost"], history=["on"])["probability"].values.round(2)
        array([0.75, 0.25, 0.  ])
        """
        import xarray as xr

        names, outcome_of = self._outcomes(outcomes)
        journey = self._journey(history, outcome_of >= 0)
        # From `initial`, the step into position 0 is not one of the chain's.
        before_first = not journey.histories.shape[1]

        def finish(sums: Floats) -> Floats:
            with np.errstate(invalid="ignore", divide="ignore"):
                sums[:, 1] = (sums[:, 1] / sums[:, 0] - before_first).clip(0)
            sums[:, 1, -1] = np.nan
            return sums

        values, attrs = journey.answer(
            lambda flow: flow.outcomes(outcome_of, len(names)), Flow.visits_before_stop, finish
        )
        names.append("<none>" if "none" in names else "none")
        answers = {
            name: self._array(values[:, place], name, outcome=names).assign_attrs(attrs)
            for place, name in enumerate(["probability", "steps"])
        }
        return xr.Dataset(answers, attrs=attrs)

    def run_length(self, history: Any = None) -> "xr.DataArray":
        """The expected number of steps in a row that are spent in a state.

        Without `history`, the mean over each state's runs (dim state); above order 1 that is NaN
        for a state that is never entered. With it, the expected length of the rest of the current
        run, counting the latest state.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> MarkovChain([[0.9, 0.1], [0.5, 0.5]]).run_length().values.round(2)
        array([10.,  2.])
        """
        if history is not None:
            latest = self._history(history)[-1:]
            if not len(latest):
                raise InputError("The history is empty. Give at least the current state.")
            others = np.arange(len(self.states)) != latest
            steps, attrs = self._journey(history, others).answer(
                Flow.stop_time, Flow.visits_before_stop
            )
            return self._array(steps[:, 0], "run_length").assign_attrs(attrs)

        def finish(sums: Floats) -> Floats:
            with np.errstate(invalid="ignore"):
                return sums[:, 0] / sums[:, 1]

        own = self.dynamics.space.own
        if self.order > 1:
            lengths, attrs = self._journey(None).answer(_mean_runs, _settling, finish)
        else:
            journey, asked = self._from_each_state(None)
            lengths = np.full((self.dynamics.size, len(self.states)), np.nan)
            lengths[:, asked], attrs = journey.answer(_single_runs, lambda flow: flow.start)
        return self._array(lengths[:, : len(own)], "run_length", state=own).assign_attrs(attrs)

    def classes(self, history: Any = None) -> pd.DataFrame:
        """The communicating classes: their `states`, whether they are `closed`, and their `period`.

        The period is 0 where no path returns. Above order 1 the classes are sets of `contexts`,
        among those that can be reached. A mixture has classes per `component`.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> MarkovChain([[0.5, 0.5, 0], [0, 0, 1], [0, 1, 0]], states="abc").classes()
           states  closed  period
        0    (a,)   False       1
        1  (b, c)    True       2
        """
        everywhere = history is None and self.order <= 1
        journey = self._from_each_state(None)[0] if everywhere else self._journey(history)
        journey.check()
        space, windows = self.dynamics.space, journey.graph.windows
        whole = (windows[:, 0] >= 0) | (windows[:, -1] == self.dynamics.end_code)
        nodes = np.flatnonzero(whole)[np.lexsort(windows[whole].T[::-1])]
        rows = []
        for component, flow in enumerate(journey.mean_flows):
            (labels, closed), periods = flow.classes, flow.periods()
            for label, members in pd.Series(nodes).groupby(labels[nodes], sort=False):
                held = windows[members.to_numpy()]
                states = tuple(space.decode(np.unique(held[:, -1])))
                contexts = tuple(map(tuple, space.decode(held))) if self.order > 1 else None
                rows.append((component, states, contexts, closed[label], periods[label]))
        table = pd.DataFrame(rows, columns=["component", "states", "contexts", "closed", "period"])
        unused = ["component"] * (self.dynamics.n_components == 1) + ["contexts"] * (self.order < 2)
        return table.drop(columns=unused)

    def _journey(self, history: Any, stops: Bools | None = None) -> Journey:
        codes = self._history(() if history is None else history)
        dynamics = self.dynamics if history is None else self.dynamics.midway()
        return Journey(dynamics, self._group_row(), codes[None], stops)

    def _from_each_state(self, stops: Bools | None) -> tuple[Journey, Ints]:
        """A journey from every state that the data can speak for, and those states [n]."""
        dynamics, groups = self.dynamics.midway(), self._group_row()
        states = np.arange(len(self.states))
        if (doubtful := dynamics.never_left(groups) & (True if stops is None else ~stops)).any():
            # One step shows which of them stay put, as an absorbing state does.
            for state in np.flatnonzero(doubtful):
                flows = Journey(dynamics, groups, np.array([[state]]), states != state).mean_flows
                doubtful[state] = any(flow.leaving().any() for flow in flows)
        asked = states if doubtful.all() else states[~doubtful]
        return Journey(dynamics, groups, asked[:, None], stops), asked

    def _marked(self, states: Any, name: str) -> Bools:
        """Which states [state] are among one label or several."""
        codes = self._listed([states] if isinstance(states, str) else states, name)
        if not len(codes) or (codes < 0).any():
            raise InputError(
                f"{name} must name one or more of the states ({listing(self.states)})."
            )
        return np.bincount(codes, minlength=len(self.states)) > 0

    def _hitting(self, question: Question, name: str, target: Any, history: Any) -> "xr.DataArray":
        stops = self._marked(target, "target")
        if history is not None:
            values, attrs = self._journey(history, stops).answer(question, Flow.visits_before_stop)
            return self._array(values[:, 0], name).assign_attrs(attrs)
        journey, asked = self._from_each_state(stops)
        values = np.full((self.dynamics.size, len(self.states)), np.nan)
        values[:, asked], attrs = journey.answer(question, Flow.visits_before_stop)
        return self._array(values, name, state=self.states).assign_attrs(attrs)

    def _outcomes(self, outcomes: Any) -> tuple[list[Hashable], Ints]:
        """The outcomes' names, and the outcome [state] of each state, or -1."""
        if isinstance(outcomes, Mapping):
            named = list(outcomes.items())
        else:
            listed = [outcomes] if isinstance(outcomes, str) else outcomes
            labels = self.dynamics.space.decode(self._listed(listed, "outcomes"))
            named = [(label, [label]) for label in labels]
        if not named:
            raise InputError("outcomes is empty. Name one or more states.")
        marks = np.array([self._marked(states, "An outcome") for _, states in named])
        if (twice := np.flatnonzero(marks.sum(axis=0) > 1)).size:
            raise InputError(
                f"{listing(self.dynamics.space.decode(twice))} is in two outcomes. Keep it in one."
            )
        return [name for name, _ in named], np.where(marks.any(axis=0), marks.argmax(axis=0), -1)


def _settling(flow: Flow) -> Floats:
    """The use [draw, node] of each row in the long run, and on the way there if that forks."""
    if flow.classes[1].sum() == 1:
        return flow.stationary
    return flow.stationary + flow.transient_visits


def _single_runs(flow: Flow) -> Floats:
    """The expected run [draw, start] from each start of a first-order chain."""
    with np.errstate(divide="ignore"):
        return 1 / flow.leaving()[:, flow.graph.starts]


def _mean_runs(flow: Flow) -> Floats:
    """Each state's time over its runs, and whether it has any, as [draw, 2, state].

    They are counted in the long run, or before it for a state that does not last.
    """
    leaving = flow.leaving()
    lasting, passing = (
        np.stack([flow.per_state(use), flow.per_state(use * leaving)])
        for use in (flow.stationary, flow.transient_visits)
    )
    time, runs = np.where(lasting[0] > 0, lasting, passing)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.stack([np.where(time > 0, time / runs, 0.0), time > 0], axis=1)
