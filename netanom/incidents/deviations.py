"""The first step of `analysis`: compare each series, by itself, with its usual range.

The traffic is cut into *periods*, each from one training to the next. For each period a `UsualRange` is learnt from
the bins before it, and gives the usual load and the bounds of every series. `Deviations` holds them for all periods.
A series' *limit* is the rise over its usual load at which it leaves that range.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.detectors.flow_guard import SLOTS_PER_WEEK, FlowGuard
from netanom.incidents.measurements import Calendar
from netanom.incidents.usual_range import CYCLE_DAYS, SILENT, Bounds, UsualRange
from netanom.simulation.policy import Policy

NEW_SERIES_DAYS = 2
"""A new series is judged once it has values on this many days. A few hours would say nothing of its range."""

MIN_SHIFT = 0.25
"""A shift of the usual load is at least this share of the series' limit.

A median over an even number of weeks learns half of a change at a time, and a flood stays open at half of the limit.
"""

Progress = Callable[[int, int], None]
"""Gets the bins that are done, and their total."""


class Shift(NamedTuple):
    """A change that a training has made the usual level of a series, because it lasted or kept returning."""

    bin: int
    series: int
    mbps: float
    """The largest change at any time of the week. It is negative for a fall."""
    past_limit: bool
    """Whether it exceeds the series' limit. A smaller one may be the noise of the medians."""


@dataclass(eq=False)
class Deviations:
    """Series and their usual range. Arrays are bins x series in Mbit/s, and NaN where a series is not judged."""

    first_bin: int
    loads: Floats
    usual: Floats
    lower: Floats
    """A fall takes a series below this."""
    upper: Floats
    """A rise takes a series above this."""
    limits: Floats
    """The rise over `usual` that reaches `upper`."""
    falling: Bools
    """Where a series is below `lower`, and came there suddenly or is far below."""
    large_mbps: Floats
    """For each bin, the rise that counts as large on any series."""
    shifts: list[Shift] = field(default_factory=list)

    @classmethod
    def unjudged(cls, first_bin: int, loads: Floats) -> "Deviations":
        """These loads, with no range yet."""
        usual, lower, upper, limits = np.full((4, *loads.shape), np.nan, dtype=np.float32)
        falling = np.zeros(loads.shape, dtype=bool)
        return cls(first_bin, loads, usual, lower, upper, limits, falling, np.zeros(len(loads)))

    def fill(self, rows: slice, columns: slice | Ints, model: UsualRange, bounds: Bounds) -> None:
        """Enter a model's bounds.

        Args:
            rows: The bins to fill in.
            columns: The series that the model judges.
            model: The model.
            bounds: Its bounds, which end with those bins and may begin earlier.
        """
        count = rows.stop - rows.start
        wanted = slice(-count, None)
        self.usual[rows, columns] = bounds.usual[wanted]
        self.lower[rows, columns] = bounds.lower[wanted]
        self.upper[rows, columns] = bounds.upper[wanted]
        self.falling[rows, columns] = bounds.falling[wanted]
        self.limits[rows, columns] = bounds.limits[wanted]
        self.large_mbps[rows] = np.maximum(self.large_mbps[rows], model.large_mbps)

    @cached_property
    def silent(self) -> Bools:
        """Where a series has fallen to almost nothing. It is computed once, so `falling` must be final by then."""
        return self.falling & (self.loads <= SILENT * self.usual)

    def changes(self) -> Floats:
        """The loads less the usual ones, as a new array."""
        return np.subtract(self.loads, self.usual, dtype=np.float32)


