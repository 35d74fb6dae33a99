"""How often each criterion finds the true model: `python -m benchmarks.recovery [RUNS]`."""

import sys

import numpy as np

import bayesmc as bmc
from bayesmc.models.names import as_model
from benchmarks.calibration import STATES, simulated, tensor_from_prior

TRUTHS = ("MC1", "MC2", "MTD2", "JPD2")
CANDIDATES = "MC1,MC2,MC3,MTD2,MTD3,JPD2,JPD3"
LENGTHS = (200, 2000, 20_000)


def hits(truth: str, length: int, runs: int) -> np.ndarray:
    """The share of runs in which BIC, WAIC and LOO put `truth` first, and LOO within noise."""
    rng, found = np.random.default_rng(0), []
    for _ in range(runs):
        path = simulated(tensor_from_prior(as_model(truth), rng), length, rng)
        data = bmc.Sequences(path, states=range(STATES))
        verdict = bmc.compare(data, CANDIDATES, concentration=1, random_seed=rng).verdict
        firsts = [choice == truth for choice in (verdict.bic, verdict.waic, verdict.loo)]
        found.append([*firsts, truth in (verdict.loo, *verdict.within_noise)])
    return np.mean(found, axis=0)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 40
    print("| truth | length | BIC | WAIC | LOO | LOO, first or within noise |")
    print("|---|--:|--:|--:|--:|--:|")
    for truth in TRUTHS:
        for length in LENGTHS:
            shares = " | ".join(f"{share:.0%}" for share in hits(truth, length, runs))
            print(f"| {truth} | {length:,} | {shares} |", flush=True)
