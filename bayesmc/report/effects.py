"""The odds ratios that a chart of a model's effects shows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.data.states import listing
from bayesmc.errors import InputError
from bayesmc.report.spread import Spread
from bayesmc.results.effects import Curve, Effects
from bayesmc.results.result import Result


class TermPanel(NamedTuple):
    """One term's log odds ratio [move] for some moves. `spread` is that of a posterior."""

    term: str
    moves: list[str]
    point: Floats
    spread: Spread | None


class CurvePanel(NamedTuple):
    """Log odds ratios [move, point] along a column; NaN where a move's source has no data."""

    name: str
    values: Floats
    moves: list[str]
    point: Floats
    spread: Spread | None


@dataclass(frozen=True)
class EffectPanels:
    """The `most` commonest moves out of `from_state`, or out of any."""

    result: Result
    from_state: Any = None
    most: int = 12
    most_curves: int = 6

    @cached_property
    def _effects(self) -> Effects:
        return self.result.predictor.effects()

    def all(self) -> tuple[list[TermPanel], list[CurvePanel]]:
        effects = self._effects
        moves, curves = self._commonest(), effects.curves()
        is_curved = np.any(
            [np.zeros(len(effects.terms), bool), *(c.covers for c in curves)], axis=0
        )
        panels = []
        for term in np.flatnonzero(~is_curved):
            if len(shown := np.sort(moves[effects.is_estimated[moves, term]][: self.most])):
                summary = self._summary(effects.log_odds[:, shown, term])
                panels.append(
                    TermPanel(effects.terms[term], list(map(effects.label, shown)), *summary)
                )
        return panels, [panel for curve in curves if (panel := self._curve(curve, moves)).moves]

    def _commonest(self) -> Ints:
        effects = self._effects
        moves = np.argsort(-effects.totals, kind="stable")
        if self.from_state is None:
            return moves
        wanted = self.from_state if isinstance(self.from_state, list) else [self.from_state]
        known = [effects.sources[source] for source in np.unique(effects.moves[:, 0])]
        if not wanted or any(state not in known for state in wanted):
            raise InputError(f"from_state must be among {listing(known)}, not {self.from_state!r}.")
        return moves[np.isin(effects.moves[moves, 0], list(map(effects.sources.index, wanted)))]

    def _curve(self, curve: Curve, moves: Ints) -> CurvePanel:
        effects = self._effects
        low, high = curve.reach[effects.moves[moves, 0]].T
        kept = np.flatnonzero(low < high)[: min(self.most, self.most_curves)]
        moves, low, high = moves[kept], low[kept, None], high[kept, None]
        draws = (effects.log_odds[:, moves] * effects.is_estimated[moves]) @ curve.terms.T
        point, spread = self._summary(draws)
        outside = np.where((curve.values < low) | (curve.values > high), np.nan, 0)
        spread = spread and Spread(*(part + outside for part in spread))
        return CurvePanel(
            curve.name, curve.values, list(map(effects.label, moves)), point + outside, spread
        )

    def _summary(self, draws: Floats) -> tuple[Floats, Spread | None]:
        middle = np.median(draws, axis=0)
        if not self.result.predictor.shape or not draws.size:
            return middle, None
        (low, high), (inner_low, inner_high) = (
            self.result._interval(draws, p).values() for p in (0.9, 0.5)
        )
        return middle, Spread(middle, low, inner_low, inner_high, high)
