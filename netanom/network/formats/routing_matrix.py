"""From a ready matrix to a `Routing`: which way round it is, and what its flows and links are called.

Entry (link, flow) of a routing matrix is the share of that flow that crosses that link. A *backbone link* joins two
nodes, as "A>B" does. An *access link* carries traffic into the network ("*>A") or out of it ("A>*").

A *ready* matrix is one that the user brings, in place of a topology to route. `matrix_files.py` has read its numbers.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from netanom.core.errors import InputError, listing
from netanom.network.attributes import clean_name
from netanom.network.ends import OUTSIDE, Ends
from netanom.network.formats.matrix_files import LabelledMatrix, load_matrix, parse_pairs
from netanom.network.graph import MAX_LINKS, MAX_NODES, check_size
from netanom.network.routing import Routing


def read_routing(source: Any, name: str, nodes: Sequence[str] = ()) -> Routing:
    """Read a ready routing matrix.

    Args:
        source: A file's bytes, an array or a DataFrame, of links x flows or flows x links.
        name: What messages call it.
        nodes: The nodes of the topology, if one was given. Flows without labels are the ordered pairs of these, sorted
            by origin. Without a topology the nodes are called 1, 2 and so on.

    >>> routing = read_routing(np.array([[0, 1, 0, 0], [0, 0, 1, 0], [1, 1, 0, 0]]).T, "the array")
    >>> routing.links, routing.flows
    (('1>2', '2>1', '*>1'), ('1>1', '1>2', '2>1', '2>2'))
    """
    stored = load_matrix(source, name)
    stored.matrix.eliminate_zeros()
    if not stored.matrix.nnz:
        raise InputError(f"{name} routes no flow over any link. Give a routing matrix with shares above zero.")
    # Files hold the matrix either way round. Take the way in which the columns look most like flows.
    oriented = max(stored, stored.transposed(), key=lambda way: _evidence_of_flows(way, nodes))
    matrix = oriented.matrix
    n_links, n_flows = matrix.shape
    # The limit is on backbone links, and each node may have two access links besides.
    check_size(name, nodes=math.isqrt(n_flows), links=n_links - 2 * MAX_NODES)

    flow_labels = [clean_name(label) for label in oriented.columns]
    link_labels = [clean_name(label) for label in oriented.rows]
    flows = parse_pairs(flow_labels) or _name_flows(n_flows, nodes, flow_labels, name)
    links = parse_pairs(link_labels) or link_labels or _name_links(matrix, flows)

    # A node may be spelt in several letter cases. The last spelling wins, so the topology's does if there is one.
    spellings = {}
    for label in (*flows, *links, *nodes):
        for node in Ends.parse(label) or [label]:
            spellings[node.casefold()] = node
    links = [_respell(label, spellings) for label in links]
    flows = [_respell(label, spellings) for label in flows]
    for what, labels in (("link", links), ("flow", flows)):
        label, count = Counter(labels).most_common(1)[0]
        if count > 1:
            raise InputError(f'{name} has more than one {what} named "{label}". Rename or remove one.')
    return Routing(matrix.tocsc(), tuple(links), tuple(flows), capacity=np.full(n_links, np.nan))


def _respell(label: str, spellings: dict[str, str]) -> str:
    """Return a flow's or a link's name with each node as `spellings` has it. Its keys are in lower case."""
    ends = Ends.parse(label)
    if ends is None:
        return spellings[label.casefold()]
    return Ends(spellings[ends.source.casefold()], spellings[ends.destination.casefold()]).name


class _Evidence(NamedTuple):
    """Evidence that the columns of a matrix are flows. It compares as a tuple, so the strongest comes first."""

    no_access_link_among_labels: bool
    columns_fit_topology: bool
    """Whether there is a column for each ordered pair of the topology's nodes."""
    columns_are_all_pairs: bool
    """Whether there is a column for each ordered pair of some number of nodes."""
    rows_have_every_access_link: bool
    n_columns: int
    """The last resort: a network usually has more flows than links."""


