"""report.html in a real browser, from a run whose names look like markup, formulas and mathematics."""

import csv
import re
import shutil
import tomllib

import networkx as nx
import pytest
from playwright.sync_api import sync_playwright

import netanom
from netanom.network.attributes import ANGLE
from netanom.report.style import DPI

TYPED = ["<script>", "=1+1", "$x^$", "_b</td>", "NA"]
NAMES = [name.replace(">", ANGLE) for name in TYPED]
TITLE = "<img src=x onerror=alert(1)>"
OPEN_ALL = "document.querySelectorAll('details').forEach(part => part.open = true)"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    nx.write_graphml(nx.cycle_graph(TYPED), folder / "net.graphml")
    (folder / f"{TITLE}.toml").write_text(
        '[network]\ntopology = "net.graphml"\n[traffic]\nbin = "30min"\n[attack]\nvolume = [0.02, 0.1, 2, 10]\n'
    )
    return netanom.run(folder / f"{TITLE}.toml", out=folder / "run", jobs=1)


@pytest.fixture(scope="module")
def browser(program):
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def page(result, browser, tmp_path):
    """The page as it was mailed: alone in its folder. It may neither fetch anything nor raise an error."""
    mailed = shutil.copy(result.folder / "report.html", tmp_path / "mailed.html").as_uri()
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    trouble = []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda request: request.url == mailed or trouble.append(request.url))
    page.goto(mailed)
    yield page
    page.close()
    assert not trouble


def test_the_page_shows_a_headline_one_table_and_the_figures_and_folds_the_rest(result, page):
    assert page.inner_text("h1") == TITLE and page.locator("script").count() == 1
    assert page.inner_text(".headline").startswith(netanom.findings(result)[0])
    assert page.locator("table:visible").count() == 1
    assert page.locator("figure:visible").count() == len(list(result.folder.glob("figures/*.png"))) >= 4
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

    page.evaluate(OPEN_ALL)
    assert result.record["inputs"]["net.graphml"] in page.inner_text(".inputs")
    assert tomllib.loads(page.inner_text(".repeat pre")) == result.record["scenario"]
    assert {"=1+1>$x^$", f"{NAMES[0]}>{NAMES[3]}"} <= set(page.locator("td").all_text_contents())
    assert {"pca", "add-more-if-bigger", "chaff", "fnr"} <= set(page.locator(".terms dt").all_text_contents())


def test_numbers_sort_as_numbers(page):
    short = page.locator("#table-short table")
    column = short.locator("th").all_text_contents().index("Volume") + 1
    rising = ["2%", "10%", "200%", "1,000%"]
    for expected in (rising, rising[::-1]):
        short.get_by_role("button", name="Volume").click()
        assert short.locator(f"td:nth-child({column})").all_inner_texts() == expected


def test_the_filter_takes_whole_numbers_and_the_download_follows_it(result, page):
    costs = page.locator("#table-evasion")
    costs.locator("summary").click()
    needs_10_percent = (result.evasion["volume_tried"] == 0.1).sum()
    assert needs_10_percent > 0
    for text, count in (("10", needs_10_percent), ("10%", needs_10_percent), ("1", 0), ("=1+1>", 5)):
        costs.get_by_role("searchbox").fill(text)
        assert costs.locator("tbody tr:visible").count() == count
    assert costs.locator("output").inner_text() == "5 of 25 rows"

    with page.expect_download() as download:
        costs.get_by_text("Download").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "@"))]
    expected = result.evasion[result.evasion["flow"].str.startswith("=1+1>")].set_index("flow")["volume"]
    assert {row["flow"].removeprefix("'"): float(row["volume"]) for row in rows} == expected.to_dict()


def test_on_a_phone_lettering_can_be_read_and_tables_say_that_they_scroll(page):
    assert not page.locator("#table-short .more").is_visible()
    page.set_viewport_size({"width": 375, "height": 800})
    page.evaluate(OPEN_ALL)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    scale = page.evaluate("Math.min(...[...document.images].map(image => image.width / image.naturalWidth))")
    assert 7 / 72 * DPI * scale > 9  # The smallest lettering, of 7 points, in pixels.

    page.locator("#table-summary .more").wait_for(state="visible")
    box = page.locator("#table-summary .scroll")
    box.scroll_into_view_if_needed()
    name = box.locator("tbody tr").first.bounding_box() | {"width": 110}
    before = page.screenshot(clip=name)
    assert box.evaluate("box => { box.scrollLeft = 1e4; return box.scrollLeft }") > 500
    assert page.screenshot(clip=name) == before
    shown = box.locator("tbody tr").first.evaluate("row => getComputedStyle(row, '::before').content")
    assert shown == '"pca, 2% chaff"'


def test_only_what_is_unfolded_is_printed_and_with_every_column(result, page):
    printed = page.pdf(prefer_css_page_size=True)
    assert len(re.findall(rb"/Type /Page\b", printed)) <= 3

    page.locator("#table-summary summary").click()
    page.set_viewport_size({"width": round(180 / 25.4 * 96), "height": 1000})  # A4 within its margins.
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert set(page.locator("#table-summary th:visible").all_text_contents()) >= set(result.summary.loc[:, "fnr":])
    assert not page.locator("#table-evasion").is_visible()


def test_names_stay_text_in_the_runs_tables(result):
    for file in result.folder.glob("*.csv"):
        with file.open(newline="") as opened:
            assert not [cell for row in csv.reader(opened) for cell in row if cell.startswith(("=", "+", "@"))]
    assert netanom.load(result.folder).nodes["node"].tolist() == NAMES
