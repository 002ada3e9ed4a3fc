"""Closed forms for the detectors whose score is the largest of `excess(loads, times) / scales_` over the links."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.detectors.batch import OnlineScorer, Scorer, Trials


class LinkScorer(Scorer):
    """For an excess that rises by exactly what is added to the link."""

    def largest_unflagged(self, wanted: Floats, background: Floats | None = None) -> Floats:
        room = _room(self, np.flatnonzero(wanted.any(axis=1)), background)
        return np.where(room >= 0, np.minimum(room, wanted), np.nan)


class SmoothingScorer(OnlineScorer):
    """The forecast is linear and has the same gains on every link, so a flood's effect on it is one number a bin."""

    flags_only_rises = True

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        if len(profile) > 1:
            return super().peaks(profile, background)
        peaks = np.full(self.batch.chaff.shape, np.nan)
        for target, excess, scales in _excesses(self, np.arange(len(peaks)), background):
            peaks[target, self.batch.present] = ((excess + profile * self.batch.paths[0, target]) / scales).max(axis=1)
        return peaks

    def trials(self, targets: Ints, starts: Ints, background: Floats | None = None) -> Trials:
        return _SmoothingTrials(self, targets, starts, background)


class _SmoothingTrials(Trials):
    """Each trial keeps the level, trend and season that its own traffic has added to the forecast."""

    def __init__(self, scorer: Scorer, targets: Ints, starts: Ints, background: Floats | None) -> None:
        super().__init__(scorer, targets, starts, background)
        models: Any = scorer.models
        self._room, self._each = _room(scorer, np.unique(targets), background), np.arange(len(targets))
        # One bin more stands for all those past the end of the batch.
        self._slots, self._present = np.r_[models[0].slots(scorer.batch.times), 0], np.r_[scorer.batch.present, False]
        self._gains = np.array([model.gains_ for model in models])[targets].T
        self._level, self._trend = np.zeros((2, len(targets)))
        self._season = np.zeros((len(targets), len(models[0].season_)))

    def largest_unflagged(self, trials: Ints, wanted: Floats) -> Floats:
        bins = self.bins[trials]
        forecast = self._level[trials] + self._trend[trials] + self._season[trials, self._slots[bins]]
        rates = self._room[self.targets[trials], bins] + forecast
        return np.where(rates >= 0, np.minimum(rates, wanted), np.nan)

    def send(self, rates: Floats) -> None:
        bins = np.minimum(self.bins, len(self._present) - 1)
        present, slots = self._present[bins], (self._each, self._slots[bins])
        steps = self._gains * (present * (rates - self._level - self._trend - self._season[slots]))
        self._level += present * self._trend + steps[0]
        self._trend += steps[1]
        self._season[slots] += steps[2]
        self.bins += 1


def _excesses(scorer: Scorer, targets: Ints, background: Floats | None) -> Iterator[tuple[int, Floats, Floats]]:
    """Each of these targets with its links' excess in the present bins (bins x links), and their scales."""
    batch, series, last = scorer.batch, scorer.per_bin(background), None
    bins = slice(None) if batch.present.all() else batch.present
    for target in targets.tolist():
        model: Any = scorer.models[target]
        if (key := (id(model), series[target].any() and target + 1)) != last:
            loads = batch.loads_with(target, series[target]) if key[1] else batch.loads
            excess, last = model.excess(loads[bins], batch.times[bins]), key
        yield target, excess, model.scales_


def _room(scorer: Scorer, targets: Ints, background: Floats | None) -> Floats:
    """Targets x bins: the rate at which a link of the path reaches the threshold; NaN where another is over it."""
    room = np.full(scorer.batch.chaff.shape, np.nan)
    for target, excess, scales in _excesses(scorer, targets, background):
        direction, threshold = scorer.batch.paths[0, target], scorer.thresholds[target]
        path = np.flatnonzero(direction)
        own = ((threshold * scales[path, None] - excess.T[path]) / direction[path, None]).min(axis=0, initial=np.inf)
        over = np.flatnonzero(
            excess > np.where(direction > 0, np.inf, threshold * scales + 1e-12 * abs(threshold) * scales)
        )
        own[over // len(scales)] = np.nan
        room[target, scorer.batch.present] = own
    return room
