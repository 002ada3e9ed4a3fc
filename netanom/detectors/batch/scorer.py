"""Scores under added traffic, for any detector whose score reads a fixed number of bins."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netanom.core.arrays import Floats, Ints, present_bins
from netanom.core.errors import InputError
from netanom.detectors.base import Detector, call_with_times, memory_of
from netanom.detectors.batch.fitting import thresholds_of
from netanom.detectors.batch.search import search_alike, search_rates
from netanom.detectors.target_batch import TargetBatch


def score_present(model: Detector, loads: Floats, times: Floats | None = None) -> Floats:
    """A score for each bin of `loads` (bins x links), NaN where the bin is missing."""
    present = present_bins(loads)
    if (count := np.count_nonzero(present)) == 0:
        return np.full(len(loads), np.nan)
    given = slice(None) if count == len(loads) or memory_of(model) else present
    shown = loads[given]
    answer = np.array(call_with_times(model.score, shown, times=None if times is None else times[given]), dtype=float)
    if answer.shape != (len(shown),) or np.count_nonzero(np.isnan(answer) & present[given]):
        raise InputError(
            f"{type(model).__name__}.score must return one number for each bin, and no NaN for a bin that is "
            "present. netanom.check_detector says more."
        )
    if count == len(loads):
        return answer
    scores = np.full(len(loads), np.nan)
    scores[present] = answer[present[given]]
    return scores


def highest_within(scores: Floats, duration: int, step: int = 1) -> Floats:
    """The highest score in every `step`-th stretch of `duration` bins, missing bins aside."""
    if duration == 1:
        return scores[:, ::step]
    if step > 1:
        return np.fmax.reduce(sliding_window_view(scores, duration, axis=1)[:, ::step], axis=2)
    covered = 1
    while covered < duration:  # Each pass doubles the bins that an entry covers.
        shift = min(covered, duration - covered)
        scores, covered = np.fmax(scores[:, :-shift], scores[:, shift:]), covered + shift
    return scores


class Scorer:
    """Each target's model on the clean loads of a batch, plus whatever is sent to that target.

    Rates are in Mbit/s and broadcast to targets x bins. A `background` is traffic that is sent whatever else is
    tried, such as chaff; None is none.
    """

    most_trials = 2**20
    """How many `trials` it can hold side by side. It is still given all of one target's."""

    flags_only_rises = False
    """Whether every rate under an unflagged one is unflagged too. A committee can then use its members' `trials`."""

    def __init__(self, models: Sequence[Detector], batch: TargetBatch) -> None:
        self.models, self.batch = models, batch
        self.thresholds = thresholds_of(models)
        self._latest: tuple[Floats | None, Floats] | None = None

    def scores(self, added: Floats | None = None) -> Floats:
        """Targets x bins, NaN in missing bins."""
        scores = np.empty(self.batch.chaff.shape)
        untouched: dict[int, Floats] = {}
        for target, series in enumerate(self.per_bin(added)):
            model, clean = self.models[target], not series.any()
            if clean and id(model) in untouched:
                scores[target] = untouched[id(model)]
                continue
            scores[target] = score_present(model, self.batch.loads_with(target, series), self.batch.times)
            if clean:
                untouched[id(model)] = scores[target]
        return scores

    def advance(self, added: Floats | None = None) -> tuple[Floats, Sequence[Detector]]:
        """The scores, and the models as these bins leave them."""
        self._latest = added, self.scores(added)
        return self._latest[1], self.models

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        """Targets x starts: the highest score while a flood of `profile` (its rate in each of its bins) lasts.

        The flood starts at each bin in turn. Copies of it that lie `memory` bins apart cannot see each other, so
        memory + duration passes try every start. Missing bins are passed over.
        """
        duration, memory, bins = len(profile), memory_of(self.models[0]), self.batch.bins
        base = 0.0 if background is None else background
        if memory == 0 and (profile == profile[0]).all():
            return highest_within(self.scores(base + profile[:1]), duration)
        period = memory + duration
        pattern = np.r_[profile, np.zeros(memory)]
        peaks = np.empty((len(self.batch), bins - duration + 1))
        for first in range(min(period, peaks.shape[1])):
            added = np.r_[np.zeros(first), np.resize(pattern, bins - first)]
            peaks[:, first::period] = highest_within(self.scores(base + added)[:, first:], duration, period)
        return peaks

    def largest_unflagged(self, wanted: Floats, background: Floats | None = None) -> Floats:
        """Targets x bins: the largest rate up to `wanted` that leaves each bin unflagged; NaN if there is none.

        This is for detectors whose score reads one bin alone. Where `wanted` is 0 the result may be anything.
        """
        batch, base, rates = self.batch, self.per_bin(background), np.zeros(wanted.shape)
        at_zero = self._scores_before(background) - self.thresholds[:, None]
        for target in np.flatnonzero(wanted.any(axis=1)).tolist():
            bins = np.flatnonzero((wanted[target] > 0) & batch.present)

            def margin(cases: Ints, tried: Floats, target: int = target, bins: Ints = bins) -> Floats:
                rows = bins[cases]
                loads = batch.loads_with(target, tried if background is None else base[target, rows] + tried, rows)
                return score_present(self.models[target], loads, batch.times[rows]) - self.thresholds[target]

            rates[target, bins] = search_alike(margin, wanted[target, bins], at_zero[target, bins])
        return rates

    def trials(self, targets: Ints, starts: Ints, background: Floats | None = None) -> "Trials":
        """Attacks that choose their rate bin by bin. The i-th is on `targets[i]`, ascending, from bin `starts[i]`."""
        return Trials(self, targets, starts, background)

    def _scores_before(self, background: Floats | None) -> Floats:
        """The scores under the background, which the monitor has usually asked for already."""
        return self._latest[1] if self._latest and self._latest[0] is background else self.scores(background)

    def per_bin(self, rates: Floats | None) -> Floats:
        """Rates as targets x bins."""
        return np.broadcast_to(0.0 if rates is None else rates, self.batch.chaff.shape)


