"""Which moves have coefficients, and how those tilt a row."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesmc.arrays import Floats, Ints
from bayesmc.data.counts import Counts
from bayesmc.data.packing import distinct_rows
from bayesmc.data.states import join_words, label_index
from bayesmc.data.windows import Key
from bayesmc.errors import InputError
from bayesmc.models.covariates.design import Design

# A term is collinear if the others leave less than this share of its variance.
_COLLINEAR = 1e-9


class Tilt:
    """The `design` on `counts`, beside the family's own rows, whose contexts have `own_keys`.

    A move goes from a source, the latest state of a context, to a next state. Each that occurs has
    a coefficient for each term, but for the one move of each source that odds are `against`.

    Attributes
    ----------
    own_counts, own_row
        The counts under `own_keys`, and the row there of each context [context].
    moves : int [move, 2]
        The source and the next state, in order.
    varies : bool [source, term]
        Whether a term takes several values in the steps from a source. If not, it has no effect.
    source, terms
        Of each context: [context] and [context, term].
    """

    def __init__(self, design: Design, counts: Counts, own_keys: tuple[Key, ...]) -> None:
        self.design, self.counts, self.space = design, counts, counts.space
        self.own_columns = [counts.keys.index(key) for key in own_keys]
        self.own_counts = counts.project(own_keys)[0]
        self.own_row = self.own_counts.find(counts.contexts[:, self.own_columns])
        self.source = self.sources(counts.contexts)
        n_sources, own = self.space.n_from if counts.lags else 1, self.own_counts
        self.totals = np.zeros((n_sources, self.space.n_to))
        np.add.at(self.totals, (self.sources(own.contexts)[own.row], own.target), own.weight)

        self.against = self.totals.argmax(axis=1)
        if counts.lags:
            stays = np.flatnonzero(np.diag(self.totals)[: len(self.space.own)])
            self.against[stays] = stays
        has_effects = (self.totals > 0) & (np.arange(self.space.n_to) != self.against[:, None])
        self.moves = np.argwhere(has_effects)
        self.move_at = np.where(
            has_effects, np.cumsum(has_effects).reshape(has_effects.shape) - 1, -1
        )

        self.terms = design.table[design.pattern_of]
        squares = [np.bincount(self.source, z**2, n_sources) for z in self._centred(self.source).T]
        self.varies = np.column_stack(squares) > _COLLINEAR
        if not self.varies.all():
            self.terms *= self.varies[self.source]

    def sources(self, contexts: Ints) -> Ints:
        if not self.counts.lags:
            return np.zeros(len(contexts), dtype=np.int64)
        return self.space.from_index(contexts[:, -1]).astype(np.int64)

    @property
    def source_labels(self) -> tuple[Any, ...]:
        return self.space.from_labels if self.counts.lags else ("any",)

    def _centred(self, group: Ints) -> Floats:
        """The terms [context, term], less their mean in each `group` [context] of contexts."""
        sizes = np.bincount(group).clip(1)
        return (
            self.terms
            - np.column_stack([np.bincount(group, z) / sizes for z in self.terms.T])[group]
        )

    def check(self) -> None:
        """Refuse a term whose effect cannot be told from that of the rows and the other terms."""
        own = self.own_counts
        groups = np.column_stack([own.contexts[:, : len(own.levels)], self.sources(own.contexts)])
        centred = self._centred(distinct_rows(groups)[1][self.own_row])
        gram, names = centred.T @ centred / len(centred), self.design.terms
        for k, name in enumerate(names):
            if gram[k, k] < _COLLINEAR / len(centred):
                within = "".join(f" and {grouping}" for grouping in own.levels)
                raise InputError(
                    f"The term {name} is collinear with the chain's own rows: it does not vary in "
                    f"the steps from any one state{within}. Leave it out."
                )
            slopes = np.linalg.solve(gram[:k, :k], gram[:k, k])
            if gram[k, k] - slopes @ gram[:k, k] < _COLLINEAR * gram[k, k]:
                others = [names[i] for i in np.flatnonzero(abs(slopes) > 1e-6)]
                raise InputError(
                    f"The term {name} is collinear with {join_words(others)}, so their effects "
                    "cannot be told apart. Leave one of them out."
                )
        if not len(self.moves):
            raise InputError(
                "Each state is always followed by the same one, so covariates can change nothing."
            )

    @cached_property
    def observed(self) -> Floats:
        """The sum of each term over the steps of each move [move, term]."""
        return self.sums(self.counts.row, self.counts.target, self.counts.weight)

    def sums(self, row: Ints, target: Ints, weight: Floats) -> Floats:
        """The same over any cells of these contexts."""
        move = self.move_at[self.source[row], target] + 1
        sums = [np.bincount(move, weight * z[row], len(self.moves) + 1) for z in self.terms.T]
        return np.column_stack(sums)[1:]

    def terms_at(self, contexts: Ints) -> Floats:
        """The terms [context, term] of any `contexts`."""
        return (
            self.design.rows(contexts[:, self.design.columns]) * self.varies[self.sources(contexts)]
        )

    def tilted(self, xp: Any, rows: Any, coefficients: Any, contexts: Ints) -> Any:
        """The probabilities [..., context, to_state] after `contexts`, from the family's `rows`.

        `coefficients` are [..., move, term], and `xp` is NumPy or PyTensor.
        """
        source, logits = self.sources(contexts), 0
        for k, term in enumerate(self.terms_at(contexts).T):
            table = coefficients[..., k][..., self.move_at] * (self.move_at >= 0)
            logits = logits + table[..., source, :] * term[:, None]
        odds = rows * xp.exp(xp.maximum(logits - xp.max(logits, axis=-1, keepdims=True), -600))
        return odds / odds.sum(axis=-1, keepdims=True)

    @property
    def move_labels(self) -> list[str]:
        sources, targets = label_index(self.source_labels), label_index(self.space.to_labels)
        return [f"{sources[source]} → {targets[target]}" for source, target in self.moves]

    @cached_property
    def layout(self) -> dict[str, Any]:
        """What `kernels.log_normaliser` takes after the parameters."""
        n_sources, n_to = self.totals.shape
        indexes = {
            "own_row": self.own_row * n_to,
            "source": self.source,
            "bounds": np.searchsorted(self.moves[:, 0], np.arange(n_sources + 1)),
            "target": self.moves[:, 1],
        }
        numbers = {"terms": np.ascontiguousarray(self.terms), "totals": self.counts.totals}
        return (
            {name: index.astype(np.int32) for name, index in indexes.items()}
            | numbers
            | {"n_to": np.array([n_to], np.int32)}
        )
