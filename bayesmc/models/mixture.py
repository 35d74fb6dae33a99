"""A mixture of chains, in which each whole sequence comes from one component."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks, log, logsumexp, normalised
from bayesmc.data.counts import Counts, sequences_or_counts
from bayesmc.data.states import plain
from bayesmc.data.windows import SEQUENCE, Key
from bayesmc.errors import InputError, whole_number
from bayesmc.inference import criteria
from bayesmc.inference.assignment import Tallies, aligned, mixture_modes
from bayesmc.inference.batch import ALL, Batch, Cells, Draws, Parameter, Sampling, Values
from bayesmc.models.base import Model
from bayesmc.models.mc import MC, PAPER_ZERO
from bayesmc.models.names import as_model
from bayesmc.models.spec import frozen_concentration
from bayesmc.parallel import thread_map
from bayesmc.results.base import check_size

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

# Terms in one gradient, past which NUTS would take many hours.
MAX_TERMS = 2 * 10**7


class _Summary:
    """What a mixture derives from its counts, once."""

    def __init__(self, counts: Counts) -> None:
        self.cells, self.n_to = Cells.of(counts), counts.space.n_to
        self.pooled = counts.project(counts.keys[1:])[0]

    @cached_property
    def tallies(self) -> Tallies:
        return Tallies.of(self.cells, self.n_to)


_SUMMARIES: WeakKeyDictionary[Counts, _Summary] = WeakKeyDictionary()


def summary(counts: Counts) -> _Summary:
    """The `pooled` counts of all sequences together, and the `tallies` of each."""
    if counts not in _SUMMARIES:
        _SUMMARIES[counts] = _Summary(counts)
    return _SUMMARIES[counts]


@dataclass(frozen=True, repr=False)
class Mixture(Model):
    """Each sequence follows one of several chains, chosen with probability `weights`.

    The likelihood has a term per sequence, so `loo` leaves out whole sequences. Components are
    numbered from 0, the largest first.

    Parameters
    ----------
    model
        What each component is: an `MC` of any order, with its prior, `by=` and structural zeros.
    components
        How many there are.
    weight_concentration
        Of the symmetric Dirichlet prior on the weights.

    Examples
    --------
    >>> data = [list("aaaaaaaab")] * 3 + [list("bbbbbbbba")]
    >>> Mixture(MC(0), components=2).fit(data).params["weights"].round(2).values
    array([0.75, 0.25])
    """

    family: ClassVar[str] = "Mixture"
    unit: ClassVar[str] = SEQUENCE
    n_random_starts: ClassVar[int] = 8

    # These are the components' own.
    order: int = field(init=False)
    lags: tuple[int, ...] = field(init=False)
    concentration: Any = field(init=False)
    absorbing: tuple[Any, ...] = field(init=False)
    forbidden: tuple[Any, ...] = field(init=False)

    model: MC = None  # type: ignore[assignment]
    components: int = None  # type: ignore[assignment]
    _: KW_ONLY
    weight_concentration: float = 1.0

    def __post_init__(self) -> None:
        if self.model is None or self.components is None:
            raise InputError("Give the chain and how many, as in Mixture(MC(1), components=3).")
        model = as_model(self.model)
        if type(model) is not MC or SEQUENCE in model.groups:
            raise InputError(
                f"A mixture's components cannot be {model.name}. Use an MC of any order, with a "
                'fixed concentration and no pooling, such as MC(1) or MC(0, by="position").'
            )
        given = frozen_concentration("weight_concentration", self.weight_concentration)
        if not isinstance(given, float):
            raise InputError("Components are interchangeable, so weight_concentration is a number.")
        shared = ("order", "lags", "concentration", "absorbing", "forbidden")
        self._set(
            model=model,
            components=whole_number("components", self.components, 1),
            weight_concentration=given,
            **{name: getattr(model, name) for name in shared},
        )

    def replace(self, **changes: Any) -> Self:
        """The same mixture with some settings changed: its own, or its components'."""
        names = ("model", "components", "weight_concentration")
        own = {name: changes.pop(name, getattr(self, name)) for name in names}
        own["model"] = as_model(own["model"]).replace(**changes)
        return type(self)(**own)

    def _written(self) -> tuple[str, list[str]]:
        rest = [f"{name}={plain(v)}" for name, v in self.settings.items() if name != "model"]
        return "", [self.model.name, *rest]

    @property
    def groups(self) -> tuple[str, ...]:
        return self.model.groups

    @property
    def count_keys(self) -> tuple[Key, ...]:
        return (SEQUENCE, *self.keys)

    def why_no_fit(self) -> str | None:
        if min(np.min(self.concentration), self.weight_concentration) >= 1:
            return None
        return (
            f"{self.name} has no MAP: with a concentration below 1 the density has no mode. "
            "Use sample, or concentrations of 1 or more."
        )

    def check(self, counts: Counts) -> None:
        pooled, n_sequences = summary(counts).pooled, len(self.unit_weights(Cells.of(counts)))
        self.model.check(pooled)
        if n_sequences < self.components:
            raise InputError(
                f"{self.name} sorts whole sequences into components, and these data have only "
                f"{n_sequences:,} to score. Pass more sequences, or ask for fewer components."
            )
        size = 5 * len(pooled.contexts) * counts.space.n_to + len(summary(counts).tallies.repeats)
        check_size(f"Fitting {self.name}", 30 * self.components * size, "Try fewer components.")

    def coords(self, counts: Counts) -> dict[str, Any]:
        return self.model.coords(summary(counts).pooled) | {"component": range(self.components)}

    def parameters(self, counts: Counts) -> list[Parameter]:
        name, dims, prior, allowed = self.model.parameters(summary(counts).pooled)[0]
        shape = (self.components, *prior.shape)
        allowed = None if allowed is None else np.broadcast_to(allowed, shape)
        weights = np.full(self.components, self.weight_concentration)
        return [
            Parameter(name, ("component", *dims), np.broadcast_to(prior, shape), allowed),
            Parameter("weights", ("component",), weights),
        ]

    def n_params(self, batch: Batch, convention: str) -> int | None:
        if convention == "paper":
            return sum(int(((v >= PAPER_ZERO).sum(-1) - 1).sum()) for v in batch.values.values())
        each = self.model.n_params(self._component(batch, 0), convention)
        return each if each is None else self.components * (each + 1) - 1

    def modes(self, counts: Counts, extra: float = 0.0) -> list[tuple[float, Values]]:
        _, _, prior, allowed = self.parameters(counts)[0]
        pseudo = (prior + extra - 1) * (1 if allowed is None else allowed)
        share = self.weight_concentration + extra - 1
        modes = mixture_modes(summary(counts).tallies, pseudo, share)
        if allowed is not None and extra:
            # The sampler keeps a ruled-out entry, which follows its prior.
            spare = normalised(prior) * ~allowed
            for _, mode in modes:
                mode["transition"] = mode["transition"] * (1 - spare.sum(-1, keepdims=True)) + spare
        return modes

    def estimate(self, counts: Counts, method: str, **options: Any) -> Batch:
        batch = super().estimate(counts, method, **options)
        order = np.argsort(-batch.values["weights"][0], kind="stable")
        return replace(batch, values={name: v[:, order] for name, v in batch.values.items()})

    def draw(self, counts: Counts, method: str, sampling: Sampling) -> Batch:
        tallies = summary(counts).tallies
        if (terms := tallies.matrix.nnz * self.components) > MAX_TERMS:
            raise InputError(
                f"{self.name} has {terms:,} terms on these data, and NUTS takes at most "
                f"{MAX_TERMS:,}. Use fit, or fewer sequences or components."
            )
        batch = super().draw(counts, method, sampling)
        values = batch.values
        # The first chain began at the best mode. Each mean of aligned draws is a better pivot.
        pivot = batch.at(0)  # type: ignore[arg-type]
        for _ in range(3):
            values = aligned(values, pivot, tallies)
            order = np.argsort(-values["weights"].mean(axis=0), kind="stable")
            pivot = {name: v.mean(axis=0)[order] for name, v in values.items()}
        return replace(batch, values={name: v[:, order] for name, v in values.items()})

    def pymc_on_counts(self, counts: Counts) -> "pm.Model":
        from bayesmc.models.mixture_graph import on_tallies

        return on_tallies(self, counts)

    def to_pymc(
        self, data: Any, *, condition_on: int | None = None, counts: bool = False
    ) -> "pm.Model":
        """This model on `data` as a PyMC model, with the assignments summed out.

        It observes `state` [sequence, step]: the scored states of each sequence, padded with -1,
        with one likelihood term per sequence. With `counts=True` the likelihood is a potential.
        """
        from bayesmc.models.mixture_graph import per_sequence

        data = sequences_or_counts(data)
        table = self.count(data, condition_on)
        return self.pymc_on_counts(table) if counts else per_sequence(self, data, table)

    def logp(
        self, data: Any, *, condition_on: int | None = None, **params: Any
    ) -> "TensorVariable":
        """The log-likelihood of each sequence that has a scored position, as a tensor.

        Pass `transition` and `weights` in the shapes that `Fit.params` shows. Weights may also be
        [sequence, component], so that they can depend on covariates.
        """
        from bayesmc.models.mixture_graph import sequence_logp

        return sequence_logp(self, self.count(data, condition_on), params)

    def _component(self, batch: Batch, component: int) -> Batch:
        """One component, as a batch of the components' model."""
        values = {"transition": batch.values["transition"][:, component]}
        seed = batch.seed + (component << 32)
        return Batch(summary(batch.counts).pooled, batch.method, batch.shape, values, seed=seed)

    def lag_table(self, batch: Batch, draws: Draws = ALL) -> None:
        return None

    def component_weights(self, batch: Batch) -> Floats:
        return batch.values["weights"]

    def rows(self, batch: Batch, contexts: Ints, draws: Draws = ALL, component: int = 0) -> Floats:
        own = self._component(batch, component)
        places = own.counts.find(contexts)
        rows = own.values["transition"][np.ix_(np.arange(batch.size)[draws], places)]
        if (places < 0).any():
            rows[:, places < 0] = self.model.rows(own, contexts[places < 0], draws)
        return rows

    def mean_rows(self, batch: Batch, contexts: Ints) -> Floats:
        places = summary(batch.counts).pooled.find(contexts)
        mixed = np.einsum("dk,dkcs->cs", batch.values["weights"], batch.values["transition"])
        rows = mixed[places] / batch.size
        rows[places < 0] = self.model.mean_rows(self._component(batch, 0), contexts[places < 0])
        return rows

    def prior_share(self, batch: Batch, contexts: Ints) -> Floats:
        """As if the components shared each context's observations equally."""
        share = self.model.prior_share(self._component(batch, 0), contexts)
        return share * self.components / (1 + share * (self.components - 1))

    def unit_weights(self, cells: Cells) -> Ints:
        return np.ones(np.count_nonzero(np.diff(cells.contexts[:, 0], prepend=-1)), dtype=int)

    def tallies(self, batch: Batch, cells: Cells) -> Tallies:
        """What each sequence of `cells` holds."""
        fitted = cells.row is batch.counts.row
        return (
            summary(batch.counts).tallies if fitted else Tallies.of(cells, batch.counts.space.n_to)
        )

    def map_joint[R](
        self, batch: Batch, tallies: Tallies, patterns: Ints, function: Callable[[Floats], R]
    ) -> list[R]:
        """`function` of log P(sequence, component) [pattern, component, draw], block by block."""
        used = np.flatnonzero(tallies.matrix.sum(axis=0))
        size = self.components * batch.size
        check_size("Scoring these sequences", len(used) * size, "Score fewer at a time.")
        table, n_to = np.empty((len(used), self.components, batch.size)), batch.counts.space.n_to
        for part in blocks(len(used), batch.size * n_to):
            contexts, row = np.unique(used[part] // n_to, return_inverse=True)
            for component in range(self.components):
                rows = self.rows(batch, tallies.contexts[contexts], ALL, component)
                table[part, component] = log(rows[:, row, used[part] % n_to]).T
        design, weights = tallies.matrix[:, used], log(batch.values["weights"]).T

        def apply(part: slice) -> R:
            distinct, place = np.unique(patterns[part], return_inverse=True)
            joint = design[distinct] @ table.reshape(len(table), -1)
            return function((joint.reshape(-1, *weights.shape) + weights)[place])

        return thread_map(apply, blocks(len(patterns), size))

    def _map_totals[R](
        self, batch: Batch, tallies: Tallies, patterns: Ints, function: Callable[[Floats], R]
    ) -> list[R]:
        return self.map_joint(batch, tallies, patterns, lambda x: function(logsumexp(x, 1)[:, 0]))

    def map_units[R](self, batch: Batch, cells: Cells, function: Callable[[Floats], R]) -> list[R]:
        tallies = self.tallies(batch, cells)
        return self._map_totals(batch, tallies, tallies.pattern, function)

    def log_means(self, batch: Batch, cells: Cells) -> Floats:
        tallies = self.tallies(batch, cells)
        parts = self._map_totals(batch, tallies, tallies.every, criteria.log_mean)
        return np.concatenate(parts)[tallies.pattern]

    def pointwise(self, batch: Batch) -> criteria.Pointwise:
        tallies = summary(batch.counts).tallies
        parts = self._map_totals(batch, tallies, tallies.every, criteria.pointwise)
        return criteria.Pointwise(*(x[tallies.pattern] for x in criteria.Pointwise.joined(parts)))

    def describe(self, batch: Batch) -> list[str]:
        weights = batch.values["weights"].mean(axis=0)
        shown = ", ".join(f"{weight:.3f}" for weight in weights[:12])
        return [f"  component weights: {shown}{', …' * (len(weights) > 12)}"]
