"""Small nets that are trained side by side, each without one fold of the rows.

A kernel weighs all features alike, and a net learns which of them matter. It needs many rows for that, so
cross-check adds these to its models on large tables only. They use numpy: importing torch would take longer
than training them.
"""

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints

HIDDEN = 48
BATCH = 128
LEARNING_RATE = 0.03
DECAY = 0.15


def out_of_fold_logits(
    view: Floats, y: Ints, classes: int, keep: Bools, folds: Ints, rng: np.random.Generator
) -> Floats:
    """Each row's logits from a net of rectified units that Adam trained on the kept rows of the other folds."""
    count, features = folds.max() + 1, view.shape[1]
    pools = [np.flatnonzero(keep & (folds != fold)) for fold in range(count)]
    steps = int(np.clip(len(y) // 25, 200, 1000))
    batches = np.stack([rng.choice(pool, (steps, BATCH)) for pool in pools], axis=1)
    shapes = [(count, features, HIDDEN), (count, 1, HIDDEN), (count, HIDDEN, classes), (count, 1, classes)]
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    weights, gradient, mean, square = np.zeros((4, ends[-1]), np.float32)
    (first, first_bias, second, second_bias), slopes = (
        [part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)]
        for flat in (weights, gradient)
    )
    first[:], second[:] = rng.normal(0, 0.5, first.shape), rng.normal(0, 0.05, second.shape)
    one_hot, ones = np.eye(classes, dtype=np.float32), np.ones((1, BATCH), np.float32)
    for step, rows in enumerate(batches):
        x = view[rows]
        hidden = np.maximum(x @ first + first_bias, 0)
        chance = np.exp((hidden @ second + second_bias).clip(-30, 30))
        miss = chance / (chance @ np.ones((classes, 1), np.float32)) - one_hot[y[rows]]
        error = (miss @ second.mT) * (hidden > 0)
        for slope, inputs, errors in zip(
            slopes, (x.mT, ones, hidden.mT, ones), (error, error, miss, miss), strict=True
        ):
            np.matmul(inputs, errors, out=slope)
        mean += 0.1 * (gradient - mean)
        square += max(0.01, 1 / (step + 1)) * (gradient * gradient - square)
        weights -= LEARNING_RATE * (1 - step / steps) * (mean / (np.sqrt(square) + 1e-3) + DECAY * weights)
    logits = np.empty((len(y), classes), np.float32)
    for fold in range(count):
        hidden = np.maximum(view[folds == fold] @ first[fold] + first_bias[fold], 0)
        logits[folds == fold] = hidden @ second[fold] + second_bias[fold]
    return logits - logits.mean(axis=1, keepdims=True)
