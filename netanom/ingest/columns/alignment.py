"""Binned values in the order of a network's flows or links, with every bin either whole or missing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.words import comparable, counted
from netanom.files.archives import natural
from netanom.ingest.columns.names import by_name, by_position, only_numbered, to_itself
from netanom.ingest.gaps import settle_gaps
from netanom.ingest.raw_table import Finding, Kind, check_size
from netanom.network.names import Names

if TYPE_CHECKING:
    from netanom.network.routing import Routing


@dataclass(frozen=True, eq=False)
class Measured:
    """Bins x columns in Mbit/s. A missing bin is a whole row of NaN."""

    values: Floats
    columns: tuple[str, ...]
    kind: Kind | None
    """None where there is no network and the columns do not tell."""
    routing: Routing | None
    """Cut down to the measured links."""


class Match(NamedTuple):
    """What a file's columns are."""

    kind: Kind | None
    columns: list[str]
    """Our names for them, where there is a network."""
    positions: Ints
    """Theirs among the network's flows or links."""


def match_columns(
    names: Sequence[str] | None, count: int, routing: Routing | None, kind: Kind | None, sparse: bool, where: str
) -> Match:
    """Match `count` columns to a network. A `sparse` table need not have every flow."""
    if names and only_numbered(names) and not (routing and all(map(Names(routing).find, names))):
        names = None
    if routing is None:
        names = names and _one_spelling(names)
        columns = list(names or (f"column {at + 1}" for at in range(count)))
        return Match(kind or _apparent_kind(names, count, sparse), columns, np.arange(count))
    kind, index = by_name(names, routing, kind, sparse, where) if names else by_position(count, routing, kind, where)
    ours = routing.flows if kind == "flows" else routing.links
    return Match(kind, [ours[at] for at in index.tolist()], index)


def line_up(
    values: Floats, match: Match, routing: Routing | None, sparse: bool, where: str
) -> tuple[Measured, list[Finding]]:
    """The matched columns in the network's order, with zeros for flows that have none. `values` is changed."""
    kind, columns, index = match
    values, kept, findings = settle_gaps(values, columns, kind, where)
    columns, index = [columns[at] for at in kept], index[kept]
    if routing is None:
        if sparse and kind == "flows" and all(column.count(">") == 1 for column in columns):
            nodes = sorted({node for column in columns for node in column.split(">")}, key=natural)
            check_size(len(values), len(nodes) ** 2, where)
            pairs = {f"{a}>{b}": at for at, (a, b) in enumerate(product(nodes, nodes))}
            values, columns = _spread(values, np.array([pairs[c] for c in columns]), len(pairs)), list(pairs)
        return Measured(values, tuple(columns), kind, None), findings
    if kind == "links":
        routing = routing.measured(np.sort(index)) if len(index) < len(routing.links) else routing
        return Measured(values.take(np.argsort(index), axis=1), routing.links, kind, routing), findings
    if not np.array_equal(index, np.arange(len(routing.flows))):
        check_size(len(values), len(routing.flows), where)
        values, given = _spread(values, index, len(routing.flows)), set(columns)
        own = any(map(to_itself, given))  # Many matrices leave out all flows from a node to itself.
        absent = tuple(flow for flow in routing.flows if flow not in given and (own or not to_itself(flow)))
        if absent and not sparse:
            phrase = f"{counted(len(absent), 'flow')} with no column, taken as zero"
            findings.append(Finding("absent", phrase, absent))
    return Measured(values, routing.flows, kind, routing), findings


def _one_spelling(names: Sequence[str]) -> Sequence[str]:
    """Pairs of nodes, with each node spelt one way throughout."""
    nodes = dict.fromkeys(node for name in names for node in name.split(">"))
    usual = {comparable(node): node for node in sorted(nodes, key=lambda node: not (node.isupper() or node.islower()))}
    respelt = [">".join(usual[comparable(node)] for node in name.split(">")) for name in names]
    return respelt if len(set(respelt)) == len(names) else names


def _spread(values: Floats, index: Ints, count: int) -> Floats:
    """The columns at their places among `count` flows, of which the others are zero."""
    source = np.full(count, -1)
    source[index] = np.arange(len(index))
    flows = values.take(source, axis=1)
    flows[:, source < 0] = 0 * values[:, :1]
    return flows


def _apparent_kind(names: Sequence[str] | None, count: int, sparse: bool) -> Kind | None:
    if names is None:
        return "flows" if math.isqrt(count) ** 2 == count else None
    pairs = [name.split(">") for name in names]
    if any(len(pair) != 2 for pair in pairs):
        return None
    nodes = {node for pair in pairs for node in pair}
    return "links" if "*" in nodes else "flows" if sparse or count >= len(nodes) * (len(nodes) - 1) else None
