"""How well a defence found the poison, and how well a net finds each class."""

import numpy as np
from sklearn.metrics import roc_curve

from netanom.core.arrays import Bools, Floats, Ints
from netanom.labels.defences.verdict import Verdict


def detection(verdict: Verdict, poison: Bools) -> dict[str, float]:
    """`fp` and `fn` as fractions of all rows, as in the paper. A ratio with nothing to count is NaN.

    >>> found = detection(Verdict(np.array([0.9, 0.8, 0.2, 0.1]), 0.5), np.array([True, False, False, False]))
    >>> found["fp"], found["fn"], found["precision"], found["recall"]
    (0.25, 0.0, 0.5, 1.0)
    """
    flagged = verdict.mask
    return {
        "fp": float((flagged & ~poison).mean()),
        "fn": float((~flagged & poison).mean()),
        "precision": float(poison[flagged].mean()) if flagged.any() else np.nan,
        "recall": float(flagged[poison].mean()) if poison.any() else np.nan,
        "auc": float(np.trapezoid(*_curve(verdict.scores, poison)[::-1])) if poison.any() else np.nan,
        "estimated_rate": verdict.estimated_rate,
        "true_rate": float(poison.mean()),
        "undecided_rate": sum(len(group.rows) for group in verdict.undecided) / len(poison),
    }


def roc(scores: Floats, poison: Bools, fpr: Floats) -> Floats:
    """The share of the poison that is flagged at each share `fpr` of the clean rows. Ties give a straight line."""
    return np.interp(fpr + 1e-12, *_curve(scores, poison))


def _curve(scores: Floats, poison: Bools) -> tuple[Floats, Floats]:
    ranks = np.unique(scores, return_inverse=True)[1]  # scikit-learn refuses infinite scores.
    return roc_curve(poison, ranks)[:2]


def class_recall(predicted: Ints, y: Ints, classes: int) -> Floats:
    """(members, classes): the share of each class's rows that was predicted right; NaN where it has none.

    >>> class_recall(np.array([[0, 1, 1]]), np.array([[0, 0, 1]]), classes=3).tolist()
    [[0.5, 1.0, nan]]
    """
    right = np.stack([np.bincount(true, guess == true, classes) for guess, true in zip(predicted, y, strict=True)])
    rows = np.stack([np.bincount(true, minlength=classes) for true in y])
    return right / np.where(rows > 0, rows, np.nan)
