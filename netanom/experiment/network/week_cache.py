"""A trace that makes each week once, however many tasks ask for it."""

import pickle
import tempfile
import threading
import weakref
from contextlib import suppress
from typing import IO, Any

from netanom.files.output import temporary_space
from netanom.network.routing import Routing
from netanom.traffic.trace import Trace, Week

_IN_MEMORY = 2


class WeekCache(Trace):
    """The latest weeks stay in memory and the others go to a nameless temporary file, so memory stays flat."""

    def __init__(self, trace: Trace) -> None:
        self.__setstate__((trace, {}))

    def __getstate__(self) -> tuple[Any, ...]:
        return self.trace, self._recent

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.trace: Trace = state[0]
        self._recent: dict[tuple[int, Routing | None], Week] = state[1]
        self.routing, self.bin_seconds, self.weeks = self.trace.routing, self.trace.bin_seconds, self.trace.weeks
        self._offsets: dict[tuple[int, Routing | None], int] = {}
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def week(self, index: int, routing: Routing | None = None) -> Week:
        key = index, routing
        with self._lock:
            week = self._recent.pop(key, None) or self._recall(key) or self.trace.week(index, routing)
            self._recent[key] = week
            if len(self._recent) > _IN_MEMORY:
                oldest = next(iter(self._recent))
                self._store(oldest, self._recent.pop(oldest))
        return week

    def _recall(self, key: tuple[int, Routing | None]) -> Week | None:
        if self._file is None or key not in self._offsets:
            return None
        self._file.seek(self._offsets[key])
        return pickle.load(self._file)

    def _store(self, key: tuple[int, Routing | None], week: Week) -> None:
        if key in self._offsets:
            return
        with temporary_space():
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, _discard, self._file)
            offset = self._file.seek(0, 2)
            pickle.dump(week, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        self._offsets[key] = offset


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # Closing tries again to write what did not fit.
        file.close()
