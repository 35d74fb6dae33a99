from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

import bayesmc as bmc
from bayesmc.report.chart_layout import Scale
from bayesmc.report.estimates import Estimates


def test_intervals_of_a_chain_are_beta_quantiles(wind):
    estimates = Estimates.of(bmc.MC(1, concentration=1).sample(wind, random_seed=1), with_fit=True)
    cells = estimates.transitions(estimates.commonest(16), 6)
    series = wind.to_lists()[0]
    pairs = Counter(pairwise(series))
    counts = np.array([[pairs[a, b] for b in wind.states] for a in wind.states])
    totals = counts.sum(axis=1, keepdims=True)
    law = stats.beta(counts + 1, totals - counts + 3)
    np.testing.assert_array_equal(cells.count, counts)
    np.testing.assert_allclose(cells.point, counts / totals)
    np.testing.assert_allclose(cells.spread.mean, law.mean())
    for found, level in zip(cells.spread[1:], (0.05, 0.25, 0.75, 0.95), strict=True):
        # Four standard errors of a quantile's level among 2,000 draws.
        np.testing.assert_allclose(
            law.cdf(found), level, atol=4 * (level * (1 - level) / 2000) ** 0.5
        )


@given(st.text("abc", min_size=5, max_size=40))
def test_largest_differences_match_a_search_by_hand(text):
    m, triples = len(set(text)), Counter(text[i : i + 3] for i in range(len(text) - 2))
    totals = Counter(text[i : i + 2] for i in range(len(text) - 2))
    widest = [
        max(abs(triples[c + s] / n - (triples[c + s] + 1) / (n + m)) for s in set(text))
        for c, n in totals.items()
    ]
    post = bmc.MC(2, concentration=1).sample(text, draws=10, random_seed=1)
    cells, searched = Estimates.of(post, with_fit=True).largest_differences(3)
    found = abs(cells.point - cells.spread.mean)[:, 0]
    np.testing.assert_allclose(found, sorted(widest, reverse=True)[:3], atol=1e-12)
    assert searched == len(totals)


def test_screening_finds_the_largest_difference_of_a_sampled_model(comparison):
    fit, post = comparison.fits["MTD2"], comparison.posteriors["MTD2"]
    histories = post.counts.space.decode(post.counts.contexts)
    widest = abs(fit.predict_many(histories) - post.predict_many(histories)).max()
    cells, _ = Estimates(fit, post).largest_differences(6)
    assert abs(cells.point - cells.spread.mean)[0, 0] == pytest.approx(float(widest))


def test_mtdg_shows_its_identified_contributions(wind):
    fit = bmc.MTDg(2).fit(wind)
    weights = Estimates(fit, None).weights
    assert weights.title == "lag contribution"
    np.testing.assert_array_equal(weights.point, fit.params["contribution"])


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5), st.integers(-6, 30))
@example([-4], 15)
@example([1], 16)
def test_a_scale_holds_its_values_in_order(whole, power):
    values = np.sort(whole) * 10.0**power
    for scale, shown in (
        (Scale.linear(values), values),
        (Scale.counting(abs(values)), abs(values)),
    ):
        assert scale.low <= shown.min() <= shown.max() <= scale.high
        assert scale(np.sort(shown)) == sorted(scale(shown))
        assert 1 <= len(scale.ticks) <= 7
