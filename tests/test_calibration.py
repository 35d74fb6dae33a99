"""Simulation-based calibration: a small study by default, and the full one when slow."""

import pytest

import bayesmc as bmc
from benchmarks import calibration_gaps, calibration_hidden
from benchmarks.calibration import FAMILIES, RUNS, study


@pytest.mark.parametrize("name", FAMILIES[:3])
def test_ranks_are_uniform_and_intervals_cover(name):
    assert study(name, runs=40).passes


def test_a_wrong_likelihood_fails():
    assert not study("MC2", runs=200, copies=2).passes


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_the_full_study(name):
    assert study(name, RUNS[name]).passes


@pytest.mark.slow
def test_predictions_from_hidden_states_are_calibrated():
    assert calibration_hidden.study(2, 0, runs=60).passes


@pytest.mark.slow
def test_sums_over_gaps_are_calibrated():
    assert calibration_gaps.study(bmc.MC, 2, runs=60).passes
