"""Sequences as rows of coloured cells."""

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from bayesmc.arrays import Floats, Ints
from bayesmc.data.sequences import Sequences
from bayesmc.report.plots import canvas

MOST_COLOURS = 20


def state_colours(data: Sequences) -> tuple[Floats, canvas.Key]:
    """RGBA [code, 4] with a legend. Rare states are grey, and markers and gaps are clear."""
    n_own = len(data.space.own)
    shown = np.sort(np.argsort(-data.state_counts[:n_own], kind="stable")[:MOST_COLOURS])
    colours = np.tile(to_rgba_array("0.8"), (len(data.space) + 1, 1))
    colours[shown], colours[n_own:] = canvas.colours(len(shown)), (1, 1, 1, 0)
    key = [(Patch(color=colours[code]), str(data.states[code])) for code in shown]
    if len(shown) < n_own:
        key.append((Patch(color="0.8"), "others"))
    return colours, key


def stacked(data: Sequences, width: int) -> Ints:
    """The sequences' openings [sequence, position], sorted so that like lies beside like."""
    places = (data.offsets[:-1, None] + np.arange(width)).clip(max=len(data.codes) - 1)
    grid = np.where(np.arange(width) < data.lengths[:, None], data.codes[places], -1)
    return grid[np.lexsort(grid.T[::-1])]
