from datetime import datetime

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.api.generate import generate
from netanom.api.loading import load_network, load_traffic, synthetic_traffic
from netanom.core.errors import InputError


def test_flows_give_loads_and_times_of_day():
    network = load_network(nx.path_graph("ABC"))
    times = pd.date_range("2024-03-04 06:00+01:00", periods=4, freq="15min", name="time")
    flows = pd.DataFrame(0.0, times, network.flows).assign(**{"A>C": [1000, 3000, 2000, 4000]})
    traffic = load_traffic(flows, network, unit="kbit/s")
    assert traffic.to_frame()["B>C"].to_dict() == dict(zip(times, [1, 3, 2, 4], strict=True))
    assert traffic.flows.shape == (4, 9) and traffic.routing is network
    assert traffic[2:].start == times[2] and (traffic[2:].times % 86400).tolist() == [6.5 * 3600, 6.75 * 3600]


def test_link_loads_cut_the_routing_down():
    table = pd.DataFrame({"time": ["2024-05-01 00:00", "2024-05-01 00:05"], "chinng>iplsng": [5, 2]})
    traffic = load_traffic(table, "abilene", unit="Mbit/s")
    assert traffic.flows is None and traffic.routing.links == ("CHINng>IPLSng",)
    assert traffic.start == datetime(2024, 5, 1)


def test_synthetic_weeks_are_those_that_generate_draws():
    traffic = synthetic_traffic("abilene", 2, seed=3, bin="1h")
    assert np.array_equal(traffic.flows, generate("abilene", 2, seed=3, bin="1h"))
    assert np.allclose(traffic.week(1).loads, traffic.flows[168:] @ traffic.routing.matrix.T)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: load_traffic(None, "abilene"), "no traffic"),
        (lambda: load_traffic("a.csv", "abilene", conters=True), 'Did you mean "counters"'),
        (lambda: synthetic_traffic(weeks=0), "weeks from 1"),
        (lambda: synthetic_traffic(weeks=1, bin="1h").week(1), "weeks 0 to 0"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda traffic: traffic.week(0.5), "index"),
        (lambda traffic: netanom.make_chaff("random", traffic[:0], "all>LOSAng"), "no bins"),
        (lambda traffic: netanom.add_traffic(traffic[:0], "all>LOSAng", 1), "no bins"),
        (lambda traffic: netanom.save_traffic(traffic[:0], "empty.csv"), "no bins"),
        (lambda traffic: netanom.inspect(overrides={"traffic": 3}), "must be a table"),
        (lambda traffic: netanom.detect(traffic.loads, overrides={3: 3}), "3 is not a key"),
    ],
)
def test_a_slip_in_a_notebook_gets_a_message(call, message):
    with pytest.raises(InputError, match=message):
        call(netanom.synthetic_traffic(weeks=1, bin="6h"))


def test_a_tilde_before_no_users_name_is_part_of_the_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~old").mkdir()
    (tmp_path / "~old/links.csv").write_text("source,target\nA,B\n")
    (tmp_path / "~old/loads.csv").write_text("A>B\n5\n2\n")
    traffic = load_traffic("~old/loads.csv", "~old/links.csv", unit="Mbit/s", bin="5min")
    assert traffic.to_frame()["A>B"].tolist() == [5, 2]
