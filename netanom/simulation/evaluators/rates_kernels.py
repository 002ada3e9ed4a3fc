"""Compiled loops behind the metrics. Each takes one row for each target."""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import in_place, inlined, kernel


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


@inlined
def _merge_step(positive: Floats, negative: Floats, below: Ints, i: np.uintp, j: np.uintp) -> tuple[np.uintp, np.uintp]:
    """Pass the smaller of positive `i` and negative `j`, with no branch to mispredict."""
    smaller = np.uintp(positive[i] < negative[j])
    below[j] = i + smaller
    return i + smaller, j + np.uintp(1) - smaller


@in_place
def _count_below(positive: Floats, negative: Floats, below: Ints) -> None:
    """For each negative, the number of smaller positives.

    Each step of a merge waits for the one before, so four quarters of the negatives are merged side by side.
    """
    # Negatives under the lowest positive need no merge, and the highest positive ends every merge.
    first, stop = _count_under(negative, positive[0]), np.uintp(np.searchsorted(negative, positive[-1], "right"))
    for place in range(len(below)):
        below[place] = 0 if place < first else len(positive)
    if first >= stop:
        return
    quarter = (stop - first) // np.uintp(4)
    ends = first + quarter, first + quarter + quarter, first + quarter + quarter + quarter, stop
    a, b, c, d = (
        (_count_under(positive, negative[first]), first),
        (_count_under(positive, negative[ends[0]]), ends[0]),
        (_count_under(positive, negative[ends[1]]), ends[1]),
        (_count_under(positive, negative[ends[2]]), ends[2]),
    )
    while a[1] < ends[0] and b[1] < ends[1] and c[1] < ends[2] and d[1] < ends[3]:
        a, b = _merge_step(positive, negative, below, *a), _merge_step(positive, negative, below, *b)
        c, d = _merge_step(positive, negative, below, *c), _merge_step(positive, negative, below, *d)
    for part in range(4):
        i, j = (a, b, c, d)[part]
        while j < ends[part]:
            i, j = _merge_step(positive, negative, below, i, j)


@inlined
def _count_under(ordered: Floats, value: float) -> np.uintp:
    return np.uintp(np.searchsorted(ordered, value))
