"""The routing matrix A: the share of each flow that crosses each link."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.network.ends import Ends

if TYPE_CHECKING:
    import networkx as nx
    from scipy import sparse

MAX_ENTRIES = 200_000_000
"""The most non-zero entries that a routing matrix may have. Kdl, with 754 nodes, has 17 million."""


@dataclass(frozen=True, eq=False)
class Forwarding:
    """A, hop by hop: traffic at node u bound for d travels on like the flow `u>d`, whatever its origin.

    Following these tables costs about one step a flow, where multiplying by A costs one a link of its path.
    """

    entering: sparse.csr_array
    """Flows x links: where a flow's own traffic comes in."""
    crossing: sparse.csr_array
    """Flows x links: the next hop, through any junctions, of its own traffic and all that is handed over to it."""
    handover: sparse.csr_array
    """Flows x flows: the flows that take this traffic over after that hop."""
    distance: Floats
    """For each flow, its length. Traffic is handed over to shorter flows only."""


@dataclass(frozen=True, eq=False)
class Routing:
    """A with its names. Flows are `A>B`; links are `A>B`, `*>A` (ingress) and `A>*` (egress)."""

    matrix: sparse.csc_array
    """Links x flows."""
    links: tuple[str, ...]
    flows: tuple[str, ...]
    capacity: Floats
    """Mbit/s for each link; NaN where it is unknown."""
    graph: nx.DiGraph | None = None
    """The topology, unless the matrix came ready-made."""
    forwarding: Forwarding | None = None
    files: tuple[Path, ...] = ()
    """The files that it was read from."""
    notes: tuple[str, ...] = ()
    """What the reader left out or could not tell."""

    def __deepcopy__(self, memo: object) -> Routing:
        """A routing never changes, so the copies of a detector that holds one can share it."""
        return self

    def directions(self, flows: Ints | Sequence[int]) -> Floats:
        """The columns of A for these flows, as dense rows: flows x links."""
        return np.ascontiguousarray(self.matrix[:, np.asarray(flows)].T.toarray())

    def measured(self, links: Ints | Sequence[int]) -> Routing:
        """The routing as these links alone see it."""
        rows = np.asarray(links)
        names = tuple(self.links[row] for row in rows)
        hops = self.forwarding
        hops = hops and replace(hops, entering=hops.entering[:, rows], crossing=hops.crossing[:, rows])
        matrix = self.matrix[rows].tocsc()
        return replace(self, matrix=matrix, links=names, capacity=self.capacity[rows], forwarding=hops)

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """The nodes that send and receive traffic, in order. The graph may hold junctions too."""
        if self.graph is not None:
            return tuple(map(str, end_nodes(self.graph)))
        return tuple(dict.fromkeys(flow.partition(">")[0] for flow in self.flows if ">" in flow))

    @cached_property
    def flow_ends(self) -> tuple[Ends | None, ...]:
        """The ends of each flow. A ready matrix may have names without ends, and those are None."""
        return tuple(map(Ends.parse, self.flows))

    @cached_property
    def link_ends(self) -> tuple[Ends | None, ...]:
        """The ends of each link, in the same way."""
        return tuple(map(Ends.parse, self.links))

    @cached_property
    def link_index(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.links)}

    @cached_property
    def flow_index(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.flows)}


def end_nodes(graph: nx.DiGraph) -> list[str]:
    """The nodes at which flows begin and end: all but the junctions."""
    return [node for node, junction in graph.nodes(data="junction") if not junction]


