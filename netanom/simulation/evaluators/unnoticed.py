"""The unnoticed rate: how much a creeping attacker sends without raising a new alarm.

The test week is cut into stretches as long as the flood, and in each the attacker starts afresh. The greedy attack
sends the largest unflagged rate in every bin. That is the best one against a detector that reads one bin alone.
Against any other, holding back now may let more pass later, so slower climbs and pulses are tried too.

A *creep* is any of these attacks. A *climb* raises its rate steadily through the stretch, and a *pulsed* attack pauses
at regular intervals. Each is first tried in a sample of the stretches, the *pilot*.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netanom.attacks.floods import Flood
from netanom.core.arrays import Bools, Floats
from netanom.detectors.target_batch import TargetBatch
from netanom.simulation.evaluators.evaluation import Evaluation, WeekUnderTest
from netanom.simulation.evaluators.guarantee import guaranteed_rates
from netanom.simulation.monitor import Monitor
from netanom.simulation.stealth import creep_rates, reads_earlier_bins

# These four are round numbers. More climbs and pulses, or a larger pilot, can only find more, and take longer.
CLIMB_HEIGHTS = (2.0, 4.0, 8.0)
"""Each steady climb ends at this multiple of the mean rate of the greedy attack."""
PULSE_PERIODS = (2, 4)
"""Each pulsed attack leaves out one bin in this many."""
PILOT_PERIOD = 7
"""A climb or pulse is first tried in one stretch of this many."""
PILOT_GAIN = 1.01
"""It is then tried in the other stretches if it sent this multiple of the best so far in any of those."""


class CreepAttack(NamedTuple):
    """An attack on every target throughout the test week. Arrays are targets x bins."""

    rates: Floats
    """What the attacker sends in Mbit/s. It is NaN in the rest of a stretch in which no rate stayed unflagged."""
    counted: Bools
    """The present bins that are not flagged without the attack."""
    limits: Floats
    """The most that can be sent: the flood's size, or the free capacity."""

    @property
    def unnoticed(self) -> Floats:
        """Each target's mean rate over the counted bins."""
        totals = np.fmax(self.rates, 0).sum(axis=1, where=self.counted)
        return totals / np.maximum(self.counted.sum(axis=1), 1)


def evaluate_creep(week: WeekUnderTest, flood: Flood) -> Evaluation:
    """Each target's unnoticed rate in a test week, and its guaranteed rate if the monitor has a committee."""
    creep = best_creep(week, flood)
    counted_bins = creep.counted.sum(axis=1)
    at_capacity = creep.counted & (creep.limits < flood.size) & (creep.rates >= creep.limits)
    metrics = {
        "unnoticed_mbps": creep.unnoticed,
        "alarm_rate": 1 - counted_bins / week.block.present.sum(),
        "flood_cut": at_capacity.sum(axis=1) / np.maximum(counted_bins, 1),
    }
    if week.monitor.policy.committee > 1:
        metrics["guaranteed_mbps"] = guaranteed_rates(week, creep.limits, flood.bins)

    def series(target: int) -> dict[str, Floats]:
        alone = np.array([target])
        rates = np.fmax(creep.rates[alone], 0)
        scores = replay(week.monitor.select(alone), week.block.select(alone), rates, flood.bins)
        return week.series(target) | {"score_with_dos": scores[0], "flood_mbps": rates[0]}

    return Evaluation(metrics, series)


