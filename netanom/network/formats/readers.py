"""The reader of each topology format.

A reader returns a *raw graph*: the nodes, edges and attributes as the file states them. `network.graph.tidy` then
merges parallel edges, and interprets weights and capacities.
"""

import networkx as nx

from netanom.core.errors import InputError
from netanom.files.text import decode
from netanom.files.xml import parse_xml
from netanom.network.formats import gml, graphml, link_lists, node_link, repetita, sndlib, totem

_TEXT_READERS = {
    "json": node_link.read_node_link,
    "sndlib": sndlib.read_sndlib_native,
    "repetita": repetita.read_repetita,
    "gml": gml.read_gml,
    "zhang": link_lists.read_zhang_topology,
    "zhang links": link_lists.read_zhang_links,
    "rocketfuel": link_lists.read_rocketfuel,
}
"""By the name that `by_content.format_of` gives the format."""
_XML_READERS = {"graphml": graphml.read_graphml, "network": sndlib.read_sndlib_xml, "domain": totem.read_totem}
"""By the tag of the root element."""


def parse_graph(data: bytes, file_format: str, name: str, needs_links: bool) -> nx.MultiGraph:
    """Return the raw graph in a file's bytes.

    Args:
        data: The file's bytes, decompressed.
        file_format: What `by_content.format_of` calls its format.
        name: What messages call the file.
        needs_links: Whether to refuse an SNDlib file without links, which is a traffic matrix.
    """
    if file_format in _TEXT_READERS:
        return _TEXT_READERS[file_format](decode(data, name), name)
    if file_format == "table":
        from netanom.network.formats.edge_table import read_edge_table  # It needs pandas, which is slow to import.

        return read_edge_table(data, name)

    root = parse_xml(data, name)
    if root.tag == "TrafficMatrixFile" or (needs_links and root.tag == "network" and root.find(".//link") is None):
        raise InputError(f"{name} is a traffic matrix and has no links. Give it as traffic, with a topology.")
    if root.tag not in _XML_READERS:
        raise InputError(f"{name} is XML of the kind <{root.tag}>. Give GraphML, an SNDlib network or a TOTEM domain.")
    return _XML_READERS[root.tag](root, name)
