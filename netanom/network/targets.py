"""Targets of chaff and floods: single flows, and groups of flows that share the traffic evenly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from netanom.core.arrays import Floats
from netanom.core.errors import InputError, suggest
from netanom.network.names import Lookup, Names
from netanom.network.routing import Routing


class Target(NamedTuple):
    name: str
    flows: tuple[int, ...]
    """Indices into the routing's flows."""


def flow_target(routing: Routing, flow: int) -> Target:
    return Target(routing.flows[flow], (flow,))


def victims(routing: Routing) -> list[Target]:
    """`all>B` for every node B that another sends to."""
    return list(flow_groups(routing, onto=True).values())


def find_targets(name: str, routing: Routing) -> list[Target]:
    """The target that a name means: a flow `A>B`, or a group `all>B` or `A>all`. "victims" is every `all>B`.

    >>> import networkx as nx
    >>> from netanom.network.routing import route
    >>> find_targets("all > b", route(nx.path_graph("ABC").to_directed()))
    [Target(name='all>B', flows=(1, 7))]
    """
    if (found := Names(routing).find(name)) in routing.flow_index:
        return [flow_target(routing, routing.flow_index[found])]
    if name.strip().casefold() == "victims" and (every := victims(routing)):
        return every
    origin, _, destination = (part.strip() for part in name.replace("->", ">").partition(">"))
    if (onto := origin.casefold() == "all") == (destination.casefold() == "all"):
        raise InputError(f'attack.flows: the network has no flow "{name}". {suggest(name, routing.flows)}')
    groups, node = flow_groups(routing, onto), destination if onto else origin
    if (found := Lookup(groups).find(node)) is None:
        raise InputError(f'attack.flows: "{name}" names no node of the network. {suggest(node, groups)}')
    return [groups[found]]


def flow_groups(routing: Routing, onto: bool) -> dict[str, Target]:
    """By node: the flows onto it from other nodes, or those from it to other nodes."""
    members: dict[str, list[int]] = {}
    for index, flow in enumerate(routing.flows):
        origin, arrow, destination = flow.partition(">")
        if arrow and origin != destination:
            members.setdefault(destination if onto else origin, []).append(index)
    return {node: Target(f"all>{node}" if onto else f"{node}>all", tuple(own)) for node, own in members.items()}


def direction_matrix(targets: Sequence[Target], routing: Routing) -> sparse.csc_array:
    """Links x targets: the load that 1 Mbit/s sent to each target puts on each link."""
    counts = np.array([len(target.flows) for target in targets])
    flows = np.array([flow for target in targets for flow in target.flows], dtype=np.int32)
    starts = np.r_[0, np.cumsum(counts)].astype(np.int32)
    shares = sparse.csc_array((np.repeat(1 / counts, counts), flows, starts), (len(routing.flows), len(targets)))
    return routing.matrix @ shares


def directions(targets: Sequence[Target], routing: Routing) -> Floats:
    """The same as dense rows: targets x links."""
    return np.ascontiguousarray(direction_matrix(targets, routing).T.toarray())
