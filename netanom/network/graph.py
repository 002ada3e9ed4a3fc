"""The one form that every topology takes, and the checks on the way there.

Readers return a networkx multigraph with values as the file has them. An edge may carry `place`, its line in
the file, and the graph may carry `capacity_unit`, `demands` and a note on what its file `left_out`.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import networkx as nx

from netanom.core.errors import InputError, listing
from netanom.core.units import mbps_per_unit
from netanom.core.words import simplified

MAX_NODES = 2_000
MAX_LINKS = 20_000
"""Directed backbone links."""
_WEIGHT_SPAN = 1e9
"""Past this ratio of weights, rounding would decide which paths are equal."""
_FASTEST_MBPS = 5e6
"""A bare capacity above this cannot be meant as Mbit/s."""

ANGLE = "\u203a"
"""Stands for `>` in a node's name, since `>` parts the two ends in the names of links and flows."""

ALIASES = {
    "weight": ("weight", "igpweight", "igpmetric", "ospfweight", "ospfcost", "ospf", "igp", "metric", "cost"),
    "capacity": ("capacity", "bandwidth", "bw", "speed", "linkspeedraw"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng"),
    "label": ("label", "name"),
}
"""What files call each attribute, best first, in lower-case letters alone."""


class Demands(list[tuple[str, str, float]]):
    """A static demand matrix: source, target and value. Without `in_mbps`, the file gave no unit."""

    def __init__(self, triples: Iterable[tuple[str, str, float]] = (), in_mbps: bool = True) -> None:
        super().__init__(triples)
        self.in_mbps = in_mbps


def check_size(nodes: int, links: int, name: str) -> None:
    """Refuse a network past the limits."""
    for count, limit, what in [(nodes, MAX_NODES, "nodes"), (links, MAX_LINKS, "directed links")]:
        if count > limit:
            raise InputError(
                f"{name} is over the limit of {limit:,} {what}. Merge the routers of each site into one node."
            )


def tidy(raw: nx.Graph, name: str, capacity_unit: str | None = None, largest_part: bool = False) -> nx.DiGraph:
    """A connected directed graph with distinct text names, a `weight` on each edge and `capacity` in Mbit/s.

    Parallel edges become one link with the least weight and the sum of the capacities. Loops are dropped.

    >>> raw = nx.MultiGraph([("A", "B", {"capacity": "1 Gbit/s"}), ("A", "B", {"capacity": 500})])
    >>> tidy(raw, "the graph").edges["B", "A"]
    {'weight': 1.0, 'capacity': 1500.0}
    """
    check_size(len(raw), 0, name)
    names, left_out = _node_names(raw), raw.graph.get("left_out")
    graph = nx.DiGraph(name=str(raw.graph.get("name", "")), notes=(left_out,) if left_out else ())
    graph.add_nodes_from((names[node], _coordinates(data)) for node, data in raw.nodes(data=True))
    edges = [(names[a], names[b], data) for a, b, data in raw.edges(data=True) if a != b]
    if not edges:
        raise InputError(f"{name} has no links, so it is not a topology. Give a file with nodes and links.")
    places = [data.get("place") or f"{name}, link {a}>{b}" for a, b, data in edges]
    weights = _weights([_lookup(data, "weight")[1] for _, _, data in edges], places)
    unit = raw.graph.get("capacity_unit") or capacity_unit
    scale = _rate(str(unit), f"{name}, unit of capacity") if unit else 1.0
    capacities = [_capacity(data, place, scale) for (_, _, data), place in zip(edges, places, strict=True)]
    if unit is None and any(bare and value > _FASTEST_MBPS for value, bare in capacities):
        capacities = [(math.nan if bare else value, bare) for value, bare in capacities]
        graph.graph["notes"] += (
            f"The capacities in {name} have no unit and are too large for Mbit/s, so they count as unknown. "
            'Set network.capacity_unit, such as "bit/s".',
        )
    links: dict[tuple[str, str], tuple[float, float]] = {}
    for (a, b, _), weight, (capacity, _) in zip(edges, weights, capacities, strict=True):
        for link in [(a, b)] if raw.is_directed() else [(a, b), (b, a)]:
            least, total = links.get(link, (weight, 0.0))
            links[link] = min(least, weight), total + capacity
    check_size(0, len(links), name)
    graph.add_edges_from(
        (a, b, {"weight": weight} if math.isnan(capacity) else {"weight": weight, "capacity": capacity})
        for (a, b), (weight, capacity) in links.items()
    )
    _connect(graph, name, largest_part)
    if isinstance(demands := raw.graph.get("demands"), Demands):
        named = ((names.get(a, a), names.get(b, b), value) for a, b, value in demands)
        kept = (triple for triple in named if triple[0] in graph and triple[1] in graph)
        graph.graph["demands"] = Demands(kept, demands.in_mbps)
    return graph


def number(value: object, place: str, what: str) -> float:
    """A finite number that is not negative."""
    try:
        result = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not 0 <= result < math.inf:
        raise InputError(f'{place}: the {what} is "{value}". Give a number that is not negative.')
    return result


def _lookup(data: Mapping[Any, Any], attribute: str) -> tuple[str, Any]:
    """An attribute's best alias that has a value, and that value."""
    for alias, key in _spellings(tuple(data), attribute):
        if (value := data[key]) not in (None, "") and value == value:
            return alias, value
    return "", None


@lru_cache(maxsize=1024)
def _spellings(keys: tuple[Any, ...], attribute: str) -> list[tuple[str, Any]]:
    return [(alias, key) for alias in ALIASES[attribute] for key in keys if simplified(key) == alias]


def _node_names(raw: nx.Graph) -> dict[Hashable, str]:
    """Ids, or labels where ids are mere numbers. Repeats get their ids after them; `>` and `*` belong to links."""

    def clean(text: object) -> str:
        text = " ".join(unicodedata.normalize("NFC", str(text)).replace(">", ANGLE).split())
        return "unnamed" if text in ("", "*") else text

    numbered = all(re.fullmatch(r"n?\d+", str(node)) for node in raw)
    labels = {node: _lookup(data, "label")[1] if numbered else None for node, data in raw.nodes(data=True)}
    names = {node: clean(node if label is None else label) for node, label in labels.items()}
    counts = Counter(name.casefold() for name in names.values())
    taken = {name for name, count in counts.items() if count == 1}
    for node, name in names.items():
        if counts[name.casefold()] > 1:
            name = f"{name}_{clean(node)}"
            while name.casefold() in taken:
                name += "_"
            names[node] = name
            taken.add(name.casefold())
    return names


def _coordinates(data: Mapping[Any, Any]) -> dict[str, float]:
    try:
        latitude, longitude = float(_lookup(data, "latitude")[1]), float(_lookup(data, "longitude")[1])
    except (TypeError, ValueError, OverflowError):
        return {}
    on_earth = abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude, longitude) != (0, 0)
    return {"latitude": latitude, "longitude": longitude} if on_earth else {}