def route(graph: nx.DiGraph, down: Collection[tuple[str, str]] = ()) -> Routing:
    """Shortest paths by `weight`, split evenly at each hop over the outgoing interfaces of equal cost.

    Backbone links come first, in the order of their nodes, then each node's ingress and egress. Flows are all
    ordered pairs, origin-major. A junction has neither flows nor ingress and egress. The directed links in `down`
    keep their rows and carry nothing, and a flow that they cut off crosses its ingress link only.

    >>> import networkx as nx
    >>> routing = route(nx.path_graph("ABC").to_directed())
    >>> path = routing.directions([routing.flow_index["A>C"]])[0]
    >>> [link for link, share in zip(routing.links, path) if share]
    ['A>B', 'B>C', '*>A', 'C>*']
    """
    nodes = end_nodes(graph)
    position = {node: index for index, node in enumerate(dict.fromkeys([*nodes, *graph]))}
    edges = sorted(graph.edges, key=lambda edge: (position[edge[0]], position[edge[1]]))
    ends = np.array([(position[a], position[b]) for a, b in edges], dtype=np.int32).reshape(-1, 2)
    weight = np.array([graph.edges[edge].get("weight", 1) for edge in edges], dtype=float)
    interfaces = np.array([0 if edge in down else graph.edges[edge].get("interfaces", 1) for edge in edges])
    forwarding = _forwarding(len(nodes), len(graph), ends, weight, interfaces)
    access = [name for node in nodes for name in (f"*>{node}", f"{node}>*")]
    capacity = [graph.edges[edge].get("capacity", np.nan) for edge in edges] + [np.nan] * len(access)
    return Routing(
        matrix=_whole_paths(forwarding).T,
        links=(*(f"{a}>{b}" for a, b in edges), *access),
        flows=tuple(f"{a}>{b}" for a in nodes for b in nodes),
        capacity=np.array(capacity, dtype=float),
        graph=graph,
        forwarding=forwarding,
        files=graph.graph.get("files", ()),
        notes=graph.graph.get("notes", ()),
    )


def _forwarding(n: int, with_junctions: int, ends: Ints, weight: Floats, interfaces: Ints) -> Forwarding:
    """The tables for `n` end nodes, which are numbered before the junctions. A link that is down has no interface."""
    from scipy.sparse import csgraph

    up = np.flatnonzero(interfaces)
    tail, head = ends[up].T
    adjacency = _sparse(weight[up], tail, head, (with_junctions, with_junctions))
    distance = csgraph.dijkstra(adjacency)[:, :n]
    if with_junctions**3 > MAX_ENTRIES:
        hops = csgraph.dijkstra(adjacency, unweighted=True)[:n, :n]
        _check_entries(hops[np.isfinite(hops)].sum())
    here, there = distance[tail], distance[head]
    hop, target = np.nonzero((there < here) & (weight[up, None] + there <= here * (1 + 1e-12)))
    flow, successor, ways = tail[hop] * n + target, head[hop] * n + target, interfaces[up[hop]]
    share = ways / np.bincount(flow, ways)[flow]
    arrived, ingress = np.arange(n) * (n + 1), len(ends) + 2 * np.arange(n)
    flows, rows, links = n * n, with_junctions * n, len(ends) + 2 * n
    crossing = _sparse(np.r_[share, np.ones(n)], np.r_[flow, arrived], np.r_[up[hop], ingress + 1], (rows, links))
    handover = _sparse(share, flow, successor, (rows, rows))
    if rows > flows:
        crossing, handover = _through_junctions(crossing, handover, flows)
    entering = _sparse(np.ones(flows), np.arange(flows), np.repeat(ingress, n), (flows, links))
    return Forwarding(entering, crossing, handover, distance[:n].ravel())


def _through_junctions(
    crossing: sparse.csr_array, handover: sparse.csr_array, flows: int
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The first `flows` rows of both tables, with each hop carried on through junctions to the next end node."""
    crossed, handed, waiting = crossing[:flows], handover[:flows, :flows], handover[:flows, flows:]
    crossing, out, on = crossing[flows:], handover[flows:, :flows], handover[flows:, flows:]
    while waiting.nnz:
        crossed, handed, waiting = crossed + waiting @ crossing, handed + waiting @ out, waiting @ on
    return crossed, handed


def _whole_paths(forwarding: Forwarding) -> sparse.csr_array:
    crossed, handover = forwarding.crossing, forwarding.handover
    while handover.nnz:  # Each round doubles the number of hops covered.
        crossed, handover = crossed + handover @ crossed, handover @ handover
        _check_entries(crossed.nnz)
    crossed = crossed + forwarding.entering
    crossed.sort_indices()
    return crossed


def _sparse(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    from scipy import sparse

    return sparse.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape)


def _check_entries(entries: float) -> None:
    if entries > MAX_ENTRIES:
        raise InputError(
            f"The paths of network.topology are too long: its routing matrix is over the limit of "
            f"{MAX_ENTRIES:,} entries. Merge the routers of each site into one node."
        )
