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


def test_a_comparison_opens_with_the_recommendation_and_one_sorted_table(run):
    line = "compare data.csv --models MC0,MC3,MC1 --seed 1"
    first, table = run(line).out.split("\n\n")
    assert first.startswith("Use MC1")
    assert [row.split()[:2] for row in table.splitlines()[2:]] == [
        ["MC3", "1"],
        ["MC1", "2"],
        ["MC0", "3"],
    ]
    assert "rhat_max" in run(line + " --verbose").out


@pytest.fixture
def shop(run, tmp_path):
    visits = [["ad", "sale"]] * 10 + [["mail", "sale"]] * 30 + [["mail", "=exit"]] * 60
    rows = [f"{n},{2000 + t},{page}" for n, one in enumerate(visits) for t, page in enumerate(one)]
    (tmp_path / "shop.csv").write_text("\n".join(["id,t,page", *rows]))
    (tmp_path / "new.csv").write_text("id,t,page\nu,1,mail\nu,2,=exit\nv,1,ad\nv,2,mail\nv,3,ad")
    reading = "--state page --id id --time t"
    run(f"fit shop.csv {reading} --start --end --model MC1 --posterior --out p.nc --report p.html")

    def rows_of(line):
        return pd.read_csv(io.StringIO(run(f"{line.format(reading)} --format csv").out))

    return rows_of


def test_a_saved_result_gives_a_table_outcomes_and_removal_effects(shop, tmp_path):
    assert "shop.csv: MC1" in (tmp_path / "p.html").read_text("utf-8")
    table = shop("table p.nc").set_index(["context", "to_state"])
    assert table.loc[("mail", "'=exit"), "count"] == 60
    assert list(table) == ["count", "mean", "lower", "upper"]
    outcomes = shop("outcomes p.nc --outcomes sale,=exit")
    assert outcomes["probability"][:2].tolist() == pytest.approx([0.4, 0.6], abs=0.02)
    removal = shop("removal p.nc --target sale")
    assert removal["state"][:2].tolist() == ["mail", "ad"]
    assert removal["removal_effect"][:2].tolist() == pytest.approx([0.75, 0.25], abs=0.02)
    assert shop("predict p.nc --history mail")["probability"].is_monotonic_decreasing


def test_a_new_file_is_scored_and_its_unusual_sequences_come_first(shop):
    assert shop("score p.nc shop.csv {}")["accuracy"].item() == pytest.approx(260 / 300)
    assert shop("unusual p.nc new.csv {}")["sequence"].tolist() == ["v", "u"]


def test_the_map_is_written_as_svg_or_png(shop, run, tmp_path):
    run("map p.nc --out map.svg")
    assert ">=exit<" in (tmp_path / "map.svg").read_text("utf-8")
    run("map p.nc --out map.png")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    assert ".svg" in run("map p.nc --out map.doc", code=2).err


@pytest.mark.parametrize(
    "times",
    [
        ["2000", "2001", "2002", "2003", "2004"],
        [f"2024-0{n}-01" for n in range(1, 6)],
        [f"2024-03-0{n}" for n in range(1, 6)],
        [f"2024-03-01 0{n}:00" for n in range(5)],
    ],
)
def test_a_new_file_lies_on_the_grid_of_the_fit(run, tmp_path, times):
    for name, rows in {
        "old": zip(times, "aabab", strict=True),
        "new": zip(times[::2], "abb", strict=True),
    }.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(["t,s", *map(",".join, rows)]))
    run("fit old.csv --state s --time t --model HMM2 --out f.nc")
    assert "Filled 2 missing" in run("complete f.nc new.csv --state s --time t").err
    assert len(run("hidden f.nc new.csv --state s --time t --format csv").out.splitlines()) == 6
