"""Reading what a user asks of Prometheus: an address, a query in its language PromQL, and a period.

In the query `rate(ifHCOutOctets{job="snmp"}[5m])`, `ifHCOutOctets` is a *metric*, and `job` is a *label*. The metric
with its *matchers* in braces is a *selector*, which picks stored series. `[5m]` is a *range*: the time to look back
over. A *counter* is a metric that holds a running total, and a *gauge* one that holds a current value.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from netanom.core.errors import InputError
from netanom.core.units import parse_duration

# A string in any of PromQL's three kinds of quotes. The patterns below match strings so as to skip what is in them.
_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)"""
_MATCHERS = rf"""\{{(?:{_STRING}|[^{{}}"'`])*\}}"""
_SELECTOR = rf"[a-zA-Z_:][\w:]*+(?:\s*{_MATCHERS})?+|{_MATCHERS}"
_TOKEN = re.compile(
    rf"{_STRING}|#.*|[\d.][\w.]*|(?P<range>\[[^\]]*\])|(?P<shift>@|\boffset\b)"
    r"|\b(?:by|without|on|ignoring|group_left|group_right)\b(?:\s*\([^)]*\))?|\b(?:and|or|unless|bool|atan2|inf|nan)\b"
    rf"|\w+(?=\s*\(|\s+(?:by|without)\b)|(?P<selector>{_SELECTOR})",
    re.IGNORECASE,
)
"""Enough of PromQL to find selectors, ranges and offsets. Strings, numbers, keywords and functions match unnamed."""
_RATE = re.compile(rf"{_STRING}|\b(?:i?rate|increase)\(\s*(?P<samples>(?:{_SELECTOR})\s*\[\w+\])\s*\)")
"""A call such as `rate(x[5m])`, in which the group `samples` is `x[5m]`."""
_BYTE_COUNTER = re.compile(r"(\w+_)?if(HC)?(In|Out|\((?:In\|Out|Out\|In)\))Octets|[\w()|]+_(bytes|octets)_total")
"""A name such as "ifHCInOctets" or "node_network_receive_bytes_total", or a pattern such as "ifHC(In|Out)Octets"."""
_RELATIVE = re.compile(r"(?:(?:the )?last |now ?- ?|-)?(\d.*?[a-z])(?: ago)?")
"""A time before now, such as "21d ago", "now-2d" or "last 21 days". The group is the duration."""


def base_address(text: str) -> str:
    """A server's address without the page or endpoint that it was copied from. Errors do not repeat the text.

    >>> base_address("https://example.org/prometheus/api/v1/query_range")
    'https://example.org/prometheus'
    """
    if re.search("[@?#]", text):
        raise InputError(
            'Give the address alone, with no "user:password@" and nothing after a "?". Put a token in '
            "NETANOM_PROMETHEUS_TOKEN, or a login in NETANOM_PROMETHEUS_USER and NETANOM_PROMETHEUS_PASSWORD."
        )
    try:
        parts = urlsplit(text.strip())
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise InputError('This is not the address of a server. Write it like "http://localhost:9090".')
    return re.sub(r"(/api/v1(/query(_range)?)?|/graph|/query)?/*$", "", parts.geturl())


def is_selector(query: str) -> bool:
    """Whether a query only picks stored series, so that their samples can be had with their own times.

    >>> is_selector('ifHCOutOctets{ifAlias=~"CORE.*"}'), is_selector("rate(ifHCOutOctets[5m])")
    (True, False)
    """
    return bool(re.fullmatch(_SELECTOR, query.strip()))


def metric_names(query: str) -> list[str]:
    """The names, or patterns of names, of the metrics that a query reads.

    >>> metric_names('sum by (link) (rate(ifInOctets{job="a"}[5m])) or {__name__=~"b|c"}')
    ['ifInOctets', 'b|c']
    """
    selectors = (token["selector"] for token in _TOKEN.finditer(query) if token["selector"])
    # A selector names its metric before the braces, or inside them under the label `__name__`.
    names = (re.match(r"([\w:]+)|.*?__name__\s*=~?\s*[\"'`]([^\"'`]+)", text, re.S) for text in selectors)
    return [name[1] or name[2] for name in names if name]


