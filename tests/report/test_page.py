"""report.html in a real browser, from a run whose names look like markup, formulas and mathematics."""

import csv
import os
import re
import shutil
import subprocess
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
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def page(result, browser, tmp_path):
    """The page as it was mailed: alone in its folder. It may neither fetch anything nor raise an error."""
    mailed = shutil.copy(result.folder / "report.html", tmp_path / "mailed.html").as_uri()
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 800}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda request: request.url == mailed or trouble.append(request.url))
    page.goto(mailed)
    yield page
    page.close()
    assert not trouble


def test_the_page_holds_the_run_and_explains_each_name_and_column_once(result, page):
    assert page.inner_text("h1") == TITLE and page.locator("script").count() == 1
    assert page.locator("h2").all_inner_texts() == ["Findings", "Figures", "Tables", "Repeating the run"]
    assert page.locator(".findings li").all_inner_texts()[:-1] == netanom.findings(result)
    assert page.locator("figure").count() == len(list(result.folder.glob("figures/*.png"))) >= 4
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert result.record["inputs"]["net.graphml"] in page.inner_text(".inputs")
    assert tomllib.loads(page.inner_text("pre")) == result.record["scenario"]
    assert {"=1+1>$x^$", f"{NAMES[0]}>{NAMES[3]}"} <= set(page.locator("td").all_text_contents())

    first = page.locator(".terms").first.locator("dt").all_text_contents()
    assert {"pca", "add-more-if-bigger", "chaff", "alarm rate"} <= set(first)
    lines = page.locator(".terms div").all_text_contents()
    assert len(set(lines)) == len(lines) and not [line for line in lines if "scenario key" in line]
    assert {*result.summary, *result.evasion} <= set(page.locator(".terms dt").all_text_contents())


def test_tables_are_found_sorted_filtered_and_downloaded(result, page):
    assert page.evaluate("[...document.querySelectorAll('nav a')].every(link => document.querySelector(link.hash))")
    short = page.locator("#table-short table")
    column = short.locator("th").all_text_contents().index("volume") + 1
    for expected in ([0, 0.02, 0.1, 2, 10], [10, 2, 0.1, 0.02, 0]):
        short.get_by_role("button", name="volume").click()
        assert [float(cell) for cell in short.locator(f"td:nth-child({column})").all_inner_texts()] == expected

    page.locator("nav").get_by_text("Cost of evasion").click()
    costs = page.locator("#table-evasion")
    costs.get_by_role("searchbox").fill("=1+1>")
    assert costs.locator("tbody tr:visible").count() == 5 and costs.locator("output").inner_text() == "5 of 25 rows"
    with page.expect_download() as download:
        costs.get_by_text("Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "@"))]
    expected = dict(zip(result.evasion["flow"], result.evasion["volume"], strict=True))
    assert {row["flow"].removeprefix("'"): float(row["volume"]) for row in rows} == expected


def test_on_a_phone_lettering_can_be_read_and_rows_keep_their_names(page):
    page.set_viewport_size({"width": 375, "height": 800})
    page.evaluate(OPEN_ALL)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    scale = page.evaluate("Math.min(...[...document.images].map(image => image.width / image.naturalWidth))")
    assert 7 / 72 * DPI * scale > 9.5  # The smallest lettering, of 7 points, in pixels.

    box = page.locator("#table-summary .scroll")
    box.scroll_into_view_if_needed()
    name = box.locator("tbody tr").first.bounding_box() | {"width": 130}
    before = page.screenshot(clip=name)
    assert box.evaluate("box => { box.scrollLeft = 1e4; return box.scrollLeft }") > 500
    assert page.screenshot(clip=name) == before
    shown = box.locator("tbody tr").first.evaluate("row => getComputedStyle(row, '::before').content")
    assert shown == '"pca, volume 0.02"'


def test_printed_on_a4_tables_keep_every_column(result, page, tmp_path):
    page.set_viewport_size({"width": round(180 / 25.4 * 96), "height": 1000})  # A4 within its margins.
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert set(page.locator("#table-summary th:visible").all_text_contents()) >= set(result.summary.loc[:, "fnr":])
    assert page.locator("#table-summary table:visible").count() > 1
    page.evaluate("dispatchEvent(new Event('afterprint'))")

    page.pdf(path=tmp_path / "printed.pdf", prefer_css_page_size=True)
    if shutil.which("pdftotext"):
        text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "printed.pdf", "-"], text=True)
        rows = " ".join(
            re.findall(r"^ *pca +10\.00 .*", text.partition("In every row: scheme")[2], re.MULTILINE)
        ).split()
        for name, value in result.summary.iloc[-1]["fnr":].drop("n").items():
            rows.remove(f"{value:.{1 if name.endswith('_mbps') else 3}f}")


def test_names_stay_text_in_the_runs_tables(result):
    for file in result.folder.glob("*.csv"):
        with file.open(newline="") as opened:
            assert not [cell for row in csv.reader(opened) for cell in row if cell.startswith(("=", "+", "@"))]
    assert netanom.load(result.folder).nodes["node"].tolist() == NAMES
