"""How well a defence found the poison."""

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.labels.defences.verdict import Verdict


def detection(verdict: Verdict, poison: Bools) -> dict[str, float]:
    """`fp` and `fn` as fractions of all rows, as in the paper. A ratio with nothing to count is NaN.

    >>> found = detection(Verdict(np.array([0.9, 0.8, 0.2, 0.1]), 0.5), np.array([True, False, False, False]))
    >>> found["fp"], found["fn"], found["precision"], found["recall"]
    (0.25, 0.0, 0.5, 1.0)
    """
    flagged = verdict.mask
    clean = np.sort(verdict.scores[~poison])
    beaten = sum(np.searchsorted(clean, verdict.scores[poison], side).sum() for side in ("left", "right")) / 2
    return {
        "fp": float((flagged & ~poison).mean()),
        "fn": float((~flagged & poison).mean()),
        "precision": float(poison[flagged].mean()) if flagged.any() else np.nan,
        "recall": float(flagged[poison].mean()) if poison.any() else np.nan,
        "auc": float(beaten / len(clean) / poison.sum()) if poison.any() else np.nan,
        "estimated_rate": verdict.estimated_rate,
        "true_rate": float(poison.mean()),
    }


def roc(scores: Floats, poison: Bools, fpr: Floats) -> Floats:
    """The share of the poison that scores above all but a share `fpr` of the clean rows."""
    clean = np.append(np.sort(scores[~poison])[::-1], -np.inf)
    cuts = clean[np.floor(fpr * (len(clean) - 1) + 1e-9).astype(int)]
    return (scores[poison] > cuts[:, None]).mean(axis=1)
