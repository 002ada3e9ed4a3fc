"""Closed forms for the detectors that hold each link to a limit.

A *closed form* is a formula that replaces the general search of `batch/scorer.py`, which describes the methods here.
It only makes simulations quicker.

Such a detector has a method `excess(loads, times)`, which gives each load less its baseline as bins x links, and a
scale for each link. Its score is the largest excess divided by its scale. So a link's limit is the threshold times its
scale. The largest unflagged rate is then the target's *headroom*: the rate at which any link on its path first reaches
its limit.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.detectors.base import Detector
from netanom.detectors.batch import OnlineScorer, Scorer, Trials
from netanom.detectors.target_batch import TargetBatch


class LimitScorer(Scorer):
    """For an excess that rises by exactly what is added to the link.

    Args:
        models: A fitted detector for each target.
        batch: The bins to score.
        scales: For each target, its model's scale of each link.
    """

    def __init__(self, models: Sequence[Detector], batch: TargetBatch, scales: Sequence[Floats]) -> None:
        super().__init__(models, batch)
        self.scales = scales

    def largest_unflagged(self, wanted: Floats, background: Floats | None = None) -> Floats:
        headroom = self.headroom(np.flatnonzero(wanted.any(axis=1)), background)
        return np.where(headroom >= 0, np.minimum(headroom, wanted), np.nan)

    def headroom(self, targets: Ints, background: Floats | None) -> Floats:
        """The rate at which the first link of a target's path reaches its limit.

        Returns:
            Targets x bins, of which the rows of `targets` are filled. It is NaN where the bin is missing, or a link
            off the path is over its limit.
        """
        headroom = np.full(self.batch.chaff.shape, np.nan)
        for target, excess in self.excesses(targets, background):
            limits = self.thresholds[target] * self.scales[target]
            direction = self.batch.directions[target]
            path = np.flatnonzero(direction)
            room_by_link = limits[path, None] - excess.T[path]
            rates = (room_by_link / direction[path, None]).min(axis=0, initial=np.inf)
            # A threshold is often the score of one bin, which rounding must not flag here.
            limits_elsewhere = np.where(direction > 0, np.inf, limits + 1e-12 * np.abs(limits))
            flagged_elsewhere = (excess > limits_elsewhere).any(axis=1)
            rates[flagged_elsewhere] = np.nan
            headroom[target, self.batch.present] = rates
        return headroom

    def excesses(self, targets: Ints, background: Floats | None) -> Iterator[tuple[int, Floats]]:
        """Each of these targets, with its links' excess under the background, as present bins x links."""
        present = np.flatnonzero(self.batch.present)
        times = self.batch.times[present]
        rates = self.per_bin(background)
        representatives = self.representatives(rates)
        computed_for = None
        for target in targets.tolist():
            if representatives[target] != computed_for:
                model: Any = self.models[target]
                loads = self.batch.loads_with(target, rates[target, present], present)
                excess = model.excess(loads, times)
                computed_for = representatives[target]
            yield target, excess


class SmoothingScorer(LimitScorer, OnlineScorer):
    """For `ewma` and `holt-winters`, whose forecast follows the flood.

    The forecast is linear and has the same gains on every link, so a flood's effect on it is one number a bin.
    """

    flags_only_rises = True

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        if len(profile) > 1:
            return super().peaks(profile, background)
        # A spike is over before the forecast can follow it.
        peaks = np.full(self.batch.chaff.shape, np.nan)
        for target, excess in self.excesses(np.arange(len(peaks)), background):
            spiked = excess + profile * self.batch.directions[target]
            peaks[target, self.batch.present] = (spiked / self.scales[target]).max(axis=1)
        return peaks

    def trials(self, targets: Ints, starts: Ints, background: Floats | None = None) -> Trials:
        return _SmoothingTrials(self, targets, starts, background)


class _SmoothingTrials(Trials):
    """Each trial keeps the level, trend and season that its own traffic has added to the forecast."""

    def __init__(self, scorer: SmoothingScorer, targets: Ints, starts: Ints, background: Floats | None) -> None:
        super().__init__(scorer, targets, starts, background)
        models: Any = scorer.models
        self._headroom = scorer.headroom(np.unique(targets), background)
        # One missing bin is appended, and stands for all those past the end of the batch.
        self._slots = np.append(models[0].slots(scorer.batch.times), 0)
        self._present = np.append(scorer.batch.present, False)
        gains = np.array([model.gains_ for model in models])[targets]
        self._level_gain, self._trend_gain, self._season_gain = gains.T
        self._level = np.zeros(len(targets))
        self._trend = np.zeros(len(targets))
        self._season = np.zeros((len(targets), len(models[0].season_)))
        self._all_trials = np.arange(len(targets))

    def largest_unflagged(self, trials: Ints, wanted: Floats) -> Floats:
        bins = self.bins[trials]
        # What a trial has sent has raised the forecast, and it may send that much beyond the headroom.
        forecast = self._level[trials] + self._trend[trials] + self._season[trials, self._slots[bins]]
        rates = self._headroom[self.targets[trials], bins] + forecast
        return np.where(rates >= 0, np.minimum(rates, wanted), np.nan)

    def send(self, rates: Floats) -> None:
        bins = np.minimum(self.bins, len(self._present) - 1)
        present = self._present[bins]
        cells = (self._all_trials, self._slots[bins])
        # The update of `smoothing.py`, on the trial's own traffic alone. A missing bin changes nothing.
        errors = present * (rates - self._level - self._trend - self._season[cells])
        self._level += present * self._trend + self._level_gain * errors
        self._trend += self._trend_gain * errors
        self._season[cells] += self._season_gain * errors
        self.bins += 1
