"""One long-run question: where it starts, whether the data can answer it, and the prior's part."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints, code_type, log
from bayesmc.chain.conditioning import joint_evidence, total, warn
from bayesmc.chain.dynamics import Dynamics
from bayesmc.chain.flows import Flow, each_draw
from bayesmc.chain.graph import MAX_SOLVED, Graph
from bayesmc.chain.tape import Tape
from bayesmc.chain.trellis import Trellis
from bayesmc.data.states import listing
from bayesmc.errors import InputError

type Question = Callable[[Flow], Floats]

INTERVAL = (0.055, 0.945)


class Journey:
    """A chain in `groups` [grouping] that runs from each of `histories` [n, position].

    It goes on until it meets a state marked in `stops` [state].
    """

    def __init__(
        self, dynamics: Dynamics, groups: Ints, histories: Ints, stops: Bools | None = None
    ) -> None:
        if dynamics.n_positions is not None:
            raise InputError(
                "A chain with a matrix per position has no long run. Use marginals, or a model "
                "without by='position'."
            )
        self.dynamics, self.groups, self.histories = dynamics.exact(), groups, histories
        self.stops = np.zeros(len(dynamics.space), dtype=bool) if stops is None else stops

    @cached_property
    def graph(self) -> Graph:
        width = max(self.dynamics.order, 1)
        latest = self.histories[:, -width:].astype(code_type(len(self.dynamics.space) + 1))
        if (latest < 0).any():
            raise InputError(
                f"The last {width} states of the history must be known. Fill them with complete."
            )
        starts = np.pad(latest, ((0, 0), (width - latest.shape[1], 0)), constant_values=-1)
        return Graph(self.dynamics, self.groups, starts, self.stops, MAX_SOLVED)

    def check(self) -> None:
        """Refuse a question whose answer would rest on rows that the data say nothing about."""
        self.dynamics.check_endings(self.stops)
        graph = self.graph
        moves_on = sum(flow.leaving()[0] for flow in self.mean_flows) > 0
        states = graph.states[moves_on & (graph.states >= 0)]
        if len(unknown := np.unique(states[self.dynamics.never_left(self.groups)[states]])):
            labels = self.dynamics.space.decode(unknown)
            raise InputError(
                f"The data never leave {listing(labels)}, and this chain can get there, so the "
                f"answer would be made up by the prior. If nothing follows, fit MC or JPD with "
                f"absorbing=[{listing(labels)}]. If the sequences finish there, read them with "
                "end=True. A state that never occurs can be left out of states=."
            )

    @cached_property
    def mean_flows(self) -> list[Flow]:
        return [Flow(self.graph, rows[None]) for rows in self.graph.means]

    @property
    def memberships(self) -> Floats:
        """P(component) [draw, component, history], given each history where that is possible."""
        dynamics, (n, length) = self.dynamics, self.histories.shape
        if dynamics.n_components == 1 or not length:
            return dynamics.weights[..., None]
        groups = np.tile(self.groups, (n * length, 1))
        tape = Tape(dynamics, self.histories.ravel(), np.arange(n + 1) * length, groups)
        joint = joint_evidence(Trellis(tape, np.minimum(tape.known_heads, dynamics.n_opening)))
        possible = np.isfinite(joint).any(axis=1, keepdims=True)
        joint = np.where(possible, joint, log(dynamics.weights)[..., None])
        return np.exp(joint - total(joint)[:, None])

    def answer(
        self,
        question: Question,
        traffic: Question,
        finish: Callable[[Floats], Floats] = lambda values: values,
    ) -> tuple[Floats, dict[str, Any]]:
        """The answer [draw, ...] to `question`, and attributes that tell the prior's part in it.

        `traffic` gives the use [draw, node] that the question makes of each row. `finish` turns
        what `question` gives, once it is averaged over components, into the answer.
        """
        self.check()
        values = finish(each_draw(self.graph, question, self.memberships))
        attrs: dict[str, Any] = {"prior_share": self._prior_share(traffic)}
        has_interval = self.dynamics.size > 1 and attrs["prior_share"] > 0
        if has_interval and (bare := self.dynamics.without_prior()) is not None:
            other = Journey(bare, self.groups, self.histories, self.stops)
            free = finish(each_draw(other.graph, question, other.memberships))[0]
            if note := _prior_note(values, free, attrs["prior_share"]):
                attrs["note"] = note
                warn(note)
        return values, attrs

    def _prior_share(self, traffic: Question) -> float:
        shares = self.graph.prior_shares
        if not shares.any():
            return 0.0
        weights = self.dynamics.weights.mean(axis=0)
        use = sum(w * traffic(flow)[0] for w, flow in zip(weights, self.mean_flows, strict=True))
        return float(use @ shares / np.sum(use)) if np.any(use) else 0.0


def _prior_note(values: Floats, free: Floats, share: float) -> str:
    """A note if any of `values` [draw, ...] lies further from `free` than its interval is wide."""
    low, middle, high = np.quantile(
        values, [INTERVAL[0], 0.5, INTERVAL[1]], axis=0, method="inverted_cdf"
    )
    with np.errstate(invalid="ignore"):
        excess = np.nan_to_num(np.abs(middle - free) / (high - low + 1e-9))
    if excess.max() <= 1:
        return ""
    worst = np.unravel_index(excess.argmax(), excess.shape)
    return (
        f"The prior moves this answer by more than its 89% interval: one value is "
        f"{middle[worst]:.3g} ({low[worst]:.3g} to {high[worst]:.3g}), and {free[worst]:.3g} from "
        f"the data alone. It supplies {share:.1%} of the flow. Use a learned prior: "
        "Backoff(order), or MC(order, concentration='learn')."
    )
