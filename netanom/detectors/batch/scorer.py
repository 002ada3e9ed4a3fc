"""Scores under added traffic, for any detector whose score reads a fixed number of bins.

The simulation asks what the scores would be if some traffic were sent to a target, and how much could be sent without
an alarm. `Scorer` answers for a whole batch, by calling each target's *model*, its fitted detector. `Trials` answers
one bin at a time, for a detector with *memory*: the number of earlier bins that a score reads. There, what an attack
has sent so far changes what it can send next.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netanom.core.arrays import Floats, Ints, present_bins
from netanom.core.errors import InputError
from netanom.detectors.base import Detector, call_with_times, memory_of
from netanom.detectors.batch.fitting import thresholds_of
from netanom.detectors.batch.search import Margin, search_alike, search_rates
from netanom.detectors.target_batch import TargetBatch


def score_present(model: Detector, loads: Floats, times: Floats | None = None) -> Floats:
    """Score some bins, of which any may be missing.

    Args:
        model: A fitted detector. It is given the missing bins only if it has memory.
        loads: Bins x links in Mbit/s. A missing bin is a row of NaN.
        times: Each bin's start in seconds.

    Returns:
        A score for each bin, NaN where the bin is missing.
    """
    present = present_bins(loads)
    scores = np.full(len(loads), np.nan)
    if not present.any():
        return scores
    given = slice(None) if present.all() or memory_of(model) else present
    if times is not None:
        times = times[given]
    answer = np.asarray(call_with_times(model.score, loads[given], times=times), dtype=float)
    if answer.shape != scores[given].shape or (np.isnan(answer) & present[given]).any():
        raise InputError(
            f"{type(model).__name__}.score must return one number for each bin, and no NaN for a bin that is "
            "present. netanom.check_detector says more."
        )
    scores[present] = answer[present[given]]
    return scores


def highest_within(scores: Floats, duration: int, step: int = 1) -> Floats:
    """The highest score in each window of bins, missing bins aside.

    Args:
        scores: Targets x bins.
        duration: The bins in a window.
        step: The bins from the start of one window to that of the next.

    >>> highest_within(np.array([[1.0, 5.0, np.nan, 2.0, 3.0]]), 3).tolist()
    [[5.0, 5.0, 3.0]]
    """
    if step > 1:
        windows = sliding_window_view(scores, duration, axis=1)[:, ::step]
        return np.fmax.reduce(windows, axis=2)
    # Where the windows overlap, each pass doubles the bins that an entry covers.
    covered = 1
    while covered < duration:
        shift = min(covered, duration - covered)
        scores = np.fmax(scores[:, :-shift], scores[:, shift:])
        covered += shift
    return scores


class Scorer:
    """Each target's model on the clean loads of a batch, plus whatever is sent to that target.

    Rates are in Mbit/s and broadcast to targets x bins. A `background` is traffic that is sent whatever else is
    tried, such as chaff. None stands for no traffic.

    Args:
        models: A fitted detector for each target.
        batch: The bins to score.
    """

    flags_only_rises = False
    """Whether every rate under an unflagged one is unflagged too. A committee can then use its members' `trials`."""

    def __init__(self, models: Sequence[Detector], batch: TargetBatch) -> None:
        self.models = models
        self.batch = batch
        self.thresholds = thresholds_of(models)
        self._advanced_with: Floats | None = None
        self._advanced_scores: Floats | None = None

    def scores(self, added: Floats | None = None) -> Floats:
        """The scores with these rates added, as targets x bins. They are NaN in missing bins."""
        scores = np.empty(self.batch.chaff.shape)
        rates = self.per_bin(added)
        for target, same_as in enumerate(self.representatives(rates)):
            if same_as == target:
                loads = self.batch.loads_with(target, rates[target])
                scores[target] = score_present(self.models[target], loads, self.batch.times)
            else:
                scores[target] = scores[same_as]
        return scores

    def advance(self, added: Floats | None = None) -> tuple[Floats, Sequence[Detector]]:
        """The scores with these rates added, and the models as these bins leave them."""
        self._advanced_with = added
        self._advanced_scores = self.scores(added)
        return self._advanced_scores, self.models

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        """The highest score while a flood lasts, for a flood that starts at each bin in turn.

        Args:
            profile: The flood's rate in each of its bins.
            background: What is sent beside it.

        Returns:
            Targets x starts. Missing bins are passed over.
        """
        duration = len(profile)
        memory = memory_of(self.models[0])
        base = 0.0 if background is None else background
        is_constant = (profile == profile[0]).all()
        if memory == 0 and is_constant:
            return highest_within(self.scores(base + profile[:1]), duration)

        # Copies of the flood that lie `memory` bins apart cannot see each other, so one pass tries many starts.
        period = memory + duration
        pattern = np.concatenate([profile, np.zeros(memory)])
        starts = self.batch.bins - duration + 1
        peaks = np.empty((len(self.batch), starts))
        for first in range(min(period, starts)):
            repeated = np.resize(pattern, self.batch.bins - first)
            floods = np.concatenate([np.zeros(first), repeated])
            scores = self.scores(base + floods)
            peaks[:, first::period] = highest_within(scores[:, first:], duration, period)
        return peaks

    def largest_unflagged(self, wanted: Floats, background: Floats | None = None) -> Floats:
        """The largest rate that leaves each bin unflagged, for a detector whose score reads one bin alone.

        Args:
            wanted: Targets x bins, the most to send. Where it is 0 the result may be anything.
            background: What is sent beside it.

        Returns:
            Targets x bins, NaN where no rate goes unflagged.
        """
        # The monitor has usually asked for the scores under the background already.
        scores = self._advanced_scores
        if scores is None or self._advanced_with is not background:
            scores = self.scores(background)
        base = self.per_bin(background)
        rates = np.zeros(wanted.shape)
        for target in np.flatnonzero(wanted.any(axis=1)).tolist():
            bins = np.flatnonzero((wanted[target] > 0) & self.batch.present)
            margin = self._margin_of(target, bins, base[target])
            margin_at_zero = scores[target, bins] - self.thresholds[target]
            rates[target, bins] = search_alike(margin, wanted[target, bins], margin_at_zero)
        return rates

    def _margin_of(self, target: int, bins: Ints, background: Floats) -> Margin:
        """The function that gives one target's scores less its threshold. Each of `bins` is a case of the search."""

        def margin(cases: Ints, tried: Floats) -> Floats:
            rows = bins[cases]
            loads = self.batch.loads_with(target, background[rows] + tried, rows)
            return score_present(self.models[target], loads, self.batch.times[rows]) - self.thresholds[target]

        return margin

    def trials(self, targets: Ints, starts: Ints, background: Floats | None = None) -> "Trials":
        """Attacks that choose their rate bin by bin. `Trials` describes the arguments."""
        return Trials(self, targets, starts, background)

    def per_bin(self, rates: Floats | None) -> Floats:
        """Rates as targets x bins."""
        return np.broadcast_to(0.0 if rates is None else rates, self.batch.chaff.shape)

    def representatives(self, rates: Floats) -> list[int]:
        """For each target, the first one with the same scores: it has the same model, and neither is sent anything."""
        representatives = list(range(len(rates)))
        first_with: dict[int, int] = {}
        sent_nothing = ~rates.any(axis=1)
        for target in np.flatnonzero(sent_nothing).tolist():
            representatives[target] = first_with.setdefault(id(self.models[target]), target)
        return representatives


