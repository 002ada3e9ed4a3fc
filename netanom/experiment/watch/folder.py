"""The folder of `detect --state`.

It holds `watch.sqlite`, which each call changes in one transaction, and `watch.lock`, which lets one call in at a
time. An empty file `unreported-N` says that the news of call N and later has not been passed on. It is made before
the transaction and removed after the news is out, which needs no room on the disk.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.experiment.watch.pieces import Block, Tail, has_values
from netanom.experiment.watch.roster import History
from netanom.experiment.watch.setup import Setup
from netanom.experiment.watch.tables import Incident
from netanom.experiment.watch.watch import Watch, WatchState
from netanom.ingest.carried import Carried

FORMAT = 1
"""SQLite's `user_version`."""
WAIT_SECONDS = 600
GROWTH = 1.5
"""An open incident is news again when its peak has grown by this factor, or it has another target."""

_TABLES = (
    "CREATE TABLE watch (document TEXT NOT NULL)",
    # A row for each bin that is present. `mbps` holds little-endian doubles, one for each watched column.
    # Where series lacked values or were waiting to be watched, `measured` has them all as they came.
    "CREATE TABLE bins (bin INTEGER PRIMARY KEY, kept INTEGER NOT NULL, mbps BLOB NOT NULL, measured BLOB)",
    # The last three columns: the calls in which it first and last was news, and its peak in the last.
    "CREATE TABLE incidents (id INTEGER PRIMARY KEY, start_bin, end_bin, open, kind, target, peak_mbps, mean_mbps, "
    "first_call, last_call, reported_mbps)",
)
_COLUMNS = ", ".join(Incident._fields)


@dataclass(frozen=True)
class Stored:
    """The JSON document in the table `watch`."""

    setup: Setup
    state: WatchState
    oldest_bin: int
    calls: int
    """The calls that have added bins."""
    waiting: tuple[str, ...]
    """The series that have too few values to be watched."""
    carried: Carried
    tail: Tail


_DOCUMENT = TypeAdapter(Stored)


