"""R̂ and bulk effective draws (Vehtari et al. 2021), for thousands of quantities at once."""

from dataclasses import dataclass

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks
from bayesmc.parallel import thread_map

# The limits of Vehtari et al. (2021), which are meant for a run of this many draws.
MAX_RHAT, MIN_ESS, FULL_RUN = 1.01, 400, 4000


class ConvergenceWarning(UserWarning):
    """A sampler failed its checks on every try.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=bmc.ConvergenceWarning):
    ...     post = bmc.MC(1).sample("aabab")
    """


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

    @property
    def problems(self) -> list[str]:
        """The checks that fail, in words."""
        shortfall = max(1, FULL_RUN / self.n_draws)
        rhat_limit, ess_limit = 1 + (MAX_RHAT - 1) * min(10, shortfall), MIN_ESS / shortfall
        problems = []
        # Written so that NaN fails.
        if not self.rhat_max <= rhat_limit:
            problems.append(f"R-hat {self.rhat_max:.3f} is above {rhat_limit:.2f}")
        if not self.ess_min >= ess_limit:
            problems.append(f"{self.ess_min:.0f} effective draws are under {ess_limit:.0f}")
        if self.divergences:
            problems.append(f"{self.divergences} divergences")
        return problems

    @property
    def converged(self) -> bool:
        """Whether every check passes."""
        return not self.problems


def diagnose(draws: Floats, divergences: int = 0) -> Diagnostics:
    """Judge draws [chain, draw, quantity]."""
    rhat, ess = rhat_and_ess(draws)
    n = draws.shape[0] * draws.shape[1]
    if not len(rhat):
        # Nothing moved, which is right only if nothing is free to.
        return Diagnostics(1.0, n, divergences, n)
    return Diagnostics(float(rhat.max()), float(ess.min()), divergences, n)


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
    # Equal draws share their average rank, which is a whole number or a half.
    scores = ndtri((np.arange(2, 2 * n + 1) / 2 - 0.375) / (n + 0.25)).astype(np.float32)

    def normal_scores(values: Floats) -> tuple[Floats, Floats]:
        """The scores [quantity, half chain, draw] of the ranks, and the `values` in order."""
        order = np.argsort(values, axis=1)
        order += n * np.arange(len(order))[:, None]
        ordered, ranked = values.take(order), np.empty(values.size, np.float32)
        ranked[order] = scores.take(_doubled_ranks(ordered))
        return ranked.reshape(len(order), 2 * chains, half), ordered  # type: ignore[return-value]

    def measure(part: slice) -> tuple[Floats, Floats]:
        chosen = np.moveaxis(draws[..., varying[part]], 2, 0)
        split = np.concatenate([chosen[..., :half], chosen[..., -half:]], axis=1).reshape(-1, n)
        bulk, ordered = normal_scores(split)
        median = ordered[:, n // 2 - 1 : n // 2 + 1].mean(axis=1, keepdims=True)
        folded = normal_scores(np.abs(split - median))[0]
        return np.fmax(_rhat(bulk), _rhat(folded)), _ess(bulk)

    parts = thread_map(measure, blocks(len(varying), n, budget=2**18))
    return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])


def _doubled_ranks(ordered: Floats) -> Ints:
    """Twice the average rank, from 0, of each entry in the sorted rows [quantity, draw]."""
    n = ordered.shape[1]
    is_first = np.ones(ordered.shape, dtype=bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.flatnonzero(is_first)
    lengths = np.diff(firsts, append=ordered.size)
    return np.repeat(2 * (firsts % n) + lengths - 1, lengths).reshape(ordered.shape)


def _rhat(draws: Floats) -> Floats:
    n = draws.shape[2]
    between, within = draws.mean(axis=2).var(axis=1, ddof=1), draws.var(axis=2, ddof=1).mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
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
