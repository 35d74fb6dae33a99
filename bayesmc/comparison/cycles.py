"""A distant lag that matters though those before it do not, as in a daily or weekly cycle."""

import numpy as np

from bayesmc.arrays import Ints
from bayesmc.data.sequences import Sequences

# A week of hours is among the lags, and each leaves three quarters of the longest sequence.
LONGEST_LAG, _SHARE = 200, 4
# They are scanned on this many positions, if a table of pairs has no more entries.
_POSITIONS = 100_000


def distant_lag(data: Sequences, after: int) -> int:
    """The lag past `after` whose association rises most over a shorter lag's; 0 if none does."""
    most = min(LONGEST_LAG, data.longest_hole or LONGEST_LAG, int(data.lengths.max()) // _SHARE)
    if most <= after or len(data.space) ** 2 > _POSITIONS or data.space.end:
        return 0
    part = slice(0, min(_POSITIONS, len(data.codes)))
    codes, owners = data.codes[part].astype(np.int64), data.owners(part)
    scores = np.array(
        [_association(codes, owners, lag, len(data.space)) for lag in range(1, most + 1)]
    )
    rises = (scores - np.minimum.accumulate(scores))[after:]
    return after + 1 + int(rises.argmax()) if rises.max() > 0 else 0


def _association(codes: Ints, owners: Ints, lag: int, size: int) -> float:
    """The log-likelihood that the state `lag` steps back gains over independence."""
    from scipy.special import xlogy

    earlier, later = codes[:-lag], codes[lag:]
    known = (earlier >= 0) & (later >= 0) & (owners[:-lag] == owners[lag:])
    pairs = np.bincount((earlier * size + later)[known], minlength=size**2).reshape(size, size)
    cells, rows, columns, total = (
        xlogy(n, n).sum() for n in (pairs, pairs.sum(axis=1), pairs.sum(axis=0), pairs.sum())
    )
    return float(cells - rows - columns + total)
