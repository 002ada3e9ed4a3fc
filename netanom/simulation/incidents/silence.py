"""Nodes and links that have fallen silent, and how that changes the loads of the others."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from netanom.core.arrays import Bools, Floats
from netanom.network.routing import Routing, route
from netanom.simulation.incidents.departures import Kind


@dataclass(frozen=True)
class Failure:
    """One event, and the measured links whose usual loads add up to its size."""

    kind: Kind
    target: str
    links: tuple[int, ...]


def failures(routing: Routing, silent: Bools, watched: Bools, usual: Floats) -> list[Failure]:
    """The events behind the `silent` links, of the `watched` ones that are never silent as a rule.

    A node is dark when its access links are, or all its links where those are not measured. One silent access link
    is enough, unless a link of that node is cut both ways. Any other silent link was cut: both directions are one
    event, named for the one with the higher `usual` load.
    """
    ends = {int(link): routing.links[link].split(">") for link in np.flatnonzero(watched)}
    quiet = [link for link in ends if silent[link]]
    cut = [link for link in quiet if "*" not in ends[link]]
    both_ways = {link for link in cut if any(ends[other] == ends[link][::-1] for other in cut)}
    found = []
    for node in sorted({node for link in quiet if len(ends[link]) == 2 for node in ends[link]} - {"*"}):
        touching = [link for link in ends if node in ends[link]]
        access = [link for link in touching if "*" in ends[link]]
        dark = tuple(link for link in access or touching if silent[link])
        if len(dark) == len(access or touching) or (access and dark and both_ways.isdisjoint(touching)):
            found.append(Failure("outage", node, dark))
    nodes, pairs = {failure.target for failure in found}, dict[frozenset[str], list[int]]()
    for link in sorted(cut, key=lambda link: -usual[link]):
        if not nodes & set(ends[link]):
            pairs.setdefault(frozenset(ends[link]), []).append(link)
    return found + [Failure("reroute", routing.links[links[0]], tuple(links)) for links in pairs.values()]


def dark_flows(routing: Routing, found: list[Failure]) -> Bools:
    """The flows to and from the nodes that are dark, but for a direction whose access link still carries traffic."""
    dark = [(one.target, [routing.links[link] for link in one.links]) for one in found if one.kind == "outage"]
    sources = {node for node, links in dark if links != [f"{node}>*"]}
    sinks = {node for node, links in dark if links != [f"*>{node}"]}
    return np.array([flow.partition(">")[0] in sources or flow.partition(">")[2] in sinks for flow in routing.flows])


def detours(routing: Routing, silent: Bools) -> sparse.csc_array:
    """The routing matrix with the silent links down. Where there is no topology to route on, it is unchanged."""
    down = {routing.links[link].partition(">")[::2] for link in np.flatnonzero(silent)}
    if routing.graph is None or not (down := down & set(routing.graph.edges)):
        return routing.matrix
    whole = route(routing.graph, down)
    return whole.measured([whole.link_index[link] for link in routing.links]).matrix


def flow_levels(routing: Routing, loads: Floats) -> Floats:
    """Flows that would give these link loads, spread as evenly as the loads allow (Vardi's EM iteration)."""
    matrix = routing.matrix
    flows, lengths = np.ones(matrix.shape[1]), np.maximum(matrix.sum(axis=0), 1e-12)
    for _ in range(50):
        flows *= (loads / np.maximum(matrix @ flows, 1e-300)) @ matrix / lengths
    return flows
