"""The Python examples of the README and the manual."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def define_own_family():
    """Define the family that the manual shows, by running the manual's own code."""
    names = {"__name__": __name__}
    exec(examples(ROOT / "docs" / "families.md")[0], names)
    return names["Recency"]


def commands(page):
    """The words of each command in a page's plain code blocks."""
    return [
        shlex.split(line) for line in re.findall("^bayesmc (.*)", page.read_text("utf-8"), re.M)
    ]
