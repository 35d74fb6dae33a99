import numpy as np
import pandas as pd
import pytest

from bayesmc import Counts, InputError
from bayesmc.readers.binning import compass
from bayesmc.readers.read import read

SEPSIS = {"state": "activity", "id": "case_id", "time": "timestamp"}
WIND = {"id": "origin", "time": "time_hour"}
NYC = (3, 16, 23_279, -32887.381, 22_341, -28909.692)


def log_likelihood(counts):
    return counts.count @ np.log(counts.count / counts.totals[counts.row])


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("sleep.csv", {"columns": "V1:V7"}, (1000, 6, 5303, -6427.145, 4303, -4786.769)),
        (
            "vancouver_rain.csv",
            {"columns": "d1:d28"},
            (1059, 2, 28_593, -17101.759, 27_534, -16299.872),
        ),
        ("mvad.csv", {"columns": "Jul.93:Jun.99"}, (712, 6, 50_552, -9692.033, 49_840, -9502.768)),
        (
            "sepsis_events.csv",
            SEPSIS | {"end": False},
            (1050, 16, 14_164, -19724.139, 13_114, -16790.487),
        ),
        ("nyc_wind_hourly.csv", WIND | {"state": "dir16"}, NYC),
        ("nyc_wind_hourly.csv", WIND | {"state": "wind_dir", "bins": compass(16, calm=0)}, NYC),
        ("msnbc990928.seq.gz", {}, (989_818, 17, 3_708_976, -5095510.744, 3_084_593, -3584577.444)),
        (
            "klebsiella_HS11286.fna.gz",
            {},
            (7, 4, 5_682_313, -7750039.644, 5_682_305, -7656731.412),
        ),
    ],
)
def test_real_files_give_the_known_likelihoods(real_data, name, options, expected):
    data = read(real_data / name, **options)
    first, second = Counts(data, 1), Counts(data, 2)
    found = (len(data), len(data.states), first.n_obs, log_likelihood(first))
    assert (*found, second.n_obs, log_likelihood(second)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "condition_on", "expected"), [("koeberg", 14, -413.3036), ("pewee", 4, -694.127)]
)
def test_one_column_files_need_no_options(real_data, name, condition_on, expected):
    counts = Counts(read(real_data / f"{name}.csv"), 1, condition_on=condition_on)
    assert log_likelihood(counts) == pytest.approx(expected, abs=1e-3)


def test_markers_score_every_event_and_ending(real_data):
    data = read(real_data / "sepsis_events.csv", **SEPSIS, start=True, end=True)
    assert Counts(data, 3).n_obs == 16_264
    assert "NA" in data.ids


def test_shuffled_rows_are_put_back_in_order(real_data):
    frame = pd.read_csv(real_data / "nyc_wind_hourly.csv").sample(frac=1, random_state=0)
    assert Counts(read(frame, state="dir16", **WIND), lags=[1, 2, 24]).n_obs == 20_891


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("grad_chain.csv", {}, "probabilities.*MarkovChain"),
        ("mvad.csv", {}, "The columns are 'id', 'weight'"),
        ("mvad.csv", {"columns": "Jul.93:Jun.99", "frequency": "weight"}, "Survey weights"),
        ("nyc_wind_hourly.csv", WIND | {"state": "wind_speed"}, "continuous.*bins"),
        ("nyc_wind_hourly.csv", WIND | {"state": "wind_dir"}, "degrees.*compass"),
        ("nyc_wind_hourly.csv", WIND | {"state": "wind_dir", "bins": compass()}, "calm=0"),
        ("nyc_wind_hourly.csv", {"state": "dir16", "time": "time_hour"}, "repeats.*--id"),
    ],
)
def test_likely_mistakes_are_refused(real_data, name, options, message):
    with pytest.raises(InputError, match=message):
        read(real_data / name, **options)
