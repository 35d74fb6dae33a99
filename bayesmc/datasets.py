"""Data that ship with bayesmc."""

from pathlib import Path

import numpy as np

from bayesmc.data.sequences import Sequences
from bayesmc.data.source import Source


def koeberg() -> Sequences:
    """744 hourly wind directions in four classes, at Koeberg, South Africa, in May 1985.

    From MacDonald and Zucchini (1997), as recoded by Berchtold and Raftery (2002).

    Returns
    -------
    Sequences
        One sequence of the states 1 to 4.

    Examples
    --------
    >>> koeberg().states
    (1, 2, 3, 4)
    """
    package = Path(__file__).parent
    # A wheel holds the file inside the package, a checkout beside it.
    paths = (folder / "data" / "koeberg.csv" for folder in (package, package.parent))
    wind = Sequences(np.loadtxt(next(filter(Path.exists, paths)), dtype=int, skiprows=1))
    wind.source = Source("The Koeberg wind", "bayesmc.datasets.koeberg()")
    return wind
