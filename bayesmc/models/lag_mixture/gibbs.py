"""A Gibbs sampler for a sum of lags, which deals each cell's count among the lags.

Given the deal, the weights and the rows are conjugate, however small their concentrations are.
"""

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks
from bayesmc.data.counts import Counts
from bayesmc.inference.draws import Draws, Sampling, Values
from bayesmc.jit import jit
from bayesmc.models.lag_mixture.em import matrix_entries
from bayesmc.parallel import thread_map
from bayesmc.progress import progress

# Sweeps between draws: as many as visit this many cells and entries, within these bounds.
_VISITS, _FEWEST_SWEEPS, _MOST_SWEEPS = 8000, 2, 16
# A matrix per lag leaves a ridge of equal fits, which takes this many times the sweeps.
_RIDGE = 5
# Stretches of this many visits keep the progress bar and Ctrl-C alive.
_BRIEF = 4 * 10**6


def gibbs(
    name: str, counts: Counts, priors: Values, starts: list[Values], sampling: Sampling
) -> Draws:
    """Chains are spread over `starts`. `latent["loo"]` [cell] has the parameters integrated out."""
    rows, weights = (np.array(prior, order="C") for prior in priors.values())
    entries, n_to = np.ascontiguousarray(matrix_entries(counts)), counts.space.n_to
    work = entries.size + rows.size
    thin = sampling.thin * int(np.clip(_VISITS // work, _FEWEST_SWEEPS, _MOST_SWEEPS))
    if rows.ndim == 3:  # Each lag has a matrix of its own.
        entries += rows[0].size * np.arange(len(rows))
        thin *= _RIDGE
    model = (entries, counts.count.astype(np.int64), rows.reshape(-1, n_to), weights)
    chains, rngs = (
        range(sampling.chains),
        np.random.default_rng(sampling.seed).spawn(sampling.chains),
    )
    points = np.array([np.append(start["transition"], start["weights"]) for start in starts])
    points = points.take(chains, axis=0, mode="wrap")
    draws = np.empty((*sampling.shape, points.shape[1]))
    inverse = np.zeros((sampling.chains, len(entries)))

    def run(part: slice, thin: int) -> None:
        thread_map(
            lambda c: _sweeps(rngs[c], *model, points[c], thin, draws[c, part], inverse[c]), chains
        )

    total = sampling.tune + sampling.draws * thin
    with progress(f"Sampling {name}", total, sampling.progressbar) as advance:
        for part in blocks(sampling.tune, work, _BRIEF):
            run(slice(1), part.stop - part.start)
            advance(part.stop)
        inverse[:] = 0
        for part in blocks(sampling.draws, work * thin, _BRIEF):
            run(part, thin)
            advance(sampling.tune + part.stop * thin)
    flat = draws.reshape(-1, draws.shape[2])
    values = {
        "transition": flat[:, : rows.size].reshape(-1, *rows.shape),
        "weights": flat[:, rows.size :],
    }
    loo = -np.log(inverse.sum(axis=0) / len(flat))
    return Draws("gibbs", sampling.shape, values, seed=sampling.seed, latent={"loo": loo})


@jit(nogil=True, error_model="numpy")
def _sweeps(
    rng: np.random.Generator,
    entries: Ints,
    count: Ints,
    row_prior: Floats,
    weight_prior: Floats,
    point: Floats,
    thin: int,
    kept: Floats,
    inverse: Floats,
) -> None:
    """Move `point`, the flat rows and then the weights, and put every `thin`-th in `kept`."""
    size, n_to = row_prior.size, row_prior.shape[1]
    prior, dealt = np.append(row_prior, weight_prior), np.empty_like(entries)
    for draw in range(len(kept)):
        for _ in range(thin):
            _deal(rng, entries, count, point[:size], point[size:], dealt)
            shapes = prior.copy()
            for cell in range(len(entries)):
                for lag in range(entries.shape[1]):
                    shapes[entries[cell, lag]] += dealt[cell, lag]
                    shapes[size + lag] += dealt[cell, lag]
            for low in range(0, size, n_to):
                _dirichlet(rng, shapes[low : low + n_to], point[low : low + n_to])
            _dirichlet(rng, shapes[size:], point[size:])
        for entry in range(len(point)):
            kept[draw, entry] = point[entry]
        _add_inverse(entries, count, dealt, shapes[:size], shapes[size:], n_to, inverse)


@jit(error_model="numpy")
def _deal(
    rng: np.random.Generator, entries: Ints, count: Ints, rows: Floats, weights: Floats, dealt: Ints
) -> None:
    """Draw how many of each cell's observations each lag gave, into `dealt` [cell, lag]."""
    n_lags = len(weights)
    terms, later = np.empty(n_lags), np.zeros(n_lags + 1)
    for cell in range(len(entries)):
        for lag in range(n_lags - 1, -1, -1):
            terms[lag] = weights[lag] * rows[entries[cell, lag]] + 1e-300
            later[lag] = later[lag + 1] + terms[lag]
        left = count[cell]
        for lag in range(n_lags):
            share = terms[lag] / later[lag]
            if share == 1 or not left:
                dealt[cell, lag] = left
            elif left == 1:
                dealt[cell, lag] = rng.random() < share
            else:
                dealt[cell, lag] = rng.binomial(left, share)
            left -= dealt[cell, lag]


@jit(error_model="numpy")
def _dirichlet(rng: np.random.Generator, shapes: Floats, row: Floats) -> None:
    top, total = -np.inf, 0.0
    for j in range(len(row)):
        # A small shape is boosted by 1 and scaled back in logs, where it cannot underflow.
        row[j] = np.log(rng.standard_gamma(shapes[j] + (shapes[j] < 1)))
        if shapes[j] < 1:
            row[j] -= rng.exponential() / shapes[j]
        top = max(top, row[j])
    for j in range(len(row)):
        row[j] = np.exp(max(row[j] - top, -600))
        total += row[j]
    for j in range(len(row)):
        row[j] /= total


@jit(error_model="numpy")
def _add_inverse(
    entries: Ints, count: Ints, dealt: Ints, rows: Floats, weights: Floats, n_to: int, sums: Floats
) -> None:
    """Add 1 / P(an observation | the others and their deal), whose mean is 1 / its LOO probability.

    `rows` and `weights` are the concentrations given the whole deal.
    """
    totals, n_weights = rows.reshape(-1, n_to).sum(axis=1), weights.sum() - 1
    for cell in range(len(entries)):
        for own in range(len(weights)):
            if dealt[cell, own]:
                taken, chance = entries[cell, own], 0.0
                for lag in range(len(weights)):
                    entry = entries[cell, lag]
                    row = totals[entry // n_to] - (entry // n_to == taken // n_to)
                    chance += (weights[lag] - (lag == own)) * (rows[entry] - (entry == taken)) / row
                sums[cell] += dealt[cell, own] / count[cell] * n_weights / chance
