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
    opening = max(map(opening_length, counts.keys), default=0)
    order, n_known = max(counts.order, opening), data.state_counts[:-1].sum()

    if order > 1 and n_obs < KEPT_BY_LAST_LAG * n_known:
        most = (Counts(data, 0, by=opening_key(1)) if opening else Counts(data, 1)).n_obs
        if n_obs < KEPT_BY_LAST_LAG * most:
            cause = f"Lag {order}" if order >= counts.condition_on else "condition_on"
            notes.append(
                f"{cause} costs this comparison {1 - n_obs / most:.0%} of its observations: "
                f"{n_obs:,} are scored, of {most:,} at order 1."
            )
    if data.state_counts[-1] and not (opening or data.longest_hole):
        # Gaps may also be why no lag is among the models.
        kept = n_obs if order else Counts(data, 1, condition_on=counts.condition_on).n_obs
        known = Counts(data, 0, condition_on=max(counts.condition_on, 1 - data.space.start)).n_obs
        if kept < KEPT_BY_LAST_LAG * known:
            notes.append(
                f"Gaps leave {1 - kept / known:.0%} of {known:,} known states without their lags. "
                'gaps="sum" (--gaps sum) sums over the gaps, and scores those too.'
            )
    return notes
