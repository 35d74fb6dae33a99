"""What users do with any model: fit it, sample it, or take it into PyMC."""

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayesmc.arrays import Seed, normalised, seed_from
from bayesmc.data.counts import Counts, counted, sequences_or_counts
from bayesmc.data.sequences import Sequences
from bayesmc.errors import InputError, one_of, whole_number
from bayesmc.inference.batch import Batch, Sampling, Values
from bayesmc.inference.convergence import Diagnostics
from bayesmc.models.family import Family
from bayesmc.models.zeros import check_zeros
from bayesmc.progress import progress
from bayesmc.results.fit import Fit
from bayesmc.results.posterior import Posterior

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

# Each try after a failure: times the tuning, the least target acceptance, and the thinning.
_ATTEMPTS = ((1, 0.0, 1), (2, 0.97, 2), (3, 0.995, 5))


class ConvergenceWarning(UserWarning):
    """A sampler failed its checks on every try."""


@dataclass(frozen=True, repr=False)
class Model(Family):
    """The base of every family. A model is a description, and holds no data."""

    fit_methods: ClassVar[tuple[str, ...]] = ("auto", "pymc")
    sample_methods: ClassVar[tuple[str, ...]] = ("nuts",)  # the default first

    def count(self, data: Any, condition_on: int | None = None) -> Counts:
        """The counts that this model sees in `data`, checked against it."""
        data = sequences_or_counts(data)
        check_zeros(self, data)
        counts = counted(data, self.count_keys, condition_on)
        self.check(counts)
        return counts

    def fit(
        self,
        data: Any,
        *,
        condition_on: int | None = None,
        method: str = "auto",
        parameter_count: str = "free",
        progressbar: bool = True,
        **options: Any,
    ) -> Fit:
        """Find the MAP: the posterior mode on the simplex, with no Jacobian.

        Parameters
        ----------
        data
            `Sequences`, anything that `Sequences` takes, or `Counts`.
        condition_on
            How many positions open each sequence unscored; by default the largest lag.
        method
            "auto" is the family's fast optimiser, and "pymc" is `pm.find_MAP` from several seeded
            starts. JPD also has "paper", which takes the options `steps` and `learning_rate`.
        parameter_count
            "free" counts the free parameters; "paper" follows Kim and Zhang's Table 1.
        """
        one_of(f"For {self.family}, method", method, *self.fit_methods)
        one_of("parameter_count", parameter_count, "free", "paper")
        counts = self.count(data, condition_on)
        if reason := self.why_no_fit():
            raise InputError(reason)
        with progress(f"Fitting {self.name}", show=progressbar):
            batch = self.estimate(counts, method, **options)
        return Fit(self, batch, {"method": method, "parameter_count": parameter_count} | options)

    def estimate(self, counts: Counts, method: str, **options: Any) -> Batch:
        """The point estimate as a batch of one."""
        if options:
            raise InputError(f"fit(method={method!r}) takes no {', '.join(options)}.")
        if method == "pymc" and counts.space.n_to > 1:
            from bayesmc.inference.find_map import find_map

            parameters = self.parameters(counts)
            starts = self.random_starts(counts)
            values = find_map(self.pymc_on_counts(counts), parameters, starts)
        else:
            values = self.modes(counts)[0][1]
        return self.batch(counts, method, {name: v[None] for name, v in values.items()})

    def smoothed_estimate(self, counts: Counts) -> Fit:
        """The MAP at concentration + 1, which calls no new transition impossible."""
        if self.estimate_name != "MAP":
            return self.fit(counts)
        values = {name: v[None] for name, v in self.modes(counts, 1.0)[0][1].items()}
        return Fit(self, self.batch(counts, "auto", values), {"parameter_count": "free"})

    def random_starts(self, counts: Counts) -> list[Values]:
        """Seeded starts for `pm.find_MAP`, which owe nothing to the fast optimiser."""
        shapes = {p.name: p.concentration.shape for p in self.parameters(counts)}
        rng = np.random.default_rng(0)
        starts = [{name: normalised(np.ones(shape)) for name, shape in shapes.items()}]
        for _ in range(self.n_random_starts):
            starts.append({n: normalised(rng.exponential(size=s)) for n, s in shapes.items()})
        return starts

    def sample(
        self,
        data: Any,
        draws: int = 1000,
        *,
        tune: int = 1000,
        chains: int = 4,
        condition_on: int | None = None,
        method: str = "auto",
        target_accept: float = 0.9,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> Posterior:
        """Draw from the posterior.

        A run that fails its convergence checks is repeated with more tuning, smaller steps and
        thinning. If it fails three times, it warns, and `Posterior.converged` is False.

        Parameters
        ----------
        data, condition_on
            As for `fit`.
        draws, tune, chains, target_accept, random_seed, progressbar
            As for `pm.sample`.
        method
            "auto" is the family's best sampler: exact draws for MC. "nuts" is always NUTS.
        """
        one_of(f"For {self.family}, method", method, "auto", *self.sample_methods)
        if reason := self.why_no_posterior():
            raise InputError(reason)
        if not (isinstance(target_accept, float) and 0 < target_accept < 1):
            raise InputError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
        asked = Sampling(
            whole_number("draws", draws, 1),
            whole_number("tune", tune, 1),
            whole_number("chains", chains, 1),
            seed_from(random_seed),
            target_accept,
            progressbar=progressbar,
        )
        data = sequences_or_counts(data)
        counts = self.count(data, condition_on)
        sampler = self.sample_methods[0] if method == "auto" else method
        for number, (more, accept, thin) in enumerate(_ATTEMPTS):
            harder = replace(
                asked,
                tune=tune * more,
                target_accept=max(target_accept, accept),
                thin=thin,
                seed=asked.seed + number,
            )
            batch = self.draw(counts, sampler, harder)
            checks = self._diagnose(batch)
            if checks.converged:
                break
        else:
            message = f"{self.name} did not converge: {'; '.join(checks.problems)}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        settings = {"draws": draws, "tune": tune, "chains": chains, "method": method}
        settings |= {"target_accept": target_accept, "random_seed": asked.seed}
        known = data if isinstance(data, Sequences) else None
        return Posterior(self, batch, settings, checks, known)

    def _diagnose(self, batch: Batch) -> Diagnostics:
        if batch.method == "exact":
            return Diagnostics(1.0, batch.size, 0, batch.size)
        divergences = int(np.sum(batch.stats.get("diverging", 0)))
        return Diagnostics.of(self.watched(batch).reshape(*batch.shape, -1), divergences)

    def draw(self, counts: Counts, method: str, sampling: Sampling) -> Batch:
        """One run of the sampler."""
        from bayesmc.inference.nuts import check_dimension, nuts

        parameters = self.parameters(counts)
        shape = (sampling.chains, sampling.draws)
        if all(p.concentration.shape[-1] == 1 for p in parameters):
            # With one possible next state, there is nothing to draw.
            ones = {p.name: np.ones((np.prod(shape), *p.concentration.shape)) for p in parameters}
            return self.batch(counts, "exact", ones, shape=shape, seed=sampling.seed)
        check_dimension(self.name, parameters, sampling)
        # The mode in unconstrained space, where the Jacobian adds 1 to each concentration.
        modes = self.modes(counts, 1.0)
        values, stats = nuts(self.name, self.pymc_on_counts(counts), parameters, modes, sampling)
        return self.batch(counts, "nuts", values, shape=shape, stats=stats, seed=sampling.seed)

    def initvals(self, data: Any, *, condition_on: int | None = None) -> Values:
        """A start near the best mode, for `pm.sample(initvals=...)` on the model of `to_pymc`.

        From random starts, every chain can settle in the same minor mode and look converged.
        """
        counts = self.count(data, condition_on)
        best = self.modes(counts, 1.0)[0][1]
        return {
            p.free_name: best[p.name]
            for p in self.parameters(counts)
            if p.concentration.shape[-1] > 1
        }

    def to_pymc(
        self, data: Any, *, condition_on: int | None = None, counts: bool = False
    ) -> "pm.Model":
        """This model on `data` as a PyMC model, with named dims and Dirichlet rows.

        It observes `state`, with one Categorical term per scored position. Its values are codes:
        0 is the first of the data's `states`. With `counts=True` the likelihood is a potential on
        the distinct cells, which is what `sample` uses.
        """
        from bayesmc.models.graph import per_observation

        data = sequences_or_counts(data)
        table = self.count(data, condition_on)
        return self.pymc_on_counts(table) if counts else per_observation(self, data, table)

    def pymc_on_counts(self, counts: Counts) -> "pm.Model":
        from bayesmc.models.graph import on_counts

        return on_counts(self, counts)

    def logp(
        self, data: Any, *, condition_on: int | None = None, **params: Any
    ) -> "TensorVariable":
        """The log-likelihood of each scored position, as a tensor of your own variables.

        Pass each parameter by name, in the shape that `Fit.params` shows. One more leading axis,
        with an entry per scored position, lets a parameter vary in time.
        """
        from bayesmc.models.graph import position_logp

        data = sequences_or_counts(data)
        return position_logp(self, data, self.count(data, condition_on), params)

    def shorter(self, lags: tuple[int, ...]) -> "Model":
        """The model that predicts from the counts of a context that holds only `lags`."""
        from bayesmc.models.mc import MC

        concentration = self.concentration if isinstance(self.concentration, float) else 1.0
        zeros = {"absorbing": self.absorbing, "forbidden": self.forbidden} if 1 in lags else {}
        return MC(lags=lags, by=self.groups, concentration=concentration, **zeros)  # type: ignore[arg-type]
