"""Questions about many real sequences: how likely each is, and what its gaps hold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmc.arrays import Floats, Ints, blocks
from bayesmc.chain.base import Labelled
from bayesmc.chain.conditioning import (
    Conditioned,
    ImpossibleEvidence,
    check_answer,
    joint_evidence,
    total,
    warn,
    warn_if_few,
)
from bayesmc.chain.tape import Tape
from bayesmc.chain.trellis import Trellis
from bayesmc.data.sequences import Sequences, as_sequences
from bayesmc.data.states import label_index, plain

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False)
class Completion:
    """Sequences with their gaps filled.

    Attributes
    ----------
    sequences
        The data with the most likely filling of each gap as a whole.
    probabilities
        Each state's probability, with a row per missing value, indexed by sequence and position.
    filled
        The state put at each of those places.
    effective_draws
        For each sequence with a gap, the effective number of a posterior's draws behind its rows.
    """

    sequences: Sequences
    probabilities: pd.DataFrame
    filled: pd.Series
    effective_draws: pd.Series

    def to_lists(self) -> list[list[Any]]:
        """A list of labels per completed sequence."""
        return self.sequences.to_lists()

    def to_frame(self) -> pd.DataFrame:
        """A row per missing value: `sequence`, `position`, its `state`, and each `p(...)`."""
        named = self.probabilities.rename(columns=lambda state: f"p({state})")
        return pd.concat([self.filled, named], axis=1).reset_index()

    def __repr__(self) -> str:
        head = (
            f"Completion: {len(self.filled):,} missing values filled in "
            f"{len(self.effective_draws):,} of {len(self.sequences):,} sequences"
        )
        return f"{head}\n{self.to_frame().round(3)}" if len(self.filled) else head


class DataQuestions(Labelled):
    def log_prob(self, data: Any) -> "xr.DataArray":
        """The log probability of each whole sequence (dim sequence), opening included.

        Missing values are summed out.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> chain = MarkovChain([[0.9, 0.1], [0.5, 0.5]])
        >>> np.exp(chain.log_prob([[0, 0, 1], [0, None, 1]])).values.round(3)
        array([0.045, 0.07 ])
        """
        data = as_sequences(data, self.dynamics.space)
        check_answer(self.dynamics.size, len(data), 1)
        tape = self.tape_of(data)
        # Unknown states after the last known one sum to 1, however many they are.
        known = np.concatenate([[-1], np.flatnonzero(tape.codes >= 0)])
        lengths = known[np.searchsorted(known, tape.offsets[1:]) - 1] + 1 - tape.offsets[:-1]
        values = np.zeros((self.dynamics.size, len(data)))
        for chosen in self._batches(np.flatnonzero(lengths > 0)):
            taken = np.full(len(chosen), int(self.dynamics.space.start))
            trellis = Trellis(tape.cut(chosen, lengths[chosen]), taken)
            values[:, chosen] = total(joint_evidence(trellis))
        return self._array(values, "log_prob", sequence=_names(data))

    def complete(self, data: Any, *, reweight: bool | None = None) -> Completion:
        """Fill the missing values of `data`, using both sides of each gap.

        From a posterior, the probabilities are averaged over the draws and the filling is the most
        likely one under the mean rows. Each sequence reweights the draws for its own gaps, unless
        it was fitted; `reweight` overrides that.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> chain = MarkovChain([[0.9, 0.1], [0.5, 0.5]], states=["dry", "wet"])
        >>> chain.complete(["dry", None, "wet"])
        Completion: 1 missing values filled in 1 of 1 sequences
           sequence  position state  p(dry)  p(wet)
        0         0         1   dry   0.643   0.357
        """
        dynamics = self.dynamics
        data = as_sequences(data, dynamics.space)
        tape, names = self.tape_of(data), label_index(_names(data))
        gaps = np.flatnonzero(tape.codes < 0)
        check_answer(1, len(gaps), dynamics.space.n_to)
        broken = np.unique(tape.owners[gaps])
        counted = self._counted(data, reweight)
        laws, filling = [np.empty((0, dynamics.space.n_to))], [tape.codes[:0]]
        effective = [np.empty(0)]
        for chosen in self._batches(broken):
            part = tape.cut(chosen, tape.lengths[chosen])
            try:
                answers = _completed(part, counted[chosen], names[chosen])
            except ImpossibleEvidence:
                # An estimate never saw the steps inside its own data's gaps, and may rule out all.
                if not dynamics.counted(data)[chosen].all():
                    raise
                part = replace(part, dynamics=dynamics.lenient())
                answers = _completed(part, counted[chosen], names[chosen])
                warn(
                    "Some gaps can be crossed only by steps that the data never show; they are "
                    "filled with as few of those as possible. A posterior weighs such steps better."
                )
            laws.append(answers[0])
            filling.append(answers[1])
            effective.append(answers[2])
        warn_if_few(np.concatenate(effective), dynamics.size)
        codes = tape.codes.copy()
        codes[gaps] = np.concatenate(filling)
        index = pd.MultiIndex.from_arrays(
            [names[tape.owners[gaps]], tape.depths[gaps]], names=["sequence", "position"]
        )
        states = label_index(dynamics.space.to_labels)
        return Completion(
            data.replace(codes=codes, n_gaps=0),
            pd.DataFrame(np.concatenate(laws), index, states.rename("state")),
            pd.Series(states[codes[gaps]].array, index, name="state"),
            pd.Series(np.concatenate(effective), names[broken], name="effective_draws"),
        )

    def _batches(self, sequences: Ints) -> Iterator[Ints]:
        return (
            sequences[part] for part in blocks(len(sequences), self.dynamics.weights.size, 2**24)
        )


def _completed(tape: Tape, counted: Ints, names: pd.Index) -> tuple[Floats, Ints, Floats]:
    """The laws [gap, to_state], the filling [gap] and the effective draws [sequence] of `tape`."""

    def conditioned(tape: Tape, counted: Ints) -> Conditioned:
        return Conditioned(
            tape, counted, strict=False, name=lambda i: f"Sequence {plain(names[i])!r}"
        )

    overall = central = conditioned(tape, counted)
    if tape.dynamics.size > 1:
        central = conditioned(replace(tape, dynamics=tape.dynamics.mean()), tape.lengths)
    return overall.overall_laws(), central.best()[0], overall.effective_draws


def _names(data: Sequences) -> range | list[Any]:
    return range(len(data)) if data.ids is None else [plain(name) for name in data.ids.tolist()]
