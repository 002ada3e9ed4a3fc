"""One planted event for each rule that names an incident."""

import numpy as np
import pytest

import netanom
from netanom.network.routing import route

AT = 3 * 168 + 30
both = pytest.mark.parametrize("measured", ["links", "flows"])


@pytest.fixture
def find(small):
    def call(flows, measured="links", **options):
        table = small.links(flows) if measured == "links" else flows
        return netanom.detect(table, small.graph, unit="Mbit/s", **options).incidents

    return call


def add(flows, flow, start, stop, size):
    flows.iloc[start:stop, flows.columns.get_loc(flow)] += size


def large(incidents, least=60):
    rows = incidents[incidents["peak_mbps"] > least]
    return sorted(map(tuple, rows[["kind", "target", "start_bin", "end_bin"]].to_numpy().tolist()))


@both
def test_a_flood_on_one_path_is_named_by_its_flow(small, find, measured):
    flows = small.flows(25)
    add(flows, "A>D", AT, AT + 5, 1000)
    found = find(flows, measured)
    assert large(found) == [("flood", "A>D", AT, AT + 4)]
    assert found["peak_mbps"].max() == pytest.approx(1000, rel=0.03)


@both
@pytest.mark.parametrize("shares", [[200] * 5, [400, 300, 150, 100, 50], [350, 350, 300, 0, 0]])
def test_a_flood_from_many_sources_is_named_by_its_victim(small, find, measured, shares):
    flows = small.flows(25)
    for source, share in zip("ABCEF", shares, strict=True):
        add(flows, f"{source}>D", AT, AT + 5, share)
    found = find(flows, measured)
    assert large(found) == [("flood", "all>D", AT, AT + 4)]
    assert found["peak_mbps"].max() == pytest.approx(1000, rel=0.05)


@both
def test_a_flood_to_many_destinations_is_named_by_its_source(small, find, measured):
    flows = small.flows(25)
    for destination in "ABDEF":
        add(flows, f"C>{destination}", AT, AT + 5, 200)
    found = find(flows, measured)
    assert large(found) == [("flood", "C>all", AT, AT + 4)]
    assert found["peak_mbps"].max() == pytest.approx(1000, rel=0.05)


@both
def test_a_dark_node_is_one_outage_and_a_flood_meanwhile_is_still_named(small, find, measured):
    flows = small.flows(25)
    lost = small.links(flows)[["*>C", "C>*"]].iloc[AT : AT + 10].sum(axis=1).mean()
    flows.loc[flows.index[AT : AT + 10], [flow for flow in flows if "C" in flow]] = 0
    add(flows, "A>E", AT + 4, AT + 7, 1000)
    found = find(flows, measured)
    assert large(found) == [("flood", "A>E", AT + 4, AT + 6), ("outage", "C", AT, AT + 9)]
    assert found.query("target == 'C'")["mean_mbps"].item() == pytest.approx(lost, rel=0.1)


def test_a_cut_link_is_one_reroute_and_a_flood_on_the_detour_is_still_named(small):
    flows = small.flows(25)
    add(flows, "B>E", AT + 4, AT + 7, 1000)
    links = small.links(flows)
    detour = route(small.routing.graph, {("B", "E"), ("E", "B")})
    links.iloc[AT : AT + 10] = small.links(flows, detour).iloc[AT : AT + 10]
    found = netanom.detect(links, small.graph, unit="Mbit/s").incidents
    assert large(found.replace("E>B", "B>E")) == [("flood", "B>E", AT + 4, AT + 6), ("reroute", "B>E", AT, AT + 9)]


def test_a_busy_flow_that_stops_is_an_outage_of_that_flow(small, find):
    flows = small.flows(25)
    add(flows, "A>D", 0, None, 600)
    flows.loc[flows.index[AT : AT + 4], "A>D"] = 0
    found = find(flows)
    assert large(found) == [("outage", "A>D", AT, AT + 3)]
    np.testing.assert_allclose(found["mean_mbps"].max(), 620, rtol=0.05)
