"""The one form that every topology takes, and the checks on the way to it.

Each reader in `formats` returns a *raw graph*: a networkx multigraph with its values as the file has them. An edge
may carry `place`, its line in the file, and the graph may carry `capacity_unit`, `demands` and a list of `notes`.

`tidy` turns it into a directed graph with one *link* for each direction between two neighbours, which `routing.py` can
route. Parallel edges are the *interfaces* of one link. A *weight* is a link's cost in shortest-path routing, and a
*junction* is a node that only passes traffic on.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx

from netanom.core.errors import InputError, listing
from netanom.core.words import counted
from netanom.network.attributes import (
    attribute_of,
    is_down,
    node_data,
    node_names,
    non_negative,
    rate_mbps,
    stated_capacity,
)
from netanom.network.demands import Demands, demands_of
from netanom.network.ends import Ends
from netanom.network.routing import end_nodes

MAX_NODES = 2_000
MAX_LINKS = 20_000
"""The most directed backbone links."""

MAX_WEIGHT_RATIO = 1e9
"""Past this ratio of the largest weight to the smallest, rounding would decide which paths are of equal length."""

MAX_BARE_CAPACITY = 5e6
"""A capacity without a unit counts as Mbit/s. Above this, 5 Tbit/s, it must have been meant in a smaller unit."""


class _Edge(NamedTuple):
    """An edge of a raw graph that is in service."""

    ends: Ends
    data: Mapping[Any, Any]
    place: str
    """Where it is in its file, for messages."""


class _Interface(NamedTuple):
    """One of the parallel edges that make up a directed link."""

    weight: float
    capacity: float
    multiplicity: int
    """1, unless the edge comes from a graph that was tidied before and stands for several."""


def check_size(name: str, *, nodes: int = 0, links: int = 0) -> None:
    """Refuse a network with too many nodes or directed links. Readers call this as they go, so as to stop early.

    Args:
        name: What messages call the file.
        nodes: The number of nodes so far.
        links: The number of directed links so far.
    """
    advice = "Merge the routers of each site into one node."
    if nodes > MAX_NODES:
        raise InputError(f"{name} is over the limit of {MAX_NODES:,} nodes. {advice}")
    if links > MAX_LINKS:
        raise InputError(f"{name} is over the limit of {MAX_LINKS:,} directed links. {advice}")


def tidy(raw: nx.Graph, name: str, capacity_unit: str | None = None, largest_part: bool = False) -> nx.DiGraph:
    """Turn a raw graph, or a user's networkx graph, into the form that `load_topology` describes.

    Parallel edges become one link. Loops are dropped, and so are nodes and links that are down.

    Args:
        raw: The graph as it was read.
        name: What messages call it.
        capacity_unit: The unit of capacities that have none, unless the graph states one.
        largest_part: Whether a disconnected graph is cut down to its largest part, instead of being refused.

    >>> raw = nx.MultiGraph([("A", "B", {"capacity": "1 Gbit/s"}), ("A", "B", {"capacity": 500})])
    >>> tidy(raw, "the graph").edges["B", "A"]
    {'weight': 1.0, 'capacity': 1500.0, 'interfaces': 2}
    """
    check_size(name, nodes=len(raw))
    notes = []
    # A reader gives its notes as a list. A graph that was tidied before has a tuple, whose notes are not repeated.
    if isinstance(raw.graph.get("notes"), list):
        notes += raw.graph["notes"]

    graph, edges = _in_service(raw, name, notes)
    weights = _weights(edges)
    capacities = _capacities_mbps(edges, raw.graph.get("capacity_unit") or capacity_unit, name, notes)
    interfaces = _interfaces_by_link(edges, weights, capacities, raw.is_directed())
    check_size(name, links=len(interfaces))
    for link, parallel in interfaces.items():
        graph.add_edge(*link, **_merged(parallel))

    _require_connected(graph, name, largest_part, notes)
    one_way = [link.name for link in interfaces if graph.has_edge(*link) and link.reversed() not in interfaces]
    if one_way:
        notes.append(
            f"{name} has {counted(len(one_way), 'link')} with one way only: {listing(one_way, 3)}. "
            "If traffic takes both directions, give both, or make the graph undirected."
        )
    if len(end_nodes(graph)) < 2:
        raise InputError(f"{name} has fewer than two nodes that are not junctions. Check that it is the right file.")

    # Reports show the notes, and must not show the user's folders.
    graph.graph["notes"] = tuple(note.replace(name, Path(name).name) for note in notes)
    demands = demands_of(raw, name)
    if demands:
        kept = [demand for demand in demands if demand.source in graph and demand.target in graph]
        graph.graph["demands"] = Demands(kept, demands.in_mbps)
    return graph


def _in_service(raw: nx.Graph, name: str, notes: list[str]) -> tuple[nx.DiGraph, list[_Edge]]:
    """Return a graph of the nodes that are up, still without links, and the edges between them that are up."""
    names = node_names(raw)
    graph = nx.DiGraph(name=str(raw.graph.get("name", "")))
    down = []
    for node, node_name in names.items():
        if is_down(raw.nodes[node]):
            down.append(node_name)
        else:
            graph.add_node(node_name, **node_data(raw.nodes[node]))

    edges = []
    for source, target, data in raw.edges(data=True):
        ends = Ends(names[source], names[target])
        if ends.is_loop or ends.source not in graph or ends.destination not in graph:
            continue
        if is_down(data):
            down.append(ends.name)
        else:
            edges.append(_Edge(ends, data, data.get("place") or f"{name}, link {ends.name}"))

    if not edges:
        raise InputError(f"{name} has no links, or none that are up. Give a topology with nodes and links.")
    if down:
        notes.append(f"What is down in {name} is left out: {listing(down)}.")
    return graph, edges


def _weights(edges: list[_Edge]) -> list[float]:
    """Return each edge's weight, or 1 for all if none has a weight."""
    given = [attribute_of(edge.data, "weight") for edge in edges]
    if all(weight is None for weight in given):
        return [1.0] * len(edges)
    weights = []
    for edge, weight in zip(edges, given, strict=True):
        if weight is None:
            raise InputError(f"{edge.place} has no weight, though others do. Give every link a weight, or none.")
        weights.append(non_negative(weight, edge.place, "weight"))
    smallest = min(weights)
    if smallest <= max(weights) / MAX_WEIGHT_RATIO:
        raise InputError(
            f"{edges[weights.index(smallest)].place}: the weight is {smallest:g}. "
            "Give a weight above zero and at least a billionth of the largest."
        )
    return weights


