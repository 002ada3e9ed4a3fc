"""The routing matrix A, whose entry A[link, flow] is the share of a flow that crosses a link.

Link loads are A times the flows. Paths are the shortest by weight, and traffic splits evenly at each hop over the
outgoing interfaces of equal cost, as in OSPF.

Traffic enters the network by a node's *ingress* link, crosses *backbone* links between nodes, and leaves by an *egress*
link. A *junction* is a node that only passes traffic on: it has links, but no flows, no ingress and no egress.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.network.ends import OUTSIDE, Ends

if TYPE_CHECKING:  # These take long to import, and commands that only read a table do not need them.
    import networkx as nx
    from scipy import sparse

MAX_ENTRIES = 200_000_000
"""The most non-zero entries that a routing matrix may have. The network Kdl, with 754 nodes, has 17 million."""

EQUAL_COST_TOLERANCE = 1e-12
"""Two paths are of equal cost if their lengths differ by less than this share, which rounding may cause."""


@dataclass(frozen=True, eq=False)
class Forwarding:
    """The routing matrix, one hop at a time.

    Traffic that is at node U and bound for D travels on like the flow `U>D`, wherever it came from. So after each
    hop, a flow hands its traffic over to a shorter flow. Following these tables costs about one step for each flow,
    where multiplying by A costs one for each link of its path.
    """

    entering: sparse.csr_array
    """Flows x links: the ingress link of each flow."""
    crossing: sparse.csr_array
    """Flows x links: each flow's next hop, through any junctions. For the flow `D>D` it is the egress link."""
    handover: sparse.csr_array
    """Flows x flows: the share of each flow's traffic that another flow takes over after that hop."""
    distance: Floats
    """The length of each flow's shortest path."""


@dataclass(frozen=True, eq=False)
class Routing:
    """A routing matrix with its names. Flows are `A>B`; links are `A>B`, `*>A` (ingress) and `A>*` (egress)."""

    matrix: sparse.csc_array
    """Links x flows."""
    links: tuple[str, ...]
    flows: tuple[str, ...]
    capacity: Floats
    """Mbit/s for each link; NaN where it is unknown."""
    graph: nx.DiGraph | None = None
    """The topology, unless the matrix came ready-made."""
    forwarding: Forwarding | None = None
    """The same routes hop by hop, unless the matrix came ready-made."""
    files: tuple[Path, ...] = ()
    """The files that it was read from."""
    notes: tuple[str, ...] = ()
    """What the reader left out or could not tell."""

    def __deepcopy__(self, memo: object) -> Routing:
        """A routing never changes, so the copies of a detector that holds one can share it."""
        return self

    def directions(self, flows: Ints | Sequence[int]) -> Floats:
        """Return the columns of the matrix for some flows, given by index, as a dense array of flows x links."""
        return np.ascontiguousarray(self.matrix[:, np.asarray(flows)].T.toarray())

    def measured(self, links: Ints | Sequence[int]) -> Routing:
        """Return the routing with only some of its links, given by index."""
        rows = np.asarray(links)
        forwarding = self.forwarding
        if forwarding is not None:
            entering = forwarding.entering[:, rows]
            crossing = forwarding.crossing[:, rows]
            forwarding = replace(forwarding, entering=entering, crossing=crossing)
        names = tuple(self.links[row] for row in rows)
        matrix = self.matrix[rows].tocsc()
        return replace(self, matrix=matrix, links=names, capacity=self.capacity[rows], forwarding=forwarding)

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """The nodes that send and receive traffic, in order. The graph may hold junctions too."""
        if self.graph is not None:
            return tuple(map(str, end_nodes(self.graph)))
        return tuple(dict.fromkeys(ends.source for ends in self.flow_ends if ends))

    @cached_property
    def flow_ends(self) -> tuple[Ends | None, ...]:
        """The ends of each flow. A ready matrix may have names without ends, and those are None."""
        return tuple(map(Ends.parse, self.flows))

    @cached_property
    def link_ends(self) -> tuple[Ends | None, ...]:
        """The ends of each link, in the same way."""
        return tuple(map(Ends.parse, self.links))

    @cached_property
    def ingress_index(self) -> dict[str, int]:
        """The row of each node's ingress link, where it has one."""
        return {ends.destination: row for row, ends in enumerate(self.link_ends) if ends and ends.source == OUTSIDE}

    @cached_property
    def link_index(self) -> dict[str, int]:
        """The row of each link, by its name."""
        return {name: row for row, name in enumerate(self.links)}

    @cached_property
    def flow_index(self) -> dict[str, int]:
        """The column of each flow, by its name."""
        return {name: column for column, name in enumerate(self.flows)}


