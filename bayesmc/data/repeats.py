"""Notice data in which no state ever follows itself."""

import numpy as np

from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences

# If independent states would repeat this often, none repeats by chance once in 20,000 data sets.
FEWEST_EXPECTED = 10


def advice_on_repeats(data: Sequences | Counts) -> list[str]:
    """A note, if the data hold no repeat and chance does not explain that."""
    if isinstance(data, Counts) and 1 not in data.lags:
        return []
    pairs = data.project((1,))[0] if isinstance(data, Counts) else Counts(data, 1)
    sources, targets, size = pairs.contexts[pairs.row, 0], pairs.target, len(data.space)
    if not pairs.n_obs or (sources == targets).any():
        return []
    leaving, entering = (np.bincount(side, pairs.count, size) for side in (sources, targets))
    if leaving @ entering / pairs.n_obs < FEWEST_EXPECTED:
        return []
    return [
        f"No state follows itself in {pairs.n_obs:,} transitions. If none can, use a model such as "
        "MC1(forbidden=repeats)."
    ]
