"""The public face of a chain."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmc.chain.completion import DataQuestions
from bayesmc.chain.conditioning import check_answer
from bayesmc.chain.dynamics import Dynamics
from bayesmc.chain.long_run import LongRunQuestions
from bayesmc.chain.matrices import Matrices
from bayesmc.chain.paths import PathQuestions
from bayesmc.chain.views import ChainViews
from bayesmc.data.states import listing
from bayesmc.data.windows import POSITION
from bayesmc.errors import InputError, whole_number

if TYPE_CHECKING:
    import xarray as xr


class MarkovChain(PathQuestions, DataQuestions, LongRunQuestions, ChainViews):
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

    @property
    def initial(self) -> "xr.DataArray":
        """The law of the first state after any start marker (dim state)."""
        first = self.marginals(1 + self.dynamics.space.start).isel(time=-1, drop=True)
        return first.isel(state=slice(self.dynamics.space.n_to)).rename("initial")

    @property
    def transition(self) -> "xr.DataArray":
        """The rows, with the dims from_state and to_state.

        Above order 1 there is a dim for each lag, from the oldest: lag_2, lag_1, to_state. A
        mixture has the dim component too, and a matrix per position has the dim position.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> bmc.MTD(2).fit("aababbab").markov_chain.transition.dims
        ('lag_2', 'lag_1', 'to_state')
        """
        dynamics, space = self.dynamics, self.dynamics.space
        names = (
            ["from_state"] if dynamics.lags == (1,) else [f"lag_{g}" for g in dynamics.lags[::-1]]
        )
        coords: dict[str, Sequence[Hashable]] = dict.fromkeys(names, space.from_labels)
        values: list[Any] = [[code] for code in self._group_row()]
        if dynamics.n_positions is not None and POSITION not in self.groups:
            coords = {POSITION: range(dynamics.n_opening, dynamics.n_positions)} | coords
            values[dynamics.groupings.index(POSITION)] = coords[POSITION]
        sizes = [len(labels) for labels in coords.values()]
        check_answer(dynamics.size, dynamics.n_components * prod(sizes), space.n_to)
        values += [space.encode(space.from_labels).tolist()] * len(names)
        contexts = np.array(list(product(*values)), dtype=int)
        rows = [dynamics.rows(contexts, slice(None), k) for k in range(dynamics.n_components)]
        table = np.stack(rows, axis=1).reshape(dynamics.size, len(rows), *sizes, space.n_to)
        answer = self._array(
            table, "transition", component=range(len(rows)), **coords, to_state=space.to_labels
        )
        return answer if len(rows) > 1 else answer.isel(component=0, drop=True)

    def thinned(self, draws: int) -> Self:
        """The same chain on at most `draws` evenly spaced draws, for a question that is costly.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> bmc.MC(1).sample("aabab").markov_chain.thinned(100).stationary().shape
        (1, 100, 2)
        """
        return self.from_dynamics(
            self.dynamics.thinned(whole_number("draws", draws, 2)), self.groups
        )

    def __repr__(self) -> str:
        dynamics = self.dynamics
        parts = [f"MarkovChain of order {self.order}"]
        parts += [f"by {name}" for name in dynamics.groupings if name not in self.groups]
        parts += [f"{dynamics.n_components} components"] * (dynamics.n_components > 1)
        parts += [f"{dynamics.size:,} draws"] * bool(dynamics.shape)
        return f"{', '.join(parts)}; states {listing(self.states)}"
