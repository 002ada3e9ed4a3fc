"""One way to train whatever model a defence is given: a `Net`, a torch module or a scikit-learn classifier."""

from typing import Any

import numpy as np
from scipy.special import softmax

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError

LOGITS_PER_MARGIN = 3
"""A classifier's margins run from about -1 to 1. This factor, a round guess, makes a margin of 1 mean 95%."""


def is_estimator(model: Any) -> bool:
    """Whether `model` follows scikit-learn's conventions."""
    return hasattr(model, "fit") and hasattr(model, "predict")


def fit_and_predict(model: Any, x: Floats, y: Ints, classes: int, new_x: Floats, seed: int) -> Floats:
    """Train a fresh copy of a model, and predict other rows with it.

    Args:
        model: A scikit-learn classifier, a `Net` or a torch module. It is not changed.
        x: The training features (rows, features).
        y: Their class numbers. Some classes may be absent.
        classes: The number of classes.
        new_x: The rows to predict (new rows, features).
        seed: Seeds a net's initial weights, and every `random_state` that a classifier leaves open.

    Returns:
        Class probabilities (new rows, classes).
    """
    if not is_estimator(model):
        from netanom.labels.models.torch_net import as_net

        # A `Net` trains several nets side by side along its first axis, so this is a batch of one.
        fitted = as_net(model).fit(x[None], y[None], classes, [seed])
        return np.exp(fitted.log_probabilities(new_x[None])[0])
    present, codes = np.unique(y, return_inverse=True)
    probabilities = np.zeros((len(new_x), classes))
    if len(present) < 2:
        probabilities[:, present] = 1
        return probabilities
    estimator = _seeded_copy(model, seed)
    estimator.fit(x, codes)
    probabilities[:, present] = _probabilities(estimator, new_x, len(present))
    if not (np.isfinite(probabilities).all() and probabilities.any()):
        raise InputError(f"{type(model).__name__} gave no class probabilities. Give the defence a classifier.")
    return probabilities


def _seeded_copy(estimator: Any, seed: int) -> Any:
    """A copy of a classifier to train, with `seed` in each `random_state` that the user left as None."""
    from sklearn.base import clone

    fresh = clone(estimator, safe=False)
    if hasattr(fresh, "get_params"):
        unseeded = [key for key, value in fresh.get_params().items() if key.endswith("random_state") and value is None]
        fresh.set_params(**dict.fromkeys(unseeded, seed % 2**32))
    return fresh


def _probabilities(estimator: Any, x: Floats, classes: int) -> Floats:
    """Class probabilities (rows, classes), from the most informative method that a fitted classifier has."""
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(x)
    if hasattr(estimator, "decision_function"):
        logits = LOGITS_PER_MARGIN * estimator.decision_function(x)
        if logits.ndim == 1:  # With two classes there is one margin, for the second.
            logits = np.column_stack([np.zeros(len(x)), logits])
        return softmax(logits, axis=1)
    return np.asarray(estimator.predict(x))[:, None] == np.arange(classes)
