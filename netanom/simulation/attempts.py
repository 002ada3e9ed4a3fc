"""An attacker's trials of chaff, each on a copy of the defender's monitor."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from netanom.attacks.base import Outcome
from netanom.attacks.floods import Flood
from netanom.attacks.injection import Injection
from netanom.core.arrays import Bools, Floats
from netanom.core.units import WEEK_SECONDS
from netanom.detectors.base import is_online
from netanom.detectors.target_batch import TargetBatch
from netanom.network.targets import Target
from netanom.simulation.evaluators.evaluation import WeekUnderTest
from netanom.simulation.evaluators.rates import flood_peaks, whole_stretches
from netanom.simulation.evaluators.unnoticed import Creep, best_creep
from netanom.simulation.monitor import Monitor
from netanom.simulation.network import Network
from netanom.simulation.stealth import creep_rates, deliver, reads_earlier_bins
from netanom.traffic.trace import Week

_LARGEST_RATE = 20.0
"""In mean link loads: the most that is tried in a bin where no flood sets a size."""
_SAMPLED = 5
"""Against a detector that reads earlier bins, a creep is tried in one stretch of this many."""
_EARLIER_WEEKS = 3
"""Against any other, it is tried in up to this many earlier weeks too."""
_REMEMBERED = 12
"""The batches of trials whose models are kept, for searches that differ only in the flood."""


@dataclass(eq=False)
class _Trained:
    """What a batch of trials leads to, whatever the flood."""

    test: WeekUnderTest
    kept: Bools
    sent: Floats
    unnoticed: dict[Flood, Floats] = field(default_factory=dict)


@dataclass(eq=False)
class Attempts:
    """One target in one week, under the nominal routing."""

    week: Week
    network: Network
    monitor: Monitor
    """For this target alone, as it stands when the week begins."""
    target: Target
    quiet: bool
    during_test: bool
    memo: dict[object, object] = field(default_factory=dict)
    _trained: dict[tuple[object, ...], _Trained] = field(default_factory=dict)

    def outcome(self, flood: Flood, trials: Floats, weeks: int = 1) -> Outcome:
        """The monitor takes this week with each trial's chaff, `weeks` times over, and then once more as a test."""
        chaff, present = np.atleast_2d(np.asarray(trials, dtype=float)), self.week.present
        trained = self._trained.get(key := (weeks, chaff.shape, chaff.tobytes())) or self._train(chaff, weeks)
        if len(self._trained) < _REMEMBERED:
            self._trained[key] = trained

        creep = flood if flood.creeps else Flood("creep", self._largest_rate, self.monitor.clock.week)
        if creep not in trained.unnoticed and (flood.creeps or not reads_earlier_bins(self.monitor.policy.detector)):
            tests = [trained.test, *(self._retest(trained.test, loads) for loads in self._earlier_weeks)]
            rates = np.maximum([_unnoticed(test, creep) for test in tests], 1e-6 * self._largest_rate)
            trained.unnoticed[creep] = np.exp(np.log(rates).mean(axis=0))
        profile = np.zeros(1) if flood.creeps else flood.profile
        peaks, _, thresholds = flood_peaks(trained.test.periods, profile)
        peaks = peaks[:, whole_stretches(present, len(profile))]
        kept, sent = trained.kept[:, present], trained.sent[:, present]
        return Outcome(peaks, thresholds.copy(), kept, sent, trained.unnoticed.get(creep))

    @cached_property
    def unflagged(self) -> Floats | None:
        """For each present bin, the most that the current model lets pass there alone; None if that does not matter."""
        monitor = self.monitor.copy()
        if not monitor.models or not (self.quiet or monitor.policy.reject_flagged):
            return None
        period = monitor.preview(self._begin_week(monitor, 1))
        counted = ~period.flagged & self.week.present
        rates = creep_rates(period, np.full(counted.shape, self._largest_rate), counted, 1, np.zeros(1))
        return np.where(counted, np.fmax(rates, 0), 0)[0, self.week.present]

    def poisoned_share(self, weeks: int) -> float:
        """The share of what a model learns from that carries chaff, after this many more poisoned weeks."""
        week, part = self.monitor.clock.week, self.monitor.policy.part
        earlier = sum(block.bins for block in self.monitor.history if block.poisoned[0])
        return min(1.0, (earlier + weeks * week) / min(part, self.monitor.now + weeks * week))

    @property
    def window_weeks(self) -> int:
        return math.ceil(self.monitor.policy.window / self.monitor.clock.week)

    @cached_property
    def _largest_rate(self) -> float:
        return _LARGEST_RATE * float(self.week.loads[self.week.present].mean())

    @cached_property
    def _earlier_weeks(self) -> list[Floats]:
        """The clean loads of the latest weeks in the window.

        A model fits the week that it learnt from too well, and chaff that pays there may not pay in any other.
        """
        if self.during_test or not self.monitor.history or reads_earlier_bins(self.monitor.policy.detector):
            return []
        history, week = TargetBatch.join(self.monitor.history), self.monitor.clock.week
        count = min(_EARLIER_WEEKS, self.window_weeks, history.bins // week)
        blocks = [history.last(back * week).between(0, week) for back in range(1, count + 1)]
        return [block.loads for block in blocks if block.present.mean() > 0.5 and not block.rerouted]

    def _retest(self, test: WeekUnderTest, loads: Floats) -> WeekUnderTest:
        monitor = test.monitor.copy()
        return replace(test, monitor=monitor, block=self._begin_week(monitor, len(test.block), loads))

    def _begin_week(self, monitor: Monitor, count: int, loads: Floats | None = None) -> TargetBatch:
        """This week's clean loads, or others, for `count` trials, with the monitor's thresholds set on them."""
        loads = self.week.loads if loads is None else loads
        routing, times = self.network.routing, monitor.clock.times(monitor.now, len(loads))
        directions = np.tile(routing.directions(self.target.flows).mean(axis=0), (count, 1))
        clean = TargetBatch.of(loads, routing, directions, times=times)
        monitor.calibrate(clean)
        return clean

    def _train(self, chaff: Floats, weeks: int) -> _Trained:
        count, chaff = len(chaff), over_all_bins(chaff, self.week)
        injection = Injection([self.target] * count, chaff)
        if chaff.ndim == 3:
            shares = {place: shares_of(own) for place, own in enumerate(chaff) if (own != own[0]).any()}
            injection = Injection(injection.targets, chaff.sum(axis=1), shares)
        monitor, quiet = self.monitor.select(np.zeros(count, dtype=int)), np.full(count, self.quiet)

        offered, _ = self.network.inject(self._begin_week(monitor, count), monitor.now, injection)
        rejects = monitor.policy.reject_flagged
        taken = TargetBatch.join(
            [
                replace(block, kept=block.kept & ~period.flagged) if period and rejects else block
                for block, period in deliver(monitor, offered, quiet)
            ]
        )
        policy = monitor.policy
        if 1 < policy.committee < 2 * weeks and policy.part == taken.bins and policy.every <= taken.bins:
            # Most members would be the same, and their vote the committee's, so one model does for all.
            monitor.policy, monitor.members, weeks = replace(policy, committee=1, window=policy.part), [], 1
            monitor.models = [] if is_online(policy.detector) else monitor.models
        for repeat in range(1, weeks):
            monitor.remember(replace(taken, times=taken.times + repeat * WEEK_SECONDS))
        if monitor.now >= monitor.next_training or not monitor.models:
            monitor.retrain()

        test = self._begin_week(monitor, count)
        if self.during_test:
            offered, _ = self.network.inject(test, monitor.now, injection)
            test = TargetBatch.join([block for block, _ in deliver(monitor.copy(), offered, quiet)])
        return _Trained(WeekUnderTest(monitor, test, self.network, self.week.deviation), taken.kept, taken.chaff)


def _unnoticed(week: WeekUnderTest, flood: Flood) -> Floats:
    """Each trial's unnoticed rate. Where every bin needs a search of its own, it is that of greed, on a sample."""
    if not reads_earlier_bins(week.monitor.policy.detector):
        return best_creep(week, flood).unnoticed
    limits = np.full(week.block.chaff.shape, flood.size)
    crowded, room = week.network.room_for_flood(week.block, flood.size)
    limits[crowded] = np.minimum(room, flood.size)
    stretches = np.arange(week.block.bins) // flood.bins
    sampled = (stretches % _SAMPLED == min(_SAMPLED // 2, stretches[-1] // 2)) & week.block.present
    counted = np.hstack([~period.flagged for period in week.periods]) & sampled
    rates = np.empty(limits.shape)
    for period in week.periods:
        first = period.start - week.monitor.now
        bins = np.s_[:, first : first + period.block.bins]
        rates[bins] = creep_rates(period, limits[bins], counted[bins], flood.bins, np.zeros(len(limits)))
    return Creep(rates, counted, limits).unnoticed


def over_all_bins(chaff: Floats, week: Week) -> Floats:
    """Chaff for the present bins (the last axis), spread over the whole week."""
    if chaff.shape[-1] == len(week.loads):
        return chaff
    whole = np.zeros((*chaff.shape[:-1], len(week.loads)))
    whole[..., week.present] = chaff
    return whole


def shares_of(chaff: Floats) -> Floats:
    """Each flow's share of a group's chaff (flows x bins); even in bins that have none."""
    total = chaff.sum(axis=0)
    return np.divide(chaff, total, out=np.full(chaff.shape, 1 / len(chaff)), where=total > 0)
