"""Plain lists with a directed link on each line: Rocketfuel's, and the two that come with Yin Zhang's Abilene.

Rocketfuel is a public dataset of internet providers' topologies, and Zhang's is one of the Abilene network and its
traffic. Each reader takes a file's `text`, and the `name` that messages call it. It returns a *raw graph*, with the
values as the file has them, which `graph.tidy` then interprets.
"""

import networkx as nx

from netanom.network.ends import OUTSIDE
from netanom.network.formats.common import Edge, Node, lines, raw_graph, sections, sorted_nodes


def read_rocketfuel(text: str, name: str) -> nx.MultiGraph:
    """Return the raw graph in a Rocketfuel `.intra` file. Its third column, a weight or a latency, is the weight."""
    edges = []
    for line in lines(text, name):
        source, target, weight = line.fields("source target weight")
        edges.append(Edge(source, target, {"weight": weight, "place": line.place}))
    return raw_graph(sorted_nodes(edges), edges, name, directed=True)


def read_zhang_topology(text: str, name: str) -> nx.MultiGraph:
    """Return the raw graph in Zhang's `topo-*.txt`: routers, then links with their kbit/s and their OSPF weight."""
    found = sections(text, name, "router|link")
    nodes = []
    for line in found.get("router", []):
        router, _, latitude, longitude = line.fields("name city latitude longitude")
        nodes.append(Node(router, {"latitude": latitude, "longitude": longitude}))
    edges = []
    for line in found.get("link", []):
        source, target, capacity, weight = line.fields("x y capacity weight")
        edges.append(Edge(source, target, {"weight": weight, "capacity": capacity, "place": line.place}))
    graph = raw_graph(nodes, edges, name, directed=True)
    graph.graph["capacity_unit"] = "kbit/s"
    return graph


def read_zhang_links(text: str, name: str) -> nx.MultiGraph:
    """Return the raw graph in Zhang's `links`, which only names them: "A,B", and "*,A" and "A,*" for each node."""
    nodes = {}
    edges = []
    for line in lines(text, name):
        source, _, target = line.words[0].partition(",")
        if source == OUTSIDE:
            nodes[target] = Node(target, {})
        elif target == OUTSIDE:
            nodes[source] = Node(source, {})
        else:
            edges.append(Edge(source, target, {}))
    graph = raw_graph(nodes.values(), edges, name, directed=True)
    graph.graph["notes"] = [f"{name} has no weights, so paths go by hop count. The topo file and A have them."]
    return graph
