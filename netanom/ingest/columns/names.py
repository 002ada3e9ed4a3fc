"""Columns lined up with a network's flows or links: by name, and by position only where they have none."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from netanom.core.arrays import Ints
from netanom.core.errors import InputError, listing, suggest
from netanom.ingest.formats.headings import shorter_names
from netanom.ingest.raw_table import Kind
from netanom.network.names import Names

if TYPE_CHECKING:
    from netanom.network.routing import Routing

_NUMBERED = re.compile(r"(|column|col|field|var|unnamed:|flow|od|link|[cflvx])[ _.]?(\d+)", re.I)
_MAP_HINT = "To rename or drop columns, draft a map with `netanom inspect --draft-columns map.csv`."


def only_numbered(names: Sequence[str]) -> bool:
    """Whether a header just counts its columns, and so names nothing.

    >>> only_numbered(["Column2", "Column3"]), only_numbered(["eth0", "eth1"])
    (True, False)
    """
    first = _NUMBERED.fullmatch(names[0])
    if first is None or int(first[2]) > 3:
        return False
    matches = map(_NUMBERED.fullmatch, names)
    return all(m and m[1] == first[1] and int(m[2]) == int(first[2]) + at for at, m in enumerate(matches))


def by_position(count: int, routing: Routing, kind: Kind | None, where: str) -> tuple[Kind, Ints]:
    """What unnamed columns are. With `kind`, they may leave out the self flows or the access links."""
    whole: dict[Kind, tuple[str, ...]] = {"flows": routing.flows, "links": routing.links}
    fits = [option for option, names in whole.items() if len(names) == count and kind in (None, option)]
    if len(fits) > 1:
        raise InputError(
            f"{where} has {count:,} unnamed columns, and the network has that many flows and that many links. "
            'Set traffic.kind = "flows" or "links".'
        )
    if fits:
        return fits[0], np.arange(count)
    advice = "Check the topology, or name the columns in a header."
    for option, names in whole.items():
        inner = [at for at, name in enumerate(names) if not (to_itself(name) or "*" in name.split(">"))]
        if len(inner) == count and kind == option:
            return option, np.array(inner)
        if len(inner) == count and kind is None:
            what = "flows between different nodes" if option == "flows" else "backbone links"
            advice = f'If they are the {what}, in order, set traffic.kind = "{option}".'
    expected = " and ".join(f"{len(names):,} {option}" for option, names in whole.items() if kind in (None, option))
    raise InputError(f"{where} has {count:,} unnamed columns, but the network has {expected}. {advice}")


def our_name(column: str, names: Names) -> str | None:
    """The flow or link that a column names, with or without its port's speed."""
    return names.find(column) or next(filter(None, map(names.find, shorter_names(column))), None)


def by_name(columns: Sequence[str], routing: Routing, kind: Kind | None, sparse: bool, where: str) -> tuple[Kind, Ints]:
    """What named columns are, and each one's index among the routing's flows or links."""
    names = Names(routing)
    found: dict[str, str] = {}
    unknown = []
    for column in columns:
        if (name := our_name(column, names)) is None:
            unknown.append(column)
        elif found.setdefault(name, column) != column:
            raise InputError(
                f'{where}: columns "{found[name]}" and "{column}" are both {name}. '
                "Remove one, or add them up in a column map."
            )
    if unknown:
        more = f" {len(unknown) - 1:,} more of the {len(columns):,} match nothing." if len(unknown) > 1 else ""
        raise InputError(f'{where}, "{unknown[0]}": {names.unknown(unknown[0])}{more} {_MAP_HINT}')
    kind = kind or _kind(found, routing, sparse, where)
    index = routing.flow_index if kind == "flows" else routing.link_index
    if strangers := [name for name in found if name not in index]:
        nearby = [name for name in index if name.partition(">")[0] == strangers[0].partition(">")[0]]
        raise InputError(
            f'{where}: the columns are {kind}, but "{found[strangers[0]]}" is not one of the network\'s. '
            f"{suggest(strangers[0], nearby or index)} {_MAP_HINT}"
        )
    return kind, np.array([index[name] for name in found])


def _kind(found: dict[str, str], routing: Routing, sparse: bool, where: str) -> Kind:
    """`A>B` names a flow, and a link too where A and B are neighbours, so the set as a whole decides."""
    links = sum(name in routing.link_index for name in found)
    if any(name not in routing.flow_index for name in found):
        return "links"
    absent = [flow for flow in routing.flows if flow not in found and not to_itself(flow)]
    if not absent and links == len(found):
        raise InputError(f'{where}: every column names both a flow and a link. Set traffic.kind = "flows" or "links".')
    if absent and links > 0.8 * len(found) and not any(map(to_itself, found)):
        return "links"
    if absent and not sparse:
        raise InputError(
            f"{where} has no column for {len(absent):,} of the network's flows: {listing(absent, 3)}. "
            'Add them or, if they carry nothing, set traffic.kind = "flows".'
        )
    return "flows"


def to_itself(flow: str) -> bool:
    source, _, target = flow.partition(">")
    return source == target
