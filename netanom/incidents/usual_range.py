"""The range of loads that is usual for each series, as one training learns it.

`flow-guard` gives the usual load and the limit on a rise. This adds what only incidents need: a limit on a fall,
allowance for what recurs every week or day, such as a backup, and caps that keep earlier floods from hiding later ones.

A *slot* is one half hour of the week. In each slot, the range runs from a *bottom* to a *top*. Both are the usual load,
unless something recurs in that slot, or the series is so nearly idle that it cannot fall. A rise is measured from the
top, in Mbit/s. A fall is measured as a *share*: the load divided by the bottom. A *dip* is the lowest share of a day.

docs/detect.md has the formulas. Its S is `sustained_limits` here, B is `limits`, h is `top`, b is `bottom`, d is
`dip`, and the ordinary sudden dip is `sudden_dip`.
"""

import copy
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.units import DAY_SECONDS, HOUR_SECONDS, WEEK_SECONDS
from netanom.detectors.flow_guard import MIN_LIMIT, SLOT_SECONDS, SLOTS_PER_DAY, SLOTS_PER_WEEK, FlowGuard, slot_of_week

CYCLE_DAYS = 3
"""The days that it takes to learn a daily cycle. With fewer, a median cannot outvote one day's flood."""
RECENT_WEEKS = 3
"""What recurs, and how far a series dips, are learnt from this many of the latest weeks."""

# These were chosen on the tuning half of each data set in benchmarks/incident_results.py, for the most labelled
# windows at under one outage a day on Abilene.
SHALLOWEST_FALL = 0.85
"""However smooth a series is, it has not fallen until it is below this share of its usual load."""
SUDDEN_POWER = 2
"""A sudden fall is deeper than the ordinary sudden dip to this power: a dip to 0.8 asks for a fall to 0.64."""
DEEP_POWER = 4
"""A fall below the ordinary dip to this power is *deep*, and need not be sudden."""
SHALLOWEST_DEEP_FALL = 0.25
"""A deep fall must also be below this share of the usual load, which a holiday stays above."""
FALL_LIMIT = 0.75
"""The load that a fall loses must also exceed this share of the series' limit on a rise."""
NEARLY_SILENT = 0.1
"""A fall to this share of the usual load is exempt from `FALL_LIMIT`."""

SUSTAINED_SECONDS = 1800
"""A rise that holds for this long is no burst. Those of the simulated office's ports last up to about 20 minutes."""
BUSY_SHARE = 4 / 24
"""A load or a change is ordinary if it is reached in this share of the hours, which is half of a working day."""
PEAK_CAP_FACTOR = 3
"""For a sustained rise, a series' weekly peak counts as at most this multiple of its ordinary change, up or down.

Factors of 2, 3 and 4 gave about the same number of incidents on the tuning data, so the middle one was taken.
"""
CEILING_FACTOR = 10
"""No limit exceeds this multiple of the highest load that is ordinary on any series. It was not tuned."""

LARGE_FACTOR = 2
"""A rise is large at this multiple of `flow-guard`'s ceiling on its limits: about 0.7 Gbit/s on Abilene."""
SILENT = 0.02
"""A series is silent at this share of its usual load. A port that is down may still count a few control packets."""
MIN_BOTTOM = 0.01
"""A series cannot fall while its usual load is under this share of its limit. Such a load may be rounded to zero."""


class Bounds(NamedTuple):
    """What is usual in some bins. All are bins x series, and the numbers are in Mbit/s."""

    usual: Floats
    """The usual load. Where something recurs, it is the load within the usual range that is nearest the real one."""
    lower: Floats
    """A fall takes a series below this."""
    upper: Floats
    """A rise takes a series above this."""
    limits: Floats
    """The rise over the usual range's top that reaches `upper`."""
    falling: Bools
    """Where a series is below `lower`, and came there suddenly or is far below."""