def _capacities_mbps(edges: list[_Edge], unit: str | None, name: str, notes: list[str]) -> list[float]:
    """Return each edge's capacity in Mbit/s, or NaN where it is unknown. Bare numbers are in `unit`."""
    stated = [stated_capacity(edge.data, edge.place) for edge in edges]
    mbps_per_bare_number = 1.0
    if unit:
        mbps_per_bare_number = rate_mbps(str(unit), f"{name}, unit of capacity")
    elif any(value > MAX_BARE_CAPACITY and not in_mbps for value, in_mbps in stated):
        mbps_per_bare_number = math.nan
        notes.append(
            f"The capacities in {name} have no unit and are too large for Mbit/s, so they count as unknown. "
            'Set network.capacity_unit, such as "bit/s".'
        )
    return [value if in_mbps else value * mbps_per_bare_number for value, in_mbps in stated]


def _interfaces_by_link(
    edges: list[_Edge], weights: list[float], capacities: list[float], directed: bool
) -> dict[Ends, list[_Interface]]:
    """Collect the parallel edges of each directed link. An undirected edge serves both directions."""
    interfaces = defaultdict(list)
    for edge, weight, capacity in zip(edges, weights, capacities, strict=True):
        multiplicity = edge.data.get("interfaces")
        if not isinstance(multiplicity, int) or multiplicity < 1:
            multiplicity = 1
        interface = _Interface(weight, capacity, multiplicity)
        interfaces[edge.ends].append(interface)
        if not directed:
            interfaces[edge.ends.reversed()].append(interface)
    return interfaces


def _merged(parallel: list[_Interface]) -> dict[str, float]:
    """Return the attributes of a link. OSPF uses every interface of the least cost and no other (RFC 2328, 16.8)."""
    weight = min(interface.weight for interface in parallel)
    used = [interface for interface in parallel if interface.weight == weight]
    capacity = sum(interface.capacity for interface in used)
    count = sum(interface.multiplicity for interface in used)
    attributes = {"weight": weight}
    if not math.isnan(capacity):
        attributes["capacity"] = capacity
    if count > 1:
        attributes["interfaces"] = count
    return attributes


def _require_connected(graph: nx.DiGraph, name: str, largest_part: bool, notes: list[str]) -> None:
    """Refuse a disconnected graph or, with `largest_part`, remove the nodes of its smaller parts."""
    if nx.is_strongly_connected(graph):
        return
    # Within a part, every node can reach every other. The largest comes first, and the file's order breaks ties.
    position = {node: index for index, node in enumerate(graph)}
    parts = [sorted(part, key=position.__getitem__) for part in nx.strongly_connected_components(graph)]
    parts.sort(key=lambda part: (-len(part), position[part[0]]))
    if not largest_part or len(parts[0]) == 1:
        advice = "Add links between them"
        if nx.is_weakly_connected(graph):
            advice = "Give each link in both directions"
        described = listing(f"[{listing(part, 3)}]" for part in parts)
        raise InputError(
            f"{name} is disconnected: it falls into {len(parts)} parts that cannot all reach each other: "
            f"{described}. {advice}, or set network.largest_part = true to keep only the first."
        )
    dropped = [node for part in parts[1:] for node in part]
    graph.remove_nodes_from(dropped)
    notes.append(f"Nodes outside the largest part of {name} are left out: {listing(dropped)}.")
