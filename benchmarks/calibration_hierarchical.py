"""Simulation-based calibration of the hierarchical posteriors (Talts et al. 2018).

    python -m benchmarks.calibration_hierarchical [RUNS]

Each run draws strengths and rows from the prior, simulates sequences, samples, and ranks the truth
among the draws. A right sampler gives uniform ranks. The last study counts every observation
twice, and must fail.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import chisquare

import bayesmc as bmc
from bayesmc.models.names import as_model

STATES, SEQUENCES, LENGTH = 3, 6, 25
MODELS = (
    "Backoff3(concentration=1)",
    "Backoff2(concentration='learn',forbidden=[[0,1]])",
    "MC2(concentration='learn')",
    "MC1(by='sequence',pooling='partial',concentration=1)",
    "MC1(by='position',pooling='partial',concentration='learn')",
)
RANKS = 100


def dirichlet(rng, shapes):
    """A row for each row of `shapes`, drawn in logs so that tiny shapes do not underflow."""
    with np.errstate(divide="ignore", over="ignore"):
        logs = np.log(rng.gamma(shapes + 1)) + np.log(rng.random(shapes.shape)) / shapes
    rows = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return rows / rows.sum(axis=-1, keepdims=True)


def draw_from_prior(model, rng):
    """The learned strengths [k] and the rows [*model.keys, to_state], without bayesmc's code."""
    top = np.ones((STATES,) * (model.order + 1 if isinstance(model, bmc.MC) else 1))
    if model.forbidden:
        top = top * np.ones((STATES, STATES))
        for source, target in model.forbidden:
            top[..., source, target] = 0
    strengths = [rng.lognormal(0, 2)] if model.concentration == "learn" else []
    rows = dirichlet(rng, top * (strengths[0] if strengths else model.concentration))
    sizes = {"sequence": SEQUENCES, "position": LENGTH}
    for key in model.keys[: len(model.keys) + 1 - rows.ndim][::-1]:
        strengths.append(rng.lognormal(np.log(STATES), 2))
        rows = dirichlet(rng, np.stack([strengths[-1] * rows] * sizes.get(key, STATES)))
    return np.array(strengths), rows


def simulate(model, rows, rng):
    """Sequences that open with 0s, so that the opening says nothing of the rows."""
    codes = np.zeros((SEQUENCES, LENGTH), dtype=int)
    for number, time in product(range(SEQUENCES), range(model.order, LENGTH)):
        group = [{"sequence": number, "position": time}[name] for name in model.groups]
        row = rows[(*group, *codes[number, time - model.order : time])]
        codes[number, time] = rng.choice(STATES, p=row)
    return bmc.Sequences(codes, states=range(STATES))


def ranks(model, seed, copies=1):
    """One run: the rank of each true quantity among `RANKS` - 1 thinned draws."""
    rng = np.random.default_rng(seed)
    strengths, rows = draw_from_prior(model, rng)
    counts = sum([model.count(simulate(model, rows, rng))] * copies)
    post = model.sample(counts, 5 * (RANKS - 1), tune=200, chains=1, random_seed=rng)
    chosen = np.arange(0, post.predictor.size, 5)
    # A context that always occurs, and one that often does not.
    probes = np.array([counts.contexts[0], np.full(len(model.keys), STATES - 1)])
    contexts = np.vstack([probes, counts.contexts])

    def quantities(strength, table):
        likelihood = np.log(table[:, counts.row + 2, counts.target]) @ counts.count
        return np.column_stack([strength, table[:, :2, 0], likelihood]).round(9)

    learned = [n for n in ("concentration", "strength") if n in post.params]
    drawn = np.hstack([post.params[n].values.reshape(post.predictor.size, -1) for n in learned])
    draws = quantities(drawn[chosen], post.predictor.transition_probs(contexts, chosen))
    truth = quantities(strengths[None], rows[tuple(contexts.T)][None])
    names = [
        *(f"strength {k}" for k in range(len(strengths))),
        "seen row",
        "rare row",
        "likelihood",
    ]
    below, tied = (draws < truth).sum(axis=0), (draws == truth).sum(axis=0)
    return dict(zip(names, below + rng.integers(tied + 1), strict=True))


def study(name, runs, copies=1):
    """For each quantity: the p-value of uniform ranks, and the coverage of 90% intervals."""
    table = pd.DataFrame([ranks(as_model(name), seed, copies) for seed in range(runs)])
    uniform = table.apply(lambda r: chisquare(np.bincount(r * 10 // RANKS, minlength=10)).pvalue)
    covered = ((table >= 0.05 * RANKS) & (table < 0.95 * RANKS)).mean()
    return pd.DataFrame({"p_uniform": uniform, "coverage": covered})


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 500
    print(f"{runs} runs each; coverage has a standard error of {np.sqrt(0.09 / runs):.3f}")
    for name in MODELS:
        print(f"\n{name}\n{study(name, runs).round(3)}")
    print(f"\n{MODELS[0]}, every observation counted twice\n{study(MODELS[0], runs, 2).round(3)}")
