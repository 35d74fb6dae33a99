"""The Python examples in the README and the manual run."""

import re

import matplotlib.pyplot as plt
import pytest

import bayesmc as bmc
from bayesmc.cli.main import build_parser, main
from tests.manual import PAGES, ROOT, commands, examples


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
    # A guide makes its own file, so its commands can run too.
    for words in commands(page) if page.parent.name == "guides" else ():
        assert main(words) == 0
    plt.close("all")
    assert names["bmc"] is bmc


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_everything_public():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    known = next(a.choices for a in build_parser()._actions if isinstance(a.choices, dict))
    wanted = [*bmc.__all__, *(f"bayesmc {command}" for command in known)]
    assert [name for name in wanted if name not in text] == []
