"""The full Markov chain: a free row for every context."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from math import log10
from typing import Any, ClassVar, Self

import numpy as np

from bayesmc.arrays import BLOCK, Bools, Floats, Ints, blocks, log, normalised
from bayesmc.data.counts import Counts
from bayesmc.data.packing import distinct_rows
from bayesmc.errors import InputError, one_of
from bayesmc.inference.batch import ALL, Batch, Cells, Draws, Parameter, Sampling, Values
from bayesmc.inference.criteria import Pointwise
from bayesmc.inference.formula import Link
from bayesmc.models.base import Model
from bayesmc.models.spec import broadcast_concentration
from bayesmc.models.zeros import allowed_moves
from bayesmc.parallel import thread_map
from bayesmc.results.base import check_size
from bayesmc.results.fit import Fit

PAPER_ZERO = 1e-6


@dataclass(frozen=True, repr=False)
class MC(Model):
    """The Markov chain of a given order, with a Dirichlet prior on each context's row.

    Only contexts that occur are stored. Any other has the prior's mean in a `Fit`, and draws
    from the prior in a `Posterior`.

    Parameters
    ----------
    order, lags
        The context is the last `order` states, or those at `lags`. Order 0 is independent draws.
    concentration
        A number, an array [to_state] or [context, to_state] over all contexts, or "learn".
    by
        "position", "sequence" or columns of the data: each group has its own matrix.
    pooling
        "partial" shrinks the groups' matrices to a shared one, by a learned strength.
    absorbing, forbidden
        States that are never left, and pairs (from, to) that never occur.

    Examples
    --------
    >>> MC(1).fit("aabab").predict("a").values
    array([0.33333333, 0.66666667])
    """

    family: ClassVar[str] = "MC"
    link: ClassVar[Link] = "softmax"
    lowest_order: ClassVar[int] = 0
    sample_methods: ClassVar[tuple[str, ...]] = ("exact", "nuts")
    n_random_starts: ClassVar[int] = 0

    _: KW_ONLY
    by: Any = ()
    pooling: str = "none"

    def __new__(cls, *args: Any, **settings: Any) -> Self:
        learned = settings.get("pooling") == "partial" or isinstance(
            settings.get("concentration"), str
        )
        if learned and cls is MC:
            from bayesmc.models.learned import LearnedMC

            return LearnedMC.__new__(LearnedMC, *args, **settings)  # type: ignore[return-value]
        return super().__new__(cls, *args, **settings)

    def __post_init__(self) -> None:
        super().__post_init__()
        by = () if self.by is None else [self.by] if isinstance(self.by, str) else self.by
        if not isinstance(by, list | tuple) or not all(isinstance(name, str) for name in by):
            raise InputError(f'by takes "position", "sequence" or column names, not {self.by!r}.')
        by = tuple(dict.fromkeys(by))
        self._set(by=by[0] if len(by) == 1 else by)
        one_of("pooling", self.pooling, "none", "partial")
        if self.pooling == "partial" and not by:
            raise InputError('pooling="partial" needs groups to pool: give by= too.')

    def replace(self, **changes: Any) -> Self:
        return MC(**self._changed(changes))  # type: ignore[return-value]

    @property
    def groups(self) -> tuple[str, ...]:
        return (self.by,) if isinstance(self.by, str) else self.by

    def check(self, counts: Counts) -> None:
        if (digits := len(self.lags) * log10(counts.space.n_from)) > 290:
            raise InputError(
                f"{self.name} is too large to hold: it has 10^{digits:.0f} contexts, and the limit "
                "is 10^290. Try a lower order, or MTD, which grows by one parameter per lag."
            )
        self.prior(counts, counts.contexts[:1])

    def coords(self, counts: Counts) -> dict[str, Any]:
        return super().coords(counts) | {"context": counts.context_labels()}

    def parameters(self, counts: Counts) -> list[Parameter]:
        self._check_size(counts, 1)
        shape = (len(counts.contexts), counts.space.n_to)
        prior = np.broadcast_to(self._concentration(counts, counts.contexts), shape)
        allowed = self.allowed(counts, counts.contexts)
        return [Parameter("transition", ("context", "to_state"), prior, allowed)]

    def _check_size(self, counts: Counts, n_draws: int) -> None:
        check_size(
            f"The {len(counts.contexts):,} rows of {self.name}, all at once,",
            n_draws * len(counts.contexts) * counts.space.n_to,
            "predict, score and loo work without them; or try a lower order or fewer draws.",
        )

    def table(self, xp: Any, params: Values) -> Any:
        return xp.log(params["transition"])[..., None, :, :]

    def index(self, counts: Counts, contexts: Ints) -> Ints:
        return counts.find(contexts)[:, None]

    def user_tensor(self, counts: Counts, parameter: Parameter, tensor: Any) -> Any:
        """Also takes a row for every possible context, oldest state first."""
        size, depth = counts.space.n_from, len(self.lags)
        if self.groups or tensor.ndim < 2 or size**depth == len(counts.contexts):
            return tensor
        codes = counts.space.from_index(counts.contexts) @ size ** np.arange(depth)[::-1]
        n_rows = tensor.type.shape[-2] or tensor.shape[-2].eval(mode="FAST_COMPILE")
        return tensor[..., codes, :] if n_rows == size**depth else tensor

    def lag_table(self, batch: Batch, draws: Draws = ALL) -> None:
        return None

    def allowed(self, counts: Counts, contexts: Ints) -> Bools | None:
        """Which next states are possible [context, to_state]; None if all are."""
        moves = allowed_moves(self, counts.space)
        return None if moves is None else moves[counts.space.from_index(contexts[:, -1])]

    def _concentration(self, counts: Counts, contexts: Ints) -> Floats:
        """[context, to_state], or [1, to_state] when all contexts share it."""
        space, given = counts.space, np.asarray(self.concentration)
        if given.ndim < 2:
            return broadcast_concentration("concentration", given, (1, space.n_to))
        shape = (space.n_from,) * len(self.lags)
        if given.ndim == 2:
            size = (space.n_from ** len(shape), space.n_to)
            given = broadcast_concentration("concentration", given, size).reshape(*shape, -1)
        given = broadcast_concentration("concentration", given, (*shape, space.n_to))
        return np.atleast_2d(given[tuple(space.from_index(contexts[:, len(self.groups) :]).T)])

    def prior(self, counts: Counts, contexts: Ints) -> Floats:
        """Concentrations [context or 1, to_state], with 0 at structural zeros."""
        prior, allowed = self._concentration(counts, contexts), self.allowed(counts, contexts)
        return prior if allowed is None else prior * allowed

    def _pseudo_counts(self, batch: Batch, contexts: Ints) -> Floats:
        """What the prior adds to the counts: less 1 for a mode than for a mean."""
        prior = self.prior(batch.counts, contexts)
        return prior if batch.shape else (prior - 1).clip(0)

    def modes(self, counts: Counts, extra: float = 0.0) -> list[tuple[float, Values]]:
        prior = self.parameters(counts)[0].concentration
        return [(0.0, {"transition": normalised(counts.dense() + prior + extra - 1)})]

    def estimate(self, counts: Counts, method: str, **options: Any) -> Batch:
        if method == "auto" and not options:
            return Batch(counts, method)
        return super().estimate(counts, method, **options)

    def smoothed_estimate(self, counts: Counts) -> Fit:
        if self.estimate_name != "MAP":
            return self.fit(counts)
        return self.replace(concentration=np.add(self.concentration, 1)).fit(counts)

    def draw(self, counts: Counts, method: str, sampling: Sampling) -> Batch:
        if method == "exact":
            return Batch(counts, method, (sampling.chains, sampling.draws), seed=sampling.seed)
        return super().draw(counts, method, sampling)

    def rows(self, batch: Batch, contexts: Ints, draws: Draws = ALL, component: int = 0) -> Floats:
        return self._rows(batch, contexts, draws, logs=False)

    def _rows(self, batch: Batch, contexts: Ints, draws: Draws, logs: bool) -> Floats:
        counts, numbers = batch.counts, np.arange(batch.size)[draws]
        places = counts.find(contexts)
        if batch.shape:
            from bayesmc.inference.dirichlet import dirichlet, log_dirichlet

            posterior = counts.dense(places) + self.prior(counts, contexts)
            rows = (log_dirichlet if logs else dirichlet)(posterior, contexts, numbers, batch.seed)
        else:
            rows = np.repeat(self._closed_form(batch, contexts, places)[None], len(numbers), axis=0)
            rows = log(rows) if logs else rows
        if batch.values:
            stored = batch.values["transition"][np.ix_(numbers, places[places >= 0])]
            rows[:, places >= 0] = log(stored) if logs else stored
        return rows

    def _closed_form(self, batch: Batch, contexts: Ints, places: Ints) -> Floats:
        """The mode of an estimate or the mean of a posterior [context, to_state]."""
        rows = batch.counts.dense(places)
        rows += self._pseudo_counts(batch, contexts)
        rows[places < 0] = self.prior(batch.counts, contexts[places < 0])
        return normalised(rows)

    def mean_rows(self, batch: Batch, contexts: Ints) -> Floats:
        places = batch.counts.find(contexts)
        rows = self._closed_form(batch, contexts, places)
        if batch.values:
            rows[places >= 0] = batch.values["transition"].mean(axis=0)[places[places >= 0]]
        return rows

    def prior_share(self, batch: Batch, contexts: Ints) -> Floats:
        places = batch.counts.find(contexts)
        mass = self._pseudo_counts(batch, contexts).sum(axis=1)
        share = np.where(places < 0, 1, mass / (mass + batch.counts.totals[places]))
        allowed = self.allowed(batch.counts, contexts)
        return share if allowed is None else share * (allowed.sum(axis=1) > 1)

    def cell_prior(self, counts: Counts, cells: Cells) -> tuple[Floats, Floats, Floats]:
        """For each cell: its concentration, its row's total, and its row's number of entries."""
        parts = []
        shared = len(self.prior(counts, cells.contexts[:2])) == 1
        for part in cells.split(len(cells.contexts) if shared else BLOCK // counts.space.n_to):
            prior = self.prior(counts, part.contexts)
            row = np.zeros_like(part.row) if shared else part.row
            parts.append((prior[row, part.target], prior.sum(1)[row], (prior > 0).sum(1)[row]))
        own, total, entries = map(np.concatenate, zip(*parts, strict=True))
        return own, total, entries

    def cell_counts(self, counts: Counts, cells: Cells) -> tuple[Floats, Floats]:
        """For each cell: how often it was fitted, and how often its context was."""
        if cells.row is counts.row:
            return counts.count, counts.totals[counts.row]
        rows = counts.find(cells.contexts)[cells.row]
        found = counts.find_cells(rows, cells.target)
        return counts.count[found] * (found >= 0), counts.totals[rows] * (rows >= 0)

    def log_means(self, batch: Batch, cells: Cells) -> Floats:
        if batch.values:
            return super().log_means(batch, cells)
        own, total, entries = self.cell_prior(batch.counts, cells)
        n, n_row = self.cell_counts(batch.counts, cells)
        at_mode = (n_row > 0) * (not batch.shape)
        return log((n + own - at_mode).clip(0) / (n_row + total - at_mode * entries))

    def map_units[R](self, batch: Batch, cells: Cells, function: Callable[[Floats], R]) -> list[R]:
        def apply(part: Cells) -> R:
            rows = self._rows(batch, part.contexts, ALL, logs=True)
            return function(np.ascontiguousarray(rows[:, part.row, part.target].T))

        return thread_map(apply, cells.split(BLOCK // (batch.size * batch.counts.space.n_to)))

    def pointwise(self, batch: Batch) -> Pointwise:
        """Closed forms, which hold however the posterior was drawn."""
        from bayesmc.inference import conjugate

        return conjugate.pointwise(*self._conjugate(batch.counts))

    def pointwise_by_sequence(self, batch: Batch, shares: Any) -> Pointwise | None:
        from bayesmc.inference import conjugate

        if batch.method != "exact":
            return None
        return conjugate.pointwise_by_sequence(*self._conjugate(batch.counts), shares)

    def _conjugate(self, counts: Counts) -> tuple[Counts, Floats, Floats]:
        return counts, *self.cell_prior(counts, Cells.of(counts))[:2]

    def log_evidence(self, data: Any, *, condition_on: int | None = None) -> float:
        """The exact log marginal likelihood of the scored positions.

        Examples
        --------
        >>> import bayesmc as bmc
        >>> round(MC(1).log_evidence(bmc.datasets.koeberg(), condition_on=14), 2)
        -447.13
        """
        from bayesmc.inference import conjugate

        return conjugate.log_evidence(*self._conjugate(self.count(data, condition_on)))

    def variables(self, batch: Batch) -> dict[str, tuple[tuple[str, ...], Floats]]:
        counts = batch.counts
        self._check_size(counts, batch.size)
        rows = np.empty((batch.size, len(counts.contexts), counts.space.n_to))

        def fill(part: slice) -> None:
            rows[:, part] = self.rows(batch, counts.contexts[part])

        thread_map(fill, blocks(rows.shape[1], rows.shape[0] * rows.shape[2], budget=2**18))
        return {"transition": (("context", "to_state"), rows)}

    def n_params(self, batch: Batch, convention: str) -> int | None:
        counts = batch.counts
        if convention == "paper":
            if batch.values or self.concentration != 1:
                above = (self.variables(batch)["transition"][1] >= PAPER_ZERO).sum()
            else:
                above = (counts.count / counts.totals[counts.row] >= PAPER_ZERO).sum()
            return int(above) - len(counts.contexts)
        n_groups = len(distinct_rows(counts.contexts[:, : len(self.groups)])[0])
        return n_groups * self._free_per_group(counts)

    def _free_per_group(self, counts: Counts) -> int:
        """The free entries of every context that can occur."""
        space, n_own, depth = counts.space, len(counts.space.own), len(self.lags)
        moves = allowed_moves(self, space)
        if moves is None:
            # Start markers can fill only the oldest lags.
            shorter = sum(n_own**k for k in range(depth)) if space.start else 0
            return (n_own**depth + shorter) * (space.n_to - 1)
        step = np.zeros((space.n_from, space.n_from), dtype=bool)
        step[:, :n_own] = moves[:, :n_own]
        step[n_own:, n_own:] = True
        free = (moves.sum(axis=1) - 1).astype(object)
        for gap in np.diff(self.lags):
            free = np.linalg.matrix_power(step, gap).astype(object) @ free
        return int(free.sum())
