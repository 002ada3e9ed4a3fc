"""`flow-guard`: each series against its usual load at that time of the week, with limits that chaff hardly moves.

A *series* is a link, or anything else that is measured. Its *usual load* is a median for each *slot*, or half hour of
the week. Its *rise* is its load less the usual one, its *level* is the mean of its usual load, and its *spread* is the
typical size of its rises. A bin is flagged when any series rises by more than its limit.

With an alarm rate, the limit is the lowest of three tests: on the rise in Mbit/s, on the rise over the level, and on
the rise over the spread (`calibrated`). Without one, it follows the series' weekly peaks, up to a *ceiling* that all
series share (`limits_for`). docs/detectors.md has the formulas.
"""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import WEEK_SECONDS, Rate
from netanom.detectors.base import Detector
from netanom.detectors.batch import Scorer
from netanom.detectors.batch.per_link import statistics_per_target
from netanom.detectors.links.scorers import LimitScorer
from netanom.detectors.multi_test import thresholds_in_turn
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing

SLOT_SECONDS = 1800
"""The usual load has one value for each half hour. That keeps the sharp edges of office hours and nightly backups."""
SLOTS_PER_DAY = 48
SLOTS_PER_WEEK = 7 * SLOTS_PER_DAY

SEVERAL_WEEKS = 1.5 * WEEK_SECONDS
"""From this length of training on, half of a second week is there, and the weeks can be compared."""

ALARM_SHARES = (0.8, 0.1, 0.1)
"""The shares of an alarm rate that go to the tests against 1 Mbit/s, the level and the spread, in this order.

Chaff cannot move the first test's scale, so that test bounds a long campaign, and more tightly the larger its share.
"""
FLOOR_SHARE = 0.02
"""This share of the mean level of all series is added to each level and spread, so that idle series do not alarm.

It and the three shares come from a coordinate search on Abilene's weeks 11 to 17 and five weeks of GEANT, for the
lowest unnoticed rate after one, three and six poisoned weeks. docs/detectors.md says how the order was chosen.
"""

PEAK_FACTOR = 2.0
"""Without an alarm rate, a series may rise by this multiple of its usual weekly peak."""
LEVEL_FACTOR = 0.4
"""Without an alarm rate, any series may rise by this share of its level.

Both factors were chosen for a few alarms a day on Abilene's weeks 11 to 15, on a simulated office, and on half of
the labelled series that docs/detect.md describes.
"""

MIN_LIMIT = 1e-6
"""One bit a second, in Mbit/s. It keeps the scores finite where all series are idle."""


class Statistics(NamedTuple):
    """What is learnt of each series, from that series alone. All are in Mbit/s, and NaN for a series without values."""

    profile: Floats
    """Slots of the week x series: the usual load."""
    spread: Floats
    """The lower median, over the weeks, of the root mean square of the rise over the usual load."""
    peak: Floats
    """The lower median, over the weeks, of the largest rise."""

    @property
    def mean_square(self) -> Floats:
        """The mean square of each series' load. Divided by the mean, it gives the load averaged by traffic volume."""
        return np.square(self.profile).mean(axis=0) + np.square(self.spread)


