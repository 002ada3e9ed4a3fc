"""The names, positions, weights and capacities of nodes and links, from whatever a file calls them.

`graph.tidy` uses these to interpret a *raw graph*, which has the values as the file has them. As in networkx, `data`
holds the attributes of one node or edge. The Topology Zoo is a public collection of real networks.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any

import networkx as nx

from netanom.core.errors import InputError
from netanom.core.units import mbps_per_unit
from netanom.core.words import simplified
from netanom.network.ends import OUTSIDE

ALIASES = {
    "weight": ("weight", "igpweight", "igpmetric", "ospfweight", "ospfcost", "ospf", "igp", "metric", "cost"),
    "capacity": ("capacity", "bandwidth", "bw", "speed", "linkspeedraw"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng"),
    "label": ("label", "name"),
    "status": ("status", "operstatus", "ifoperstatus", "linkstatus", "state", "adminstatus", "ifadminstatus"),
}
"""What files call each attribute, best first, in lower-case letters alone."""

ANGLE = "\u203a"
"""Stands for `>` in a node's name, since `>` separates the two ends in the names of links and flows."""

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Such as "down", "admin-down", "up/down", "lowerLayerDown(7)", "err-disabled" and "notconnect".
_DOWN = re.compile(
    r"\s*(\w+ ?/ ?)?((admin\w*|lowerlayer|err)[ _-]?)?(down|shut(down)?|disabled|not ?connect(ed)?)(\(\d\)| ?/.*)?\s*",
    re.IGNORECASE,
)
# Ids that a program made up: "7", "n7", or yEd's "n2::n7" for a node inside a group.
_GENERATED_ID = re.compile(r"n?\d+(::?n\d+)*")
# Such as "10G" or "2.5 Gbit/s", and not "1e9".
_NUMBER_WITH_UNIT = re.compile(r"\s*[\d.]+\s*[a-df-z][a-z/ ]*", re.IGNORECASE)


def clean_name(text: object) -> str:
    r"""Return a name on one line, without control characters.

    >>> clean_name(" New\nYork\x1b") == "New York\ufffd"
    True
    """
    words = unicodedata.normalize("NFC", str(text)).split()
    return _CONTROL_CHARACTER.sub("\ufffd", " ".join(words))


def non_negative(value: Any, place: str, what: str) -> float:
    """Return a value as a finite number of zero or more, or raise an `InputError`.

    Args:
        value: A number or its text, from a file.
        place: Where it stands in the file, for the message.
        what: What it is, such as "weight".
    """
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(f'{place}: the {what} is "{value}". Give a number that is not negative.')
    return number


def rate_mbps(text: str, place: str) -> float:
    """Return the Mbit/s in a capacity or its unit. "10G" and "10 Gbit" mean 10 Gbit/s, and "MBPS" is not bytes."""
    rate = text.strip().replace("BPS", "bps")
    rate = re.sub(r"(?<![a-z])([kmgt])(bits?)?$", r"\1bit/s", rate, flags=re.IGNORECASE)
    try:
        return mbps_per_unit(rate)
    except InputError:
        raise InputError(f'{place}: "{text}" is not a rate. Write it like "10 Gbit/s" or "Mbit/s".') from None


def attribute_of(data: Mapping[Any, Any], attribute: str) -> Any:
    """Return the value of an attribute in the data of a node or an edge, or None. `attribute` is a key of `ALIASES`."""
    return data.get(_filled_key(data, attribute))


def _filled_key(data: Mapping[Any, Any], attribute: str) -> Any:
    """Return the best of the keys that stand for an attribute and have a value, or None."""
    return next((key for key in _keys_for(tuple(data), attribute) if not _is_empty(data[key])), None)


def _is_empty(value: object) -> bool:
    """Return whether a value stands for none. A graph that was made from a DataFrame may hold NaN or pandas' NA."""
    if isinstance(value, str):
        return not value
    return str(value) in ("None", "nan", "<NA>")


