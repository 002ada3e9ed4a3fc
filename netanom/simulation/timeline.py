"""The weekly loop. Week-Long and Boiling Frog (Rubinstein et al., 2009) are two schedules on this one simulation.

Time is in whole bins. Four SimPy processes act at their own moments: the network routes a week, the attacker plans its
chaff, the defender retrains, and the evaluator tries floods. The bins between two moments arrive together, as arrays.
Every campaign has its own target, chaff and model, and all share the clean traffic.

SimPy is a library for discrete-event simulation. Each process is a generator below, which sleeps at `yield` until its
next moment. A week is *tested* if floods are tried, in the week after it, against the models that it leaves behind.
Chaff is *quiet* if it is cut to what the current model leaves unflagged.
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
from netanom.detectors.batch import refits_running_model
from netanom.detectors.target_batch import TargetBatch
from netanom.network.targets import directions
from netanom.simulation.attacker import Campaign, ChaffPlan, plan_chaff
from netanom.simulation.attacker_context import AttackerContext
from netanom.simulation.evaluators.evaluation import Evaluation, WeekUnderTest
from netanom.simulation.evaluators.rates import evaluate_rates
from netanom.simulation.evaluators.unnoticed import evaluate_creep
from netanom.simulation.monitor import Monitor
from netanom.simulation.network import Network
from netanom.simulation.policy import MIN_KEPT_SHARE, Clock, Policy
from netanom.simulation.stealth import as_delivered, deliver
from netanom.traffic.trace import Trace

Process = Generator[simpy.Event, None, None]


class Turn(IntEnum):
    """The order in which processes act at the same moment."""

    EVALUATE = 0
    RETRAIN = 1
    ROUTE = 2
    ATTACK = 3


class WeekLog:
    """What happened in one week of traffic. Arrays have a row for each campaign.

    Attributes:
        index: The week, from 0.
        clean: Its traffic without chaff.
        monitor: The defender as the week began.
        context: What the attacker could know of the week.
        plan: The chaff that he planned, if this is not the final test week.
        unmet: The campaigns whose volume could not be met, in this week or before, with the reason.
        offered: The traffic with the chaff that the links have room for.
        delivered: The week's blocks as they reached the monitor. Quiet chaff is cut in them.
        over_capacity: The share of the bins in which the planned chaff passes a known capacity.
        flagged_chaff: The sum of the chaff in flagged bins.
        model_kept: Whether a retraining found too few bins, and left the old model in place.
    """

    def __init__(self, index: int, clean: TargetBatch, monitor: Monitor, context: AttackerContext) -> None:
        self.index = index
        self.clean = clean
        self.monitor = monitor
        self.context = context
        self.plan: ChaffPlan | None = None
        self.unmet: dict[int, str] = {}
        self.offered = clean
        self.delivered: list[TargetBatch] = []
        self.over_capacity: Floats = np.zeros(len(clean))
        self.flagged_chaff = np.zeros(len(clean))
        self.model_kept = np.zeros(len(clean), dtype=bool)

    @property
    def sent(self) -> Floats:
        """Campaigns x bins: the chaff that was delivered, in Mbit/s."""
        return TargetBatch.join(self.delivered).chaff

    def poisoning(self) -> dict[str, np.ndarray]:
        """What became of each campaign's chaff, by the name of its column in the results."""
        assert self.plan is not None
        total_sent = np.zeros(len(self.clean))
        if self.plan.budgets.any():
            total_sent = self.sent.sum(axis=1)
        present_bins = len(self.context.loads)

        crowded = np.flatnonzero(self.over_capacity)
        planned = self.plan.injection.rates[crowded].sum(axis=1)
        carried = self.offered.chaff[crowded].sum(axis=1)
        cut = np.zeros(len(self.clean))
        cut[crowded] = 1 - carried / planned
        return {
            "chaff_rejected": self.flagged_chaff / np.where(total_sent > 0, total_sent, 1),
            "chaff_mbps": total_sent / max(1, present_bins),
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
    """The weeks of traffic, from 0, whose models are tested."""
    record: Callable[[WeekLog, WeekUnderTest, list[Evaluation]], None]
    """Gets the log of a tested week, the week after it, and an evaluation for each flood."""
    during_test: bool = False
    """Whether chaff goes on while floods are tried."""
    seed: int = 0
    repeat: int = 0
    surrogate: Policy | None = field(default=None, kw_only=True)
    """The defender that the attacker believes in, if that is not the real one. He runs it on the same traffic."""

    def run(self) -> None:
        """Simulate every week up to the one after the last tested week. The results go to `record`."""
        self._env = simpy.Environment()
        self._monitor = Monitor(self.policy, self.network.routing, self.clock)
        self._attackers_monitor = self._monitor
        if self.surrogate:
            self._attackers_monitor = Monitor(self.surrogate, self.network.routing, self.clock)
        self._final_week = max(self.tested) + 1
        self._logs: list[WeekLog] = []  # Only the previous week's and the current one's.
        targets = [campaign.target for campaign in self.campaigns]
        # Gives the campaigns' directions (campaigns x links) under a routing.
        self._paths = lru_cache(maxsize=2)(partial(directions, targets))

        self._env.process(self._route())
        self._env.process(self._attack())
        self._env.process(self._retrain())
        self._env.run(until=self._env.process(self._evaluate()))

    def _route(self) -> Process:
        """As a week begins, route its clean traffic around the links that fail in it."""
        for index in range(self._final_week + 1):
            yield from self._wait(index * self.clock.week, Turn.ROUTE)
            clean = self.network.carry_week(self.trace, index, self._paths, self.clock)
            self._monitor.calibrate(clean)
            if self.surrogate:
                self._attackers_monitor.retrain_if_due()
                self._attackers_monitor.calibrate(clean)
            context = AttackerContext(
                self.trace.week(index),
                self.network,
                self._attackers_monitor.copy(),
                self.floods[0],
                self.during_test,
                weeks_left=self._final_week - index,
            )
            log = WeekLog(index, clean, self._monitor.copy(), context)
            self._logs = [*self._logs[-1:], log]

    def _attack(self) -> Process:
        """As a week begins, plan its chaff, and cut that to the links' capacity."""
        nominal_paths = self._paths(self.network.routing)
        weeks = self._final_week + 1 if self.during_test else self._final_week
        for index in range(weeks):
            yield from self._wait(index * self.clock.week, Turn.ATTACK)
            log = self._logs[-1]
            log.plan = plan_chaff(self.campaigns, log.context, nominal_paths, index, self.seed, self.repeat)
            unmet_before = self._logs[0].unmet
            log.unmet = log.plan.unmet | unmet_before
            if log.plan.budgets.any():
                log.offered, log.over_capacity = self.network.inject(log.clean, self._monitor.now, log.plan.injection)

    def _retrain(self) -> Process:
        """Whenever the policy says so, fit new models to the latest window."""
        while self._monitor.next_training <= self._final_week * self.clock.week:
            yield from self._wait(self._monitor.next_training, Turn.RETRAIN)
            self._deliver_bins()
            kept_old_model = self._monitor.retrain(skipped=self._unneeded_models())
            self._logs[-1].model_kept |= kept_old_model
            if not self._monitor.models:
                raise InputError(
                    f"Under {MIN_KEPT_SHARE:.0%} of the bins in the first training window are present. "
                    "Start the traffic later, or lengthen retraining.window."
                )

    def _unneeded_models(self) -> Bools | None:
        """For each campaign, whether next week's model would affect no result; None if every model is to be fitted.

        A long window makes a fit costly, so these models are skipped.
        """
        policy = self.policy
        log = self._logs[-1]
        week = self.clock.week
        next_week = log.index + 1
        if next_week >= min(self.tested):
            return None
        if policy.reject_flagged or refits_running_model(policy.detector):
            return None  # Each model shapes the one after it.
        if policy.every != week or policy.window < 2 * week:
            return None  # Only weekly fits to a long window are skipped.
        if log.clean.present.sum() < MIN_KEPT_SHARE * policy.window:
            return None  # The next training may find too few bins, and then this model stays.
        # What remains is quiet chaff, which is cut to the model's threshold.
        is_needed = [campaign.quiet and campaign.schedule.volume(next_week) > 0 for campaign in self.campaigns]
        return ~np.array(is_needed)

    def _evaluate(self) -> Process:
        """As a week ends, try the floods in it, on a copy of the monitor from when the week began."""
        for index in range(self._final_week + 1):
            yield from self._wait((index + 1) * self.clock.week, Turn.EVALUATE)
            if index < self._final_week or self.during_test:
                self._deliver_bins()
            if index - 1 not in self.tested:
                continue
            training, test = self._logs
            block = test.clean
            if self.during_test:
                block = TargetBatch.join(test.delivered)
                training.unmet = test.unmet
            week = WeekUnderTest(test.monitor, block, self.network, test.context.week.deviation)
            self.record(training, week, [_try_flood(week, flood) for flood in self.floods])

    def _deliver_bins(self) -> None:
        """Bring the monitor up to the present moment."""
        if self._env.now == self._monitor.now:
            return
        log = self._logs[-1]
        start = log.index * self.clock.week
        offered = log.offered.between(self._monitor.now - start, int(self._env.now) - start)
        quiet = np.array([campaign.quiet for campaign in self.campaigns])
        if self.surrogate:
            # The attacker cuts quiet chaff to the thresholds of the detector that he believes in, not the real one.
            offered = as_delivered(self._attackers_monitor, offered, quiet)
            quiet = np.zeros_like(quiet)
        for block, period in deliver(self._monitor, offered, quiet):
            log.delivered.append(block)
            if period and log.index in self.tested and block.poisoned.any():
                # For each campaign, the sum of its chaff over its flagged bins.
                log.flagged_chaff += np.einsum("ij,ij->i", block.chaff, period.flagged)

    def _wait(self, moment: int, turn: Turn) -> Process:
        """Wait for a bin, and then for a turn within that moment."""
        yield self._env.timeout(moment - self._env.now)
        # SimPy breaks ties in the order of scheduling, so a process goes to the back of the queue once for each turn.
        for _ in range(turn):
            yield self._env.timeout(0)


def _try_flood(week: WeekUnderTest, flood: Flood) -> Evaluation:
    if flood.creeps:
        return evaluate_creep(week, flood)
    return evaluate_rates(week, flood)
