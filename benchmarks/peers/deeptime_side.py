"""deeptime's side: `deeptime_side.py JOB SERIES.npy` prints its least time and its answer."""

import json
import sys
import timeit

import numpy as np
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import BayesianMSM, MaximumLikelihoodMSM
from deeptime.markov.tools.analysis import stationary_distribution

job, series = sys.argv[1], np.load(sys.argv[2])


def counts():
    return TransitionCountEstimator(1, "sliding").fit_fetch(series)


def fit():
    return MaximumLikelihoodMSM(reversible=False).fit_fetch(counts())


def posterior():
    sampler = BayesianMSM(n_samples=4000, reversible=False)
    return sampler.fit_from_counts(counts(), ignore_counting_mode=True).fetch_model().samples


if job == "fit":
    work, answer = fit, lambda model: model.transition_matrix
elif job == "posterior":
    work, answer = posterior, lambda draws: np.mean([d.transition_matrix for d in draws], axis=0)
elif job == "simulate":
    model = fit()
    work, answer = lambda: model.simulate(10**6, seed=1), lambda path: np.bincount(path) / 10**6
else:
    matrices = [draw.transition_matrix for draw in posterior()]
    work, answer = (
        lambda: list(map(stationary_distribution, matrices)),
        lambda a: np.mean(a, axis=0),
    )

found = answer(work()).tolist()
print(json.dumps({"seconds": min(timeit.repeat(work, number=1, repeat=5)), "answer": found}))
