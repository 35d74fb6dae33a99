"""Draw the README's pictures from the event log guide's data: `python docs/pictures.py`."""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
WIDTH, HEIGHT = 900, 1180

with TemporaryDirectory() as folder, chdir(folder), sync_playwright() as playwright:
    guide, names = (DOCS / "guides" / "event_log.md").read_text("utf-8"), {}
    exec("".join(re.findall("^```python\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)), names)
    figure = names["post"].plot_graph().figure
    figure.savefig(DOCS / "images" / "map.png", dpi=80, bbox_inches="tight")

    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
    page.goto(Path("claims.html").resolve().as_uri())
    page.screenshot(path="page.png", full_page=True)
    whole, columns = Image.open("page.png"), Image.new("RGB", (2 * WIDTH, HEIGHT))
    for column in range(2):
        columns.paste(
            whole.crop((0, column * HEIGHT, WIDTH, (column + 1) * HEIGHT)), (column * WIDTH, 0)
        )
    columns.quantize(128).save(DOCS / "images" / "report.png", optimize=True)
