"""The holes of a time grid, as missing values."""

from typing import Any

import numpy as np

from bayesmc.arrays import Ints, ranges
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import MISSING
from bayesmc.readers.grid import Grid, Jumps
from bayesmc.readers.times import Times, ticks

# Holes may take this many positions for each row, or this many in all.
_GAPS_PER_ROW, _GAPS = 10, 200_000
# Past that, they are cut to the first of these lengths that fits. No shorter lag can tell.
_HOLE_LENGTHS = (10_000, 1000, 200, 30)


def with_gaps(data: Sequences, times: Times, grid: Grid, jumps: Jumps) -> tuple[Sequences, Times]:
    """A missing value at each step of a hole. Other columns repeat the row before."""
    holes = jumps.strides - 1
    sizes = _shortened(holes, max(_GAPS, _GAPS_PER_ROW * len(data.codes)))
    before, steps = np.repeat(jumps.rows, sizes), ranges(np.ones_like(sizes), sizes)

    def filled(clock: Any) -> Any:
        later = grid.later(clock[before], steps).astype(clock.dtype)
        return np.insert(ticks(clock), before + 1, ticks(later)).view(clock.dtype)

    kept, n_left_out = data.per_position, int((holes - sizes).sum())
    source = np.insert(np.arange(len(data.codes)), before + 1, before) if kept else None
    local = None if times.local is None else filled(times.local)
    return data.replace(
        codes=np.insert(data.codes, before + 1, MISSING),
        offsets=data.offsets + np.searchsorted(before, data.offsets),
        per_position={name: values[source] for name, values in kept.items()},
        n_gaps=len(before) + n_left_out,
        n_gaps_left_out=n_left_out,
        longest_hole=int(sizes.max()) if n_left_out else 0,
    ), times._replace(values=filled(times.values), local=local)


def _shortened(holes: Ints, budget: int) -> Ints:
    for length in (holes.max(), *_HOLE_LENGTHS):
        if (sizes := holes.clip(max=length)).sum(dtype=float) <= budget:
            break
    return sizes
