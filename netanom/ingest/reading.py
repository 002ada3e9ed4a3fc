"""From a user's files to a recording: read, put on even bins, converted to Mbit/s and lined up with a network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.ingest.carried import Carried
from netanom.ingest.columns.alignment import Match, Measured, line_up, match_columns
from netanom.ingest.columns.column_map import ColumnMap, add_up
from netanom.ingest.columns.measures import only_traffic
from netanom.ingest.counters import counter_rates
from netanom.ingest.findings import examine
from netanom.ingest.formats.by_content import Span, read_sources
from netanom.ingest.formats.zhang import published_starts
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import Finding, RawTable
from netanom.ingest.rising import refuse_counters
from netanom.ingest.scaling import scales_of, unit_findings, units_of
from netanom.ingest.times.clock import Clock, set_clock, usual_step
from netanom.ingest.times.grid import join_columns, place_rows
from netanom.ingest.times.parsing import Times, since_epoch
from netanom.network.names import Names

if TYPE_CHECKING:
    from netanom.network.routing import Routing
    from netanom.traffic.recording import Recording

_FEW_ROWS = 200
"""In a later piece no longer than this, rates that keep rising are a morning's, and no running totals."""


@dataclass(frozen=True, eq=False)
class IngestResult:
    """All that was learnt from the files, with or without a network."""

    traffic: Measured
    clock: Clock
    files: tuple[Path, ...]
    units: tuple[str, ...]
    """Those of the files."""
    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, recording: Recording) -> IngestResult:
        """A recording's findings, with the cases that its values still show."""
        routing, start = recording.routing, recording.start
        columns = routing.flows if recording.kind == "flows" else routing.links
        traffic = Measured(recording.values, columns, recording.kind, routing)
        clock = Clock(since_epoch(start) if start else 0, recording.bin_seconds, start is not None)
        known = {finding.phrase: finding for finding in examine(traffic, clock)}
        findings = tuple(known.get(phrase) or Finding("reading", phrase) for phrase in recording.findings)
        return cls(traffic, clock, recording.files, (), findings)


@dataclass(frozen=True, eq=False)
class Binned:
    """Bins x the files' columns in Mbit/s, with NaN for each value that is absent."""

    values: Floats
    match: Match
    clock: Clock
    where: str
    files: tuple[Path, ...]
    units: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    sparse: bool = False
    """Whether a flow without a column is zero."""
    records: bool = False
    """Whether flows came as the rows of a long table, so that a bin which is half written looks whole."""

    def settled(self, routing: Routing | None) -> IngestResult:
        """In the network's order, with each bin whole or missing. `values` are given up."""
        traffic, last = line_up(self.values, self.match, routing, self.sparse, self.where)
        findings = (*examine(traffic, self.clock), *last, *self.findings)
        return IngestResult(traffic, self.clock, self.files, self.units, findings)


def read_traffic(
    options: TrafficOptions, routing: Routing, *, starts: Sequence[datetime] | None = None, span: Span | None = None
) -> Recording:
    """The traffic in `options.files`, as flows or link loads of `routing`.

    `starts` dates files that have no times, one for each entry of `options.files`; where two overlap, the first
    wins. `span` keeps only the bins from its first time up to its second.

    >>> import networkx as nx, pandas as pd
    >>> from netanom.network.routing import route
    >>> table = pd.DataFrame({"time": ["2024-05-01 00:00", "2024-05-01 00:05"], "b -> a": [500, 250]})
    >>> recording = read_traffic(TrafficOptions(files=table, unit="kbit/s"), route(nx.DiGraph(["AB", "BA"])))
    >>> recording.routing.links, recording.bin_seconds, recording.values.tolist()
    (('B>A',), 300.0, [[0.5], [0.25]])
    """
    from netanom.traffic.recording import Recording

    found = read_measured(options, routing, starts=starts, span=span)
    traffic, clock = found.traffic, found.clock
    assert traffic.kind and traffic.routing
    phrases = tuple(finding.phrase for finding in found.findings)
    return Recording(
        traffic.values, traffic.kind, traffic.routing, clock.bin_seconds, clock.start, found.files, phrases
    )


