"""The public face of a chain."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

from bayesmc.chain.completion import DataQuestions
from bayesmc.chain.dynamics import Dynamics
from bayesmc.chain.long_run import LongRunQuestions
from bayesmc.chain.matrices import Matrices
from bayesmc.chain.paths import PathQuestions
from bayesmc.data.states import listing
from bayesmc.errors import InputError


class MarkovChain(PathQuestions, DataQuestions, LongRunQuestions):
    """A Markov chain of any order, and everything that one computes with it.

    A fit or a posterior has one as `markov_chain`. From a posterior, answers gain the dims chain
    and draw.

    Parameters
    ----------
    transition
        A matrix [from_state, to_state], which may be a labelled DataFrame. For order l, a tensor
        with l + 1 axes, from the oldest state to the next; for order 0, a vector. Or a fit or a
        posterior.
    initial
        The law of the first state: probabilities, {state: probability}, or one state. Uniform by
        default. Above order 1, a tensor with l axes is the joint law of the opening states, and
        a vector draws each of them independently.
    states
        The labels. By default those of the DataFrame, or 0 to m − 1.

    Examples
    --------
    >>> chain = MarkovChain([[0.9, 0.1], [0.3, 0.7]], initial="dry", states=["dry", "wet"])
    >>> chain
    MarkovChain of order 1; states 'dry', 'wet'
    >>> chain.marginals(3).sel(state="wet").values.round(2)
    array([0.  , 0.1 , 0.16])
    """

    def __init__(
        self, transition: Any, initial: Any = None, states: Iterable[Hashable] | None = None
    ) -> None:
        made = getattr(transition, "markov_chain", transition)
        if not isinstance(made, MarkovChain):
            self.dynamics, self.groups = Matrices(transition, initial, states), {}
        elif initial is None and states is None:
            self.dynamics, self.groups = made.dynamics, made.groups
        else:
            raise InputError(
                "A fitted chain has its own states and opening law. Leave out initial and states, "
                "and set the opening with given= or history= in each question."
            )

    @classmethod
    def by_position(
        cls, transitions: Any, initial: Any = None, states: Iterable[Hashable] | None = None
    ) -> Self:
        """An inhomogeneous chain, from a matrix or tensor for each position after the opening.

        At order 1, `transitions[t]` leads from position t to t + 1. At order 0, it is the law of
        position t.

        Examples
        --------
        >>> stay, swap = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
        >>> MarkovChain.by_position([stay, swap], initial=[1, 0]).decode(3)
        [0, 0, 1]
        """
        if not isinstance(transitions, Iterable):
            raise InputError("transitions must be a list with a matrix for each position.")
        return cls.from_dynamics(Matrices(transitions, initial, states, by_position=True))

    @classmethod
    def from_dynamics(cls, dynamics: Dynamics, groups: Mapping[str, int] | None = None) -> Self:
        """The chain of any batch of next-state functions, in the groups with the given codes."""
        made = cls.__new__(cls)
        made.dynamics, made.groups = dynamics, groups or {}
        return made

    def __repr__(self) -> str:
        dynamics = self.dynamics
        parts = [f"MarkovChain of order {self.order}"]
        parts += [f"by {name}" for name in dynamics.groupings if name not in self.groups]
        parts += [f"{dynamics.n_components} components"] * (dynamics.n_components > 1)
        parts += [f"{dynamics.size:,} draws"] * bool(dynamics.shape)
        return f"{', '.join(parts)}; states {listing(self.states)}"
