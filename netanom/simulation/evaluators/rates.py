"""Miss rates, false alarms and the ROC curve, for a flood of fixed shape that is tried at every bin."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netanom.attacks.floods import Flood
from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError
from netanom.detectors.batch import SplitScorer, highest_within
from netanom.detectors.target_batch import TargetBatch
from netanom.simulation.evaluators.evaluation import Evaluation, WeekUnderTest
from netanom.simulation.period import ModelPeriod

LEAST_NORMAL = 50
"""With fewer normal bins in a week, a false positive rate means little."""

FPR_GRID = np.r_[0:10, 10:100:5, 100:1001:20] / 1000
"""The false positive rates at which ROC curves are averaged: finer near zero, where operators work."""


def whole_stretches(bins: Bools, duration: int) -> Bools:
    """Where a run of `duration` true bins starts, along the last axis."""
    return bins if duration == 1 else np.asarray(sliding_window_view(bins, duration, axis=-1).all(axis=-1))


def usable_bins(flood: Flood, deviation: Floats, week: int, way_out: str = "") -> tuple[Bools, Bools, Bools]:
    """The normal bins; the bins at which the flood can start; and the starts of wholly normal stretches.

    `way_out` is the caller's own advice for a week that is mostly missing.
    """
    normal, present = deviation < flood.normal_below, ~np.isnan(deviation)
    starts, calm = (whole_stretches(bins, 1 if flood.creeps else flood.bins) for bins in (present, normal))
    place = f"Week {week + 1} of the traffic has"
    if present.sum() < LEAST_NORMAL or not starts.any():
        raise InputError(
            f"{place} too few bins to test on: {present.sum()} of {len(present)} are present. "
            f"Give traffic that ends before that week, or starts after it. {way_out}".strip()
        )
    if normal.sum() < LEAST_NORMAL:
        raise InputError(
            f"{place} {normal.sum()} normal bins, and {LEAST_NORMAL} are needed: in the others, traffic jumps by "
            f"{flood.normal_below:.4g} Mbit/s or more. Check traffic.unit, or raise anomaly.size or "
            f"anomaly.normal_below (half of the bins jump by under {np.nanmedian(deviation):.4g} Mbit/s)."
        )
    if not calm.any():
        raise InputError(f"{place} no normal stretch as long as the DoS. Shorten anomaly.duration.")
    return normal, starts, calm


def flood_peaks(periods: list[ModelPeriod], profile: Floats) -> tuple[Floats, Floats, Floats]:
    """The highest score while the flood lasts (targets x starts), the scores without it, and the thresholds.

    Where models change in these bins, each score is given less the threshold of its bin, and thresholds are 0.
    """
    first = periods[0]
    if len(periods) == 1:
        peaks = first.scorer.peaks(profile, first.background)  # First, as it may yield the scores too.
        return peaks[:, first.lead :], first.scores, first.thresholds
    whole = TargetBatch.join([first.seen, *(period.block for period in periods[1:])])
    pieces = [(period.scorer, first.lead + period.start - first.start + period.block.bins) for period in periods]
    peaks = SplitScorer(whole, pieces, as_margins=True).peaks(profile, whole.chaff if whole.poisoned.any() else None)
    margins = np.concatenate([period.scores - period.thresholds[:, None] for period in periods], axis=1)
    return peaks[:, first.lead :], margins, np.zeros(len(whole))


def evaluate_rates(week: WeekUnderTest, flood: Flood) -> Evaluation:
    """Try the flood at every bin of the week.

    A flood of several bins is caught if any of them alarms, so its ROC sets it against normal stretches of the
    same length. `stretch_fpr` is the share of those that alarm, and `stretch_alarm_rate` that of all stretches.
    """
    from netanom.simulation.evaluators.rates_kernels import gather, rank, share_above

    normal, starts, calm = (np.flatnonzero(mask) for mask in usable_bins(flood, week.deviation, week.index))
    peaks, scores, thresholds = map(np.ascontiguousarray, flood_peaks(week.periods, flood.profile))
    stretches = np.ascontiguousarray(highest_within(scores, flood.bins))

    targets, cut = len(thresholds), {}
    crowded, room = week.network.room_for_flood(week.block, flood.size)
    for target, own in zip(crowded.tolist(), room, strict=True):
        if not (fits := (sliding_window_view(own, flood.bins)[starts] >= flood.profile).all(axis=1)).all():
            cut[target] = starts[fits]
    # A flood that was cut is no miss, so the targets that have such starts are taken again by themselves.
    blocks = [(slice(first, first + 16), starts) for first in range(0, targets, 16)]  # Few enough to stay in cache.
    blocks += [(slice(target, target + 1), fitting) for target, fitting in cut.items() if len(fitting)]
    fnr, auc, tpr = np.empty(targets), np.empty(targets), np.empty((targets, len(FPR_GRID)))
    for block, tried in blocks:
        positives, negatives = gather(peaks[block], tried), gather(stretches[block], calm)
        positives.sort()
        negatives.sort()
        rank(positives, negatives, thresholds[block], FPR_GRID, fnr[block], auc[block], tpr[block])
    flood_cut = np.zeros(targets)
    flood_cut[list(cut)] = [1 - len(fitting) / len(starts) for fitting in cut.values()]

    alarm_rate = share_above(scores, thresholds, np.flatnonzero(week.block.present))
    fpr = share_above(scores, thresholds, normal)
    metrics = {
        "fnr": fnr,
        "fpr": fpr,
        "alarm_rate": alarm_rate,
        "auc": auc,
        "stretch_alarm_rate": share_above(stretches, thresholds, starts) if flood.bins > 1 else alarm_rate,
        "stretch_fpr": share_above(stretches, thresholds, calm) if flood.bins > 1 else fpr,
        "flood_cut": flood_cut,
    }

    def series(target: int) -> dict[str, Floats]:
        columns = week.series(target)
        attacked = np.r_[peaks[target], np.full(flood.bins - 1, np.nan)]
        return columns | {"score_with_dos": attacked + (columns["score_threshold"] - thresholds[target])}

    unmet = {target: "its links have no room for the DoS" for target, fitting in cut.items() if not len(fitting)}
    return Evaluation(metrics, series, tpr, unmet)
