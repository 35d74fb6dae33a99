"""Passes over long columns, a block at a time and on several cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from bayesmc.arrays import blocks


def by_blocks[T](work: Callable[[slice], T], n: int) -> list[T]:
    """`work` on each block of `n` items, in order. NumPy and Arrow let the threads overlap."""
    parts = list(blocks(n, budget=2**17))
    if len(parts) < 8:
        return list(map(work, parts))
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        return list(pool.map(work, parts))
