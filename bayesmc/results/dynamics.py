"""A fit or a posterior as the batch of next-state functions that a chain runs on."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from bayesmc.arrays import BLOCK, Bools, Floats, Ints, blocks, normalised
from bayesmc.chain.dynamics import Draws, Dynamics
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import label_index, listing, translate
from bayesmc.data.windows import POSITION, Windows
from bayesmc.errors import InputError
from bayesmc.results.base import Result
from bayesmc.results.overlap import fitted_lengths

VANISHING = 1e-100
# An optimiser leaves a step that it would rule out with an expected count well below this.
NEGLIGIBLE = 1e-3
FEWEST_VISITS = 10  # so that no probability above 1e-4 is taken for such a leftover


class Fitted(Dynamics):
    """The rows of `result`, and what its data can and cannot say about a long run."""

    def __init__(self, result: Result) -> None:
        self.result, model = result, result.model
        self.space, self.lags, self.groupings = result.space, model.lags, model.groups
        self.shape, self.weights = result.shape, result.component_weights
        if POSITION in self.groupings:
            self.n_positions = len(result.counts.levels[POSITION])
        self.numbers = np.arange(result.size)  # of the result's draws that are in use
        self.is_midway = self.is_lenient = self.is_exact = False
        if model.absorbing or model.forbidden:
            first_order: Any = model.shorter((1,))  # an MC with the same zeros
            sources = self.space.encode(self.space.from_labels)
            self.moves = np.ones((len(self.space),) * 2, dtype=bool)
            self.moves[sources, : self.space.n_to] = first_order.allowed(
                result.counts, sources[:, None]
            )

    def rows(self, contexts: Ints, draws: Draws, component: int) -> Floats:
        rows = self.result.rows(contexts, self.numbers[draws], component)
        if self.is_exact:
            return normalised(rows * ~self._leftovers(contexts, rows[0]))
        return self._lifted(rows, contexts) if self.is_lenient else rows

    def _lifted(self, rows: Floats, contexts: Ints) -> Floats:
        """`rows` [draw, n, to_state], with 0 at the structural zeros and nowhere else."""
        allowed = 1 if self.moves is None else self.moves[contexts[:, -1], : self.space.n_to]
        return np.maximum(rows, VANISHING) * allowed

    @cached_property
    def _counts(self) -> Counts:
        """The fitted counts, pooled over the sequences that a mixture keeps apart."""
        return self.result.counts.project(self.result.model.keys)[0]

    def _leftovers(self, contexts: Ints, rows: Floats) -> Bools:
        """Which of an estimate's `rows` [n, to_state] stand for 0."""
        counts = self._counts
        places = counts.find(contexts)
        if self.lag_table(slice(1)) is None:
            visits = counts.totals[places] * (places >= 0)
        else:
            # A row is put together from those of its states, whether or not it was seen.
            visits = counts.edges.totals[contexts].min(axis=1)
        negligible = rows * visits.clip(FEWEST_VISITS)[:, None] < NEGLIGIBLE
        # A step that the data make belongs to some component, but need not belong to each.
        return negligible if self.n_components > 1 else negligible & (counts.dense(places) == 0)

    def opening(self, prefixes: Ints, draws: Draws) -> Floats:
        groups, states = np.split(prefixes, [len(self.groupings)], axis=1)
        if not self.is_midway:
            law = self.result.counts.edges.next_state(states)[None, :, : self.space.n_to]
            if self.moves is None or not states.shape[1]:
                return law
            law = law * self.moves[states[:, -1], : self.space.n_to]
            # The allowed moves may all lead to states that were never seen.
            return normalised(np.where(law.any(2, keepdims=True), law, self._lifted(law, states)))
        lags = np.array(self.lags[::-1])
        present = lags <= states.shape[1]
        model, batch, _ = self.result.for_lags(present)
        contexts = np.hstack([groups, states[:, -lags[present]]])
        if self.shape:
            return model.rows(batch, contexts, self.numbers[draws])
        return model.mean_rows(batch, contexts)[None]

    def midway(self) -> Dynamics:
        made = copy(self)
        made.is_midway = True
        return made

    def exact(self) -> Dynamics:
        result = self.result
        if self.shape or self.learned or not result.batch.values:
            return self
        made = copy(self)
        made.is_exact = bool(np.max(result.model.concentration) <= 1)
        return made

    def lenient(self) -> Dynamics:
        made = copy(self)
        made.is_lenient = True
        return made

    def thinned(self, n: int) -> Dynamics:
        if n >= self.size:
            return self
        made, kept = copy(self), np.arange(n) * self.size // n
        made.shape, made.numbers, made.weights = (1, n), self.numbers[kept], self.weights[kept]
        return made

    def mean(self) -> Dynamics:
        return _Mean(self) if self.shape else self

    def lag_table(self, draws: Draws) -> tuple[str, Floats] | None:
        return self.result.lag_table(self.numbers[draws]) if self.n_components == 1 else None

    def group_codes(self, data: Sequences, grouping: str, fitted: bool) -> Ints:
        if grouping == POSITION:
            return super().group_codes(data, grouping, fitted)
        windows = Windows(data, (grouping,))
        levels = self.result.levels_for(windows.levels, fitted, data)[grouping]
        new_codes = label_index(levels).get_indexer(label_index(windows.levels[grouping]))
        own_codes = np.concatenate([block.columns[0] for block in windows.blocks()])
        return translate(own_codes, new_codes, len(levels))

    def prior_share(self, contexts: Ints) -> Floats:
        return self.result.prior_share(contexts)

    @property
    def learned(self) -> bool:
        """Whether the prior is learned from the data, so that rows borrow from one another."""
        return self.result.model.estimate_name != "MAP"

    def without_prior(self) -> Dynamics | None:
        if self.learned:
            return None
        return self._bare.midway() if self.is_midway else self._bare

    @cached_property
    def _bare(self) -> "Fitted":
        model = self.result.model
        flat = {name: 1.0 for name in model.settings if name.endswith("concentration")}
        return Fitted(
            model.replace(**flat | {"concentration": 1.0}).fit(
                self.result.counts, progressbar=False
            )
        )

    def never_left(self, groups: Ints) -> Bools:
        counts, n_lags = self.result.counts, len(self.lags)
        if not n_lags:
            return super().never_left(groups)
        cells = counts.cells
        if not self.learned:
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
        edges, model = self.result.counts.edges, self.result.model
        if self.space.end or edges.length_range[0] == edges.length_range[1]:
            return
        endings, totals = edges.endings, edges.totals
        if endings[~targets].sum() <= 0.01 * endings.sum():
            return
        # Plainly: several sequences stop there, on most visits, far more readily than elsewhere.
        likely = (endings >= 3) & (2 * endings > totals)
        elsewhere = endings[~likely].sum() / max(1, totals[~likely].sum())
        absorbing = {str(state) for state in model.absorbing}
        final = likely & (endings > 3 * elsewhere * totals)
        final &= [str(state) not in absorbing for state in self.space.labels]
        if 4 * endings[final].sum() >= endings.sum():
            labels = listing(self.space.decode(np.flatnonzero(final)))
            raise InputError(
                f"These sequences differ in length and {endings[final].sum() / endings.sum():.0%} "
                f"of them finish in {labels}, but this chain never stops, so its long run is not "
                "theirs. Read the data with end=True, or, if nothing ever follows those states, "
                f"fit MC or JPD with absorbing=[{labels}]."
            )

    def counted(self, data: Sequences) -> Ints:
        return fitted_lengths(data, self.result.data, self.result.counts)


class _Mean(Dynamics):
    """The mean rows of a posterior."""

    def __init__(self, draws: Fitted) -> None:
        self.draws = draws
        self.space, self.lags, self.groupings = draws.space, draws.lags, draws.groupings
        self.n_positions, self.moves = draws.n_positions, draws.moves
        self.weights = draws.weights.mean(axis=0, keepdims=True)

    def rows(self, contexts: Ints, draws: Draws, component: int) -> Floats:
        if self.n_components == 1:
            return self.draws.result.mean_rows(contexts)[None]
        parts = blocks(self.draws.size, len(contexts) * self.space.n_to, 4 * BLOCK)
        total = sum(self.draws.rows(contexts, part, component).sum(axis=0) for part in parts)
        return np.asarray(total)[None] / self.draws.size

    def opening(self, prefixes: Ints, draws: Draws) -> Floats:
        return self.draws.opening(prefixes, slice(None)).mean(axis=0, keepdims=True)
