"""The questions that a result answers through its chain."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayesmc.arrays import Bools, Floats, Ints, Seed, log, seed_from
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences, as_sequences
from bayesmc.data.states import listing
from bayesmc.data.windows import POSITION
from bayesmc.errors import InputError, whole_number
from bayesmc.results.base import Result
from bayesmc.results.histories import as_histories, as_history, continued, with_gaps

if TYPE_CHECKING:
    from bayesmc.chain.completion import Completion
    from bayesmc.chain.markov_chain import MarkovChain


class Questions(Result):
    """A result that can be run as a chain. A grouped model takes its group as a keyword."""

    @cached_property
    def markov_chain(self) -> "MarkovChain":
        """The fitted chain; from a Posterior, its answers gain the dims chain and draw.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> bmc.MC(1).fit("aaabaab").markov_chain.stationary().values.round(3)
        array([0.714, 0.286])
        """
        # Imported here because compiled loops take longer to load than a fit takes to run.
        from bayesmc.chain.markov_chain import MarkovChain
        from bayesmc.results.dynamics import Fitted

        return MarkovChain.from_dynamics(Fitted(self))

    def chain_for(self, **groups: Any) -> "MarkovChain":
        """The chain of one group, as in `chain_for(male="yes")`.

        With partial pooling, a group that was not fitted gets the chain of a new group. The
        chain stays in its group, even one that varies in time in the data, such as the hour. It
        opens from the law of all groups pooled; read the data with `start=True` for each its own.
        """
        chain, codes = self.markov_chain, self.one_group(groups)
        if codes.get(POSITION, 0) < 0:
            positions = listing(self.counts.levels[POSITION])
            raise InputError(f"That position was not fitted; choose among {positions}.")
        return chain.from_dynamics(chain.dynamics, codes)

    def predict(self, history: Any, steps: int = 1, **groups: Any) -> xr.DataArray:
        """P(state) `steps` after `history`, which is oldest first.

        A history that is shorter than the order is predicted from the counts of its shorter
        context, and a missing value is summed out. With a matrix per position, `position` is that
        of the next state; by default the history is the whole sequence so far. Any other group is
        held fixed over the steps, even one that varies in time, such as the hour.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> bmc.MC(1).fit("aabab").predict("b", steps=2).values.round(3)
        array([0.333, 0.667])
        """
        placed = POSITION in groups or POSITION not in self.model.groups
        one_step = whole_number("steps", steps, 1) == 1
        if one_step and placed and self.component_weights.shape[1] == 1:
            history = as_history(history, self.space)
            if len(with_gaps(as_histories([history], self.space), self.model.lags)):
                from bayesmc.chain.trellis import TooLarge

                with suppress(TooLarge):
                    return self.chain_for(**groups).predict(history)
            return super().predict(history, **groups)
        return self.chain_for(**groups).predict(history, steps)

    def predict_many(self, histories: Any, **groups: Any) -> xr.DataArray:
        """`predict` one step after each history, a row each; from a Posterior, the mean over draws.

        `histories` is a list of lists, or an array or frame with a history in each row. A group is
        one label for all histories, or a list with a label for each.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> bmc.MC(1).fit("aabab").predict_many([["a"], ["a", "b"]]).values.round(2)
        array([[0.33, 0.67],
               [1.  , 0.  ]])
        """
        held, placed = as_histories(histories, self.space), {}
        if POSITION in self.model.groups and POSITION not in groups:
            placed = {POSITION: continued(held).lengths - 1}
        answer = super().predict_many(held, **groups | placed)
        if self.component_weights.shape[1] > 1 and len(held):
            from bayesmc.chain.horizons import predictive, with_known_past

            # A whole history says which component it follows.
            data = continued(held)
            lasts, chain = data.offsets[1:] - 1, self.chain_for(**groups)
            known = np.isin(lasts, with_known_past(chain.tape_of(data), self.model.order))
            for state in range(self.space.n_to * bool(known.any())):
                codes = data.codes.copy()
                codes[lasts] = state
                tape = chain.tape_of(data.replace(codes=codes))
                answer[known, state] = predictive(tape, lasts[known], 1)
        if len(broken := with_gaps(held, self.model.lags)):
            contexts = self._contexts(held, groups | placed)
            self._sum_out(answer.values, held, broken, contexts, bool(placed))
        return answer

    def _sum_out(
        self, rows: Floats, held: Sequences, broken: Ints, contexts: Ints, whole: bool
    ) -> None:
        """Replace the `rows` [history, to_state] of the `broken` [n] histories, within the limits.

        `contexts` [history, key] give their groups. A `whole` history sets its own position.
        """
        from bayesmc.chain.paths import latest_context
        from bayesmc.chain.trellis import TooLarge

        base, alike = self.markov_chain, defaultdict(list)
        for number in broken.tolist():
            codes = held.codes[held.offsets[number] : held.offsets[number + 1]]
            skip = 0 if base.dynamics.n_components > 1 else latest_context(codes, self.model.order)
            alike[contexts[number].tobytes(), codes[skip:].tobytes()].append(number)
        for numbers in alike.values():
            first = numbers[0]
            chosen = dict(zip(self.model.groups, contexts[first].tolist(), strict=False))
            if chosen.get(POSITION, 0) < 0:  # pooling gives it a row, but no chain leads there
                continue
            if whole:
                del chosen[POSITION]
            history = self.space.decode(held.codes[held.offsets[first] : held.offsets[first + 1]])
            with suppress(TooLarge):
                laws = base.from_dynamics(base.dynamics, chosen).predict(history).values
                rows[numbers] = np.nanmean(laws.reshape(self.size, -1), axis=0)

    def membership(self, data: Any = None) -> xr.DataArray:
        """For a mixture, P(component) [sequence, component] of the fitted sequences or `data`."""
        from bayesmc.results.membership import membership

        return membership(self, data)

    def forecast(self, history: Any, steps: int, prob: float = 0.9, **groups: Any) -> xr.Dataset:
        """Every horizon up to `steps`, with the smallest set of states that holds `prob`.

        A group is held fixed, even one that varies in time. See `MarkovChain.forecast`.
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
        """The mean log predictive probability per scored position, predicted `steps` ahead.

        A Posterior averages probabilities over draws, then takes logarithms.

        Parameters
        ----------
        condition_on
            How many positions open each sequence unscored; by default those that the lags need.
            Beyond one step, that many known states must lead up to each forecast, so that models
            with the same `condition_on` are scored on the same positions.
        where : bool [position], optional
            Score only these positions of the fitted sequences.
        **groups
            The group of all of `data`; by default groups come from its columns.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> round(bmc.MC(1).fit("aabab").score("bab", steps=2), 3)
        -0.405
        """
        if whole_number("steps", steps, 1) == 1:
            return super().score(data, condition_on=condition_on, where=where, **groups)
        from bayesmc.chain.horizons import predictive, with_known_past

        data = self._sequences(data, "Scoring several steps ahead")
        asked = 0 if condition_on is None else whole_number("condition_on", condition_on)
        tape = self.chain_for(**groups).tape_of(data, fitted=where is not None)
        origins = with_known_past(tape, max(asked, self.model.order))
        depths = tape.depths[origins]
        fits = depths + min(steps, len(data.codes) + 1) <= tape.lengths[tape.owners[origins]]
        origins = origins[fits & (depths >= asked + self.space.start)]
        scored = (tape.codes >= 0) if where is None else (tape.codes >= 0) & where
        if not len(origins) or not len(origins := origins[scored[origins + steps - 1]]):
            raise InputError(
                f"No position can be scored {steps} steps ahead: each needs "
                f"{max(asked, self.model.order)} known states that far before it in its sequence. "
                "Use fewer steps or longer sequences."
            )
        if self.model.groups and where is None:
            self._scored_cells(data, None, None, groups)  # refuses a group that has no rows
        weights = None if data.frequency is None else data.frequency[tape.owners[origins]]
        return float(np.average(log(predictive(tape, origins, steps)), weights=weights))

    def log_prob(self, data: Any, **groups: Any) -> xr.DataArray:
        """The log probability of each whole sequence, opening included, with gaps summed out.

        Groups come from the columns of `data`, unless they are given.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> bmc.MC(0).fit("ab").log_prob([["a", "a"], ["b"]]).values.round(3)
        array([-1.386, -0.693])
        """
        return self.chain_for(**groups).log_prob(self._sequences(data, "log_prob"))

    def complete(self, data: Any, *, reweight: bool | None = None, **groups: Any) -> "Completion":
        """Fill the gaps of `data`, using both sides of each. See `MarkovChain.complete`.

        Examples
        --------
        >>> import bayesmc as bmc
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
        """Draw `n` sequences. See `MarkovChain.simulate`."""
        return self.chain_for(**groups).simulate(
            length, n, given=given, reweight=reweight, random_seed=random_seed
        )

    def stationary(self, history: Any = None, **groups: Any) -> xr.DataArray:
        """The long-run share of time in each state. See `MarkovChain.stationary`.

        A group is held fixed, even one that varies in time: `hour=3` is a day that stays at 3.
        """
        return self.chain_for(**groups).stationary(history)

    def replicate(self, data: Any, n: int = 1, random_seed: Seed = None) -> list[Sequences]:
        """`n` simulated copies of `data`, each from one draw, for predictive checks.

        A copy has the same lengths, opening states, groups and missing positions. With an end
        marker each sequence runs until it ends, or else to 100 times the longest real one.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> bmc.MC(1).fit("abab").replicate(["b", "b", None, "b"])[0].to_lists()
        [['b', 'a', None, 'a']]
        """
        from bayesmc.chain.replicates import replicates

        data = self._sequences(data, "replicate").expanded()
        tape = self.markov_chain.tape_of(data)
        rng = np.random.default_rng(seed_from(random_seed))
        return replicates(data, tape, whole_number("n", n), rng)

    def _sequences(self, data: Any, question: str) -> Sequences:
        if isinstance(data, Counts):
            raise InputError(f"{question} needs the sequences themselves, not their counts.")
        return as_sequences(data, self.space)
