"""The leading eigenvectors of a diagonal matrix under an update of rank two, in time linear in its size.

Chaff on one target changes the covariance of the link loads by such an update. In the clean week's eigenbasis, D holds
the clean variances, a is the target's direction, b is the covariance of the chaff with the loads, and s is the variance
of the chaff. So one decomposition of the clean week gives PCA's components for every target.

The matrix is D + ab' + ba' + s aa' = D + U M U', where D = diag(values), U = [a b] and M = [[s, 1], [1, 0]]. A number
x is an eigenvalue of it where this 2 x 2 matrix is singular, which is the *secular equation*:

    F(x) = inv(M) + U' inv(D - x) U.

By Sylvester's law of inertia, the number of eigenvalues above x is the number of `values` above x, plus the number of
negative eigenvalues of F(x), less one. Bisection on that count finds each eigenvalue. Its eigenvector is
inv(x - D) U w, where F(x) w = 0.
"""

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.kernels import kernel

_MAX_BISECTIONS = 200
"""A safeguard. The search usually ends much sooner, when no float lies between its bounds."""
_MAX_RELATIVE_ERROR = 1e-12
"""An eigenvector is accurate if the length of (matrix - x) times it is at most this share of the top eigenvalue."""
_MAX_OVERLAP = 1e-10
"""Two unit vectors count as orthogonal if their inner product is at most this."""


@kernel
def solve_updates(values: Floats, a: Floats, b: Floats, s: Floats, vectors: Floats, solved: Bools) -> None:
    """Find each target's leading eigenvectors.

    Args:
        values: The diagonal of D, descending.
        a: Targets x size.
        b: Targets x size.
        s: A number for each target.
        vectors: Targets x count x size, filled in with unit eigenvectors, that of the largest eigenvalue first.
        solved: Filled in with whether each target's vectors are accurate and orthogonal. Equal `values` prevent that.
    """
    targets, count, _ = vectors.shape
    for target in range(targets):
        solved[target] = True
        largest = 0.0
        for k in range(count):
            value = _eigenvalue(values, a[target], b[target], s[target], k)
            if k == 0:
                largest = value
            error = _fill_eigenvector(values, a[target], b[target], s[target], value, vectors[target, k])
            solved[target] &= error <= _MAX_RELATIVE_ERROR * largest
            for earlier in range(k):
                solved[target] &= abs(_dot(vectors[target, k], vectors[target, earlier])) <= _MAX_OVERLAP


@kernel
def _eigenvalue(values: Floats, a: Floats, b: Floats, s: float, k: int) -> float:
    """The eigenvalue of rank k, where the largest has rank 0."""
    # The update has one positive and one negative eigenvalue, so it moves none past its neighbours in `values`.
    low = values[k + 1]
    high = values[k - 1]
    if k == 0:
        high = values[0] + s * _dot(a, a) + 2 * np.sqrt(_dot(a, a) * _dot(b, b))
    for _ in range(_MAX_BISECTIONS):
        x = (low + high) / 2
        if not low < x < high:
            break
        aa, ab, bb = _secular_matrix(values, a, b, s, x, len(values))
        # The determinant and the trace of F(x) tell how many of its two eigenvalues are negative.
        if aa * bb < ab * ab:
            negative = 1
        elif aa + bb < 0:
            negative = 2
        else:
            negative = 0
        values_above = k + (values[k] > x)
        eigenvalues_above = values_above + negative - 1
        if eigenvalues_above > k or x == values[k]:
            low = x
        else:
            high = x
    return low


@kernel
def _fill_eigenvector(values: Floats, a: Floats, b: Floats, s: float, x: float, vector: Floats) -> float:
    """Fill in the unit eigenvector of the eigenvalue x, and return the length of (matrix - x) times it.

    The gap between x and the nearest of `values` may be all rounding error. To avoid dividing by it, the entry there
    is set first, and the others are solved for in terms of it.
    """
    size = len(values)
    nearest = 0
    for i in range(size):
        if abs(values[i] - x) < abs(values[nearest] - x):
            nearest = i
    aa, ab, bb = _secular_matrix(values, a, b, s, x, nearest)
    weight_of_a = bb * a[nearest] - ab * b[nearest]
    weight_of_b = aa * b[nearest] - ab * a[nearest]
    for i in range(size):
        vector[i] = (weight_of_a * a[i] + weight_of_b * b[i]) / (x - values[i])
    vector[nearest] = aa * bb - ab * ab
    scale = 1 / np.sqrt(_dot(vector, vector))
    for i in range(size):
        vector[i] *= scale

    along_a = _dot(a, vector)
    along_b = _dot(b, vector)
    squared_error = 0.0
    for i in range(size):
        error = (values[i] - x) * vector[i] + a[i] * (along_b + s * along_a) + b[i] * along_a
        squared_error += error * error
    return np.sqrt(squared_error)


@kernel
def _secular_matrix(values: Floats, a: Floats, b: Floats, s: float, x: float, skip: int) -> tuple[float, float, float]:
    """The three distinct entries of F(x), without the term of the value at index `skip`."""
    aa = 0.0
    ab = 1.0
    bb = -s
    for i in range(len(values)):
        pole = 0.0 if i == skip else 1 / (values[i] - x)
        aa += pole * a[i] * a[i]
        ab += pole * a[i] * b[i]
        bb += pole * b[i] * b[i]
    return aa, ab, bb


@kernel
def _dot(left: Floats, right: Floats) -> float:
    """On vectors this short, a call of BLAS costs more than it saves."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total
