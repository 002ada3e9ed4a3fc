import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.network.routing import route

WEEK = 168
AT = 3 * WEEK + 30
SIZED = {"detector.min_size": 100}
both = pytest.mark.parametrize("measured", ["links", "flows"])


@pytest.fixture
def find(small):
    def call(flows, measured="links", **options):
        table = small.links(flows) if measured == "links" else flows
        return netanom.detect(table, small.graph, unit="Mbit/s", **options).incidents

    return call


def add(flows, flow, start, stop, size):
    flows.iloc[start:stop, flows.columns.get_loc(flow)] += size


def rows(incidents, *more):
    return sorted(map(tuple, incidents[["kind", "target", "start_bin", "end_bin", *more]].to_numpy().tolist()))


@pytest.mark.parametrize("detector", ["flow-guard", "flow-match", "link-jump", "pca", "ewma", "link-limit"])
def test_a_flood_is_one_incident_for_as_long_as_it_lasts_whatever_the_detector(small, find, detector):
    flows = small.flows(25)
    add(flows, "A>D", AT, AT + 20, 1000)
    found = find(flows, detector=detector)
    large = found[found["peak_mbps"] > 100]
    assert rows(large, "open") == [("flood", "A>D", AT, AT + 19, False)]
    np.testing.assert_allclose(large[["peak_mbps", "mean_mbps"]], 1000, rtol=0.02)
    assert not found["start_bin"].between(AT + 20, AT + 21).any()


@both
def test_a_flood_hides_no_smaller_one_and_none_under_min_size_is_reported(small, find, measured):
    flows = small.flows(25)
    add(flows, "A>D", AT, None, 5000)
    add(flows, "F>E", AT + 10, AT + 15, 200)
    add(flows, "C>B", AT + 20, AT + 25, 60)
    found = find(flows, measured, overrides=SIZED)
    assert rows(found, "open") == [
        ("flood", "A>D", AT, len(flows) - 1, True),
        ("flood", "F>E", AT + 10, AT + 14, False),
    ]


@both
@pytest.mark.parametrize("shares", [[200] * 5, [400, 300, 150, 100, 50], [350, 350, 300, 0, 0]])
def test_a_flood_from_many_sources_is_put_down_to_its_victim_in_full(small, find, measured, shares):
    flows = small.flows(25)
    for source, share in zip("ABCEF", shares, strict=True):
        add(flows, f"{source}>D", AT, AT + 5, share)
    found = find(flows, measured, overrides=SIZED)
    assert rows(found) == [("flood", "all>D", AT, AT + 4)]
    assert found["peak_mbps"].item() == pytest.approx(1000, rel=0.05)


def test_a_slow_climb_and_a_flood_that_begins_in_a_gap_and_spans_another_are_one_incident_each(small, find):
    flows = small.flows(26)
    add(flows, "B>F", AT, AT + 24, np.linspace(0, 1000, 24))
    add(flows, "E>A", AT + 40, AT + 60, 1000)
    flows.iloc[np.r_[AT + 38 : AT + 43, AT + 48 : AT + 55]] = np.nan
    found = find(flows, overrides=SIZED)
    assert found[["target", "end_bin"]].to_numpy().tolist() == [["B>F", AT + 23], ["E>A", AT + 59]]
    np.testing.assert_allclose(found["peak_mbps"], 1000, rtol=0.02)


@both
def test_a_dark_node_is_an_outage_and_a_flood_meanwhile_is_still_named(small, find, measured):
    flows = small.flows(25)
    own = [flow for flow in flows if "C" in flow]
    lost = small.links(flows)[["*>C", "C>*"]].iloc[AT : AT + 10].sum(axis=1).mean()
    flows.loc[flows.index[AT : AT + 10], own] = 0
    add(flows, "A>E", AT + 4, AT + 7, 1000)
    found = find(flows, measured, overrides=SIZED)
    assert rows(found) == [("flood", "A>E", AT + 4, AT + 6), ("outage", "C", AT, AT + 9)]
    np.testing.assert_allclose(found["mean_mbps"], [lost, 1000], rtol=0.1)


def test_a_cut_link_is_one_reroute_and_a_flood_on_the_detour_is_still_named(small):
    flows = small.flows(25)
    add(flows, "B>E", AT + 4, AT + 7, 1000)
    links = small.links(flows)
    links.iloc[AT : AT + 10] = small.links(flows, route(small.routing.graph, {("B", "E"), ("E", "B")})).iloc[
        AT : AT + 10
    ]
    found = netanom.detect(links, small.graph, unit="Mbit/s", overrides=SIZED).incidents
    assert rows(found.replace("E>B", "B>E")) == [("flood", "B>E", AT + 4, AT + 6), ("reroute", "B>E", AT, AT + 9)]


@both
def test_a_node_that_receives_nothing_is_an_outage_and_a_flood_from_it_is_still_named(small, find, measured):
    flows = small.flows(25)
    flows.loc[flows.index[AT : AT + 10], [flow for flow in flows if flow.endswith("C")]] = 0
    add(flows, "C>F", AT + 4, AT + 7, 1000)
    found = find(flows, measured, overrides=SIZED)
    assert rows(found) == [("flood", "C>F", AT + 4, AT + 6), ("outage", "C", AT, AT + 9)]


