"""Spells and dated changes: rows that each hold for many steps of a grid."""

import numpy as np
import pandas as pd

from bayesmc.arrays import Bools, Ints
from bayesmc.errors import InputError
from bayesmc.readers.cells import first_row
from bayesmc.readers.grid import Grid, are_whole, is_events, stated_grid
from bayesmc.readers.options import Options, option
from bayesmc.readers.times import DAY, Times, over_midnight, read_times

MAX_STEPS = 5 * 10**7
# Databases close a spell that is still open with a far date, or with a number of all nines.
_FAR_DATE, _NINES = np.datetime64("2099"), [10**digits - 1 for digits in range(3, 10)]
# Spells may be written in whole years, quarters, months or days.
_UNITS = (Grid(12, "months"), Grid(3, "months"), Grid(1, "months"), Grid(DAY * 10**6, "local"))


def spell_times(
    begin: pd.Series, until: pd.Series, within: Bools, options: Options
) -> tuple[Times, Times]:
    """Both ends of each spell [row]. They are read as one column, so that one spelling fits all."""
    turns = np.arange(2 * len(begin)).reshape(2, -1).T.ravel()
    both = pd.concat([begin, until]).iloc[turns].rename(f"{begin.name} or {until.name}")
    is_same_sequence = np.append(np.column_stack([np.ones_like(within), within]), True)
    times = over_midnight(read_times(both, options), is_same_sequence)
    begins, ends = times.take(slice(0, None, 2)), times.take(slice(1, None, 2))
    if (wrong := ends.values < begins.values).any():
        raise InputError(f"{first_row(until, wrong)}, which is before the spell begins.")
    return begins, ends


def refuse_open_ends(begins: Times, ends: Times, column: pd.Series) -> None:
    """Refuse a code for "still open" among the `ends`, which are those of `column`."""
    times = np.append(begins.values, ends.values)
    is_code = times >= _FAR_DATE if times.dtype.kind == "M" else np.isin(times, _NINES)
    if len(rest := times[~is_code]):
        is_far = times - rest.max() > rest.max() - rest.min()
        if (wrong := (is_code & is_far)[len(column) :]).any():
            raise InputError(
                f"{first_row(column, wrong)}. End an open spell when it was last seen."
            )


def refuse_overlaps(begins: Times, ends: Times, within: Bools, until: pd.Series) -> None:
    if (wrong := (ends.values[:-1] >= begins.values[1:]) & within).any():
        raise InputError(
            f"{first_row(until, wrong)}, which overlaps the spell of row "
            f"{until.index[np.argmax(wrong) + 1]}. A spell includes its last time. If each one "
            f"ends as the next begins, say {option('carry', True)} in place of until; if they "
            f"belong to different sequences, tell those apart with {option('id')}."
        )


def spell_grid(times: Times, options: Options) -> Grid:
    if is_events(options.step) or (options.step is None and not are_whole(times)):
        raise InputError(
            "Spells and changes are laid on a time grid. State its step, as in "
            f"{option('step', 'month')}."
        )
    return stated_grid(1 if options.step is None else options.step, times)


def steps_held(grid: Grid, begins: Times, ends: Times | None, within: Bools) -> tuple[Ints, Ints]:
    """The first step [row] of each row, and how many it holds. A shared step goes to the last.

    Without `ends`, a row holds till the next, and the last of a sequence for one step.
    """
    first = grid.step_of(begins)
    following, is_last = np.roll(first, -1), np.append(~within, True)
    if ends is None:
        stop = np.where(is_last, first + 1, following)
    else:
        stated = _steps_after(grid, begins, ends, within)
        stop = np.where(is_last, stated, np.minimum(following, stated))
    lengths = (stop - first).clip(min=0)
    if (n_steps := lengths.sum(dtype=float)) > MAX_STEPS:
        raise InputError(
            f"The rows cover {n_steps:,.0f} steps, and the limit is {MAX_STEPS:,}. Look for a "
            f"mistyped time, or choose a longer {option('step')}."
        )
    return first, lengths


def _steps_after(grid: Grid, begins: Times, ends: Times, within: Bools) -> Ints:
    """The step [row] that follows each spell.

    Where one spell ends with 2020Q2 and the next begins with 2020Q3, each ends with its quarter.
    """
    for unit in _UNITS if ends.values.dtype.kind == "M" else ():
        first, last = unit.step_of(begins), unit.step_of(ends)
        are_in_units = all(
            (unit.start_of(numbers, times).values == times.shown).all()
            for numbers, times in ((first, begins), (last, ends))
        )
        if are_in_units and ((first[1:] == last[:-1] + 1) & within).any():
            local = unit.start_of(last + 1, ends).values - np.timedelta64(1, "us")
            return grid.step_of(Times(local - (ends.shown - ends.values), local)) + 1
    return grid.step_of(ends) + 1
