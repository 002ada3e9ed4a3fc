"""The weekly loop. Week-Long and Boiling Frog are two schedules on this one simulation.

Time is in whole bins. Four SimPy processes act at their own moments, and the bins between two moments arrive
together, as arrays. Every campaign has its own target, chaff and model; all share the clean traffic.
"""

from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache, partial

import numpy as np
import simpy

from netanom.attacks.floods import Flood
from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError
from netanom.detectors.target_batch import TargetBatch
from netanom.network.targets import directions
from netanom.simulation.attacker import Campaign, ChaffPlan, plan_chaff
from netanom.simulation.attacker_context import AttackerContext
from netanom.simulation.evaluators.evaluation import Evaluation, WeekUnderTest
from netanom.simulation.evaluators.rates import evaluate_rates
from netanom.simulation.evaluators.unnoticed import evaluate_creep
from netanom.simulation.monitor import Monitor
from netanom.simulation.network import Network
from netanom.simulation.policy import LEAST_KEPT, Clock, Policy
from netanom.simulation.stealth import deliver
from netanom.traffic.trace import Trace

Process = Generator[simpy.Event, None, None]


class Turn(IntEnum):
    """The order in which processes act at the same moment."""

    EVALUATE = 0
    RETRAIN = 1
    ROUTE = 2
    ATTACK = 3


@dataclass(eq=False)
class WeekLog:
    """What happened in one week of traffic. Arrays have a row for each campaign."""

    index: int
    context: AttackerContext
    clean: TargetBatch
    offered: TargetBatch
    """With the chaff that the links have room for."""
    over_capacity: Floats
    flagged_chaff: Floats
    model_kept: Bools
    """Whether a retraining found too few bins and left the old model in place."""
    plan: ChaffPlan | None = None
    unmet: dict[int, str] = field(default_factory=dict)
    """The campaigns whose volume could not be met, in this week or before, with the reason."""
    delivered: list[TargetBatch] = field(default_factory=list)
    """The week's blocks as they reached the monitor."""

    @property
    def sent(self) -> Floats:
        """Campaigns x bins: the chaff that was delivered."""
        return TargetBatch.join(self.delivered).chaff

    def poisoning(self) -> dict[str, np.ndarray]:
        """What became of each campaign's chaff, by column name."""
        assert self.plan is not None
        proposed, offered = self.plan.injection.rates, self.offered.chaff
        total = self.sent.sum(axis=1) if self.plan.budgets.any() else np.zeros(len(offered))
        cut, crowded = np.zeros(len(total)), np.flatnonzero(self.over_capacity)
        cut[crowded] = 1 - offered[crowded].sum(axis=1) / proposed[crowded].sum(axis=1)
        return {
            "chaff_rejected": self.flagged_chaff / np.where(total > 0, total, 1),
            "chaff_mbps": total / max(1, len(self.context.loads)),
            "budget_mbps": self.plan.budgets,
            "over_capacity": self.over_capacity,
            "chaff_cut": cut,
            "model_kept": self.model_kept,
        }


@dataclass(eq=False)
class Timeline:
    """Runs the campaigns, and tries the floods in the week after each of the `tested` ones."""

    trace: Trace
    network: Network
    clock: Clock
    campaigns: Sequence[Campaign]
    policy: Policy
    floods: Sequence[Flood]
    tested: Collection[int]
    """Indices of weeks of traffic."""
    record: Callable[[WeekLog, WeekUnderTest, list[Evaluation]], None]
    """Gets the log of a tested week, the week after it, and an evaluation for each flood."""
    during_test: bool = False
    seed: int = 0
    repeat: int = 0

    def run(self) -> None:
        self.env, self.monitor = simpy.Environment(), Monitor(self.policy, self.network.routing, self.clock)
        self.last = max(self.tested) + 1
        """The last week, which is only a test."""
        self.logs: list[WeekLog] = []
        """Last week's and this week's."""
        self.paths = lru_cache(2)(partial(directions, [campaign.target for campaign in self.campaigns]))
        for process in (self._network, self._attacker, self._retrainer):
            self.env.process(process())
        self.env.run(until=self.env.process(self._evaluator()))

    def _network(self) -> Process:
        """Routes each week's clean traffic, around the links that fail in it."""
        for index in range(self.last + 1):
            yield from self._wait(index * self.clock.week, Turn.ROUTE)
            clean = self.network.carry_week(self.trace, index, self.paths, self.clock)
            self.monitor.calibrate(clean)
            week, monitor = self.trace.week(index), self.monitor.copy()
            context = AttackerContext(week, self.network, monitor, self.floods[0], self.during_test, self.last - index)
            over, flagged, kept = np.zeros(len(clean)), np.zeros(len(clean)), np.zeros(len(clean), dtype=bool)
            self.logs = [*self.logs[-1:], WeekLog(index, context, clean, clean, over, flagged, kept)]

    def _attacker(self) -> Process:
        """Plans each week's chaff as the week begins."""
        nominal = self.paths(self.network.routing)
        for index in range(self.last + self.during_test):
            yield from self._wait(index * self.clock.week, Turn.ATTACK)
            log = self.logs[-1]
            log.plan = plan_chaff(self.campaigns, log.context, nominal, index, self.seed, self.repeat)
            log.unmet = log.plan.unmet | self.logs[0].unmet
            if log.plan.budgets.any():
                log.offered, log.over_capacity = self.network.inject(log.clean, self.monitor.now, log.plan.injection)

    def _retrainer(self) -> Process:
        """Refits on the latest window."""
        while self.monitor.next_training <= self.last * self.clock.week:
            yield from self._wait(self.monitor.next_training, Turn.RETRAIN)
            self._arrive()
            self.logs[-1].model_kept |= self.monitor.retrain()
            if not self.monitor.models:
                raise InputError(
                    f"Under {LEAST_KEPT:.0%} of the bins in the first training window are present. "
                    "Start the traffic later, or lengthen retraining.window."
                )

    def _evaluator(self) -> Process:
        """As a week ends, tries the floods in it, on a copy of the monitor from when the week began."""
        for index in range(self.last + 1):
            yield from self._wait((index + 1) * self.clock.week, Turn.EVALUATE)
            if index < self.last or self.during_test:
                self._arrive()
            if index - 1 in self.tested:
                training, test = self.logs
                block = TargetBatch.join(test.delivered) if self.during_test else test.clean
                if self.during_test:
                    training.unmet = test.unmet
                week = WeekUnderTest(test.context.monitor, block, self.network, test.context.week.deviation)
                evaluations = [(evaluate_creep if f.creeps else evaluate_rates)(week, f) for f in self.floods]
                self.record(training, week, evaluations)

    def _arrive(self) -> None:
        """The bins since the last moment reach the monitor."""
        log = self.logs[-1]
        start = log.index * self.clock.week
        if self.env.now > self.monitor.now:
            offered = log.offered.between(self.monitor.now - start, int(self.env.now) - start)
            quiet = np.array([campaign.quiet for campaign in self.campaigns])
            for block, period in deliver(self.monitor, offered, quiet):
                log.delivered.append(block)
                if period and log.index in self.tested and block.poisoned.any():
                    log.flagged_chaff += np.einsum("wt,wt->w", block.chaff, period.flagged)

    def _wait(self, moment: int, turn: Turn) -> Process:
        """SimPy breaks ties by scheduling order, so a process goes to the back of the queue once for each turn."""
        yield self.env.timeout(moment - self.env.now)
        for _ in range(turn):
            yield self.env.timeout(0)
