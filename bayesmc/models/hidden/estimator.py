"""How a hidden Markov model is fitted and sampled."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmc.arrays import Bools, Floats, check_size
from bayesmc.data.cells import Cells
from bayesmc.errors import InputError
from bayesmc.inference.draws import Draws, Sampling, Values
from bayesmc.inference.em import distinct_modes
from bayesmc.models.covariates.tilt import Tilt
from bayesmc.models.estimator import PAPER_ZERO, Modes, Observed
from bayesmc.models.hidden.em import hidden_modes
from bayesmc.models.hidden.hidden_chain import HiddenChain
from bayesmc.models.hidden.labels import hidden_order
from bayesmc.models.hidden.predictor import HiddenPredictor
from bayesmc.models.hidden.steps import Steps
from bayesmc.models.hidden.summit import summit
from bayesmc.models.latent import LatentEstimator
from bayesmc.models.mc import MC
from bayesmc.models.row_prior import Scale
from bayesmc.results.predictor import Predictor

if TYPE_CHECKING:
    from bayesmc.models.observations import Observations

# Positions × hidden states², past which a fit or NUTS would take many minutes or hours.
MAX_FITTED, MAX_SAMPLED = 10**9, 10**7
# Hidden states × contexts × next states.
MAX_ENTRIES = 300_000
# By default a row's prior is worth this many observations. Under less, NUTS diverges where a hidden
# state is seldom used.
_ROW_MASS = 4
# A mode this far behind the best, in log density, is not climbed any further.
_BEHIND = 10
# Beside the best, as many modes are climbed as take this many multiplications in one pass.
_EFFORT = 5 * 10**6


class HiddenEstimator(LatentEstimator):
    """EM from many starts, and NUTS with the hidden states summed out and then relabelled."""

    label_dims = ("hidden", "from_hidden", "to_hidden")
    shared = (*LatentEstimator.shared, "hidden", "steps", "distinct_steps")

    @property
    def chain(self) -> MC:
        names = ("lags", "concentration", "absorbing", "forbidden")
        return MC(**{name: getattr(self.model, name) for name in names})

    @cached_property
    def tilt(self) -> Tilt | None:
        return self.hidden.tilt

    @cached_property
    def hidden(self) -> HiddenChain:
        return HiddenChain(self.model, self.context_counts)

    def steps_of(self, cells: Cells, lengths: Any = None) -> Steps:
        model = self.model
        return Steps.of(cells, model.hidden_states, self.space.n_to, len(model.lags), lengths)

    @cached_property
    def steps(self) -> Steps:
        return self.steps_of(Cells.of(self.counts))

    @cached_property
    def distinct_steps(self) -> Steps:
        return self.steps.distinct()

    def expected_counts(self, values: Values) -> tuple[Floats, ...]:
        """Of the openings, the moves under each pattern and the emissions, at one estimate."""
        steps = replace(self.distinct_steps)
        table = self.model.formula(np, (steps, self.hidden), **values)
        return tuple(part[0] for part in steps.split(steps.expected_counts(table[None])[1]))

    def coords(self, dims: Iterable[str]) -> dict[str, Any]:
        own = set(self.label_dims) & set(dims := list(dims))
        return super().coords(dims) | dict.fromkeys(own, range(self.hidden.n))

    def check(self) -> None:
        name, k = self.model.name, self.model.hidden_states
        self._check_work(
            self.counts.n_obs, MAX_FITTED, "a fit", "Use fewer hidden states, or part of the data."
        )
        if (size := k * len(self.emitter.counts.contexts) * self.space.n_to) > MAX_ENTRIES:
            raise InputError(
                f"{name} has {size:,} probabilities on these data, and the limit is "
                f"{MAX_ENTRIES:,}. Use a lower order, or fewer hidden states."
            )
        check_size(f"Fitting {name}", self.counts.n_obs * (k + 8), "Use part of the data.")
        if self.model.covariates:
            size = 20 * len(self.context_counts.contexts) * k**2
            check_size(f"Fitting {name}", size, "Round the covariates.")
        super().check()

    def check_sampling(self, method: str, sampling: Sampling) -> None:
        self._check_work(
            len(self.distinct_steps), MAX_SAMPLED, "NUTS", "Use fit, or part of the data."
        )
        super().check_sampling(method, sampling)

    def _check_work(self, n_steps: int, limit: int, what: str, way_out: str) -> None:
        if (work := n_steps * self.model.hidden_states**2) > limit:
            raise InputError(
                f"{self.model.name} has {work:,} positions × hidden states² on these data, and "
                f"{what} takes at most {limit:,}. {way_out}"
            )

    # The prior.

    def choose_scale(self) -> Scale:
        return (float(f"{np.clip(_ROW_MASS / self.space.n_to, self.least_for_nuts, 1):.2g}"),)

    def describe_prior(self) -> str:
        own = self.model.hidden_concentration
        return f"{super().describe_prior()}; a concentration of {own:g} for the hidden chain"

    @property
    def masks(self) -> dict[str, Bools]:
        own = {"hidden_transition": self.hidden.allowed} if self.model.hidden_moves else {}
        return super().masks | own

    # Estimates.

    def modes(self, extra: float = 0.0) -> Modes:
        steps, tilt = replace(self.distinct_steps), self.hidden.tilt
        plain = steps if tilt is None else steps.without_covariates().distinct()
        modes = hidden_modes(plain, self.priors, extra, self._start)
        # Covariates can change which mode is the highest.
        starts = [mode for height, mode in modes if tilt or height > modes[0][0] - _BEHIND]
        starts = starts[: 1 + _EFFORT // (len(steps) * self.hidden.n**2)]
        shared = steps, self.hidden, self.priors, extra, self.prior_sd**-2
        return distinct_modes([summit(start | self.no_effects, *shared) for start in starts])

    @property
    def _start(self) -> Values:
        start = {}
        for name, given in (self.model.start or {}).items():
            value, shape = np.array(given), self.priors[name].shape
            if name == "transition" and value.shape == (shape[0], shape[-1]):
                value = np.broadcast_to(value[:, None], shape)
            if value.shape != shape:
                dims = ", ".join(self.model.parameters[name])
                raise InputError(
                    f"start[{name!r}] needs the shape {shape} on these data, for {dims}; it has "
                    f"{np.shape(given)}."
                )
            start[name] = value
        return start

    def align(self, draws: Draws) -> Draws:
        return self.relabelled(draws, hidden_order(self, draws))

    def predictor(self, draws: Draws) -> Predictor:
        return HiddenPredictor(self, draws)

    def observations(self, observed: Observed) -> "Observations":
        from bayesmc.models.hidden.observations import HiddenObservations

        return HiddenObservations(self, observed)

    def n_params(self, predictor: Predictor, convention: str) -> int | None:
        if convention == "paper":
            return self._n_free_entries(predictor, PAPER_ZERO) + self.n_effects
        each = self.emitter.n_params(predictor, convention)
        assert each is not None
        return int(self.hidden.allowed.sum()) - 1 + self.hidden.n * each + self.n_effects
