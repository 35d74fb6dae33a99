"""EM for a sum of lags, in which the hidden variable is the lag behind each observation."""

from typing import Any

import numpy as np

from bayesmc.arrays import Floats, Ints, log, normalised
from bayesmc.data.counts import Counts
from bayesmc.data.packing import distinct_rows
from bayesmc.inference import em
from bayesmc.inference.draws import Values
from bayesmc.inference.formula import Contexts, one_hot

# Multiplications in one EM step over all starts, within which every start runs to its end.
_EFFORT = 5 * 10**6
# With many lags, only those that say most about the next state get a start of their own.
_LAGS_ALONE = 12
# Random starts are for tables smaller than this, and all the starts together hold ten times it.
_SMALL_TABLE = 10**6
# From this many lags on, they are summed a few at a time, where this many cells share each sum.
_MANY_LAGS, _SHARING = 8, 30


def matrix_entries(counts: Counts) -> Ints:
    """The place in a flattened matrix that each cell reads at each lag [cell, lag]."""
    lagged = Contexts(counts, counts.contexts).lagged[counts.row].astype(np.int64)
    return lagged * counts.space.n_to + counts.target[:, None]


def lag_modes(
    model: Any, counts: Counts, priors: Values, extra: float, n_random_starts: int | None
) -> list[tuple[float, Values]]:
    """The distinct maxima, best first. `n_random_starts` is None where there can be only one."""
    rows, contexts = priors["transition"], Contexts(counts, counts.contexts)
    pseudo = np.concatenate([rows.ravel(), priors["weights"]]) + extra - 1
    shape = (len(model.lags), *rows.shape[-2:])
    design = _design(matrix_entries(counts), shape)
    gather, count, has_prior = design.T, counts.weight.astype(float), pseudo.any()

    def unpack(points: Floats) -> Values:
        matrices = points[:, : rows.size].reshape(-1, *rows.shape)
        return {"transition": matrices, "weights": points[:, rows.size :]}

    def m_step(expected: Floats) -> Floats:
        """The best points given expected counts [start, lag, from_state, to_state]."""
        by_row = expected if rows.shape == shape else expected.sum(axis=1)
        totals = np.hstack([by_row.reshape(len(expected), -1), expected.sum(axis=(2, 3))])
        parts = unpack(totals + pseudo + em.FLOOR).values()
        return np.hstack([normalised(part).reshape(len(part), -1) for part in parts])

    def step(points: Floats) -> tuple[Floats, Floats]:
        table = model.formula(np, contexts, **unpack(points)).table.reshape(len(points), -1)
        probs = design @ table.T
        # Not by BLAS, whose threads gain nothing on so thin a product, and spin afterwards.
        objective = np.einsum("c,cs->s", count, log(probs))
        if has_prior:
            objective += np.einsum("sp,p->s", log(points), pseudo)
        expected = table * (gather @ (count[:, None] / probs)).T
        return m_step(expected.reshape(-1, *shape)), objective

    starts = m_step(_starts((gather @ count).reshape(shape), n_random_starts))
    if len(count) * shape[0] * len(starts) > _EFFORT:
        # Only the starts that lead after a short run go on (Biernacki et al. 2003).
        starts = np.array([point for _, point in em.maximise(step, starts, rounds=2)[:3]])
    return [
        (height, {name: value[0] for name, value in unpack(point[None]).items()})
        for height, point in em.maximise(step, starts)
    ]


def _starts(pairs: Floats, n_random: int | None) -> Floats:
    """Expected counts from which EM starts: all lags alike, each lag alone, and at random."""
    n_lags = len(pairs)
    if n_random is None:
        return pairs[None] + 0.01
    if n_lags == 1:
        return pairs[None]
    rng = np.random.default_rng(0)
    fit_alone = (pairs * log(normalised(pairs + 1e-9))).sum(axis=(1, 2))
    shares = np.vstack([np.ones(n_lags), np.eye(n_lags)[np.argsort(-fit_alone)[:_LAGS_ALONE]]])
    starts = normalised(shares + 0.05 / n_lags)[:, :, None, None] * (pairs + 0.01)
    n_random = n_random if pairs.size < _SMALL_TABLE else 0
    shares = rng.dirichlet(np.ones(n_lags), n_random)[:, :, None, None]
    noise = shares * rng.exponential(size=(n_random, 1, *pairs.shape[1:])) * (pairs + 1)
    return np.concatenate([starts[: 1 + 10 * _SMALL_TABLE // pairs.size], noise])


def _design(entries: Ints, shape: tuple[int, ...]) -> Any:
    """The linear map from a flat table of `shape` to the sums that `entries` [cell, lag] name."""
    n_lags, n_from, n_to = shape
    width = int(np.log(len(entries) / n_to / _SHARING) / np.log(max(2, n_from)))
    if n_lags < _MANY_LAGS or width < 2:
        return one_hot(entries, n_from * n_to)
    from scipy.sparse import block_diag
    from scipy.sparse.linalg import aslinearoperator

    groups = [distinct_rows(entries[:, low : low + width]) for low in range(0, n_lags, width)]
    size = max(len(distinct) for distinct, _ in groups)
    padded = [np.resize(distinct, (size, distinct.shape[1])) for distinct, _ in groups]
    inner = block_diag([one_hot(part, n_from * n_to) for part in padded], format="csr")
    outer = one_hot(np.column_stack([place for _, place in groups]), size)
    return aslinearoperator(outer) @ aslinearoperator(inner)
