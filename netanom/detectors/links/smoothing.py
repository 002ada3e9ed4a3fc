"""`ewma` and `holt-winters`: a running forecast of each link by exponential smoothing, and a band around it.

A link's forecast is the sum of its *level*, its *trend* per bin, and its *season*: the daily cycle's value at that
*slot*, or bin of the day. With the three `Gains`, each bin updates them as in additive Holt-Winters:

    error = load - (level + trend + season[slot])
    level += trend + gains.level * error
    trend += gains.trend * error
    season[slot] += gains.season * error

The exponentially weighted moving average (EWMA) is the case with a level alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy, deepcopy
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats, Ints
from netanom.core.units import DAY_SECONDS, Duration
from netanom.detectors.base import Detector
from netanom.detectors.batch import Scorer
from netanom.detectors.batch.per_link import statistics_per_target
from netanom.detectors.links.daily_profile import DailyBaseline
from netanom.detectors.links.scorers import SmoothingScorer
from netanom.detectors.scales import Confidence, above_zero
from netanom.detectors.target_batch import DEFAULT_BIN_SECONDS, TargetBatch
from netanom.network.routing import Routing


class Gains(NamedTuple):
    """The shares of a forecast error that go to each part of the forecast."""

    level: float
    trend: float
    season: float


class Training(NamedTuple):
    """The forecast after the training bins, and its errors in them. The last axis of each array is the links."""

    level: Floats
    trend: Floats
    season: Floats
    usual_error: Floats
    errors: Floats
    """Bins x links, from which the threshold is set."""


@dataclass(kw_only=True)
class Smoothing(ABC):
    """Scores a bin by the largest excess of a link over its forecast, in units of that link's usual error.

    The forecast learns from every bin that is scored. The usual error changes only in `fit`: a running one would let a
    flood widen its own band. Without `times`, bins are taken to last five minutes and to follow each other.
    """

    half_life: Annotated[Duration, Field(gt=0)] = DAY_SECONDS
    """The age at which a bin's weight in the level has halved. A short one soon takes a flood for normal."""

    confidence: Confidence = 0.995
    """The threshold is this quantile of the training scores."""

    online: ClassVar[bool] = True

    def fit(self, loads: Floats, routing: Routing, times: Floats | None = None) -> Self:
        """Run the forecast over the training bins, and learn its usual error there.

        Args:
            loads: Bins x links in Mbit/s.
            routing: Not used.
            times: Each bin's start in seconds.
        """
        if times is None:
            times = DEFAULT_BIN_SECONDS * np.arange(len(loads))
        return self._set_forecast(self._learn(loads, times), times)

    def score(self, loads: Floats, times: Floats | None = None) -> Floats:
        if times is None:
            times = self.next_time_ + self.bin_seconds_ * np.arange(len(loads))
        return (self._advance(loads, times) / self.scales_).max(axis=1)

    def excess(self, loads: Floats, times: Floats) -> Floats:
        """The forecast errors that these bins would give, as bins x links in Mbit/s. Nothing is learnt."""
        return deepcopy(self)._advance(loads, times)

    def slots(self, times: Floats) -> Ints:
        """For each time in seconds, its row of `season_`."""
        slots_per_day = len(self.season_)
        slots_elapsed = np.floor(times * slots_per_day / DAY_SECONDS).astype(np.int64)
        return slots_elapsed % slots_per_day

    def _learn(self, loads: Floats, times: Floats) -> Training:
        """Run a fresh forecast over the training bins. This detector is not changed."""
        model = copy(self)
        model._set_timing(times)
        model.level_ = loads.mean(axis=0, dtype=float)
        model.trend_ = np.zeros(loads.shape[1])
        model.season_ = model._first_season(loads, times)
        # Stored link by link, the errors are quicker to replace for a few links, and to compare across all.
        errors = np.asfortranarray(model._advance(loads, times))
        return Training(model.level_, model.trend_, model.season_, self._usual_error(errors), errors)

    def _set_timing(self, times: Floats) -> None:
        """From the training times, set the length of a bin, the gains for that length, and the next bin's time."""
        steps = np.diff(times)
        self.bin_seconds_ = float(steps.min(initial=DAY_SECONDS, where=steps > 0))
        self.gains_ = self._gains(level_gain=1 - 0.5 ** (self.bin_seconds_ / self.half_life))
        self.next_time_ = times[-1] + self.bin_seconds_

    def _set_forecast(self, training: Training, times: Floats) -> Self:
        self._set_timing(times)
        self.level_ = training.level
        self.trend_ = training.trend
        self.season_ = training.season
        self.scales_ = above_zero(training.usual_error)
        training_scores = (training.errors / self.scales_).max(axis=1)
        self.threshold_ = float(np.quantile(training_scores, self.confidence))
        return self

    def _advance(self, loads: Floats, times: Floats) -> Floats:
        """Learn from these bins, and return their forecast errors."""
        from netanom.detectors.links.kernels import smooth

        if len(times):
            self.next_time_ = times[-1] + self.bin_seconds_
        # numba compiles again for each other layout of an array, and for a read-only one.
        loads = np.require(loads, dtype=float, requirements=["C_CONTIGUOUS", "WRITEABLE"])
        errors = np.empty(loads.shape)
        gains = (self.gains_.level, self.gains_.trend, self.gains_.season)
        smooth(loads, self.slots(times), gains, self.level_, self.trend_, self.season_, errors)
        return errors

    @abstractmethod
    def _gains(self, level_gain: float) -> Gains:
        """All three gains, from that of the level."""

    @abstractmethod
    def _first_season(self, loads: Floats, times: Floats) -> Floats:
        """Slots of the day x links: the cycle around the level, before any bin."""

    @abstractmethod
    def _usual_error(self, errors: Floats) -> Floats:
        """Each link's usual forecast error, from those of bins x links."""

    # The rest only makes simulations quicker; see `netanom.detectors.batch`.

    fits_afresh: ClassVar[bool] = True
    """`fit` keeps nothing of the running forecast."""

    def fit_many(self, batch: TargetBatch) -> list[Detector]:
        models: list[Detector] = []
        for kept, training in zip(batch.kept, statistics_per_target(self._learn, batch), strict=True):
            models.append(copy(self)._set_forecast(training, batch.times[kept]))
        return models

    def scorer(self, models: Sequence[Self], batch: TargetBatch) -> Scorer:
        return SmoothingScorer(models, batch, [model.scales_ for model in models])


