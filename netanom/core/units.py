"""Durations and traffic units. Inside netanom, time is in seconds and traffic in Mbit/s."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer

from netanom.core.errors import InputError

HOUR_SECONDS = 3600
DAY_SECONDS = 24 * HOUR_SECONDS
WEEK_SECONDS = 7 * DAY_SECONDS

_SECONDS_PER_UNIT = {
    **dict.fromkeys(["ms", "msec", "millisecond", "milliseconds"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], HOUR_SECONDS),
    **dict.fromkeys(["d", "day", "days"], DAY_SECONDS),
    **dict.fromkeys(["w", "week", "weeks"], WEEK_SECONDS),
}
_PREFIXES = {
    "": 1.0,
    **dict.fromkeys(["k", "kilo"], 1e3),
    **dict.fromkeys(["m", "mega"], 1e6),
    **dict.fromkeys(["g", "giga"], 1e9),
    **dict.fromkeys(["t", "tera"], 1e12),
    "ki": 2.0**10,
    "mi": 2.0**20,
    "gi": 2.0**30,
}

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# One number with its unit, such as the "6h" of "1d 6h".
_DURATION_PART = re.compile(rf"\s*({_NUMBER})\s*([a-z]+)\s*")
# A rate such as "200 Mbit/s", "kbps" or "100B/bin": a count and a prefix (both optional), bits or bytes, and a period.
_RATE = re.compile(
    rf"""
    (?P<count>{_NUMBER})? \s*
    (?P<prefix>[kmg]i|kilo|mega|giga|tera|[kmgt])?
    (?P<amount>bits?|bytes?|octets?|b) [\s_]*
    (?: ps | (?:/|per) [\s_]* (?P<period>.+) )
    """,
    re.IGNORECASE | re.VERBOSE,
)


def parse_duration(text: object) -> float:
    """Return the seconds in a duration such as "5min", "7d" or "1d 6h".

    >>> parse_duration("1d 6h")
    108000.0
    """
    if not isinstance(text, str) or not re.fullmatch(f"(?:{_DURATION_PART.pattern})+", text.lower()):
        raise InputError(f'"{text}" is not a duration. Write a number and a unit, such as "5min", "6h" or "7d".')
    seconds = 0.0
    for count, unit in _DURATION_PART.findall(text.lower()):
        if unit not in _SECONDS_PER_UNIT:
            raise InputError(f'"{text}" is not a duration that netanom reads. Its units are ms, s, min, h, d and w.')
        seconds += float(count) * _SECONDS_PER_UNIT[unit]
    return seconds


def format_duration(seconds: float) -> str:
    """Write a duration in the largest unit that divides it. `parse_duration` reads it back.

    >>> format_duration(5400)
    '90min'
    """
    for unit in ("d", "h", "min"):
        if seconds and seconds % _SECONDS_PER_UNIT[unit] == 0:
            return f"{seconds / _SECONDS_PER_UNIT[unit]:.12g}{unit}"
    return f"{seconds:.12g}s"


def whole_bins(seconds: float, bin_seconds: float, key: str) -> int:
    """Return a duration as a number of bins, and refuse it if rounding would change it by over 1%.

    Args:
        seconds: The duration.
        bin_seconds: The length of a bin.
        key: The scenario key that gave the duration, for the message.

    >>> whole_bins(3600, 300, "anomaly.duration")
    12
    """
    bins = round(seconds / bin_seconds)
    if abs(bins * bin_seconds - seconds) > seconds / 100:
        raise InputError(
            f"{key} is {format_duration(seconds)}, and a bin lasts {format_duration(bin_seconds)}. "
            "Make it a whole number of bins."
        )
    return bins


def mbps_per_unit(unit: str, bin_seconds: float | None = None) -> float:
    """Return the Mbit/s in one `unit`.

    Args:
        unit: Such as "kbit/s", "Mbps", "200 Mbit/s" or "100B/bin". A capital B means bytes, and a small one bits.
        bin_seconds: The length of a bin, which a unit per bin needs.

    >>> round(8e7 * mbps_per_unit("100B/bin", 300), 2)
    213.33
    """
    match = _RATE.fullmatch(unit.strip())
    if match is None:
        raise InputError(f'"{unit}" is not a rate of traffic. Write it like "Mbit/s", "kbit/s", "B/s" or "100B/bin".')

    amount = match["amount"]
    if amount == "B" and unit.isupper():
        raise InputError(f'"{unit}" could be bits or bytes. Write it like "Mbit/s" or "MB/s".')
    is_bits = amount == "b" or amount.lower().startswith("bit")
    bits = 1 if is_bits else 8

    period = (match["period"] or "s").lower()
    if period != "bin":
        seconds = _SECONDS_PER_UNIT.get(period) or parse_duration(period)
    elif bin_seconds is None:
        raise InputError(f'"{unit}" depends on the bin length. Give it per second, such as "200 Mbit/s".')
    else:
        seconds = bin_seconds

    count = float(match["count"] or 1)
    if count == 0 or seconds == 0:
        raise InputError(f'"{unit}" has a zero in it. Give a rate above zero.')
    prefix = _PREFIXES[(match["prefix"] or "").lower()]
    return count * bits * prefix / 1e6 / seconds


def format_rate(mbps: float) -> str:
    """Write a rate for people, with three digits or more.

    >>> format_rate(0.3), format_rate(13508.26)
    ('0.3 Mbit/s', '13,508 Mbit/s')
    """
    if mbps >= 100:
        return f"{mbps:,.0f} Mbit/s"
    return f"{mbps:.3g} Mbit/s"


def _as_mbps(value: object) -> object:
    if isinstance(value, str):
        return mbps_per_unit(value)
    return value


Rate = Annotated[float, BeforeValidator(_as_mbps), Field(gt=0, allow_inf_nan=False)]
"""The type of a key in Mbit/s, given as a number or as text with its unit."""

Duration = Annotated[float, BeforeValidator(parse_duration), PlainSerializer(format_duration, when_used="json")]
"""The type of a key in seconds, given as text with its unit."""
