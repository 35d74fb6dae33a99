"""One model's part of a comparison: a job that can run in another process."""

from dataclasses import dataclass, field

import numpy as np

from bayesmc.comparison.holdout import Holdout
from bayesmc.comparison.options import Options
from bayesmc.data.counts import Counts
from bayesmc.inference.criteria import Elpd
from bayesmc.models.base import Model
from bayesmc.results.fit import Fit
from bayesmc.results.posterior import Posterior


@dataclass
class Entry:
    """All that is computed for one model."""

    model: Model
    fit: Fit | None = None
    posterior: Posterior | None = None
    loo: Elpd | None = None
    waic: Elpd | None = None
    loo_method: str | None = None
    holdout_score: float | None = None
    sensitivity: dict[float, float] = field(default_factory=dict)


def concentrations(counts: Counts) -> list[float]:
    """The priors under which a ranking is checked."""
    return sorted({1 / counts.space.n_to, 0.5, 1.0, 2.0})


def has_pymc_map(model: Model) -> bool:
    """A hierarchical model has no mode, and one without a posterior has no PyMC model."""
    return "pymc" in model.fit_methods and not model.why_no_posterior()


def evaluate(
    model: Model, counts: Counts, holdout: Holdout | None, options: Options, progressbar: bool
) -> Entry:
    """Fit, sample and score `model` on `counts`, which hold the keys of all the models."""
    entry, own = Entry(model), counts.project(model.count_keys)[0]
    slow = options.method == "pymc"
    # Sampling comes first, so that a model too large for it is refused before any long work.
    if options.posterior and not model.why_no_posterior():
        method = "nuts" if slow and "nuts" in model.sample_methods else "auto"
        entry.posterior = model.sample(
            own, method=method, progressbar=progressbar, **options.sampling
        )
    if not model.why_no_fit():
        method = "pymc" if slow and has_pymc_map(model) else "auto"
        entry.fit = model.fit(
            own, method=method, parameter_count=options.parameter_count, progressbar=progressbar
        )
    if holdout is not None:
        entry.holdout_score = holdout.score(model, progressbar)
    if entry.posterior is None:
        return entry

    entry.loo, entry.waic, entry.loo_method = _criteria(
        entry.posterior, counts, options, progressbar
    )
    # A learned prior has no concentration to vary.
    if model.estimate_name == "MAP" and (options.sensitivity or model.sample_methods[0] == "exact"):
        for concentration in concentrations(counts):
            other, elpd = model.replace(concentration=concentration), entry.loo.elpd
            post = entry.posterior
            if other != model:
                post = other.sample(own, progressbar=progressbar, **options.sampling)
                elpd = _criteria(post, counts, options, progressbar)[0].elpd
            entry.sensitivity[concentration] = elpd if post.converged else np.nan
    return entry


def _criteria(
    post: Posterior, counts: Counts, options: Options, progressbar: bool
) -> tuple[Elpd, Elpd, str]:
    if options.leave_out != "sequence":
        unsmoothed = "exact" if post.model.estimate_name == "MAP" else "integrated"
        how = unsmoothed if np.isnan(post.pointwise.pareto_k).all() else "psis"
        return post.loo(), post.waic(), how
    from bayesmc.comparison.by_sequence import leave_out_sequences

    terms, how = leave_out_sequences(post, counts, options, progressbar)
    once = np.ones(len(terms.loo), dtype=int)
    return Elpd.of("loo", terms, once, "sequence"), Elpd.of("waic", terms, once, "sequence"), how
