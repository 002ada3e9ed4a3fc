"""A period of traffic from a server, in as many requests as its limits need."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import numpy as np

from netanom.core.errors import InputError
from netanom.core.units import format_duration
from netanom.ingest.options import TrafficOptions
from netanom.ingest.prometheus.client import Client, TooManySamples
from netanom.ingest.prometheus.queries import is_selector, parse_time, within_bins
from netanom.ingest.prometheus.reply import Reply, Series, join_series, scrape_interval

DEFAULT_PERIOD = 21 * 86400
DEFAULT_BIN = 300.0
OVERLAP = 12
"""How many bins before `since` are asked for again: a counter's next value is judged by its last few."""
MAX_POINTS = 11_000
"""The most points of one series that Prometheus computes in a range query."""
MAX_BINS = 1_000_000
MAX_SAMPLES = 100_000_000

_PIECE = 100_000
"""About how many samples one request asks for, so that the server works on one while we parse another."""
_THREADS = 4
_FIRST_PIECE = 6 * 3600
_LONGEST_SCRAPE = 120
"""A sample bears the time at which its scrape began, and may be stored this many seconds later."""


def fetch(options: TrafficOptions, since: datetime | None = None) -> Reply:
    """The whole bins of `options.query` from `options.start` up to `options.end`, or from shortly before `since`.

    A plain selector is fetched as raw samples, with the times of their scrapes. Any other query is computed by the
    server at the end of each bin. Bins begin at multiples of their length since 1970.
    """
    assert options.prometheus and options.query
    now, query, length = time.time(), options.query, options.bin or DEFAULT_BIN
    if options.counters and not is_selector(query):
        raise InputError(
            "Counters go by the times of their scrapes, which only a plain selector such as ifHCOutOctets{...} keeps. "
            'Give one as traffic.query, or remove traffic.counters and ask for a rate(...) with unit = "B/s".'
        )
    start, end = _period(options, now, length, since)
    with closing(Client(options.prometheus, options.timeout)) as client:
        if is_selector(query):
            margin = options.bin or 3600  # A bin's first and last scrapes may lie outside it.
            replies = _in_pieces(lambda a, b: _samples(client, query, a, b), start - margin, min(end + margin, now), 1)
        else:
            first, last = math.ceil(start / length) * length, end // length * length
            query = within_bins(query, length)
            replies = _in_pieces(lambda a, b: _points(client, query, a, b, length), first, last, length, MAX_POINTS)
    series = join_series([one for reply in replies for one in reply.series])
    if is_selector(query):
        length = options.bin or max(length, scrape_interval(series) or 0)
        end = min([end, *(_complete_until(one, length, now) for one in series)])
    start, end = math.ceil(start / length) * length, end // length * length
    if not any(one.times[-1] >= start and one.times[0] <= end for one in series) or end <= start:
        period = " to ".join(f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}" for seconds in (start, end))
        hint = " A rate needs a window of at least two scrapes." if "[" in options.query else ""
        raise InputError(
            f"{client.name} returned an empty result: it has no data for {options.query} from {period} UTC. "
            f"Check traffic.query, traffic.start and traffic.end.{hint}"
        )
    request = {"address": options.prometheus, "query": options.query, "start": start, "end": end, "bin": length}
    return Reply(client.name, series, sorted({text for reply in replies for text in reply.warnings}), request)


def _period(options: TrafficOptions, now: float, length: float, since: datetime | None) -> tuple[float, float]:
    end = min(parse_time(options.end or "now", now, options.timezone), now)
    start = parse_time(options.start, now, options.timezone) if options.start else end - DEFAULT_PERIOD
    if start + length > end:
        raise InputError(
            f"traffic.start must lie at least a bin ({format_duration(length)}) before traffic.end and now."
        )
    if since is not None:
        start = max(start, min(since.replace(tzinfo=since.tzinfo or UTC).timestamp(), end) - OVERLAP * length)
    if (end - start) / length > MAX_BINS or length < 1:
        raise InputError(
            f"The limits for Prometheus are {MAX_BINS:,} bins, of a second or more. "
            "Set a later traffic.start, or a longer traffic.bin."
        )
    return start, end


def _samples(client: Client, selector: str, after: float, until: float) -> Reply:
    """Raw samples. Versions differ on whether a range holds its first instant, so it begins a second early."""
    return client.ask("query", query=f"{selector}[{math.ceil(until - after) + 1}s]", time=f"{until:.3f}")


def _points(client: Client, query: str, after: float, until: float, step: float) -> Reply:
    return client.ask("query_range", query=query, start=f"{after + step:.3f}", end=f"{until:.3f}", step=f"{step:g}")


def _in_pieces(
    ask: Callable[[float, float], Reply], start: float, end: float, step: float, most_steps: float = 7 * 86400
) -> list[Reply]:
    """The replies for a period, cut at whole steps. The latest piece comes first, and sets the size of the others."""

    def piece(first: int, last: int) -> list[Reply]:
        try:
            return [ask(start + first * step, start + last * step)]
        except TooManySamples:
            if last - first < 2 or (last - first) * step < 600:
                raise
            return piece(first, (first + last) // 2) + piece((first + last) // 2, last)

    if (steps := round((end - start) / step)) < 1:
        return []
    rest = max(steps - int(min(math.ceil(_FIRST_PIECE / step), most_steps)), 0)
    replies = piece(rest, steps)
    per_step = sum(len(one.times) for reply in replies for one in reply.series) / (steps - rest)
    if per_step * steps > MAX_SAMPLES:
        raise InputError(
            f"{replies[0].name} holds about {per_step * steps:,.0f} samples for this query and period, and the limit "
            f"is {MAX_SAMPLES:,}. Narrow traffic.query to the links of the topology, or ask for a rate(...)."
        )
    size = math.ceil(min(_PIECE / per_step if per_step else 2 * 86400 / step, most_steps))
    with ThreadPoolExecutor(_THREADS) as pool:  # On a failure, `map` cancels the pieces that have not begun.
        others = list(pool.map(lambda first: piece(first, min(first + size, rest)), range(0, rest, size)))
    return [reply for own in others for reply in own] + replies


def _complete_until(series: Series, length: float, now: float) -> float:
    """The time up to which no later scrape can change this series's bins."""
    last = series.times[-1]
    if now - last > 1.6 * length + _LONGEST_SCRAPE:  # After so long, the next scrape leaves a gap in any case.
        return math.inf
    return float(last + min(np.diff(series.times[-OVERLAP:]), default=length) / 2)