@dataclass(kw_only=True)
class EWMA(Smoothing):
    """Scores a bin by the largest excess of a link over its moving average, in standard deviations of that excess.

    >>> loads = np.random.default_rng(0).normal(100, 1, (2000, 3))
    >>> detector = EWMA(half_life="1h").fit(loads, None)
    >>> detector.score(np.full((25, 3), 140.0))[::12].round(-1).tolist()
    [40.0, 20.0, 10.0]
    """

    def _gains(self, level_gain: float) -> Gains:
        return Gains(level=level_gain, trend=0.0, season=0.0)

    def _first_season(self, loads: Floats, times: Floats) -> Floats:
        return np.zeros((1, loads.shape[1]))

    def _usual_error(self, errors: Floats) -> Floats:
        return np.sqrt(np.square(errors).mean(axis=0))


@dataclass(kw_only=True)
class HoltWinters(Smoothing):
    """Scores a bin by the largest excess of a link over its additive Holt-Winters forecast, in mean absolute errors.

    The cycle has a value for each bin of the day, and starts from the window's medians by time of day.
    """

    beta: Annotated[float, Field(ge=0, le=1)] = 0.0003
    """The weight of the level's latest step in the trend."""

    gamma: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The weight of the latest day in the daily cycle."""

    def _gains(self, level_gain: float) -> Gains:
        return Gains(level=level_gain, trend=level_gain * self.beta, season=(1 - level_gain) * self.gamma)

    def _first_season(self, loads: Floats, times: Floats) -> Floats:
        slots = round(DAY_SECONDS / self.bin_seconds_)
        slot_starts = np.arange(slots) * (DAY_SECONDS / slots)
        cycle = DailyBaseline.learn(loads, times).at(slot_starts)
        return cycle - cycle.mean(axis=0)

    def _usual_error(self, errors: Floats) -> Floats:
        return np.abs(errors).mean(axis=0)
