"""The defender: it scores and flags bins as they arrive, keeps the training window, and retrains.

Bins arrive in *blocks*, which are runs of consecutive bins as a `TargetBatch`. A block goes through three steps:

1. `split` cuts it into pieces wherever a training is due, and trains there.
2. `preview` scores a piece with the current models.
3. `take` does that too, and then adds the piece to the *training window*: the latest bins, from which the next models
   learn. A bin is *kept* for training unless it is missing or was rejected for being flagged.

With a *committee*, the window is cut into equal *parts*, and one model, a *member*, is trained on each.
"""

import copy
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import WEEK_SECONDS
from netanom.detectors.base import Detector, is_online, memory_of
from netanom.detectors.batch import fit_targets, refits_running_model, scorer_for, thresholds_of
from netanom.detectors.causality import check_causality
from netanom.detectors.committee import CommitteeMember, admit_members, combine_members, fit_members
from netanom.detectors.multi_test import share_alarm_rate
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing
from netanom.simulation.period import ModelPeriod, chaff_in
from netanom.simulation.policy import MIN_KEPT_SHARE, Clock, Policy

_NEVER = sys.maxsize
"""The bin of a training that never comes."""
_MAX_SCORE = 1e300
"""Scores are clipped to this for quantiles. A user's detector may score infinity, which cannot be interpolated."""


@dataclass(frozen=True, eq=False)
class Observation:
    """What a monitor made of some bins. Arrays have an entry for each bin."""

    scores: Floats
    """NaN in missing bins, and until there is a model."""
    thresholds: Floats
    periods: list[ModelPeriod]
    """The runs of bins that one model scored."""

    @property
    def flagged(self) -> Bools:
        return self.scores > self.thresholds


class _CleanWeek(NamedTuple):
    """The week without chaff on which thresholds are set for an alarm rate."""

    start: int
    block: TargetBatch
    with_earlier_bins: TargetBatch
    """The block, preceded by the earlier bins that its scores read."""


