"""Run the Gibbs sampler of a tree of Dirichlet rows.

A state is the strengths and then the customers of the latent cells. Rows follow from it.
"""

from collections.abc import Callable

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks
from bayesmc.errors import InputError
from bayesmc.inference.convergence import diagnose
from bayesmc.inference.draws import Sampling, Values
from bayesmc.models.hierarchy import kernels
from bayesmc.models.hierarchy.tree import Tree
from bayesmc.models.suffixes import SPREAD
from bayesmc.parallel import thread_map
from bayesmc.progress import progress

# Work is counted in visits to a cell: the most in one sweep, and in a run that is extended.
MAX_WORK = 10**6
_LONGEST_RUN = 2 * 10**10
_BRIEF_WORK = 10**7
_MOST_THINNING = 64
# Every draw keeps its state while they hold this many numbers; past that, neighbours share one.
_STORED = 10**7
_FEWEST_STATES = 400
_MOST_STORED = 2 * 10**8
# Convergence is judged on the strengths and this many entries of inner rows, given enough draws.
_MONITORED, _FEWEST_JUDGED = 24, 8


class Chain:
    """One Markov chain over a tree's states."""

    def __init__(self, tree: Tree, rng: np.random.Generator) -> None:
        self.tree, self.rng = tree, rng
        self.strength = np.exp(np.nan_to_num(rng.normal(tree.centre)))
        self.tuning = np.stack([np.where(np.isnan(tree.centre), 0, 2 * SPREAD), tree.centre])
        layout = tree.franchise.layout
        self.rows = np.concatenate([np.ones(len(layout.count)), layout.base])
        seen = tree.layout.count[tree.latent]
        kernels.descend(rng, layout, self.strength[:-1], seen, self.rows)
        # The commonest cells pass on the most tables, and so mix the slowest.
        ranks = np.geomspace(1, len(seen), _MONITORED).astype(int) - 1 if len(seen) else seen
        self.monitored = np.argsort(-seen, kind="stable")[np.unique(ranks)]

    def run(self, draws: int, thin: int = 1, adapt: bool = False) -> tuple[Floats, Floats]:
        """The next states [draw, level + latent cell], and some of their rows' entries."""
        states = np.empty((draws, _state_size(self.tree)), np.float32)
        traces = np.empty((draws, len(self.monitored)))
        now = (self.rng, self.tree.franchise, self.strength, self.tuning, self.rows)
        kernels.sweeps(*now, thin, adapt, self.monitored, states, traces)
        return states, traces  # type: ignore[return-value]

    def work(self) -> int:
        """The cost of a sweep from here, which a large strength raises by opening more tables."""
        layout = self.tree.franchise.layout
        leaves = slice(layout.first_cell[max(1, len(self.strength) - 1)], None)
        a = self.strength[-1] * self.rows[layout.parent[leaves]]
        return _work(self.tree) + int(np.sqrt(a * np.log1p(layout.count[leaves] / a)).sum() / 2)


def _state_size(tree: Tree) -> int:
    return len(tree.levels) + len(tree.latent)


def _work(tree: Tree) -> int:
    """The usual cost of one sweep. A large count takes longer to seat."""
    layout = tree.franchise.layout
    seating = np.sqrt(layout.count[layout.first_cell[1] :]).clip(max=200).sum() / 4
    return len(layout.count) + int(seating) + 20 * len(tree.levels)


