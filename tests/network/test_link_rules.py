"""Which links carry traffic, and how much: parallel, directed and failed links, junctions and demands."""

import json

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netanom.core.errors import InputError
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_synthetic
from netanom.network.routing import route
from netanom.network.topology import NetworkOptions, load_routing, load_topology


@pytest.fixture
def read(tmp_path):
    def routing(text):
        (tmp_path / "network").write_text(text, encoding="utf-8")
        return load_routing(NetworkOptions(topology=tmp_path / "network"))

    return routing


def path(routing, flow):
    shares = routing.directions([routing.flow_index[flow]])[0]
    return {link: share for link, share in zip(routing.links, shares, strict=True) if share and "*" not in link}


def capacities(routing):
    return {link: size for link, size in zip(routing.links, routing.capacity, strict=True) if size > 0}


def means(routing, **keys):
    mean = open_synthetic(TrafficOptions(**keys), routing).mean
    return {flow: value for flow, value in zip(routing.flows, mean, strict=True) if value}


def test_traffic_splits_over_interfaces_and_not_over_neighbours(read):
    routing = read("source,target\nS,L\nL,S\nS,L\nS,L\nS,R\nL,T\nR,T\n")
    assert path(routing, "S>T") == {"S>L": 0.75, "L>T": 0.75, "S>R": 0.25, "R>T": 0.25}
    assert path(routing, "T>S")["L>S"] == 0.5
    assert path(route(load_topology(routing.graph)), "S>T")["S>L"] == 0.75
    assert path(route(routing.graph, [("S", "R")]), "S>T")["S>L"] == 1


@pytest.mark.parametrize("rows", ["A,B,5,2G\nA,B,50,40G\nA,B,5,1G\n", "A,B,50,\nA,B,5,3G\n"])
def test_a_dearer_parallel_link_is_idle(read, rows):
    assert capacities(read("source,target,weight,capacity\n" + rows)) == {"A>B": 3000, "B>A": 3000}


def sndlib(kind, links, demands=()):
    if kind == "native":
        links = "".join(f" L{at} ( {a} {b} ) {size} 0 0 0 ( )\n" for at, (a, b, size) in enumerate(links))
        demands = "".join(f" D{at} ( {a} {b} ) {u} {v} UNLIMITED\n" for at, (a, b, u, v) in enumerate(demands))
        return f"META (\n unit = MBITPERSEC\n)\nNODES (\n A ( )\n B\n C\n)\nLINKS (\n{links})\nDEMANDS (\n{demands})\n"
    ends = "<source>{}</source><target>{}</target>"
    link = f"<link>{ends}<preInstalledModule><capacity>{{}}</capacity></preInstalledModule></link>"
    demand = f"<demand>{ends}<routingUnit>{{}}</routingUnit><demandValue>{{}}</demandValue></demand>"
    return (
        '<network><meta><unit>MBITPERSEC</unit></meta><networkStructure><nodes><node id="A"/><node id="B"/>'
        f'<node id="C"/></nodes><links>{"".join(link.format(*row) for row in links)}</links></networkStructure>'
        f"<demands>{''.join(demand.format(*row) for row in demands)}</demands></network>"
    )


@pytest.mark.parametrize("kind", ["native", "xml"])
def test_sndlib_links_and_demands_are_directed_where_opposites_are_listed(read, kind):
    directed = read(sndlib(kind, ["AB1", "BA2", "BC3", "CB4"], ["AC15"]))
    assert capacities(directed) == {"A>B": 1, "B>A": 2, "B>C": 3, "C>B": 4} and means(directed) == {"A>C": 5}
    undirected = read(sndlib(kind, ["AB1", "BA2", "BC3", "CA4"], ["AC15", "BA23"]))
    assert capacities(undirected) == {"A>B": 3, "B>A": 3, "B>C": 3, "C>B": 3, "A>C": 4, "C>A": 4}
    assert means(undirected) == {"A>C": 5, "C>A": 5, "A>B": 6, "B>A": 6}
    assert means(read(sndlib(kind, ["AB1", "BC1"], ["AC15", "CA17", "AB11"]))) == {"A>C": 5, "C>A": 7, "A>B": 1}


@pytest.mark.parametrize(
    "demands",
    [{"0": {"2": 3}, "1": {"2": 4}}, [[0, 2, 3], [1, 2, 4]], [{"source": "A", "target": "C", "value": 3}, [1, 2, 4]]],
)
def test_json_demands_seed_traffic_as_the_topology_or_as_a_file(read, tmp_path, demands):
    nodes = [{"id": at, "name": name} for at, name in enumerate("ABC")]
    edges = [{"source": 0, "target": 1}, {"source": 1, "target": 2}]
    routing = read(json.dumps({"graph": {"demands": demands}, "nodes": nodes, "edges": edges}))
    expected = {"A>C": 3, "C>A": 3, "B>C": 4, "C>B": 4}
    assert means(routing, unit="Mbit/s") == expected
    assert means(route(load_topology(nx.cycle_graph("ABC"))), files=tmp_path / "network", unit="Mbit/s") == expected


@pytest.mark.parametrize(
    ("demands", "message"), [({"A": {"Z": 1}}, '"Z"'), ({"A": 1}, "like"), ({"A": {"B": -1}}, "A>B")]
)
def test_bad_demands_are_named(demands, message):
    with pytest.raises(InputError, match=message):
        load_topology(nx.Graph(["AB"], demands=demands))


