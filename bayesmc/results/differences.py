"""How the next-state probabilities of two groups differ."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.arrays import Floats, blocks, check_size
from bayesmc.data.packing import distinct_rows
from bayesmc.data.states import label_index, listing
from bayesmc.errors import InputError
from bayesmc.parallel import thread_map
from bayesmc.results.groups import group_codes
from bayesmc.results.histories import as_history, last_states
from bayesmc.results.predictor import Predictor


def group_difference(
    predictor: Predictor, a: Any, b: Any, history: Any, prob: float
) -> pd.DataFrame:
    model, counts = predictor.model, predictor.context_counts
    if not model.groups:
        raise InputError(f"{model.name} has no groups to compare. Sample MC with by=.")
    if not (isinstance(prob, Real) and 0 < float(prob) < 1):
        raise InputError(f"prob must lie between 0 and 1, not {prob!r}.")
    groups, width = np.array([_codes(predictor, a), _codes(predictor, b)]), len(model.groups)
    if history is None:
        in_either = (counts.contexts[:, None, :width] == groups).all(axis=2).any(axis=1)
        if not in_either.any():
            raise InputError(f"Neither {a!r} nor {b!r} has a scored position. Give history=.")
        pasts = distinct_rows(counts.contexts[in_either, width:])[0]
    else:
        pasts = last_states([as_history(history, predictor.space)], predictor.space, model.lags)
        if (pasts < 0).any():
            raise InputError(f"history needs a state at each of the lags {listing(model.lags)}.")
    n_to = predictor.space.n_to
    check_size(
        "The draws of every difference", predictor.size * len(pasts) * n_to, "Give history=."
    )
    first, second = (np.hstack([np.tile(group, (len(pasts), 1)), pasts]) for group in groups)

    def summarise(part: slice) -> Floats:
        gap = predictor.mixed_probs(first[part]) - predictor.mixed_probs(second[part])
        ends = np.quantile(gap, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        return np.stack([gap.mean(axis=0), gap.std(axis=0), *ends, (gap > 0).mean(axis=0)], axis=2)

    figures = np.concatenate(thread_map(summarise, blocks(len(pasts), predictor.size * n_to)))
    index = pd.MultiIndex.from_product(
        [
            counts.project(counts.keys[width:])[0].context_labels(pasts),
            label_index(predictor.space.to_labels),
        ],
        names=["context", "to_state"],
    )
    table = pd.DataFrame(
        figures.reshape(-1, 5), index, ["mean", "sd", "lower", "upper", "p_greater"]
    )
    totals = np.append(counts.totals, 0).astype(int)
    return table.assign(
        n_a=totals[counts.find(first)].repeat(n_to), n_b=totals[counts.find(second)].repeat(n_to)
    )


def _codes(predictor: Predictor, group: Any) -> list[int]:
    """The code of `group` in each of the model's groupings."""
    names = predictor.model.groups
    if not isinstance(group, Mapping):
        labels = group if isinstance(group, list | tuple) else [group]
        group = dict(zip(names, labels, strict=True)) if len(labels) == len(names) else {}
    codes = group_codes(predictor, {str(name): label for name, label in group.items()})
    if len(codes) != len(names) or any(np.ndim(code) for code in codes.values()):
        raise InputError(f"A group needs one label for each of {listing(names)}.")
    for (name, code), label in zip(codes.items(), group.values(), strict=True):
        if code < 0:
            known = listing(predictor.counts.levels[name])
            raise InputError(f"No group has {name}={label!r}; the labels are {known}.")
    return [codes[name] for name in names]
