"""A fit or a posterior as the batch of next-state functions that a chain runs on."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np

from bayesmc.arrays import (
    ALL,
    BLOCK,
    Bools,
    DrawIndex,
    Floats,
    Ints,
    blocks,
    evenly_spaced,
    normalised,
    ranges,
)
from bayesmc.chain.dynamics import Dynamics
from bayesmc.chain.group_chain import GroupChain
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import label_index, listing, translate
from bayesmc.data.windows import POSITION, SEQUENCE, Windows
from bayesmc.errors import InputError
from bayesmc.results.groups import check_fitted, levels_for, one_group
from bayesmc.results.overlap import fitted_lengths
from bayesmc.results.predictor import Predictor

VANISHING = 1e-100
# An optimiser leaves a step that it would rule out with an expected count well below this.
NEGLIGIBLE = 1e-3
FEWEST_VISITS = 10  # so that no probability above 1e-4 is taken for such a leftover
# Sequences plainly finish in a state if this many stop there, on most visits, and this many times
# as readily as elsewhere; and such states hold this share of all endings.
FEWEST_ENDINGS, ENDING_RATIO, ENDING_SHARE = 3, 3, 0.25
# A question that stops at its targets may leave out this share of the endings.
IGNORABLE_ENDINGS = 0.01


class FittedDynamics(Dynamics):
    """The rows of a predictor, and what its `data` can and cannot say about a long run."""

    def __init__(self, predictor: Predictor, data: Sequences | None = None) -> None:
        self.predictor, self.data, model = predictor, data, predictor.model
        self.space, self.lags, self.groupings = predictor.space, model.lags, model.groups
        self.shape, self.weights = predictor.shape, predictor.component_weights
        if POSITION in self.groupings:
            self.n_positions = len(predictor.counts.levels[POSITION])
        self.numbers = np.arange(predictor.size)  # of the draws that are in use
        self.is_mid_sequence = self.has_unseen_steps = self.has_exact_zeros = False
        if predictor.moves is not None:
            self.moves = np.ones((len(self.space),) * 2, dtype=bool)
            sources = self.space.encode(self.space.from_labels)
            self.moves[sources, : self.space.n_to] = predictor.moves

    def chain_for(self, groups: Mapping[str, Any]) -> GroupChain:
        """The chain in the groups with these labels."""
        codes = one_group(self.predictor, groups)
        if codes.get(POSITION, 0) < 0:
            positions = listing(self.predictor.counts.levels[POSITION])
            raise InputError(f"That position was not fitted; choose among {positions}.")
        return GroupChain(self, codes)

    def transition_probs(self, contexts: Ints, draws: DrawIndex, component: int) -> Floats:
        rows = self.predictor.transition_probs(contexts, self.numbers[draws], component)
        if self.has_exact_zeros:
            return normalised(rows * ~self._leftovers(contexts, rows[0]))
        return self._lifted(rows, contexts) if self.has_unseen_steps else rows

    def _lifted(self, rows: Floats, contexts: Ints) -> Floats:
        """`rows` [draw, n, to_state], with 0 at the structural zeros and nowhere else."""
        allowed = 1 if self.moves is None else self.moves[contexts[:, -1], : self.space.n_to]
        return np.maximum(rows, VANISHING) * allowed

    def _leftovers(self, contexts: Ints, rows: Floats) -> Bools:
        """Which of an estimate's `rows` [n, to_state] stand for 0."""
        counts = self.predictor.context_counts
        places = counts.find(contexts)
        if self.lag_terms(slice(1)) is None:
            visits = counts.totals[places] * (places >= 0)
        else:
            # A row is put together from those of its states, whether or not it was seen.
            visits = counts.boundaries.totals[contexts].min(axis=1)
        negligible = rows * visits.clip(FEWEST_VISITS)[:, None] < NEGLIGIBLE
        # A step that the data make belongs to some component, but need not belong to each.
        return negligible if self.n_components > 1 else negligible & (counts.dense(places) == 0)

    def opening(self, prefixes: Ints, draws: DrawIndex) -> Floats:
        groups, states = np.split(prefixes, [len(self.groupings)], axis=1)
        if not self.is_mid_sequence:
            law = self.predictor.counts.boundaries.next_state(states)[None, :, : self.space.n_to]
            if self.moves is None or not states.shape[1]:
                return law
            law = law * self.moves[states[:, -1], : self.space.n_to]
            # The allowed moves may all lead to states that were never seen.
            return normalised(np.where(law.any(2, keepdims=True), law, self._lifted(law, states)))
        lags = tuple(lag for lag in self.lags if lag <= states.shape[1])
        contexts = np.hstack([groups, states[:, [-lag for lag in lags[::-1]]]])
        shorter = self.predictor.shorter(lags)
        if self.shape:
            return shorter.transition_probs(contexts, self.numbers[draws])
        return shorter.mean_probs(contexts)[None]

    def _with(self, **changes: Any) -> Self:
        made = copy(self)
        vars(made).update(changes)
        return made

    def mid_sequence(self) -> Dynamics:
        return self._with(is_mid_sequence=True)

    def as_scored(self) -> Self:
        """The same, where the opening holds every position that the likelihood conditions on."""
        return self._with(n_unscored=self.predictor.counts.condition_on + self.space.start)

    def with_exact_zeros(self) -> Dynamics:
        return self._with(has_exact_zeros=self.predictor.has_leftovers)

    def with_unseen_steps(self) -> Dynamics:
        return self._with(has_unseen_steps=True)

    def thinned(self, n: int) -> Dynamics:
        if n >= self.size:
            return self
        kept = evenly_spaced(self.size, n)
        return self._with(shape=(1, n), numbers=self.numbers[kept], weights=self.weights[kept])

    def mean(self) -> Dynamics:
        return _Mean(self) if self.shape else self

    def lag_terms(self, draws: DrawIndex) -> tuple[str, Floats] | None:
        return self.predictor.lag_terms(self.numbers[draws])

    def group_codes(self, data: Sequences, grouping: str, fitted: bool) -> Ints:
        if grouping == POSITION:
            return super().group_codes(data, grouping, fitted)
        if grouping == SEQUENCE and data.frequency is not None:
            # A sequence with a frequency was fitted as its copies, and the first stands for all.
            copies = data.expanded()
            firsts = copies.offsets[np.cumsum(data.frequency) - data.frequency]
            return self.group_codes(copies, grouping, fitted)[ranges(firsts, data.lengths)]
        windows = Windows(data, (grouping,))
        levels = levels_for(self.predictor, windows.levels, data, fitted)[grouping]
        new_codes = label_index(levels).get_indexer(label_index(windows.levels[grouping]))
        own_codes = np.concatenate([block.columns[0] for block in windows.blocks()])
        codes = translate(own_codes, new_codes, len(levels))
        # A held-out part may hold whole groups, and every model must be scored on all of it.
        if not fitted:
            check_fitted(self.predictor, grouping, codes[own_codes >= 0])
        return codes

    def prior_share(self, contexts: Ints) -> Floats:
        return self.predictor.prior_share(contexts)

    def without_prior(self) -> Dynamics | None:
        if not self.predictor.draws.prior_known or self.predictor.estimator.flat_fit is None:
            return None
        flat = FittedDynamics(self.predictor.estimator.flat_fit)
        return flat.mid_sequence() if self.is_mid_sequence else flat

    def never_left(self, groups: Ints) -> Bools:
        counts, n_lags = self.predictor.counts, len(self.lags)
        if not n_lags:
            return super().never_left(groups)
        cells = counts.cells
        if not self.predictor.learns_prior:
            for name, code in zip(self.groupings, groups, strict=True):
                cells = cells[cells[:, counts.keys.index(name)] == code]
        left = np.zeros(len(self.space), dtype=bool)
        lags, columns = (*self.lags[::-1], 0), cells.T[-n_lags - 1 :]
        for k in range(n_lags):
            if lags[k] - lags[k + 1] == 1:
                left[columns[k][columns[k] != columns[k + 1]]] = True
        if self.lags[0] > 1:
            left[columns[-2]] = True
        return ~left

    def check_endings(self, targets: Bools) -> None:
        boundaries, model = self.predictor.counts.boundaries, self.predictor.model
        if self.space.end or boundaries.length_range[0] == boundaries.length_range[1]:
            return
        endings, totals = boundaries.endings, boundaries.totals
        if endings[~targets].sum() <= IGNORABLE_ENDINGS * endings.sum():
            return
        likely = (endings >= FEWEST_ENDINGS) & (2 * endings > totals)
        elsewhere = endings[~likely].sum() / max(1, totals[~likely].sum())
        absorbing = {str(state) for state in model.absorbing}
        final = likely & (endings > ENDING_RATIO * elsewhere * totals)
        final &= [str(state) not in absorbing for state in self.space.labels]
        if endings[final].sum() >= ENDING_SHARE * endings.sum():
            labels = listing(self.space.decode(np.flatnonzero(final)))
            raise InputError(
                f"These sequences differ in length and {endings[final].sum() / endings.sum():.0%} "
                f"of them finish in {labels}, but this chain never stops, so its long run is not "
                "theirs. Read the data with end=True, or, if nothing ever follows those states, "
                f"fit MC or JPD with absorbing=[{labels}]."
            )

    def fitted_lengths(self, data: Sequences) -> Ints:
        return fitted_lengths(data, self.data, self.predictor.counts)


class _Mean(Dynamics):
    """The mean rows of a posterior."""

    def __init__(self, draws: FittedDynamics) -> None:
        self.draws = draws
        self.space, self.lags, self.groupings = draws.space, draws.lags, draws.groupings
        self.n_positions, self.moves = draws.n_positions, draws.moves
        self.weights = draws.weights.mean(axis=0, keepdims=True)

    def transition_probs(self, contexts: Ints, draws: DrawIndex, component: int) -> Floats:
        if self.n_components == 1:
            return self.draws.predictor.mean_probs(contexts)[None]
        parts = blocks(self.draws.size, len(contexts) * self.space.n_to, 4 * BLOCK)
        total = sum(
            self.draws.transition_probs(contexts, part, component).sum(axis=0) for part in parts
        )
        return np.asarray(total)[None] / self.draws.size

    def opening(self, prefixes: Ints, draws: DrawIndex) -> Floats:
        return self.draws.opening(prefixes, ALL).mean(axis=0, keepdims=True)
