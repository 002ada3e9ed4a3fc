"""The compiled loops behind the ROC curve.

`positives` (targets x floods) are the scores with a flood, and `negatives` (targets x normal stretches) those without
one. Each row ascends. Indices are cast to unsigned where it matters, so that numba does not check their sign.
"""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel


@kernel
def count_below(positives: Floats, negatives: Floats, passed: Ints, below: Ints) -> None:
    """Fill in `below` with the number of smaller positives for each negative, by merging the two rows.

    Each step of a merge has to wait for the one before, so all targets are merged side by side.

    Args:
        positives: Scores with a flood, as targets x cases, each row sorted.
        negatives: Scores without one, likewise.
        passed: Zeros, one for each target. It counts the positives that the target's merge has passed.
        below: The output, in the shape of `negatives`.
    """
    positive_count = positives.shape[1]
    negative_count = negatives.shape[1]
    for step in range(positive_count + negative_count):
        for target in range(len(passed)):
            # After `step` steps, the merge has passed i positives and j negatives. It now passes the smaller next one.
            i = passed[target]
            j = step - i
            if j >= negative_count:
                continue
            below[target, np.uint64(j)] = i
            if i < positive_count:
                positive_is_next = positives[target, np.uint64(i)] < negatives[target, np.uint64(j)]
                passed[target] = i + positive_is_next  # True counts as 1.


@kernel
def fill_roc(positives: Floats, negatives: Floats, below: Ints, fpr_grid: Floats, auc: Floats, tpr: Floats) -> None:
    """Walk along each target's ROC curve, lowering the threshold past one distinct negative score at a time.

    Through scores that tie, the curve is a straight line, so ties count half in its area.

    Args:
        positives: Scores with a flood, as targets x cases, each row sorted.
        negatives: Scores without one, likewise.
        below: The result of `count_below`.
        fpr_grid: Ascending false positive rates.
        auc: Filled in with each target's area under the curve.
        tpr: Targets x `fpr_grid`. It starts as ones, and is filled in with the height of the curve.
    """
    targets, positive_count = positives.shape
    negative_count = negatives.shape[1]
    for target in range(targets):
        positive = positives[target]
        negative = negatives[target]
        false_positives = 0
        area = 0.0
        point = 0
        while false_positives < negative_count:
            # The scores that equal this threshold take the curve right by `run` and up by `rise`.
            j = negative_count - 1 - false_positives
            threshold = negative[np.uint64(j)]
            run = 1
            while run <= j and negative[np.uint64(j - run)] == threshold:
                run += 1
            i = below[target, np.uint64(j)]
            rise = 0
            while i + rise < positive_count and positive[np.uint64(i + rise)] == threshold:
                rise += 1

            # The positives above the threshold give the height at which this segment of the curve starts.
            true_positives = positive_count - i - rise
            area += run * (true_positives + rise / 2)
            # Interpolate at the grid's points in this segment. `along` is a point's distance from its left end.
            while point < len(fpr_grid):
                along = fpr_grid[point] * negative_count - false_positives
                if along + 1e-9 >= run:  # A point on a vertical part of the curve takes its top.
                    break
                tpr[target, point] = (true_positives + rise * along / run) / positive_count
                point += 1
            false_positives += run
        auc[target] = area / (positive_count * negative_count)
