"""Simulated copies of real data."""

from dataclasses import replace

import numpy as np

from bayesmc.arrays import Ints, ranges
from bayesmc.chain import simulation
from bayesmc.chain.evidence import Evidence, check_length
from bayesmc.data.sequences import Sequences

# A copy that has not ended stops at this many times the longest real sequence.
LONGER = 100


def replicates(
    data: Sequences, evidence: Evidence, n: int, rng: np.random.Generator
) -> list[Sequences]:
    """`n` copies of `data`, given also as `evidence`, that keep only its openings and its gaps."""
    dynamics = evidence.dynamics
    check_length(n * len(evidence.codes))
    heads = replace(
        evidence, codes=np.where(evidence.depths < dynamics.n_opening, evidence.codes, -1)
    )
    held, limits = evidence.lengths.clip(max=dynamics.n_opening), evidence.lengths
    if dynamics.space.end:
        limits = np.full(len(evidence), dynamics.n_positions or LONGER * evidence.lengths.max())
    gaps = np.flatnonzero(evidence.codes < 0)
    owners, depths = evidence.owners[gaps], evidence.depths[gaps]
    copies = []
    for draw in rng.choice(dynamics.size, n, replace=n > dynamics.size):
        weights = dynamics.only(np.array([draw])).weights_in(evidence.groups[evidence.offsets[:-1]])
        components = simulation.draw_states(weights[0], rng, len(evidence))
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
    return data.replace(
        codes=codes, offsets=offsets, times=None, per_position=columns, n_gaps=0, n_gaps_left_out=0
    )
