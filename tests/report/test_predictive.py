from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesmc as bmc
from bayesmc.report.predictive import Checker
from bayesmc.report.subsample import subsample


def checks_of(model, data, seed=1, copies=None):
    post = model.sample(data, draws=50, random_seed=seed)
    return Checker(post.data, [model], seed).checks(post, copies)


tails = st.lists(st.sampled_from(["a", "a", "b", None]), max_size=12)


@given(st.lists(tails, min_size=1, max_size=4), st.booleans())
def test_statistics_match_counting_by_hand(rest, markers):
    lists = [list("aabab"), *(["b", *tail] for tail in rest)]
    checks = checks_of(bmc.MC(1), bmc.Sequences(lists, start=markers, end=markers), copies=2)

    runs = [len(list(run)) for one in lists for state, run in groupby(one) if state]
    lows = [int(point.split("–")[0].rstrip("+")) for point in checks["runs"].points]
    shares = np.histogram(runs, [*lows, np.inf])[0] / len(runs)
    np.testing.assert_allclose(checks["runs"].observed[0], shares)

    for lag, found in enumerate(checks["agreement"].observed[0], 1):
        same = [a == b for one in lists for a, b in zip(one, one[lag:], strict=False) if a and b]
        assert found == pytest.approx(sum(same) / max(1, len(same)))

    windows = (one[i : i + 3] for one in lists for i in range(len(one) - 2))
    triples = Counter(", ".join(window) for window in windows if all(window))
    assert (
        Counter(dict(zip(checks["triples"].points, checks["triples"].observed[0], strict=True)))
        == triples
    )


def test_every_check_of_one_series_exposes_missing_memory():
    repeats_lag_two = [[[0.9, 0.1]] * 2, [[0.1, 0.9]] * 2]
    data = bmc.MarkovChain(repeats_lag_two).simulate(2000, random_seed=1)
    assert [check.fails for check in checks_of(bmc.MC(1), data).values()] == [True] * 3
    assert [check.fails for check in checks_of(bmc.MC(2), data).values()] == [False] * 3


def test_shares_over_time_expose_a_trend_in_a_panel():
    panel = (np.random.default_rng(0).random((200, 8)) < np.linspace(0.1, 0.7, 8)).astype(int)
    shares = checks_of(bmc.MC(0), panel)["shares"]
    np.testing.assert_allclose(shares.observed[shares.series.index("1")], panel.mean(axis=0))
    assert shares.fails
    assert not checks_of(bmc.MC(0, by="position"), panel)["shares"].fails


def test_an_opening_that_was_conditioned_on_does_not_fail_the_checks():
    rng = np.random.default_rng(0)
    panel = rng.integers(2, size=(300, 20))
    panel[:, :4] = [0, 0, 1, 1]
    data, model = bmc.Sequences(panel), bmc.MC(1)
    post = model.sample(data, condition_on=4, random_seed=1)
    assert not any(check.fails for check in Checker(data, [model], 1).checks(post).values())


def test_checks_refuse_stretches_that_are_all_conditioned_on():
    data = np.random.default_rng(0).integers(2, size=100_000)
    with pytest.raises(bmc.InputError, match="nothing to simulate"):
        bmc.MC(1).fit(data, condition_on=2000).plot_checks(data)


def test_the_true_model_seldom_fails():
    chain = bmc.MarkovChain([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.3, 0.3, 0.4]])
    failures = [
        check.fails
        for seed in range(30)
        for check in checks_of(bmc.MC(1), chain.simulate(300, random_seed=seed), seed, 40).values()
    ]
    assert np.mean(failures) <= 0.05


@pytest.mark.parametrize("lengths", [[30_000], [9000, 50, 12_000], [20] * 900])
def test_a_subsample_is_bounded_seeded_and_repeats_no_position(lengths):
    numbered = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    data = bmc.Sequences([one.tolist() for one in numbered], states=range(sum(lengths)))
    part, again = (subsample(data, 4000, np.random.default_rng(1), False) for _ in range(2))
    assert part.to_lists() == again.to_lists()
    assert 3000 <= len(set(part.codes)) == len(part.codes) <= 4000
    assert all((np.diff(stretch) == 1).all() for stretch in part.to_lists())


def test_a_subsample_follows_the_frequencies():
    data = bmc.Sequences([list("aa"), list("bb")]).replace(frequency=np.array([9 * 10**9, 10**9]))
    part = subsample(data, 4000, np.random.default_rng(1), False)
    assert np.mean(part.codes) == pytest.approx(0.1, abs=0.02)
