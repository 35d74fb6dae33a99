"""R̂ and bulk effective draws (Vehtari et al. 2021), for thousands of quantities at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks
from bayesmc.parallel import thread_map


@dataclass(frozen=True)
class Diagnostics:
    """Whether a sampler's draws can be trusted.

    The limits are R̂ ≤ 1.01, 400 effective draws and no divergences. With fewer than 4,000 draws
    the first two widen in proportion, since such a run could not meet them by chance alone.
    """

    rhat_max: float
    ess_min: float
    divergences: int
    n_draws: int

    @classmethod
    def of(cls, draws: Floats, divergences: int = 0) -> Self:
        """Judge draws [chain, draw, quantity]."""
        rhat, ess = rhat_and_ess(draws)
        n = draws.shape[0] * draws.shape[1]
        if not len(rhat):
            # Nothing moved, which is right only if nothing is free to.
            return cls(1.0, n, divergences, n)
        return cls(float(rhat.max()), float(ess.min()), divergences, n)

    @property
    def problems(self) -> list[str]:
        shortfall = max(1, 4000 / self.n_draws)
        rhat_limit, ess_limit = 1 + 0.01 * min(10, shortfall), 400 / shortfall
        checks = {
            f"R-hat {self.rhat_max:.3f} is above {rhat_limit:.2f}": self.rhat_max <= rhat_limit,
            f"{self.ess_min:.0f} effective draws are under {ess_limit:.0f}": (
                self.ess_min >= ess_limit
            ),
            f"{self.divergences} divergences": not self.divergences,
        }
        return [problem for problem, passed in checks.items() if not passed]

    @property
    def converged(self) -> bool:
        return not self.problems


def rhat_and_ess(draws: Floats) -> tuple[Floats, Floats]:
    """Both measures for each quantity that varies among draws [chain, draw, quantity]."""
    from scipy.special import ndtri

    chains, length, _ = draws.shape
    half = length // 2
    low, high = draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
    # Rounding alone is no variation.
    varying = np.flatnonzero(~(high - low <= 1e-13 * np.abs(high)))
    if half < 4 or not len(varying):
        return np.full(len(varying), np.nan), np.full(len(varying), np.nan)
    n = 2 * chains * half
    scores = ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25)).astype(np.float32)

    def normal_scores(order: Ints) -> Floats:
        ranked = np.empty(order.shape, np.float32)
        np.put_along_axis(ranked, order, scores, axis=1)
        return ranked.reshape(len(order), 2 * chains, half)  # type: ignore[return-value]

    def measure(part: slice) -> tuple[Floats, Floats]:
        chosen = np.moveaxis(draws[..., varying[part]], 2, 0)
        split = np.concatenate([chosen[..., :half], chosen[..., -half:]], axis=1).reshape(-1, n)
        order = np.argsort(split, axis=1)
        median = np.take_along_axis(split, order[:, n // 2 - 1 : n // 2 + 1], 1).mean(axis=1)
        bulk = normal_scores(order)
        folded = normal_scores(np.argsort(np.abs(split - median[:, None]), axis=1))
        return np.maximum(_rhat(bulk), _rhat(folded)), _ess(bulk)

    parts = thread_map(measure, blocks(len(varying), n, budget=2**18))
    return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])


def _rhat(draws: Floats) -> Floats:
    n = draws.shape[2]
    between, within = draws.mean(axis=2).var(axis=1, ddof=1), draws.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + (n - 1) / n)


def _ess(draws: Floats) -> Floats:
    from scipy import fft

    _, chains, n = draws.shape
    means = draws.mean(axis=2, keepdims=True)
    size = fft.next_fast_len(2 * n, real=True)
    power = (np.abs(fft.rfft(draws - means, size)) ** 2).mean(axis=1)
    covariance = fft.irfft(power, size)[:, :n] / n
    pooled = covariance[:, :1] + means.var(axis=1, ddof=1)
    rho = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / pooled
    rho[:, 0] = 1
    # Geyer's sequence: sums of pairs, up to the first that is not positive, made monotone.
    pairs = rho[:, : (n - 1) // 2 * 2].reshape(len(rho), -1, 2).sum(axis=2)
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    kept[:, -1] = False
    following = np.take_along_axis(rho, 2 * kept.sum(axis=1, keepdims=True), 1)[:, 0]
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1) - 1 + following.clip(0)
    return chains * n / np.maximum(time, 1 / np.log10(chains * n))
