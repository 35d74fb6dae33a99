"""States that absorb, sequences that finish, and those that are only cut off."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesmc as bmc
from bayesmc.cli.main import main
from bayesmc.models.names import as_model

LONG = {"state": "state", "id": "id"}


def as_frame(lists):
    return pd.DataFrame(
        [(i, s) for i, path in enumerate(lists) for s in path], columns=["id", "state"]
    )


@pytest.fixture(scope="module")
def deals():
    rng = np.random.default_rng(0)
    return [
        [*rng.choice(["open", "talks"], rng.geometric(0.3)), rng.choice(["won", "lost"])]
        for _ in range(500)
    ]


@pytest.fixture(scope="module")
def cases():
    """Seven in ten end at release, and the rest come back."""
    return [["in", *["test"] * (1 + n % 3), "release", *["back"] * (n % 10 < 3)] for n in range(60)]


@pytest.mark.parametrize("is_sampled", [False, True])
@pytest.mark.parametrize("name", ["MC1", "MC2", "MTD2", "JPD2", "Backoff2", "Mixture(MC1,2)"])
@pytest.mark.filterwarnings("ignore::bayesmc.ConvergenceWarning")
def test_a_state_that_none_leaves_is_held(deals, name, is_sampled):
    model = as_model(name)
    result = model.sample(deals, 40, tune=100, random_seed=0) if is_sampled else model.fit(deals)
    assert_allclose(result.predict(["open", "won"]).sel(state="won"), 1)
    assert_allclose(result.predict_many([["lost"]]).sel(state="lost"), 1)
    assert (result.predict(["open"], steps=40).sel(state=["won", "lost"]).sum("state") > 0.99).all()
    for path in result.simulate(20, n=100, random_seed=0).to_lists():
        closed = [state for state in path if state in ("won", "lost")]
        assert path[len(path) - len(closed) :] == closed[:1] * len(closed)


def test_absorbing_changes_no_likelihood_and_adds_no_marker(deals):
    fit = bmc.MC(1).fit(data := bmc.read(as_frame(deals), **LONG))
    assert not data.space.end
    table = fit.counts.dense()
    assert fit.log_likelihood == pytest.approx(
        (table * np.log(table / table.sum(1)[:, None])).sum()
    )
    assert fit.n_params == 12
    assert fit.markov_chain.absorption(["won", "lost"])["probability"][:2].sum() == pytest.approx(1)


def test_absorbing_is_seen_behind_padding_and_before_an_end_marker(deals):
    padded = [[*path, *[None] * (30 - len(path))] for path in deals if len(path) < 30]
    assert bmc.MC(1).fit(padded).predict("won").sel(state="won") == 1
    marked = bmc.MTD(2).fit(bmc.Sequences(deals, end=True))
    assert marked.predict(["open", "won"]).sel(state="<end>") == 1


def test_a_state_that_is_left_where_nothing_is_scored_is_not_held():
    data = [list("abcccac")] * 50 + [list("ab")] * 20
    fit = bmc.MC(1).fit(bmc.Sequences(data, end=False), condition_on=3)
    assert fit.predict("b").sel(state="b") < 1


def test_read_and_count_mark_cases_that_finish_and_say_so(cases):
    data = bmc.read(frame := as_frame(cases), **LONG)
    assert "finish in 'release', so start and end markers" in repr(data)
    assert bmc.MC(1).fit(data).predict(["in", "test", "release"]).sel(state="back") == 0.3
    counts = bmc.count([frame[:150], frame[150:]], 2, **LONG)
    assert counts.to_frame().equals(bmc.Counts(data, 2).to_frame())
    for markers, expected in [
        ({"end": False}, (0, 0)),
        ({"start": False}, (0, 1)),
        ({"end": True}, (0, 1)),
    ]:
        space = bmc.read(frame, **LONG, **markers).space
        assert (space.start, space.end) == expected


def test_new_data_take_a_result_s_markers_and_a_history_has_not_ended(cases):
    marked, bare = (bmc.read(as_frame(cases), **LONG, end=end) for end in (None, False))
    for fitted, other in ((marked, bare), (bare, marked)):
        fit = bmc.MC(1).fit(fitted)
        assert fit.score(other) == fit.score(fitted)
        assert fit.update(other).n_obs == 2 * fit.n_obs
        assert_allclose(fit.predict_many(marked), fit.predict_many(cases))
    assert_allclose(
        bmc.MC(1).fit(marked).predict(marked.take(np.array([5]))).sel(state="back"), 0.3
    )


def test_lists_that_plainly_finish_refuse_a_future_that_ignores_it(cases):
    fit = bmc.MC(1).fit(cases)
    assert fit.predict("in").sel(state="test") == 1
    for question in (
        lambda: fit.predict("release"),
        lambda: fit.predict_many([["in"], ["release"]]),
        lambda: fit.forecast("in", 5),
        lambda: fit.simulate(5),
        lambda: fit.markov_chain.marginals(5),
        fit.stationary,
    ):
        with pytest.raises(bmc.InputError, match=r"finish in 'release'.*end=True"):
            question()
    assert bmc.MC(1).fit(bmc.Sequences(cases, end=False)).predict("release").sel(state="back") == 1


def test_unequal_lengths_alone_leave_open_whether_a_state_is_ever_reached(tmp_path):
    rng = np.random.default_rng(0)
    visits = [
        rng.choice(list("abc"), rng.geometric(0.3), p=[0.5, 0.45, 0.05]).tolist()
        for _ in range(2000)
    ]
    assert not bmc.read(as_frame(visits), **LONG).space.end
    fit = bmc.MC(1).fit(visits)
    assert fit.stationary().sel(state="c") == pytest.approx(0.05, abs=0.01)
    with pytest.raises(bmc.InputError, match=r"end=True.*end=False"):
        fit.markov_chain.hitting_probability("c", [])
    bmc.MC(1).fit(bmc.Sequences(visits, end=False)).save(tmp_path / "fit.nc")
    assert bmc.load(tmp_path / "fit.nc").markov_chain.hitting_probability("c", []) == pytest.approx(
        1
    )
    ended = bmc.MC(1).fit(bmc.Sequences(visits, start=True, end=True)).markov_chain
    share = np.mean(["c" in visit for visit in visits])
    assert ended.hitting_probability("c", []) == pytest.approx(share, abs=0.01)


def test_the_commands_take_no_end(cases, tmp_path, capsys):
    as_frame(cases).to_csv(path := tmp_path / "log.csv", index=False)
    for flags, is_marked in (([], True), (["--no-end"], False)):
        assert main(["describe", str(path), "--state=state", "--id=id", *flags]) == 0
        assert ("<end>" in capsys.readouterr().out) == is_marked
