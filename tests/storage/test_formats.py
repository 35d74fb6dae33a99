"""Files of every released format open whole."""

import json
from pathlib import Path

import numpy as np
import pytest

import bayesmc as bmc
from bayesmc.comparison.options import Options
from bayesmc.storage import archive, format_1
from tests.storage.samples import MODELS, answers

HERE = Path(__file__).parent
SAVED = {
    (folder.name, name): found
    for folder in sorted(HERE.glob("format_*"))
    for name, found in json.loads((folder / "answers.json").read_text()).items()
}


@pytest.mark.parametrize(("folder", "name"), SAVED)
def test_a_file_gives_the_answers_that_it_gave_when_it_was_saved(folder, name, tmp_path):
    saved = bmc.load(HERE / folder / f"{name}.nc")
    saved.save(tmp_path / "again.nc")
    for result in (saved, bmc.load(tmp_path / "again.nc")):
        found = answers(result)
        for key, expected in SAVED[folder, name].items():
            # Format 1's mixtures did not weigh their components by who is in a state.
            if folder == "format_1" and name.startswith("mixture") and key.startswith("predict"):
                continue
            np.testing.assert_allclose(found[key], expected, rtol=1e-9, atol=1e-12, err_msg=key)


@pytest.mark.parametrize("name", [name for name in MODELS if ("format_1", f"{name}_fit") in SAVED])
def test_a_file_of_format_1_holds_its_model(name):
    flat = Options(concentration=1).with_prior(MODELS[name])
    assert bmc.load(HERE / "format_1" / f"{name}_fit.nc").model == flat


def test_the_migration_writes_down_the_defaults_of_format_1():
    def model(name):
        return format_1.migrate(archive.read(HERE / "format_1" / f"{name}_fit.nc")[0])["model"]

    settings = {"order": 1, "by": "dose", "concentration": 1}
    assert model("mc_by_dose") == {"family": "MC", "settings": settings}
    mixture = model("mixture")["settings"]
    assert (mixture["weight_concentration"], mixture["model"]["settings"]["concentration"]) == (
        1,
        1,
    )


def test_a_comparison_of_format_1_keeps_its_data_and_report(tmp_path):
    saved = bmc.load(HERE / "format_1" / "weather_comparison.nc")
    assert saved.data.to_lists()[0][:4] == ["<start>", "dry", "dry", "wet"]
    for name, row in saved.table.iterrows():
        assert saved.fits[name].log_likelihood == pytest.approx(row["log_likelihood"])
        if name != "MTD2(negative_weights=True)":
            assert saved.posteriors[name].waic().elpd == pytest.approx(row["elpd_waic"])
    assert saved.fits["MC1"].predict(["wet"]).values.tolist() == pytest.approx([0.5, 0.25, 0.25])
    saved.report(tmp_path / "report.html")
    mixture = bmc.load(HERE / "format_1" / "weather_mixture.nc")
    assert mixture.membership()["sequence"].values.tolist() == [1, 2, 3]
    assert mixture.params["weights"].shape == (2, 60, 2)
