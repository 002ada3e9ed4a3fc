"""What a table's headings and cells say about units, and about what is measured."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.units import mbps_per_unit
from netanom.core.words import simplified
from netanom.files.tables.numerals import MISSING, decimal_mark
from netanom.files.tables.table import text_columns, to_numbers

PERCENT = "%"
NOT_TRAFFIC = re.compile(
    r"[a-z]*(uptime(instance)?|downtime|discontinuitytime|errors?|discard(s|ed)?|drop(s|ped)|pkts|packets|cpu|mtu"
    r"|temperature|speed|status|utili[sz]ation|percent|coverage)|k?pps|[rt]x(pck|cmp|mcst)|%.*|errs|util|pct|if(type|lastchange|inunknownprotos)"
)
"""Words for what else a poller records."""

_WAYS = {"in", "out", "rx", "tx", "inbound", "outbound", "traffic", "total"}
_FILLERS = _WAYS | {"per", "s", "sec", "second", "count", "rate", "irate", "load", "usage", "avg", "max", "0"}
_AMOUNT = re.compile(
    r"(kilo|mega|giga|(?<![a-z])[kmgt]i?)?(?:octets|bytes)|[(\[]([kmgt]i?)b[)\]]|(?:rx|tx|in|out)[_ ]([kmgt]i?)b$", re.I
)
_SUFFIX = re.compile(
    r"(.*?)\s*[(\[]([^()\[\],]+)[)\]]"
    r"|(.*?)(?:,?[ _]|(?<=[rt]x))((?:[kmgt]i?)?(?:bps|(?:bits?|bytes?|octets?|b)(?:/|[ _]?per[ _]?)\w+))(\)?)",
    re.I,
)
_STATED = re.compile(
    r"\b(?:units?|vertical label)\b\"?\s*[:=]?[\s,;\"]*([^,;\t\")]+)|\bin (\S+?)[.,;\"]*(?:\s|$)|\(([^()]+)\)", re.I
)
_CELL = r"^(.*\d)\s*((?:[kKMGT]i?)?(?:[bB]|[bB]its?|[bB]ytes?)(?:/s(?:ec)?|ps)|(?:[kKMGT]i?)?(?:B|[bB]ytes?)|%)$"


@lru_cache(maxsize=256)
def as_unit(text: str) -> str | None:
    """`text`, if it is a rate of traffic.

    >>> as_unit("kbit/s"), as_unit("MBITPERSEC"), as_unit("Gi0/1")
    ('kbit/s', 'MBITPERSEC', None)
    """
    try:
        mbps_per_unit(text, 1)
    except InputError:
        return None
    return text.strip()


def split_unit(heading: str) -> tuple[str, str | None]:
    """A column's name, and the unit that follows it, which in capitals may leave bits or bytes open.

    >>> split_unit("A>B (kbit/s)"), split_unit("load_mbps"), split_unit("Gi0/1 (uplink)")
    (('A>B', 'kbit/s'), ('load', 'mbps'), ('Gi0/1 (uplink)', None))
    >>> split_unit("Gi0/1 (in, Mbps)")
    ('Gi0/1 (in)', 'Mbps')
    """
    match = _SUFFIX.fullmatch(heading) if heading[-1:] in ")]sSnNcCdD" else None
    if match and as_unit((unit := match[2] or match[4]).lower()):
        return match[1] or (match[3] and match[3] + match[5]) or heading, unit.strip()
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


def is_traffic(heading: str) -> bool:
    """False for a heading that ends in another measure.

    >>> [is_traffic(name) for name in ("rx_packets_per_sec", "r1 ifHighSpeed", "Rx speed", "cpu-rack eth0")]
    [False, False, True, True]
    """
    name = re.sub(r"(up|down|discontinuity)[ _]time", r"\1time", heading.casefold())
    words = re.findall(r"[^\s_.,:()/-]+", re.sub(r"\{.*\}|\[\d+[smhd]\]", " ", name))  # Less Prometheus's labels.
    last = next((word for word in reversed(words) if word not in _FILLERS), "")
    return not NOT_TRAFFIC.fullmatch(last) or (last == "speed" and bool(_WAYS & set(words)))


def amount_in(heading: str) -> str | None:
    """The amount that a heading speaks of, which may be a second's, a bin's or a running total.

    >>> [amount_in(name) for name in ("ifInOctets", "rx_kbytes", "In (MB)", "Rx volume", "GB>FR")]
    ['B', 'kB', 'mB', 'volume', None]
    """
    if match := _AMOUNT.search(heading):
        return f"{(match[1] or match[2] or match[3] or '')[:1].lower()}B"
    return "volume" if re.search(r"(?<!>)\bvolume\b(?!>)", heading, re.I) else None


def counted_unit(headings: list[str]) -> str | None:
    """What counters count, where every heading of traffic says octets or bytes."""
    return "B" if set(map(amount_in, filter(is_traffic, headings))) == {"B"} else None


def has_64_bits(heading: str) -> bool:
    """Whether a heading names one of SNMP's high-capacity counters, such as ifHCInOctets."""
    return re.search("hc_?(in|out)", heading, re.I) is not None


