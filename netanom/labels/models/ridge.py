"""A kernel ridge classifier. One fit gives every row's leave-one-out prediction."""

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints

PENALTY = 0.3
_INTERCEPT = 0.1
_BLOCK = 1024
"""Rows summed in single precision at once."""


def squared_norms(x: Floats) -> Floats:
    return np.einsum("ij,ij->i", x, x)


class KernelRidge:
    """Ridge regression on one-hot labels, under the kernel exp(-sharpness x squared distance).

    It learns from `rows` (rows, features). The kernel is spanned by the first `landmarks` of them (Nyström's method),
    so that cost grows linearly with the rows. It is exact where every row is a landmark. Classes weigh the same, so
    that a rare one is not outvoted.
    """

    def __init__(self, rows: Floats, landmarks: int, sharpness: float) -> None:
        self.marks, self.sharpness = rows[:landmarks], sharpness
        # The jitter covers single-precision rounding, and landmarks that are equal.
        among = self._kernel(self.marks.astype(float)) + 1e-3 * np.eye(len(self.marks))
        self.whiten = np.linalg.inv(np.linalg.cholesky(among)).T.astype(np.float32)
        self.basis = self._kernel(rows) @ self.whiten

    def _kernel(self, rows: Floats) -> Floats:
        marks = self.marks.astype(rows.dtype)
        exponent = rows @ (2 * self.sharpness * marks.T)
        exponent -= self.sharpness * squared_norms(rows)[:, None]
        exponent -= self.sharpness * squared_norms(marks)
        return np.exp(exponent.clip(-30, 0, out=exponent), out=exponent) + _INTERCEPT

    def fit(self, y: Ints, classes: int, keep: Bools) -> Floats:
        """Fit to the `keep` rows, and return each row's support for each class from the kept rows other than it.

        Taking a row out of a ridge fit has a closed form: with leverage h, its prediction f becomes
        (f - h target) / (1 - h).
        """
        counts = np.bincount(y[keep], minlength=classes)
        balance = np.minimum(keep.sum() / classes / np.maximum(counts, 1), 20)
        roots, targets = np.sqrt(keep * balance[y]).astype(np.float32)[:, None], _targets(y, classes)
        weighted = self.basis * roots
        blocks = np.split(weighted, range(_BLOCK, len(y), _BLOCK))
        inverse = np.linalg.inv(sum((rows.T @ rows for rows in blocks), PENALTY * np.eye(len(self.marks))))
        self.weights = (inverse @ (weighted.T @ (roots * targets))).astype(np.float32)
        leverage = np.minimum(np.vecdot(weighted @ inverse.astype(np.float32), weighted), 0.999)[:, None]
        return (self.basis @ self.weights - leverage * targets) / (1 - leverage)

    def predict(self, rows: Floats) -> Floats:
        """The last fit's support (rows, classes) for new rows."""
        return self._kernel(rows) @ (self.whiten @ self.weights)


def _targets(y: Ints, classes: int) -> Floats:
    return np.eye(classes, dtype=np.float32)[y] - 1 / classes


def sharpened(view: Floats, y: Ints, classes: int, sharpness: float) -> float:
    """`sharpness`, tripled for as long as that clearly predicts these rows better, as it does on a winding boundary."""

    def error(sharpness: float) -> float:
        support = KernelRidge(view, 128, sharpness).fit(y, classes, np.ones(len(y), bool))
        return squared_norms(support - _targets(y, classes)).mean()

    least = error(sharpness)
    for _ in range(4):
        if (sharper := error(3 * sharpness)) > (1 - 0.5 / np.sqrt(len(y))) * least:
            break
        least, sharpness = sharper, 3 * sharpness
    return sharpness
