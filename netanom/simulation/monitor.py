"""The defender: it scores and flags bins as they arrive, keeps the training window, and retrains."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import WEEK_SECONDS
from netanom.detectors.base import Detector, is_online, memory_of
from netanom.detectors.batch import Scorer, fit_targets, scorer_for
from netanom.detectors.batch.fitting import thresholds_of
from netanom.detectors.causality import check_causality
from netanom.detectors.committee import Member, admit_members, combine_members, fit_members
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing
from netanom.simulation.period import ModelPeriod
from netanom.simulation.policy import LEAST_KEPT, Clock, Policy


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


class Monitor:
    """One detector under one retraining policy.

    `step` takes plain link loads. The simulator passes a `TargetBatch` instead, and the monitor then keeps a model
    for each target, as if there were a network for each. Its lists and arrays are replaced and never changed, so a
    copy costs nothing.
    """

    def __init__(self, policy: Policy, routing: Routing, clock: Clock, now: int = 0) -> None:
        self.policy, self.routing, self.clock = policy, routing, clock
        self.now = now
        """The next bin, counted from the start of the traffic."""
        self.next_training = policy.next_training(now, clock.week)
        self.models: Sequence[Detector] = []
        """One for each target; none before the first training."""
        self.members: Sequence[tuple[Member, ...]] = []
        """With a committee, each target's members, oldest first."""
        self.history: list[TargetBatch] = []
        """The latest blocks, with their rejected bins marked: enough of them to fill the window."""
        self._parts_done = 0
        self._thresholds: Floats | None = None
        self._clean_week: tuple[int, TargetBatch, TargetBatch] | None = None
        self._latest: list[ModelPeriod] = []

    def step(self, loads: Floats, times: Floats | None = None) -> Observation:
        """Score the next bins and learn from them, retraining wherever that is due.

        Args:
            loads: Bins x links, in Mbit/s. A missing bin is a row of NaN.
            times: Each bin's start in seconds; by default, from the monitor's clock.
        """
        first, block = self.now, self.block_of(loads, times)
        periods = [period for part in self.split(block) if (period := self.take(part))]
        scores, thresholds = np.full((2, block.bins), np.nan)
        for period in periods:
            bins = slice(period.start - first, period.start - first + period.block.bins)
            scores[bins], thresholds[bins] = period.scores[0], period.thresholds[0]
        return Observation(scores, thresholds, periods)

    def learn(self, loads: Floats, kept: Bools | None = None, times: Floats | None = None) -> None:
        """Put bins into the window without scoring them or retraining. `kept` is false for those to leave out."""
        block = self.block_of(loads, times)
        self.remember(block if kept is None else replace(block, kept=block.kept & kept))

    def block_of(self, loads: Floats, times: Floats | None = None) -> TargetBatch:
        """The next bins, as a batch of one target that nobody attacks."""
        try:
            loads, links = np.array(loads, dtype=float, order="C", ndmin=2), len(self.routing.links)
        except (TypeError, ValueError):
            advice = "Pass its .loads." if hasattr(loads, "loads") else "Pass numbers in Mbit/s."
            raise InputError(f"Loads must be an array of bins x links, not {type(loads).__name__}. {advice}") from None
        if loads.shape[1:] != (links,):
            raise InputError(f"Loads must be bins x links, with {links} links; these have the shape {loads.shape}.")
        loads[~np.isfinite(loads).all(axis=1)] = np.nan
        times = self.clock.times(self.now, len(loads)) if times is None else np.array(times, dtype=float, ndmin=1)
        if times.shape != (len(loads),):
            raise InputError(f"times must hold one start for each of the {len(loads)} bins, not {times.shape}.")
        return TargetBatch.of(loads, self.routing, np.zeros((1, links)), times=times)

    def copy(self) -> "Monitor":
        """A monitor that goes on from here by itself."""
        return copy.copy(self)

    def select(self, targets: Ints) -> "Monitor":
        """A copy for these targets, in this order; one may be named several times."""
        chosen, places = self.copy(), targets.tolist()
        chosen.models = [self.models[place] for place in places] if self.models else []
        chosen.members = [self.members[place] for place in places] if self.members else []
        chosen.history, chosen._latest = [block.select(targets) for block in self.history], []
        if self._thresholds is not None:
            chosen._thresholds = self._thresholds[targets]
        if self._clean_week:
            start, week, seen = self._clean_week
            chosen._clean_week = start, week.select(targets), seen.select(targets)
        return chosen

    def split(self, block: TargetBatch) -> Iterator[TargetBatch]:
        """The block in parts that no training interrupts. `take` each before the next: training comes in between."""
        first = self.now
        while self.now < first + block.bins:
            if self.now >= self.next_training:
                self.retrain()
            yield block.between(self.now - first, self.next_training - first)

    def preview(self, block: TargetBatch) -> ModelPeriod:
        """What the current models make of the next bins. The monitor does not move on."""
        thresholds = self._current_thresholds()
        period = self._period(block)
        period.scorer.thresholds = thresholds
        return period

    def take(self, block: TargetBatch) -> ModelPeriod | None:
        """Score the next bins, if there is a model yet, and put them into the window."""
        period = self.preview(block) if self.models else None
        if period and self.policy.reject_flagged:
            block = replace(block, kept=block.kept & ~period.flagged)
        if period and is_online(self.policy.detector):
            self.models = period.later_models
            if self.members:
                self.members = [tuple(model.members) for model in self.models]  # type: ignore[attr-defined]
        self.remember(block)
        return period

    def rehearse(self, block: TargetBatch) -> list[ModelPeriod]:
        """The periods that these bins would make, retraining included. The monitor does not move on."""
        monitor, periods = self.copy(), []
        for part in monitor.split(block):
            periods.append(monitor.preview(part))
            if monitor.now + part.bins == self.now + block.bins:
                break
            monitor.take(part)
        return periods

    def calibrate(self, clean_week: TargetBatch) -> None:
        """With an alarm rate in the policy: from now on, set each model's threshold on the week that now begins."""
        if self.policy.alarm_rate is not None:
            self._clean_week, self._thresholds = (self.now, clean_week, self._behind_memory(clean_week)), None

    def retrain(self) -> Bools:
        """Fit new models now. Returns for each target whether it kept its old one, for want of bins."""
        self.next_training = self.policy.next_training(self.now, self.clock.week)
        history, untried = TargetBatch.join(self.history), not self.models
        self.history, self._thresholds, self._latest = [history.last(self._held)], None, []
        starved = self._train_committee(history) if self.policy.committee > 1 else self._train(history)
        if untried and self.models:
            sample = history.last(self.clock.week)
            check_causality(self.members[0][-1].model if self.members else self.models[0], sample.loads, sample.times)
        return starved

    def _train(self, history: TargetBatch) -> Bools:
        window = history.last(self.policy.window)
        starved = _too_few_bins(window)
        if len(fed := np.flatnonzero(~starved)):
            running = (
                [self.models[place] for place in fed.tolist()]
                if self.models and is_online(self.policy.detector)
                else []
            )
            fresh = iter(fit_targets(self.policy.detector, window.select(fed), running))
            self.models = [self.models[place] if old else next(fresh) for place, old in enumerate(starved.tolist())]
        return starved

    def _train_committee(self, history: TargetBatch) -> Bools:
        """Each part that has become complete adds a member, and the oldest leaves. Until then, all bins make one."""
        size, length, first = self.policy.committee, self.policy.part, self.now - history.bins
        done, members = self.now // length, self.members if self._parts_done else []
        numbers = range(max(self._parts_done, done - size, first // length), done)
        parts = [history.between(number * length - first, (number + 1) * length - first) for number in numbers]
        members, starved = list(members or [()] * len(history)), np.zeros(len(history), dtype=bool)
        for part in parts if parts or self._parts_done else [history]:
            starved = _too_few_bins(part)
            if len(fed := np.flatnonzero(~starved)):
                fresh = fit_members(self.policy.detector, part.select(fed))
                for place, own in zip(fed, admit_members([members[place] for place in fed], fresh, size), strict=True):
                    members[place] = own
        self.members = [own or self.members[place] for place, own in enumerate(members)] if self.members else []
        if not self.members and all(members):
            self.members = members
        if self.members:
            self._parts_done = done if parts or self._parts_done else 0
            self.models = combine_members(self.policy.detector, self.members, [len(own) // 2 for own in self.members])
        return starved

    @property
    def _held(self) -> int:
        """How many bins a training or a score may need."""
        behind = self.policy.part if self.policy.committee > 1 else 0
        return max(self.policy.window + behind, memory_of(self.policy.detector))

    def remember(self, block: TargetBatch) -> None:
        """Move on by these bins, and put them into the window as they are."""
        self.history, self.now = _covering([*self.history, block], self._held), self.now + block.bins

    def _behind_memory(self, block: TargetBatch) -> TargetBatch:
        """The block behind the latest bins, as many as a score reads."""
        memory = memory_of(self.policy.detector)
        if not memory or not self.history:
            return block
        earlier = TargetBatch.join([past.last(memory) for past in _covering(self.history, memory)])
        return TargetBatch.join([earlier.last(memory), block])

    def _period(self, block: TargetBatch) -> ModelPeriod:
        """Calibration, flagging and evaluation often ask about the same bins, and then share the work."""
        scorer: Scorer | None = None
        for period in self._latest:
            if period.models is self.models and period.start == self.now:
                if period.block is block:
                    return period
                same = period.block.loads is block.loads and period.block.paths is block.paths
                scorer = period.scorer if same and not (block.uneven or period.seen.uneven) else scorer
        seen = self._behind_memory(block)
        scorer = scorer or scorer_for(self.models, seen)
        period = ModelPeriod(self.now, block, seen, scorer, seen.chaff if seen.poisoned.any() else None)
        self._latest[:] = [*self._latest[-1:], period]
        return period

    def _current_thresholds(self) -> Floats:
        if self._thresholds is None:
            rate = self.policy.alarm_rate
            own = rate is None or self._clean_week is None
            self._thresholds = thresholds_of(self.models) if own else threshold_for(self._clean_scores(), rate or 0)
        return self._thresholds

    def _clean_scores(self) -> Floats:
        """The current models' scores in the present bins of the whole clean week."""
        assert self._clean_week is not None
        start, week, seen = self._clean_week
        if start == self.now:
            return self._period(week).scores[:, week.present]
        if is_online(self.policy.detector):  # Its state is that of mid-week, so the week is taken round from there.
            past = week.between(0, self.now - start)
            week = seen = TargetBatch.join(
                [week.between(self.now - start, week.bins), replace(past, times=past.times + WEEK_SECONDS)]
            )
        scores = scorer_for(self.models, seen).scores(seen.chaff if seen.poisoned.any() else None)
        return scores[:, -week.bins :][:, week.present]


def threshold_for(scores: Floats, alarm_rate: float) -> Floats:
    """For each row of scores, the threshold that this share of them lies above.

    >>> threshold_for(np.array([[0.0, 1.0, 2.0, 3.0, 4.0]]), 0.25).tolist()
    [3.0]
    """
    if not scores.shape[1]:
        return np.full(len(scores), np.inf)
    ordered = np.sort(np.clip(scores, -1e300, 1e300), axis=1)  # Sorting is vectorised, and beats np.quantile.
    if scores.shape[1] > 1 and (ordered[:, 0] == ordered[:, -1]).any():
        raise InputError(
            "The detector gives every bin of a clean week the same score, so no threshold yields "
            "evaluation.alarm_rate. Let score return how anomalous a bin is, and not a constant or a yes or no."
        )
    index, share = divmod((1 - alarm_rate) * (scores.shape[1] - 1), 1)
    low, high = ordered[:, int(index)], ordered[:, min(int(index) + 1, scores.shape[1] - 1)]
    return low + share * (high - low)


def _too_few_bins(window: TargetBatch) -> Bools:
    return np.count_nonzero(window.kept, axis=1) < max(1, LEAST_KEPT * window.bins)


def _covering(blocks: list[TargetBatch], bins: int) -> list[TargetBatch]:
    """The fewest latest blocks that hold this many bins."""
    for start in range(len(blocks) - 1, 0, -1):
        bins -= blocks[start].bins
        if bins <= 0:
            return blocks[start:]
    return blocks