@lru_cache(maxsize=1024)  # The edges of a file nearly all have the same keys.
def _keys_for(keys: tuple[Any, ...], attribute: str) -> list[Any]:
    """Return those of a file's keys that are aliases of an attribute, the best first."""
    return [key for alias in ALIASES[attribute] for key in keys if simplified(key) == alias]


def is_down(data: Mapping[Any, Any]) -> bool:
    """Return whether any status of a node or an edge says that it is out of service."""
    return any(_DOWN.fullmatch(str(data[key])) for key in _keys_for(tuple(data), "status"))


def _is_junction(data: Mapping[Any, Any]) -> bool:
    """Return whether a node is a point where links meet without a router, which the Topology Zoo calls a hyperedge."""
    return _is_true(data.get("hyperedge") or data.get("junction"))


def _is_true(flag: object) -> bool:
    return str(flag).lower() in ("1", "1.0", "true")


def node_names(raw: nx.Graph) -> dict[Hashable, str]:
    """Return a name for each node of a graph, no two of which differ in letter case alone.

    The names are the ids, or the labels where all ids are mere numbers. A repeated name gets the id after it. A box
    that a drawing program put around some nodes is left out, unless a link ends at it.
    """
    nodes = {}
    for node, data in raw.nodes(data=True):
        if raw.degree[node] or not _is_true(data.get("isgroup")):
            nodes[node] = data

    use_labels = all(_GENERATED_ID.fullmatch(str(node)) or _is_junction(data) for node, data in nodes.items())
    names = {}
    for node, data in nodes.items():
        label = attribute_of(data, "label")
        if not use_labels or label is None:
            label = node
        elif label == "None" and _is_junction(data):
            label = "junction"
        names[node] = _node_name(label)
    _make_unique(names)
    return names


def _make_unique(names: dict[Hashable, str]) -> None:
    """Add the node's id to each repeated name, and then underscores for as long as the name is still taken."""
    counts = Counter(name.casefold() for name in names.values())
    taken = {name for name, count in counts.items() if count == 1}
    for node, name in names.items():
        if counts[name.casefold()] > 1:
            name = f"{name}_{_node_name(node)}"
            while name.casefold() in taken:
                name += "_"
            names[node] = name
            taken.add(name.casefold())


def _node_name(label: object) -> str:
    """Return a label as a name that cannot be mistaken for a part of "A>B" or "*>A"."""
    name = clean_name(label).replace(">", ANGLE)
    if name in ("", OUTSIDE):
        return "unnamed"
    return name


def node_data(data: Mapping[Any, Any]) -> dict[str, Any]:
    """Return what is kept of a node: its `latitude` and `longitude` if it has them, and `junction` if it is one."""
    kept: dict[str, Any] = {}
    try:
        latitude = float(attribute_of(data, "latitude"))
        longitude = float(attribute_of(data, "longitude"))
    except (TypeError, ValueError, OverflowError):
        pass
    else:
        # Files give an unknown position as 0, 0, and some have pixels in place of degrees.
        if abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude, longitude) != (0, 0):
            kept = {"latitude": latitude, "longitude": longitude}
    if _is_junction(data):
        kept["junction"] = True
    return kept


def stated_capacity(data: Mapping[Any, Any], place: str) -> tuple[float, bool]:
    """Return an edge's capacity, NaN if it is unknown, and whether it came with a unit and so is in Mbit/s."""
    key = _filled_key(data, "capacity")
    if key is None:
        return math.nan, True
    value = data[key]
    if isinstance(value, str) and _NUMBER_WITH_UNIT.fullmatch(value):
        return rate_mbps(value, place), True
    capacity = non_negative(value, place, "capacity") or math.nan  # Files give an unknown capacity as 0.
    if simplified(key) == "linkspeedraw":  # The Topology Zoo's, in bit/s.
        return capacity / 1e6, True
    return capacity, False