@dataclass(frozen=True, eq=False)
class UsualRange:
    """What was learnt of some series."""

    guard: FlowGuard
    profile: Floats
    """Slots of the week x series: the usual load in Mbit/s."""
    limits: Floats
    """For each series, the rise in Mbit/s at which it is out of range."""
    sustained_limits: Floats
    """The same for a rise that holds for `SUSTAINED_SECONDS`. They are no higher."""
    top: Floats
    """Slots of the week x series, in Mbit/s: the load from which a rise is measured."""
    bottom: Floats
    """The same for a fall."""
    dip: Floats
    """For each series, the share of `bottom` that it dips to on an ordinary day."""
    sudden_dip: Floats
    """The same, as a share of what it carried in the hour before."""
    hour: int
    """The number of bins in an hour."""

    @classmethod
    def learn(cls, guard: FlowGuard, loads: Floats, times: Floats, bin_seconds: float) -> "UsualRange":
        """Learn from training bins.

        Args:
            guard: The detector with its settings. A copy of it is fitted.
            loads: Bins x series in Mbit/s. Any cell may be NaN, but every series has a value.
            times: Each bin's start, in local seconds.
            bin_seconds: The length of a bin.
        """
        measured_days = np.count_nonzero(~np.isnan(loads).all(axis=1)) * bin_seconds / DAY_SECONDS
        guard = copy.copy(guard)
        if measured_days < CYCLE_DAYS:
            guard.fit(loads, None, None)
        else:
            guard.fit(loads, None, times)
        usual = guard.statistics_.profile
        if measured_days < 7 * RECENT_WEEKS:
            usual = _without_high_days(usual)

        recent = slice(-round(RECENT_WEEKS * WEEK_SECONDS / bin_seconds), None)
        loads = loads[recent]
        times = times[recent]
        # Busy hours and dips are medians over the days. With under seven days, seven equal parts stand in for them.
        days = max(round(len(loads) * bin_seconds / DAY_SECONDS), 7)
        highest = _always_reached(loads, times)
        if guard.min_size is None:
            _lower_ceiling(guard, loads, days, highest)
        limits, sustained_limits = _capped_limits(guard, loads - usual[slot_of_week(times)], days)
        # With the signs turned, the same function gives the load that a series always sank to.
        lowest = -_always_reached(-loads, times)
        # Noise alone reaches a little past the usual load in every half hour. Only a clear step widens the range.
        top = np.where(highest > usual + sustained_limits / 2, highest, usual)
        bottom = np.where(lowest < usual / 2, lowest, usual).astype(np.float32)

        hour = max(1, round(HOUR_SECONDS / bin_seconds))
        dip, sudden_dip = _ordinary_dips(_shares(loads, bottom[slot_of_week(times)]), days, hour)
        bottom[bottom <= MIN_BOTTOM * guard.limits_] = 0
        return cls(guard, usual, limits, sustained_limits, top.astype(np.float32), bottom, dip, sudden_dip, hour)

    @property
    def large_mbps(self) -> float:
        """The rise that is reported on any series, whatever the budget."""
        return self.guard.min_size or LARGE_FACTOR * self.guard.largest_limit_

    def bounds(self, loads: Floats, times: Floats) -> Bounds:
        """Compare bins x series, in Mbit/s, with the range. `times` is each bin's start in local seconds."""
        slots = slot_of_week(times)
        top = self.top[slots]
        bottom = self.bottom[slots]
        usual = self.profile[slots]
        # Any load from the bottom to the top is usual, so a change is measured from the nearer of the two.
        lowest_usual = np.where(bottom > 0, bottom, usual)
        usual = np.where(np.isnan(loads), usual, np.clip(loads, lowest_usual, top))
        lower, falling = self._falls(loads, bottom)

        run_bins = math.ceil(self.hour * SUSTAINED_SECONDS / HOUR_SECONDS)
        sustained = _in_long_runs(loads > top + self.sustained_limits, run_bins)
        limits = np.where(sustained, self.sustained_limits, self.limits)
        return Bounds(usual, lower, top + limits, limits, falling)

    def _falls(self, loads: Floats, bottom: Floats) -> tuple[Floats, Bools]:
        """The `lower` and the `falling` of `Bounds`, for bins x series of loads and the bottom of their range."""
        shares = _shares(loads, bottom)
        fall = np.minimum(self.dip, SHALLOWEST_FALL)
        sudden_fall = np.minimum(self.sudden_dip**SUDDEN_POWER, SHALLOWEST_FALL)
        deep_fall = np.minimum(self.dip**DEEP_POWER, SHALLOWEST_DEEP_FALL)
        sudden = (shares < fall) & (shares < sudden_fall * _mean_before(shares, self.hour))
        # A series that is erratic upward is erratic downward too, and the usual load may hold a burst of last week.
        lower = np.minimum(bottom * fall, bottom - FALL_LIMIT * self.guard.limits_)
        lower = np.maximum(lower, bottom * np.minimum(fall, NEARLY_SILENT))
        deep = shares < deep_fall
        return lower, (sudden | deep) & (loads < lower)


