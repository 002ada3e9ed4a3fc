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
PULSE_INTERVALS = (2, 4)
"""Each pulsed attack leaves out one bin in this many."""
PILOT_INTERVAL = 7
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
    counted = week.unflagged
    limits = _limits(week, flood)
    greedy_rates = _creep(week, limits, counted, flood.bins)
    best = CreepAttack(greedy_rates, counted, limits)
    if not reads_earlier_bins(week.monitor.policy.detector):
        return best

    starts = np.arange(0, week.block.bins, flood.bins)
    first_pilot = min(PILOT_INTERVAL, len(starts)) // 2
    is_pilot = np.arange(len(starts)) % PILOT_INTERVAL == first_pilot
    for cap in _climbs_and_pulses(best.unnoticed, week.block.bins, flood.bins):
        wanted = np.minimum(limits, cap)
        # Targets x stretches. Where the best attack so far was noticed, a gentler one is always worth a try.
        noticed = np.logical_or.reduceat(np.isnan(best.rates), starts, axis=1)
        tried_first = is_pilot | noticed
        gained = _improve(week, best, wanted, tried_first, flood.bins)
        promising = (gained & is_pilot).any(axis=1, keepdims=True)
        _improve(week, best, wanted, promising & ~tried_first, flood.bins)
    return best


def sampled_creep(week: WeekUnderTest, flood: Flood, every: int) -> CreepAttack:
    """A quick estimate: the greedy attack, tried and counted in one stretch of `every`."""
    stretch_of_bin = np.arange(week.block.bins) // flood.bins
    first_sampled = min(every, stretch_of_bin[-1]) // 2
    counted = week.unflagged & (stretch_of_bin % every == first_sampled)
    limits = _limits(week, flood)
    rates = _creep_by_period(week, limits, counted, flood.bins)
    return CreepAttack(rates, counted, limits)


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


def _limits(week: WeekUnderTest, flood: Flood) -> Floats:
    """Targets x bins: the flood's size, or the free capacity where that is less."""
    limits = np.full(week.block.chaff.shape, flood.size)
    crowded, room = week.network.room_for_flood(week.block, flood.size)
    limits[crowded] = np.minimum(room, flood.size)
    return limits


def _climbs_and_pulses(greedy_means: Floats, bins: int, stretch: int) -> list[Floats]:
    """The caps on each bin's rate that turn the greedy attack into each climb and each pulsed attack."""
    step_in_stretch = np.arange(bins) % stretch + 1
    caps: list[Floats] = []
    for height in CLIMB_HEIGHTS:
        final_rates = height * greedy_means[:, None]
        caps.append(final_rates * step_in_stretch / stretch)
    for interval in PULSE_INTERVALS:
        is_pause = step_in_stretch % interval == 0
        caps.append(np.where(is_pause, 0, np.inf))
    return caps


def _improve(week: WeekUnderTest, best: CreepAttack, wanted: Floats, chosen: Bools, stretch: int) -> Bools:
    """Try a creep of up to `wanted` in the chosen targets x stretches, and write it into `best` where it sends more.

    Returns:
        Targets x stretches: where it gained by `PILOT_GAIN` or more.
    """
    bins = week.block.bins
    starts = np.arange(0, bins, stretch)
    stretch_of_bin = np.arange(bins) // stretch

    def totals(rates: Floats) -> Floats:
        """Targets x stretches: the sum of the rates over the counted bins."""
        counted_rates = np.where(best.counted, np.fmax(rates, 0), 0)
        return np.add.reduceat(counted_rates, starts, axis=1)

    before = totals(best.rates)
    could_gain = chosen & (totals(wanted) > before)
    if not could_gain.any():
        return could_gain
    tried = could_gain[:, stretch_of_bin]
    rates = _creep(week, wanted * tried, best.counted & tried, stretch)
    after = totals(rates)
    is_better = after > before
    np.copyto(best.rates, rates, where=is_better[:, stretch_of_bin])
    return after > PILOT_GAIN * before


def _creep(week: WeekUnderTest, wanted: Floats, counted: Bools, stretch: int) -> Floats:
    """The largest unflagged rates up to `wanted`, as targets x bins."""
    if week.trains_within_a_stretch(stretch):
        return _creep_by_stretch(week, wanted, counted, stretch)
    return _creep_by_period(week, wanted, counted, stretch)


def _creep_by_period(week: WeekUnderTest, wanted: Floats, counted: Bools, stretch: int) -> Floats:
    """A creep that no training learns from, so that all the stretches of a period can go side by side."""
    no_rates = np.zeros(len(wanted))
    rates = np.empty(wanted.shape)
    for period in week.periods:
        bins = week.bins_of(period.start, period.block.bins)
        rates[:, bins] = creep_rates(period, wanted[:, bins], counted[:, bins], stretch, no_rates)
    return rates


def _creep_by_stretch(week: WeekUnderTest, wanted: Floats, counted: Bools, stretch: int) -> Floats:
    """A creep in which each stretch has its own monitor, because a training inside it learns from the flood so far."""
    rates = np.empty(wanted.shape)
    for start, monitor in _monitors_by_stretch(week.monitor, week.block, stretch):
        last_rates: Floats = np.zeros(len(wanted))
        for piece in monitor.split(week.block.between(start, start + stretch)):
            bins = week.bins_of(monitor.now, piece.bins)
            sent = creep_rates(monitor.preview(piece), wanted[:, bins], counted[:, bins], stretch, last_rates)
            rates[:, bins] = sent
            last_rates = sent[:, -1]
            monitor.take(_with_flood(piece, np.fmax(sent, 0)))
    return rates


def _monitors_by_stretch(monitor: Monitor, block: TargetBatch, stretch: int) -> Iterator[tuple[int, Monitor]]:
    """The first bin of each stretch, with a copy of the monitor as the traffic without floods leaves it there."""
    monitor = monitor.copy()
    for start in range(0, block.bins, stretch):
        monitor.retrain_if_due()
        yield start, monitor.copy()
        for piece in monitor.split(block.between(start, start + stretch)):
            monitor.take(piece)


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
