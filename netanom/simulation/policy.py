"""When and on what a detector is retrained, and the clock by which that is counted.

`monitor.py` follows a `Policy`. Its *window* is the latest bins, from which a model learns. A *committee* cuts the
window into equal *parts* and trains a model on each. They vote, so that one poisoned part does not decide.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.units import WEEK_SECONDS
from netanom.detectors.base import Detector

MIN_KEPT_SHARE = 0.1
"""The least share of a window's bins that a model is trained on. With fewer, the old model stays. It is a round
number, low enough that only a long outage or the rejection of nearly everything reaches it."""

_QUARTER_HOUR = 900
"""In seconds. Clocks change only on a quarter of an hour, so one look-up of the zone serves all bins within it."""


@dataclass(frozen=True)
class Clock:
    """The times of evenly spaced bins."""

    bin_seconds: float
    start: float = 0.0
    """The first bin's start in local seconds since 1970, so that `start % 86400` is its time of day."""
    zone: str | None = None
    """The time zone, if the time of day follows daylight saving."""
    offset: float = 0.0
    """The seconds by which `start` is ahead of UTC."""

    @classmethod
    def starting(cls, start: datetime | None, bin_seconds: float, zone: str | None = None) -> "Clock":
        """Make the clock of some traffic.

        Args:
            start: The local time of its first bin. Undated traffic starts at midnight.
            bin_seconds: The length of a bin.
            zone: The name of its time zone, such as "Europe/London".
        """
        if start is None:
            return cls(bin_seconds)
        since_1970 = start.replace(tzinfo=None) - datetime(1970, 1, 1)
        return cls(bin_seconds, since_1970.total_seconds(), zone, _utc_offset(start))

    @property
    def week(self) -> int:
        """The number of bins in a week."""
        return round(WEEK_SECONDS / self.bin_seconds)

    def times(self, first: int, count: int) -> Floats:
        """The starts of `count` bins from bin `first` on, in local seconds. In a `zone`, they jump as the clocks do.

        >>> Clock.starting(datetime(2024, 3, 31), 3600, "Europe/London").times(0, 3) % 86400 / 3600
        array([0., 2., 3.])
        """
        times = self.start + self.bin_seconds * np.arange(first, first + count, dtype=float)
        if self.zone is None:
            return times
        utc = times - self.offset
        zone = ZoneInfo(self.zone)
        rounded_down = utc - utc % _QUARTER_HOUR
        quarters, quarter_of_bin = np.unique(rounded_down, return_inverse=True)
        offsets = [_utc_offset(datetime.fromtimestamp(quarter, zone)) for quarter in quarters]
        return utc + np.array(offsets)[quarter_of_bin]


def _utc_offset(moment: datetime) -> float:
    return (moment.utcoffset() or timedelta()).total_seconds()


@dataclass(frozen=True)
class Policy:
    """The defender's routine: the keys of a scenario's [retraining] table, with times in bins."""

    detector: Detector
    """Not fitted. Every model is a fitted copy of it."""
    every: int
    """The bins between two trainings."""
    window: int
    """How many of the latest bins a training sees."""
    reject_flagged: bool = False
    """Whether flagged bins stay out of training."""
    committee: int = 1
    """The number of equal parts of the window, each with a model of its own."""
    alarm_rate: float | None = None
    """The share of a week's clean bins that thresholds are set to flag. None leaves them to the detector."""
    trim: float = 0.0
    """The share of the training bins, those with the highest scores under a first fit, that a second fit leaves out."""
    once: bool = False
    """Whether the first model stays for good. It is trained as the first week ends."""

    @property
    def part(self) -> int:
        """The bins in one part of the window. Parts are counted from the first bin of the traffic."""
        return self.window // self.committee

    def next_training(self, now: int, week: int) -> int:
        """Find the first training after a bin.

        One training falls at the end of week 1, and the others at multiples of `every` before and after it. Those
        before it wait until there is a full window, or a full part for a committee.

        Args:
            now: A bin, counted from the start of the traffic.
            week: The number of bins in a week.

        >>> policy = Policy(None, every=2, window=3)
        >>> [policy.next_training(now, week=7) for now in (0, 3, 6, 7)]
        [3, 5, 7, 9]
        """
        bins_needed = min(self.part, week)
        earliest = max(now + 1, bins_needed)
        if self.committee > 1 and now >= self.part:
            # A committee changes only when another part is complete.
            earliest = (now // self.part + 1) * self.part
        # The first bin from `earliest` on that lies a multiple of `every` from the end of week 1.
        wait = (week - earliest) % self.every
        return earliest + wait
