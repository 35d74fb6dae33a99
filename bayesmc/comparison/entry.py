"""One model's part of a comparison: a job that can run in another process."""

from dataclasses import dataclass, field

import numpy as np

from bayesmc.comparison.by_sequence import leave_out_sequences, weights_of
from bayesmc.comparison.holdout import Holdout
from bayesmc.comparison.options import Options
from bayesmc.data.counts import Counts
from bayesmc.data.windows import SEQUENCE
from bayesmc.inference.criteria import Elpd, summed_elpd
from bayesmc.inference.draws import Sampling
from bayesmc.models.base import Model
from bayesmc.results.fit import Fit
from bayesmc.results.posterior import Posterior

# The `loo_method` of a model that was not sampled, since even its maximum is clearly behind.
RULED_OUT = "ruled out"


@dataclass
class Entry:
    """All that is computed for one model."""

    name: str
    model: Model
    fit: Fit | None = None
    posterior: Posterior | None = None
    loo: Elpd | None = None
    waic: Elpd | None = None
    loo_method: str | None = None
    holdout_score: float | None = None
    holdout_accuracy: float | None = None
    sensitivity: dict[float, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def concentrations(counts: Counts) -> list[float]:
    """The priors under which a ranking is checked."""
    return sorted({1 / counts.space.n_to, 0.5, 1.0, 2.0})


def check(model: Model, counts: Counts, options: Options) -> None:
    """Refuse a model that is too large for `counts`, before any model's work starts."""
    estimator = model.estimator(model.count(counts))
    estimator.check()
    if options.posterior and not estimator.why_no_posterior():
        sampling = Sampling(options.draws, options.tune, options.chains, options.random_seed)
        estimator.choose_sampler(options.sampler, sampling)


def fit_entry(
    name: str, model: Model, counts: Counts, options: Options, progressbar: bool
) -> Entry:
    """The MAP of `model` on `counts`, which hold the keys of all the models."""
    own = counts.project(model.keys)[0]
    estimator = model.estimator(own)
    no_fit, no_posterior = estimator.why_no_fit(), estimator.why_no_posterior()
    entry, method = Entry(name, model), options.method
    entry.notes += filter(None, [no_fit, no_posterior if options.posterior else None])
    if no_fit:
        return entry
    if method == "pymc" and (no_posterior or method not in estimator.fit_methods):
        method = "auto"
        entry.notes.append(f"pm.find_MAP does not apply to {name}, so its fit is the usual one.")
    entry.fit = model.fit(
        own, method=method, parameter_count=options.parameter_count, progressbar=progressbar
    )
    return entry


def score_entry(
    entry: Entry, counts: Counts, holdout: Holdout | None, options: Options, progressbar: bool
) -> Entry:
    """`entry` with its posterior, its criteria and its held-out score."""
    model = entry.model
    own = counts.project(model.keys)[0] if entry.fit is None else entry.fit.counts
    estimator = model.estimator(own)
    if holdout is not None:
        entry.holdout_score, entry.holdout_accuracy = holdout.score(model, progressbar)
    if not options.posterior or estimator.why_no_posterior():
        return entry
    entry.posterior = model.sample(
        own, method=options.sampler, progressbar=progressbar, **options.sampling
    )
    entry.loo, entry.waic, entry.loo_method = _criteria(
        entry.posterior, counts, options, progressbar
    )
    if estimator.has_fixed_prior and (
        options.sensitivity or estimator.sample_methods[0] == "exact"
    ):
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
    if options.leave_out != SEQUENCE:
        return post.loo(), post.waic(), post.predictor.loo_method
    terms, how = leave_out_sequences(post.predictor, counts, options, progressbar)
    weights = weights_of(counts)
    return (
        summed_elpd("loo", terms, weights, SEQUENCE),
        summed_elpd("waic", terms, weights, SEQUENCE),
        how,
    )
