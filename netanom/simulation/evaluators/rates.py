"""Miss rates, false alarms and the ROC curve, for a flood of fixed shape that is tried at every bin.

A bin is *normal* if no flow jumps in it by `Flood.normal_below` or more. The false positive rate (`fpr`) counts alarms
in normal bins only, and `alarm_rate` counts them in all measured bins. The false negative rate (`fnr`) is the share of
the floods that raise no alarm.

The *ROC curve* shows the share of the floods that are caught (`tpr`) against the false positive rate, as the threshold
varies, and `auc` is the area under it. A *stretch* is a run of bins as long as the flood, and a *period* is a run of
bins that one set of models scores.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netanom.attacks.floods import Flood
from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError
from netanom.detectors.batch import SplitScorer, highest_within
from netanom.detectors.target_batch import TargetBatch
from netanom.simulation.evaluators.evaluation import Evaluation, WeekUnderTest
from netanom.simulation.period import ModelPeriod, chaff_in

MIN_NORMAL = 50
"""With fewer normal bins in a week, a false positive rate means little. It is a round number."""

FPR_GRID = np.concatenate([np.arange(0, 10), np.arange(10, 100, 5), np.arange(100, 1001, 20)]) / 1000
"""The false positive rates at which ROC curves are averaged: finer near zero, where operators work."""

_CHUNK_TARGETS = 16
"""Scores are sorted for this many targets at a time, so that they stay in the processor's cache."""


class UsableBins(NamedTuple):
    """Masks over the bins of a week. A stretch is as long as the flood, and is marked at its first bin."""

    normal: Bools
    whole_stretches: Bools
    """The stretches with no bin missing: those in which the flood is tried."""
    normal_stretches: Bools


class FloodPeaks(NamedTuple):
    """A week's scores with and without a flood."""

    peaks: Floats
    """Targets x starts: the highest score while the flood lasts."""
    scores: Floats
    """Targets x bins, with no flood."""
    thresholds: Floats
    """One for each target."""


def evaluate_rates(week: WeekUnderTest, flood: Flood) -> Evaluation:
    """Try the flood at every bin of the week.

    A flood of several bins is caught if any of them alarms, so its ROC sets it against normal stretches of the
    same length. `stretch_fpr` is the share of those that alarm, and `stretch_alarm_rate` that of all stretches.
    """
    usable = usable_bins(flood, week.deviation, week.index)
    peaks, scores, thresholds = flood_peaks(week.periods, flood.profile)
    stretch_scores = highest_within(scores, flood.bins)
    targets = len(thresholds)

    # Each chunk is some targets, with a mask of the starts at which their flood is tried.
    chunks = []
    for first in range(0, targets, _CHUNK_TARGETS):
        chunks.append((slice(first, first + _CHUNK_TARGETS), usable.whole_stretches))

    # A flood that does not fit on the links must not count as missed. So a target with such starts gets a later chunk
    # of its own without them, whose results replace the first.
    flood_cut = np.zeros(targets)
    unmet = {}
    room = week.network.room_for_flood(week.block, flood.size)
    for target, free in zip(room.targets.tolist(), room.mbps, strict=True):
        free_by_stretch = sliding_window_view(free, flood.bins)
        fits = usable.whole_stretches & (free_by_stretch >= flood.profile).all(axis=1)
        flood_cut[target] = 1 - fits.sum() / usable.whole_stretches.sum()
        if not fits.any():
            unmet[target] = "its links have no room for the DoS"
        elif flood_cut[target] > 0:
            chunks.append((slice(target, target + 1), fits))

    fnr = np.empty(targets)
    auc = np.empty(targets)
    tpr = np.empty((targets, len(FPR_GRID)))
    for rows, tried in chunks:
        # Positives are the highest scores of stretches with the flood, and negatives those of normal ones without it.
        positives = peaks[rows].compress(tried, axis=1)
        negatives = stretch_scores[rows].compress(usable.normal_stretches, axis=1)
        missed = positives <= thresholds[rows, None]
        fnr[rows] = _count_in_rows(missed) / positives.shape[1]
        auc[rows], tpr[rows] = _roc(positives, negatives)

    flagged = scores > thresholds[:, None]
    flagged_stretches = flagged if flood.bins == 1 else stretch_scores > thresholds[:, None]
    metrics = {
        "fnr": fnr,
        "fpr": _share_flagged(flagged, usable.normal),
        "alarm_rate": _share_flagged(flagged, week.block.present),
        "auc": auc,
        "stretch_alarm_rate": _share_flagged(flagged_stretches, usable.whole_stretches),
        "stretch_fpr": _share_flagged(flagged_stretches, usable.normal_stretches),
        "flood_cut": flood_cut,
    }

    def series(target: int) -> dict[str, Floats]:
        columns = week.series(target)
        with_flood = np.pad(peaks[target], (0, flood.bins - 1), constant_values=np.nan)
        # Where `flood_peaks` took each bin's threshold off its score, this puts it back.
        columns["score_with_dos"] = with_flood + (columns["score_threshold"] - thresholds[target])
        return columns

    return Evaluation(metrics, series, tpr, unmet)


