"""Leading eigenvectors of diag(values) + a b' + b a' + s a a', in time linear in the number of links.

With U = [a b] and M = [[s, 1], [1, 0]], x is an eigenvalue where F(x) = inv(M) + U' inv(diag(values) - x) U is
singular, and the signs of that 2 x 2 matrix's eigenvalues tell how many eigenvalues lie above x.
"""

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.kernels import kernel


@kernel
def solve_updates(values: Floats, a: Floats, b: Floats, s: Floats, vectors: Floats) -> Bools:
    """Fill in `vectors` (targets x count x links), and say in which targets they passed their checks."""
    solved = np.ones(len(a), dtype=np.bool_)
    for target in range(len(a)):
        own, largest = vectors[target], 0.0
        for k in range(len(own)):
            value = _eigenvalue(values, a[target], b[target], s[target], k)
            largest = max(largest, value)
            error = _eigenvector(values, a[target], b[target], s[target], value, own[k])
            solved[target] &= error <= 1e-12 * largest
            for earlier in range(k):
                solved[target] &= abs(_dot(own[k], own[earlier])) <= 1e-10
    return solved


@kernel
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def _secular(values: Floats, a: Floats, b: Floats, s: float, x: float, skip: int) -> tuple[float, float, float]:
    """The three entries of F(x), with the pole at index `skip` left out."""
    aa = ab = bb = 0.0
    for i in range(len(values)):
        pole = 0.0 if i == skip else 1 / (values[i] - x)
        aa += pole * a[i] * a[i]
        ab += pole * a[i] * b[i]
        bb += pole * b[i] * b[i]
    return aa, ab + 1, bb - s


@kernel
def _eigenvalue(values: Floats, a: Floats, b: Floats, s: float, k: int) -> float:
    """The k-th largest, by bisection. The update moves it no further than its clean neighbours."""
    low = values[k + 1]
    high = values[k - 1] if k else values[0] + s * _dot(a, a) + 2 * np.sqrt(_dot(a, a) * _dot(b, b))
    for _ in range(200):
        x = (low + high) / 2
        if not low < x < high:
            break
        aa, ab, bb = _secular(values, a, b, s, x, -1)
        negative = 1 if aa * bb < ab * ab else 2 if aa + bb < 0 else 0
        if x == values[k] or negative + (values[k] > x) > 1:
            low = x
        else:
            high = x
    return low


@kernel
def _eigenvector(values: Floats, a: Floats, b: Floats, s: float, x: float, vector: Floats) -> float:
    """Fill in the unit eigenvector of x, and return how far it is from being one.

    The other entries are solved for in terms of the one at the nearest pole, which avoids dividing by a gap
    that may be all rounding error.
    """
    near = 0
    for i in range(len(values)):
        if abs(values[i] - x) < abs(values[near] - x):
            near = i
    aa, ab, bb = _secular(values, a, b, s, x, near)
    of_a, of_b = bb * a[near] - ab * b[near], aa * b[near] - ab * a[near]
    for i in range(len(values)):
        vector[i] = (of_a * a[i] + of_b * b[i]) / (x - values[i])
    vector[near] = aa * bb - ab * ab
    scale = 1 / np.sqrt(_dot(vector, vector))
    for i in range(len(values)):
        vector[i] *= scale

    along_a, along_b, error = _dot(a, vector), _dot(b, vector), 0.0
    for i in range(len(values)):
        error += ((values[i] - x) * vector[i] + a[i] * (along_b + s * along_a) + b[i] * along_a) ** 2
    return np.sqrt(error)
