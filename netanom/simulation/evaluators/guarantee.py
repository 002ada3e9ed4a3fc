"""The guaranteed rate: a bound on the unnoticed rate that holds however a committee's poisoned members vote.

Of n members the vote of rank r = n // 2 counts. With p of them poisoned, that vote lies between those of rank
r - p and r among the clean members. The upper one bounds the threshold that calibration can set, and the lower one
then bounds what can pass in each bin.
"""

import numpy as np

from netanom.core.arrays import Floats
from netanom.detectors.base import Detector
from netanom.detectors.batch import scorer_for
from netanom.detectors.batch.search import TOLERANCE
from netanom.detectors.committee import combine_members
from netanom.simulation.evaluators.evaluation import WeekUnderTest
from netanom.simulation.monitor import threshold_for
from netanom.simulation.stealth import reads_earlier_bins


def guaranteed_rates(week: WeekUnderTest, limits: Floats, stretch: int) -> Floats:
    """For each target, in Mbit/s; NaN where the proof does not hold. `limits` is the most that each bin can take."""
    monitor, block = week.monitor.copy(), week.block
    policy, first = monitor.policy, monitor.now
    proven = ~block.poisoned  # Chaff in the test week changes which bins count.
    if policy.reject_flagged or any((period.start - first) % stretch for period in week.periods):
        return np.full(len(block), np.nan)  # Members that learn from each other's flags, or from the flood.
    if len(week.periods) > 1 and policy.alarm_rate is not None:
        return np.full(len(block), np.nan)

    bounds, surely_counted = np.zeros(limits.shape), np.zeros(len(block), dtype=int)
    for part in monitor.split(block):
        bins = np.s_[:, monitor.now - first : monitor.now - first + part.bins]
        period = monitor.preview(part)
        clean = [[member for member in own if not member.poisoned] for own in monitor.members]
        minority = np.array([2 * len(kept) > len(own) for kept, own in zip(clean, monitor.members, strict=True)])
        proven &= minority
        clean = [kept if fine else list(own) for kept, own, fine in zip(clean, monitor.members, minority, strict=True)]
        ranks = np.array([len(own) // 2 for own in monitor.members])
        lacking = np.array([len(own) - len(kept) for kept, own in zip(clean, monitor.members, strict=True)])
        lower = _without_memory(combine_members(policy.detector, clean, (ranks - lacking).tolist()))
        if reads_earlier_bins(lower[0]):
            return np.full(len(block), np.nan)

        upper = scorer_for(combine_members(policy.detector, clean, ranks.tolist()), period.seen)
        highest = upper.scores(period.background)[:, period.lead :][:, part.present]
        scorer = scorer_for(lower, part)
        if policy.alarm_rate is None:
            scorer.thresholds = upper.thresholds
            surely_counted += (highest <= upper.thresholds[:, None]).sum(axis=1)
        else:
            scorer.thresholds = threshold_for(highest, policy.alarm_rate)
            surely_counted += int((1 - policy.alarm_rate) * (highest.shape[1] - 1)) + 1
        wanted = np.where(scorer.scores() <= scorer.thresholds[:, None], limits[bins], 0)
        bounds[bins] = np.minimum(np.fmax(scorer.largest_unflagged(wanted), 0) * (1 + TOLERANCE), wanted)
        monitor.take(part)

    # The poisoned members also sway which bins count, so those with the highest bounds are taken.
    totals, count = np.cumsum(np.sort(bounds, axis=1)[:, ::-1], axis=1), np.maximum(surely_counted, 1)
    return np.where(proven, totals[np.arange(len(block)), count - 1] / count, np.nan)


def _without_memory(models: list[Detector]) -> list[Detector]:
    if not hasattr(models[0], "without_memory"):
        return models
    made = {key: model.without_memory() for key, model in {id(model): model for model in models}.items()}  # type: ignore[attr-defined]
    return [made[id(model)] for model in models]