def read_measured(
    options: TrafficOptions,
    routing: Routing | None = None,
    *,
    starts: Sequence[datetime] | None = None,
    span: Span | None = None,
) -> IngestResult:
    """`read_traffic` with the cases behind each finding. Without `routing`, columns stay as the files have them."""
    return read_binned(options, routing, starts=starts, span=span).settled(routing)


def read_binned(
    options: TrafficOptions,
    routing: Routing | None,
    carried: Carried | None = None,
    *,
    starts: Sequence[datetime] | None = None,
    span: Span | None = None,
) -> Binned:
    """The traffic in `options.files` with its gaps as they are. With `carried`, it is one piece of a recording."""
    if not options.files:
        raise InputError("There is no traffic to read. Give traffic.files.")
    column_map = ColumnMap(options.columns)
    parts, files = _read(options, column_map, starts, span)
    if carried:
        carried.keep_names(parts, column_map)
    return _binned(parts, files, options, column_map, routing, span, carried)


def assemble(parts: list[RawTable], options: TrafficOptions) -> IngestResult:
    """Join tables that were read already, on even bins in Mbit/s and under their own names."""
    return _binned(parts, [], options, ColumnMap(), None, None, None).settled(None)


def _binned(
    parts: list[RawTable],
    files: Sequence[Path],
    options: TrafficOptions,
    column_map: ColumnMap,
    routing: Routing | None,
    span: Span | None,
    carried: Carried | None,
) -> Binned:
    ours, later = None if routing is None else Names(routing), bool(carried and carried.origin is not None)
    parts = only_traffic(parts, column_map, ours, options.counters)
    where, sparse = parts[0].name, all(part.sparse for part in parts)
    if routing is not None:
        _turn_round(parts, routing)
    names, positions = join_columns(parts, None if column_map.targets else ours)
    if carried and options.timezone:
        carried.follow_clock_change(parts, options.timezone, options.bin)
    for part in [] if options.counters else parts:
        if not later or len(part.values) > _FEW_ROWS:
            refuse_counters(part)
    if carried and options.counters and options.bin:
        carried.lead_in(parts, options.bin)

    targets = _targets(names, column_map, ours) if names and column_map.targets else None
    distinct = names if targets is None else tuple(filter(None, dict.fromkeys(targets)))
    if distinct == ():
        raise InputError(f"{options.columns} drops every column of {where}. Give some of them a name.")
    kind = options.kind or next((part.kind for part in parts if part.kind), None)
    match = match_columns(distinct, len(distinct or positions[0]), routing, kind, sparse, where)

    units = [units_of(part, options) for part in parts]
    clock, series, findings = set_clock(parts, options, carried)
    findings += unit_findings(parts, options, clock.bin_seconds)
    scales = [scales_of(own, part, options, clock.bin_seconds) for own, part in zip(units, parts, strict=True)]
    if options.counters:
        speeds = np.full(len(match.columns), np.nan)
        if routing is not None and match.kind == "links":
            speeds = routing.capacity[match.positions]
        if targets is not None:  # A member of a bundle is no faster than the bundle.
            speed_of = dict(zip(distinct or (), speeds, strict=True))
            speeds = np.array([speed_of.get(target or "", np.nan) for target in targets])
        if later and clock.nearest(np.concatenate(series)).max() < 1:  # One poll, which waits for the next.
            values, more = np.full((1, len(speeds)), np.nan), list[Finding]()
        else:
            values, more = counter_rates(parts, series, positions, scales, names or match.columns, clock, speeds)
        if carried:
            carried.keep_polls(parts, clock.bin_seconds)
            _blank_unfinished(values, parts, series, positions, clock)
    else:
        for part, scale in zip(parts, scales, strict=True):
            part.values = np.multiply(part.values, scale, order="C")
        values, more = place_rows(parts, series, positions, clock, flows=match.kind == "flows")
    if span is not None:
        values, clock = _within(values, clock, span, where)
    if names and targets is not None:
        values = carried.add_up(values, names, targets, column_map) if carried else add_up(values, targets)
    return Binned(
        np.ascontiguousarray(values),
        match,
        clock,
        where,
        (*files, *([options.columns] if options.columns else [])),
        tuple(dict.fromkeys(unit for own in units for unit in own)),
        (*more, *_merged(parts), *findings),
        sparse=sparse and match.kind == "flows",
        records=match.kind == "flows"
        and not options.counters
        and any(part.sparse and part.sibling_of for part in parts),
    )


