"""GraphML, as the Topology Zoo, networkx, Gephi and yEd write it. networkx's own reader expands XML entities."""

from xml.etree.ElementTree import Element

import networkx as nx

from netanom.core.errors import InputError
from netanom.network.formats.graphs import Attributes, assemble


def read_graphml(root: Element, name: str) -> nx.MultiGraph:
    """Nested graphs are flattened, and a hyperedge becomes a junction. `directed` overrides a graph's `edgedefault`."""
    bodies = root.findall("graph")
    if len(bodies) != 1:
        raise InputError(f"{name} holds {len(bodies)} <graph> elements, and a topology is one. Export it alone.")
    keys = {key.get("id"): key.get("attr.name") or key.get("id", "") for key in root.iterfind("key")}
    defaults: dict[str, Attributes] = {}
    for key in root.iterfind("key[default]"):
        defaults.setdefault(key.get("for", "all"), {})[keys[key.get("id")]] = key.findtext("default")

    def attributes(element: Element) -> Attributes:
        given = {keys.get(data.get("key"), ""): data.text for data in element.findall("data")}
        return {**defaults.get("all", {}), **defaults.get(element.tag, {}), **given} if defaults else given

    drawn = root.find("key[@yfiles.type]") is not None
    nodes = []
    one_way: list[tuple[str | None, str | None, Attributes]] = []
    both_ways = one_way.copy()
    for body in bodies[0].iter("graph"):
        for node in body.findall("node"):
            data = attributes(node)
            data["isgroup"] = node.find("graph") is not None
            if drawn and (label := _drawn_label(node)):
                data["label"] = label
            nodes.append((node.get("id"), data))
        usually = "true" if body.get("edgedefault") == "directed" else "false"
        for edge in body.findall("edge"):
            edges = both_ways if edge.get("directed", usually) in ("false", "0") else one_way
            edges.append((edge.get("source"), edge.get("target"), attributes(edge)))
    for count, hyperedge in enumerate(bodies[0].iter("hyperedge"), 1):
        junction = f"hyperedge {hyperedge.get('id', count)}"
        nodes.append((junction, {"hyperedge": True}))
        for end in hyperedge.iterfind("endpoint"):
            if end.get("type", "undir") != "undir":
                raise InputError(f"{name}: {junction} has a direction. Make it undirected, or draw it as edges.")
            both_ways.append((end.get("node"), junction, attributes(hyperedge)))
    back = [(b, a, data) for a, b, data in both_ways] if one_way else []
    graph = assemble(nodes, one_way + both_ways + back, name, directed=bool(one_way))
    about = attributes(bodies[0])
    graph.graph.update(name=about.get("name") or about.get("label") or "", capacity_unit=about.get("capacity_unit"))
    if drawn and any((label.text or "").strip() for label in root.iter("EdgeLabel")):
        graph.graph["notes"] = [f"The labels drawn on the links of {name} are not weights. A property `weight` is."]
    return graph


def _drawn_label(node: Element) -> str | None:
    """The text that yEd shows on a node."""
    texts = ((label.text or "").strip() for data in node.findall("data") for label in data.iter("NodeLabel"))
    return next(filter(None, texts), None)
