"""WAIC and PSIS-LOO, once per distinct unit and weighted by its count afterwards."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks, logsumexp, softmax
from bayesmc.inference.lbfgs import minimise

# Above this Pareto k, importance sampling is not reliable.
GOOD_K = 0.7


class Pointwise(NamedTuple):
    """What the criteria need of each unit [unit]. `pareto_k` is NaN where LOO is exact."""

    loo: Floats
    lppd: Floats
    p_waic: Floats
    pareto_k: Floats

    @classmethod
    def joined(cls, parts: Iterable["Pointwise"]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, units: Ints) -> Self:
        return type(self)(*(terms[units] for terms in self))


@dataclass(frozen=True, eq=False)
class Elpd:
    """An estimate of the expected log pointwise predictive density, named as in ArviZ.

    `elpd_i` and `pareto_k` have an entry per distinct unit, which occurs `weight` times.
    """

    kind: str
    elpd: float
    se: float
    p: float
    unit: str
    elpd_i: Floats = field(repr=False)
    pareto_k: Floats = field(repr=False)
    weight: Ints = field(repr=False)

    @property
    def n_data_points(self) -> int:
        """The number of units."""
        return round(self.weight.sum())

    @property
    def pareto_k_max(self) -> float:
        """The largest Pareto k; NaN where LOO needs no importance sampling."""
        return float(np.fmax.reduce(self.pareto_k))

    def __repr__(self) -> str:
        return (
            f"elpd_{self.kind} {self.elpd:.2f} (se {self.se:.2f}), p_{self.kind} {self.p:.2f}, "
            f"over {self.n_data_points:,} {self.unit}s"
        )


def summed_elpd(kind: str, pointwise: Pointwise, weight: Ints, unit: str) -> Elpd:
    """The "loo" or "waic" estimate from the terms of units that each occur `weight` times."""
    each = pointwise.loo if kind == "loo" else pointwise.lppd - pointwise.p_waic
    total, effective = float(weight @ each), float(weight @ (pointwise.lppd - each))
    error = standard_error(each, weight)
    return Elpd(kind, total, error, effective, unit, each, pointwise.pareto_k, weight)


def standard_error(terms: Floats, weight: Ints) -> float:
    """The standard error of a sum in which each of `terms` occurs `weight` times."""
    n = weight.sum()
    if n < 2 or not np.isfinite(terms).all():
        return float("nan")
    return float(np.sqrt(weight @ (terms - weight @ terms / n) ** 2 * n / (n - 1)))


def log_mean(log_likelihood: Floats) -> Floats:
    """The log of the mean probability over draws [unit], from logarithms [unit, draw]."""
    if log_likelihood.shape[1] == 1:
        return log_likelihood[:, 0]
    return logsumexp(log_likelihood)[:, 0] - np.log(log_likelihood.shape[1])


def pointwise(log_likelihood: Floats, weights: Floats | None = None) -> Pointwise:
    """The criteria's terms from log-likelihoods [unit, draw], which had these survey `weights`."""
    parts = blocks(len(log_likelihood), log_likelihood.shape[1], 2**18)
    if weights is None or (weights == 1).all():
        return Pointwise.joined(_pointwise(log_likelihood[part]) for part in parts)
    return Pointwise.joined(_weighted(log_likelihood[part], weights[part]) for part in parts)


def _pointwise(log_likelihood: Floats) -> Pointwise:
    loo, pareto_k = _psis(log_likelihood)
    return Pointwise(loo, log_mean(log_likelihood), log_likelihood.var(axis=1), pareto_k)


def _weighted(log_likelihood: Floats, weights: Floats) -> Pointwise:
    """Without a unit of weight w, its mean probability is E[p^(1 − w)] / E[p^(−w)]."""
    whole, pareto_k = _psis(weights[:, None] * log_likelihood)
    loo = whole - _psis((weights[:, None] - 1) * log_likelihood)[0]
    return Pointwise(loo, log_mean(log_likelihood), weights * log_likelihood.var(axis=1), pareto_k)


def _psis(log_likelihood: Floats) -> tuple[Floats, Floats]:
    """Pareto-smoothed importance sampling (Vehtari et al. 2024), for all units at once."""
    n = log_likelihood.shape[1]
    n_tail = int(min(n / 5, 3 * np.sqrt(n)))
    lowest = log_likelihood.min(axis=1)
    ratios = np.exp(lowest[:, None] - log_likelihood)
    if n_tail < 5:
        return lowest - np.log(ratios.mean(axis=1)), np.full(len(ratios), np.inf)
    ratios.partition(n - n_tail - 1, axis=1)
    cutoff, tail = ratios[:, [n - n_tail - 1]], np.sort(ratios[:, n - n_tail :], axis=1)
    with np.errstate(all="ignore"):
        k, scale = _fit_pareto(tail - cutoff)
        survival = np.log1p(-np.arange(0.5, n_tail) / n_tail)
        smoothed = np.minimum(cutoff + scale * np.expm1(-k * survival) / k, 1)
        # Outside the tail, weight × likelihood is the same for every draw.
        shrinkage = smoothed / tail
    fitted = np.isfinite(shrinkage).all(axis=1, keepdims=True)
    smoothed, shrinkage = np.where(fitted, smoothed, tail), np.where(fitted, shrinkage, 1)
    total = ratios[:, : n - n_tail].sum(axis=1) + smoothed.sum(axis=1)
    loo = lowest + np.log((n - n_tail + shrinkage.sum(axis=1)) / total)
    # A tail that is flat needs no smoothing; one that underflows is beyond it.
    return loo, np.where(fitted, k, np.where(cutoff > 1e-100, np.nan, np.inf))[:, 0]


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Generalised Pareto shape and scale [unit, 1] of sorted rows (Zhang and Stephens 2009)."""
    n = excess.shape[1]
    size = 30 + int(np.sqrt(n))
    spread = 1 - np.sqrt(size / (np.arange(size) + 0.5))
    grid = 1 / excess[:, [-1]] + spread / (3 * excess[:, [int(n / 4 - 0.5)]])
    # A product of four factors shares one logarithm.
    factors = np.ones((len(excess), size, -(-n // 4)))
    for offset in range(4):
        quarter = excess[:, None, offset::4]
        factors[..., : quarter.shape[2]] *= 1 - grid[..., None] * quarter
    shapes = np.log(factors).sum(axis=2) / n
    profile = n * (np.log(-grid / shapes) - shapes - 1)
    rate = (grid * softmax(profile)).sum(axis=1, keepdims=True)
    k = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    return (n * k + 5) / (n + 10), -k / rate


def stacking_weights(elpd_i: Floats, weight: Ints) -> Floats:
    """The mixture of models that maximises the LOO score, from terms [unit, model]."""
    density = np.exp(elpd_i - elpd_i.max(axis=1, keepdims=True))
    share = weight / weight.sum()

    # Without the constraint, this loss has its minimum where the weights sum to 1.
    def loss(w: Floats) -> tuple[float, Floats]:
        mixed = density @ w + 1e-300
        return w.sum() - share @ np.log(mixed), 1 - (share / mixed) @ density

    k = density.shape[1]
    found = minimise(loss, np.full(k, 1 / k), [(1e-12, 2)] * k, ftol=1e-15, gtol=1e-10)[1]
    found[found < 1e-10] = 0
    return found / found.sum()
