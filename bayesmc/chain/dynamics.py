"""What a chain must tell: a weighted batch (draws × components) of next-state functions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from math import prod
from typing import Any, Self

import numpy as np

from bayesmc.arrays import Bools, DrawIndex, Floats, Ints, evenly_spaced, ranges
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import StateSpace

# Gives the codes [n] of the groupings that run on, some steps [n] after a given one.
type Schedule = Callable[[Ints], dict[str, Ints]]


class Dynamics(ABC):
    """Next-state functions on integer codes.

    A context has a column per grouping and then one per lag, from the oldest. A whole sequence
    follows one draw and one component. Where there are hidden states, each has the rows of a
    `component`, and a sequence moves among them.
    """

    space: StateSpace
    lags: tuple[int, ...]  # increasing
    groupings: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()  # (chains, draws) for a posterior
    weights: Floats = np.ones((1, 1))  # [draw, component]
    n_hidden: int = 1
    # Which groupings are the position and the duration, if any are. Those advance by themselves.
    position: int | None = None
    duration: int | None = None
    longest_duration: int = 1  # any longer one has the same rows
    n_positions: int | None = None  # for a chain grouped by position: how many have rows
    usual_length: int = 500  # of a sequence that has no end marker, at most
    n_unscored: int = 0  # positions that count as the opening, even past the order
    moves: Bools | None = None  # [state, next state], False at structural zeros, if there are any
    default_groups: dict[str, int] = {}  # of the groupings that need no label

    @property
    def order(self) -> int:
        return max(self.lags, default=0)

    @property
    def size(self) -> int:
        """The number of draws."""
        return prod(self.shape)

    @property
    def n_components(self) -> int:
        return self.weights.shape[1]

    @property
    def has_latent(self) -> bool:
        """Whether all of a history bears on the next state, through a component or hidden state."""
        return self.n_components > 1 or self.n_hidden > 1

    @property
    def n_opening(self) -> int:
        """How many positions open a sequence before `transition_probs` takes over."""
        return max(1 if self.space.start else self.order, self.n_unscored)

    @property
    def end_code(self) -> int:
        """The code of the end marker, or one that no position holds."""
        return len(self.space.own) if self.space.end else len(self.space)

    @abstractmethod
    def transition_probs(self, contexts: Ints, draws: DrawIndex, component: int) -> Floats:
        """P(next) [draw, n, to_state] after `contexts` [n, key], which hold no end marker."""

    @abstractmethod
    def opening(self, prefixes: Ints, draws: DrawIndex) -> Floats:
        """P(next) [draw or 1, n, to_state] early in a sequence, before the order is reached.

        `prefixes` [n, grouping + position] hold the groups and then every state so far.
        """

    def weights_in(self, groups: Ints) -> Floats:
        """The weights [draw, n or 1, component] of sequences in `groups` [n, grouping]."""
        return self.weights[:, None]

    def hidden_initial(self, draws: DrawIndex) -> Floats:
        """The law [draw, hidden] of the hidden state at the first position after the opening."""
        raise NotImplementedError

    def hidden_moves(self, groups: Ints, draws: DrawIndex) -> Floats:
        """The hidden matrix [draw, n or 1, hidden, hidden] of a step in `groups` [n, grouping]."""
        raise NotImplementedError

    def hidden_shares(self) -> Floats:
        """Each hidden state's share [to_state, hidden] of the positions that hold each state."""
        raise NotImplementedError

    def duration_after(self, durations: Ints, latest: Ints, states: Ints) -> Ints:
        """The durations [n] once `states` have followed the `latest` ones."""
        longer = np.minimum(durations.astype(np.int64) + 1, self.longest_duration)
        return np.where(states == latest, longer, 1)

    def is_read_at_start(self, grouping: str) -> bool:
        """Whether a grouping describes where a step starts, and not the step being predicted."""
        return False

    def mean(self) -> "Dynamics":
        """The batch of one draw whose rows are the mean rows."""
        return self

    def thinned(self, n: int) -> Self:
        """The batch of at most `n` evenly spaced draws."""
        return self if n >= self.size else self.only(evenly_spaced(self.size, n))

    def only(self, draws: DrawIndex) -> Self:
        """The batch of those draws."""
        return self

    def with_unseen_steps(self) -> "Dynamics":
        """The same, with a vanishing chance for steps that are ruled out only for being unseen."""
        return self

    def with_exact_zeros(self) -> "Dynamics":
        """The same, with 0 for the steps that an optimiser could only bring close to 0."""
        return self

    def mid_sequence(self) -> "Dynamics":
        """The same, where a history shorter than the order need not open its sequence."""
        return self

    def steady(self) -> "Dynamics":
        """The same matrices for ever: no calendar runs, and no ending is heeded."""
        return self

    def schedule(self, groups: Mapping[str, int], time: int | None) -> Schedule:
        """How the calendar runs from a step in `groups`, whose `time` may be known."""
        return lambda steps: {}

    def log_visits(self, evidence: Any) -> Floats:
        """What the openings of `evidence` add to the log weights [component, sequence]."""
        return np.zeros((self.n_components, len(evidence)))

    def group_codes(self, data: Sequences, grouping: str, fitted: bool) -> Ints:
        """The code [position] of `grouping` throughout `data`, which may be the `fitted` data."""
        return ranges(np.zeros_like(data.lengths), data.lengths)

    def lag_terms(self, draws: DrawIndex) -> tuple[str, Floats] | None:
        """("sum" or "product", [draw, lag, from_state, to_state]) if rows are built that way."""
        return None

    def prior_share(self, contexts: Ints) -> Floats:
        """The share [n] of the row of each of `contexts` [n, key] that comes from a prior."""
        return np.zeros(len(contexts))

    def never_left(self, groups: Ints) -> Bools:
        """The states [state] that no other is known to follow, in `groups` [grouping]."""
        return np.zeros(len(self.space), dtype=bool)

    def check_endings(self, targets: Bools, is_ever: bool = False) -> None:  # noqa: B027
        """Refuse to run on until `targets` [state] if real sequences stop where this goes on.

        Whether they are ever reached is refused even if the sequences only may stop.
        """

    def check_steps(self, latest: Ints, steps: int) -> None:  # noqa: B027
        """The same for `steps` on from the `latest` states [n]."""

    def fitted_lengths(self, data: Sequences) -> Ints:
        """How many leading positions [sequence] of `data` the draws have already learnt from."""
        return np.zeros(len(data), dtype=np.int64)
