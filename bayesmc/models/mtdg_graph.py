"""MTDg's posterior in coordinates where its ridge is straight.

Write weights[g] · transition[g] = D[g] + c[g], where the row c[g] is taken out of all the rows of
lag g. The likelihood sees only D and Σ_g c[g], so the split of that sum among lags is the ridge.

c is an auxiliary variable. Given a column A of weights[g] · transition[g], it has the distribution
P(c > t) = G(A − t) / G(A), with G(D) = Π_i (1 − exp(−D_i / ε_i)). That is a proper, smooth density
for any ε, so the posterior of `weights` and `transition` is exactly the model's. With ε about the
sampling error of each entry, c lies just under the column's minimum, which pins D down.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmc.arrays import Floats, normalised
from bayesmc.data.counts import Counts
from bayesmc.inference.batch import Parameter, Sampling, Values
from bayesmc.inference.formula import log_rows
from bayesmc.inference.nuts import nuts
from bayesmc.inference.ops import lifted_prior
from bayesmc.models.graph import cell_likelihood
from bayesmc.models.mtdg import MTDg


def ridge_length(model: MTDg, counts: Counts, mode: Values) -> float:
    """How much a typical column can move between lags, in standard errors."""
    table = model.table(np, mode)
    errors = _errors(model, counts, table).min(axis=(0, 1))
    return float(np.median(table.min(axis=1).sum(axis=0) / errors))


def lifted_nuts(
    model: MTDg, counts: Counts, modes: list[tuple[float, Values]], sampling: Sampling
) -> tuple[Values, Values]:
    """Draws of the model's own parameters, and the sampler's statistics."""
    rows, weights = (parameter.concentration for parameter in model.parameters(counts))
    n_lags, n_from, n_to = rows.shape
    # The Jacobian is Π_g (Σ D[g] / weights[g])^free · Π_j (Σ_g c[g, j])^(n_lags − 1).
    free = n_from * (n_to - 1)
    parameters = [
        Parameter("own", (), np.ones(rows.shape)),
        Parameter("shares", (), np.repeat([free + 1.0, n_lags], [n_lags, n_to])),
        Parameter("split", (), np.ones((n_to, n_lags))),
    ]
    errors = _errors(model, counts, model.table(np, modes[0][1]))
    with pm.Model() as made:
        priors = {p.name: pm.Data(f"{p.name}_concentration", p.concentration) for p in parameters}
        own, common = _parts({name: pm.Dirichlet(name, prior) for name, prior in priors.items()})
        density = lifted_prior(
            pt.concatenate([own, common], axis=1),
            pm.Data("rate", 1 / errors),
            pm.Data("pseudo", rows - 1),
            pm.Data("powers", weights - 1 - free - (rows - 1).sum(axis=(1, 2))),
        )
        likelihood = cell_likelihood(model, counts, own + common)
        pm.Potential("state", likelihood + density.sum())

    starts = [(value, _lifted(model.table(np, mode), errors)) for value, mode in modes]
    draws, stats = nuts(model.name, made, parameters, starts, sampling, climb=True)
    table = np.add(*_parts(draws))
    return {"transition": normalised(table), "weights": table[:, :, 0].sum(axis=2)}, stats


def _parts(values: Values) -> tuple[Any, Any]:
    """D [..., lag, from_state, to_state] and c [..., lag, 1, to_state]."""
    shares, n_lags = values["shares"], values["own"].shape[-3]
    common = (shares[..., n_lags:, None] * values["split"]).swapaxes(-1, -2)
    return shares[..., :n_lags, None, None] * values["own"], common[..., None, :]


def _lifted(table: Floats, errors: Floats) -> Values:
    """A likely point in the lifted coordinates, given weights × transition."""
    common = np.maximum(table - errors, table / 2).min(axis=1)
    own = table - common[:, None]
    shares = np.concatenate([own[:, 0].sum(axis=1), common.sum(axis=0)])
    return {"own": normalised(own), "shares": shares, "split": normalised(common.T)}


def _errors(model: MTDg, counts: Counts, table: Floats) -> Floats:
    """The sampling error of each entry of `table`, were the others known."""
    index = model.index(counts, counts.contexts)
    each = counts.totals[:, None] * np.exp(-log_rows(np, "sum", table, index))
    information = np.ones(table.shape)
    np.add.at(information, (np.arange(len(table)), index), each[:, None])
    return information**-0.5
