"""A kernel ridge classifier. One fit gives every row's leave-one-out prediction."""

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints

PENALTY = 0.3
_INTERCEPT = 0.1
_BLOCK = 1024
"""Rows handled at once, so that they stay in the processor's cache."""


def squared_norms(x: Floats) -> Floats:
    return np.einsum("ij,ij->i", x, x)


class KernelRidge:
    """Ridge regression on one-hot labels, under the kernel exp(-sharpness x squared distance).

    The kernel is spanned by the `landmarks` (Nyström's method), so that cost grows linearly with the rows.
    It is exact where every row is a landmark. Classes weigh the same, so that a rare one is not outvoted.
    """

    def __init__(self, view: Floats, landmarks: Ints, sharpness: float) -> None:
        marks = view[landmarks]

        def kernel(rows: Floats, marks: Floats) -> Floats:
            exponent = rows @ (2 * sharpness * marks.T)
            exponent -= sharpness * squared_norms(rows)[:, None]
            exponent -= sharpness * squared_norms(marks)
            return np.exp(exponent.clip(-30, 0, out=exponent), out=exponent) + _INTERCEPT

        # The jitter covers single-precision rounding, and landmarks that are equal.
        among = kernel(marks.astype(float), marks.astype(float)) + 1e-3 * np.eye(len(marks))
        whiten = np.linalg.inv(np.linalg.cholesky(among)).T.astype(np.float32)
        self.blocks = [slice(start, start + _BLOCK) for start in range(0, len(view), _BLOCK)]
        self.basis = np.empty((len(view), len(landmarks)), np.float32)
        for rows in self.blocks:
            np.matmul(kernel(view[rows], marks), whiten, out=self.basis[rows])
        self.unspanned = 1 + _INTERCEPT - squared_norms(self.basis)

    def held_out(self, y: Ints, classes: int, keep: Bools) -> tuple[Floats, Floats]:
        """Each row's support for each class, and the doubt in it, from a fit to the `keep` rows other than it.

        Taking a row out of a ridge fit has a closed form: with leverage h, its prediction f becomes
        (f - h target) / (1 - h). The doubt is the standard deviation of the matching Gaussian process: it is
        large far from the rows that were kept.
        """
        counts = np.bincount(y[keep], minlength=classes)
        balance = np.minimum(keep.sum() / classes / np.maximum(counts, 1), 20)
        weights, targets = (keep * balance[y]).astype(np.float32), _targets(y, classes)
        normal = PENALTY * np.eye(self.basis.shape[1])
        for rows in self.blocks:
            weighted = self.basis[rows] * np.sqrt(weights[rows, None])
            normal += weighted.T @ weighted
        inverse = np.linalg.inv(normal)
        fitted = self.basis @ (inverse @ (self.basis.T @ (weights[:, None] * targets))).astype(np.float32)
        inverse = inverse.astype(np.float32)
        reach = np.concatenate([np.vecdot(self.basis[rows] @ inverse, self.basis[rows]) for rows in self.blocks])
        leverage = np.minimum(weights * reach, 0.999)
        support = (fitted - leverage[:, None] * targets) / (1 - leverage[:, None])
        return support, np.sqrt(np.maximum(self.unspanned + PENALTY * reach / (1 - leverage), 0))


def _targets(y: Ints, classes: int) -> Floats:
    return np.eye(classes, dtype=np.float32)[y] - 1 / classes


def sharpened(view: Floats, y: Ints, classes: int, sharpness: float) -> float:
    """`sharpness`, tripled for as long as that clearly predicts these rows better, as it does on a winding boundary."""
    landmarks, every = np.arange(min(128, len(y))), np.ones(len(y), bool)

    def error(sharpness: float) -> float:
        support, _ = KernelRidge(view, landmarks, sharpness).held_out(y, classes, every)
        return squared_norms(support - _targets(y, classes)).mean()

    least = error(sharpness)
    for _ in range(4):
        if (sharper := error(3 * sharpness)) > (1 - 0.5 / np.sqrt(len(y))) * least:
            break
        least, sharpness = sharper, 3 * sharpness
    return sharpness
