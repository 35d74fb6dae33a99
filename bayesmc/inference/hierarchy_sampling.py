"""Run the Gibbs sampler of a tree of Dirichlet rows, for a posterior or for one estimate.

A state is the strengths and then the customers of the latent cells. Rows follow from it.
"""

from collections.abc import Callable

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks
from bayesmc.errors import InputError
from bayesmc.inference import hierarchy_kernels as kernels
from bayesmc.inference.batch import Sampling, Values
from bayesmc.inference.convergence import Diagnostics
from bayesmc.inference.hierarchy import SPREAD, Tree
from bayesmc.parallel import thread_map
from bayesmc.progress import progress

# Work is counted in visits to a cell: the most in one sweep, and in a run that is extended.
MAX_WORK = 10**6
_LONGEST_RUN = 2 * 10**10
_BRIEF_WORK = 10**7
# Every draw keeps its state while they hold this many numbers; past that, neighbours share one.
_STORED = 10**7
_FEWEST_STATES = 400
_MOST_STORED = 2 * 10**8
_WATCHED = 24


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
        ranks = np.geomspace(1, len(seen), _WATCHED).astype(int) - 1 if len(seen) else seen
        self.watched = np.argsort(-seen, kind="stable")[np.unique(ranks)]

    def run(self, draws: int, thin: int = 1, adapt: bool = False) -> tuple[Floats, Floats]:
        """The next states [draw, level + latent cell], and some of their rows' entries."""
        states = np.empty((draws, _state_size(self.tree)), np.float32)
        traces = np.empty((draws, len(self.watched)))
        now = (self.rng, self.tree.franchise, self.strength, self.tuning, self.rows)
        kernels.sweeps(*now, thin, adapt, self.watched, states, traces)  # type: ignore[arg-type]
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
    tree, kept, watched = chains[0].tree, [], []
    # Short stretches keep the progress bar and Ctrl-C alive.
    for part in blocks(draws, thin * _work(tree), budget=_BRIEF_WORK // 4):
        size = part.stop - part.start
        runs = thread_map(lambda chain, size=size: chain.run(size, thin, adapt), chains)  # type: ignore[misc]
        states, traces = map(np.stack, zip(*runs, strict=True))
        kept.append(states[:, -part.start % stride :: stride].copy())
        watched.append(np.concatenate([states[..., : len(tree.levels)], traces], axis=2))
        advance(part.stop / draws)
    return np.concatenate(kept, axis=1), np.concatenate(watched, axis=1)


def gibbs(name: str, tree: Tree, sampling: Sampling) -> Values:
    """Posterior draws. The chains run on, doubling their thinning, until they pass the checks."""
    draws, size, work = sampling.draws, sampling.draws * sampling.chains, _work(tree)
    stride = max(1, size // max(_FEWEST_STATES, _STORED // _state_size(tree)))
    if work > MAX_WORK or size // stride * _state_size(tree) > _MOST_STORED:
        raise InputError(
            f"{name} is too large to sample on these data: each sweep visits {work:,} cells, "
            f"{len(tree.latent):,} of them in parent rows, and the limits are "
            f"{MAX_WORK:,} and {_MOST_STORED // _FEWEST_STATES:,}. Use fit, a lower order, "
            "or MC, whose posterior is exact at any size."
        )
    rngs = np.random.default_rng(sampling.seed).spawn(sampling.chains)
    chains = [Chain(tree, rng) for rng in rngs]
    tune = int(np.clip(_BRIEF_WORK // work, sampling.tune // 5 + 1, sampling.tune))
    with progress(f"Tuning {name}", 1, sampling.progressbar) as advance:
        _run(chains, tune, 1, advance, tune, adapt=True)

    def run(thin: int) -> tuple[Floats, Floats]:
        with progress(f"Sampling {name}, thinned by {thin}", 1, sampling.progressbar) as advance:
            return _run(chains, draws, thin, advance, stride)

    most = min(64 * sampling.thin, _LONGEST_RUN // (chains[0].work() * size))
    thin = max(1, min(sampling.thin, most))
    states, watched = run(thin)
    while 2 * thin <= most and draws >= 8 and not Diagnostics.of(watched).converged:
        more = run(thin)
        states = np.concatenate([states, more[0]], axis=1)[:, ::2]
        watched = np.concatenate([watched, more[1]], axis=1)[:, ::2]
        thin *= 2
    state = np.arange(sampling.chains)[:, None] * states.shape[1] + np.arange(draws) // stride
    return packed(states.reshape(-1, states.shape[2]), state.ravel(), watched.reshape(size, -1))


def packed(states: Floats, state: Ints, watched: Floats) -> Values:
    """A batch's values, all [draw, ...], from `states` [state, level + latent cell].

    `state` [draw] says which each draw uses, and `watched` [draw, quantity] opens with the
    strengths. There may be fewer states than draws, so they are cut into a piece per draw.
    """
    flat = np.zeros((len(state), -(-states.size // len(state))), np.float32)
    flat.reshape(-1)[: states.size].reshape(states.shape[::-1])[:] = states.T
    return {"states": flat, "state": state, "watched": watched}


def unpacked(tree: Tree, values: Values) -> Floats:
    """The states [level + latent cell, state] in a batch's values."""
    shape = (_state_size(tree), int(values["state"][-1]) + 1)
    flat = np.ascontiguousarray(values["states"], dtype=np.float32).reshape(-1)
    return flat[: shape[0] * shape[1]].reshape(shape)  # type: ignore[return-value]


def seated(tree: Tree, strength: Floats, rows: Floats, seed: int) -> Values:
    """Values from another sampler's `strength` [draw, level] and `rows` [draw, latent cell]."""
    chain = Chain(tree, np.random.default_rng(seed))
    chain.tuning[:] = 0
    states = []
    for chain.strength[:], chain.rows[: rows.shape[1]] in zip(strength, rows, strict=True):  # noqa: B020
        states.append(chain.run(1)[0][0])
    watched = np.hstack([strength, rows[:, chain.watched]])
    return packed(np.array(states), np.arange(len(states)), watched)


def estimate(tree: Tree) -> Values:
    """One state: the strengths that the evidence prefers, and the customers that they imply.

    With one level that is the mode of the log strength. A deeper tree's evidence has no closed
    form, so it is the mean log strength in a run of the sampler, always from the same seed.
    """
    if np.isnan(tree.centre).all():
        strength = np.ones(1)
    elif len(tree.levels) == 1:
        strength = np.exp([_peak(tree)])
    else:
        draws = int(np.clip(_BRIEF_WORK // 3 // _work(tree), 60, 3000))
        chain = Chain(tree, np.random.default_rng(0))
        watched = _run([chain], draws, 1, lambda done: None, draws, adapt=True)[1]
        strength = np.exp(np.log(watched[0, min(draws // 2, 100) :, : len(tree.levels)]).mean(0))
    strength = strength.astype(np.float32).astype(float)
    state = np.concatenate([strength, tree.effective_counts(strength)[tree.latent]])
    return packed(state[None], np.zeros(1, dtype=int), strength[None])


def _flat_density(tree: Tree) -> Callable[[float], float]:
    """The log posterior density of the log strength of a tree of one level, up to a constant."""
    small = tree.franchise
    share = small.layout.base[small.layout.parent - len(small.layout.parent)]
    return lambda x: kernels.log_density(x, small, 0, share, small.layout.count, small.total)


def _peak(tree: Tree) -> float:
    from scipy.optimize import minimize_scalar

    density = _flat_density(tree)
    grid = tree.centre[0] + np.arange(1 - kernels.REACH, kernels.REACH)
    best = max(grid, key=density)
    return minimize_scalar(lambda x: -density(x), bounds=(best - 1, best + 1)).x


def log_occam_factor(tree: Tree) -> tuple[float, float]:
    """For one level: the best strength, and log(evidence / evidence at that strength)."""
    from scipy.integrate import quad

    density, peak = _flat_density(tree), _peak(tree)
    top, steps = density(peak), np.geomspace(1e-3, 10, 9)
    area = quad(
        lambda x: np.exp(density(x) - top),
        peak - kernels.REACH,
        peak + kernels.REACH,
        points=peak + np.concatenate([-steps, steps]),
        epsrel=1e-5,
    )[0]
    log_prior = -(((peak - tree.centre[0]) / SPREAD) ** 2) / 2 - np.log(SPREAD * np.sqrt(2 * np.pi))
    return float(np.exp(peak)), float(np.log(area) + log_prior)
