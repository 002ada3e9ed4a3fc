"""Thresholds on the squared residual."""

import numpy as np
from scipy import special

from netanom.core.arrays import Floats

_MOST_EXCESS = 0.4


def power_sums(covariance: Floats) -> Floats:
    """The sums of a symmetric matrix's eigenvalues, of their squares and of their cubes, along the last axis."""
    square = covariance @ covariance
    sums = [
        np.einsum("...ii", covariance),
        np.einsum("...ii", square),
        np.vecdot(square.reshape(*square.shape[:-2], -1), covariance.reshape(*square.shape[:-2], -1)),
    ]
    return np.stack(sums, axis=-1)


def q_threshold(sums: Floats, confidence: float) -> Floats:
    """Jackson and Mudholkar's Q, from the `power_sums` of the residual covariance.

    The exponent h0 keeps its sign: it is negative on real traffic, where the textbook's |h0| would put Q
    below the mean score. With one large eigenvalue among many small ones, the formula then runs to a pole.
    So Q is used only up to 40% above Pearson's three-moment chi-squared quantile, which has no pole. Past
    that, the threshold falls steadily back, and from the pole on it is Pearson's.

    >>> round(float(q_threshold(np.array([10.0, 10.0, 10.0]), 0.995)), 1)  # Chi-squared, 10 degrees: 25.19.
    25.3
    """
    first, second, third = np.moveaxis(sums, -1, 0)
    h0 = 1 - 2 * first * third / (3 * second**2)
    slope = special.ndtri(confidence) * np.sqrt(2 * second) / first + second * (h0 - 1) / first**2
    scale = third / second
    degrees = second / scale**2
    pearson = first + scale * (special.chdtri(degrees, 1 - confidence) - degrees)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        q = first * np.exp(np.where(h0 == 0, slope, np.log1p(h0 * slope) / h0))
        excess = np.where(h0 * slope > -1, q / pearson - 1, np.inf)
        return np.where(excess <= _MOST_EXCESS, q, pearson * (1 + _MOST_EXCESS**2 / excess))


def laplace_threshold(scores: Floats, confidence: float) -> float:
    """The quantile of a Laplace law fitted to the scores by their median and MAD.

    >>> laplace_threshold(np.array([4.0, 5.0, 6.0]), 0.75)
    6.0
    """
    median = np.median(scores)
    return float(median - np.median(np.abs(scores - median)) * np.log2(2 * (1 - confidence)))
