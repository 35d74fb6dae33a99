"""From the labels of groups to a predictor's codes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import label_index, listing, plain
from bayesmc.data.windows import POSITION, SEQUENCE, column_of
from bayesmc.errors import InputError
from bayesmc.results.overlap import gives_counts
from bayesmc.results.predictor import Predictor

# The keyword, among those that name groups, that gives the date of the first step asked about.
START_DATE = "start"


def group_codes(predictor: Predictor, groups: Mapping[str, Any]) -> dict[str, Any]:
    """The code of each grouping's label, or of a list of labels; a new group is -1."""
    names, codes = predictor.model.groups, {}
    known = {column_of(name).casefold(): name for name in names}
    known |= {name.casefold(): name for name in names}
    for given, labels in groups.items():
        if (name := known.get(given.casefold())) is None:
            have = f"is grouped by {listing(names)}" if known else "has no groups"
            raise InputError(f"{predictor.model.name} {have}, so it takes no {given}=.")
        levels = label_index(predictor.counts.levels[name])
        if isinstance(labels, list | np.ndarray) or hasattr(labels, "to_numpy"):
            codes[name] = levels.get_indexer(label_index(labels))
        else:
            codes[name] = int(levels.get_indexer(label_index([labels]))[0])
    return codes


def check_fitted(predictor: Predictor, name: str, codes: Any) -> None:
    """Refuse a new group among the `codes` of a grouping, unless pooling gives it rows."""
    if predictor.covers_new(name) or np.all(codes >= 0):
        return
    message = f"That {name} was not fitted; choose among {listing(predictor.counts.levels[name])}."
    if name == SEQUENCE:
        message += " Sequences are matched by id, and without ids only as the whole fitted data."
    if name != POSITION and name.casefold() not in predictor.counts.calendar.columns:
        message += ' pooling="partial" also gives the chain of a new group.'
    raise InputError(message)


def dated(predictor: Predictor, groups: Mapping[str, Any]) -> tuple[dict[str, Any], int | None]:
    """`groups` with the calendar's labels in place of any date given as `start`, and its time."""
    calendar, names = predictor.counts.calendar, predictor.model.groups
    running = list(filter(calendar.runs, names))
    if START_DATE not in groups or START_DATE in names:
        return dict(groups), None
    if not running:
        raise InputError(
            f"{predictor.model.name} has no calendar to run, so it takes no start=. That needs "
            "by= hour, weekday, month or dayofyear, made from dates that lie on a regular grid."
        )
    if both := [given for given in groups if calendar.runs(given)]:
        raise InputError(f"start= sets {listing(both)} too. Give one or the other.")
    time = calendar.time_of(groups[START_DATE])
    found = calendar.fields_after(time, np.zeros(1, dtype=int))
    labels = {name: plain(found[name.casefold()][0]) for name in running}
    return {name: groups[name] for name in groups if name != START_DATE} | labels, time


def one_group(predictor: Predictor, groups: Mapping[str, Any]) -> dict[str, int]:
    """The code of one label for each of the given groupings, which the model has rows for."""
    codes = group_codes(predictor, groups)
    for name, code in codes.items():
        if np.ndim(code):
            raise InputError(f"{name}= takes one label here, not a list.")
        check_fitted(predictor, name, code)
    return codes


def levels_for(
    predictor: Predictor, found: Mapping[str, Any], data: Sequences | Counts | None, is_fitted: bool
) -> dict[str, Any]:
    """The levels in which to code the groups `found` in `data`, which may be the fitted data."""
    counts = predictor.counts
    levels: dict[str, Any] = dict(counts.levels)
    if SEQUENCE not in levels or SEQUENCE not in found:
        return levels
    lack_ids = [isinstance(side[SEQUENCE], range) for side in (levels, found)]
    if SEQUENCE not in predictor.model.groups:
        levels[SEQUENCE] = found[SEQUENCE]
    elif any(lack_ids) and not is_fitted and data is not counts:
        # Without ids, only the fitted data themselves have known sequences.
        is_same = all(lack_ids) and isinstance(data, Sequences) and gives_counts(data, counts)
        if not is_same:
            levels[SEQUENCE] = ()
    return levels
