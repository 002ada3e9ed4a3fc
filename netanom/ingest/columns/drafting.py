"""A first draft of a column map (see `column_map`), as `netanom inspect --draft-columns` writes it.

An interface's name or labels often tell its router, the node at its *far end* and its direction: "Bern to Basel out"
is the link Bern>Basel. Each such guess is then checked against the mean loads, since what enters a node must leave it.
"""

import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from netanom.core.errors import InputError
from netanom.ingest.binning import to_bins
from netanom.ingest.columns.column_map import ARROW, DROP, UNDECIDED
from netanom.ingest.formats.headings import NOT_TRAFFIC, PERCENT, is_traffic
from netanom.ingest.options import TrafficOptions
from netanom.ingest.prometheus.series import DEVICE_LABEL
from netanom.ingest.samples import Samples, Series
from netanom.ingest.sampling import read_samples
from netanom.network.ends import OUTSIDE, Ends
from netanom.network.names import Names, folded
from netanom.network.routing import Routing

# Words for traffic that an interface receives, and for traffic that it sends.
_INWARD = re.compile(r"in|rx|inbound|input|received?|ingress|(if)?(hc)?in(octets|bytes|bits)")
_OUTWARD = re.compile(r"out|tx|outbound|output|sent|transmit(ted)?|egress|(if)?(hc)?out(octets|bytes|bits)")
_EDGE = re.compile(r"edge|access|cust(omers?)?|peer(ing)?s?|transit|upstream|ingress|egress|ext(ernal)?")
"""Words for an interface that leads out of the network."""
_FAR_END = re.compile(r"to|towards?|facing|peer|neighbou?r|nbr|remote")
"""Words that come before the name of the node at the far end."""
_LABEL = re.compile(r'(\w+)(?: ?= ?|: )(?:"((?:[^"\\]|\\.)*)"|(.*?)(?=\s+\w+=|[,}]|$))')
"""A label such as `ifName="et0"`, `host=r1` or `host: r1`. The groups are its key, and its value quoted or bare."""
_MEASURE_LABEL = re.compile(r"__name__|_?field|_?measurement|metric|dir(ection)?")
"""The keys of the labels that say what is measured."""
_SHORTEST = 4
"""The beginning of a node's name stands for it from this many letters, if it fits no other."""
_TOLERANCE = 0.05
"""The share by which two mean loads that should be equal may differ: routers drop, add and count a little."""
_RISES_PER_FALL = 9
"""Values that rise over this many times as often as they fall are taken for counters."""
_SHARED_IMBALANCE = 0.25
"""A wrong link upsets both its ends, so it is cleared if its other end has at most this share of the imbalance."""
_TINY_LOAD = 1e-12
"""Stands in for a load of 0 as a divisor."""
_MAX_NAME_WORDS = 3
"""The most words in a node's name."""
_LISTED_CHOICES = 12
"""The most links that a draft offers for one column."""


class _Guess(NamedTuple):
    """The name that the draft proposes for a column, and a note on why."""

    name: str
    note: str | None = None
    received: bool = False
    """Whether the link was measured where it ends."""


class _Interface(NamedTuple):
    """What the name or the labels of a series say about its interface."""

    router: str | None
    far: list[str]
    """The other nodes that are mentioned."""
    others: list[str]
    """The words that name no node."""
    measure: list[str]
    """The words that say what is measured."""


def draft_map(options: TrafficOptions, routing: Routing | None) -> pd.DataFrame:
    """A row for each column of the source: `column`, our `name` for it or "?", and a `note` on why."""
    options = options.model_copy(update={"columns": None})
    samples = read_samples(options)
    if not samples.blocks:
        raise InputError(f"{samples.source} holds no traffic. Check that it is the right file.")
    columns = [series.name for series in samples.series]
    guesses = dict.fromkeys(columns, _Guess(UNDECIDED))
    if routing is not None:
        known = Names(routing)
        guesses = _guess_nodes(columns, known) or _guess_links(samples, options, known)
    rows = [(column, guess.name, guess.note) for column, guess in guesses.items()]
    return pd.DataFrame(rows, columns=["column", "name", "note"])


def _guess_nodes(columns: list[str], known: Names) -> dict[str, _Guess]:
    """Where all columns are pairs, a guess for each end that is no node. The map renames it in every pair."""
    if not all(re.fullmatch(r"[^\s<>]+\s*-?>\s*[^\s>]+", column) for column in columns):
        return {}
    guesses = {}
    for end in dict.fromkeys(end for pair in columns for end in ARROW.split(pair)):
        if not known.nodes.find(end):
            nodes, _ = _nodes_in(_words(end), known)
            sure = len(nodes) == 1 and not nodes[0].isdigit()
            guesses[end] = _Guess(nodes[0], "guessed: a node") if sure else _Guess(UNDECIDED, "a node")
    return guesses


