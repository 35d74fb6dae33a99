"""A plot of the hidden states under the data."""

from typing import Any

import numpy as np
from matplotlib.patches import Patch

from bayesmc.arrays import Floats, Ints
from bayesmc.data.states import label_index, listing, plain
from bayesmc.errors import InputError
from bayesmc.report.plots import canvas
from bayesmc.results.hidden_states import HiddenStates

# More positions are averaged in bins, and only a sample of their states is drawn.
_MOST_BINS, _MOST_MARKS, _MOST_TICKS = 2000, 20_000, 16


def plot_hidden(hidden: HiddenStates, sequence: Any, positions: Any, ax: Any) -> Any:
    names, predictor = label_index(hidden.names), hidden.predictor
    number = int(hidden.lengths.argmax()) if sequence is None else names.get_indexer([sequence])[0]
    if number < 0:
        raise InputError(f"There is no sequence {sequence!r}; choose among {listing(names)}.")
    cells, length = (
        hidden.cells.select(hidden.cells.contexts[:, 0] == number),
        hidden.lengths[number],
    )
    if not len(cells.row):
        raise InputError(f"The sequence {sequence!r} has no scored position.")
    shares = predictor.hidden_probabilities(cells, length * (np.arange(number + 1) == number))
    first, last = _window(positions, hidden.n_opening, int(length))
    steps, states = cells.contexts[:, 1].astype(np.int64), cells.target
    if (data := hidden.data) is not None:  # A state that lacks a lag is known too.
        codes = data.codes[data.offsets[number] + hidden.n_opening : data.offsets[number + 1]]
        steps, states = np.flatnonzero(codes >= 0), codes[codes >= 0]
    shown = np.flatnonzero((steps >= first) & (steps <= last))
    shown = shown[:: len(shown) // _MOST_MARKS + 1]

    above, below = canvas.panels(ax, 2, 9, 2.3)
    colours = canvas.colours(shares.shape[1])
    likeliest = colours[shares[steps[shown]].argmax(axis=1)]
    above.scatter(steps[shown] + hidden.n_opening, states[shown], 40, likeliest, marker="|")
    canvas.ticks(above.yaxis, predictor.space.to_labels, _MOST_TICKS)
    above.set_ylim(-0.5, predictor.space.n_to - 0.5)
    title = f"Sequence {plain(names[number])}" if len(names) > 1 else "The data"
    canvas.set_titles(above, f"{title}, coloured by the likeliest hidden state", "", "state")

    edges, means = _binned(shares[first : last + 1])
    edges = edges + first + hidden.n_opening - 0.5
    below.stackplot(edges, np.vstack([means, means[-1:]]).T, colors=colours, step="post", lw=0)
    below.set(ylim=(0, 1), xlim=edges[[0, -1]])
    above.set_xlim(below.get_xlim())
    canvas.set_titles(below, "Hidden states", "position", "probability")
    canvas.legend(below, [(Patch(color=c), f"hidden {k}") for k, c in enumerate(colours[:12])])
    return np.array([above, below])


def _window(positions: Any, n_opening: int, length: int) -> tuple[int, int]:
    """The first and the last step to show."""
    if positions is None:
        return 0, length - 1
    if np.shape(positions) == (2,) and np.asarray(positions).dtype.kind in "iu":
        first, last = max(positions[0] - n_opening, 0), min(positions[1] - n_opening, length - 1)
        if first <= last:
            return first, last
    raise InputError(
        f"positions takes the first and the last to show, from {n_opening} to "
        f"{n_opening + length - 1:,}, not {positions!r}."
    )


def _binned(shares: Floats) -> tuple[Ints, Floats]:
    edges = np.unique(np.linspace(0, len(shares), _MOST_BINS + 1).astype(int))
    return edges, np.add.reduceat(shares, edges[:-1]) / np.diff(edges)[:, None]
