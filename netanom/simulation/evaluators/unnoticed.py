"""The unnoticed rate: how much a creeping attacker sends without raising a new alarm."""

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

CLIMBS = (2.0, 4.0, 8.0)
"""Steady climbs that are tried beside greed: each ends at this multiple of the mean that greed reached."""
PULSES = (2, 4)
"""Pulses that are tried beside greed: each leaves out one bin in this many."""
PILOT = 7
"""A climb or pulse is first tried in one stretch of this many, and on the others only where it gained there."""


class Creep(NamedTuple):
    """Arrays are targets x bins."""

    rates: Floats
    """What the attacker sends in Mbit/s; NaN in the rest of a stretch in which he could not stay unflagged."""
    counted: Bools
    """The present bins that are not flagged without him."""
    limits: Floats
    """The most that he can send: the flood's size, or the free capacity."""

    @property
    def unnoticed(self) -> Floats:
        """Each target's mean rate over the counted bins."""
        return np.fmax(self.rates, 0).sum(axis=1, where=self.counted) / np.maximum(self.counted.sum(axis=1), 1)


def best_creep(week: WeekUnderTest, flood: Flood) -> Creep:
    """For each target and stretch, the best of greed and, if the detector has memory, of climbs and pulses."""
    block = week.block
    counted = np.concatenate([~period.flagged for period in week.periods], axis=1) & block.present
    limits = np.full(counted.shape, flood.size)
    crowded, room = week.network.room_for_flood(block, flood.size)
    limits[crowded] = np.minimum(room, flood.size)
    best = Creep(_creep(week, limits, counted, flood.bins), counted, limits)
    if not reads_earlier_bins(week.monitor.policy.detector):
        return best

    steps, starts = np.arange(block.bins) % flood.bins + 1, np.arange(0, block.bins, flood.bins)
    caps = [multiple * best.unnoticed[:, None] * steps / flood.bins for multiple in CLIMBS]
    caps += [np.where(steps % period, np.inf, 0) for period in PULSES]

    def totals(rates: Floats) -> Floats:
        return np.add.reduceat(np.where(counted, np.fmax(rates, 0), 0), starts, axis=1)

    def by_bin(stretches: Bools) -> Bools:
        return np.repeat(stretches, flood.bins, axis=1)[:, : block.bins]

    def improve(wanted: Floats, stretches: Bools) -> Bools:
        """Try these rates in these stretches, keep them where they gain, and tell where that is by over 1%."""
        so_far = totals(best.rates)
        if not (hopeful := by_bin(stretches & (totals(wanted) > so_far))).any():
            return np.zeros(so_far.shape, dtype=bool)
        rates = _creep(week, wanted * hopeful, counted & hopeful, flood.bins)
        np.copyto(best.rates, rates, where=by_bin(totals(rates) > so_far))
        return totals(rates) > 1.01 * so_far

    pilot = np.arange(len(starts)) % PILOT == min(PILOT // 2, len(starts) // 2)
    for cap in caps:
        wanted, noticed = np.minimum(limits, cap), np.logical_or.reduceat(np.isnan(best.rates), starts, axis=1)
        gained = improve(wanted, pilot | noticed) & pilot
        improve(wanted, gained.any(axis=1, keepdims=True) & ~pilot & ~noticed)
    return best


def evaluate_creep(week: WeekUnderTest, flood: Flood) -> Evaluation:
    creep, present = best_creep(week, flood), week.block.present.sum()
    at_capacity = creep.counted & (creep.limits < flood.size) & (creep.rates >= creep.limits)
    metrics = {
        "unnoticed_mbps": creep.unnoticed,
        "alarm_rate": 1 - creep.counted.sum(axis=1) / present,
        "flood_cut": at_capacity.sum(axis=1) / np.maximum(creep.counted.sum(axis=1), 1),
    }
    if week.monitor.policy.committee > 1:
        metrics["guaranteed_mbps"] = guaranteed_rates(week, creep.limits, flood.bins)

    def series(target: int) -> dict[str, Floats]:
        alone, rates = np.array([target]), np.fmax(creep.rates[target], 0)
        scores = replay(week.monitor.select(alone), week.block.select(alone), rates[None], flood.bins)[0]
        return week.series(target) | {"score_with_dos": scores, "flood_mbps": rates}

    return Evaluation(metrics, series)


def replay(monitor: Monitor, block: TargetBatch, rates: Floats, stretch: int) -> Floats:
    """Targets x bins: the scores when each stretch of a flood is sent to a copy of the monitor of its own."""
    scores = []
    for start, copy in _stretches(monitor, block, stretch):
        part = block.between(start, start + stretch)
        scores += [period.scores for period in copy.rehearse(_flooded(part, rates[:, start : start + stretch]))]
    return np.concatenate(scores, axis=1)


def _creep(week: WeekUnderTest, wanted: Floats, counted: Bools, stretch: int) -> Floats:
    """All the stretches of a period go side by side, unless a training falls inside one and learns from it."""
    first, nothing = week.monitor.now, np.zeros(len(wanted))
    rates = np.empty(wanted.shape)
    if not any((period.start - first) % stretch for period in week.periods):
        for period in week.periods:
            bins = np.s_[:, period.start - first : period.start - first + period.block.bins]
            rates[bins] = creep_rates(period, wanted[bins], counted[bins], stretch, nothing)
        return rates
    for start, monitor in _stretches(week.monitor, week.block, stretch):
        last = nothing
        for part in monitor.split(week.block.between(start, start + stretch)):
            bins = np.s_[:, monitor.now - first : monitor.now - first + part.bins]
            rates[bins] = creep_rates(monitor.preview(part), wanted[bins], counted[bins], stretch, last)
            last = rates[bins][:, -1]
            monitor.take(_flooded(part, np.fmax(rates[bins], 0)))
    return rates


def _stretches(monitor: Monitor, block: TargetBatch, stretch: int) -> Iterator[tuple[int, Monitor]]:
    """The first bin of each stretch, with a copy of the monitor as the traffic without floods leaves it there."""
    monitor = monitor.copy()
    for start in range(0, block.bins, stretch):
        if monitor.now >= monitor.next_training:
            monitor.retrain()
        yield start, monitor.copy()
        for part in monitor.split(block.between(start, start + stretch)):
            monitor.take(part)


def _flooded(block: TargetBatch, rates: Floats) -> TargetBatch:
    """The block with a flood on top of its chaff."""
    total, uneven = block.chaff + rates, {}
    for target, directions in block.uneven.items():
        share = np.divide(rates[target], total[target], out=np.zeros(block.bins), where=total[target] > 0)[:, None]
        uneven[target] = (1 - share) * directions + share * block.paths[block.path_of_bin, target]
    return replace(block, chaff=total, uneven=uneven)
