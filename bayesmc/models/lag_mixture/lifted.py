"""MTDg's posterior in coordinates where its ridge is straight.

Write weights[g] · transition[g] = D[g] + c[g], where the row c[g] is taken out of all the rows of
lag g. The likelihood sees only D and Σ_g c[g], so the split of that sum among lags is the ridge.

c is an auxiliary variable. Given a column A of weights[g] · transition[g], it has the distribution
P(c > t) = G(A − t) / G(A), with G(D) = Π_i (1 − exp(−D_i / ε_i)). That is a proper, smooth density
for any ε, so the posterior of `weights` and `transition` is exactly the model's. With ε about the
sampling error of each entry, c lies just under the column's minimum, which pins D down.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmc.arrays import Floats, normalised
from bayesmc.inference.compiled.kernel_op import Kernel
from bayesmc.inference.draws import Draws, Sampling, Values
from bayesmc.inference.em import major_modes
from bayesmc.inference.formula import Contexts, LagTerms
from bayesmc.inference.graph import dirichlet_priors
from bayesmc.inference.nuts import nuts
from bayesmc.models.estimator import Estimator
from bayesmc.models.lag_mixture import lifted_kernels as kernels
from bayesmc.models.observations import cell_log_likelihood

_PRIOR = Kernel(kernels.lifted_prior, kernels.lifted_prior_gradient, (1, 3))


class Ridge:
    """The equal fits through the modes of an MTDg.

    Attributes
    ----------
    tables
        weights × transition [lag, from_state, to_state] at each major mode.
    errors
        The sampling error of each entry at the best mode, were the others known.
    length
        How much a typical column can move between lags, in standard errors.
    """

    def __init__(self, estimator: Estimator) -> None:
        self.estimator, counts = estimator, estimator.counts
        contexts = Contexts(counts, counts.contexts)
        modes = major_modes(estimator.modes(1.0))
        self.tables = [estimator.model.formula(np, contexts, **mode).table for mode in modes]
        self.lagged, best = contexts.lagged, self.tables[0]
        each = counts.totals[:, None] * np.exp(-LagTerms("sum", best, self.lagged).log_probs(np))
        information = np.ones(best.shape)
        np.add.at(information, (np.arange(len(best)), self.lagged), each[:, None])
        self.errors = information**-0.5
        self.length = np.median(best.min(axis=1).sum(axis=0) / self.errors.min(axis=(0, 1)))

    def to_pymc(self) -> pm.Model:
        """The model in the lifted coordinates, under the priors of its own PyMC model."""
        rows, weights = dirichlet_priors(self.estimator.to_pymc()).values()
        n_lags, n_from, n_to = rows.shape
        # The Jacobian is Π_g (Σ D[g] / weights[g])^free · Π_j (Σ_g c[g, j])^(n_lags − 1).
        free = n_from * (n_to - 1)
        with pm.Model() as model:
            own, common = _parts(
                own=pm.Dirichlet("own", np.ones(rows.shape)),
                shares=pm.Dirichlet("shares", np.repeat([free + 1.0, n_lags], [n_lags, n_to])),
                split=pm.Dirichlet("split", np.ones((n_to, n_lags))),
            )
            prior: Any = _PRIOR(
                pt.concatenate([own, common], axis=1),
                pm.Data("rate", 1 / self.errors),
                pm.Data("pseudo", rows - 1),
                pm.Data("powers", weights - 1 - free - (rows - 1).sum(axis=(1, 2))),
            )
            terms = LagTerms("sum", own + common, self.lagged)
            pm.Potential("state", cell_log_likelihood(terms, self.estimator.counts) + prior.sum())
        return model

    def sample(self, sampling: Sampling) -> Draws:
        """Draws of the model's own parameters."""
        starts = [_lifted(table, self.errors) for table in self.tables[: sampling.chains]]
        draws = nuts(self.estimator.model.name, self.to_pymc(), starts, sampling)
        table = np.add(*_parts(**draws.values))
        values = {"transition": normalised(table), "weights": table[:, :, 0].sum(axis=2)}
        return replace(draws, method="lifted", values=values)


def _parts(own: Any, shares: Any, split: Any) -> tuple[Any, Any]:
    """D [..., lag, from_state, to_state] and c [..., lag, 1, to_state]."""
    n_lags = own.shape[-3]
    common = (shares[..., n_lags:, None] * split).swapaxes(-1, -2)
    return shares[..., :n_lags, None, None] * own, common[..., None, :]


def _lifted(table: Floats, errors: Floats) -> Values:
    """A likely point in the lifted coordinates, given weights × transition."""
    common = np.maximum(table - errors, table / 2).min(axis=1)
    own = table - common[:, None]
    shares = np.concatenate([own[:, 0].sum(axis=1), common.sum(axis=0)])
    return {"own": normalised(own), "shares": shares, "split": normalised(common.T)}