def _without_high_days(profile: Floats) -> Floats:
    """A profile (slots of the week x series) in which no day is far above the median day.

    With under three weeks, the medians cannot outvote a flood of two or three days, which then looks like a weekend.
    Few weekends double the load, and whatever does so every week is learnt as a backup is.
    """
    median_day = np.median(profile.reshape(7, SLOTS_PER_DAY, -1), axis=0)
    median_days = np.tile(median_day, (7, 1))
    return np.where(profile > 2 * median_days, median_days, profile)


def _hourly_peaks(values: Floats, days: int) -> pd.DataFrame:
    """Hours x series: the highest value in each hour, with its day as the index. The bins are cut into so many days."""
    hour_starts = _starts_of_equal_parts(len(values), 24 * days)
    peaks = np.fmax.reduceat(values, hour_starts, axis=0)
    day_numbers = hour_starts * days // len(values)
    return pd.DataFrame(peaks, index=day_numbers, copy=False)


def _starts_of_equal_parts(row_count: int, parts: int) -> Ints:
    """The first row of each part, where so many rows are cut into equal parts. Empty parts are left out."""
    return np.unique(np.linspace(0, row_count, parts, endpoint=False).astype(int))


def _lower_ceiling(guard: FlowGuard, loads: Floats, days: int, recurring_loads: Floats) -> None:
    """Hold a fitted detector's limits under a multiple of the highest load that is ordinary on any series.

    Its own ceiling counts each load by its traffic. So where floods carry more than all other traffic, as on a small
    site, that ceiling rises above them.

    Args:
        guard: The detector, which is changed.
        loads: Bins x series, in Mbit/s.
        days: The number of days in those bins.
        recurring_loads: Slots of the week x series: the loads that are reached at that time of every week or day.
    """
    busy_load = _hourly_peaks(loads, days).max(axis=1).quantile(1 - BUSY_SHARE)
    highest = float(np.nanmax(np.r_[busy_load, recurring_loads.ravel(), MIN_LIMIT]))
    guard.largest_limit_ = min(guard.largest_limit_, CEILING_FACTOR * highest)
    guard.limits_ = guard.limits_for(guard.statistics_.peak)


def _capped_limits(guard: FlowGuard, changes: Floats, days: int) -> tuple[Floats, Floats]:
    """Each series' limit on any rise and on a sustained one, from the changes (bins x series) of so many days.

    The detector's limits follow the weekly peaks, and their ceiling follows the largest series. By them alone, floods
    in half of the weeks would hide the next flood on a small series.
    """
    if guard.min_size is not None:
        return guard.limits_, guard.limits_
    # Floods move the ordinary change only if they come in `BUSY_SHARE` of the hours, on half of the days.
    by_day = _hourly_peaks(np.abs(changes), days).groupby(level=0)
    ordinary_changes = by_day.quantile(1 - BUSY_SHARE, interpolation="higher").median().to_numpy()
    credible_peaks = PEAK_CAP_FACTOR * ordinary_changes
    sustained = np.fmin(guard.limits_, guard.limits_for(credible_peaks))
    # Rare short bursts are ordinary on many ports, so a series may burst up to the median limit of those in use.
    in_use = guard.level_ > 0
    if not in_use.any():
        return sustained, sustained
    typical = np.quantile(guard.limits_[in_use], 0.5, method="lower")
    return np.clip(typical, sustained, guard.limits_), sustained


