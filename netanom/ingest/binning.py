"""From samples to bins x series in Mbit/s: the one way that all measured traffic takes.

samples -> the series that are traffic -> rates -> bins -> sums under the column map's names
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import WEEK_SECONDS, format_duration, format_rate, mbps_per_unit
from netanom.core.words import counted
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.columns.matching import UNMATCHED, Match, match_columns
from netanom.ingest.columns.selection import select_traffic
from netanom.ingest.formats.headings import amount_in, without_speed
from netanom.ingest.grid import JITTER, LOST_POLL, TimeGrid, bin_for, origin_for, usual_step
from netanom.ingest.options import TrafficOptions, as_rate
from netanom.ingest.rates import CounterReader, refuse_counters_as_rates
from netanom.ingest.samples import LEFT_OUT, Block, Finding, Kind, Samples, Series, TooFewSamples, check_size, finding
from netanom.ingest.spans import Spans, by_own_times, counter_spans, own_interval, rate_spans
from netanom.network.names import Names

if TYPE_CHECKING:
    from netanom.network.routing import Routing

_OVER_SPEED = 1.1
"""Agents update their counters only now and then, so a full link may seem this many times as fast as it is."""


@dataclass(frozen=True, eq=False)
class BinnedTraffic:
    """Measured series on even bins. Nothing in them is estimated."""

    values: Floats
    """Bins x series in Mbit/s, NaN for each value that is absent."""
    names: tuple[str, ...]
    """After the column map, and as the network spells them where it has them."""
    kind: Kind | None
    positions: Ints
    """Each series' index among the network's flows or links; -1 where it is none of them, or there is no network."""
    capacity_mbps: Floats
    """For each series, its speed by the source, else by the topology, else by `traffic.speed`; NaN if unknown."""
    grid: TimeGrid
    sparse: bool
    """Whether a flow without a column is zero."""
    units: tuple[str, ...]
    """Those that the values were read in."""
    findings: tuple[Finding, ...]
    source: str
    files: tuple[Path, ...]


def to_bins(
    samples: Samples,
    options: TrafficOptions,
    routing: Routing | None = None,
    *,
    lenient: bool = False,
    grid: TimeGrid | None = None,
) -> BinnedTraffic:
    """Put samples of any spacing into even bins, from the first sample to the last.

    Args:
        samples: What `read_samples` or `join_samples` returned.
        options: The `[traffic]` table, for the column map, the bin, the kind and the speed.
        routing: The network to match the series to, if there is one.
        lenient: For a live feed. A series that the network lacks or that cannot be read is then a finding and no
            error, and a series' last bin has no value until its samples reach the end of that bin.
        grid: Bins to keep to, such as those of an earlier call. By default the samples set them.

    Raises:
        TooFewSamples: If they do not fill a bin yet.
    """
    if not samples.blocks:
        raise TooFewSamples(f"{samples.source} holds no traffic. Check that it is the right file.")
    samples, targets, findings = _traffic_with_names(samples, options, routing)
    if not samples.counters:
        refuse_counters_as_rates(samples, short_ones_too=grid is None)
    members = defaultdict(list)
    for column, series in enumerate(samples.series):
        members[targets[series.name]].append(column)
    kind = options.kind or samples.kind
    match = match_columns(list(members), routing, kind, samples.pairs, lenient, samples.source)
    _check_units(samples, options)

    blocks = _timed_blocks(samples, grid.bin_seconds if grid else options.bin)
    intervals, grid = _intervals_and_grid(samples, blocks, options, grid)
    speeds, capacity = _speeds(samples.series, list(members.values()), match, routing, options)
    values, grid, more = _fill_bins(samples, blocks, intervals, grid, speeds, match.kind, lenient)
    if len(members) < values.shape[1]:
        values = np.column_stack([_add_up(values[:, columns]) for columns in members.values()])

    findings += more + _over_capacity(values, match.names, capacity) + _unused_unit(samples, options, grid.bin_seconds)
    if routing is not None:
        unmatched = [name for name, at in zip(match.names, match.positions, strict=True) if at == UNMATCHED]
        findings += finding("unmapped", "column", "that the network lacks", unmatched)
    return BinnedTraffic(
        values=values,
        names=match.names,
        kind=match.kind,
        positions=match.positions,
        capacity_mbps=capacity,
        grid=grid,
        sparse=samples.pairs and match.kind == "flows",
        units=tuple(dict.fromkeys(str(series.unit) for series in samples.series)),
        findings=(*samples.findings, *findings),
        source=samples.source,
        files=(*samples.files, *filter(None, [options.columns])),
    )


def _traffic_with_names(
    samples: Samples, options: TrafficOptions, routing: Routing | None
) -> tuple[Samples, dict[str, str], list[Finding]]:
    """The series that are traffic, the new name of each, and findings on the others."""
    column_map = ColumnMap(options.columns)
    ours = routing and Names(routing)
    targets = {}
    named = set()
    dropped = []
    unmapped: dict[str, str] = {}
    for series in samples.series:
        spellings = [series.name, *series.aliases]
        entry = column_map.entry(*spellings, series.selector)
        target = column_map.target(entry or series.name)
        if target is None:
            dropped.append(series.name)
            continue
        mapped = entry is not None or target != series.name
        found = ours and next(filter(None, map(ours.find, [target] if mapped else spellings)), None)
        targets[series.name] = found or target
        if mapped or found:
            named.add(series.name)
        if found and not mapped and unmapped.setdefault(found, series.name) != series.name:
            raise InputError(
                f'{samples.source}: columns "{unmapped[found]}" and "{series.name}" are both {found}. '
                "Remove one, or add them up in a column map."
            )
    if not targets:
        raise InputError(f"{options.columns} drops every column of {samples.source}. Give some of them a name.")
    samples, findings = select_traffic(samples.without(set(dropped)), named)
    return samples, targets, finding("dropped", "column", "dropped by the map", dropped) + findings


def _check_units(samples: Samples, options: TrafficOptions) -> None:
    """Ask for the unit where neither the source nor the user has given it."""
    names = [series.name for series in samples.series if series.unit is None]
    if not names:
        return
    example = '"Mbit/s", "kbit/s" or "100B/bin"'
    if samples.counters:
        example = '"B" for SNMP octets'
    elif any(map(amount_in, names)):
        example = '"B/s" or "B/bin"; for running totals, set traffic.counters = true'
    message = (
        f"{samples.source} does not say what unit its values are in. Set traffic.unit (--unit), such as {example}."
    )
    ports = [name for name in names if without_speed(name) != name]
    if ports:
        message += f' A port\'s speed, as in "{ports[0]}", is no unit.'
    if samples.time_base.scale == "rows" and not (options.bin or samples.blocks[0].interval):
        message += ' It has no times, so set traffic.bin (--bin) too, such as "5min".'
    raise InputError(message)


def _timed_blocks(samples: Samples, bin_seconds: float | None) -> list[Block]:
    """The blocks with their times in seconds, and split where their columns have times of their own."""
    if samples.time_base.scale != "rows":
        return [own for block in samples.blocks for own in by_own_times(block)]
    interval = samples.blocks[0].interval or bin_seconds
    if interval is None:
        raise InputError(_no_bin_length(samples))
    return [replace(block, times=block.times * interval, interval=interval) for block in samples.blocks]


def _no_bin_length(samples: Samples) -> str:
    return f'{samples.source} does not say how long a bin is. Set traffic.bin (--bin), such as "5min".'


def _intervals_and_grid(
    samples: Samples, blocks: list[Block], options: TrafficOptions, grid: TimeGrid | None
) -> tuple[list[float], TimeGrid]:
    """The seconds between the samples of each block, and the grid: the given one, or else one that suits them."""
    times = [block.times for block in blocks]
    wanted = grid.bin_seconds if grid else options.bin
    if samples.requested:
        wanted = wanted or samples.requested[2]
    own = [own_interval(block) for block in blocks]
    known = sorted(interval for block, interval in zip(blocks, own, strict=True) if interval for _ in block.series)
    typical = known[len(known) // 2] if known else usual_step(times)
    if wanted and not known and not (typical and typical < wanted / LOST_POLL):
        typical = wanted  # Among a few rows, a longer step may be a gap.
    if typical is None:
        raise TooFewSamples(_no_bin_length(samples))
    intervals = [interval or typical for interval in own]
    if grid:
        return intervals, grid

    length = wanted or bin_for([times[intervals.index(typical)]], typical)
    if not 0.001 <= length <= WEEK_SECONDS:
        raise InputError(
            f"{samples.source}: bins of {format_duration(length)} are outside the limits of 1 ms and a week."
        )
    if typical > (1 + JITTER) * length:
        raise InputError(
            f"The times in {samples.source} are {format_duration(typical)} apart, but traffic.bin is "
            f"{format_duration(length)}. Leave the bin out, or give a longer one."
        )
    offset = samples.time_base.offset
    if options.timezone and samples.dated:
        offset = options.utc_offset(samples.first or 0)
    origin = 0.0
    if not samples.dated:
        origin = min(own[0] for own in times)
    elif not samples.requested:  # A server's bins begin at multiples of their length since 1970.
        origin = origin_for(times, length, offset or 0) if typical == length else -(offset or 0)
    return intervals, TimeGrid(float(origin), length, samples.dated, offset)


def _speeds(
    series: list[Series], members: list[list[int]], match: Match, routing: Routing | None, options: TrafficOptions
) -> tuple[Floats, Floats]:
    """The speed of each series of the source, and the capacity of each sum of them, in Mbit/s. NaN is unknown."""
    speeds = np.array([one.speed_mbps for one in series], float)
    capacity = np.array([speeds[columns].sum() for columns in members])
    for column, (columns, position) in enumerate(zip(members, match.positions, strict=True)):
        if np.isnan(capacity[column]):
            if routing is not None and match.kind == "links" and position != UNMATCHED:
                capacity[column] = routing.capacity[position]
            # A member of a bundle is no faster than the bundle.
            speeds[columns] = np.where(np.isnan(speeds[columns]), capacity[column], speeds[columns])
    if options.speed:
        speeds[np.isnan(speeds)] = options.speed
        capacity = np.where(np.isnan(capacity), [options.speed * len(columns) for columns in members], capacity)
    return speeds, np.where(np.isinf(capacity), np.nan, capacity)


def _fill_bins(
    samples: Samples,
    blocks: list[Block],
    intervals: list[float],
    grid: TimeGrid,
    speeds: Floats,
    kind: Kind | None,
    lenient: bool,
) -> tuple[Floats, TimeGrid, list[Finding]]:
    """Bins x the source's series in Mbit/s, the grid from the first of those bins, and findings."""
    spans_of = counter_spans if samples.counters else rate_spans
    spans = [spans_of(block, interval, grid) for block, interval in zip(blocks, intervals, strict=True)]
    first, stop = _extent(samples, spans, grid, lenient)
    check_size(stop - first, len(speeds), samples.source)
    values = np.full((stop - first, len(speeds)), np.nan)
    counters = CounterReader(samples.source, grid.from_bin(first), lenient)
    findings = []
    slow = []
    columns = slice(0, 0)
    for block, own in zip(blocks, spans, strict=True):
        columns = slice(columns.stop, columns.stop + len(block.series))
        if not len(own.starts):
            continue
        if samples.counters:
            scales = np.array([mbps_per_unit(as_rate(str(series.unit))) for series in block.series])
            longest = LOST_POLL * np.maximum(own.seconds, grid.bin_seconds)
            rates = counters.rates(block, scales, speeds[columns], longest)
        elif block.sparse:
            rates, lost_rows = _with_zeros(block.values, kind)
            findings += lost_rows
        else:
            rates = block.values
        if not samples.counters and np.ptp(own.seconds):
            rates = _per_first_interval(rates, block, own)
        bins, means = own.to_bins(rates)
        inside = slice(*np.searchsorted(bins, [first, min(stop, own.ends[-1] // 1) if lenient else stop]))
        values[bins[inside] - first, columns] = means[inside]
        if not samples.counters:  # In place, since a copy may fill the memory.
            values[:, columns] *= _mbps_per_value(block, own.seconds[0])
        if own.seconds.max() > LOST_POLL * grid.bin_seconds:
            slow += [series.name for series in block.series]
    if len(counters.unreadable) == len(speeds):
        raise InputError(counters.unreadable[0])
    findings += finding("slow series", "column", "sampled less often than once a bin, so that values repeat", slow)
    return values, counters.grid, findings + counters.findings()


def _extent(samples: Samples, spans: list[Spans], grid: TimeGrid, lenient: bool) -> tuple[int, int]:
    """The first bin that samples cover at least half of, and the bin after the last."""
    filled = [own for own in spans if len(own.starts)]
    first = math.floor(min((own.starts[0] for own in filled), default=0) + 0.5)
    end = max((own.ends[-1] for own in filled), default=0)
    stop = math.floor(end + (1e-9 if lenient else 0.5))
    if samples.requested:
        start, end = grid.position(np.array(samples.requested[:2]))
        first = max(first, math.ceil(start))
        stop = min(stop, math.floor(end))
    if stop <= first:
        needed = "A rate needs two polls of a counter." if samples.counters else "Give more, or a shorter bin."
        raise TooFewSamples(f"{samples.source} does not fill a bin of {format_duration(grid.bin_seconds)}. {needed}")
    return first, stop


def _mbps_per_value(block: Block, interval: float) -> Floats:
    """For each series of rates, what turns its values into Mbit/s. A unit per "bin" is per row of the source."""
    factors = {unit: mbps_per_unit(str(unit), interval) for unit in {series.unit for series in block.series}}
    return np.array([factors[series.unit] for series in block.series])


def _per_first_interval(rates: Floats, block: Block, spans: Spans) -> Floats:
    """Values with each amount per row scaled to the first row's interval, for a block whose interval changes."""
    per_row = _mbps_per_value(block, 1) != _mbps_per_value(block, 2)
    return np.where(per_row, rates * (spans.seconds[0] / spans.seconds)[:, None], rates)


def _with_zeros(values: Floats, kind: Kind | None) -> tuple[Floats, list[Finding]]:
    """Values from a list of pairs, with zero for each flow that was left out, unless its rows seem to be lost.

    Rows are lost where a flow that is nearly always there, and is busy just before and after, lacks two or more.
    """
    left_out = values == LEFT_OUT
    filled = np.where(left_out, 0 if kind == "flows" else np.nan, values)
    filled[~(values >= 0).any(axis=1)] = np.nan
    if kind != "flows" or np.isnan(filled).all():
        return filled, []
    busy = np.nanmean(filled) / 10
    counts = left_out.sum(axis=0)
    lost = 0
    for column in np.flatnonzero((counts > 1) & (counts < len(values) * 2 / 3)):
        stretches = np.flatnonzero(np.diff(left_out[:, column], prepend=False, append=False)).reshape(-1, 2)
        if len(stretches) > 3 + len(values) / 200:
            continue
        for start, end in stretches:
            if 0 < start < end - 1 < len(values) - 1 and (values[[start - 1, end], column] > busy).all():
                filled[start:end, column] = np.nan
                lost += int(end - start)
    phrase = f"{counted(lost, 'absent row')} of busy flows taken as lost, not as zero"
    return filled, [Finding("lost rows", phrase)] if lost else []


def _add_up(parts: Floats) -> Floats:
    """The sum of some columns. It is absent in a bin with fewer of them than there ever are at once.

    So the members of a bundle must all be there, while the old and the new name of an interface take turns.

    >>> _add_up(np.array([[1, np.nan, 2], [1, 4, np.nan], [1, np.nan, np.nan]])).tolist()
    [3.0, 5.0, nan]
    """
    counts = (~np.isnan(parts)).sum(axis=1)
    return np.where(counts == max(counts.max(), 1), np.nansum(parts, axis=1), np.nan)


def _over_capacity(values: Floats, names: tuple[str, ...], capacity: Floats) -> list[Finding]:
    """Rates past a stated capacity are kept, since capacities go out of date."""
    if np.isnan(capacity).all():
        return []
    peaks = np.fmax.reduce(values)
    cases = [
        f"{names[column]} reaches {format_rate(peaks[column])} of {format_rate(capacity[column])}"
        for column in np.flatnonzero(peaks > _OVER_SPEED * capacity)
    ]
    return finding("past capacity", "link", "with rates past the stated capacity, which may be too low", cases)


def _unused_unit(samples: Samples, options: TrafficOptions, bin_seconds: float) -> list[Finding]:
    """Says so where the user's unit went unused because the source states another."""
    if options.unit is None or samples.counters or not all(series.stated for series in samples.series):
        return []
    stated = sorted({str(series.unit) for series in samples.series})
    given = mbps_per_unit(options.unit, bin_seconds)
    if all(math.isclose(mbps_per_unit(unit, bin_seconds), given) for unit in stated):
        return []
    return [Finding("setting", f"values in {', '.join(stated)} as the file says, not in {options.unit} as was set")]
