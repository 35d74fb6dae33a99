"""The models that `compare` tries when it is given none."""

from math import log
from typing import TypeGuard

from bayesmc.comparison.table import ENOUGH_SEQUENCES
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import POSITION
from bayesmc.models.backoff import Backoff
from bayesmc.models.base import Model
from bayesmc.models.jpd import JPD
from bayesmc.models.mc import MC
from bayesmc.models.mtd import MTD
from bayesmc.models.mtdg import MTDg

LONGEST_ORDER = 8
# A full table is filled by this many observations a context, and is quick up to this many cells.
OBSERVATIONS_PER_CONTEXT, MAX_MC_CELLS = 10, 70_000
# Within these sizes a sampler takes seconds, and far past them minutes.
MAX_MTD_STATES, MAX_MTD_CONTEXTS = 30, 10**4
MAX_MTDG_STATES, MAX_MTDG_OBSERVATIONS = 8, 10**4
MAX_JPD_STATES = 20
MAX_BACKOFF_OBSERVATIONS, MAX_BACKOFF_CELLS = 10**6, 8000
MAX_POOLED_CELLS = 10**4
# Backoff needs no full table, so it looks at least this far.
BACKOFF_ORDER = 4
# The share of the observations that a second lag must keep, and that further ones must.
KEPT_BY_SECOND_LAG, KEPT_BY_MORE_LAGS = 0.5, 0.8


def suitable_models(data: Sequences | Counts) -> list[Model]:
    """Models that these data can support, and that run quickly at their size."""
    m = max(2, data.space.n_to)
    n = data.n_obs if isinstance(data, Counts) else Counts(data, 1).n_obs
    # One lag past what a full table could fill.
    filled = min(int(log(1 + n / OBSERVATIONS_PER_CONTEXT, m)) + 1, int(log(MAX_MC_CELLS, m)) - 1)
    filled = min(LONGEST_ORDER, max(2, filled))
    suits_backoff = n <= MAX_BACKOFF_OBSERVATIONS
    longest = _affordable(data, n, max(filled, BACKOFF_ORDER) if suits_backoff else filled)
    if not longest:
        return [MC(0)]
    reach = min(filled, longest)
    models: list[Model] = [MC(k) for k in range(reach + 1) if k <= 1 or m**k <= n]
    if reach > 1:
        if m <= MAX_MTD_STATES:
            models += [MTD(k) for k in range(2, min(3, reach) + 1) if m**k <= MAX_MTD_CONTEXTS]
        if m <= MAX_MTDG_STATES and n <= MAX_MTDG_OBSERVATIONS:
            models.append(MTDg(2))
        if m <= MAX_JPD_STATES:
            models.append(JPD(2))
    depth = longest if suits_backoff else 1
    while depth > 1 and len(MC(depth).count(data).count) > MAX_BACKOFF_CELLS:
        depth -= 1
    if depth > 1:
        models.append(Backoff(depth))
    if depth == 1 or depth < reach:
        models.append(MC(reach, concentration="learn"))
    if _is_panel(data) and int(data.lengths[0]) * m * m <= MAX_POOLED_CELLS:
        models.append(MC(1, by=POSITION, pooling="partial"))
    return models


def _is_panel(data: Sequences | Counts) -> TypeGuard[Sequences]:
    """Whether there are many sequences, all of one length, with more than one step each."""
    if isinstance(data, Counts) or data.n_sequences < ENOUGH_SEQUENCES:
        return False
    return data.lengths.min() == data.lengths.max() > 2 + data.space.start + data.space.end


def _affordable(data: Sequences | Counts, n: int, most: int) -> int:
    """The longest order up to `most` that keeps enough of the `n` observations of order 1."""
    if isinstance(data, Counts):
        return min(most, sum(lag == place + 1 for place, lag in enumerate(data.lags)))
    order = min(1, n)
    while 0 < order < most:
        kept = KEPT_BY_SECOND_LAG if order == 1 else KEPT_BY_MORE_LAGS
        if Counts(data, order + 1).n_obs < kept * n:
            break
        order += 1
    return order
