"""Fetching a period of traffic from a Prometheus server, in as many requests as its limits need.

A *scrape* is one poll of a device by the server. A *selector*, such as `ifHCOutOctets{job="snmp"}`, is a query that
only picks stored series, so it can return the *raw* samples. A *piece* is the part of the period in one request.
"""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from netanom.core.errors import InputError
from netanom.core.units import DAY_SECONDS, format_duration
from netanom.ingest.grid import JITTER, LOST_POLL, moment, written
from netanom.ingest.options import TrafficOptions
from netanom.ingest.prometheus.client import Client, TooManySamples
from netanom.ingest.prometheus.queries import is_selector, parse_time, within_bins
from netanom.ingest.prometheus.reply import Reply, TimeSeries, join_series
from netanom.ingest.prometheus.series import scrape_interval

DEFAULT_PERIOD = 21 * DAY_SECONDS
DEFAULT_BIN = 300.0
"""Both in seconds."""
OVERLAP = 12
"""How many bins before `since` are asked for again: a counter's next value is judged by its last few."""
MAX_POINTS = 11_000
"""The most points of one series that Prometheus computes in a range query."""
MAX_BINS = 1_000_000
MAX_SAMPLES = 100_000_000

_SAMPLES_PER_PIECE = 100_000
"""About how many samples one request asks for, so that the server works on one while we parse another."""
_THREADS = 4
_FIRST_PIECE_SECONDS = 6 * 3600
"""The seconds at the end of the period that are fetched first, to learn how dense the samples are."""
_MAX_SCRAPE_SECONDS = 120
"""A sample bears the time at which its scrape began, and may be stored this many seconds later."""
_DEFAULT_MARGIN_SECONDS = 3600
"""How much is fetched on each side of the period where the length of a bin is not known yet."""
_MAX_RAW_PIECE_SECONDS = 7 * DAY_SECONDS
"""The longest period of raw samples in one request."""
_MIN_HALVED_SECONDS = 600
"""A piece with too many samples is asked for in halves, unless it is shorter than this."""
_EMPTY_PIECE_SECONDS = 2 * DAY_SECONDS
"""The length of the earlier pieces where the latest has no samples to set it."""


def fetch(options: TrafficOptions, since: float | None = None) -> Reply:
    """The whole bins of `options.query` from `options.start` up to `options.end`.

    A plain selector is fetched as raw samples, with the times of their scrapes. Any other query is computed by the
    server at the end of each bin. Bins begin at multiples of their length since 1970.

    Args:
        options: The `[traffic]` table, with a server and a query.
        since: A Unix time. The server is asked only from shortly before it, and an empty result is then no error.
    """
    assert options.prometheus and options.query
    query = options.query
    raw = is_selector(query)
    if options.counters and not raw:
        raise InputError(
            "Counters go by the times of their scrapes, which only a plain selector such as ifHCOutOctets{...} keeps. "
            'Give one as traffic.query, or remove traffic.counters and ask for a rate(...) with unit = "B/s".'
        )
    now = time.time()
    length = options.bin or DEFAULT_BIN
    start, end = _period(options, now, length, since)
    with closing(Client(options.prometheus, options.timeout)) as client:
        if raw:
            margin = options.bin or _DEFAULT_MARGIN_SECONDS  # A bin's first and last scrapes may lie outside it.
            replies = _raw_samples(client, query, start - margin, min(end + margin, now))
        else:
            replies = _computed_points(client, query, *_whole_bins(start, end, length), length)
    series = join_series([fetched for reply in replies for fetched in reply.series])
    if raw:
        length = options.bin or max(length, scrape_interval(series) or 0)
        end = min([end, *(_complete_until(fetched, length, now) for fetched in series)])

    start, end = _whole_bins(start, end, length)
    if end <= start or not any(fetched.times[-1] >= start and fetched.times[0] <= end for fetched in series):
        series = []
        if since is None:
            hint = " A rate needs a window of at least two scrapes." if "[" in query else ""
            raise InputError(
                f"{client.name} returned an empty result: it has no data for {query} from {written(moment(start))} to "
                f"{written(moment(end))} UTC. Check traffic.query, traffic.start and traffic.end.{hint}"
            )
    request = {"address": options.prometheus, "query": query, "start": start, "end": end, "bin": length}
    return Reply(client.name, series, sorted({text for reply in replies for text in reply.warnings}), request)


