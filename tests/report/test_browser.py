import shutil
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import bayesmc as bmc

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH")]
WIDTHS = pytest.mark.parametrize("width", [1280, 360])
A4 = 688  # pixels, inside the page's margins
# Text that leaves its box or the page, a word that is split, and labels that print over each other.
FAULTS = """() => {
  const faults = [], width = document.documentElement.clientWidth;
  const visible = elements => [...elements].filter(e => e.checkVisibility());
  const shown = selector => visible(document.querySelectorAll(selector));
  for (const e of shown('.sheet, .sheet th, .sheet td, .panel, .card, .model, pre'))
    if (e.scrollWidth > e.clientWidth + 1 || e.getBoundingClientRect().right > width + 1)
      faults.push('cut: ' + e.innerText.slice(0, 40));
  for (const e of shown('.ticks')) {
    const boxes = visible(e.children).map(c => c.getBoundingClientRect());
    if (boxes.some((box, i) => i && box.left < boxes[i - 1].right))
      faults.push('ticks: ' + e.innerText);
  }
  const walker = document.createTreeWalker(document.querySelector('main'), NodeFilter.SHOW_TEXT);
  for (let node; node = walker.nextNode();)
    for (const word of node.data.matchAll(/[A-Za-z0-9.]{2,20}/g)) {
      const range = document.createRange();
      range.setStart(node, word.index); range.setEnd(node, word.index + word[0].length);
      if (range.getClientRects().length > 1) faults.push('split: ' + word[0]);
    }
  for (const svg of shown('svg.steps')) {
    const boxes = [...svg.querySelectorAll('rect, .number')].map(e => e.getBBox());
    boxes.forEach((a, i) => boxes.slice(i + 1).forEach(b => {
      if (a.x < b.x + b.width && b.x < a.x + a.width &&
          a.y < b.y + b.height && b.y < a.y + a.height)
        faults.push('overlap in the map');
    }));
  }
  return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report with every section unfolded, and checks what must hold for any report."""

    def open_report(result, width, media="screen"):
        path, requests, messages = tmp_path / "report.html", [], []
        result.report(path)
        # The page must ask for nothing even without its own policy to stop it.
        page = browser.new_page(viewport={"width": width, "height": 800}, bypass_csp=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.emulate_media(media=media)
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        page.wait_for_load_state("networkidle")
        assert requests == [path.as_uri()]
        assert not messages
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("script, img, iframe, b").count() == 0
        assert page.evaluate(FAULTS) == []
        return page

    return open_report


@pytest.fixture(scope="module")
def paper():
    return bmc.paper(random_seed=1)


@WIDTHS
def test_the_paper_reads_from_the_verdict_down(opened, paper, width):
    page = opened(paper, width)
    assert page.locator("h2").all_inner_texts() == [
        "Recommendation",
        "The process",
        "Comparison",
        "The paper",
        "Checks",
        "MAP and posterior",
        "Data",
        "Terms",
        "Reproduce",
    ]
    assert page.locator(".headline").inner_text() == paper.verdict.sentences[0]
    assert all(each in page.locator("main").inner_text() for each in paper.verdict.sentences)
    assert "1052.2" in page.locator("#paper table").inner_text()
    assert page.locator("#models details").count() == 7


@WIDTHS
def test_the_map_is_drawn_where_it_lies(opened, width):
    page = opened(bmc.compare("aaaabab", ["MC1"], random_seed=1), width)
    track = page.locator("#models .card .track").first
    frame, mark = track.bounding_box(), track.locator(".point").bounding_box()
    centre = mark["x"] + mark["width"] / 2
    assert (centre - frame["x"]) / frame["width"] == pytest.approx(3 / 5, abs=0.01)


@WIDTHS
def test_sixteen_states_fit_the_page(opened, width):
    angles = np.random.default_rng(0).normal(0, 1.5, 20_000).cumsum()
    page = opened(bmc.compare(angles.round() % 16, ["MC1", "MC3"], random_seed=1), width)
    assert page.locator("#data .track").count() == 16
    assert "are left out" in page.locator("#models").inner_text()


@WIDTHS
def test_hostile_labels_stay_text(opened, hostile, hostile_comparison, width):
    page = opened(hostile_comparison, width)
    assert sorted(page.locator("#data .label").all_inner_texts()) == sorted(hostile)
    for label in hostile:
        assert label in page.locator("#models").inner_text()


def log_of_cases(folder):
    steps = [
        "Registration",
        "Triage",
        "Blood test",
        "Admission",
        "Antibiotics",
        "Release",
        "Return",
    ]
    rng, rows = np.random.default_rng(0), ["case,activity"]
    for case in range(300):
        visited = np.cumsum(rng.choice([0, 1, 1, 1, 2], 9))
        rows += [f"{case},{steps[at]}" for at in [0, *visited[visited < 7]]]
    (folder / "cases.csv").write_text("\n".join(rows))
    return bmc.read(folder / "cases.csv", state="activity", id="case", start=True, end=True)


@pytest.fixture(scope="module", params=["log", "panel", "200 states"])
def compared(request, tmp_path_factory):
    rng = np.random.default_rng(0)
    if request.param == "log":
        data, models = log_of_cases(tmp_path_factory.mktemp("log")), ["MC0", "MC1", "MC6"]
    elif request.param == "panel":
        states = np.array(["employment", "joblessness", "school", "training", "higher education"])
        data = states[(rng.random((300, 40)) < np.linspace(0.01, 0.1, 40)).cumsum(axis=1) % 5]
        models = ["MC1", "MC1(by='position')", "MC1(covariates='log(duration) + position')"]
    else:
        data, models = rng.geometric(0.3, 60_000).cumsum() % 200, ["MC0", "MC1"]
    return bmc.compare(data, models, holdout=0.2, draws=300, tune=300, random_seed=1)


@pytest.mark.parametrize(("width", "media"), [(1280, "screen"), (360, "screen"), (A4, "print")])
def test_nothing_is_cut_split_or_overprinted(opened, compared, width, media):
    page = opened(compared, width, media)
    best = f"{compared.table['elpd_loo'].max():.1f}"
    assert best in page.locator("#comparison table").first.inner_text()


def test_the_python_call_on_the_page_repeats_the_comparison(opened, tmp_path):
    result = bmc.compare(log_of_cases(tmp_path), ["MC1", "MC2"], holdout=0.2)
    script = opened(result, 1280).locator("#python").inner_text() + "\nprint(result.table.to_csv())"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == result.table.to_csv().strip()