def _guess_links(samples: Samples, options: TrafficOptions, known: Names) -> dict[str, _Guess]:
    """A guess for each series. One that its load contradicts is withdrawn."""
    guesses = {series.name: _guess(series, known) for series in samples.series}
    # An export may give the same traffic twice, under "... volume" and "... speed".
    spellings = set(map(folded, guesses))
    for column in guesses:
        if "volume" in folded(column) and folded(column).replace("volume", "speed") in spellings:
            guesses[column] = _Guess(DROP, "the same traffic as the column of speed")

    # Add up each link's mean load as its sender measured it and as its receiver did, and check the balance of nodes.
    links = {column: guess for column, guess in guesses.items() if guess.name in known.routing.link_index}
    are_links = all(guess.name in (DROP, UNDECIDED) for column, guess in guesses.items() if column not in links)
    loads = _mean_loads(samples.without(guesses.keys() - links), options) if are_links else {}
    sent: dict[str, float] = defaultdict(float)
    received: dict[str, float] = defaultdict(float)
    for column, guess in links.items():
        (received if guess.received else sent)[guess.name] += loads.get(column, math.nan)
    doubts = _unbalanced({link: load for link, load in (received | sent).items() if load >= 0}, known.routing)

    for column, guess in links.items():
        link = guess.name
        if guess.received and link in sent:  # Both ends of a link count the same traffic, and the map would add it up.
            note = f"{link} is also measured where it is sent"
            if _differ(sent[link], received[link]):
                note += ", with OTHER loads"
            guesses[column] = _Guess(DROP, note)
        elif link in doubts and guess.note:  # Without a note, the column bears the link's own name and is no guess.
            guesses[column] = _Guess(UNDECIDED, f"{link} by its name, but {doubts[link]}")
        elif link in doubts:
            guesses[column] = _Guess(link, doubts[link])
    return guesses


def _mean_loads(samples: Samples, options: TrafficOptions) -> dict[str, float]:
    """Each series' mean rate, in any one unit; nothing where the values cannot be read as they stand."""
    steps = np.concatenate([[0], *(np.diff(block.values, axis=0).ravel() for block in samples.blocks)])
    counters = samples.counters or (steps > 0).sum() > _RISES_PER_FALL * (steps < 0).sum()
    unit = "B" if counters else "B/s"
    blocks = []
    for block in samples.blocks:
        with_units = tuple(replace(series, unit=series.unit or unit) for series in block.series)
        blocks.append(replace(block, series=with_units))
    with suppress(InputError):
        binned = to_bins(replace(samples, blocks=tuple(blocks), counters=counters), options, lenient=True)
        return pd.DataFrame(binned.values, columns=binned.names).mean().to_dict()
    return {}


def _unbalanced(loads: dict[str, float], routing: Routing) -> dict[str, str]:
    """The links whose mean `loads` may be why a node does not pass on what it gets, each with the reason."""
    inward = defaultdict(list)
    outward = defaultdict(list)
    for ends in filter(None, routing.link_ends):
        outward[ends.source].append(ends)
        inward[ends.destination].append(ends)
    imbalance = {}  # Of the nodes whose links are all measured.
    suspects = []
    for node in sorted((inward.keys() & outward.keys()) - {OUTSIDE}):
        loads_in = [loads.get(ends.name, math.nan) for ends in inward[node]]
        loads_out = [loads.get(ends.name, math.nan) for ends in outward[node]]
        enters = np.nansum(loads_in)
        leaves = np.nansum(loads_out)
        if not np.isnan(sum(loads_in + loads_out)):
            imbalance[node] = abs(enters - leaves)
        # A link that is not measured can make up for too little on its own side only.
        smaller_side = loads_out if enters > leaves else loads_in
        if _differ(enters, leaves) and not np.isnan(sum(smaller_side)):
            suspects.append((node, enters, leaves))

    # Each link of an unbalanced node is in doubt, unless the node at its other end is known to be nearly balanced.
    doubts = {}
    for node, enters, leaves in suspects:
        for ends in inward[node] + outward[node]:
            other = ends.source if ends.destination == node else ends.destination
            if imbalance.get(other, math.inf) > _SHARED_IMBALANCE * abs(enters - leaves):
                doubts[ends.name] = f"of 100 that enter {node}, {100 * leaves / (enters or _TINY_LOAD):.3g} leave"
    return doubts


