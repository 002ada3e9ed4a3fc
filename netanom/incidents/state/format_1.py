"""Reading a state folder of format 1. The first call that saves it writes the present format.

The folder holds what earlier calls of `detect` saw and reported, in a database of three tables:

- `incidents` has a row for each incident.
- `bins` has a row for each judged bin that had values, as little-endian doubles. `mbps` has those that were scored.
  Where the values as they were measured differ from them, `measured` has those.
- `watch` has one row, a JSON document with these entries:
    - `setup`: the start and the length of the bins, the kind of series (`measured`), and their names (`columns`).
    - `waiting`: the names of further series, which had too few values to be judged yet.
    - `state.finder`: the number of incidents (`ids`), and the first bin that was not judged (`now`).
    - `tail`: the latest bins as they were measured, judged or not.
    - `carried`: the series' names and their last counter polls.

An empty file `unreported-N` beside the database says that the user has not been told what call N and later ones found.
"""

import base64
import json
import sqlite3
import time
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from netanom.incidents.incident import Incident
from netanom.incidents.measurements import Calendar, Measurements
from netanom.incidents.state.record import Log, Record
from netanom.incidents.state.tracking import Entry, Report
from netanom.ingest.grid import TimeGrid, since_epoch
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Block, Samples, Series

_MARKER = "unreported-"
_NEAR_BINS = 12
"""A bin of the tail that is this far past the judged ones was held back for a doubtful date, and is dropped."""


def read(connection: sqlite3.Connection, folder: Path, options: TrafficOptions, flows: tuple[str, ...]) -> Record:
    """The record in a database of format 1. Raises a `ValueError` or a `LookupError` if it is damaged.

    Args:
        connection: To the database.
        folder: Where it is.
        options: Those of this call. They give the time zone and the counters' unit, which were not stored.
        flows: The flows of this call's network. A watch of flows stored a value for each, without their names.
    """
    document = json.loads(connection.execute("SELECT max(document) FROM watch").fetchone()[0])
    entries = _entries(connection, folder)
    if len(entries) != document["state"]["finder"]["ids"]:
        raise ValueError("incidents were removed")
    traffic = _traffic(connection, document, options.timezone, flows)
    log = Log(entries, alarms=[], remarks=[], grown_at=time.time(), first_names=document["carried"]["names"])
    return Record(traffic, _polls(document, options), log)


def remove_markers(folder: Path) -> None:
    """Remove the files that only format 1 has."""
    for marker in folder.glob(f"{_MARKER}*"):
        marker.unlink()


def _entries(connection: sqlite3.Connection, folder: Path) -> list[Entry]:
    """The stored incidents. Those that opened or changed in an unreported call are made to count as news."""
    numbers = [marker.name.removeprefix(_MARKER) for marker in folder.glob(f"{_MARKER}*")]
    first_unreported = min((int(number) for number in numbers if number.isdecimal()), default=np.inf)
    cursor = connection.execute("SELECT * FROM incidents ORDER BY id")
    cursor.row_factory = sqlite3.Row
    entries = []
    for row in cursor:
        fields = {key: row[key] for key in ("id", "kind", "target", "start_bin", "end_bin", "peak_mbps", "mean_mbps")}
        incident = Incident(**fields, open=bool(row["open"]))
        report: Report | None = Report(incident.target, row["reported_mbps"], incident.open)
        if row["first_call"] >= first_unreported:
            report = None
        elif row["last_call"] >= first_unreported:
            report = Report(target="", peak_mbps=0, open=True)  # Whatever it is now, that is news.
        entries.append(Entry(incident, report))
    return entries


def _traffic(
    connection: sqlite3.Connection, document: dict[str, Any], timezone: str | None, flows: tuple[str, ...]
) -> Measurements:
    """The stored bins, followed by those of the tail that had not been judged yet."""
    setup = document["setup"]
    kind = setup["measured"]
    names = (*setup["columns"], *document["waiting"])
    stored_names = names
    if kind == "flows":
        stored_names = flows
    first_bin = document["oldest_bin"]
    stop_bin = document["state"]["finder"]["now"]

    tail = document["tail"]
    # Bins x series, from the oldest stored bin to the last one that was judged or is in the tail.
    last_bin = max([stop_bin - 1, *tail["bins"]])
    values = np.full((last_bin + 1 - first_bin, len(stored_names)), np.nan, np.float32)
    for bin, blob in connection.execute("SELECT bin, coalesce(measured, mbps) FROM bins"):
        row = np.frombuffer(blob, "<f8")
        if len(row) != len(stored_names):
            raise ValueError("its bins do not fit its series, or this is not the topology that it was begun on")
        values[bin - first_bin] = row
    if np.isnan(values[stop_bin - 1 - first_bin]).all():
        raise ValueError("bins were removed")

    # Add the bins from `stop_bin` on, which were measured but not judged. Only the tail has them.
    tail_bytes = base64.b64decode(tail["mbps"])
    tail_values = np.frombuffer(tail_bytes, "<f8").reshape(len(tail["bins"]), len(tail["names"]))
    column_of = {name: column for column, name in enumerate(stored_names)}
    for bin, row in zip(tail["bins"], tail_values, strict=True):
        for name, mbps in zip(tail["names"], row, strict=True):
            if stop_bin <= bin < stop_bin + _NEAR_BINS and name in column_of:
                values[bin - first_bin, column_of[name]] = mbps

    calendar = _calendar(datetime.fromisoformat(setup["start"]), setup["bin_seconds"], timezone)
    traffic = Measurements(values, stored_names, np.full(len(stored_names), np.nan), kind, calendar, first_bin)
    # Drop the empty bins at the end, and then the flows that were stored but not measured.
    traffic = traffic.between(first_bin, int(traffic.bins_with_values[-1]) + 1)
    return traffic.only(np.isin(stored_names, names))


def _calendar(start: datetime, bin_seconds: float, timezone: str | None) -> Calendar:
    """The calendar, in this call's time zone if the watch can have been begun in it."""
    offset = start.utcoffset() or timedelta()
    origin = since_epoch(start)
    if timezone and datetime.fromtimestamp(origin, ZoneInfo(timezone)).utcoffset() != offset:
        timezone = None
    return Calendar(TimeGrid(origin, bin_seconds, True, offset.total_seconds() or None), timezone)


def _polls(document: dict[str, Any], options: TrafficOptions) -> Samples:
    """The last polls of each counter, so that the next poll gives a rate."""
    blocks = []
    for name, polls in document["carried"]["polls"].items():
        if polls:
            times, totals, uptime = np.array(polls, dtype=float).T
            series = Series(name, options.unit or "B")
            blocks.append(Block((series,), times, totals[:, None], None if np.isnan(uptime).all() else uptime))
    return Samples("the stored polls", tuple(blocks), counters=True)
