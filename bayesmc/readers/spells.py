"""Spells and dated changes: rows that each hold for many steps of a grid."""

import numpy as np
import pandas as pd

from bayesmc.arrays import Bools, Ints
from bayesmc.errors import InputError
from bayesmc.readers.cells import first_row
from bayesmc.readers.grid import Grid, are_whole, is_events, stated_grid
from bayesmc.readers.options import Options, option
from bayesmc.readers.times import Times, over_midnight, read_times

MAX_STEPS = 5 * 10**7
# Databases close a spell that is still open with a date in the year 9999.
_NO_END = np.datetime64("9000", "us")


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
    if ends.values.dtype == "M8[us]" and (wrong := ends.values >= _NO_END).any():
        raise InputError(f"{first_row(until, wrong)}. End an open spell when it was last seen.")
    return begins, ends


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
    stop = np.append(np.where(within, first[1:], 0), 0)
    is_last = np.append(~within, True)
    if ends is None:
        stop[is_last] = first[is_last] + 1
    else:
        stated = grid.step_of(ends) + 1
        stop = np.where(is_last, stated, np.minimum(stop, stated))
    lengths = (stop - first).clip(min=0)
    if (n_steps := lengths.sum(dtype=float)) > MAX_STEPS:
        raise InputError(
            f"The rows cover {n_steps:,.0f} steps, and the limit is {MAX_STEPS:,}. Look for a "
            f"mistyped time, or choose a longer {option('step')}."
        )
    return first, lengths
