"""From a user's files, arrays or server to samples."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.by_content import read_sources
from netanom.ingest.formats.headings import as_unit, has_64_bits, shorter_names
from netanom.ingest.joining import join_samples
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import LEFT_OUT, Block, Finding, Samples, Series, TimeBase

if TYPE_CHECKING:
    from netanom.network.routing import Routing


def read_samples(
    options: TrafficOptions, routing: Routing | None = None, *, since: float | None = None, growing: bool = False
) -> Samples:
    """The samples of the files or the server that `options` names."""
    from netanom.ingest.sources.opening import fetched

    options = fetched(options, None if since is None else datetime.fromtimestamp(since, UTC))
    tables, files = read_sources(options.files, options, ColumnMap(options.columns))
    parts = []
    for table in tables:
        names = table.columns or [f"column {at + 1}" for at in range(table.values.shape[1])]
        series = []
        for at, name in enumerate(names):
            unit = table.units[at if len(table.units) > 1 else 0]
            unit = unit if unit == "%" else unit and not options.counters and as_unit(unit)
            speed = None if table.speeds is None or np.isnan(table.speeds[at]) else float(table.speeds[at])
            wide = table.wide_counters or has_64_bits(name)
            given = unit or options.unit or table.default_unit
            aliases = tuple(shorter_names(name))
            series.append(Series(name, given, bool(unit), speed, aliases, table.selectors.get(name, ""), wide))
        values = table.values.astype(float)
        sparse = table.sparse and not options.counters and len(names) > 1
        if sparse:
            values[np.isnan(values) if table.unknown is None else np.isnan(values) & ~table.unknown] = LEFT_OUT
        times = table.times
        base = TimeBase("rows")
        if times and not times.counted:
            base = TimeBase("dates" if times.dated else "seconds", times.offset, options.timezone, times.zone)
        seconds = times.seconds if times else np.arange(len(values), dtype=float)
        uptime = None if table.uptime is None else table.uptime[:, 0]
        interval = None if table.selectors else table.bin_seconds
        block = Block(tuple(series), seconds, values, uptime, interval, sparse=sparse, place=table.place)
        findings = tuple(Finding(found.kind, found.phrase, found.cases) for found in table.findings)
        requested = None
        if table.on_round_times:
            request = table.sibling_of.request  # type: ignore[attr-defined]
            requested = request["start"], request["end"], request["bin"]
        parts.append(
            Samples(table.name, (block,), base, options.counters, table.kind, table.sparse, requested, findings)
        )
    return replace(join_samples(parts), files=tuple(files))
