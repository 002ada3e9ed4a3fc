"""GML, as the Internet Topology Zoo and networkx write it.

networkx's own reader refuses the Topology Zoo's parallel edges, which those files do not declare. It also reads
a number such as 1e+10 as 1.
"""

import html
import re

import networkx as nx

from netanom.core.errors import InputError
from netanom.network.formats.common import Attributes, Edge, Node, raw_graph

# GML is a list of keys with values, and a value may be such a list in brackets.
_TOKEN = re.compile(
    r"""
    \#.*
    | (?P<close>\])
    | (?P<key>\w++) \s*+ (?: (?P<open>\[) | "(?P<quoted>[^"]*)" | (?P<bare>[^\s\[\]"]+) )
    | (?P<stray>\S)
    """,
    re.VERBOSE,
)


def read_gml(text: str, name: str) -> nx.MultiGraph:
    """Return the raw graph in the text of a GML file that messages call `name`.

    >>> list(read_gml("graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 ] ]", "a.gml").edges())
    [('1', '2')]
    """
    graph_attributes: Attributes = {}
    blocks: dict[str, list[Attributes]] = {"node": [], "edge": []}
    open_blocks = [graph_attributes]
    for token in _TOKEN.finditer(text):
        depth = len(open_blocks) - 1
        key = (token["key"] or "").lower()
        if token["stray"] or (token["close"] and depth == 0):
            line = text.count("\n", 0, token.start()) + 1
            raise InputError(f'{name}, line {line}: "{token[0]}" does not belong here in GML. Correct that line.')
        if token["close"]:
            open_blocks.pop()
        elif token["open"] and depth == 0 and key == "graph":
            open_blocks.append(graph_attributes)
        elif token["open"]:
            open_blocks.append({})
            if depth == 1 and key in blocks:
                blocks[key].append(open_blocks[-1])
        elif key:
            open_blocks[-1][key] = token["bare"] or html.unescape(token["quoted"])
    if len(open_blocks) > 1:
        raise InputError(f'{name} is cut short: a "[" is never closed. Copy or download it again.')

    nodes = [Node(block.get("id"), block) for block in blocks["node"]]
    edges = [Edge(block.get("source"), block.get("target"), block) for block in blocks["edge"]]
    graph = raw_graph(nodes, edges, name, directed=graph_attributes.get("directed") == "1")
    graph.graph["name"] = graph_attributes.get("name") or graph_attributes.get("label", "")
    graph.graph["capacity_unit"] = graph_attributes.get("capacity_unit")
    return graph
