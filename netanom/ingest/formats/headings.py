"""What a table's headings say about units."""

import re
from functools import lru_cache

from netanom.core.errors import InputError
from netanom.core.units import mbps_per_unit

NOT_TRAFFIC = re.compile(r".*(uptime|errors?|discards?|pkts|packets|cpu|temperature|speed|status)")
"""Words for what else a poller records."""

_SUFFIX = re.compile(
    r"(.*?)\s*[(\[]([^()\[\],]+)[)\]]|(.*?),?[ _]((?:[kmgt]i?)?(?:bps|(?:bits?|bytes?|b)/\w+))(\)?)", re.I
)
_STATED = re.compile(r"\bunits?\s*[:=]?[\s,;\"]*([^,;\t\")]+)|\bin (\S+?)[.,;\"]*(?:\s|$)|\(([^()]+)\)", re.I)
_BITS_OR_BYTES = re.compile(r"\s*[KMGT]?B(PS|/S)\s*")
"""In capitals throughout, it could be either."""


@lru_cache(maxsize=256)
def as_unit(text: str) -> str | None:
    """`text`, if it is a rate of traffic.

    >>> as_unit("kbit/s"), as_unit("MBITPERSEC"), as_unit("Gi0/1")
    ('kbit/s', 'MBITPERSEC', None)
    """
    if _BITS_OR_BYTES.fullmatch(text):
        return None
    try:
        mbps_per_unit(text, 1)
    except InputError:
        return None
    return text.strip()


def split_unit(heading: str) -> tuple[str, str | None]:
    """A column's name, and the unit that follows it.

    >>> split_unit("A>B (kbit/s)"), split_unit("load_mbps"), split_unit("Gi0/1 (uplink)")
    (('A>B', 'kbit/s'), ('load', 'mbps'), ('Gi0/1 (uplink)', None))
    >>> split_unit("Gi0/1 (in, Mbps)")
    ('Gi0/1 (in)', 'Mbps')
    """
    match = _SUFFIX.fullmatch(heading) if heading[-1:] in ")]sSnN" else None
    if match and (as_unit(unit := match[2] or match[4]) or _BITS_OR_BYTES.fullmatch(unit)):
        return match[1] or (match[3] and match[3] + match[5]) or heading, as_unit(unit)
    return heading, None


def unit_in_notes(notes: list[str]) -> str | None:
    """The unit that the lines above a table state, if they state just one.

    >>> unit_in_notes(["Backbone loads in Gbit/s"]), unit_in_notes(["# unit: 100B/bin"]), unit_in_notes(["10 Gbps"])
    ('Gbit/s', '100B/bin', None)
    """
    texts = [match[1] or match[2] or match[3] for note in notes for match in _STATED.finditer(note)]
    # "(10 Gbit/s)" in a title is the speed of a link.
    units = {as_unit(text) for text in texts if not re.match(r"[\d.]+\s*[kmgt]", text, re.I)} - {None}
    return units.pop() if len(units) == 1 else None


def amount_in(headings: list[str]) -> str | None:
    """The unit that is implied where every heading speaks of octets, as SNMP's do, or is "bytes"."""
    counts_bytes = all("octets" in name.casefold() or name.casefold() == "bytes" for name in headings)
    return "B/bin" if headings and counts_bytes else None