def usable_bins(flood: Flood, deviation: Floats, week: int, advice: str = "") -> UsableBins:
    """The bins in which a flood is tried, and those in which false alarms are counted.

    Args:
        flood: The flood to try.
        deviation: Each bin's largest jump of a flow, in Mbit/s; NaN in missing bins.
        week: The week's index, for messages.
        advice: What the caller adds to the message about a week that is mostly missing.

    Raises:
        InputError: If there are too few such bins.
    """
    present = ~np.isnan(deviation)
    normal = deviation < flood.normal_below
    duration = 1 if flood.creeps else flood.bins
    usable = UsableBins(normal, whole_stretches(present, duration), whole_stretches(normal, duration))
    subject = f"Week {week + 1} of the traffic"
    if present.sum() < MIN_NORMAL or not usable.whole_stretches.any():
        raise InputError(
            f"{subject} has too few bins to test on: {present.sum()} of {len(present)} are present. "
            f"Give traffic that ends before that week, or starts after it. {advice}".strip()
        )
    if normal.sum() < MIN_NORMAL:
        raise InputError(
            f"{subject} has {normal.sum()} normal bins, and {MIN_NORMAL} are needed: in the others, traffic jumps by "
            f"{flood.normal_below:.4g} Mbit/s or more. Check traffic.unit, or raise anomaly.size or "
            f"anomaly.normal_below (half of the bins jump by under {np.nanmedian(deviation):.4g} Mbit/s)."
        )
    if not usable.normal_stretches.any():
        raise InputError(f"{subject} has no normal stretch as long as the DoS. Shorten anomaly.duration.")
    return usable


def whole_stretches(bins: Bools, duration: int) -> Bools:
    """Where a run of `duration` true bins starts, along the last axis.

    >>> whole_stretches(np.array([True, True, False, True]), 2).tolist()
    [True, False, False]
    """
    return np.asarray(sliding_window_view(bins, duration, axis=-1).all(axis=-1))


def flood_peaks(periods: list[ModelPeriod], profile: Floats) -> FloodPeaks:
    """Try a flood at every bin of some consecutive periods.

    Args:
        periods: The bins, cut wherever the models change.
        profile: The flood's Mbit/s in each of its bins.

    Returns:
        The scores. If there are several periods, each score is given less the threshold of its own period, and the
        thresholds are 0.
    """
    first = periods[0]
    if len(periods) == 1:
        peaks = first.scorer.peaks(profile, first.background)
        return FloodPeaks(peaks[:, first.earlier_bins :], first.scores, first.thresholds)

    # A flood may run across a retraining, so the periods are joined, and each bin is scored by its own period's models.
    whole = TargetBatch.join([first.with_earlier_bins, *(period.block for period in periods[1:])])
    whole_start = first.start - first.earlier_bins
    scorers_and_ends = [(period.scorer, period.start + period.block.bins - whole_start) for period in periods]
    scorer = SplitScorer(whole, scorers_and_ends, as_margins=True)
    peaks = scorer.peaks(profile, chaff_in(whole))
    margins = np.concatenate([period.scores - period.thresholds[:, None] for period in periods], axis=1)
    return FloodPeaks(peaks[:, first.earlier_bins :], margins, np.zeros(len(whole)))


def _roc(positives: Floats, negatives: Floats) -> tuple[Floats, Floats]:
    """For each row, the area under the ROC curve and its height over `FPR_GRID`. Both arrays are sorted in place."""
    from netanom.simulation.evaluators.rates_kernels import count_below, fill_roc

    targets = len(positives)
    positives.sort()
    negatives.sort()
    below = np.empty(negatives.shape, dtype=np.int32)
    passed = np.zeros(targets, dtype=int)
    count_below(positives, negatives, passed, below)
    auc = np.empty(targets)
    tpr = np.ones((targets, len(FPR_GRID)))
    fill_roc(positives, negatives, below, FPR_GRID, auc, tpr)
    return auc, tpr


def _share_flagged(flagged: Bools, counted: Bools) -> Floats:
    """For each row of `flagged`, the share of the `counted` columns that are true."""
    return _count_in_rows(flagged & counted) / counted.sum()


def _count_in_rows(flags: Bools) -> Floats:
    """The number of true entries in each row. Counting packed bits is several times as quick as `sum`."""
    return np.bitwise_count(np.packbits(flags, axis=1)).sum(axis=1)
