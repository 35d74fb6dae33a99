"""Random bits from a counter, for compiled loops whose draws must repeat in any order."""

import numpy as np

from bayesmc.jit import jit

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@jit(inline="always")
def mix(z: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