def pinned_labels(query: str) -> set[str]:
    """The labels that a query gives one value.

    >>> sorted(pinned_labels('ifInOctets{instance="r1", ifAlias!="", ifName=~"xe.*"}'))
    ['instance']
    """
    return set(re.findall(rf"{_STRING}|(\w+)\s*=\s*{_STRING}", query)) - {""}


def counts_bytes(metric: str) -> bool:
    """Whether a metric is a running total of bytes by its definition: IF-MIB's, or Prometheus's naming rules.

    >>> [counts_bytes(name) for name in ("ifHC(In|Out)Octets", "ifInOctets|ifOutOctets", "job:ifInOctets:rate5m")]
    [True, True, False]
    """
    alternatives = [metric] if "(" in metric else metric.split("|")  # `_BYTE_COUNTER` itself reads "(In|Out)".
    return all(map(_BYTE_COUNTER.fullmatch, alternatives))


def windows(query: str) -> list[float]:
    """The length in seconds of each range in a query, such as the 600 of `rate(x[10m])`."""
    ranges = (token["range"].partition(":")[0] for token in _TOKEN.finditer(query) if token["range"])
    return [sum(map(parse_duration, re.findall(r"\d+[smhdw](?!s)", text))) for text in ranges]


def within_bins(query: str, bin_seconds: float, metrics_of: Callable[[str], list[str]]) -> str:
    """A query that, at a bin's end, gives a value only from samples that are really there.

    Left alone, Prometheus would look back five minutes, and repeat a gauge's old sample across an outage. So each
    gauge becomes the mean of the bin's own samples. VictoriaMetrics would give a rate of 0 for a range without
    samples, so each rate is kept only where there are some.

    Args:
        query: Any PromQL expression.
        bin_seconds: The length of a bin.
        metrics_of: Gives the names of the metrics that a selector matches.

    >>> within_bins("8 * sum by (link) (load)", 300, list)
    '8 * sum by (link) (avg_over_time(load[300000ms] offset 1ms))'
    >>> within_bins("rate(octets[5m])", 300, list)
    '(rate(octets[5m]) and count_over_time(octets[5m]) > 0)'
    """
    window = f"[{round(1000 * bin_seconds)}ms] offset 1ms"

    def guarded(call: re.Match[str]) -> str:
        return f"({call[0]} and count_over_time({call['samples']}) > 0)" if call["samples"] else call[0]

    def averaged(token: re.Match[str]) -> str:
        selector = token["selector"]
        if not selector:
            return token[0]
        metrics = metrics_of(selector) if selector.startswith("{") else []
        if len(metrics) < 2:
            return f"avg_over_time({selector}{window})"
        # A mean loses its metric's name, so each metric is averaged alone, and a label carries the name meanwhile.
        means = " or ".join(
            f'label_replace(avg_over_time({{__name__="{name}",{selector[1:]}{window}), "__metric", "{name}", "", "")'
            for name in metrics
        )
        return f'label_replace(label_replace({means}, "__name__", "$1", "__metric", "(.*)"), "__metric", "", "", "")'

    # A query with ranges or offsets chooses its own samples, so only its rates are guarded.
    if any(token["range"] or token["shift"] for token in _TOKEN.finditer(query)):
        return _RATE.sub(guarded, query)
    return _TOKEN.sub(averaged, query)


def parse_time(text: str, now: float, zone: str | None = None) -> float:
    """A time as the user typed it, in seconds since 1970.

    Args:
        text: A date, a Unix time, "now" or a time before now.
        now: The present, in seconds since 1970.
        zone: The time zone of a date that states none; by default UTC.

    >>> parse_time("now-2d", 200_000), parse_time("last 21 days", 2e6), parse_time("1970-01-02T01:00+01:00", 0)
    (27200.0, 185600.0, 86400.0)
    """
    lower = " ".join(text.lower().split())
    if lower == "now":
        return now
    if re.fullmatch(r"\d{9,10}(\.\d+)?", lower):
        return float(lower)
    try:
        time = datetime.fromisoformat(lower.upper())
        if time.tzinfo is None:
            time = time.replace(tzinfo=ZoneInfo(zone) if zone else UTC)
        return time.timestamp()
    except ValueError:
        relative = _RELATIVE.fullmatch(lower)
    try:
        return now - parse_duration(relative and relative[1])
    except InputError:
        raise InputError(f'"{text}" is not a time. Write it like "2024-03-04 12:00", "now" or "21d ago".') from None
