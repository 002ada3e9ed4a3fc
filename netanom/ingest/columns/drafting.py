"""A first draft of a column map, from what the columns' names and labels say, checked against their loads."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from netanom.ingest.columns.balance import differ, mean_loads, unbalanced
from netanom.ingest.columns.column_map import DROP, UNDECIDED, ColumnMap
from netanom.ingest.columns.names import our_name
from netanom.ingest.formats.by_content import read_sources
from netanom.ingest.formats.headings import NOT_TRAFFIC, PERCENT, is_traffic
from netanom.ingest.options import TrafficOptions
from netanom.ingest.prometheus.tables import DEVICE_LABEL
from netanom.ingest.raw_table import RawTable
from netanom.ingest.times.grid import join_columns
from netanom.network.names import Names, folded
from netanom.network.routing import Routing

_INWARD = re.compile(r"in|rx|inbound|input|received?|ingress|(if)?(hc)?in(octets|bytes|bits)")
_OUTWARD = re.compile(r"out|tx|outbound|output|sent|transmit(ted)?|egress|(if)?(hc)?out(octets|bytes|bits)")
_EDGE = re.compile(r"edge|access|cust(omers?)?|peer(ing)?s?|transit|upstream|ingress|egress|ext(ernal)?")
_FAR_END = re.compile(r"to|towards?|facing|peer|neighbou?r|nbr|remote")
_LABEL = re.compile(r'(\w+)(?: ?= ?|: )(?:"((?:[^"\\]|\\.)*)"|(.*?)(?=\s+\w+=|[,}]|$))')
_SHORTEST = 4
"""The beginning of a node's name stands for it from this many letters, if it fits no other."""

_Row = tuple[str, str, str | None]


class _Guess(NamedTuple):
    name: str
    note: str | None = None
    received: bool = False


class _Interface(NamedTuple):
    router: str | None
    far: list[str]
    """The other nodes that are mentioned."""
    others: list[str]
    """The words that name no node."""
    measure: list[str]
    """The words that say what is measured."""


def draft_map(options: TrafficOptions, routing: Routing | None) -> pd.DataFrame:
    """A row for each column of the files: `column`, our `name` for it or "?", and a `note` on why."""
    parts, _ = read_sources(options.files, options, ColumnMap())
    names, positions = join_columns(parts)
    columns = names or [str(position + 1) for position in positions[0]]
    if routing is None:
        return pd.DataFrame({"column": columns, "name": UNDECIDED, "note": None})
    known = Names(routing)
    pairs = all(re.fullmatch(r"[^\s<>]+\s*-?>\s*[^\s>]+", column) for column in columns)
    rows = (pairs and _node_rows(columns, known)) or _link_rows(columns, parts, options, known)
    return pd.DataFrame(rows, columns=["column", "name", "note"])


def _node_rows(pairs: Sequence[str], known: Names) -> list[_Row]:
    """A row for each end, such as an address, that is no node. The map renames it in every pair."""
    ends = dict.fromkeys(end for pair in pairs for end in re.split(r"\s*-?>\s*", pair))
    found = {end: _nodes_in(_words(end), known)[0] for end in ends if not known.nodes.find(end)}
    return [
        (end, nodes[0], "guessed: a node") if len(nodes) == 1 and not nodes[0].isdigit() else (end, UNDECIDED, "a node")
        for end, nodes in found.items()
    ]


def _link_rows(columns: Sequence[str], parts: list[RawTable], options: TrafficOptions, known: Names) -> list[_Row]:
    selectors = {name: text for part in parts for name, text in part.selectors.items()}
    guesses = {column: _guess(column, selectors.get(column, column), known) for column in columns}
    for part in parts:
        for column, unit in zip(part.columns or (), part.units, strict=False):
            if unit == PERCENT:
                guesses[column] = _Guess(DROP, "not traffic")
    folded_names = set(map(folded, columns))
    for column in columns:
        if "volume" in folded(column) and folded(column).replace("volume", "speed") in folded_names:
            guesses[column] = _Guess(DROP, "the same traffic as the column of speed")
    named = {guess.name for guess in guesses.values()} - {DROP, UNDECIDED}
    are_links = named and named <= known.routing.link_index.keys()
    sent, arrived = _link_loads(guesses, mean_loads(parts, options) if are_links else {})
    doubts = unbalanced(arrived | sent, known.routing)
    at_sender = {guess.name for guess in guesses.values() if not guess.received}
    rows: list[_Row] = []
    for column, (name, note, received) in guesses.items():
        if received and name in at_sender:  # Both ends of a link count the same traffic, and the map would add it up.
            other = name in sent and name in arrived and differ(sent[name], arrived[name])
            rows.append((column, DROP, f"{name} is also measured where it is sent" + ", with OTHER loads" * other))
        elif name in doubts and note:
            rows.append((column, UNDECIDED, f"{name} by its name, but {doubts[name]}"))
        else:
            rows.append((column, name, doubts.get(name, note)))
    return rows


