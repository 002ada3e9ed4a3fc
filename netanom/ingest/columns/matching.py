"""Finding which of a network's flows or links each column is: by name or, where columns have none, by position.

A *flow* is the traffic from an origin node to a destination node. Both flows and links have names such as "A>B", so
this module also decides the *kind* of the columns: whether they are all flows or all links. `binning` calls it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from netanom.core.arrays import Ints
from netanom.core.errors import InputError, listing, suggest
from netanom.core.words import comparable
from netanom.ingest.samples import Kind
from netanom.network.ends import OUTSIDE, Ends
from netanom.network.names import Names

if TYPE_CHECKING:
    from netanom.network.routing import Routing

UNMATCHED = -1

_NUMBERED = re.compile(r"(|column|col|field|var|unnamed:|flow|od|link|[cflvx])[ _.]?(\d+)", re.I)
"""A heading that only numbers its column, such as "3", "Column3" or "V3". The groups are the prefix and the number."""
_MAX_FIRST_NUMBER = 3
"""The numbering may begin this late, since columns of times and of row numbers may have come first."""
_MAP_HINT = "To rename or drop columns, draft a map with `netanom inspect --draft-columns map.csv`."
_MOSTLY_LINKS = 0.8
"""Columns are taken for links if over this share of them name one."""
_SEARCHED_NAMES = 20_000
"""The most names that are searched for one that a misspelt column may mean."""


class Match(NamedTuple):
    """What a source's columns are."""

    kind: Kind | None
    """None where there is no network and the names do not tell."""
    names: tuple[str, ...]
    """As the network spells them, where it has them."""
    positions: Ints
    """Each column's index among the network's flows or links, or `UNMATCHED`."""


def match_columns(
    names: Sequence[str], routing: Routing | None, kind: Kind | None, pairs: bool, lenient: bool, source: str
) -> Match:
    """Match columns to a network.

    Args:
        names: The columns, already in the network's spelling where it has them.
        routing: The network, if there is one.
        kind: What the user or the format says that they are.
        pairs: Whether they come from a list of pairs of nodes, which need not have every flow.
        lenient: Whether some columns may be unknown to the network, and some of its flows be absent.
        source: The source's name, for messages.
    """
    numbered = only_numbered(names) and not (routing and all(map(Names(routing).find, names)))
    if routing is None:
        if numbered:
            is_square = math.isqrt(len(names)) ** 2 == len(names)  # As a matrix of nodes x nodes is.
            if kind is None and is_square:
                kind = "flows"
            names = [f"column {number}" for number in range(1, len(names) + 1)]
        else:
            kind, names = _kind_without_network(names, kind, pairs)
        return Match(kind, tuple(names), np.full(len(names), UNMATCHED))
    if numbered:
        kind, names = _by_position(len(names), routing, kind, source)

    known = [name for name in names if name in routing.flow_index or name in routing.link_index]
    min_matches = 1 if lenient else len(names)
    if len(known) < min_matches:
        first, *others = sorted(set(names) - set(known), key=names.index)
        more = f" {len(others):,} more of the {len(names):,} match nothing." if others else ""
        raise InputError(f'{source}, "{first}": {Names(routing).why_unknown(first)}{more} {_MAP_HINT}')
    kind = kind or _kind_of(known, routing, pairs, source)
    positions = routing.flow_index if kind == "flows" else routing.link_index
    unmatched = [name for name in names if name not in positions]
    if len(names) - len(unmatched) < min_matches:  # There are links among flows, or flows among links.
        raise InputError(
            f'{source}: the columns are {kind}, but "{unmatched[0]}" is not one of the network\'s. '
            f"{suggest(unmatched[0], list(positions)[:_SEARCHED_NAMES])} {_MAP_HINT}"
        )
    return Match(kind, tuple(names), np.array([positions.get(name, UNMATCHED) for name in names]))


