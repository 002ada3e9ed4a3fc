"""Each row's score for each class, from models that never trained on that row.

Two models serve by default. A kernel ridge classifier is smooth, so single bad labels hardly move it. Boosted trees
find the thresholds and rare values that it blurs.

This is step 3 of `cross_check.py`. A model can memorise a bad label, so only a *held-out* score shows whether the
other rows support that label. The models do not train on rows that `clusters.py` has set aside.
"""

from typing import Any

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.labels.defences.ranks import RankedRows, squared_distances
from netanom.labels.models.classifiers import fit_and_predict

RIDGE_GAMMA = 0.4
"""The kernel is exp(-gamma d²). Two random rows have a d² of about 2, so it is wide. Set on the paper's datasets."""
RIDGE_PENALTY = 0.3
"""Set together with `RIDGE_GAMMA`."""
RIDGE_INTERCEPT = 0.1
"""A constant that is added to the kernel."""
MAX_CLASS_WEIGHT = 20
"""Classes weigh the same in the ridge, so that a rare one is not outvoted. But no row counts for more than this."""
RIDGE_LANDMARKS = 384
RIDGE_TRAINING_ROWS = 4000
"""These two bound the work of the ridge."""

FOLDS = 5
MAX_TRAINING_ROWS = 50_000
"""The most rows that the trees, or a user's model, train on in each fold."""
MIN_PROBABILITY = 1e-3
"""Added to probabilities before their logarithm is taken, so that one model's certainty cannot overrule another."""


class KernelRidge:
    """Kernel ridge regression on one-hot labels, which gives every row's leave-one-out prediction from one fit.

    The kernel is spanned by the first rows, the landmarks, so that the cost grows linearly with the rows (Williams and
    Seeger's Nyström method). It is exact where every row is a landmark.

    Args:
        x: Features (rows, features), in a random order.
        y: Each row's class number.
        classes: The number of classes.
        trainable: True at the rows to train on.

    Attributes:
        held_out: Each row's scores (rows, classes), from the trainable rows other than itself.
    """

    def __init__(self, x: Floats, y: Ints, classes: int, trainable: Bools) -> None:
        self.landmarks = x[:RIDGE_LANDMARKS]
        identity = np.eye(len(self.landmarks))
        # The kernel among the landmarks is singular if two of them are equal, so a little is added to its diagonal.
        landmark_kernel = self._kernel(self.landmarks) + 1e-3 * identity
        # `basis` gives each row new features (rows, landmarks), whose inner products approximate the kernel.
        whitening = np.linalg.inv(np.linalg.cholesky(landmark_kernel)).T
        basis = self._kernel(x) @ whitening

        counts = np.bincount(y[trainable], minlength=classes)
        mean_count = trainable.sum() / classes
        class_weights = np.minimum(mean_count / np.maximum(counts, 1), MAX_CLASS_WEIGHT)
        row_weights = trainable * class_weights[y]
        weighted = basis * row_weights[:, None]
        # Weighted ridge regression on the centred one-hot labels Y. With B the basis and W the rows' weights, the
        # coefficients are inv(BᵀWB + penalty I) BᵀW Y, and `solver` is all of that but Y.
        targets = np.eye(classes)[y] - 1 / classes
        solver = np.linalg.solve(basis.T @ weighted + RIDGE_PENALTY * identity, weighted.T)
        coefficients = solver @ targets
        self.weights = whitening @ coefficients

        # A row's leverage h is the weight of its own target in its prediction f. In a fit without that row, the
        # prediction would be (f - h target) / (1 - h).
        leverage = np.vecdot(basis, solver.T)[:, None]
        self.held_out = (basis @ coefficients - leverage * targets) / (1 - leverage)

    def predict(self, x: Floats) -> Floats:
        """The scores (rows, classes) of new rows."""
        return self._kernel(x) @ self.weights

    def _kernel(self, x: Floats) -> Floats:
        return np.exp(-RIDGE_GAMMA * squared_distances(x, self.landmarks)) + RIDGE_INTERCEPT


def ridge_scores(ranked: RankedRows, y: Ints, classes: int, trainable: Bools, order: Ints) -> Floats:
    """Held-out scores from a kernel ridge classifier.

    Args:
        ranked: The table's features.
        y: Each row's class number.
        classes: The number of classes.
        trainable: True at the rows that it may train on.
        order: All rows, shuffled. It trains on the first of them.

    Returns:
        (rows, classes). Where the class is certain, its score is about 1 above the others.
    """
    train = order[:RIDGE_TRAINING_ROWS]
    ridge = KernelRidge(ranked[train], y[train], classes, trainable[train])
    scores = np.empty((len(y), classes), np.float32)
    scores[train] = ridge.held_out
    others = np.sort(order[RIDGE_TRAINING_ROWS:])
    for rows, ranks in ranked.blocks(others):
        scores[rows] = ridge.predict(ranks)
    return scores


def boosted_trees(categorical: Bools) -> Any:
    """An untrained classifier for a table whose `categorical` columns hold codes.

    It is smaller than scikit-learn's default, since large trees learn the bad labels. On the development tables, four
    such settings ranked the bad rows equally well, and these are about the quickest.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(
        max_iter=50,
        learning_rate=0.15,
        max_leaf_nodes=16,
        min_samples_leaf=10,
        max_features=0.45,
        l2_regularization=1,
        early_stopping=False,
        categorical_features=categorical,
    )


def cross_validated_logits(
    model: Any, x: Floats, y: Ints, classes: int, trainable: Bools, order: Ints, seed: int
) -> Floats:
    """Held-out scores from any classifier, by stratified cross-validation.

    Args:
        model: The classifier, in any form that `fit_and_predict` takes.
        x: Features (rows, features).
        y: Each row's class number.
        classes: The number of classes.
        trainable: True at the rows that it may train on.
        order: All rows, shuffled.
        seed: Seeds the classifier.

    Returns:
        Log-probabilities (rows, classes), less each row's mean.
    """
    # Sort the rows by class and deal them to the folds in turn, so that each fold gets its share of every class.
    by_class = order[np.argsort(y[order], kind="stable")]
    folds = np.empty(len(y), int)
    folds[by_class] = np.arange(len(y)) % FOLDS
    logits = np.empty((len(y), classes), np.float32)
    for fold in np.unique(folds):
        is_test = folds == fold
        may_train = trainable & ~is_test
        shuffled = order[may_train[order]]
        train = shuffled[:MAX_TRAINING_ROWS]
        probabilities = fit_and_predict(model, x[train], y[train], classes, x[is_test], seed)
        logits[is_test] = np.log(probabilities + MIN_PROBABILITY)
    logits -= logits.mean(axis=1, keepdims=True)
    return logits
