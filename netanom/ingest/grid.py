"""The *grid* of even time bins into which samples are averaged: how long the bins are, and where they begin.

Both are inferred from the times of the *polls*, the moments at which a device was read. A *step* is the time from one
poll to the next, and *jitter* is the small error in a poll's timing. The *phase* is where the polls fall within a
period: polls at 10:01, 10:06 and 10:11 have a phase of one minute in a period of five.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone

import numpy as np

from netanom.core.arrays import Floats

JITTER = 0.1
"""A poll is on time if it is off by less than this share of the step between polls. Pollers keep well within it."""
LOST_POLL = 1.6
"""Samples more than this many usual steps apart have lost a poll between them. Two steps, less jitter, are more."""

_EPOCH = datetime(1970, 1, 1)
_MINUTES = [1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440]
_ROUND_STEPS = np.array([1, 2, 5, 10, 15, 20, 30, *(60 * minutes for minutes in _MINUTES)], float)
"""The steps that count as round, in seconds: from one second to one day."""
_IN_PHASE = 0.9
"""The mean resultant length above which times share a phase. Times spread over `JITTER` on each side have 0.94."""
_PHASE_SAMPLE = 1000
"""About how many times of a block are used to find a phase."""
_SUNDAY = 6
_CLOCK_CHANGE_MONTHS = (3, 4, 9, 10, 11)
_CLOCK_CHANGE_END_HOUR = 4
"""Clocks are taken to change on a Sunday of those months, before this hour."""
_EXACT_STEP_TOLERANCE = 0.02
"""Steps that are all the same are taken for a round step only if they miss it by less than this share."""
_MAX_EXACT_DELAY_SECONDS = 60
"""Rows that are stamped exactly, this long or more from a round time, mean the time that they give."""
_SHORT_BIN_SECONDS = 10
"""Bins up to this long may begin at any millisecond. Longer ones begin at a whole second."""
_MILLISECOND_DECIMALS = 3
_MICROSECOND_DECIMALS = 6


@dataclass(frozen=True)
class TimeGrid:
    """Bins of `bin_seconds`, of which bin 0 begins at `origin`."""

    origin: float
    """Seconds since 1970: in UTC where `offset` is known, else on the source's own clock."""
    bin_seconds: float
    dated: bool = False
    offset: float | None = None
    """How many seconds the source's clock is ahead of UTC."""

    @property
    def start(self) -> datetime | None:
        """When bin 0 begins; None for undated traffic."""
        return self.moment(0)

    def moment(self, index: float) -> datetime | None:
        """When a bin begins; None for undated traffic."""
        if not self.dated:
            return None
        return moment(self.origin + index * self.bin_seconds, self.offset)

    def label(self, index: int) -> str:
        """A bin as messages name it: by its time, or else by its number."""
        time = self.moment(index)
        return written(time) if time else f"bin {index}"

    def position(self, seconds: Floats) -> Floats:
        """Times as numbers of bins from the origin."""
        return (seconds - self.origin) / self.bin_seconds

    def from_bin(self, index: int) -> "TimeGrid":
        """The same bins, numbered from this one."""
        return replace(self, origin=self.origin + index * self.bin_seconds)


def moment(seconds: float, offset: float | None = None) -> datetime:
    """The datetime that many seconds into 1970. A clock that is not UTC keeps its offset.

    >>> str(moment(86400, 3600))
    '1970-01-02 01:00:00+01:00'
    """
    time = _EPOCH + timedelta(seconds=float(seconds))
    if not offset:
        return time
    return time.replace(tzinfo=UTC).astimezone(timezone(timedelta(seconds=offset)))


def since_epoch(time: datetime) -> float:
    """The inverse of `moment`."""
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def written(time: datetime) -> str:
    """A time for a message, with seconds only where it has some."""
    return time.isoformat(" ", "seconds" if time.second else "minutes")


def may_change_clocks(seconds: float) -> bool:
    """Whether a local time is one at which some countries change their clocks: a Sunday night in spring or autumn."""
    time = moment(seconds)
    return time.weekday() == _SUNDAY and time.hour < _CLOCK_CHANGE_END_HOUR and time.month in _CLOCK_CHANGE_MONTHS


def usual_step(series: list[Floats]) -> float | None:
    """The usual step from one time to the next, rounded where polls jitter around a round one.

    Args:
        series: The times of one or more series, in any order.

    Returns:
        The step, or None if no series has two different times.

    >>> usual_step([np.array([2.0, 299, 603, 1497, 1801])])
    300.0
    """
    steps = np.concatenate([[], *(np.diff(np.sort(times)) for times in series)])
    steps = np.sort(steps[steps > 0])
    if not len(steps):
        return None
    # Lost polls only make steps longer, so the lower quartile is a single step.
    single = steps[len(steps) // 4]
    steps = steps[(steps > single / 2) & (steps < LOST_POLL * single)]
    step = float(steps[len(steps) // 2])
    errors = np.abs(step / _ROUND_STEPS - 1)
    exact = len(steps) > 1 and steps[0] == steps[-1]
    # Steps that are all the same are meant, unless they miss a round one only by the rounding of their digits.
    tolerance = _EXACT_STEP_TOLERANCE if exact else JITTER
    if errors.min() < tolerance:
        return float(_ROUND_STEPS[errors.argmin()])
    return round(step, _MILLISECOND_DECIMALS)


def phase(series: list[Floats], period: float) -> float | None:
    """How long after a whole multiple of `period` the times usually come, between minus and plus half a period.

    Returns:
        The circular median, or None if the times do not share a phase.

    >>> phase([np.array([290.0, 588, 892])], 300), phase([np.array([0.0, 100, 200])], 300)
    (-10.0, None)
    """
    sampled = [polls[:: 1 + len(polls) // _PHASE_SAMPLE] for polls in series]
    times = np.concatenate(sampled) % period
    # Each time is a point on the unit circle, with one turn a period. The mean of the points has a length near 1 if
    # they bunch together, and its angle is their mean phase.
    resultant = np.exp(2j * np.pi * times / period).mean()
    if abs(resultant) < _IN_PHASE:
        return None
    mean = np.angle(resultant) / (2 * np.pi) * period
    median = mean + np.median(_centred(times - mean, period))
    return float(_centred(np.round(median, _MICROSECOND_DECIMALS), period))


def _centred(times: Floats, period: float) -> Floats:
    """Times moved by whole periods into the range from minus to plus half a period."""
    return (times + period / 2) % period - period / 2


def bin_for(times: Floats, step: float) -> float:
    """The length of bin that suits times `step` apart: the step itself or, if polls drift, the next round one."""
    longer = _ROUND_STEPS[step <= _ROUND_STEPS]
    if len(longer) and phase([times], step) is None:
        return float(longer[0])
    return step


def origin_for(series: list[Floats], bin_seconds: float, offset: float) -> float:
    """A time at which a bin begins: a round time on the local clock, unless all polls come well away from it.

    Args:
        series: The times of each series' polls, in seconds since 1970.
        bin_seconds: The length of a bin.
        offset: The seconds by which the local clock is ahead of those times.
    """
    delay = phase([times + offset for times in series], bin_seconds) or 0
    tolerance = JITTER * bin_seconds
    stamped_exactly = np.ptp(series[0] % bin_seconds) == 0
    if stamped_exactly:
        tolerance = min(tolerance, _MAX_EXACT_DELAY_SECONDS)
    if abs(delay) < tolerance:
        return -offset
    decimals = 0 if bin_seconds > _SHORT_BIN_SECONDS else _MILLISECOND_DECIMALS
    return round(delay, decimals) - offset
