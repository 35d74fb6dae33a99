"""Which positions a comparison scores, and which of them it holds out."""

import numpy as np

from bayesmc.arrays import Bools
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import Key, Windows, opening_length
from bayesmc.errors import InputError


def scored_mask(data: Sequences, keys: tuple[Key, ...], condition_on: int | None) -> Bools:
    """Which positions are scored [position]."""
    return ~np.concatenate([block.skip for block in Windows(data, keys, condition_on).blocks()])


def coverage(data: Sequences, counts: Counts) -> dict[str, int]:
    """How many positions `counts` scores, and how many it leaves for each reason."""

    def n_scored(condition_on: int) -> int:
        return Counts(data, 0, condition_on=condition_on).n_obs

    present, late = n_scored(0), n_scored(counts.condition_on)
    is_summed = any(map(opening_length, counts.keys))
    return {
        "scored": counts.n_obs,
        "missing": int(data.state_counts[-1]),
        "conditioned on": present - late,
        "before a whole opening" if is_summed else "lacking a lag or group": late - counts.n_obs,
    }


def chosen_split(data: Sequences, split: str, whole_sequences: bool) -> str:
    """The split that `split` means for these data."""
    if split == "auto":
        timed = data.times is not None and not whole_sequences
        split = "time" if timed else "sequence" if len(data) > 1 else "end"
    if split == "time" and data.times is None:
        raise InputError("A split by time needs a time column: read all the data with time=.")
    if whole_sequences and split != "sequence":
        raise InputError('A mixture scores whole sequences, so it needs split="sequence".')
    return split


def held_out(data: Sequences, scored: Bools, share: float, split: str, seed: int) -> Bools:
    """About `share` of the `scored` positions [position]."""
    owners = data.owners(slice(0, len(scored)))
    sizes = np.bincount(owners[scored], minlength=len(data))
    if split == "time":
        assert data.times is not None
        times = np.sort(data.times[scored])
        # Equal times stay together, so that nothing fitted is later than anything held out.
        cut = times[min(len(times) - 1, round((1 - share) * len(times)))]
        test = data.times > cut if cut == times[0] else data.times >= cut
    elif split == "sequence":
        order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
        nearest = np.abs(np.cumsum(sizes[order]) - share * sizes.sum()).argmin()
        test = np.isin(owners, order[: min(int(nearest) + 1, len(order) - 1)])
    else:
        remaining = np.cumsum(sizes)[owners] - np.cumsum(scored)
        test = remaining < np.round(share * sizes)[owners]
    test &= scored
    if not 0 < test.sum() < scored.sum():
        raise InputError(
            f"Splitting by {split} at {share:g} leaves nothing to "
            f"{'fit' if test.any() else 'score'}. Choose another split or share."
        )
    return test