def _ordinary_dips(shares: Floats, days: int, hour: int) -> tuple[Floats, Floats]:
    """Each series' `dip` and `sudden_dip`, as `UsualRange` describes them.

    Args:
        shares: Bins x series: the loads as shares of the bottom. This array is changed.
        days: The number of days in those bins.
        hour: The number of bins in an hour.
    """
    # A few outages, however long, must not make silence an ordinary dip. So silent bins are left out, unless the
    # series goes silent at least once in two days.
    silent = shares <= SILENT
    goes_silent = silent[1:] & ~silent[:-1]
    rarely_silent = np.count_nonzero(goes_silent, axis=0) < days / 2
    shares[silent & rarely_silent] = np.nan
    sudden_shares = shares / _mean_before(shares, hour)
    return _median_daily_minimum(shares, days), _median_daily_minimum(sudden_shares, days)


def _in_long_runs(marked: Bools, bins: int) -> Bools:
    """Which cells of bins x series lie in a run of at least so many marked bins.

    >>> _in_long_runs(np.array([[1], [0], [1], [1], [0]], dtype=bool), 2).ravel().tolist()
    [False, False, True, True, False]
    """
    padded = np.pad(marked, [(bins - 1, bins - 1), (0, 0)])
    # A cell lies in a long run if any of the windows that hold it is marked throughout.
    marked_windows = sliding_window_view(padded, bins, axis=0).all(axis=2)
    return np.asarray(sliding_window_view(marked_windows, bins, axis=0).any(axis=2))


def _always_reached(loads: Floats, times: Floats) -> Floats:
    """Slots of the week x series: the load reached in that half hour of every week, or of every day.

    It takes two weeks or three days, so that one flood cannot hide the next. With fewer, the answer is NaN.
    """
    # Take the peak of each half hour, and then the lowest of those peaks over the weeks, and over the days.
    half_hours = times // SLOT_SECONDS
    starts = np.flatnonzero(np.diff(half_hours, prepend=np.nan))
    peaks = pd.DataFrame(np.fmax.reduceat(loads, starts, axis=0), copy=False)
    slots = slot_of_week(times[starts])
    weekly = peaks.groupby(slots).min(min_count=2).reindex(range(SLOTS_PER_WEEK))
    daily = peaks.groupby(slots % SLOTS_PER_DAY).min(min_count=CYCLE_DAYS).reindex(range(SLOTS_PER_DAY))
    return np.fmax(weekly.to_numpy(), np.tile(daily.to_numpy(), (7, 1)))


def _shares(loads: Floats, bottom: Floats) -> Floats:
    """Loads as shares of `bottom`, and no less than `SILENT`. They are NaN where a series is usually idle."""
    shares = np.divide(loads, bottom, out=np.full(bottom.shape, np.nan, np.float32), where=bottom > 0)
    return np.maximum(shares, SILENT, out=shares)


def _mean_before(shares: Floats, bins: int) -> Floats:
    """For each cell, the mean of so many shares before it. An absent share counts as 1, and so does a larger one.

    >>> _mean_before(np.array([[0.5], [3.0], [0.1]]), 2).ravel().tolist()
    [1.0, 0.75, 0.75]
    """
    lost = 1 - np.fmin(shares, 1)
    # The sum over a moving window is the difference of two running totals.
    totals = np.cumsum(np.pad(lost, [(bins + 1, 0), (0, 0)]), axis=0)
    totals_before_cell = totals[bins:-1]
    totals_before_window = totals[: -bins - 1]
    return 1 - (totals_before_cell - totals_before_window) / bins


def _median_daily_minimum(shares: Floats, days: int) -> Floats:
    """For each series, the median of its lowest shares in each day. The bins are cut into so many days."""
    day_starts = _starts_of_equal_parts(len(shares), days)
    daily_minima = np.fmin.reduceat(shares, day_starts, axis=0)
    return pd.DataFrame(daily_minima).median().to_numpy()
