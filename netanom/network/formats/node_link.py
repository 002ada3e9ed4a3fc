"""Node-link JSON, as networkx and D3 write it.

Such a file looks like {"nodes": [{"id": "A"}, {"id": "B"}], "links": [{"source": "A", "target": "B"}]}. The result is a
*raw graph*, with the values as the file has them, which `graph.tidy` then interprets.
"""

import json

import networkx as nx

from netanom.core.errors import InputError
from netanom.network.formats.common import Edge, Node, raw_graph


def read_node_link(text: str, name: str) -> nx.MultiGraph:
    """Return the raw graph in the text of a JSON file that messages call `name`.

    D3's nodes have no `id`. Its links refer to them by their position in the list, or by their `name`.
    """
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON ({error}). Correct it or export it again.") from None
    entries = document.get("nodes")
    links = document.get("links", document.get("edges"))
    if not (isinstance(entries, list) and isinstance(links, list) and all(isinstance(link, dict) for link in links)):
        raise InputError(
            f'{name} is not node-link JSON. It needs a list "nodes", and a list "links" or "edges" '
            'whose entries have a "source" and a "target".'
        )

    by_position = all(isinstance(link.get("source"), int) for link in links)
    nodes = []
    for position, entry in enumerate(entries):
        if not isinstance(entry, dict):
            entry = {"id": entry}
        fallback_id = position if by_position else entry.get("name")
        nodes.append(Node(entry.get("id", fallback_id), entry))
    edges = [Edge(link.get("source"), link.get("target"), link) for link in links]
    graph = raw_graph(nodes, edges, name, directed=bool(document.get("directed")))

    attributes = document.get("graph")
    if isinstance(attributes, dict):
        graph.graph.update({key: attributes[key] for key in ("name", "capacity_unit", "demands") if key in attributes})
    return graph
