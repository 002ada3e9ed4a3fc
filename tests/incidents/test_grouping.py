"""Which changes are one incident, how long it lasts, and that nothing hides a large flood."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netanom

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


@pytest.mark.parametrize("detector", ["flow-guard", "flow-match", "pca", "ewma", "link-limit"])
def test_a_flood_is_one_incident_for_as_long_as_it_lasts_whatever_the_detector(small, find, detector):
    flows = small.flows(25)
    add(flows, "A>D", AT, AT + 20, 1000)
    found = find(flows, detector=detector)
    large = found[found["peak_mbps"] > 100]
    assert rows(large, "open") == [("flood", "A>D", AT, AT + 19, False)]
    np.testing.assert_allclose(large[["peak_mbps", "mean_mbps"]], 1000, rtol=0.02)
    path = small.routing.directions([small.routing.flow_index["A>D"]])[0]
    assert set(large["series"].item().split("; ")) == set(np.array(small.routing.links)[path > 0])


@both
@pytest.mark.parametrize("smaller", ["F>E", "A>C"])
def test_a_flood_hides_no_smaller_one_and_none_under_min_size_is_reported(small, find, measured, smaller):
    flows = small.flows(25)
    add(flows, "A>D", AT, None, 5000)
    add(flows, smaller, AT + 10, AT + 15, 200)
    add(flows, "C>B", AT + 20, AT + 25, 60)
    assert rows(find(flows, measured, overrides=SIZED), "open") == sorted(
        [("flood", "A>D", AT, len(flows) - 1, True), ("flood", smaller, AT + 10, AT + 14, False)]
    )


def test_a_slow_climb_and_a_flood_that_spans_a_short_gap_are_one_incident_each(small, find):
    flows = small.flows(9, "10min")
    start = 8 * 144
    add(flows, "B>F", start - 100, start, np.linspace(0, 3000, 100))
    add(flows, "E>A", start + 40, start + 60, 1000)
    flows.iloc[start + 48 : start + 53] = np.nan
    found = find(flows, overrides=SIZED)
    assert found[["target", "end_bin"]].to_numpy().tolist() == [["B>F", start - 1], ["E>A", start + 59]]
    np.testing.assert_allclose(found["peak_mbps"], [3000, 1000], rtol=0.02)


@pytest.mark.parametrize(("pause", "count"), [(2, 1), (3, 2)])
def test_half_an_hour_without_a_sign_closes_an_incident(small, find, pause, count):
    flows = small.flows(8, "10min")
    add(flows, "A>D", 1100, 1103, 1000)
    add(flows, "A>D", 1103 + pause, 1110, 1000)
    assert len(find(flows)) == count


@both
def test_a_node_that_receives_nothing_is_an_outage_and_a_flood_from_it_is_still_named(small, find, measured):
    flows = small.flows(25)
    flows.loc[flows.index[AT : AT + 10], [flow for flow in flows if flow.endswith("C")]] = 0
    add(flows, "C>F", AT + 4, AT + 7, 1000)
    assert rows(find(flows, measured)) == [("flood", "C>F", AT + 4, AT + 6), ("outage", "C", AT, AT + 9)]


def congested(routing, offered, link, capacity):
    """Link loads where one link drops the same share of every flow that crosses it. Paths must be single."""
    paths = routing.matrix.toarray()
    crossing = paths[routing.link_index[link]] > 0
    passed = np.minimum(1, capacity / offered[:, crossing].sum(axis=1))
    order = "*ABCDE"
    behind = [order.index(name[0]) >= order.index(link[0]) and name[0] != "*" for name in routing.links]
    lost = (offered * crossing * (1 - passed[:, None])) @ paths.T
    return pd.DataFrame(offered @ paths.T - lost * behind, columns=routing.links)


@pytest.mark.parametrize(
    ("sources", "link", "stated", "target", "full"),
    [
        ("A", "B>C", True, "A>E", "B>C"),
        ("AB", "B>C", True, "all>E", "B>C"),
        ("ABC", "E>*", False, "all>E", ""),
        ("B", "E>*", False, "B>E", ""),
    ],
)
def test_a_flood_that_fills_a_link_or_a_port_is_one_incident(sources, link, stated, target, full):
    graph = nx.path_graph("ABCDE")
    if stated:
        graph.edges[link.split(">")]["capacity"] = 2500
    routing = netanom.load_network(graph)
    offered = np.random.default_rng(0).normal(100, 2, (600, 25))
    offered[550:560, [routing.flow_index[f"{source}>E"] for source in sources]] += 9000 / len(sources)
    found = netanom.detect(congested(routing, offered, link, 2500), graph, unit="Mbit/s", bin="1h").incidents
    assert rows(found, "full") == [("flood", target, 550, 559, full)]


def test_an_outage_elsewhere_is_not_taken_for_the_losses_of_a_full_link():
    graph = nx.path_graph("ABCDE")
    graph.edges["C", "D"]["capacity"] = 6000
    routing = netanom.load_network(graph)
    offered = np.random.default_rng(0).normal(100, 2, (600, 25))
    offered[:, routing.flow_index["B>A"]] += 2000
    offered[550:560, routing.flow_index["C>E"]] += 9000
    offered[552:557, routing.flow_index["B>A"]] -= 1900
    found = netanom.detect(congested(routing, offered, "C>D", 6000), graph, unit="Mbit/s", bin="1h").incidents
    assert rows(found) == [("flood", "C>E", 550, 559), ("outage", "B>A", 552, 556)]


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("link", ["A>B", "C>D"])
@pytest.mark.parametrize("mbps", [6000, 20_000, 100_000])
def test_a_flood_of_many_times_a_capacity_is_named_by_its_victim_and_sized_by_what_was_sent(stated, link, mbps):
    graph = nx.path_graph("ABCDE")
    if stated:
        graph.edges[link.split(">")]["capacity"] = 2000
    routing = netanom.load_network(graph)
    offered = np.random.default_rng(0).normal(50, 1, (600, 25))
    offered[550:560, routing.flow_index["A>E"]] += mbps
    found = netanom.detect(congested(routing, offered, link, 2000), graph, unit="Mbit/s", bin="1h").incidents
    floods = found[found["kind"] == "flood"]
    assert rows(floods) == [("flood", "A>E", 550, 559)]
    assert floods["peak_mbps"].item() == pytest.approx(mbps, rel=0.02)


def test_a_port_that_drops_only_a_third_of_a_flood_from_all_sides_names_the_victim():
    graph = nx.star_graph("EABCD")
    routing = netanom.load_network(graph)
    offered = np.random.default_rng(0).normal(50, 1, (600, 25))
    offered[550:560, [routing.flow_index[f"{source}>E"] for source in "ABCD"]] += 1000
    loads = pd.DataFrame(offered @ routing.matrix.T, columns=routing.links)
    loads["E>*"] = loads["E>*"].clip(upper=2700)
    assert rows(netanom.detect(loads, graph, unit="Mbit/s", bin="1h").incidents) == [("flood", "all>E", 550, 559)]


def test_a_storm_is_one_incident_though_the_ports_own_bursts_come_before_and_after_it():
    values = np.random.default_rng(0).normal(100, 2, (9 * 288, 12))
    values[2400:2406] += 200
    for port in range(6):
        values[[2397 - port // 2, 2408 + port // 3], port] += 35
    found = netanom.detect(pd.DataFrame(values).add_prefix("port"), unit="Mbit/s", bin="5min").incidents
    assert len(found["series"].item().split("; ")) == 12


@both
@pytest.mark.parametrize("bins", [1, 5])
def test_a_glitch_of_the_whole_network_is_one_incident_and_hides_no_flood(small, find, measured, bins):
    flows = small.flows(25)
    flows.iloc[AT : AT + bins] *= np.random.default_rng(0).uniform(20, 200, 36)
    add(flows, "A>D", AT + 10, AT + 12, 1000)
    found = find(flows, measured)
    assert found[["start_bin", "end_bin"]].to_numpy().tolist() == [[AT, AT + bins - 1], [AT + 10, AT + 11]]
    glitch, flood = found.itertuples()
    assert glitch.series.startswith(glitch.target) and len(glitch.series.split("; ")) > 20
    assert flood.target == "A>D"


def test_lasting_floods_that_began_apart_stay_apart_in_a_watch(small, tmp_path):
    flows = small.flows(35)
    targets = ["A>B", "B>C", "C>D", "D>E", "E>F", "F>A"]
    for place, flow in enumerate(targets):
        add(flows, flow, AT + 3 * place, None, 1000)
    for piece in flows[:-5], flows[-5:]:
        found = netanom.detect(piece, small.graph, unit="Mbit/s", state=tmp_path).incidents
    assert found.query("open")["target"].tolist() == targets


def test_routers_that_are_polled_at_their_own_offsets_make_no_more_incidents(small):
    flows = small.flows(9, "5min")
    add(flows, "A>D", 2300, 2312, 2000)
    add(flows, "F>C", 2400, 2401, 2000)
    totals = (small.links(flows) * 300e6 / 8).cumsum() + 1e13
    edges = 300.0 * np.arange(1, len(flows) + 1)
    polls = []
    for link in totals:
        times = edges[:-1] + 47 * "ABCDEF".index(link.strip("*>")[0]) + 20
        stamps = flows.index[0] + pd.to_timedelta(times, unit="s")
        octets = np.interp(times, edges, totals[link]).astype(np.int64)
        polls.append(pd.DataFrame({"time": stamps, "link": link, "octets": octets}))
    found = netanom.detect(pd.concat(polls), small.graph, unit="B", overrides={"traffic.counters": True})
    assert found.incidents[["kind", "target"]].to_numpy().tolist() == [["flood", "A>D"], ["flood", "F>C"]]


def test_a_flood_past_a_stale_capacity_is_reported_with_a_note(small):
    graph = small.graph.copy()
    graph.edges["A", "B"]["capacity"] = 1000
    flows = small.flows(25)
    add(flows, "A>B", AT, AT + 3, 4000)
    found = netanom.detect(small.links(flows), graph, unit="Mbit/s")
    assert rows(found.incidents, "full") == [("flood", "A>B", AT, AT + 2, "")]
    assert "past the stated capacity" in found.notes[0] and "A>B" in found.notes[0]


def test_a_lasting_flood_stays_open_until_it_is_said_to_be_usual(small):
    flows = small.flows(63)
    add(flows, "A>D", 3 * WEEK, None, 500)
    add(flows, "A>D", 1400, 1403, 800)
    found = netanom.detect(small.links(flows), small.graph, unit="Mbit/s")
    assert rows(found.changes, "became_usual") == [
        ("flood", "A>D", 3 * WEEK, 6 * WEEK - 1, True),
        ("flood", "A>D", 1400, 1402, False),
    ]
    assert "From 2024-06-12 00:00, a change that lasted" in found.notes[0] and "*>A (+50" in found.notes[0]


def test_given_flows_name_what_the_links_cannot_tell_apart():
    names = [f"{a}>{b}" for a in "ABCDE" for b in "ABCDE"]
    flows = pd.DataFrame(np.random.default_rng(0).normal(20, 0.3, (48, 25)), columns=names).assign(**{"A>E": 0.0})
    flows.loc[30, ["A>D", "B>E"]] += 200  # On the links, that is A>E and B>D.
    found = netanom.detect(flows, nx.path_graph("ABCDE"), unit="Mbit/s", bin="6h")
    assert rows(found.incidents, "series") == [("flood", "A>D", 30, 30, "A>D"), ("flood", "B>E", 30, 30, "B>E")]
    assert found.alarms["flow"].item() in ("A>D", "B>E")


def test_a_change_that_fits_no_flow_is_named_by_its_series(small):
    links = small.links(small.flows(25))
    add(links, "B>C", AT, AT + 3, 3000)
    found = netanom.detect(links, small.graph, unit="Mbit/s").incidents
    assert rows(found, "series") == [("flood", "B>C", AT, AT + 2, "B>C")]


def test_without_a_topology_series_are_one_incident_only_if_they_begin_and_end_together():
    values = np.random.default_rng(0).normal(300, 5, (600, 60))
    values[550:570, :20] = 0
    values[555:560, 20:50] += 4000 + np.arange(30)
    values[555:580, 50] += 900
    table = pd.DataFrame(values).add_prefix("port")
    found = netanom.detect(table, unit="Mbit/s", bin="1h").incidents
    listed = [(row.kind, set(row.series.split("; "))) for row in found.itertuples()]
    names = list(table)
    assert listed == [("outage", set(names[:20])), ("flood", set(names[20:50])), ("flood", {"port50"})]
    assert all(row.series.startswith(row.target) for row in found.itertuples())


@pytest.mark.parametrize("detector", ["flow-guard", "pca"])
def test_per_day_sets_the_threshold_for_that_many_incidents(small, detector):
    flows = small.flows(35, "15min", bursts=0.15) + 20
    floors = []
    for budget in 1, 2.9, 3:
        found = netanom.detect(small.links(flows), small.graph, unit="Mbit/s", detector=detector, per_day=budget)
        assert budget / 1.3 < (found.incidents["start_bin"] >= 7 * 96).sum() / 28 < 1.3 * budget
        floors.append(found.floor_mbps)
    assert floors[0] > 1.2 * floors[1] and floors[1] == pytest.approx(floors[2], rel=0.1)


@pytest.mark.parametrize("options", [{}, {"per_day": 0.1}, {"per_day": 0.1, "overrides": {"detector.min_size": 900}}])
def test_a_run_of_larger_floods_hides_no_large_one(small, find, options):
    flows = small.flows(25)
    for start in range(10, AT, 5):
        add(flows, "A>D", start, start + 1, 20_000 + start)
    add(flows, "A>C", AT + 5, AT + 7, 1000)
    assert ("flood", "A>C", AT + 5, AT + 6) in rows(find(flows, **options))


@pytest.mark.parametrize("options", [{}, {"per_day": 1}, {"overrides": SIZED}])
def test_spikes_of_the_size_of_the_floor_become_incidents_nine_times_in_ten(small, options):
    flows = small.flows(14, "15min", bursts=0.05)
    options = {"unit": "Mbit/s", **options}
    floor = netanom.detect(small.links(flows), small.graph, **options).floor_mbps
    bins = np.arange(680, 1340, 4)
    # Under a budget, many spikes in one day would raise the next day's threshold.
    bins = bins[bins >= 13 * 96] if "per_day" in options else bins
    shares = []
    for size in floor, floor / 2:
        spiked = flows.to_numpy(copy=True)
        spiked[bins, np.random.default_rng(0).integers(0, 36, len(bins))] += size
        table = small.links(pd.DataFrame(spiked, flows.index))
        found = netanom.detect(table, small.graph, **options).incidents
        shares.append(np.mean([((found["start_bin"] <= bin) & (found["end_bin"] >= bin)).any() for bin in bins]))
    assert shares[0] >= 0.82 > shares[1]


def test_one_day_is_enough_and_its_cost_is_stated(small):
    flows = small.flows(1, "5min")
    said = []
    add(flows, "A>D", 100, 124, 1000)
    found = netanom.detect(small.links(flows), small.graph, unit="Mbit/s", say=said.append)
    assert rows(found.incidents) == [("flood", "A>D", 100, 123)]
    assert "24 hours, and 21 days are wanted" in said[-1] and said[-1] in found.notes
    assert not netanom.detect(small.flows(21), small.graph, unit="Mbit/s").notes


def test_on_a_large_network_a_huge_flood_does_not_crowd_out_a_small_one():
    graph = nx.connected_watts_strogatz_graph(45, 4, 0.2, seed=0)
    routing = netanom.load_network(graph)
    flows = np.random.default_rng(0).normal(5, 0.3, (200, 45 * 45))
    flows[180:184, [routing.flow_index["3>27"], routing.flow_index["40>11"]]] += [50_000, 400]
    found = netanom.detect(flows @ routing.matrix.T, graph, unit="Mbit/s", bin="1h", overrides=SIZED)
    assert rows(found.incidents) == [("flood", "3>27", 180, 183), ("flood", "40>11", 180, 183)]
