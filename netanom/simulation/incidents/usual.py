"""The usual traffic that incidents are measured against: the daily cycle, its sharp steps, and quieter weekends."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.detectors.filters.baseline import DailyBaseline, quantiles

DAY = 86400
QUIET, QUIET_ALONE = 0.8, 0.5
"""A day of the week is quiet if the median column, in most weeks and at least two, carried at most this share of a
median day. A series that is watched by itself may have quiet days of its own, if it is under the second share."""
STEP_DAYS, STEP_SPREADS = 4, 6.0
"""A step in the cycle needs this many days, and on most of them this many times the column's usual deviation."""
SLOT_SECONDS, BURST_ROOM = 900, 0.25
"""A step may come one such slot early or late, and a burst may be this share higher than its median."""
_SLOTS, _HOUR = DAY // SLOT_SECONDS, 3600 // SLOT_SECONDS


class UsualTraffic:
    """What is usual in each bin.

    Args:
        values: Bins x columns in Mbit/s, with none missing.
        times: Each bin's start in seconds.
        cycle: Whether to learn a daily cycle.
        separate: Whether the columns are unrelated series.
    """

    def __init__(self, values: Floats, times: Floats, cycle: bool, separate: bool) -> None:
        levels = np.abs(np.median(values[:: 1 + len(times) // 500], axis=0))
        least = np.broadcast_to(levels if separate else levels.mean(), levels.shape) / 10
        self._quiet = _quiet_days(values, times, separate)
        self._parts: list[tuple[Bools, Any, _Day]] = []
        hourly = np.empty((24, len(levels)))
        patterns = np.unique(self._quiet, axis=1).T if separate else self._quiet.T[:1]
        for quiet in patterns:
            columns = np.flatnonzero((quiet == self._quiet.T).all(axis=1)) if len(patterns) > 1 else slice(None)
            for days in (quiet, ~quiet) if quiet.any() else (~quiet,):
                bins = slice(None) if days.all() else days[_weekdays(times)]
                self._parts.append(
                    (days, columns, _Day(values[bins][:, columns], times[bins], cycle, least[columns], separate))
                )
            hourly[:, columns] = self._parts[-1][2].smooth.hourly
        self.daily = DailyBaseline(hourly)
        """The smooth cycle of the days that are not quiet, which is what a detector would take for usual."""

    def at(self, times: Floats) -> Floats:
        """Bins x columns."""
        usual = np.empty((len(times), self._quiet.shape[1]))
        for cells, bins, day in self._each(times):
            usual[cells] = day.at(times[bins])
        return usual

    def deviations(self, values: Floats, times: Floats) -> Floats:
        """How far these bins are from the usual; near a step, from the range that is usual there."""
        deviations = np.empty(values.shape)
        for cells, bins, day in self._each(times):
            deviations[cells] = day.deviations(values[cells], times[bins])
        return deviations

    def silent(self, values: Floats, times: Floats) -> Bools:
        """Which series are all but idle at a time when they never are, as an office's port may be by day."""
        silent = np.zeros(values.shape, dtype=bool)
        for cells, bins, day in self._each(times):
            silent[cells] = values[cells] < day.lowest[_slots(times[bins])] / 20
        return silent

    def is_special(self, times: Floats) -> Bools:
        """The bins in which the usual traffic is not `daily`."""
        special = np.count_nonzero(self._quiet, axis=1)[_weekdays(times)] > 0
        for _, bins, day in self._each(times):
            special[bins] |= day.near_step[_slots(times[bins])]
        return special

    def _each(self, times: Floats) -> Iterator[tuple[Any, Any, "_Day"]]:
        """Each kind of day, after its cells in an array of these bins x columns, and its bins."""
        for days, columns, day in self._parts:
            if len(bins := np.flatnonzero(days[_weekdays(times)])):
                rows = slice(None) if len(bins) == len(times) else bins
                yield rows if isinstance(columns, slice) else np.ix_(bins, columns), rows, day


class _Day:
    """A smooth cycle, and for the columns that leave it at the same time on most days, a range for each slot."""

    def __init__(self, values: Floats, times: Floats, cycle: bool, least: Floats, separate: bool) -> None:
        self.smooth = DailyBaseline.learn(values, times if cycle else None)
        deviations = values - self.smooth.at(times)
        least = np.maximum(STEP_SPREADS * quantiles(np.abs(deviations[:: 1 + len(times) // 500].T), 0.5), least)
        firsts = np.flatnonzero(np.diff(times // SLOT_SECONDS, prepend=-np.inf))
        slots = _slots(times[firsts])
        self.lowest = _steady_lowest(values, firsts, slots) if separate else np.zeros((_SLOTS, 1))
        # Most columns are hardly ever that far off, and are not looked at again.
        columns = np.flatnonzero((np.abs(deviations) > least).sum(axis=0) >= 0.6 * len(np.unique(times // DAY)))
        deviations, least = deviations[:, columns], least[columns]
        troughs, peaks = np.minimum.reduceat(deviations, firsts), np.maximum.reduceat(deviations, firsts)
        low, middle, high = np.zeros((3, _SLOTS, len(columns)))
        steps: Bools = np.zeros(low.shape, dtype=bool)
        for slot in np.flatnonzero(np.bincount(slots) >= STEP_DAYS):
            lows, highs = np.sort(troughs[slots == slot], axis=0), np.sort(peaks[slots == slot], axis=0)
            steps[slot] = np.maximum((highs > least).mean(axis=0), (lows < -least).mean(axis=0)) > 0.6
            # The low end leaves room for a day of the week without the burst.
            low[slot], high[slot] = lows[(len(lows) - 1) // 10], highs[len(highs) // 2]
            middle[slot] = (lows[len(lows) // 2] + high[slot]) / 2
        kept = steps.any(axis=0)
        steps, low, high = _around(steps[:, kept]).max(axis=0), _around(low[:, kept]), _around(high[:, kept])
        self.near_step = np.count_nonzero(steps, axis=1) > 0
        self._columns, self._middle = columns[kept], steps * middle[:, kept]
        self._low = steps * low.min(axis=0)
        self._high = steps * (high.max(axis=0) + BURST_ROOM * np.maximum(high.max(axis=0), 0))

    def at(self, times: Floats) -> Floats:
        usual = self.smooth.at(times)
        usual[:, self._columns] += self._middle[_slots(times)]
        return usual

    def deviations(self, values: Floats, times: Floats) -> Floats:
        deviations, slots = values - self.smooth.at(times), _slots(times)
        deviations[:, self._columns] -= np.clip(deviations[:, self._columns], self._low[slots], self._high[slots])
        return deviations


def _steady_lowest(values: Floats, firsts: Ints, slots: Ints) -> Floats:
    """Slots x columns: for one that is all but idle for part of the day, its lowest load in its steady, busy hours."""
    troughs = np.minimum.reduceat(values, firsts)
    lowest, medians = np.zeros((2, _SLOTS, values.shape[1]))
    for slot in (known := np.flatnonzero(np.bincount(slots) >= STEP_DAYS)):
        ordered = np.sort(troughs[np.abs((slots - slot + _SLOTS // 2) % _SLOTS - _SLOTS // 2) <= _HOUR], axis=0)
        lowest[slot], medians[slot] = ordered[len(ordered) // 50], ordered[len(ordered) // 2]
    return np.where((3 * lowest > medians) & (medians > 10 * medians[known].min(axis=0, initial=np.inf)), lowest, 0)


def _weekdays(times: Floats) -> Ints:
    return (times // DAY % 7).astype(int)


def _slots(times: Floats) -> Ints:
    return (times % DAY // SLOT_SECONDS).astype(int)


def _around(by_slot: np.ndarray) -> np.ndarray:
    return np.array([np.roll(by_slot, shift, axis=0) for shift in (-1, 0, 1)])


def _quiet_days(values: Floats, times: Floats, separate: bool) -> Bools:
    """Days of the week x columns. The median column decides, so that no flood and no dark node makes a day quiet."""
    days, firsts, counts = np.unique(times // DAY, return_index=True, return_counts=True)
    whole = counts > 0.8 * counts.max()
    means, days = (np.add.reduceat(values, firsts) / counts[:, None])[whole], days[whole]
    seen, together = np.zeros((2, 7, 1), dtype=int)
    alone = np.zeros((7, values.shape[1]), dtype=int)
    for day, own in zip(days, means, strict=True):
        levels, weekday = np.median(means[np.abs(days - day) <= 3], axis=0), int(day % 7)
        if (busy := levels > levels.mean() / 10).any():
            seen[weekday] += 1
            together[weekday] += np.median(own[busy] / levels[busy]) <= QUIET
            alone[weekday] += separate & (own < QUIET_ALONE * levels)
    quiet = (together >= 2) & (2 * together > seen) | (alone >= 2) & (alone == seen)
    return quiet & (np.count_nonzero(quiet, axis=0) <= 3)
