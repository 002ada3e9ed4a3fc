"""The metrics of a model on the week that it guards."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError
from netanom.detectors.batch import Scorer, highest_within

LEAST_NORMAL = 50
"""With fewer normal bins in a week, a false positive rate means little."""

FPR_GRID = np.r_[0:10, 10:100:5, 100:1001:20] / 1000
"""The false positive rates at which ROC curves are averaged: finer near zero, where operators work."""


@dataclass(frozen=True, eq=False)
class FloodTest:
    """A DoS to try, and what counts as normal beside it."""

    profile: Floats
    """The Mbit/s added in each bin of the DoS."""
    normal_below: float

    def bins(self, deviation: Floats, week: int) -> tuple[Bools, Bools, Bools]:
        """The normal bins; the bins at which the DoS can start; and the starts of wholly normal stretches."""
        normal, duration = deviation < self.normal_below, len(self.profile)
        present = ~np.isnan(deviation)
        starts, quiet = whole_stretches(present, duration), whole_stretches(normal, duration)
        place = f"Week {week + 1} of the traffic has"
        if present.sum() < LEAST_NORMAL or not starts.any():
            raise InputError(
                f"{place} too few bins to test on: {present.sum()} of {len(present)} are present. "
                "Leave that week out, or stop before it with attack.weeks."
            )
        if normal.sum() < LEAST_NORMAL:
            raise InputError(
                f"{place} {normal.sum()} normal bins, and {LEAST_NORMAL} are needed: in the others, traffic jumps by "
                f"{self.normal_below:.4g} Mbit/s or more. Check traffic.unit, or raise anomaly.size or "
                f"anomaly.normal_below (half of the bins jump by under {np.nanmedian(deviation):.4g} Mbit/s)."
            )
        if not quiet.any():
            raise InputError(f"{place} no normal stretch as long as the DoS. Shorten anomaly.duration.")
        return normal, starts, quiet


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One probe in every world."""

    metrics: dict[str, Floats]
    tpr: Floats
    """TargetBatch x `FPR_GRID`."""
    scores: Floats
    """TargetBatch x bins, without the DoS."""
    peaks: Floats
    """TargetBatch x starts: the highest score while the DoS lasts."""
    thresholds: Floats


def whole_stretches(bins: Bools, duration: int) -> Bools:
    """Where a run of `duration` true bins starts."""
    return np.asarray(sliding_window_view(bins, duration).all(axis=1))


def evaluate(scorer: Scorer, probe: FloodTest, deviation: Floats, week: int, background: Floats | None) -> Evaluation:
    """Try the DoS at every bin of the scorer's week, on top of `background` chaff.

    A DoS of several bins is caught if any of them alarms, so its ROC sets it against normal stretches of the
    same length, and `stretch_alarm_rate` says how often such a stretch alarms with no DoS.
    """
    from netanom.simulation.ranking import gather, rank, share_above

    normal, starts, quiet = (np.flatnonzero(mask) for mask in probe.bins(deviation, week))
    peaks = np.ascontiguousarray(scorer.peaks(probe.profile, background))  # First, as it may yield the scores too.
    scores, thresholds = scorer.scores(background), scorer.thresholds
    stretches = np.ascontiguousarray(highest_within(scores, len(probe.profile)))

    worlds = len(thresholds)
    auc, tpr = np.empty(worlds), np.empty((worlds, len(FPR_GRID)))
    for start in range(0, worlds, 16):  # Sorting is quickest while the rows are still in the cache.
        block = slice(start, start + 16)
        positives, negatives = gather(peaks[block], starts), gather(stretches[block], quiet)
        positives.sort()
        negatives.sort()
        rank(positives, negatives, FPR_GRID, auc[block], tpr[block])
    metrics = {
        "fnr": 1 - share_above(peaks, thresholds, starts),
        "fpr": share_above(scores, thresholds, normal),
        "alarm_rate": share_above(scores, thresholds, np.flatnonzero(scorer.worlds.present)),
        "auc": auc,
    }
    long = len(probe.profile) > 1
    metrics["stretch_alarm_rate"] = share_above(stretches, thresholds, starts) if long else metrics["alarm_rate"]
    return Evaluation(metrics, tpr, scores, peaks, thresholds)
