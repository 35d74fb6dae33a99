"""The fast sampler's density and gradient are those of the PyMC model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmc.inference.compiled import whitening
from bayesmc.inference.compiled.likelihood import Likelihood
from bayesmc.inference.graph import Priors, dirichlet_priors
from bayesmc.models.hierarchy.kernels import log_density
from bayesmc.models.lag_mixture.lifted import Ridge
from bayesmc.models.names import as_model

PANEL = [list(word) for word in ("aaaab", "aabbb", "abccc", "bbbcc", "bcbcb", "cabab")]
FAMILIES = [
    "MC0",
    "MC2(concentration=[0.5,1,2])",
    "MC1(by=position,forbidden=[[a,c]])",
    "MTD1",
    "MTD2(concentration=2,weight_concentration=[3,1.5])",
    "MTD4(sparse=True)",
    "MTDg2(concentration=0.7)",
    "JPD2(concentration=0.2)",
    "JPD2(forbidden=[[a,c]])",
    "Mixture(MC1,components=2,weight_concentration=3)",
    "Mixture(MC1(forbidden=[[a,c]]),components=2)",
    "MC1(covariates='position',forbidden=[[a,c]])",
    "MTD2(covariates='position+duration')",
    "JPD2(covariates='position',concentration=2)",
    "lifted MTDg2(concentration=2,weight_concentration=[3,1])",
]


def graph_of(name):
    model = as_model(name.removeprefix("lifted "))
    estimator = model.estimator(model.count(PANEL))
    estimator = estimator.scaled() if model.covariates else estimator
    return Ridge(estimator).to_pymc() if name.startswith("lifted") else estimator.to_pymc()


def jacobian(function, point, step=1e-5):
    steps = step * np.eye(len(point))
    return np.column_stack(
        [(function(point + s) - function(point - s)) / (2 * step) for s in steps]
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_the_density_and_gradient_are_pymc_s(name, monkeypatch):
    model, rng = graph_of(name), np.random.default_rng(0)
    known = Priors.of(model)
    priors = known.both
    assert list(priors) == [rv.name for rv in model.free_RVs]
    logp, dlogp = model.compile_logp(mode="FAST_COMPILE"), model.compile_dlogp(mode="FAST_COMPILE")
    start = {key: prior / prior.sum(axis=-1, keepdims=True) for key, prior in priors.items()}
    ends = np.cumsum([prior.size for prior in priors.values()])[:-1]

    def in_pymc(point):
        """The same probabilities in the coordinates of PyMC's simplex transform."""
        values = {}
        for rv, entries in zip(model.free_RVs, np.split(fast.entries(point), ends), strict=True):
            if rv.name in known.normal:
                values[rv.name] = entries.reshape(priors[rv.name].shape)
                continue
            logs = np.log(entries).reshape(priors[rv.name].shape)
            values[model.rvs_to_values[rv].name] = (logs - logs.mean(-1, keepdims=True))[..., :-1]
        return values

    def change(point, step=1e-5):
        return jacobian(
            lambda z: np.concatenate([v.ravel() for v in in_pymc(z).values()]), point, step
        )

    for limit in (whitening.DENSE_LIMIT, 0):
        monkeypatch.setattr(whitening, "DENSE_LIMIT", limit)
        fast = whitening.Whitened(Likelihood(model, known), known, start)
        points = rng.uniform(-0.5, 0.5, (4, fast.n))
        gaps = [
            fast.density(z)[0] - logp(in_pymc(z)) - np.linalg.slogdet(change(z))[1] for z in points
        ]
        assert np.ptp(gaps) < 1e-5
        slopes = jacobian(lambda z: np.array([fast.density(z)[0]]), points[0])[0]  # noqa: B023
        assert_allclose(fast.density(points[0])[1], slopes, atol=1e-5)
        # Without the tail transforms the change of coordinates is linear, and the chain rule exact.
        fast.tails[:] = 0
        theirs = dlogp(in_pymc(points[0])) @ change(points[0], 1e-2)
        assert_allclose(fast.density(points[0])[1], theirs, atol=1e-7)


@pytest.mark.parametrize(
    "name", ["MC2(concentration=learn)", "MC1(by=sequence,pooling=partial)", "Backoff2"]
)
def test_the_gibbs_sampler_s_density_of_a_strength_is_pymc_s(name):
    model = as_model(name)
    estimator = model.estimator(model.count(PANEL))
    graph, tree = estimator.to_pymc(), estimator.tree.franchise
    assert len(dirichlet_priors(graph)) < len(graph.free_RVs)  # so NUTS takes the plain path
    logp, point = graph.compile_logp(mode="FAST_COMPILE"), graph.initial_point()
    key = "strength_log__" if estimator.parents else "concentration_log__"
    # PyMC starts every parent row at the uniform one.
    share = np.full(len(tree.cell_weight), 1 / 3 if estimator.parents else 1.0)
    gaps = []
    for x in (-1.0, 0.5, 3.0):
        point[key] = np.array(point[key])
        point[key].flat[-1] = x
        ours = log_density(x, tree, len(estimator.parents), share, tree.layout.count, tree.total)
        gaps.append(ours - logp(point))
    assert np.ptp(gaps) < 1e-8


def test_one_compiled_function_serves_data_of_any_size(wind):
    graphs = [as_model(f"MTD{k}").to_pymc(data, counts=True) for k, data in ((2, PANEL), (3, wind))]
    first, second = (Likelihood(graph, Priors.of(graph)) for graph in graphs)
    assert first.address == second.address
