"""Fit on part of the scored positions, and score the rest."""

from dataclasses import dataclass
from math import nan
from typing import Any, Self

from bayesmc.arrays import Bools
from bayesmc.comparison.options import Options
from bayesmc.comparison.splits import held_out, scored_mask
from bayesmc.data.counts import Counts, counts_to_score
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import opening_length, ordered_keys
from bayesmc.errors import InputError
from bayesmc.models.base import Model
from bayesmc.results.fit import Fit
from bayesmc.results.result import Result

_HOW = {
    "time": "the latest positions",
    "sequence": "whole sequences drawn with the seed",
    "end": "the end of each sequence",
}


@dataclass(frozen=True)
class Holdout:
    """Training counts, and the positions of `data` that test them."""

    train: Counts
    data: Sequences
    test: Bools
    options: Options

    @classmethod
    def of(cls, data: Sequences, counts: Counts, options: Options) -> Self:
        assert options.holdout is not None
        scored = scored_mask(data, counts.keys, counts.condition_on)
        test = held_out(data, scored, options.holdout, options.split, options.random_seed)
        train = counts_to_score(data, counts.keys, counts.condition_on, scored & ~test)
        if options.horizon > 1:
            # Every model forecasts from the same whole window.
            window = range(options.horizon, options.horizon + _known(counts))
            test = test & scored_mask(data, ordered_keys(window), window.stop - 1)
            if not test.any():
                raise InputError(
                    f"No held-out position has a history {options.horizon} steps back."
                )
        return cls(train, data, test, options)

    def __str__(self) -> str:
        ahead = f", {self.options.horizon} steps ahead" if self.options.horizon > 1 else ""
        return (
            f"holdout_score fits {self.train.n_obs:,} positions and scores {self.test.sum():,}"
            f"{ahead}; split by {self.options.split}, it holds out {_HOW[self.options.split]}."
        )

    def score(self, model: Model, progressbar: bool) -> tuple[float, float]:
        """The log score and the accuracy; NaN if the sampler fails, or there is no fit."""
        result: Result
        estimator = model.estimator(model.count(self.train))
        if self.options.posterior and not estimator.why_no_posterior():
            result = model.sample(self.train, progressbar=progressbar, **self.options.sampling)
            if not result.converged:
                return nan, nan
        elif (smoothed := estimator.scaled().smoothed_fit()) is not None:
            result = Fit(smoothed, {})
        else:
            return nan, nan
        steps = self.options.horizon
        shared: dict[str, Any] = {"condition_on": _known(self.train) if steps > 1 else None}
        score, top = result.score(self.data, steps, where=self.test, **shared), self.options.top
        if not (ranked := self._ranked).any():
            return score, nan
        return score, result.accuracy(self.data, top, steps, where=ranked, **shared)

    @property
    def _ranked(self) -> Bools:
        """Under a sum over gaps, states are ranked where every model has its whole context."""
        order = max(map(opening_length, self.train.keys), default=0)
        whole = self.test & scored_mask(self.data, ordered_keys(range(1, order + 1)), None)
        return whole if order else self.test


def _known(counts: Counts) -> int:
    """How many states lead up to a forecast of several steps."""
    return max(counts.order, counts.condition_on)
