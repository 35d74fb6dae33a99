"""What a mixture and a hidden Markov model share: several chains, and covariates on the choice."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmc.arrays import ALL, DrawIndex, Floats, Ints
from bayesmc.inference.draws import Draws, Values
from bayesmc.models.covariates.design import PRIOR_SD
from bayesmc.models.covariates.latent import relabelled_coefficients
from bayesmc.models.covariates.predictor import TiltedPredictor
from bayesmc.models.estimator import Estimator
from bayesmc.models.row_predictors import StoredRowsPredictor
from bayesmc.models.row_prior import RowPrior, Scale
from bayesmc.results.predictor import Predictor


class LatentEstimator(Estimator):
    """With covariates, `scale` opens with the coefficients' prior standard deviation."""

    n_random_starts = 8
    takes_concentration = True
    label_dims: tuple[str, ...]  # those that number the chains
    # What does not depend on the prior, and so is worked out once.
    shared: tuple[str, ...] = ("context_counts", "emitter", "tilt")

    @property
    def chain(self) -> Any:
        """The `MC` that each component or hidden state is."""
        raise NotImplementedError

    @cached_property
    def emitter(self) -> Estimator:
        """That of `chain`, on the counts of them all."""
        return self.chain.estimator(self.context_counts.project(self.chain.keys)[0])

    @property
    def no_effects(self) -> Values:
        return {} if self.tilt is None else {"coefficients": np.zeros(self.tilt.observed.shape)}

    @property
    def n_effects(self) -> int:
        return 0 if self.tilt is None else self.tilt.observed.size

    def relabelled(self, draws: Draws, order: Ints) -> Draws:
        """With each draw's chains in `order` [draw, chain]."""
        draws = draws.reordered(order, self.label_dims, self.model.parameters)
        if self.tilt is None:
            return draws
        coefficients = relabelled_coefficients(self.tilt, draws.values["coefficients"], order)
        return replace(draws, values=draws.values | {"coefficients": coefficients})

    def coords(self, dims: Iterable[str]) -> dict[str, Any]:
        return self.emitter.coords(dims := list(dims)) | self._effect_coords(dims)

    def check(self) -> None:
        self.emitter.check()
        if self.tilt is not None:
            self.tilt.check()

    def scaled(self, scale: Scale | None = None) -> Estimator:
        if scale is None and self.model.covariates:
            scale = (PRIOR_SD, *(self.choose_scale() if self.has_default_prior else ()))
        made = super().scaled(scale)
        vars(made).update({name: v for name, v in vars(self).items() if name in self.shared})
        return made

    @cached_property
    def row_prior(self) -> RowPrior:
        own = self.scale[1:] if self.model.covariates else self.scale
        return RowPrior(self.model, self.emitter.counts, own)

    def describe_prior(self) -> str:
        effects = (
            f"; normal coefficients with sd {self.prior_sd:g}" if self.model.covariates else ""
        )
        return f"{self.row_prior}{effects}"


class LatentPredictor(TiltedPredictor):
    """Each of `n_chains` is a `component` of `transition_probs`, which no covariate changes."""

    def __init__(self, estimator: Any, draws: Draws, n_chains: int) -> None:
        super().__init__(estimator, draws)
        own = estimator.emitter.counts
        self.own_columns = [self.context_counts.keys.index(key) for key in own.keys]
        self.emitters = [
            StoredRowsPredictor(estimator, draws.of_component(number), own)
            for number in range(n_chains)
        ]

    def without_covariates(self, contexts: Ints) -> tuple[Predictor, Ints]:
        return self.emitters[0], contexts[:, self.own_columns]

    def transition_probs(
        self, contexts: Ints, draws: DrawIndex = ALL, component: int = 0
    ) -> Floats:
        return self.emitters[component].transition_probs(contexts[:, self.own_columns], draws)

    def prior_share(self, contexts: Ints) -> Floats:
        """As if the chains shared each context's observations equally."""
        share, n = self.emitters[0].prior_share(contexts[:, self.own_columns]), len(self.emitters)
        return share * n / (1 + share * (n - 1))

    def describe(self) -> list[str]:
        return self._describe_effects()
