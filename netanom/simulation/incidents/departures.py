"""What departs from the usual traffic in one bin, in the words of an incident."""

from collections import defaultdict
from collections.abc import Callable
from itertools import permutations
from typing import Literal, NamedTuple

Kind = Literal["flood", "outage", "reroute"]

SILENT = 1e6
"""The strength of a node, link or series that has fallen silent."""

_LEAST_GROUP = 3
"""This many flows of like size, to or from one node, are one event."""


class Departure(NamedTuple):
    kind: Kind
    target: str
    mbps: float
    """The traffic that was added, lost or moved; always positive."""
    strength: float
    """The size over the largest departure of that target on a typical day."""
    parts: tuple[tuple[str, float], ...] = ()
    """The flows and groups that it is made of, each with its signed size."""
    links: tuple[int, ...] = ()
    """Of one that is silent: the links whose usual loads add up to its size."""


def departure(target: str, change: float, strength: float) -> Departure:
    """From a signed change in Mbit/s."""
    return Departure("flood" if change > 0 else "outage", target, abs(change), strength, ((target, change),))


def grouped(departures: list[Departure]) -> list[Departure]:
    """Flows with one end in common, joined where they move together. A group that falls is its node's outage.

    >>> floods = [departure(flow, 100, 2) for flow in ("A>D", "B>D", "C>D", "B>A")]
    >>> [(one.target, one.mbps) for one in grouped(floods)]
    [('all>D', 300), ('B>A', 100)]
    """
    if len(departures) < _LEAST_GROUP and not any("all" in one.target.split(">") for one in departures):
        return departures
    for side in 1, 0:
        by_node = defaultdict(list)
        for one in departures:
            ends = one.target.split(">")
            by_node[ends[side] if len(ends) == 2 else "all"].append(one)
        departures = by_node.pop("all", [])
        for node, members in by_node.items():
            departures += _joined(f"all>{node}" if side else f"{node}>all", members)
    by_target: dict[tuple[Kind, str], Departure] = {}
    for one in departures:
        if one.kind == "outage":
            one = one._replace(target=one.target.removeprefix("all>").removesuffix(">all"))
        if other := by_target.get(one[:2]):
            one = one._replace(mbps=one.mbps + other.mbps, strength=max(one.strength, other.strength))
            one = one._replace(parts=one.parts + other.parts)
        by_target[one[:2]] = one
    return list(by_target.values())


def _joined(group: str, members: list[Departure]) -> list[Departure]:
    """The members as one departure, unless one or two flows carry nearly all of it."""
    if len(members) == 1:
        return members
    change = sum(one.mbps if one.kind == "flood" else -one.mbps for one in members)
    along = sorted((one for one in members if (one.kind == "flood") == (change > 0)), key=lambda one: -one.mbps)
    even = sum(one.mbps for one in along if one.target == group)
    rest = sum(one.mbps for one in along[_LEAST_GROUP - 1 :])
    if along and (even > 0.4 * abs(change) or rest > 0.3 * along[0].mbps):
        parts = tuple(part for one in members for part in one.parts)
        return [departure(group, change, max(one.strength for one in along))._replace(parts=parts)]
    return members


def uncrossed(changes: dict[str, float], same_links: Callable[[list[str], list[str]], bool]) -> dict[str, float]:
    """Signed sizes by target, with fewer targets where the links allow it.

    Where their paths meet, A>D and C>B load the links just as A>B and C>D do. If A>B is there too, two flows do.

    >>> uncrossed({"A>B": 300, "A>D": 700, "C>B": 700}, lambda these, those: True)
    {'A>B': 1000, 'C>D': 700}
    """
    rising = [flow for flow, change in changes.items() if change > 0 and flow.count(">") == 1]
    for one, other in permutations(rising, 2):
        (a, d), (c, b), size = one.split(">"), other.split(">"), min(changes[one], changes[other])
        alike = max(changes[one], changes[other]) < 1.25 * size
        if alike and a != c and b != d and f"{a}>{b}" in changes and same_links([one, other], [f"{a}>{b}", f"{c}>{d}"]):
            kept = {flow: change for flow, change in changes.items() if flow not in (one, other)}
            return kept | {flow: kept.get(flow, 0) + size for flow in (f"{a}>{b}", f"{c}>{d}")}
    return changes


def alike(one: str, other: str, exact: bool) -> bool:
    """Whether noise may make one target look like the other. Where flows are `exact`, only a group and its flow do."""
    ends, other_ends = one.split(">"), other.split(">")
    if len(ends) != len(other_ends):
        return one in other_ends or other in ends
    shared = any(a == b != "all" for a, b in zip(ends, other_ends, strict=True))
    return shared and (not exact or "all" in ends + other_ends)
