"""The search for memory when gaps are summed out. Sampling is slow then, so AIC prunes."""

from bayesmc.comparison.options import Options
from bayesmc.comparison.search import KEPT_BY_LAST_LAG, LOOK_AHEAD, Search
from bayesmc.data.counts import Counts, counts_to_score, counts_under
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import ordered_keys
from bayesmc.errors import TooLarge
from bayesmc.models.base import Model
from bayesmc.models.mc import MC
from bayesmc.models.mtd import MTD
from bayesmc.progress import progress

# A model is compared if its AIC is within this of the best (Burnham and Anderson 2002).
_CONTENDING = 10
# Past this many multiplications in one pass, NUTS takes minutes.
_MOST_LINKS = 10**6


def choose_summing_models(
    data: Sequences | Counts, options: Options, progressbar: bool
) -> tuple[list[Model], Search]:
    """MC0, MC1, and the chains and mixtures of lags that may predict best."""
    n_obs = counts_to_score(data, MC(1, gaps="sum").keys, options.condition_on).n_obs
    tried: list[Model] = [MC(0), MC(1)]
    limit = f'with gaps="sum" it tries at most {LOOK_AHEAD} lags'
    with progress("Searching for memory", show=progressbar):
        for order in range(2, LOOK_AHEAD + 1):
            if reason := _limit(data, order, n_obs, options):
                limit = reason
                break
            tried += [MTD(order), MC(order)]
        summing = [options.with_gaps(model) for model in tried]
        keys = ordered_keys(key for model in summing for key in model.keys)
        counts = counts_under(data, keys, options.condition_on)
        aics = [model.fit(counts, progressbar=False).aic for model in summing]
    near = [model for model, aic in zip(tried, aics, strict=True) if aic <= min(aics) + _CONTENDING]
    leader = tried[aics.index(min(aics))].name
    return list(dict.fromkeys(tried[:2] + near)), Search(tried[-1].order, (), limit, leader)


def _limit(data: Sequences | Counts, order: int, n_obs: int, options: Options) -> str:
    """Why `order` cannot be tried, if it cannot."""
    model = MC(order, gaps="sum")
    counts = counts_under(data, model.keys, options.condition_on)
    if counts.n_obs < KEPT_BY_LAST_LAG * n_obs:
        return f"order {order} would leave {counts.n_obs:,} of {n_obs:,} observations to score"
    try:
        estimator = model.estimator(counts)
        estimator.check()
        is_slow = estimator.work > _MOST_LINKS
    except TooLarge:
        is_slow = True
    return f"a sum over these gaps would be slow at order {order}" if is_slow else ""
