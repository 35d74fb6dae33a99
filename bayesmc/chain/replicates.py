"""Simulated copies of real data."""

from dataclasses import replace

import numpy as np

from bayesmc.arrays import Ints, ranges
from bayesmc.chain import simulation
from bayesmc.chain.tape import Tape
from bayesmc.data.sequences import Sequences

LONGER = 100


def replicates(data: Sequences, tape: Tape, n: int, rng: np.random.Generator) -> list[Sequences]:
    """`n` copies of `data`, whose tape is `tape`, that keep only its openings and its gaps."""
    dynamics = tape.dynamics
    simulation.check_size(n * len(tape.codes))
    heads = replace(tape, codes=np.where(tape.depths < dynamics.n_opening, tape.codes, -1))
    held, limits = tape.lengths.clip(max=dynamics.n_opening), tape.lengths
    if dynamics.space.end:
        limits = np.full(len(tape), dynamics.n_positions or LONGER * tape.lengths.max())
    gaps = np.flatnonzero(tape.codes < 0)
    owners, depths = tape.owners[gaps], tape.depths[gaps]
    copies = []
    for draw in rng.choice(dynamics.size, n, replace=n > dynamics.size):
        components = simulation.choose_members(dynamics.weights[draw], len(tape), rng)
        members = draw * dynamics.n_components + components
        copy = simulation.simulate(heads, held, limits, members, rng)
        within = depths < copy.lengths[owners] - dynamics.space.end
        copy.codes[copy.offsets[owners[within]] + depths[within]] = -1
        copies.append(_like(data, copy.codes, copy.offsets))
    return copies


def _like(data: Sequences, codes: Ints, offsets: Ints) -> Sequences:
    """Other codes with the columns of `data`. A longer sequence repeats its last row."""
    if np.array_equal(offsets, data.offsets):
        return data.replace(codes=codes)
    columns = {}
    if data.per_position:
        lengths = np.diff(offsets)
        lasts = np.repeat(data.offsets[1:] - 1, lengths)
        source = np.minimum(ranges(data.offsets[:-1], lengths), lasts)
        columns = {name: values[source] for name, values in data.per_position.items()}
    return data.replace(codes=codes, offsets=offsets, times=None, per_position=columns, n_gaps=0)
