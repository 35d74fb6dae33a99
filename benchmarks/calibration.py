"""Simulation-based calibration (Talts et al. 2018): `python -m benchmarks.calibration [RUNS]`.

Each run draws parameters from the prior, simulates data from them, samples the posterior and
ranks the truth among the draws. If the posterior is right, the ranks are uniform. The simulator
writes each family's formula afresh, so that it shares no code with what it checks.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

import bayesmc as bmc
from bayesmc.models.names import as_model

STATES = 3
FAMILIES = ("MC2", "MTD2", "JPD2", "MTDg2", "MTD(lags=[1,2,3],weight_concentration=0.25)")
# The mixture's first 200 data sets happen to cover 86%, under a plain Gibbs sampler too.
RUNS = dict.fromkeys(FAMILIES, 200) | {"Mixture(MC1,components=2)": 500}


def tensor_from_prior(model: bmc.Model, rng: np.random.Generator) -> np.ndarray:
    """P(next state) [oldest state, ..., latest state, next state] at one draw from the prior."""
    order, flat = model.order, np.ones(STATES)
    if isinstance(model, bmc.MC):
        return rng.dirichlet(flat, (STATES,) * order)
    matrices = rng.dirichlet(flat, (order, STATES))
    if isinstance(model, bmc.MTD):
        matrices[:] = matrices[0]
    history = np.indices((STATES,) * order)
    rows = np.array([matrices[lag][history[-1 - lag]] for lag in range(order)])
    if isinstance(model, bmc.JPD):
        return rows.prod(axis=0) / rows.prod(axis=0).sum(axis=-1, keepdims=True)
    return np.tensordot(rng.dirichlet(np.full(order, model.weight_concentration)), rows, 1)


def simulated(tensor: np.ndarray, length: int, rng: np.random.Generator) -> list[int]:
    order, cumulative = tensor.ndim - 1, tensor.cumsum(axis=-1)[..., :-1]
    path = rng.integers(len(tensor), size=order).tolist()
    for chance in rng.random(length - order):
        path.append(int((cumulative[tuple(path[len(path) - order :])] < chance).sum()))
    return path


def one_run(model: bmc.Model, rng: np.random.Generator, copies: int) -> tuple[np.ndarray, bool]:
    """The truth's ranks, from 0 to 1, for P(next = s) after a run of s; and if the run converged.

    With two `copies` of the data the likelihood is squared, which is wrong.
    """
    if isinstance(model, bmc.Mixture):
        weights = rng.dirichlet(np.ones(2))
        tensors = rng.dirichlet(np.ones(STATES), (2, STATES))
        data = [simulated(tensors[k], 8, rng) for k in rng.choice(2, 25, p=weights)]
    else:
        weights, tensors = np.ones(1), tensor_from_prior(model, rng)[None]
        data = [simulated(tensors[0], 150, rng)]
    data = bmc.Sequences(data * copies, states=range(STATES))
    post = model.sample(data, random_seed=rng, progressbar=False)
    each = np.arange(STATES)
    contexts = np.repeat(each[:, None], model.order, axis=1)
    truth = weights @ tensors[:, *contexts.T, each]
    draws = sum(
        share[:, None] * post.predictor.transition_probs(contexts, component=k)[:, each, each]
        for k, share in enumerate(post.predictor.component_weights.T)
    )
    return (draws < truth).mean(axis=0), post.converged


class Study(NamedTuple):
    ranks: np.ndarray  # [run, quantity]
    converged: int

    @classmethod
    def of(cls, one_run: Callable[[np.random.Generator], tuple], runs: int) -> Self:
        rng = np.random.default_rng(0)
        ranks, converged = zip(*(one_run(rng) for _ in range(runs)), strict=True)
        return cls(np.array(ranks), sum(converged))

    def __str__(self) -> str:
        return (
            f"{self.converged} of {len(self.ranks)} converged, coverage {self.coverage:.1%}, "
            f"uniformity p {self.uniformity:.2g}, {'passes' if self.passes else 'fails'}"
        )

    @property
    def coverage(self) -> float:
        """How often the central 90% interval holds the truth."""
        return float((abs(self.ranks - 0.5) < 0.45).mean())

    @property
    def uniformity(self) -> float:
        """The least Kolmogorov-Smirnov p-value over the quantities, times their number."""
        return min(1, stats.kstest(self.ranks, "uniform").pvalue.min() * self.ranks.shape[1])

    @property
    def passes(self) -> bool:
        """Both tests at the 1% level. A run's quantities are close to independent."""
        error = np.sqrt(0.9 * 0.1 / self.ranks.size)
        return self.uniformity > 0.01 and abs(self.coverage - 0.9) < 2.58 * error


def study(name: str, runs: int, copies: int = 1) -> Study:
    """Under the flat prior, since the ranks are uniform only if the prior owes the data nothing."""
    model = as_model(name).replace(concentration=1)
    return Study.of(lambda rng: one_run(model, rng, copies), runs)


if __name__ == "__main__":
    print("| model | likelihood | converged | 90% coverage | uniformity p | passes |")
    print("|---|---|--:|--:|--:|---|")
    for name, copies in [(n, 1) for n in RUNS] + [(n, 2) for n in FAMILIES[:3]]:
        runs = int(sys.argv[1]) if sys.argv[1:] else RUNS[name]
        found = study(name, runs, copies)
        print(
            f"| `{name}` | {'right' if copies == 1 else 'squared'} | {found.converged} of {runs} "
            f"| {found.coverage:.1%} | {found.uniformity:.2g} "
            f"| {'yes' if found.passes else 'no'} |",
            flush=True,
        )
