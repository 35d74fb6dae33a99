"""The search for how much memory the data have, which picks the models to compare."""

from dataclasses import dataclass
from itertools import count, product

import numpy as np

from bayesmc.comparison.clocks import clock_models
from bayesmc.comparison.cycles import distant_lag
from bayesmc.comparison.noise import LEAST_DIFFERENCE
from bayesmc.comparison.options import Options
from bayesmc.comparison.trials import Trials
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import pluralise
from bayesmc.data.windows import PERIOD, POSITION, SEQUENCE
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
# Past this many positions, a row for each sequence would be too large to compare.
MAX_GROUPED_POSITIONS = 2 * 10**7
# Within these sizes a sampler takes seconds. Up to the first, MTD is shown even if it loses.
FEW_MTD_STATES, MAX_MTD_STATES, MAX_MTD_TERMS = 30, 200, 100_000
MAX_MTDG_STATES, MAX_MTDG_OBSERVATIONS = 8, 10**4
MAX_JPD_STATES = 20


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
    # The search only proposes models, and the comparison then weighs them.
    data = _unweighted(data)
    groupings, periods = _groupings(data), _periods(data)
    if isinstance(data, Sequences) and SEQUENCE in groupings:
        data = data.expanded()
    trials, deepest, limit = Trials(data, options), 0, ""
    with progress("Searching for memory", show=progressbar):
        best = _at_order(trials, MC(0), 0, groupings)
        for order in count(1):
            if order > best.order + LOOK_AHEAD or (limit := _limit(trials, order)):
                break
            deepest, best = order, _at_order(trials, best, order, groupings)
        cyclic = _with_cycle(trials, best, deepest)
        changing = _with_change(trials, cyclic, best.order, periods)
        leader = changing or cyclic
        models = [*_around(trials, changing or best, deepest, groupings), leader]
        clocked, clocks = clock_models(trials, best.order)
        for rival in clocked:
            leader = rival if trials.beats(rival, leader) else leader
    search = Search(deepest, groupings + periods + clocks, limit, leader.name)
    return list(dict.fromkeys(models + clocked)), search


def _unweighted(data: Sequences | Counts) -> Sequences | Counts:
    if isinstance(data, Sequences):
        return data if data.weights is None else data.replace(weights=None)
    return data.unweighted()


def _limit(trials: Trials, order: int) -> str:
    """Why `order` cannot be tried, if it cannot."""
    if isinstance(trials.data, Counts) and order not in trials.data.lags:
        return f"the counts do not hold lag {order}"
    if order > LONGEST_ORDER:
        return f"it tries at most {LONGEST_ORDER} lags"
    counts = trials.counts(MC(order).keys)
    if counts.n_obs < (FEWEST_OBSERVATIONS if order > 1 else 1):
        return f"order {order} would leave {pluralise(counts.n_obs, 'observation')} to score"
    if order > 1 and len(counts.count) > MAX_CELLS:
        return f"order {order} has over {MAX_CELLS:,} distinct transitions, and would be slow"
    return ""


def _suits_mtd(trials: Trials, order: int) -> bool:
    terms = order * len(trials.counts(MC(order).keys).count)
    return order > 1 and trials.data.space.n_to <= MAX_MTD_STATES and terms <= MAX_MTD_TERMS


def _at_order(trials: Trials, best: Model, order: int, groupings: tuple[str, ...]) -> Model:
    """`best`, unless a model of `order` predicts clearly better."""
    rivals: list[Model] = [MC(order)]
    if _suits_mtd(trials, order):
        rivals.append(MTD(order))
    rivals += [MC(order, by=grouping) for grouping in groupings]
    for rival in rivals:
        # Groups cost the most, and are not tried at an order that shows no sign of mattering.
        is_due = not rival.groups or order <= best.order + 1
        if is_due and trials.beats(rival, best):
            best = rival
    return best


def _with_cycle(trials: Trials, best: Model, deepest: int) -> Model:
    """`best`, unless a lag past the `deepest` order does clearly better, alone or added."""
    if isinstance(trials.data, Counts) or not (lag := distant_lag(trials.data, deepest)):
        return best
    for rival in (MC(lags=[lag], by=best.groups), best.replace(lags=[*best.lags, lag])):
        counts = trials.counts(rival.keys)
        is_feasible = counts.n_obs >= FEWEST_OBSERVATIONS and len(counts.count) <= MAX_CELLS
        if is_feasible and trials.beats(rival, best):
            best = rival
    return best


def _with_change(
    trials: Trials, best: Model, max_order: int, periods: tuple[str, ...]
) -> Model | None:
    """A model that changes over time, if one explains the memory of `best` or adds to it.

    A change that leaves no memory need only be as good. Any other must be clearly better.
    """
    changing: Model = MC(0)
    for order, period in product(range(max_order + 1), periods):
        rival = MC(order, by=period)
        if len(trials.counts(rival.keys).count) > MAX_CELLS:
            break
        if trials.beats(rival, changing):
            changing = rival
    if not changing.groups:
        return None
    if changing.order:
        return changing if trials.beats(changing, best) else None
    # The change is established, so the question is only whether the past says more than the period.
    return None if trials.beats(best, changing, in_hindsight=True) else changing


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
    has_positions = not (data.space.end or data.longest_hole or data.has_column(POSITION))
    if not has_positions or data.n_sequences < MANY_SEQUENCES:
        return False
    return bool(np.average(data.lengths == data.lengths.max(), weights=data.frequency) >= 0.5)


def _around(trials: Trials, best: Model, deepest: int, groupings: tuple[str, ...]) -> list[Model]:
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
        models += [MTD(order) for order in orders if _suits_mtd(trials, order)]
    if reach > 1 and n_states <= MAX_MTDG_STATES and n_obs <= MAX_MTDG_OBSERVATIONS:
        models.append(MTDg(2))
    if reach > 1 and n_states <= MAX_JPD_STATES:
        models.append(JPD(2))
    if best.groups:
        orders = list(range(max(0, best.order - 1), reach + 1))
        models += [MC(order, by=best.groups) for order in orders]
    if trials.counts(()).boundaries.n_sequences >= MANY_SEQUENCES and n_obs <= MAX_CELLS:
        models += [MC(best.order, by=grouping) for grouping in groupings]
    return [*models, best]
