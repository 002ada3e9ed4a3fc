"""The usual traffic that incidents are measured against: the daily cycle, quieter weekends, and nightly bursts."""

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.detectors.filters.baseline import DailyBaseline, quantiles

DAY = 86400
QUIET = 0.8
"""A day of the week is quiet if, in two weeks or more, it carried at most this share of its week's median day."""
BURST_DAYS, BURST_SPREADS = 5, 6.0
"""A daily burst needs this many days of history, and on most of them this many times the column's usual deviation."""
SLOT_SECONDS, BURST_ROOM = 900, 1.25
"""A daily burst may come one such slot early or late, and be this much higher than its median."""


class UsualTraffic:
    """Learnt from bins x columns in Mbit/s, with none missing, and each bin's start in seconds. Without `cycle`,
    it is flat."""

    def __init__(self, values: Floats, times: Floats, cycle: bool) -> None:
        self._quiet_days = _quiet_days(values, times)
        quiet = self._quiet_days[_weekdays(times)]
        busy = ~quiet if quiet.any() else slice(None)
        self.daily = DailyBaseline.learn(values[busy], times[busy] if cycle else None)
        """That of the days that are not quiet."""
        self._quiet = DailyBaseline.learn(values[quiet], times[quiet]) if quiet.any() else self.daily
        self._bursting: Ints = np.empty(0, dtype=int)
        self._bursts: Floats = np.empty((DAY // SLOT_SECONDS, 0))
        if times[-1] - times[0] >= (BURST_DAYS - 1) * DAY:
            self._bursting, self._bursts = _daily_bursts(values - self.at(times), times, self.daily.at(None)[0])

    def at(self, times: Floats) -> Floats:
        """Bins x columns, without the bursts."""
        usual = self.daily.at(times)
        if (quiet := self._quiet_days[_weekdays(times)]).any():
            usual[quiet] = self._quiet.at(times[quiet])
        return usual

    def may_burst(self, times: Floats) -> Bools:
        """Which of these bins lie at the time of day of a daily burst."""
        return np.count_nonzero(self._bursts, axis=1)[_slots(times)] > 0

    def without_bursts(self, deviations: Floats, times: Floats) -> Floats:
        """Take out of `deviations` what daily bursts account for, and return them."""
        deviations[:, self._bursting] -= np.clip(deviations[:, self._bursting], 0, self._bursts[_slots(times)])
        return deviations


def _weekdays(times: Floats) -> Ints:
    return (times // DAY % 7).astype(int)


def _slots(times: Floats) -> Ints:
    return (times % DAY // SLOT_SECONDS).astype(int)


def _quiet_days(values: Floats, times: Floats) -> Bools:
    """For each day of the week. It goes by the median column, so that no flood and no dark node makes a day quiet."""
    days, firsts, counts = np.unique(times // DAY, return_index=True, return_counts=True)
    whole = counts > 0.8 * counts.max()
    means, days = (np.add.reduceat(values, firsts) / counts[:, None])[whole], days[whole]
    seen, quiet = np.zeros((2, 7), dtype=int)
    for day, own in zip(days, means, strict=True):
        levels = np.median(means[np.abs(days - day) <= 3], axis=0)
        if (busy := levels > levels.mean() / 10).any():
            seen[int(day % 7)] += 1
            quiet[int(day % 7)] += np.median(own[busy] / levels[busy]) <= QUIET
    return (quiet >= 2) & (2 * quiet > seen)


def _daily_bursts(deviations: Floats, times: Floats, levels: Floats) -> tuple[Ints, Floats]:
    """The columns that burst at the same time on most days, and slots x those columns of how high a burst may be."""
    slots = DAY // SLOT_SECONDS
    cells, firsts = np.unique(times // SLOT_SECONDS, return_index=True)
    spread = quantiles(np.abs(deviations[:: 1 + len(times) // 500].T), 0.5)
    least, places = np.maximum(BURST_SPREADS * spread, np.abs(levels).mean() / 10), (cells % slots).astype(int)
    peaks, usual = np.maximum.reduceat(deviations, firsts), np.zeros((slots, len(levels)), dtype=np.float32)
    for slot in np.flatnonzero(np.bincount(places) >= BURST_DAYS):
        own = peaks[places == slot]
        often = np.flatnonzero((own > least).mean(axis=0) > 0.6)
        usual[slot, often] = np.median(own[:, often], axis=0)
    usual = usual[:, bursting := np.flatnonzero(usual.any(axis=0))]
    return bursting, BURST_ROOM * np.max([np.roll(usual, shift, axis=0) for shift in (-1, 0, 1)], axis=0)