def _period(options: TrafficOptions, now: float, length: float, since: float | None) -> tuple[float, float]:
    """The start and the end to fetch, in seconds since 1970, for bins of `length` seconds."""
    end = min(parse_time(options.end or "now", now, options.timezone), now)
    start = end - DEFAULT_PERIOD
    if options.start:
        start = parse_time(options.start, now, options.timezone)
    if start + length > end:
        raise InputError(
            f"traffic.start must lie at least a bin ({format_duration(length)}) before traffic.end and now."
        )
    if since is not None:
        start = max(start, min(since, end) - OVERLAP * length)
    if (end - start) / length > MAX_BINS or length < 1:
        raise InputError(
            f"The limits for Prometheus are {MAX_BINS:,} bins, of a second or more. "
            "Set a later traffic.start, or a longer traffic.bin."
        )
    return start, end


def _whole_bins(start: float, end: float, length: float) -> tuple[float, float]:
    """A period cut down to the bins of `length` seconds that lie wholly within it."""
    return math.ceil(start / length) * length, end // length * length


def _raw_samples(client: Client, selector: str, start: float, end: float) -> list[Reply]:
    """The stored samples of a selector. `selector[60s]`, asked at some time, gives those of the minute before it."""

    def ask(after: float, until: float) -> Reply:
        # Versions differ on whether a range holds its first instant, so it begins a second early.
        return client.ask("query", query=f"{selector}[{math.ceil(until - after) + 1}s]", time=f"{until:.3f}")

    return _in_pieces(ask, start, end, step=1, max_steps=_MAX_RAW_PIECE_SECONDS)


def _computed_points(client: Client, query: str, start: float, end: float, step: float) -> list[Reply]:
    """A query's value at the end of each bin of `step` seconds, as the server computes it."""
    query = within_bins(query, step, lambda selector: client.metrics(selector, start, end))

    def ask(after: float, until: float) -> Reply:
        return client.ask("query_range", query=query, start=f"{after + step:.3f}", end=f"{until:.3f}", step=f"{step:g}")

    return _in_pieces(ask, start, end, step, MAX_POINTS)


def _in_pieces(
    ask: Callable[[float, float], Reply], start: float, end: float, step: float, max_steps: int
) -> list[Reply]:
    """Fetch a period in pieces. The latest piece is fetched first, and sets the size of the others.

    Args:
        ask: Sends one request, for the time after its first argument and up to its second.
        start: The start of the period, in seconds since 1970.
        end: Its end.
        step: The seconds of which each piece is a whole multiple.
        max_steps: The most steps in one piece.

    Returns:
        The replies, oldest first.
    """

    def piece(first: int, last: int) -> list[Reply]:
        try:
            return [ask(start + first * step, start + last * step)]
        except TooManySamples:
            if last - first < 2 or (last - first) * step < _MIN_HALVED_SECONDS:
                raise
            middle = (first + last) // 2
            return piece(first, middle) + piece(middle, last)

    steps = round((end - start) / step)
    if steps < 1:
        return []
    latest_steps = min(math.ceil(_FIRST_PIECE_SECONDS / step), max_steps, steps)
    earlier_steps = steps - latest_steps
    latest = piece(earlier_steps, steps)
    samples_per_step = sum(len(series.times) for reply in latest for series in reply.series) / latest_steps
    expected_samples = samples_per_step * steps
    if expected_samples > MAX_SAMPLES:
        raise InputError(
            f"{latest[0].name} holds about {expected_samples:,.0f} samples for this query and period, and the limit "
            f"is {MAX_SAMPLES:,}. Narrow traffic.query to the links of the topology, or ask for a rate(...)."
        )
    piece_steps = _SAMPLES_PER_PIECE / samples_per_step if samples_per_step else _EMPTY_PIECE_SECONDS / step
    size = math.ceil(min(piece_steps, max_steps))
    firsts = range(0, earlier_steps, size)
    lasts = [min(first + size, earlier_steps) for first in firsts]
    with ThreadPoolExecutor(_THREADS) as pool:  # On a failure, `map` cancels the pieces that have not begun.
        pieces = list(pool.map(piece, firsts, lasts))
    return [reply for replies in pieces for reply in replies] + latest


def _complete_until(series: TimeSeries, length: float, now: float) -> float:
    """The time up to which no later scrape can change this series's bins."""
    last = float(series.times[-1])
    # After so long a silence, the next scrape leaves a gap in any case.
    if now - last > LOST_POLL * length + _MAX_SCRAPE_SECONDS:
        return math.inf
    return last + JITTER * min(np.diff(series.times[-OVERLAP:]), default=length)
