"""What the readers share: building the raw graph, and reading a text file by lines and sections.

A *raw graph* has the nodes, edges and attributes as a file states them, before `network.graph.tidy` interprets them.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import networkx as nx

from netanom.core.errors import InputError, suggest
from netanom.files.archives import natural_key
from netanom.network.graph import check_size

Attributes = dict[str, Any]

MAX_PARALLEL_EDGES = 10
"""Parallel edges merge into one link, so a file may have this many times as many edges as the limit on links."""


class Node(NamedTuple):
    id: Any
    attributes: Attributes


class Edge(NamedTuple):
    source: Any
    target: Any
    attributes: Attributes
    """Those of the file. A reader may add "place", which tells messages where in the file the edge stands."""

    def reversed(self) -> "Edge":
        return Edge(self.target, self.source, self.attributes)


def raw_graph(nodes: Iterable[Node], edges: Iterable[Edge], name: str, *, directed: bool) -> nx.MultiGraph:
    """Build the multigraph that a reader returns, and check that each node is declared exactly once.

    Args:
        nodes: The nodes, in the order that they will keep. Their ids are taken as text.
        edges: The edges between those ids.
        name: What messages call the file.
        directed: Whether an edge stands for one direction only.
    """
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    for node in nodes:
        if node.id is None:
            raise InputError(f"{name} has a node without an id. Give each node an id of its own.")
        if str(node.id) in graph:
            raise InputError(f'{name} has two nodes with the id "{node.id}". Give each node an id of its own.')
        graph.add_nodes_from([(str(node.id), node.attributes)])
        check_size(name, nodes=len(graph))

    for number, edge in enumerate(edges, start=1):
        ends = (str(edge.source), str(edge.target))
        for end in ends:
            if end not in graph:
                place = edge.attributes.get("place", f"{name}, link {number}")
                raise InputError(f'{place} ends at "{end}", which is not a node. {suggest(end, graph)}')
        # Not as keyword arguments, since a file may call an attribute "key".
        graph.add_edge(*ends, number)
        graph.get_edge_data(*ends, number).update(edge.attributes)
        check_size(name, links=number // MAX_PARALLEL_EDGES)
    return graph


def refuse_adjacency(cells: Any, name: str) -> None:
    """Refuse a dense or sparse matrix that is square with an empty diagonal, as one of nodes x nodes is."""
    rows, columns = cells.shape
    if rows == columns > 2 and not cells.diagonal().any():
        raise InputError(
            f"{name} looks like an adjacency matrix, which netanom does not read. List its links under the header "
            "source,target,weight. If it is a routing matrix, give it as network.routing."
        )


def sorted_nodes(edges: Iterable[Edge]) -> list[Node]:
    """Return the nodes at the ends of some edges, for a format that declares none. "2" comes before "10"."""
    ids = {end for edge in edges for end in (edge.source, edge.target)}
    return [Node(node, {}) for node in sorted(ids, key=lambda node: (natural_key(node), node))]


class Line(NamedTuple):
    """A line of a text file."""

    place: str
    """The file's name and the line's number, for messages."""
    words: list[str]

    def fields(self, layout: str) -> list[str]:
        """Return the line's first words, one for each word of `layout`, such as "source target weight"."""
        count = len(layout.split())
        if len(self.words) < count:
            raise InputError(f'{self.place} is incomplete. It should read "{layout}".')
        return self.words[:count]


def lines(text: str, name: str) -> Iterator[Line]:
    """Yield the lines of a text that are neither blank nor comments."""
    for number, line in enumerate(text.split("\n"), start=1):
        words = line.split()
        if words and not words[0].startswith("#"):
            yield Line(f"{name}, line {number}", words)


def sections(text: str, name: str, heading: str) -> dict[str, list[Line]]:
    """Return the lines under each heading, by the heading's words with single spaces between them.

    Args:
        text: The whole file. Lines before the first heading are dropped.
        name: What messages call the file.
        heading: A regular expression that matches the whole line of a heading.
    """
    found: dict[str, list[Line]] = {}
    current: list[Line] = []
    for line in lines(text, name):
        words = " ".join(line.words)
        if re.fullmatch(heading, words):
            current = found.setdefault(words, [])
        else:
            current.append(line)
    return found
