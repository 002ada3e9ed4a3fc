"""How well a defence found the poison, and how well a net finds each class.

A *positive* is a flagged row: `fp` counts clean rows that are flagged, and `fn` poison rows that are not. A *member* is
one of several nets that were trained side by side.
"""

import numpy as np
from sklearn.metrics import roc_curve

from netanom.core.arrays import Bools, Floats, Ints
from netanom.labels.defences.verdict import Verdict


def detection(verdict: Verdict, poison: Bools) -> dict[str, float]:
    """Compare a verdict with the truth.

    Args:
        verdict: The defence's verdict.
        poison: True at each poison row.

    Returns:
        The metrics by their names in the result tables. `fp`, `fn` and the rates are shares of *all* rows, as in Müller
        et al. (2020). A ratio with nothing to count is NaN.

    >>> found = detection(Verdict(np.array([0.9, 0.8, 0.2, 0.1]), 0.5), np.array([True, False, False, False]))
    >>> found["fp"], found["fn"], found["precision"], found["recall"]
    (0.25, 0.0, 0.5, 1.0)
    """
    flagged = verdict.mask
    precision = recall = auc = np.nan
    if flagged.any():
        precision = float(poison[flagged].mean())
    if poison.any():
        recall = float(flagged[poison].mean())
        fpr, tpr = _roc_corners(verdict.scores, poison)
        auc = float(np.trapezoid(tpr, fpr))
    return {
        "fp": float((flagged & ~poison).mean()),
        "fn": float((~flagged & poison).mean()),
        "precision": precision,
        "recall": recall,
        "auc": auc,
        "estimated_rate": verdict.estimated_rate,
        "true_rate": float(poison.mean()),
        "undecided_rate": sum(len(group.rows) for group in verdict.undecided) / len(poison),
    }


def roc(scores: Floats, poison: Bools, fpr: Floats) -> Floats:
    """The share of the poison that is flagged at each false positive rate. Ties give a straight line.

    Args:
        scores: Each row's score, higher for the more suspect.
        poison: True at each poison row.
        fpr: The shares of the clean rows that are flagged.
    """
    # Where the curve rises vertically, the small offset picks its upper end.
    return np.interp(fpr + 1e-12, *_roc_corners(scores, poison))


def _roc_corners(scores: Floats, poison: Bools) -> tuple[Floats, Floats]:
    """The false and the true positive rate at each corner of the ROC curve."""
    _, ranks = np.unique(scores, return_inverse=True)  # scikit-learn refuses infinite scores.
    fpr, tpr, _ = roc_curve(poison, ranks)
    return fpr, tpr


def class_recall(predicted: Ints, y: Ints, classes: int) -> Floats:
    """The share of each class's rows that was predicted right.

    Args:
        predicted: The predicted class numbers (members, rows).
        y: The true ones (members, rows).
        classes: The number of classes.

    Returns:
        (members, classes); NaN where a class has no rows.

    >>> class_recall(np.array([[0, 1, 1]]), np.array([[0, 0, 1]]), classes=3).tolist()
    [[0.5, 1.0, nan]]
    """
    recalls = []
    for guesses, labels in zip(predicted, y, strict=True):
        class_sizes = np.bincount(labels, minlength=classes)
        right_in_class = np.bincount(labels[guesses == labels], minlength=classes)
        recalls.append(right_in_class / np.where(class_sizes > 0, class_sizes, np.nan))
    return np.stack(recalls)
