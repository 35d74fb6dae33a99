"""How long a sequence has been in its state."""

import numpy as np

from bayesmc.arrays import Ints, code_type
from bayesmc.data.states import MISSING


def durations(codes: Ints, offsets: Ints) -> Ints:
    """The steps spent so far in the state from which the step to each position starts [position].

    They are counted from the first known state, and again after a gap. With no such state, -1.
    """
    firsts, places = (
        offsets[:-1][np.diff(offsets) > 0],
        np.arange(len(codes), dtype=code_type(len(codes))),
    )
    opens_run = np.append(True, codes[1:] != codes[:-1])[: len(codes)]
    opens_run[firsts] = True
    spent = places + 1 - np.maximum.accumulate(places * opens_run)
    spent[codes < 0] = MISSING
    spent = np.roll(spent, 1)
    spent[firsts] = MISSING
    return spent
