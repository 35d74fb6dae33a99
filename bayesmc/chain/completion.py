"""Questions about many real sequences: how likely each is, and what its gaps hold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmc.arrays import Floats, Ints, blocks
from bayesmc.chain.conditioning import (
    Conditioned,
    ImpossibleEvidence,
    check_answer,
    log_joint,
    sum_components,
    trellis_of,
    warn,
    warn_if_few,
)
from bayesmc.chain.evidence import Evidence
from bayesmc.chain.group_chain import GroupChain
from bayesmc.data.sequences import Sequences, as_sequences, require_whole_holes
from bayesmc.data.states import label_index, plain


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
        """The completed sequences as labels.

        Returns
        -------
        list
            A list per sequence.

        Examples
        --------
        >>> bmc.MC(1).fit("abab").complete(["a", None, "a"]).to_lists()
        [['a', 'b', 'a']]
        """
        return self.sequences.to_lists()

    def to_frame(self) -> pd.DataFrame:
        """The missing values as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each: `sequence`, `position`, its `state`, and each `p(...)`.

        Examples
        --------
        >>> bmc.MC(1).fit("abab").complete(["a", None, "a"]).to_frame()
           sequence  position state  p(a)  p(b)
        0         0         1     b   0.0   1.0
        """
        named = self.probabilities.rename(columns=lambda state: f"p({state})")
        return pd.concat([self.filled, named], axis=1).reset_index()

    def __repr__(self) -> str:
        head = (
            f"Completion: {len(self.filled):,} missing values filled in "
            f"{len(self.effective_draws):,} of {len(self.sequences):,} sequences"
        )
        return f"{head}\n{self.to_frame().round(3)}" if len(self.filled) else head


def log_prob(chain: GroupChain, data: Any) -> xr.DataArray:
    data = as_sequences(data, chain.space)
    check_answer(chain.dynamics.size, len(data), 1)
    evidence = chain.evidence_of(data)
    # Unknown states after the last known one sum to 1, however many they are.
    known = np.concatenate([[-1], np.flatnonzero(evidence.codes >= 0)])
    lengths = known[np.searchsorted(known, evidence.offsets[1:]) - 1] + 1 - evidence.offsets[:-1]
    values = np.zeros((chain.dynamics.size, len(data)))
    for chosen in _batches(chain, np.flatnonzero(lengths > 0)):
        taken = np.full(len(chosen), int(chain.space.start))
        trellis = trellis_of(evidence.cut(chosen, lengths[chosen]), taken)
        values[:, chosen] = sum_components(log_joint(trellis))
    return chain.label_draws(values, "log_prob", sequence=_names(data))


def complete(chain: GroupChain, data: Any, reweight: bool | None) -> Completion:
    dynamics = chain.dynamics
    data = as_sequences(data, dynamics.space)
    require_whole_holes(data, "Filling gaps")
    evidence, names = chain.evidence_of(data), label_index(_names(data))
    gaps = np.flatnonzero(evidence.codes < 0)
    check_answer(1, len(gaps), dynamics.space.n_to)
    broken = np.unique(evidence.owners[gaps])
    n_fitted = chain.fitted_lengths(data, reweight)
    marginals, filling = [np.empty((0, dynamics.space.n_to))], [evidence.codes[:0]]
    effective = [np.empty(0)]
    for chosen in _batches(chain, broken):
        part = evidence.cut(chosen, evidence.lengths[chosen])
        try:
            answers = _completed(part, n_fitted[chosen], names[chosen])
        except ImpossibleEvidence:
            # An estimate never saw the steps inside its own data's gaps, and may rule out all.
            if not dynamics.fitted_lengths(data)[chosen].all():
                raise
            part = replace(part, dynamics=dynamics.with_unseen_steps())
            answers = _completed(part, n_fitted[chosen], names[chosen])
            warn(
                "Some gaps can be crossed only by steps that the data never show; they are "
                "filled with as few of those as possible. A posterior weighs such steps better."
            )
        marginals.append(answers[0])
        filling.append(answers[1])
        effective.append(answers[2])
    warn_if_few(np.concatenate(effective), dynamics.size)
    codes = evidence.codes.copy()
    codes[gaps] = np.concatenate(filling)
    index = pd.MultiIndex.from_arrays(
        [names[evidence.owners[gaps]], evidence.depths[gaps]], names=["sequence", "position"]
    )
    states = label_index(dynamics.space.to_labels)
    return Completion(
        data.replace(codes=codes, n_gaps=0),
        pd.DataFrame(np.concatenate(marginals), index, states.rename("state")),
        pd.Series(states[codes[gaps]].array, index, name="state"),
        pd.Series(np.concatenate(effective), names[broken], name="effective_draws"),
    )


def _batches(chain: GroupChain, sequences: Ints) -> Iterator[Ints]:
    return (sequences[part] for part in blocks(len(sequences), chain.dynamics.weights.size, 2**24))


def _completed(evidence: Evidence, n_fitted: Ints, names: pd.Index) -> tuple[Floats, Ints, Floats]:
    """The marginals [gap, to_state], the filling [gap] and the effective draws [sequence]."""

    def conditioned(evidence: Evidence, n_fitted: Ints) -> Conditioned:
        return Conditioned(
            evidence, n_fitted, strict=False, name=lambda i: f"Sequence {plain(names[i])!r}"
        )

    overall = central = conditioned(evidence, n_fitted)
    if evidence.dynamics.size > 1:
        central = conditioned(
            replace(evidence, dynamics=evidence.dynamics.mean()), evidence.lengths
        )
    return overall.mean_marginals(), central.best()[0], overall.effective_draws


def _names(data: Sequences) -> range | list[Any]:
    return range(len(data)) if data.ids is None else [plain(name) for name in data.ids.tolist()]
