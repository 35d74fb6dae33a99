"""How well a chain predicts real states from several steps before."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks, log, softmax
from bayesmc.chain.conditioning import log_weights, trellis_of
from bayesmc.chain.evidence import Evidence, RowTable
from bayesmc.chain.graph import MAX_CELLS, MAX_WORK, Graph
from bayesmc.chain.hidden_passes import filtered
from bayesmc.chain.hidden_table import stacked, table_rows
from bayesmc.chain.trellis import MAX_NODES, Trellis
from bayesmc.data.packing import distinct_rows
from bayesmc.jit import jit
from bayesmc.parallel import over_draws

# P(state) [draw, history, to_state] at the horizon, for some draws and a component.
type Ahead = Callable[[slice, int], Floats]


def with_known_past(evidence: Evidence, width: int) -> Ints:
    """The positions whose last `width` states are known, or come before a start marker."""
    whole = evidence.unknown_before(width) == 0
    return np.flatnonzero(
        whole & (evidence.depths >= (1 if evidence.dynamics.space.start else width))
    )


def predictive(evidence: Evidence, origins: Ints, steps: int, every_state: bool = False) -> Floats:
    """The probability [n], averaged over draws, of the state `steps` - 1 after each of `origins`.

    Only what comes before the origin is used, and its context must be known. With `every_state`,
    it is [n, to_state].
    """
    dynamics = evidence.dynamics
    windows = evidence.windows(origins, max(dynamics.order, dynamics.n_opening))
    windows[windows < 0] = len(dynamics.space) - 1
    if dynamics.groupings:
        groups = evidence.groups[origins[:, None] + np.arange(steps)]
        windows = np.hstack([groups.reshape(len(origins), -1), windows])
    histories, place = distinct_rows(windows)
    n_to, found = dynamics.space.n_to, evidence.codes[origins + steps - 1, None]
    targets = np.broadcast_to(np.arange(n_to), (len(origins), n_to)) if every_state else found
    kind = _Filter if dynamics.n_hidden > 1 else _Memberships
    memberships = kind(evidence) if dynamics.has_latent else None
    sums = np.zeros(targets.shape)
    for part, ahead, width in _horizons(evidence, histories, steps):
        asked = np.flatnonzero((place >= part.start) & (place < part.stop))
        cells = place[asked, None] - part.start, targets[asked]
        chances = partial(_chances, ahead, cells, origins[asked], memberships)
        width += memberships.width + sums[asked].size if memberships else 0
        sums[asked] = sum(block for _, block in over_draws(chances, dynamics.size, width))
    return (sums if every_state else sums[:, 0]) / dynamics.size


def _chances(
    ahead: Ahead,
    cells: tuple[Ints, Ints],
    origins: Ints,
    memberships: "_Memberships | None",
    draws: slice,
) -> Floats:
    """The probability [n, state] of each history and state in `cells`, summed over `draws`."""
    if memberships is None:
        return ahead(draws, 0).sum(axis=0)[cells]
    each = enumerate(memberships.before(origins, draws))
    return np.sum(
        [shares[..., None] * ahead(draws, k)[:, *cells] for k, shares in each], axis=(0, 1)
    )


def _horizons(
    evidence: Evidence, histories: Ints, steps: int
) -> Iterator[tuple[slice, Ahead, int]]:
    """Parts of `histories` [n, step × grouping + position], each with its `Ahead` and its size."""
    dynamics = evidence.dynamics
    m, order = dynamics.space.n_to, dynamics.order
    depth = max((lag for lag in dynamics.lags if lag < steps), default=0)
    cells = len(dynamics.space) ** order * m
    fits = cells <= min(MAX_CELLS // 16, MAX_WORK // 2 // dynamics.weights.size)
    if (
        order
        and not dynamics.groupings
        and dynamics.n_hidden == 1
        and fits
        and cells <= len(histories) * m**depth
    ):
        # Carrying each state's probability backward serves all histories at once.
        graph = Graph(dynamics, np.zeros(0, dtype=np.int64), histories)

        def pulled(draws: slice, component: int) -> Floats:
            return _pull(graph.rows(draws, component), graph.successors, steps)[:, graph.starts]

        yield slice(0, len(histories)), pulled, cells
        return
    n_groups = len(dynamics.groupings)
    for part in blocks(len(histories), min(steps, 2 * order + 1) * m**depth, MAX_NODES // 4):
        groups, windows = np.split(histories[part], [steps * n_groups], axis=1)
        n, width = windows.shape
        groups = np.pad(groups.reshape(n, steps, n_groups), ((0, 0), (width, 0), (0, 0)))
        codes = np.pad(windows, ((0, 0), (0, steps)), constant_values=-1).astype(
            evidence.codes.dtype
        )
        offsets = np.arange(n + 1) * codes.shape[1]
        unknown = Evidence(dynamics, codes.ravel(), offsets, groups.reshape(codes.size, n_groups))
        trellis = trellis_of(unknown, np.full(n, width), is_hidden_given=True)
        yield part, _pushed(trellis, steps), trellis.width


def _pushed(trellis: Trellis, steps: int) -> Ahead:
    def ahead(draws: slice, component: int) -> Floats:
        weights = np.ones((draws.stop - draws.start, len(trellis.evidence)))
        return trellis.marginals(draws, component, weights)[:, steps - 1 :: steps]

    return ahead


@jit(nogil=True)
def _pull(rows: Floats, successors: Ints, steps: int) -> Floats:
    """P(state `steps` after each node) [draw, node, to_state], from `rows` of the same shape."""
    marginals = rows.copy()
    n, m = successors.shape
    for d in range(len(rows)):
        for _ in range(steps - 1):
            later = marginals[d].copy()
            marginals[d] = 0.0
            for i in range(n):
                law = marginals[d, i]
                for s in range(m):
                    chance, onward = rows[d, i, s], later[successors[i, s]]
                    for j in range(m):
                        law[j] += chance * onward[j]
    return marginals


class _Memberships:
    """What the steps so far say about each sequence's component."""

    def __init__(self, evidence: Evidence) -> None:
        dynamics, at = evidence.dynamics, with_known_past(evidence, evidence.dynamics.order)
        self.evidence, self.at = evidence, at[evidence.codes[at] >= 0]
        self.table = RowTable(
            dynamics, evidence.codes, self.at, evidence.depths[self.at], evidence.groups[self.at]
        )
        self.log_weights = log_weights(evidence)
        self.width = (
            self.table.width + len(evidence.codes) * dynamics.n_components * dynamics.n_hidden**2
        )

    def before(self, origins: Ints, draws: slice) -> Floats:
        """P(component) [component, draw, n] given the steps before each of `origins` [n]."""
        evidence, dynamics = self.evidence, self.evidence.dynamics
        low, high = np.searchsorted(self.at, [origins - evidence.depths[origins], origins])
        joint = []
        for component in range(dynamics.n_components):
            # A floor in place of -inf lets running sums be subtracted.
            rows = log(self.table.rows(draws, component)).clip(-1e3)
            terms = rows[:, self.table.place, evidence.codes[self.at]]
            sums = np.pad(terms.cumsum(axis=1), ((0, 0), (1, 0)))
            weights = self.log_weights[draws, component][:, evidence.owners[origins]]
            joint.append(sums[:, high] - sums[:, low] + weights)
        return softmax(np.array(joint), axis=0)


class _Filter(_Memberships):
    """What they say about the hidden state."""

    def before(self, origins: Ints, draws: slice) -> Floats:
        evidence, dynamics, k = (
            self.evidence,
            self.evidence.dynamics,
            self.evidence.dynamics.n_hidden,
        )
        patterns, pattern = distinct_rows(evidence.groups)
        entry = np.full(len(pattern), -1)
        entry[self.at] = self.table.place * dynamics.space.n_to + evidence.codes[self.at]
        pattern = np.where(evidence.depths <= dynamics.n_opening, -1, pattern)
        emissions = np.stack([self.table.rows(draws, state) for state in range(k)], axis=1)
        laws, moves = dynamics.hidden_initial(draws), dynamics.hidden_moves(patterns, draws)
        ahead = np.empty((len(laws), len(entry), k))
        rows = table_rows(k, self.table.width, entry, pattern)
        tables = np.ascontiguousarray(stacked(np, laws, moves, emissions))
        filtered(tables, *rows, None, None, laws.copy(), ahead)
        return ahead[:, origins].transpose(2, 0, 1)
