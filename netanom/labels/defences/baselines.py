"""The defences of Paudice et al. (2018), at the settings with which Müller et al. (2020) compare them to `knee`.

They train no classifier, and judge a row by its nearest neighbours. `L2` and `LOF` (local outlier factor) also need
*trusted* rows, which are known to be clean. Each returns a `Verdict`: a score for each row, and the *cut* above which a
row is flagged. `x` is (rows, features) on a common scale, and `y` holds each row's class number.
"""

from abc import ABC, abstractmethod

import numpy as np
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.labels.data.rows import Rows
from netanom.labels.defences.verdict import Verdict, best_other_class

KNN_NEIGHBOURS = 10
KNN_MAJORITY = 0.6
OUTLIER_NEIGHBOURS = 5

MAX_TREE_FEATURES = 15
"""Up to this many features scikit-learn searches a tree. With more it compares every pair of rows."""
MAX_KNN_WORK = 2e13
"""The limit on rows x rows x features for that: about ten minutes."""


class KNN:
    """Flags a row if more than 0.6 of its ten nearest neighbours agree on another label."""

    def flag(self, x: Floats, y: Ints, classes: int) -> Verdict:
        """A row's score is the largest share of its neighbours that have one other label."""
        rows, features = x.shape
        max_rows = np.sqrt(MAX_KNN_WORK / features)
        if features > MAX_TREE_FEATURES and rows > max_rows:
            raise InputError(
                f"With {features:,} features, knn takes at most {max_rows:,.0f} rows, and there are {rows:,}. "
                "Use cross-check."
            )
        voters = min(KNN_NEIGHBOURS, rows - 1)
        neighbours = NearestNeighbors(n_neighbors=voters).fit(x).kneighbors(return_distance=False)
        # For each row, count its neighbours in each class. Its rival is the other class with most votes.
        votes = np.zeros((rows, classes))
        np.add.at(votes, (np.arange(rows)[:, None], y[neighbours]), 1)
        rivals = best_other_class(votes, y)
        return Verdict(votes[np.arange(rows), rivals] / voters, KNN_MAJORITY, rivals)


class _OutlierDefence(ABC):
    """Flags the rows that are outliers among the trusted rows of their class."""

    quantile: float
    """A class's threshold is this quantile of its trusted rows' own outlier scores."""

    @abstractmethod
    def _outlier_scores(self, trusted: Floats, rows: Floats, neighbours: int) -> tuple[Floats, Floats]:
        """How far each of the `trusted` rows, and each of `rows`, lies from the trusted ones."""

    def flag(self, x: Floats, y: Ints, trusted: Rows) -> Verdict:
        """Each class has its own threshold, so a score is a multiple of that threshold, and the cut is 1."""
        scores = np.zeros(len(y))
        for label in np.unique(y):
            reference = trusted.x[trusted.y == label]
            if len(reference) < 2:
                raise InputError(
                    f"l2 and lof need two trusted rows of every class, and one class has {len(reference)}. "
                    "Give more rows, or use another defence."
                )
            neighbours = min(OUTLIER_NEIGHBOURS, len(reference) - 1)
            of_trusted, of_rows = self._outlier_scores(reference, x[y == label], neighbours)
            threshold = max(float(np.quantile(of_trusted, self.quantile)), 1e-12)
            scores[y == label] = of_rows / threshold
        return Verdict(scores, 1.0)


class L2(_OutlierDefence):
    """Flags a row whose fifth nearest trusted row of its class is farther off than it is for 99% of those rows."""

    quantile = 0.99

    def _outlier_scores(self, trusted: Floats, rows: Floats, neighbours: int) -> tuple[Floats, Floats]:
        index = NearestNeighbors(n_neighbors=neighbours).fit(trusted)
        among_trusted, _ = index.kneighbors()
        from_rows, _ = index.kneighbors(rows)
        return among_trusted[:, -1], from_rows[:, -1]


class LOF(_OutlierDefence):
    """Flags a row whose local outlier factor among the trusted rows of its class passes that of 95% of them."""

    quantile = 0.95

    def _outlier_scores(self, trusted: Floats, rows: Floats, neighbours: int) -> tuple[Floats, Floats]:
        model = LocalOutlierFactor(n_neighbors=neighbours, novelty=True).fit(trusted)
        return -model.negative_outlier_factor_, -model.score_samples(rows)
