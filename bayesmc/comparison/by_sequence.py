"""Cross-validation that leaves out whole sequences."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bayesmc.arrays import Floats, Ints, blocks
from bayesmc.comparison.options import Options
from bayesmc.data.counts import Counts
from bayesmc.data.windows import SEQUENCE
from bayesmc.inference import criteria
from bayesmc.inference.batch import Cells
from bayesmc.parallel import thread_map
from bayesmc.results.posterior import Posterior

# Draws are thinned, to no fewer than 200, to keep a table [cell, draw] under this size.
_MAX_TERMS = 5 * 10**7


def owners(counts: Counts) -> Ints:
    """Each cell's sequence [cell], numbered among those that have a scored position."""
    codes = counts.contexts[:, counts.keys.index(SEQUENCE)]
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes][counts.row]


def shares(counts: Counts, place: Ints) -> Any:
    """The sparse counts [sequence, cell] of each sequence, in the cells that `place` names."""
    return csr_array((counts.count.astype(float), (owners(counts), place)))


def leave_out_sequences(
    post: Posterior, counts: Counts, options: Options, progressbar: bool
) -> tuple[criteria.Pointwise, str]:
    """The criteria's terms for each sequence of `counts`, and how LOO was computed.

    The sequences on which importance sampling fails are dealt into folds, and refitted without.
    """
    model = post.model
    if model.unit == "sequence":
        terms = post.pointwise
    else:
        table = shares(counts, counts.project(model.count_keys)[1])
        if (exact := model.pointwise_by_sequence(post.batch, table)) is not None:
            return exact, "exact"
        terms = _importance_sampled(post, Cells.of(post.counts), table)
    failed = np.flatnonzero(terms.pareto_k > criteria.GOOD_K)
    if not len(failed):
        return terms, "psis"
    loo, pareto_k, owner = terms.loo.copy(), terms.pareto_k.copy(), owners(counts)
    failed = np.random.default_rng(options.random_seed).permutation(failed)
    folds = np.array_split(failed, min(options.folds, len(failed)))
    for fold in folds:
        left_out = np.isin(owner, fold)
        refit = model.sample(counts.select(~left_out), progressbar=progressbar, **options.sampling)
        loo[np.sort(fold)] = _log_predictive(refit, counts.select(left_out))
        # A refit that did not converge is no better than the estimate that it replaces.
        pareto_k[fold] = np.nan if refit.converged else np.inf
    how = "psis+" * (len(failed) < len(loo)) + f"{len(folds)}-fold"
    return terms._replace(loo=loo, pareto_k=pareto_k), how


def _log_predictive(post: Posterior, counts: Counts) -> Floats:
    """The log predictive probability of each sequence of `counts` [sequence]."""
    own, place = counts.project(post.model.count_keys)
    cells, moved = post.cells(own, same_data=True)
    if post.model.unit == "sequence":
        return post.model.log_means(post.batch, cells)
    return _importance_sampled(post, cells, shares(counts, moved[place])).lppd


def _importance_sampled(post: Posterior, cells: Cells, table: Any) -> criteria.Pointwise:
    # Sequences with the same counts have the same random projection, and are computed once.
    marks = table @ np.random.default_rng(0).random(table.shape[1])
    _, first, copy_of = np.unique(marks, return_index=True, return_inverse=True)
    table = table[first]
    wanted = max(200, _MAX_TERMS // max(table.shape[1], table.shape[0] // 4))
    step = max(1, post.size // wanted)
    terms = np.concatenate(post.model.map_units(post.batch, cells, lambda t: t[:, ::step].copy()))
    parts = thread_map(
        lambda part: criteria.pointwise(table[part] @ terms), blocks(len(first), terms.shape[1])
    )
    return criteria.Pointwise(*(term[copy_of] for term in criteria.Pointwise.joined(parts)))
