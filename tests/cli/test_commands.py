import io
import json
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from bayesmc.cli.main import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("state\n" + "\n".join(["=up", "=up", "2", "=up", "2"] * 6))

    def command(line, code=0):
        assert main(line.split()) == code
        return capsys.readouterr()

    return command


def test_paper_prints_both_tables_the_reasons_and_the_verdict(run):
    out = run("paper --seed 1").out
    assert ["JPD3", "36", "36", "-407.4", "-381.2", "1052.2", "999.8"] in map(
        str.split, out.split("\n")
    )
    assert all(f"\n{name}: " in out for name in ("MC3", "JPD2", "JPD3"))
    assert "BIC prefers MTD2" in out
    assert "cannot separate it from MTD2" in out


def test_paper_as_json(run):
    rows = json.loads(run("paper --map-only --format json").out)
    assert [row["model"] for row in rows] == ["MC1", "MC2", "MC3", "MTD2", "MTD3", "JPD2", "JPD3"]
    assert (rows[0]["n_params"], rows[0]["paper_n_params"], rows[0]["paper_bic"]) == (11, 11, 899.1)


def test_results_go_to_stdout_and_notes_to_stderr(run):
    out, err = run("compare data.csv --models MC1,MC1(concentration=0.5) --format json")
    assert json.loads(out)[1]["bic"] is None
    assert "30 observations" in err
    table = pd.read_csv(io.StringIO(run("compare data.csv --models MC0,MC1 --format csv").out))
    assert table["n_obs"].tolist() == [29, 29]


def test_the_pymc_method_takes_no_short_cut(run):
    import bayesmc as bmc

    run("compare data.csv --models MC1 --method pymc --out c.nc")
    saved = bmc.load("c.nc")
    assert (saved.fits["MC1"].method, saved.posteriors["MC1"].method) == ("pymc", "nuts")


def test_describe_suggests_a_model_for_a_log_of_changes(run, tmp_path):
    (tmp_path / "changes.csv").write_text("state\n" + "a\nb\nc\nb\n" * 20)
    model = run("describe changes.csv").out.split()[-1].removesuffix(".")
    assert "MC1(forbidden='repeats')" in run(f"fit changes.csv --model {model}").out


def test_fit_show_and_predict(run):
    fitted = run("fit data.csv --model MC1 --out fit.nc").out
    assert run("show fit.nc").out == fitted
    rows = json.loads(run("predict fit.nc --history 2,=up --format json").out)
    assert [(r["state"], round(r["probability"], 3)) for r in rows] == [(2, 0.667), ("=up", 0.333)]
    assert "\n'=up," in run("predict fit.nc --history 2 --format csv").out
    run("fit data.csv --model MC1 --posterior --out post.nc")
    assert "q95" in run("predict post.nc --history 2 --steps 3").out
    assert "=up" in run("describe data.csv").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare absent.csv", "absent.csv"),
        ("compare data.csv --models XY2", "Unknown model"),
        ("compare data.csv --models MC50", "too short"),
        ("compare data.csv --seed -1", "random_seed"),
        ("compare data.csv --report ./data.csv", "overwrite"),
        ("compare data.csv --report a --out a", "overwrite"),
        ("fit absent.csv --model MC1 --out nowhere/fit.nc", "Cannot write"),
        ("show data.csv", "not a result"),
    ],
)
def test_bad_input_exits_2_with_its_cause(run, line, cause):
    out, err = run(line, code=2)
    assert cause in err
    assert not out


def test_ctrl_c_stops_a_long_run_without_a_traceback(run, tmp_path):
    line = "fit data.csv --model JPD2 --posterior --tune 3000000 --out never.nc"
    run("fit data.csv --model JPD2 --posterior")
    with subprocess.Popen(
        [sys.executable, "-m", "bayesmc", *line.split()],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stderr.readline()
        time.sleep(4)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert not (tmp_path / "never.nc").exists()


def test_a_list_may_begin_with_a_negative_number(run, tmp_path):
    (tmp_path / "heat.csv").write_text("degrees\n-7.5\n-999\n1.5\n3.2\n")
    assert "1 missing value" in run("describe heat.csv --bins -5,2 --missing -999,-1").out


def test_a_piped_file_is_not_overwritten(run, tmp_path):
    command = [sys.executable, "-m", "bayesmc", "fit", "-", "--model=MC1", "--out=data.csv"]
    with (tmp_path / "data.csv").open() as piped:
        assert subprocess.run(command, stdin=piped, check=False).returncode == 2
    assert (tmp_path / "data.csv").read_text().startswith("state")