def _evidence_of_flows(stored: LabelledMatrix, nodes: Sequence[str]) -> _Evidence:
    """Test the guess that the columns are flows and the rows are links."""
    n_rows, n_columns = stored.matrix.shape
    n_nodes = _nodes_for(n_columns)
    # At most a backbone link for each pair of different nodes, and two access links for each node.
    max_links = min(n_nodes * (n_nodes - 1), MAX_LINKS) + 2 * n_nodes
    pairs = []
    if n_nodes <= MAX_NODES and n_rows <= max_links:
        pairs = _all_pairs([str(node) for node in range(n_nodes)], n_columns)
    return _Evidence(
        no_access_link_among_labels=not any(OUTSIDE in label for label in stored.columns),
        columns_fit_topology=bool(pairs) and n_nodes == len(nodes),
        columns_are_all_pairs=bool(pairs),
        rows_have_every_access_link=len(_access_links(stored.matrix, pairs)) == 2 * n_nodes,
        n_columns=n_columns,
    )


def _nodes_for(n_flows: int) -> int:
    """Return the least number of nodes that have this many ordered pairs."""
    return math.ceil(math.sqrt(n_flows))


def _all_pairs(nodes: Sequence[str], n_flows: int) -> list[Ends]:
    """Return the ordered pairs of nodes, with or without self pairs, whichever makes `n_flows`; else an empty list."""
    n_nodes = len(nodes)
    if n_flows not in (n_nodes * n_nodes, n_nodes * (n_nodes - 1)):
        return []
    pairs = [Ends(source, destination) for source in nodes for destination in nodes]
    if len(pairs) == n_flows:
        return pairs
    return [pair for pair in pairs if not pair.is_loop]


def _name_flows(n_flows: int, nodes: Sequence[str], labels: list[str], name: str) -> list[str]:
    """Name the flows of a matrix whose `labels`, if it has any, are not pairs of nodes."""
    if labels and not nodes:
        return labels
    numbered_nodes = [str(number + 1) for number in range(_nodes_for(n_flows))]
    pairs = _all_pairs(nodes or numbered_nodes, n_flows)
    if pairs:
        return [pair.name for pair in pairs]
    if nodes:
        raise InputError(
            f"{name} has {n_flows:,} flows, but the {len(nodes)} nodes of network.topology ({listing(nodes, 3)}) "
            f"make {len(nodes) ** 2:,}. Name the matrix's own topology, or none."
        )
    return [f"flow{number + 1}" for number in range(n_flows)]


def _name_links(matrix: sparse.csr_array, flows: Sequence[str]) -> list[str]:
    """Name the links of a matrix after the flows that they carry, or "link7" and so on where those do not tell.

    A backbone link has the name of the one flow that crosses it and no other backbone link.
    """
    names = [f"link{row + 1}" for row in range(matrix.shape[0])]
    flow_ends = [ends for ends in map(Ends.parse, flows) if ends]
    if len(flow_ends) < len(flows):
        return names
    access_links = _access_links(matrix, flow_ends)
    for row, link in access_links.items():
        names[row] = link.name

    backbone_rows = np.setdiff1d(np.arange(matrix.shape[0]), list(access_links))
    backbone = matrix[backbone_rows].tocsc()
    one_hop_flows = defaultdict(list)
    # In CSC form, a column's row numbers are `indices[indptr[column] : indptr[column + 1]]`.
    links_crossed = np.diff(backbone.indptr)
    for flow in np.flatnonzero(links_crossed == 1).tolist():
        if not flow_ends[flow].is_loop:
            only_entry = backbone.indptr[flow]
            only_link = backbone.indices[only_entry]
            one_hop_flows[backbone_rows[only_link]].append(flows[flow])
    for row, candidates in one_hop_flows.items():
        if len(candidates) == 1:
            names[row] = candidates[0]
    return names


def _access_links(matrix: sparse.csr_array, flow_ends: Sequence[Ends]) -> dict[int, Ends]:
    """Find the rows that carry exactly the flows from one node, or exactly those to it, and return their links."""
    flows_of_link = defaultdict(list)
    for flow, ends in enumerate(flow_ends):
        flows_of_link[OUTSIDE, ends.source].append(flow)
        flows_of_link[ends.destination, OUTSIDE].append(flow)
    link_with_flows = {tuple(flows): Ends(*link) for link, flows in flows_of_link.items()}
    possible_sizes = set(map(len, link_with_flows))

    # The only backbone link of a leaf node can carry the same flows. It usually comes first, so the last row wins.
    row_of_link = {}
    for row in range(matrix.shape[0]):
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        flows = matrix.indices[entries]
        if len(flows) in possible_sizes and np.allclose(matrix.data[entries], 1):
            link = link_with_flows.get(tuple(sorted(flows.tolist())))
            if link is not None:
                row_of_link[link] = row
    return {row: link for link, row in row_of_link.items()}
