"""A posterior's chain on some of its draws, which is enough for a band in a plot."""

from bayesmc.arrays import Floats, Ints
from bayesmc.chain.dynamics import Draws, Dynamics
from bayesmc.data.sequences import Sequences
from bayesmc.report.spread import thinned


class FewerDraws(Dynamics):
    """At most `most` evenly spaced draws of `whole`, as one chain of draws."""

    def __init__(self, whole: Dynamics, most: int) -> None:
        self.whole, self.kept = whole, thinned(whole.size, most)
        self.space, self.lags, self.groupings = whole.space, whole.lags, whole.groupings
        self.shape, self.weights = (1, len(self.kept)), whole.weights[self.kept]
        self.n_positions, self.moves = whole.n_positions, whole.moves

    def rows(self, contexts: Ints, draws: Draws, component: int) -> Floats:
        return self.whole.rows(contexts, self.kept[draws], component)

    def opening(self, prefixes: Ints, draws: Draws) -> Floats:
        return self.whole.opening(prefixes, self.kept[draws])

    def counted(self, data: Sequences) -> Ints:
        return self.whole.counted(data)
