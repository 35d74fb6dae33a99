"""The Python examples of the README and the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def define_own_family():
    """Define the family that the manual shows, by running the manual's own code."""
    names = {"__name__": __name__}
    exec(examples(ROOT / "docs" / "families.md")[0], names)
    return names["Recency"]