def best_creep(week: WeekUnderTest, flood: Flood) -> CreepAttack:
    """For each target and stretch, the attack that sends the most."""
    block = week.block
    flagged = np.concatenate([period.flagged for period in week.periods], axis=1)
    counted = ~flagged & block.present
    limits = np.full(counted.shape, flood.size)
    crowded, room = week.network.room_for_flood(block, flood.size)
    limits[crowded] = np.minimum(room, flood.size)
    best = CreepAttack(_creep(week, limits, counted, flood.bins), counted, limits)
    if not reads_earlier_bins(week.monitor.policy.detector):
        return best

    # `best` is the greedy attack so far. A climb or a pulse is the same attack under a cap on each bin's rate.
    step_in_stretch = np.arange(block.bins) % flood.bins + 1
    caps = [height * best.unnoticed[:, None] * step_in_stretch / flood.bins for height in CLIMB_HEIGHTS]
    caps += [np.where(step_in_stretch % period == 0, 0, np.inf) for period in PULSE_PERIODS]
    starts = np.arange(0, block.bins, flood.bins)
    pilot = np.arange(len(starts)) % PILOT_PERIOD == min(PILOT_PERIOD // 2, len(starts) // 2)
    for cap in caps:
        wanted = np.minimum(limits, cap)
        # Where the best attack so far was noticed, a gentler one is always worth a try.
        noticed = np.logical_or.reduceat(np.isnan(best.rates), starts, axis=1)
        gained = _improve(week, best, wanted, pilot | noticed, flood.bins)
        promising = (gained & pilot).any(axis=1, keepdims=True)
        _improve(week, best, wanted, promising & ~pilot & ~noticed, flood.bins)
    return best


def replay(monitor: Monitor, block: TargetBatch, rates: Floats, stretch: int) -> Floats:
    """The scores when each stretch of a flood is sent to its own copy of the monitor.

    Args:
        monitor: As it stands before the block.
        block: The traffic without the flood.
        rates: Targets x bins, the flood in Mbit/s.
        stretch: The bins in a stretch.

    Returns:
        Targets x bins.
    """
    scores = []
    for start, own_monitor in _monitors_by_stretch(monitor, block, stretch):
        flooded = _with_flood(block.between(start, start + stretch), rates[:, start : start + stretch])
        scores += [period.scores for period in own_monitor.rehearse(flooded)]
    return np.concatenate(scores, axis=1)


def _improve(week: WeekUnderTest, best: CreepAttack, wanted: Floats, chosen: Bools, stretch: int) -> Bools:
    """Try a creep of up to `wanted` in the chosen targets x stretches, and write it into `best` where it sends more.

    Returns:
        Targets x stretches: where it gained by `PILOT_GAIN` or more.
    """
    bins = week.block.bins
    starts = np.arange(0, bins, stretch)
    stretch_of_bin = np.arange(bins) // stretch

    def totals(rates: Floats) -> Floats:
        return np.add.reduceat(np.where(best.counted, np.fmax(rates, 0), 0), starts, axis=1)

    before = totals(best.rates)
    could_gain = chosen & (totals(wanted) > before)
    if not could_gain.any():
        return could_gain
    tried = could_gain[:, stretch_of_bin]
    rates = _creep(week, wanted * tried, best.counted & tried, stretch)
    after = totals(rates)
    np.copyto(best.rates, rates, where=(after > before)[:, stretch_of_bin])
    return after > PILOT_GAIN * before


def _creep(week: WeekUnderTest, wanted: Floats, counted: Bools, stretch: int) -> Floats:
    """The largest unflagged rates up to `wanted`, as targets x bins."""
    first = week.monitor.now
    no_rates = np.zeros(len(wanted))
    rates = np.empty(wanted.shape)
    if not any((period.start - first) % stretch for period in week.periods):
        # No training falls inside a stretch, so all the stretches of a period can go side by side.
        for period in week.periods:
            bins = np.s_[:, period.start - first : period.start - first + period.block.bins]
            rates[bins] = creep_rates(period, wanted[bins], counted[bins], stretch, no_rates)
        return rates

    # A training inside a stretch learns from the flood so far, so each stretch needs its own monitor.
    for start, monitor in _monitors_by_stretch(week.monitor, week.block, stretch):
        last_rates = no_rates
        for part in monitor.split(week.block.between(start, start + stretch)):
            bins = np.s_[:, monitor.now - first : monitor.now - first + part.bins]
            rates[bins] = creep_rates(monitor.preview(part), wanted[bins], counted[bins], stretch, last_rates)
            last_rates = rates[bins][:, -1]
            monitor.take(_with_flood(part, np.fmax(rates[bins], 0)))
    return rates


def _monitors_by_stretch(monitor: Monitor, block: TargetBatch, stretch: int) -> Iterator[tuple[int, Monitor]]:
    """The first bin of each stretch, with a copy of the monitor as the traffic without floods leaves it there."""
    monitor = monitor.copy()
    for start in range(0, block.bins, stretch):
        monitor.retrain_if_due()
        yield start, monitor.copy()
        for part in monitor.split(block.between(start, start + stretch)):
            monitor.take(part)


def _with_flood(block: TargetBatch, rates: Floats) -> TargetBatch:
    """The block with a flood of targets x bins on top of its chaff."""
    total = block.chaff + rates
    uneven = {}
    for target, chaff_directions in block.uneven.items():
        # A flood is shared evenly by a group's flows, so the sum goes in a weighted mean of both directions.
        flood_share = np.divide(rates[target], total[target], out=np.zeros(block.bins), where=total[target] > 0)
        flood_directions = block.paths[block.path_of_bin, target]
        uneven[target] = chaff_directions + flood_share[:, None] * (flood_directions - chaff_directions)
    return replace(block, chaff=total, uneven=uneven)
