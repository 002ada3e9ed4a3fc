"""Telling the formats of network files apart by their content, whatever the files are called.

`topology.py` calls `read_graph`, which finds the format and hands the file to `readers.py`. Each format is described in
its reader's file. "Zhang" is Yin Zhang's public dataset of the Abilene network, whose routing matrix is the file `A`.
"""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from netanom.core.errors import InputError
from netanom.files.archives import PARQUET, ZIP, is_tar
from netanom.files.matrices import holds_arrays
from netanom.files.text import DAMAGED, check_file, open_decompressed, read_bytes

if TYPE_CHECKING:
    import networkx as nx

MAX_TOPOLOGY_BYTES = 64 * 2**20
"""The network Kdl, with 754 nodes, takes 0.3 MiB, and an SNDlib one with demands between 500 nodes about 30 MiB."""

MAX_INSPECTED_TABLE_BYTES = 2**20
"""A larger table that could be a network or traffic is taken for traffic, which saves parsing it twice."""

MATRIX_FORMATS = ("matrix", "triplets")

_PAIR = r"[^\s,]+,[^\s,]+"  # Zhang writes a link or a flow as "A,B".
_SIGNATURES = {
    "xml": r"\A\s*<",
    "json": r"\A\s*(//.*\s*|```.*\s*)?\{",
    "sndlib": r"\A\s*\?SNDlib native|^\s*NODES\s*\(",
    "repetita": r"\A\s*NODES[ \t]+\d+\s*$",
    "repetita demands": r"\A\s*DEMANDS[ \t]+\d+\s*$",
    "gml": r"(^|\s)graph\s*\[",
    "zhang": r"\A\s*router\s*$",
    "triplets": rf"\A\s*{_PAIR}[ \t]+{_PAIR}[ \t]+\d+[ \t]+\d+[ \t]+\S+[ \t]*$",  # "A,B C,D 3 17 1.0"
    "zhang links": rf"\A\s*{_PAIR} \d+ [012][ \t]*$(?s:.*)^\*,",  # "A,B 1 0", and later "*,A"
    "zhang demands": r"\A\s*([^\s,]+),\1 1[ \t]*$",  # "A,A 1"
    "matrix": r"^[^\n]{0,100}?([,;\t ]+\"?[01]([.,]\d*)?(e[-+]\d+)?\"?){8}",  # Eight shares in a row.
}
"""For each format, a regular expression that the start of its files matches. The first match counts."""

_NOT_A_GRAPH = {
    **dict.fromkeys(
        MATRIX_FORMATS, "holds a matrix, not nodes and links. A routing matrix goes under network.routing."
    ),
    "archive": "is an archive. Unpack it, and name the topology's own file.",
    "repetita demands": "holds demands. Give it under traffic.files, with its .graph file as the topology.",
    "zhang demands": "only lists the names of flows. Give the topo file or the A that lies beside it.",
}

# Two rows in succession that start with a date and a time, as in a table of traffic.
_TWO_TIMED_ROWS = re.compile(rb'(?m)^"?\d{4}-\d\d-\d\d[ T]\d\d:.*\n"?\d{4}-\d\d-\d\d[ T]\d\d:')


def first_bytes(path: Path, size: int = 2**16) -> bytes:
    """Return the first `size` bytes of a file, expanded if it is compressed."""
    check_file(path)
    try:
        with path.open("rb") as file:
            return open_decompressed(file).read(size)
    except DAMAGED as error:
        raise InputError(f"{path} cannot be read ({error}). Copy or download it again.") from None


def format_of(path: Path) -> str:
    """Return the format of a file: a key of `_SIGNATURES`, "archive", "rocketfuel" or, failing those, "table"."""
    start = first_bytes(path)
    if is_tar(start):
        return "archive"
    if holds_arrays(start):
        return "matrix"
    if start.startswith((ZIP, PARQUET)):  # A workbook is a zip file.
        return "table"
    if ".intra" in path.suffixes:  # Nothing in its content tells it from an edge table.
        return "rocketfuel"
    # Every signature is in ASCII, which the usual encodings share once byte-order marks and zero bytes are gone.
    start = start.lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\0", b"")
    text = start.decode("latin-1").replace("\r", "\n")
    text = re.sub(r"(?m)^[ \t]*(#.*)?\n", "", text)  # Blank lines and comments.
    for file_format, signature in _SIGNATURES.items():
        if re.search(signature, text, re.MULTILINE | re.IGNORECASE):
            return file_format
    return "table"


def read_graph(path: Path, needs_links: bool = True) -> "nx.MultiGraph":
    """Return the raw graph in a file of any format: its nodes, edges and attributes as the file states them.

    Args:
        path: The file.
        needs_links: Whether it must have links. An SNDlib file without them is read for its demands.
    """
    name = str(path)
    file_format = format_of(path)
    if file_format in _NOT_A_GRAPH:
        raise InputError(f"{name} {_NOT_A_GRAPH[file_format]}")
    data = first_bytes(path, MAX_TOPOLOGY_BYTES + 1)
    if len(data) > MAX_TOPOLOGY_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_TOPOLOGY_BYTES >> 20} MiB for a topology. Check the path.")

    # Only now, since the readers need networkx, and telling a file of traffic from a topology should be quick.
    from netanom.network.formats.readers import parse_graph

    return parse_graph(data, file_format, name, needs_links)


def is_topology(path: Path) -> bool:
    """Return whether a file describes a network, as a graph or a routing matrix, and not traffic."""
    if not path.is_file():
        return False
    file_format = format_of(path)
    start = first_bytes(path).replace(b"\0", b"")
    if file_format == "xml":
        return bool(re.search(rb"<(graphml|domain|link)[\s>]", start))
    if file_format == "json":  # Prometheus and RRDtool write JSON too.
        return bool(re.search(rb'"(nodes|links|edges|demands)"\s*:\s*[\[{]', start))
    if file_format in ("archive", "repetita demands"):
        return False
    if file_format not in ("matrix", "table"):
        return True
    if check_file(path) >= MAX_INSPECTED_TABLE_BYTES or _TWO_TIMED_ROWS.search(start[:4096]):
        return False

    from netanom.network.formats.edge_table import is_edge_table
    from netanom.network.formats.matrix_files import is_routing

    if file_format == "matrix":
        return is_routing(read_bytes(path), str(path))
    return is_edge_table(read_bytes(path), str(path))
