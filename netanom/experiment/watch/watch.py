"""A monitor and an incident finder, stepped together through measured traffic."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Bools, Floats, present_bins
from netanom.core.errors import InputError
from netanom.detectors.base import Detector, copy_detector, is_online
from netanom.detectors.batch import score_present
from netanom.detectors.target_batch import TargetBatch
from netanom.experiment.watch.job import Job
from netanom.experiment.watch.naming import by_detector, by_measurement
from netanom.experiment.watch.stretch import Stretch
from netanom.network.routing import Routing
from netanom.simulation.incidents.budget import excess, threshold_at
from netanom.simulation.incidents.explainer import Measured
from netanom.simulation.incidents.finder import FinderState, IncidentFinder
from netanom.simulation.incidents.tracker import Episode
from netanom.simulation.monitor import Monitor
from netanom.simulation.period import ModelPeriod
from netanom.simulation.policy import LEAST_KEPT, Clock
from netanom.simulation.stealth import reads_earlier_bins
from netanom.traffic.recording import link_loads


@dataclass
class WatchState:
    """With the traffic from `Watch.oldest_needed` on, all that a watch needs in order to go on. It holds no model."""

    finder: FinderState
    primed: int
    """The bins that the first model learnt from."""
    trainings: list[int]
    """The bins of the trainings that the model in use depends on, oldest first."""
    next_training: int


class _Scored(NamedTuple):
    values: Floats
    period: ModelPeriod
    earlier: list[TargetBatch]
    """The monitor's window before these bins."""

    @property
    def excess(self) -> Floats:
        return excess(self.period.scores[0], self.period.thresholds[0])


