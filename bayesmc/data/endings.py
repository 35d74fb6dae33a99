"""What the ends of sequences say: which states absorb, and whether sequences finish."""

from typing import NamedTuple

import numpy as np

from bayesmc.arrays import Bools, Floats
from bayesmc.data.boundaries import BoundaryCounts
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import Windows

# A state absorbs if none leaves it, though this many sequences reach it, and at the pace of the
# other states this many would have left.
FEWEST_ABSORBED, FEWEST_DEPARTURES = 10, 3
# Sequences plainly finish in a state if this many stop there, on most visits, and this many times
# as readily as elsewhere; and such states hold this share of all endings.
FEWEST_ENDINGS, ENDING_RATIO, ENDING_SHARE = 3, 3, 0.25


class Exits(NamedTuple):
    """How many visits to each state [state] are known to go on in each way."""

    stays: Floats
    departures: Floats
    endings: Floats


def exits(counts: Counts) -> Exits:
    """From the scored steps, which need lag 1, and those of the openings."""
    boundaries, space = counts.boundaries, counts.space
    openings = boundaries.openings
    source = np.append(counts.contexts[counts.row, -1], openings[:, :-1])
    target = np.append(counts.target, openings[:, 1:])
    n_steps = max(0, openings.shape[1] - 1)
    weight = np.append(counts.count, boundaries.opening_counts.repeat(n_steps))
    is_own = (source >= 0) & (source < len(space.own)) & (target >= 0)

    def total(chosen: Bools) -> Floats:
        return np.bincount(source[is_own & chosen], weight[is_own & chosen], len(space)) * 1.0

    stays, ends = source == target, target == len(space.own)
    endings = total(ends) if space.end else boundaries.endings * 1.0
    return Exits(total(stays), total(~stays & ~ends), endings)


def absorbing_states(counts: Counts) -> Bools:
    """The states [state] that many sequences reach and none leaves."""
    totals = counts.boundaries.totals
    if 1 not in counts.lags or counts.boundaries.n_sequences < FEWEST_ABSORBED:
        return np.zeros(len(totals), dtype=bool)
    stays, departures, endings = exits(counts)
    kept = departures == 0
    pace = departures.sum() / max(1, (stays + departures)[~kept].sum())
    # A visit that is not scored may hide a departure, unless the state is seen to last.
    is_known = (stays + endings >= totals) | (stays >= FEWEST_ABSORBED)
    return kept & is_known & (endings >= FEWEST_ABSORBED) & (pace * totals >= FEWEST_DEPARTURES)


def moves_once_absorbed(counts: Counts) -> dict[int, Bools]:
    """What may follow [to_state] each absorbing state: itself, and with markers the end."""
    space, states = counts.space, np.flatnonzero(absorbing_states(counts))
    if not len(states):
        return {}
    moves = np.tile(np.arange(space.n_to) == len(space.own), (len(states), 1))
    moves[np.arange(len(states)), states] = not space.end or exits(counts).stays[states] > 0
    return dict(zip(states.tolist(), moves, strict=True))


def final_states(boundaries: BoundaryCounts, absorbing: Bools) -> Bools:
    """The states [state], `absorbing` ones aside, in which the sequences plainly finish."""
    endings, totals = boundaries.endings, boundaries.totals
    likely = (endings >= FEWEST_ENDINGS) & (2 * endings > totals)
    elsewhere = endings[~likely].sum() / max(1, totals[~likely].sum())
    final = likely & ~absorbing & (endings > ENDING_RATIO * elsewhere * totals)
    return final & boundaries.may_finish & (endings[final].sum() >= ENDING_SHARE * endings.sum())


def with_chosen_markers(data: Sequences, start: bool | None, end: bool | None) -> Sequences:
    """`data` with the markers asked for. Without `end`, with both if they plainly finish."""
    if end is not None or data.n_sequences < FEWEST_ENDINGS or not len(data.codes):
        return data.replace(is_cut_off=end is False).with_markers(start=bool(start), end=bool(end))
    boundaries = BoundaryCounts.count(Windows(data, ()))
    final = final_states(boundaries, np.zeros(len(data.space), dtype=bool))
    if final.any():  # Only then is it worth a pass over the data.
        final = final_states(boundaries, absorbing_states(Counts(data, 1)))
    if not final.any():
        return data.with_markers(start=bool(start), end=False)
    marked = data.with_markers(start=start is not False, end=True)
    return marked.replace(final_states=tuple(data.space.decode(np.flatnonzero(final))))
