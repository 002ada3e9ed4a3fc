"""What the heading of a column says: its name, its unit and a port's speed.

The difficulty is that a speed looks like a unit. In "A>B (kbit/s)" the values are in kbit/s, but "A>B (10 Gbit/s)" only
says how fast the port is. To take one for the other would scale all the traffic, so a doubtful heading is refused.
"""

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

from netanom.core.errors import InputError
from netanom.core.units import mbps_per_unit
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Series

PERCENT = "%"
_UNIT_LAST = re.compile(
    r"(?P<name>.*?)(?:\s*[(\[](?P<enclosed>[^()\[\],]+)[)\]]"
    r"|(?:,?[ _]|(?<=[rt]x))"
    r"(?P<bare>(?:[kmgt]i?)?(?:bps|(?:bits?|bytes?|octets?|b)(?:/|[ _]?per[ _]?)\w+))(?P<end>\)?))",
    re.I,
)
"""A name and then a unit, `enclosed` in brackets or `bare`: "A>B (kbit/s)", "load_mbps" or "Gi0/1 (in, Mbps)"."""
_PER_SECOND = r"(?:bits?|bytes?|octets?|b)[ _]?(?:ps|(?:/|per)[ _]?s(?:ec(?:ond)?)?)"
"""A rate a second, without any prefix: "bps", "bit/s" or "bytes per sec"."""
_COUNT = r"(?<![^\W_])(?<![.>])(?<!\d[,/:-])(?:\d+ ?[x\u00d7*] ?)?\d+(?:[.,]\d+| \d00\b)*"
"""A number that stands alone, such as 10, 2.5 or 2x10, unlike those in eth0, Gi0/1 and 1>2."""
_SPEED = re.compile(
    rf"(?:(?:speed|capacity)[:= ]+)?"
    rf"(?:{_COUNT}(?:[\s_]*(?:g|giga|t|tera){_PER_SECOND}|m{_PER_SECOND}|[mg](?:bit|b|ig)?e?)"
    rf"|(?:^|(?<=[(\[,]))\s*(?:{_COUNT}\s*(?:m|mega)|(?!10*\s*k){_COUNT}\s*k){_PER_SECOND})(?![^\W_])",
    re.I,
)
"""A port's speed: 10 Gbps, 100Mbps, 2x10GE, (155 Mbit/s) or (64 kbit/s). Others may be units."""
_BEFORE_A_SPEED = re.compile(r"\d[\s_]*[kmgt](?![a-z]*\d)", re.I)
"""A digit and a prefix, as in "10 G" but not "sw1 Gi0". Every speed has it, so it rules out headings quickly."""
_NUMBER_AND_UNIT = re.compile(
    rf"(?P<stem>.+?)(?P<number>{_COUNT})[\s_]+(?P<unit>(?:[kmgt]i?)?{_PER_SECOND})\)?",
    re.I,
)
"""As in "vlan 100 Mbps", where no bracket says whether the number goes with the name or with the unit."""
_SLOWEST_PORT_MBPS = 0.0096
"""A serial line of 9,600 bit/s. A rate below it, such as 1000 bit/s, can only be a unit."""
_UNIT_IN_NOTE = re.compile(
    r"\b(?:units?|vertical label)\b\"?\s*[:=]?[\s,;\"]*([^,;\t\")]+)|\bin (\S+?)[.,;\"]*(?:\s|$)|\(([^()]+)\)", re.I
)
"""The three places for a unit in a title, with a group for each: "unit: kbit/s", "Loads in kbit/s" and "(kbit/s)"."""

NOMINAL_BIN_SECONDS = 300
"""Units such as bytes a bin are compared at this length of bin, where the real one is not known yet."""
_BITS_PER_BYTE = 8


class Heading(NamedTuple):
    """A heading, taken apart."""

    name: str
    unit: str | None = None
    """As it is written. In capitals, such as MBPS, it leaves bits or bytes open."""
    doubtful: bool = False
    """Whether the unit may be part of a port's speed after all."""
    aliases: tuple[str, ...] = ()
    """What else a column map or a network may call the column."""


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


def same_unit(one: str, other: str) -> bool:
    """Whether two units are the same rate, as "Mbps" and "1000 kbit/s" are."""
    return math.isclose(mbps_per_unit(one, NOMINAL_BIN_SECONDS), mbps_per_unit(other, NOMINAL_BIN_SECONDS))


