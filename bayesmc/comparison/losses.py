"""Notes on the observations that a comparison cannot score."""

from bayesmc.comparison.search import KEPT_BY_LAST_LAG
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import opening_key, opening_length, reads_column


def losses(data: Sequences, counts: Counts) -> list[str]:
    """What missing columns cost, and gaps or a lag that cost more than a fifth."""
    notes, n_obs = [], counts.n_obs
    columns = [key for key in counts.levels if reads_column(key, data)]
    if columns:
        others = [key for key in counts.levels if opening_length(key)]
        n_obs = Counts(data, lags=counts.lags, by=others, condition_on=counts.condition_on).n_obs
        if lost := n_obs - counts.n_obs:
            notes.append(
                f"A missing {' or '.join(columns)} leaves {lost:,} of {n_obs:,} steps unscored, "
                "for every model."
            )
    if not counts.order or n_obs >= KEPT_BY_LAST_LAG * data.state_counts[:-1].sum():
        return notes
    if data.state_counts[-1] and not data.longest_hole:
        opening = opening_key(counts.order)
        summed = Counts(data, 0, by=opening, condition_on=counts.condition_on).n_obs
        if n_obs < KEPT_BY_LAST_LAG * summed:
            notes.append(
                f"Gaps cost this comparison {1 - n_obs / summed:.0%} of its observations: "
                f'{n_obs:,} are scored, and gaps="sum" (--gaps sum) would score {summed:,}.'
            )
    if counts.order > 1 and n_obs < KEPT_BY_LAST_LAG * (most := Counts(data, 1).n_obs):
        cause = f"Lag {counts.order}" if counts.order >= counts.condition_on else "condition_on"
        notes.append(
            f"{cause} costs this comparison {1 - n_obs / most:.0%} of its observations: "
            f"{n_obs:,} are scored, of {most:,} at order 1."
        )
    return notes