def _blank_unfinished(
    rates: Floats, parts: list[RawTable], series: list[Floats], positions: list[Ints], clock: Clock
) -> None:
    """Of counters that are polled several times a bin, the rates that the next poll would still add to."""
    ends = np.zeros(rates.shape[1])
    for part, seconds, columns in zip(parts, series, positions, strict=True):
        step = usual_step([seconds]) or np.inf
        often = step < 0.75 * clock.bin_seconds and not part.on_round_times
        end = (seconds.max() + step / 2 - clock.origin) // clock.bin_seconds if often else np.inf
        ends[columns] = np.maximum(ends[columns], end)
    rates[np.arange(len(rates))[:, None] >= ends] = np.nan


def _read(
    options: TrafficOptions, columns: ColumnMap, starts: Sequence[datetime] | None, span: Span | None
) -> tuple[list[RawTable], list[Path]]:
    if starts is None:
        parts, files = read_sources(options.files, options, columns, span)
        for part, start in zip(parts, published_starts(parts), strict=False):
            _begin_at(part, start, options)
        return parts, files
    parts, files = [], []
    for source, start in zip(options.files, starts, strict=True):
        own, paths = read_sources([source], options, columns, span)
        for part in own:
            _begin_at(part, start, options)
        parts, files = parts + own, files + paths
    return parts, files


def _begin_at(part: RawTable, start: datetime, options: TrafficOptions) -> None:
    if part.times is None and (length := part.bin_seconds or options.bin):
        part.times = Times(since_epoch(start) + length * np.arange(len(part.values)))
        part.bin_seconds, part.gives_way = length, True


def _merged(parts: list[RawTable]) -> list[Finding]:
    """What the readers found, once where several found the same."""
    cases: dict[tuple[str, str], dict[str, None]] = {}
    for finding in (finding for part in parts for finding in part.findings):
        cases.setdefault((finding.kind, finding.phrase), {}).update(dict.fromkeys(finding.cases))
    return [Finding(kind, phrase, tuple(own)) for (kind, phrase), own in cases.items()]


def _turn_round(parts: list[RawTable], routing: Routing) -> None:
    """Bare arrays of flows x bins, where the shape leaves no doubt."""
    sizes = len(routing.flows), len(routing.links)
    for part in parts:
        rows, columns = part.values.shape
        if part.columns is None and part.times is None and rows in sizes and columns > 2 * max(sizes):
            part.values, part.units = part.values.T, part.units[:1]


def _within(values: Floats, clock: Clock, span: Span, where: str) -> tuple[Floats, Clock]:
    """Bins from the beginning of `span`, missing where the files start later, up to its end or theirs."""
    first, last = clock.nearest(np.array([since_epoch(time) for time in span])).tolist()
    if not clock.dated or first >= len(values) or last <= 0:
        raise InputError(f"{where} holds no traffic from {span[0]} to {span[1]}. Choose other weeks.")
    kept = np.pad(values[max(first, 0) : last], [(max(-first, 0), 0), (0, 0)], constant_values=np.nan)
    return kept, replace(clock, origin=clock.origin + first * clock.bin_seconds)


def _targets(names: Sequence[str], column_map: ColumnMap, ours: Names | None) -> list[str | None]:
    """Each column's name under the map, so that two spellings of one link are one link."""
    return [(target and ours and ours.find(target)) or target for target in map(column_map.target, names)]