def test_an_outage_is_sized_by_the_hour_before_it(small):
    series = small.flows(25).iloc[:, :2].set_axis(["core", "lab"], axis=1)
    series.loc[series.index[AT - 5 :], "lab"] *= 0.6
    lost = series["lab"].iloc[AT : AT + 4].max()
    series.loc[series.index[AT : AT + 4], "lab"] = 0
    found = netanom.detect(series, unit="Mbit/s").incidents
    assert found["peak_mbps"].item() == pytest.approx(lost, rel=0.1)


def test_a_link_that_is_often_next_to_idle_does_not_fall_silent(small):
    series = small.flows(25).iloc[:, :2].set_axis(["core", "backup"], axis=1)
    series["backup"] *= np.where(series.index.hour < 8, 0.005, 1)
    series.loc[series.index[AT - 5 : AT - 1], "backup"] = 0
    assert netanom.detect(series, unit="Mbit/s", overrides=SIZED).incidents.empty


def test_a_busy_flow_that_stops_is_an_outage(small, find):
    flows = small.flows(25)
    add(flows, "A>D", 0, None, 600)
    flows.loc[flows.index[AT : AT + 4], "A>D"] = 0
    assert rows(find(flows, overrides=SIZED)) == [("outage", "A>D", AT, AT + 3)]


@pytest.mark.parametrize("day", [7.5, 21, 24.4])
@pytest.mark.parametrize("options", [{"overrides": SIZED}, {}, {"detector": "flow-match"}])
def test_a_lasting_change_is_reported_once_and_then_learnt(small, find, day, options):
    flows, start = small.flows(63), int(24 * day)
    add(flows, "A>D", start, None, 500)
    add(flows, "A>D", 1400, 1403, 800)
    found = find(flows, **options)
    found = found[found["peak_mbps"] > 50]
    assert found[["target", "start_bin", "open"]].to_numpy().tolist() == [["A>D", start, False], ["A>D", 1400, False]]
    assert WEEK <= found["end_bin"].iloc[0] + 1 - start < 2 * WEEK
    np.testing.assert_allclose(found["mean_mbps"], [500, 800], rtol=0.05)


def test_given_flows_name_what_the_links_cannot_tell_apart():
    rng = np.random.default_rng(0)
    names = [f"{a}>{b}" for a in "ABCDE" for b in "ABCDE"]
    flows = pd.DataFrame(rng.normal(20, 0.3, (48, 25)), columns=names).assign(**{"A>E": 0.0})
    flows.loc[30, ["A>D", "B>E"]] += 200  # On the links, that is A>E and B>D.
    found = netanom.detect(flows, nx.path_graph("ABCDE"), unit="Mbit/s", bin="6h")
    assert rows(found.incidents) == [("flood", "A>D", 30, 30), ("flood", "B>E", 30, 30)]
    assert found.alarms["flow"].item() in ("A>D", "B>E")


def test_named_series_without_a_topology_are_each_watched_by_themselves(small):
    series = small.flows(25).iloc[:, :4].set_axis(["core", "uplink", "branch", "lab"], axis=1) * [500, 50, 0.5, 1]
    add(series, "core", AT, AT + 9, 30_000)
    add(series, "branch", AT + 3, AT + 5, 40)
    series.loc[series.index[AT + 20 : AT + 22], "lab"] = 0
    found = netanom.detect(series, unit="Mbit/s").incidents
    expected = [("flood", "branch", AT + 3, AT + 4), ("flood", "core", AT, AT + 8), ("outage", "lab", AT + 20, AT + 21)]
    assert rows(found) == expected


@pytest.mark.parametrize("detector", ["flow-guard", "flow-match", "pca"])
def test_per_day_sets_the_threshold_for_that_many_incidents(small, detector):
    links, floors = small.links(small.flows(35, "15min", bursts=0.15)), []
    for budget in 1, 4:
        found = netanom.detect(links, small.graph, unit="Mbit/s", detector=detector, per_day=budget)
        assert budget / 1.3 < (found.incidents["start_bin"] >= 7 * 96).sum() / 28 < 1.3 * budget
        floors.append(found.floor_mbps)
    assert floors[0] > 1.3 * floors[1]


def test_a_run_of_floods_cannot_use_up_the_default_budget(small, find):
    flows = small.flows(25)
    for start in range(2 * WEEK, AT, 4):
        add(flows, "A>D", start, start + 1, 20_000 + start)
    add(flows, "C>F", AT + 5, AT + 7, 1000)
    assert ("flood", "C>F", AT + 5, AT + 6) in rows(find(flows))


def test_one_day_is_enough_and_its_cost_is_stated(small):
    flows, said = small.flows(1, "5min"), []
    add(flows, "A>D", 100, 124, 1000)
    found = netanom.detect(small.links(flows), small.graph, unit="Mbit/s", say=said.append)
    assert ("flood", "A>D", 100, 123) in rows(found.incidents)
    assert "24 hours, and 21 days are wanted" in said[-1] and said[-1] in found.notes
    assert not netanom.detect(small.flows(21), small.graph, unit="Mbit/s").notes


def test_on_a_large_network_a_huge_flood_does_not_crowd_out_a_small_one():
    graph, rng = nx.connected_watts_strogatz_graph(45, 4, 0.2, seed=0), np.random.default_rng(0)
    routing = netanom.load_network(graph)
    flows = rng.normal(5, 0.3, (200, 45 * 45))
    flows[180:184, [routing.flow_index["3>27"], routing.flow_index["40>11"]]] += [50_000, 400]
    found = netanom.detect(flows @ routing.matrix.T, graph, unit="Mbit/s", bin="1h", overrides=SIZED)
    assert rows(found.incidents) == [("flood", "3>27", 180, 183), ("flood", "40>11", 180, 183)]
