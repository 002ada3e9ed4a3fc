import networkx as nx
import numpy as np
import pytest

from netanom.core.errors import InputError
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_trace
from netanom.network.topology import NetworkOptions, load_routing, load_topology
from netanom.traffic.synthetic.seeding import MAX_UTILISATION, MEAN_LINK_LOAD, bundled_model

NETWORK = "NODES (\n A\n B\n C\n)\nLINKS (\n L ( A B ) 0 0 0 0 ( )\n M ( B C ) 0 0 0 0 ( )\n)\n"
DEMANDS = "DEMANDS (\n D ( A C ) 1 30 UNLIMITED\n E ( B A ) 1 10 UNLIMITED\n F ( C A ) 1 0 UNLIMITED\n)\n"
IN_GBPS = "META (\n unit = GBITPERSEC\n)\n"


def means(topology, **traffic):
    routing = load_routing(NetworkOptions(topology=topology))
    trace = open_trace(TrafficOptions(**traffic), routing)
    return {flow: mean for flow, mean in zip(routing.flows, trace.mean, strict=True) if mean}, trace


def test_demands_in_the_topology_file_are_the_flow_means(tmp_path):
    (tmp_path / "net.txt").write_text(IN_GBPS + NETWORK + DEMANDS)
    found, trace = means(tmp_path / "net.txt")
    assert found == {"A>C": 30_000, "B>A": 10_000}
    drawn = np.mean([trace.week(index).flow_means for index in range(30)], axis=0)
    assert drawn == pytest.approx(trace.mean, rel=0.05)


def test_demands_without_a_unit_take_the_users_or_keep_only_their_proportions(tmp_path):
    (tmp_path / "net.txt").write_text(NETWORK + DEMANDS)
    assert means(tmp_path / "net.txt", unit="kbit/s")[0] == pytest.approx({"A>C": 0.03, "B>A": 0.01})
    found, trace = means(tmp_path / "net.txt")
    assert found["A>C"] == pytest.approx(3 * found["B>A"]) and "no unit" in trace.findings[0]
    assert (trace.routing.matrix @ trace.mean).mean() == pytest.approx(MEAN_LINK_LOAD)


def test_a_demand_file_under_files_seeds_another_topology(tmp_path):
    (tmp_path / "a.demands").write_text("DEMANDS 2\nlabel src dest bw\nd 0 2 5000\ne 0 2 1000\n")
    found, trace = means(nx.path_graph("XYZ"), files=tmp_path / "a.demands")
    assert found == {"X>Z": 6} and tmp_path / "a.demands" in trace.files
    (tmp_path / "net.txt").write_text(IN_GBPS + NETWORK + DEMANDS)
    assert means(nx.cycle_graph("cba"), files=tmp_path / "net.txt")[0] == {"a>c": 30_000, "b>a": 10_000}


def test_demands_that_do_not_fit_are_refused(tmp_path):
    (tmp_path / "a.demands").write_text("DEMANDS 1\nlabel src dest bw\nd 0 5 5000\n")
    with pytest.raises(InputError, match=r"line 3.*0 to 2"):
        means(nx.path_graph("XYZ"), files=tmp_path / "a.demands")
    pairs = "".join(f"d {a} {b} 1\n" for a in range(3) for b in range(3) if a != b)
    (tmp_path / "a.demands").write_text(f"DEMANDS 6\nlabel src dest bw\n{pairs}")
    with pytest.raises(InputError, match="for 3 nodes, but the topology has 12"):
        means("abilene", files=tmp_path / "a.demands")
    for text, message in [(NETWORK + DEMANDS, 'node "A", which'), (NETWORK, "holds no demands")]:
        (tmp_path / "net.txt").write_text(text)
        with pytest.raises(InputError, match=message):
            means(nx.path_graph("XYZ"), files=tmp_path / "net.txt")


def test_gravity_follows_degree_and_respects_capacity():
    found, trace = means(nx.star_graph("HABC"))
    assert found["H>H"] == pytest.approx(3 * found["H>A"]) == pytest.approx(9 * found["A>B"])
    assert (trace.routing.matrix @ trace.mean).mean() == pytest.approx(MEAN_LINK_LOAD)
    _, trace = means(nx.Graph([("A", "B", {"capacity": 10}), ("B", "C", {"capacity": 100})]))
    assert np.nanmax(trace.routing.matrix @ trace.mean / trace.routing.capacity) == pytest.approx(MAX_UTILISATION)


def test_abilene_in_another_order_and_spelling_keeps_its_own_flows():
    original = nx.relabel_nodes(load_topology("abilene"), {"ATLA-M5": "atlam5"})
    graph = nx.DiGraph()
    graph.add_nodes_from(reversed(list(original)))
    graph.add_edges_from(original.edges)
    model = bundled_model()
    assert means(graph)[0]["atlam5>CHINng"] == model.mean[model.names.index("ATLA-M5>CHINng")]


def test_real_demand_files_seed_weeks(data):
    formats = data / "formats"
    found, _ = means(formats / "repetita/Abilene.graph", files=formats / "repetita/Abilene.0000.demands")
    assert len(found) == 110 and found["0_New_York>1_Chicago"] == 300.632
    assert means(formats / "sndlib-xml/abilene.xml")[0]["IPLSng>STTLng"] == 3580
    assert means("abilene", files=formats / "sndlib-native/abilene.txt")[0]["CHINng>ATLA-M5"] == 2770
    one_bin = formats / "sndlib-xml/demandMatrix-abilene-zhang-5min-20040301-0000.xml"
    assert len(means("abilene", files=one_bin, source="synthetic")[0]) == 132


def test_a_junction_has_no_mass():
    star = nx.star_graph(["hub", "A", "B", "C"])
    star.nodes["hub"]["junction"] = True
    routing = load_routing(NetworkOptions(topology=star))
    assert len(routing.flows) == 9 and len(set(open_trace(TrafficOptions(), routing).mean)) == 1
