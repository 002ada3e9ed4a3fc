"""Static demand matrices, which give synthetic traffic its means."""

from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx

from netanom.core.errors import InputError, suggest
from netanom.network.attributes import node_names, number


class Demands(list[tuple[str, str, float]]):
    """A static demand matrix: source, target and value. Without `in_mbps`, the file gave no unit."""

    def __init__(self, triples: Iterable[tuple[str, str, float]] = (), in_mbps: bool = True) -> None:
        super().__init__(triples)
        self.in_mbps = in_mbps

    def both_ways_if_triangular(self) -> "Demands":
        """A matrix that never lists both A>B and B>A is undirected, and each demand stands for both.

        >>> Demands([("A", "B", 5)]).both_ways_if_triangular()
        [('A', 'B', 5), ('B', 'A', 5)]
        """
        pairs = {(a, b) for a, b, _ in self if a != b}
        if any((b, a) in pairs for a, b in pairs):
            return self
        return Demands([*self, *((b, a, value) for a, b, value in self if a != b)], self.in_mbps)


def demands_of(raw: nx.Graph, name: str) -> Demands:
    """A graph's static demands, between our names for its nodes. They may be given as {source: {target: value}}."""
    if not (given := raw.graph.get("demands")):
        return Demands()
    if not isinstance(given, Demands):
        try:
            if isinstance(given, Mapping):
                rows = [(a, b, value) for a, row in given.items() for b, value in row.items()]
            else:
                rows = [_demand_row(row) for row in given]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(f'{name}: write the demands like {{"A": {{"B": 10}}}}, or remove them.') from None
        triples = ((str(a), str(b), number(value, f"{name}, demand {a}>{b}", "value")) for a, b, value in rows)
        given = Demands(triples, in_mbps=False)
        given = given if raw.is_directed() else given.both_ways_if_triangular()
    names = {str(node): ours for node, ours in node_names(raw).items()}
    names = {ours: ours for ours in names.values()} | names
    if unknown := [end for a, b, _ in given for end in (a, b) if end not in names]:
        raise InputError(f'{name} has a demand of "{unknown[0]}", which is not a node. {suggest(unknown[0], names)}')
    return Demands(((names[a], names[b], value) for a, b, value in given), given.in_mbps)


def _demand_row(row: Any) -> tuple[Any, Any, Any]:
    a, b, value = (row["source"], row["target"], row.get("value", row.get("demand"))) if isinstance(row, dict) else row
    return a, b, value
