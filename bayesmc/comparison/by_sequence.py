"""Cross-validation that leaves out whole sequences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks
from bayesmc.comparison.options import Options
from bayesmc.data.cells import Cells, sequence_weights
from bayesmc.data.counts import Counts
from bayesmc.data.windows import SEQUENCE
from bayesmc.inference import criteria
from bayesmc.parallel import thread_map
from bayesmc.results.predictor import Predictor
from bayesmc.results.recoding import recode

# Draws are thinned, within limits, to keep a table [cell, draw] under this size.
_MAX_TERMS, _FEWEST_DRAWS = 5 * 10**7, 200


def owners(counts: Counts) -> Ints:
    """Each cell's sequence [cell], numbered among those that have a scored position."""
    codes = counts.contexts[:, counts.keys.index(SEQUENCE)]
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes][counts.row]


def shares(counts: Counts, place: Ints) -> Any:
    """The sparse counts [sequence, cell] of each sequence, in the cells that `place` names."""
    from scipy.sparse import csr_array

    return csr_array((counts.count.astype(float), (owners(counts), place)))


def weights_of(counts: Counts) -> Floats:
    """The survey weight, or 1, of each sequence that has a scored position."""
    return sequence_weights(Cells.of(counts), counts.keys.index(SEQUENCE))


def leave_out_sequences(
    predictor: Predictor, counts: Counts, options: Options, progressbar: bool
) -> tuple[criteria.Pointwise, str]:
    """The criteria's terms for each sequence of `counts`, and how LOO was computed.

    The sequences that neither a closed form nor importance sampling can leave out are dealt into
    folds, and the model is refitted without each.
    """
    model = predictor.model
    terms: criteria.Pointwise | None
    if model.unit == SEQUENCE:
        terms, how = predictor.pointwise, "psis"
    else:
        cells, table = Cells.of(predictor.counts), shares(counts, counts.project(model.keys)[1])
        weights = weights_of(counts)
        terms, how = predictor.exact_by_sequence(cells, table, weights), "exact"
        if terms is None:
            parts, copy_of = _map_sequences(predictor, cells, table, weights, criteria.pointwise)
            terms, how = criteria.Pointwise.joined(parts).take(copy_of), "psis"
    failed = np.flatnonzero(terms.pareto_k > criteria.GOOD_K)
    if not len(failed):
        return terms, how
    loo, pareto_k, owner = terms.loo.copy(), terms.pareto_k.copy(), owners(counts)
    failed = np.random.default_rng(options.random_seed).permutation(failed)
    folds = np.array_split(failed, min(options.folds, len(failed)))
    for fold in folds:
        left_out = np.isin(owner, fold)
        refit = model.sample(counts.select(~left_out), progressbar=progressbar, **options.sampling)
        loo[np.sort(fold)] = _log_predictive(refit.predictor, counts.select(left_out))
        # A refit that did not converge is no better than the estimate that it replaces.
        pareto_k[fold] = np.nan if refit.converged else np.inf
    how = f"psis+{len(folds)}-fold" if len(failed) < len(loo) else f"{len(folds)}-fold"
    return terms._replace(loo=loo, pareto_k=pareto_k), how


def _log_predictive(predictor: Predictor, counts: Counts) -> Floats:
    """The log predictive probability of each sequence of `counts` [sequence]."""
    own, place = counts.project(predictor.model.keys)
    cells, moved = recode(predictor, own, is_fitted=True)
    if predictor.model.unit == SEQUENCE:
        return predictor.log_predictive(cells)
    table = shares(counts, moved[place])
    unfitted = np.zeros(table.shape[0])
    if (exact := predictor.exact_by_sequence(cells, table, unfitted)) is not None:
        return exact.lppd
    parts, copy_of = _map_sequences(
        predictor, cells, table, unfitted, lambda terms, _: criteria.log_mean(terms)
    )
    return np.concatenate(parts)[copy_of]


def _map_sequences[R](
    predictor: Predictor,
    cells: Cells,
    table: Any,
    weights: Floats,
    function: Callable[[Floats, Floats], R],
) -> tuple[list[R], Ints]:
    """`function` of the distinct sequences' log-likelihoods [n, draw] and `weights` [n].

    Also which of those each sequence is.
    """
    # Sequences with the same counts and weight have the same random projection.
    hashes = table @ np.random.default_rng(0).random(table.shape[1]) + weights
    _, first, copy_of = np.unique(hashes, return_index=True, return_inverse=True)
    table = table[first]
    wanted = max(_FEWEST_DRAWS, _MAX_TERMS // max(table.shape[1], table.shape[0] // 4))
    step = max(1, predictor.size // wanted)
    terms = np.concatenate(predictor.map_log_likelihood(cells, lambda t: t[:, ::step].copy()))
    parts = blocks(len(first), terms.shape[1])
    return thread_map(
        lambda part: function(table[part] @ terms, weights[first[part]]), parts
    ), copy_of
