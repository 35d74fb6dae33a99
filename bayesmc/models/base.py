"""The contract that every family meets, and what users do with any model."""

import warnings
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from bayesmc.arrays import Seed, seed_from
from bayesmc.data.cells import observed_cells
from bayesmc.data.counts import Counts, as_sequences_or_counts, counts_to_score
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import DURATION, SEQUENCE, STEP, Key, lags_from, opening_key, ordered_keys
from bayesmc.errors import InputError, one_of, whole_number
from bayesmc.inference.convergence import ConvergenceWarning, Diagnostics
from bayesmc.inference.draws import Sampling, Values
from bayesmc.inference.formula import Contexts
from bayesmc.models import registry
from bayesmc.models.covariates.estimator import CovariateEstimator
from bayesmc.models.covariates.formula import as_covariates, read_formula
from bayesmc.models.estimator import Estimator
from bayesmc.models.gaps.estimator import GapEstimator
from bayesmc.models.row_prior import RowPrior
from bayesmc.models.settings import as_text, defaults
from bayesmc.models.user_values import draws_from
from bayesmc.models.zeros import check_zeros
from bayesmc.progress import progress
from bayesmc.results.fit import Fit
from bayesmc.results.posterior import Posterior

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

    from bayesmc.models.observations import Observations


class Model:
    """The base of every family. A model holds its settings and no data, and cannot be changed.

    A family declares `parameters`, `build` and `formula`. Its constructor keeps each argument in
    an attribute of the same name, which is how the model is named, saved and loaded.

    Parameters
    ----------
    order, lags
        The next state depends on the last `order` states, or on those at `lags`.
    covariates
        A formula such as "male + log(duration)", whose terms tilt the next-state probabilities.
    gaps
        "drop" scores a state only if its lags are known. "sum" sums over the missing ones.

    Attributes
    ----------
    parameters
        The dims of each argument of `formula`.
    unit
        What the likelihood has a term for, and LOO leaves out: "transition" or "sequence".
    numbered_by, hidden_states
        The setting that the digits in a name such as MC2 give; and how many hidden states it has.
    groups
        The groupings that each have their own rows.
    absorbing, forbidden
        The structural zeros, in a family that takes them.

    Examples
    --------
    >>> model = bmc.MTD(lags=[1, 2, 24])
    >>> isinstance(model, Model), model.name, model.order
    (True, 'MTD(lags=[1,2,24])', 24)
    """

    parameters: dict[str, tuple[str, ...]] = {}
    unit: ClassVar[str] = "transition"
    numbered_by: ClassVar[str] = "order"
    hidden_states: int = 0
    groups: tuple[str, ...] = ()
    absorbing: tuple[Any, ...] = ()
    forbidden: Any = ()

    def __init_subclass__(cls) -> None:
        registry.register(cls)
        if "formula" in vars(cls) and "estimator" not in vars(cls):
            # A parent's optimiser and predictor were written for its own formula.
            cls.estimator = Model.estimator  # type: ignore[method-assign]

    def __init__(
        self,
        order: int | None = None,
        *,
        lags: Any = None,
        covariates: Any = None,
        gaps: str = "drop",
    ) -> None:
        self.lags = lags_from(order, lags)
        self.order = max(self.lags, default=0)
        self.covariates = as_covariates(covariates)
        one_of("gaps", gaps, "drop", "sum")
        self.gaps = gaps
        if self.covariates:
            self.parameters = self.parameters | {"coefficients": ("move", "term")}

    # What a family declares.

    def build(self, data: "Observations") -> "pm.Model":
        """Write the family as a PyMC model. This is the model that is fitted and sampled.

        Parameters
        ----------
        data
            Has `coords` for `pm.Model`, the `counts`, and `observe`, which takes the `parameters`
            by name and adds the likelihood that `formula` gives them.

        Returns
        -------
        pymc.Model
            The priors and the likelihood.

        Examples
        --------
        >>> bmc.MTD(2).to_pymc("aabab").free_RVs  # calls build
        [transition, weights]
        """
        raise InputError(f"{type(self).__name__} needs a build method, which gives its priors.")

    def formula(self, xp: Any, contexts: Contexts, *args: Any, **params: Any) -> Any:
        """Give the next-state probabilities, in code that NumPy and PyTensor can both run.

        Parameters
        ----------
        xp
            `numpy` or `pytensor.tensor`.
        contexts
            Has `lagged`, the state at each lag [context, lag] from the latest; `matches`, the same
            as indicators [context, lag, to_state]; and `n_states`.
        *args, **params
            The `parameters`. Each may have one more axis in front, such as the draw.

        Returns
        -------
        array or LagTerms
            Probabilities [..., context, to_state], or the terms that they are made of.

        Examples
        --------
        >>> import numpy as np
        >>> bmc.MTD(2).formula(np, None, np.eye(2), np.array([0.75, 0.25])).table[:, 0]
        array([[0.75, 0.  ],
               [0.25, 0.  ]])
        """
        raise InputError(f"{type(self).__name__} needs a formula for its next-state probabilities.")

    def estimator(self, counts: Counts) -> Estimator:
        """Bind the model to counts. A family with a fast optimiser or sampler returns its own.

        Parameters
        ----------
        counts
            From `count`.

        Returns
        -------
        Estimator
            Which by default takes `pm.find_MAP`, NUTS and PSIS to the model of `build`.

        Examples
        --------
        >>> model = bmc.MC(1)
        >>> model.estimator(model.count("aabab")).sample_methods
        ('exact', 'nuts')
        """
        if self.sums_gaps:
            return GapEstimator(self, counts)
        return (CovariateEstimator if self.covariates else Estimator)(self, counts)

    def _priors(self, rows: RowPrior) -> Values:
        """The Dirichlet priors that `build` and an estimator without PyMC share."""
        return {}

    # Settings.

    @property
    def keys(self) -> tuple[Key, ...]:
        """What the data are counted by: groupings, then lags from the oldest."""
        if self.sums_gaps:
            return (SEQUENCE, STEP, opening_key(self.order), *self.groupings)
        return ordered_keys([*self.groupings, *self.lags])

    @property
    def sums_gaps(self) -> bool:
        """Whether it has lags, and sums over those that are missing."""
        return self.gaps == "sum" and bool(self.lags)

    @property
    def groupings(self) -> tuple[str, ...]:
        """All that the next state depends on beside the lags: `groups`, and then covariates."""
        columns = read_formula(self.covariates).keys if self.covariates else ()
        return tuple(dict.fromkeys([*self.groups, *columns]))

    @property
    def is_latent(self) -> bool:
        """Whether it has hidden states or components, whose answers need the sequences."""
        return bool(self.hidden_states) or self.unit == "sequence"

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that make this model again. `lags` stands for the order."""
        names = defaults(type(self))
        return {n: getattr(self, n) for n in names if n != "order" or "lags" not in names}

    @property
    def name(self) -> str:
        """A short form such as MC2 or MTD(lags=[1,2,24]), which `compare` and `--models` read."""
        order, settings = self._spelling()
        stem = type(self).__name__ + order
        return f"{stem}({','.join(settings)})" if settings else stem

    def __repr__(self) -> str:
        order, settings = self._spelling()
        return f"{type(self).__name__}({', '.join(filter(None, [order, *settings]))})"

    def _spelling(self) -> tuple[str, list[str]]:
        """The order, if that says what the lags are, and each setting that is not the default."""
        default, settings, order = defaults(type(self)), self.settings, ""
        if "order" in default and self.order == len(self.lags):
            order = str(self.order)
            settings = {n: value for n, value in settings.items() if n not in ("order", "lags")}
        return order, [
            value.name if isinstance(value, Model) else f"{name}={as_text(value)}"
            for name, value in settings.items()
            if as_text(value) != as_text(default[name])
        ]

    def replace(self, **changes: Any) -> Self:
        """Change some settings.

        Parameters
        ----------
        **changes
            Arguments of the family. A mixture passes on those of its components.

        Returns
        -------
        Model
            A new model of the same family.

        Examples
        --------
        >>> bmc.MC(2).replace(concentration=0.5)
        MC(2, concentration=0.5)
        """
        settings = self.settings
        if "order" in changes:
            settings.pop("lags", None)
        return type(self)(**settings | changes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and (type(other), other.name) == (type(self), self.name)

    def __hash__(self) -> int:
        return hash(self.name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise AttributeError(f"A model cannot be changed. Use replace({name}=...).")
        super().__setattr__(name, value)

    # What every model does.

    def count(self, data: Any, condition_on: int | None = None) -> Counts:
        """Prepare data for this model.

        Parameters
        ----------
        data, condition_on
            As for `fit`.

        Returns
        -------
        Counts
            Of the positions that it scores.

        Examples
        --------
        >>> bmc.MC(2).count("aabab").n_obs
        3
        """
        data = as_sequences_or_counts(data)
        check_zeros(self, data)
        is_built_in = isinstance(data, Sequences) and not data.has_column(DURATION)
        if self.sums_gaps and DURATION in self.groupings and is_built_in:
            raise InputError(
                'A gap hides how long a state has lasted, so duration needs gaps="drop".'
            )
        return counts_to_score(data, self.keys, condition_on)

    def _bind(self, data: Any, condition_on: int | None) -> Estimator:
        estimator = self.estimator(self.count(data, condition_on))
        estimator.check()
        return estimator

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

        Unless the model states a prior, this is the maximum-likelihood estimate.

        Parameters
        ----------
        data
            `Sequences`, anything that `Sequences` takes, or `Counts`.
        condition_on
            How many positions open each sequence unscored; by default the largest lag.
        method
            "auto" is the family's fast optimiser, and "pymc" is `pm.find_MAP` from several seeded
            starts. JPD also has "paper", Kim and Zhang's learning rule.
        parameter_count
            "free" counts the free parameters; "paper" follows Kim and Zhang's Table 1.
        progressbar
            Show progress on a terminal.
        **options
            `steps` and `learning_rate`, for the method "paper".

        Returns
        -------
        Fit
            The same for the same data, every time.

        Examples
        --------
        >>> round(bmc.JPD(2).fit(bmc.datasets.koeberg(), condition_on=14).log_likelihood, 1)
        -384.8
        """
        one_of("parameter_count", parameter_count, "free", "paper")
        data = as_sequences_or_counts(data)
        estimator = self._bind(data, condition_on)
        with progress(f"Fitting {self.name}", show=progressbar):
            predictor = estimator.fit(method, **options)
        settings = {"method": method, "parameter_count": parameter_count} | options
        return Fit(predictor, settings, source=data.source)._with_data(data)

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
        """Draw from the posterior. Unless the model states a prior, that is scaled to the data.

        A run that fails its convergence checks is repeated with more tuning, smaller steps and
        thinning. If it fails three times, it warns, and `Posterior.converged` is False.

        Parameters
        ----------
        data
            As for `fit`.
        draws, tune, chains
            As for `pm.sample`.
        condition_on
            As for `fit`.
        method
            "auto" is the family's best sampler: exact draws for MC, and for MTD and MTDg "gibbs"
            where NUTS would be slow. "nuts" is always NUTS.
        target_accept, random_seed, progressbar
            As for `pm.sample`.

        Returns
        -------
        Posterior
            With its convergence checks.

        Examples
        --------
        >>> bmc.MTD(2).sample(bmc.datasets.koeberg(), random_seed=1).params["weights"].dims
        ('chain', 'draw', 'lag')
        """
        if not (isinstance(target_accept, float) and 0 < target_accept < 1):
            raise InputError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
        sampling = Sampling(
            whole_number("draws", draws, 1),
            whole_number("tune", tune, 1),
            whole_number("chains", chains, 1),
            seed_from(random_seed),
            target_accept,
            progressbar=progressbar,
        )
        data = as_sequences_or_counts(data)
        estimator = self._bind(data, condition_on)
        # The choice of a sampler waits for the prior, and a refusal does not.
        estimator.choose_sampler(method, sampling)
        predictor, checks = estimator.scaled().sample(method, sampling)
        self._warn_unless_converged(checks)
        settings = {"draws": draws, "tune": tune, "chains": chains, "method": method}
        settings |= {"target_accept": target_accept, "random_seed": sampling.seed}
        sequences = data if isinstance(data, Sequences) else None
        return Posterior(predictor, settings, sequences, diagnostics=checks, source=data.source)

    def from_idata(self, data: Any, idata: Any, *, condition_on: int | None = None) -> Posterior:
        """Turn the draws of your own PyMC model into a `Posterior` of this family.

        Every variable is kept, and gets the convergence checks of `sample`. The prior is yours, so
        no closed form that assumes ours is used, and `update` and `to_pymc` do not apply.

        Parameters
        ----------
        data
            The data that your model observed.
        idata
            From `pm.sample`. Its posterior holds each of `parameters` under that name, as a free
            variable or a `pm.Deterministic`, in the shape that `logp` takes and fixed in time.
            Under a learned prior it holds the strengths and parent rows of `to_pymc` instead.
        condition_on
            As given to `logp`.

        Returns
        -------
        Posterior
            Which predicts, simulates, plots and saves like any other.

        Examples
        --------
        >>> wind = bmc.datasets.koeberg()
        >>> idata = bmc.MTD(2).sample(wind, random_seed=1).idata  # or pm.sample(), on your model
        >>> bmc.MTD(2).from_idata(wind, idata).stationary().dims
        ('chain', 'draw', 'state')
        """
        data = as_sequences_or_counts(data)
        estimator = self._bind(data, condition_on).scaled()
        predictor, checks = estimator.check_draws(draws_from(estimator, idata))
        self._warn_unless_converged(checks)
        sequences = data if isinstance(data, Sequences) else None
        return Posterior(predictor, {}, sequences, diagnostics=checks, source=data.source)

    def _warn_unless_converged(self, checks: Diagnostics) -> None:
        if not checks.converged:
            message = f"{self.name} did not converge: {'; '.join(checks.problems)}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def to_pymc(
        self, data: Any, *, condition_on: int | None = None, counts: bool = False
    ) -> "pm.Model":
        """Build this model on data, as a PyMC model with named dims.

        Unless the model states a prior, that is flat, so `pm.find_MAP` on it is `fit`.
        `Posterior.to_pymc` has the prior that `sample` scaled to the data.

        Parameters
        ----------
        data, condition_on
            As for `fit`.
        counts
            Give the form that `sample` uses, whose likelihood is a potential on the distinct
            cells. Under a learned prior it has the rows of `transition` integrated out.

        Returns
        -------
        pymc.Model
            It observes `state`, with a term for each scored position, or in a mixture for each
            sequence. The values are codes: 0 is the first of the data's `states`.

        Examples
        --------
        >>> bmc.JPD(2).to_pymc(bmc.datasets.koeberg()).observed_RVs
        [state]
        """
        data = as_sequences_or_counts(data)
        estimator = self._bind(data, condition_on)
        observed = partial(observed_cells, estimator.counts, data)
        return estimator.to_pymc(None if counts else observed)

    def initvals(self, data: Any, *, condition_on: int | None = None) -> Values:
        """Find a start near the best mode, for `pm.sample` on the model of `to_pymc`.

        From random starts, every chain can settle in the same minor mode and look converged.

        Parameters
        ----------
        data, condition_on
            As for `fit`.

        Returns
        -------
        dict
            For `pm.sample(initvals=...)`.

        Examples
        --------
        >>> bmc.MTD(2).initvals(bmc.datasets.koeberg())["weights"].round(2)
        array([0.76, 0.24])
        """
        return self._bind(data, condition_on).initvals()

    def logp(
        self, data: Any, *, condition_on: int | None = None, **params: Any
    ) -> "TensorVariable":
        """Give the log-likelihood as a tensor of your own variables.

        Parameters
        ----------
        data, condition_on
            As for `fit`.
        **params
            Each of `parameters`, in the shape that `Fit.params` shows. One more axis in front, with
            an entry per scored position, lets one vary in time. A mixture's weights may have a row
            per sequence, so that they can depend on covariates.

        Returns
        -------
        TensorVariable
            A term for each scored position, or in a mixture for each sequence that has one.

        Examples
        --------
        >>> terms = bmc.MC(1).logp("abb", transition=[[0.5, 0.5], [0.25, 0.75]])
        >>> terms.exp().eval(mode="FAST_COMPILE").round(2)
        array([0.5 , 0.75])
        """
        data = as_sequences_or_counts(data)
        estimator = self._bind(data, condition_on)
        return estimator.observations(partial(observed_cells, estimator.counts, data)).logp(params)

    def log_evidence(self, data: Any, *, condition_on: int | None = None) -> float:
        """Compute the exact log marginal likelihood, which only MC without pooling has.

        Parameters
        ----------
        data, condition_on
            As for `fit`.

        Returns
        -------
        float
            With a learned concentration integrated out.

        Examples
        --------
        >>> round(bmc.MC(1).log_evidence(bmc.datasets.koeberg(), condition_on=14), 2)
        -447.13
        """
        estimator = self._bind(data, condition_on)
        if estimator.counts.is_weighted:
            raise InputError("Survey weights leave no evidence to compute. Use compare.")
        return estimator.log_evidence()
