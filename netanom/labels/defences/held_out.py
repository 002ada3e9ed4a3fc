"""Each row's support for each class, from models that never trained on that row."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.labels.defences.views import View
from netanom.labels.models.classifiers import predict
from netanom.labels.models.ridge import KernelRidge, sharpened

EXACT_ROWS = 500
"""Up to this many rows the kernels are exact. Beyond it they rest on `LANDMARKS` rows."""
LANDMARKS = 224
KERNEL_ROWS, TREE_ROWS = 4000, 50_000
"""The most rows that a model trains on. It predicts all the others too."""
TREES = 60
LEAST_TREE_ROWS = 150
TREE_CLASSES = 50
"""With more classes than this, trees would be slow and no better than the kernels."""
THREADED_ROWS = 3000
"""With more rows, the folds and the blocks of rows are shared between threads."""
_MOST_THREADS = 6
_BLOCK = 2048


class Kernel:
    """A kernel ridge classifier on one view. `order` is the rows, shuffled; it trains on the first of them."""

    def __init__(
        self, view: View, y: Ints, classes: int, order: Ints, sharpness: float, tune_on: Bools | None = None
    ) -> None:
        self.view, self.y, self.classes = view, y, classes
        self.fitted, self.others = order[:KERNEL_ROWS], np.sort(order[KERNEL_ROWS:])
        rows = view[self.fitted]
        if tune_on is not None:
            sample = np.flatnonzero(tune_on[self.fitted])[:1000]
            sharpness = sharpened(rows[sample], y[order[sample]], classes, sharpness)
        self.ridge = KernelRidge(rows, LANDMARKS if len(y) > EXACT_ROWS else len(y), sharpness)

    def support(self, keep: Bools) -> Floats:
        """(rows, classes), from the `keep` rows. A sure class leads the others by about one."""
        support = np.empty((len(self.y), self.classes), np.float32)
        support[self.fitted] = self.ridge.fit(self.y[self.fitted], self.classes, keep[self.fitted])

        def predict_block(start: int) -> None:
            rows = self.others[start : start + _BLOCK]
            support[rows] = self.ridge.predict(self.view[rows])

        _share_out(predict_block, range(0, len(self.others), _BLOCK), len(self.others))
        return support


class Trees:
    """Boosted trees, on new folds each time. They find the thresholds and the rare values that kernels blur."""

    def __init__(self, x: Floats, y: Ints, classes: int, categorical: Bools, rng: np.random.Generator) -> None:
        from netanom.labels.models.trees import binned

        self.y, self.classes, self.categorical, self.rng = y, classes, categorical, rng
        self.bins = binned(x, rng.permutation(len(y))[:10_000], categorical)

    def support(self, keep: Bools) -> Floats:
        """Centred logits (rows, classes), from the `keep` rows of the other folds."""
        from netanom.labels.models.trees import boosted_logits

        order, count = self.rng.permutation(len(self.y)), 6 if len(self.y) <= 30_000 else 4
        folds, logits = _folds(self.y, order, count), np.empty((len(self.y), self.classes), np.float32)

        streams = self.rng.spawn(count)

        def predict_fold(fold: int) -> None:
            train = np.sort(order[(keep & (folds != fold))[order]][: min(TREE_ROWS, 4 * TREE_ROWS // self.classes)])
            test, rng = np.flatnonzero(folds == fold), streams[fold]
            logits[test] = boosted_logits(self.bins, self.categorical, self.y, self.classes, train, test, TREES, rng)

        _share_out(predict_fold, range(count), len(self.y))
        return logits


def model_logits(model: Any, x: Floats, y: Ints, classes: int, keep: Bools, order: Ints, seed: int) -> Floats:
    """Centred logits (rows, classes) from a user's model, fitted to the `keep` rows of the other four folds."""
    folds = _folds(y, order, 5)
    chances = predict(model, x, y, classes, keep & (folds != np.unique(folds)[:, None]), seed)
    logits = np.log(chances[folds, np.arange(len(y))] + 1e-3)
    return logits - logits.mean(axis=1, keepdims=True)


def _share_out(work: Callable[[int], None], parts: range, rows: int) -> None:
    """Do each part, in threads if there are enough rows in all."""
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1) if rows > THREADED_ROWS else 1) as threads:
        list(threads.map(work, parts))


def _folds(y: Ints, order: Ints, count: int) -> Ints:
    """Each row's fold. Every class is dealt round the folds."""
    folds = np.empty(len(y), int)
    folds[order[np.argsort(y[order], kind="stable")]] = np.arange(len(y)) % count
    return folds
