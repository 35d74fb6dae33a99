import io
import json
from argparse import ArgumentParser

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesmc as bmc
from bayesmc.cli.chain import add_commands


@pytest.fixture
def run(tmp_path, capsys):
    """Save a result, run a command on it, and give back what it printed."""

    def run(result, command, *words):
        result.save(tmp_path / "result.nc")
        parser = ArgumentParser()
        add_commands(parser.add_subparsers())
        args = parser.parse_args([command, str(tmp_path / "result.nc"), *map(str, words)])
        args.run(args)
        return capsys.readouterr().out

    return run


def test_simulate_prints_what_python_draws(run, wind):
    fit = bmc.MTD(2).fit(wind)
    expected = fit.simulate(6, 3, given=[4, None, 2], random_seed=5).to_lists()
    words = ["simulate", "--length", 6, "-n", 3, "--given", "4,,2", "--seed", 5]
    assert run(fit, *words).split() == [",".join(map(str, case)) for case in expected]
    table = pd.read_csv(io.StringIO(run(fit, *words, "--format", "csv")))
    assert table.groupby("sequence")["state"].agg(list).tolist() == expected
    with pytest.raises(bmc.InputError, match="--length"):
        run(fit, "simulate")


def test_simulated_cases_are_printed_without_their_markers(run):
    fit = bmc.MC(1).fit(bmc.Sequences([["in", "out"]], start=True, end=True))
    assert run(fit, "simulate", "-n", 2) == "in,out\nin,out\n"
    assert run(fit, "simulate", "--length", 1) == "in\n"


def test_complete_prints_the_gaps_or_every_position(run, tmp_path):
    fit, path = bmc.MC(1).fit("abcabc"), tmp_path / "gaps.csv"
    path.write_text("case,x\nk,a\nk,NA\nk,c\nj,b\n")
    words = ["complete", path, "--state", "x", "--id", "case", "--format", "json"]
    (gap,) = json.loads(run(fit, *words))
    assert gap == {"sequence": "k", "position": 1, "state": "b", "p(a)": 0, "p(b)": 1, "p(c)": 0}
    rows = json.loads(run(fit, *words, "--all"))
    assert [(row["state"], row["filled"]) for row in rows if row["sequence"] == "k"] == [
        ("a", False),
        ("b", True),
        ("c", False),
    ]


def test_stationary_gives_intervals_from_a_posterior(run, wind):
    post = bmc.MC(1).sample(wind, 100, random_seed=1)
    table = pd.DataFrame(json.loads(run(post, "stationary", "--format", "json")))
    assert_allclose(table["share"], post.stationary().mean(["chain", "draw"]))
    assert ((table["q05"] < table["share"]) & (table["share"] < table["q95"])).all()
