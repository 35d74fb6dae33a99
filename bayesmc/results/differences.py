"""How the next-state probabilities of two groups, or of two kinds of sequence, differ."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.arrays import Floats, Ints, blocks, check_size, normalised
from bayesmc.data.counts import Counts
from bayesmc.data.packing import RowIndex, distinct_rows
from bayesmc.data.states import label_index, listing
from bayesmc.errors import InputError
from bayesmc.parallel import thread_map
from bayesmc.results.averages import MOST_AVERAGED, at_most
from bayesmc.results.groups import group_codes
from bayesmc.results.histories import as_history, last_states
from bayesmc.results.predictor import Predictor
from bayesmc.results.sandwich import Sandwich, tails


def group_difference(sandwich: Sandwich, a: Any, b: Any, history: Any, prob: float) -> pd.DataFrame:
    predictor, levels = sandwich.predictor, tails(prob)
    model, counts = predictor.model, predictor.context_counts
    if model.hidden_states and model.covariates:
        raise InputError(
            f"The covariates of {model.name} act on its hidden moves. Compare groups by effects(), "
            "or by time_in_states."
        )
    if not model.groupings:
        raise InputError(
            f"{model.name} has no groups to compare. Sample it with by= or covariates=."
        )
    first, second = _codes(predictor, a), _codes(predictor, b)
    if first.keys() != second.keys():
        raise InputError(f"Give both groups the same columns, not {a!r} and {b!r}.")
    width, n_to = len(model.groupings), predictor.space.n_to
    members = [
        (counts.contexts[:, list(g)] == list(g.values())).all(axis=1) for g in (first, second)
    ]
    if history is None:
        # Groups with rows of their own say nothing of a past that neither has.
        is_relevant = members[0] | members[1] | bool(model.covariates)
        if not is_relevant.any():
            raise InputError(f"Neither {a!r} nor {b!r} has a scored position. Give history=.")
        pasts = distinct_rows(counts.contexts[is_relevant, width:])[0]
    else:
        pasts = last_states([as_history(history, predictor.space)], predictor.space, model.lags)
        if (pasts < 0).any():
            raise InputError(f"history needs a state at each of the lags {listing(model.lags)}.")
    check_size(
        "The draws of every difference", predictor.size * len(pasts) * n_to, "Give history=."
    )
    past_of = RowIndex(pasts).find(counts.contexts[:, width:])
    contexts, owner, shares = _averaged(
        counts, pasts, past_of, [c for c in range(width) if c not in first]
    )

    def gaps(part: slice) -> tuple[Ints, Floats]:
        rows = [contexts[part].copy(), contexts[part].copy()]
        for own, group in zip(rows, (first, second), strict=True):
            own[:, list(group)] = list(group.values())
        gap = (predictor.mixed_probs(rows[0]) - predictor.mixed_probs(rows[1])) * shares[part, None]
        owners, starts = np.unique(owner[part], return_index=True)
        return owners, np.add.reduceat(gap, starts, axis=1)

    gap = np.zeros((predictor.size, len(pasts), n_to))
    for owners, sums in thread_map(gaps, blocks(len(contexts), predictor.size * n_to)):
        gap[:, owners] += sums
    wide = sandwich.widened(gap, prob).clip(-1, 1)
    figures = [
        gap.mean(axis=0),
        wide.std(axis=0),
        *np.quantile(wide, levels, axis=0),
        (wide > 0).mean(axis=0),
    ]
    index = pd.MultiIndex.from_product(
        [
            counts.project(counts.keys[width:])[0].context_labels(pasts),
            label_index(predictor.space.to_labels),
        ],
        names=["context", "to_state"],
    )
    table = pd.DataFrame(
        np.reshape(figures, (5, -1)).T, index, ["mean", "sd", "lower", "upper", "p_greater"]
    )
    n = np.bincount(counts.row, counts.count)
    n_a, n_b = (
        np.bincount(past_of + 1, n * own, len(pasts) + 1)[1:].astype(int) for own in members
    )
    return table.assign(n_a=n_a.repeat(n_to), n_b=n_b.repeat(n_to))


def _averaged(
    counts: Counts, pasts: Ints, past_of: Ints, others: list[int]
) -> tuple[Ints, Ints, Floats]:
    """Contexts [n, key] with the `others` columns as they occur, and the past and share of each."""
    contexts = np.hstack([np.zeros((len(pasts), len(counts.levels)), dtype=np.int64), pasts])
    if not others:
        return contexts, np.arange(len(pasts)), np.ones(len(pasts))
    values, shares = [], []
    for past in range(len(pasts)):
        # After a past that never occurs, they are as they are anywhere.
        rows = past_of == past if past in past_of else slice(None)
        distinct, place = distinct_rows(counts.contexts[rows][:, others])
        share = normalised(np.bincount(place, counts.totals[rows]))
        chosen, share = at_most(share, MOST_AVERAGED)
        values.append(distinct[chosen])
        shares.append(share)
    owner = np.repeat(np.arange(len(pasts)), list(map(len, shares)))
    contexts = contexts[owner]
    contexts[:, others] = np.concatenate(values)
    return contexts, owner, np.concatenate(shares)


def _codes(predictor: Predictor, group: Any) -> dict[int, int]:
    """The code of `group` in each column of a context that it sets."""
    names = predictor.model.groupings
    if not isinstance(group, Mapping):
        labels = group if isinstance(group, list | tuple) else [group]
        group = dict(zip(names, labels, strict=True)) if len(labels) == len(names) else {}
    codes = group_codes(predictor, {str(name): label for name, label in group.items()})
    if not codes or any(np.ndim(code) for code in codes.values()):
        raise InputError(
            f"A group needs one label for each of {listing(names)}, or a dict of some."
        )
    for (name, code), label in zip(codes.items(), group.values(), strict=False):
        if code < 0:
            known = listing(predictor.counts.levels[name])
            raise InputError(f"No group has {name}={label!r}; the labels are {known}.")
    return {names.index(name): codes[name] for name in names if name in codes}
