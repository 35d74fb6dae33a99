"""What a Fit and a Posterior share."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmc.arrays import Bools, Floats, Seed, seed_from
from bayesmc.data.counts import Counts, sequences_like
from bayesmc.data.joining import combine
from bayesmc.data.sequences import Sequences
from bayesmc.data.source import Source
from bayesmc.data.states import label_index
from bayesmc.errors import InputError, whole_number
from bayesmc.files import PathLike
from bayesmc.results import kinds, prediction, scoring, tables
from bayesmc.results.datasets import as_dataset
from bayesmc.results.dynamics import FittedDynamics
from bayesmc.results.effects import effects_table
from bayesmc.results.hidden_states import HiddenStates
from bayesmc.results.pictures import Pictures
from bayesmc.results.predictor import Predictor
from bayesmc.results.sandwich import tails

if TYPE_CHECKING:
    from bayesmc.chain.completion import Completion
    from bayesmc.chain.markov_chain import MarkovChain

# The intervals of a large table come from as many draws as make this many probabilities.
_DRAWN, _FEWEST_DRAWS = 10**7, 500


@dataclass(frozen=True, eq=False, repr=False)
class Result(Pictures):
    """A model with one estimate, or many posterior draws, of its parameters."""

    predictor: Predictor
    settings: dict[str, Any]
    data: Sequences | None = None
    source: Source = field(default=Source(), kw_only=True)

    @property
    def model(self) -> Any:
        """The `Model` that was fitted."""
        return self.predictor.model

    @property
    def counts(self) -> Counts:
        """The fitted counts."""
        return self.predictor.counts

    @property
    def states(self) -> tuple[Hashable, ...]:
        """The state labels, markers last."""
        return self.counts.states

    @property
    def n_obs(self) -> int:
        """The number of scored positions."""
        return self.counts.n_obs

    @property
    def method(self) -> str:
        """The optimiser or sampler that gave the parameters."""
        return self.predictor.draws.method

    @cached_property
    def params(self) -> xr.Dataset:
        """The parameters, labelled; from a Posterior, with the dims chain and draw."""
        return as_dataset(self.predictor, self.predictor.variables())

    @cached_property
    def markov_chain(self) -> "MarkovChain":
        """The fitted chain; from a Posterior, its answers gain the dims chain and draw."""
        return self.chain_for()

    @cached_property
    def _dynamics(self) -> FittedDynamics:
        return FittedDynamics(self.predictor, self.data)

    def _interval(self, draws: Floats, prob: float) -> dict[str, Floats]:
        """The `lower` and `upper` ends for `draws` [draw, ...]; an estimate has none."""
        tails(prob)
        return {}

    def effects(self, prob: float = 0.9) -> pd.DataFrame:
        """The odds ratio of each move, for one more of each term of the covariates.

        Odds are against staying, or where no sequence stays, against the commonest next state.
        With 10 or more sequences, the intervals allow for variation between them.

        Parameters
        ----------
        prob
            The probability in each equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            By `from_state`, `to_state` and `term`, for the moves that occur: `odds_ratio`, and from
            a Posterior, where that is the median, `lower` and `upper`. `attrs["against"]` names
            what each state's odds are against.

        Examples
        --------
        >>> fit = bmc.MC(1, covariates="log(duration)").fit(bmc.datasets.koeberg())
        >>> round(float(fit.effects().loc[(2, 1, "log(duration)"), "odds_ratio"]), 2)
        0.58
        """
        effects = self.predictor.effects()
        figures = {"odds_ratio": np.median(effects.log_odds, axis=0)}
        return effects_table(effects, figures | self._interval(effects.log_odds, prob))

    def transition_table(self, prob: float = 0.9, **groups: Any) -> pd.DataFrame:
        """The next-state probabilities of every context that occurs, as a tidy table.

        Covariates that are not given are averaged over, as they occur after each context. So are
        components and hidden states. With 10 or more sequences, the intervals allow for variation
        between them.

        Parameters
        ----------
        prob
            The probability of a Posterior's intervals.
        **groups
            One group to show, or the values of covariates, as in `site="north"`.

        Returns
        -------
        pandas.DataFrame
            By context and to_state: a column for each `by`, the `count` and the `mean`; from a
            Posterior, also `lower` and `upper`.

        Examples
        --------
        >>> bmc.MC(1).fit("aabab").transition_table().round(2).reset_index()
          context to_state  count  mean
        0       a        a      1  0.33
        1       a        b      2  0.67
        2       b        a      1  1.00
        3       b        b      0  0.00
        """
        n_rows = len(self.predictor.context_counts.contexts) * self.counts.space.n_to
        result = self._with_draws(max(_FEWEST_DRAWS, _DRAWN // n_rows))
        return tables.transition_table(
            result.predictor, partial(result._interval, prob=prob), groups
        )

    def _with_draws(self, most: int) -> Self:
        """With fewer draws, if they are made on demand and so cost time whenever they are used."""
        predictor = self.predictor
        if self.method != "exact" or predictor.draws.values or most >= predictor.size:
            return self
        fewer = predictor.estimator.predictor(replace(predictor.draws, shape=(1, most)))
        return replace(self, predictor=fewer)

    def run_lengths(
        self, state: Any, longest: int, data: Any = None, *, prob: float = 0.9, **groups: Any
    ) -> pd.DataFrame:
        """How long the runs of a state last, in the model and in the data.

        Parameters
        ----------
        state
            The state whose runs are asked about.
        longest
            The greatest length to give.
        data
            The sequences to set beside the model; by default those that a Posterior holds.
        prob
            The probability of a Posterior's intervals.
        **groups
            For a grouped model, the group, as in `site="north"`. The data are taken whole.

        Returns
        -------
        pandas.DataFrame
            By length: the `mean` probability; from a Posterior, `lower` and `upper`; and given
            data, the share `observed`, which allows for runs that a gap or an ending cuts off.

        Examples
        --------
        >>> bmc.MC(1).fit("aababab").run_lengths("a", 2, "aababab").round(2).reset_index()
           length  mean  observed
        0       1  0.75      0.67
        1       2  0.19      0.33
        """
        answer = self.chain_for(**groups).run_lengths(state, longest)
        draws = answer.values.reshape(self.predictor.size, -1)
        figures = {"mean": draws.mean(axis=0)} | self._interval(draws, prob)
        if data is not None or self.data is not None:
            data, code = self._given_or_kept(data, "run_lengths"), self.counts.space.encode([state])
            figures["observed"] = tables.observed_run_lengths(data, code[0], longest)
        return pd.DataFrame(figures, answer["length"].to_index()).clip(0, 1)

    def time_in_states(
        self, length: int, *, given: Any = None, prob: float = 0.9, **groups: Any
    ) -> pd.DataFrame:
        """The expected number of positions that a sequence spends in each state.

        Parameters
        ----------
        length, given
            As for `MarkovChain.marginals`. By default the sequence opens as those like it do.
        prob
            The probability in each equal-tailed interval.
        **groups
            The group and the covariates, as for `chain_for`.

        Returns
        -------
        pandas.DataFrame
            By state: the `mean`, and from a Posterior `lower` and `upper`.

        Examples
        --------
        >>> bmc.MC(1).fit("abcabc").time_in_states(4, given=["a"])["mean"].tolist()
        [2.0, 1.0, 1.0]
        """
        from bayesmc.chain.paths import time_in_states

        chain = self._dynamics.with_drawn_openings().chain_for(groups)
        draws = time_in_states(chain, length, given)
        figures = {"mean": draws.mean(axis=0)} | self._interval(draws, prob)
        states = label_index(self.counts.space.to_labels).rename("state")
        return pd.DataFrame(figures, states).clip(0, length)

    def chain_for(self, **groups: Any) -> "MarkovChain":
        """The chain of one group, or of one kind of sequence.

        It opens as those do. The position, the duration and the calendar run on by themselves.

        Parameters
        ----------
        **groups
            A value for each grouping and covariate, or a list with its path over time, whose last
            value holds from there on. With partial pooling a label may be one that was not fitted.
            `start=`, a date, sets the whole calendar. A `sequence` that is not named is a new one.
            `component=` chooses one of a mixture's chains.

        Returns
        -------
        MarkovChain
            From a Posterior, its answers gain the dims chain and draw.

        Examples
        --------
        >>> fit = bmc.MC(1, by="sequence").fit([list("abab"), list("aabb")])
        >>> fit.chain_for(sequence=0).decode(4, given={0: "b"})
        ['b', 'a', 'b', 'a']
        """
        # Its compiled loops take longer to load than a fit takes to run.
        from bayesmc.chain.markov_chain import MarkovChain

        return MarkovChain(self._dynamics.chain_for(groups))

    def predict(self, history: Any, steps: int = 1, **groups: Any) -> xr.DataArray:
        """The probability of each state some steps after a history.

        Parameters
        ----------
        history
            The states so far, oldest first. A missing one is summed out. A history that is shorter
            than the order is predicted from the counts of its shorter context.
        steps
            How far ahead.
        **groups
            For a grouped model, the group, as for `chain_for`. The calendar and `position` are
            those of the next state; by default the history is the whole sequence so far.

        Returns
        -------
        xarray.DataArray
            With the dim state.

        Examples
        --------
        >>> bmc.MC(1).fit("aabab").predict("b", steps=2).values.round(3)
        array([0.333, 0.667])
        """
        return prediction.predict(self._dynamics, history, steps, groups)

    def predict_many(self, histories: Any, **groups: Any) -> xr.DataArray:
        """Predict one step after each of many histories; from a Posterior, the mean over draws.

        Parameters
        ----------
        histories
            A list of lists, or an array or frame with a history in each row.
        **groups
            One label for all histories, or a list with a label for each.

        Returns
        -------
        xarray.DataArray
            With the dims history and state.

        Examples
        --------
        >>> bmc.MC(1).fit("aabab").predict_many([["a"], ["a", "b"]]).values.round(2)
        array([[0.33, 0.67],
               [1.  , 0.  ]])
        """
        return prediction.predict_many(self._dynamics, histories, groups)

    def forecast(self, history: Any, steps: int, prob: float = 0.9, **groups: Any) -> xr.Dataset:
        """Predict every horizon, with the fewest states that are likely enough.

        Parameters
        ----------
        history, steps, prob
            As for `MarkovChain.forecast`.
        **groups
            For a grouped model, the group, as in `site="north"`.

        Returns
        -------
        xarray.Dataset
            `probability`, `in_set`, `smallest_set`, `coverage` and `most_likely`, by step.

        Examples
        --------
        >>> bmc.MC(1).fit("abcabc").forecast("a", 2)["most_likely"].values.tolist()
        ['b', 'c']
        """
        return self.chain_for(**groups).forecast(history, steps, prob)

    def score(
        self,
        data: Any,
        steps: int = 1,
        *,
        condition_on: int | None = None,
        where: Bools | None = None,
        **groups: Any,
    ) -> float:
        """The mean log predictive probability per scored position.

        A Posterior averages probabilities over draws, then takes logarithms.

        Parameters
        ----------
        data
            Sequences, or for one step also `Counts`.
        steps
            How far ahead each position is predicted.
        condition_on
            How many positions open each sequence unscored; by default those that the lags need.
            Beyond one step, that many known states must lead up to each forecast, so that models
            with the same `condition_on` are scored on the same positions.
        where
            bool [position], optional: Score only these positions of the fitted sequences.
        **groups
            The group of all of `data`; by default groups come from its columns.

        Returns
        -------
        float
            In nats; higher is better.

        Examples
        --------
        >>> round(bmc.MC(1).fit("aabab").score("bab", steps=2), 3)
        -0.405
        """
        if whole_number("steps", steps, 1) == 1:
            groups = self._dynamics.with_latest_period(data, groups)
            return scoring.score(self.predictor, data, condition_on, where, groups)
        data = self._sequences(data, "Scoring several steps ahead")
        return scoring.score_ahead(self._dynamics, data, steps, condition_on, where, groups)

    def accuracy(
        self,
        data: Any,
        top: int = 1,
        steps: int = 1,
        *,
        condition_on: int | None = None,
        where: Bools | None = None,
        **groups: Any,
    ) -> float:
        """The share of scored positions whose state is among the likeliest few.

        States that tie for the last of those places share them.

        Parameters
        ----------
        data
            The sequences to score.
        top
            How many of the likeliest states count.
        steps, condition_on, where
            As for `score`.
        **groups
            For a grouped model, the group; by default that of each position.

        Returns
        -------
        float
            From 0 to 1.

        Examples
        --------
        >>> wind = bmc.datasets.koeberg()
        >>> round(bmc.MC(1).fit(wind).accuracy(wind, top=2), 2)
        0.94
        """
        top, steps = whole_number("top", top, 1), whole_number("steps", steps, 1)
        data = data if isinstance(data, Counts) else self._sequences(data, "accuracy")
        groups = self._dynamics.with_latest_period(data, groups)
        return scoring.accuracy(self._dynamics, data, top, steps, condition_on, where, groups)

    def surprise(self, data: Any = None, **groups: Any) -> xr.DataArray:
        """How unusual each sequence is for its length, in standard deviations.

        It sets the sequence's log probability against what the model expects of those same steps.
        An ordinary sequence of any length is near 0, and one above 3 deserves a look. An exact
        posterior judges each of its own sequences by the others.

        Parameters
        ----------
        data
            The sequences; by default those that a Posterior holds.
        **groups
            For a grouped model, the group; by default that of each position.

        Returns
        -------
        xarray.DataArray
            With the dim sequence, and the number of scored steps as `n_obs`. It is NaN if there is
            none, and infinite if a step is impossible. A Posterior averages its probabilities.

        Examples
        --------
        >>> fit = bmc.MC(1).fit("a" * 9 + "b" * 9 + "aa")
        >>> fit.surprise([list("aaaa"), list("abab")]).round(1).values
        array([-0.4,  3.8])
        """
        data = self._given_or_kept(data, "surprise")
        return scoring.surprise(
            self._dynamics, data, self._dynamics.with_latest_period(data, groups)
        )

    def log_prob(self, data: Any, **groups: Any) -> xr.DataArray:
        """The log probability of each whole sequence, opening included, with gaps summed out.

        Parameters
        ----------
        data
            Anything that `Sequences` takes.
        **groups
            The group of all of `data`; by default groups come from its columns.

        Returns
        -------
        xarray.DataArray
            With the dim sequence.

        Examples
        --------
        >>> bmc.MC(0).fit("ab").log_prob([["a", "a"], ["b"]]).values.round(3)
        array([-1.386, -0.693])
        """
        return self.chain_for(**groups).log_prob(self._sequences(data, "log_prob"))

    def membership(self, data: Any = None) -> xr.DataArray:
        """For a mixture, the probability that each sequence came from each component.

        From a Posterior it is the mean over draws. A sequence with no scored position gets the
        mixture's weights, and one that no component can produce gets NaN.

        Parameters
        ----------
        data
            By default, the fitted sequences.

        Returns
        -------
        xarray.DataArray
            With the dims sequence and component.

        Examples
        --------
        >>> data = [list("aaaaaaaab")] * 3 + [list("bbbbbbbba")]
        >>> fit = bmc.Mixture(bmc.MC(0), components=2).fit(data)
        >>> fit.membership([list("bbbb"), list("aaaa")]).round(2).values
        array([[0., 1.],
               [1., 0.]])
        """
        return kinds.membership(self.predictor, data)

    def hidden_path(self, data: Any = None) -> Sequences:
        """The most likely hidden states as a whole, by Viterbi's algorithm.

        From a Posterior, under the mean probabilities.

        Parameters
        ----------
        data
            By default, the fitted sequences.

        Returns
        -------
        Sequences
            Of the same lengths, with a missing value at each position that opens a sequence.

        Examples
        --------
        >>> bmc.HMM(2).fit("aaaaaaaabbbb").hidden_path().to_lists()
        [[0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1]]
        """
        return self._hidden_states(data).path()

    def hidden_probabilities(self, data: Any = None) -> pd.DataFrame:
        """The probability of each hidden state at each position, given the whole sequence.

        From a Posterior it is the mean over draws.

        Parameters
        ----------
        data
            By default, the fitted sequences.

        Returns
        -------
        pandas.DataFrame
            By `sequence` and `position`, from the first that could be scored, with a column for
            each hidden state.

        Examples
        --------
        >>> bmc.HMM(2).fit("aaaaaaaabbbb").hidden_probabilities().loc[0, 9].round(2).tolist()
        [0.0, 1.0]
        """
        return self._hidden_states(data).probabilities()

    def _hidden_states(self, data: Any) -> HiddenStates:
        if data is None:
            return HiddenStates(self.predictor, self.data, True)
        return HiddenStates(self.predictor, self._sequences(data, "A hidden path"), False)

    def complete(self, data: Any, *, reweight: bool | None = None, **groups: Any) -> "Completion":
        """Fill missing values, using both sides of each gap.

        Parameters
        ----------
        data, reweight
            As for `MarkovChain.complete`.
        **groups
            The group of all of `data`; by default groups come from its columns.

        Returns
        -------
        Completion
            The filled `sequences`, and each missing value's `probabilities`.

        Examples
        --------
        >>> bmc.MC(1).fit("abcabc").complete(["a", None, None, "a"]).to_lists()
        [['a', 'b', 'c', 'a']]
        """
        data = self._sequences(data, "complete")
        return self.chain_for(**groups).complete(data, reweight=reweight)

    def simulate(
        self,
        length: int | None = None,
        n: int = 1,
        *,
        given: Any = None,
        reweight: bool | None = None,
        random_seed: Seed = None,
        progressbar: bool = False,
        **groups: Any,
    ) -> Sequences:
        """Draw sequences. From a Posterior, each keeps one draw throughout.

        Parameters
        ----------
        length, n, given, reweight, random_seed, progressbar
            As for `MarkovChain.simulate`.
        **groups
            For a grouped model, the group, as in `site="north"`. The calendar runs from `start=`,
            a date, or else from the fields given, or from when the data begin.

        Returns
        -------
        Sequences
            With any markers.

        Examples
        --------
        >>> bmc.MC(1).fit("abcabc").simulate(4, given=["b"]).to_lists()
        [['b', 'c', 'a', 'b']]
        """
        chain = self.chain_for(**groups)
        return chain.simulate(length, n, given=given, reweight=reweight, random_seed=random_seed)

    def stationary(self, history: Any = None, **groups: Any) -> xr.DataArray:
        """The long-run share of time in each state.

        Parameters
        ----------
        history
            The states to start from, oldest first; by default, as the data open.
        **groups
            The group. `month=1` asks about the matrix of January alone.

        Returns
        -------
        xarray.DataArray
            With the dim state.

        Examples
        --------
        >>> bmc.MC(1).fit("aaabaab").stationary().values.round(3)
        array([0.714, 0.286])
        """
        return self.chain_for(**groups).stationary(history)

    def replicate(self, data: Any, n: int = 1, random_seed: Seed = None) -> list[Sequences]:
        """Simulate copies of data, each from one draw, for predictive checks.

        A copy has the same lengths, groups and missing positions, and the same states where the
        fit conditions on them. With an end marker each sequence runs until it ends, or else to 100
        times the longest real one.

        Parameters
        ----------
        data
            Anything that `Sequences` takes.
        n
            How many copies.
        random_seed
            An integer or a NumPy generator.

        Returns
        -------
        list of Sequences
            The copies.

        Examples
        --------
        >>> bmc.MC(1).fit("abab").replicate(["b", "b", None, "b"])[0].to_lists()
        [['b', 'a', None, 'a']]
        """
        from bayesmc.chain.replicates import replicates

        data = self._sequences(data, "replicate").expanded()
        evidence = self._dynamics.as_scored().chain_for({}).evidence_of(data)
        rng = np.random.default_rng(seed_from(random_seed))
        return replicates(data, evidence, whole_number("n", n), rng)

    def _sequences(self, data: Any, question: str) -> Sequences:
        if isinstance(data, Counts):
            raise InputError(f"{question} needs the sequences themselves, not their counts.")
        return sequences_like(data, self.counts)

    def _given_or_kept(self, data: Any, question: str) -> Sequences:
        if (data := self.data if data is None else data) is None:
            raise InputError("This result holds only counts. Pass the sequences as data.")
        return self._sequences(data, question)

    def _combined(self, new_data: Any) -> Sequences | Counts:
        """The fitted data and the new, as counts unless the result is to keep the sequences."""
        is_kept = self.model.is_latent and not isinstance(new_data, Counts)
        old = self.data if is_kept and self.data is not None else self.counts
        return combine(old, new_data, self.counts)

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which `bayesmc.load` reads back.

        Parameters
        ----------
        path
            The file, which is replaced only once the new one is whole.

        Examples
        --------
        >>> bmc.MC(1).fit("aabab").save("fit.nc")
        """
        from bayesmc.storage.results import save

        save(self, path)
