"""Raftery's mixture transition distribution: one matrix, and a weight per lag."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayesmc.arrays import Floats, Ints, log, normalised
from bayesmc.data.counts import Counts
from bayesmc.data.packing import distinct_rows
from bayesmc.errors import InputError, one_of
from bayesmc.inference import em
from bayesmc.inference.batch import Batch, Parameter, Values
from bayesmc.inference.formula import Link, one_hot
from bayesmc.models.base import Model
from bayesmc.models.mc import PAPER_ZERO
from bayesmc.models.spec import broadcast_concentration, frozen_concentration
from bayesmc.results.base import check_size

if TYPE_CHECKING:
    import pymc as pm

MAX_SIGNED = 10_000
# Multiplications in one EM step over all starts, within which every start runs to its end.
_EFFORT = 5 * 10**6


@dataclass(frozen=True, repr=False)
class LagMixture(Model):
    """What MTD and MTDg share: each step follows one lag, chosen with probability `weights`."""

    link: ClassVar[Link] = "sum"
    n_random_starts: ClassVar[int] = 7

    _: KW_ONLY
    weight_concentration: Any = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.absorbing or self.forbidden:
            raise InputError(
                f"{self.family} takes no absorbing= or forbidden=: its other lags would leak "
                "probability into the moves ruled out. Use MC or JPD."
            )
        given = frozen_concentration("weight_concentration", self.weight_concentration)
        self._set(weight_concentration=given)

    def check(self, counts: Counts) -> None:
        size = len(self.lags) * counts.space.n_from * counts.space.n_to
        check_size(f"Fitting {self.name}", 10 * size, "Try fewer lags, or MC(1).")

    def _weights(self) -> Parameter:
        given, shape = self.weight_concentration, (len(self.lags),)
        prior = broadcast_concentration("weight_concentration", given, shape)
        return Parameter("weights", ("lag",), prior)

    def _entries(self, counts: Counts) -> Ints:
        """The place in a flattened matrix that each cell reads at each lag [cell, lag]."""
        reads = self.index(counts, counts.contexts)[counts.row].astype(np.int64)
        return reads * counts.space.n_to + counts.target[:, None]

    def modes(self, counts: Counts, extra: float = 0.0) -> list[tuple[float, Values]]:
        """EM, in which the hidden variable is the lag that produced each observation."""
        rows, weights = (p.concentration for p in self.parameters(counts))
        pseudo = np.concatenate([rows.ravel(), weights]) + extra - 1
        shape = (len(self.lags), *rows.shape[-2:])
        design = _design(self._entries(counts), shape)
        gather, count = design.T, counts.count.astype(float)
        shaped = pseudo.any()

        def unpacked(points: Floats) -> Values:
            matrices = points[:, : rows.size].reshape(-1, *rows.shape)
            return {"transition": matrices, "weights": points[:, rows.size :]}

        def maximised(expected: Floats) -> Floats:
            """The best points given expected counts [start, lag, from_state, to_state]."""
            by_row = expected if rows.ndim == 3 else expected.sum(axis=1)
            totals = np.hstack([by_row.reshape(len(expected), -1), expected.sum(axis=(2, 3))])
            # The floor keeps every entry alive, and leaves a row that no data reach uniform.
            parts = unpacked(totals + pseudo + 1e-100).values()
            return np.hstack([normalised(part).reshape(len(part), -1) for part in parts])

        def step(points: Floats) -> tuple[Floats, Floats]:
            table = self.table(np, unpacked(points)).reshape(len(points), -1)
            chances = design @ table.T
            # Not by BLAS, whose threads gain nothing on so thin a product, and spin afterwards.
            objective = np.einsum("c,cs->s", count, log(chances))
            if shaped:
                objective += np.einsum("sp,p->s", log(points), pseudo)
            expected = table * (gather @ (count[:, None] / chances)).T
            return maximised(expected.reshape(-1, *shape)), objective

        starts = maximised(self._starts((gather @ count).reshape(shape), extra))
        if len(count) * shape[0] * len(starts) > _EFFORT:
            # Only the starts that lead after a short run go on (Biernacki et al. 2003).
            starts = np.array([point for _, point in em.maximise(step, starts, rounds=2)[:3]])
        found = em.maximise(step, starts)
        return [(v, {n: p[0] for n, p in unpacked(point[None]).items()}) for v, point in found]

    def _starts(self, pairs: Floats, extra: float) -> Floats:
        """Expected counts from which EM starts: all lags alike, each lag alone, and at random."""
        n_lags = len(pairs)
        if n_lags == 1:
            return pairs[None] + 0.0
        rng = np.random.default_rng(0)
        # With many lags, only those that say most about the next state get a start of their own.
        told = (pairs * log(normalised(pairs + 1e-9))).sum(axis=(1, 2))
        shares = np.vstack([np.ones(n_lags), np.eye(n_lags)[np.argsort(-told)[:12]]])
        starts = normalised(shares + 0.05 / n_lags)[:, :, None, None] * (pairs + 0.01)
        n_random = self.n_random_starts if pairs.size < 10**6 else 0
        shares = rng.dirichlet(np.ones(n_lags), n_random)[:, :, None, None]
        noise = shares * rng.exponential(size=(n_random, 1, *pairs.shape[1:])) * (pairs + 1)
        return np.concatenate([starts[: 1 + 10**7 // pairs.size], noise])

    def _by_lag(self, name: str, values: Floats) -> list[str]:
        """A line that shows the largest means of `values` [draw, lag]."""
        means = values.mean(axis=0)
        largest = np.sort(np.argsort(-abs(means))[:8])
        shown = ", ".join(f"lag {self.lags[i]}: {means[i]:.3f}" for i in largest)
        return [f"  {'largest ' * (len(means) > 8)}{name}: {shown}"]


@dataclass(frozen=True, repr=False)
class MTD(LagMixture):
    """P(next = j) = Σ_g weights[g] · transition[x_g, j], where x_g is the state at lag g.

    Parameters
    ----------
    order, lags
        The lags 1 to `order`, or the given `lags`.
    concentration, weight_concentration
        Of the Dirichlet priors on the rows and on the lag weights: numbers or arrays.
    sparse
        Expect few of the lags to matter: `weight_concentration` becomes 1 over their number. Such
        a prior has no mode, so use `sample`.
    negative_weights
        Let weights be negative, as far as every context's probabilities stay in [0, 1]. This
        model has a MAP and no posterior.

    Examples
    --------
    >>> MTD(lags=[1, 2, 24]).name
    'MTD(lags=[1,2,24])'
    """

    family: ClassVar[str] = "MTD"

    _: KW_ONLY
    sparse: bool = False
    negative_weights: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("sparse", self.sparse, True, False)
        one_of("negative_weights", self.negative_weights, True, False)
        self._set(sparse=bool(self.sparse), negative_weights=bool(self.negative_weights))
        if self.sparse + self.negative_weights + (self.weight_concentration != 1) > 1:
            raise InputError(
                "sparse, negative_weights and weight_concentration each say what the lag weights "
                "can be. Give one of them."
            )

    def why_no_fit(self) -> str | None:
        if self.sparse and len(self.lags) > 1:
            return (
                f"{self.name} has no MAP: the sparse prior has no mode. Use sample, or leave out "
                "sparse=True."
            )
        return super().why_no_fit()

    def why_no_posterior(self) -> str | None:
        if not self.negative_weights:
            return None
        return (
            f"{self.name} has no posterior and no PyMC model: a Dirichlet prior allows no negative "
            "weight, and how negative one can be depends on the matrix. Use fit, or plain MTD."
        )

    def to_pymc(self, data: Any, **options: Any) -> "pm.Model":
        """This model on `data` as a PyMC model; see `Model.to_pymc`."""
        if reason := self.why_no_posterior():
            raise InputError(reason)
        return super().to_pymc(data, **options)

    def _weights(self) -> Parameter:
        weights = super()._weights()
        scale = len(self.lags) if self.sparse else 1
        return weights._replace(concentration=weights.concentration / scale)

    def estimate(self, counts: Counts, method: str, **options: Any) -> Batch:
        if not self.negative_weights or options or min(len(self.lags), counts.space.n_to) == 1:
            return super().estimate(counts, method, **options)
        if method == "pymc":
            raise InputError(f'{self.name} has no PyMC model, so it needs method="auto".')
        from bayesmc.inference.signed import maximise_signed

        pseudo, entries = self.parameters(counts)[0].concentration - 1, self._entries(counts)
        if pseudo.size > MAX_SIGNED:
            raise InputError(
                f"Negative weights take a matrix of at most {MAX_SIGNED:,} entries, and these data "
                f"need {pseudo.size:,}. Merge rare states, or use plain MTD."
            )

        def height(found: tuple[Floats, Floats]) -> float:
            rows, weights = found
            chances = rows.ravel()[entries] @ weights
            return float(counts.count @ log(chances) + (pseudo * log(rows + (pseudo == 0))).sum())

        plain = [(mode["transition"], mode["weights"]) for _, mode in self.modes(counts)[:3]]
        signed = [maximise_signed(entries, counts.count, pseudo, *start) for start in plain]
        rows, weights = max(plain + signed, key=height)
        return self.batch(counts, method, {"transition": rows[None], "weights": weights[None]})

    def parameters(self, counts: Counts) -> list[Parameter]:
        shape = (counts.space.n_from, counts.space.n_to)
        rows = broadcast_concentration("concentration", self.concentration, shape)
        return [Parameter("transition", ("from_state", "to_state"), rows), self._weights()]

    def table(self, xp: Any, params: Values) -> Any:
        return params["weights"][..., :, None, None] * params["transition"][..., None, :, :]

    def n_params(self, batch: Batch, convention: str) -> int | None:
        floor = PAPER_ZERO if convention == "paper" else 0
        return sum(int(((abs(v) >= floor).sum(axis=-1) - 1).sum()) for v in batch.values.values())

    def describe(self, batch: Batch) -> list[str]:
        return self._by_lag("weights", batch.values["weights"])


def _design(entries: Ints, shape: tuple[int, ...]) -> Any:
    """The linear map from a flat table of `shape` to the sums that `entries` [cell, lag] name.

    With many lags it first sums each combination of a few lags, which many cells share.
    """
    n_lags, n_from, n_to = shape
    width = int(np.log(len(entries) / n_to / 30) / np.log(max(2, n_from)))
    if n_lags < 8 or width < 2:
        return one_hot(entries, n_from * n_to)
    from scipy.sparse import block_diag
    from scipy.sparse.linalg import aslinearoperator

    groups = [distinct_rows(entries[:, low : low + width]) for low in range(0, n_lags, width)]
    size = max(len(distinct) for distinct, _ in groups)
    padded = [np.resize(distinct, (size, distinct.shape[1])) for distinct, _ in groups]
    inner = block_diag([one_hot(part, n_from * n_to) for part in padded], format="csr")
    outer = one_hot(np.column_stack([place for _, place in groups]), size)
    return aslinearoperator(outer) @ aslinearoperator(inner)
