"""Refuse questions whose answer would ignore that the fitted sequences finish."""

from functools import cached_property

import numpy as np

from bayesmc.arrays import ALL, Bools, Ints
from bayesmc.data.endings import final_states
from bayesmc.data.states import listing
from bayesmc.errors import InputError
from bayesmc.results.predictor import Predictor

# A question that stops at its targets may leave out this share of the endings.
IGNORABLE_ENDINGS = 0.01
# From this many sequences on, unequal lengths may say something about the process.
MANY_SEQUENCES = 30


class Finishing:
    """What the endings of a predictor's data, which have no end marker, say of its chain."""

    def __init__(self, predictor: Predictor) -> None:
        self.space, self.boundaries = predictor.space, predictor.counts.boundaries
        self.is_open = self.boundaries.may_finish and not self.space.end
        self.predictor = predictor

    @cached_property
    def absorbing(self) -> Bools:
        declared = {str(state) for state in self.predictor.model.absorbing}
        found = self.predictor.estimator.moves_once_absorbed
        return np.array([str(s) in declared or i in found for i, s in enumerate(self.space.labels)])

    @cached_property
    def final(self) -> Bools:
        return final_states(self.boundaries, self.absorbing)

    def check_long_run(self, targets: Bools) -> None:
        """Refuse to run on until `targets` [state] if the sequences plainly finish elsewhere."""
        if not self._end_only_in(targets) and self.final.any():
            raise self._refusal()

    def check_ever(self, targets: Bools) -> None:
        """Whether `targets` [state] are ever reached depends on what unequal lengths mean."""
        self.check_long_run(targets)
        is_many = self.boundaries.n_sequences >= MANY_SEQUENCES
        if is_many and not (self._end_only_in(targets) or self.absorbing.any()):
            raise InputError(
                "These sequences differ in length, so whether a state is ever reached depends on "
                "whether they finish. If they do, as visits and cases do, read the data with "
                "end=True (--end). If the process goes on unobserved, as when people drop out of a "
                "study, read them with end=False (--no-end)."
            )

    def check_steps(self, latest: Ints, steps: int) -> None:
        """Refuse `steps` on from the `latest` states [n], if a sequence may finish on the way."""
        if self.is_open and self.final[ALL if steps > 1 else latest[latest >= 0]].any():
            raise self._refusal()

    def _end_only_in(self, targets: Bools) -> bool:
        endings = self.boundaries.endings
        return not self.is_open or endings[~targets].sum() <= IGNORABLE_ENDINGS * endings.sum()

    def _refusal(self) -> InputError:
        endings, labels = self.boundaries.endings, self.space.decode(np.flatnonzero(self.final))
        return InputError(
            f"These sequences differ in length and {endings[self.final].sum() / endings.sum():.0%} "
            f"of them finish in {listing(labels)}, but this chain never stops, so its future is "
            "not theirs. Give the data end=True, or end=False if the process goes on unobserved. "
            f"If nothing ever follows them, fit MC or JPD with absorbing=[{listing(labels)}]."
        )