def only_numbered(names: Sequence[str]) -> bool:
    """Whether a header just counts its columns, and so names nothing.

    >>> only_numbered(["Column2", "Column3"]), only_numbered(["eth0", "eth1"])
    (True, False)
    """
    first = _NUMBERED.fullmatch(names[0])
    if first is None or int(first[2]) > _MAX_FIRST_NUMBER:
        return False
    for number, name in enumerate(names, int(first[2])):
        match = _NUMBERED.fullmatch(name)
        if not match or match[1] != first[1] or int(match[2]) != number:
            return False
    return True


def to_itself(flow: str) -> bool:
    """Whether a flow goes from a node to the same node."""
    ends = Ends.parse(flow)
    return ends is not None and ends.is_loop


def _by_position(count: int, routing: Routing, kind: Kind | None, source: str) -> tuple[Kind, Sequence[str]]:
    """Decide from their `count` whether unnamed columns are flows or links, and return that and their names.

    If `kind` is given, they may omit the flows from a node to itself, or the access links, which join the network to
    the outside.
    """
    options: dict[Kind, tuple[str, ...]] = {"flows": routing.flows, "links": routing.links}
    if kind is not None:
        options = {kind: options[kind]}
    fitting = [(option, names) for option, names in options.items() if len(names) == count]
    if len(fitting) > 1:
        raise InputError(
            f"{source} has {count:,} unnamed columns, and the network has that many flows and that many links. "
            'Set traffic.kind = "flows" or "links".'
        )
    if fitting:
        return fitting[0]
    advice = "Check the topology, or name the columns in a header."
    for option, names in options.items():
        inner = [name for name in names if not (to_itself(name) or OUTSIDE in (Ends.parse(name) or ()))]
        if len(inner) == count:
            if kind is not None:
                return kind, inner
            what = "flows between different nodes" if option == "flows" else "backbone links"
            advice = f'If they are the {what}, in order, set traffic.kind = "{option}".'
    expected = " and ".join(f"{len(names):,} {option}" for option, names in options.items())
    raise InputError(f"{source} has {count:,} unnamed columns, but the network has {expected}. {advice}")


def _kind_of(names: list[str], routing: Routing, pairs: bool, source: str) -> Kind:
    """Decide whether named columns are flows or links.

    `A>B` names a flow, and a link too where A and B are neighbours, so the set as a whole decides.
    """
    if any(name not in routing.flow_index for name in names):
        return "links"
    given = set(names)
    absent = [flow for flow in routing.flows if flow not in given and not to_itself(flow)]
    share_of_links = np.mean([name in routing.link_index for name in names])
    if not absent and share_of_links == 1:
        raise InputError(f'{source}: every column names both a flow and a link. Set traffic.kind = "flows" or "links".')
    # A few wrong names among links are then refused as such, and not taken for a sign of flows.
    if absent and share_of_links > _MOSTLY_LINKS and not any(map(to_itself, names)):
        return "links"
    if absent and not pairs:
        raise InputError(
            f"{source} has no column for {len(absent):,} of the network's flows: {listing(absent, 3)}. "
            'Add them or, if they carry nothing, set traffic.kind = "flows".'
        )
    return "flows"


def _kind_without_network(names: Sequence[str], kind: Kind | None, pairs: bool) -> tuple[Kind | None, Sequence[str]]:
    """What named columns seem to be: links if one leads outside, and flows if there is one for each pair of nodes.

    Return that, and the names with each node spelt one way throughout: in mixed case where some name has it so.
    """
    ends = list(filter(None, map(Ends.parse, names)))
    if len(ends) < len(names):
        return kind, names
    nodes = dict.fromkeys(chain(*ends))
    if OUTSIDE in nodes:
        kind = kind or "links"
    elif pairs or len(names) >= len(nodes) * (len(nodes) - 1):
        kind = kind or "flows"
    # The last spelling of a node wins in the dictionary, so "Bern" is sorted after "BERN" and "bern".
    mixed_last = sorted(nodes, key=lambda node: not (node.isupper() or node.islower()))
    spelling = {comparable(node): node for node in mixed_last}
    respelt = [Ends(*(spelling[comparable(node)] for node in pair)).name for pair in ends]
    if len(set(respelt)) < len(names):  # Two columns would get one name.
        return kind, names
    return kind, respelt
