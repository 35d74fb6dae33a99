import datetime as dt
from enum import Enum
from pathlib import Path

import h5py
import pandas as pd
import pytest
import xarray as xr

import bayesmc as bmc


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.nc"


@pytest.mark.parametrize(
    "labels",
    [
        [1, "1"],
        [True, False],
        [0.5, 2],
        ["None", "<b>é\x00</b>"],
        [(1, "a"), (2, "b")],
        [dt.date(2024, 1, 2), pd.Timestamp("2024-01-03", tz="UTC")],
        [pd.Interval(0, 1), b"x"],
    ],
)
@pytest.mark.filterwarnings("ignore::bayesmc.ConvergenceWarning")
def test_labels_keep_their_types(labels, path):
    data = bmc.Sequences(labels * 3, states=labels)
    bmc.MC(1).sample(data, 20, method="nuts", random_seed=1).save(path)
    assert [(type(s), s) for s in bmc.load(path).states] == [(type(s), s) for s in labels]


def test_a_comparison_loads_whole(wind, path):
    result = bmc.compare(wind, "MC1,MC2(concentration=0.5),MTD2", holdout=0.3, random_seed=1)
    result.save(path)
    loaded = bmc.load(path)
    pd.testing.assert_frame_equal(loaded.table, result.table)
    pd.testing.assert_frame_equal(loaded.sensitivity, result.sensitivity)
    assert (repr(loaded), loaded.call, loaded.coverage) == (
        repr(result),
        result.call,
        result.coverage,
    )
    xr.testing.assert_identical(loaded.posteriors["MTD2"].idata, result.posteriors["MTD2"].idata)


def test_columns_that_no_model_uses_are_not_saved(path):
    frame = pd.DataFrame({"state": list("abba"), "site": list("xxyy"), "secret": "diagnosis"})
    bmc.MC(0, by="site").sample(bmc.read(frame, state="state")).save(path)
    assert b"diagnosis" not in path.read_bytes()
    assert list(bmc.load(path).data.per_position["site"]) == list("xxyy")


def test_a_failed_save_leaves_the_old_file(path):
    bmc.MC(1).fit("abab").save(path)
    before = path.read_bytes()
    with pytest.raises(bmc.InputError, match="Cannot save"):
        bmc.MC(1).fit(list(Enum("Side", "left right")) * 2).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["bayesmc_format"] = 3


def altered(path):
    with h5py.File(path, "r+") as file:
        file[next(name for name in file if name.startswith("count_") and name.count("_") == 1)][
            0
        ] = 9


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (newer, "newer bayesmc"),
        (altered, "checksum"),
        (lambda path: path.write_bytes(path.read_bytes()[:3000]), "damaged"),
        (lambda path: path.write_text("state\na\n"), "not a result"),
        (Path.unlink, "no file"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(wind, path, harm, cause):
    bmc.MC(5).fit(wind).save(path)
    harm(path)
    with pytest.raises(bmc.InputError, match=cause):
        bmc.load(path)


def test_stored_draws_are_arviz_s_posterior_group(wind, path):
    result = bmc.compare(wind, "MC1,MTD2,Backoff2", draws=100, random_seed=1)
    post = result.posteriors["MTD2"]
    post.save(path)
    tree = xr.load_datatree(path)
    xr.testing.assert_equal(tree["posterior"].to_dataset(), post.params)
    assert tree["sample_stats"]["diverging"].dims == ("chain", "draw")
    result.save(path)
    tree = xr.load_datatree(path)
    assert set(tree.children) == {"MTD2", "Backoff2"}
    xr.testing.assert_equal(
        tree["Backoff2/posterior"]["strength"], result.posteriors["Backoff2"].params["strength"]
    )


def test_changed_draws_fail_the_checksum(wind, path):
    bmc.MTD(2).sample(wind, 50, random_seed=1).save(path)
    with h5py.File(path, "r+") as file:
        file["posterior/weights"][0, 0, 0] = 0.5
    with pytest.raises(bmc.InputError, match="checksum"):
        bmc.load(path)


def test_a_file_that_is_open_elsewhere_does_not_hide_its_successor(wind, path):
    bmc.MC(1).fit(wind).save(path)
    with xr.open_datatree(path):
        bmc.MC(2).fit(wind).save(path)
        assert bmc.load(path).model == bmc.MC(2)
