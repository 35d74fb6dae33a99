"""Fit on part of the scored positions, and score the rest."""

from dataclasses import dataclass
from typing import Self

from bayesmc.arrays import Bools
from bayesmc.comparison.options import Options
from bayesmc.comparison.splits import held_out, scored_mask
from bayesmc.data.counts import Counts, counts_to_score
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import ordered_keys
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

    def score(self, model: Model, progressbar: bool) -> float:
        """The mean log predictive probability; NaN if the sampler fails, or there is no fit."""
        result: Result
        estimator = model.estimator(model.count(self.train))
        if self.options.posterior and not estimator.why_no_posterior():
            result = model.sample(self.train, progressbar=progressbar, **self.options.sampling)
            if not result.converged:
                return float("nan")
        elif (smoothed := estimator.scaled().smoothed_fit()) is not None:
            result = Fit(smoothed, {})
        else:
            return float("nan")
        return result.score(
            self.data,
            steps=self.options.horizon,
            condition_on=_known(self.train) if self.options.horizon > 1 else None,
            where=self.test,
        )


def _known(counts: Counts) -> int:
    """How many states lead up to a forecast of several steps."""
    return max(counts.order, counts.condition_on)
