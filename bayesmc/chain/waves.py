"""Work through the draws a few blocks at a time, on every core."""

from collections.abc import Callable, Iterator
from itertools import batched

from bayesmc.arrays import BLOCK, blocks
from bayesmc.parallel import cores, thread_map
from bayesmc.progress import progress


def over_draws[R](
    function: Callable[[slice], R], n_draws: int, width: int
) -> Iterator[tuple[slice, R]]:
    """Each block of draws and `function` of it, in order. A draw takes `width` numbers."""
    parts = list(blocks(n_draws, width, 2 * BLOCK))
    with progress("Working through the draws", n_draws, show=len(parts) > 1) as advance:
        for wave in batched(parts, 2 * min(8, cores())):
            yield from zip(wave, thread_map(function, wave), strict=True)
            advance(wave[-1].stop)
