"""The one form that every topology takes, and the checks on the way there.

Readers return a networkx multigraph with values as the file has them. An edge may carry `place`, its line in
the file, and the graph may carry `capacity_unit`, `demands` and `notes` for the user.
"""

import math
from pathlib import Path
from typing import Any

import networkx as nx

from netanom.core.errors import InputError, listing
from netanom.core.words import counted
from netanom.network.attributes import is_down, link_capacity, link_weights, node_data, node_names, rate_mbps
from netanom.network.demands import Demands, demands_of

MAX_NODES = 2_000
MAX_LINKS = 20_000
"""Directed backbone links."""
_FASTEST_MBPS = 5e6
"""A bare capacity above this cannot be meant as Mbit/s."""


def check_size(nodes: int, links: int, name: str) -> None:
    """Refuse a network past the limits."""
    for count, limit, what in [(nodes, MAX_NODES, "nodes"), (links, MAX_LINKS, "directed links")]:
        if count > limit:
            raise InputError(
                f"{name} is over the limit of {limit:,} {what}. Merge the routers of each site into one node."
            )


def tidy(raw: nx.Graph, name: str, capacity_unit: str | None = None, largest_part: bool = False) -> nx.DiGraph:
    """A connected directed graph with distinct text names, a `weight` on each edge and `capacity` in Mbit/s.

    Of parallel edges, only those of the least weight carry traffic. They become one link, with the sum of their
    capacities and their number as `interfaces`. Loops, and nodes and links that are down, are dropped. A node that
    only joins links is marked as a `junction`.

    >>> raw = nx.MultiGraph([("A", "B", {"capacity": "1 Gbit/s"}), ("A", "B", {"capacity": 500})])
    >>> tidy(raw, "the graph").edges["B", "A"]
    {'weight': 1.0, 'capacity': 1500.0, 'interfaces': 2}
    """
    check_size(len(raw), 0, name)
    names, notes = node_names(raw), raw.graph.get("notes")
    notes = list(notes) if isinstance(notes, list) else []  # A reader's. Those of a tidy graph are a tuple.
    graph = nx.DiGraph(name=str(raw.graph.get("name", "")))
    nodes = ((node, data) for node, data in raw.nodes(data=True) if node in names and not is_down(data))
    graph.add_nodes_from((names[node], node_data(data)) for node, data in nodes)
    edges, down = [], [node for node in names.values() if node not in graph]
    for a, b, data in raw.edges(data=True):
        if a != b and names[a] in graph and names[b] in graph:
            if is_down(data):
                down.append(f"{names[a]}>{names[b]}")
            else:
                edges.append((names[a], names[b], data))
    if not edges:
        raise InputError(f"{name} has no links{' that are up' * bool(down)}. Give a topology with nodes and links.")
    if down:
        notes.append(f"What is down in {name} is left out: {listing(down)}.")
    places = [data.get("place") or f"{name}, link {a}>{b}" for a, b, data in edges]
    weights = link_weights([data for _, _, data in edges], places)
    unit = raw.graph.get("capacity_unit") or capacity_unit
    scale = rate_mbps(str(unit), f"{name}, unit of capacity") if unit else 1.0
    capacities = [link_capacity(data, place, scale) for (_, _, data), place in zip(edges, places, strict=True)]
    if unit is None and any(bare and value > _FASTEST_MBPS for value, bare in capacities):
        capacities = [(math.nan if bare else value, bare) for value, bare in capacities]
        notes.append(
            f"The capacities in {name} have no unit and are too large for Mbit/s, so they count as unknown. "
            'Set network.capacity_unit, such as "bit/s".'
        )
    links = _merge_parallel(edges, weights, [value for value, _ in capacities], raw.is_directed())
    check_size(0, len(links), name)
    graph.add_edges_from((a, b, data) for (a, b), data in links.items())
    notes += _connect(graph, name, largest_part)
    if one_way := [f"{a}>{b}" for a, b in links if (b, a) not in links and a in graph and b in graph]:
        notes.append(
            f"{counted(len(one_way), 'link')} of {name} run{'s' * (len(one_way) == 1)} one way only: "
            f"{listing(one_way, 3)}. If traffic takes both directions, give both, or make the graph undirected."
        )
    if sum(not junction for _, junction in graph.nodes(data="junction")) < 2:
        raise InputError(f"{name} has fewer than two nodes that are not junctions. Check that it is the right file.")
    graph.graph["notes"] = tuple(note.replace(name, Path(name).name) for note in notes)  # Reports show them.
    if demands := demands_of(raw, name):
        kept = (triple for triple in demands if triple[0] in graph and triple[1] in graph)
        graph.graph["demands"] = Demands(kept, demands.in_mbps)
    return graph


def _merge_parallel(
    edges: list[tuple[str, str, Any]], weights: list[float], capacities: list[float], directed: bool
) -> dict[tuple[str, str], dict[str, float]]:
    """Each directed link's attributes. OSPF uses every interface of the least cost, and no other (RFC 2328, 16.8)."""
    links: dict[tuple[str, str], tuple[float, float, int]] = {}
    for (a, b, data), weight, capacity in zip(edges, weights, capacities, strict=True):
        count = max(data["interfaces"], 1) if type(data.get("interfaces")) is int else 1
        for link in [(a, b)] if directed else [(a, b), (b, a)]:
            least, total, before = links.get(link, (math.inf, 0.0, 0))
            if weight <= least:
                links[link] = (weight, capacity, count) if weight < least else (least, total + capacity, before + count)
    return {
        link: {"weight": weight} | ({"capacity": total} if total > 0 else {}) | ({"interfaces": n} if n > 1 else {})
        for link, (weight, total, n) in links.items()
    }


def _connect(graph: nx.DiGraph, name: str, largest_part: bool) -> list[str]:
    """Refuse a disconnected graph, or cut it down to its largest part and return a note on that."""
    if nx.is_strongly_connected(graph):
        return []
    order = {node: index for index, node in enumerate(graph)}
    parts = [sorted(part, key=order.__getitem__) for part in nx.strongly_connected_components(graph)]
    parts.sort(key=lambda part: (-len(part), order[part[0]]))
    if not largest_part or len(parts[0]) == 1:
        described = (f"[{listing(part, 3)}]" for part in parts)
        fix = "Give each link in both directions" if nx.is_weakly_connected(graph) else "Add links between them"
        raise InputError(
            f"{name} is disconnected: it falls into {len(parts)} parts that cannot all reach each other: "
            f"{listing(described)}. {fix}, or set network.largest_part = true to keep only the first."
        )
    dropped = [node for part in parts[1:] for node in part]
    graph.remove_nodes_from(dropped)
    return [f"Nodes outside the largest part of {name} are left out: {listing(dropped)}."]