def counter_age(table: pd.DataFrame) -> Floats | None:
    """Each row's sysUpTime less ifCounterDiscontinuityTime, which falls where counters restart (RFC 2863)."""
    ages = []
    for label, sign in ((label, simplified(label)) for label in table.columns.tolist()):
        if "uptime" in sign or "discontinuitytime" in sign:
            ticks = pd.to_numeric(table[label], errors="coerce").astype(float)
            if ticks.isna().all():  # As in "3 days, 4:05:06.00".
                ticks = 100 * pd.to_timedelta(table[label].astype("str"), errors="coerce").dt.total_seconds()
            ages += [ticks.to_numpy() * (1 if "uptime" in sign else -1)] if ticks.notna().any() else []
    return np.sum(ages, axis=0) if ages else None


def interface_speed(table: pd.DataFrame) -> Floats | None:
    """Each row's ifHighSpeed or else ifSpeed in Mbit/s (RFC 2863), where a heading is just that."""
    labels = {simplified(label): label for label in table.columns.tolist()}
    for name, scale in (("ifhighspeed", 1), ("ifspeed", 1e-6)):
        if name in labels:
            speed = pd.to_numeric(table[labels[name]], errors="coerce").to_numpy(float, na_value=np.nan)
            # The largest ifSpeed stands for any greater one, and 0 for none that is known.
            return np.select([speed == 2**32 - 1, speed > 0], [np.inf, speed * scale], np.nan)
    return None


def without_cell_units(table: pd.DataFrame, labels: list[Any]) -> tuple[pd.DataFrame, dict[Any, str]]:
    """Dashboards write a unit in every cell: "950 Mb/s", "4.5 GB", "80%". Such columns as numbers, and their units."""
    numbers, units = {}, {}
    for label in set(text_columns(table)) & set(labels):
        cells = table[label].dropna().astype("str")
        if not re.match(_CELL, next((cell for cell in cells if cell not in MISSING), "")):
            continue
        digits, own = (part for _, part in cells.str.extract(_CELL).items())
        kinds = {
            unit: "Mbit/s" if as_unit(unit) else unit if unit == PERCENT else "Mbit/bin"
            for unit in own.dropna().unique()
        }
        units[label] = next(iter(kinds.values()))
        scales = {unit: 1 if unit == PERCENT else mbps_per_unit(as_unit(unit) or f"{unit}/s") for unit in kinds}
        alike = own.map(kinds) == units[label]
        bare = (
            digits.where(alike, cells.where(own.notna(), cells + " (no unit)"))
            .mask(cells.isin(MISSING))
            .to_frame(label)
        )
        bare.attrs = table.attrs | {"decimal": decimal_mark(digits.dropna()) or table.attrs["decimal"]}
        numbers[label] = own.map(scales) * to_numbers(bare)[:, 0]
    if numbers:
        table = table.copy(deep=False)
        table[list(numbers)] = pd.DataFrame(numbers)
    return table, units
