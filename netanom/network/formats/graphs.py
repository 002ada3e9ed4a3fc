"""Readers of GML and node-link JSON, and the graph that every reader builds.

networkx's own readers refuse the undeclared parallel edges and repeated labels of the Topology Zoo.
"""

import html
import json
import re
from collections.abc import Iterable
from typing import Any

import networkx as nx

from netanom.core.errors import InputError, suggest
from netanom.network.graph import check_size

Attributes = dict[str, Any]

_GML_TOKEN = re.compile(r'#.*|(\])|(\w++)\s*+(?:(\[)|"([^"]*)"|([^\s\[\]"]+))|(\S)')


def assemble(
    nodes: Iterable[tuple[Any, Attributes]],
    edges: Iterable[tuple[Any, Any, Attributes]],
    name: str,
    directed: bool,
) -> nx.MultiGraph:
    """A multigraph of nodes that are declared once each, and of edges between them."""
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    declared: dict[str, Attributes] = {}
    for node, attributes in nodes:
        if node is None or str(node) in declared:
            problem = "a node without an id" if node is None else f'two nodes with the id "{node}"'
            raise InputError(f"{name} has {problem}. Give each node an id of its own.")
        declared[str(node)] = attributes
    check_size(len(declared), 0, name)
    graph.add_nodes_from(declared.items())
    for count, (source, target, attributes) in enumerate(edges, 1):
        for end in map(str, (source, target)):
            if end not in declared:
                place = attributes.get("place", f"{name}, link {count}")
                raise InputError(f'{place} ends at "{end}", which is not a node. {suggest(end, graph)}')
        graph.add_edge(str(source), str(target), count)
        graph.get_edge_data(str(source), str(target), count).update(attributes)
        check_size(0, count // 10, name)  # Parallel edges will merge.
    return graph


def read_gml(text: str, name: str) -> nx.MultiGraph:
    """GML, as the Internet Topology Zoo and networkx write it.

    >>> list(read_gml("graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 ] ]", "a.gml").edges())
    [('1', '2')]
    """
    top: Attributes = {}
    blocks: dict[str, list[Attributes]] = {"node": [], "edge": []}
    stack = [top]
    for token in _GML_TOKEN.finditer(text):
        close, key, opens, quoted, bare, stray = token.groups()
        if stray or (close and len(stack) == 1):
            line = text.count("\n", 0, token.start()) + 1
            raise InputError(f'{name}, line {line}: "{token[0]}" does not belong here in GML. Correct that line.')
        if close:
            stack.pop()
        elif opens:
            stack.append(top if len(stack) == 1 and key.lower() == "graph" else {})
            if len(stack) == 3 and key.lower() in blocks:
                blocks[key.lower()].append(stack[-1])
                check_size(len(blocks["node"]), len(blocks["edge"]) // 10, name)
        elif key:
            stack[-1][key.lower()] = bare or html.unescape(quoted)
    if len(stack) > 1:
        raise InputError(f'{name} is cut short: a "[" is never closed. Copy or download it again.')
    nodes = ((node.get("id"), node) for node in blocks["node"])
    edges = ((edge.get("source"), edge.get("target"), edge) for edge in blocks["edge"])
    graph = assemble(nodes, edges, name, directed=top.get("directed") == "1")
    graph.graph.update(name=top.get("name") or top.get("label", ""), capacity_unit=top.get("capacity_unit"))
    return graph


def read_node_link(text: str, name: str) -> nx.MultiGraph:
    """Node-link JSON, as networkx and D3 write it. Nodes without an `id` are known by place or by `name`."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON ({error}). Correct it or export it again.") from None
    nodes, links = document.get("nodes"), document.get("links", document.get("edges"))
    if isinstance(nodes, list):
        nodes = [node if isinstance(node, dict) else {"id": node} for node in nodes]
    if not (isinstance(nodes, list) and isinstance(links, list) and all(isinstance(x, dict) for x in links)):
        raise InputError(
            f'{name} is not node-link JSON. It needs a list "nodes", and a list "links" or "edges" '
            'whose entries have a "source" and a "target".'
        )
    by_place = all(isinstance(link.get("source"), int) for link in links)
    ids = [node.get("id", place if by_place else node.get("name")) for place, node in enumerate(nodes)]
    edges = ((link.get("source"), link.get("target"), link) for link in links)
    graph = assemble(zip(ids, nodes, strict=True), edges, name, directed=bool(document.get("directed")))
    if isinstance(about := document.get("graph"), dict):
        graph.graph.update(name=about.get("name", ""), capacity_unit=about.get("capacity_unit"))
        graph.graph["demands"] = about.get("demands")
    return graph
