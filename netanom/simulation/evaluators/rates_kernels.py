"""The compiled loop behind the ROC curve."""

from netanom.core.arrays import Floats
from netanom.core.kernels import kernel


@kernel
def fill_roc(positives: Floats, negatives: Floats, fpr_grid: Floats, auc: Floats, tpr: Floats) -> None:
    """Walk along each target's ROC curve, lowering the threshold past one distinct negative score at a time.

    Through scores that tie, the curve is a straight line, so ties count half in its area.

    Args:
        positives: Targets x floods: the scores with a flood, ascending.
        negatives: Targets x normal stretches: the scores without one, ascending.
        fpr_grid: Ascending false positive rates.
        auc: Filled in with each target's area under the curve.
        tpr: Targets x `fpr_grid`, filled in with the height of the curve.
    """
    targets, positive_count = positives.shape
    negative_count = negatives.shape[1]
    for target in range(targets):
        positive = positives[target, ::-1]
        negative = negatives[target, ::-1]
        true_positives = 0
        false_positives = 0
        area = 0.0
        point = 0
        while false_positives < negative_count:
            threshold = negative[false_positives]
            while true_positives < positive_count and positive[true_positives] > threshold:
                true_positives += 1

            rise = 0
            while true_positives + rise < positive_count and positive[true_positives + rise] == threshold:
                rise += 1
            run = 1
            while false_positives + run < negative_count and negative[false_positives + run] == threshold:
                run += 1

            area += run * (true_positives + rise / 2)
            while point < len(fpr_grid):
                along = fpr_grid[point] * negative_count - false_positives
                if along + 1e-9 >= run:  # A point that lies on a vertical part of the curve takes its top.
                    break
                tpr[target, point] = (true_positives + rise * along / run) / positive_count
                point += 1
            false_positives += run

        auc[target] = area / (positive_count * negative_count)
        for last in range(point, len(fpr_grid)):
            tpr[target, last] = 1.0