@dataclass(kw_only=True)
class FlowGuard:
    """Flags a bin when any series has risen over its usual load by more than its limit.

    Attributes:
        limits_: For each series, the rise in Mbit/s at which it alarms.
        largest_limit_: The ceiling of the detector's own limits, in Mbit/s.
        threshold_: Always 1, since a score is a rise divided by its limit.

    >>> times = 300.0 * np.arange(3 * 2016)
    >>> loads = np.random.default_rng(0).normal([100, 900], [2, 20], (len(times), 2))
    >>> detector = FlowGuard().fit(loads[:4032], None, times[:4032])
    >>> loads[5000:5003, 0] += 80
    >>> np.flatnonzero(detector.score(loads, times) > detector.threshold_).tolist()
    [5000, 5001, 5002]
    """

    min_size: Rate | None = None
    """One limit for all series: the smallest rise that alarms. By default each series has its own."""

    retraining: ClassVar[dict[str, Any]] = {"window": "42d"}

    def fit(self, loads: Floats, routing: Routing | None = None, times: Floats | None = None) -> Self:
        """Learn each series' usual load and its limit.

        Args:
            loads: Bins x series in Mbit/s. Any cell may be NaN.
            routing: Not used.
            times: Each bin's start in seconds. Without them, the usual load is the same at all times.
        """
        return self._set_statistics(learn_statistics(loads, times))

    def score(self, loads: Floats, times: Floats | None = None) -> Floats:
        """For each bin, the largest rise of a series as a multiple of its limit. Series without a value are skipped."""
        return np.fmax.reduce(self.excess(loads, times) / self.limits_, axis=1)

    def usual(self, times: Floats | None) -> Floats:
        """The usual loads at these times, as bins x series in Mbit/s. Without times, each series' level."""
        if times is None:
            return self.level_
        return self.statistics_.profile[slot_of_week(times)]

    def excess(self, loads: Floats, times: Floats | None) -> Floats:
        """The rise of each series over its usual load, as bins x series in Mbit/s."""
        return loads - self.usual(times)

    def calibrated(self, loads: Floats, alarm_rate: float, times: Floats | None = None) -> Self:
        """A copy whose three tests together flag a given share of some clean bins.

        Args:
            loads: The clean bins x series, in Mbit/s. Any cell may be NaN.
            alarm_rate: The share of the bins to flag.
            times: Each bin's start in seconds.
        """
        if self.min_size is not None:
            return self
        scales = [np.ones_like(self.level_), self.level_ + self.floor_, self.statistics_.spread + self.floor_]
        rises = self.excess(loads, times)
        scores = np.column_stack([np.fmax.reduce(rises / scale, axis=1) for scale in scales])
        thresholds = thresholds_in_turn(scores, ALARM_SHARES, alarm_rate)

        # A series passes all three tests exactly when it stays under the lowest of their limits.
        limits = np.min(thresholds[:, None] * scales, axis=0)
        model = copy.copy(self)
        model.limits_ = np.maximum(limits, MIN_LIMIT)
        return model

    def limits_for(self, peaks: Floats) -> Floats:
        """The detector's own limits, were these the series' usual largest rises. Both are in Mbit/s."""
        limits = np.maximum(PEAK_FACTOR * peaks, LEVEL_FACTOR * (self.level_ + self.floor_))
        return np.minimum(limits, self.largest_limit_)

    def _set_statistics(self, statistics: Statistics) -> Self:
        """Keep the statistics, and derive the limits that hold while no alarm rate is given."""
        self.statistics_ = statistics
        self.level_ = statistics.profile.mean(axis=0)
        self.floor_ = max(FLOOR_SHARE * np.nanmean(self.level_), MIN_LIMIT)
        self.threshold_ = 1.0
        if self.min_size is not None:
            self.largest_limit_ = self.min_size
            self.limits_ = np.full(len(self.level_), self.min_size)
            return self

        # The ceiling is a mean load in which each load counts by its traffic, so idle series do not lower it.
        # With the spread in it, that is the height of the bursts on a series that carries little else.
        typical_load = np.nansum(statistics.mean_square) / max(np.nansum(self.level_), MIN_LIMIT)
        self.largest_limit_ = max(float(typical_load), MIN_LIMIT)
        self.limits_ = self.limits_for(statistics.peak)
        return self

    # The rest only makes simulations quicker; see `netanom.detectors.batch`.

    values_per_link: ClassVar[int] = SLOTS_PER_WEEK
    """The size of a fitted model, which limits how many targets a task takes."""

    def fit_many(self, batch: TargetBatch) -> list[Detector]:
        """A fitted copy for each target of a batch."""
        learned = statistics_per_target(learn_statistics, batch)
        return [copy.copy(self)._set_statistics(statistics) for statistics in learned]

    def scorer(self, models: Sequence[Self], batch: TargetBatch) -> Scorer:
        """Scores each target of a batch with its own model."""
        return LimitScorer(models, batch, [model.limits_ for model in models])


