import _thread
import signal
import time
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import digamma, polygamma

import bayesmc as bmc
from bayesmc.inference import nuts
from bayesmc.inference.compiled import whitening


@pytest.mark.parametrize("limit", [2500, 0])
@pytest.mark.parametrize("concentration", [0.05, 1])
def test_draws_match_an_exact_posterior_into_its_tails(wind, concentration, limit, monkeypatch):
    monkeypatch.setattr(whitening, "DENSE_LIMIT", limit)
    post = bmc.MC(1, concentration=concentration).sample(wind, 4000, method="nuts", random_seed=1)
    assert post.converged
    exact = post.counts.dense() + concentration
    total, logs = (
        exact.sum(axis=1, keepdims=True),
        np.log(post.predictor.draws.values["transition"]),
    )
    spread = np.sqrt(polygamma(1, exact) - polygamma(1, total))
    assert_allclose((logs.mean(axis=0) - digamma(exact) + digamma(total)) / spread, 0, atol=0.04)
    assert_allclose(logs.std(axis=0), spread, rtol=0.06)


def test_weights_that_the_data_do_not_touch_keep_their_sparse_prior():
    # Every lag reads the same state, so the likelihood does not depend on the weights.
    post = bmc.MTD(8, sparse=True).sample([[0] * 20, [1] * 20], 4000, random_seed=1)
    assert post.converged
    weights = post.predictor.draws.values["weights"]
    assert_allclose(weights.mean(axis=0), 1 / 8, atol=0.02)
    assert np.log(weights).mean() == pytest.approx(digamma(1 / 8) - digamma(1), abs=0.2)


@pytest.mark.parametrize("family", [bmc.MTD, bmc.JPD])
@pytest.mark.parametrize("concentration", [0.25, 0.5])
def test_small_concentrations_converge(wind, family, concentration):
    assert family(2, concentration=concentration).sample(wind, random_seed=1).converged


def test_ctrl_c_stops_the_chains(wind, monkeypatch, request):
    # A job in the background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    reports = []

    def interrupt_once(done):
        reports.append(done)
        if len(reports) == 1:
            _thread.interrupt_main()

    @contextmanager
    def progress(*arguments, **options):
        yield interrupt_once

    with monkeypatch.context() as patch:
        patch.setattr(nuts, "progress", progress)
        with pytest.raises(KeyboardInterrupt):
            bmc.MTD(2).sample(wind, 10**6)
    time.sleep(0.3)
    last = reports[-1]
    assert bmc.MTD(2).sample(wind, random_seed=1).converged
    time.sleep(0.3)
    assert reports[-1] == last < 4 * 10**6


SEPSIS = {"state": "activity", "id": "case_id", "time": "timestamp", "start": True, "end": True}


@pytest.mark.slow
@pytest.mark.parametrize("family", [bmc.MTD, bmc.JPD])
@pytest.mark.parametrize(
    ("name", "options", "order"),
    [
        ("nyc_wind_hourly.csv", {"state": "dir16", "id": "origin", "time": "time_hour"}, 2),
        ("msnbc990928.seq.gz", {}, 2),
        ("sepsis_events.csv", SEPSIS, 2),
        ("klebsiella_HS11286.fna.gz", {}, 2),
        *[("pewee.csv", {}, order) for order in (2, 3, 4)],
    ],
)
def test_real_data_converge(real_data, family, name, options, order):
    assert family(order).sample(bmc.read(real_data / name, **options), random_seed=1).converged