def judge_series(
    loads: Floats, first_bin: int, since: int, calendar: Calendar, policy: Policy, progress: Progress
) -> Deviations:
    """Compare each series with the range that was learnt at the latest training before each bin.

    A series with too little history at that training is judged by what is learnt from its own bins up to the next
    one. That is so for every series in the first week.

    Args:
        loads: Bins x series in Mbit/s, with NaN for absent values.
        first_bin: The number of their first bin.
        since: The first bin to judge. Earlier ones are only learnt from.
        calendar: The times of the bins.
        policy: When to train and on what. Its detector is a `FlowGuard`.
        progress: Is called after each training.

    Returns:
        The loads from `since` on, with their usual range.
    """
    guard = cast(FlowGuard, policy.detector)
    times = calendar.clock.times(first_bin, len(loads))
    skipped = since - first_bin
    result = Deviations.unjudged(since, loads[skipped:])
    earlier = _Profiles.unknown(loads.shape[1])

    # `start` and `stop` are rows of `loads`. The result lacks the first `skipped` of them, and `rows` indexes that.
    for start, stop in _periods(policy, first_bin, len(loads), calendar.clock.week):
        if stop <= skipped:
            continue
        # The hour before the period is tested too, since it tells whether a fall at its start is sudden.
        tested = slice(max(start - calendar.day // 24, 0), stop)
        rows = slice(max(start - skipped, 0), stop - skipped)
        profiles = _Profiles.unknown(loads.shape[1])
        for columns, training in _trainings(loads, start, stop, policy, calendar):
            model = UsualRange.learn(guard, loads[training, columns], times[training], calendar.bin_seconds)
            result.fill(rows, columns, model, model.bounds(loads[tested, columns], times[tested]))
            profiles.top[:, columns] = model.top
            profiles.bottom[:, columns] = model.bottom
        if rows.start:
            result.shifts += _shifts(first_bin + start, earlier, profiles, result.limits[rows.start - 1])
        earlier = profiles
        progress(stop - skipped, len(result.loads))
    return result


class _Profiles(NamedTuple):
    """Slots of the week x all series, in Mbit/s: the `top` and the `bottom` of their `UsualRange`."""

    top: Floats
    bottom: Floats

    @classmethod
    def unknown(cls, count: int) -> "_Profiles":
        shape = SLOTS_PER_WEEK, count
        return cls(top=np.full(shape, np.nan), bottom=np.full(shape, np.nan))


def _trainings(
    loads: Floats, start: int, stop: int, policy: Policy, calendar: Calendar
) -> Iterator[tuple[slice | Ints, slice]]:
    """Say which series are learnt from which rows, for the period from row `start` up to row `stop`.

    Yields:
        Up to two pairs of columns and training rows. Series with enough history learn from the window before the
        period. New series learn from that window and the period itself.
    """
    window = slice(max(0, start - policy.window), start)
    if policy.once:
        window = slice(0, min(start, calendar.clock.week))
    known = _has_enough_days(loads[window], calendar.day, CYCLE_DAYS + 1)
    if known.any():
        yield _positions(known), window
    window_and_period = slice(window.start, stop)
    new = ~known & _has_enough_days(loads[window_and_period], calendar.day, NEW_SERIES_DAYS)
    if new.any():
        yield _positions(new), window_and_period


def _periods(policy: Policy, first_bin: int, count: int, week: int) -> Iterator[tuple[int, int]]:
    """The first row of each stretch between two trainings, and the row after its last."""
    start = 0
    while start < count:
        stop = min(policy.next_training(first_bin + start, week) - first_bin, count)
        if policy.once and start:
            stop = count
        yield start, stop
        start = stop


def _has_enough_days(loads: Floats, day: int, wanted: int) -> Bools:
    """Which series have values on the wanted number of days or, if there are fewer, on all of them."""
    if not len(loads):
        return np.zeros(loads.shape[1], dtype=bool)
    day_starts = np.arange(0, len(loads), day)
    has_values = np.logical_or.reduceat(~np.isnan(loads), day_starts, axis=0)  # Days x series.
    return has_values.sum(axis=0) >= min(wanted, len(day_starts))


def _positions(mask: Bools) -> slice | Ints:
    """An index for the columns of a mask. A slice saves copying, where it is all of them."""
    if mask.all():
        return slice(None)
    return np.flatnonzero(mask)


def _shifts(bin: int, earlier: _Profiles, later: _Profiles, limits: Floats) -> list[Shift]:
    """The series whose usual load has left the earlier range at some time of the week."""
    # Slots of the week x series: how far the new top lies above or below the earlier range, and 0 inside it.
    changes = np.nan_to_num(later.top - np.clip(later.top, earlier.bottom, earlier.top))
    largest_slots = np.abs(changes).argmax(axis=0)
    largest = changes[largest_slots, np.arange(changes.shape[1])]
    shares = np.abs(largest) / limits
    shifted = np.flatnonzero(shares > MIN_SHIFT).tolist()
    return [Shift(bin, series, float(largest[series]), bool(shares[series] > 1)) for series in shifted]
