"""`--per-day`: a threshold for each day, at which the days before would have had that many incidents.

The grouping is run with low limits, and so finds more *candidates* than are wanted. A candidate is an incident if its
highest score passes the threshold of the day on which it begins.
"""

import numpy as np

from netanom.core.arrays import Floats, Ints

BUDGET_DAYS = 5
"""The days before a day that set its threshold. They outlast a weekend, and still follow a change within a week."""
MIN_THRESHOLD = 0.25
"""A budget lowers the detector's own threshold to this share at most, so that calm traffic does not alarm on noise."""
MAX_THRESHOLD = 10.0
"""A budget raises it to this multiple at most, so that a run of floods cannot blind it."""


def daily_thresholds(starts: Ints, severities: Floats, per_day: float, bins: range, day: int, highest: float) -> Floats:
    """The threshold in each bin, as a multiple of the detector's own.

    Args:
        starts: The first bin of each candidate.
        severities: The highest score of each, as a multiple of the detector's own threshold.
        per_day: The number of incidents a day to allow.
        bins: The bins that were judged. Their first days share the threshold that those days themselves give.
        day: The number of bins in a day.
        highest: The ceiling of the threshold.

    >>> daily_thresholds(np.array([0, 1, 1, 3]), np.array([9.0, 5, 3, 2]), 1, range(4), day=2, highest=10).tolist()
    [4.0, 4.0, 4.0, 4.0]
    """
    thresholds = np.empty(len(bins))
    for midnight in range(bins.start - bins.start % day, bins.stop, day):
        first = max(midnight - BUDGET_DAYS * day, bins.start)
        stop = min(first + BUDGET_DAYS * day, bins.stop)
        in_window = (starts >= first) & (starts < stop)
        descending = np.sort(severities[in_window])[::-1]
        # Entry k is the k-th highest score. The two ends stand for a budget of none and for an unused one.
        ranked = np.r_[highest, np.minimum(descending, highest), MIN_THRESHOLD]
        allowed = per_day * (stop - first) / day
        today = slice(max(midnight - bins.start, 0), midnight + day - bins.start)
        # Halfway between the last candidate that fits the budget and the first that does not.
        thresholds[today] = np.interp(allowed + 0.5, np.arange(len(ranked)), ranked)
    return thresholds
