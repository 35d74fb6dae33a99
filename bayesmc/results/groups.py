"""From the labels of groups to a predictor's codes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import label_index, listing, plain
from bayesmc.data.windows import DURATION, POSITION, SEQUENCE, STEP, column_of
from bayesmc.errors import InputError
from bayesmc.results.overlap import gives_counts
from bayesmc.results.predictor import Predictor

# The keyword, among those that name groups, that gives the date of the first step asked about.
START_DATE = "start"


def groupings_named(predictor: Predictor, groups: Mapping[str, Any]) -> dict[str, Any]:
    """`groups` by the model's own groupings. x= sets lead(x) too, unless that is given."""
    names, named = predictor.model.groupings, dict[str, Any]()
    for given, labels in groups.items():
        exact = [name for name in names if name.casefold() == given.casefold()]
        alike = [name for name in names if column_of(name).casefold() == given.casefold()]
        if not (exact or alike):
            have = f"depends on {listing(names)}" if names else "has no groups or covariates"
            raise InputError(f"{predictor.model.name} {have}, so it takes no {given}=.")
        named |= {name: labels for name in alike if name not in named} | dict.fromkeys(
            exact, labels
        )
    return named


def is_path(labels: Any) -> bool:
    return isinstance(labels, list | range | np.ndarray) or hasattr(labels, "to_numpy")


def group_codes(predictor: Predictor, groups: Mapping[str, Any]) -> dict[str, Any]:
    """The code of each grouping's label, or of a list of labels; a new group is -1."""
    return {
        name: predictor.codes(name, labels)
        if is_path(labels)
        else int(predictor.codes(name, [labels])[0])
        for name, labels in groupings_named(predictor, groups).items()
    }


def fitted_codes(predictor: Predictor, groups: Mapping[str, Any]) -> dict[str, Any]:
    """The same, where a label that the model has no rows for is refused."""
    codes = group_codes(predictor, groups)
    for name, labels in groupings_named(predictor, groups).items():
        labels = label_index(labels if is_path(labels) else [labels])
        check_fitted(predictor, name, labels[np.ravel(codes[name]) < 0])
        if name == DURATION and predictor.longest_duration and np.any(codes[name] == 0):
            raise InputError("duration counts the present step too, so it is 1 or more.")
    return codes


def check_fitted(predictor: Predictor, name: str, new: Any) -> None:
    """Refuse the `new` labels of a grouping, unless pooling gives them rows."""
    if predictor.covers_new(name) or not len(new):
        return
    known = listing(predictor.counts.levels[name])
    message = f"The {column_of(name)} {plain(new[0])!r} was not fitted; choose among {known}."
    if name == SEQUENCE:
        message += " Sequences are matched by id, and without ids only as the whole fitted data."
    is_clock = name in (POSITION, DURATION) or name.casefold() in predictor.counts.calendar.columns
    if not (is_clock or predictor.model.covariates):
        message += ' pooling="partial" also gives the chain of a new group.'
    raise InputError(message)


def dated(predictor: Predictor, groups: Mapping[str, Any]) -> tuple[dict[str, Any], int | None]:
    """`groups` with the calendar's labels in place of any date given as `start`, and its time."""
    calendar, names = predictor.counts.calendar, predictor.model.groupings
    running = list(filter(calendar.runs, names))
    if START_DATE not in groups or START_DATE in names:
        return dict(groups), None
    if not running:
        raise InputError(
            f"{predictor.model.name} has no calendar to run, so it takes no start=. That needs "
            "hour, weekday, month or dayofyear in by= or covariates=, made from dates that "
            "lie on a regular grid."
        )
    if both := [given for given in groups if calendar.runs(given)]:
        raise InputError(f"start= sets {listing(both)} too. Give one or the other.")
    time = calendar.time_of(groups[START_DATE])
    found = calendar.fields_after(time, np.zeros(1, dtype=int))
    labels = {name: plain(found[name.casefold()][0]) for name in running}
    return {name: groups[name] for name in groups if name != START_DATE} | labels, time


def one_group(predictor: Predictor, groups: Mapping[str, Any]) -> dict[str, int]:
    """The code of one label for each of the given groupings, which the model has rows for."""
    codes = fitted_codes(predictor, groups)
    for name, code in codes.items():
        if np.ndim(code):
            raise InputError(f"{name}= takes one label here, not a list.")
    return codes


def levels_for(
    predictor: Predictor, found: Mapping[str, Any], data: Sequences | Counts | None, is_fitted: bool
) -> dict[str, Any]:
    """The levels in which to code the groups `found` in `data`, which may be the fitted data."""
    counts = predictor.counts
    levels: dict[str, Any] = dict(counts.levels)
    levels |= {name: found[name] for name in found.keys() & {STEP}}
    for name in levels.keys() & found.keys() - {SEQUENCE, STEP}:
        if name in (POSITION, DURATION) and isinstance(found[name], range) != isinstance(
            levels[name], range
        ):
            raise InputError(
                f"Only one of the fitted data and these have a column {name!r}, which takes the "
                f"place of the built-in {name}. Give both that column, or neither."
            )
        levels[name] = predictor.levels(name, label_index(found[name]))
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
