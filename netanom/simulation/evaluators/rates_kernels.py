"""Compiled loops behind the metrics. Each takes one row for each target."""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel


@kernel
def gather(scores: Floats, bins: Ints) -> Floats:
    """`scores[:, bins]`, row by row in memory."""
    chosen = np.empty((len(scores), len(bins)))
    for target in range(len(scores)):
        row, own = scores[target], chosen[target]
        for i in range(len(bins)):
            own[i] = row[np.uintp(bins[i])]
    return chosen


@kernel
def share_above(scores: Floats, thresholds: Floats, bins: Ints) -> Floats:
    """The share of these bins that each target flags."""
    counted = np.zeros(scores.shape[1], dtype=np.int64)
    counted[bins] = 1
    shares = np.empty(len(scores))
    for target in range(len(scores)):
        row, threshold, flagged = scores[target], thresholds[target], 0
        for t in range(len(row)):
            flagged += counted[t] & (row[t] > threshold)
        shares[target] = flagged / len(bins)
    return shares


@kernel
def rank(
    positives: Floats, negatives: Floats, thresholds: Floats, grid: Floats, fnr: Floats, auc: Floats, tpr: Floats
) -> None:
    """From sorted scores, fill in the miss rate, the area under the ROC curve and its height over `grid`.

    Ties count half.
    """
    p, n = positives.shape[1], negatives.shape[1]
    below, upto = np.empty(n, dtype=np.int64), np.empty(n, dtype=np.int64)
    for target in range(len(positives)):
        positive, negative = positives[target], negatives[target]
        fnr[target] = np.searchsorted(positive, thresholds[target], "right") / p
        _count_below(positive, negative, below)
        i = losses = 0
        for j in range(n):
            i = max(i, below[j])
            while i < p and positive[i] == negative[j]:
                i += 1
            upto[j] = i
            losses += below[j] + i
        auc[target] = 1 - losses / (2 * p * n)

        for point in range(len(grid)):
            allowed = grid[point] * n
            j = n - 1 - int(allowed + 1e-9)
            if j < 0:
                tpr[target, point] = 1
            elif upto[j] == below[j]:
                tpr[target, point] = 1 - upto[j] / p
            else:  # Through a tie the curve is a straight line.
                first, last = (
                    np.searchsorted(negative, negative[j]),
                    np.searchsorted(negative, negative[j], "right"),
                )
                tied = (allowed - (n - last)) / (last - first)
                tpr[target, point] = 1 - (upto[j] - tied * (upto[j] - below[j])) / p


@kernel
def _count_below(positive: Floats, negative: Floats, below: Ints) -> None:
    """For each negative, the number of smaller positives: a merge with no branch to mispredict."""
    below[:] = len(positive)
    i = j = np.uintp(0)
    p, n = np.uintp(len(positive)), np.uintp(len(negative))
    while i < p and j < n:
        smaller = np.uintp(positive[i] < negative[j])
        below[j] = i + smaller
        i += smaller
        j += np.uintp(1) - smaller
