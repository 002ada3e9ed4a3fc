"""SNDlib networks, as XML and in the library's native text format. Their routing costs are prices, not IGP weights.

SNDlib is a public library of network design problems. Its files list nodes, links and *demands*, which are the mean
traffic between two nodes. An *IGP weight* is a link's cost in shortest-path routing. These files have none, so their
paths go by hop count. The result is a *raw graph*, which `graph.tidy` then interprets.
"""

import re
from xml.etree.ElementTree import Element

import networkx as nx

from netanom.core.units import mbps_per_unit
from netanom.network.attributes import non_negative
from netanom.network.demands import Demand, Demands
from netanom.network.formats.common import Edge, Line, Node, raw_graph, sections

# The line that opens a section of the native format, such as "NODES (", or an empty section, "META ( )".
_HEADING = r"(META|NODES|LINKS|DEMANDS|ADMISSIBLE_PATHS) \(( \))?"


def read_sndlib_xml(root: Element, name: str) -> nx.MultiGraph:
    """Return the raw graph, with its demands, in an SNDlib XML document that messages call `name`."""
    in_degrees = root.find("networkStructure/nodes[@coordinatesType='pixel']") is None
    nodes = []
    for node in root.iterfind("networkStructure/nodes/node"):
        position = {}
        if in_degrees:
            position = {"latitude": node.findtext("coordinates/y"), "longitude": node.findtext("coordinates/x")}
        nodes.append(Node(node.get("id"), position))
    edges = []
    for link in root.iterfind("networkStructure/links/link"):
        edges.append(Edge(*_ends(link), {"capacity": link.findtext("preInstalledModule/capacity")}))
    demands = []
    for demand in root.iterfind("demands/demand"):
        place = f"{name}, {demand.get('id')}"
        traffic = _traffic(demand.findtext("routingUnit", "1"), demand.findtext("demandValue"), place)
        demands.append(Demand(*_ends(demand), traffic))
    measured = root.find("meta/time") is not None and not edges
    return _build(nodes, edges, demands, root.findtext("meta/unit", ""), name, measured)


def _ends(element: Element) -> tuple[str, str]:
    return element.findtext("source", "").strip(), element.findtext("target", "").strip()


def _traffic(routing_unit: str, value: str | None, place: str) -> float:
    """Return a demand's traffic in the file's unit. Its value counts routing units."""
    return non_negative(routing_unit, place, "routing unit") * non_negative(value, place, "demand")


def read_sndlib_native(text: str, name: str) -> nx.MultiGraph:
    """Return the raw graph, with its demands, in the text of a native SNDlib file that messages call `name`."""
    found = sections(text.replace("(", " ( ").replace(")", " ) "), name, _HEADING)

    def entries(section: str) -> list[Line]:
        return [line for line in found.get(f"{section} (", []) if line.words != [")"]]

    nodes = []
    for line in entries("NODES"):
        position = {}
        if len(line.words) > 3:  # The coordinates are optional.
            _, _, longitude, latitude = line.fields("id ( longitude latitude")
            position = {"latitude": latitude, "longitude": longitude}
        nodes.append(Node(line.words[0], position))
    edges = []
    for line in entries("LINKS"):
        _, _, source, target, _, capacity = line.fields("id ( source target ) capacity")
        edges.append(Edge(source, target, {"capacity": capacity, "place": line.place}))
    demands = []
    for line in entries("DEMANDS"):
        _, _, source, target, _, routing_unit, value = line.fields("id ( source target ) routing_unit value")
        demands.append(Demand(source, target, _traffic(routing_unit, value, line.place)))
    meta = {line.words[0]: line.words[-1] for line in entries("META")}
    return _build(nodes, edges, demands, meta.get("unit", ""), name, measured=False)


def _build(
    nodes: list[Node], edges: list[Edge], listed: list[Demand], unit: str, name: str, measured: bool
) -> nx.MultiGraph:
    """Build the graph from either format.

    SNDlib says in a separate model file whether links and demands are directed, so this goes by what is listed. Links
    are directed if most of them have their opposite listed too; otherwise an opposite is a parallel link. Demands are
    directed if the links are, if any demand has its opposite, or if the file is a `measured` traffic matrix.
    """
    pairs = {(edge.source, edge.target) for edge in edges if edge.source != edge.target}
    with_opposite = {(source, target) for source, target in pairs if (target, source) in pairs}
    directed = len(with_opposite) > len(pairs) / 2
    two_way_edges = edges
    if directed:
        two_way_edges = [edge for edge in edges if (edge.source, edge.target) not in with_opposite]
    opposites = [edge.reversed() for edge in two_way_edges]
    graph = raw_graph(nodes, edges + opposites, name, directed=True)

    # Mbit/s is spelt MBITPERSEC. Most networks state no unit.
    stated_unit = re.fullmatch(r"(?P<prefix>[KMGT]?)BITPERSEC", unit.strip().upper())
    scale = 1.0
    if stated_unit:
        graph.graph["capacity_unit"] = f"{stated_unit['prefix']}bit/s"
        scale = mbps_per_unit(graph.graph["capacity_unit"])

    scaled = [(source, target, scale * traffic) for source, target, traffic in listed]
    demands = Demands(scaled, in_mbps=bool(stated_unit))
    if not directed and not measured:
        demands = demands.both_ways_if_triangular()
    graph.graph["demands"] = demands
    return graph
