import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netanom.core.errors import InputError
from netanom.network import routing as module
from netanom.network.routing import route
from netanom.network.topology import NetworkOptions, load_routing


def column(routing, flow):
    shares = routing.directions([routing.flow_index[flow]])[0]
    return {link: share for link, share in zip(routing.links, shares, strict=True) if share}


def walked(graph, origin, destination):
    """The same column, by following the traffic hop by hop."""
    distance = nx.shortest_path_length(graph, target=destination, weight="weight")
    shares, waiting = {f"*>{origin}": 1.0}, [(origin, 1.0)] if origin in distance else []
    while waiting:
        node, amount = waiting.pop()
        if node == destination:
            shares[f"{node}>*"] = shares.get(f"{node}>*", 0) + amount
        hops = [n for n, e in graph[node].items() if distance.get(n, np.inf) + e["weight"] == distance[node]]
        for hop in hops:
            shares[f"{node}>{hop}"] = shares.get(f"{node}>{hop}", 0) + amount / len(hops)
            waiting.append((hop, amount / len(hops)))
    return shares


@given(st.integers(3, 8), st.integers(0, 10**6), st.integers(0, 3))
def test_routing_equals_a_walk_hop_by_hop_also_with_links_down(nodes, seed, failures):
    rng = np.random.default_rng(seed)
    graph = nx.compose(nx.cycle_graph(nodes), nx.gnp_random_graph(nodes, 0.3, seed)).to_directed()
    nx.set_edge_attributes(graph, {edge: int(rng.integers(1, 3)) for edge in graph.edges}, "weight")
    down = [tuple(edge) for edge in rng.permutation(list(graph.edges))[:failures].tolist()]
    routing, left = route(graph, down), nx.restricted_view(graph, [], down)
    assert len(routing.links) == graph.number_of_edges() + 2 * nodes
    for a in graph:
        for b in graph:
            assert column(routing, f"{a}>{b}") == pytest.approx(walked(left, a, b))


def test_traffic_splits_at_each_hop_and_not_over_whole_paths():
    graph = nx.Graph(["SA", "SB", "AC", "AD", "BE", "CT", "DT", "ET"]).to_directed()
    shares = column(route(graph), "S>T")
    assert (shares["S>A"], shares["S>B"], shares["A>C"], shares["T>*"]) == (0.5, 0.5, 0.25, 1)


def test_weights_that_differ_only_by_rounding_are_equal():
    graph = nx.Graph()
    graph.add_weighted_edges_from([("A", "B", 0.1), ("B", "C", 0.2), ("A", "C", 0.3)])
    assert column(route(graph.to_directed()), "A>C")["A>C"] == 0.5


def test_abilene_has_the_published_shape_and_rank():
    matrix = load_routing(NetworkOptions()).matrix.toarray()
    assert matrix.shape == (54, 144)
    assert np.linalg.matrix_rank(matrix) == 42


def test_abilene_equals_zhangs_matrix_link_by_link(data):
    routing, theirs = load_routing(NetworkOptions()), np.zeros((54, 144))
    for line in (data / "abilene/zhang/A").read_text().splitlines()[2:]:
        link, flow, row, place, share = line.split()
        theirs[int(row) - 1, int(place) - 1] = float(share)
        assert routing.links[int(row) - 1] == link.replace(",", ">")
        assert routing.flows[int(place) - 1] == flow.replace(",", ">")
    assert np.array_equal(routing.matrix.toarray(), theirs)


def test_measured_links_keep_their_rows_names_and_capacities():
    whole = load_routing(NetworkOptions())
    some = whole.measured([30, 3])
    assert some.links == ("*>ATLA-M5", "ATLAng>IPLSng")
    assert np.array_equal(some.capacity, [np.nan, 2480], equal_nan=True)
    assert np.array_equal(some.matrix.toarray(), whole.matrix.toarray()[[30, 3]])


def test_paths_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(module, "MAX_ENTRIES", 1000)
    with pytest.raises(InputError, match="limit of 1,000 entries"):
        route(nx.path_graph(20).to_directed())


def test_a_caller_may_limit_the_flows():
    assert len(load_routing(NetworkOptions(), max_flows=144).flows) == 144
    with pytest.raises(InputError, match="144 flows, over the limit of 143"):
        load_routing(NetworkOptions(), max_flows=143)
