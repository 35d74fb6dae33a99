"""New counts in the codes of a fitted model."""

from collections.abc import Mapping

import numpy as np

from bayesmc.arrays import Ints
from bayesmc.data.cells import Cells
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import label_index
from bayesmc.data.windows import SEQUENCE, Key
from bayesmc.results.groups import check_fitted, levels_for
from bayesmc.results.predictor import Predictor


def recode(
    predictor: Predictor,
    counts: Counts,
    data: Sequences | Counts | None = None,
    is_fitted: bool = False,
    chosen: Mapping[str, int] | None = None,
    keys: tuple[Key, ...] | None = None,
) -> tuple[Cells, Ints]:
    """The `counts` of `data` in the predictor's codes, and the new place of each of their cells.

    `chosen` holds the code of each of the `keys` that `counts` lack. By default those are the
    model's.
    """
    counts.space.check_markers(predictor.space)
    levels = levels_for(predictor, counts.levels, data, is_fitted)
    cells = counts.recoded_cells(predictor.space, levels)
    if (
        SEQUENCE in counts.keys
        and SEQUENCE in predictor.model.groups
        and predictor.covers_new(SEQUENCE)
    ):
        # New sequences are told apart, so that each can be learnt from.
        column, cells = counts.keys.index(SEQUENCE), cells.astype(np.int64)
        numbers = len(predictor.counts.levels[SEQUENCE]) + counts.cells[:, column].astype(np.int64)
        cells[:, column] = np.where(cells[:, column] < 0, numbers, cells[:, column])
    unscored = counts._recoded_unscored(predictor.space, levels)
    for column, key in enumerate(predictor.model.keys if keys is None else keys):
        if chosen and isinstance(key, str) and key in chosen:
            cells = np.insert(cells.astype(np.int64), column, chosen[key], axis=1)
            if unscored is not None:
                unscored = np.insert(unscored, column, chosen[key], axis=1)
    return Cells.gather(cells, counts, unscored)


def checked(
    predictor: Predictor,
    counts: Counts,
    data: Sequences | Counts,
    is_fitted: bool = False,
    chosen: Mapping[str, int] | None = None,
    keys: tuple[Key, ...] | None = None,
) -> tuple[Cells, Ints]:
    """As `recode` gives them, where a group that has no rows is refused."""
    keys = predictor.model.keys if keys is None else keys
    cells, place = recode(predictor, counts, data, is_fitted, chosen, keys)
    # A held-out part may hold whole groups, and every model must be scored on all of it.
    if not is_fitted:
        is_new = cells.contexts[cells.row[place]] < 0
        for name in set(predictor.model.groupings) & set(counts.keys):
            codes = counts.cells[is_new[:, keys.index(name)], counts.keys.index(name)]
            check_fitted(predictor, name, label_index(counts.levels[name])[codes])
    return cells, place
