"""The names, weights and capacities of nodes and edges, from whatever a file calls them."""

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

_WEIGHT_SPAN = 1e9
"""Past this ratio of weights, rounding would decide which paths are equal."""

ANGLE = "\u203a"
"""Stands for `>` in a node's name, since `>` parts the two ends in the names of links and flows."""

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""What a terminal would obey rather than show."""
_DOWN = re.compile(r"\s*((admin\w*|lowerlayer)[ _-]?)?(down|shut(down)?|disabled)(\(\d\))?\s*", re.I)

ALIASES = {
    "weight": ("weight", "igpweight", "igpmetric", "ospfweight", "ospfcost", "ospf", "igp", "metric", "cost"),
    "capacity": ("capacity", "bandwidth", "bw", "speed", "linkspeedraw"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng"),
    "label": ("label", "name"),
    "status": ("status", "operstatus", "ifoperstatus", "linkstatus", "state", "adminstatus", "ifadminstatus"),
}
"""What files call each attribute, best first, in lower-case letters alone."""


def clean_name(text: object) -> str:
    r"""A name on one line, without control characters.

    >>> clean_name(" New\nYork\x1b") == "New York\ufffd"
    True
    """
    return _CONTROL.sub("\ufffd", " ".join(unicodedata.normalize("NFC", str(text)).split()))


def number(value: object, place: str, what: str) -> float:
    """A finite number that is not negative."""
    try:
        result = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not 0 <= result < math.inf:
        raise InputError(f'{place}: the {what} is "{value}". Give a number that is not negative.')
    return result


def _lookup(data: Mapping[Any, Any], attribute: str) -> tuple[str, Any]:
    """An attribute's best alias that has a value, and that value."""
    for alias, key in _spellings(tuple(data), attribute):
        if (value := data[key]) not in (None, "") and value == value:
            return alias, value
    return "", None


@lru_cache(maxsize=1024)
def _spellings(keys: tuple[Any, ...], attribute: str) -> list[tuple[str, Any]]:
    return [(alias, key) for alias in ALIASES[attribute] for key in keys if simplified(key) == alias]


def is_down(data: Mapping[Any, Any]) -> bool:
    """Whether a node's or an edge's status says that it is out of service."""
    spellings = _spellings(tuple(data), "status")
    return bool(spellings) and any(_DOWN.fullmatch(str(data[key])) for _, key in spellings)


def _is_junction(data: Mapping[Any, Any]) -> bool:
    """The Topology Zoo marks a point where links meet without a router as a `hyperedge`."""
    return _is_set(data.get("hyperedge") or data.get("junction"))


def _is_set(flag: object) -> bool:
    return bool(flag) and str(flag).lower() in ("1", "1.0", "true")


def node_names(raw: nx.Graph) -> dict[Hashable, str]:
    """Ids, or labels where ids are mere numbers. Repeats get their ids after them; `>` and `*` belong to links.

    A box that a drawing program put around some nodes is no node, unless a link ends at it.
    """

    def clean(text: object) -> str:
        text = clean_name(text).replace(">", ANGLE)
        return "unnamed" if text in ("", "*") else text

    nodes = {node: data for node, data in raw.nodes(data=True) if not _is_set(data.get("isgroup")) or raw.degree[node]}
    numbered = all(re.fullmatch(r"n?\d+(::?n\d+)*", str(node)) or _is_junction(data) for node, data in nodes.items())
    names = {}
    for node, data in nodes.items():
        label = _lookup(data, "label")[1] if numbered else None
        names[node] = "junction" if label == "None" and _is_junction(data) else clean(node if label is None else label)
    counts = Counter(name.casefold() for name in names.values())
    taken = {name for name, count in counts.items() if count == 1}
    for node, name in names.items():
        if counts[name.casefold()] > 1:
            name = f"{name}_{clean(node)}"
            while name.casefold() in taken:
                name += "_"
            names[node] = name
            taken.add(name.casefold())
    return names


def node_data(data: Mapping[Any, Any]) -> dict[str, Any]:
    """What is kept of a node: `latitude`, `longitude` and `junction`, where they apply."""
    return {**_coordinates(data), "junction": True} if _is_junction(data) else _coordinates(data)


def _coordinates(data: Mapping[Any, Any]) -> dict[str, float]:
    try:
        latitude, longitude = float(_lookup(data, "latitude")[1]), float(_lookup(data, "longitude")[1])
    except (TypeError, ValueError, OverflowError):
        return {}
    on_earth = abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude, longitude) != (0, 0)
    return {"latitude": latitude, "longitude": longitude} if on_earth else {}


def link_weights(edges: list[Mapping[Any, Any]], places: list[str]) -> list[float]:
    """Each edge's weight, or 1 throughout where none has one. `places` say where each is in its file."""
    given = [_lookup(data, "weight")[1] for data in edges]
    if all(weight is None for weight in given):
        return [1.0] * len(given)
    weights = []
    for weight, place in zip(given, places, strict=True):
        if weight is None:
            raise InputError(f"{place} has no weight, though others do. Give every link a weight, or none.")
        weights.append(number(weight, place, "weight"))
    if (least := min(weights)) <= max(weights) / _WEIGHT_SPAN:
        raise InputError(
            f"{places[weights.index(least)]}: the weight is {least:g}. "
            "Give a weight above zero and at least a billionth of the largest."
        )
    return weights


def link_capacity(data: Mapping[Any, Any], place: str, scale: float) -> tuple[float, bool]:
    """Mbit/s, NaN where unknown, and whether the value came without a unit of its own."""
    key, value = _lookup(data, "capacity")
    if value is None:
        return math.nan, False
    if isinstance(value, str) and re.fullmatch(r"\s*[\d.]+\s*[a-df-z][a-z/ ]*", value, re.I):
        return rate_mbps(value, place), False
    in_bits = key == "linkspeedraw"
    value = number(value, place, "capacity")
    return (value / 1e6 if in_bits else value * scale) or math.nan, not in_bits


def rate_mbps(text: str, place: str) -> float:
    """Mbit/s in a rate or a unit. Operators write "10G" for 10 Gbit/s, and a capacity in "MBPS" is not bytes."""
    try:
        return mbps_per_unit(re.sub(r"(?<![a-zA-Z])([kKmMgGtT])$", r"\1bit/s", text.strip().replace("BPS", "bps")))
    except InputError:
        raise InputError(f'{place}: "{text}" is not a rate. Write it like "10 Gbit/s" or "Mbit/s".') from None
