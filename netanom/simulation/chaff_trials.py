"""An attacker's trials of chaff, each on a copy of the monitor that he believes in.

A *trial* is one week of chaff. The copy of the monitor, which is the defender, trains on it, and a flood is then tried
against the new model. The scheme `adaptive` chooses its chaff by the results.

A *creep* is a flood that sends, in each bin, as much as stays unflagged. The *unnoticed rate* is what it gets through,
in Mbit/s, and a *stretch* is a run of bins as long as the flood. A bin is *present* if it was measured.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from netanom.attacks.base import TrialResults
from netanom.attacks.floods import DEFAULT_CREEP_SIZE, Flood
from netanom.attacks.injection import Injection
from netanom.core.arrays import Bools, Floats
from netanom.core.units import WEEK_SECONDS
from netanom.detectors.target_batch import TargetBatch
from netanom.network.targets import Target
from netanom.simulation.evaluators.evaluation import WeekUnderTest
from netanom.simulation.evaluators.rates import flood_peaks, whole_stretches
from netanom.simulation.evaluators.unnoticed import best_creep, sampled_creep
from netanom.simulation.monitor import Monitor
from netanom.simulation.network import Network
from netanom.simulation.stealth import as_delivered, creep_rates, deliver, reads_earlier_bins
from netanom.traffic.trace import Week

# These three trade the quality of a trial against its time. They are round numbers, and were not tuned.
_SAMPLE_EVERY = 5
"""Against a detector that reads earlier bins, a creep is slow to work out, and is tried in one stretch of this many."""
_EARLIER_WEEKS = 3
"""Against any other detector, a creep is tried in up to this many earlier weeks too."""
_CACHED_BATCHES = 12
"""How many batches of trials keep their models, for searches that differ only in the flood. The default search makes
fewer."""
_MIN_RATE_SHARE = 1e-6
"""An unnoticed rate counts as at least this share of the largest rate tried, so that it has a logarithm."""
_MIN_PRESENT_SHARE = 0.5
"""An earlier week serves as a test only if more than this share of its bins were measured."""


@dataclass(eq=False)
class _Trained:
    """What a batch of trials leads to, whatever the flood."""

    test: WeekUnderTest
    """With a target for each trial."""
    kept: Bools
    """Trials x bins: the bins that entered training."""
    sent: Floats
    """Trials x bins: the chaff after all cuts."""
    unnoticed: dict[Flood, Floats] = field(default_factory=dict)
    """For each creep that was tried, each trial's unnoticed rate."""


