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
    r"|temperature|speed|capacity|status|utili[sz]ation|percent|coverage)|k?pps|[rt]x(pck|cmp|mcst)|%.*|errs|util|pct"
    r"|if(type|lastchange|inunknownprotos)"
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
_A_SECOND = r"(?:bits?|bytes?|octets?|b)[ _]?(?:ps|(?:/|per)[ _]?s(?:ec(?:ond)?)?)"
_COUNT = r"(?<![^\W_])(?<![.>])(?<!\d[,/:-])(?:\d+ ?[x\u00d7*] ?)?\d+(?:[.,]\d+| \d00\b)*"
"""A number that stands alone, unlike those in eth0, Gi0/1 and 1>2."""
_SPEED = re.compile(
    rf"(?:(?:speed|capacity)[:= ]+)?(?:{_COUNT}(?:[\s_]*(?:g|giga|t|tera){_A_SECOND}|m{_A_SECOND}|[mg](?:bit|b|ig)?e?)"
    rf"|(?:^|(?<=[(\[,]))\s*(?:{_COUNT}\s*(?:m|mega)|(?!10*\s*k){_COUNT}\s*k){_A_SECOND})(?![^\W_])",
    re.I,
)
"""A port's speed: 10 Gbps, 100Mbps, 2x10GE, (155 Mbit/s) or (64 kbit/s). Others may be units."""
_NUMBER_AND_UNIT = re.compile(rf"(.*?)({_COUNT})[\s_]+((?:[kmgt]i?)?{_A_SECOND})\)?", re.I)
_SLOWEST_PORT = 0.0096
"""In Mbit/s. A rate below it, such as 1000 bit/s, can only be a unit."""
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
    >>> split_unit("Lumen [10Gbps]"), split_unit("Lumen (kbit/s) 10 Gbps")
    (('Lumen [10Gbps]', None), ('Lumen 10 Gbps', 'kbit/s'))
    """
    end = len(heading)
    for speed in reversed(list(_SPEED.finditer(heading))):
        if not heading[speed.end() : end].strip(" )]"):
            end = len(heading[: speed.start()].rstrip(" _,(["))
    name, unit = _split_suffix(heading[:end])
    return name + heading[end:], unit


def _split_suffix(heading: str) -> tuple[str, str | None]:
    match = _SUFFIX.fullmatch(heading) if heading[-1:] in ")]sSnNcCdD" else None
    if match and as_unit((unit := match[2] or match[4]).lower()):
        return match[1] or (match[3] and match[3] + match[5]) or heading, unit.strip()
    return heading, None


def split_units(headings: list[str]) -> tuple[dict[str, tuple[str, str | None]], set[str]]:
    """Each heading's name and unit, and the headings whose unit may be a port's speed after all.

    The number in "port 1 Mbps" is no speed beside "port 2 Mbps" or "uplink Mbps".
    """
    splits = {heading: split_unit(heading) for heading in headings}
    loose = {heading: match for heading in headings if (match := _number_and_unit(heading))}
    ports = {(match[1], int(match[2]), match[3]) for match in loose.values() if match[2].isdecimal()}
    sure = {unit for stem, number, unit in ports if (stem, number + 1, unit) in ports}
    sure |= {unit for heading, (_, unit) in splits.items() if unit and heading not in loose and heading.endswith(unit)}
    splits |= {heading: _split_suffix(heading) for heading, match in loose.items() if match[3] in sure}
    doubtful = {heading for heading, match in loose.items() if splits[heading][1] and match[3] not in sure}
    splits |= {heading: (heading, splits[heading][1]) for heading in doubtful}
    return splits, doubtful


def _number_and_unit(heading: str) -> re.Match[str] | None:
    """As in "vlan 100 Mbps", where no bracket says whether the number goes with the name or with the unit."""
    match = _NUMBER_AND_UNIT.fullmatch(heading) if heading[-1:] in ")sScCdD" else None
    return match if match and match[1] and _split_suffix(heading)[1] == match[3] else None


def check_unit(heading: str, unit: str | None, doubtful: bool, given: str | None, where: str) -> None:
    """Refuse a rate with a number, which may be a port's speed, unless the `given` unit or its size settles that."""
    if not (unit and as_unit(unit) and re.search(f"{_A_SECOND}$", unit, re.I)):
        return
    mbps, multiple = mbps_per_unit(unit), not unit[0].isalpha()
    if given is None:
        doubtful |= multiple and mbps >= _SLOWEST_PORT
    else:
        doubtful = (multiple or bool(_number_and_unit(heading))) and not np.isclose(mbps_per_unit(given, 300) / mbps, 1)
    if doubtful:
        cause = f", but the values are said to be in {given}" if given else ""
        raise InputError(
            f'{where}: "{heading}" may give a port\'s speed or the unit {unit}{cause}. If that is the unit, set '
            f'traffic.unit (--unit) to "{unit}". If not, write the speed like "(100 Mbit/s)" or "(10 Gbit/s)".'
        )


