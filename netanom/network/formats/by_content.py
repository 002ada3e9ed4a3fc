"""Tells the formats of network files apart by their content, whatever the files are called."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from netanom.core.errors import InputError
from netanom.files.matrices import holds_arrays
from netanom.files.text import DAMAGED, check_file, decode, expanded, read_bytes

if TYPE_CHECKING:
    import networkx as nx

MAX_TOPOLOGY_BYTES = 64 * 2**20
"""Kdl, with 754 nodes, takes 0.3 MiB; an SNDlib network with demands between 500 nodes about 30."""

_PAIR = r"[^\s,]+,[^\s,]+"
_TIMED_ROWS = re.compile(rb'(?m)^"?\d{4}-\d\d-\d\d[ T]\d\d:.*\n"?\d{4}-\d\d-\d\d[ T]\d\d:')
"""The usual table of traffic, which is thus told from a topology without parsing it."""
_SIGNS = {
    "xml": r"\A\s*<",
    "json": r"\A\s*(//.*\s*|```.*\s*)?\{",
    "sndlib": r"\A\s*\?SNDlib native|^\s*NODES\s*\(",
    "repetita": r"\A\s*NODES[ \t]+\d+\s*$",
    "repetita demands": r"\A\s*DEMANDS[ \t]+\d+\s*$",
    "gml": r"(^|\s)graph\s*\[",
    "zhang": r"\A\s*router\s*$",
    "triplets": rf"\A\s*{_PAIR}[ \t]+{_PAIR}[ \t]+\d+[ \t]+\d+[ \t]+\S+[ \t]*$",
    "zhang links": rf"\A\s*{_PAIR} \d+ [012][ \t]*$(?s:.*)^\*,",
    "zhang demands": r"\A\s*([^\s,]+),\1 1[ \t]*$",
    "matrix": r"^[^\n]{0,100}?([,;\t ]+\"?[01]([.,]\d*)?(e[-+]\d+)?\"?){8}",
}


def opening(path: Path) -> bytes:
    """A file's first 64 KiB, expanded."""
    check_file(path)
    try:
        with path.open("rb") as file:
            return expanded(file).read(2**16)
    except DAMAGED as error:
        raise InputError(f"{path} cannot be read ({error}). Copy or download it again.") from None


def format_of(path: Path) -> str:
    """A key of `_SIGNS`, "rocketfuel" or, failing those, "table"."""
    start = opening(path)
    if holds_arrays(start):
        return "matrix"
    if start.startswith((b"PK\x03\x04", b"PAR1")):
        return "table"
    if ".intra" in path.suffixes:
        return "rocketfuel"
    # Every sign is in ASCII, which the usual encodings share once their marks and padding are gone.
    text = start.lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\0", b"").replace(b"\r", b"\n").decode("latin-1")
    text = re.sub(r"(?m)^[ \t]*(#.*)?\n", "", text)
    return next((kind for kind, sign in _SIGNS.items() if re.search(sign, text, re.M | re.I)), "table")


def read_graph(path: Path, links: bool = True) -> "nx.MultiGraph":
    """The graph in a file of any format, with its values as they stand. Without `links`, nodes are enough."""
    from netanom.network.formats import archives, graphs

    kind, name = format_of(path), str(path)
    if kind in ("matrix", "triplets"):
        raise InputError(f"{name} holds a matrix, not nodes and links. A routing matrix goes under network.routing.")
    if kind == "repetita demands":
        raise InputError(f"{name} holds demands. Give it under traffic.files, with its .graph file as the topology.")
    if kind == "zhang demands":
        raise InputError(f"{name} only lists the names of flows. Give the topo file or the A that lies beside it.")
    if check_file(path) > MAX_TOPOLOGY_BYTES or len(data := read_bytes(path)) > MAX_TOPOLOGY_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_TOPOLOGY_BYTES >> 20} MiB for a topology. Check the path.")
    if kind == "table":
        if data[257:262] == b"ustar":
            raise InputError(f"{name} is an archive. Unpack it, and name the topology's own file.")
        from netanom.network.formats.edge_table import read_edge_table

        return read_edge_table(data, name)
    if kind != "xml":
        text_readers = {
            "json": graphs.read_node_link,
            "sndlib": archives.read_sndlib_native,
            "repetita": archives.read_repetita,
            "gml": graphs.read_gml,
            "zhang": archives.read_zhang_topology,
            "zhang links": archives.read_zhang_links,
            "rocketfuel": archives.read_rocketfuel,
        }
        return text_readers[kind](decode(data, name), name)
    from netanom.files.xml import parse_xml
    from netanom.network.formats.graphml import read_graphml

    xml_readers = {"graphml": read_graphml, "network": archives.read_sndlib_xml, "domain": archives.read_totem}
    root = parse_xml(data, name)
    if root.tag == "TrafficMatrixFile" or (links and root.tag == "network" and root.find(".//link") is None):
        raise InputError(f"{name} is a traffic matrix and has no links. Give it as traffic, with a topology.")
    if root.tag not in xml_readers:
        raise InputError(f"{name} is XML of the kind <{root.tag}>. Give GraphML, an SNDlib network or a TOTEM domain.")
    return xml_readers[root.tag](root, name)


def is_topology(path: Path) -> bool:
    """Whether a file describes a network, as a graph or a routing matrix, rather than traffic."""
    if not path.is_file():
        return False
    kind = format_of(path)
    if kind == "xml":
        return bool(re.search(rb"<(graphml|domain|link)[\s>]", opening(path).replace(b"\0", b"")))
    if kind == "json":  # Prometheus and RRDtool write JSON too.
        return bool(re.search(rb'"(nodes|links|edges|demands)"\s*:\s*[\[{]', opening(path).replace(b"\0", b"")))
    if kind in ("matrix", "table"):
        if check_file(path) >= MAX_TOPOLOGY_BYTES / 64 or _TIMED_ROWS.search(opening(path)[:4096]):
            return False
        from netanom.network.formats.edge_table import is_edge_table
        from netanom.network.formats.routing_matrix import is_routing

        return (is_routing if kind == "matrix" else is_edge_table)(read_bytes(path), str(path))
    return kind != "repetita demands"
