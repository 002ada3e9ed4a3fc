"""Durations and traffic units. Inside netanom, time is in seconds and traffic in Mbit/s."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer

from netanom.core.errors import InputError

WEEK_SECONDS = 7 * 86400

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SECONDS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
    **dict.fromkeys(["w", "week", "weeks"], WEEK_SECONDS),
}
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30}
_PREFIXES |= {name: _PREFIXES[name[0]] for name in ("kilo", "mega", "giga", "tera")}
_UNIT = re.compile(
    rf"(?P<count>{_NUMBER})?\s*(?P<prefix>[kmg]i|kilo|mega|giga|tera|[kmgt])?(?P<amount>bits?|bytes?|octets?|b)"
    r"[\s_]*(?:ps|(?:/|per)[\s_]*(?P<per>.+))",
    re.IGNORECASE,
)


def parse_duration(text: object) -> float:
    """Seconds in a duration such as "5min", "7d" or "1d 6h".

    >>> parse_duration("1d 6h")
    108000.0
    """
    part = rf"\s*({_NUMBER})\s*({'|'.join(sorted(_SECONDS, key=len, reverse=True))})\s*"
    if not isinstance(text, str) or not re.fullmatch(f"(?:{part})+", text.lower()):
        raise InputError(f'"{text}" is not a duration. Write a number and a unit, such as "5min", "6h" or "7d".')
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(part, text.lower()))


def format_duration(seconds: float) -> str:
    """The inverse of `parse_duration`, in the largest unit that divides it.

    >>> format_duration(5400)
    '90min'
    """
    unit = next((unit for unit in ("d", "h", "min") if seconds and seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.12g}{unit}"


def whole_bins(seconds: float, bin_seconds: float, key: str) -> int:
    """The duration under a scenario's `key` in bins. Rounding may change it by a hundredth at most.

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
    """Mbit/s in one of `unit`, such as "kbit/s", "Mbps" or "100B/bin". A capital B alone means bytes.

    >>> round(8e7 * mbps_per_unit("100B/bin", 300), 2)
    213.33
    """
    match = _UNIT.fullmatch(unit.strip())
    if match is None:
        raise InputError(f'"{unit}" is not a rate of traffic. Write it like "Mbit/s", "kbit/s", "B/s" or "100B/bin".')
    amount, per = match["amount"], (match["per"] or "s").lower()
    if amount == "B" and unit.isupper():
        raise InputError(f'"{unit}" could be bits or bytes. Write it like "Mbit/s" or "MB/s".')
    bits = 1 if amount == "b" or amount.lower().startswith("bit") else 8
    if per != "bin":
        seconds = _SECONDS.get(per) or parse_duration(per)
    elif bin_seconds is None:
        raise InputError(f'"{unit}" depends on the bin length. Give it per second, such as "200 Mbit/s".')
    else:
        seconds = bin_seconds
    count = float(match["count"] or 1)
    if count == 0 or seconds == 0:
        raise InputError(f'"{unit}" has a zero in it. Give a rate above zero.')
    return count * bits * _PREFIXES[(match["prefix"] or "").lower()] / 1e6 / seconds


def format_rate(mbps: float) -> str:
    """A rate for people, to three digits or more.

    >>> format_rate(0.3), format_rate(13508.26)
    ('0.3 Mbit/s', '13,508 Mbit/s')
    """
    return f"{mbps:,.0f} Mbit/s" if mbps >= 100 else f"{mbps:.3g} Mbit/s"


def _as_mbps(value: object) -> object:
    return mbps_per_unit(value) if isinstance(value, str) else value


Rate = Annotated[float, BeforeValidator(_as_mbps), Field(gt=0, allow_inf_nan=False)]
"""A setting in Mbit/s, given as a number or as text with its unit."""

Duration = Annotated[float, BeforeValidator(parse_duration), PlainSerializer(format_duration, when_used="json")]
"""A setting in seconds, given as text with its unit."""