def without_speed(heading: str) -> str:
    """A heading less any port's speed.

    >>> [without_speed(name) for name in ("A>B (10 Gbps)", "A>B 2x100GE", "A>B (in, 155 Mbit/s)", "Gi0/1")]
    ['A>B', 'A>B', 'A>B (in)', 'Gi0/1']
    """
    bare, speeds = _SPEED.subn("", heading)
    return re.sub(r" ?[(\[][ ,]*[)\]]|[ ,]+(?=[)\]])", "", bare).strip(" _,-:@|") if speeds else heading


def shorter_names(heading: str) -> list[str]:
    """What a network or a column map may call a column whose heading has a port's speed, or seems to."""
    loose = _number_and_unit(heading)
    names = [without_speed(heading), *([loose[1] + loose[2], loose[1].strip(" _,-:@|")] if loose else [])]
    return [name for name in names if name and name != heading]


def unit_alone(text: str) -> str | None:
    """`text`, if it is a rate of traffic and not a port's speed."""
    return as_unit(text) if without_speed(text.strip()) else None


def unit_in_notes(notes: list[str]) -> str | None:
    """The unit that the lines above a table state, if they state just one.

    >>> unit_in_notes(["Backbone loads in Gbit/s"]), unit_in_notes(["# unit: 100B/bin"]), unit_in_notes(["10 Gbps"])
    ('Gbit/s', '100B/bin', None)
    """
    units = set()
    for match in (match for note in notes for match in _STATED.finditer(note)):
        unit = unit_alone(match[1] or match[2] or match[3])
        # "(1000000 bit/s)" in a title may be the speed of a link.
        if unit and (match[1] or unit[0].isalpha() or "bin" in unit or mbps_per_unit(unit, 1) < _SLOWEST_PORT):
            units.add(unit)
    return units.pop() if len(units) == 1 else None


def is_traffic(heading: str) -> bool:
    """False for a heading that ends in another measure.

    >>> [is_traffic(name) for name in ("rx_packets_per_sec", "r1 ifHighSpeed", "Rx speed", "cpu-rack eth0")]
    [False, False, True, True]
    """
    name = re.sub(r"(up|down|discontinuity)[ _]time", r"\1time", without_speed(heading).casefold())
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


def speed_columns(table: pd.DataFrame, labels: list[Any], keys: list[Any]) -> list[Any]:
    """Columns beside plain numbers that repeat a port's speed, such as "10 Gbps", in every row with the same keys."""
    texts = set(text_columns(table))
    if texts >= set(labels):
        return []
    speeds = [label for label in labels if label in texts and not without_speed(str(table[label].iloc[0]))]
    rows = len(table[keys].drop_duplicates()) if keys and speeds else 1
    return [label for label in speeds if len(table[[*keys, label]].drop_duplicates()) == rows < len(table)]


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