def _run(
    chains: list[Chain],
    draws: int,
    thin: int,
    advance: Callable[[float], None],
    stride: int,
    adapt: bool = False,
) -> tuple[Floats, Floats]:
    """Every `stride`-th state, and every draw's strengths and traces; both [chain, draw, ...]."""
    tree, kept, monitored = chains[0].tree, [], []
    # Short stretches keep the progress bar and Ctrl-C alive.
    for part in blocks(draws, thin * _work(tree), budget=_BRIEF_WORK // 4):
        size = part.stop - part.start
        runs = thread_map(lambda chain, size=size: chain.run(size, thin, adapt), chains)  # type: ignore[misc]
        states, traces = map(np.stack, zip(*runs, strict=True))
        kept.append(states[:, -part.start % stride :: stride].copy())
        monitored.append(np.concatenate([states[..., : len(tree.levels)], traces], axis=2))
        advance(part.stop / draws)
    return np.concatenate(kept, axis=1), np.concatenate(monitored, axis=1)


def _stride(tree: Tree, n_draws: int) -> int:
    """How many neighbouring draws share one state."""
    return max(1, n_draws // max(_FEWEST_STATES, _STORED // _state_size(tree)))


def check_work(name: str, tree: Tree, sampling: Sampling) -> None:
    size, work = sampling.draws * sampling.chains, _work(tree)
    if work > MAX_WORK or size // _stride(tree, size) * _state_size(tree) > _MOST_STORED:
        raise InputError(
            f"{name} is too large to sample on these data: each sweep visits {work:,} cells, "
            f"{len(tree.latent):,} of them in parent rows, and the limits are "
            f"{MAX_WORK:,} and {_MOST_STORED // _FEWEST_STATES:,}. Use fit, a lower order, "
            "or MC, whose posterior is exact at any size."
        )


def gibbs(name: str, tree: Tree, sampling: Sampling) -> Values:
    """Posterior draws. The chains run on, doubling their thinning, until they pass the checks."""
    draws, size, work = sampling.draws, sampling.draws * sampling.chains, _work(tree)
    stride = _stride(tree, size)
    rngs = np.random.default_rng(sampling.seed).spawn(sampling.chains)
    chains = [Chain(tree, rng) for rng in rngs]
    tune = int(np.clip(_BRIEF_WORK // work, sampling.tune // 5 + 1, sampling.tune))
    with progress(f"Tuning {name}", 1, sampling.progressbar) as advance:
        _run(chains, tune, 1, advance, tune, adapt=True)

    def run(thin: int) -> tuple[Floats, Floats]:
        with progress(f"Sampling {name}, thinned by {thin}", 1, sampling.progressbar) as advance:
            return _run(chains, draws, thin, advance, stride)

    most = min(_MOST_THINNING * sampling.thin, _LONGEST_RUN // (chains[0].work() * size))
    thin = max(1, min(sampling.thin, most))
    states, monitored = run(thin)
    while 2 * thin <= most and draws >= _FEWEST_JUDGED and not diagnose(monitored).converged:
        more = run(thin)
        states = np.concatenate([states, more[0]], axis=1)[:, ::2]
        monitored = np.concatenate([monitored, more[1]], axis=1)[:, ::2]
        thin *= 2
    state = np.arange(sampling.chains)[:, None] * states.shape[1] + np.arange(draws) // stride
    return as_latent(
        states.reshape(-1, states.shape[2]), state.ravel(), monitored.reshape(size, -1)
    )


def as_latent(states: Floats, state: Ints, monitored: Floats) -> Values:
    """What draws keep of `states` [state, level + latent cell], which may be fewer than they are.

    `state` [draw] says which each draw uses, and `monitored` [draw, n] opens with the strengths.
    """
    states = np.ascontiguousarray(states.T, dtype=np.float32)
    return {"states": states, "state": state, "monitored": monitored}


def seat_customers(tree: Tree, strength: Floats, rows: Floats, seed: int) -> Values:
    """States for another sampler's `strength` [draw, level] and `rows` [draw, latent cell]."""
    chain = Chain(tree, np.random.default_rng(seed))
    chain.tuning[:] = 0
    states = []
    for own_strength, own_rows in zip(strength, rows, strict=True):
        chain.strength[:], chain.rows[: len(own_rows)] = own_strength, own_rows
        states.append(chain.run(1)[0][0])
    monitored = np.hstack([strength, rows[:, chain.monitored]])
    return as_latent(np.array(states), np.arange(len(states)), monitored)
