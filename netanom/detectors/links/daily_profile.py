"""`daily-profile`: each link against its usual load at that time of day."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic.dataclasses import dataclass

from netanom.core.arrays import Floats
from netanom.core.units import HOUR_SECONDS
from netanom.detectors.base import Detector
from netanom.detectors.batch import Scorer
from netanom.detectors.batch.per_link import statistics_per_target
from netanom.detectors.links.scorers import LimitScorer
from netanom.detectors.scales import Confidence
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing

HOURS = 24


class DailyBaseline(NamedTuple):
    """For each full hour, each link's median over the three hours around it; in between, a straight line.

    >>> times = np.arange(0, 2 * 86400, 300.0)
    >>> loads = np.where(times % 86400 < 43200, 10.0, 50.0)[:, None]
    >>> DailyBaseline.learn(loads, times).at(np.array([6, 18]) * 3600.0).ravel().tolist()
    [10.0, 50.0]
    """

    hourly: Floats
    """24 x links, in Mbit/s."""

    @classmethod
    def learn(cls, loads: Floats, times: Floats | None) -> "DailyBaseline":
        """From bins x links, none missing, and each bin's start in seconds. Without times the baseline is flat."""
        if times is None:
            return cls(np.tile(np.median(loads, axis=0), (HOURS, 1)))
        nearest_hour = np.floor(np.asarray(times) / HOUR_SECONDS + 0.5).astype(int)
        hours = np.arange(HOURS)
        # Hours x bins: whether the bin lies at that hour or the one before or after it.
        hours_after = (nearest_hour - hours[:, None]) % HOURS
        near = (hours_after <= 1) | (hours_after == HOURS - 1)
        hours_with_bins = np.flatnonzero(near.any(axis=1))
        by_link = np.ascontiguousarray(loads.T, dtype=np.float32)
        medians = np.empty((len(hours_with_bins), len(by_link)))
        for row, hour in enumerate(hours_with_bins):
            medians[row] = _row_medians(by_link.compress(near[hour], axis=1))
        if len(hours_with_bins) < HOURS:
            interpolated = [np.interp(hours, hours_with_bins, link, period=HOURS) for link in medians.T]
            medians = np.column_stack(interpolated)
        return cls(medians)

    def at(self, times: Floats | None) -> Floats:
        """The usual loads at these times, as bins x links. Without times, one row: the mean over the day."""
        if times is None:
            return self.hourly.mean(axis=0, keepdims=True)
        hours, fractions = np.divmod(np.asarray(times) / HOUR_SECONDS, 1)
        hours = hours.astype(int)
        # As a matrix product, this takes one pass over bins x links.
        bins = np.arange(len(hours))
        weights = np.zeros((len(hours), HOURS))
        weights[bins, hours % HOURS] = 1 - fractions
        weights[bins, (hours + 1) % HOURS] = fractions
        return weights @ self.hourly


def _row_medians(values: np.ndarray) -> np.ndarray:
    """Sorting rows in single precision is three times as quick as np.median, and `assess` spends its time here."""
    ordered = np.sort(values)
    middle = (ordered.shape[1] - 1) / 2
    return (ordered[:, math.floor(middle)] + ordered[:, math.ceil(middle)]) / 2


class Training(NamedTuple):
    """What `fit_many` takes from the training bins, in Mbit/s."""

    hourly: Floats
    """24 x links: the baseline."""
    excess: Floats
    """Bins x links: the loads less the baseline, from which the threshold is set."""

    @classmethod
    def learn(cls, loads: Floats, times: Floats | None) -> "Training":
        baseline = DailyBaseline.learn(loads, times)
        return cls(baseline.hourly, np.subtract(loads, baseline.at(times), order="F"))


@dataclass(kw_only=True)
class DailyProfile:
    """Scores a bin by the largest excess of a link over its median at that time of day, in Mbit/s.

    >>> times = np.arange(0, 86400, 300.0)
    >>> detector = DailyProfile().fit(np.where(times < 43200, 10.0, 50.0)[:, None], None, times)
    >>> detector.score(np.array([[50.0], [50.0]]), np.array([6, 18]) * 3600.0).tolist()
    [40.0, 0.0]
    """

    confidence: Confidence = 0.995
    """The threshold is this quantile of the training scores."""

    def fit(self, loads: Floats, routing: Routing, times: Floats | None = None) -> Self:
        """Learn the baseline and the threshold.

        Args:
            loads: Bins x links in Mbit/s.
            routing: Not used.
            times: Each bin's start in seconds.
        """
        self.baseline_ = DailyBaseline.learn(loads, times)
        self.threshold_ = float(np.quantile(self.score(loads, times), self.confidence))
        return self

    def score(self, loads: Floats, times: Floats | None = None) -> Floats:
        return self.excess(loads, times).max(axis=1)

    def excess(self, loads: Floats, times: Floats | None) -> Floats:
        """The rise of each link over its baseline, as bins x links in Mbit/s."""
        return loads - self.baseline_.at(times)

    # The rest only makes simulations quicker; see `netanom.detectors.batch`.

    def fit_many(self, batch: TargetBatch) -> list[Detector]:
        models: list[Detector] = []
        for training in statistics_per_target(Training.learn, batch):
            model = copy.copy(self)
            model.baseline_ = DailyBaseline(training.hourly)
            model.threshold_ = float(np.quantile(training.excess.max(axis=1), self.confidence))
            models.append(model)
        return models

    def scorer(self, models: Sequence[Self], batch: TargetBatch) -> Scorer:
        unit_scales = np.ones(batch.loads.shape[1])
        return LimitScorer(models, batch, [unit_scales] * len(models))
