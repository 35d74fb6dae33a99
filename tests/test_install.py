"""The package works away from its checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_paper_runs_when_installed(source, tmp_path):
    def run(*words):
        return subprocess.check_output(words, cwd=tmp_path, text=True)

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("uv", "build", "--quiet", "--out-dir", "dist", ROOT)
        (package,) = (tmp_path / "dist").glob("*.whl")
    run("uv", "venv", "--quiet", "--python", sys.executable, "env")
    run("uv", "pip", "install", "--quiet", "--python", "env/bin/python", package)
    words = ["paper", "--seed", "1", "--format", "json", "--report", "paper.html"]
    rows = json.loads(run("env/bin/bayesmc", *words))
    assert rows[3]["bic"] == pytest.approx(859.32, abs=0.005)
    assert rows[3]["elpd_loo"] == pytest.approx(-406.3, abs=0.5)
    assert "MTD2" in (tmp_path / "paper.html").read_text("utf-8")
    assert list(tmp_path.glob("env/lib/*/site-packages/bayesmc/py.typed"))
