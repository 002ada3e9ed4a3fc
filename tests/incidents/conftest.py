import networkx as nx
import numpy as np
import pandas as pd
import pytest

from netanom.api.loading import load_network


class Small:
    """Six nodes in a ring with a chord, and traffic with a daily cycle, noise and now and then a burst."""

    graph = nx.Graph(["AB", "BC", "CD", "DE", "EF", "FA", "BE"])
    routing = load_network(graph)

    def flows(self, days, bin="1h", seed=0, bursts=0.0):
        rng = np.random.default_rng(seed)
        times = pd.date_range("2024-05-01", periods=pd.Timedelta(days=days) // pd.Timedelta(bin), freq=bin, name="time")
        cycle = 1 + 0.3 * np.sin(2 * np.pi * times.hour.to_numpy() / 24)[:, None]
        values = rng.uniform(10, 30, 36) * cycle + rng.normal(0, 0.7, (len(times), 36))
        values += (rng.random(values.shape) < bursts / 36) * rng.exponential(60, values.shape)
        return pd.DataFrame(values, times, list(self.routing.flows))

    def links(self, flows, routing=None):
        routing = routing or self.routing
        return pd.DataFrame(flows.to_numpy() @ routing.matrix.T, flows.index, list(routing.links))


@pytest.fixture(scope="session")
def small():
    return Small()
