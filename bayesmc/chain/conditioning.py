"""What partly known sequences say about their unknown states, their component and the draws."""

import warnings
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks, log, logsumexp, ranges, softmax
from bayesmc.chain import simulation
from bayesmc.chain.duration_trellis import DurationTrellis
from bayesmc.chain.evidence import Evidence
from bayesmc.chain.hidden_trellis import HiddenTrellis
from bayesmc.chain.trellis import MAX_HELD, Trellis, big_number
from bayesmc.errors import InputError
from bayesmc.parallel import over_draws

FEW_DRAWS = 20


class ImpossibleEvidence(InputError):
    """Known states that have probability 0 under every draw."""


class Conditioned:
    """A chain given the known states of `evidence`, each sequence on its own.

    Parameters
    ----------
    n_fitted : int [sequence], optional
        How many leading positions do not reweight the draws. By default, all of them.
    taken : int [sequence], optional
        How many leading positions count as certain. By default, the known part of the opening.
    strict
        Also refuse an impossible step that has no bearing on the answer.
    name
        Says which sequence is meant, in an error.
    """

    def __init__(
        self,
        evidence: Evidence,
        n_fitted: Ints | None = None,
        *,
        taken: Ints | None = None,
        strict: bool = True,
        name: Callable[[int], str] = lambda _: "The evidence",
    ) -> None:
        self.evidence, self.dynamics = evidence, evidence.dynamics
        dynamics = evidence.dynamics
        self.taken = (
            np.minimum(evidence.known_heads, dynamics.n_opening) if taken is None else taken
        )
        if taken is None:
            self._check_opening(name)
        self.n_fitted = evidence.lengths if n_fitted is None else n_fitted
        reweights = bool((self.n_fitted < evidence.lengths).any())
        self.certain = strict or reweights or dynamics.n_components > 1
        self.trellis = trellis_of(evidence, self.taken)
        self.joint = log_joint(self.trellis, self.certain)
        self.log_likelihood = sum_components(self.joint)
        if len(impossible := np.flatnonzero(np.isneginf(self.log_likelihood).all(axis=0))):
            raise self._impossible(int(impossible[0]), name)

    def _check_opening(self, name: Callable[[int], str]) -> None:
        """Known openings count as certain, but cannot make a move that the model rules out."""
        evidence, moves, labels = self.evidence, self.dynamics.moves, self.dynamics.space.labels
        if moves is None:
            return
        later = ranges(evidence.offsets[:-1] + 1, (self.taken - 1).clip(0))
        for at in later[~moves[evidence.codes[later - 1], evidence.codes[later]]][:1]:
            raise ImpossibleEvidence(
                f"{name(int(evidence.owners[at]))} is impossible: it moves from "
                f"{labels[evidence.codes[at - 1]]!r} to {labels[evidence.codes[at]]!r} at position "
                f"{evidence.depths[at]} (counted from 0). Correct it, or absorbing= and forbidden=."
            )

    def _log_likelihood_of(self, chosen: Ints, lengths: Ints) -> Floats:
        """log P [draw, n] of the first `lengths` [n] positions of the `chosen` [n] sequences."""
        trellis = trellis_of(self.evidence.cut(chosen, lengths), self.taken[chosen])
        return sum_components(log_joint(trellis, self.certain))

    def _impossible(self, sequence: int, name: Callable[[int], str]) -> InputError:
        evidence = self.evidence
        codes = evidence.codes[evidence.offsets[sequence] : evidence.offsets[sequence + 1]]
        known = np.flatnonzero(codes >= 0)

        def fails(position: int) -> bool:
            logs = self._log_likelihood_of(np.array([sequence]), np.array([position + 1]))
            return bool(np.isneginf(logs).all())

        at = known[bisect_left(known, True, key=fails)]
        return ImpossibleEvidence(
            f"{name(sequence)} is impossible: the chain cannot be in "
            f"{self.dynamics.space.labels[codes[at]]!r} at position {at} (counted from 0), given "
            "what comes before it. Correct it, or use a chain that allows it: a posterior, or a "
            "fit with a concentration above 1, rules out no step just for being unseen."
        )

    @cached_property
    def memberships(self) -> Floats:
        """P(component) [draw, component, sequence]; all 0 where a draw rules a sequence out."""
        return np.nan_to_num(softmax(self.joint, axis=1))

    @cached_property
    def weights(self) -> Floats:
        """The weight [draw, sequence] of each draw; the draws sum to 1."""
        possible = np.isfinite(self.log_likelihood)
        new = np.where(possible & (self.n_fitted < self.evidence.lengths), self.log_likelihood, 0.0)
        partly = np.flatnonzero((self.n_fitted > 0) & (self.n_fitted < self.evidence.lengths))
        if len(partly):
            new[:, partly] -= self._log_likelihood_of(partly, self.n_fitted[partly])
        new[~possible] = -np.inf
        return softmax(new, axis=0)

    @property
    def effective_draws(self) -> Floats:
        """Kish's effective size [sequence] of the weights."""
        return 1 / (self.weights**2).sum(axis=0)

    def marginals(self, last: int | None = None) -> Floats:
        """P(state) [draw, gap, to_state] in every gap, or the `last` few.

        It is NaN in a draw that rules the evidence out.
        """
        gaps = self.trellis.gaps
        kept = gaps if last is None else gaps[-last:]
        shape = self.dynamics.size, len(kept), self.dynamics.space.n_to
        check_answer(*shape)
        marginals = np.empty(shape)
        for draws, block in self._blocks(self.memberships, summed=False):
            marginals[draws] = block[:, len(gaps) - len(kept) :]
        marginals[np.isneginf(self.log_likelihood)[:, self.evidence.owners[kept]]] = np.nan
        return marginals

    def total_marginals(self) -> Floats:
        """The sums [draw, to_state] of the marginals over the gaps."""
        return np.vstack([block.sum(axis=1) for _, block in self._blocks(self.memberships, False)])

    def mean_marginals(self) -> Floats:
        """P(state) [gap, to_state], averaged over the weighted draws."""
        weights = self.memberships * self.weights[:, None]
        return np.asarray(sum(block[0] for _, block in self._blocks(weights, summed=True)))

    def _blocks(self, weights: Floats, summed: bool) -> Iterator[tuple[slice, Floats]]:
        """The marginals of each block of draws, under `weights` [draw, component, sequence]."""

        def marginals(draws: slice) -> Floats:
            each = enumerate(weights[draws].transpose(1, 0, 2))
            return np.asarray(sum(self.trellis.marginals(draws, k, w, summed) for k, w in each))

        return over_draws(marginals, self.dynamics.size, self.trellis.width)

    def best(self) -> Ints:
        """The unknown states [draw, gap] of each draw's most likely path."""
        check_answer(self.dynamics.size, len(self.trellis.gaps), 1)
        if self.dynamics.n_components == 1:
            return self.trellis.best(np.zeros_like(self.joint))
        certain = self.trellis.log_likelihood(stretches=False)
        return self.trellis.best(certain + log_weights(self.evidence))

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Evidence, Ints]:
        """`n` completions of the only sequence, and the draw and component [n] of each."""
        members = simulation.choose_members(self.weights * self.memberships[..., 0], n, rng)
        gaps, length = self.trellis.gaps, len(self.evidence.codes)
        copies = self.evidence.cut(np.zeros(n, dtype=int), np.full(n, length))
        if len(gaps):
            table = copies.codes.reshape(n, length)
            for draw, component, chosen in simulation.by_member(
                members, self.dynamics.n_components
            ):
                for part in blocks(len(chosen), self.trellis.n_choices, 2**24):
                    uniforms = rng.random((len(chosen[part]), self.trellis.n_choices))
                    table[chosen[part, None], gaps] = self.trellis.sample(draw, component, uniforms)
        return copies, members


