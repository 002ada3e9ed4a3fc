"""Guessing which link an interface carries, from its name or its labels.

They often tell its router, the node at its *far end* and its direction: "Bern to Basel out" is the link Bern>Basel.
"""

import re
from typing import NamedTuple

from netanom.ingest.columns.column_map import DROP, UNDECIDED
from netanom.ingest.formats.headings import PERCENT
from netanom.ingest.formats.measures import NOT_TRAFFIC, is_traffic
from netanom.ingest.prometheus.series import DEVICE_LABEL
from netanom.ingest.samples import Series
from netanom.network.ends import OUTSIDE, Ends
from netanom.network.names import Names, folded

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
_MIN_PREFIX_LETTERS = 4
"""The beginning of a node's name stands for it from this many letters, if it fits no other."""
_MAX_NAME_WORDS = 3
"""The most words in a node's name."""
_LISTED_CHOICES = 12
"""The most links that a draft offers for one column."""


class Guess(NamedTuple):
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


def guess_link(series: Series, known: Names) -> Guess:
    """The link of an interface, from its router, its far end and the direction that its counter measures."""
    for spelling in [series.name, *series.aliases]:
        name = known.find(spelling)
        if name:  # The network knows the name already.
            return Guess(name)
    description = series.selector or series.name
    labels = {key: quoted or bare for key, quoted, bare in _LABEL.findall(description)}
    if any(map(DEVICE_LABEL.fullmatch, labels)) or "ifAlias" in labels:
        router, far, others, measure = _read_labels(labels, _LABEL.sub("", description), known)
        traffic = not any(map(NOT_TRAFFIC.fullmatch, measure))
    else:
        router, far, others, measure = _read_name(series.name, known)
        traffic = is_traffic(series.name)
    if not traffic or series.unit == PERCENT:
        return Guess(DROP, "not traffic")

    inward = any(map(_INWARD.fullmatch, measure))
    directed = inward != any(map(_OUTWARD.fullmatch, measure))  # Exactly one of the two directions is named.
    if not far and any(map(_EDGE.fullmatch, others)):
        far = [OUTSIDE]
    if router and len(far) == 1:
        out = Ends(router, far[0])
        link = out.reversed() if directed and inward else out
        if link.name in known.routing.link_index:
            if not directed:
                return Guess(UNDECIDED, f"{out.name} if it is sent by {router}, {out.reversed().name} if received")
            direction = "into" if inward else "out of"
            return Guess(link.name, f"guessed: {direction} {router}", received=inward)
    # No one link fits, so list the links of the node that is mentioned, for the user to choose from.
    node = router or next(iter(far), None)
    choices = [ends for ends in known.routing.link_ends if ends and node in ends]
    if directed:
        # What a router receives ends at the router, and what it sends ends at the far end.
        ends_at_node = inward if router else not inward
        choices = [ends for ends in choices if (ends.destination == node) == ends_at_node]
    if not choices:
        return Guess(UNDECIDED)
    listed = " ".join(ends.name for ends in choices[:_LISTED_CHOICES])
    return Guess(UNDECIDED, f"one of {listed}")


def _read_labels(labels: dict[str, str], metric: str, known: Names) -> _Interface:
    """Read an interface from its labels.

    The device's label names the router, and nodes in the other labels are far ends. Only the metric's name and a
    `_MEASURE_LABEL` can give the direction, since an "in" or "out" in a free-text description may mean anything.
    """
    routers = set()
    far = []
    others = []
    measure = words_of(metric)
    from_node_exporter = "node_" in metric + labels.get("__name__", "")  # node_exporter's "device" is the interface.
    for key, text in labels.items():
        nodes, words = nodes_in(words_of(text), known)
        if DEVICE_LABEL.fullmatch(key) and not (key == "device" and from_node_exporter):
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
    words = words_of(column)
    nodes, others = nodes_in(words, known)
    marks = [position for position, word in enumerate(words) if _FAR_END.fullmatch(word)]
    if len(nodes) == 2 and marks:
        nodes_before_mark, _ = nodes_in(words[: marks[-1]], known)
        if not nodes_before_mark:
            nodes.reverse()
    counters = [word for word in others if re.fullmatch("if.*octets", word)]
    return _Interface(next(iter(nodes), None), nodes[1:], others, counters or others)


def words_of(text: str) -> list[str]:
    """The runs of letters and digits in lower case: "Bern_Gi0/1" gives "bern", "gi0" and "1"."""
    return re.findall(r"[^\W_]+", text.casefold())


def nodes_in(words: list[str], known: Names) -> tuple[list[str], list[str]]:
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
        if node is None and len(word) >= _MIN_PREFIX_LETTERS:
            fitting = [name for name in known.nodes.names if folded(name).startswith(folded(word))]
            node = fitting[0] if len(fitting) == 1 else None
        if node is None or (node.isdigit() and position):  # In "Gi0/1", 1 is a port.
            others.append(word)
        else:
            nodes.append(node)
        position += size
    return list(dict.fromkeys(nodes)), others
