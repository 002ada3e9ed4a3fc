"""The weekly loop. Week-Long and Boiling Frog are two schedules on this one simulation.

Time is in whole bins. Four SimPy processes act at their own moments, and the bins between two moments arrive
together, as arrays. Every world has its own target flow, chaff and model; all share the clean traffic.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from enum import IntEnum

import numpy as np
import simpy

from netanom.core.arrays import Bools, Floats
from netanom.detectors.base import Detector, memory_of
from netanom.detectors.batch import Scorer, scorer_for
from netanom.detectors.causality import check_causality
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing
from netanom.simulation.attacker import Attack, chaff_budgets, plan_chaff, share_over_capacity
from netanom.simulation.attacker_context import AttackerContext
from netanom.simulation.evaluation import Evaluation, FloodTest, evaluate
from netanom.simulation.policy import Policy
from netanom.traffic.trace import Trace

Process = Generator[simpy.Event, None, None]


class Turn(IntEnum):
    """The order in which processes act at the same moment."""

    EVALUATE = 0
    RETRAIN = 1
    REROUTE = 2
    ATTACK = 3


class WeekLog:
    """What happened in one week of traffic. Arrays have one entry for each world."""

    def __init__(self, index: int, scene: AttackerContext, guards: Sequence[Detector], worlds: int) -> None:
        self.index, self.scene = index, scene
        self.guards = guards
        """The last models trained before the week began."""
        self.budgets: Floats = np.zeros(worlds)
        self.chaff: Floats = np.broadcast_to(0.0, (worlds, len(scene.week.loads)))
        self.unmet: dict[int, str] = {}
        """The worlds whose volume could not be met, in this week or before, with the reason."""
        self.over_capacity: Floats = np.zeros(worlds)
        self.flagged_chaff: Floats = np.zeros(worlds)
        self.model_kept: Bools = np.zeros(worlds, dtype=bool)
        """Whether a retraining found too few bins and left the old model in place."""


class Timeline:
    """Trains on `weeks` weeks, and tests the model of each on the next.

    `reroutes` maps a bin to the routing in force from then on. After each test, `record` gets the log of the
    training week and one evaluation for each probe.
    """

    def __init__(
        self,
        trace: Trace,
        attack: Attack,
        policy: Policy,
        probes: Sequence[FloodTest],
        weeks: int,
        record: Callable[[WeekLog, list[Evaluation]], None],
        reroutes: Mapping[int, Routing] | None = None,
    ) -> None:
        self.trace, self.attack, self.policy, self.probes = trace, attack, policy, probes
        self.weeks, self.record, self.reroutes = weeks, record, reroutes or {}
        self.env = simpy.Environment()
        self.length = trace.bins_per_week
        self.routing = trace.routing
        self.directions = trace.routing.directions(attack.flows)
        self.models: Sequence[Detector] = []
        self.logs: list[WeekLog] = []
        """Last week's and this week's."""
        self.arrived = 0
        self.this_week: list[TargetBatch] = []
        self.history: list[TargetBatch] = []
        """The latest stretches, with their rejected bins marked: enough of them to fill the window."""
        self._last_scorer: Scorer | None = None

    def run(self) -> None:
        for process in (self._attacker, self._network, self._retrainer):
            self.env.process(process())
        self.env.run(until=self.env.process(self._evaluator()))

    def _attacker(self) -> Process:
        """Plans each week's chaff as the week begins."""
        for index in range(self.weeks + 1):
            yield from self._wait(index * self.length, Turn.ATTACK)
            week = self.trace.week(index)
            scene = AttackerContext(
                week, self.trace.routing, self.policy, self.probes[0].profile, self.attack.during_test
            )
            log = WeekLog(index, scene, self.models, len(self.directions))
            if index < self.weeks or self.attack.during_test:
                log.budgets, idle = chaff_budgets(self.attack, scene, index, self.directions)
                log.chaff, unspent = plan_chaff(self.attack, scene, index, self.directions, log.budgets, self.models)
                log.unmet = idle | unspent
                log.over_capacity = share_over_capacity(scene, self.directions, log.chaff)
            log.unmet |= self.logs[-1].unmet if self.logs else {}
            self.logs, self.this_week = [*self.logs[-1:], log], []

    def _network(self) -> Process:
        """Takes links down and brings them back."""
        for moment, routing in sorted(self.reroutes.items()):
            yield from self._wait(moment, Turn.REROUTE)
            self._arrive()
            self.routing = routing

    def _retrainer(self) -> Process:
        """Refits on the latest window."""
        for moment in self.policy.moments(self.length, self.weeks):
            yield from self._wait(moment, Turn.RETRAIN)
            self._arrive()
            log, untried = self.logs[-1], not self.models
            self.models, starved = self.policy.retrain(
                self.models, TargetBatch.join(self.history).last(self.policy.window)
            )
            log.model_kept |= starved
            if untried:
                check_causality(self.models[0], log.scene.loads)

    def _evaluator(self) -> Process:
        """As a week ends, tries the DoS in it against the models that were on guard when it began."""
        for index in range(self.weeks + 1):
            yield from self._wait((index + 1) * self.length, Turn.EVALUATE)
            self._arrive()
            if index > 0:
                training, test = self.logs
                scorer = self._scorer(test.guards, TargetBatch.join(self.this_week))
                background = test.chaff if self.attack.during_test else None
                if self.attack.during_test:
                    training.unmet = test.unmet
                deviation = test.scene.week.deviation
                self.record(training, [evaluate(scorer, probe, deviation, index, background) for probe in self.probes])

    def _arrive(self) -> None:
        """The bins since the last moment come in, and each keeps the flag that the current model gives it."""
        if self.env.now == self.arrived:
            return
        log, stretch = self.logs[-1], self._stretch(self.arrived, int(self.env.now))
        self.arrived = int(self.env.now)
        self.this_week.append(stretch)
        flags_matter = log.index < self.weeks and (self.policy.reject_flagged or stretch.chaff.any())
        if self.models and flags_matter:
            flagged = self._flags(len(stretch.loads))
            log.flagged_chaff += np.einsum("wt,wt->w", stretch.chaff, flagged)
            stretch = self.policy.admit(stretch, flagged)
        self.history = _covering([*self.history, stretch], self.policy.window)

    def _stretch(self, start: int, stop: int) -> TargetBatch:
        """Some of this week's bins with their chaff, on the paths that are in force."""
        log, nominal = self.logs[-1], self.trace.routing
        week, directions = log.scene.week, self.directions
        if self.routing is not nominal:
            week, directions = self.trace.week(log.index, self.routing), self.routing.directions(self.attack.flows)
        bins = slice(start - log.index * self.length, stop - log.index * self.length)
        return TargetBatch.of(week.loads[bins], nominal, directions, log.chaff[:, bins])

    def _flags(self, bins: int) -> Bools:
        """Which of this week's latest bins the current models flag: worlds x bins."""
        read = bins + memory_of(self.policy.detector)
        seen = TargetBatch.join(_covering(self.this_week, read)).last(read)
        scorer = self._scorer(self.models, seen)
        return scorer.scores(seen.chaff)[:, -bins:] > scorer.thresholds[:, None]

    def _scorer(self, models: Sequence[Detector], worlds: TargetBatch) -> Scorer:
        """With weekly retraining, flagging and evaluation ask for the same one."""
        last = self._last_scorer
        if last is None or last.models is not models or last.worlds is not worlds:
            last = self._last_scorer = scorer_for(models, worlds)
        return last

    def _wait(self, moment: int, turn: Turn) -> Process:
        """SimPy breaks ties by scheduling order, so a process goes to the back of the queue once for each turn."""
        yield self.env.timeout(moment - self.env.now)
        for _ in range(turn):
            yield self.env.timeout(0)


def _covering(stretches: list[TargetBatch], bins: int) -> list[TargetBatch]:
    """The fewest latest stretches that hold this many bins."""
    for start in range(len(stretches) - 1, 0, -1):
        bins -= len(stretches[start].loads)
        if bins <= 0:
            return stretches[start:]
    return stretches
