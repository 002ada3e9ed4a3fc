import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from netanom.api.inspect import draft_columns
from netanom.api.loading import load_network

GRAPH = nx.cycle_graph(["Basel", "Genf", "Chur", "Sion"])
NETWORK = load_network(GRAPH)
TIMES = pd.date_range("2024-03-04", periods=12, freq="5min", name="time")
FLOWS = np.random.default_rng(1).uniform(0.9, 1.1, (12, 16)) * np.random.default_rng(0).lognormal(3, 1.5, 16)
LOADS = dict(zip(NETWORK.links, (FLOWS @ NETWORK.matrix.T).T, strict=True))


def draft(columns):
    return draft_columns(pd.DataFrame(columns, TIMES), topology=GRAPH).set_index("column")


@pytest.mark.parametrize(
    ("heading", "name"),
    [
        ('ifHCInOctets{ifAlias="CORE: to genf-r1", ifName="et-0/0/1", instance="basel-r1:161"}', "Genf>Basel"),
        ('ifHCOutOctets{ifAlias="in-band, high speed: genf-r1", instance="basel-r1"}', "Basel>Genf"),
        ('{__name__="ifHCOutOctets", ifAlias="genf <> basel", instance="basel-r1", job="chur"}', "Basel>Genf"),
        ("interface.ifHCInOctets {ifAlias: genf-r1, agent_host: basel-r1}", "Genf>Basel"),
        ('ifHCInOctets{ifAlias="CUST: Acme", instance="basel-r1"}', "*>Basel"),
        ("CORE: to genf-r1 et-0/0/1 basel-r1 ifHCInOctets", "Genf>Basel"),
        ("basel-r1 to genf-r1 in", "Genf>Basel"),
        ('ifHCInOctets{ifAlias="to genf-r1", instance="192.0.2.1"}', "?"),
        ('ifHCInOctets{ifAlias="genf to basel", instance="192.0.2.1"}', "?"),
        ('{ifAlias="out to genf-r1", instance="basel-r1"}', "?"),
        ('node_network_receive_bytes_total{device="to-genf", instance="basel-r1:9100"}', "Genf>Basel"),
        ('ifInErrors{ifAlias="to genf-r1", instance="basel-r1"}', "drop"),
    ],
)
def test_direction_comes_from_the_metric_and_the_router_from_its_label(heading, name):
    assert draft({heading: LOADS["Genf>Basel"]})["name"].tolist() == [name]


def interfaces():
    """Each router's counters in both directions, by (router, far end, direction)."""
    ports = [(a, b) for a in GRAPH for b in [*GRAPH[a], "*"]]
    return {(a, b, way): LOADS[f"{a}>{b}" if way == "out" else f"{b}>{a}"] for a, b in ports for way in ("in", "out")}


def headed(ports):
    return {f"{a} {'customers' if b == '*' else b} {way}": loads for (a, b, way), loads in ports.items()}


@pytest.mark.parametrize("counted", [False, True])
def test_loads_that_do_not_balance_cast_doubt_on_the_links_at_fault(counted):
    def names(ports):
        return draft({name: 300 * np.cumsum(x).round() if counted else x for name, x in headed(ports).items()})

    ports = {key: loads for key, loads in interfaces().items() if key[2] == "out" or key[1] == "*"}
    assert sorted(names(ports)["name"]) == sorted(NETWORK.links)
    ports["Chur", "Genf", "out"], ports["Genf", "Chur", "out"] = LOADS["Genf>Chur"], LOADS["Chur>Genf"]
    found = names(ports)
    assert found.loc["Chur Genf out", "name"] == "?" and "leave" in found.loc["Chur Genf out", "note"]
    assert found.loc["Chur Sion out", "name"] == "Chur>Sion"


def test_the_two_ends_of_a_link_must_agree():
    ports = interfaces()
    assert "?" not in set(draft(headed(ports))["name"])
    ports["Genf", "Basel", "in"] = 2 * LOADS["Basel>Genf"]
    assert [column for column, note in draft(headed(ports))["note"].items() if "OTHER" in note] == ["Genf Basel in"]


def test_pairs_of_unknown_ends_get_a_row_for_each_end():
    ends = ["192.0.2.1", "genf-r1", "Chur"]
    found = draft({f"{a}>{b}": LOADS["*>Genf"] for a in ends for b in ends})
    assert found["name"].to_dict() == {"192.0.2.1": "?", "genf-r1": "Genf"}


def test_a_volume_is_not_added_to_its_speed():
    found = draft({f"Basel to Genf Tx {measure}": LOADS["Basel>Genf"] for measure in ("Volume", "Speed")})
    assert found["name"].tolist() == ["drop", "Basel>Genf"]


def test_a_saved_rate_has_a_direction_only_with_its_query(tmp_path):
    result = [
        {
            "metric": {"instance": f"{a}-r1", "ifAlias": f"to {b}-r1", "job": "snmp"},
            "values": [[time.timestamp(), str(load)] for time, load in zip(TIMES, LOADS[f"{b}>{a}"], strict=True)],
        }
        for a, b in [("Basel", "Genf"), ("Genf", "Basel")]
    ]
    (tmp_path / "reply.json").write_text(json.dumps({"data": {"resultType": "matrix", "result": result}}))
    found = draft_columns(tmp_path / "reply.json", topology=GRAPH)
    assert set(found["name"]) == {"?"} and "if it is sent" in found["note"][0]
    found = draft_columns(tmp_path / "reply.json", topology=GRAPH, overrides={"traffic.query": "rate(ifInOctets[5m])"})
    assert dict(zip(found["column"], found["name"], strict=True))["Basel-r1 to Genf-r1"] == "Genf>Basel"
