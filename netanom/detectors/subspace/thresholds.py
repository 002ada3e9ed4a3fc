"""Thresholds on a subspace detector's score, the squared residual.

Each is a quantile of a distribution that is fitted to the training bins. `q_threshold`, the default of `pca`, takes the
residuals to be Gaussian. `laplace_threshold`, the default of `antidote`, uses the scores' median and median absolute
deviation (MAD), which a few outliers hardly move.
"""

import numpy as np
from scipy import special

from netanom.core.arrays import Floats

MAX_EXCESS = 0.4
"""Q is trusted up to this share above Pearson's quantile. It was chosen to cover Abilene's measured weeks."""


def power_sums(covariance: Floats) -> Floats:
    """The sums of a symmetric matrix's eigenvalues, of their squares and of their cubes.

    Args:
        covariance: Links x links, or a stack of such matrices.

    Returns:
        The three sums, along the last axis. They are the traces of the matrix's first three powers.

    >>> power_sums(np.diag([1.0, 2.0])).tolist()
    [3.0, 5.0, 9.0]
    """
    square = covariance @ covariance
    first = np.linalg.trace(covariance)
    second = np.linalg.trace(square)
    third = np.einsum("...ij,...ij->...", square, covariance)
    return np.stack([first, second, third], axis=-1)


def q_threshold(sums: Floats, confidence: float) -> Floats:
    """The Q statistic of Jackson and Mudholkar (Technometrics, 1979): a quantile of the score of Gaussian traffic.

    It departs from the textbook in two ways:

    - The exponent h0 keeps its sign. It is negative on real traffic, where |h0| would put Q below the mean score.
    - With one large eigenvalue among many small ones, the formula has a pole, near which Q grows without bound.
      Pearson's three-moment chi-squared quantile has none. So where Q exceeds Pearson's by more than the share
      `MAX_EXCESS`, the threshold falls steadily back to Pearson's.

    Args:
        sums: The `power_sums` of the residual covariance, along the last axis.
        confidence: The quantile, such as 0.995.

    Returns:
        A threshold for each set of sums.

    >>> round(float(q_threshold(np.array([10.0, 10.0, 10.0]), 0.995)), 1)  # Chi-squared, 10 degrees: 25.19.
    25.3
    """
    first, second, third = np.moveaxis(sums, -1, 0)
    # Pearson: a chi-squared distribution, shifted and scaled to have the first three moments of the score.
    scale = third / second
    degrees = second / scale**2
    pearson = first + scale * (special.chdtri(degrees, 1 - confidence) - degrees)

    # Q = first x (1 + h0 x slope)^(1 / h0), which tends to first x exp(slope) as h0 tends to 0.
    h0 = 1 - 2 * first * third / (3 * second**2)
    slope = special.ndtri(confidence) * np.sqrt(2 * second) / first + second * (h0 - 1) / first**2
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        exponent = np.where(h0 == 0, slope, np.log1p(h0 * slope) / h0)
        q = first * np.exp(exponent)
        before_pole = h0 * slope > -1
        excess = np.where(before_pole, q / pearson - 1, np.inf)
        near_pearson = pearson * (1 + MAX_EXCESS**2 / excess)
        return np.where(excess <= MAX_EXCESS, q, near_pearson)


def laplace_threshold(scores: Floats, confidence: float) -> float:
    """A quantile of a Laplace distribution fitted by median and MAD to the scores (Rubinstein et al., IMC 2009).

    >>> laplace_threshold(np.array([4.0, 5.0, 6.0]), 0.75)
    6.0
    """
    median = np.median(scores)
    mad = np.median(np.abs(scores - median))
    return float(median - mad * np.log2(2 * (1 - confidence)))
