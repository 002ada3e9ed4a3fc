import networkx as nx
import numpy as np
import pandas as pd
import pytest

from netanom.ingest.options import TrafficOptions
from netanom.ingest.reading import read_traffic
from netanom.network.routing import route


@pytest.fixture(scope="session")
def line():
    """Four nodes in a row: 16 flows and 14 links."""
    return route(nx.path_graph(["ATLA-M5", "Zürich", "new_york", "D"]).to_directed())


@pytest.fixture
def flows(line):
    """Six hours of flows across midnight, in Mbit/s."""
    values = np.random.default_rng(0).uniform(10, 90, (72, 16)).round(4)
    times = pd.date_range("2024-03-01 21:00", periods=72, freq="5min", name="time")
    return pd.DataFrame(values, times, list(line.flows))


@pytest.fixture
def read(line, tmp_path, monkeypatch):
    """Reads traffic on `line`, in an empty folder. Text with line breaks is first saved as t.csv."""
    monkeypatch.chdir(tmp_path)

    def call(files, routing=line, **options):
        if isinstance(files, str) and "\n" in files:
            (tmp_path / "t.csv").write_text(files, encoding="utf-8")
            files = "t.csv"
        options = TrafficOptions(files=files, **{"unit": "Mbit/s", **options})
        return read_traffic(options, routing)

    return call
