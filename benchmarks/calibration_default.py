"""Do MC's default intervals cover? `python -m benchmarks.calibration_default [RUNS]`.

That prior is taken from the data, so ranks need not be uniform, and coverage is measured directly.
"""

import sys

import numpy as np

import bayesmc as bmc
from benchmarks.calibration import simulated

# The order, the states, the concentration that the true rows are drawn with, and the length.
CHAINS = [
    (1, 2, 1, 50),
    (1, 4, 1, 300),
    (1, 20, 0.1, 1000),
    (1, 50, 0.05, 2000),
    (2, 4, 0.05, 500),
    (2, 5, 0.3, 500),
    (2, 8, 0.1, 1000),
    (3, 3, 1, 300),
    (3, 4, 5, 2000),
]


def coverage(
    order: int, states: int, concentration: float, length: int, runs: int, slack: float = 0
) -> float:
    """How often the 90% interval holds the true probability, in the contexts that occur."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(runs):
        tensor = rng.dirichlet(np.full(states, concentration), (states,) * order)
        data = bmc.Sequences(simulated(tensor, length, rng), states=range(states))
        post = bmc.MC(order).sample(data, draws=100, random_seed=rng)
        low, high = np.quantile(post.params["transition"], [0.05, 0.95], axis=(0, 1))
        truth = tensor[*post.counts.contexts.T]
        covered.append(((low - slack <= truth) & (truth <= high + slack)).mean())
    return float(np.mean(covered))


if __name__ == "__main__":
    print("| order | states | true rows' concentration | length | 90% coverage | to within 0.001 |")
    print("|--:|--:|--:|--:|--:|--:|")
    for chain in CHAINS:
        runs = int(sys.argv[1]) if sys.argv[1:] else 1000 if chain[1] < 8 else 100
        shares = [f"{coverage(*chain, runs, slack):.1%}" for slack in (0, 0.001)]
        print(f"| {' | '.join(f'{x:,}' for x in chain)} | {' | '.join(shares)} |", flush=True)
