"""A reply's series as named columns on even bins."""

import json
import re
from pathlib import PurePath

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.units import format_duration
from netanom.core.words import counted
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.options import TrafficOptions
from netanom.ingest.prometheus.queries import counts_bytes, is_selector, metric_names, windows
from netanom.ingest.prometheus.reply import Reply, Series, join_series, parse_reply, scrape_interval
from netanom.ingest.raw_table import Finding, RawTable, check_size
from netanom.ingest.times.parsing import Times, moment

LOOK_BACK = 300
"""For how many seconds a range query repeats a series's last sample, by default."""
DEVICE_LABEL = re.compile(r"instance|(agent_?)?host(_?name)?|device|router|node(_?name)?|sysname|target", re.I)
"""The labels that name the device on which a series was measured."""

_ORIGIN = re.compile(r"(src|source|from|origin|ingress)(_\w+)?|\w+_(src|source)", re.I)
_DESTINATION = re.compile(r"(dst|dest|destination|target|to|egress)(_\w+)?|\w+_(dst|dest|destination)", re.I)


def read_saved(files: list[tuple[str, bytes]], options: TrafficOptions, columns: ColumnMap) -> list[RawTable]:
    """The tables of replies that were saved in these named files, as if they were one."""
    replies = [parse_reply(data, name) for name, data in files]
    if any(reply.request for reply in replies):
        return [table for reply in replies for table in read_reply(reply, options, columns)]
    series = [one for reply in replies for one in reply.series]
    if len(replies) > 1 and not all(map(np.array_equal, *(_values(series[::way]) for way in (1, -1)))):
        # The files give the same labels other values, as the rates of two metrics do. Their names tell them apart.
        for reply in replies:
            for one in reply.series:
                one.labels["file"] = PurePath(reply.name).name.partition(".")[0]
    warnings = [text for reply in replies for text in reply.warnings]
    return read_reply(Reply(files[0][0], series, warnings), options, columns)


def _values(series: list[Series]) -> list[Floats]:
    return [one.values for one in join_series(series)]


def read_reply(reply: Reply, options: TrafficOptions, columns: ColumnMap) -> list[RawTable]:
    """One table of rates, or a table for each counter with the times of its own scrapes."""
    series, request = join_series(reply.series), reply.request
    if not series:
        raise InputError(f"{reply.name} holds an empty result. Check the query and its period.")
    query, findings = request.get("query") or options.query or "", _warnings(reply)
    if not request:
        series, findings = _without_repeats(series, findings)
    step = scrape_interval(series) or request.get("bin") or options.bin
    length = options.bin or request.get("bin") or step
    if not (step and length):
        raise InputError(f"{reply.name} holds one sample of each series. Ask for a longer period.")
    if step > 1.1 * length:
        raise InputError(
            f"{reply.name}: the samples are {format_duration(step)} apart, too far for bins of "
            f"{format_duration(length)}. Set traffic.bin (--bin) to at least that."
        )
    # A rate is computed over the time before its own. The metric's name is lost in any such computation.
    computed = not is_selector(query) if query else not any("__name__" in one.labels for one in series)
    if (window := max(windows(query), default=0)) > length:
        phrase = f"rates over {format_duration(window)} in bins of {format_duration(length)}, which blunts short spikes"
        findings.append(Finding("smoothed", phrase))
    names = [_spelling(name, one.labels, columns) for name, one in zip(series_names(series), series, strict=True)]
    period = request.get("start", -np.inf), request.get("end", np.inf)
    offset = options.utc_offset(min(one.times[0] for one in series))
    if options.counters:
        tables = _counter_tables(reply.name, series, names, period, offset, length if request else None)
    else:
        times, values = _bin_means(reply.name, series, step, length, period, computed, bool(request))
        tables = [_table(reply.name, names, Times(times, offset), values)]
        tables[0].units = (options.unit,)  # One for all series, whatever their names suggest.
    metrics = " ".join(metric_names(query))
    selectors = {name: _selector(one.labels, metrics) for name, one in zip(names, series, strict=True)}
    for table in tables:
        table.bin_seconds, table.sibling_of, table.selectors = length, reply, selectors
        table.on_round_times = bool(request)
    tables[0].findings = findings
    return tables


def series_names(series: list[Series]) -> list[str]:
    """The values of the labels that differ between series: the device's first, and a source's before a target's.

    >>> labels = [{"job": "flows", "src": "A", "dst": "B"}, {"job": "flows", "src": "B", "dst": "A"}]
    >>> series_names([Series(own, np.empty(0), np.empty(0)) for own in labels])
    ['A>B', 'B>A']
    """
    every = sorted({key for one in series for key in one.labels})
    seen = {key: {one.labels.get(key, "") for one in series} for key in every}
    keys = [key for key in every if len(seen[key]) > 1]
    keys = keys or [key for key in every if key not in ("__name__", "job", "instance")] or every
    keys.sort(key=lambda key: (not DEVICE_LABEL.fullmatch(key), key == "__name__"))
    origins, destinations = ([key for key in every if role.fullmatch(key)] for role in (_ORIGIN, _DESTINATION))
    if len(origins) == len(destinations) == 1 and set(keys) <= {*origins, *destinations}:
        return [f"{one.labels.get(origins[0], '')}>{one.labels.get(destinations[0], '')}" for one in series]
    # Two nodes side by side would be read as a link, in a direction that the labels do not give.
    unordered = len(keys) == 2 and seen[keys[0]] & seen[keys[1]] - {""}
    return [
        " ".join(f"{key}=" * bool(unordered) + one.labels[key] for key in keys if key in one.labels) or "value"
        for one in series
    ]


