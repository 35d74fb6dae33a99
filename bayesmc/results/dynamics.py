"""A fit or a posterior as the batch of next-state functions that a chain runs on."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmc.arrays import (
    ALL,
    BLOCK,
    Bools,
    DrawIndex,
    Floats,
    Ints,
    blocks,
    normalised,
    ranges,
)
from bayesmc.chain.dynamics import Dynamics, Schedule
from bayesmc.chain.evidence import Evidence
from bayesmc.chain.group_chain import GroupChain
from bayesmc.data.counts import Counts, sequences_like
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import MISSING, label_index, listing
from bayesmc.data.windows import (
    DURATION,
    PERIOD,
    POSITION,
    SEQUENCE,
    Windows,
    column_of,
    is_read_at_start,
    opening_length,
    period_length,
)
from bayesmc.errors import InputError, whole_number
from bayesmc.results.finishing import Finishing
from bayesmc.results.groups import check_fitted, dated, fitted_codes, levels_for
from bayesmc.results.kinds import opening_shares
from bayesmc.results.openings import Openings
from bayesmc.results.overlap import fitted_lengths
from bayesmc.results.predictor import VANISHING, Predictor

COMPONENT = "component"
# An optimiser leaves a step that it would rule out with an expected count well below this.
NEGLIGIBLE = 1e-3
FEWEST_VISITS = 10  # so that no probability above 1e-4 is taken for such a leftover

# Gives the rows of a predictor after some contexts.
type RowsOf = Callable[[Predictor, Ints], Floats]


class FittedDynamics(Dynamics):
    """The rows of a predictor, and what its `data` can and cannot say about a long run."""

    # Of a mixture: any one component that stands alone, and how it tilts the first state's law.
    component: int | None = None
    factors: Floats | float = 1.0

    def __init__(self, predictor: Predictor, data: Sequences | None = None) -> None:
        self.predictor, self.data, model = predictor, data, predictor.model
        self.space, self.lags, self.groupings = predictor.space, model.lags, model.groupings
        self.shape, self.weights = predictor.shape, predictor.component_weights
        self.n_hidden, levels = max(1, model.hidden_states), predictor.counts.levels
        if isinstance(levels.get(POSITION), range):
            self.position = self.groupings.index(POSITION)
            self.n_positions = len(levels[POSITION]) if POSITION in model.groups else None
        if isinstance(levels.get(DURATION), range):
            self.duration = self.groupings.index(DURATION)
            self.longest_duration = predictor.longest_duration or len(levels[DURATION]) - 1
        self.usual_length = int(predictor.counts.boundaries.length_range[1]) or self.usual_length
        self.numbers = np.arange(predictor.size)  # of the draws that are in use
        self.is_mid_sequence = self.has_unseen_steps = self.has_exact_zeros = False
        self.is_steady = self.has_drawn_openings = False
        self.finishing = Finishing(predictor)
        self.openings = Openings(predictor.counts, model.groups)
        # Unless they are named, the period is the latest and the sequence is a new one.
        self.default_groups = {n: len(levels[n]) - 1 for n in filter(period_length, self.groupings)}
        if SEQUENCE in self.groupings and predictor.covers_new(SEQUENCE):
            self.default_groups |= {SEQUENCE: -1}
        if predictor.moves is not None:
            self.moves = np.ones((len(self.space),) * 2, dtype=bool)
            sources = self.space.encode(self.space.from_labels)
            self.moves[sources, : self.space.n_to] = predictor.moves

    def chain_for(self, groups: Mapping[str, Any]) -> GroupChain:
        """The chain in the groups with these labels."""
        if COMPONENT in groups and self.predictor.model.unit == SEQUENCE:
            rest = {name: label for name, label in groups.items() if name != COMPONENT}
            chain = self._of_component(groups[COMPONENT]).chain_for(rest)
            # Covariates choose among the components, and so are not needed for one.
            unknown = dict.fromkeys(self.groupings[len(self.predictor.model.groups) :], -1)
            return replace(chain, groups={**unknown, **chain.groups})
        labels, time = dated(self.predictor, groups)
        codes = fitted_codes(self.predictor, labels)
        paths = {name: path for name, path in codes.items() if np.ndim(path)}
        for name, path in paths.items():
            if not len(path) or self.groupings.index(name) in (self.position, self.duration):
                raise InputError(f"{column_of(name)}= takes one value here, not this list.")
            codes[name] = int(path[0])
        if codes.get(POSITION, 0) < 0:
            positions = listing(self.predictor.counts.levels[POSITION])
            raise InputError(f"That position was not fitted; choose among {positions}.")
        return GroupChain(self, codes, time, paths)

    def _of_component(self, number: Any) -> Self:
        n_components = self.predictor.component_weights.shape[1]
        if whole_number(COMPONENT, number) >= n_components:
            raise InputError(f"The components are numbered from 0 to {n_components - 1}.")
        factors = opening_shares(self.predictor, self.data)[number]
        return self._with(component=number, weights=np.ones((self.size, 1)), factors=factors)

    def is_read_at_start(self, grouping: str) -> bool:
        return is_read_at_start(grouping, self.predictor.counts.calendar)

    def transition_probs(self, contexts: Ints, draws: DrawIndex, component: int) -> Floats:
        numbers, component = self.numbers[draws], component or self.component or 0
        rows = self.answer(lambda p, c: p.transition_probs(c, numbers, component), contexts)
        if self.has_exact_zeros:
            return normalised(rows * ~self._leftovers(contexts, rows[0]))
        return self._lifted(rows, contexts) if self.has_unseen_steps else rows

    def weights_in(self, groups: Ints) -> Floats:
        if self.n_components == 1:
            return super().weights_in(groups)
        return self.predictor.weights_in(groups, self.numbers)

    def hidden_initial(self, draws: DrawIndex) -> Floats:
        laws = self.predictor.hidden_initial[self.numbers[draws]]
        n_sequences = max(FEWEST_VISITS, self.predictor.counts.boundaries.n_sequences)
        return (
            normalised(laws * (laws * n_sequences >= NEGLIGIBLE)) if self.has_exact_zeros else laws
        )

    def hidden_moves(self, groups: Ints, draws: DrawIndex) -> Floats:
        moves = self.predictor.hidden_moves(groups, self.numbers[draws])
        if not self.has_exact_zeros:
            return moves
        return normalised(
            moves * (moves * self._hidden_visits.clip(FEWEST_VISITS)[:, None] >= NEGLIGIBLE)
        )

    def hidden_shares(self) -> Floats:
        return normalised(self.predictor.hidden_counts.sum(axis=1).T + VANISHING)

    @property
    def _hidden_visits(self) -> Floats:
        return self.predictor.hidden_counts.sum(axis=(1, 2))

    def answer(
        self, rows_of: RowsOf, contexts: Ints, lags: tuple[int, ...] | None = None
    ) -> Floats:
        """The rows [..., n, to_state] after `contexts` [n, key], which may hold only some `lags`.

        An unknown group has the pooled rows, and a state that the data show to absorb does so.
        """
        lags, n_groups = self.lags if lags is None else lags, len(self.groupings)
        own = self.predictor.shorter(lags)
        rows, unknown = rows_of(own, contexts), (contexts[:, :n_groups] < 0).any(axis=1)
        if self.predictor.model.is_latent and lags == self.lags:
            # Covariates, which come last, change no row.
            unknown = (contexts[:, : len(self.predictor.model.groups)] < 0).any(axis=1)
        if unknown.any() and not (own.pools_groups and (own.learns_prior or lags == self.lags)):
            pooled = self.predictor.shorter(lags, pooled=True)
            rows[..., unknown, :] = rows_of(pooled, contexts[unknown, n_groups:])
        is_held = 1 in lags and not self.has_unseen_steps
        return self.predictor.held(rows, contexts) if is_held else rows

    def _lifted(self, rows: Floats, contexts: Ints) -> Floats:
        """`rows` [draw, n, to_state], with 0 at the structural zeros and nowhere else."""
        allowed = 1 if self.moves is None else self.moves[contexts[:, -1], : self.space.n_to]
        return np.maximum(rows, VANISHING) * allowed

    def _leftovers(self, contexts: Ints, rows: Floats) -> Bools:
        """Which of an estimate's `rows` [n, to_state] stand for 0."""
        predictor, contexts = self.predictor.without_covariates(contexts)
        counts = predictor.context_counts
        places = counts.find(contexts)
        if predictor.lag_terms(slice(1)) is None:
            visits = counts.totals[places] * (places >= 0)
        else:
            # A row is put together from those of its states, whether or not it was seen.
            visits = counts.boundaries.totals[contexts].min(axis=1)
        negligible = rows * visits.clip(FEWEST_VISITS)[:, None] < NEGLIGIBLE
        # A step that the data make belongs to some component, but need not belong to each.
        is_shared = self.has_latent or self.component is not None
        return negligible if is_shared else negligible & (counts.dense(places) == 0)

    def opening(self, prefixes: Ints, draws: DrawIndex) -> Floats:
        groups, states = np.split(prefixes, [len(self.groupings)], axis=1)
        lags = tuple(lag for lag in self.lags if lag <= states.shape[1])
        contexts = np.hstack([groups, states[:, [-lag for lag in lags[::-1]]]])
        if not self.is_mid_sequence:
            law = self._first_steps(groups, states, contexts[:, len(self.groupings) :], lags)
            is_drawn = self.has_drawn_openings and not states.shape[1]
            return self._drawn(law, groups, draws) if is_drawn else law[None]
        if not self.shape:
            return self.answer(mean_rows, contexts, lags)[None]
        return self.answer(lambda p, c: p.transition_probs(c, self.numbers[draws]), contexts, lags)

    def _first_steps(
        self, groups: Ints, states: Ints, lagged: Ints, lags: tuple[int, ...]
    ) -> Floats:
        """P(next) [n, to_state] after the first `states` of a sequence, as the data open."""
        predictor = self.predictor
        if lags and predictor.estimator.has_default_prior:
            # An opening that was never seen goes on as its states do elsewhere.
            spread = predictor.shorter(lags, pooled=True).mean_probs(lagged)
        else:
            totals = predictor.counts.boundaries.totals[: self.space.n_to]
            spread = np.tile(normalised(totals), (len(states), 1))
        law = self.openings.next_state(groups, states, spread)
        if not states.shape[1]:
            return normalised(law * predictor.opening_factors(groups)[0] * self.factors)
        if self.moves is not None:
            law = law * self.moves[states[:, -1], : self.space.n_to]
            # The allowed moves may all lead to states that were never seen.
            law = normalised(np.where(law.any(1, keepdims=True), law, self._lifted(law, states)))
        return self._lifted(law, states) if self.has_unseen_steps else predictor.held(law, states)

    def _drawn(self, law: Floats, groups: Ints, draws: DrawIndex) -> Floats:
        """Draws [draw, n, to_state] about the `law` of the first state, as sure as its data are."""
        from bayesmc.inference.dirichlet import dirichlet

        n = self.openings.n_behind(groups) * self.predictor.opening_factors(groups)[1]
        return dirichlet(
            law * n[:, None], groups, self.numbers[draws], self.predictor.draws.seed + 2
        )

    def with_drawn_openings(self) -> Self:
        """The same, where each draw of a posterior has its own law of the first state."""
        return self._with(has_drawn_openings=bool(self.shape))

    def _with(self, **changes: Any) -> Self:
        made = copy(self)
        vars(made).update(changes)
        return made

    def mid_sequence(self) -> Dynamics:
        return self._with(is_mid_sequence=True)

    def as_scored(self) -> Self:
        """The same, where the opening holds every position that the likelihood conditions on."""
        return self._with(n_unscored=self.predictor.counts.condition_on + self.space.start)

    def steady(self) -> Dynamics:
        return self._with(is_steady=True)

    def for_histories(self, histories: Sequences) -> tuple[Self, Ints]:
        """The same, for new sequences that have had these `histories`; and the code of each."""
        predictor, codes = self.predictor.given_histories(histories)
        return self._with(predictor=predictor), codes

    def with_exact_zeros(self) -> Dynamics:
        return self._with(has_exact_zeros=self.predictor.has_leftovers)

    def with_unseen_steps(self) -> Dynamics:
        return self._with(has_unseen_steps=True)

    def only(self, draws: DrawIndex) -> Self:
        numbers = self.numbers[draws]
        shape = (1, len(numbers)) if self.shape else ()
        return self._with(shape=shape, numbers=numbers, weights=self.weights[draws])

    def mean(self) -> Dynamics:
        return _Mean(self) if self.shape else self

    def lag_terms(self, draws: DrawIndex) -> tuple[str, Floats] | None:
        if self.predictor.estimator.moves_once_absorbed:  # No sum or product of lags holds a state.
            return None
        return self.predictor.lag_terms(self.numbers[draws])

    def log_visits(self, evidence: Evidence) -> Floats:
        """A history that need not open its sequence first says who is in its oldest context."""
        if self.space.start or not (self.is_mid_sequence and self.order and self.n_components > 1):
            return super().log_visits(evidence)
        after, lasts = evidence.offsets[:-1] + self.order, evidence.offsets[1:] - 1
        states = evidence.codes.take(after[:, None] - self.lags[::-1], mode="clip")
        states[evidence.lengths < self.order] = -1
        return self.predictor.log_visits(
            np.hstack([evidence.groups[np.minimum(after, lasts)], states])
        )

    def schedule(self, groups: Mapping[str, int], time: int | None) -> Schedule:
        predictor, calendar = self.predictor, self.predictor.counts.calendar
        running = [] if self.is_steady else list(filter(calendar.runs, self.groupings))
        if not running:
            return super().schedule(groups, time)
        if time is None:
            labels = {
                name: predictor.levels(name)[groups[name]]
                for name in running
                if groups.get(name, -1) >= 0
            }
            time = calendar.time_when(labels) if labels else calendar.first

        def codes_at(steps: Ints) -> dict[str, Ints]:
            found = calendar.fields_after(time, steps)
            return {n: predictor.codes(n, pd.Index(found[n.casefold()])) for n in running}

        return codes_at

    def group_codes(self, data: Sequences, grouping: str, fitted: bool) -> Ints:
        if grouping == POSITION and self.position is not None:
            return super().group_codes(data, grouping, fitted)
        if period_length(grouping):
            positions, latest = (
                super().group_codes(data, grouping, fitted),
                self.default_groups[grouping],
            )
            periods = (positions // period_length(grouping)).clip(max=latest)
            return (
                periods
                if fitted or self.fitted_lengths(data).all()
                else np.full_like(periods, latest)
            )
        if grouping == SEQUENCE and data.frequency is not None:
            # A sequence with a frequency was fitted as its copies, and the first stands for all.
            copies = data.expanded()
            firsts = copies.offsets[np.cumsum(data.frequency) - data.frequency]
            return self.group_codes(copies, grouping, fitted)[ranges(firsts, data.lengths)]
        # A column crosses a gap as it did in the fit.
        keys = (grouping, *filter(opening_length, self.predictor.model.keys))
        windows = Windows(sequences_like(data, self.predictor.counts), keys)
        levels = levels_for(self.predictor, windows.levels, data, fitted)[grouping]
        new_codes = label_index(levels).get_indexer(label_index(windows.levels[grouping]))
        own_codes = np.concatenate([block.columns[0] for block in windows.blocks()])
        # A held-out part may hold whole groups, and every model must be scored on all of it.
        if not fitted:
            used = np.unique(own_codes[own_codes >= 0])
            new = label_index(windows.levels[grouping])[used[new_codes[used] < 0]]
            check_fitted(self.predictor, grouping, new)
        return np.append(new_codes, MISSING)[own_codes]

    def with_latest_period(self, data: Any, groups: Mapping[str, Any]) -> dict[str, Any]:
        """`groups` for `data`. Any but the fitted sequences come later, in the latest period."""
        periods = list(filter(period_length, self.groupings))
        if not periods or isinstance(data, Counts):
            return dict(groups)
        if self.fitted_lengths(sequences_like(data, self.predictor.counts)).all():
            return dict(groups)
        return {PERIOD: self.default_groups[periods[0]], **groups}

    def prior_share(self, contexts: Ints) -> Floats:
        return self.predictor.prior_share(contexts)

    def never_left(self, groups: Ints) -> Bools:
        counts = self.predictor.estimator.successions
        if not (n_lags := len(counts.lags)):
            return super().never_left(groups)
        cells = counts.cells
        if not (self.predictor.learns_prior or self.predictor.pools_groups):
            for name, code in zip(self.predictor.model.groups, groups, strict=False):
                cells = cells[cells[:, counts.keys.index(name)] == code]
        left = np.zeros(len(self.space), dtype=bool)
        lags, columns = (*counts.lags[::-1], 0), cells.T[-n_lags - 1 :]
        for k in range(n_lags):
            if lags[k] - lags[k + 1] == 1:
                left[columns[k][columns[k] != columns[k + 1]]] = True
        if counts.lags[0] > 1:
            left[columns[-2]] = True
        return ~left

    def check_endings(self, targets: Bools, is_ever: bool = False) -> None:
        (self.finishing.check_ever if is_ever else self.finishing.check_long_run)(targets)

    def check_steps(self, latest: Ints, steps: int) -> None:
        if not self.is_steady:
            self.finishing.check_steps(latest, steps)

    def fitted_lengths(self, data: Sequences) -> Ints:
        return fitted_lengths(data, self.data, self.predictor.counts)


def mean_rows(predictor: Predictor, contexts: Ints) -> Floats:
    return predictor.mean_probs(contexts)


class _Mean(Dynamics):
    """The mean rows of a posterior."""

    def __init__(self, draws: FittedDynamics) -> None:
        self.draws = draws
        self.space, self.lags, self.groupings = draws.space, draws.lags, draws.groupings
        self.n_positions, self.moves = draws.n_positions, draws.moves
        self.default_groups, self.position = draws.default_groups, draws.position
        self.duration, self.longest_duration = draws.duration, draws.longest_duration
        self.weights, self.n_hidden = draws.weights.mean(axis=0, keepdims=True), draws.n_hidden

    def transition_probs(self, contexts: Ints, draws: DrawIndex, component: int) -> Floats:
        if not self.has_latent and self.draws.component is None:
            return self.draws.answer(mean_rows, contexts)[None]
        parts = blocks(self.draws.size, len(contexts) * self.space.n_to, 4 * BLOCK)
        total = sum(
            self.draws.transition_probs(contexts, part, component).sum(axis=0) for part in parts
        )
        return np.asarray(total)[None] / self.draws.size

    def opening(self, prefixes: Ints, draws: DrawIndex) -> Floats:
        return self.draws.opening(prefixes, ALL).mean(axis=0, keepdims=True)

    def hidden_initial(self, draws: DrawIndex) -> Floats:
        return self.draws.hidden_initial(ALL).mean(axis=0, keepdims=True)

    def hidden_moves(self, groups: Ints, draws: DrawIndex) -> Floats:
        parts = blocks(self.draws.size, len(groups) * self.n_hidden**2, 4 * BLOCK)
        total = sum(self.draws.hidden_moves(groups, part).sum(axis=0) for part in parts)
        return np.asarray(total)[None] / self.draws.size

    def weights_in(self, groups: Ints) -> Floats:
        return self.draws.weights_in(groups).mean(axis=0, keepdims=True)