class Trials:
    """Attacks that go forward side by side, a bin at a time, each unseen by the others.

    `self.bins` holds the next bin of each. It may be missing, or past the end of the batch; such a trial is then
    not asked about, but is still sent on. A closed form replaces `largest_unflagged`, and extends `send` if it
    keeps a state of its own.
    """

    def __init__(self, scorer: Scorer, targets: Ints, starts: Ints, background: Floats | None) -> None:
        self.scorer, self.targets, self.bins = scorer, targets, starts.copy()
        self.background = scorer.per_bin(background)
        self.sent = np.zeros((len(targets), memory_of(scorer.models[0])))
        """What each sent, on top of the background, in the bins that the next score reads."""
        self._guess = np.zeros(len(targets))

    def largest_unflagged(self, trials: Ints, wanted: Floats) -> Floats:
        """For these trials, ascending: the largest rate up to `wanted` that leaves the next bin unflagged, or NaN."""
        thresholds = self.scorer.thresholds[self.targets[trials]]
        rates = search_rates(
            lambda cases, tried: self.scores(trials[cases], tried) - thresholds[cases], wanted, self._guess[trials]
        )
        limited = rates < wanted
        self._guess[trials[limited]] = rates[limited]
        return rates

    def scores(self, trials: Ints, rates: Floats) -> Floats:
        """The score that the next bin of each of these trials would get. Nothing is sent."""
        batch, memory = self.scorer.batch, self.sent.shape[1]
        rows = self.bins[trials, None] + np.arange(-memory, 1)
        early, rows, targets = rows < 0, np.maximum(rows, 0), self.targets[trials]
        added = self.background[targets[:, None], rows] + np.column_stack([self.sent[trials], rates])
        scores = np.empty(len(trials))
        cuts = [0, *(np.flatnonzero(np.diff(targets)) + 1).tolist(), len(trials)]
        for own in map(slice, cuts, cuts[1:]):  # Each bin behind those that its score reads, end to end in one call.
            target, bins = int(targets[own.start]), rows[own].ravel()
            loads = batch.loads_with(target, added[own].ravel(), bins)
            loads[early[own].ravel()] = np.nan
            scores[own] = score_present(self.scorer.models[target], loads, batch.times[bins])[memory :: memory + 1]
        return scores

    def send(self, rates: Floats) -> None:
        """Every trial sends its rate, and goes on to the following bin."""
        self.sent[:, :-1], self.sent[:, -1:] = self.sent[:, 1:], rates[:, None]
        self.bins += 1
