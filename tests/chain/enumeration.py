"""Small random chains, and their answers from a table of every path or a dense matrix."""

from itertools import product

import numpy as np
from hypothesis import strategies as st

from bayesmc import MarkovChain
from bayesmc.chain.dynamics import Dynamics
from bayesmc.chain.group_chain import GroupChain
from bayesmc.data.states import StateSpace

seeds = st.integers(0, 10**6)
kinds = st.sampled_from(["dense", "sparse", "periodic", "reducible"])


def random_tensor(rng, m, order, kind="dense"):
    """Rows [state at each lag..., next] with the zeros that `kind` calls for."""
    shape = (m,) * (order + 1)
    grid = np.indices(shape)
    latest, following = grid[max(0, order - 1)], grid[-1]
    allowed = np.ones(shape, dtype=bool)
    if kind != "dense":
        allowed = rng.random(shape) < 0.6
    rule = np.ones(shape, dtype=bool)
    if kind == "periodic" and order:
        rule = (latest == 0) != (following == 0)
    if kind == "reducible" and order:
        rule = following >= latest
    allowed &= rule
    allowed |= rule & ~allowed.any(axis=-1, keepdims=True)
    rows = rng.uniform(0.2, 1, shape) * allowed
    return rows / rows.sum(axis=-1, keepdims=True)


def random_chain(seed, order, kind):
    """A chain, its tensor and the joint law of its opening."""
    rng = np.random.default_rng(seed)
    m = int(rng.integers(2, 4))
    tensor = random_tensor(rng, m, order, kind)
    initial = rng.dirichlet(np.ones(m**order)).reshape((m,) * order)
    return MarkovChain(tensor, initial if order else None), tensor, initial


def every_path(tensors, initial, length):
    """All paths [path, position] and their probabilities; `tensors` may be one per position."""
    order = initial.ndim
    tensors = tensors if isinstance(tensors, list) else [tensors] * length
    paths = np.array(list(product(range(tensors[0].shape[0]), repeat=length)))
    chances = np.ones(len(paths)) * initial[tuple(paths[:, :order].T)]
    for t in range(order, length):
        chances *= tensors[t - order][tuple(paths[:, t - order : t + 1].T)]
    return paths, chances


def matching(paths, given):
    return np.array([paths[:, t] == s for t, s in given.items()]).reshape(-1, len(paths)).all(0)


def laws(paths, chances):
    """P(state) [position, state]."""
    m = paths.max() + 1
    return np.array([np.bincount(column, chances, m) for column in paths.T]) / chances.sum()


def some_evidence(rng, paths, chances):
    """A few positions of one possible path."""
    path = paths[rng.choice(len(paths), p=chances / chances.sum())]
    return {t: int(s) for t, s in enumerate(path) if rng.random() < 0.4}


def dense(tensor):
    """The contexts and the matrix between them, for a tensor of order 1 or more."""
    m, order = tensor.shape[0], tensor.ndim - 1
    contexts = list(product(range(m), repeat=order))
    matrix = np.zeros((len(contexts), len(contexts)))
    for i, context in enumerate(contexts):
        for s in range(m):
            matrix[i, contexts.index((*context[1:], s))] = tensor[(*context, s)]
    return contexts, matrix


def limit(matrix):
    """The limit of the averaged powers: the lazy chain has the same one, and converges to it."""
    power = (matrix + np.eye(len(matrix))) / 2
    for _ in range(60):
        power = power @ power
        power /= power.sum(axis=1, keepdims=True)
    return power


class Tensors(Dynamics):
    """Draws of a mixture, from `tensors` [draw, component, state at each lag..., next]."""

    def __init__(self, tensors, weights):
        self.tensors, self.weights = tensors, weights
        self.space = StateSpace(tuple(range(tensors.shape[-1])))
        self.lags = tuple(range(1, tensors.ndim - 2))
        self.shape = (1, len(tensors)) if len(tensors) > 1 else ()

    def transition_probs(self, contexts, draws, component):
        return self.tensors[draws, component][:, *contexts.T]

    def opening(self, prefixes, draws):
        return np.full((1, len(prefixes), len(self.space)), 1 / len(self.space))

    def mean(self):
        return Tensors(self.tensors.mean(axis=0)[None], self.weights.mean(axis=0)[None])


def random_mixture(seed, order, kind="dense", n_draws=3, n_components=2, m=3):
    rng = np.random.default_rng(seed)
    tensors = np.array(
        [[random_tensor(rng, m, order, kind) for _ in range(n_components)] for _ in range(n_draws)]
    )
    weights = rng.dirichlet(np.full(n_components, 3), n_draws)
    return MarkovChain(GroupChain(Tensors(tensors, weights))), tensors, weights
