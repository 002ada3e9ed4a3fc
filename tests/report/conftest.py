import os
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import netanom
from netanom.report import charts, contents
from netanom.report.style import house_style

SMALL = {"attack.flows": 6, "anomaly.size": 213.33, "traffic.bin": "30min"}


@pytest.fixture
def stored(tmp_path):
    """Copies a run folder of the first format."""

    def copy(kind, name=None):
        return shutil.copytree(Path(__file__).parents[1] / "stored/format-1" / kind, tmp_path / (name or kind))

    return copy


@pytest.fixture(scope="session")
def run():
    """Runs a small network scenario. Two underscores in a keyword stand for the dot of a key."""

    def small_run(**overrides):
        return netanom.run({}, SMALL | {key.replace("__", "."): value for key, value in overrides.items()}, jobs=1)

    return small_run


@pytest.fixture(scope="session")
def sweep(run):
    """A run with more settings than a report's table holds."""
    return run(
        attack__scheme=["add-more-if-bigger", "burst", "constant"],
        attack__volume=[0.01, 0.03, 0.1, 0.5],
        detector__name=["pca", "link-limit"],
        anomaly__size=[40, 213.33],
        anomaly__normal_below=100,
    )


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="session")
def drawn():
    """Draws one figure of a result's report, by the name of its file."""

    def draw(result, name):
        (chart,) = [chart for chart in contents.figures(result) if chart.name == name]
        with house_style():
            return charts.draw(chart, chart.panels, columns=2, width=7)

    return draw


@pytest.fixture(scope="session")
def program():
    """Finds a program on the path. Without it the test is skipped, or fails where the tools are required."""

    def find(*names):
        for name in names:
            if shutil.which(name):
                return shutil.which(name)
        stop = pytest.fail if os.environ.get("NETANOM_REQUIRE_TOOLS") else pytest.skip
        return stop(f"{names[0]} is not on PATH")

    return find


@pytest.fixture(scope="session")
def texts_of():
    """Returns the text of each element of a page that has this tag and class, and no elements inside."""

    def texts(page, tag, kind=None):
        found = []

        class Reader(HTMLParser):
            inside = False

            def handle_starttag(self, name, attributes):
                self.inside = name == tag and dict(attributes).get("class") == kind

            def handle_data(self, text):
                if self.inside:
                    found.append(text)
                self.inside = False

        Reader().feed(page.read_text(encoding="utf-8"))
        return found

    return texts
