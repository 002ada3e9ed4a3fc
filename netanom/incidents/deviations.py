"""Each series by itself against its usual range, under the model that is in force in each bin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.detectors.flow_guard import FlowGuard
from netanom.incidents.measurements import Calendar
from netanom.incidents.usual_range import CYCLE_DAYS, UsualRange
from netanom.simulation.policy import Policy

Progress = Callable[[int, int], None]
"""Gets the bins that are done, and their total."""


class Shift(NamedTuple):
    """A change that a training has made the usual level of a series, because it lasted or kept returning."""

    bin: int
    series: int
    mbps: float
    """The largest change at any time of the week. It is negative for a fall."""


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
    large_mbps: Floats
    """For each bin, the rise that counts as large on any series."""
    shifts: list[Shift] = field(default_factory=list)

    @classmethod
    def unjudged(cls, first_bin: int, loads: Floats) -> "Deviations":
        """These loads, with no range yet."""
        usual, lower, upper, limits = np.full((4, *loads.shape), np.nan, dtype=np.float32)
        falling = np.zeros(loads.shape, dtype=bool)
        return cls(first_bin, loads, usual, lower, upper, limits, falling, np.zeros(len(loads)))

    def changes(self) -> Floats:
        """The loads less the usual ones, as a new array."""
        return np.subtract(self.loads, self.usual, dtype=np.float32)


def judge_series(
    loads: Floats, first_bin: int, since: int, calendar: Calendar, policy: Policy, progress: Progress
) -> Deviations:
    """Hold each series against the range that was learnt at the latest training before each bin.

    A series with too little history at that training is judged by what is learnt from its own bins up to the next
    one. That is so for every series in the first week.

    Args:
        loads: Bins x series in Mbit/s, with NaN for absent values.
        first_bin: The number of their first bin.
        since: The first bin to judge. Earlier ones are only learnt from.
        calendar: The times of the bins.
        policy: When to train and on what. Its detector is a `FlowGuard`.
        progress: Is told after each training.
    """
    guard = cast(FlowGuard, policy.detector)
    times = calendar.clock.times(first_bin, len(loads))
    skipped = since - first_bin
    result = Deviations.unjudged(since, loads[skipped:])
    earlier_top = np.full(1, np.nan)

    for start, stop in _periods(policy, first_bin, len(loads), calendar.clock.week):
        if stop <= skipped:
            continue
        window = slice(max(0, start - policy.window), start)
        if policy.once:
            window = slice(0, min(start, calendar.clock.week))
        window_and_period = slice(window.start, stop)
        known = _has_enough_days(loads[window], calendar.day, CYCLE_DAYS + 1)
        new = ~known & _has_enough_days(loads[window_and_period], calendar.day, 2)

        # The hour before the period tells whether a fall at its start is sudden.
        lead = min(start, calendar.day // 24)
        seen = slice(start - lead, stop)
        wanted = slice(max(start, skipped) - seen.start, None)
        rows = slice(max(start - skipped, 0), stop - skipped)
        top = np.full((1, loads.shape[1]), np.nan)
        for columns, training in (_positions(known), window), (_positions(new), window_and_period):
            if not loads[training, columns].size:
                continue
            model = UsualRange.learn(guard, loads[training, columns], times[training], calendar.bin_seconds)
            bounds = model.bounds(loads[seen, columns], times[seen])
            result.usual[rows, columns] = bounds.usual[wanted]
            result.lower[rows, columns] = bounds.lower[wanted]
            result.upper[rows, columns] = bounds.upper[wanted]
            result.falling[rows, columns] = bounds.falling[wanted]
            result.limits[rows, columns] = model.guard.limits_
            result.large_mbps[rows] = np.maximum(result.large_mbps[rows], model.large_mbps)
            top = np.broadcast_to(top, (len(model.top), loads.shape[1])).copy()
            top[:, columns] = model.top
        if rows.start:
            result.shifts += _shifts(first_bin + start, top - earlier_top, result.limits[rows.start - 1])
        earlier_top = top
        progress(stop - skipped, len(result.loads))
    return result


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
    """Which series have values on the wanted number of days or, in a short history, on as many as any series has."""
    if not len(loads):
        return np.zeros(loads.shape[1], dtype=bool)
    days = np.logical_or.reduceat(~np.isnan(loads), np.arange(0, len(loads), day), axis=0)
    counts = days.sum(axis=0)
    return counts >= min(wanted, len(days))


def _positions(mask: Bools) -> slice | Ints:
    """An index for the columns of a mask. A slice saves copying, where it is all of them."""
    if mask.all():
        return slice(None)
    return np.flatnonzero(mask)


def _shifts(bin: int, changes: Floats, limits: Floats) -> list[Shift]:
    """The series whose usual load has changed by more than its limit, from slots x series of those changes."""
    changes = np.nan_to_num(changes)
    largest = np.take_along_axis(changes, np.abs(changes).argmax(axis=0)[None], axis=0)[0]
    return [Shift(bin, int(series), float(largest[series])) for series in np.flatnonzero(np.abs(largest) > limits)]
