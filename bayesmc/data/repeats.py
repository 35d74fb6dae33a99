"""Notice data in which no state ever follows itself."""

import numpy as np

from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences

# If independent states would repeat this often, none repeats by chance once in 20,000 data sets.
FEWEST_EXPECTED = 10


def has_repeats(counts: Counts) -> bool:
    """Whether `counts` show a state that follows itself. Lag 1 is the last key of a context."""
    return 1 in counts.lags and bool((counts.contexts[counts.row, -1] == counts.target).any())


def advice_on_repeats(data: Sequences | Counts) -> list[str]:
    """A note, if the data hold no repeat and chance does not explain that."""
    if isinstance(data, Counts) and 1 not in data.lags:
        return []
    pairs = data.project((1,))[0] if isinstance(data, Counts) else Counts(data, 1)
    if not pairs.n_obs or has_repeats(pairs):
        return []
    sources, targets, size = pairs.contexts[pairs.row, 0], pairs.target, len(data.space)
    leaving, entering = (np.bincount(side, pairs.count, size) for side in (sources, targets))
    if leaving @ entering / pairs.n_obs < FEWEST_EXPECTED:
        return []
    return [
        f"No state follows itself in {pairs.n_obs:,} transitions. If none can, use a model such as "
        "MC1(forbidden=repeats)."
    ]
