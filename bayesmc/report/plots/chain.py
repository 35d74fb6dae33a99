"""Plots of a chain: its graph, its marginals over time, and sequences that it simulates."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation, Transform

from bayesmc.arrays import Floats, Ints, Seed
from bayesmc.chain import paths
from bayesmc.chain.group_chain import GroupChain
from bayesmc.chain.replicates import replicates
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences, as_sequences
from bayesmc.data.windows import DURATION, POSITION
from bayesmc.errors import InputError, whole_number
from bayesmc.report.plots import canvas
from bayesmc.report.plots.canvas import AS_TYPED, BLUE, INK, PALETTE
from bayesmc.report.plots.carpets import stacked, state_colours
from bayesmc.report.spread import Spread
from bayesmc.report.subsample import openings

MOST_NODES = 30
_MOST_ARROWS = 60
_FEWEST_DRAWS = 200
# The steps whose average stands for a chain of higher order.
_SIMULATED = 200_000
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center"}


def plot_graph(chain: GroupChain, states: Any, threshold: float | None, ax: Axes | None) -> Axes:
    codes = np.arange(len(chain.space.labels)) if states is None else chain.encode(states, "states")
    if not 0 < len(codes) <= MOST_NODES:
        raise InputError(f"A graph shows 1 to {MOST_NODES} states. Choose them with states=.")
    if not (threshold is None or (isinstance(threshold, Real) and 0 <= threshold <= 1)):
        raise InputError(f"threshold is a probability, such as 0.05, not {threshold!r}.")
    matrix, how = _one_step(chain, codes)
    if states is None and len(codes) > 4:
        order = _tour(matrix)
        codes, matrix = codes[order], matrix[np.ix_(order, order)]
    if threshold is None:
        levels = (0.01, 0.02, 0.05, 0.1)
        threshold = next((p for p in levels if (matrix >= p).sum() <= _MOST_ARROWS), 0.2)
    size = np.clip(4.5 + 0.25 * len(codes), 5, 9)
    ax = canvas.panel(ax, size, size)
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(codes)) / len(codes)
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    box = {"boxstyle": "round,pad=0.45", "facecolor": "#e3f0f8", "edgecolor": BLUE}
    nodes = [
        ax.text(
            x, y, str(chain.space.labels[code]), bbox=box, **_CENTRED, **AS_TYPED
        ).get_bbox_patch()
        for (x, y), code in zip(places, codes, strict=True)
    ]
    edges = np.argwhere((matrix >= threshold) & (matrix > 0))
    for i, j in edges:
        if i == j:
            _loop(ax, places[i], len(str(chain.space.labels[codes[i]])), matrix[i, i])
            continue
        bend, (dx, dy) = 0.16, places[j] - places[i]
        _arrow(ax, places[[i, j]], bend, matrix[i, j], ax.transData, (nodes[i], nodes[j]))
        if len(edges) <= _MOST_ARROWS // 2:
            # A point on the arrow's quadratic curve, off centre so that crossing labels part.
            spot = places[i] + 0.4 * np.array([dx, dy]) + 0.48 * bend * np.array([dy, -dx])
            _chance(ax, spot, matrix[i, j], ax.transData)
    ax.set(xlim=(-1.35, 1.35), ylim=(-1.35, 1.35), aspect="equal")
    ax.set_axis_off()
    title = f"Transitions with a probability of {threshold:g} or more; wider is likelier{how}"
    ax.set_title(title, size="medium")
    return ax


def _tour(matrix: Floats) -> list[int]:
    """An order round the circle in which each state is followed by its strongest link left."""
    links, order = matrix + matrix.T, [0]
    while len(order) < len(links):
        links[:, order[-1]] = -1
        order.append(int(links[order[-1]].argmax()))
    return order


def _loop(ax: Axes, place: Floats, n_characters: int, chance: float) -> None:
    """A loop that points outwards. It is laid out in inches, as its node's size is."""
    to_node = ScaledTranslation(place[0], place[1], ax.transData)  # type: ignore[arg-type]
    frame = ax.figure.dpi_scale_trans + to_node
    half_box = np.array([0.07 + 0.045 * n_characters, 0.14])
    foot, side = place / (abs(place) / half_box).max(), 0.08 * np.array([-place[1], place[0]])
    _arrow(ax, np.array([foot + side, foot - side]), -2.6, chance, frame)
    _chance(ax, foot + 0.37 * place, chance, frame)


def _arrow(
    ax: Axes, ends: Floats, bend: float, chance: float, frame: Transform, nodes: Any = (None, None)
) -> None:
    """An arrow between `ends` [2, xy], cut at the outlines of `nodes`."""
    arrow = FancyArrowPatch(
        *map(tuple, ends),
        arrowstyle="-|>",
        connectionstyle=f"arc3,rad={bend}",
        mutation_scale=11,
        patchA=nodes[0],
        patchB=nodes[1],
        transform=frame,
        linewidth=0.7 + 2 * chance,
        color=INK,
        alpha=0.4 + 0.45 * chance,
        clip_on=False,
        # After the nodes, whose outlines are known only once they are drawn.
        zorder=4,
    )
    ax.add_artist(arrow)


def _chance(ax: Axes, spot: Floats, chance: float, frame: Transform) -> None:
    plate = {"boxstyle": "round,pad=0.1", "facecolor": "white", "linewidth": 0, "alpha": 0.85}
    x, y = spot
    ax.text(x, y, f"{chance:.2f}", size=8, bbox=plate, transform=frame, zorder=5, **_CENTRED)


def _one_step(chain: GroupChain, codes: Ints) -> tuple[Floats, str]:
    """P(next | latest state) [from, to] among `codes`, and how it was found if not exactly."""
    dynamics, space = chain.dynamics, chain.space
    matrix, leaves = np.zeros((len(codes), len(space))), codes != dynamics.end_code
    own = {POSITION: dynamics.position, DURATION: dynamics.duration}
    varies = any(column is not None and name not in chain.groups for name, column in own.items())
    if chain.dynamics.order <= 1 and not dynamics.has_latent and not varies:
        groups = np.tile(chain.group_row(), (leaves.sum(), 1))
        contexts = np.hstack([groups, codes[leaves, None][:, : chain.dynamics.order]])
        matrix[leaves, : space.n_to] = dynamics.mean().transition_probs(contexts, slice(1), 0)[0]
        return matrix[:, codes], ""
    length = min(dynamics.n_positions or 10**9, max(500, 10 * chain.dynamics.order))
    mean = GroupChain(dynamics.steady().mean(), chain.groups)
    pairs = Counts(paths.simulate(mean, length, max(1, _SIMULATED // length), None, None, 0), 1)
    table = pairs.dense(pairs.find(codes[:, None]))
    matrix[:, : space.n_to] = table / table.sum(axis=1, keepdims=True).clip(1)
    return matrix[:, codes], "\ngiven the latest state alone, in simulated sequences"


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
