"""Plots of a chain: its marginals over time, and sequences that it simulates."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesmc.arrays import Ints, Seed
from bayesmc.chain import paths
from bayesmc.chain.group_chain import GroupChain
from bayesmc.chain.replicates import replicates
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences, as_sequences
from bayesmc.errors import InputError, whole_number
from bayesmc.report.plots import canvas
from bayesmc.report.plots.canvas import PALETTE
from bayesmc.report.plots.carpets import stacked, state_colours
from bayesmc.report.spread import Spread
from bayesmc.report.subsample import openings

_FEWEST_DRAWS = 200


def plot_marginals(
    chain: GroupChain, length: int | None, given: Any, states: Any, ax: Axes | None
) -> Axes:
    answer = paths.marginals(_affordable(chain), length, given, average=False, reweight=None)
    probs = answer.values.reshape(-1, *answer.shape[-2:])
    if "weight" in answer.coords:
        # Evidence reweights the draws; systematic resampling makes them count equally again.
        total = np.cumsum(answer["weight"].values)
        probs = probs[
            np.searchsorted(total, (np.arange(len(probs)) + 0.5) / len(probs) * total[-1])
        ]
    if states is None:
        codes = np.sort(np.argsort(-probs.mean(axis=(0, 1)), kind="stable")[: len(PALETTE)])
    else:
        codes = chain.encode(states, "states")
    spread, time = Spread.of(probs[..., codes]), np.arange(probs.shape[1])
    ax, key = canvas.panel(ax), []
    for place, (code, color) in enumerate(zip(codes, canvas.colours(len(codes)), strict=True)):
        mean, low, _, _, high = spread.at((slice(None), place))
        if len(probs) > 1:
            ax.fill_between(time, low, high, color=color, alpha=0.2, linewidth=0)
        key.append((ax.plot(time, mean, color=color)[0], str(chain.space.labels[code])))
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    canvas.legend(ax, key)
    title = "Each state over time, with 90% bands" if len(probs) > 1 else "Each state over time"
    if len(codes) < len(chain.space):
        title += f" ({len(codes)} of {len(chain.space):,} states)"
    canvas.set_titles(ax, title, "position", "probability")
    return ax


def _affordable(chain: GroupChain) -> GroupChain:
    """`chain` with as many of its draws as a plot can pay for."""
    dynamics, space = chain.dynamics, chain.space
    if dynamics.size == 1:
        return chain
    each = (
        space.n_from**chain.dynamics.order
        * space.n_to
        * dynamics.n_components
        * dynamics.n_hidden**2
    )
    if each * _FEWEST_DRAWS > 10**9:
        raise InputError(
            "This chain has too many contexts to follow for each draw. Plot the marginals of its "
            "fit, which have no bands, or use a lower order."
        )
    return replace(chain, dynamics=dynamics.thinned(max(_FEWEST_DRAWS, 10**7 // each)))


def plot_carpet(
    chain: GroupChain, data: Any, rows: int, width: int, random_seed: Seed, ax: Any
) -> Any:
    rows, width = whole_number("rows", rows, 1), whole_number("width", width, 1)
    if isinstance(data, Counts):
        raise InputError("A carpet needs the sequences themselves, not their counts.")
    data, rng = as_sequences(data, chain.space), np.random.default_rng(random_seed)
    real = openings(data, rows, rows * width if data.n_sequences == 1 else width, rng)
    simulated = replicates(real, chain.evidence_of(real), 1, rng)[0]
    one = len(real) == 1
    if one:
        width = min(width, int(np.sqrt(4 * len(real.codes))) + 1)
    else:
        width = min(width, int(real.lengths.max()))

    colours, key = state_colours(data)
    axes = canvas.panels(ax, 2, 5, 4, columns=2)
    for panel, part, title in zip(axes, (real, simulated), ("Real", "Simulated"), strict=True):
        grid = _wrapped(part, rows, width) if one else stacked(part, width)
        panel.imshow(colours[grid], aspect="auto", interpolation="nearest")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        down = f"line of {width} positions" if one else "sequence, sorted"
        canvas.set_titles(panel, title, "position in the line" if one else "position", down)
    canvas.legend(axes[1], key)
    return np.array(axes)


def _wrapped(data: Sequences, rows: int, width: int) -> Ints:
    """One sequence as lines of text are [line, position]."""
    codes = data.codes[: rows * width]
    return np.pad(codes, (0, -len(codes) % width), constant_values=-1).reshape(-1, width)
