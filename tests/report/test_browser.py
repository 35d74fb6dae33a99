import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import bayesmc as bmc

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH")]
WIDTHS = pytest.mark.parametrize("width", [1280, 360])


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report with every section unfolded, and checks what must hold for any report."""

    def open_report(result, width):
        path, requests, messages = tmp_path / "report.html", [], []
        result.report(path)
        # The page must ask for nothing even without its own policy to stop it.
        page = browser.new_page(viewport={"width": width, "height": 800}, bypass_csp=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        page.wait_for_load_state("networkidle")
        assert requests == [path.as_uri()]
        assert not messages
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("script, img, iframe, b").count() == 0
        return page

    return open_report


@pytest.fixture(scope="module")
def paper():
    return bmc.paper(random_seed=1)


@WIDTHS
def test_the_paper_reads_from_the_verdict_down(opened, paper, width):
    page = opened(paper, width)
    assert page.locator("h2").all_inner_texts() == [
        "Verdict",
        "Data",
        "Comparison",
        "The paper",
        "MAP and posterior",
        "Checks",
        "Reproduce",
    ]
    assert page.locator("#verdict li").all_inner_texts() == list(paper.verdict.sentences)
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
