"""Traffic that is held under the threshold, bin by bin: quiet chaff, and the steps of a creep."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.detectors.base import Detector, is_online, memory_of
from netanom.detectors.target_batch import TargetBatch
from netanom.simulation.monitor import Monitor
from netanom.simulation.period import ModelPeriod

_CLEARANCE = 1 - 1e-6
"""A rate that the threshold limits is lowered by this factor, so that rounding cannot flag it in a replay."""


def reads_earlier_bins(detector: Detector) -> bool:
    return is_online(detector) or memory_of(detector) > 0


def deliver(monitor: Monitor, offered: TargetBatch, quiet: Bools) -> Iterator[tuple[TargetBatch, ModelPeriod | None]]:
    """Step the monitor through these bins, and yield each part as it was sent, with its period.

    The chaff of the `quiet` targets is first cut to what the models leave unflagged.
    """
    for block in monitor.split(offered):
        if monitor.models and (quiet & block.poisoned).any():
            period = monitor.preview(block).before_chaff()
            wanted = np.where(quiet[:, None] & ~period.flagged & block.present, block.chaff, 0)
            block = replace(block, chaff=np.where(quiet[:, None], _quiet_rates(period, wanted), block.chaff))
        yield block, monitor.take(block)


def _quiet_rates(period: ModelPeriod, wanted: Floats) -> Floats:
    if not reads_earlier_bins(period.models[0]):
        return independent_rates(period, wanted)
    rates = np.zeros(wanted.shape)
    for targets in _side_by_side(period, np.flatnonzero(wanted.any(axis=1)), 1):
        trials = period.trials(targets, np.zeros(len(targets), dtype=int))
        sent = np.ascontiguousarray(wanted[targets].T)
        for row in sent:
            if len(asked := np.flatnonzero(row)):
                row[asked] = np.fmax(_cleared(trials.largest_unflagged(asked, row[asked]), row[asked]), 0)
            trials.send(row)
        rates[targets] = sent.T
    return rates


def independent_rates(period: ModelPeriod, wanted: Floats) -> Floats:
    """Targets x bins: the largest unflagged rate up to `wanted`, or 0, for a detector that reads one bin alone."""
    rates = _cleared(period.scorer.largest_unflagged(wanted, period.background), wanted)
    return np.where(wanted > 0, np.fmax(rates, 0), 0)


def creep_rates(period: ModelPeriod, wanted: Floats, counted: Bools, stretch: int, last: Floats) -> Floats:
    """Targets x bins: what a creep sends, starting afresh every `stretch` bins; NaN once it has been noticed.

    In a counted bin it sends the largest unflagged rate up to `wanted`, and in any other it repeats its last rate.
    `last` is each target's rate in the bin before the period, or NaN, where a stretch is already under way.
    """
    if not reads_earlier_bins(period.models[0]):
        rates = independent_rates(period, np.where(counted, wanted, 0))
        return _repeated(rates, wanted, counted, stretch, last)
    rates, starts = np.zeros(wanted.shape), np.arange(0, wanted.shape[1], stretch)
    for targets in _side_by_side(period, np.arange(len(wanted)), len(starts)):
        limits, asking = _by_step(wanted[targets], stretch), _by_step(counted[targets], stretch)
        sent, rate = np.zeros(limits.shape), np.repeat(last[targets], len(starts))
        if len(live := np.flatnonzero(limits.any(axis=0) | asking.any(axis=0) | np.isnan(rate))):
            trials, rate = period.trials(targets[live // len(starts)], starts[live % len(starts)]), rate[live]
            for step, (limit, asks) in enumerate(zip(limits[:, live], asking[:, live], strict=True)):
                rate = np.minimum(rate, limit)
                if len(asked := np.flatnonzero(asks & ~np.isnan(rate))):
                    rate[asked] = _cleared(trials.largest_unflagged(asked, limit[asked]), limit[asked])
                sent[step, live] = rate
                trials.send(np.fmax(rate, 0))
        rates[targets] = np.reshape(sent.T, [len(targets), -1])[:, : wanted.shape[1]]
    return rates


def _side_by_side(period: ModelPeriod, targets: Ints, trials_each: int) -> list[Ints]:
    """The targets in groups whose trials the scorer can hold at once."""
    size = max(1, period.scorer.most_trials // trials_each)
    return [targets[first : first + size] for first in range(0, len(targets), size)]


def _repeated(rates: Floats, wanted: Floats, counted: Bools, stretch: int, last: Floats) -> Floats:
    """Fill the bins that are not counted with the rate before them in the same stretch."""
    rows, columns = np.nonzero(~counted)
    follows = np.r_[False, (np.diff(rows) == 0) & (np.diff(columns) == 1)] & (columns % stretch > 0)
    firsts = columns[np.maximum.accumulate(np.where(follows[: len(rows)], 0, np.arange(len(rows))))]
    before = np.where(firsts % stretch > 0, rates[rows, firsts - 1], last[rows])
    rates[rows, columns] = np.minimum(before, wanted[rows, columns])
    return rates


def _by_step(values: np.ndarray, stretch: int) -> np.ndarray:
    """From targets x bins to steps x trials, with a trial for each target and stretch. The last is padded with 0."""
    stretch = min(stretch, values.shape[1])
    return np.ascontiguousarray(np.pad(values, [(0, 0), (0, -values.shape[1] % stretch)]).reshape(-1, stretch).T)


def _cleared(rates: Floats, wanted: Floats) -> Floats:
    return np.where(rates < wanted, rates * _CLEARANCE, rates)
