"""Static demand matrices, which give synthetic traffic its means.

A *demand* is the mean traffic from one node to another, with no course over time. Some topology files list demands
beside their links. A *raw graph* is such a file as a reader in `formats` returns it, before `graph.tidy` interprets it.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import networkx as nx

from netanom.core.errors import InputError, suggest
from netanom.network.attributes import node_names, non_negative
from netanom.network.ends import Ends


class Demand(NamedTuple):
    """The mean traffic from one node to another."""

    source: str
    target: str
    value: float


class Demands(list[Demand]):
    """A static demand matrix, as a list of its entries.

    Attributes:
        in_mbps: Whether the values are in Mbit/s. Otherwise the file gave no unit.
    """

    def __init__(self, entries: Iterable[tuple[str, str, float]] = (), in_mbps: bool = True) -> None:
        super().__init__(Demand(*entry) for entry in entries)
        self.in_mbps = in_mbps

    def both_ways_if_triangular(self) -> "Demands":
        """Add the opposite of each demand, unless some opposite is listed. A triangular matrix is undirected.

        >>> Demands([("A", "B", 5)]).both_ways_if_triangular()[1]
        Demand(source='B', target='A', value=5)
        """
        opposites = [(target, source, value) for source, target, value in self if source != target]
        listed = {(demand.source, demand.target) for demand in self}
        if any((source, target) in listed for source, target, _ in opposites):
            return self
        return Demands([*self, *opposites], self.in_mbps)


def demands_of(raw: nx.Graph, name: str) -> Demands:
    """Return the demands that a raw graph carries, if any, under the nodes' final names. Messages call it `name`."""
    demands = raw.graph.get("demands")
    if not demands:
        return Demands()
    if not isinstance(demands, Demands):
        demands = _from_json(demands, name)
        if not raw.is_directed():
            demands = demands.both_ways_if_triangular()

    # A demand may give a node by its id, or by the name that it will have.
    by_id = {str(node): node_name for node, node_name in node_names(raw).items()}
    names = {node_name: node_name for node_name in by_id.values()} | by_id
    renamed = Demands(in_mbps=demands.in_mbps)
    for source, target, value in demands:
        for end in (source, target):
            if end not in names:
                raise InputError(f'{name} has a demand of "{end}", which is not a node. {suggest(end, names)}')
        renamed.append(Demand(names[source], names[target], value))
    return renamed


def _from_json(given: Any, name: str) -> Demands:
    """Read demands written as {source: {target: value}}, or as a list of triples or of objects."""
    entries = []
    try:
        if isinstance(given, Mapping):
            given = [(source, target, value) for source, row in given.items() for target, value in row.items()]
        for entry in given:
            if isinstance(entry, dict):
                entry = (entry["source"], entry["target"], entry.get("value", entry.get("demand")))
            source, target, value = entry
            entries.append((Ends(str(source), str(target)), value))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f'{name}: write the demands like {{"A": {{"B": 10}}}}, or remove them.') from None
    demands = Demands(in_mbps=False)
    for ends, value in entries:
        number = non_negative(value, f"{name}, demand {ends.name}", "value")
        demands.append(Demand(ends.source, ends.destination, number))
    return demands
