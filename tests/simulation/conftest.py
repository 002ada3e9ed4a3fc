"""A ring of five nodes with two-hour bins, and detectors of each kind that are written as a user would."""

from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest

from netanom.network.routing import route

WEEK = 84


class Level:
    """Reads one bin, and the time of day."""

    def fit(self, loads, routing, times):
        self.usual_ = np.array([loads[times % 86400 // 43200 == half].mean(axis=0) for half in (0, 1)])
        self.threshold_ = np.quantile(self.score(loads, times), 0.9)

    def score(self, loads, times):
        return (loads - self.usual_[(times % 86400 // 43200).astype(int)]).max(axis=1)


class Windowed:
    """Each link's load less its mean over the two bins before."""

    memory = 2

    def fit(self, loads, routing):
        self.threshold_ = 0.2 * np.nanmean(loads)

    def score(self, loads):
        padded = np.r_[loads[:1], loads[:1], loads]
        return np.nan_to_num(loads - (padded[:-2] + padded[1:-1]) / 2).max(axis=1)


class Online:
    """The same, but it keeps those two bins itself."""

    online = True

    def fit(self, loads, routing):
        self.threshold_, self.last_ = 0.2 * loads.mean(), loads[-2:]

    def score(self, loads):
        padded = np.r_[self.last_, loads]
        self.last_ = padded[-2:]
        return (loads - (padded[:-2] + padded[1:-1]) / 2).max(axis=1)


@pytest.fixture(scope="session")
def ring():
    graph = nx.cycle_graph("ABCDE").to_directed()

    def flows(seed, weeks):
        rng = np.random.default_rng(seed)
        cycle = 1 + 0.2 * np.sin(2 * np.pi * np.arange(weeks * WEEK)[:, None] / 12 + rng.uniform(0, 1, 25))
        return rng.uniform(20, 60, 25) * cycle * rng.lognormal(0, 0.1, cycle.shape)

    def scenario(values, **tables):
        base = {"network": {"topology": graph}, "traffic": {"files": [values], "unit": "Mbit/s", "bin": "2h"}}
        return base | {name: base.get(name, {}) | table for name, table in tables.items()}

    detectors = {"level": Level, "windowed": Windowed, "online": Online}
    return SimpleNamespace(
        graph=graph, routing=route(graph), week=WEEK, flows=flows, scenario=scenario, detectors=detectors
    )
