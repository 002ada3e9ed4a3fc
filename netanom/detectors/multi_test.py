"""Detectors that alarm when any of several tests does, and how an alarm rate is shared among those tests.

Such a detector has a method `calibrated(loads, alarm_rate, times)`, which returns a copy with new thresholds for its
tests. That copy has one score, like any other detector, so nothing else in a simulation needs to know of the tests.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np

from netanom.core.arrays import Floats, present_bins
from netanom.core.errors import InputError
from netanom.detectors.base import Detector, call_with_times, has_several_tests, memory_of
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing


class MultiTestDetector:
    """A base class for a detector with several tests.

    A subclass sets `alarm_shares`, and writes two methods, either of which may take `times`:

    - `fit(loads, routing)` sets `thresholds_`, one for each test. They hold while no alarm rate is given.
    - `score_tests(loads)` returns bins x tests, higher being worse.

    >>> class Either(MultiTestDetector):
    ...     alarm_shares = (0.5, 0.5)
    ...
    ...     def fit(self, loads, routing):
    ...         self.thresholds_ = [10, 1000]
    ...
    ...     def score_tests(self, loads):
    ...         return loads
    >>> detector = Either()
    >>> detector.fit(None, None)
    >>> detector.score(np.array([[5.0, 250.0], [5.0, 2000.0]])).tolist()
    [0.5, 2.0]
    """

    alarm_shares: ClassVar[Sequence[float]] = ()
    """The share of an alarm rate that each test gets. They add up to 1."""

    thresholds_: Floats
    threshold_ = 1.0

    def fit(self, loads: Floats, routing: Routing) -> object:
        raise InputError(f"{type(self).__name__} needs a method fit(self, loads, routing), which sets thresholds_.")

    def score_tests(self, loads: Floats) -> Floats:
        raise InputError(f"{type(self).__name__} needs a method score_tests(self, loads), which returns bins x tests.")

    def score(self, loads: Floats, times: Floats | None = None) -> Floats:
        """For each bin, the largest of its tests' scores as a multiple of their thresholds."""
        scores = self._checked_scores(loads, times)
        thresholds = np.asarray(getattr(self, "thresholds_", ()), dtype=float)
        if thresholds.shape != (scores.shape[1],) or not np.isfinite(thresholds).all():
            raise InputError(f"{type(self).__name__}.fit must set self.thresholds_ to a finite number for each test.")
        # This is scores / thresholds, in a form that also crosses 1 at a threshold of zero or less.
        units = np.where(thresholds == 0, 1, np.abs(thresholds))
        return 1 + ((scores - thresholds) / units).max(axis=1)

    def calibrated(self, loads: Floats, alarm_rate: float, times: Floats | None = None) -> Self:
        """A copy whose tests together flag a given share of some clean bins.

        Args:
            loads: The clean bins x links, in Mbit/s. A missing bin is a row of NaN.
            alarm_rate: The share of the bins to flag.
            times: Each bin's start in seconds.
        """
        if not memory_of(self):
            present = present_bins(loads)
            loads = loads[present]
            times = None if times is None else times[present]
        # An online detector learns from what it scores, so a copy does the scoring.
        scores = deepcopy(self)._checked_scores(loads, times)
        model = deepcopy(self)
        model.thresholds_ = thresholds_in_turn(scores[present_bins(loads)], self.alarm_shares, alarm_rate)
        return model

    def _checked_scores(self, loads: Floats, times: Floats | None) -> Floats:
        name = type(self).__name__
        shares = np.asarray(self.alarm_shares)
        is_list_of_numbers = shares.ndim == 1 and shares.dtype.kind in "if"
        if not is_list_of_numbers or (shares <= 0).any() or not np.isclose(shares.sum(), 1, atol=0.02):
            raise InputError(f"{name}.alarm_shares must hold a positive share for each test, and add up to 1.")
        scores = np.asarray(call_with_times(self.score_tests, loads, times=times), dtype=float)
        if scores.shape != (len(loads), len(shares)):
            raise InputError(
                f"{name}.score_tests must return bins x tests, here {len(loads)} x {len(shares)}, and it returned "
                f"the shape {scores.shape}. np.column_stack joins the tests' scores."
            )
        if np.isnan(scores[present_bins(loads)]).any():
            raise InputError(f"{name}.score_tests returned NaN for a bin that is present. Return a number.")
        return scores


def thresholds_in_turn(scores: Floats, shares: Sequence[float], alarm_rate: float) -> Floats:
    """A threshold for each test, such that each flags its share of the alarms among the bins that are left to it.

    Args:
        scores: Clean bins x tests.
        shares: Each test's share of the alarm rate.
        alarm_rate: The share of the bins that the tests flag together.

    >>> scores = np.column_stack([np.arange(10.0), [0, 1, 2, 3, 4, 5, 6, 70, 80, 90]])
    >>> thresholds_in_turn(scores, [0.5, 0.5], alarm_rate=0.4).round(2).tolist()
    [7.2, 5.25]
    """
    scores = scores[~np.isnan(scores).any(axis=1)]
    bins = len(scores)
    thresholds = np.empty(len(shares))
    cumulative_shares = np.cumsum(shares) / np.sum(shares)
    for test, share_so_far in enumerate(cumulative_shares):
        # So many bins are to be unflagged after this test and those before it. Only they go on to the next test.
        to_remain = bins * (1 - share_so_far * alarm_rate)
        thresholds[test] = np.quantile(scores[:, test], min(to_remain / len(scores), 1))
        unflagged = scores[:, test] <= thresholds[test]
        scores = scores[unflagged]
    return thresholds


def share_alarm_rate(models: Sequence[Detector], clean: TargetBatch, alarm_rate: float) -> Sequence[Detector]:
    """The models with an alarm rate shared among their tests.

    Args:
        models: A fitted detector for each target. Targets that share one go on sharing it.
        clean: The bins to set the thresholds on. Its chaff is not read.
        alarm_rate: The share of the bins that each model is to flag.

    Returns:
        The calibrated copies; `models` itself if the detector has a single test.
    """
    if not has_several_tests(models[0]) or not clean.present.any():
        return models
    distinct: dict[int, Any] = {id(model): model for model in models}
    copies = {key: model.calibrated(clean.loads, alarm_rate, clean.times) for key, model in distinct.items()}
    return [copies[id(model)] for model in models]
