"""The trellis of a chain with hidden states, where a whole sequence is one stretch."""

from dataclasses import replace

import numpy as np

from bayesmc.arrays import ALL, DrawIndex, Floats, Ints, ranges
from bayesmc.chain.evidence import Evidence
from bayesmc.chain.linked_trellis import LinkedTrellis
from bayesmc.chain.trellis import MAX_CELLS, MAX_HELD
from bayesmc.errors import TooLarge
from bayesmc.parallel import over_draws


class HiddenTrellis(LinkedTrellis):
    """A node is an assignment of the unknown states that matter, with the last hidden state.

    The `taken` positions are at most the opening. After it, the hidden state follows its initial
    law; or if `is_given`, it is the `component` that a question names.
    """

    def __init__(self, evidence: Evidence, taken: Ints, is_given: bool = False) -> None:
        self.evidence, self.dynamics, self.is_given = evidence, evidence.dynamics, is_given
        m, k, width = self.dynamics.space.n_to, self.dynamics.n_hidden, self._width()
        self.gaps, self.certain = np.flatnonzero(evidence.codes < 0), taken[:0]
        at = np.flatnonzero(evidence.depths >= taken[evidence.owners])
        self._set_stretches(at, np.flatnonzero(np.diff(evidence.owners[at], prepend=-1)))
        pending, codes = evidence.unknown_before(width)[at], evidence.codes[at]
        rows, first_rows = self._nodes(at, pending, width)
        sizes, n_states = m**pending, np.where(codes < 0, m, 1)
        _check_size(int(sizes @ n_states) * k, MAX_HELD, "links")
        _check_size(self.table.width * k * (k + 1), MAX_CELLS, "transition probabilities")

        # Beside each hidden state, the table has a row for none yet.
        starts, within = np.cumsum(sizes) - sizes, ranges(np.zeros_like(sizes), sizes)
        is_opening = (evidence.depths[at] <= self.dynamics.n_opening).repeat(sizes)
        hidden = np.where(is_opening[:, None], np.int32(k), np.arange(k, dtype=np.int32))
        row = rows[first_rows.repeat(sizes) + within].astype(np.int32)
        self.places = (row[:, None] * (k + 1) + hidden).ravel()

        # The oldest unknown state is the leading digit of a node's number, and drops off.
        n_links = sizes * n_states
        step = np.repeat(np.arange(len(at)), n_links)
        onward = np.roll(starts, -1)[step] + ranges(0 * sizes, n_links) % np.roll(sizes, -1)[step]
        successors = (onward * k).astype(np.int32)[:, None] + np.arange(k, dtype=np.int32)
        successors[np.isin(step, self.stretches[:, 2] - 1)] = -1
        self.successors = successors.ravel()
        self._set_steps(at, starts * k, sizes * k, (np.cumsum(n_links) - n_links) * k)

    def _rows(self, draws: DrawIndex, component: int) -> Floats:
        """P(next state and hidden state) [draw, row × last hidden state, to_state × hidden]."""
        dynamics, table, k = self.dynamics, self.table, self.dynamics.n_hidden
        emissions = np.stack([super()._rows(draws, state) for state in range(k)], axis=3)
        initial = np.eye(k)[[component]] if self.is_given else dynamics.hidden_initial(draws)
        moves = np.empty((len(emissions), table.n_rows, k + 1, k))
        moves[:, :, :k], moves[:, :, k] = np.eye(k), initial[:, None]
        groups = table.contexts[:, : len(dynamics.groupings)]
        moves[:, : len(groups), :k] = dynamics.hidden_moves(groups, draws)
        joint = moves[:, :, :, None] * emissions[:, :, None]
        return joint.reshape(len(joint), table.n_rows * (k + 1), -1)


def next_hidden(evidence: Evidence, draws: Ints | slice = ALL) -> Floats:
    """The law [draw, sequence, hidden] of the hidden state at each sequence's last position.

    The state there must be unknown. A sequence that a draw rules out has the initial law.
    """
    dynamics = evidence.dynamics.only(draws)
    evidence = replace(evidence, dynamics=dynamics)
    trellis = HiddenTrellis(evidence, np.minimum(evidence.known_heads, dynamics.n_opening))
    is_possible = np.isfinite(trellis.log_likelihood()[:, 0])
    lasts = np.searchsorted(trellis.gaps, evidence.offsets[1:] - 1)

    def laws(part: slice) -> Floats:
        return trellis._smoothed(part, 0, 1.0 * is_possible[part], False)[:, lasts].sum(axis=2)

    found = np.concatenate([each for _, each in over_draws(laws, dynamics.size, trellis.width)])
    return np.where(is_possible[..., None], found, dynamics.hidden_initial(ALL)[:, None])


def _check_size(n: int, limit: int, what: str) -> None:
    if n > limit:
        raise TooLarge(
            f"Summing over these hidden and unknown states takes {n:,} {what}; the limit is "
            f"{limit:,}. Use shorter sequences or gaps, a lower order, or fewer hidden states."
        )
