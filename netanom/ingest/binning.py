"""From samples to a matrix of bins x series in Mbit/s. All measured traffic passes through `to_bins`.

samples -> the series that are traffic -> rates -> bins -> sums under the column map's names

A *span* is the period that one row of samples covers (see `spans`), and the *grid* says when bins begin (see `grid`).
Series to which the user's column map gives the same name are added up, as the ports of a bundled link are.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_high
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import WEEK_SECONDS, format_duration, format_rate, mbps_per_unit
from netanom.ingest.columns.matching import UNMATCHED, Match, match_columns
from netanom.ingest.columns.selection import select_traffic
from netanom.ingest.columns.units import check_units
from netanom.ingest.counter import OVER_SPEED
from netanom.ingest.gaps import with_zeros
from netanom.ingest.grid import JITTER, LOST_POLL, TimeGrid, bin_for, origin_for, usual_step
from netanom.ingest.options import TrafficOptions
from netanom.ingest.rates import counter_rates
from netanom.ingest.running_totals import refuse_counters_as_rates
from netanom.ingest.samples import Block, Finding, Kind, Samples, TooFewSamples, check_size, finding
from netanom.ingest.spans import ROUNDING_BINS, CoveredPeriods, by_own_times, counter_spans, own_interval, rate_spans

if TYPE_CHECKING:
    from netanom.network.routing import Routing

_MIN_BIN_SECONDS = 0.001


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
    """The units that the values had in the source."""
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
        grid: The bins of an earlier call, which these samples continue. By default the samples set them.

    Raises:
        TooFewSamples: If they do not fill a bin yet.
    """
    if not samples.blocks:
        raise TooFewSamples(f"{samples.source} holds no traffic. Check that it is the right file.")
    samples, new_names, findings = select_traffic(samples, options, routing, continued=grid is not None)
    if not samples.counters:
        refuse_counters_as_rates(samples, short_ones_too=grid is None)
    # Series with the same new name are added up into one column.
    column_of_series, column_names = pd.factorize(np.array(new_names, object))
    stated_kind = options.kind or samples.kind
    match = match_columns(list(column_names), routing, stated_kind, samples.pairs, lenient, samples.source)
    findings += check_units(samples, options)

    speeds, capacity = _speeds(samples, column_of_series, match, routing, options)

    # Each block's rows become rates over spans of time, and then means over the bins that all blocks share.
    blocks, spans, grid = _spans_and_grid(samples, options, grid)
    first, stop = _extent(samples, spans, grid, lenient)
    check_size(stop - first, len(new_names), samples.source)
    grid = grid.from_bin(first)
    if samples.counters:
        rates, rate_findings = counter_rates(blocks, spans, speeds, grid, samples.source, lenient)
    else:
        rates, rate_findings = _rates_in_mbps(blocks, spans, match.kind)
    parts = [periods.to_bins(own_rates, first, stop, lenient) for periods, own_rates in zip(spans, rates, strict=True)]
    values = parts[0] if len(parts) == 1 else np.hstack(parts)
    if len(column_names) < len(new_names):
        sums = [_add_up(values[:, column_of_series == column]) for column in range(len(column_names))]
        values = np.column_stack(sums)

    findings += rate_findings + _slow_series(blocks, spans, grid) + _past_capacity(values, match.names, capacity)
    if routing is not None:
        unmatched = column_names[match.positions == UNMATCHED].tolist()
        findings += finding("unmapped", "column", "that the network lacks", unmatched)
    return BinnedTraffic(
        values=np.ascontiguousarray(values),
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


def _speeds(
    samples: Samples, column_of_series: Ints, match: Match, routing: Routing | None, options: TrafficOptions
) -> tuple[Floats, Floats]:
    """Return the port speed of each series, and the capacity of each column of the result, in Mbit/s or NaN.

    `column_of_series` gives, for each series, the column of the result that it is added to.
    """
    stated_speeds = pd.Series([series.speed_mbps for series in samples.series], dtype=float)
    capacity_by_link = {}
    if routing and match.kind == "links":
        capacity_by_link = dict(zip(routing.links, routing.capacity, strict=True))
    link_capacity = np.array([capacity_by_link.get(name, np.nan) for name in match.names])

    # A speed is the source's, else its link's (a member of a bundle is no faster than the bundle), else the user's.
    link_speeds = pd.Series(link_capacity[column_of_series])
    speeds = stated_speeds.fillna(link_speeds).fillna(options.speed or np.nan).to_numpy()

    # A capacity is the sum of its members' speeds, unless the source omits one and the topology has the link's.
    summed_speeds = np.bincount(column_of_series, weights=speeds)
    all_stated = np.isfinite(np.bincount(column_of_series, weights=stated_speeds))
    capacity = np.where(all_stated | np.isnan(link_capacity), summed_speeds, link_capacity)
    return speeds, np.where(np.isinf(capacity), np.nan, capacity)


def _spans_and_grid(
    samples: Samples, options: TrafficOptions, grid: TimeGrid | None
) -> tuple[list[Block], list[CoveredPeriods], TimeGrid]:
    """The blocks with times in seconds, the spans that their rows cover, and the grid: the given one, or a new one."""
    bin_seconds = options.bin  # None where the samples must show it.
    if grid:
        bin_seconds = grid.bin_seconds
    elif not bin_seconds and samples.requested:
        bin_seconds = samples.requested.bin_seconds
    unknown_bin_error = TooFewSamples(
        f'{samples.source} does not say how long a bin is. Set traffic.bin (--bin), such as "5min".'
    )
    blocks = [part for block in samples.blocks for part in by_own_times(block)]
    if samples.time_base.scale == "rows":  # Row numbers become seconds.
        step = blocks[0].interval or bin_seconds
        if not step:
            raise unknown_bin_error
        blocks = [replace(block, times=block.times * step, interval=step) for block in blocks]
    times = [block.times for block in blocks]
    intervals = list(map(own_interval, blocks))
    # Each block's interval counts once for each of its series, so that the median is that of the series.
    known = []
    for block, interval in zip(blocks, intervals, strict=True):
        if interval:
            known += [interval] * len(block.series)
    typical_step = median_high(known) if known else usual_step(times)
    if bin_seconds and not known:
        finer_than_bins = typical_step and typical_step < bin_seconds / LOST_POLL
        if not finer_than_bins:
            typical_step = bin_seconds  # Among a few rows, a longer step may be a gap.
    if typical_step is None:
        raise unknown_bin_error
    if grid is None:
        typical_times = times[intervals.index(typical_step)] if known else times[0]
        grid = _new_grid(samples, times, typical_step, bin_seconds or bin_for(typical_times, typical_step), options)
    spans_of = counter_spans if samples.counters else rate_spans
    spans = [spans_of(block, interval or typical_step, grid) for block, interval in zip(blocks, intervals, strict=True)]
    return blocks, spans, grid


def _new_grid(samples: Samples, times: list[Floats], step: float, length: float, options: TrafficOptions) -> TimeGrid:
    """A grid with bins of `length` seconds, for samples that are usually `step` seconds apart."""
    if not _MIN_BIN_SECONDS <= length <= WEEK_SECONDS:
        raise InputError(
            f"{samples.source}: bins of {format_duration(length)} are outside the limits of 1 ms and a week."
        )
    if step > (1 + JITTER) * length:
        raise InputError(
            f"The times in {samples.source} are {format_duration(step)} apart, but traffic.bin is "
            f"{format_duration(length)}. Leave the bin out, or give a longer one."
        )
    if not samples.dated:
        return TimeGrid(0, length)
    offset = samples.time_base.offset
    if options.timezone:
        offset = options.utc_offset(samples.first or 0)
    origin = -(offset or 0.0)  # By default, bins are counted from a local midnight.
    if samples.requested:  # A server's bins begin at multiples of their length since 1970.
        origin = 0
    elif step == length:  # With one sample a bin, the bins follow the times of the polls.
        origin = origin_for(times, length, offset or 0)
    return TimeGrid(origin, length, dated=True, offset=offset)


def _extent(samples: Samples, spans: list[CoveredPeriods], grid: TimeGrid, finished_only: bool) -> tuple[int, int]:
    """The first bin that samples cover at least half of, and the bin after the last."""
    filled = [periods for periods in spans if len(periods.starts)]
    earliest = min((periods.starts[0] for periods in filled), default=0)
    latest = max((periods.ends[-1] for periods in filled), default=0)
    allowed_shortfall = ROUNDING_BINS if finished_only else 0.5  # The share of the last bin that may be uncovered.
    first = math.floor(earliest + 0.5)
    stop = math.floor(latest + allowed_shortfall)
    if samples.requested:
        start, end = grid.position(np.array([samples.requested.start, samples.requested.end]))
        first = max(first, math.ceil(start))
        stop = min(stop, math.floor(end))
    if stop <= first:
        raise TooFewSamples(
            f"{samples.source} does not fill a bin of {format_duration(grid.bin_seconds)}. Give more of it: the rate "
            "of a counter needs two polls."
        )
    return first, stop


def _rates_in_mbps(
    blocks: list[Block], spans: list[CoveredPeriods], kind: Kind | None
) -> tuple[list[Floats], list[Finding]]:
    """Each block's rows x series in Mbit/s, and findings. An amount per "bin" is spread over its own row's interval."""
    rates = []
    findings = []
    for block, periods in zip(blocks, spans, strict=True):
        values = block.values
        if block.sparse:
            values, lost_rows = with_zeros(values, kind)
            findings += lost_rows
        units = [str(series.unit) for series in block.series]
        values = np.multiply(values, [mbps_per_unit(unit, bin_seconds=1) for unit in units], order="C")
        per_bin = [unit.strip().lower().endswith("bin") for unit in units]
        if any(per_bin):
            np.divide(values, periods.seconds[:, None], out=values, where=per_bin)
        rates.append(values)
    return rates, findings


def _add_up(parts: Floats) -> Floats:
    """The sum of some columns. It is absent in a bin with fewer of them than there ever are at once.

    So the members of a bundle must all be there, while the old and the new name of an interface take turns.

    >>> _add_up(np.array([[1, np.nan, 2], [1, 4, np.nan], [1, np.nan, np.nan]])).tolist()
    [3.0, 5.0, nan]
    """
    counts = (~np.isnan(parts)).sum(axis=1)
    return np.where(counts == max(counts.max(), 1), np.nansum(parts, axis=1), np.nan)


def _slow_series(blocks: list[Block], spans: list[CoveredPeriods], grid: TimeGrid) -> list[Finding]:
    """A finding on the series that are sampled so seldom that one sample fills several bins."""
    names = []
    for block, periods in zip(blocks, spans, strict=True):
        if (periods.seconds > LOST_POLL * grid.bin_seconds).any():
            names += [series.name for series in block.series]
    return finding("slow series", "column", "sampled less often than once a bin, so that values repeat", names)


def _past_capacity(values: Floats, names: tuple[str, ...], capacity: Floats) -> list[Finding]:
    """A finding on the links whose rates pass their capacity. The rates are kept, since capacities go out of date."""
    peaks = np.fmax.reduce(values)
    cases = [
        f"{names[column]} reaches {format_rate(peaks[column])} of {format_rate(capacity[column])}"
        for column in np.flatnonzero(peaks > OVER_SPEED * capacity)
    ]
    return finding("past capacity", "link", "with rates past the stated capacity, which may be too low", cases)