def _spelling(name: str, labels: dict[str, str], columns: ColumnMap) -> str:
    """The column map's own spelling of a series, which may also be its whole selector."""
    return columns.entry(name, _selector(labels, "")) or name


def _selector(labels: dict[str, str], metric: str) -> str:
    pairs = (f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in labels.items() if key != "__name__")
    return f"{labels.get('__name__', metric)}{{{', '.join(pairs)}}}"


def _warnings(reply: Reply) -> list[Finding]:
    return [Finding("server", f"a warning from Prometheus: {text[:300]}") for text in reply.warnings[:5]]


def _without_repeats(series: list[Series], findings: list[Finding]) -> tuple[list[Series], list[Finding]]:
    """The series of a saved range query, less the samples that the look-back repeated in place of lost scrapes.

    A value that stays for longer than the look-back is real, and so are zeros and the repeats of coarse values.
    """
    kept, dropped = [], 0
    for labels, times, values in series:
        new = np.r_[True, (np.diff(values) != 0) | (np.diff(times) > LOOK_BACK)]
        firsts = np.flatnonzero(new)
        lasts = np.r_[firsts[1:], len(new)] - 1
        brief = times[lasts] - times[firsts] <= LOOK_BACK
        fine = len(firsts) > 5 and len(np.unique(values)) > 0.9 * len(firsts)
        stale = ~new & (values != 0) & brief[np.cumsum(new) - 1] & fine
        kept.append(Series(labels, times[~stale], values[~stale]))
        dropped += int(stale.sum())
    return kept, findings + [Finding("stale", f"{counted(dropped, 'stale sample')} dropped")] * bool(dropped)


def _table(name: str, columns: list[str], times: Times, values: Floats) -> RawTable:
    def place(row: int, column: int | None) -> str:
        series = f', series "{columns[column]}"' if column is not None else ""
        return f"{name}{series}, at {moment(times.seconds[row], times.offset)}"

    return RawTable(name, values, tuple(columns), place, times)


def _counter_tables(
    name: str, series: list[Series], names: list[str], period: tuple[float, float], offset: float, length: float | None
) -> list[RawTable]:
    """Each counter's scrapes, from the first to the last whose gain belongs to a bin of the period.

    With bins of a known `length`, a scrape inside a bin is left out where the counter only grows around it.
    """
    tables = []
    for column, (labels, times, totals) in zip(names, series, strict=True):
        metric, middles = labels.get("__name__", ""), (times[1:] + times[:-1]) / 2
        wide = not re.search("if(In|Out)Octets", metric)  # Only those wrap, at 32 bits.
        first, last = np.searchsorted(middles, period)
        needed = np.zeros(len(times), bool)
        needed[first : last + 1] = last > first
        if length and wide:
            plain = (np.diff(totals) >= 0) & (np.diff(times) < length / 2)
            plain[1:] &= plain[:-1]  # After a fall, the next gain may be a return from a false zero.
            needed[1:-1] &= ~(plain[1:] & plain[:-1] & (np.diff(np.floor(middles / length)) == 0))
        if needed.any():
            table = _table(name, [column], Times(times[needed], offset), totals[needed, None])
            table.default_unit, table.wide_counters = "B" if counts_bytes(metric) else None, wide
            tables.append(table)
    if not tables:
        raise InputError(f"{name} has no counter with two scrapes in this period, and a rate needs two.")
    return tables


def _bin_means(
    name: str, series: list[Series], step: float, length: float, period: tuple[float, float], ends: bool, round_: bool
) -> tuple[Floats, Floats]:
    """Each bin's start, and bins x series of mean values. A sample stands for the `step` that it `ends` or begins."""
    origin = 0.0 if round_ or length != step else min(one.times[0] for one in series) % length
    middle = -min(step, length) / 2 if ends else step / 2
    bins = [np.floor((one.times + middle - origin) / length).astype(np.int64) for one in series]
    first = int(max(min(own[0] for own in bins), np.ceil((period[0] - origin) / length)))
    count = int(min(max(own[-1] for own in bins) + 1, np.floor((period[1] - origin) / length))) - first
    if count < 1:
        raise InputError(f"{name} has no sample in this period. Check traffic.start and traffic.end.")
    check_size(count, len(series), name)
    values = np.full((len(series), count), np.nan)
    for row, own, one in zip(values, bins, series, strict=True):
        inside = (own >= first) & (own < first + count)
        counts = np.bincount(own[inside] - first, minlength=count)
        np.divide(np.bincount(own[inside] - first, one.values[inside], count), counts, out=row, where=counts > 0)
    return origin + length * np.arange(first, first + count), values.T
