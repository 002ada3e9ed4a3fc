"""Thresholds on the squared residual."""

import numpy as np
from scipy import special

from netanom.core.arrays import Floats


def power_sums(covariance: Floats) -> Floats:
    """The sums of a symmetric matrix's eigenvalues, of their squares and of their cubes, along the last axis."""
    square = covariance @ covariance
    sums = [
        np.einsum("...ii", covariance),
        np.einsum("...ii", square),
        np.einsum("...ij,...ij", square, covariance),
    ]
    return np.stack(sums, axis=-1)


def q_threshold(sums: Floats, confidence: float) -> Floats:
    """Jackson and Mudholkar's Q, from the `power_sums` of the residual covariance.

    The exponent h0 keeps its sign: it is negative on real traffic, where the textbook's |h0| would put Q
    below the mean score. Where Q's bracket is not positive, Box's scaled chi-squared quantile stands in.

    >>> round(float(q_threshold(np.array([10.0, 10.0, 10.0]), 0.995)), 1)  # Chi-squared, 10 degrees: 25.19.
    25.3
    """
    first, second, third = np.moveaxis(sums, -1, 0)
    h0 = 1 - 2 * first * third / (3 * second**2)
    slope = special.ndtri(confidence) * np.sqrt(2 * second) / first + second * (h0 - 1) / first**2
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        q = first * np.exp(np.where(h0 == 0, slope, np.log1p(h0 * slope) / h0))
    box = second / first * special.chdtri(first**2 / second, 1 - confidence)
    return np.where(h0 * slope > -1, q, box)


def laplace_threshold(scores: Floats, confidence: float) -> float:
    """The quantile of a Laplace law fitted to the scores by their median and MAD.

    >>> laplace_threshold(np.array([4.0, 5.0, 6.0]), 0.75)
    6.0
    """
    median = np.median(scores)
    return float(median - np.median(np.abs(scores - median)) * np.log2(2 * (1 - confidence)))
