"""A distant lag that matters though those before it do not, as in a daily or weekly cycle."""

import numpy as np

from bayesmc.arrays import Ints
from bayesmc.data.sequences import Sequences, copies_of

# A week of hours is among the lags. Each must leave this share of all the positions, since every
# model is then fitted and scored on those alone.
LONGEST_LAG, _KEPT = 200, 0.75
# They are scanned on this many positions, if a table of pairs has no more entries.
_POSITIONS = 100_000


def distant_lag(data: Sequences, after: int) -> int:
    """The lag past `after` whose association rises most over a shorter lag's; 0 if none does."""
    most = min(data.longest_hole or LONGEST_LAG, _affordable(data))
    if most <= after or len(data.space) ** 2 > _POSITIONS or data.space.end:
        return 0
    part = slice(0, min(_POSITIONS, len(data.codes)))
    codes, owners = data.codes[part].astype(np.int64), data.owners(part)
    scores = np.array(
        [_association(codes, owners, lag, len(data.space)) for lag in range(1, most + 1)]
    )
    rises = (scores - np.minimum.accumulate(scores))[after:]
    return after + 1 + int(rises.argmax()) if rises.max() > 0 else 0


def _affordable(data: Sequences) -> int:
    """The longest lag that leaves enough positions."""
    lengths, copies = data.lengths, copies_of(data)
    longer = copies.sum() - np.bincount(lengths.clip(max=LONGEST_LAG), copies, LONGEST_LAG).cumsum()
    return int((longer[:LONGEST_LAG].cumsum() <= (1 - _KEPT) * (copies @ lengths)).sum())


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
