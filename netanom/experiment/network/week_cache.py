"""A trace that makes each week once, however many tasks ask for it.

A *trace* gives weeks of link loads on demand. Drawing or routing a week takes time, and every task of a sweep needs the
same weeks, so `NetworkInputs` wraps its trace in this cache.
"""

import os
import pickle
import tempfile
import threading
import weakref
from contextlib import suppress
from typing import IO, Any

from netanom.files.output import temporary_space
from netanom.network.routing import Routing
from netanom.traffic.trace import Trace, Week

_WEEKS_IN_MEMORY = 2
"""A timeline holds a training week and a test week at once."""

_Key = tuple[int, Routing | None]
"""The arguments of `Trace.week`."""


class WeekCache(Trace):
    """The latest weeks stay in memory and the others go to a nameless temporary file, so memory stays flat.

    Args:
        trace: Makes the weeks.
        recent: Weeks that it has made already.
    """

    def __init__(self, trace: Trace, recent: dict[_Key, Week] | None = None) -> None:
        self.trace = trace
        self.routing = trace.routing
        self.bin_seconds = trace.bin_seconds
        self.weeks = trace.weeks
        self._recent = recent or {}
        self._offsets: dict[_Key, int] = {}
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process gets the weeks that are in memory, and makes a file and a lock of its own."""
        return WeekCache, (self.trace, self._recent)

    def week(self, index: int, routing: Routing | None = None) -> Week:
        key = (index, routing)
        with self._lock:
            # Each week that is used goes to the end of the dictionary, so the least recently used comes first.
            week = self._recent.pop(key, None) or self._read(key) or self.trace.week(index, routing)
            self._recent[key] = week
            if len(self._recent) > _WEEKS_IN_MEMORY:
                oldest = next(iter(self._recent))
                self._write(oldest, self._recent.pop(oldest))
        return week

    def _read(self, key: _Key) -> Week | None:
        if self._file is None or key not in self._offsets:
            return None
        self._file.seek(self._offsets[key])
        return pickle.load(self._file)

    def _write(self, key: _Key, week: Week) -> None:
        if key in self._offsets:
            return
        with temporary_space():
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, _discard, self._file)
            offset = self._file.seek(0, os.SEEK_END)
            pickle.dump(week, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        self._offsets[key] = offset


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing tries again to write what did not fit.
        file.close()