@contextmanager
def open_folder(path: Path) -> Iterator["StateFolder"]:
    """The folder, made if need be, with no other call in it."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. --state needs a folder.")
    path.mkdir(parents=True, exist_ok=True)
    database = path / "watch.sqlite"
    try:
        with (
            FileLock(path / "watch.lock", timeout=WAIT_SECONDS),
            closing(sqlite3.connect(database, isolation_level=None)) as connection,
        ):
            yield StateFolder(path, connection)
    except Timeout:
        raise InputError(f"Another call has held {path} for {WAIT_SECONDS // 60} minutes. End it, or wait.") from None
    except sqlite3.OperationalError as error:
        raise InputError(f"{database} could not be used ({error}). It is as the last call left it.") from None
    except sqlite3.DatabaseError as error:
        raise _damaged(database, error) from None


class StateFolder:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._database = path, connection
        self.stored: Stored | None = None
        """None until a first call has gone through."""
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise InputError(f"{path} has format {version}, and this netanom reads up to {FORMAT}. Upgrade netanom.")
        if version:
            try:
                self.stored = _DOCUMENT.validate_json(
                    connection.execute("SELECT max(document) FROM watch").fetchone()[0]
                )
            except ValidationError as error:
                raise _damaged(path / "watch.sqlite", error.errors()[0]["msg"]) from None

    def history(self) -> History:
        """The stored bins up to the latest."""
        assert self.stored
        stored, first = self.stored, self.stored.oldest_bin
        names = stored.setup.columns + stored.waiting
        try:
            query = "SELECT bin, kept, mbps, coalesce(measured, mbps) FROM bins"
            bins, marks, *blobs = zip(*self._database.execute(query), strict=True)
            rows, count = np.array(bins) - first, stored.state.finder.now - first
            kept = np.zeros(count, dtype=bool)
            kept[rows] = marks
            seen = _table(blobs[0], rows, count, -1 if stored.setup.measured == "flows" else len(stored.setup.columns))
            if stored.setup.measured != "series":
                return History(first, (), seen, seen, kept)
            return History(first, names, _table(blobs[1], rows, count, len(names)), seen, kept)
        except (ValueError, IndexError, TypeError) as error:
            raise _damaged(self.path / "watch.sqlite", error) from None

    def hold(self, carried: Carried, tail: Block) -> None:
        """Store what waits for the next call, where this one had no bin to watch."""
        assert self.stored
        stored = replace(self.stored, carried=carried, tail=Tail.of(tail))
        if stored != self.stored:
            self._database.execute("UPDATE watch SET document = ?", [_DOCUMENT.dump_json(stored).decode()])
            self.stored = stored

    def add(
        self, setup: Setup, watch: Watch, bins: History, incidents: list[Incident], carried: Carried, tail: Block
    ) -> None:
        """Store `bins`, in place of any from its first on, with all else that a call has changed: all, or nothing."""
        run, calls = self._database.execute, self.stored.calls + 1 if self.stored else 1
        waiting = bins.names[len(setup.columns) :]
        stored = Stored(setup, watch.state, watch.oldest_needed, calls, waiting, carried, Tail.of(tail))
        if not self._unreported():
            (self.path / f"unreported-{stored.calls}").touch()
        run("BEGIN IMMEDIATE")
        for statement in () if self.stored else (*_TABLES, f"PRAGMA user_version = {FORMAT}"):
            run(statement)
        run("DELETE FROM watch")
        run("INSERT INTO watch VALUES (?)", [_DOCUMENT.dump_json(stored).decode()])
        run("DELETE FROM bins WHERE bin < ? OR bin >= ?", [stored.oldest_bin, bins.first])
        self._database.executemany("INSERT INTO bins VALUES (?, ?, ?, ?)", _rows(bins.since(stored.oldest_bin)))
        for incident in incidents:
            run(
                f"REPLACE INTO incidents VALUES ({', '.join('?' * 11)})",
                [*incident, *self._marks(incident, stored.calls)],
            )
        run("COMMIT")
        self.stored = stored

    def incidents(self) -> list[Incident]:
        return [Incident(*row) for row in self._database.execute(f"SELECT {_COLUMNS} FROM incidents")]

    def news(self) -> dict[int, bool]:
        """The ids of the incidents that have opened, changed or closed unreported, and for each whether it is new."""
        if not (calls := self._unreported()):
            return {}
        query = "SELECT id, first_call >= :call FROM incidents WHERE last_call >= :call"
        return {id: bool(new) for id, new in self._database.execute(query, {"call": min(calls)})}

    def mark_reported(self) -> None:
        for call in self._unreported():
            (self.path / f"unreported-{call}").unlink()

    def _unreported(self) -> list[int]:
        numbers = (file.name.removeprefix("unreported-") for file in self.path.glob("unreported-*"))
        return [int(number) for number in numbers if number.isdecimal()]

    def _marks(self, incident: Incident, call: int) -> tuple[int, int, float]:
        query = "SELECT target, first_call, last_call, reported_mbps FROM incidents WHERE id = ?"
        if not (known := self._database.execute(query, [incident.id]).fetchone()):
            return call, call, incident.peak_mbps
        target, first_call, last_call, reported = known
        if incident.open and incident.target == target and incident.peak_mbps <= GROWTH * reported:
            return first_call, last_call, reported
        return first_call, call, incident.peak_mbps


def _rows(bins: History) -> Iterator[tuple[int, bool, bytes, bytes | None]]:
    for row in np.flatnonzero(has_values(bins.measured)).tolist():
        seen, measured = (table[row].astype("<f8").tobytes() for table in (bins.seen, bins.measured))
        yield bins.first + row, bool(bins.kept[row]), seen, None if measured == seen else measured


def _table(blobs: tuple[bytes, ...], rows: Ints, count: int, columns: int) -> Floats:
    values = np.frombuffer(b"".join(blobs), "<f8").reshape(len(rows), columns)
    table = np.full((count, values.shape[1]), np.nan)
    table[rows] = values
    return table


def _damaged(database: Path, cause: object) -> InputError:
    return InputError(f"{database} is not as netanom wrote it ({cause}). Restore it, or begin a new watch elsewhere.")