@dataclass(eq=False)
class ChaffTrials:
    """The trials on one target in one week, under the nominal routing."""

    week: Week
    network: Network
    monitor: Monitor
    """For this target alone, as it stands when the week begins."""
    target: Target
    quiet: bool
    """Whether chaff is cut, bin by bin, to what the current model leaves unflagged."""
    during_test: bool
    """Whether chaff goes on while the flood is tried."""
    _cache: dict[tuple[object, ...], _Trained] = field(default_factory=dict)

    def outcome(self, flood: Flood, trials: Floats, weeks: int = 1) -> TrialResults:
        """Train on this week with each trial's chaff, and then test on the same week's traffic.

        Args:
            flood: The DoS that is tried in the test.
            trials: Mbit/s as trials x bins, or trials x flows x bins, without the missing bins.
            weeks: How many times in a row the monitor takes the poisoned week.
        """
        chaff = np.atleast_2d(np.asarray(trials, dtype=float))
        key = (weeks, chaff.shape, chaff.tobytes())
        trained = self._cache.get(key) or self._train(chaff, weeks)
        if len(self._cache) < _CACHED_BATCHES:
            self._cache[key] = trained

        present = self.week.present
        periods = trained.test.periods
        # A creep has no fixed shape. With a profile of 0, its `peaks` are just the scores.
        profile = np.zeros(1) if flood.creeps else flood.profile
        peaks, scores, thresholds = flood_peaks(periods, profile)
        return TrialResults(
            peaks=peaks[:, whole_stretches(present, len(profile))],
            scores=scores[:, present],
            thresholds=thresholds.copy(),
            kept=trained.kept[:, present],
            sent=trained.sent[:, present],
            unnoticed=self._unnoticed(trained, flood),
        )

    def unflagged(self) -> Floats | None:
        """For each present bin, the most chaff that the current model leaves unflagged if no other bin has any.

        It is None if there is no model yet, or if flagged chaff is neither cut nor rejected.
        """
        monitor = self.monitor.copy()
        if not monitor.models or not (self.quiet or monitor.policy.reject_flagged):
            return None
        clean = self._begin_week(monitor, count=1, loads=self.week.loads)
        period = monitor.preview(clean)
        counted = ~period.flagged & self.week.present
        wanted = np.full(counted.shape, self._largest_rate)
        rates = creep_rates(period, wanted, counted, stretch=1, last=np.zeros(1))
        passing = np.where(counted, np.fmax(rates, 0), 0)
        return passing[0, self.week.present]

    def poisoned_share(self, weeks: int) -> float:
        """The share of a model's training bins that lie in poisoned weeks, after this many more of them."""
        coming = weeks * self.monitor.clock.week
        earlier = sum(block.bins for block in self.monitor.history if block.poisoned[0])
        training_bins = min(self.monitor.policy.part, self.monitor.now + coming)
        return min(1.0, (earlier + coming) / training_bins)

    @property
    def window_weeks(self) -> int:
        """The length of the training window in weeks, rounded up."""
        return math.ceil(self.monitor.policy.window / self.monitor.clock.week)

    @cached_property
    def _largest_rate(self) -> float:
        """The most that is tried in a bin where no flood sets a size."""
        return DEFAULT_CREEP_SIZE * float(self.week.loads[self.week.present].mean())

    @property
    def _smallest_rate(self) -> float:
        """The least that an unnoticed rate counts as."""
        return _MIN_RATE_SHARE * self._largest_rate

    def _train(self, chaff: Floats, weeks: int) -> _Trained:
        """Give a copy of the monitor each trial's poisoned week `weeks` times, retrain if due, and set up the test."""
        count = len(chaff)
        injection = Injection.of([self.target] * count, over_all_bins(chaff, self.week))
        monitor = self.monitor.select(np.zeros(count, dtype=int))  # Its one target, once for each trial.
        quiet = np.full(count, self.quiet)

        clean = self._begin_week(monitor, count, self.week.loads)
        offered, _ = self.network.inject(clean, monitor.now, injection)
        # The monitor's own copy of each block tells which bins it rejected.
        blocks = []
        for _ in deliver(monitor, offered, quiet):
            blocks.append(monitor.history[-1])
        taken = TargetBatch.join(blocks)
        for weeks_later in range(1, weeks):
            monitor.remember(replace(taken, times=taken.times + weeks_later * WEEK_SECONDS))
        if monitor.now >= monitor.next_training or not monitor.models:
            monitor.retrain()

        test = self._begin_week(monitor, count, self.week.loads)
        if self.during_test:
            offered, _ = self.network.inject(test, monitor.now, injection)
            test = as_delivered(monitor.copy(), offered, quiet)
        return _Trained(WeekUnderTest(monitor, test, self.network, self.week.deviation), taken.kept, taken.chaff)

    def _begin_week(self, monitor: Monitor, count: int, loads: Floats) -> TargetBatch:
        """Make clean loads the monitor's next week, for `count` trials, and let it set its thresholds on them."""
        routing = self.network.routing
        direction = routing.directions(self.target.flows).mean(axis=0)
        times = monitor.clock.times(monitor.now, len(loads))
        clean = TargetBatch.of(loads, routing, np.tile(direction, (count, 1)), times=times)
        monitor.calibrate(clean)
        return clean

    def _unnoticed(self, trained: _Trained, flood: Flood) -> Floats | None:
        """Each trial's unnoticed rate. For a flood of fixed shape it is worked out only where that is quick."""
        if reads_earlier_bins(self.monitor.policy.detector):
            if not flood.creeps:
                return None
            creep = sampled_creep(trained.test, flood, _SAMPLE_EVERY)
            return np.maximum(creep.unnoticed, self._smallest_rate)

        if not flood.creeps:
            # The search is guided by the unnoticed rate even for a fixed shape, so a week-long creep stands in for it.
            flood = Flood("creep", self._largest_rate, self.monitor.clock.week)
        if flood not in trained.unnoticed:
            trained.unnoticed[flood] = self._mean_over_weeks(trained.test, flood)
        return trained.unnoticed[flood]

    def _mean_over_weeks(self, test: WeekUnderTest, flood: Flood) -> Floats:
        """Each trial's unnoticed rate, as the geometric mean over the test week and the earlier weeks."""
        rates = [best_creep(test, flood).unnoticed]
        for loads in self._earlier_weeks:
            monitor = test.monitor.copy()
            block = self._begin_week(monitor, len(test.block), loads)
            earlier_test = replace(test, monitor=monitor, block=block)
            rates.append(best_creep(earlier_test, flood).unnoticed)
        logs = np.log(np.maximum(rates, self._smallest_rate))
        return np.exp(logs.mean(axis=0))

    @cached_property
    def _earlier_weeks(self) -> list[Floats]:
        """The clean loads of the latest weeks in the window.

        A model fits the week that it learnt from too well, and chaff that pays there may not pay in any other.
        """
        if self.during_test or not self.monitor.history:
            return []
        history = TargetBatch.join(self.monitor.history)
        week = self.monitor.clock.week
        count = min(_EARLIER_WEEKS, self.window_weeks, history.bins // week)
        loads = []
        for weeks_back in range(1, count + 1):
            block = history.last(weeks_back * week).between(0, week)
            if block.present.mean() > _MIN_PRESENT_SHARE and not block.rerouted:
                loads.append(block.loads)
        return loads


def over_all_bins(chaff: Floats, week: Week) -> Floats:
    """Spread chaff for the present bins (its last axis) over the whole week, with none in the missing bins."""
    if chaff.shape[-1] == len(week.loads):
        return chaff
    whole = np.zeros((*chaff.shape[:-1], len(week.loads)))
    whole[..., week.present] = chaff
    return whole
