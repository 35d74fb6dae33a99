"""The one pass over the data: tally windows into distinct cells."""

from typing import Any

import numpy as np

from bayesmc.arrays import Ints
from bayesmc.data.packing import Keys, Packing
from bayesmc.data.windows import Windows
from bayesmc.errors import InputError

MAX_TABLE = 10**9


def tally(windows: Windows, packing: Packing, amounts: Any) -> tuple[Keys, Ints]:
    """Add up the `amounts` [sequence] of the positions in each cell; without any, count them.

    It goes block by block, merging as the parts pile up, so that memory follows the cells.
    """
    data, width = windows.data, len(packing.sizes)
    most_cells = min(len(data.codes), packing.span)
    if most_cells * width > MAX_TABLE:
        raise InputError(
            f"A context of {width - 1} keys is too large to hold for these data: up to "
            f"{most_cells:,} cells, and the limit is {MAX_TABLE // width:,}. Try a lower order."
        )
    parts: list[tuple[Keys, Ints]] = []

    def merged() -> tuple[Keys, Ints]:
        if len(parts) == 1:
            return parts[0]
        keys, counts = map(np.concatenate, zip(*parts, strict=True))
        return packing.tally(keys, counts)

    pending = 0
    size = min(max(2**17, 16 * packing.span), max(2**17, 2**27 // max(16, width)))
    for part, columns, skip in windows.blocks(size):
        weights = None if amounts is None else amounts[data.owners(part)]
        parts.append(packing.tally(packing.pack(columns, len(skip)), weights, skip))
        pending += len(parts[-1][0])
        if pending > 2**20 + 2 * len(parts[0][0]):
            parts, pending = [merged()], 0
    return merged()
