"""How a model is fitted and sampled on some counts."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayesmc.arrays import Bools, Ints, normalised
from bayesmc.data import endings
from bayesmc.data.counts import Counts
from bayesmc.data.windows import ordered_keys
from bayesmc.errors import InputError, one_of
from bayesmc.inference.convergence import Diagnostics, diagnose
from bayesmc.inference.draws import Draws, Sampling, Values, point_estimate
from bayesmc.inference.em import major_modes
from bayesmc.inference.logistic import RIDGE
from bayesmc.models.default_prior import LEAST_FOR_NUTS
from bayesmc.models.formula_predictor import FormulaPredictor
from bayesmc.models.row_predictors import ConjugatePredictor
from bayesmc.models.row_prior import RowPrior, Scale
from bayesmc.models.zeros import UNMASKED, allowed_moves
from bayesmc.parallel import in_thread
from bayesmc.results.predictor import Predictor, Variables

if TYPE_CHECKING:
    import pymc as pm

    from bayesmc.models.observations import Observations

type Modes = list[tuple[float, Values]]
# Gives the cell of each observation, for a PyMC model with a term for each.
type Observed = Callable[[], Ints] | None

# NUTS takes this many parameters, and holds this many over all draws.
MAX_DIMENSIONS, MAX_VALUES = 50_000, 3 * 10**8
# Each try of a sampler: times the tuning, the least target acceptance, and the thinning.
ATTEMPTS = ((1, 0.0, 1), (2, 0.97, 2), (3, 0.995, 5))
# Under a prior that the optimiser does not know, this many of its modes are weighed again.
MOST_STARTS = 24
# The paper does not count an estimate below this as a parameter.
PAPER_ZERO = 1e-6


class Estimator:
    """A model bound to counts. By default it knows the model only through `build` and `formula`.

    A family's own estimator adds what it can: `modes` for a fast optimiser, `draw` for a better
    sampler, `predictor` for closed forms. Those assume the family's prior. So for a subclass that
    rewrites `build`, `pm.find_MAP` and NUTS take over, and `modes` gives only their starts.
    """

    # The default first. Each way to fit lists the options that it takes.
    fit_methods: dict[str, tuple[str, ...]] = {"auto": (), "pymc": ()}
    sample_methods: tuple[str, ...] = ("nuts",)
    n_random_starts: ClassVar[int] = 3  # of pm.find_MAP
    # Whether the family's `concentration` is the prior of every row.
    takes_concentration: bool = False
    # Below this concentration NUTS is slow, and may diverge.
    least_for_nuts: float = LEAST_FOR_NUTS
    # What the data chose for the prior; see `scaled`.
    scale: Scale = ()
    # How any covariates tilt the rows, or the choice among chains.
    tilt: Any = None

    def __init__(self, model: Any, counts: Counts) -> None:
        self.model, self.counts, self.space = model, counts, counts.space
        self.moves = allowed_moves(model, counts.space)
        # Whichever of `build` and `estimator` the nearest class defines decides.
        first = next(c for c in type(model).__mro__ if {"build", "estimator"} & vars(c).keys())
        self.knows_prior = "estimator" in vars(first) and type(self) is not Estimator
        if not self.knows_prior:
            self.fit_methods, self.sample_methods = {"pymc": ()}, ("nuts",)

    @cached_property
    def context_counts(self) -> Counts:
        """The counts by context, pooled over any sequences that the likelihood keeps apart."""
        return self.counts.project(ordered_keys([*self.model.groupings, *self.counts.lags]))[0]

    def coords(self, dims: Iterable[str]) -> dict[str, Any]:
        """The labels along those of `dims` that are known without PyMC."""
        return self.context_counts.coords(dims := list(dims)) | self._effect_coords(dims)

    def _effect_coords(self, dims: list[str]) -> dict[str, Any]:
        tilt = self.tilt
        own = {} if tilt is None else {"move": tilt.move_labels, "term": tilt.design.terms}
        return {dim: own[dim] for dim in dims if dim in own}

    @property
    def work(self) -> int:
        """About how many multiplications one gradient of the likelihood takes."""
        return len(self.counts.count)

    # What a family may add.

    def check(self) -> None:
        """Refuse counts that the model cannot hold."""

    def choose_scale(self) -> Scale:
        """The concentration that suits these counts, for a model that states none."""
        return ()

    def modes(self, extra: float = 0.0) -> Modes:
        """Distinct local maxima, best first, each with its log density up to a constant.

        `extra` is added to every concentration. There are none without a fast optimiser.
        """
        return []

    def estimate(self, method: str, **options: Any) -> Draws:
        """The point estimate."""
        # With one next state there is nothing for pm.find_MAP to move.
        if (method != "pymc" or self.space.n_to == 1) and (modes := self.modes()):
            return self._at_mode(method, modes)
        from bayesmc.inference.find_map import find_map

        graph = self.to_pymc()
        return self._with_labels(find_map(graph, self.n_random_starts), graph)

    def _at_mode(self, method: str, modes: Modes) -> Draws:
        draws = point_estimate(method, self.mask(modes[0][1]))
        # Our own optimisers do without PyMC, and have no dims that only it declares.
        return draws if self.priors else self._with_labels(draws, self.to_pymc())

    def default_sampler(self) -> str:
        """What `method="auto"` means on these counts."""
        return self.sample_methods[0]

    def draw(self, method: str, sampling: Sampling) -> Draws:
        """One run of the sampler."""
        from bayesmc.inference.nuts import nuts

        graph = self.to_pymc()
        starts = self._starts(graph)[: sampling.chains if self.knows_prior else MOST_STARTS]
        return self._with_labels(nuts(self.model.name, graph, starts, sampling), graph)

    def needed_draws(self) -> dict[str, tuple[str, ...]]:
        """The variables of a PyMC model that `adopt` needs, with their dims."""
        return self.model.parameters

    def adopt(self, draws: Draws) -> Draws:
        """The draws of a PyMC model, as the predictor takes them."""
        return replace(draws, values=self.mask(draws.values))

    def align(self, draws: Draws) -> Draws:
        """`draws` under one choice of any labels that the likelihood leaves arbitrary."""
        return draws

    def predictor(self, draws: Draws) -> Predictor:
        return FormulaPredictor(self, draws)

    def shorter_predictor(self, counts: Counts, draws: Draws) -> Predictor:
        """What predicts from `counts` of fewer lags, with the shape and seed of `draws`."""
        return ConjugatePredictor(self, draws, counts)

    def n_params(self, predictor: Predictor, convention: str) -> int | None:
        """The number of parameters under the "free" or "paper" convention."""
        return self._n_dimensions()

    def log_evidence(self) -> float:
        raise InputError(
            f"The evidence of {self.model.name} has no closed form. Use compare, which ranks by "
            "LOO."
        )

    def why_no_fit(self) -> str | None:
        """Why `fit` has no answer, if it has none."""
        if self._least_concentration() >= 1:
            return None
        return (
            f"{self.model.name} has no MAP: with a concentration below 1 the density has no mode. "
            "Use sample, or a concentration of 1 or more."
        )

    def why_no_posterior(self) -> str | None:
        """Why `sample` has no answer, if it has none."""
        return None

    def check_sampling(self, method: str, sampling: Sampling) -> None:
        """Refuse a run that the sampler cannot finish or hold."""
        size = sum(prior.size for prior in self.priors.values()) or self._n_dimensions()
        most = min(MAX_DIMENSIONS, MAX_VALUES // prod(sampling.shape))
        if size > most:
            raise InputError(
                f"{self.model.name} has {size:,} parameters on these data, and with these draws "
                f"NUTS and Gibbs take at most {most:,}. Use fit, or MC, whose posterior is exact "
                "at any size."
            )

    # Fitting and sampling.

    def fit(self, method: str = "auto", **options: Any) -> Predictor:
        methods = dict.fromkeys(["auto", *self.fit_methods])
        one_of(f"For {type(self.model).__name__}, method", method, *methods)
        if unknown := options.keys() - self.fit_methods.get(method, ()):
            raise InputError(f"fit(method={method!r}) takes no {', '.join(sorted(unknown))}.")
        if reason := self.why_no_fit():
            raise InputError(reason)
        method = next(iter(self.fit_methods)) if method == "auto" else method
        return self.predictor(self.align(self.estimate(method, **options)))

    def smoothed_fit(self) -> Predictor | None:
        """The MAP at concentration + 1, which calls no new step impossible; or else any fit."""
        if self.knows_prior and (modes := self.modes(1.0)):
            return self.predictor(self._at_mode("auto", modes))
        return None if self.why_no_fit() else self.fit()

    def choose_sampler(self, method: str, sampling: Sampling) -> str:
        """The sampler that `method` means, once it is known that it can run."""
        one_of(f"For {type(self.model).__name__}, method", method, "auto", *self.sample_methods)
        if reason := self.why_no_posterior():
            raise InputError(reason)
        method = self.default_sampler() if method == "auto" else method
        self.check_sampling(method, sampling)
        return method

    def sample(self, method: str, sampling: Sampling) -> tuple[Predictor, Diagnostics]:
        """The first run that passes its checks, or else the last try."""
        method = self.choose_sampler(method, sampling)
        for number, (more, accept, thin) in enumerate(ATTEMPTS):
            harder = replace(
                sampling,
                tune=sampling.tune * more,
                target_accept=max(sampling.target_accept, accept),
                thin=thin,
                seed=sampling.seed + number,
            )
            predictor, checks = self.check_draws(self.draw(method, harder))
            if checks.converged:
                break
        return predictor, checks

    def check_draws(self, draws: Draws) -> tuple[Predictor, Diagnostics]:
        """The predictor of posterior `draws`, and their convergence checks."""
        predictor = self.predictor(self.align(draws))
        if draws.method == "exact":
            return predictor, Diagnostics(1.0, draws.size, 0, draws.size)
        divergences = int(np.sum(draws.stats.get("diverging", 0)))
        # Variables that only the PyMC model declares, such as a prior's scale, count too.
        others = [predictor.draws.values[name].reshape(draws.size, -1) for name in draws.dims]
        monitored = np.hstack([predictor.monitored(), *others]) if others else predictor.monitored()
        return predictor, diagnose(monitored.reshape(*draws.shape, -1), divergences)

    # The PyMC model.

    def observations(self, observed: Observed) -> "Observations":
        """What `build` is given."""
        from bayesmc.models.observations import Observations

        return Observations(self, observed)

    def to_pymc(self, observed: Observed = None) -> "pm.Model":
        """With a term for each observation if they are `observed`, or else on the counts."""
        # In a thread of its own, it cannot nest in a `with pm.Model()` block of the caller's.
        graph = in_thread(partial(self.model.build, self.observations(observed)))
        if "state" not in getattr(graph, "named_vars", ()):
            raise InputError(
                f"{type(self.model).__name__}.build must call data.observe(...) in a pm.Model, and "
                "return that model."
            )
        return graph

    def initvals(self) -> Values:
        graph = self.to_pymc()
        if starts := self._starts(graph):
            return starts[0]
        mode = self.estimate("pymc").values
        return {rv.name: mode[rv.name][0] for rv in graph.free_RVs if rv.name in mode}

    def _starts(self, graph: "pm.Model") -> list[Values]:
        """The free variables at each mode, where the Jacobian adds 1 to every concentration."""
        modes = self.modes(1.0)
        # Under another prior, any of them may be the highest.
        starts = major_modes(modes) if self.knows_prior else [mode for _, mode in modes]
        for start, (name, allowed) in product(starts, self.masks.items()):
            rows = np.where(allowed, start[name], 1 / allowed.shape[-1])
            start[name + UNMASKED] = normalised(rows)
        free = [variable.name for variable in graph.free_RVs]
        return [{name: start[name] for name in free if name in start} for start in starts]

    def _with_labels(self, draws: Draws, graph: "pm.Model") -> Draws:
        """`draws` of `graph`, with the dims and coords that only it declares."""
        values = {name: v for name, v in draws.values.items() if not name.endswith(UNMASKED)}
        dims = {}
        for name in values.keys() - self.model.parameters.keys() - self.needed_draws().keys():
            declared = graph.named_vars_to_dims.get(name) or [None] * graph[name].ndim
            dims[name] = tuple(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(declared))
        own = graph.coords.keys() - self.coords(graph.coords)
        coords = {dim: list(labels) for dim in own if (labels := graph.coords[dim]) is not None}
        draws = replace(draws, values=values, dims=dims, coords=coords)
        return self.adopt(replace(draws, prior_known=self.knows_prior))

    def _n_free_entries(self, predictor: Predictor, least: float) -> int:
        """The entries of size `least` or more in each simplex of an estimate, less one for each."""
        simplexes = (
            predictor.draws.values[n] for n in self.model.parameters if n != "coefficients"
        )
        return sum(int(((abs(rows) >= least).sum(axis=-1) - 1).sum()) for rows in simplexes)

    def _n_dimensions(self) -> int:
        graph = self.to_pymc()
        shapes = graph.eval_rv_shapes()
        return sum(prod(shapes[value.name]) for value in graph.value_vars)

    # The prior.

    @property
    def has_default_prior(self) -> bool:
        """Whether the model states no concentration."""
        return getattr(self.model, "concentration", None) is None

    def scaled(self, scale: Scale | None = None) -> "Estimator":
        """The estimator for a posterior, where a default prior is not flat but fits the data."""
        if scale is None:
            scale = self.choose_scale() if self.has_default_prior else ()
        if not scale:
            return self
        made = self.model.estimator(self.counts)
        made.scale = scale
        return made

    @property
    def prior_sd(self) -> float:
        """Of a coefficient, where `scale` opens with it. That of a fit only settles ties."""
        return self.scale[0] if self.scale else RIDGE**-0.5

    @cached_property
    def row_prior(self) -> RowPrior:
        return RowPrior(self.model, self.context_counts, self.scale)

    def describe_prior(self) -> str:
        return str(self.row_prior)

    @cached_property
    def priors(self) -> Values:
        """The concentrations of each parameter with a fixed Dirichlet; 0 at structural zeros."""
        return self.model._priors(self.row_prior)

    def _least_concentration(self) -> float:
        priors = self.priors
        if not (self.knows_prior and priors):
            from bayesmc.inference.graph import dirichlet_priors

            priors = dirichlet_priors(self.to_pymc())
        return min((p.min(where=p > 0, initial=1) for p in priors.values()), default=1)

    @property
    def has_fixed_prior(self) -> bool:
        """Whether `replace(concentration=...)` sets the prior."""
        return self.knows_prior and self.takes_concentration

    def log_posterior(self, predictor: Predictor, log_likelihood: float) -> float:
        """The log density of an estimate, on the simplex of each row's allowed entries."""
        from scipy.special import gammaln, xlogy

        if "log_posterior" in predictor.draws.stats and not predictor.priors:
            return predictor.draws.stats["log_posterior"]
        if not predictor.priors:
            from bayesmc.inference.graph import log_prior

            return log_likelihood + log_prior(self.to_pymc(), predictor.draws.values)
        variables, total = predictor.variables(), log_likelihood
        for name, prior in predictor.priors.items():
            entries, concentrations = variables[name][1][0][prior > 0], prior[prior > 0]
            total += xlogy(concentrations - 1, entries).sum()
            total += gammaln(prior.sum(axis=-1)).sum() - gammaln(concentrations).sum()
        if self.model.covariates:
            squares = (predictor.draws.values["coefficients"] / self.prior_sd) ** 2
            total -= (squares + np.log(2 * np.pi * self.prior_sd**2)).sum() / 2
        return float(total)

    # Structural zeros.

    @property
    def successions(self) -> Counts:
        """What shows which states are ever left."""
        return self.counts

    @cached_property
    def moves_once_absorbed(self) -> dict[int, Bools]:
        """What may follow [to_state] each state that the data show to absorb."""
        return endings.moves_once_absorbed(self.successions)

    @cached_property
    def allowed(self) -> Bools | None:
        """Which entries of `transition` may be above 0; None if all may."""
        return None if self.moves is None or not self.priors else self.priors["transition"] > 0

    @property
    def masks(self) -> dict[str, Bools]:
        """The same for each parameter that has structural zeros."""
        return {} if self.allowed is None else {"transition": self.allowed}

    def mask(self, values: Values) -> Values:
        """`values`, with exact structural zeros."""
        rows = {n: np.maximum(values[n], 1e-300) * allowed for n, allowed in self.masks.items()}
        return values | {name: normalised(kept) for name, kept in rows.items()}

    def with_unmasked(self, variables: Variables) -> Variables:
        """`variables`, and a value for the free variable behind each that has structural zeros.

        The likelihood sees only the allowed part of such a row, so the masked row itself serves.
        """
        rows = [name for name, (dims, _) in variables.items() if dims[-1:] == ("to_state",)]
        masked = [*self.masks, *(() if self.moves is None else rows)]
        return variables | {name + UNMASKED: variables[name] for name in masked}
