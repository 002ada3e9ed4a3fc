"""The defences that the paper compares its own with, by Paudice and others (2018), at the paper's settings."""

from collections.abc import Callable

import numpy as np
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.labels.data.rows import Rows
from netanom.labels.defences.verdict import Verdict, best_other

VOTERS = 10
NEIGHBOURS = 5


def knn(x: Floats, y: Ints, classes: int) -> Verdict:
    """Flag a row if more than 0.6 of its ten nearest neighbours agree on another label."""
    voters = min(VOTERS, len(y) - 1)
    nearest = NearestNeighbors(n_neighbors=voters).fit(x).kneighbors(return_distance=False)
    votes = np.zeros((len(y), classes))
    np.add.at(votes, (np.arange(len(y))[:, None], y[nearest]), 1)
    rival = best_other(votes, y)
    return Verdict(votes[np.arange(len(y)), rival] / voters, 0.6, rival)


def l2(x: Floats, y: Ints, trusted: Rows) -> Verdict:
    """Flag a row whose fifth nearest trusted row of its class is farther off than it is for 99% of those rows."""

    def distances(known: Floats, rows: Floats, neighbours: int) -> tuple[Floats, Floats]:
        index = NearestNeighbors(n_neighbors=neighbours).fit(known)
        return index.kneighbors()[0][:, -1], index.kneighbors(rows)[0][:, -1]

    return _outliers(x, y, trusted, distances, 0.99)


def lof(x: Floats, y: Ints, trusted: Rows) -> Verdict:
    """Flag a row whose local outlier factor among the trusted rows of its class passes that of 95% of them."""

    def factors(known: Floats, rows: Floats, neighbours: int) -> tuple[Floats, Floats]:
        model = LocalOutlierFactor(n_neighbors=neighbours, novelty=True).fit(known)
        return -model.negative_outlier_factor_, -model.score_samples(rows)

    return _outliers(x, y, trusted, factors, 0.95)


def _outliers(
    x: Floats, y: Ints, trusted: Rows, measure: Callable[[Floats, Floats, int], tuple[Floats, Floats]], level: float
) -> Verdict:
    """Each class has a threshold of its own, so a score is a multiple of that threshold, and the cut is 1."""
    scores = np.zeros(len(y))
    for label in np.unique(y):
        known = trusted.x[trusted.y == label]
        if len(known) < 2:
            raise InputError(
                f"l2 and lof need two trusted rows of every class, and one class has {len(known)}. "
                "Give more rows, or use another defence."
            )
        usual, found = measure(known, x[y == label], min(NEIGHBOURS, len(known) - 1))
        scores[y == label] = found / max(float(np.quantile(usual, level)), 1e-12)
    return Verdict(scores, 1.0)