def _weights(given: list[Any], places: list[str]) -> list[float]:
    if all(weight is None for weight in given):
        return [1.0] * len(given)
    weights = []
    for weight, place in zip(given, places, strict=True):
        if weight is None:
            raise InputError(f"{place} has no weight, though others do. Give every link a weight, or none.")
        weights.append(number(weight, place, "weight"))
    if (least := min(weights)) <= max(weights) / _WEIGHT_SPAN:
        raise InputError(
            f"{places[weights.index(least)]}: the weight is {least:g}. "
            "Give a weight above zero and at least a billionth of the largest."
        )
    return weights


def _capacity(data: Mapping[Any, Any], place: str, scale: float) -> tuple[float, bool]:
    """Mbit/s, NaN where unknown, and whether the value came without a unit of its own."""
    key, value = _lookup(data, "capacity")
    if value is None:
        return math.nan, False
    if isinstance(value, str) and re.fullmatch(r"\s*[\d.]+\s*[a-df-z][a-z/ ]*", value, re.I):
        return _rate(value, place), False
    in_bits = key == "linkspeedraw"
    value = number(value, place, "capacity")
    return (value / 1e6 if in_bits else value * scale) or math.nan, not in_bits


def _rate(text: str, place: str) -> float:
    """Mbit/s in a rate or a unit. Operators write "10G" for 10 Gbit/s, and a capacity in "MBPS" is not bytes."""
    try:
        return mbps_per_unit(re.sub(r"(?<![a-zA-Z])([kKmMgGtT])(BPS)?$", r"\1bit/s", text.strip()))
    except InputError:
        raise InputError(f'{place}: "{text}" is not a rate. Write it like "10 Gbit/s" or "Mbit/s".') from None


def _connect(graph: nx.DiGraph, name: str, largest_part: bool) -> None:
    order = {node: index for index, node in enumerate(graph)}
    parts = [sorted(part, key=order.__getitem__) for part in nx.strongly_connected_components(graph)]
    parts.sort(key=lambda part: (-len(part), order[part[0]]))
    if len(parts) == 1:
        return
    if not largest_part or len(parts[0]) == 1:
        described = (f"[{listing(part, 3)}]" for part in parts)
        mend = "Give each link in both directions" if nx.is_weakly_connected(graph) else "Add links between them"
        raise InputError(
            f"{name} is disconnected: it falls into {len(parts)} parts that cannot all reach each other: "
            f"{listing(described)}. {mend}, or set network.largest_part = true to keep only the first."
        )
    dropped = [node for part in parts[1:] for node in part]
    graph.remove_nodes_from(dropped)
    graph.graph["notes"] += (f"Nodes outside the largest part of {name} are left out: {listing(dropped)}.",)
