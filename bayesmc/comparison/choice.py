"""The models that `compare` tries when it is given none."""

from math import log

from bayesmc.comparison.table import ENOUGH_SEQUENCES
from bayesmc.data.counts import Counts, counted
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import ordered_keys

_LONGEST = 8
# Backoff's sampler takes seconds up to this many observations and cells, and minutes far past them.
_PLENTY = 10**6
_QUICK_CELLS = 8000


def suitable_models(data: Sequences | Counts) -> list[str]:
    """Names of models that these data can support and that run quickly at their size."""
    m = max(2, data.space.n_to)
    n = data.n_obs if isinstance(data, Counts) else Counts(data, 1).n_obs
    # One lag past what a full table could fill, while the contexts stay few enough to be quick.
    filled = min(_LONGEST, max(2, min(int(log(1 + n / 10, m)) + 1, int(log(70_000, m)) - 1)))
    # Backoff needs no full table, so it may look further.
    longest = _affordable(data, n, max(filled, 4 * (n <= _PLENTY)))
    if not longest:
        return ["MC0"]
    reach = min(filled, longest)
    names = [f"MC{k}" for k in range(reach + 1) if k <= 1 or m**k <= n]
    if reach > 1:
        names += [f"MTD{k}" for k in sorted({2, min(3, reach)}) if m <= 30 and m**k <= 10**4]
        names += ["MTDg2"] * (m <= 8 and n <= 10**4) + ["JPD2"] * (m <= 20)
    depth = longest if n <= _PLENTY else 1
    while depth > 1 and len(counted(data, ordered_keys(range(1, depth + 1))).count) > _QUICK_CELLS:
        depth -= 1
    names += [f"Backoff{depth}"] * (depth > 1)
    names += [f"MC{reach}(concentration='learn')"] * (depth == 1 or depth < reach)
    if isinstance(data, Sequences) and data.n_sequences >= ENOUGH_SEQUENCES:
        length = int(data.lengths.max())
        panel = data.lengths.min() == length > 2 + data.space.start + data.space.end
        names += ["MC1(by='position',pooling='partial')"] * bool(panel and length * m * m <= 10**4)
    return names


def _affordable(data: Sequences | Counts, n: int, most: int) -> int:
    """The longest order up to `most` that keeps enough of the `n` observations of order 1."""
    if isinstance(data, Counts):
        return min(most, sum(lag == place + 1 for place, lag in enumerate(data.lags)))
    order = min(1, n)
    # A second lag is worth half of the observations, and further ones a fifth.
    while 0 < order < most and Counts(data, order + 1).n_obs >= (0.5 if order == 1 else 0.8) * n:
        order += 1
    return order
