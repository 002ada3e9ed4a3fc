"""The guaranteed rate: a bound on the unnoticed rate that holds however a committee's poisoned members vote.

A *committee* is several models, its *members*, that are trained on different parts of the window and vote on each bin.
Of n members, the vote of rank r = n // 2 counts. With p of them poisoned, that vote lies between those of rank
r - p and r among the clean members. The upper one bounds the threshold that an alarm rate can set, and the lower one
then bounds what can pass in each bin.

For example, take five members of which one is poisoned. Ranks count from 0, so the middle vote has rank 2. Whatever the
poisoned member says, that vote lies between the second and the third lowest of the four clean ones.

The *unnoticed rate* is the mean Mbit/s that a *creep* gets through, by sending as much as stays unflagged. It is taken
over the *counted* bins, those that are not flagged without the creep (see `unnoticed.py`).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.detectors.base import Detector
from netanom.detectors.batch import scorer_for
from netanom.detectors.batch.search import TOLERANCE
from netanom.detectors.committee import combine_members
from netanom.detectors.multi_test import share_alarm_rate
from netanom.detectors.target_batch import TargetBatch
from netanom.simulation.evaluators.evaluation import WeekUnderTest
from netanom.simulation.monitor import Monitor, threshold_for
from netanom.simulation.stealth import reads_earlier_bins


class _CleanVotes(NamedTuple):
    """For each target, two committees of its clean members, between whose scores the real committee's lies."""

    lower: Sequence[Detector]
    upper: Sequence[Detector]
    valid: Bools
    """Whether most of the target's members are clean. If not, the two committees mean nothing."""


def guaranteed_rates(week: WeekUnderTest, limits: Floats, stretch: int) -> Floats:
    """The guaranteed rate of each target.

    Args:
        week: The test week, whose monitor has a committee.
        limits: Targets x bins, the most Mbit/s that each bin can take.
        stretch: The bins after which a creep starts afresh.

    Returns:
        Mbit/s for each target, NaN where the proof does not hold.
    """
    block = week.block
    if not _proof_applies(week, stretch):
        return np.full(len(block), np.nan)

    monitor = week.monitor.copy()
    alarm_rate = monitor.policy.alarm_rate
    proven = ~block.poisoned  # Chaff in the test week changes which bins count.
    surely_counted = np.zeros(len(block), dtype=int)
    bounds = np.zeros(limits.shape)
    for piece in monitor.split(block):
        bins = week.bins_of(monitor.now, piece.bins)
        votes = _clean_votes(monitor, piece)
        proven &= votes.valid

        # The highest scores that the committee could give set its highest threshold, and the fewest counted bins.
        upper = scorer_for(votes.upper, piece)
        highest_scores = upper.scores()[:, piece.present]
        thresholds = upper.thresholds
        if alarm_rate is None:
            surely_counted += (highest_scores <= thresholds[:, None]).sum(axis=1)
        else:
            thresholds = threshold_for(highest_scores, alarm_rate)
            # The threshold is a quantile of the scores, so the bins up to this rank lie at or under it.
            threshold_rank = int((1 - alarm_rate) * (highest_scores.shape[1] - 1))
            surely_counted += threshold_rank + 1

        # The lowest scores that it could give set the most that could pass under that threshold in each bin.
        lower = scorer_for(votes.lower, piece)
        lower.thresholds = thresholds
        wanted = np.where(lower.scores() <= thresholds[:, None], limits[:, bins], 0)
        # A search may stop short of the true limit by its tolerance.
        passing = np.fmax(lower.largest_unflagged(wanted), 0) * (1 + TOLERANCE)
        bounds[:, bins] = np.minimum(passing, wanted)
        monitor.take(piece)

    # The poisoned members also sway which bins count, so those with the highest bounds are taken.
    means = _mean_of_highest(bounds, np.maximum(surely_counted, 1))
    return np.where(proven, means, np.nan)


def _mean_of_highest(values: Floats, counts: Ints) -> Floats:
    """For each row i, the mean of its `counts[i]` highest values."""
    highest_first = np.sort(values, axis=1)[:, ::-1]
    running_totals = np.cumsum(highest_first, axis=1)
    return running_totals[np.arange(len(values)), counts - 1] / counts


def _proof_applies(week: WeekUnderTest, stretch: int) -> bool:
    """Whether each clean member is independent of the attacker, and judges each bin by itself."""
    policy = week.monitor.policy
    if reads_earlier_bins(policy.detector):
        return False
    if policy.reject_flagged:
        return False  # Every member learns from the bins that the poisoned ones helped to choose.
    if week.trains_within_a_stretch(stretch):
        return False  # A training within a stretch learns from the flood.
    # An alarm rate is set on the whole week, and the bound on its threshold assumes one committee throughout.
    return policy.alarm_rate is None or len(week.periods) == 1


def _clean_votes(monitor: Monitor, piece: TargetBatch) -> _CleanVotes:
    """The bounding committees for the next bins, with their tests set as the monitor sets those of its own."""
    voters = []
    lower_ranks = []
    upper_ranks = []
    valid = np.ones(len(piece), dtype=bool)
    for target, members in enumerate(monitor.members):
        clean = [member for member in members if not member.poisoned]
        if 2 * len(clean) <= len(members):
            valid[target] = False
            clean = list(members)
        voters.append(clean)
        middle_rank = len(members) // 2
        poisoned = len(members) - len(clean)
        upper_ranks.append(middle_rank)
        lower_ranks.append(middle_rank - poisoned)

    policy = monitor.policy
    lower: Sequence[Detector] = combine_members(policy.detector, voters, lower_ranks)
    upper: Sequence[Detector] = combine_members(policy.detector, voters, upper_ranks)
    if policy.alarm_rate is not None:
        lower = share_alarm_rate(lower, piece, policy.alarm_rate)
        upper = share_alarm_rate(upper, piece, policy.alarm_rate)
    return _CleanVotes(lower, upper, valid)
