"""Traffic that is held under the threshold, bin by bin: quiet chaff, and the steps of a creep.

For a detector that scores each bin by itself, all bins are settled at once. For one that reads earlier bins, what
passes depends on what was sent before, so the bins are taken in order.

A *creep* is a flood that sends, in each bin, as much as stays unflagged. It is tried afresh in each *stretch*, which is
a run of bins as long as the flood. Chaff is *quiet* if it is cut to what stays unflagged.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.detectors.base import Detector, is_online, memory_of
from netanom.detectors.target_batch import TargetBatch
from netanom.simulation.monitor import Monitor
from netanom.simulation.period import ModelPeriod

_SAFETY_FACTOR = 1 - 1e-6
"""A rate that the threshold limits is lowered by this factor, so that rounding cannot flag it when it is sent."""


def reads_earlier_bins(detector: Detector) -> bool:
    """Whether a bin's score depends on the bins before it, so that what an attacker sends now affects later bins."""
    return is_online(detector) or memory_of(detector) > 0


def deliver(monitor: Monitor, offered: TargetBatch, quiet: Bools) -> Iterator[tuple[TargetBatch, ModelPeriod | None]]:
    """Step a monitor through some bins, retraining where that is due.

    Args:
        monitor: It moves on.
        offered: Its next bins, with their chaff.
        quiet: For each target, whether its chaff is first cut to what the current model leaves unflagged.

    Yields:
        Each run of bins between two trainings as it was sent, and its period, which is None until there is a model.
    """
    for block in monitor.split(offered):
        if monitor.models and (quiet & block.poisoned).any():
            period = monitor.preview(block).before_chaff()
            may_send = quiet[:, None] & ~period.flagged & block.present
            wanted = np.where(may_send, block.chaff, 0)
            chaff = np.where(quiet[:, None], _quiet_rates(period, wanted), block.chaff)
            block = replace(block, chaff=chaff)
        yield block, monitor.take(block)


def as_delivered(monitor: Monitor, offered: TargetBatch, quiet: Bools) -> TargetBatch:
    """`deliver` all these bins, and return them as one block with the chaff that was sent."""
    return TargetBatch.join([block for block, _ in deliver(monitor, offered, quiet)])


def _quiet_rates(period: ModelPeriod, wanted: Floats) -> Floats:
    """Targets x bins: the largest unflagged rate up to `wanted`, or 0 where there is none."""
    if not reads_earlier_bins(period.models[0]):
        return _independent_rates(period, wanted)
    targets = np.flatnonzero(wanted.any(axis=1))
    rates = wanted.copy()
    if len(targets):
        # A trial follows one target through the bins. At each step it is asked what would pass, and told what was sent.
        trials = period.trials(targets, np.zeros(len(targets), dtype=int))
        for step in range(wanted.shape[1]):
            sent = wanted[targets, step]
            sending = np.flatnonzero(sent)
            if len(sending):
                unflagged = trials.largest_unflagged(sending, sent[sending])
                sent[sending] = np.fmax(_lowered(unflagged, sent[sending]), 0)
            trials.send(sent)
            rates[targets, step] = sent
    return rates


def creep_rates(period: ModelPeriod, wanted: Floats, counted: Bools, stretch: int, last: Floats) -> Floats:
    """Work out what a creep sends.

    In a counted bin it sends the largest unflagged rate up to `wanted`. In any other it repeats its last rate.

    Args:
        period: The bins, and the models that score them.
        wanted: Targets x bins: the most to send, in Mbit/s.
        counted: Targets x bins: those that are present, and not flagged without the creep.
        stretch: The creep starts afresh after this many bins, unseen by what went before.
        last: Each target's rate in the bin before the period: 0, unless a stretch is already under way.

    Returns:
        Targets x bins, in Mbit/s. They are NaN in the rest of a stretch in which no rate stayed unflagged.
    """
    if not reads_earlier_bins(period.models[0]):
        rates = _independent_rates(period, np.where(counted, wanted, 0))
        return _repeat_in_uncounted_bins(rates, wanted, counted, stretch, last)
    return _creep_step_by_step(period, wanted, counted, stretch, last)


def _creep_step_by_step(period: ModelPeriod, wanted: Floats, counted: Bools, stretch: int, last: Floats) -> Floats:
    """`creep_rates` for a detector that reads earlier bins.

    Each stretch of each target is a trial. All trials take their first step together, then their second, and so on.
    """
    targets, bins = wanted.shape
    starts = np.arange(0, bins, stretch)
    limits = _by_step(wanted, stretch)
    is_counted = _by_step(counted, stretch)
    rate = np.repeat(last, len(starts))
    sent = np.zeros(limits.shape)
    # Trials with nothing to send or count are skipped.
    active = np.flatnonzero(limits.any(axis=0) | is_counted.any(axis=0) | np.isnan(rate))
    if len(active):
        target_of_trial, stretch_of_trial = np.divmod(active, len(starts))
        trials = period.trials(target_of_trial, starts[stretch_of_trial])
        rate = rate[active]
        for step in range(len(sent)):
            limit = limits[step, active]
            rate = np.minimum(rate, limit)
            sending = np.flatnonzero(is_counted[step, active] & ~np.isnan(rate))
            if len(sending):
                unflagged = trials.largest_unflagged(sending, limit[sending])
                rate[sending] = _lowered(unflagged, limit[sending])
            trials.send(np.fmax(rate, 0))
            sent[step, active] = rate
    padded = sent.T.reshape(targets, -1)
    return padded[:, :bins]


def _independent_rates(period: ModelPeriod, wanted: Floats) -> Floats:
    """The largest unflagged rate up to `wanted`, or 0, for a detector that scores each bin by itself."""
    unflagged = period.scorer.largest_unflagged(wanted, period.background)
    rates = _lowered(unflagged, wanted)
    return np.where(wanted > 0, np.fmax(rates, 0), 0)


def _repeat_in_uncounted_bins(rates: Floats, wanted: Floats, counted: Bools, stretch: int, last: Floats) -> Floats:
    """Fill each run of bins that are not counted with the rate before it in the same stretch."""
    targets, bins = np.nonzero(~counted)
    begins_stretch = bins % stretch == 0
    follows_counted = counted[targets, bins - 1]
    begins_run = begins_stretch | follows_counted

    # An entry that begins a run holds its own position, which the running maximum passes on to the rest of the run.
    own_position = np.where(begins_run, np.arange(len(bins)), 0)
    first_of_run = np.maximum.accumulate(own_position)
    run_start = bins[first_of_run]
    rate_before = np.where(begins_stretch[first_of_run], last[targets], rates[targets, run_start - 1])
    rates[targets, bins] = np.minimum(rate_before, wanted[targets, bins])
    return rates


def _by_step(values: np.ndarray, stretch: int) -> np.ndarray:
    """Reshape targets x bins into steps x trials, with a trial for each target and stretch. The last is padded."""
    bins = values.shape[1]
    stretch = min(stretch, bins)
    missing_from_last = -bins % stretch
    padded = np.pad(values, [(0, 0), (0, missing_from_last)])
    return np.ascontiguousarray(padded.reshape(-1, stretch).T)


def _lowered(rates: Floats, wanted: Floats) -> Floats:
    """The rates, with those that the threshold limits lowered by `_SAFETY_FACTOR`."""
    return np.where(rates < wanted, rates * _SAFETY_FACTOR, rates)
