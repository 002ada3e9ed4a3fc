"""A first draft of a column map, from what the columns' names say."""

import re
from typing import NamedTuple

import pandas as pd

from netanom.ingest.columns.column_map import DROP, UNDECIDED, ColumnMap
from netanom.ingest.formats.by_content import read_sources
from netanom.ingest.formats.headings import NOT_TRAFFIC
from netanom.ingest.options import TrafficOptions
from netanom.ingest.times.grid import join_columns
from netanom.network.names import Names, folded
from netanom.network.routing import Routing

_INWARD = re.compile(r"in|rx|inbound|input|received?|ingress|(if)?(hc)?in(octets|bytes|bits)")
_OUTWARD = re.compile(r"out|tx|outbound|output|sent|transmit(ted)?|egress|(if)?(hc)?out(octets|bytes|bits)")
_EDGE = re.compile(r"edge|access|cust(omers?)?|peer(ing)?s?|transit|upstream|ingress|egress|ext(ernal)?")
_SHORTEST = 4
"""The beginning of a node's name stands for it from this many letters, if it fits no other."""


class _Guess(NamedTuple):
    name: str
    note: str | None = None
    received: bool = False


def draft_map(options: TrafficOptions, routing: Routing | None) -> pd.DataFrame:
    """A row for each column of the files: `column`, our `name` for it or "?", and a `note` on why."""
    parts, _ = read_sources(options.files, options, ColumnMap())
    names, positions = join_columns(parts)
    columns = names or [str(position + 1) for position in positions[0]]
    if routing is None:
        return pd.DataFrame({"column": columns, "name": UNDECIDED, "note": None})
    known = Names(routing)
    guesses = [_guess(column, known) for column in columns]
    sent = {guess.name for guess in guesses if not guess.received}
    # Both ends of a link count the same traffic, and the map would add it up.
    rows = [
        (DROP, f"{name} is also measured where it is sent") if received and name in sent else (name, note)
        for name, note, received in guesses
    ]
    return pd.DataFrame(
        [(column, *row) for column, row in zip(columns, rows, strict=True)], columns=["column", "name", "note"]
    )


def _guess(column: str, known: Names) -> _Guess:
    """Interfaces are usually called by their router, then the far end, and a direction."""
    if name := known.find(column):
        return _Guess(name)
    words = re.findall(r"[^\W_]+", column.casefold())
    if any(map(NOT_TRAFFIC.fullmatch, words)):
        return _Guess(DROP, "not traffic")
    nodes, others = _nodes_in(words, known)
    inward, outward = (any(map(way.fullmatch, others)) for way in (_INWARD, _OUTWARD))
    links = known.routing.link_index
    if len(nodes) == 2 and inward != outward:
        link = ">".join(reversed(nodes) if inward else nodes)
        if link in links:
            return _Guess(link, f"guessed: {'into' if inward else 'out of'} {nodes[0]}", inward)
    if len(nodes) == 1 and inward != outward and any(map(_EDGE.fullmatch, others)):
        return _Guess(f"*>{nodes[0]}" if inward else f"{nodes[0]}>*", f"guessed: the edge of {nodes[0]}")
    ends = [1] if inward and not outward else [0] if outward and not inward else [0, 1]
    choices = [link for link in links if nodes and any(link.partition(">")[2 * end] == nodes[0] for end in ends)]
    return _Guess(UNDECIDED, f"one of {' '.join(choices[:12])}" if choices else None)


def _nodes_in(words: list[str], known: Names) -> tuple[list[str], list[str]]:
    """The nodes that these words mention, in order, and the other words."""
    nodes: dict[str, None] = {}
    others, at = [], 0
    while at < len(words):
        spans = [(size, known.nodes.find(" ".join(words[at : at + size]))) for size in (3, 2, 1)]
        size, node = next(((size, node) for size, node in spans if node), (1, None))
        if node is None and len(words[at]) >= _SHORTEST:
            starts = [name for name in known.nodes.names if folded(name).startswith(folded(words[at]))]
            node = starts[0] if len(starts) == 1 else None
        if node is None or (node.isdigit() and at):  # In "Gi0/1", 1 is a port.
            others.append(words[at])
        else:
            nodes[node] = None
        at += size
    return list(nodes), others