def _link_loads(guesses: dict[str, _Guess], loads: dict[str, float]) -> list[dict[str, float]]:
    """Each link's mean load where it is sent, and where it is received, as far as those are known."""
    ends: list[dict[str, float]] = [{}, {}]
    for column, (link, _, received) in guesses.items():
        ends[received][link] = ends[received].get(link, 0) + loads.get(column, math.nan)
    return [{link: load for link, load in end.items() if not math.isnan(load)} for end in ends]


def _guess(column: str, description: str, known: Names) -> _Guess:
    """The link of an interface, from its router, its far end and the direction that its counter measures."""
    if name := our_name(column, known):
        return _Guess(name)
    labels = {match[1]: match[2] or match[3] or "" for match in _LABEL.finditer(description)}
    if labelled := any(map(DEVICE_LABEL.fullmatch, labels)) or "ifAlias" in labels:
        router, far, others, measure = _read_labels(labels, _LABEL.sub("", description), known)
    else:
        router, far, others, measure = _read_name(column, known)
    if any(map(NOT_TRAFFIC.fullmatch, measure)) if labelled else not is_traffic(column):
        return _Guess(DROP, "not traffic")
    inward, outward = (any(map(way.fullmatch, measure)) for way in (_INWARD, _OUTWARD))
    links = known.routing.link_index
    if router and len(far) == 1:
        out, back = f"{router}>{far[0]}", f"{far[0]}>{router}"
        if inward != outward and (link := back if inward else out) in links:
            return _Guess(link, f"guessed: {'into' if inward else 'out of'} {router}", inward)
        if inward == outward and out in links:
            return _Guess(UNDECIDED, f"{out} if it is sent by {router}, {back} if received")
    if router and not far and any(map(_EDGE.fullmatch, others)):
        if inward != outward:
            return _Guess(f"*>{router}" if inward else f"{router}>*", f"guessed: the edge of {router}")
        return _Guess(UNDECIDED, f"{router}>* if it is sent by {router}, *>{router} if received")
    node = router or next(iter(far), None)
    ends = [0, 1] if inward == outward else [int(inward == bool(router))]
    choices = [link for link in links if any(link.partition(">")[2 * end] == node for end in ends)]
    return _Guess(UNDECIDED, f"one of {' '.join(choices[:12])}" if choices else None)


def _read_labels(labels: dict[str, str], metric: str, known: Names) -> _Interface:
    """Labels come in no order. The device's names the router, and a description is no word on direction."""
    routers: set[str] = set()
    far: list[str] = []
    others: list[str] = []
    measure = _words(metric)
    for key, text in labels.items():
        nodes, words = _nodes_in(_words(text), known)
        if DEVICE_LABEL.fullmatch(key):
            routers.update(nodes)
        elif re.fullmatch(r"__name__|_?field|_?measurement|metric|dir(ection)?", key):
            measure += words
        elif key != "job":
            far, others = far + nodes, others + words
    router = routers.pop() if len(routers) == 1 else None
    return _Interface(router, [node for node in dict.fromkeys(far) if node != router], others, measure)


def _read_name(column: str, known: Names) -> _Interface:
    """An interface is usually called by its router and then its far end, unless a word such as "to" marks that."""
    words = _words(column)
    nodes, others = _nodes_in(words, known)
    marks = [at for at, word in enumerate(words) if _FAR_END.fullmatch(word)]
    if len(nodes) == 2 and marks and not _nodes_in(words[: marks[-1]], known)[0]:
        nodes.reverse()
    counters = [word for word in others if word.startswith("if") and word.endswith("octets")]
    return _Interface(nodes[0] if nodes else None, nodes[1:], others, counters or others)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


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
