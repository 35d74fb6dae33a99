"""Next-state probabilities, averaged over the fitted contexts that have something in common."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmc.arrays import ALL, DrawIndex, Floats, Ints, blocks
from bayesmc.results.predictor import Predictor

# The draws of a class come from about this many of its contexts.
MOST_AVERAGED = 300


@dataclass(frozen=True, eq=False)
class Averages:
    """Each of `contexts` [n, key] counts towards its class, `place` [n], with its `weight` [n]."""

    predictor: Predictor
    contexts: Ints
    place: Ints
    weight: Floats

    @cached_property
    def _order(self) -> tuple[Ints, Ints, Floats]:
        """The contexts by class, where each class begins, and each one's share of its class."""
        order, weight = np.argsort(self.place, kind="stable"), self.weight + 1e-9
        shares = (weight / np.bincount(self.place, weight)[self.place])[order]
        return order, np.searchsorted(self.place[order], np.arange(self.place.max() + 2)), shares

    @cached_property
    def mean(self) -> Floats:
        """Over the draws too [class, to_state]."""
        (order, bounds, shares), predictor = self._order, self.predictor
        total = np.zeros((len(bounds) - 1, predictor.space.n_to))
        for part in blocks(len(order), predictor.space.n_to):
            contexts = self.contexts[order[part]]
            rows = predictor.held(predictor.mean_probs(contexts), contexts)
            np.add.at(total, self.place[order[part]], rows * shares[part, None])
        return total

    def draws(self, classes: Ints, draws: DrawIndex = ALL, most: int = MOST_AVERAGED) -> Floats:
        """The averages [draw, class, to_state] of some `classes`."""
        (order, bounds, shares), predictor = self._order, self.predictor
        own = [at_most(shares[bounds[c] : bounds[c + 1]], most) for c in classes]
        chosen = np.concatenate([bounds[c] + at for c, (at, _) in zip(classes, own, strict=True)])
        weights = np.concatenate([share for _, share in own])
        owner = np.repeat(np.arange(len(classes)), [len(at) for at, _ in own])
        n_draws = len(np.arange(predictor.size)[draws])
        total = np.zeros((n_draws, len(classes), predictor.space.n_to))
        for part in blocks(len(chosen), n_draws * predictor.space.n_to):
            contexts = self.contexts[order[chosen[part]]]
            rows = predictor.held(predictor.mixed_probs(contexts, draws), contexts)
            owners, starts = np.unique(owner[part], return_index=True)
            total[:, owners] += np.add.reduceat(rows * weights[part, None], starts, axis=1)
        # A class that only some contexts stand for is moved onto the mean of them all.
        is_part = np.diff(bounds)[classes] > most
        total[:, is_part] += self.mean[classes[is_part]] - total[:, is_part].mean(axis=0)
        return total.clip(0, 1)


def at_most(shares: Floats, most: int) -> tuple[Ints, Floats]:
    """Systematic sampling: some of the places of `shares`, and what each then stands for."""
    if len(shares) <= most:
        return np.arange(len(shares)), shares
    picked = np.searchsorted(shares.cumsum(), (np.arange(most) + 0.5) / most)
    chosen, n = np.unique(picked, return_counts=True)
    return chosen, n / most
