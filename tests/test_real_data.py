"""Every real data set gives its known n and maxima, from one command."""

import json

import pytest

import bayesmc as bmc
from bayesmc.cli.main import main

FILES = {
    "sleep": ["sleep.csv", "--columns", "V1:V7"],
    "rain": ["vancouver_rain.csv", "--columns", "d1:d28"],
    "mvad": ["mvad.csv", "--columns", "Jul.93:Jun.99"],
    "sepsis": [
        "sepsis_events.csv",
        "--state=activity",
        "--id=case_id",
        "--time=timestamp",
        "--no-end",
    ],
    "wind": ["nyc_wind_hourly.csv", "--state=dir16", "--id=origin", "--time=time_hour"],
    "msnbc": ["msnbc990928.seq.gz"],
    "genome": ["klebsiella_HS11286.fna.gz"],
}
# n and MC1 at order 1; n, MC2, MTD2 and JPD2 at order 2.
MAXIMA = {
    "sleep": (5303, -6427.145, 4303, -4786.769, -4877.447, -4868.214),
    "rain": (28593, -17101.759, 27534, -16299.872, -16330.406, -16341.212),
    "mvad": (50552, -9692.033, 49840, -9502.768, -9584.853, -9544.740),
    "sepsis": (14164, -19724.139, 13114, -16790.487, -19145.331, -17604.023),
    "wind": (23279, -32887.381, 22341, -28909.692, -30202.821, -29703.423),
    "msnbc": (3708976, -5095510.744, 3084593, -3584577.444, -3726460.367, -3686387.837),
    "genome": (5682313, -7750039.644, 5682305, -7656731.412, -7749738.407, -7699154.743),
}


@pytest.fixture
def run(real_data, capsys):
    def rows(data, *words):
        file, *layout = FILES[data]
        words = [str(real_data / file), *layout, *words, "--map-only", "--format=json"]
        assert main(["compare", *words]) == 0
        return json.loads(capsys.readouterr().out)

    return rows


@pytest.mark.parametrize("data", FILES)
def test_known_maxima(run, data):
    found = []
    for models in ("MC1", "MC2,MTD2,JPD2"):
        rows = run(data, "--models", models)
        found += [rows[0]["n_obs"], *(row["log_likelihood"] for row in rows)]
    assert found == pytest.approx(MAXIMA[data], abs=0.002, rel=0)


def test_lag_sets(run):
    rows = run("wind", "--models", "MTD(lags=[1,2,24]),JPD(lags=[1,2,24])")
    assert [row["n_obs"] for row in rows] == [20891, 20891]
    found = [row["log_likelihood"] for row in rows]
    assert found == pytest.approx([-28158.185, -27460.885], abs=0.002)


@pytest.mark.parametrize(
    ("data", "concentration", "best", "score"),
    [
        ("sepsis", 1, 3, -1.378),
        ("sepsis", 1 / 16, 4, -1.193),
        ("wind", 1, 1, -1.352),
        ("wind", 1 / 16, 2, -1.336),
    ],
)
def test_held_out_scores(run, data, concentration, best, score):
    models = ",".join(bmc.MC(order, concentration=concentration).name for order in range(1, 5))
    scores = [row["holdout_score"] for row in run(data, "--models", models, "--holdout", "0.3")]
    assert max(scores) == scores[best - 1] == pytest.approx(score, abs=0.001)


def test_clustering_by_visit_widens_the_standard_error(real_data):
    visits = bmc.read(real_data / "msnbc990928.seq.gz")
    row = bmc.compare(visits, ["MC1", "MC2"]).table.loc["MC1"]
    assert row["dse_sequence"] > 1.5 * row["dse"]
