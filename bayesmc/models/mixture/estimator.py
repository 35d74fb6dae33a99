"""How a mixture is fitted and sampled."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice, permutations
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmc.arrays import Ints, check_size
from bayesmc.data.cells import Cells
from bayesmc.errors import InputError
from bayesmc.inference.draws import Draws, Sampling, Values
from bayesmc.models.covariates.latent import latent_tilt
from bayesmc.models.covariates.tilt import Tilt
from bayesmc.models.default_prior import best_concentration
from bayesmc.models.estimator import MOST_STARTS, PAPER_ZERO, Modes, Observed
from bayesmc.models.latent import LatentEstimator
from bayesmc.models.mixture.em import component_order, mixture_modes, summit
from bayesmc.models.mixture.patterns import Patterns
from bayesmc.models.mixture.predictor import MixturePredictor
from bayesmc.models.row_prior import Scale
from bayesmc.results.predictor import Predictor

if TYPE_CHECKING:
    from bayesmc.models.observations import Observations

# Terms in one gradient, past which NUTS would take many hours.
MAX_TERMS = 2 * 10**7

# Under sparser rows, NUTS moves too slowly between nearby groupings of the sequences.
_LEAST_CONCENTRATION = 0.5
# Covariates are climbed from this many of the modes without them.
_STARTS = 5


class MixtureEstimator(LatentEstimator):
    """EM from many starts, and NUTS with the components summed out and then relabelled."""

    label_dims = ("component",)
    shared = (*LatentEstimator.shared, "patterns")

    @property
    def chain(self) -> Any:
        return self.model.model

    @cached_property
    def tilt(self) -> Tilt | None:
        model, components = self.model, np.ones(self.model.components, dtype=bool)
        return (
            latent_tilt(model.covariates, self.context_counts, components)
            if model.covariates
            else None
        )

    @cached_property
    def patterns(self) -> Patterns:
        return self.patterns_of(Cells.of(self.counts))

    def patterns_of(self, cells: Cells) -> Patterns:
        keys, covariates = self.model.keys, () if self.tilt is None else self.tilt.design.keys
        for key in covariates:
            owners, values = cells.contexts[:, 0], cells.contexts[:, keys.index(key)]
            if ((owners[1:] == owners[:-1]) & (values[1:] != values[:-1])).any():
                raise InputError(
                    f"{key} changes within a sequence, and a sequence has one component. Give a "
                    "mixture columns that are fixed for each, such as the value at its start."
                )
        columns = (list(map(keys.index, each)) for each in (self.chain.keys, covariates))
        return Patterns.of(cells, self.space.n_to, *columns)

    def weights_of(self, xp: Any, profiles: Ints, params: Values) -> Any:
        """P(component) [..., profile or 1, component], in NumPy or PyTensor."""
        weights = params["weights"][..., None, :]
        if self.tilt is None:
            return weights
        return self.tilt.tilted(xp, weights, params["coefficients"], profiles)

    def choose_scale(self) -> Scale:
        return best_concentration(self.emitter.counts, _LEAST_CONCENTRATION)

    def coords(self, dims: Iterable[str]) -> dict[str, Any]:
        return super().coords(dims) | {"component": range(self.model.components)}

    def check(self) -> None:
        super().check()
        name, n_sequences = self.model.name, len(self.patterns.of_sequence)
        if n_sequences < self.model.components:
            raise InputError(
                f"{name} sorts whole sequences into components, and these data have only "
                f"{n_sequences:,} to score. Pass more sequences, or ask for fewer components."
            )
        # Each of EM's starts holds five tables of rows and one of members, for each component.
        size = 5 * len(self.emitter.counts.contexts) * self.space.n_to + len(self.patterns.repeats)
        check_size(f"Fitting {name}", 30 * self.model.components * size, "Try fewer components.")

    def check_sampling(self, method: str, sampling: Sampling) -> None:
        if (terms := self.patterns.counts.nnz * self.model.components) > MAX_TERMS:
            raise InputError(
                f"{self.model.name} has {terms:,} terms on these data, and NUTS takes at most "
                f"{MAX_TERMS:,}. Use fit, or fewer sequences or components."
            )
        super().check_sampling(method, sampling)

    def modes(self, extra: float = 0.0) -> Modes:
        rows = self.priors["transition"]
        pseudo_members = self.model.weight_concentration + extra - 1
        modes = mixture_modes(self.patterns, (rows + extra - 1) * (rows > 0), pseudo_members)
        if self.tilt is not None:
            found = [summit(self, mode | self.no_effects, extra) for _, mode in modes[:_STARTS]]
            return sorted(found, key=lambda mode: -mode[0])
        if self.knows_prior:
            return modes
        # Another prior may tell the components apart, and each labelling is then its own mode.
        orders = list(islice(permutations(range(self.model.components)), MOST_STARTS))
        return [
            (height, {name: value[list(order)] for name, value in mode.items()})
            for height, mode in modes
            for order in orders
        ]

    def align(self, draws: Draws) -> Draws:
        order = component_order(draws.values["transition"], draws.values["weights"], self.patterns)
        return self.relabelled(draws, order)

    def predictor(self, draws: Draws) -> Predictor:
        return MixturePredictor(self, draws)

    def observations(self, observed: Observed) -> "Observations":
        from bayesmc.models.mixture.observations import SequenceObservations

        return SequenceObservations(self, observed)

    def n_params(self, predictor: Predictor, convention: str) -> int | None:
        if convention == "paper":
            return self._n_free_entries(predictor, PAPER_ZERO) + self.n_effects
        each = self.emitter.n_params(predictor, convention)
        return each if each is None else self.model.components * (each + 1) - 1 + self.n_effects