class Trials:
    """Attacks that go forward side by side, a bin at a time, each unseen by the others.

    A closed form replaces `largest_unflagged`, and extends `send` if it keeps a state of its own.

    Args:
        scorer: The models and the traffic.
        targets: Each trial's target, in ascending order.
        starts: Each trial's first bin.
        background: What is sent whatever the trials do.

    Attributes:
        bins: Each trial's next bin. If that is missing or past the end of the batch, the trial is not asked for a
            rate, but `send` still moves it on.
        sent: Trials x memory, what each has sent in the earlier bins that the next score reads.
    """

    def __init__(self, scorer: Scorer, targets: Ints, starts: Ints, background: Floats | None) -> None:
        self.scorer = scorer
        self.targets = targets
        self.bins = starts.copy()
        self.background = scorer.per_bin(background)
        self.sent = np.zeros((len(targets), memory_of(scorer.models[0])))
        self._guesses = np.zeros(len(targets))

    def largest_unflagged(self, trials: Ints, wanted: Floats) -> Floats:
        """For these trials, ascending: the largest rate up to `wanted` that leaves the next bin unflagged, or NaN."""
        thresholds = self.scorer.thresholds[self.targets[trials]]

        def margin(cases: Ints, tried: Floats) -> Floats:
            return self.scores(trials[cases], tried) - thresholds[cases]

        rates = search_rates(margin, wanted, self._guesses[trials])
        # The next bin's limit is probably near this one's.
        limited = rates < wanted
        self._guesses[trials[limited]] = rates[limited]
        return rates

    def scores(self, trials: Ints, rates: Floats) -> Floats:
        """The score that the next bin of each of these trials would get at these rates. Nothing is sent."""
        batch = self.scorer.batch
        targets = self.targets[trials]
        memory = self.sent.shape[1]
        # Trials x (memory + 1): each next bin, preceded by those that its score reads.
        windows = self.bins[trials, None] + np.arange(-memory, 1)
        before_batch = windows < 0
        windows = np.maximum(windows, 0)
        own_rates = np.column_stack([self.sent[trials], rates])
        added = self.background[targets[:, None], windows] + own_rates

        # The windows of one target are scored end to end, in one call.
        scores = np.empty(len(trials))
        for target in np.unique(targets).tolist():
            on_target = targets == target
            bins = windows[on_target].ravel()
            loads = batch.loads_with(target, added[on_target].ravel(), bins)
            loads[before_batch[on_target].ravel()] = np.nan
            window_scores = score_present(self.scorer.models[target], loads, batch.times[bins])
            scores[on_target] = window_scores[memory :: memory + 1]  # The last bin of each window.
        return scores

    def send(self, rates: Floats) -> None:
        """Every trial sends its rate, and goes on to the following bin."""
        self.sent = np.column_stack([self.sent, rates])[:, 1:]
        self.bins += 1