def end_nodes(graph: nx.DiGraph) -> list[str]:
    """List the nodes at which flows begin and end, which are all but the junctions."""
    return [node for node, junction in graph.nodes(data="junction") if not junction]


class _Backbone(NamedTuple):
    """The backbone links, as arrays with an entry for each. Nodes are numbered, the junctions last."""

    source: Ints
    destination: Ints
    weight: Floats
    interfaces: Ints
    """How many parallel interfaces the link has; 0 while it is down."""


def route(graph: nx.DiGraph, down: Collection[tuple[str, str]] = ()) -> Routing:
    """Compute the routing matrix of a topology.

    Backbone links come first, in the order of their nodes, and then each node's ingress and egress link. Flows are
    all ordered pairs of nodes, sorted by origin. A junction has no flows, no ingress and no egress.

    Args:
        graph: A topology, as `load_topology` returns it.
        down: Directed links that have failed. They keep their rows and carry nothing. A flow that they cut off
            crosses its ingress link only.

    >>> import networkx as nx
    >>> routing = route(nx.path_graph("ABC").to_directed())
    >>> path = routing.directions([routing.flow_index["A>C"]])[0]
    >>> [link for link, share in zip(routing.links, path) if share]
    ['A>B', 'B>C', '*>A', 'C>*']
    """
    nodes = end_nodes(graph)
    junctions = [node for node, is_junction in graph.nodes(data="junction") if is_junction]
    number = {node: index for index, node in enumerate(nodes + junctions)}
    links = [Ends(*edge) for edge in graph.edges]
    links.sort(key=lambda link: (number[link.source], number[link.destination]))
    backbone = _Backbone(
        source=np.array([number[link.source] for link in links], dtype=np.int32),
        destination=np.array([number[link.destination] for link in links], dtype=np.int32),
        weight=np.array([graph.edges[link].get("weight", 1) for link in links], dtype=float),
        interfaces=np.array([0 if link in down else graph.edges[link].get("interfaces", 1) for link in links]),
    )
    forwarding = _forwarding(backbone, len(nodes), len(graph))

    capacity = np.full(len(links) + 2 * len(nodes), np.nan)
    capacity[: len(links)] = [graph.edges[link].get("capacity", np.nan) for link in links]
    for node in nodes:
        links += [Ends(OUTSIDE, node), Ends(node, OUTSIDE)]
    return Routing(
        matrix=_whole_paths(forwarding).T,
        links=tuple(link.name for link in links),
        flows=tuple(Ends(source, destination).name for source in nodes for destination in nodes),
        capacity=capacity,
        graph=graph,
        forwarding=forwarding,
        files=graph.graph.get("files", ()),
        notes=graph.graph.get("notes", ()),
    )


