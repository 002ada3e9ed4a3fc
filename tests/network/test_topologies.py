import gzip
import json
import math
import tarfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from netanom.core.errors import InputError
from netanom.network.formats.by_content import is_topology
from netanom.network.topology import NetworkOptions, bundled_topologies, load_routing, load_topology


@pytest.fixture
def save(tmp_path):
    def write(content, name="network"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def links(graph):
    return {f"{a}>{b}": (data["weight"], data.get("capacity")) for a, b, data in graph.edges(data=True)}


def both_ways(**given):
    return {name: value for pair, value in given.items() for name in (">".join(pair), ">".join(pair[::-1]))}


WEIGHTED = both_ways(AB=(2, 1000), BC=(5, 2500))
SNDLIB_LINK = "<link><source>{}</source><target>{}</target><preInstalledModule><capacity>{}</capacity>"
TOTEM_LINK = '<link id="{0}{1}"><from node="{0}"/><to node="{1}"/><bw>{3}</bw></link>'
DIRECTED = [("A", "B", 2, 1000000), ("B", "A", 2, 1000000), ("B", "C", 5, 2500000), ("C", "B", 5, 2500000)]
FORMATS = {
    "gml": (
        'Creator "me"\ngraph [ # three sites\n node [ id 7 label "A" graphics [ x 1 ] ] node [ id 8 label "B" ]\n'
        'node [ id 9 label "C" ] edge [ source 7 target 8 weight 2 LinkSpeedRaw 1.0E9 ]\n'
        "edge [ source 8 target 9 weight 5 capacity 2500 ] ]",
        WEIGHTED,
    ),
    "graphml": (
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><key id="w" for="edge" attr.name="weight">'
        '<default>2</default></key><key id="c" for="edge" attr.name="capacity"/><graph edgedefault="undirected">'
        '<node id="A"/><node id="B"/><node id="C"/><edge source="A" target="B"><data key="c">1 Gbps</data></edge>'
        '<edge source="B" target="C"><data key="w">5</data><data key="c">2500</data></edge></graph></graphml>',
        WEIGHTED,
    ),
    "json": (
        '{"nodes": [{"name": "A"}, {"name": "B"}, {"name": "C"}], "edges": [{"source": 0, "target": 1, '
        '"cost": 2, "bandwidth": "1G"}, {"source": 1, "target": 2, "cost": 5, "bandwidth": 2500}]}',
        WEIGHTED,
    ),
    "sndlib xml": (
        '<network xmlns="http://sndlib.zib.de/network"><meta><unit>GBITPERSEC</unit></meta><networkStructure>'
        '<nodes><node id="A"/><node id="B"/><node id="C"/></nodes><links>'
        + "".join(SNDLIB_LINK.format(*x) + "</preInstalledModule></link>" for x in ["AB1", ("B", "C", 2.5)])
        + "</links></networkStructure></network>",
        both_ways(AB=(1, 1000), BC=(1, 2500)),
    ),
    "sndlib native": (
        "?SNDlib native format; type: network; version: 1.0\nNODES (\n A ( 1 2 )\n B\n C\n)\nLINKS (\n"
        " L1 ( A B ) 1000.00 0.00 9.00 0.00 ( 40.00 1.00 )\n L2 ( B C ) 0.00 0.00 0.00 0.00 ( )\n)\n",
        both_ways(AB=(1, 1000), BC=(1, None)),
    ),
    "totem": (
        '<domain><info><units><unit type="bandwidth" value="kbps"/></units></info><topology><nodes>'
        '<node id="C"/><node id="A"/><node id="B"/></nodes><links>'
        + "".join(TOTEM_LINK.format(*link) for link in DIRECTED)
        + "</links></topology><igp><links>"
        + "".join(f'<link id="{a}{b}"><static><metric>{w}</metric></static></link>' for a, b, w, _ in DIRECTED)
        + "</links></igp></domain>",
        WEIGHTED,
    ),
    "repetita": (
        "NODES 3\nlabel x y\nA 0 1\nB 0 2\nC 0 3\n\nEDGES 4\nlabel src dest weight bw delay\n"
        + "".join(f"e {'ABC'.index(a)} {'ABC'.index(b)} {w} {c} 1\n" for a, b, w, c in DIRECTED),
        WEIGHTED,
    ),
    "zhang": (
        "router\n#name city\nA a 1 2\nB b 1 2\nC c 1 2\nlink\n"
        + "".join(f"{a}\t{b}\t{c} {w}\n" for a, b, w, c in DIRECTED),
        WEIGHTED,
    ),
    "table": ("source,target,weight,capacity\nB,C,5,2500\nA,B,2,1000\n", WEIGHTED),
}


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("saved", ["plain", "windows", "gzip"])
def test_each_format_is_known_by_its_content(save, kind, saved):
    text, expected = FORMATS[kind]
    content = text.replace("\n", "\r\n").encode("utf-8-sig") if saved == "windows" else text.encode()
    path = save(gzip.compress(content) if saved == "gzip" else content)
    graph = load_topology(path)
    assert list(graph) == ["A", "B", "C"]
    assert links(graph) == expected
    assert is_topology(path)
    assert load_routing(NetworkOptions(topology=path)).files == (path,)


@pytest.mark.parametrize(
    "text",
    [
        "A,B,2,1000\nB,C,5,2500\n",
        "A B 2 1000\nB C 5 2500\n",
        "Our backbone\n\nFrom;To;IGP metric;Bandwidth (Gbit/s);\nA;B;2,0;1;\n;;;;\nB;C;5;2,5;\n",
        "Capacity_kbps\tremark\tDST\tSRC\tCost\n1000000\tnew\tB\tA\t2\n2500000\t\tC\tB\t5\n",
        "node_a,node_b,weight,speed\nA,B,2,1G\nb.,C,5,2.5 Gbps\nB,B,1,1\n",
        "SOURCE,TARGET,WEIGHT,CAPACITY (GBPS)\nA,B,2,1\nB,C,5,2.5\n",
        "source,target,weight,capacity_gbit\nA,B,2,1\nB,C,5,2.5\n",
        "source,target,weight,Bandwidth in Gbits\nA,B,2,1\nB,C,5,2.5\n",
        "source,target,weight,capacity_gb_s\nA,B,2,1\nB,C,5,2.5\n",
        "source,target,weight,capacityGbit/s\nA,B,2,1\nB,C,5,2.5\n",
        "source,target,weight,capacity,unit\nA,B,2,1000,Mbps\nB,C,5,2.5,Gbit/s\n",
        "source,target,unit,weight,capacity\nA,B,0,2,1 Gbit\nB,C,100,5,2500\n",
        "# source target capacity weight\nA B 1000 2\nB C 2500 5\n",
        "# links from the backbone\nA B 2 1000\nB C 5 2500\n",
        "Local Device,Local Port,Remote Device,Cost,Speed\nA,Gi0/1,B,2,1G\nB,Gi0/2,C,5,2.5G\n",
        "weight,capacity,source,target\n2,1000,A,B # leased\n5,2500,B,C\n",
        "source,target,weight,capacity,status\nA,B,2,1000,up/up\nB,C,5,2500,connected\nA,C,1,1,up/down\n",
        "source,target,weight,capacity,status\nA,B,2,1000,no shutdown\nB,C,5,2500,up\nA,C,1,1,notconnect\n",
        ",0,1,2,3\n0,A,B,2,1000\n1,B,C,5,2500\n",
        "source,target,weight,capacity\nA,B,2,400\nA,B,2,600\nB,C,5,2500\n",
        "source,target,weight,capacity\nA,B,2,1000\nB,A,2,1000\nB,C,5,2500\n",
    ],
)
def test_edge_tables_as_people_save_them(save, text):
    assert links(load_topology(save(text))) == WEIGHTED


def test_an_edge_table_may_be_a_workbook(tmp_path):
    table = pd.DataFrame({"Source": ["A", "B"], "Target": ["B", "C"], "Weight": [2, 5], "Capacity": [1000, 2500]})
    table.to_excel(tmp_path / "links.xlsx", index=False)
    assert links(load_topology(tmp_path / "links.xlsx")) == WEIGHTED


def test_spellings_of_one_name_are_one_node_and_numbers_sort_as_numbers(save):
    assert list(load_topology(save("source,target\nZürich,Bern\nZu\u0308rich,Sion\nZürich,Chur\n")))[-1] == "Zürich"
    assert list(load_topology(save("10,2.0\n2,1\n1,10\n"))) == ["1", "2", "10"]


def test_the_numbers_that_pandas_puts_around_a_list_of_links_are_no_nodes(tmp_path):
    pd.DataFrame([(1, 2), (2, 3)]).to_csv(tmp_path / "links.csv")
    assert set(links(load_topology(tmp_path / "links.csv"))) == {"1>2", "2>1", "2>3", "3>2"}


@pytest.mark.parametrize(
    "text", ["0,1\n1,2\n2,0\n", "0 1 2\n1 2 5\n2 0 7\n", "0,1,10\n1,2,10\n2,0,10\n", "0,1,1\n1,2,1\n2,0,3\n"]
)
def test_nodes_that_count_up_are_still_nodes(save, text):
    assert nx.utils.edges_equal(load_topology(save(text)).to_undirected().edges, ["01", "12", "20"])


@pytest.mark.parametrize("nodes", [3, 4, 9, 12])
@pytest.mark.parametrize("numbered", [False, True])
def test_an_adjacency_matrix_is_neither_links_nor_routing(tmp_path, nodes, numbered):
    matrix = nx.to_numpy_array(nx.complete_graph(nodes), dtype=int)
    pd.DataFrame(matrix).to_csv(tmp_path / "a.csv", header=numbered, index=numbered)
    with pytest.raises(InputError, match="adjacency matrix"):
        load_routing(NetworkOptions(topology=tmp_path / "a.csv"))


def test_opposite_rows_keep_their_own_weights(save):
    assert links(load_topology(save("source,target,weight\nA,B,1\nB,A,7\n"))) == {"A>B": (1, None), "B>A": (7, None)}


def test_an_unknown_column_in_place_of_the_weight_is_noted(save):
    assert "km" in load_routing(NetworkOptions(topology=save("source,target,km\nA,B,120\n"))).notes[0]


def test_rocketfuel_names_keep_their_commas(save):
    path = save("Perth,+AU1 Darwin,+AU2 3.5\nDarwin,+AU2 Perth,+AU1 4\n", "1.weights.intra")
    assert links(load_topology(path))["Perth,+AU1>Darwin,+AU2"] == (3.5, None)


def test_undeclared_parallel_edges_add_up_and_repeated_labels_stay_apart(save):
    nodes = 'node [ id 0 label "X" ] node [ id 1 label "X" ] node [ id 2 label "a&gt;b" ]'
    edges = "edge [ source 0 target 1 capacity 1 ] edge [ source 1 target 0 capacity 2 ] edge [ source 1 target 2 ]"
    graph = load_topology(save(f"graph [ {nodes} {edges} ]"))
    assert list(graph) == ["X_0", "X_1", "a\u203ab"]
    assert graph.edges["X_0", "X_1"]["capacity"] == graph.edges["X_1", "X_0"]["capacity"] == 3


def test_a_gml_number_may_have_an_exponent_and_no_point(save):
    path = save("graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 capacity 1e+04 ] ]")
    assert load_topology(path).edges["1", "2"]["capacity"] == 10_000


@pytest.mark.parametrize("write", [nx.write_gml, nx.write_graphml, "json", None])
def test_what_networkx_writes_comes_back(tmp_path, write):
    graph = nx.Graph()
    graph.add_edge("Zürich", 'B "1"', weight=2.5, capacity=40.0)
    graph.nodes["Zürich"].update(latitude=47.4, longitude=8.5)
    if write == "json":
        (tmp_path / "g").write_text(json.dumps(nx.node_link_data(graph, edges="links")))
    elif write:
        write(graph, tmp_path / "g")
    loaded = load_topology(tmp_path / "g" if write else graph)
    assert loaded.edges['B "1"', "Zürich"] == {"weight": 2.5, "capacity": 40}
    assert dict(loaded.nodes(data=True)) == {"Zürich": {"latitude": 47.4, "longitude": 8.5}, 'B "1"': {}}


def test_a_graph_from_a_dataframe_may_lack_some_capacities():
    table = pd.DataFrame({"source": ["A", "B"], "target": ["B", "C"], "capacity": pd.array([10, None], "Int64")})
    assert links(load_topology(nx.from_pandas_edgelist(table, edge_attr=True))) == both_ways(AB=(1, 10), BC=(1, None))


def test_capacities_too_large_for_mbps_are_not_guessed(save):
    path = save("source,target,capacity\nA,B,10000000000\n")
    routing = load_routing(NetworkOptions(topology=path))
    assert math.isnan(routing.capacity[0]) and "capacity_unit" in routing.notes[0]
    assert load_routing(NetworkOptions(topology=path, capacity_unit="bit/s")).capacity[0] == 10_000


def test_a_disconnected_graph_names_its_parts_or_keeps_the_largest(save):
    path = save("source,target\nA,B\nC,D\nD,E\n")
    with pytest.raises(InputError, match=r"2 parts.*\[C, D, E\], \[A, B\].*largest_part"):
        load_topology(path)
    routing = load_routing(NetworkOptions(topology=path, largest_part=True))
    assert list(routing.graph) == ["C", "D", "E"] and "A, B" in routing.notes[0]
    with pytest.raises(InputError, match="both directions"):
        load_topology(nx.DiGraph(["AB"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE g [<!ENTITY a "b">]><graphml>&a;</graphml>', "entities"),
        ("<graphml><graph>", "not well-formed"),
        ("<html></html>", "<html>"),
        ("<TrafficMatrixFile/>", "is a traffic matrix"),
        ("graph [ node [ id 1 ]", "cut short"),
        ("graph [\nnode [ id ] ]", "line 2"),
        ("graph [ node [ id 1 ] node [ id 1 ] ]", 'two nodes with the id "1"'),
        ("graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", '"2", which is not a node'),
        ("graph [ node [ id 1 ] ]", "has no links"),
        ('{"nodes": 3}', "not node-link JSON"),
        ('{"nodes": [', "not valid JSON"),
        ("NODES 2\nlabel x y\nA 0 0\n", "announces 2 NODES and lists 1"),
        ("DEMANDS 1\nlabel src dest bw\nd 0 1 5\n", "traffic.files"),
        ("source,target,weight\nA,B,1\nB,C,0\n", "line 3: the weight is 0"),
        ("source,target,weight\nA,B,1\nB,C,-2\n", "line 3: the weight"),
        ("source,target,weight\nA,B,1\nB,C,\n", "line 3 has no weight"),
        ("source,target,weight\nA,B,about 1\nB,C,2\n", 'line 2, column "weight": "about 1"'),
        ("source,target,capacity\nA,B,10 parsecs\n", "line 2.*not a rate"),
        ("source,target\nA,B\nB,#N/A\n", "line 3 lacks"),
        ("source,target,capacity (lanes)\nA,B,2\n", '"lanes" is not a rate'),
        ("source,weight\nA,1\n", "needs the columns source and target"),
        ("0,1,2\n1,2,3\n2,3,4\n3,4,1\n", "first column may hold nodes, or only number the rows"),
        ("0,1,2,5\n1,1,3,5\n4,3,4,7\n", "first column may hold nodes, or only number the rows"),
        ("0,A,B\n1,B,C\n", "first column may hold nodes, or only number the rows"),
        ("0,1,2\n1,2,5\n1,3,5\n", "line 1 may be a link, or only number the columns"),
        ("0,1\n1,2\n2,3\n", "line 1 may be a link, or only number the columns"),
        ("1 1 0 1\n1 1 1 0\n0 1 1 1\n1 0 1 1\n", "only zeros and ones"),
        ("4 3\n1 2\n2 3\n2 4\n", "line 1 may be a link, or only count the nodes and links"),
        ("A: B C\nB: C\n", "line 1"),
        ("von,nach\nA,B\nB,C\n", "Name the columns"),
    ],
)
def test_bad_files_get_a_message_with_the_place(save, text, message):
    path = save(text)
    with pytest.raises(InputError, match=message) as error:
        load_topology(path)
    assert str(path) in str(error.value)


def test_too_many_nodes_or_links_are_refused(save):
    with pytest.raises(InputError, match="2,000 nodes"):
        load_topology(save("graph [" + "".join(f" node [ id {i} ]" for i in range(2001)) + "]"))
    with pytest.raises(InputError, match="20,000 directed links"):
        load_topology(nx.complete_graph(150))


def test_bundled_names_are_found_beside_a_folder_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "abilene").mkdir()
    assert list(bundled_topologies()) == ["abilene", "geant"]
    assert len(load_topology("Abilene")) == 12
    assert list(load_topology("GÉANT")) == [str(node) for node in range(1, 24)]
    with pytest.raises(InputError, match='Did you mean "abilene"'):
        load_topology("abiline")


def test_traffic_is_not_taken_for_a_topology(save):
    assert not is_topology(save("time,source,target,value\n2024-01-01,A,B,1\n"))
    assert not is_topology(save("0 0 0 0 0 0 0 0 0 0 0 7.5\n" * 3))
    assert not is_topology(save("1,2,3\n2,3,4\n"))
    assert not is_topology(save("step,src,dst,bytes\n0,A,B,5\n1,A,B,7\n"))
    assert is_topology(save("source,target,last_update\nA,B,2024-01-01\n"))
    assert is_topology(save("a,b\nBern,Chur\n")) and is_topology(save("a,b,weight\n1,2,5\n"))


@pytest.mark.parametrize("kind", ["gml", "table"])
def test_an_archive_is_no_topology_whatever_it_holds(save, tmp_path, kind):
    with tarfile.open(path := tmp_path / "a.tgz", "w:gz") as archive:
        archive.add(save(FORMATS[kind][0]), "network")
    assert not is_topology(path)
    with pytest.raises(InputError, match="is an archive"):
        load_topology(path)


def test_a_file_that_expands_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr("netanom.network.formats.by_content.MAX_TOPOLOGY_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        load_topology(save(gzip.compress(b"A,B\n" * 2**19)))


@pytest.mark.parametrize(("ours", "theirs"), [("abilene", "abilene/zhang"), ("geant", "geant/topology-anonymised.xml")])
def test_bundled_networks_equal_their_sources(data, ours, theirs):
    ours, theirs = load_topology(ours), load_topology(data / theirs)
    assert list(ours.nodes(data=True)) == list(theirs.nodes(data=True))
    assert links(ours) == links(theirs)


@pytest.mark.parametrize(
    ("first", "second", "nodes", "count"),
    [
        ("topology-zoo/Abilene.gml", "topology-zoo/Abilene.graphml", 11, 28),
        ("topology-zoo/Geant2012.gml", "topology-zoo/Geant2012.graphml", 40, 122),
        ("topology-zoo/Surfnet.gml", "topology-zoo/Surfnet.graphml", 50, 136),
        ("topology-zoo/Cogentco.gml", "topology-zoo/Cogentco.graphml", 197, 486),
        ("topology-zoo/Kdl.gml", "topology-zoo/Kdl.graphml", 754, 1790),
        ("sndlib-xml/abilene.xml", "sndlib-native/abilene.txt", 12, 30),
        ("sndlib-xml/geant.xml", "sndlib-native/geant.txt", 22, 72),
    ],
)
def test_real_networks_are_the_same_in_both_their_formats(data, first, second, nodes, count):
    first, second = (load_topology(data / "formats" / name) for name in (first, second))
    assert (len(first), first.number_of_edges()) == (nodes, count)
    assert list(first) == list(second) and links(first) == links(second)
    assert sorted(first.graph.get("demands", [])) == sorted(second.graph.get("demands", []))


def test_other_real_networks_load(data):
    formats = data / "formats"
    assert np.nanmax(load_routing(NetworkOptions(topology=formats / "repetita/Abilene.graph")).capacity) == 9953.28
    assert len(load_topology(formats / "tables/GEANT.json")) == 22
    assert len(load_topology(formats / "rocketfuel/1221.weights.intra", largest_part=True)) == 104
