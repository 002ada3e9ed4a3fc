"""The defences that the paper compares its own with, by Paudice and others (2018), at the paper's settings."""

from abc import ABC, abstractmethod

import numpy as np
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.labels.data.rows import Rows
from netanom.labels.defences.verdict import Verdict, best_other

VOTERS = 10
NEIGHBOURS = 5
MOST_WORK = 2e13
"""The most rows x rows x features for `knn`: about ten minutes. Up to 15 features, scikit-learn uses a quicker tree."""


class KNN:
    """Flags a row if more than 0.6 of its ten nearest neighbours agree on another label."""

    def flag(self, x: Floats, y: Ints, classes: int) -> Verdict:
        if x.shape[1] > 15 and len(x) * x.size > MOST_WORK:
            raise InputError(
                f"With {x.shape[1]:,} features, knn takes at most {(MOST_WORK / x.shape[1]) ** 0.5:,.0f} rows, and "
                f"there are {len(x):,}. Use cross-check."
            )
        voters = min(VOTERS, len(y) - 1)
        nearest = NearestNeighbors(n_neighbors=voters).fit(x).kneighbors(return_distance=False)
        votes = np.zeros((len(y), classes))
        np.add.at(votes, (np.arange(len(y))[:, None], y[nearest]), 1)
        rival = best_other(votes, y)
        return Verdict(votes[np.arange(len(y)), rival] / voters, 0.6, rival)


class _OutlierDefence(ABC):
    """Each class has a threshold of its own, so a score is a multiple of that threshold, and the cut is 1."""

    quantile: float

    @abstractmethod
    def _outlierness(self, known: Floats, rows: Floats, neighbours: int) -> tuple[Floats, Floats]:
        """How far each of the `known` rows, and each of `rows`, lies from the known ones."""

    def flag(self, x: Floats, y: Ints, trusted: Rows) -> Verdict:
        scores = np.zeros(len(y))
        for label in np.unique(y):
            known = trusted.x[trusted.y == label]
            if len(known) < 2:
                raise InputError(
                    f"l2 and lof need two trusted rows of every class, and one class has {len(known)}. "
                    "Give more rows, or use another defence."
                )
            usual, found = self._outlierness(known, x[y == label], min(NEIGHBOURS, len(known) - 1))
            scores[y == label] = found / max(float(np.quantile(usual, self.quantile)), 1e-12)
        return Verdict(scores, 1.0)


class L2(_OutlierDefence):
    """Flags a row whose fifth nearest trusted row of its class is farther off than it is for 99% of those rows."""

    quantile = 0.99

    def _outlierness(self, known: Floats, rows: Floats, neighbours: int) -> tuple[Floats, Floats]:
        index = NearestNeighbors(n_neighbors=neighbours).fit(known)
        return index.kneighbors()[0][:, -1], index.kneighbors(rows)[0][:, -1]


class LOF(_OutlierDefence):
    """Flags a row whose local outlier factor among the trusted rows of its class passes that of 95% of them."""

    quantile = 0.95

    def _outlierness(self, known: Floats, rows: Floats, neighbours: int) -> tuple[Floats, Floats]:
        model = LocalOutlierFactor(n_neighbors=neighbours, novelty=True).fit(known)
        return -model.negative_outlier_factor_, -model.score_samples(rows)
