"""The search for how much memory the data have, which picks the models to compare."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count, product

import numpy as np

from bayesmc.arrays import Floats, evenly_spaced
from bayesmc.comparison.cycles import distant_lag
from bayesmc.comparison.noise import LEAST_DIFFERENCE, is_clear_gain
from bayesmc.comparison.options import Options
from bayesmc.data.counts import Counts, counts_under
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import pluralise
from bayesmc.data.windows import PERIOD, POSITION, SEQUENCE, Key, ordered_keys, period_length
from bayesmc.inference.draws import Sampling
from bayesmc.models.base import Model
from bayesmc.models.jpd import JPD
from bayesmc.models.mc import MC
from bayesmc.models.mtd import MTD
from bayesmc.models.mtdg import MTDg
from bayesmc.progress import progress

# A lag may matter though shorter ones do not, so the search looks this far past its best.
LOOK_AHEAD = 4
# It stops before a second or further lag that leaves too few observations, or too large a table.
FEWEST_OBSERVATIONS, MAX_CELLS, LONGEST_ORDER = 30, 400_000, 30
# The comparison goes one lag past the best, if that keeps this share of its observations.
KEPT_BY_LAST_LAG = 0.8
# From this many sequences on, the comparison shows grouped models even if they lose.
MANY_SEQUENCES = 10
# A change over time is sought by cutting long sequences into these numbers of periods.
N_PERIODS, SHORTEST_PERIOD = (8, 32), 25
# Whether sequences differ is first asked of about this many positions, and of at least this many
# sequences. Past the last limit a row for each sequence would be too large to compare.
_ASKED_POSITIONS, _ASKED_SEQUENCES, MAX_GROUPED_POSITIONS = 200_000, 1000, 2 * 10**7
# Within these sizes a sampler takes seconds. Up to the first, MTD is shown even if it loses.
FEW_MTD_STATES, MAX_MTD_STATES, MAX_MTD_TERMS = 30, 200, 100_000
MAX_MTDG_STATES, MAX_MTDG_OBSERVATIONS = 8, 10**4
MAX_JPD_STATES = 20
# So short a run gives MTD's LOO well enough to choose what to compare.
_BRIEF = Sampling(draws=50, tune=50, chains=2, seed=0, progressbar=False)


@dataclass(frozen=True)
class Search:
    """The highest order and the groupings that were tried, and any limit that barred a higher."""

    deepest: int
    groupings: tuple[str, ...]
    limit: str
    leader: str = ""  # the model that it ended with


def choose_models(
    data: Sequences | Counts, options: Options, progressbar: bool
) -> tuple[list[Model], Search]:
    """The models worth comparing, and how far the search for them went.

    At each order, every candidate takes on the best model so far, on the positions that both can
    score. So a long lag costs observations only if it earns its place.
    """
    trials, deepest, limit = Trials(data, options), 0, ""
    with progress("Searching for memory", show=progressbar):
        best = trials.winner(MC(0), 0)
        for order in count(1):
            if order > best.order + LOOK_AHEAD or (limit := trials.limit(order)):
                break
            deepest, best = order, trials.winner(best, order)
        cyclic = trials.with_cycle(best, deepest)
        leader = trials.allowing_for_change(best, cyclic)
    models = [*_around(best if leader is cyclic else leader, deepest, trials), leader]
    return list(dict.fromkeys(models)), Search(
        deepest, trials.groupings + trials.periods, limit, leader.name
    )


class Trials:
    """LOO between two models at a time, with the counts and the scores kept for the next pair."""

    def __init__(self, data: Sequences | Counts, options: Options) -> None:
        self.groupings, self.periods, self.options = _groupings(data), _periods(data), options
        self.data = (
            data.expanded() if isinstance(data, Sequences) and SEQUENCE in self.groupings else data
        )
        self._counts: dict[tuple[bool, tuple[Key, ...]], Counts] = {}
        self._scores: dict[tuple[Model, bool], Floats] = {}

    def counts(self, keys: tuple[Key, ...], data: Sequences | Counts | None = None) -> Counts:
        data = self.data if data is None else data
        if (key := (data is self.data, keys)) not in self._counts:
            self._counts[key] = counts_under(data, keys, self.options.condition_on)
        return self._counts[key]

    @cached_property
    def _sample(self) -> Sequences | Counts:
        """Evenly spaced sequences."""
        if isinstance(data := self.data, Counts):
            return data
        size = max(_ASKED_SEQUENCES, _ASKED_POSITIONS * len(data) // len(data.codes))
        return data if size >= len(data) else data.take(evenly_spaced(len(data), size))

    def limit(self, order: int) -> str:
        """Why `order` cannot be tried, if it cannot."""
        if isinstance(self.data, Counts) and order not in self.data.lags:
            return f"the counts do not hold lag {order}"
        if order > LONGEST_ORDER:
            return f"it tries at most {LONGEST_ORDER} lags"
        counts = self.counts(MC(order).keys)
        if counts.n_obs < (FEWEST_OBSERVATIONS if order > 1 else 1):
            return f"order {order} would leave {pluralise(counts.n_obs, 'observation')} to score"
        if order > 1 and len(counts.count) > MAX_CELLS:
            return f"order {order} has over {MAX_CELLS:,} distinct transitions, and would be slow"
        return ""

    def suits_mtd(self, order: int) -> bool:
        terms = order * len(self.counts(MC(order).keys).count)
        return order > 1 and self.data.space.n_to <= MAX_MTD_STATES and terms <= MAX_MTD_TERMS

    def winner(self, best: Model, order: int) -> Model:
        """`best`, unless a model of `order` predicts clearly better."""
        rivals: list[Model] = [MC(order)]
        if self.suits_mtd(order):
            rivals.append(MTD(order))
        rivals += [MC(order, by=grouping) for grouping in self.groupings]
        for rival in rivals:
            # Groups cost the most, and are not tried at an order that shows no sign of mattering.
            is_due = not rival.groups or order <= best.order + 1
            if rival != best and is_due and self._beats(rival, best):
                best = rival
        return best

    def with_cycle(self, best: Model, deepest: int) -> Model:
        """`best`, unless a lag past the `deepest` order does clearly better, alone or added."""
        if isinstance(self.data, Counts) or not (lag := distant_lag(self.data, deepest)):
            return best
        both = [*best.lags, lag]
        for rival in (MC(lags=[lag], by=best.groups), best.replace(lags=both)):
            counts = self.counts(rival.keys)
            is_feasible = counts.n_obs >= FEWEST_OBSERVATIONS and len(counts.count) <= MAX_CELLS
            if is_feasible and rival != best and self._beats(rival, best):
                best = rival
        return best

    def allowing_for_change(self, steady: Model, best: Model) -> Model:
        """`best`, unless a change over time explains the memory of `steady` or adds to it.

        A change that leaves no memory need only be as good. Any other must be clearly better.
        """
        changing: Model = MC(0)
        for order, period in product(range(steady.order + 1), self.periods):
            if len(self.counts((rival := MC(order, by=period)).keys).count) > MAX_CELLS:
                break
            if self._beats(rival, changing):
                changing = rival
        if not changing.groups:
            return best
        is_chosen = (
            self._beats(changing, best) if changing.order else not self._beats(best, changing)
        )
        return changing if is_chosen else best

    def _beats(self, rival: Model, best: Model) -> bool:
        keys = ordered_keys([*rival.keys, *best.keys])
        # A row for each sequence is costly, so a part of large data settles the clear cases.
        for data in dict.fromkeys([self._sample, self.data] if SEQUENCE in keys else [self.data]):
            if not (counts := self.counts(keys, data)).n_obs:
                continue
            gains = self._loo(rival, counts, data) - self._loo(best, counts, data)
            sequences = data if isinstance(data, Sequences) else None
            if is_clear_gain(np.sign(counts.count @ gains) * gains, counts, sequences):
                return bool(counts.count @ gains > 0)
        return False

    def elpd(self, model: Model) -> float:
        counts = self.counts(model.keys)
        return float(counts.count @ self._loo(model, counts, self.data))

    def _loo(self, model: Model, scored: Counts, data: Sequences | Counts) -> Floats:
        """The LOO term of each cell of `scored` [cell], from a fit to all that can be scored."""
        counts = self.counts(model.keys, data)
        if (key := (model, data is self.data)) not in self._scores:
            self._scores[key] = _scores(self.options.with_prior(model), counts)
        rows = counts.find(scored.contexts[:, [scored.keys.index(key) for key in model.keys]])
        return self._scores[key][counts.find_cells(rows[scored.row], scored.target)]


def _scores(model: Model, counts: Counts) -> Floats:
    """The log probability of each cell of `counts` when it is left out [cell]."""
    estimator = model.estimator(counts).scaled()
    sampler = "exact" if "exact" in estimator.sample_methods else "gibbs"
    terms = estimator.predictor(estimator.draw(sampler, _BRIEF)).pointwise.loo
    if not any(map(period_length, model.keys)):
        return terms
    # LOO sees the rest of a period, which a forecast cannot, and so would take any passing spell
    # for a change. The evidence predicts each step from those before it in its period.
    return terms + (estimator.log_evidence() - counts.count @ terms) / counts.n_obs


def _groupings(data: Sequences | Counts) -> tuple[str, ...]:
    """What may pass for memory: sequences that differ, and a change along them."""
    if isinstance(data, Counts):
        return tuple(key for key in (SEQUENCE, POSITION) if key in data.keys)
    is_small = data.state_counts.sum() <= MAX_GROUPED_POSITIONS
    found = (SEQUENCE,) if data.n_sequences > 1 and is_small else ()
    return (*found, POSITION) if _is_panel(data) else found


def _periods(data: Sequences | Counts) -> tuple[str, ...]:
    if isinstance(data, Counts) or data.space.end or data.n_sequences >= MANY_SEQUENCES:
        return ()
    lengths = [-(-int(data.lengths.max()) // n_periods) for n_periods in N_PERIODS]
    return tuple(f"{PERIOD}({length})" for length in lengths if length >= SHORTEST_PERIOD)


def _is_panel(data: Sequences) -> bool:
    """Whether many sequences are followed for one span, and at least half of them to its end."""
    if data.space.end or data.n_sequences < MANY_SEQUENCES:
        return False
    return bool(np.average(data.lengths == data.lengths.max(), weights=data.frequency) >= 0.5)


def _around(best: Model, deepest: int, trials: Trials) -> list[Model]:
    """`best`, the models that are simpler than it or as simple, and those one lag longer."""
    n_obs, n_states = trials.counts(MC(best.order).keys).n_obs, trials.data.space.n_to
    reach = min(best.order + 1, deepest)
    is_costly = trials.counts(MC(reach).keys).n_obs < KEPT_BY_LAST_LAG * n_obs
    # Nothing can clearly beat a model that is next to certain of every step.
    if best.order and (is_costly or trials.elpd(best) > -LEAST_DIFFERENCE):
        reach = best.order
    models: list[Model] = [MC(order) for order in range(reach + 1)]
    if n_states <= FEW_MTD_STATES:
        orders = sorted({2, 3, best.order} & set(range(reach + 1)))
        models += [MTD(order) for order in orders if trials.suits_mtd(order)]
    if reach > 1 and n_states <= MAX_MTDG_STATES and n_obs <= MAX_MTDG_OBSERVATIONS:
        models.append(MTDg(2))
    if reach > 1 and n_states <= MAX_JPD_STATES:
        models.append(JPD(2))
    if best.groups:
        orders = list(range(max(0, best.order - 1), reach + 1))
        models += [MC(order, by=best.groups) for order in orders]
    if trials.counts(()).boundaries.n_sequences >= MANY_SEQUENCES and n_obs <= MAX_CELLS:
        models += [MC(best.order, by=grouping) for grouping in trials.groupings]
    return [*models, best]
