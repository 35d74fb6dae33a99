"""A hierarchical family as a PyMC model, and NUTS on it."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.errors import InputError
from bayesmc.inference.batch import Sampling, Values
from bayesmc.inference.hierarchy import SPREAD, Tree
from bayesmc.inference.hierarchy_sampling import seated
from bayesmc.models.graph import observations
from bayesmc.models.hierarchical import Hierarchical
from bayesmc.parallel import cores
from bayesmc.progress import progress
from bayesmc.results.base import check_size

MAX_NUTS = 2000


def _leaf_prior(model: Hierarchical, tree: Tree) -> Any:
    """Declare all that lies above the leaves; returns their concentrations [context, to_state]."""
    counts, made = tree.levels[-1], pm.modelcontext(None)
    check_size(
        f"The rows of {model.name} in PyMC",
        int(tree.layout.first_node[-1]) * counts.space.n_to,
        "sample and fit work without them; or try a lower order.",
    )
    labels = model.coords(counts)
    made.add_coords({dim: labels[dim] for dim in ("to_state", *model.strength_dims)})
    base = model.prior(counts, counts.contexts)
    prior = np.broadcast_to(base, (len(counts.contexts), base.shape[1]))[_a_leaf_under(tree, 0)]
    if model.learns_concentration:
        prior = pm.LogNormal("concentration", tree.centre[0], SPREAD) * prior
    if model.parents:
        dims = model.strength_dims or None
        strength = pt.atleast_1d(pm.LogNormal("strength", tree.centre[1], SPREAD, dims=dims))
    for level in range(len(model.parents)):
        rows = _declare_rows(model, tree, level, prior)
        below = counts.contexts[_a_leaf_under(tree, level + 1)]
        prior = strength[level] * rows[tree.levels[level].find(tree.keys_at(level, below))]
    return pt.as_tensor(prior)


def _a_leaf_under(tree: Tree, level: int) -> Any:
    """One leaf under each node of `level` [node]."""
    nodes = tree.levels[level].find(tree.keys_at(level, tree.levels[-1].contexts))
    return np.unique(nodes, return_index=True)[1]


def _declare_rows(model: Hierarchical, tree: Tree, level: int, prior: Any) -> Any:
    """One level's rows. Structural zeros mask a full row, which keeps the rest Dirichlet."""
    (name, dim, _), counts = model.levels[level], tree.levels[-1]
    pm.modelcontext(None).add_coord(dim, tree.levels[level].context_labels())
    dims = (dim, "to_state")
    if counts.space.n_to == 1:
        return pm.Data(name, np.ones((len(tree.levels[level].contexts), 1)), dims=dims)
    allowed = model.allowed(counts, counts.contexts[_a_leaf_under(tree, level)])
    if allowed is None:
        return pm.Dirichlet(name, prior, dims=dims)
    kept = pm.Dirichlet(f"{name}_unmasked", prior + ~allowed, dims=dims) * allowed
    return pm.Deterministic(name, kept / kept.sum(axis=-1, keepdims=True), dims=dims)


def per_observation(model: Hierarchical, data: Sequences | Counts, counts: Counts) -> pm.Model:
    """Every row, and one Categorical term per scored position."""
    rows, targets = observations(model, data, counts)
    tree = model.tree(counts)
    with pm.Model(coords={"observation": np.arange(len(rows))}) as made:
        leaves = _declare_rows(model, tree, len(model.parents), _leaf_prior(model, tree))
        pm.Categorical("state", leaves[rows], observed=targets.astype(int), dims="observation")
    return made


def on_counts(model: Hierarchical, tree: Tree) -> pm.Model:
    """The leaves integrated out, which leaves a potential on the distinct cells."""
    counts = tree.levels[-1]
    with pm.Model() as made:
        prior = _leaf_prior(model, tree)
        own, total = prior[counts.row, counts.target.astype(int)], prior.sum(axis=1)
        cells = pt.gammaln(own + counts.count) - pt.gammaln(own)
        contexts = pt.gammaln(total + counts.totals) - pt.gammaln(total)
        pm.Potential("state", cells.sum() - contexts.sum())
    return made


def nuts(model: Hierarchical, tree: Tree, sampling: Sampling) -> tuple[Values, Values]:
    """A batch's values and statistics from NUTS on `on_counts`."""
    import nutpie

    size = int(tree.layout.first_node[-2]) * tree.levels[-1].space.n_to
    if size > MAX_NUTS:
        raise InputError(
            f"{model.name} has {size:,} parameters in its parent rows, and NUTS takes at most "
            f"{MAX_NUTS:,}. Leave out method=: the Gibbs sampler draws from the same posterior."
        )
    made = on_counts(model, tree)
    if not made.free_RVs:
        raise InputError(f"{model.name} leaves NUTS nothing to draw. Leave out method=.")
    with progress(f"Sampling {model.name}", show=sampling.progressbar):
        trace = nutpie.sample(
            nutpie.compile_pymc_model(made),
            draws=sampling.draws * sampling.thin,
            tune=sampling.tune,
            chains=sampling.chains,
            cores=cores(),
            seed=sampling.seed,
            target_accept=sampling.target_accept,
            save_warmup=False,
            progress_bar=False,
        )
    if trace["posterior"].sizes["draw"] < sampling.draws * sampling.thin:
        # nutpie answers Ctrl-C with a partial trace.
        raise KeyboardInterrupt
    n = sampling.chains * sampling.draws

    def drawn(name: str, n_values: int) -> Any:
        if name not in trace["posterior"]:
            return np.ones((n, n_values))
        return trace["posterior"][name].values[:, :: sampling.thin].reshape(n, n_values)

    rows = [np.empty((n, 0))]
    for parent, level in zip(model.parents, tree.levels, strict=False):
        width = level.space.n_to
        rows.append(
            drawn(parent.name, len(level.contexts) * width)[:, level.row * width + level.target]
        )
    strength = np.hstack([drawn("concentration", 1), drawn("strength", len(model.parents))])
    diverging = trace["sample_stats"]["diverging"].values.reshape(
        sampling.chains, -1, sampling.thin
    )
    values = seated(tree, strength, np.hstack(rows)[:, tree.latent], sampling.seed)
    return values, {"diverging": diverging.any(axis=2)}