def learn_statistics(loads: Floats, times: Floats | None) -> Statistics:
    """Summarise bins x series in Mbit/s, of which any cell may be NaN. `times` is each bin's start in seconds."""
    if np.isnan(loads).all():
        raise InputError("flow-guard has no values to learn from.")
    if times is None:
        times = np.zeros(len(loads))
    slots = slot_of_week(times)
    profile = weekly_profile(loads, slots)

    rises = pd.DataFrame(loads - profile[slots], copy=False)
    age = np.max(times) - times
    if np.max(age) >= SEVERAL_WEEKS:
        weeks = age // WEEK_SECONDS
        spreads, peaks = _spreads_and_peaks(rises, weeks)
        return Statistics(profile, _lower_median(spreads), _lower_median(peaks))
    # A median over one week would learn any flood in it, so seven equal parts stand in for the weeks.
    sevenths = 7 * np.arange(len(times)) // len(times)
    spreads, peaks = _spreads_and_peaks(rises, sevenths)
    return Statistics(profile, _lower_median(spreads), _largest_apart_from_highest(peaks))


def weekly_profile(loads: Floats, slots: Ints) -> Floats:
    """The usual load in each slot of the week, as slots x series, from bins x series and each bin's slot."""
    by_slot = pd.DataFrame(loads, dtype=float, copy=False).groupby(slots)
    medians = by_slot.median().reindex(range(SLOTS_PER_WEEK))
    if medians.isna().any(axis=None):
        # A slot without values takes that time of the other days or, failing that, the nearest slot before it.
        other_days = medians.groupby(medians.index % SLOTS_PER_DAY).transform("median")
        medians = medians.fillna(other_days).ffill().bfill()

    # The median of three days in a row keeps a weekend, whichever days it falls on, and drops what one day did alone.
    today = medians.to_numpy()
    yesterday = np.roll(today, SLOTS_PER_DAY, axis=0)
    tomorrow = np.roll(today, -SLOTS_PER_DAY, axis=0)
    median_of_three = np.clip(today, np.minimum(yesterday, tomorrow), np.maximum(yesterday, tomorrow))
    return np.ascontiguousarray(median_of_three)


def slot_of_week(times: Floats) -> Ints:
    """For each time in seconds, the half hour of the week that it falls in."""
    return (np.asarray(times) // SLOT_SECONDS).astype(int) % SLOTS_PER_WEEK


def _spreads_and_peaks(rises: pd.DataFrame, periods: Ints) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The root mean square and the maximum of the rises, each as periods x series. `periods` is each bin's period."""
    by_period = rises.groupby(periods)
    spreads = np.sqrt((rises**2).groupby(periods).mean())
    # A period of which a series has only a small part would understate its bursts.
    counts = by_period.count()
    covered = counts >= counts.max() / 2
    return spreads.where(covered), by_period.max().where(covered)


def _lower_median(by_period: pd.DataFrame) -> Floats:
    """Each series' middle value, or the lower of two. To raise it at will, chaff must be in over half the periods."""
    return by_period.quantile(0.5, interpolation="lower").to_numpy()


def _largest_apart_from_highest(peaks: pd.DataFrame) -> Floats:
    """Each series' largest peak, leaving out the period with the highest and the two that a flood in it may reach."""
    highest_periods = peaks.fillna(-np.inf).to_numpy().argmax(axis=0)
    periods = np.arange(len(peaks))[:, None]
    is_apart = np.abs(periods - highest_periods) > 1
    largest = peaks.where(is_apart).max()
    # A series with no values in the other periods takes its lowest peak.
    return largest.fillna(peaks.min()).to_numpy()