def _forwarding(backbone: _Backbone, n_nodes: int, n_with_junctions: int) -> Forwarding:
    """Build the forwarding tables. The flow from node u to node d has the index u * n_nodes + d."""
    from scipy.sparse import csgraph

    working = np.flatnonzero(backbone.interfaces)
    source = backbone.source[working]
    destination = backbone.destination[working]
    weight = backbone.weight[working]
    adjacency = _sparse(weight, source, destination, shape=(n_with_junctions, n_with_junctions))
    # The length of the shortest path from every node to every end node.
    distance = csgraph.dijkstra(adjacency)[:, :n_nodes]
    if n_with_junctions**3 > MAX_ENTRIES:  # Large enough that it may be over the limit, so refuse it early.
        hop_counts = csgraph.dijkstra(adjacency, unweighted=True)[:n_nodes, :n_nodes]
        _check_entries(hop_counts[np.isfinite(hop_counts)].sum())

    # A link is a next hop towards a target node if it lies on a shortest path there. The arrays are links x targets.
    before_hop = distance[source]
    after_hop = distance[destination]
    on_shortest_path = weight[:, np.newaxis] + after_hop <= before_hop * (1 + EQUAL_COST_TOLERANCE)
    gets_closer = after_hop < before_hop  # False for a target that is cut off, and for a loop within the tolerance.
    hop, target = np.nonzero(on_shortest_path & gets_closer)
    # Each such hop takes traffic from the flow at its start to the flow at its end, both bound for the target. A flow
    # with several next hops splits in proportion to their interfaces.
    flow = source[hop] * n_nodes + target
    next_flow = destination[hop] * n_nodes + target
    link = working[hop]
    interfaces = backbone.interfaces[link]
    interfaces_of_flow = np.bincount(flow, weights=interfaces)
    share = interfaces / interfaces_of_flow[flow]

    # For now, junctions have flows too, in the rows after the real ones.
    n_flows = n_nodes * n_nodes
    n_rows = n_with_junctions * n_nodes
    n_links = len(backbone.source) + 2 * n_nodes
    ingress = len(backbone.source) + 2 * np.arange(n_nodes)
    egress = ingress + 1
    node = np.arange(n_nodes)
    flow_to_itself = node * n_nodes + node
    crossing = _sparse(share, flow, link, shape=(n_rows, n_links))
    crossing += _sparse(np.ones(n_nodes), flow_to_itself, egress, shape=(n_rows, n_links))
    handover = _sparse(share, flow, next_flow, shape=(n_rows, n_rows))
    if n_rows > n_flows:
        crossing, handover = _skip_junctions(crossing, handover, n_flows)
    ingress_of_flow = np.repeat(ingress, n_nodes)
    entering = _sparse(np.ones(n_flows), np.arange(n_flows), ingress_of_flow, shape=(n_flows, n_links))
    return Forwarding(entering, crossing, handover, distance[:n_nodes].ravel())


def _skip_junctions(
    crossing: sparse.csr_array, handover: sparse.csr_array, n_flows: int
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return both tables for the real flows, with each hop carried on through junctions to the next end node."""
    junction_crossing = crossing[n_flows:]
    junction_to_flow = handover[n_flows:, :n_flows]
    junction_to_junction = handover[n_flows:, n_flows:]

    at_junction = handover[:n_flows, n_flows:]
    crossing = crossing[:n_flows]
    handover = handover[:n_flows, :n_flows]
    # `at_junction` is the share of each flow that has got as far as a junction. Each round moves it on by one hop.
    while at_junction.nnz:
        crossing = crossing + at_junction @ junction_crossing
        handover = handover + at_junction @ junction_to_flow
        at_junction = at_junction @ junction_to_junction
    return crossing, handover


def _whole_paths(forwarding: Forwarding) -> sparse.csr_array:
    """Return flows x links: entering + (I + H + H^2 + ...) crossing, where H is the handover table."""
    crossed = forwarding.crossing
    handover = forwarding.handover
    while handover.nnz:  # Each round doubles the number of hops that are covered.
        crossed = crossed + handover @ crossed
        handover = handover @ handover
        _check_entries(crossed.nnz)
    crossed = crossed + forwarding.entering
    crossed.sort_indices()
    return crossed


def _sparse(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    """Build a sparse matrix with 32-bit indices, which halves their memory."""
    from scipy import sparse

    return sparse.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape)


def _check_entries(entries: float) -> None:
    if entries > MAX_ENTRIES:
        raise InputError(
            f"The paths of network.topology are too long: its routing matrix is over the limit of "
            f"{MAX_ENTRIES:,} entries. Merge the routers of each site into one node."
        )
