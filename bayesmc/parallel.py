"""Spread NumPy work over the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, in order. Threads suffice, since NumPy releases the GIL."""
    items = list(items)
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(min(8, cores())) as pool:
        return list(pool.map(function, items))