def _differ(one: float, other: float) -> bool:
    """Whether two mean loads are too far apart to be the same traffic."""
    return abs(one - other) > _TOLERANCE * max(one, other)


def _guess(series: Series, known: Names) -> _Guess:
    """The link of an interface, from its router, its far end and the direction that its counter measures."""
    for name in filter(None, map(known.find, [series.name, *series.aliases])):  # The network knows the name already.
        return _Guess(name)
    description = series.selector or series.name
    labels = {key: quoted or bare for key, quoted, bare in _LABEL.findall(description)}
    if any(map(DEVICE_LABEL.fullmatch, labels)) or "ifAlias" in labels:
        router, far, others, measure = _read_labels(labels, _LABEL.sub("", description), known)
        traffic = not any(map(NOT_TRAFFIC.fullmatch, measure))
    else:
        router, far, others, measure = _read_name(series.name, known)
        traffic = is_traffic(series.name)
    if not traffic or series.unit == PERCENT:
        return _Guess(DROP, "not traffic")

    inward = any(map(_INWARD.fullmatch, measure))
    directed = inward != any(map(_OUTWARD.fullmatch, measure))  # Exactly one of the two directions is named.
    if not far and any(map(_EDGE.fullmatch, others)):
        far = [OUTSIDE]
    if router and len(far) == 1:
        out = Ends(router, far[0])
        link = out.reversed() if directed and inward else out
        if link.name in known.routing.link_index:
            if not directed:
                return _Guess(UNDECIDED, f"{out.name} if it is sent by {router}, {out.reversed().name} if received")
            return _Guess(link.name, f"guessed: {'into' if inward else 'out of'} {router}", inward)
    # No one link fits, so list the links of the node that is mentioned, for the user to choose from.
    node = router or next(iter(far), None)
    choices = [ends for ends in known.routing.link_ends if ends and node in ends]
    if directed:
        choices = [ends for ends in choices if (ends.destination == node) == (inward == bool(router))]
    return _Guess(UNDECIDED, f"one of {' '.join(ends.name for ends in choices[:_LISTED_CHOICES])}" if choices else None)


def _read_labels(labels: dict[str, str], metric: str, known: Names) -> _Interface:
    """Read an interface from its labels.

    The device's label names the router, and nodes in the other labels are far ends. Only the metric's name and a
    `_MEASURE_LABEL` can give the direction, since an "in" or "out" in a free-text description may mean anything.
    """
    routers = set()
    far = []
    others = []
    measure = _words(metric)
    of_a_host = "node_" in metric + labels.get("__name__", "")  # node_exporter's "device" is the interface.
    for key, text in labels.items():
        nodes, words = _nodes_in(_words(text), known)
        if DEVICE_LABEL.fullmatch(key) and not (key == "device" and of_a_host):
            routers.update(nodes)
        elif _MEASURE_LABEL.fullmatch(key):
            measure += words
        elif key != "job":
            far += nodes
            others += words
    router = routers.pop() if len(routers) == 1 else None
    return _Interface(router, [node for node in dict.fromkeys(far) if node != router], others, measure)


def _read_name(column: str, known: Names) -> _Interface:
    """Read an interface from its name. The first node is its router, unless a word such as "to" comes before it."""
    words = _words(column)
    nodes, others = _nodes_in(words, known)
    marks = [position for position, word in enumerate(words) if _FAR_END.fullmatch(word)]
    if len(nodes) == 2 and marks and not _nodes_in(words[: marks[-1]], known)[0]:
        nodes.reverse()
    counters = [word for word in others if re.fullmatch("if.*octets", word)]
    return _Interface(next(iter(nodes), None), nodes[1:], others, counters or others)


def _words(text: str) -> list[str]:
    """The runs of letters and digits in lower case: "Bern_Gi0/1" gives "bern", "gi0" and "1"."""
    return re.findall(r"[^\W_]+", text.casefold())


def _nodes_in(words: list[str], known: Names) -> tuple[list[str], list[str]]:
    """The nodes that these words mention, in order, and the other words. A node's name may be up to three words."""
    nodes = []
    others = []
    position = 0
    while position < len(words):
        word = words[position]
        for size in range(_MAX_NAME_WORDS, 0, -1):
            node = known.nodes.find(" ".join(words[position : position + size]))
            if node:
                break
        if node is None and len(word) >= _SHORTEST:
            fitting = [name for name in known.nodes.names if folded(name).startswith(folded(word))]
            node = fitting[0] if len(fitting) == 1 else None
        if node is None or (node.isdigit() and position):  # In "Gi0/1", 1 is a port.
            others.append(word)
        else:
            nodes.append(node)
        position += size
    return list(dict.fromkeys(nodes)), others
