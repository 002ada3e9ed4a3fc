"""What a column measures, by its heading: traffic, an amount of data, or something else such as errors."""

import re

from netanom.ingest.formats.headings import without_speed

NOT_TRAFFIC = re.compile(
    r"[a-z]*(uptime(instance)?|downtime|discontinuitytime|errors?|discard(s|ed)?|drop(s|ped)|pkts|packets|cpu|mtu"
    r"|temperature|speed|capacity|status|utili[sz]ation|percent|coverage)|k?pps|[rt]x(pck|cmp|mcst)|%.*|errs?|drop|util|pct"
    r"|if(type|lastchange|inunknownprotos)"
)
"""A word for something other than traffic that a poller records, such as "ifinerrors", "sysuptime" or "pps"."""

_DIRECTIONS = {"in", "out", "rx", "tx", "inbound", "outbound", "sent", "recv", "received", "traffic", "total"}
_QUALIFIERS = _DIRECTIONS | {"per", "s", "sec", "second", "count", "rate", "irate", "load", "usage", "avg", "max", "0"}
"""Words that may follow the measure in a heading, as in "errors in per sec"."""
_AMOUNT = re.compile(
    r"(kilo|mega|giga|(?<![a-z])[kmgt]i?)?(?:octets|bytes)|[(\[]([kmgt]i?)b[)\]]|(?:rx|tx|in|out)[_ ]([kmgt]i?)b$", re.I
)
"""An amount of data, as in "ifInOctets", "rx_kbytes", "In (MB)" or "tx_gb". The groups catch a prefix such as k."""


def is_traffic(heading: str) -> bool:
    """False for a heading that ends in another measure.

    >>> [is_traffic(name) for name in ("rx_packets_per_sec", "r1 ifHighSpeed", "Rx speed", "cpu-rack eth0")]
    [False, False, True, True]
    """
    name = re.sub(r"(up|down|discontinuity)[ _]time", r"\1time", without_speed(heading).casefold())
    name = re.sub(r"\{.*\}|\[\d+[smhd]\]", " ", name)  # Prometheus's labels and ranges.
    words = re.findall(r"[^\s_.,:()/-]+", name)
    last = next((word for word in reversed(words) if word not in _QUALIFIERS), "")
    # With a direction, as in "Rx speed", a speed is a rate of traffic and not the speed of the port.
    return not NOT_TRAFFIC.fullmatch(last) or (last == "speed" and not _DIRECTIONS.isdisjoint(words))


def amount_in(heading: str) -> str | None:
    """The amount that a heading speaks of, which may be a second's, a bin's or a running total.

    >>> [amount_in(name) for name in ("ifInOctets", "rx_kbytes", "In (MB)", "Rx volume", "GB>FR")]
    ['B', 'kB', 'mB', 'volume', None]
    """
    match = _AMOUNT.search(heading)
    if match:
        prefix = "".join(match.groups(""))
        return f"{prefix[:1].lower()}B"
    return "volume" if re.search(r"(?<!>)\bvolume\b(?!>)", heading, re.I) else None
