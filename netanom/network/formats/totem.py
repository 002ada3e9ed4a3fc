"""The domain XML of the TOTEM toolbox, in which GEANT was published.

A *domain* is one network. Its <topology> lists the nodes and links, and its <igp> the settings of the routing protocol,
in which a link's `metric` is its weight. The result is a *raw graph*, which `graph.tidy` then interprets.
"""

from xml.etree.ElementTree import Element

import networkx as nx

from netanom.files.archives import natural_key
from netanom.network.formats.common import Edge, Node, raw_graph


def read_totem(root: Element, name: str) -> nx.MultiGraph:
    """Return the raw graph in a TOTEM domain. Links are directed, and down if an interface is. Nodes are sorted."""
    nodes = []
    interface_status = {}
    for node in root.iterfind("topology/nodes/node"):
        location = _child(node, "location").attrib
        nodes.append(Node(node.get("id"), {**location, "status": node.findtext("status")}))
        for interface in node.iterfind("interfaces/interface"):
            interface_status[node.get("id"), interface.get("id")] = interface.findtext("status", "")
    nodes.sort(key=lambda node: natural_key(node.id))

    igp_settings = {link.get("id"): _child(link, "static") for link in root.iterfind("igp/links/link")}
    edges = []
    for link in root.iterfind("topology/links/link"):
        source = _child(link, "from")
        target = _child(link, "to")
        statuses = [link.findtext("status", "")]
        statuses += [interface_status.get((end.get("node"), end.get("if")), "") for end in (source, target)]
        igp = igp_settings.get(link.get("id"), Element("static"))
        # Without a bandwidth, the capacity is the maximum bandwidth, or else the maximum reservable one.
        capacity = link.findtext("bw") or igp.findtext("mbw") or igp.findtext("mrbw")
        attributes = {"weight": igp.findtext("metric"), "capacity": capacity}
        if any(status.strip().lower() == "down" for status in statuses):
            attributes["status"] = "down"
        edges.append(Edge(source.get("node"), target.get("node"), attributes))

    graph = raw_graph(nodes, edges, name, directed=True)
    graph.graph["capacity_unit"] = _child(root, "info/units/unit[@type='bandwidth']").get("value", "").lower()
    return graph


def _child(element: Element, path: str) -> Element:
    """Return the first element at a path, or an empty one."""
    return next(element.iterfind(path), Element("missing"))
