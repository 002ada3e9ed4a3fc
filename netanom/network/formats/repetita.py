"""Repetita's `.graph` and `.demands` files. Nodes are counted from 0, edges are directed, and rates are in kbit/s.

Repetita is a public collection of networks for traffic engineering. A *demand* is the mean traffic from one node to
another. A *raw graph* has the values as the file has them, and `graph.tidy` then interprets it.
"""

import networkx as nx

from netanom.core.errors import InputError
from netanom.network.attributes import non_negative
from netanom.network.demands import Demand, Demands
from netanom.network.formats.common import Edge, Line, Node, raw_graph, sections


def read_repetita(text: str, name: str) -> nx.MultiGraph:
    """Return the raw graph in the text of a `.graph` file that messages call `name`."""
    found = _sections(text, name)
    nodes = []
    for index, line in enumerate(found.get("NODES", [])):
        label, x, y = line.fields("label x y")
        nodes.append(Node(index, {"label": label, "latitude": y, "longitude": x}))
    edges = []
    for line in found.get("EDGES", []):
        _, source, target, weight, capacity = line.fields("label src dest weight bw")
        edges.append(Edge(source, target, {"weight": weight, "capacity": capacity, "place": line.place}))
    graph = raw_graph(nodes, edges, name, directed=True)
    graph.graph["capacity_unit"] = "kbit/s"
    return graph


def read_repetita_demands(text: str, name: str, nodes: list[str]) -> Demands:
    """Return the demands in a `.demands` file, in Mbit/s.

    Args:
        text: The file's text.
        name: What messages call the file.
        nodes: The nodes of the topology, in order. The file knows them by their positions.
    """
    advice = "Set network.topology to the .graph file of these demands."
    by_position = {str(position): node for position, node in enumerate(nodes)}
    demands = Demands()
    for line in _sections(text, name).get("DEMANDS", []):
        _, source, target, kbps = line.fields("label src dest bw")
        if source not in by_position or target not in by_position:
            raise InputError(
                f"{line.place} joins nodes {source} and {target}, but the topology's are 0 to {len(nodes) - 1}. "
                + advice
            )
        mbps = non_negative(kbps, line.place, "demand") / 1000
        demands.append(Demand(by_position[source], by_position[target], mbps))

    # The demands of a smaller network would fit too, and would leave the last nodes without traffic.
    used = {node for demand in demands for node in (demand.source, demand.target)}
    count = len(used)
    is_whole_matrix = used == set(nodes[:count]) and len(demands) == count * (count - 1)
    if is_whole_matrix and 2 < count < len(nodes):
        raise InputError(f"{name} is a whole matrix for {count} nodes, but the topology has {len(nodes)}. {advice}")
    return demands


def _sections(text: str, name: str) -> dict[str, list[Line]]:
    """Return the entries of each section. Its heading announces how many there are, and column names follow it."""
    entries = {}
    for heading, lines in sections(text, name, r"(NODES|EDGES|DEMANDS) \d{1,18}").items():
        section, announced = heading.split()
        entries[section] = lines[1:]
        listed = len(entries[section])
        if listed != int(announced):
            raise InputError(f"{name} announces {announced} {section} and lists {listed}. Correct it or copy it again.")
    return entries
