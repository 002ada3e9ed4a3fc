"""One way to train whatever model a defence is given: our nets, a torch module or a scikit-learn classifier."""

from typing import Any

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError


def is_estimator(model: Any) -> bool:
    """Whether `model` follows scikit-learn's conventions."""
    return hasattr(model, "fit") and hasattr(model, "predict")


def predict(model: Any, x: Floats, y: Ints, classes: int, keeps: Bools, seed: int) -> Floats:
    """Class probabilities (fits, rows, classes) for all rows, from a fresh fit to each of `keeps` (fits, rows)."""
    if is_estimator(model):
        return np.stack([_estimate(model, x, y, classes, keep, seed) for keep in keeps])
    from netanom.labels.models.modules import as_net

    rows, labels = np.broadcast_to(x, (len(keeps), *x.shape)), np.broadcast_to(y, keeps.shape)
    return np.exp(as_net(model).fit(rows, labels, classes, [seed] * len(keeps), keeps).log_probabilities(rows))


def _estimate(model: Any, x: Floats, y: Ints, classes: int, keep: Bools, seed: int) -> Floats:
    from scipy.special import softmax
    from sklearn.base import clone

    seen, codes = np.unique(y[keep], return_inverse=True)
    chances = np.zeros((len(y), classes))
    if len(seen) < 2:
        chances[:, seen] = 1
        return chances
    fresh = clone(model, safe=False)
    if hasattr(fresh, "get_params"):
        unseeded = [key for key, value in fresh.get_params().items() if key.endswith("random_state") and value is None]
        fresh.set_params(**dict.fromkeys(unseeded, seed % 2**32))
    fresh.fit(x[keep], codes)
    if hasattr(fresh, "predict_proba"):
        chances[:, seen] = fresh.predict_proba(x)
    elif hasattr(fresh, "decision_function"):
        # Margins run from about -1 to 1, which as logits would be far too timid.
        margins = 3 * fresh.decision_function(x)
        chances[:, seen] = softmax(np.column_stack([0 * margins, margins]) if margins.ndim == 1 else margins, axis=1)
    else:
        chances[:, seen] = np.asarray(fresh.predict(x))[:, None] == np.arange(len(seen))
    if not (np.isfinite(chances).all() and chances.any()):
        raise InputError(f"{type(model).__name__} gave no class probabilities. Give the defence a classifier.")
    return chances
