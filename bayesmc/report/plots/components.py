"""A plot of the kinds of sequence that a mixture finds."""

from typing import Any

import numpy as np

from bayesmc.arrays import Floats, evenly_spaced, ranges
from bayesmc.data.sequences import Sequences
from bayesmc.errors import InputError, whole_number
from bayesmc.report.plots import canvas
from bayesmc.report.plots.carpets import stacked, state_colours

_MOST_COMPONENTS, _MOST_POSITIONS = 20, 1000


def plot_components(data: Sequences, membership: Floats, rows: int, ax: Any) -> Any:
    rows, n = whole_number("rows", rows, 1), membership.shape[1]
    if n > _MOST_COMPONENTS:
        raise InputError(f"This plot shows at most {_MOST_COMPONENTS} components.")
    # The few longest sequences would leave the rest of the plot empty.
    width = min(int(np.quantile(data.lengths, 0.95, method="higher")), _MOST_POSITIONS)
    membership, (colours, key) = np.nan_to_num(membership), state_colours(data)
    weights = membership * (1 if data.weights is None else data.weights[:, None])
    axes = np.reshape(np.array(canvas.panels(ax, 2 * n, 5, 2.4, columns=2)), (n, 2))
    for number, (carpet, over_time) in enumerate(axes):
        members = np.flatnonzero((membership.argmax(axis=1) == number) & membership.any(axis=1))
        if len(members):
            grid = stacked(data.take(members[evenly_spaced(len(members), rows)]), width)
            carpet.imshow(colours[grid], aspect="auto", interpolation="nearest")
        carpet.set(yticks=[], xlim=(-0.5, width - 0.5))
        share = weights[:, number].sum() / weights.sum()
        title = f"Component {number}: {share:.0%} of the sequences"
        canvas.set_titles(carpet, title, "position", "sequences, sorted")

        shares = _shares(data, weights[:, number], width)
        edges, steps = np.arange(width + 1) - 0.5, np.vstack([shares, shares[-1:]]).T
        over_time.stackplot(edges, steps, colors=colours[: len(steps)], step="post", lw=0)
        over_time.set(ylim=(0, 1), xlim=edges[[0, -1]])
        canvas.set_titles(over_time, "States over time", "position", "share")
    canvas.legend(axes[0, 1], key)
    return axes


def _shares(data: Sequences, weights: Floats, width: int) -> Floats:
    """Of each state [position, state], among the sequences that have one there."""
    lengths, n_own = data.lengths.clip(max=width), len(data.space.own)
    codes, depths = data.codes[ranges(data.offsets[:-1], lengths)], ranges(0 * lengths, lengths)
    is_own = (codes >= 0) & (codes < n_own)
    cells = (depths * n_own + codes)[is_own]
    table = np.bincount(cells, weights.repeat(lengths)[is_own], width * n_own).reshape(width, -1)
    return table / table.sum(axis=1, keepdims=True).clip(1e-300)