class Monitor:
    """One detector under one retraining policy.

    `step` takes plain link loads. The simulator passes a `TargetBatch` to `split` and `take` instead, and the monitor
    then keeps a model for each target, as if each had a network of its own. Its lists and arrays are replaced and
    never changed, so a copy costs nothing.

    Args:
        policy: The detector, and when and on what it is retrained.
        routing: The nominal routing. The monitor is not told of link failures.
        clock: The times of the bins.
        now: The first bin that it will get.

    Attributes:
        now: The next bin, counted from the start of the traffic.
        next_training: The bin before which it trains next.
        models: A fitted detector for each target. It is empty before the first training.
        members: With a committee, each target's members, oldest first.
        history: The latest blocks, enough to fill the window, with their rejected bins marked.
    """

    def __init__(self, policy: Policy, routing: Routing, clock: Clock, now: int = 0) -> None:
        self.policy = policy
        self.routing = routing
        self.clock = clock
        self.now = now
        self.next_training = policy.next_training(now, clock.week)
        self.models: Sequence[Detector] = []
        self.members: Sequence[tuple[CommitteeMember, ...]] = []
        self.history: list[TargetBatch] = []
        self._trained_on = range(0)
        self._complete_parts = 0
        self._thresholds: Floats | None = None
        self._clean_week: _CleanWeek | None = None
        self._recent_periods: list[ModelPeriod] = []

    def step(self, loads: Floats, times: Floats | None = None) -> Observation:
        """Score the next bins and learn from them, retraining wherever that is due.

        Args:
            loads: Bins x links, in Mbit/s. A missing bin is a row of NaN.
            times: Each bin's start in seconds; by default, from the monitor's clock.

        Returns:
            The score and the threshold of each bin.
        """
        first = self.now
        block = self.block_of(loads, times)
        scores = np.full(block.bins, np.nan)
        thresholds = np.full(block.bins, np.nan)
        periods = []
        for piece in self.split(block):
            start = self.now - first
            bins = slice(start, start + piece.bins)
            period = self.take(piece)
            if period:
                scores[bins] = period.scores[0]
                thresholds[bins] = period.thresholds[0]
                periods.append(period)
        return Observation(scores, thresholds, periods)

    def learn(self, loads: Floats, kept: Bools | None = None, times: Floats | None = None) -> None:
        """Put bins into the window without scoring them or retraining.

        Args:
            loads: Bins x links, as for `step`.
            kept: False for each bin that training is to leave out.
            times: As for `step`.
        """
        block = self.block_of(loads, times)
        if kept is not None:
            block = replace(block, kept=block.kept & kept)
        self.remember(block)

    def block_of(self, loads: Floats, times: Floats | None = None) -> TargetBatch:
        """Check the arguments of `step`, and make them a batch of one target that nobody attacks."""
        try:
            loads = np.array(loads, dtype=float, order="C", ndmin=2)
        except (TypeError, ValueError):
            advice = "Pass its .loads." if hasattr(loads, "loads") else "Pass numbers in Mbit/s."
            raise InputError(f"Loads must be an array of bins x links, not {type(loads).__name__}. {advice}") from None
        links = len(self.routing.links)
        if loads.shape[1:] != (links,):
            raise InputError(f"Loads must be bins x links, with {links} links; these have the shape {loads.shape}.")
        is_complete = np.isfinite(loads).all(axis=1)
        loads[~is_complete] = np.nan

        if times is None:
            times = self.clock.times(self.now, len(loads))
        times = np.array(times, dtype=float, ndmin=1)
        if times.shape != (len(loads),):
            raise InputError(f"times must hold one start for each of the {len(loads)} bins, not {times.shape}.")
        no_direction = np.zeros((1, links))
        return TargetBatch.of(loads, self.routing, no_direction, times=times)

    def copy(self) -> "Monitor":
        """A monitor that goes on from here by itself."""
        return copy.copy(self)

    def select(self, targets: Ints) -> "Monitor":
        """A copy for these targets, in this order. A target may be named several times."""
        chosen = self.copy()
        chosen.history = [block.select(targets) for block in self.history]
        chosen._recent_periods = []
        if self.models:
            chosen.models = [self.models[target] for target in targets]
        if self.members:
            chosen.members = [self.members[target] for target in targets]
        if self._thresholds is not None:
            chosen._thresholds = self._thresholds[targets]
        if self._clean_week:
            start, block, with_earlier_bins = self._clean_week
            chosen._clean_week = _CleanWeek(start, block.select(targets), with_earlier_bins.select(targets))
        return chosen

    # Scoring

    def split(self, block: TargetBatch) -> Iterator[TargetBatch]:
        """Cut the next bins at each training, and train there. `take` each piece before asking for the next."""
        first = self.now
        while self.now < first + block.bins:
            self.retrain_if_due()
            yield block.between(self.now - first, self.next_training - first)

    def preview(self, block: TargetBatch) -> ModelPeriod:
        """What the current models make of the next bins. The monitor does not move on."""
        if self._thresholds is None:
            self._thresholds = self._set_thresholds()
        period = self._period(block)
        period.scorer.thresholds = self._thresholds
        return period

    def take(self, block: TargetBatch) -> ModelPeriod | None:
        """Score the next bins and put them into the window. Returns their period, or None if there is no model yet."""
        if not self.models:
            self.remember(block)
            return None
        period = self.preview(block)
        if self.policy.reject_flagged:
            block = replace(block, kept=block.kept & ~period.flagged)
        if is_online(self.policy.detector):
            self.models = period.later_models
            if self.members:
                self.members = [tuple(model.members) for model in self.models]  # type: ignore[attr-defined]
        self.remember(block)
        return period

    def rehearse(self, block: TargetBatch) -> list[ModelPeriod]:
        """The periods that the next bins would make, retraining included. The monitor does not move on."""
        monitor = self.copy()
        periods = []
        end = self.now + block.bins
        for piece in monitor.split(block):
            periods.append(monitor.preview(piece))
            if monitor.now + piece.bins == end:
                break  # Taking the last piece could cost a pass of scoring that nobody needs.
            monitor.take(piece)
        return periods

    def remember(self, block: TargetBatch) -> None:
        """Move on by these bins, and put them into the window as they are."""
        self.history = _latest_blocks([*self.history, block], self._bins_to_hold)
        self.now += block.bins

    def _period(self, block: TargetBatch) -> ModelPeriod:
        """The period of the next bins.

        Calibration, flagging and evaluation ask about the same clean loads with the same models, and making a scorer
        is much of the work. So the last two periods are kept, in a list that copies of the monitor share.
        """
        scorer = None
        for period in self._recent_periods:
            if period.models is not self.models or period.start != self.now:
                continue
            if period.block is block:
                return period
            same_loads = period.block.loads is block.loads and period.block.paths is block.paths
            if same_loads and not block.uneven and not period.with_earlier_bins.uneven:
                scorer = period.scorer
        with_earlier_bins = self._with_earlier_bins(block)
        scorer = scorer or scorer_for(self.models, with_earlier_bins)
        period = ModelPeriod(self.now, block, with_earlier_bins, scorer, chaff_in(with_earlier_bins), self._trained_on)
        self._recent_periods[:] = [*self._recent_periods[-1:], period]
        return period

    def _with_earlier_bins(self, block: TargetBatch) -> TargetBatch:
        """The block, preceded by as many of the latest bins as a score reads."""
        memory = memory_of(self.policy.detector)
        if not memory or not self.history:
            return block
        latest = _latest_blocks(self.history, memory)
        earlier = TargetBatch.join([past.last(memory) for past in latest])
        return TargetBatch.join([earlier.last(memory), block])

    # Thresholds

    def calibrate(self, clean_week: TargetBatch) -> None:
        """If the policy has an alarm rate, set every threshold from now on by the week that now begins."""
        if self.policy.alarm_rate is not None:
            self._clean_week = _CleanWeek(self.now, clean_week, self._with_earlier_bins(clean_week))
            self._thresholds = None

    def _set_thresholds(self) -> Floats:
        """Each model's own threshold, or the one at which it flags the policy's share of the clean week."""
        alarm_rate = self.policy.alarm_rate
        if alarm_rate is None or self._clean_week is None:
            return thresholds_of(self.models)
        start, week, with_earlier_bins = self._clean_week

        self.models = share_alarm_rate(self.models, week, alarm_rate)

        if start == self.now:
            scores = self._period(week).scores
            return threshold_for(scores[:, week.present], alarm_rate)
        if is_online(self.policy.detector):
            # The model has already learnt from the days that are past. So it scores the rest of the week first, and
            # then those days as if they came a week later.
            past = week.between(0, self.now - start)
            rest = week.between(self.now - start, week.bins)
            week = TargetBatch.join([rest, replace(past, times=past.times + WEEK_SECONDS)])
            with_earlier_bins = week
        scorer = scorer_for(self.models, with_earlier_bins)
        scores = scorer.scores(chaff_in(with_earlier_bins))[:, -week.bins :]
        return threshold_for(scores[:, week.present], alarm_rate)

    # Training

    def retrain_if_due(self) -> None:
        """Retrain if the bin of the next training has come."""
        if self.now >= self.next_training:
            self.retrain()

    def retrain(self, skipped: Bools | None = None) -> Bools:
        """Fit new models now.

        Args:
            skipped: True for each target whose new model nobody would read. It may keep its old one, to save time.

        Returns:
            For each target, whether it had too few bins, and so kept its old model.
        """
        is_first = not self.models
        history = TargetBatch.join(self.history)
        self.history = [history.last(self._bins_to_hold)]
        self._thresholds = None
        self._recent_periods = []
        if self.policy.committee > 1:
            too_few = self._train_committee(history)
        else:
            too_few = self._train(history, skipped)

        self.next_training = self.policy.next_training(self.now, self.clock.week)
        if self.models and self.policy.once:
            self.next_training = _NEVER
        if self.models and is_first:
            model = self.members[0][-1].model if self.members else self.models[0]
            sample = history.last(self.clock.week)
            check_causality(model, sample.loads, sample.times)
        return too_few

    def _train(self, history: TargetBatch, skipped: Bools | None) -> Bools:
        """Fit one model for each target to the whole window. `retrain` describes `skipped` and the result."""
        window = history.last(self.policy.window)
        too_few = _too_few_bins(window)
        keeps_old = too_few
        if self.models and skipped is not None:
            keeps_old = too_few | skipped
        targets = np.flatnonzero(~keeps_old)
        if not len(targets):
            return too_few
        running = []
        if self.models and refits_running_model(self.policy.detector):
            running = [self.models[target] for target in targets.tolist()]
        training = self._trimmed(window.select(targets))
        fitted = iter(fit_targets(self.policy.detector, training, running))
        models = []
        for target, keeps_old_model in enumerate(keeps_old.tolist()):
            models.append(self.models[target] if keeps_old_model else next(fitted))
        self.models = models
        self._trained_on = range(self.now - window.bins, self.now)
        return too_few

    def _train_committee(self, history: TargetBatch) -> Bools:
        """Each part that has become complete adds a member, and the oldest member leaves a full committee."""
        size = self.policy.committee
        new_parts = self._new_parts(history)
        parts = new_parts
        members = list(self.members)
        if not self._complete_parts:
            # Until a part is complete, all bins so far make one member, which the next training replaces.
            members = [()] * len(history)
            parts = new_parts or [history]
        too_few = np.zeros(len(history), dtype=bool)
        for part in parts:
            too_few = _too_few_bins(part)
            targets = np.flatnonzero(~too_few)
            if len(targets):
                joining = fit_members(self.policy.detector, self._trimmed(part.select(targets)))
                committees = admit_members([members[target] for target in targets], joining, size)
                for target, committee in zip(targets, committees, strict=True):
                    members[target] = committee
        # The first models are made only once every target has a member.
        if not self.members and not all(members):
            return too_few

        self.members = [committee or self.members[target] for target, committee in enumerate(members)]
        median_ranks = [len(committee) // 2 for committee in self.members]
        self.models = combine_members(self.policy.detector, self.members, median_ranks)
        if new_parts:
            self._complete_parts = self.now // self.policy.part
        end = self.now
        if self._complete_parts:
            end = self._complete_parts * self.policy.part
        self._trained_on = range(max(0, end - size * self.policy.part), end)
        return too_few

    def _new_parts(self, history: TargetBatch) -> list[TargetBatch]:
        """The complete parts of the history that have no member yet, oldest first."""
        # Parts are numbered from the start of the traffic, so part p covers the bins from p * length on.
        length = self.policy.part
        history_start = self.now - history.bins
        complete = self.now // length
        oldest_held = history_start // length
        oldest_in_committee = complete - self.policy.committee
        first_new = max(self._complete_parts, oldest_held, oldest_in_committee)
        parts = []
        for number in range(first_new, complete):
            start = number * length - history_start
            parts.append(history.between(start, start + length))
        return parts

    def _trimmed(self, window: TargetBatch) -> TargetBatch:
        """The window without the policy's share of its bins: those that score highest under a first fit to it."""
        if not self.policy.trim:
            return window
        models = fit_targets(self.policy.detector, window)
        scores = scorer_for(models, window).scores(chaff_in(window))
        kept_scores = np.where(window.kept, scores, -np.inf)
        highest_first = np.argsort(-kept_scores, axis=1, kind="stable")
        counts = np.round(self.policy.trim * window.kept.sum(axis=1)).astype(int)
        kept = window.kept.copy()
        for target, count in enumerate(counts):
            kept[target, highest_first[target, :count]] = False
        return replace(window, kept=kept)

    @property
    def _bins_to_hold(self) -> int:
        """How many of the latest bins a training or a score may need."""
        window = self.policy.window
        if self.policy.committee > 1:
            window += self.policy.part  # The latest part is usually incomplete.
        return max(window, memory_of(self.policy.detector))


def threshold_for(scores: Floats, alarm_rate: float) -> Floats:
    """For each row of scores (targets x bins), the threshold that this share of them lies above.

    >>> threshold_for(np.array([[0.0, 1.0, 2.0, 3.0, 4.0]]), 0.25).tolist()
    [3.0]
    """
    bins = scores.shape[1]
    if not bins:
        return np.full(len(scores), np.inf)
    finite = np.clip(scores, -_MAX_SCORE, _MAX_SCORE)
    is_constant = np.ptp(finite, axis=1) == 0
    if bins > 1 and is_constant.any():
        raise InputError(
            "The detector gives every bin of a clean week the same score, so no threshold yields "
            "evaluation.alarm_rate. Let score return how anomalous a bin is, and not a constant or a yes or no."
        )
    return np.quantile(finite, 1 - alarm_rate, axis=1)


def _too_few_bins(window: TargetBatch) -> Bools:
    """For each target, whether so many bins are missing or rejected that the rest are too few to train on."""
    return np.count_nonzero(window.kept, axis=1) < max(1, MIN_KEPT_SHARE * window.bins)


def _latest_blocks(blocks: list[TargetBatch], bins: int) -> list[TargetBatch]:
    """The fewest blocks at the end of the list that hold this many bins, or all of them."""
    for start in range(len(blocks) - 1, 0, -1):
        bins -= blocks[start].bins
        if bins <= 0:
            return blocks[start:]
    return blocks
