"""When and on what a detector is retrained, and the clock by which that is counted."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.units import WEEK_SECONDS
from netanom.detectors.base import Detector

LEAST_KEPT = 0.1
"""With a smaller share of the window's bins left to train on, the old model stays."""


@dataclass(frozen=True)
class Clock:
    """The times of evenly spaced bins."""

    bin_seconds: float
    start: float = 0.0
    """The first bin's start in seconds, such that `start % 86400` is its time of day."""
    zone: str | None = None
    """Where the time of day follows daylight saving."""
    offset: float = 0.0
    """The seconds by which `start` is ahead of UTC."""

    @classmethod
    def starting(cls, start: datetime | None, bin_seconds: float, zone: str | None = None) -> "Clock":
        """The clock of traffic that begins at this local time, or at midnight if it is undated."""
        if start is None:
            return cls(bin_seconds)
        local = start.replace(tzinfo=None) - datetime(1970, 1, 1)
        return cls(bin_seconds, local.total_seconds(), zone, _offset(start))

    @property
    def week(self) -> int:
        """The bins in a week."""
        return round(WEEK_SECONDS / self.bin_seconds)

    def times(self, first: int, count: int) -> Floats:
        """These bins' starts in seconds by the local clock. In a `zone`, they jump where that is put on or back.

        >>> Clock.starting(datetime(2024, 3, 31), 3600, "Europe/London").times(0, 3) % 86400 / 3600
        array([0., 2., 3.])
        """
        times = self.start + self.bin_seconds * np.arange(first, first + count, dtype=float)
        if self.zone is None:
            return times
        zone, (quarters, places) = ZoneInfo(self.zone), np.unique((times - self.offset) // 900, return_inverse=True)
        offsets = [_offset(datetime.fromtimestamp(900 * quarter, zone)) for quarter in quarters.tolist()]
        return times - self.offset + np.array(offsets)[places]


def _offset(moment: datetime) -> float:
    return (moment.utcoffset() or timedelta()).total_seconds()


@dataclass(frozen=True)
class Policy:
    """The defender's routine. Times are in bins."""

    detector: Detector
    every: int
    window: int
    reject_flagged: bool = False
    committee: int = 1
    """The number of equal parts of the window, each with a model of its own."""
    alarm_rate: float | None = None
    """The share of a week's clean bins that thresholds are set to flag; None leaves them to the detector."""

    @property
    def part(self) -> int:
        """The bins in one part of the window. Parts are counted from the first bin of the traffic."""
        return self.window // self.committee

    def next_training(self, now: int, week: int) -> int:
        """The first bin after `now` at which it trains.

        That is as the first week ends and every period from there; earlier ones wait for a full window, or part.

        >>> policy = Policy(None, every=2, window=3)
        >>> [policy.next_training(now, week=7) for now in (0, 3, 6, 7)]
        [3, 5, 7, 9]
        """
        earliest = max(now + 1, min(self.part, week))
        if self.committee > 1 and now >= self.part:  # Members change only when a part is complete.
            earliest = (now // self.part + 1) * self.part
        return earliest + (week - earliest) % self.every
