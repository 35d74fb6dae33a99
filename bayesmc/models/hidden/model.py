"""The hidden Markov model's settings, priors and formula."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmc.arrays import Bools, normalised
from bayesmc.chain.hidden_table import stacked
from bayesmc.data.counts import Counts
from bayesmc.data.windows import DURATION, SEQUENCE, STEP, Key
from bayesmc.errors import InputError, one_of, whole_number
from bayesmc.inference.draws import Values
from bayesmc.models.base import Model
from bayesmc.models.estimator import Estimator
from bayesmc.models.hidden.estimator import HiddenEstimator
from bayesmc.models.row_prior import RowPrior
from bayesmc.models.settings import (
    as_concentration,
    as_zeros,
    check_lags,
    nested_tuples,
    refuse_labels,
)

if TYPE_CHECKING:
    import pymc as pm

MAX_HIDDEN = 50
MOVES, ROWS = ("from_hidden", "to_hidden"), ("hidden", "context", "to_state")


class HMM(Model):
    """A first-order chain of hidden states, each of which has its own next-state probabilities.

    Order 0 is the hidden Markov model. At a higher order each hidden state has a Markov chain,
    which is Berchtold's double chain. Hidden states are numbered from 0: the commonest first,
    unless `hidden_moves` or `start` tells them apart.

    Parameters
    ----------
    hidden_states
        How many there are.
    order, lags
        What the next state depends on beside the hidden one. By default nothing.
    concentration
        As for `MC`, in each hidden state.
    hidden_concentration
        Of the Dirichlet priors on the hidden chain's initial law and rows.
    hidden_moves
        Which moves the hidden chain can make: "left-to-right" stays or goes on to the next state,
        and "cyclic" also returns from the last to the first. Or a matrix, with 0 where it cannot.
    start
        Where the search begins: a dict with any of "hidden_initial", "hidden_transition" and
        "transition". The rest is tried at random.
    absorbing, forbidden
        As for `MC`, from order 1.
    covariates
        A formula, whose terms tilt the hidden chain's moves.

    Examples
    --------
    >>> fit = HMM(3).fit(bmc.datasets.koeberg())
    >>> round(fit.log_likelihood, 2), fit.params["hidden_transition"].dims
    (-502.13, ('from_hidden', 'to_hidden'))
    """

    parameters = {"hidden_initial": ("hidden",), "hidden_transition": MOVES, "transition": ROWS}
    numbered_by = "hidden_states"

    def __init__(
        self,
        hidden_states: int | None = None,
        order: int | None = None,
        *,
        lags: Any = None,
        concentration: Any = None,
        hidden_concentration: float = 1.0,
        hidden_moves: Any = None,
        start: Mapping[str, Any] | None = None,
        absorbing: Any = (),
        forbidden: Any = (),
        covariates: Any = None,
    ) -> None:
        if hidden_states is None:
            raise InputError("Say how many hidden states there are, as in HMM(3) or HMM3.")
        self.hidden_states = whole_number("hidden_states", hidden_states, 1)
        if self.hidden_states > MAX_HIDDEN:
            raise InputError(f"An HMM takes at most {MAX_HIDDEN} hidden states.")
        order = 0 if order is None and lags is None else order
        super().__init__(order, lags=lags, covariates=covariates)
        check_lags(self, lags, concentration, least=0)
        self.concentration = as_concentration(concentration)
        self.hidden_concentration = as_concentration(hidden_concentration, "hidden_concentration")
        if not isinstance(self.hidden_concentration, float):
            raise InputError("hidden_concentration must be one number.")
        self.hidden_moves, self.start = _as_moves(hidden_moves, hidden_states), _as_start(start)
        self.absorbing, self.forbidden = as_zeros(absorbing, forbidden)
        if self.covariates and (self.allowed_hidden.sum(axis=1) == 1).all():
            raise InputError("Covariates act on the hidden moves, and this chain has no choice.")
        if DURATION in self.groupings:
            raise InputError("An HMM takes no duration. More hidden states can stand for one.")

    @property
    def allowed_hidden(self) -> Bools:
        """Which moves the hidden chain can make [from_hidden, to_hidden]."""
        stays = np.eye(self.hidden_states, dtype=bool)
        if self.hidden_moves == "left-to-right":
            return stays | np.eye(self.hidden_states, k=1, dtype=bool)
        if self.hidden_moves == "cyclic":
            return stays | np.roll(stays, 1, axis=1)
        return np.ones_like(stays) & np.array(self.hidden_moves or 1, dtype=bool)

    def build(self, data: Any) -> "pm.Model":
        import pymc as pm

        from bayesmc.models.observations import with_zeros

        prior, allowed = data.priors, self.allowed_hidden if self.hidden_moves else None
        with pm.Model(coords=data.coords) as model:
            initial = pm.Dirichlet("hidden_initial", prior["hidden_initial"], dims="hidden")
            moves = pm.Dirichlet.dist(prior["hidden_transition"])
            rows = pm.Dirichlet.dist(prior["transition"])
            data.observe(
                hidden_initial=initial,
                hidden_transition=with_zeros("hidden_transition", moves, allowed, MOVES),
                transition=with_zeros("transition", rows, data.allowed, ROWS),
            )
        return model

    def formula(
        self,
        xp: Any,
        contexts: Any,
        hidden_initial: Any,
        hidden_transition: Any,
        transition: Any,
        coefficients: Any = None,
    ) -> Any:
        # The next state depends on all earlier ones, so this is what the forward algorithm reads.
        steps, hidden = contexts
        moves = hidden.moves(xp, steps.patterns, hidden_transition, coefficients)
        return stacked(xp, hidden_initial, moves, transition)

    def _priors(self, rows: RowPrior) -> Values:
        each, k = rows.at_fitted(), self.hidden_states
        return {
            "hidden_initial": np.full(k, self.hidden_concentration),
            "hidden_transition": self.hidden_concentration * self.allowed_hidden,
            "transition": np.broadcast_to(each, (k, *each.shape)),
        }

    def estimator(self, counts: Counts) -> Estimator:
        return HiddenEstimator(self, counts)

    @property
    def keys(self) -> tuple[Key, ...]:
        """What the data are counted by. With the sequence and the step, counts keep their order."""
        return (SEQUENCE, STEP, *super().keys)

    def _spelling(self) -> tuple[str, list[str]]:
        order, settings = super()._spelling()
        of_order = [f"order={order}"] if order not in ("", "0") else []
        return str(self.hidden_states), of_order + settings[1:]


def _as_moves(value: Any, k: int) -> Any:
    """A word or a matrix of 0 and 1; None if every move is allowed."""
    if isinstance(value, str | None):
        one_of("hidden_moves", value, None, "left-to-right", "cyclic")
        return value
    given = _as_chances(value, "hidden_moves")
    if not np.isin(given, (0, 1)).all():
        raise InputError(
            "hidden_moves takes 1 for a move that is allowed and 0 for one that is not. To begin "
            'from probabilities, use start={"hidden_transition": ...}.'
        )
    allowed = given > 0
    if allowed.shape != (k, k):
        raise InputError(f"hidden_moves needs the shape {(k, k)}, and has {allowed.shape}.")
    return None if allowed.all() else nested_tuples(allowed.astype(int).tolist())


def _as_start(value: Any) -> dict[str, Any] | None:
    if value is None:
        return None
    if not (isinstance(value, Mapping) and value and set(value) <= set(HMM.parameters)):
        raise InputError(f"start must be a dict with any of {', '.join(HMM.parameters)}.")
    arrays = {n: _as_chances(value[n], f"start[{n!r}]") for n in HMM.parameters if n in value}
    return {name: nested_tuples(normalised(a).round(6).tolist()) for name, a in arrays.items()}


def _as_chances(value: Any, name: str) -> Any:
    refuse_labels(value, name)
    try:
        array = np.array(value, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers.") from None
    if not (np.isfinite(array).all() and (array >= 0).all() and array.any(axis=-1).all()):
        raise InputError(f"{name} needs numbers of 0 or more, and one above 0 in each row.")
    return array
