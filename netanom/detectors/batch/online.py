"""Scores under added traffic, for detectors that go on learning. Every attack is tried on a copy of the model.

`Scorer` and `Trials` in `scorer.py` describe the arguments and results of the methods that are replaced here.
An *online* detector, such as `ewma`, updates its model with each bin that it scores. A flood that was only tried would
otherwise stay in the model, and change the scores of the next try.
"""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.detectors.base import Detector, call_with_times
from netanom.detectors.batch.scorer import Scorer, Trials, score_present


class OnlineScorer(Scorer):
    """A `Scorer` whose `models` are as they stand before the first bin of the batch, and are never changed."""

    def scores(self, added: Floats | None = None) -> Floats:
        scores, _ = self.advance(added)
        return scores

    def advance(self, added: Floats | None = None) -> tuple[Floats, Sequence[Detector]]:
        scores = np.empty(self.batch.chaff.shape)
        models: list[Detector] = []
        rates = self.per_bin(added)
        for target, same_as in enumerate(self.representatives(rates)):
            if same_as == target:
                model = deepcopy(self.models[target])
                scores[target] = score_present(model, self.batch.loads_with(target, rates[target]), self.batch.times)
            else:
                model = models[same_as]
                scores[target] = scores[same_as]
            models.append(model)
        return scores, models

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        starts = range(self.batch.bins - len(profile) + 1)
        return self.overlapping_peaks(profile, background, starts)

    def overlapping_peaks(self, profile: Floats, background: Floats | None, starts: range) -> Floats:
        """`peaks` for floods that may begin before the batch or end after it, over their bins inside it.

        Args:
            profile: The flood's rate in each of its bins.
            background: What is sent beside it.
            starts: The bins at which it starts, in steps of one from 0 or earlier.
        """
        batch = self.batch
        peaks = np.full((len(batch), len(starts)), np.nan)
        for target, rates in enumerate(self.per_bin(background)):
            loads = batch.loads_with(target, rates)
            directions = batch.paths[batch.path_of_bin, target]
            model = deepcopy(self.models[target])
            for column, start in enumerate(starts):
                bins = slice(max(start, 0), min(start + len(profile), batch.bins))
                flood = profile[bins.start - start : bins.stop - start]
                flooded = loads[bins] + flood[:, None] * directions[bins]
                scores = score_present(deepcopy(model), flooded, batch.times[bins])
                peaks[target, column] = np.fmax.reduce(scores)
                # The model itself moves on by one bin, without the flood.
                if start >= 0 and batch.present[start]:
                    call_with_times(model.score, loads[start : start + 1], times=batch.times[start : start + 1])
        return peaks

    def trials(self, targets: Ints, starts: Ints, background: Floats | None = None) -> Trials:
        return _OnlineTrials(self, targets, starts, background)


class _OnlineTrials(Trials):
    """Each trial has a model of its own, which has seen the traffic up to the trial's next bin."""

    def __init__(self, scorer: Scorer, targets: Ints, starts: Ints, background: Floats | None) -> None:
        super().__init__(scorer, targets, starts, background)
        batch = scorer.batch
        self._models: dict[int, Detector] = {}
        for target in np.unique(targets).tolist():
            loads = batch.loads_with(target, self.background[target])
            model = deepcopy(scorer.models[target])
            # Run one model through the target's bins, and copy it at the start of each trial.
            now = 0
            own_trials = np.flatnonzero(targets == target).tolist()
            for trial in sorted(own_trials, key=lambda trial: starts[trial]):
                score_present(model, loads[now : starts[trial]], batch.times[now : starts[trial]])
                now = starts[trial]
                self._models[trial] = deepcopy(model)

    def scores(self, trials: Ints, rates: Floats) -> Floats:
        copies = [deepcopy(self._models[trial]) for trial in trials.tolist()]
        return self._score_next_bins(copies, trials, rates)

    def send(self, rates: Floats) -> None:
        batch = self.scorer.batch
        unfinished = np.flatnonzero(self.bins < batch.bins)
        next_bin_is_present = batch.present[self.bins[unfinished]]
        trials = unfinished[next_bin_is_present]
        models = [self._models[trial] for trial in trials.tolist()]
        self._score_next_bins(models, trials, rates[trials])
        super().send(rates)

    def _score_next_bins(self, models: list[Detector], trials: Ints, rates: Floats) -> Floats:
        """Give each of these models the next bin of its trial, with its rate added. The models learn from it."""
        batch = self.scorer.batch
        bins = self.bins[trials]
        targets = self.targets[trials]
        added = self.background[targets, bins] + rates
        directions = batch.paths[batch.path_of_bin[bins], targets]
        loads = batch.loads[bins] + added[:, None] * directions
        for target in batch.uneven:
            on_target = targets == target
            loads[on_target] = batch.loads_with(target, added[on_target], bins[on_target])
        times = batch.times[bins]
        scores = np.empty(len(trials))
        for row, model in enumerate(models):
            scores[row] = call_with_times(model.score, loads[row : row + 1], times=times[row : row + 1])[0]
        return scores