class Watch:
    """Scores bins, names the flow behind each alarm, and finds incidents.

    The first week, or all of a shorter first block, is judged by what is learnt from it. After that, results depend
    on earlier bins alone, and not on how they are cut into blocks.
    """

    def __init__(self, job: Job, routing: Routing, measured: Measured, clock: Clock) -> None:
        self.routing, self.measured, self.clock = routing, measured, clock
        self.policy = job.retraining.policy(job.detector.plugin, clock.bin_seconds)
        self.monitor = Monitor(self.policy, routing, clock)
        self.finder = IncidentFinder(routing, measured, clock, job.budget, job.bounds)
        self.stretches: list[Stretch] = []
        """What was made of the bins since this object was made."""
        self._primed, self._trainings = 0, list[int]()
        self._trained: Detector
        """The model as its training left it. An online one has moved on since."""
        self._previous: Floats | None = None

    @property
    def now(self) -> int:
        """The next bin."""
        return self.monitor.now

    @property
    def incidents(self) -> list[Episode]:
        """Those that are open, and those that have closed since this object was made."""
        return self.finder.ended + self.finder.open

    @property
    def state(self) -> WatchState:
        return WatchState(self.finder.state, self._primed, self._trainings, self.monitor.next_training)

    @property
    def oldest_needed(self) -> int:
        """The first bin that `resume` will need."""
        return min(self.finder.state.learnt_from[0], self._replay_from())

    def copy(self) -> "Watch":
        """A watch that goes on from here by itself."""
        twin = copy.copy(self)
        twin.monitor, twin.finder, twin.stretches = self.monitor.copy(), self.finder.copy(), list(self.stretches)
        return twin

    def step(self, values: Floats, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
        """Take in the next bins: bins x measured columns in Mbit/s, with a row of NaN for a missing one."""
        first = self.now
        if not first:
            self._begin(values)
        for part in self._score(values[self.now - first :]):
            self._record(part, self.finder.step(part.values, part.excess, partial(_excess_at_end, self._trained)))
            progress(self.now - first, len(values))

    def resume(self, state: WatchState, values: Floats, kept: Bools) -> None:
        """Go on from a stored state, by training the models in use again.

        Args:
            state: What `state` was.
            values: The bins before the next one, from `oldest_needed` at least.
            kept: For each of them, whether the detector left it unflagged at its own threshold.
        """
        self._primed, self._trainings, now = state.primed, state.trainings, state.finder.now
        self.finder.resume(state.finder, values)
        loads, first = self._loads(values), now - len(values)
        self.monitor = monitor = Monitor(self.policy, self.routing, self.clock, self._replay_from())
        if not monitor.now and (not self._trainings or is_online(self.policy.detector)):
            self._prime(loads[: self._primed])
        for stop in *self._trainings, now:
            bins = slice(monitor.now - first, stop - first)
            if monitor.models and is_online(self.policy.detector):
                monitor.take(monitor.block_of(loads[bins]))
            elif stop > monitor.now:
                monitor.learn(loads[bins], kept[bins] if self.policy.reject_flagged else None)
            if stop < now:
                monitor.retrain()
                self._trained = monitor.models[0]
        monitor.next_training, self._previous = state.next_training, values[-1]

    @property
    def _depth(self) -> int:
        """How many trainings the model in use depends on. A member may be held to the one that it replaces."""
        size = self.policy.committee
        return 2 * size if size > 1 and hasattr(self.policy.detector, "replacing") else size

    def _replay_from(self) -> int:
        """Where the bins begin that the oldest model in use learnt from."""
        policy = self.policy
        if len(self._trainings) < self._depth:
            return 0
        if policy.committee == 1:
            return max(0, self._trainings[0] - policy.window)
        parts = min(policy.committee, -(-policy.every // policy.part))
        return max(0, self._trainings[0] // policy.part - parts) * policy.part

    def _begin(self, values: Floats) -> None:
        """The first block reaches to the first training, and further if too little of that was measured."""
        present = np.flatnonzero(present_bins(values))
        if len(present) < 2 or not np.nansum(values) > 0:
            raise InputError(
                "The files hold no traffic to learn from: all bins, or all but one, are missing or zero. "
                "netanom inspect says more."
            )
        least = min(max(2, int(LEAST_KEPT * self.monitor.next_training)), len(present))
        self._primed = min(max(self.monitor.next_training, int(present[least - 1]) + 1), len(values))
        self._prime(self._loads(values[: self._primed]))
        values = values[: max(self._primed, self.clock.week)]
        parts = list(self._score(values))
        heights = np.concatenate([part.excess for part in parts])
        levels = self.finder.begin(values, heights, partial(_excess_at_end, self._trained))
        for part in parts:
            self._record(part, levels[: len(part.values)])

    def _prime(self, loads: Floats) -> None:
        """Give the monitor a model of these bins, to score them with until its own first training."""
        scout, present = Monitor(self.policy, self.routing, self.clock), present_bins(loads)
        scout.learn(loads[present], times=self.clock.times(0, len(loads))[present])
        scout.retrain()
        self.monitor.models, self._trained = scout.models, scout.models[0]

    def _score(self, values: Floats) -> Iterator[_Scored]:
        """Step the monitor through these bins, in parts that neither a training nor the end of a week interrupts."""
        monitor, first, week = self.monitor, self.now, self.clock.week
        while self.now < first + len(values):
            if self.now >= monitor.next_training and not monitor.retrain()[0]:
                self._trained, self._trainings = monitor.models[0], [*self._trainings, self.now][-self._depth :]
            stop = min(monitor.next_training, self.now + week - self.now % week)
            part, earlier = values[self.now - first : stop - first], monitor.history
            period = monitor.take(monitor.block_of(self._loads(part)))
            assert period
            yield _Scored(part, period, earlier)

    def _record(self, part: _Scored, levels: Floats) -> None:
        values, period, earlier = part
        thresholds = threshold_at(levels, period.thresholds[0])
        stretch = Stretch(period.start, period.models[0], period.seen, period.scores[0], thresholds, ~period.flagged[0])
        if len(alarms := np.flatnonzero(stretch.flagged)):
            flows, sizes = by_detector(stretch, alarms, earlier)
            if self.measured != "links":
                usual = self.finder.explainer.baseline.at(period.block.times[alarms])
                before = values[alarms - 1]
                before[alarms == 0] = usual[0] if self._previous is None else self._previous
                flows, sizes = by_measurement(flows, sizes, values[alarms], usual, before)
            stretch = replace(stretch, flows=flows, sizes=sizes)
        self.stretches.append(stretch)
        self._previous = values[-1]

    def _loads(self, values: Floats) -> Floats:
        return link_loads(values, self.routing) if self.measured == "flows" else values


def _excess_at_end(model: Detector, loads: Floats, times: Floats) -> float:
    if not reads_earlier_bins(model):
        loads, times = loads[-1:], times[-1:]
    scores = score_present(copy_detector(model) if is_online(model) else model, loads, times)
    return float(excess(scores[-1], np.asarray(model.threshold_)))
