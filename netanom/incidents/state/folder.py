"""The files of a state folder.

`watch.sqlite` has a table `bins`, with a row of little-endian floats for each bin, and a table `watch`, with one row
for everything else. Checksums cover both. A call changes them in one transaction, and `watch.lock` lets in one call at
a time. A new database is built under another name and then moved in, so `watch.sqlite` is never empty or half made.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from netanom.core.errors import InputError
from netanom.incidents.measurements import Calendar, Measurements, SeriesKind
from netanom.incidents.state import format_1
from netanom.incidents.state.record import Log, Record
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Samples
from netanom.network.routing import Routing

FORMAT = 2
"""SQLite's `user_version`."""
WAIT_SECONDS = 600
"""How long a call waits for its turn: two polls of five minutes."""

_SCHEMA = f"""
    CREATE TABLE watch (document TEXT NOT NULL, samples BLOB NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE bins (bin INTEGER PRIMARY KEY, mbps BLOB NOT NULL);
    PRAGMA user_version = {FORMAT};
"""
_FLOAT = np.dtype("<f4")


@dataclass(frozen=True)
class _Document:
    """The JSON in the table `watch`."""

    calendar: Calendar
    kind: SeriesKind
    names: tuple[str, ...]
    capacity_mbps: list[float | None]
    first_bin: int
    stop_bin: int
    bins_checksum: int
    log: Log


_DOCUMENT = TypeAdapter(_Document)


@contextmanager
def open_folder(path: Path) -> Iterator["StateFolder"]:
    """The folder, made if need be, with no other call in it."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. --state needs a folder.")
    path.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path / "watch.lock", timeout=WAIT_SECONDS):
            yield StateFolder(path)
    except Timeout:
        raise InputError(f"Another call has held {path} for {WAIT_SECONDS // 60} minutes. End it, or wait.") from None


class StateFolder:
    """Loads and saves the record of a watch."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "watch.sqlite"
        self._stored: Measurements | None = None
        """The bins that the database holds, if it is of the present format."""

    def load(self, options: TrafficOptions, network: Routing | None) -> Record | None:
        """The record, or None before the first call. The arguments supply what a folder of format 1 did not store."""
        if not self.database.exists():
            return None
        with self._connect(self.database) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise InputError(
                    f"{self.path} has format {version}, and this netanom reads up to {FORMAT}. Upgrade netanom."
                )
            if version == 0:
                raise self._damaged("it holds no watch")
            try:
                if version == 1:
                    return format_1.read(connection, self.path, options, network.flows if network else ())
                record = _read(connection)
            except (ValueError, LookupError, TypeError, sqlite3.OperationalError) as error:
                raise self._damaged(str(error).splitlines()[0]) from None
        self._stored = record.traffic
        return record

    def save(self, record: Record) -> None:
        """Store a record: all of it or, if the call is killed or the disk is full, nothing."""
        if self._stored is not None:
            with self._connect(self.database) as connection:
                _write(connection, record, self._stored)
        else:
            draft = self.path / "watch.sqlite.new"
            for leftover in self.path.glob(f"{draft.name}*"):
                leftover.unlink()
            with self._connect(draft) as connection:
                connection.executescript(_SCHEMA)
                _write(connection, record, None)
            draft.replace(self.database)
            format_1.remove_markers(self.path)
        self._stored = record.traffic

    @contextmanager
    def _connect(self, file: Path) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(file, isolation_level=None)) as connection:
                yield connection
        except sqlite3.OperationalError as error:
            raise InputError(f"{self.database} could not be used ({error}). It is as the last call left it.") from None
        except sqlite3.DatabaseError as error:
            raise self._damaged(str(error)) from None

    def _damaged(self, cause: str) -> InputError:
        return InputError(
            f"{self.database} is not as netanom wrote it ({cause}). Restore it, or remove it to begin a new watch."
        )


def _read(connection: sqlite3.Connection) -> Record:
    """The record in a database of the present format. Raises a `ValueError` if it is damaged."""
    rows = connection.execute("SELECT document, samples, checksum FROM watch").fetchall()
    if len(rows) != 1:
        raise ValueError("its description of the watch is gone")
    text, samples, checksum = rows[0]
    if _checksum(text, samples) != checksum:
        raise ValueError("its description of the watch was changed")
    document = _DOCUMENT.validate_json(text)

    values = np.zeros((document.stop_bin - document.first_bin, len(document.names)), _FLOAT)
    for bin, blob in connection.execute("SELECT bin, mbps FROM bins"):
        values[bin - document.first_bin] = np.frombuffer(blob, _FLOAT)
    if zlib.crc32(values.data) != document.bins_checksum:
        raise ValueError("bins were removed or changed")
    capacity = np.array(document.capacity_mbps, dtype=float)
    traffic = Measurements(values, document.names, capacity, document.kind, document.calendar, document.first_bin)
    return Record(traffic, Samples.from_arrow(pa.ipc.open_stream(samples).read_all()), document.log)


def _write(connection: sqlite3.Connection, record: Record, stored: Measurements | None) -> None:
    """Write a record over the `stored` bins. Only the bins that differ from those are written."""
    traffic = record.traffic
    values = np.ascontiguousarray(traffic.values, _FLOAT)
    capacity = [None if np.isnan(mbps) else mbps for mbps in traffic.capacity_mbps.tolist()]
    document = _Document(
        calendar=traffic.calendar,
        kind=traffic.kind,
        names=traffic.names,
        capacity_mbps=capacity,
        first_bin=traffic.first_bin,
        stop_bin=traffic.stop_bin,
        bins_checksum=zlib.crc32(values.data),
        log=record.log,
    )
    text = _DOCUMENT.dump_json(document).decode()
    samples = _arrow_bytes(record.samples)

    differs = np.ones(len(values), dtype=bool)
    if stored is not None and stored.names == traffic.names and stored.first_bin <= traffic.first_bin:
        shared = np.ascontiguousarray(stored.between(traffic.first_bin, traffic.stop_bin).values, _FLOAT)
        # The bits are compared, since NaN equals nothing.
        differs[: len(shared)] = (shared.view("u4") != values[: len(shared)].view("u4")).any(axis=1)
    rows = ((traffic.first_bin + row, values[row].tobytes()) for row in np.flatnonzero(differs).tolist())

    connection.execute("BEGIN IMMEDIATE")
    connection.execute("DELETE FROM bins WHERE bin < ? OR bin >= ?", [traffic.first_bin, traffic.stop_bin])
    connection.executemany("REPLACE INTO bins VALUES (?, ?)", rows)
    connection.execute("DELETE FROM watch")
    connection.execute("INSERT INTO watch VALUES (?, ?, ?)", [text, samples, _checksum(text, samples)])
    connection.execute("COMMIT")


def _arrow_bytes(samples: Samples) -> bytes:
    """The samples as an Arrow stream."""
    table = samples.to_arrow()
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    return bytes(stream.getvalue())


def _checksum(text: str, samples: bytes) -> int:
    return zlib.crc32(samples, zlib.crc32(text.encode()))