def unit_alone(text: str) -> str | None:
    """`text`, if it is a rate of traffic and not a port's speed."""
    return as_unit(text) if without_speed(text.strip()) else None


@lru_cache(maxsize=1)  # The files of a series mostly have the same headings.
def split_headings(*headings: str) -> tuple[Heading, ...]:
    """The name, the unit and the aliases in each of a table's headings.

    The number in "port 1 Mbps" is no speed beside "port 2 Mbps" or "uplink Mbps", so they are read together. Names
    keep their units where nothing else tells them apart.

    >>> [tuple(own[:2]) for own in split_headings("A>B (kbit/s)", "Gi0/1 (in, Mbps)", "Lumen [10Gbps]")]
    [('A>B', 'kbit/s'), ('Gi0/1 (in)', 'Mbps'), ('Lumen [10Gbps]', None)]
    """
    split = {heading: _before_any_speed(heading) for heading in headings}
    numbered = {heading: _number_and_unit(heading) for heading in headings}
    certain = _certain_units(split, numbered)
    for heading, match in numbered.items():
        if match and match["unit"] in certain:
            split[heading] = _split_unit(heading)
        elif match and split[heading].unit:
            split[heading] = Heading(heading, split[heading].unit, doubtful=True)

    distinct = len({read.name for read in split.values()}) == len(split)
    finished = []
    for text, read in split.items():
        name = read.name if distinct else text
        aliases = tuple(alias for alias in [text, *shorter_names(name)] if alias != name)
        finished.append(Heading(name, read.unit or as_unit(text), read.doubtful, aliases))
    return tuple(finished)


def _certain_units(split: dict[str, Heading], numbered: dict[str, re.Match[str] | None]) -> set[str]:
    """The units that cannot be part of a port's speed.

    A unit is certain if it follows consecutive numbers, which then count ports, or ends a heading with no number.

    Args:
        split: What `_before_any_speed` makes of each heading.
        numbered: What `_number_and_unit` makes of each.
    """
    ports = set()
    for match in numbered.values():
        if match and match["number"].isdecimal():
            ports.add((match["stem"], int(match["number"]), match["unit"]))
    certain = {unit for stem, number, unit in ports if (stem, number + 1, unit) in ports}
    for text, heading in split.items():
        if heading.unit and text.endswith(heading.unit) and not numbered[text]:
            certain.add(heading.unit)
    return certain


def _before_any_speed(heading: str) -> Heading:
    """Split a heading whose unit may be followed by a port's speed, which stays in the name."""
    if not _BEFORE_A_SPEED.search(heading):
        return _split_unit(heading)
    end = len(heading)  # Where the speeds at the end of the heading begin.
    for speed in reversed(list(_SPEED.finditer(heading))):
        if not heading[speed.end() : end].strip(" )]"):
            end = len(heading[: speed.start()].rstrip(" _,(["))
    before = _split_unit(heading[:end])
    return Heading(before.name + heading[end:], before.unit)


def _split_unit(heading: str) -> Heading:
    """Split off the unit at the end of a heading, if it has one."""
    # The last letter rules out most headings, more quickly than the pattern can.
    match = heading[-1:] in ")]sSnNcCdD" and _UNIT_LAST.fullmatch(heading)
    if not match:
        return Heading(heading)
    unit = match["enclosed"] or match["bare"]
    if not as_unit(unit.lower()):
        return Heading(heading)
    if not match["name"]:  # A unit alone is also the name.
        return Heading(heading, unit.strip())
    closing_bracket = match["end"] or ""
    return Heading(match["name"] + closing_bracket, unit.strip())


def _number_and_unit(heading: str) -> re.Match[str] | None:
    """The match of `_NUMBER_AND_UNIT` for a heading such as "vlan 100 Mbps"; None for any other."""
    match = heading[-1:] in ")sScCdD" and _NUMBER_AND_UNIT.fullmatch(heading)
    return match if match and _split_unit(heading).unit == match["unit"] else None