def totem(link="", node="", interface=""):
    pairs = ["AB", "BA", "BC", "CB", "CD", "DC", "DA", "AD"]
    links = "".join(
        f'<link id="{a}{b}"><from node="{a}" if="{b}"/><to node="{b}" if="{a}"/>{link * ({a, b} == {"A", "B"})}</link>'
        for a, b in pairs
    )
    igp = "".join(f'<link id="{pair}"><static><metric>1</metric><mrbw>2.5</mrbw></static></link>' for pair in pairs)
    return (
        '<domain><info><units><unit type="bandwidth" value="Gbps"/></units></info><topology><nodes><node id="A"/>'
        f'<node id="B">{node}<interfaces><interface id="A">{interface}</interface></interfaces></node><node id="C"/>'
        f'<node id="D"/></nodes><links>{links}</links></topology><igp><links>{igp}</links></igp></domain>'
    )


@pytest.mark.parametrize("where", ["link", "node", "interface"])
def test_what_totem_marks_down_carries_nothing(read, where):
    assert path(read(totem(**{where: "<status>UP</status>"})), "A>C")["A>B"] == 0.5
    routing = read(totem(**{where: "<status>DOWN</status>"}))
    assert path(routing, "A>C") == {"A>D": 1, "D>C": 1} and "down" in routing.notes[0]
    assert capacities(routing)["A>D"] == 2500


def test_a_status_column_takes_links_down(read):
    routing = read("from,to,Status\nA,B,up\nB,C,\nA,C,Admin down\n")
    assert path(routing, "C>A") == {"C>B": 1, "B>A": 1} and len(routing.notes) == 1


def test_yed_nodes_have_their_labels_and_one_way_links_are_noted(read):
    def node(id, label, inside=""):
        shape = (
            f"<y:ShapeNode><y:NodeLabel> </y:NodeLabel><y:NodeLabel>{label}<y:LabelModel/></y:NodeLabel></y:ShapeNode>"
        )
        return f'<node id="{id}"><data key="g">{shape}</data>{inside}</node>'

    group = f'<graph edgedefault="directed">{node("n1::n0", "Lyon")}{node("n1::n1", "Nice")}</graph>'
    ids = ["n0", "n1::n0", "n1::n1", "n0"]
    edges = "".join(f'<edge source="{ids[at]}" target="{ids[at + 1]}"/>' for at in range(3))
    routing = read(
        '<graphml xmlns:y="http://www.yworks.com/xml/graphml"><key for="node" id="g" yfiles.type="nodegraphics"/>'
        f'<graph edgedefault="directed">{node("n0", "Gent")}{node("n1", "France", group)}{edges}</graph></graphml>'
    )
    assert routing.nodes == ("Gent", "Lyon", "Nice")
    assert "3 links" in routing.notes[0] and "one way" in routing.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        'graph [ node [ id 0 label "None" hyperedge 1 ] node [ id 1 label "A" ] node [ id 2 label "B" ]'
        ' node [ id 3 label "C" ] edge [ source 0 target 1 ] edge [ source 0 target 2 ] edge [ source 0 target 3 ] ]',
        '<graphml><graph><node id="A"/><node id="B"/><node id="C"/><hyperedge><endpoint node="A"/><endpoint node="B"/>'
        '<endpoint node="C"/></hyperedge></graph></graphml>',
    ],
)
def test_a_junction_sends_and_receives_nothing(read, text):
    routing = read(text)
    (junction,) = set(routing.graph) - {"A", "B", "C"}
    assert routing.flows == tuple(f"{a}>{b}" for a in "ABC" for b in "ABC") and junction != "None"
    assert path(routing, "A>C") == {f"A>{junction}": 1, f"{junction}>C": 1} and len(routing.links) == 12


@given(st.integers(4, 8), st.integers(0, 10**6))
def test_junctions_forward_as_routers_do(nodes, seed):
    graph = nx.compose(nx.cycle_graph(nodes), nx.gnp_random_graph(nodes, 0.3, seed)).to_directed()
    whole = route(graph)
    chosen = np.random.default_rng(seed).permutation(nodes)[: nodes // 2].tolist()
    nx.set_node_attributes(graph, dict.fromkeys(chosen, True), "junction")
    routing = route(graph)
    assert len(routing.flows) == (nodes - len(chosen)) ** 2
    for flow in routing.flows:
        assert path(routing, flow) == pytest.approx(path(whole, flow))


def test_synthetic_loads_follow_the_matrix_through_a_chain_of_junctions():
    graph = nx.Graph(["Ax", "xy", "yB", "yC", "xz", "zC", "CD"])
    nx.set_node_attributes(graph, dict.fromkeys("xyz", 1), "hyperedge")
    trace = open_synthetic(TrafficOptions(bin="6h"), route(load_topology(graph)))
    assert trace.week(0).loads == pytest.approx(trace.values(0) @ trace.routing.matrix.T, rel=1e-5)


def test_names_hold_no_control_characters(read):
    routing = read("source,target\n\x1b[2Jone,\u202etwo\n\u202etwo,th\x9bree\n")
    assert len(routing.nodes) == 3 and all(name.isprintable() for name in routing.links)
