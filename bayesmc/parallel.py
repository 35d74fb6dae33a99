"""Run NumPy and compiled work in threads."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

from bayesmc.arrays import BLOCK, blocks
from bayesmc.progress import progress

# Past this many, threads wait on memory more than they compute.
MAX_THREADS = 8


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, in order. Threads suffice, since NumPy releases the GIL."""
    items = list(items)
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(min(MAX_THREADS, cores())) as pool:
        return list(pool.map(function, items))


def over_draws[R](
    function: Callable[[slice], R], n_draws: int, width: int
) -> Iterator[tuple[slice, R]]:
    """Each block of draws and `function` of it, a few at a time. A draw takes `width` numbers."""
    parts = list(blocks(n_draws, width, 2 * BLOCK))
    with progress("Working through the draws", n_draws, show=len(parts) > 1) as advance:
        for several in batched(parts, 2 * min(MAX_THREADS, cores())):
            yield from zip(several, thread_map(function, several), strict=True)
            advance(several[-1].stop)


def in_thread[R](function: Callable[[], R]) -> R:
    """Call `function` in another thread, and wait. Ctrl-C then reaches the caller at once.

    HDF5 and LLVM call back into Python, and lose a KeyboardInterrupt that is raised there.
    """
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(function).result()
    finally:
        pool.shutdown(wait=False)
