"""Kim and Zhang's joint probability distribution: a product of per-lag matrices."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from bayesmc.arrays import log, logsumexp, normalised
from bayesmc.data.counts import Counts
from bayesmc.errors import InputError, whole_number
from bayesmc.inference.batch import Batch, Parameter, Values
from bayesmc.inference.formula import Link, log_rows, one_hot
from bayesmc.inference.logistic import fit_logistic
from bayesmc.models.base import Model
from bayesmc.models.spec import broadcast_concentration
from bayesmc.models.zeros import allowed_moves
from bayesmc.results.base import check_size

SCHEDULE = "1/(t+1)"


@dataclass(frozen=True, repr=False)
class JPD(Model):
    """P(next = j) ∝ Π_g transition[g, x_g, j], where x_g is the state at lag g.

    The matrices are not identified, since a column's scale can move between lags. Compare fits
    on their next-state probabilities.

    Parameters
    ----------
    order, lags
        The lags 1 to `order`, or the given `lags`.
    concentration
        Of the Dirichlet prior on each row: a number or an array.
    absorbing, forbidden
        States that are never left, and pairs (from, to) that never occur.

    Examples
    --------
    >>> import bayesmc as bmc
    >>> fit = JPD(2).fit(bmc.datasets.koeberg(), condition_on=14, method="paper", steps=10)
    >>> fit.history[[0, 10]].round(1)
    array([-468.4, -434.2])
    """

    family: ClassVar[str] = "JPD"
    link: ClassVar[Link] = "softmax"
    fit_methods: ClassVar[tuple[str, ...]] = ("auto", "pymc", "paper")

    def check(self, counts: Counts) -> None:
        rows = len(counts.contexts) + len(self.lags) * counts.space.n_from
        check_size(f"Fitting {self.name}", 5 * rows * counts.space.n_to, "Try MTD, or fewer lags.")

    def parameters(self, counts: Counts) -> list[Parameter]:
        shape = (len(self.lags), counts.space.n_from, counts.space.n_to)
        prior = broadcast_concentration("concentration", self.concentration, shape)
        allowed = None
        if (moves := allowed_moves(self, counts.space)) is not None:
            allowed = np.ones(shape, dtype=bool)
            allowed[0] = moves
        return [Parameter("transition", ("lag", "from_state", "to_state"), prior, allowed)]

    def table(self, xp: Any, params: Values) -> Any:
        return xp.log(params["transition"])

    def n_params(self, batch: Batch, convention: str) -> int | None:
        space, n_lags = batch.counts.space, len(self.lags)
        moves = allowed_moves(self, space)
        zeros = 0 if moves is None else int((~moves).sum())
        if convention == "paper":
            return n_lags * space.n_from * (space.n_to - 1) - zeros
        # An absorbing state at an older lag is also the latest state, so its row says nothing.
        sources = space.n_from - 1 + (n_lags - 1) * max(0, space.n_from - len(self.absorbing) - 1)
        # It still tells how soon the sequence ends.
        endings = space.end * (n_lags - 1) * len(self.absorbing)
        return (space.n_to - 1) * (1 + sources) + endings - zeros

    def modes(self, counts: Counts, extra: float = 0.0) -> list[tuple[float, Values]]:
        """The one maximum: the model is a logistic regression, concave in log transition."""
        from scipy.sparse import eye_array, vstack

        _, _, prior, mask = self.parameters(counts)[0]
        n_to, index = prior.shape[2], self.index(counts, counts.contexts)
        design, observed = one_hot(index, prior.shape[1]), counts.dense()
        allowed = np.ones(observed.shape, dtype=bool) if mask is None else mask[0, index[:, 0]]
        if (pseudo := (prior + extra - 1).reshape(-1, n_to)).any():
            # A Dirichlet prior is pseudo-counts in contexts that each read one row alone.
            design = vstack([design, eye_array(len(pseudo))], format="csr")
            # The sampler keeps a ruled-out entry, which follows its prior; the MAP has none.
            own = np.ones(prior.shape, dtype=bool) if mask is None or extra else mask
            observed = np.vstack([observed, pseudo * own.reshape(-1, n_to)])
            allowed = np.vstack([allowed, own.reshape(-1, n_to)])
        theta = fit_logistic(design, observed, allowed).reshape(prior.shape)
        return [(0.0, {"transition": np.exp(np.maximum(theta - logsumexp(theta), -690))})]

    def estimate(self, counts: Counts, method: str, **options: Any) -> Batch:
        if method != "paper":
            return super().estimate(counts, method, **options)
        if unknown := set(options) - {"steps", "learning_rate"}:
            raise InputError(f"The learning rule takes steps and learning_rate, not {unknown}.")
        return self._learning_rule(counts, **options)

    def _learning_rule(self, counts: Counts, steps: int = 1000, learning_rate: Any = 1.0) -> Batch:
        """Kim and Zhang's equation 3, from the raw counts of each lag's pairs.

        All lags move together and nothing is renormalised: from probabilities the rule diverges.
        """
        if self.concentration != 1:
            raise InputError('method="paper" has no prior, so it needs a concentration of 1.')
        rate, history = _schedule(learning_rate), np.empty(whole_number("steps", steps) + 1)
        index = self.index(counts, counts.contexts)
        gather = one_hot(index, counts.space.n_from).T
        observed = (gather @ counts.dense()).reshape(len(self.lags), -1, counts.space.n_to)
        factors = observed.copy()
        for step in range(steps + 1):
            logs = log_rows(np, self.link, log(factors), index)
            history[step] = counts.count @ logs[counts.row, counts.target]
            if step == steps:
                break
            expected = (gather @ (counts.totals[:, None] * np.exp(logs))).reshape(factors.shape)
            factors += rate(step) * (observed - expected) / np.where(observed > 0, factors, 1)
            if not (factors[observed > 0] > 0).all():
                raise InputError(
                    f"The learning rule turned a factor negative at step {step + 1}. Use a smaller "
                    'learning_rate, or method="auto", which finds the maximum directly.'
                )
        # The floor gives rows and contexts that the data never reach a defined answer.
        values = {"transition": normalised(factors + 1e-100)[None]}
        return self.batch(counts, "paper", values, stats={"history": history})


def _schedule(learning_rate: Any) -> Callable[[int], float]:
    if callable(learning_rate):
        return learning_rate
    if isinstance(learning_rate, str) and learning_rate.replace(" ", "") == SCHEDULE:
        return lambda step: 1 / (step + 1)
    if isinstance(learning_rate, Real) and float(learning_rate) > 0:
        return lambda step: float(learning_rate)
    raise InputError(
        f'learning_rate is a positive number, "{SCHEDULE}" or a function of the step, '
        f"not {learning_rate!r}."
    )