def check_unit(text: str, heading: Heading, given: str | None, source: str) -> None:
    """Refuse a heading such as "vlan 100 Mbps", which may give a unit or a port's speed.

    It passes if the `given` unit settles that, or if the rate is too low for any port.

    Args:
        text: The heading as it was typed.
        heading: What was read from it.
        given: The unit that the user gave, if any.
        source: What messages call the file.
    """
    unit = heading.unit
    if not (unit and as_unit(unit) and re.search(f"{_PER_SECOND}$", unit, re.I)):
        return
    if not without_speed(text):
        raise InputError(f'{source}: "{text}" is a port\'s speed. Head the values with a name, or with their unit.')
    multiple = not unit[0].isalpha()  # The unit begins with a number, as "100 bit/s" does.
    if given is None:
        doubtful = heading.doubtful or (multiple and mbps_per_unit(unit) >= _SLOWEST_PORT_MBPS)
        cause = ""
    else:
        doubtful = bool(multiple or _number_and_unit(text)) and not same_unit(given, unit)
        cause = f", but the values are said to be in {given}"
    if doubtful:
        raise InputError(
            f'{source}: "{text}" may give a port\'s speed or the unit {unit}{cause}. If that is the unit, set '
            f'traffic.unit (--unit) to "{unit}". If not, write the speed like "(100 Mbit/s)" or "(10 Gbit/s)".'
        )


def _is_reading_of(unit: str, ambiguous: str) -> bool:
    """Whether `unit` is what a unit in capitals, such as MBPS, means if it counts either bits or bytes."""
    ratio = mbps_per_unit(unit, 1) / mbps_per_unit(ambiguous.lower(), 1)
    return math.isclose(ratio, 1) or math.isclose(ratio, _BITS_PER_BYTE)


def new_series(name: str, stated: str | None, implied: str | None, options: TrafficOptions, **fields: Any) -> Series:
    """A series in the unit that its source states, else in the user's, else in the one that its format implies.

    Args:
        name: Its name in the source.
        stated: The unit that the source gives it, as it is written.
        implied: The unit that it has in this format, unless the user says otherwise.
        options: For `unit` and `counters`.
        fields: The other fields of `Series`.
    """
    if stated and stated != PERCENT:
        if options.counters and not stated.endswith("/bin"):  # A heading's rate cannot be what a counter counts.
            stated = None
        elif not as_unit(stated):  # MBPS may be bits or bytes, so the user's unit must say which.
            if options.unit and not _is_reading_of(options.unit, stated):
                raise InputError(
                    f'"{name}" has values in {stated}, which is not {options.unit}. Write units in headings like '
                    '"Mbit/s" or "MB/s".'
                )
            stated = None
    return Series(name, stated or options.unit or implied, bool(stated), has_64_bits=has_64_bits(name), **fields)


def has_64_bits(heading: str) -> bool:
    """Whether a heading names one of SNMP's high-capacity counters, such as ifHCInOctets."""
    return re.search("hc_?(in|out)", heading, re.I) is not None


def without_speed(heading: str) -> str:
    """A heading less any port's speed.

    >>> [without_speed(name) for name in ("A>B (10 Gbps)", "A>B 2x100GE", "A>B (in, 155 Mbit/s)", "Gi0/1")]
    ['A>B', 'A>B', 'A>B (in)', 'Gi0/1']
    """
    if not _BEFORE_A_SPEED.search(heading):
        return heading
    bare, speeds = _SPEED.subn("", heading)
    if not speeds:
        return heading
    # Remove the empty brackets and the punctuation that the speed leaves behind.
    return re.sub(r" ?[(\[][ ,]*[)\]]|[ ,]+(?=[)\]])", "", bare).strip(" _,-:@|")


def shorter_names(heading: str) -> list[str]:
    """What a network or a column map may call a column whose heading has a port's speed, or seems to."""
    names = [without_speed(heading)]
    match = _number_and_unit(heading)
    if match:
        names += [match["stem"] + match["number"], match["stem"].strip(" _,-:@|")]
    return [name for name in names if name and name != heading]


def unit_in_notes(notes: list[str]) -> str | None:
    """The unit that the lines above a table state, if they state just one.

    >>> unit_in_notes(["Backbone loads in Gbit/s"]), unit_in_notes(["# unit: 100B/bin"]), unit_in_notes(["10 Gbps"])
    ('Gbit/s', '100B/bin', None)
    """
    units = set()
    for note in notes:
        for labelled, after_in, enclosed in _UNIT_IN_NOTE.findall(note):
            unit = unit_alone(labelled or after_in or enclosed)
            # "(1000000 bit/s)" in a title may be the speed of a link.
            if unit and (labelled or unit[0].isalpha() or "bin" in unit or mbps_per_unit(unit, 1) < _SLOWEST_PORT_MBPS):
                units.add(unit)
    return units.pop() if len(units) == 1 else None
