"""LOO between two models at a time, each fitted to every position that it can score."""

from functools import cached_property

import numpy as np

from bayesmc.arrays import Floats, evenly_spaced
from bayesmc.comparison.noise import is_clear_gain
from bayesmc.comparison.options import Options
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts, counts_under
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import SEQUENCE, Key, ordered_keys, period_length
from bayesmc.inference.draws import Sampling
from bayesmc.models.base import Model

# Whether sequences differ is first asked of about this many positions, and this many sequences.
_ASKED_POSITIONS, _ASKED_SEQUENCES = 200_000, 1000
# So short a run gives MTD's LOO well enough to choose what to compare.
_BRIEF = Sampling(draws=50, tune=50, chains=2, seed=0, progressbar=False)


class Trials:
    """Sets one model against another, and keeps the counts and the scores for the next pair."""

    def __init__(self, data: Sequences | Counts, options: Options) -> None:
        self.data, self.options = data, options
        self._counts: dict[tuple[bool, tuple[Key, ...]], Counts] = {}
        self._scores: dict[tuple[Model, bool], tuple[Floats, float]] = {}

    def counts(self, keys: tuple[Key, ...], data: Sequences | Counts | None = None) -> Counts:
        data = self.data if data is None else data
        if (key := (data is self.data, keys)) not in self._counts:
            self._counts[key] = counts_under(data, keys, self.options.condition_on)
        return self._counts[key]

    def elpd(self, model: Model) -> float:
        counts = self.counts(model.keys)
        return float(counts.count @ self._loo(model, counts, self.data))

    def beats(self, rival: Model, best: Model, *, in_hindsight: bool = False) -> bool:
        """Whether `rival` predicts clearly better, on the positions that both can score.

        LOO sees the rest of a period, which a forecast cannot, and so would take any passing spell
        for a change. Unless `in_hindsight`, that advantage is taken off.
        """
        if rival == best:
            return False
        keys = ordered_keys([*rival.keys, *best.keys])
        # A row for each sequence is costly, so a part of large data settles the clear cases.
        for data in dict.fromkeys([self._sample, self.data] if SEQUENCE in keys else [self.data]):
            if not (counts := self.counts(keys, data)).n_obs:
                continue
            terms = [self._loo(model, counts, data, in_hindsight) for model in (rival, best)]
            gains = terms[0] - terms[1]
            sequences = data if isinstance(data, Sequences) else None
            if is_clear_gain(np.sign(counts.count @ gains) * gains, counts, sequences):
                return bool(counts.count @ gains > 0)
        return False

    @cached_property
    def _sample(self) -> Sequences | Counts:
        """Evenly spaced sequences."""
        if isinstance(data := self.data, Counts):
            return data
        size = max(_ASKED_SEQUENCES, _ASKED_POSITIONS * len(data) // len(data.codes))
        return data if size >= len(data) else data.take(evenly_spaced(len(data), size))

    def _loo(
        self, model: Model, scored: Counts, data: Sequences | Counts, in_hindsight: bool = False
    ) -> Floats:
        """The LOO term of each cell of `scored` [cell], from a fit to all that can be scored."""
        counts = self.counts(model.keys, data)
        if (key := (model, data is self.data)) not in self._scores:
            self._scores[key] = _scores(self.options.with_prior(model), counts)
        rows = counts.find(scored.contexts[:, [scored.keys.index(key) for key in model.keys]])
        terms, hindsight = self._scores[key]
        return terms[counts.find_cells(rows[scored.row], scored.target)] - (
            0 if in_hindsight else hindsight
        )


def _scores(model: Model, counts: Counts) -> tuple[Floats, float]:
    """The log probability of each cell [cell] when left out, and what hindsight adds to it."""
    if model.covariates:
        # Sampling would be slow, and AIC stands in for LOO.
        fit = model.replace(concentration=None).fit(
            counts, parameter_count="paper", progressbar=False
        )
        return fit.predictor.log_predictive(Cells.of(counts)), (fit.n_params or 0) / counts.n_obs
    estimator = model.estimator(counts).scaled()
    sampler = "exact" if "exact" in estimator.sample_methods else "gibbs"
    terms = estimator.predictor(estimator.draw(sampler, _BRIEF)).pointwise.loo
    if not any(map(period_length, model.keys)):
        return terms, 0
    # The evidence predicts each step from only those before it in its period.
    return terms, float(counts.count @ terms - estimator.log_evidence()) / counts.n_obs
