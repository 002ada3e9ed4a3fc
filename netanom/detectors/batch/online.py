"""Scores under added traffic, for detectors that go on learning. Every attack is tried on a copy."""

from collections.abc import Sequence

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.detectors.base import Detector, call_with_times, copy_detector
from netanom.detectors.batch.scorer import Scorer, Trials, score_present


class OnlineScorer(Scorer):
    """`models` are as they stand before the first bin of the batch, and are never changed."""

    def scores(self, added: Floats | None = None) -> Floats:
        return self.advance(added)[0]

    def advance(self, added: Floats | None = None) -> tuple[Floats, Sequence[Detector]]:
        scores = np.empty(self.batch.chaff.shape)
        models: list[Detector] = []
        untouched: dict[int, int] = {}
        for target, series in enumerate(self.per_bin(added)):
            twin = target if series.any() else untouched.setdefault(id(self.models[target]), target)
            if twin == target:
                models.append(copy_detector(self.models[target]))
                scores[target] = score_present(models[-1], self.batch.loads_with(target, series), self.batch.times)
            else:
                models.append(models[twin])
                scores[target] = scores[twin]
        return scores, models

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        return self.overlapping_peaks(profile, background, range(self.batch.bins - len(profile) + 1))

    def overlapping_peaks(self, profile: Floats, background: Floats | None, starts: range) -> Floats:
        """`peaks` for floods that may begin before the batch or end after it, over their bins inside it."""
        batch, peaks = self.batch, np.full((len(self.batch), len(starts)), np.nan)
        for target, series in enumerate(self.per_bin(background)):
            loads, model = batch.loads_with(target, series), copy_detector(self.models[target])
            direction = batch.paths[batch.path_of_bin, target]
            for place, start in enumerate(starts):
                bins = slice(max(start, 0), min(start + len(profile), batch.bins))
                flooded = loads[bins] + profile[bins.start - start : bins.stop - start, None] * direction[bins]
                peaks[target, place] = np.fmax.reduce(score_present(copy_detector(model), flooded, batch.times[bins]))
                if start >= 0 and batch.present[start]:
                    call_with_times(model.score, loads[start : start + 1], times=batch.times[start : start + 1])
        return peaks

    def trials(self, targets: Ints, starts: Ints, background: Floats | None = None) -> Trials:
        return _OnlineTrials(self, targets, starts, background)


class _OnlineTrials(Trials):
    def __init__(self, scorer: Scorer, targets: Ints, starts: Ints, background: Floats | None) -> None:
        super().__init__(scorer, targets, starts, background)
        batch = scorer.batch
        self._models: list[Detector] = []
        for target in np.unique(targets).tolist():
            loads, model = batch.loads_with(target, self.background[target]), copy_detector(scorer.models[target])
            own, copies, now = starts[targets == target].tolist(), {}, 0
            for start in sorted(set(own)):
                score_present(model, loads[now:start], batch.times[now:start])
                copies[start], now = copy_detector(model), start
            self._models += [copy_detector(copies[start]) for start in own]

    def scores(self, trials: Ints, rates: Floats) -> Floats:
        return self._score([copy_detector(self._models[trial]) for trial in trials.tolist()], trials, rates)

    def send(self, rates: Floats) -> None:
        batch = self.scorer.batch
        trials = np.flatnonzero(self.bins < batch.bins)
        trials = trials[batch.present[self.bins[trials]]]
        self._score([self._models[trial] for trial in trials.tolist()], trials, rates[trials])
        super().send(rates)

    def _score(self, models: list[Detector], trials: Ints, rates: Floats) -> Floats:
        batch, bins, targets = self.scorer.batch, self.bins[trials], self.targets[trials]
        added, times = self.background[targets, bins] + rates, batch.times[bins]
        loads = batch.loads[bins] + added[:, None] * batch.paths[batch.path_of_bin[bins], targets]
        for target in batch.uneven:
            own = targets == target
            loads[own] = batch.loads_with(target, added[own], bins[own])
        rows = zip(models, loads[:, None], times[:, None], strict=True)
        return np.array([call_with_times(model.score, row, times=time)[0] for model, row, time in rows], dtype=float)
