"""GraphML, as the Topology Zoo, networkx, Gephi and yEd write it.

networkx's own reader expands XML entities, which is unsafe, and refuses hyperedges and edges of mixed direction.

A *hyperedge* joins any number of nodes. It becomes a *junction*, a node that only passes traffic on, with an edge to
each of them. The result is a *raw graph*, with the values as the file has them, which `graph.tidy` then interprets.
"""

from collections import defaultdict
from xml.etree.ElementTree import Element

import networkx as nx

from netanom.core.errors import InputError
from netanom.network.formats.common import Attributes, Edge, Node, raw_graph


def read_graphml(root: Element, name: str) -> nx.MultiGraph:
    """Return the raw graph in a GraphML document. Nested graphs are flattened, and a hyperedge becomes a junction."""
    graphs = root.findall("graph")
    if len(graphs) != 1:
        raise InputError(f"{name} holds {len(graphs)} <graph> elements, and a topology is one. Export it alone.")
    [outermost] = graphs
    keys = _Keys(root)
    from_yed = root.find("key[@yfiles.type]") is not None

    nodes = []
    directed = []
    undirected = []
    for body in outermost.iter("graph"):
        for node in body.findall("node"):
            attributes = keys.attributes(node)
            attributes["isgroup"] = node.find("graph") is not None
            if from_yed:
                attributes["label"] = _drawn_label(node) or attributes.get("label")
            nodes.append(Node(node.get("id"), attributes))
        directed_by_default = "true" if body.get("edgedefault") == "directed" else "false"
        for element in body.findall("edge"):
            edge = Edge(element.get("source"), element.get("target"), keys.attributes(element))
            if element.get("directed", directed_by_default) in ("false", "0"):
                undirected.append(edge)
            else:
                directed.append(edge)

    for number, hyperedge in enumerate(outermost.iter("hyperedge"), start=1):
        junction = f"hyperedge {hyperedge.get('id', number)}"
        nodes.append(Node(junction, {"hyperedge": True}))
        for end in hyperedge.iterfind("endpoint"):
            if end.get("type", "undir") != "undir":
                raise InputError(f"{name}: {junction} has a direction. Make it undirected, or draw it as edges.")
            undirected.append(Edge(end.get("node"), junction, keys.attributes(hyperedge)))

    # If any edge is directed, so is the whole graph, and an undirected edge then needs both of its directions.
    edges = directed + undirected
    if directed:
        edges += [edge.reversed() for edge in undirected]
    graph = raw_graph(nodes, edges, name, directed=bool(directed))
    graph_attributes = keys.attributes(outermost)
    graph.graph["name"] = graph_attributes.get("name") or graph_attributes.get("label") or ""
    graph.graph["capacity_unit"] = graph_attributes.get("capacity_unit")
    if from_yed and any((label.text or "").strip() for label in root.iter("EdgeLabel")):
        graph.graph["notes"] = [f"The labels drawn on the links of {name} are not weights. A property `weight` is."]
    return graph


class _Keys:
    """A document's <key> elements, which give the names and the defaults of its attributes."""

    def __init__(self, root: Element) -> None:
        self.names = {}
        self.defaults: dict[str, Attributes] = defaultdict(dict)  # By the tag that they are for, or "all".
        for key in root.iterfind("key"):
            attribute = key.get("attr.name") or key.get("id", "")
            self.names[key.get("id")] = attribute
            if key.find("default") is not None:
                self.defaults[key.get("for", "all")][attribute] = key.findtext("default")

    def attributes(self, element: Element) -> Attributes:
        """Return the values of a node, an edge or a graph by their names, with defaults for those that it lacks."""
        given = {self.names.get(data.get("key"), ""): data.text for data in element.findall("data")}
        return self.defaults["all"] | self.defaults[element.tag] | given


def _drawn_label(node: Element) -> str | None:
    """Return the text that yEd shows on a node."""
    for label in node.iterfind("data//NodeLabel"):
        if label.text and label.text.strip():
            return label.text.strip()
    return None
