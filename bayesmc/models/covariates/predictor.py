"""The predictor of a model with covariates: the family's own, tilted."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.arrays import ALL, DrawIndex, Floats, Ints
from bayesmc.data.packing import distinct_rows
from bayesmc.data.states import pluralise
from bayesmc.data.windows import SEQUENCE, ordered_keys
from bayesmc.inference.draws import Draws
from bayesmc.models.covariates.curves import curves
from bayesmc.models.covariates.openings import OpeningRegression
from bayesmc.models.wrapper import WrapperPredictor
from bayesmc.results.effects import Effects
from bayesmc.results.predictor import Predictor


class TiltedPredictor(Predictor):
    """What follows from the estimator's `tilt`, if it has one."""

    @property
    def tilt(self) -> Any:
        return self.estimator.tilt

    def levels(self, grouping: str, labels: pd.Index | None = None) -> Any:
        tilt = self.tilt
        if tilt is None or grouping not in tilt.design.numeric_keys - set(self.model.groups):
            return super().levels(grouping)
        return tilt.design.cover(grouping, labels)

    def opening_factors(self, groups: Ints) -> tuple[Any, Any]:
        if self.tilt is None:
            return super().opening_factors(groups)
        patterns = groups[:, list(map(self.model.groupings.index, self.tilt.design.keys))]
        factors, worth = self._openings.factors(patterns)
        is_known = (patterns >= 0).all(axis=1)
        return np.where(is_known[:, None], factors, 1), np.where(is_known, worth, 1)

    @cached_property
    def _openings(self) -> OpeningRegression:
        return OpeningRegression(self.tilt.design, self.counts)

    def effects(self) -> Effects:
        if (tilt := self.tilt) is None:
            return super().effects()
        return Effects(
            tilt.source_labels,
            tilt.space.to_labels,
            tilt.moves,
            tilt.against,
            tilt.totals[tuple(tilt.moves.T)],
            tilt.design.terms,
            self.draws.values["coefficients"] / tilt.design.unit,
            tilt.varies[tilt.moves[:, 0]],
            lambda: curves(tilt),
        )

    def _describe_effects(self) -> list[str]:
        if self.tilt is None:
            return []
        n_moves, n_terms = self.tilt.observed.shape
        what = "who belongs where" if self.model.unit == SEQUENCE else pluralise(n_moves, "move")
        summary = f"{pluralise(n_terms, 'term')} on {what}"
        return [f"covariates: {summary}; effects() gives their odds ratios"]


class CovariatePredictor(WrapperPredictor, TiltedPredictor):
    """`base` gives the rows at the mean of every term."""

    is_tilted = True

    def __init__(self, estimator: Any, draws: Draws) -> None:
        own = {name: value for name, value in draws.values.items() if name != "coefficients"}
        super().__init__(estimator, draws, estimator.base.predictor(replace(draws, values=own)))
        self.coefficients, self.own_columns = draws.values["coefficients"], self.tilt.own_columns
        self.longest_duration = self.tilt.design.longest_duration

    def without_covariates(self, contexts: Ints) -> tuple[Predictor, Ints]:
        return self.base, contexts[:, self.own_columns]

    def transition_probs(
        self, contexts: Ints, draws: DrawIndex = ALL, component: int = 0
    ) -> Floats:
        own, place = distinct_rows(contexts[:, self.own_columns])
        rows = self.base.transition_probs(own, draws).take(place, axis=1)
        if not self.is_tilted:
            return rows
        return self.tilt.tilted(np, rows, self.coefficients[draws], contexts)

    def shorter(self, lags: tuple[int, ...], pooled: bool = False) -> Predictor:
        """The family's shorter rows, which are tilted too if they have the latest state."""
        if pooled or lags == self.model.lags:
            return self.base.shorter(lags, pooled) if pooled else self
        made = copy(self)
        made.base, keys = self.base.shorter(lags), ordered_keys([*self.model.groupings, *lags])
        made.own_columns = [keys.index(key) for key in made.base.counts.keys]
        made.is_tilted = lags[:1] == self.model.lags[:1]
        return made

    def monitored(self) -> Floats:
        return np.hstack([self.base.monitored(), self.coefficients.reshape(self.size, -1)])

    def prior_share(self, contexts: Ints) -> Floats:
        return self.base.prior_share(contexts[:, self.own_columns])

    def describe(self) -> list[str]:
        return [*self.base.describe(), *self._describe_effects()]
