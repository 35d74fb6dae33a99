"""The process map and the one-step view behind it."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesmc as bmc
from bayesmc.models.names import as_model
from bayesmc.report.advice import advice
from bayesmc.report.flows import Flows, Nodes
from bayesmc.report.predictive import Checker
from bayesmc.report.process_map import ProcessMap


def flows_of(result, data, most=18):
    nodes = Nodes.commonest(result.counts.space, result.counts.boundaries.totals, most)
    return Flows.of_result(result, data, nodes)


@given(st.integers(0, 10**6), st.integers(2, 40), st.booleans(), st.sampled_from([None, 0.3]))
def test_every_state_that_is_shown_has_a_way_in_and_no_boxes_overlap(seed, m, markers, threshold):
    rng = np.random.default_rng(seed)
    chain = bmc.MarkovChain(rng.dirichlet(np.full(m, 0.1), m))
    lists = chain.simulate(12, rng.choice([1, 30]), random_seed=seed).to_lists()
    data = bmc.Sequences(lists, start=markers, end=markers)
    flows = flows_of(bmc.MC(1).fit(data), data)
    drawn = ProcessMap.of(flows, threshold)
    states = {box.node for box in drawn.boxes if box.is_state}
    assert states == set(range(flows.nodes.others))
    assert states <= {arrow.target for arrow in drawn.arrows}
    for a, b in combinations(drawn.boxes, 2):
        assert (
            abs(a.x - b.x) >= (a.width + b.width) / 2 or abs(a.y - b.y) >= (a.height + b.height) / 2
        )


def test_a_log_runs_from_start_to_end_and_a_rare_step_is_thin():
    cases = [["open", "work", "close"]] * 200 + [["open", "rare", "close"]] * 2
    data = bmc.Sequences(cases, start=True, end=True)
    flows = flows_of(bmc.MC(1).fit(data), data)
    drawn, labels = ProcessMap.of(flows), flows.nodes.labels
    heights = {labels[box.node]: box.y for box in drawn.boxes}
    assert all(heights[a] < heights[b] for a, b in pairwise(["start", *cases[0], "end"]))
    arrows = {(labels[a.source], labels[a.target]): a for a in drawn.arrows}
    assert arrows["rare", "close"].text == arrows["work", "close"].text == "1.00"
    assert arrows["rare", "close"].width < arrows["work", "close"].width / 3


@pytest.mark.parametrize("name", ["MC2", "MC1(by='position')", "MC(lags=[2])", "HMM3"])
def test_the_one_step_view_is_near_the_counts_of_pairs_where_the_model_can_be(name):
    rows = np.array([[0.9, 0.1, 0], [0, 0.9, 0.1], [0.1, 0, 0.9]])
    data = bmc.MarkovChain(rows).simulate(40, 300, random_seed=0)
    flows = flows_of(as_model(name).fit(data), data)
    pairs = bmc.Counts(data, 1).dense()
    np.testing.assert_allclose(flows.counts[:3, :3], pairs, rtol=0.05)
    if name != "MC(lags=[2])":
        np.testing.assert_allclose(flows.probs[:3, :3], rows, atol=0.015)


def test_a_failed_check_says_how_far_off_it_is_and_names_a_model_that_mends_it():
    lengths = 3 + np.random.default_rng(0).poisson(2, 300)
    data = bmc.Sequences(np.repeat(np.arange(300) % 2, lengths))

    def runs(model):
        return Checker(data, [model], 0).checks(model.fit(data))["runs"]

    check = runs(bmc.MC(1))
    assert check.fails
    assert (
        f"5–8, the share of runs is {np.mean((lengths > 4) & (lengths < 9)):.1%}," in check.misfit
    )
    name = advice("runs", check, bmc.MC(1), 1, ["MC1"]).removeprefix("Try ").split(", in which")[0]
    assert runs(as_model(name)).size < check.size / 3


def test_a_real_misfit_that_is_too_small_to_matter_does_not_fail():
    rows = [[[0.51, 0.49]] * 2, [[0.48, 0.52]] * 2]
    data = bmc.MarkovChain(rows).simulate(60_000, random_seed=0)
    check = Checker(data, [bmc.MC(1)], 0).checks(bmc.MC(1).fit(data))["agreement"]
    assert check.outcome == "small misfit"
    assert check.size == pytest.approx(0.015, abs=0.005)


def test_a_state_that_only_opens_sequences_has_its_row():
    cases = [["open", "work", "close", "work"]] * 30 + [["open", "wait", "work", "close"]] * 10
    flows = flows_of(bmc.MC(2).fit(cases), None)
    row = dict(zip(flows.nodes.labels, flows.probs[flows.nodes.labels.index("open")], strict=True))
    assert (row["work"], row["wait"]) == (0.75, 0.25)
