import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln

import bayesmc as bmc
from bayesmc.models.names import as_model

FAMILIES = [
    "MC2",
    "MTD2",
    "MTDg2",
    "JPD2",
    "Backoff2",
    "MC1(concentration=learn)",
    "MC1(by=sequence,pooling=partial)",
    "Mixture(MC1,2)",
]


@pytest.fixture(scope="module")
def people():
    """Two kinds of people, and weights that favour one kind."""
    sticky = bmc.MarkovChain(0.7 * np.eye(3) + 0.1).simulate(15, 30, random_seed=1)
    cyclic = bmc.MarkovChain(0.7 * np.eye(3)[[1, 2, 0]] + 0.1).simulate(15, 30, random_seed=2)
    return sticky.to_lists() + cyclic.to_lists(), np.repeat([3, 1], 30)


@pytest.mark.parametrize("name", ["MC2", "MTD2", "MTDg2", "JPD2", "Mixture(MC1,2)"])
def test_whole_weights_fit_as_copies_do(people, name):
    lists, weights = people
    model = as_model(name)
    weighted = model.fit(bmc.Sequences(lists, weights=weights / 7))
    copies = model.fit([one for one, n in zip(lists, weights, strict=True) for _ in range(n)])
    assert weighted.n_obs == model.count(lists).n_obs
    assert weighted.log_likelihood == pytest.approx(copies.log_likelihood / 2, abs=1e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_follows_the_weights_and_saves_them(people, name, tmp_path):
    lists, weights = people
    data = bmc.Sequences(lists, weights=weights * 0.37)
    copies = [one for one, n in zip(lists, weights, strict=True) for _ in range(n)]
    post = as_model(name).sample(data, 300, tune=300, random_seed=1)
    # With weights, a hierarchy is drawn about its fit.
    is_hierarchy = post.predictor.learns_prior
    copied = post.model.fit(copies) if is_hierarchy else post.model.sample(copies, random_seed=1)
    ours, theirs = (each.predict_many([[0, 0], [1, 1]]).values for each in (post, copied))
    assert ours == pytest.approx(theirs, abs=0.04)
    post.save(tmp_path / "post.nc")
    loaded = bmc.load(tmp_path / "post.nc")
    assert loaded.loo().elpd == pytest.approx(post.loo().elpd)
    assert loaded.data.weights.tolist() == data.weights.tolist()


@pytest.mark.parametrize("name", FAMILIES)
def test_equal_weights_change_no_fit(people, name):
    model = as_model(name)
    weighted = model.fit(bmc.Sequences(people[0], weights=np.full(60, 0.3)))
    assert weighted.log_likelihood == pytest.approx(model.fit(people[0]).log_likelihood, abs=1e-3)


def test_a_fraction_of_a_weight_is_never_rounded():
    data = bmc.Sequences([[0, 0], [0, 1], [0, 1]], weights=[0.001, 1.2, 1.799])
    post = bmc.MC(1, concentration=1).sample(data)
    assert post.predict_many([[0]]).values[0] == pytest.approx([1.001 / 5, 3.999 / 5])
    assert bmc.Backoff(1).fit(data).counts.weight == pytest.approx([0.001, 2.999])


def test_sequences_open_as_the_weights_say():
    data = bmc.Sequences([[0, 1]] * 500 + [[1, 0]] * 500, weights=[9] * 500 + [1] * 500)
    assert bmc.MC(1).fit(data).markov_chain.initial.values == pytest.approx([0.9, 0.1], abs=1e-3)


def test_a_weighted_comparison_leaves_out_whole_sequences(people):
    lists, _ = people
    weights = np.random.default_rng(0).lognormal(0, 0.7, 60)
    weights /= weights.mean()
    result = bmc.compare(
        bmc.Sequences(lists, weights=weights), ["MC1", "MTD1"], concentration=1, random_seed=1
    )
    each = [bmc.Counts(bmc.Sequences(one, range(3)), 1).to_frame() for one in lists]
    tables = np.zeros((60, 3, 3))
    for table, cells in zip(tables, each, strict=True):
        table[tuple(np.array(cells)[:, :2].T)] = np.array(cells)[:, 2]
    rest = 1 + np.tensordot(weights, tables, 1) - weights[:, None, None] * tables
    left_out = (gammaln(rest + tables) - gammaln(rest)).sum(axis=(1, 2))
    left_out -= (gammaln((rest + tables).sum(axis=2)) - gammaln(rest.sum(axis=2))).sum(axis=1)
    assert result.options.leave_out == "sequence"
    assert result.table["elpd_loo"]["MC1"] == pytest.approx(weights @ left_out)
    assert result.table["elpd_loo"]["MTD1"] == pytest.approx(weights @ left_out, abs=1.5)
    assert "with survey weights BIC is no measure of evidence" in str(result.verdict)


@given(st.data())
def test_chunks_give_the_weights_of_the_whole(data):
    rng = np.random.default_rng(data.draw(st.integers(0, 10**6)))
    ids = np.sort(rng.integers(0, 5, 40))
    frame = pd.DataFrame({"id": ids, "s": rng.integers(0, 3, 40), "w": rng.random(5)[ids] + 0.01})
    options = {"state": "s", "id": "id", "weights": "w", "end": data.draw(st.booleans())}
    size, order = data.draw(st.integers(1, 20)), data.draw(st.integers(0, 2))
    chunked = bmc.count((frame[i : i + size] for i in range(0, 40, size)), order, **options)
    whole = bmc.Counts(bmc.read(frame, **options), order)
    pd.testing.assert_frame_equal(chunked.to_frame(), whole.to_frame())
    assert chunked.boundaries.opening_weights == pytest.approx(whole.boundaries.opening_weights)


@pytest.mark.parametrize("weight", [0, -1, None, "heavy"])
def test_a_weight_that_is_no_positive_number_is_named(weight):
    frame = pd.DataFrame({"w": [1.5, weight], "a": [0, 1], "b": [1, 0]})
    with pytest.raises(bmc.InputError, match=r"Row 1 .* in column 'w'. A survey weight"):
        bmc.read(frame, columns="a:b", weights="w")


def test_weighted_and_plain_data_do_not_mix():
    fit = bmc.MC(1).fit(bmc.Sequences([[0, 1], [1, 0]], weights=[1, 2]))
    with pytest.raises(bmc.InputError, match="survey weights that the other lacks"):
        fit.update([[0, 0]])


def test_mvad_has_its_weighted_maximum(real_data):
    data = bmc.read(real_data / "mvad.csv", columns="Jul.93:Jun.99", weights="weight")
    assert bmc.MC(1).fit(data).log_likelihood == pytest.approx(-10164.206, abs=1e-3)
