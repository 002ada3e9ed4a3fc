"""The targets of chaff and floods: single flows, and groups of flows that share the traffic evenly.

A target's *direction* is the load that 1 Mbit/s sent to it puts on each link. For a single flow that is its column of
the routing matrix, and for a group the mean of its flows' columns.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from netanom.core.arrays import Floats
from netanom.core.errors import InputError, suggest
from netanom.network.ends import ALL_NODES, Ends
from netanom.network.names import Lookup, Names
from netanom.network.routing import Routing


class Target(NamedTuple):
    """What an attacker sends traffic over."""

    name: str
    """`A>B` for a flow, `all>B` for the flows to a victim, or `A>all` for the flows from a source."""
    flows: tuple[int, ...]
    """Indices into the routing's flows."""


def flow_target(routing: Routing, flow: int) -> Target:
    """Return the target that is one flow, given by its index."""
    return Target(routing.flows[flow], (flow,))


def flow_groups(routing: Routing, onto: bool) -> dict[str, Target]:
    """Return, by node, the group of flows to it from other nodes (`onto`), or else of those from it to other nodes."""
    flows_of_node = defaultdict(list)
    for flow, ends in enumerate(routing.flow_ends):
        if ends is not None and not ends.is_loop:
            node = ends.destination if onto else ends.source
            flows_of_node[node].append(flow)
    groups = {}
    for node, flows in flows_of_node.items():
        group = Ends(ALL_NODES, node) if onto else Ends(node, ALL_NODES)
        groups[node] = Target(group.name, tuple(flows))
    return groups


def victims(routing: Routing) -> list[Target]:
    """Return `all>B` for every node B that another node sends to."""
    return list(flow_groups(routing, onto=True).values())


def find_targets(name: str, routing: Routing) -> list[Target]:
    """Return the target that a name means: a flow `A>B`, or a group `all>B` or `A>all`. "victims" is every `all>B`.

    >>> import networkx as nx
    >>> from netanom.network.routing import route
    >>> find_targets("all > b", route(nx.path_graph("ABC").to_directed()))
    [Target(name='all>B', flows=(1, 7))]
    """
    flow = Names(routing).find(name)
    if flow in routing.flow_index:
        return [flow_target(routing, routing.flow_index[flow])]
    if name.strip().casefold() == "victims" and victims(routing):
        return victims(routing)

    ends = Ends.parse(name.replace("->", ">")) or Ends("", "")
    from_all = ends.source.strip().casefold() == ALL_NODES
    to_all = ends.destination.strip().casefold() == ALL_NODES
    # It is no flow, so it must be a group, which has "all" at exactly one end.
    if from_all == to_all:
        raise InputError(f'attack.flows: the network has no flow "{name}". {suggest(name, routing.flows)}')
    typed_node = ends.destination if from_all else ends.source
    groups = flow_groups(routing, onto=from_all)
    node = Lookup(groups).find(typed_node.strip())
    if node is None:
        raise InputError(f'attack.flows: "{name}" names no node of the network. {suggest(typed_node.strip(), groups)}')
    return [groups[node]]


def direction_matrix(targets: Sequence[Target], routing: Routing) -> sparse.csc_array:
    """Return links x targets: the load that 1 Mbit/s sent to each target puts on each link."""
    # Build flows x targets, in which a target of k flows has 1 / k at each of them. The routing matrix does the rest.
    counts = np.array([len(target.flows) for target in targets])
    flows = np.array([flow for target in targets for flow in target.flows], dtype=np.int32)
    column_starts = np.append(0, np.cumsum(counts)).astype(np.int32)
    shares = np.repeat(1 / counts, counts)
    flows_by_targets = sparse.csc_array((shares, flows, column_starts), shape=(len(routing.flows), len(targets)))
    return routing.matrix @ flows_by_targets


def directions(targets: Sequence[Target], routing: Routing) -> Floats:
    """Return the same as `direction_matrix`, but dense and as targets x links."""
    return np.ascontiguousarray(direction_matrix(targets, routing).T.toarray())
