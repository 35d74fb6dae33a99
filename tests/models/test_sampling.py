from dataclasses import replace

import numpy as np
import pytest

import bayesmc as bmc
from bayesmc.models.lag_mixture.estimators import MTDEstimator


class Fragile(bmc.MTD):
    """Its first chain is stuck until the target acceptance reaches `needs`."""

    def __init__(self, order, needs=0.95):
        super().__init__(order)
        self.needs = needs

    def estimator(self, counts):
        return FragileEstimator(self, counts)


class FragileEstimator(MTDEstimator):
    def draw(self, method, sampling):
        draws = super().draw(method, sampling)
        weights = draws.values["weights"].copy()
        if sampling.target_accept < self.model.needs:
            weights[: sampling.draws] = 0.5
        return replace(draws, values=draws.values | {"weights": weights})


def test_a_failed_run_is_tried_again_harder(wind):
    post = Fragile(2).sample(wind, random_seed=1)
    assert post.converged
    assert post.params.sizes["draw"] == 1000


def test_a_model_that_never_converges_is_marked_and_not_ranked(wind):
    with pytest.warns(bmc.ConvergenceWarning, match="R-hat"):
        result = bmc.compare(wind, ["MC1", Fragile(2, needs=1)], random_seed=1)
    assert result.table["converged"].tolist() == [True, False]
    assert result.table["rank"].isna().tolist() == [False, True]
    assert "did not converge" in str(result.verdict)


@pytest.mark.parametrize("model", [bmc.MC(1), bmc.JPD(2)])
def test_seeded_runs_repeat_and_are_silent(wind, model, capfd):
    first, again, other = (
        model.sample(wind, random_seed=seed, progressbar=False).params["transition"]
        for seed in (5, 5, 6)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert capfd.readouterr() == ("", "")


def test_the_pointwise_group_is_left_out_when_it_is_large():
    post = bmc.MC(1).sample(np.arange(100_000) % 3)
    assert "log_likelihood" not in post.idata
    assert post.loo().n_data_points == 99_999