def trellis_of(evidence: Evidence, taken: Ints, is_hidden_given: bool = False) -> Trellis:
    if evidence.dynamics.n_hidden > 1:
        return HiddenTrellis(evidence, taken, is_hidden_given)
    return (Trellis if evidence.dynamics.duration is None else DurationTrellis)(evidence, taken)


def log_weights(evidence: Evidence) -> Floats:
    """Of each component [draw, component, sequence], before any step is seen; up to a constant."""
    weights = evidence.dynamics.weights_in(evidence.groups[evidence.offsets[:-1]])
    return log(weights).swapaxes(1, 2) + evidence.dynamics.log_visits(evidence)


def log_joint(trellis: Trellis, certain: bool = True) -> Floats:
    """log P(component, known states) [draw, component, sequence]."""
    return trellis.log_likelihood(certain) + log_weights(trellis.evidence)


def sum_components(joint: Floats) -> Floats:
    """Sum the components out of `joint` [draw, component, sequence], in logs."""
    return joint[:, 0] if joint.shape[1] == 1 else logsumexp(joint, 1)[:, 0]


def check_answer(n_draws: int, n_positions: int, n_states: int) -> None:
    if (size := n_draws * n_positions * n_states) > MAX_HELD:
        way_out = "Ask about fewer positions, or use a lower order."
        if n_draws > 1:
            way_out += " Or use thinned(draws) on the chain, or average=True in marginals."
        raise InputError(
            f"The answer would hold {big_number(size)} numbers; the limit is {MAX_HELD:,}. "
            + way_out
        )


def warn(message: str) -> None:
    """Warn at the user's own line, however deep the call."""
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parents[1]),), stacklevel=2)


def warn_if_few(effective_draws: Floats, n_draws: int) -> None:
    """Warn when reweighting leaves an overall answer to a handful of draws."""
    if (least := effective_draws.min(initial=n_draws)) < min(FEW_DRAWS, n_draws / 10):
        warn(
            f"The new evidence leaves about {least:.0f} of {n_draws:,} draws effective, so the "
            "answer is noisy. Fit it together with the rest, or pass reweight=False."
        )
